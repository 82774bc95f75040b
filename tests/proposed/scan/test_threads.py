"""Threads that share one window's convolution give what one thread does."""

import pytest
import torch

from bearingbench.proposed.layers.mixed_conv import MixedConv


@pytest.mark.parametrize(("batch", "length", "threads"), [(1, 1001, 2), (1, 777, 3), (2, 1001, 5)])
def test_a_shared_window_gives_the_same_bits(batch, length, threads):
    conv, x, gates = (
        MixedConv(64, 70, 5, (1, 1, 2, 3), 2),
        torch.randn(batch, 64, length),
        torch.rand(batch, 4, 70),
    )
    before, outputs = torch.get_num_threads(), []
    try:
        for count in (1, threads):
            torch.set_num_threads(count)
            with torch.no_grad():
                outputs.append(conv(x, gates))
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*outputs)
