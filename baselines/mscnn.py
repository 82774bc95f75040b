"""MSCNN: a convolutional branch for each of three coarse-grained copies of a signal (Jiang et al. 2019)."""

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn

from bearingbench.baselines import fused
from bearingbench.baselines.blocks import RowConv, halving_pool
from bearingbench.nn.checks import require_window

SCALES = 1, 2, 3
KERNEL, LEFT_PADDING = 100, 49


class LongConv(RowConv):
    """A convolution of 100 taps that keeps the length. On a CPU, between many channels, it goes by FFT."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, KERNEL)

    def forward(self, rows: Tensor) -> Tensor:
        padded = nn.functional.pad(rows, (LEFT_PADDING, KERNEL - 1 - LEFT_PADDING))
        if self.in_channels < 8 or not fused.is_fused(rows):
            return super().forward(padded)
        points = 2 * next_fast_len((padded.shape[-1] + 1) // 2, real=True)
        # With frequency as the first axis, mixing the channels is one batched matrix product.
        signals = torch.fft.rfft(padded.float().squeeze(2).permute(2, 0, 1), points, dim=0)
        filters = torch.fft.rfft(self.weight.squeeze(2).permute(2, 1, 0), points, dim=0).conj_physical()
        mixed = torch.fft.irfft(signals.contiguous() @ filters.contiguous(), points, dim=0)
        outputs = (mixed[: rows.shape[-1]] + self.bias).permute(1, 2, 0).unsqueeze(2)
        return outputs.to(rows.dtype, memory_format=torch.channels_last)


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        LongConv(inputs, outputs),
        fused.BatchNormReLU(outputs),
        fused.Dropout(0.5),
        halving_pool(),
    )


class MSCNN(nn.Module):
    def __init__(self, num_classes: int, window: int = 1024, in_channels: int = 1) -> None:
        super().__init__()
        require_window(window, 4 * max(SCALES))
        self.branches = nn.ModuleList(
            nn.Sequential(nn.AvgPool2d((1, scale)), _stage(in_channels, 16), _stage(16, 32), nn.Flatten())
            for scale in SCALES
        )
        features = sum(32 * (window // scale // 4) for scale in SCALES)
        self.head = nn.Sequential(
            fused.Dropout(0.5), nn.Linear(features, 1024), nn.ReLU(), nn.Linear(1024, num_classes)
        )

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(torch.cat([branch(windows.unsqueeze(2)) for branch in self.branches], dim=1))
