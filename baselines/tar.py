"""A TAR-like network: a Transformer encoder in front of ResNet18-1D.

A reconstruction from short descriptions of Hou et al. 2023. Every size is this project's choice.
"""

import torch
from torch import Tensor, nn

from bearingbench.baselines.blocks import require_window
from bearingbench.baselines.resnet18_1d import ResNet1d

WIDTH = 64


class TAR(nn.Module):
    def __init__(self, num_classes: int, window: int = 1024, in_channels: int = 1) -> None:
        super().__init__()
        require_window(window, 256)
        tokens = window // 8
        self.embedding = nn.Conv1d(in_channels, WIDTH, 16, stride=8, padding=4)
        self.positions = nn.Parameter(0.02 * torch.randn(tokens, WIDTH))
        self.encoder = nn.Sequential(
            *[
                nn.TransformerEncoderLayer(WIDTH, 4, 256, 0.1, "gelu", batch_first=True, norm_first=True)
                for _ in range(2)
            ],
            nn.LayerNorm(WIDTH),
        )
        self.resnet = ResNet1d(num_classes, tokens, WIDTH)

    def forward(self, windows: Tensor) -> Tensor:
        tokens = self.embedding(windows).transpose(1, 2) + self.positions
        return self.resnet(self.encoder(tokens).transpose(1, 2))
