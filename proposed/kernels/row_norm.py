"""Batch norm and a leaky ReLU as numba kernels, on (channels, values), a row at a time."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import LANES, fill, if_less, load, store, total
from bearingbench.nn.untracked import applied

LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


@Kernel
def _forward(
    x: ndarray, weight: ndarray, bias: ndarray, slope: ndarray, moments: ndarray, measure: bool, eps: float,
    y: ndarray, parts: int, part: int,
) -> None:  # fmt: skip
    count, leak, lanes = x.shape[1], slope[0], load(LANE_NUMBERS, 0)
    for c in share(len(x), parts, part):
        if measure:
            sums = squares = fill(0)
            for n in range(0, count, LANES):
                sums += load(x, (c, n))
            mean = total(sums) / count
            for n in range(0, count, LANES):
                deviation = if_less(lanes, count - n, load(x, (c, n)) - mean, 0)
                squares += deviation * deviation
            moments[0, c], moments[1, c] = mean, total(squares) / count
        centre, gain, shift = moments[0, c], weight[c] / np.sqrt(moments[1, c] + eps), bias[c]
        for n in range(0, count, LANES):
            z = (load(x, (c, n)) - centre) * gain + shift
            store(y, (c, n), if_less(z, 0, z * leak, z))


@Kernel
def _backward(
    x: ndarray, weight: ndarray, bias: ndarray, slope: ndarray, moments: ndarray, measure: bool, eps: float,
    d_y: ndarray, d_x: ndarray, sums: ndarray, parts: int, part: int,
) -> None:  # fmt: skip
    """`sums` are each channel's gradients of weight, bias and slope."""
    count, leak = x.shape[1], slope[0]
    for c in share(len(x), parts, part):
        centre, scale, shift = moments[0, c], 1 / np.sqrt(moments[1, c] + eps), bias[c]
        gain = weight[c] * scale
        d_gain = d_bias = d_slope = fill(0)
        for n in range(0, count, LANES):
            deviation, d_out = load(x, (c, n)) - centre, load(d_y, (c, n))
            z = deviation * gain + shift
            d_z = if_less(0, z, d_out, d_out * leak)
            d_gain, d_bias, d_slope = (
                d_gain + d_z * deviation,
                d_bias + d_z,
                d_slope + if_less(z, 0, z, 0) * d_out,
            )
        sums[0, c], sums[1, c], sums[2, c] = total(d_gain) * scale, total(d_bias), total(d_slope)
        by_variance, by_mean = measure * sums[0, c] * scale / count, measure * sums[1, c] / count
        for n in range(0, count, LANES):
            deviation, d_out = load(x, (c, n)) - centre, load(d_y, (c, n))
            d_z = if_less(0, deviation * gain + shift, d_out, d_out * leak)
            store(d_x, (c, n), (d_z - by_mean - deviation * by_variance) * gain)


class _RowNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        x, ctx.settings = inputs[0], inputs[5:]
        y = x.new_empty(x.shape)
        _forward(*inputs, y, parts_for(len(x)))
        ctx.save_for_backward(*inputs[:5])
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        d_x, sums = d_y.new_empty(d_y.shape), floats(3, len(d_y))
        _backward(*ctx.saved_tensors, *ctx.settings, d_y, d_x, sums, parts_for(len(d_y)))
        return d_x, sums[0], sums[1], sums[2].sum(0, keepdim=True), None, None, None


# Takes x in float32 or bfloat16, weight, bias, the slope below zero, the means over the biased variances,
# whether to fill those in from x first, and epsilon.
row_norm = applied(_RowNorm)
