"""The recurrence of a bidirectional GRU as numba kernels. Its three gates are reset, update and candidate.

`states` is (batch, steps + 2, direction, width), with zeros before the first step and after the last.
"""

from typing import Any

import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import LANES, fill, load, sigmoid, store
from bearingbench.nn.untracked import applied


@Kernel
def _forward(
    given: ndarray, weights: ndarray, biases: ndarray, states: ndarray, gates: ndarray, parts: int, part: int
) -> None:
    batch, steps, _, _, width = given.shape
    for d in range(2):
        for b in share(batch, parts, part):
            for step in range(steps):
                t = steps - 1 - step if d else step
                before = states[b, t + 2 * d, d]
                for c in range(0, width, LANES):
                    reset = load(given, (b, t, d, 0, c)) + load(biases, (d, 0, c))
                    update = load(given, (b, t, d, 1, c)) + load(biases, (d, 1, c))
                    recalled = load(biases, (d, 2, c))
                    for i in range(width):
                        reset += before[i] * load(weights, (d, i, 0, c))
                        update += before[i] * load(weights, (d, i, 1, c))
                        recalled += before[i] * load(weights, (d, i, 2, c))
                    reset, update = sigmoid(reset), sigmoid(update)
                    candidate = 2 * sigmoid(2 * (load(given, (b, t, d, 2, c)) + reset * recalled)) - 1  # tanh
                    store(states, (b, t + 1, d, c), candidate + update * (load(before, (c,)) - candidate))
                    for row, gate in enumerate((reset, update, candidate, recalled)):
                        store(gates, (b, t, d, row, c), gate)


@Kernel
def _backward(
    weights: ndarray, states: ndarray, gates: ndarray, d_states: ndarray,
    d_given: ndarray, d_products: ndarray, carried: ndarray, parts: int, part: int,
) -> None:  # fmt: skip
    batch, steps, _, _, width = d_given.shape
    for d in range(2):
        for b in share(batch, parts, part):
            for step in range(steps):
                t = step if d else steps - 1 - step
                own, d_own = gates[b, t, d], d_products[d, b, t]
                for c in range(0, width, LANES):
                    reset, update, candidate = load(own, (0, c)), load(own, (1, c)), load(own, (2, c))
                    d_state = load(d_states, (b, t, d, c)) + load(carried, (b, d, c))
                    d_new = d_state * (1 - update)
                    d_candidate = d_new * (1 - candidate * candidate)
                    d_reset = d_candidate * load(own, (3, c)) * reset * (1 - reset)
                    d_update = d_new * update * (load(states, (b, t + 2 * d, d, c)) - candidate)
                    for row, d_gate in enumerate((d_reset, d_update, d_candidate)):
                        store(d_given, (b, t, d, row, c), d_gate)
                        store(d_own, (row, c), d_gate * reset if row == 2 else d_gate)
                    store(carried, (b, d, c), d_state * update)
                for c in range(0, width, LANES):
                    first = second = third = fill(0)  # three sums, so that none waits for another
                    for i in range(width):
                        first += d_own[0, i] * load(weights, (d, 0, i, c))
                        second += d_own[1, i] * load(weights, (d, 1, i, c))
                        third += d_own[2, i] * load(weights, (d, 2, i, c))
                    store(carried, (b, d, c), load(carried, (b, d, c)) + first + second + third)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, given: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
        batch, steps, _, _, width = given.shape
        states, gates = floats(batch, steps + 2, 2, width).zero_(), floats(batch, steps, 2, 4, width)
        _forward(given, weights.permute(0, 3, 1, 2).contiguous(), biases, states, gates, parts_for(batch))
        ctx.save_for_backward(weights, states, gates)
        ctx.dtype = given.dtype
        return states[:, 1:-1].contiguous()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (weights, states, gates), (batch, steps, _, width) = ctx.saved_tensors, d_states.shape
        d_given = states.new_empty((batch, steps, 2, 3, width), dtype=ctx.dtype)
        d_products, carried = floats(2, batch, steps, 3, width), floats(batch, 2, width).zero_()
        _backward(weights, states, gates, d_states, d_given, d_products, carried, parts_for(batch))
        before = torch.stack([states[:, :-2, 0], states[:, 2:, 1]]).flatten(1, 2)
        d_weights = d_products.view(2, batch * steps, -1).mT @ before
        return d_given, d_weights.view_as(weights), d_products.sum((1, 2))


# Takes the inputs' share of each gate (batch, steps, direction, gate, width), and the states' weights
# (direction, gate, width, width) and biases (direction, gate, width). Gives (batch, steps, direction, width).
recurrence = applied(_Recurrence)
