"""The Mamba block of Gu and Dao, with mamba-ssm's parameter names, initialisation and discretisation."""

import math
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn.fusion import use_numba
from bearingbench.nn.linear import linear
from bearingbench.proposed.scan import gated_scan

# kernels/linear.py gains on the general routines only where many steps share a small matrix.
MOST_WEIGHTS, FEWEST_STEPS = 2**15, 256


class Projection(nn.Linear):
    """On (batch, length, features)."""

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        if weight.numel() > MOST_WEIGHTS:
            return linear(x, weight, self.bias)
        if (
            not use_numba(weight)
            or x.shape[0] * x.shape[1] < FEWEST_STEPS
            or torch.is_autocast_enabled("cpu")
        ):
            return F.linear(x, weight, self.bias)
        from bearingbench.proposed.kernels.linear import small_linear

        return small_linear(x, weight, self.bias)


class Mamba(nn.Module):
    """(batch, length, width) in and out."""

    def __init__(self, width: int, state: int = 16, conv: int = 4, expand: int = 2) -> None:
        super().__init__()
        inner, rank = expand * width, math.ceil(width / 16)
        self.splits = (rank, state, state)
        self.in_proj = Projection(width, 2 * inner, bias=False)
        self.conv1d = nn.Conv1d(inner, inner, conv, padding=conv - 1, groups=inner)
        self.x_proj = Projection(inner, rank + 2 * state, bias=False)
        self.dt_proj = Projection(rank, inner)
        self.A_log = nn.Parameter(torch.arange(1.0, state + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))
        self.out_proj = Projection(inner, width, bias=False)
        for parameter in (self.A_log, self.D):
            parameter._no_weight_decay = True  # type: ignore[attr-defined]

        # Steps start log-uniform in 0.001..0.1: the bias is their inverse softplus.
        step = torch.empty(inner).uniform_(math.log(1e-3), math.log(0.1)).exp()
        with torch.no_grad():
            self.dt_proj.weight.uniform_(-(rank**-0.5), rank**-0.5)
            self.dt_proj.bias.copy_(step.expm1().log())

    def forward(self, x: Tensor) -> Tensor:
        u, gate = self.in_proj(x).chunk(2, -1)
        u = self._convolve(u)
        step, B, C = self.x_proj(u).split(self.splits, -1)
        return self.out_proj(gated_scan(u, self.dt_proj(step), -self.A_log.exp(), B, C, self.D, gate))

    def _convolve(self, u: Tensor) -> Tensor:
        """The causal depthwise convolution, and SiLU."""
        conv = self.conv1d
        if use_numba(conv.weight):
            from bearingbench.proposed.kernels.causal_conv import causal_conv_silu

            return causal_conv_silu(u, conv.weight, cast(Tensor, conv.bias))
        return F.silu(conv(u.transpose(1, 2))[..., : u.shape[1]].transpose(1, 2).contiguous())
