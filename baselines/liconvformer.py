"""LiConvFormer: separable multiscale convolutions and broadcast self-attention (Yan et al. 2023).

Attention and feed-forward parts work on (batch, 1, length, channels), where a convolution of one tap is a
linear layer.
"""

import torch
from torch import Tensor, nn

from bearingbench.baselines import fused
from bearingbench.baselines.blocks import RowConv, average
from bearingbench.nn.checks import require_window

KERNELS = 3, 5, 7, 9
DROPOUT = 0.1


class Embedding(nn.Module):
    """Halves the length. Each kernel size gives a quarter of the channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        width = outputs // len(KERNELS)
        self.mix = RowConv(inputs, width, 1)
        self.scales = nn.ModuleList(
            RowConv(width, width, kernel, 2, kernel // 2, bias=False, groups=width) for kernel in KERNELS
        )
        self.finish = nn.Sequential(fused.BatchNorm2d(outputs), nn.GELU())

    def forward(self, rows: Tensor) -> Tensor:
        mixed = self.mix(rows)
        return self.finish(torch.cat([scale(mixed) for scale in self.scales], dim=1))


class BroadcastAttention(nn.Module):
    """One weighted mean of the keys scales the values at every position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score, self.keys, self.values, self.output = (
            nn.Linear(width, outputs) for outputs in (1, width, width, width)
        )
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, tokens: Tensor) -> Tensor:
        weights = self.dropout(self.score(tokens).mT.softmax(-1))
        if fused.is_fused(tokens):  # one key, of the sum; after dropout the weights do not add up to 1
            context = self.keys(weights @ tokens) + (weights.sum(-1, keepdim=True) - 1) * self.keys.bias
        else:
            context = weights @ self.keys(tokens)
        return self.output(self.values(tokens).relu() * context)


class WeightedResidual(nn.Module):
    """Layer norm, `layers` and dropout, then a learned weighted mean with the input."""

    def __init__(self, width: int, *layers: nn.Module) -> None:
        super().__init__()
        self.branch = nn.Sequential(nn.LayerNorm(width), *layers, fused.Dropout(DROPOUT))
        self.weight = nn.Parameter(torch.ones(2))

    def forward(self, tokens: Tensor) -> Tensor:
        weights = self.weight.relu()
        shares = weights / (weights.sum() + 1e-12)
        return shares[0] * self.branch(tokens) + shares[1] * tokens


class Stage(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.embedding = Embedding(inputs, width)
        self.attention = WeightedResidual(width, BroadcastAttention(width))
        self.feed_forward = WeightedResidual(
            width,
            nn.Linear(width, width // 4),
            nn.GELU(),
            fused.Dropout(DROPOUT),
            nn.Linear(width // 4, width),
        )

    def forward(self, rows: Tensor) -> Tensor:
        tokens = self.embedding(rows).permute(0, 2, 3, 1)
        return self.feed_forward(self.attention(tokens)).permute(0, 3, 1, 2)


class LiConvFormer(nn.Module):
    def __init__(self, num_classes: int, window: int = 1024, in_channels: int = 1) -> None:
        super().__init__()
        require_window(window, 2)
        self.features = nn.Sequential(
            nn.AvgPool2d((1, 2)),
            RowConv(in_channels, 32, 15, stride=2, padding=7, bias=False),
            fused.BatchNorm2d(32),
            nn.GELU(),
            Stage(32, 64),
            Stage(64, 128),
            Stage(128, 256),
        )
        self.head = nn.Linear(256, num_classes)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(average(self.features(windows.unsqueeze(2))))
