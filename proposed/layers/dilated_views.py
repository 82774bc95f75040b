"""Parallel dilated convolutions of stride 2, each behind a 1×1 convolution (Lai et al., equations 3-6)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn import fusion

FEW_CHANNELS = 16  # up to this many inputs, the 1×1 convolution is cheaper as part of the other
# Between (batch, frames, height, width, channels) and the order that they have in memory.
BATCH_LAST, BATCH_FIRST = (4, 2, 3, 1, 0), (4, 3, 1, 2, 0)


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

    Each dilation has an equal share of c_out. Across frames, stride and dilation are 1.
    """

    sources: Tensor
    targets: Tensor

    def __init__(
        self, c_in: int, c_out: int, size: tuple[int, int, int], kernel_size: int, dilations: Sequence[int]
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilations = kernel_size, tuple(dilations)
        views, share = len(dilations), c_out // len(dilations)
        if share % 4:
            raise ValueError(f"c_out must be a multiple of {4 * views}, not {c_out}.")
        self.depth = kernel_size if size[0] > 1 else 1
        self.reduce = nn.Parameter(_initial(views, share, c_in))
        self.kernels = nn.Parameter(_initial(views, share, share * self.depth, kernel_size, kernel_size))

        offsets = torch.tensor(dilations)[:, None] * (torch.arange(kernel_size) - (kernel_size - 1) // 2)
        sources, targets = _tap_tables(offsets, *size[1:])
        self.register_buffer("sources", sources, persistent=False)
        self.register_buffer("targets", targets, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self._fused(x) if fusion.use_numba(self.kernels) else self._plain(x)

    def _plain(self, x: Tensor) -> Tensor:
        views = []
        for reduce, kernel, dilation in zip(self.reduce, self.kernels, self.dilations, strict=True):
            reduced = F.conv2d(x.flatten(0, 1).movedim(-1, 1), reduce[..., None, None])
            stacked = with_neighbours(reduced.movedim(1, -1).unflatten(0, x.shape[:2]), self.depth)
            padded = F.pad(stacked, 2 * padding(self.kernel_size, dilation))
            views.append(F.conv2d(padded, kernel, stride=2, dilation=dilation))
        return torch.cat(views, 1).movedim(1, -1).unflatten(0, x.shape[:2])

    def _fused(self, x: Tensor) -> Tensor:
        from bearingbench.proposed.kernels.tap_conv import tap_conv

        (batch, frames, height, _, c_in), (views, share, _) = x.shape, self.reduce.shape
        maps = x.permute(BATCH_LAST).reshape(c_in, -1)
        kernels = self.kernels.view(views, share, share, self.depth, -1)
        if c_in <= FEW_CHANNELS:  # both convolutions are linear, so they multiply out to one
            maps = maps[None]
            kernels = (kernels[:, :, :, None] * self.reduce[:, None, ..., None, None]).sum(2)
        else:
            maps = (self.reduce.flatten(0, 1) @ maps).view(views, share, -1)
        maps = maps.unflatten(2, (self.targets.shape[1], frames * batch))
        y = tap_conv(maps, kernels, self.sources, self.targets, batch)
        return y.view(views * share, (height + 1) // 2, -1, frames, batch).permute(BATCH_FIRST)


def _initial(*shape: int) -> Tensor:
    """PyTorch's initial weights for a convolution, once per view."""
    weights = torch.empty(shape)
    bound = weights[0, 0].numel() ** -0.5
    return weights.uniform_(-bound, bound)


def _tap_tables(offsets: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """As (views, pixels, taps): the input pixel that an output's tap meets, and the reverse. -1 is none."""
    rows = torch.arange(0, height, 2).view(-1, 1, 1, 1) + offsets[:, None, None, :, None]
    columns = torch.arange(0, width, 2).view(-1, 1, 1) + offsets[:, None, None, None, :]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    sources = torch.where(inside, rows * width + columns, -1).flatten(3).flatten(1, 2)
    targets = sources.new_full((len(offsets), height * width, sources.shape[2]), -1)
    view, pixel, tap = (sources >= 0).nonzero(as_tuple=True)
    targets[view, sources[view, pixel, tap], tap] = pixel
    return sources, targets
