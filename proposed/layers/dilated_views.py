"""Parallel dilated convolutions of stride 2, each behind a 1×1 convolution (Lai et al., equations 3-6)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn import fusion

FEW_CHANNELS = 16  # a grouped convolution is slower than a dense one up to this many input channels


def padding(kernel_size: int, dilation: int = 1) -> tuple[int, int]:
    """Zeros that put one tap on the output's own position, and an even kernel's spare tap after it.

    Centring an even, dilated kernel instead would leave a small map with nothing but padding.
    """
    return (kernel_size - 1) // 2 * dilation, kernel_size // 2 * dilation


def with_neighbours(x: Tensor, depth: int) -> Tensor:
    """(batch, frames, height, width, c) to (batch * frames, c * depth, height, width).

    A 2-D convolution of these is a 3-D one of x. PyTorch exports conv3d without a bias to invalid ONNX.
    """
    frames, padded = x.shape[1], F.pad(x, (0, 0) * 3 + padding(depth))
    stacked = torch.stack([padded[:, i : i + frames] for i in range(depth)], -1)
    return stacked.flatten(4).flatten(0, 1).movedim(-1, 1)


class DilatedViews(nn.Module):
    """(batch, frames, height, width, c_in) to (batch, frames, height / 2, width / 2, c_out), rounded up.

    Each dilation has a share of c_out. Kernels span the frames too, with stride and dilation 1.
    """

    spread: Tensor

    def __init__(
        self, c_in: int, c_out: int, size: tuple[int, int, int], kernel_size: int, dilations: Sequence[int]
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilations = kernel_size, tuple(dilations)
        views, share = len(dilations), c_out // len(dilations)
        self.depth = kernel_size if size[0] > 1 else 1
        self.reduce = nn.Parameter(_initial(views, share, c_in))
        self.kernels = nn.Parameter(_initial(views, share, share * self.depth, kernel_size, kernel_size))

        # All views' taps are spread on one grid, cut down to the offsets that ever meet a pixel.
        offsets = torch.tensor(dilations)[:, None] * (torch.arange(kernel_size) - (kernel_size - 1) // 2)
        (rows, top, bottom), (columns, left, right) = (_grid(offsets, length) for length in size[1:])
        self.grid = rows.shape[1], columns.shape[1]
        self.padding, self.extra = (
            ((self.depth - 1) // 2, top, left),
            (0, 0, 0, right, 0, bottom, 0, 1 - self.depth % 2),
        )
        spread = torch.einsum("vyi,vxj->vyxij", rows, columns).flatten(3).flatten(1, 2)
        self.register_buffer("spread", spread[:, None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return (self._plain(x) if fusion.plain else self._one_convolution(x)).movedim(1, -1)

    def _plain(self, x: Tensor) -> Tensor:
        views = []
        for reduce, kernel, dilation in zip(self.reduce, self.kernels, self.dilations, strict=True):
            reduced = F.conv2d(x.flatten(0, 1).movedim(-1, 1), reduce[..., None, None])
            stacked = with_neighbours(reduced.movedim(1, -1).unflatten(0, x.shape[:2]), self.depth)
            padded = F.pad(stacked, 2 * padding(self.kernel_size, dilation))
            views.append(F.conv2d(padded, kernel, stride=2, dilation=dilation))
        return torch.cat(views, 1).unflatten(0, x.shape[:2]).transpose(1, 2)

    def _one_convolution(self, x: Tensor) -> Tensor:
        views, share, c_in = self.reduce.shape
        kernels = self.kernels.view(views, share, share, self.depth, -1).permute(0, 1, 3, 4, 2).flatten(1, 2)
        kernels = self.spread @ kernels
        if c_in <= FEW_CHANNELS:  # both convolutions are linear, so they multiply out to one
            kernels, groups = kernels.flatten(1, 2) @ self.reduce, 1
        else:
            x, groups = F.linear(x, self.reduce.flatten(0, 1)), views
        x = F.pad(x, self.extra) if any(self.extra) else x
        kernels = kernels.view(views * share, self.depth, *self.grid, -1).movedim(-1, 1)
        return F.conv3d(x.movedim(-1, 1), kernels, stride=(1, 2, 2), padding=self.padding, groups=groups)


def _initial(*shape: int) -> Tensor:
    """PyTorch's initial weights for a convolution, once per view."""
    weights = torch.empty(shape)
    bound = weights[0, 0].numel() ** -0.5
    return weights.uniform_(-bound, bound)


def _grid(offsets: Tensor, length: int) -> tuple[Tensor, int, int]:
    """Along one axis: where each tap lies on the grid, the padding of both ends, and more for the far end."""
    last = (length - 1) // 2 * 2  # the last output's position
    live = offsets[(-last <= offsets) & (offsets < length)]
    before, after = -int(live.min()), int(live.max())
    places = torch.arange(-before, after + 1)[:, None] == offsets[:, None]
    return places.float(), before, max(0, last + after - before - length + 1)
