"""Lai et al.'s mixture of multi-view convolutions (equations 3 to 18), and the plain layer it replaces.

Both take (batch, frames, height, width, channels), and halve the height and the width.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn import fusion
from bearingbench.nn.batch_norms import track
from bearingbench.proposed.layers.dilated_views import (
    BATCH_FIRST,
    BATCH_LAST,
    DilatedViews,
    padding,
    with_neighbours,
)
from bearingbench.proposed.layers.experts import MixtureOfExperts

SQUEEZE = 16


def halved(size: tuple[int, int, int]) -> tuple[int, int, int]:
    frames, height, width = size
    return frames, math.ceil(height / 2), math.ceil(width / 2)


def _mean(x: Tensor, axis: int) -> Tensor:
    """The gradient of `Tensor.mean` is divided at full size, and this one before it is spread."""
    return x.sum(axis, keepdim=True) / x.shape[axis]


class ChannelsFirstNorm(nn.BatchNorm1d):
    """Batch normalisation of the first axis, over all the others. Then values below zero take a `slope`."""

    running_mean: Tensor
    running_var: Tensor

    def forward(self, x: Tensor, slope: Tensor | float = 1.0) -> Tensor:
        rows, slope = x.flatten(1), slope if isinstance(slope, Tensor) else self.weight.new_full((1,), slope)
        if not (fusion.use_numba(self.weight) and fusion.keeps_statistics(self)) or rows.shape[1] < 2:
            return F.prelu(super().forward(rows[None]), slope).view(x.shape)

        from bearingbench.proposed.kernels.row_norm import row_norm

        moments = torch.stack([self.running_mean, self.running_var])
        y = row_norm(rows, self.weight, self.bias, slope, moments, self.training, self.eps)
        if self.training:
            track(self, moments[0], moments[1], rows.shape[1])
        return y.view(x.shape)


class MultiViewConv(nn.Module):
    """`size` is the frames, height and width of the input."""

    def __init__(
        self,
        c_in: int,
        c_out: int,
        size: tuple[int, int, int],
        kernel_size: int,
        dilations: Sequence[int],
        experts: int,
        top_k: int,
    ) -> None:
        super().__init__()
        pixels = math.prod(halved(size)[1:])
        self.views = DilatedViews(c_in, c_out, size, kernel_size, dilations)
        self.view_norm = ChannelsFirstNorm(c_out)
        self.channel_experts = MixtureOfExperts(pixels, experts, top_k)
        # One factor of each product starts nearly constant. Around zero it would flip signs at random.
        self.frame_experts = MixtureOfExperts(pixels, experts, top_k, bias=10.0)
        self.product_norm = ChannelsFirstNorm(c_out)
        self.activation = nn.PReLU()
        self.squeeze = nn.Linear(c_out, c_out // SQUEEZE)
        self.restore = nn.Linear(c_out // SQUEEZE, c_out)
        self.pointwise = nn.Linear(c_out, c_out, bias=False)
        self.pointwise_norm = ChannelsFirstNorm(c_out)
        with torch.no_grad():
            self.restore.bias[0::2], self.restore.bias[1::2] = -1, 1  # use both halves of the sigmoid
        nn.init.orthogonal_(self.pointwise.weight, 0.5)

    def forward(self, x: Tensor) -> Tensor:
        views = self.views(x).permute(BATCH_LAST)  # equations 3-6
        maps = self.view_norm(views.flatten(1, 2))  # 7, as (channels, pixels, frames, batch)

        by_channel = self.channel_experts(_mean(maps, 2).transpose(0, 1)).transpose(0, 1)  # 8-13
        by_frame = self.frame_experts(_mean(maps, 0)[0])
        y = self.product_norm(by_channel.contiguous() * by_frame, self.activation.weight)  # 14-15

        overall = self.restore(F.silu(self.squeeze(_mean(y.flatten(1, 2), 1)[:, 0].T))).T  # 16
        local = self.pointwise_norm(self.pointwise.weight @ y.flatten(1), 0.0).view(y.shape)  # 17
        centred = torch.tanh(local * (overall / 2).contiguous()[:, None, None])  # 18, as 2 sigmoid - 1
        return centred.view(views.shape).permute(BATCH_FIRST)


class PlainConv(nn.Sequential):
    def __init__(self, c_in: int, c_out: int, frames: int, kernel_size: int) -> None:
        depth, zeros = kernel_size if frames > 1 else 1, 2 * padding(kernel_size)
        convolution = nn.Conv2d(c_in * depth, c_out, kernel_size, stride=2, bias=False)
        super().__init__(nn.ZeroPad2d(zeros), convolution, nn.BatchNorm2d(c_out), nn.ReLU())
        self.depth = depth

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(with_neighbours(x, self.depth)).movedim(1, -1).unflatten(0, x.shape[:2])
