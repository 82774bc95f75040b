"""Parallel dilated convolutions, mixed per window, as numba kernels on channels-last tensors.

The mix is linear, so a window's branches merge into one kernel, with one tap for each distinct offset:
11 in place of 20 for MDW-Mamba. Products are summed in registers, a tile of ROWS x LANES at a time.
With `paired`, each factor holds two bfloat16 values, half the summed axis apart; sums stay float32.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import (
    HAS_BFLOAT16,
    LANES,
    ROWS,
    Vector,
    add_outer,
    add_outer_pairs,
    fill,
    helper,
    load,
    pair,
    store,
    zero_tile,
)
from bearingbench.nn.untracked import applied

PRODUCTS_PER_THREAD = 4_000_000  # the fewest that repay waking one


@helper
def _pack(factors: ndarray, x: ndarray, top: int, left: int, down: int, right: int, paired: bool) -> None:
    """Fill `factors` from x[top:, left:], zero padded. A value's partner is `down` and `right` of it."""
    for row in range(len(factors)):
        t = top + row
        for c in range(0, factors.shape[1], LANES):
            value = load(x, (t, left + c)) if 0 <= t < len(x) else fill(0)
            if paired:
                partner = load(x, (t + down, left + c + right)) if 0 <= t + down < len(x) else fill(0)
                value = pair(value, partner)
            store(factors, (row, c), value)


@helper
def _multiply(
    tile: Any, a: ndarray, start: int, down: int, right: int, b: ndarray, rows: range, paired: bool
) -> Any:
    """tile + A @ b[rows], where A[i, k] lies i * down + k * right values after `start` in `a`."""
    if paired:
        for k in rows:
            tile = add_outer_pairs(tile, a, start, down, load(b, k))
            start += right
    else:
        for k in rows:
            tile = add_outer(tile, a, start, down, load(b, k))
            start += right
    return tile


@helper
def _merge(weights: ndarray, gates: ndarray, tap: ndarray, i: int, c: int, transposed: bool) -> Vector:
    """Gates belong to the output channels, which a transposed convolution sums over."""
    merged = fill(0)
    for branch in range(len(gates)):
        if tap[branch] >= 0 and i < weights.shape[2]:
            gate = fill(gates[branch, i]) if transposed else load(gates, (branch, c))
            merged += gate * load(weights, (branch, tap[branch], i, c))
    return merged


