"""Lai et al.'s mixture of multi-view convolutions (equations 3 to 18), and the plain layer it replaces.

Both take (batch, steps, height, width, channels), and halve the height and the width.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.proposed.layers.experts import MixtureOfExperts
from bearingbench.proposed.layers.strided_conv import StridedConv

SQUEEZE = 16


class ChannelsLastNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis, over all the others."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view(x.shape)


class MultiViewConv(nn.Module):
    """`pixels` is the height times the width of the output."""

    def __init__(
        self,
        c_in: int,
        c_out: int,
        pixels: int,
        kernel_size: int,
        dilations: Sequence[int],
        experts: int,
        top_k: int,
    ) -> None:
        super().__init__()
        share = c_out // len(dilations)
        self.views = nn.ModuleList(
            nn.Sequential(nn.Linear(c_in, share), StridedConv(share, share, kernel_size, dilation))
            for dilation in dilations
        )
        self.view_norm = ChannelsLastNorm(c_out)
        self.channel_experts = MixtureOfExperts(pixels, experts, top_k)
        self.step_experts = MixtureOfExperts(pixels, experts, top_k)
        self.product_norm = ChannelsLastNorm(c_out)
        self.activation = nn.PReLU()
        self.squeeze = nn.Linear(c_out, c_out // SQUEEZE)
        self.restore = nn.Linear(c_out // SQUEEZE, c_out)
        self.pointwise = nn.Linear(c_out, c_out, bias=False)
        self.pointwise_norm = ChannelsLastNorm(c_out)

        # The second factor of each product starts near one. Around zero it would flip signs at random.
        nn.init.ones_(self.step_experts.experts.bias)
        nn.init.ones_(self.restore.bias)

    def forward(self, x: Tensor) -> Tensor:
        views = self.view_norm(torch.cat([view(x) for view in self.views], -1))  # equations 3-7

        flat = views.flatten(2, 3)
        by_channel, by_step = flat.mean(1).transpose(1, 2), flat.mean(3)
        by_channel = by_channel + self.channel_experts(by_channel)  # equations 12-13
        by_step = by_step + self.step_experts(by_step)
        product = by_channel.transpose(1, 2).contiguous()[:, None] * by_step.contiguous()[..., None]  # 14
        y = self.activation(self.product_norm(product))  # 15

        overall = self.restore(F.silu(self.squeeze(y.mean((1, 2), keepdim=True))))  # 16
        local = F.relu(self.pointwise_norm(self.pointwise(y)))  # 17
        return torch.sigmoid(overall * local).view(views.shape)  # 18


def plain_conv(c_in: int, c_out: int, kernel_size: int) -> nn.Module:
    return nn.Sequential(StridedConv(c_in, c_out, kernel_size), ChannelsLastNorm(c_out), nn.ReLU())
