"""MSCNN: one convolutional branch for each of three coarse-grained copies of a signal (Jiang et al. 2019)."""

import torch
from torch import Tensor, nn

from bearingbench.baselines.blocks import RowConv, halving_pool, require_window

SCALES = 1, 2, 3


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.ZeroPad2d((49, 50, 0, 0)),
        RowConv(inputs, outputs, 100),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
        nn.Dropout(0.5),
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
            nn.Dropout(0.5), nn.Linear(features, 1024), nn.ReLU(), nn.Linear(1024, num_classes)
        )

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(torch.cat([branch(windows.unsqueeze(2)) for branch in self.branches], dim=1))
