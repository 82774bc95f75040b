"""Batch norm and ReLU as one layer."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn import fusion
from bearingbench.nn.batch_norms import track


class BatchNormReLU(nn.BatchNorm1d):
    """On (batch, channels, length). The fused forms keep channels last in memory."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels)

    def forward(self, x: Tensor) -> Tensor:
        if fusion.plain:
            return F.relu(super().forward(x))
        batch, channels, length = x.shape
        if not fusion.use_numba(self.weight) or batch * length < 2:
            return F.relu(super().forward(x.mT.flatten(0, 1))).view(batch, length, channels).mT

        from bearingbench.proposed.kernels.batch_norm import moments, norm_relu
        from bearingbench.proposed.kernels.precision import stored

        x, mean, variance = stored(x.mT), self.running_mean, self.running_var
        if self.training:
            with torch.no_grad():
                mean, variance = moments(x)
            track(self, mean, variance, batch * length)
        return norm_relu(x, self.weight, self.bias, mean, (variance + self.eps).rsqrt_(), self.training).mT
