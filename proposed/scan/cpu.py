"""The scan on a CPU: one numba kernel each way, vectorised across channels.

Only every CHUNK-th state is stored. The backward kernel recomputes the others, a chunk at a time.
"""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from bearingbench.nn.launch import Kernel, floats, parts_for, share
from bearingbench.nn.simd import (
    LANES,
    LOG2_E,
    exp2,
    fill,
    load,
    sigmoid,
    silu_slope,
    softplus,
    store,
    total,
)
from bearingbench.nn.untracked import applied

CHUNK = 16
STEPS_PER_JOB = 128  # a job is one vector of channels, in as many sequences as make this many steps


@Kernel
def _forward(
    u: ndarray, delta: ndarray, A: ndarray, B: ndarray, C: ndarray, D: ndarray, gate: ndarray, gated: bool,
    y: ndarray, checkpoints: ndarray, scratch: ndarray, group: int, parts: int, part: int,
) -> None:  # fmt: skip
    batch, length, channels = u.shape
    state, blocks = len(A), -(-channels // LANES)
    for job in share(-(-batch // group) * blocks, parts, part):
        first, c = job // blocks * group, job % blocks * LANES
        rates, h = scratch[part, 0], scratch[part, 1]
        for n in range(state):
            store(rates, n, load(A, (n, c)) * LOG2_E)
        for b in range(first, min(first + group, batch)):
            for n in range(state):
                store(h, n, fill(0))
            for t in range(length):
                if t % CHUNK == 0 and 0 < t // CHUNK <= checkpoints.shape[2]:
                    for n in range(state):
                        store(checkpoints[b, c // LANES, t // CHUNK - 1], n, load(h, n))
                x, step = load(u, (b, t, c)), load(delta, (b, t, c))
                if gated:
                    step = softplus(step)
                drive, out, B_t, C_t = step * x, load(D, (c,)) * x, B[b, t], C[b, t]
                for n in range(state):
                    h_n = exp2(step * load(rates, n)) * load(h, n) + drive * B_t[n]
                    store(h, n, h_n)
                    out += h_n * C_t[n]
                if gated:
                    z = load(gate, (b, t, c))
                    out *= z * sigmoid(z)
                store(y, (b, t, c), out)


@Kernel
def _backward(
    u: ndarray, delta: ndarray, A: ndarray, B: ndarray, C: ndarray, D: ndarray, gate: ndarray, gated: bool,
    d_y: ndarray, checkpoints: ndarray, d_u: ndarray, d_delta: ndarray, d_gate: ndarray, d_AD: ndarray,
    d_BC: ndarray, scratch: ndarray, group: int, parts: int, part: int,
) -> None:  # fmt: skip
    batch, length, channels = u.shape
    state, blocks, chunk = len(A), -(-channels // LANES), min(CHUNK, length)
    room = scratch[part]  # a row holds a vector for each state
    rates, d_A, d_h = room[0], room[1], room[2]
    steps, decays, h = room[3:], room[3 + chunk :], room[3 + 2 * chunk :]
    for job in share(-(-batch // group) * blocks, parts, part):
        first, block = job // blocks * group, job % blocks
        c, d_D = block * LANES, fill(0)
        for n in range(state):
            store(rates, n, load(A, (n, c)) * LOG2_E)
            store(d_A, n, fill(0))
        for b in range(first, min(first + group, batch)):
            for n in range(state):
                store(d_h, n, fill(0))
            for k in range((length - 1) // CHUNK, -1, -1):
                start, count = k * CHUNK, min(CHUNK, length - k * CHUNK)
                for n in range(state):
                    store(h, n, load(checkpoints[b, block, k - 1], n) if k else fill(0))
                for i in range(count):
                    t = start + i
                    step = load(delta, (b, t, c))
                    if gated:
                        step = softplus(step)
                    store(steps, i, step)
                    drive, B_t = step * load(u, (b, t, c)), B[b, t]
                    for n in range(state):
                        at, decay = i * state + n, exp2(step * load(rates, n))
                        store(decays, at, decay)
                        store(h, at + state, decay * load(h, at) + drive * B_t[n])
                for i in range(count - 1, -1, -1):
                    t = start + i
                    x, step, d_gated = load(u, (b, t, c)), load(steps, i), load(d_y, (b, t, c))
                    z = load(gate, (b, t, c))
                    d_out = d_gated * z * sigmoid(z) if gated else d_gated
                    drive, out, d_drive, d_step = step * x, load(D, (c,)) * x, fill(0), fill(0)
                    B_t, C_t, d_B, d_C = B[b, t], C[b, t], d_BC[block, 0, b, t], d_BC[block, 1, b, t]
                    for n in range(state):
                        at = i * state + n
                        h_n, d_h_n = load(h, at + state), load(d_h, n) + d_out * C_t[n]
                        out += h_n * C_t[n]
                        d_drive += d_h_n * B_t[n]
                        d_B[n], d_C[n] = total(d_h_n * drive), total(d_out * h_n)
                        d_h_n *= load(decays, at)
                        store(d_h, n, d_h_n)
                        d_exponent = d_h_n * load(h, at)
                        d_step += d_exponent * load(rates, n)
                        store(d_A, n, load(d_A, n) + d_exponent * step)
                    d_step = d_step * (1 / LOG2_E) + d_drive * x
                    if gated:
                        d_step *= sigmoid(load(delta, (b, t, c)))
                        store(d_gate, (b, t, c), d_gated * out * silu_slope(z))
                    store(d_delta, (b, t, c), d_step)
                    store(d_u, (b, t, c), d_drive * step + d_out * load(D, (c,)))
                    d_D += d_out * x
        for n in range(state):
            store(d_AD, (job // blocks, n, c), load(d_A, n))
        store(d_AD, (job // blocks, state, c), d_D)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        u, delta, A, B, C, D, gate = inputs
        (batch, length, channels), state = u.shape, A.shape[1]
        # Jobs depend on the sizes alone, so sums are taken in the same order by any number of threads.
        group, blocks = -(-STEPS_PER_JOB // length), -(-channels // LANES)
        groups = -(-batch // group)
        parts = parts_for(min(groups * blocks, u.numel() * state // 500_000))
        inputs = (u, delta, A.t().contiguous(), B, C, D, u if gate is None else gate)
        stored = (length - 1) // CHUNK if any(ctx.needs_input_grad) else 0
        y, checkpoints = u.new_empty(u.shape), floats(batch, blocks, stored, state * LANES)
        _forward(*inputs, gate is not None, y, checkpoints, floats(parts, 2, state * LANES), group, parts)
        ctx.save_for_backward(*inputs, checkpoints)
        ctx.plan = gate is not None, group, groups, blocks, parts
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, checkpoints = ctx.saved_tensors
        gated, group, groups, blocks, parts = ctx.plan
        (batch, length, channels), state = d_y.shape, inputs[2].shape[0]
        d_u, d_delta = d_y.new_empty(d_y.shape), d_y.new_empty(d_y.shape)
        d_gate = d_y.new_empty(d_y.shape) if gated else None
        # Each job writes sums of its own. NumPy adds them up in order, on one thread.
        d_AD = np.empty((groups, state + 1, channels), np.float32)
        d_BC = np.empty((blocks, 2, batch, length, state), np.float32)
        scratch = floats(parts, 4 + 3 * min(CHUNK, length), state * LANES)
        gradients = d_u, d_delta, d_gate if gated else d_u, d_AD, d_BC
        _backward(*inputs, gated, d_y, checkpoints, *gradients, scratch, group, parts)
        sum_AD, sum_BC = d_AD.sum(0), d_BC.sum(0)
        d_A, d_B, d_C, d_D = map(torch.from_numpy, (sum_AD[:-1].T, sum_BC[0], sum_BC[1], sum_AD[-1]))
        return d_u, d_delta, d_A, d_B, d_C, d_D, d_gate


_scan = applied(_Scan)


def scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, gate: Tensor | None) -> Tensor:
    """The large inputs are read as they are if all are bfloat16, as in a Mamba block under autocast."""
    if gate is None or not u.dtype is delta.dtype is gate.dtype is torch.bfloat16:
        u, delta, gate = u.float(), delta.float(), None if gate is None else gate.float()
    return _scan(u, delta, A.float(), B.float(), C.float(), D.float(), gate)
