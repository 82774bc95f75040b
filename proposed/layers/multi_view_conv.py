"""Lai et al.'s mixture of multi-view convolutions (equations 3 to 18), and the plain layer it replaces.

Both take (batch, frames, height, width, channels), and halve the height and the width.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.proposed.layers.dilated_views import DilatedViews, padding, with_neighbours
from bearingbench.proposed.layers.experts import MixtureOfExperts

SQUEEZE = 16


def halved(size: tuple[int, int, int]) -> tuple[int, int, int]:
    frames, height, width = size
    return frames, math.ceil(height / 2), math.ceil(width / 2)


class ChannelsLastNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis, over all the others."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view(x.shape)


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
        self.view_norm = ChannelsLastNorm(c_out)
        self.channel_experts = MixtureOfExperts(pixels, experts, top_k)
        # One factor of each product starts nearly constant. Around zero it would flip signs at random.
        self.frame_experts = MixtureOfExperts(pixels, experts, top_k, bias=10.0)
        self.product_norm = ChannelsLastNorm(c_out)
        self.activation = nn.PReLU()
        self.squeeze = nn.Linear(c_out, c_out // SQUEEZE)
        self.restore = nn.Linear(c_out // SQUEEZE, c_out)
        self.pointwise = nn.Linear(c_out, c_out, bias=False)
        self.pointwise_norm = ChannelsLastNorm(c_out)
        with torch.no_grad():
            self.restore.bias[0::2], self.restore.bias[1::2] = -1, 1  # use both halves of the sigmoid
        nn.init.orthogonal_(self.pointwise.weight, 0.5)

    def forward(self, x: Tensor) -> Tensor:
        views = self.view_norm(self.views(x))  # equations 3-7

        maps = views.flatten(2, 3).movedim(2, 0)  # (pixels, batch, frames, channels)
        by_channel, by_frame = maps.mean(2, keepdim=True), maps.mean(3, keepdim=True)
        product = self.channel_experts(by_channel) * self.frame_experts(by_frame)  # 8-14
        y = self.activation(self.product_norm(product))  # 15

        overall = self.restore(F.silu(self.squeeze(y.mean((0, 2), keepdim=True))))  # 16
        local = F.relu(self.pointwise_norm(self.pointwise(y)))  # 17
        centred = torch.tanh(overall / 2 * local)  # 18, as 2 sigmoid(overall * local) - 1
        return centred.movedim(0, 2).contiguous().view(views.shape)


class PlainConv(nn.Sequential):
    def __init__(self, c_in: int, c_out: int, frames: int, kernel_size: int) -> None:
        depth, zeros = kernel_size if frames > 1 else 1, 2 * padding(kernel_size)
        convolution = nn.Conv2d(c_in * depth, c_out, kernel_size, stride=2, bias=False)
        super().__init__(nn.ZeroPad2d(zeros), convolution, nn.BatchNorm2d(c_out), nn.ReLU())
        self.depth = depth

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(with_neighbours(x, self.depth)).movedim(1, -1).unflatten(0, x.shape[:2])
