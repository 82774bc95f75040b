"""Several small convolutions over frames and pixels as numba kernels, vectorised across frames and windows.

Libraries vectorise across channels, of which a view has as few as four. Here a table says which pixel
each tap meets, so strides, dilations and the padding of a map cost nothing.
"""

from typing import Any

import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import LANES, fill, load, store, total
from bearingbench.nn.untracked import applied

BLOCK = 8  # pixels whose gradients stay in cache together


@Kernel
def _convolve(
    x: ndarray, weights: ndarray, meets: ndarray, y: ndarray, start: int, step: int, parts: int, part: int
) -> None:
    """Four outputs at a time. Where x has one group the views share it, and where y has one they add up."""
    views, outputs, inputs, depth, taps = weights.shape
    for pixel in share(y.shape[2], parts, part):
        for view in range(views):
            w, group, into = weights[view], view % x.shape[1], y[view % len(y), :, pixel]
            for o in range(0, outputs, 4):
                w_a, w_b = w[o], w[min(o + 1, outputs - 1)]
                w_c, w_d = w[min(o + 2, outputs - 1)], w[min(o + 3, outputs - 1)]
                for lane in range(0, y.shape[3], LANES):
                    a = b = c = d = fill(0)
                    for tap in range(taps):
                        if meets[view, pixel, tap] < 0:
                            continue
                        rows = x[meets[view, pixel, tap], group]
                        for frame in range(depth):
                            for i in range(inputs):
                                value, at = load(rows, (i, start + frame * step + lane)), (i, frame, tap)
                                a, b = a + value * w_a[at], b + value * w_b[at]
                                c, d = c + value * w_c[at], d + value * w_d[at]
                    for row, found in enumerate((a, b, c, d)):
                        if o + row < outputs:
                            earlier = fill(0) if view < len(y) else load(into, (o + row, lane))
                            store(into, (o + row, lane), earlier + found)


@Kernel
def _add_weight_gradients(
    x: ndarray, d_y: ndarray, meets: ndarray, d_weights: ndarray, step: int, parts: int, part: int
) -> None:
    """Two inputs and four outputs at a time."""
    views, outputs, inputs, depth, taps = d_weights.shape
    for job in share(views * outputs // 4, parts, part):
        view, o = divmod(4 * job, outputs)
        group, d_w = view % x.shape[1], d_weights[view, o:]
        for first in range(0, len(d_y), BLOCK):
            for shift in range(taps * depth):
                tap, frame = divmod(shift, depth)
                if max(meets[view, first : first + BLOCK, tap]) < 0:
                    continue
                for i in range(0, inputs, 2):
                    j = min(i + 1, inputs - 1)
                    ia = ib = ic = id_ = ja = jb = jc = jd = fill(0)
                    for pixel in range(first, min(first + BLOCK, len(d_y))):
                        if meets[view, pixel, tap] < 0:
                            continue
                        rows, d_rows = (
                            x[meets[view, pixel, tap], group, :, frame * step :],
                            d_y[pixel, view, o:],
                        )
                        for lane in range(0, d_y.shape[3], LANES):
                            x_i, x_j = load(rows, (i, lane)), load(rows, (j, lane))
                            a, b = load(d_rows, (0, lane)), load(d_rows, (1, lane))
                            c, d = load(d_rows, (2, lane)), load(d_rows, (3, lane))
                            ia, ib, ic, id_ = ia + x_i * a, ib + x_i * b, ic + x_i * c, id_ + x_i * d
                            ja, jb, jc, jd = ja + x_j * a, jb + x_j * b, jc + x_j * c, jd + x_j * d
                    for row, (of_i, of_j) in enumerate(((ia, ja), (ib, jb), (ic, jc), (id_, jd))):
                        d_w[row, i, frame, tap] += total(of_i)
                        d_w[row, j, frame, tap] += total(of_j) if j > i else 0


def _by_pixel(x: Tensor, before: int, after: int) -> Tensor:
    """(groups, channels, pixels, lanes) as (pixels, groups, channels, lanes), with zeros around the lanes."""
    padded = floats(x.shape[2], *x.shape[:2], before + x.shape[3] + after)
    padded[..., :before], padded[..., before + x.shape[3] :] = 0, 0
    padded[..., before : before + x.shape[3]] = x.movedim(2, 0)
    return padded


class _TapConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, sources: Tensor, targets: Tensor, batch: int) -> Tensor:
        views, outputs, _, depth, _ = weights.shape
        before, after = (depth - 1) // 2 * batch, depth // 2 * batch
        padded, y = _by_pixel(x, before, after), floats(views, outputs, sources.shape[1], x.shape[3])
        _convolve(padded, weights, sources, y, 0, batch, parts_for(y.shape[2]))
        ctx.save_for_backward(padded, weights, sources, targets)
        ctx.plan = x.shape, batch, before, after
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (padded, weights, sources, targets), (shape, batch, before, after) = ctx.saved_tensors, ctx.plan
        d_x, d_weights, d_padded = (
            floats(*shape),
            floats(*weights.shape).zero_(),
            _by_pixel(d_y, after, before),
        )
        _convolve(
            d_padded, weights.transpose(1, 2), targets, d_x, before + after, -batch, parts_for(shape[2])
        )
        d_y = d_padded[..., after : after + shape[3]]
        _add_weight_gradients(padded, d_y, sources, d_weights, batch, parts_for(weights.shape[1]))
        return d_x, d_weights, None, None, None


# Takes x as (views or 1, inputs, pixels, frames * batch); weights as (views, outputs, inputs, depth, taps),
# with outputs a multiple of 4; as (views, pixels, taps), the input pixel that an output pixel's tap meets
# and the reverse, with -1 for none; and the batch's size. Gives (views, outputs, pixels, frames * batch).
tap_conv = applied(_TapConv)
