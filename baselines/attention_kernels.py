"""Attention within windows of a few tokens as numba kernels. Its products are too tiny for a library's."""

import math
from typing import Any

import torch
from numpy import ndarray
from torch import Tensor

from bearingbench.nn.fusion import plain_gradients
from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import LANES, fill, helper, load, store, total
from bearingbench.nn.untracked import applied

# Tokens are (windows, tokens, heads, width). `qkv` has the queries' heads, then the keys' and the values'.


@helper
def _dots(a: ndarray, w: int, i: int, a_head: int, b: ndarray, b_head: int, out: ndarray) -> None:
    """Token i of `a` times each token of `b`."""
    for j in range(len(out)):
        products = fill(0)
        for d in range(0, a.shape[3], LANES):
            products += load(a, (w, i, a_head, d)) * load(b, (w, j, b_head, d))
        out[j] = total(products)


@helper
def _mix(shares: ndarray, scale: float, x: ndarray, w: int, head: int, out: ndarray, out_head: int) -> None:
    """The matrix `shares` times x's tokens."""
    for i in range(len(shares)):
        for d in range(0, x.shape[3], LANES):
            mixed = fill(0)
            for j in range(len(shares)):
                mixed += load(x, (w, j, head, d)) * shares[i, j]
            store(out, (w, i, out_head, d), mixed * scale)


@Kernel
def _forward(qkv: ndarray, bias: ndarray, shares: ndarray, y: ndarray, parts: int, part: int) -> None:
    (windows, tokens, heads, _), scale = y.shape, y.shape[3] ** -0.5
    for w in share(windows, parts, part):
        for h in range(heads):
            for i in range(tokens):
                row, highest, weight = shares[w, h, i], -math.inf, 0.0
                _dots(qkv, w, i, h, qkv, heads + h, row)
                for j in range(tokens):
                    row[j] = row[j] * scale + bias[w % len(bias), h, i, j]
                    highest = max(highest, row[j])
                for j in range(tokens):
                    row[j] -= highest
                    row[j] = math.exp(row[j])
                    weight += row[j]
                for j in range(tokens):
                    row[j] *= 1 / weight
            _mix(shares[w, h], 1.0, qkv, w, 2 * heads + h, y, h)


@Kernel
def _backward(
    qkv: ndarray, shares: ndarray, d_y: ndarray, d_scores: ndarray, d_qkv: ndarray, parts: int, part: int
) -> None:
    (windows, tokens, heads, _), scale = d_y.shape, d_y.shape[3] ** -0.5
    for w in share(windows, parts, part):
        for h in range(heads):
            for i in range(tokens):
                row, mean = d_scores[w, h, i], 0.0
                _dots(d_y, w, i, h, qkv, 2 * heads + h, row)
                for j in range(tokens):
                    mean += row[j] * shares[w, h, i, j]
                for j in range(tokens):
                    row[j] = (row[j] - mean) * shares[w, h, i, j]
            _mix(d_scores[w, h], scale, qkv, w, heads + h, d_qkv, h)
            _mix(d_scores[w, h].T, scale, qkv, w, h, d_qkv, heads + h)
            _mix(shares[w, h].T, 1.0, d_y, w, h, d_qkv, 2 * heads + h)


def _plain(qkv: Tensor, bias: Tensor) -> Tensor:
    queries, keys, values = qkv.transpose(1, 2).chunk(3, 1)
    scores = queries @ keys.mT * qkv.shape[3] ** -0.5 + bias.repeat(len(qkv) // len(bias), 1, 1, 1)
    return (scores.softmax(-1) @ values).transpose(1, 2)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, bias: Tensor) -> Tensor:
        (windows, tokens, _, width), heads = qkv.shape, bias.shape[1]
        shares, y = floats(windows, heads, tokens, tokens), qkv.new_empty(windows, tokens, heads, width)
        _forward(qkv, bias, shares, y, parts_for(windows))
        ctx.save_for_backward(qkv, bias, shares)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        qkv, bias, shares = ctx.saved_tensors
        if torch.is_grad_enabled():
            return tuple(plain_gradients(_plain, (qkv, bias), d_y))
        d_scores, d_qkv = torch.empty_like(shares), qkv.new_empty(qkv.shape)
        _backward(qkv, shares, d_y, d_scores, d_qkv, parts_for(len(qkv)))
        return d_qkv, d_scores.view(-1, *bias.shape).sum(0)


# Takes qkv, and a bias of the scores, (places, heads, tokens, tokens), whose places the windows take in turn.
attend = applied(_Attention)
