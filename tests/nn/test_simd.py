"""Kernels read and write either float type."""

import pytest
import torch

from bearingbench.nn.launch import Kernel
from bearingbench.nn.simd import LANES, load, store


@Kernel
def copy(source, target, parts, part):
    for c in range(0, len(source), LANES):
        store(target, (c,), load(source, (c,)))


@pytest.mark.parametrize("source_type", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("target_type", [torch.float32, torch.bfloat16])
def test_a_copy_rounds_as_torch_does_and_stops_at_the_end(source_type, target_type):
    source = torch.randn(LANES + 5, generator=torch.Generator().manual_seed(0))
    source[:3] = torch.tensor([torch.nan, -torch.inf, 0])
    source, target = source.to(source_type), torch.ones(2 * LANES, dtype=target_type)
    copy(source, target[: len(source)], 1)
    expected = torch.cat([source.to(target_type), torch.ones(LANES - 5, dtype=target_type)])
    torch.testing.assert_close(target, expected, atol=0, rtol=0, equal_nan=True)


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])

    @Kernel
    def mark(target, parts, part):
        target[part] = 1

    target = torch.zeros(2)
    mark(target, 1)
    assert target.tolist() == [1, 0]
