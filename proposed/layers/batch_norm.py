"""Batch norm and ReLU as one layer."""

import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn import fusion


class BatchNormReLU(nn.BatchNorm1d):
    """On (batch, channels, length). The fused forms keep channels last in memory."""

    relu = True  # tells the kernel

    def __init__(self, channels: int) -> None:
        super().__init__(channels)

    def forward(self, x: Tensor) -> Tensor:
        if fusion.plain:
            return F.relu(super().forward(x))
        batch, channels, length = x.shape
        if (
            channels == self.num_features
            and fusion.suits_kernels(x, self.weight)
            and fusion.keeps_statistics(self)
        ):
            from bearingbench.nn.norm_relu import norm_relu

            image = x.mT.unsqueeze(1).permute(0, 3, 1, 2)  # by this way round, it counts as channels last
            return norm_relu(self, image, None).permute(0, 2, 3, 1).squeeze(1).mT
        return F.relu(super().forward(x.mT.flatten(0, 1))).view(batch, length, channels).mT
