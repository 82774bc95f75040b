"""MSCNN: a convolutional branch for each of three coarse-grained copies of a signal (Jiang et al. 2019)."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from bearingbench.baselines import fused
from bearingbench.baselines.blocks import RowConv, convolve_same, halving_pool, pad_same
from bearingbench.nn.checks import require_window
from bearingbench.nn.linear import matmul

SCALES = 1, 2, 3
KERNEL, LEFT_PADDING = 100, 49
BLOCK = 128  # outputs of one Fourier transform
POINTS = BLOCK + KERNEL - 1  # its inputs. They are odd in number, so only frequency 0 has no mirror image.


@cache
def _fourier_matrices() -> tuple[np.ndarray, ...]:
    """From samples to spectra, from taps to the 2 x 2 real form of their spectra, and from spectra back."""
    angles = 2 * np.pi / POINTS * np.outer(np.arange(POINTS // 2 + 1), np.arange(POINTS))
    cosines, sines = np.cos(angles), np.sin(angles)
    forward = np.stack([cosines, sines], 1).reshape(-1, POINTS)
    of_taps = np.stack([cosines, sines, -sines, cosines], 1).reshape(-1, POINTS)[:, :KERNEL]
    return forward, of_taps, np.concatenate([forward[:2], 2 * forward[2:]]).T[:BLOCK] / POINTS


class LongConv(RowConv):
    """A convolution of 100 taps that keeps the length.

    On a CPU, between many channels, it multiplies the spectra of overlapping blocks. Transforms so short are
    quicker as matrix products than by FFT.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, KERNEL)

    def forward(self, rows: Tensor) -> Tensor:
        if not fused.is_fused(rows):
            return super().forward(pad_same(rows, KERNEL))
        if self.in_channels < 8:
            return convolve_same(rows, self.weight, self.bias).permute(0, 3, 1, 2)
        batch, inputs, _, length = rows.shape
        forward, of_taps, back = (
            torch.from_numpy(matrix).to(self.weight.dtype) for matrix in _fourier_matrices()
        )
        padded = nn.functional.pad(
            rows[:, :, 0].mT, (0, 0, LEFT_PADDING, -length % BLOCK + BLOCK - LEFT_PADDING)
        )
        blocks = padded.reshape(batch, -1, BLOCK, inputs).permute(2, 3, 1, 0).contiguous()
        blocks = torch.cat(
            [blocks[:, :, :-1], blocks[: KERNEL - 1, :, 1:]]
        )  # (POINTS, inputs, blocks, batch)
        spectra = matmul(forward, blocks.flatten(1)).view(len(forward) // 2, 2 * inputs, -1)
        filters = (of_taps @ self.weight.reshape(-1, KERNEL).T).view(-1, 2, 2, self.out_channels, inputs)
        mixed = filters.transpose(2, 3).reshape(len(spectra), -1, 2 * inputs) @ spectra
        outputs = matmul(back, mixed.view(len(forward), -1)).view(BLOCK, self.out_channels, -1, batch)
        outputs = outputs.permute(3, 2, 0, 1).reshape(batch, 1, -1, self.out_channels)[:, :, :length]
        return (outputs + self.get_parameter("bias").to(outputs.dtype)).permute(0, 3, 1, 2)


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
