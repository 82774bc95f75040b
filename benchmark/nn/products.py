"""Sums of matrix products as one numba kernel, in float32, or in bfloat16 with float32 sums.

Every array is (rows, factors, columns). The right factors are copied into panels, a cacheful at a time:
(blocks, factors, depth, LANES), in the order in which the product reads them. If `paired`, each float32 of
a panel holds two bfloat16 values that are next to each other in depth.
"""

from typing import Any

import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numpy import ndarray
from torch import Tensor

from bearingbench.nn import simd
from bearingbench.nn.launch import LIKE, Kernel, array_at, floats, parts_for, share
from bearingbench.nn.simd import LANES, ROWS, add_outer, add_outer_pairs, fill, load, pair, store, zero_tile
from bearingbench.nn.terms import Sums

CACHE_LINE = 64  # bytes
CACHED_VECTORS = 1024  # so much of the panels stays in a core's own cache
STREAMS = 8  # rows that are copied side by side
AS_GIVEN, RIGHT_TRANSPOSED, LEFT_TRANSPOSED = range(3)

_step: Any = njit(no_cpython_wrapper=True, **simd.OPTIONS)  # type: ignore[call-overload]


@simd.intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hints = map(cgutils.int32_t, (0, 2, 1))  # to read, into the second cache, as data
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(values[0], cgutils.voidptr_t), *hints])

    return types.void(address), generate


@_step
def _pack(x: ndarray, used: Any, first_block: int, panels: ndarray, paired: bool) -> None:
    """x's rows are the depth."""
    blocks, factors, depth, _ = panels.shape
    for top in range(0, depth, STREAMS):
        for factor in range(factors):
            source = factor if used is None else used[factor]
            for block in range(blocks):
                for k in range(top, min(depth, top + STREAMS)):
                    row, column = 2 * k if paired else k, (first_block + block) * LANES
                    vector = load(x, (row, source, column))
                    if paired:
                        following = load(x, (row + 1, source, column)) if row + 1 < len(x) else fill(0)
                        vector = pair(vector, following)
                    store(panels, (block * factors + factor) * depth + k, vector)


@_step
def _pack_transposed(
    x: ndarray, used: ndarray, first_block: int, panels: ndarray, like: ndarray, scratch: int
) -> None:
    """x's columns are the depth. Some rows at a time are rounded to the type of `like`, in `scratch`."""
    blocks, factors, depth, _ = panels.shape
    rounded = array_at(like, scratch, (STREAMS, x.shape[2]))
    words = array_at(panels, scratch, (STREAMS, depth))
    for block in range(blocks):
        for top in range(0, LANES, STREAMS):
            for factor in range(factors):
                for lane in range(STREAMS):
                    row = min((first_block + block) * LANES + top + lane, len(x) - 1)
                    for k in range(0, x.shape[2], LANES):
                        store(rounded, (lane, k), load(x, (row, used[factor], k)))
                for k in range(depth):
                    for lane in range(STREAMS):
                        panels[block, factor, k, top + lane] = words[lane, k]


@_step
def _multiply(
    left: ndarray, steps: tuple[int, ...], panels: ndarray, first_block: int, sums: Sums,
    bias: ndarray, out: ndarray, paired: bool, upcoming: ndarray,
) -> None:  # fmt: skip
    """`steps` lead through `left`: to the next LANES rows, and to the next row, factor and depth.

    Their last number is the last row at which a tile may start. What is `upcoming` gets fetched meanwhile.
    """
    (blocks, factors, depth, _), (starts, lefts, rights, _) = panels.shape, sums
    block_step, row_step, factor_step, step, last_row = steps
    pieces, piece_bytes = len(upcoming) * upcoming.shape[1], upcoming.shape[2] * upcoming.itemsize
    piece, fetched = types.int64(upcoming.ctypes.data), 0
    for top in range(0, len(out), ROWS):
        row = min(top, last_row)
        corner = row // LANES * block_step + row % LANES * row_step
        for i in range(out.shape[1]):
            for block in range(blocks):
                tile, column = zero_tile(), (first_block + block) * LANES
                for term in range(starts[i], starts[i + 1]):
                    a, b = corner + lefts[term] * factor_step, (block * factors + rights[term]) * depth
                    if paired and not pieces:  # most of the work, in a loop of its own
                        for k in range(depth):
                            tile = add_outer_pairs(tile, left, a + k * step, row_step, load(panels, b + k))
                        continue
                    for k in range(depth):
                        if paired:
                            tile = add_outer_pairs(tile, left, a + k * step, row_step, load(panels, b + k))
                        else:
                            tile = add_outer(tile, left, a + k * step, row_step, load(panels, b + k))
                        if pieces:
                            _prefetch(piece + fetched)
                            fetched += CACHE_LINE
                            if fetched >= piece_bytes:
                                pieces, piece, fetched = pieces - 1, piece + upcoming.strides[1], 0
                shift = load(bias, (column,)) if len(bias) else fill(0)
                for r in range(ROWS):
                    if row + r < len(out):
                        store(out, (row + r, i, column), tile[r] + shift)


