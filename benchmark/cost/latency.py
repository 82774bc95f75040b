"""Time several things in interleaved rounds, so that a change in the machine's speed meets them all."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

WARM_UP_CALLS = 3
ROUNDS = 20
TURN_SECONDS, MOST_TURN_CALLS = 0.015, 12
LARGE_BLOCK_BYTES = 31 * 2**20


class Latency(NamedTuple):
    median_ms: float
    p95_ms: float


def _seconds(call: Callable[[], object], count: int) -> np.ndarray:
    ticks = [time.perf_counter()]
    for _ in range(count):
        call()
        ticks.append(time.perf_counter())
    return np.diff(ticks)


def _turn_of(call: Callable[[], object]) -> Callable[[], np.ndarray]:
    """Its length is set beforehand, since a turn that ended by the clock would end on a delayed call."""
    fastest = max(_seconds(call, WARM_UP_CALLS).min(), TURN_SECONDS / MOST_TURN_CALLS)
    count = math.ceil(TURN_SECONDS / fastest)
    return lambda: 1000 * _seconds(call, count)[(count + 1) // 3 :]  # at first, the caches refill


def latencies(calls: Sequence[Callable[[], object]]) -> list[Latency]:
    # Once it has freed a large block, glibc keeps smaller ones. So what ran before makes no difference.
    np.empty(LARGE_BLOCK_BYTES, np.uint8)
    turns = [*map(_turn_of, calls)]
    rounds = [[turn() for turn in turns] for _ in range(ROUNDS)]
    return [Latency(*np.percentile(ms, [50, 95]).tolist()) for ms in zip(*rounds, strict=True)]
