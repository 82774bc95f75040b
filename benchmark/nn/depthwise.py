"""Depthwise convolution along a row as a numba kernel, channels last."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from numpy import ndarray
from torch import Tensor

from bearingbench.nn.fusion import plain_gradients
from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import LANES, fill, load, store
from bearingbench.nn.untracked import applied


@Kernel
def _slide(
    x: ndarray, taps: ndarray, out: ndarray, lines: ndarray,
    margin: int, spread: int, stride: int, dilation: int, parts: int, part: int,
) -> None:  # fmt: skip
    """out[i] sums line[i * stride + t * dilation] * taps[t], where line[margin + p * spread] is x[p].

    The rest of the line is zero. The arrays are (batch, length, channels), but one set of taps may serve all.
    """
    line, last = lines[part], out.shape[1] - 1
    line[:] = 0
    for b in share(len(out), parts, part):
        for c in range(0, out.shape[2], LANES):
            for p in range(x.shape[1]):
                if 0 <= margin + p * spread < len(line):
                    store(line, margin + p * spread, load(x, (b, p, c)))
            for i in range(0, last + 1, 4):  # four sums at once, since each waits for its last term
                j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
                first = second = third = fourth = fill(0)
                for t in range(taps.shape[1]):
                    tap = load(taps, (min(b, len(taps) - 1), t, c))
                    first += load(line, i * stride + t * dilation) * tap
                    second += load(line, j * stride + t * dilation) * tap
                    third += load(line, k * stride + t * dilation) * tap
                    fourth += load(line, m * stride + t * dilation) * tap
                store(out, (b, i, c), first)
                store(out, (b, j, c), second)
                store(out, (b, k, c), third)
                store(out, (b, m, c), fourth)


def _slid(x: Tensor, taps: Tensor, out: Tensor, margin: int, spread: int, stride: int, dilation: int) -> None:
    parts, span = parts_for(len(x)), (out.shape[1] - 1) * stride + (taps.shape[1] - 1) * dilation + 1
    _slide(x, taps, out, floats(parts, span, LANES), margin, spread, stride, dilation, parts)


def _room(x: Tensor, length: int) -> Tensor:
    shape = *x.shape[:3], length
    return torch.empty(shape, dtype=x.dtype, device="cpu", memory_format=torch.channels_last)


def _along(rows: Tensor) -> Tensor:
    return rows[:, :, 0].mT


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int, padding: int, dilation: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        reach = (weight.shape[-1] - 1) * dilation
        ctx.settings = stride, padding, dilation, reach
        y = _room(x, (x.shape[-1] + 2 * padding - reach - 1) // stride + 1)
        _slid(_along(x), weight[:, 0].permute(1, 2, 0), _along(y), padding, 1, stride, dilation)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (stride, padding, dilation, reach) = ctx.saved_tensors, ctx.settings
        if torch.is_grad_enabled():
            plain = partial(F.conv2d, stride=(1, stride), padding=(0, padding), dilation=(1, dilation))
            return *plain_gradients(partial(plain, groups=len(weight)), (x, weight), d_y), None, None, None
        d_x, d_taps = _room(x, x.shape[-1]), floats(len(x), weight.shape[-1], len(weight))
        _slid(
            _along(d_y),
            weight[:, 0].flip(-1).permute(1, 2, 0),
            _along(d_x),
            reach - padding,
            stride,
            1,
            dilation,
        )
        _slid(_along(x), _along(d_y), d_taps, padding, 1, dilation, stride)
        return d_x, d_taps.sum(0).T[:, None, None], None, None, None


# Takes (batch, channels, 1, length) in the precision to work in, the weight, stride, padding and dilation.
convolve_depthwise = applied(_Depthwise)
