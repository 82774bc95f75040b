"""Building blocks that several baselines share.

The 1-D networks treat a signal as an image of one row, (batch, channels, 1, length). The mathematics is
that of Conv1d, but only the 2-D operators have the channels-last kernels that are fast on a CPU.
"""

import torch
from torch import Tensor, nn

from bearingbench.baselines import fused
from bearingbench.nn.linear import linear


class RowConv(fused.Conv2d):
    """A 1-D convolution along a row."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        bias: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__(inputs, outputs, (1, kernel), (1, stride), (0, padding), (1, dilation), groups, bias)


def pad_same(rows: Tensor, span: int, stride: int = 1) -> Tensor:
    """TensorFlow's "same" padding for a kernel that spans so many samples: an odd zero goes on the right."""
    zeros = span - 1 - (rows.shape[-1] - 1) % stride
    return nn.functional.pad(rows, (zeros // 2, zeros - zeros // 2))


def convolve_same(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Few channels with "same" padding, to (batch, 1, length, channels). A CPU does one matrix product."""
    padded = pad_same(rows, weight.shape[-1])
    if not fused.is_fused(rows):
        return nn.functional.conv2d(padded, weight, bias).permute(0, 2, 3, 1)
    if torch.is_autocast_enabled("cpu"):  # sooner now than after each sample has been copied for every tap
        padded = padded.to(torch.get_autocast_dtype("cpu"))
    patches = padded.unfold(-1, weight.shape[-1], 1).permute(0, 2, 3, 1, 4)
    return linear(patches.flatten(3), weight.flatten(1), bias)


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    """A convolution padded to divide the length by its stride, then batch norm."""
    padding = (dilation * (kernel - 1) + 2 - stride) // 2
    conv = RowConv(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(conv, fused.BatchNorm2d(outputs))


def conv_norm_relu(
    inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        conv_norm(inputs, outputs, kernel, stride, dilation)[0], fused.BatchNormReLU(outputs)
    )


def norm_relu(channels: int, eps: float = 1e-5) -> list[nn.Module]:
    """Two layers of a sequence, as stored weights count them. The first does the work of both."""
    return [fused.BatchNormReLU(channels, eps), nn.Identity()]


def halving_pool() -> nn.MaxPool2d:
    return nn.MaxPool2d((1, 2))


def average(rows: Tensor) -> Tensor:
    """Each channel's mean over all positions: (batch, channels)."""
    return rows.permute(0, 2, 3, 1).mean((1, 2))  # permuted, so that the gradient is channels-last too


class ResidualBlock(nn.Module):
    """ResNet's basic block. `refine` acts on the residual branch just before the sum."""

    def __init__(
        self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1, refine: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            conv_norm_relu(inputs, outputs, 3, stride, dilation),
            (conv_norm if refine else conv_norm_relu)(outputs, outputs, 3, dilation=dilation),
            *([refine] if refine else []),
        )
        keeps_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if keeps_shape else conv_norm(inputs, outputs, 1, stride)

    def forward(self, rows: Tensor) -> Tensor:
        if len(self.residual) > 2:
            return torch.relu_(self.residual(rows) + self.shortcut(rows))
        first, second = self.residual
        conv, norm_add_relu = second.children()
        return norm_add_relu(conv(first(rows)), self.shortcut(rows))


class Shrinkage(nn.Module):
    """Soft thresholding, at a learned share of each channel's mean magnitude."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.share = nn.Sequential(
            nn.Linear(channels, channels),
            nn.BatchNorm1d(channels),
            nn.ReLU(),
            nn.Linear(channels, channels),
            nn.Sigmoid(),
        )

    def forward(self, rows: Tensor) -> Tensor:
        magnitude = rows.abs()
        level = average(magnitude)
        threshold = level * self.share(level)
        return rows.detach().sign() * torch.relu_(magnitude - threshold[..., None, None])
