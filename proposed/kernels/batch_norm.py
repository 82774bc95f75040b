"""Batch norm with ReLU as numba kernels, on (batch, length, channels)."""

from typing import Any

import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import LANES, fill, if_less, load, store
from bearingbench.nn.untracked import applied


@Kernel
def _window_moments(x: ndarray, means: ndarray, variances: ndarray, parts: int, part: int) -> None:
    batch, length, channels = x.shape
    for b in share(batch, parts, part):
        for c in range(0, channels, LANES):
            sums = squares = fill(0)
            for t in range(length):
                sums += load(x, (b, t, c))
            mean = sums / length
            for t in range(length):
                deviation = load(x, (b, t, c)) - mean
                squares += deviation * deviation
            store(means, (b, c), mean)
            store(variances, (b, c), squares / length)


@Kernel
def _forward(
    x: ndarray,
    weight: ndarray,
    bias: ndarray,
    mean: ndarray,
    scale: ndarray,
    y: ndarray,
    parts: int,
    part: int,
) -> None:
    batch, length, channels = x.shape
    for b in share(batch, parts, part):
        for t in range(length):
            for c in range(0, channels, LANES):
                z = (load(x, (b, t, c)) - load(mean, (c,))) * load(scale, (c,)) * load(weight, (c,)) + load(
                    bias, (c,)
                )
                store(y, (b, t, c), if_less(z, 0, 0, z))


@Kernel
def _backward(
    x: ndarray, weight: ndarray, bias: ndarray, mean: ndarray, scale: ndarray, d_y: ndarray,
    sums: ndarray, averages: ndarray, d_x: ndarray, first_pass: bool, parts: int, part: int,
) -> None:  # fmt: skip
    """First `sums`, each window's gradients of weight and bias. Then d_x, from their batch `averages`."""
    batch, length, channels = x.shape
    for b in share(batch, parts, part):
        for c in range(0, channels, LANES):
            centre, factor, gain, shift = (
                load(mean, (c,)),
                load(scale, (c,)),
                load(weight, (c,)),
                load(bias, (c,)),
            )
            d_weight, d_bias = load(averages, (0, c)), load(averages, (1, c))
            for t in range(length):
                normal = (load(x, (b, t, c)) - centre) * factor
                d_z = if_less(0, normal * gain + shift, load(d_y, (b, t, c)), 0)
                if first_pass:
                    d_weight += d_z * normal
                    d_bias += d_z
                else:
                    store(d_x, (b, t, c), (d_z - d_bias - normal * d_weight) * (gain * factor))
            if first_pass:
                store(sums, (b, 0, c), d_weight)
                store(sums, (b, 1, c), d_bias)


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and biased variance."""
    means, variances = floats(2, len(x), x.shape[2])
    _window_moments(x, means, variances, parts_for(len(x)))
    between, mean = torch.var_mean(means, 0, correction=0)
    return mean, between + variances.mean(0)


class _NormReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *arguments: Any) -> Tensor:
        *vectors, ctx.batch_statistics = arguments
        y = x.new_empty(x.shape)
        _forward(x, *vectors, y, parts_for(len(x)))
        ctx.save_for_backward(x, *vectors)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (batch, length, channels), inputs = d_y.shape, (*ctx.saved_tensors, d_y.contiguous())
        sums, zeros, d_x = floats(batch, 2, channels), floats(2, channels).zero_(), d_y.new_empty(d_y.shape)
        _backward(*inputs, sums, zeros, d_x, True, parts_for(batch))
        totals = sums.sum(0)
        averages = totals / (batch * length) if ctx.batch_statistics else zeros
        _backward(*inputs, sums, averages, d_x, False, parts_for(batch))
        return d_x, *totals, None, None, None


# Takes x, weight, bias, mean, 1 / deviation, and whether those two are x's own.
norm_relu = applied(_NormReLU)
