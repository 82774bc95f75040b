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

from bearingbench.nn.launch import PRODUCTS_PER_THREAD, Kernel, floats, parts_for, share
from bearingbench.nn.simd import (
    HAS_BFLOAT16,
    LANES,
    ROWS,
    add_outer,
    add_outer_pairs,
    fill,
    helper,
    if_less,
    load,
    pair,
    store,
    zero_tile,
)
from bearingbench.nn.untracked import applied
from bearingbench.proposed.kernels.precision import stored

_NO_SHIFTS = np.empty((0, 0), np.float32)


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
def _merge(
    kernel: ndarray, weights: ndarray, gates: ndarray, tap: ndarray, c: int, depth: int, paired: bool,
    transposed: bool,
) -> None:  # fmt: skip
    """Put one tap's `depth` factors at the start of `kernel`. Pairs need as many rows again to work in."""
    for i in range(depth * (1 + paired)):
        store(kernel, i, fill(0))
    for branch in range(len(gates)):
        if tap[branch] < 0:
            continue
        rows, gate = weights[branch, tap[branch]], fill(0) if transposed else load(gates, (branch, c))
        for i in range(len(rows)):
            if transposed:  # then the gated channels are the summed ones
                gate = fill(gates[branch, i])
            store(kernel, i, load(kernel, i) + gate * load(rows, (i, c)))
    if paired:
        for i in range(depth):
            store(kernel, i, pair(load(kernel, i), load(kernel, depth + i)))


@Kernel
def _convolve(
    x: ndarray, gates: ndarray, weights: ndarray, taps: ndarray, stride: int, reach: int, paired: bool,
    transposed: bool, shifts: ndarray, y: ndarray, padded: ndarray, merged: ndarray, parts: int, part: int,
) -> None:  # fmt: skip
    batch, length, width = y.shape
    signal, kernel, depth = padded[part], merged[part], padded.shape[2]
    spans = max(1, parts // max(1, batch))  # threads share a window only where there are too few to go round
    for job in share(batch * spans, parts, part):
        b, tiles = job // spans, share(-(-length // ROWS), spans, job % spans)
        _pack(signal, x[b], -reach, 0, 0, depth, paired)
        for c in range(0, width, LANES):
            for j in range(len(taps)):
                _merge(kernel[j * depth :], weights, gates[b], taps[j], c, depth, paired, transposed)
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
                        value = tile[row]
                        if len(shifts):
                            value += load(shifts, (b, c))
                            value = if_less(value, 0, 0, value)
                        store(y, (b, t + row, c), value)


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
                        k = taps[j, branch]
                        if k < 0:
                            continue
                        gate, d_gate = load(gates, (b, branch, c)), load(d_gates, (b, branch, c))
                        rows, d_rows = weights[branch, k], d_weights[part, branch, k]
                        for row in range(ROWS):
                            if i + row < channels:
                                at = i + row, c
                                d_gate += tile[row] * load(rows, at)
                                store(d_rows, at, load(d_rows, at) + tile[row] * gate)
                        store(d_gates, (b, branch, c), d_gate)


@cache
def _taps(size: int, dilations: tuple[int, ...], stride: int) -> tuple[ndarray, list[ndarray], int]:
    """A row per tap: its index in each branch's kernel (-1 if it has none), then its offset in time.

    Also the taps of the transposed convolution, for each phase of the stride, and the largest offset.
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
    return taps, phases, max(dilations) * (size // 2)


def _convolve_into(
    y: Tensor, x: Tensor, gates: Tensor | ndarray, weights: Tensor, taps: ndarray, stride: int, reach: int,
    paired: bool, transposed: bool = False, shifts: ndarray = _NO_SHIFTS,
) -> None:  # fmt: skip
    (batch, length, _), channels = y.shape, x.shape[2]
    parts = parts_for(max(batch, y.numel() * channels * len(taps) // PRODUCTS_PER_THREAD))
    depth = -(-channels // (1 + paired))
    padded = np.empty((parts, (length + ROWS) * stride + 2 * reach, depth), np.float32)
    merged = floats(parts, (len(taps) + 1) * depth, LANES)
    _convolve(x, gates, weights, taps, stride, reach, paired, transposed, shifts, y, padded, merged, parts)


def _is_paired(x: Tensor) -> bool:
    return HAS_BFLOAT16 and x.dtype is torch.bfloat16


def convolve(
    x: Tensor, gates: Tensor | ndarray, weights: Tensor, dilations: tuple[int, ...], stride: int,
    shifts: ndarray = _NO_SHIFTS,
) -> Tensor:  # fmt: skip
    """`mixed_conv` without a gradient. With `shifts`, (batch, out), it adds them and applies a ReLU."""
    (batch, length, channels), (_, size, expected, width) = x.shape, weights.shape
    if channels != expected:
        raise ValueError(f"This convolution takes {expected} channels, not {channels}.")
    y, (taps, _, reach) = x.new_empty((batch, -(-length // stride), width)), _taps(size, dilations, stride)
    _convolve_into(y, x, gates, weights, taps, stride, reach, _is_paired(x), shifts=shifts)
    return y


class _MixedConv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, gates: Tensor, weights: Tensor, dilations: tuple[int, ...], stride: int
    ) -> Tensor:
        ctx.save_for_backward(x, gates, weights)
        ctx.plan = *_taps(weights.shape[1], dilations, stride), stride, _is_paired(x)
        return convolve(x, gates, weights, dilations, stride)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (x, gates, weights), (taps, phases, reach, stride, paired) = ctx.saved_tensors, ctx.plan
        parts, length, d_x = parts_for(len(x)), d_y.shape[1], None
        d_gates, d_weights = floats(*gates.shape).zero_(), floats(parts, *weights.shape).zero_()
        depth = -(-length // (1 + paired))
        scratch = floats(parts, depth * stride + 2 * reach + ROWS, x.shape[2]), floats(parts, depth, LANES)
        _differentiate(
            x, gates, weights, taps, stride, reach, paired, d_y, d_gates, d_weights, *scratch, parts
        )
        if ctx.needs_input_grad[0]:
            d_x, transposed = x.new_empty(x.shape), weights.mT.contiguous()
            for phase, phase_taps in enumerate(phases):
                steps = d_x[:, phase::stride]
                _convolve_into(steps, d_y, gates, transposed, phase_taps, 1, reach, paired, transposed=True)
        return d_x, d_gates, d_weights.sum(0), None, None


_mixed_conv = applied(_MixedConv)


def mixed_conv(x: Tensor, gates: Tensor, weights: Tensor, dilations: tuple[int, ...], stride: int) -> Tensor:
    """x is (batch, length, in), gates (batch, branches, out), weights (branches, odd size, in, out)."""
    return _mixed_conv(stored(x), gates.float(), weights, dilations, stride)
