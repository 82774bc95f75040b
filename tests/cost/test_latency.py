"""Interleaved timing, on a clock that the tests turn."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bearingbench.cost import latency, profile
from bearingbench.cost.profile import Subject, profile_together


class Machine:
    """It slows down with every call, and a call takes longer after another model's."""

    def __init__(self):
        self.slowness, self.now, self.last = 1.0, 0.0, None

    def call(self, seconds):
        def work():
            cold = 1e-4 * (self.last is not work)
            self.now += (seconds + cold) * self.slowness
            self.slowness, self.last = self.slowness + 0.01, work

        return work


@given(st.lists(st.floats(2e-5, 3e-3), min_size=2, max_size=6))
def test_ratios_hold_on_a_machine_that_slows_down(seconds):
    machine = Machine()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(latency, "time", SimpleNamespace(perf_counter=lambda: machine.now))
        found = latency.latencies([machine.call(own) for own in seconds])
    factors = [median / (1000 * own) for (median, _), own in zip(found, seconds, strict=True)]
    assert min(factors) > 1.5 and max(factors) / min(factors) < 1.1
    assert all(median <= slow for median, slow in found)


def test_models_share_a_pass_as_far_as_memory_allows(monkeypatch):
    monkeypatch.setattr(profile, "MOST_HELD_BYTES", 10)
    sizes = {"huge": 11, "a": 4, "b": 6, "c": 1}
    costs = profile_together((name, Subject(lambda: None, size)) for name, size in sizes.items())
    huge, a, b, c = (costs[name].timing_pass for name in sizes)
    assert huge < a == b < c
