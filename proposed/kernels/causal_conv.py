"""Mamba's causal depthwise convolution with SiLU as numba kernels, on (batch, length, channels)."""

from typing import Any

import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import LANES, Vector, fill, helper, load, sigmoid, silu_slope, store
from bearingbench.nn.untracked import applied
from bearingbench.proposed.kernels.precision import stored


@helper
def _convolve(x: ndarray, weight: ndarray, bias: ndarray, t: int, c: int) -> Vector:
    z = load(bias, (c,))
    for lag in range(min(len(weight), t + 1)):
        z += load(weight, (len(weight) - 1 - lag, c)) * load(x, (t - lag, c))
    return z


@Kernel
def _forward(x: ndarray, weight: ndarray, bias: ndarray, y: ndarray, parts: int, part: int) -> None:
    batch, length, channels = x.shape
    for b in share(batch, parts, part):
        for t in range(length):
            for c in range(0, channels, LANES):
                z = _convolve(x[b], weight, bias, t, c)
                store(y, (b, t, c), z * sigmoid(z))


@Kernel
def _backward(
    x: ndarray,
    weight: ndarray,
    bias: ndarray,
    d_y: ndarray,
    d_x: ndarray,
    sums: ndarray,
    parts: int,
    part: int,
) -> None:
    """`sums` gathers the gradients of the weights, and in its last row of the bias."""
    (batch, length, channels), size = x.shape, len(weight)
    for b in share(batch, parts, part):
        for t in range(length):
            for c in range(0, channels, LANES):
                d_z = load(d_y, (b, t, c)) * silu_slope(_convolve(x[b], weight, bias, t, c))
                store(sums, (part, size, c), load(sums, (part, size, c)) + d_z)
                store(d_x, (b, t, c), fill(0))
                for lag in range(min(size, t + 1)):
                    k, source = size - 1 - lag, (b, t - lag, c)
                    store(sums, (part, k, c), load(sums, (part, k, c)) + d_z * load(x, source))
                    store(d_x, source, load(d_x, source) + d_z * load(weight, (k, c)))


class _CausalConvSiLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        weight, y = weight.squeeze(1).t().contiguous(), x.new_empty(x.shape)
        _forward(x, weight, bias, y, parts_for(len(x)))
        ctx.save_for_backward(x, weight, bias)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor, ...]:
        (x, weight, bias), parts = ctx.saved_tensors, parts_for(len(d_y))
        d_x, sums = x.new_empty(x.shape), floats(parts, len(weight) + 1, len(bias)).zero_()
        _backward(x, weight, bias, d_y, d_x, sums, parts)
        totals = sums.sum(0)
        return d_x, totals[:-1].t().unsqueeze(1), totals[-1]


_causal_conv_silu = applied(_CausalConvSiLU)


def causal_conv_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`weight` and `bias` are those of a depthwise nn.Conv1d."""
    return _causal_conv_silu(stored(x), weight, bias)
