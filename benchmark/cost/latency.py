"""Time several things in interleaved rounds, so that a change in the machine's speed meets them all."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

WARM_UP_CALLS = 3
ROUNDS = 20
TURN_SECONDS, TURN_CALLS = 0.01, 12  # a turn ends at whichever comes first
LARGE_BLOCK_BYTES = 31 * 2**20


class Latency(NamedTuple):
    median_ms: float
    p95_ms: float


def _turn(call: Callable[[], object]) -> np.ndarray:
    """The seconds of some calls in a row, without the first third, in which the caches refill."""
    ticks = [time.perf_counter()]
    while len(ticks) <= TURN_CALLS and ticks[-1] - ticks[0] < TURN_SECONDS:
        call()
        ticks.append(time.perf_counter())
    return np.diff(ticks)[len(ticks) // 3 :]


def latencies(calls: Sequence[Callable[[], object]]) -> list[Latency]:
    # Once it has freed a large block, glibc keeps smaller ones. So what ran before makes no difference.
    np.empty(LARGE_BLOCK_BYTES, np.uint8)
    for call in [*calls] * WARM_UP_CALLS:
        call()
    rounds = [[1000 * _turn(call) for call in calls] for _ in range(ROUNDS)]
    # Every round counts alike in the median, though a slow one holds fewer calls.
    return [
        Latency(float(np.median([*map(np.median, turns)])), float(np.percentile(np.concatenate(turns), 95)))
        for turns in zip(*rounds, strict=True)
    ]