@Kernel
def _convolve(
    x: ndarray, gates: ndarray, weights: ndarray, taps: ndarray, stride: int, reach: int, paired: bool,
    transposed: bool, y: ndarray, padded: ndarray, merged: ndarray, parts: int, part: int,
) -> None:  # fmt: skip
    batch, length, width = y.shape
    signal, kernel, depth = padded[part], merged[part], padded.shape[2]
    spans = max(1, parts // max(1, batch))  # threads share a window only where there are too few to go round
    for job in share(batch * spans, parts, part):
        b, tiles = job // spans, share(-(-length // ROWS), spans, job % spans)
        _pack(signal, x[b], -reach, 0, 0, depth, paired)
        for c in range(0, width, LANES):
            for j in range(len(taps)):
                for i in range(depth):
                    value = _merge(weights, gates[b], taps[j], i, c, transposed)
                    if paired:
                        value = pair(value, _merge(weights, gates[b], taps[j], i + depth, c, transposed))
                    store(kernel, j * depth + i, value)
            for t in range(tiles.start * ROWS, tiles.stop * ROWS, ROWS):
                tile = zero_tile()
                for j in range(len(taps)):
                    start, rows = (
                        (t * stride + reach + taps[j, -1]) * depth,
                        range(j * depth, (j + 1) * depth),
                    )
                    tile = _multiply(tile, signal, start, stride * depth, 1, kernel, rows, paired)
                for row in range(ROWS):
                    if t + row < length:
                        store(y, (b, t + row, c), tile[row])


@Kernel
def _differentiate(
    x: ndarray, gates: ndarray, weights: ndarray, taps: ndarray, stride: int, reach: int, paired: bool,
    d_y: ndarray, d_gates: ndarray, d_weights: ndarray, padded: ndarray, panels: ndarray,
    parts: int, part: int,
) -> None:  # fmt: skip
    """Find the gradient of each window's merged kernel, and add its share to every gate and branch."""
    branches, _, channels, width = weights.shape
    signal, panel, depth = padded[part], panels[part], panels.shape[1]
    for b in share(len(x), parts, part):
        _pack(signal, x[b], -reach, 0, depth * stride, 0, paired)
        for c in range(0, width, LANES):
            _pack(panel, d_y[b], 0, c, depth, 0, paired)
            for i in range(0, channels, ROWS):
                for j in range(len(taps)):
                    start = (reach + taps[j, -1]) * channels + i
                    tile = _multiply(
                        zero_tile(), signal, start, 1, stride * channels, panel, range(depth), paired
                    )
                    for branch in range(branches):
                        if taps[j, branch] < 0:
                            continue
                        gate, d_gate = load(gates, (b, branch, c)), load(d_gates, (b, branch, c))
                        d_branch = d_weights[part, branch]
                        for row in range(ROWS):
                            if i + row < channels:
                                at = taps[j, branch], i + row, c
                                d_gate += tile[row] * load(weights[branch], at)
                                store(d_branch, at, load(d_branch, at) + tile[row] * gate)
                        store(d_gates, (b, branch, c), d_gate)


@cache
def _taps(size: int, dilations: tuple[int, ...], stride: int) -> tuple[ndarray, list[ndarray]]:
    """A row per tap: its index in each branch's kernel (-1 if it has none), then its offset in time.

    Also the taps of the transposed convolution, for each phase of the stride.
    """
    offsets = [[dilation * (k - size // 2) for k in range(size)] for dilation in dilations]
    taps = np.array(
        [
            [*(branch.index(offset) if offset in branch else -1 for branch in offsets), offset]
            for offset in sorted(set().union(*offsets))
        ]
    )
    phases = [taps[(phase - taps[:, -1]) % stride == 0] for phase in range(stride)]
    for phase, transposed in enumerate(phases):
        transposed[:, -1] = (phase - transposed[:, -1]) // stride
    return taps, phases


def _convolve_into(
    y: Tensor, x: Tensor, gates: Tensor, weights: Tensor, taps: ndarray, stride: int, reach: int,
    paired: bool, transposed: bool = False,
) -> None:  # fmt: skip
    parts = parts_for(max(len(x), y.numel() * x.shape[2] * len(taps) // PRODUCTS_PER_THREAD))
    depth = -(-x.shape[2] // (1 + paired))
    padded = floats(parts, (y.shape[1] + ROWS) * stride + 2 * reach, depth)
    merged = floats(parts, len(taps) * depth, LANES)
    _convolve(x, gates, weights, taps, stride, reach, paired, transposed, y, padded, merged, parts)


class _MixedConv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, gates: Tensor, weights: Tensor, dilations: tuple[int, ...], stride: int
    ) -> Tensor:
        _, size, _, width = weights.shape
        paired = (
            HAS_BFLOAT16
            and torch.is_autocast_enabled("cpu")
            and torch.get_autocast_dtype("cpu") is torch.bfloat16
        )
        (taps, phases), reach = _taps(size, dilations, stride), max(dilations) * (size // 2)
        y = floats(len(x), -(-x.shape[1] // stride), width)
        _convolve_into(y, x, gates, weights, taps, stride, reach, paired)
        ctx.save_for_backward(x, gates, weights)
        ctx.plan = taps, phases, stride, reach, paired
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (x, gates, weights), (taps, phases, stride, reach, paired) = ctx.saved_tensors, ctx.plan
        parts, length, d_x = parts_for(len(x)), d_y.shape[1], None
        d_gates, d_weights = floats(*gates.shape).zero_(), floats(parts, *weights.shape).zero_()
        depth = -(-length // (1 + paired))
        scratch = floats(parts, depth * stride + 2 * reach + ROWS, x.shape[2]), floats(parts, depth, LANES)
        _differentiate(
            x, gates, weights, taps, stride, reach, paired, d_y, d_gates, d_weights, *scratch, parts
        )
        if ctx.needs_input_grad[0]:
            d_x, transposed = floats(*x.shape), weights.mT.contiguous()
            for phase, phase_taps in enumerate(phases):
                steps = d_x[:, phase::stride]
                _convolve_into(steps, d_y, gates, transposed, phase_taps, 1, reach, paired, transposed=True)
        return d_x, d_gates, d_weights.sum(0), None, None


_mixed_conv = applied(_MixedConv)


def mixed_conv(x: Tensor, gates: Tensor, weights: Tensor, dilations: tuple[int, ...], stride: int) -> Tensor:
    """x is (batch, length, in), gates (batch, branches, out), weights (branches, odd size, in, out)."""
    if x.shape[2] != weights.shape[2]:
        raise ValueError(f"This convolution takes {weights.shape[2]} channels, not {x.shape[2]}.")
    return _mixed_conv(x.float(), gates.float(), weights, dilations, stride)
