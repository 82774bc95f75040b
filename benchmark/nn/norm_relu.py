"""Batch norm, the sum with a shortcut, and ReLU as one numba kernel each way, channels last.

The kernels see (rows, columns). A row holds several pixels if the channels are too few to fill a vector.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from bearingbench.nn.fusion import channels_last, plain_gradients
from bearingbench.nn.launch import LIKE, Kernel, array_at, parts_for, share
from bearingbench.nn.simd import LANES, Vector, fill, helper, if_less, load, store
from bearingbench.nn.untracked import applied

BLOCK = 16  # rows that are read side by side
# The rows of `stats`, which has a value for each column.
MEAN, SCALE, GAIN, SHIFT, SUM, PRODUCTS = range(6)


@helper
def _columns(x: ndarray, parts: int, part: int) -> tuple[int, int]:
    vectors = share(-(-x.shape[1] // LANES), parts, part)
    return vectors.start * LANES, min(vectors.stop * LANES, x.shape[1])


@helper
def _totals(stats: ndarray, channel: int, channels: int) -> tuple[float, float]:
    total = products = 0.0
    for column in range(channel, stats.shape[1], channels):
        total, products = total + stats[SUM, column], products + stats[PRODUCTS, column]
    return total, products


@helper
def _add(stats: ndarray, column: int, total: Vector, products: Vector) -> None:
    store(stats, (SUM, column), load(stats, (SUM, column)) + total)
    store(stats, (PRODUCTS, column), load(stats, (PRODUCTS, column)) + products)


@helper
def _four(like: ndarray, addresses: tuple[int, ...], shape: Any) -> tuple[ndarray, ...]:
    a, b, c, d = addresses
    return (
        array_at(like, a, shape),
        array_at(like, b, shape),
        array_at(like, c, shape),
        array_at(like, d, shape),
    )


@Kernel
def _forward(
    like: ndarray, tensors: tuple[int, ...], vectors: tuple[int, ...], rows: int, channels: int,
    stats: ndarray, training: bool, momentum: float, eps: float, relu: bool, parts: int, part: int,
) -> None:  # fmt: skip
    """`tensors` and `vectors` are addresses. That of a missing shortcut is 0."""
    x, shortcut, y, _ = _four(like, tensors, (rows, stats.shape[1]))
    weight, bias, running_mean, running_var = _four(stats, vectors, (channels,))
    first, last = _columns(x, parts, part)
    count = x.size // channels
    if training:
        for c in range(first, last, LANES):  # moments about a typical value lose no digits
            store(stats, (MEAN, c), load(x, (len(x) // 3, c)))
        for c in range(first, last):
            stats[MEAN, c] = stats[MEAN, c % channels]
        for top in range(0, len(x), BLOCK):
            for c in range(first, last, LANES):
                centre, total, squares = load(stats, (MEAN, c)), fill(0), fill(0)
                for row in range(top, min(top + BLOCK, len(x))):
                    deviation = load(x, (row, c)) - centre
                    total, squares = total + deviation, squares + deviation * deviation
                _add(stats, c, total, squares)
    for channel in range(first, min(last, channels)):
        mean, variance = running_mean[channel], running_var[channel]
        if training:
            offset, square = _totals(stats, channel, channels)
            mean, variance = (
                stats[MEAN, channel] + offset / count,
                abs(square / count - (offset / count) ** 2),
            )
            running_mean[channel] += momentum * (mean - running_mean[channel])
            running_var[channel] += momentum * (variance * count / (count - 1) - running_var[channel])
        scale = 1 / math.sqrt(variance + eps)
        for c in range(channel, x.shape[1], channels):
            stats[MEAN, c], stats[SCALE, c] = mean, scale
            stats[GAIN, c], stats[SHIFT, c] = scale * weight[channel], bias[channel]
    for row in range(len(x)):
        for c in range(first, last, LANES):
            z = (load(x, (row, c)) - load(stats, (MEAN, c))) * load(stats, (GAIN, c)) + load(
                stats, (SHIFT, c)
            )
            if tensors[1]:
                z += load(shortcut, (row, c))
            store(y, (row, c), if_less(z, 0, 0, z) if relu else z)


@helper
def _before_relu(d_y: ndarray, y: ndarray, row: int, c: int, relu: bool) -> Vector:
    return if_less(0, load(y, (row, c)), load(d_y, (row, c)), 0) if relu else load(d_y, (row, c))


@Kernel
def _backward(
    like: ndarray, tensors: tuple[int, ...], results: tuple[int, ...], rows: int, channels: int,
    stats: ndarray, training: bool, relu: bool, parts: int, part: int,
) -> None:  # fmt: skip
    x, y, d_y, d_x = _four(like, tensors, (rows, stats.shape[1]))
    d_weight, d_bias = array_at(stats, results[0], (channels,)), array_at(stats, results[1], (channels,))
    d_shortcut_at, d_shortcut = results[2], array_at(like, results[2], x.shape)
    first, last = _columns(x, parts, part)
    share_of_one = channels / x.size if training else 0.0  # a pixel's, in the batch's statistics
    for c in range(first, last):
        stats[SUM, c] = stats[PRODUCTS, c] = 0
    for top in range(0, len(x), BLOCK):
        for c in range(first, last, LANES):
            mean, total, products = load(stats, (MEAN, c)), fill(0), fill(0)
            for row in range(top, min(top + BLOCK, len(x))):
                d_z = _before_relu(d_y, y, row, c, relu)
                total, products = total + d_z, products + d_z * (load(x, (row, c)) - mean)
            _add(stats, c, total, products)
    for channel in range(first, min(last, channels)):
        d_shift, d_gain = _totals(stats, channel, channels)
        scale = stats[SCALE, channel]
        d_bias[channel], d_weight[channel] = d_shift, d_gain * scale
        for c in range(channel, x.shape[1], channels):
            stats[SUM, c], stats[PRODUCTS, c] = d_shift * share_of_one, d_gain * scale * scale * share_of_one
    for row in range(len(x)):
        for c in range(first, last, LANES):
            d_z, deviation = _before_relu(d_y, y, row, c, relu), load(x, (row, c)) - load(stats, (MEAN, c))
            by_statistics = load(stats, (SUM, c)) + deviation * load(stats, (PRODUCTS, c))
            store(d_x, (row, c), (d_z - by_statistics) * load(stats, (GAIN, c)))
            if d_shortcut_at:
                store(d_shortcut, (row, c), d_z)


def _at(*tensors: Tensor | None) -> tuple[int, ...]:
    return tuple([0 if tensor is None else tensor.data_ptr() for tensor in tensors])


def _plain(
    layer: Any, training: bool, x: Tensor, weight: Tensor, bias: Tensor, shortcut: Tensor | None
) -> Tensor:
    mean, variance = (None, None) if training else (layer.running_mean, layer.running_var)
    y = torch.nn.functional.batch_norm(x, mean, variance, weight, bias, training, eps=layer.eps)
    y = y if shortcut is None else y + shortcut
    return y.relu() if layer.relu else y


class _NormReLU(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, shortcut: Tensor | None, layer: Any
    ) -> Tensor:
        y, training, momentum, channels = torch.empty_like(x), layer.training, 0.0, x.shape[1]
        if training:
            batches = layer.num_batches_tracked.add_(1)
            momentum = 1 / batches.item() if layer.momentum is None else float(layer.momentum)
        columns = channels if LANES % channels else math.gcd(x.numel(), LANES)
        arguments = x.numel() // columns, channels, np.zeros((6, columns), np.float32), training
        vectors, parts = _at(weight, bias, layer.running_mean, layer.running_var), parts_for(columns // LANES)
        settings = momentum, float(layer.eps), layer.relu
        _forward(LIKE[x.dtype], _at(x, shortcut, y, None), vectors, *arguments, *settings, parts)
        ctx.save_for_backward(x, weight, bias, shortcut, y if layer.relu else None)
        ctx.settings = layer, arguments, parts
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias, shortcut, y), (layer, arguments, parts) = ctx.saved_tensors, ctx.settings
        if torch.is_grad_enabled():
            return *plain_gradients(
                partial(_plain, layer, arguments[-1]), (x, weight, bias, shortcut), d_y
            ), None
        x, y, d_y = channels_last(x), y if y is None else channels_last(y), channels_last(d_y)
        d_x, d_shortcut = torch.empty_like(x), None if shortcut is None else torch.empty_like(x)
        results = torch.empty_like(weight), torch.empty_like(bias), d_shortcut
        _backward(LIKE[x.dtype], _at(x, y, d_y, d_x), _at(*results), *arguments, y is not None, parts)
        return d_x, *results, None


_apply = applied(_NormReLU)


def norm_relu(layer: Any, x: Tensor, shortcut: Tensor | None) -> Tensor:
    """`layer` is a batch norm with a switch `relu`, and a shortcut has x's shape and type."""
    shortcut = shortcut if shortcut is None else channels_last(shortcut)
    return _apply(channels_last(x), layer.weight.contiguous(), layer.bias.contiguous(), shortcut, layer)
