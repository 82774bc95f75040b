"""A two-band filter bank as a numba kernel. Its gradient is the same bank with its terms reversed."""

from typing import Any

import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from bearingbench.nn.launch import Kernel, parts_for, share
from bearingbench.nn.simd import LANES, fill, load, store
from bearingbench.nn.untracked import applied
from bearingbench.proposed.kernels.precision import stored


@Kernel
def _filter(
    first: ndarray, second: ndarray, delays: ndarray, weights: ndarray, y: ndarray, parts: int, part: int
) -> None:
    batch, length, _, channels = y.shape
    for b in share(batch, parts, part):
        for k in range(len(delays)):
            source, matrix = -delays[k] % length, weights[k]
            for t in range(length):
                for c in range(0, channels, LANES):
                    inputs = load(first, (b, source, c)), load(second, (b, source, c))
                    for band in range(2):
                        at, term = (b, t, band, c), inputs[0] * matrix[band, 0] + inputs[1] * matrix[band, 1]
                        store(y, at, term + (load(y, at) if k else fill(0)))
                source = source + 1 if source + 1 < length else 0


class _FilterBank(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor, delays: ndarray, weights: ndarray) -> Tensor:
        batch, length, channels = first.shape
        y, ctx.terms = first.new_empty((batch, length, 2, channels)), (delays, weights)
        _filter(first, second, delays, weights, y, parts_for(batch))
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (delays, weights), d_x = ctx.terms, d_y.new_empty(d_y.shape)
        _filter(*d_y.unbind(2), -delays, weights.swapaxes(1, 2), d_x, parts_for(len(d_y)))
        return *d_x.unbind(2), None, None


_filter_bank = applied(_FilterBank)


def filter_bank(first: Tensor, second: Tensor, delays: ndarray, weights: ndarray) -> Tensor:
    """Two (batch, length, channels) to (batch, length, 2, channels), with a 2 x 2 matrix for each delay."""
    return _filter_bank(stored(first), stored(second), delays, weights)
