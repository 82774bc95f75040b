"""A linear layer with few weights as a numba kernel. BLAS reaches a third of the peak there on some CPUs."""

from typing import Any

import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from bearingbench.nn.launch import PRODUCTS_PER_THREAD, Kernel, floats, parts_for, share
from bearingbench.nn.simd import LANES, ROWS, add_outer, helper, load, store, zero_tile
from bearingbench.nn.untracked import applied

BLOCK = 128  # terms of a sum that are taken at once, so that their factors stay in the cache


@helper
def _pack(panels: ndarray, b: ndarray, first: int, count: int, turned: bool) -> None:
    """Copy `count` rows of b, or of its transpose, into panels that are a vector wide."""
    for panel in range(len(panels)):
        c = panel * LANES
        if turned:
            for lane in range(LANES):
                row = b[min(c + lane, len(b) - 1)]
                for k in range(count):
                    panels[panel, k, lane] = row[first + k]
        else:
            for k in range(count):
                store(panels[panel], k, load(b, (first + k, c)))


@Kernel
def _multiply(
    a: ndarray, turn_a: bool, b: ndarray, turn_b: bool, bias: ndarray, y: ndarray, scratch: ndarray,
    parts: int, part: int,
) -> None:  # fmt: skip
    """y = a @ b + bias, with either factor transposed. y has at least ROWS rows, and bias may be empty."""
    depth, stride, panels = b.shape[1] if turn_b else len(b), a.strides[0] // 4, scratch[part]
    down, right = (1, stride) if turn_a else (stride, 1)
    for first in range(0, depth, BLOCK):
        count = min(BLOCK, depth - first)
        _pack(panels, b, first, count, turn_b)
        for job in share(-(-len(y) // ROWS), parts, part):
            top = min(job * ROWS, len(y) - ROWS)  # the last tile overlaps its neighbour, to stay inside a
            for panel in range(len(panels)):
                c, factors, tile = panel * LANES, panels[panel], zero_tile()
                for k in range(count):
                    tile = add_outer(tile, a, top * down + (first + k) * right, down, load(factors, k))
                for row in range(ROWS):
                    if top + row >= job * ROWS:
                        at = top + row, c
                        store(y, at, tile[row] + (load(y, at) if first else load(bias, (c,))))


_NO_BIAS = floats(0).numpy()


def _product(a: Tensor, turn_a: bool, b: Tensor, turn_b: bool, bias: Tensor | None = None) -> Tensor:
    rows, width = a.shape[turn_a], b.shape[not turn_b]
    y, parts = floats(rows, width), parts_for(rows * b.numel() // PRODUCTS_PER_THREAD)
    scratch = floats(parts, -(-width // LANES), BLOCK, LANES)
    _multiply(a, turn_a, b, turn_b, _NO_BIAS if bias is None else bias, y, scratch, parts)
    return y


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, False, weight, True, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        d_bias = d_y.sum(0) if ctx.needs_input_grad[2] else None
        return _product(d_y, False, weight, False), _product(d_y, True, x, False), d_bias


_linear = applied(_Linear)


def small_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """F.linear on (batch, length, features), in float32."""
    (batch, length, features), (outputs, inputs) = x.shape, weight.shape
    if min(batch * length, outputs) < ROWS or features != inputs or x.dtype is not weight.dtype:
        return torch.nn.functional.linear(x, weight, bias)
    return _linear(x.flatten(0, 1), weight, bias).view(batch, length, outputs)
