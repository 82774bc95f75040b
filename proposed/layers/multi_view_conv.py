"""Lai et al.'s mixture of multi-view convolutions (equations 3 to 18), and the plain layer it replaces.

Both take (batch, height, width, channels), and halve the height and the width. A window is one image,
so the paper's axis t has length one.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.proposed.layers.dilated_views import DilatedViews, padding
from bearingbench.proposed.layers.experts import MixtureOfExperts

SQUEEZE = 16


def halved(size: tuple[int, int]) -> tuple[int, int]:
    return math.ceil(size[0] / 2), math.ceil(size[1] / 2)


class ChannelsLastNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis, over all the others."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view(x.shape)


class MultiViewConv(nn.Module):
    """`size` is the height and width of the input."""

    def __init__(
        self,
        c_in: int,
        c_out: int,
        size: tuple[int, int],
        kernel_size: int,
        dilations: Sequence[int],
        experts: int,
        top_k: int,
    ) -> None:
        super().__init__()
        pixels = math.prod(halved(size))
        self.views = DilatedViews(c_in, c_out, size, kernel_size, dilations)
        self.view_norm = ChannelsLastNorm(c_out)
        self.channel_experts = MixtureOfExperts(pixels, experts, top_k)
        self.frame_experts = MixtureOfExperts(pixels, experts, top_k)
        self.product_norm = ChannelsLastNorm(c_out)
        self.activation = nn.PReLU()
        self.squeeze = nn.Linear(c_out, c_out // SQUEEZE)
        self.restore = nn.Linear(c_out // SQUEEZE, c_out)
        self.pointwise = nn.Linear(c_out, c_out, bias=False)
        self.pointwise_norm = ChannelsLastNorm(c_out)
        self._start_transparent()

    @torch.no_grad()
    def _start_transparent(self) -> None:
        """One factor of each product starts nearly constant. Around zero it would flip signs at random."""
        for mixture in (self.channel_experts, self.frame_experts):
            mixture.experts.weight.mul_(0.1)
        self.channel_experts.experts.bias.zero_()
        self.frame_experts.experts.bias.fill_(10)
        self.restore.bias[0::2], self.restore.bias[1::2] = -1, 1  # use both halves of the sigmoid
        nn.init.orthogonal_(self.pointwise.weight, 0.5)

    def forward(self, x: Tensor) -> Tensor:
        views = self.view_norm(self.views(x))  # equations 3-7

        pixels = views.flatten(1, 2)
        by_channel, by_frame = pixels.transpose(1, 2), pixels.mean(2)[:, None]
        by_channel = by_channel + self.channel_experts(by_channel)  # 8-13
        by_frame = by_frame + self.frame_experts(by_frame)
        y = self.activation(self.product_norm((by_channel * by_frame).transpose(1, 2)))  # 14-15

        overall = self.restore(F.silu(self.squeeze(y.mean(1))))  # 16
        local = F.relu(self.pointwise_norm(self.pointwise(y)))  # 17
        # Equation 18, centred: tanh(z) = 2 sigmoid(2z) - 1.
        return torch.tanh(overall[:, None] / 2 * local).view(views.shape)


class PlainConv(nn.Sequential):
    def __init__(self, c_in: int, c_out: int, kernel_size: int) -> None:
        convolution = nn.Conv2d(c_in, c_out, kernel_size, stride=2, bias=False)
        super().__init__(nn.ZeroPad2d(padding(kernel_size)), convolution, nn.BatchNorm2d(c_out), nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
