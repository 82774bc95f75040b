"""A bidirectional GRU whose recurrence is a numba kernel each way.

Its three gates are reset, update and candidate.
`states` is (batch, steps + 2, direction, width), with zeros before the first step and after the last.
"""

from itertools import chain
from typing import Any

import torch
from numpy import ndarray
from torch import Tensor

from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.second_order import layer_gradients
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


class _GRU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Any, dtype: torch.dtype, x: Tensor, *weights: Tensor) -> Tensor:
        w_input, w_state, b_input, b_state = (torch.cat(weights[index::4]) for index in range(4))
        (batch, steps, _), width = x.shape, layer.hidden_size
        inputs, w_input, w_state = (
            x.to(dtype).flatten(0, 1),
            w_input.to(dtype),
            w_state.view(2, 3, width, width),
        )
        given = torch.addmm(b_input.to(dtype), inputs, w_input.T).view(batch, steps, 2, 3, width)
        states, gates = floats(batch, steps + 2, 2, width).zero_(), floats(batch, steps, 2, 4, width)
        by_input = w_state.permute(0, 3, 1, 2).contiguous()
        _forward(given, by_input, b_state.view(2, 3, width), states, gates, parts_for(batch))
        ctx.save_for_backward(x, *weights, inputs, w_input, w_state, states, gates)
        ctx.layer = layer
        return states[:, 1:-1].flatten(2).clone()

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        *arguments, inputs, w_input, w_state, states, gates = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, None, *layer_gradients(ctx.layer, arguments, d_y)
        batch, steps, _, _, width = gates.shape
        d_given, d_products = inputs.new_empty(batch, steps, 2, 3, width), floats(2, batch, steps, 3, width)
        d_states, carried = d_y.unflatten(2, (2, width)), floats(batch, 2, width).zero_()
        _backward(w_state, states, gates, d_states, d_given, d_products, carried, parts_for(batch))
        d_given, d_products = d_given.view(batch * steps, -1), d_products.view(2, batch * steps, -1)
        before = torch.stack([states[:, :-2, 0], states[:, 2:, 1]]).flatten(1, 2)
        by_direction = zip(
            (d_given.T @ inputs).chunk(2),
            d_products.to(inputs.dtype).mT @ before.to(inputs.dtype),
            d_given.sum(0).chunk(2),
            d_products.sum(1),
            strict=True,
        )
        return None, None, (d_given @ w_input).view(batch, steps, -1), *chain(*by_direction)


# Takes the layer, the precision of its products with whole sequences, its input and its parameters.
fused_gru = applied(_GRU)