@njit(inline="always")  # a kernel cannot return an array
def _group(operand: Any, is_weight: bool, group: int, groups: int) -> ndarray:
    """A weight is split by its rows, and anything else by its columns."""
    like, address, (rows, factors, columns) = operand
    down = share(rows, groups, group) if is_weight else range(rows)
    across = range(columns) if is_weight else share(columns, groups, group)
    return array_at(like, address, (rows, factors, columns))[
        down.start : down.stop, :, across.start : across.stop
    ]


@Kernel
def _products(
    left: Any, right: Any, out: Any, sums: Sums, bias: int, form: int, groups: int, depth: int, at_once: int,
    like: ndarray, scratch: int, scratch_bytes: int, parts: int, part: int,
) -> None:  # fmt: skip
    used, paired = sums[3], left[0].itemsize == 2
    room = array_at(like, scratch + part * scratch_bytes, (at_once, len(used), depth, LANES))
    spare = scratch + part * scratch_bytes + room.size * 4
    for group in range(groups):
        a, b = _group(left, False, group, groups), _group(right, form != LEFT_TRANSPOSED, group, groups)
        c = _group(out, form == LEFT_TRANSPOSED, group, groups)
        if form == LEFT_TRANSPOSED:
            factors = array_at(like, spare, (-(-len(c) // LANES), a.shape[1], depth, LANES))
            _pack(a, None, 0, factors, paired)
            steps = a.shape[1] * depth * LANES, 1, depth * LANES, LANES, len(c)
        else:
            factors = array_at(like, a.ctypes.data, (0, 0, 0, 0))
            steps = LANES * a.strides[0] // 4, a.strides[0] // 4, a.strides[1] // 4, 1, len(c) - ROWS
        shifts = array_at(like, bias + 4 * group * c.shape[2], (c.shape[2] if bias else 0,))
        mine = share(-(-c.shape[2] // LANES), parts, part)
        for first in range(mine.start, mine.stop, at_once):
            panels = room[: mine.stop - first]
            start, stop = (first + at_once) * LANES, min(first + 2 * at_once, mine.stop) * LANES
            if form == RIGHT_TRANSPOSED:
                _pack_transposed(b, used, first, panels, left[0], spare)
                upcoming = b[start:stop]
            else:
                _pack(b, used, first, panels, paired)
                upcoming = b[:, :, start:stop]
            is_wanted = upcoming.size and len(used) == b.shape[1] and form != LEFT_TRANSPOSED
            _multiply(
                factors, steps, panels, first, sums, shifts, c, paired, upcoming if is_wanted else b[:0]
            )


def _operand(x: Tensor) -> tuple[Any, int, tuple[int, int, int]]:
    shape = x.shape
    return LIKE[x.dtype], x.data_ptr(), (shape[0], shape[2] * shape[3] if len(shape) == 4 else 1, shape[1])


def multiply(
    left: Tensor, right: Tensor, out: Tensor, sums: Sums, form: int, groups: int, bias: Tensor | None = None
) -> Tensor:
    """Fill out[:, i] with the bias plus sum i, in the precision of `left`. `form` says what to transpose.

    The tensors are dense, and channels-last or matrices. Unless it is transposed, `left` has at least ROWS
    rows, and in bfloat16 an even number of columns in each group.
    """
    operands = _operand(left), _operand(right), _operand(out)
    (rows, factors, columns), (out_rows, _, out_columns) = operands[0][2], operands[2][2]
    assert form == LEFT_TRANSPOSED or (rows >= ROWS and columns // groups * left.itemsize % 4 == 0)
    depth = -(-(rows if form == LEFT_TRANSPOSED else columns // groups) * left.itemsize // 4)
    block, blocks = max(1, len(sums[3])) * depth, -(-out_columns // LANES)
    at_once, parts = min(blocks, CACHED_VECTORS // block or 1), parts_for(blocks)
    spare = -(-out_rows // LANES) * factors * depth if form == LEFT_TRANSPOSED else depth
    scratch = floats(parts, (at_once * block + spare) * LANES)
    _products(
        *operands, sums, 0 if bias is None else bias.data_ptr(), form, groups, depth, at_once,
        LIKE[torch.float32], scratch.data_ptr(), scratch.nbytes // parts, parts,
    )  # fmt: skip
    return out
