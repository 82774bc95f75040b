"""Batch norm, Meta-ACON and pooling as numba kernels, in two passes over a signal and two back.

`normalise` takes each window's moments, and leaves the batch norm's scale and shift for `activate` to apply.
Between them, the caller works out Meta-ACON's beta. The kernels see (batch, length, channels).
"""

from typing import Any

import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from bearingbench.nn.batch_norms import track
from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import LANES, fill, if_less, load, sigmoid, store
from bearingbench.nn.untracked import applied


@Kernel
def _moments(x: ndarray, means: ndarray, variances: ndarray, parts: int, part: int) -> None:
    batch, length, channels = x.shape
    for b in share(batch, parts, part):
        for c in range(0, channels, LANES):
            origin = load(x, (b, length // 2, c))  # any value of the signal keeps the squares from cancelling
            sums = squares = fill(0)
            for t in range(length):
                offset = load(x, (b, t, c)) - origin
                sums += offset
                squares += offset * offset
            store(means, (b, c), origin + sums / length)
            store(variances, (b, c), (squares - sums * sums / length) / length)


@Kernel
def _add_line(x: ndarray, slopes: ndarray, offsets: ndarray, total: ndarray, parts: int, part: int) -> None:
    batch, length, channels = x.shape
    for b in share(batch, parts, part):
        for c in range(0, channels, LANES):
            slope, offset, start = load(slopes, (c,)), load(offsets, (b, c)), load(total, (b, 0, c))
            for t in range(length):
                result = start + (slope * load(x, (b, t, c)) + offset)
                start = load(total, (b, min(t + 1, length - 1), c))  # after the store, it would wait for that
                store(total, (b, t, c), result)


@Kernel
def _forward(
    x: ndarray, scales: ndarray, shifts: ndarray, p1: ndarray, p2: ndarray, betas: ndarray, pooled: bool,
    y: ndarray, rises: ndarray, parts: int, part: int,
) -> None:  # fmt: skip
    batch, length, channels = y.shape
    for b in share(batch, parts, part):
        for c in range(0, channels, LANES):
            scale, shift, base = load(scales, (c,)), load(shifts, (c,)), load(p2, (c,))
            gap = load(p1, (c,)) - base
            slope = load(betas, (b, c)) * gap
            for t in range(length):
                z = load(x, (b, 2 * t if pooled else t, c)) * scale + shift
                out = z * (base + gap * sigmoid(slope * z))
                if pooled:
                    z = load(x, (b, 2 * t + 1, c)) * scale + shift
                    second = z * (base + gap * sigmoid(slope * z))
                    store(rises, (b, t, c), second - out)
                    out = if_less(out, second, second, out)
                store(y, (b, t, c), out)


@Kernel
def _backward(
    x: ndarray, scales: ndarray, shifts: ndarray, p1: ndarray, p2: ndarray, betas: ndarray, rises: ndarray,
    pooled: bool, d_y: ndarray, d_x: ndarray, d_vectors: ndarray, d_betas: ndarray, parts: int, part: int,
) -> None:  # fmt: skip
    batch, length, channels = d_y.shape
    for b in share(batch, parts, part):
        for c in range(0, channels, LANES):
            scale, shift, base = load(scales, (c,)), load(shifts, (c,)), load(p2, (c,))
            gap, beta = load(p1, (c,)) - base, load(betas, (b, c))
            slope = beta * gap
            d_scale = d_shift = d_gap = d_base = d_slope = rise = fill(0)
            store(d_x, (b, x.shape[1] - 1, c), fill(0))  # pooling leaves an odd last position out
            for t in range(length):
                if pooled:
                    rise = load(rises, (b, t, c))
                    value = if_less(0, rise, load(x, (b, 2 * t + 1, c)), load(x, (b, 2 * t, c)))
                else:
                    value = load(x, (b, t, c))
                z, d_out = value * scale + shift, load(d_y, (b, t, c))
                switch, d_factor = sigmoid(slope * z), d_out * z
                d_argument = d_factor * gap * switch * (1 - switch)
                d_z = d_out * (base + gap * switch) + d_argument * slope
                d_scale += d_z * value
                d_shift += d_z
                d_gap += d_factor * switch
                d_base += d_factor
                d_slope += d_argument * z
                if pooled:
                    store(d_x, (b, 2 * t, c), if_less(0, rise, 0, d_z * scale))
                    store(d_x, (b, 2 * t + 1, c), if_less(0, rise, d_z * scale, 0))
                else:
                    store(d_x, (b, t, c), d_z * scale)
            d_gap += d_slope * beta
            store(d_betas, (b, c), d_slope * gap)
            for row, total in enumerate((d_scale, d_shift, d_gap, d_base - d_gap)):
                store(d_vectors, (b, row, c), total)


def _steps(rows: Tensor) -> Tensor:
    return rows.squeeze(2).mT


def _rows(steps: Tensor) -> Tensor:
    return steps.unsqueeze(1).permute(0, 3, 1, 2)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, offset: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Any:
        x = _steps(rows).contiguous()
        means, variances = floats(2, len(x), x.shape[2])
        _moments(x, means, variances, parts_for(len(x)))
        if norm.training:
            mean = means.mean(0)
            variance = variances.add_((means - mean).square_()).mean(0)
            track(norm, mean + offset, variance, len(x) * x.shape[1])
        else:
            mean, variance = norm.running_mean - offset, norm.running_var
        inverse = (variance + norm.eps).rsqrt_()
        scale = weight * inverse
        shift = torch.addcmul(bias, mean, scale, value=-1)
        ctx.save_for_backward(x, means, mean, inverse, scale)
        ctx.own_statistics = norm.training
        return x, scale, shift, torch.addcmul(shift, means, scale)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_x: Tensor, d_scale: Tensor, d_shift: Tensor, d_averages: Tensor) -> Any:
        x, means, mean, inverse, scale = ctx.saved_tensors
        batch, length, _ = x.shape
        d_bias = d_averages.sum(0).add_(d_shift)
        d_weight = (d_averages * means).sum(0).add_(d_scale).addcmul_(mean, d_bias, value=-1).mul_(inverse)
        # What reaches x through its moments is a straight line in x.
        slopes, offsets, d_offset = torch.zeros_like(scale), d_averages * (scale / length), scale * d_bias
        if ctx.own_statistics:
            slopes.addcmul_(scale * inverse, d_weight, value=-1 / (batch * length))
            offsets.sub_(torch.addcmul(d_offset / (batch * length), slopes, mean))
            d_offset.zero_()
        _add_line(x, slopes, offsets, d_x, parts_for(batch))  # d_x is `activate`'s, and nothing else holds it
        return _rows(d_x), d_offset, d_weight, d_bias, None


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, scale: Tensor, shift: Tensor, p1: Tensor, p2: Tensor, beta: Tensor, pooled: bool
    ) -> Tensor:
        batch, length, channels = x.shape
        given = x, scale, shift, p1.flatten(), p2.flatten(), beta
        y = x.new_empty(batch, length // 2 if pooled else length, channels)
        rises = y.new_empty(y.shape if pooled else (1, 1, 1))  # from the first of each two to the second
        _forward(*given, pooled, y, rises, parts_for(batch))
        ctx.save_for_backward(*given, rises)
        ctx.pooled = pooled
        return _rows(y)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        x, *given = ctx.saved_tensors
        batch, _, channels = x.shape
        d_x, d_vectors, d_beta = torch.empty_like(x), floats(batch, 4, channels), floats(batch, channels)
        _backward(x, *given, ctx.pooled, _steps(d_y), d_x, d_vectors, d_beta, parts_for(batch))
        d_scale, d_shift, d_p1, d_p2 = d_vectors.sum(0)
        return d_x, d_scale, d_shift, d_p1.view(-1, 1, 1), d_p2.view(-1, 1, 1), d_beta, None


# Takes rows, an offset to add to each channel, and a batch norm's weight, bias and layer. Gives the first
# three arguments of `activate`, and each normalised window's averages.
normalise = applied(_Normalise)
# Then takes p1, p2, beta, and whether to keep only the larger of each two positions. Gives rows.
activate = applied(_Activate)
