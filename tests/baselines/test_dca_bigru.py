"""DCA-BiGRU's fused layers against their plain forms."""

import copy
from functools import partial

import pytest
import torch
from forms_agree import assert_forms_agree, outcome
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bearingbench.baselines.blocks import halving_pool
from bearingbench.baselines.dca_bigru import BiGRU, DCABiGRU, Path, Unit
from bearingbench.nn import fusion
from bearingbench.nn.batch_norms import relearning_statistics

BFLOAT16 = partial(torch.autocast, "cpu", torch.bfloat16)


def unit(channels, pooled):
    """Unlike a new one, it has scales of either sign, and statistics."""
    torch.manual_seed(0)
    layer = Unit(3, channels, 2)
    for values in (layer[1].weight, layer[1].bias, layer[1].running_mean):
        torch.nn.init.normal_(values)
    return Path(layer, *[halving_pool()] * pooled)


def assert_same_outcome(module, x, tolerance, context=torch.enable_grad):
    """A bias before a batch norm has no gradient but rounding, so errors are relative to the largest."""
    expected = outcome(copy.deepcopy(module).double(), x.double(), fusion.switched_off)
    largest = max(values.double().norm() for values in expected.values())
    for name, found in outcome(module, x, context).items():
        wanted = expected[name].double()
        assert (found - wanted).norm() <= tolerance * (wanted.norm() + 0.01 * largest), name


@settings(max_examples=20)
@given(st.sampled_from([1, 6, 32, 50]), st.integers(3, 40), st.booleans(), st.booleans())
@example(50, 12, True, True)
def test_a_unit(channels, length, pooled, training):
    assert_same_outcome(unit(channels, pooled).train(training), torch.randn(8, 3, 1, length), 1e-3)


def test_a_unit_in_bfloat16():
    assert_same_outcome(unit(50, False), torch.randn(16, 3, 1, 30), 0.05, BFLOAT16)


def test_a_unit_relearns_its_statistics():
    fused, plain, batches = unit(6, True), unit(6, True), 100 + torch.randn(3, 8, 3, 1, 20)
    with relearning_statistics(fused), relearning_statistics(plain):
        for batch in batches:
            fused(batch)
            with fusion.switched_off():
                plain(batch)
    torch.testing.assert_close(fused[0][1].state_dict(), plain[0][1].state_dict(), rtol=1e-4, atol=1e-5)


@settings(max_examples=10)
@given(st.integers(8, 11), st.integers(1, 9), st.sampled_from([5, 40, 64]))
def test_the_gru(batch, steps, width):
    torch.manual_seed(0)
    assert_forms_agree(BiGRU(7, width), torch.randn(batch, steps, 7))


def test_the_gru_in_bfloat16():
    torch.manual_seed(0)
    assert_forms_agree(BiGRU(7, 64), torch.randn(8, 30, 7), 0.03, BFLOAT16)


@pytest.mark.parametrize(("window", "channels"), [(64, 1), (103, 2)])
def test_the_whole_network(window, channels):
    torch.manual_seed(0)
    assert_same_outcome(DCABiGRU(3, window, channels), torch.randn(8, channels, window), 1e-3)


class Slopes(DCABiGRU):
    """Its output is a gradient."""

    def forward(self, windows):
        return torch.autograd.grad(super().forward(windows).square().sum(), windows, create_graph=True)[0]


def test_gradients_have_gradients():
    torch.manual_seed(0)
    assert_same_outcome(Slopes(3, 64), torch.randn(8, 1, 64), 1e-3)
