"""A whole MOM-Conv block at inference in two numba kernels, since one window's time is mostly dispatch.

With fixed statistics, batch norm is a scale and a shift. The scale goes into the gates, and the
convolution adds the shift and applies the ReLU.
"""

from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor

from bearingbench.nn.launch import Kernel, parts_for, share
from bearingbench.nn.simd import LANES, LOG2_E, exp2, fill, helper, if_less, load, store, total
from bearingbench.proposed.kernels.mixed_conv import convolve
from bearingbench.proposed.kernels.precision import stored


@helper
def _hidden_layer(x: ndarray, magnitude: bool, weight: ndarray, bias: ndarray, hidden: ndarray) -> None:
    """The linear layer on a window's average, before its ReLU."""
    for h in range(len(hidden)):
        hidden[h] = bias[h]
    for c in range(0, x.shape[1], LANES):
        summed = fill(0)
        for t in range(len(x)):
            value = load(x, (t, c))
            summed += if_less(value, 0, 0 - value, value) if magnitude else value
        for h in range(len(hidden)):
            hidden[h] += total(summed / len(x) * load(weight, (h, c)))


@Kernel
def _scaled_gates(
    x: ndarray, magnitude: bool, hidden_weight: ndarray, hidden_bias: ndarray, out_weight: ndarray,
    out_bias: ndarray, weight: ndarray, bias: ndarray, mean: ndarray, variance: ndarray, eps: float,
    gates: ndarray, shifts: ndarray, scratch: ndarray, parts: int, part: int,
) -> None:  # fmt: skip
    batch, branches, width = gates.shape
    hidden, per_channel = scratch[part], len(out_bias) > branches
    for b in share(batch, parts, part):
        _hidden_layer(x[b], magnitude, hidden_weight, hidden_bias, hidden)
        for branch in range(branches):
            for c in range(width):
                row = branch * width + c if per_channel else branch
                score = out_bias[row]
                for h in range(len(hidden)):
                    score += out_weight[row, h] * max(hidden[h], np.float32(0))
                gates[b, branch, c] = score
        for c in range(width):
            shifts[b, c] = weight[c] / np.sqrt(variance[c] + eps)  # the scale, for now
        for c in range(0, width, LANES):
            largest, summed, scale = load(gates, (b, 0, c)), fill(0), load(shifts, (b, c))
            for branch in range(branches):
                scores = load(gates, (b, branch, c))
                largest = if_less(largest, scores, scores, largest)
            for branch in range(branches):
                store(gates, (b, branch, c), exp2((load(gates, (b, branch, c)) - largest) * LOG2_E))
                summed += load(gates, (b, branch, c))
            for branch in range(branches):
                store(gates, (b, branch, c), load(gates, (b, branch, c)) * scale / summed)
            store(shifts, (b, c), load(bias, (c,)) - load(mean, (c,)) * scale)


def infer(x: Tensor, gate: Any, conv: Any, norm: Any) -> Tensor:
    """x is (batch, length, channels), and the others are the block's layers."""
    hidden, out, weights = gate.hidden, gate.out, conv.weight
    (branches, _, _, width), batch = weights.shape, x.shape[0]
    gates, shifts = np.empty((batch, branches, width), np.float32), np.empty((batch, width), np.float32)
    x, parts = stored(x).contiguous(), parts_for(batch)
    _scaled_gates(
        x, gate.pools == "magnitude", hidden.weight, hidden.bias, out.weight, out.bias,
        norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.eps,
        gates, shifts, np.empty((parts, hidden.out_features), np.float32), parts,
    )  # fmt: skip
    return convolve(x, gates, weights, conv.dilations, conv.stride, shifts)
