"""The 3-D convolution of Lai et al.'s layers, which halves the pixels and keeps the steps."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.proposed import forms


class StridedConv(nn.Conv3d):
    """(batch, steps, height, width, channels) in and out; height and width halve, rounded up.

    One tap always lies on the output's own position, and an even kernel has its spare tap after it.
    Centring an even, dilated kernel instead would leave a small map with nothing but padding.
    """

    def __init__(self, c_in: int, c_out: int, kernel_size: int, dilation: int = 1) -> None:
        super().__init__(c_in, c_out, kernel_size, (1, 2, 2), dilation=dilation, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 4, 1, 2, 3)
        return (self._plain(x) if forms.active.plain else self._live_taps(x)).permute(0, 2, 3, 4, 1)

    def _plain(self, x: Tensor) -> Tensor:
        size, dilation = self.kernel_size[0], self.dilation[0]
        return super().forward(F.pad(x, 3 * [(size - 1) // 2 * dilation, size // 2 * dilation]))

    def _live_taps(self, x: Tensor) -> Tensor:
        """Leave out the taps that only ever meet padding, which on the last maps is most of them."""
        size, dilation = self.kernel_size[0], self.dilation[0]
        centre = (size - 1) // 2
        taps, padding, extra = [], [], []
        for length, stride in zip(x.shape[2:], self.stride, strict=True):
            last = (length - 1) // stride * stride  # the last output's position
            before, after = min(centre, last // dilation), min(size // 2, (length - 1) // dilation)
            taps.append(slice(centre - before, centre + after + 1))
            padding.append(before * dilation)
            extra = [0, max(0, last + (after - before) * dilation - length + 1), *extra]
        x = F.pad(x, extra) if any(extra) else x
        x = x.contiguous(memory_format=torch.channels_last_3d)
        return F.conv3d(x, self.weight[:, :, *taps], None, self.stride, padding, dilation)
