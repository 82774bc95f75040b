"""LITE: a light Inception network with fixed filters and dilated convolutions (Ismail-Fawaz et al. 2023)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.baselines import fused
from bearingbench.baselines.blocks import RowConv, average, convolve_same, norm_relu

WIDTH, KERNELS = 32, (40, 20, 10)
EPSILON = 1e-3  # of the batch norms, as in Keras


def fixed_filters() -> list[Tensor]:
    """The taps of six filters for rises, six for falls and five for peaks."""
    rises = [torch.tensor([-1.0, 1.0]).repeat(2**power) for power in range(6)]
    peaks = []
    for power in range(5):
        ramp = (torch.arange(1, 2**power + 1) / 2**power) ** 2
        bump = torch.cat([ramp, ramp.flip(0)])
        peaks.append(torch.cat([-bump, 2 * bump, -bump]))
    return [*rises, *(-taps for taps in rises), *peaks]


class Stem(nn.Module):
    """Learned filters of three lengths, beside the fixed ones, which act on the sum of the channels."""

    bank: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.learned = nn.ModuleList(RowConv(inputs, WIDTH, kernel, bias=False) for kernel in KERNELS)
        filters = fixed_filters()
        sides = [(max(map(len, filters)) - len(taps)) // 2 for taps in filters]
        bank = torch.stack([F.pad(taps, (side, side)) for taps, side in zip(filters, sides, strict=True)])
        self.register_buffer("bank", bank[:, None, None], persistent=False)
        self.spans = [slice(side, bank.shape[1] - side) for side in sides]  # of each filter in the bank
        self.outputs = WIDTH * len(KERNELS) + len(filters)

    def forward(self, rows: Tensor) -> Tensor:
        banks = [self.bank]
        if not fused.is_fused(rows):
            banks = [self.bank[index : index + 1, ..., span] for index, span in enumerate(self.spans)]
        summed = rows.sum(1, keepdim=True)
        learned = [convolve_same(rows, weight) for weight in self.learned.parameters()]
        fixed = [convolve_same(summed, bank).relu() for bank in banks]
        return torch.cat(learned + fixed, -1).permute(0, 3, 1, 2)


class LITE(nn.Module):
    def __init__(self, num_classes: int, in_channels: int = 1) -> None:
        super().__init__()
        stem = Stem(in_channels)
        self.features = nn.Sequential(stem, *norm_relu(stem.outputs, EPSILON))
        for inputs, kernel, dilation in (stem.outputs, 20, 2), (WIDTH, 10, 4):
            padding = dilation * (kernel - 1) // 2
            depthwise = RowConv(inputs, inputs, kernel, 1, padding, dilation, bias=False, groups=inputs)
            self.features.extend(
                [depthwise, RowConv(inputs, WIDTH, 1, bias=False), *norm_relu(WIDTH, EPSILON)]
            )
        self.head = nn.Linear(WIDTH, num_classes)
        nn.init.zeros_(self.head.bias)
        for weight in self.parameters():
            if weight.dim() > 1:
                nn.init.xavier_uniform_(weight)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(average(self.features(windows.unsqueeze(2))))
