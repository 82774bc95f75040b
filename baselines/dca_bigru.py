"""DCA-BiGRU: two convolutional paths, attention and a bidirectional GRU (Zhang et al. 2022)."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.baselines.blocks import RowConv, average, halving_pool
from bearingbench.nn import fusion
from bearingbench.nn.checks import require_window


class MetaAcon(nn.Module):
    """An activation that learns, per window and channel, how far to switch between two slopes."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.p1 = nn.Parameter(torch.randn(channels, 1, 1))
        self.p2 = nn.Parameter(torch.randn(channels, 1, 1))
        self.beta = nn.Sequential(
            nn.Linear(channels, 16),
            nn.BatchNorm1d(16),
            nn.Linear(16, channels),
            nn.BatchNorm1d(channels),
            nn.Sigmoid(),
        )

    def forward(self, rows: Tensor) -> Tensor:
        beta = self.beta(average(rows))[..., None, None]
        # u sigmoid(beta u) + p2 x, with u = (p1 - p2) x, in as few passes over x as can be.
        gap, p2 = (self.p1 - self.p2).to(rows.dtype), self.p2.to(rows.dtype)
        return rows * torch.addcmul(p2, gap, (beta * gap * rows).sigmoid_())


class Unit(nn.Sequential):
    """A convolution, batch norm and Meta-ACON."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__(RowConv(inputs, outputs, kernel, stride), nn.BatchNorm2d(outputs), MetaAcon(outputs))

    def forward(self, rows: Tensor, pooled: bool = False) -> Tensor:
        dtype = fusion.kernel_dtype(rows, next(self.parameters()))
        if dtype and fusion.may_skip(self.modules()):
            from bearingbench.baselines.acon_unit import fused_unit

            return fused_unit(self, rows, dtype, pooled)
        rows = super().forward(rows)
        return F.max_pool2d(rows, (1, 2)) if pooled else rows


class Path(nn.Sequential):
    """Units and halving pools. A unit does the pooling that follows it, which saves a pass."""

    def forward(self, rows: Tensor) -> Tensor:
        for layer, following in pairwise([*self, None]):
            if isinstance(layer, Unit):
                rows = layer(rows, pooled=isinstance(following, nn.MaxPool2d))
        return rows


class Attention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = Unit(channels, 6, 1)
        self.expand = RowConv(6, channels, 1)

    def forward(self, rows: Tensor) -> Tensor:
        with_peaks = torch.cat([rows, F.max_pool2d(rows, (1, rows.shape[-1]))], dim=-1)
        return rows * self.expand(self.squeeze(with_peaks)[..., :-1]).sigmoid()


class BiGRU(nn.GRU):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(inputs, width, batch_first=True, bidirectional=True)

    def forward(self, steps: Tensor) -> Tensor:  # type: ignore[override]
        """The states of both directions, as (batch, steps, 2 × width)."""
        if dtype := fusion.kernel_dtype(steps, next(self.parameters())):
            from bearingbench.baselines.gru_kernels import fused_gru

            return fused_gru(self, dtype, steps, *self.parameters())
        return super().forward(steps)[0]


class DCABiGRU(nn.Module):
    def __init__(self, num_classes: int, window: int = 1024, in_channels: int = 1) -> None:
        super().__init__()
        require_window(window, 64)
        self.wide = Path(Unit(in_channels, 50, 18, 2), Unit(50, 30, 10, 2), halving_pool())
        self.deep = Path(
            Unit(in_channels, 50, 6),
            Unit(50, 40, 6),
            halving_pool(),
            Unit(40, 30, 6),
            Unit(30, 30, 6, 2),
            halving_pool(),
        )
        self.positions = (window - 32) // 8  # what the wide path leaves; the deep one can leave one more
        self.attention = Attention(30)
        # As in the authors' code, the GRU steps over the 30 channels, and the positions are its features.
        self.gru = BiGRU(self.positions, 64)
        self.head = nn.Linear(30, num_classes)

    def forward(self, windows: Tensor) -> Tensor:
        rows = windows.unsqueeze(2)
        both = self.wide(rows) * self.deep(rows)[..., : self.positions]
        # Flattened on the way, so that the gradient comes back channels-last, as the values are.
        steps = self.attention(both).permute(0, 2, 3, 1).flatten(1).unflatten(1, (self.positions, -1)).mT
        states = self.gru(steps)
        return self.head(states.mean(-1))
