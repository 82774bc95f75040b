import inspect
import math

import pytest
import torch
from forms_agree import assert_forms_agree
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from bearingbench.proposed.specnet import LOGIT_SCALE, MIN_WINDOW, Bursts, SpecNet, TemplateMatch
from bearingbench.protocols.noise import standardise

PARTS = [name for name, option in inspect.signature(SpecNet).parameters.items() if option.default is True]
REGULARISERS = ["speed_jitter", "band_dropout", "view_dropout"]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("classes", range(2, 11))
def test_stays_within_its_parameter_limit(classes):
    assert sum(weight.numel() for weight in SpecNet(classes).parameters()) <= 260_000


@settings(max_examples=15)
@given(st.integers(MIN_WINDOW, 8192), st.sampled_from([1, 3]), st.sampled_from([2, 7, 100]))
def test_takes_any_window_channels_and_classes(window, channels, classes):
    model = SpecNet(classes, window, channels)
    windows = torch.randn(2, channels, window)
    windows[0] = 0
    for training in True, False:
        logits = model.train(training)(windows)
        assert logits.shape == (2, classes)
        assert logits.isfinite().all()


def test_refuses_what_it_cannot_build():
    with pytest.raises(ValueError, match="window must be at least 128"):
        SpecNet(2, window=MIN_WINDOW - 1)
    with pytest.raises(ValueError, match="at least one view"):
        SpecNet(2, spectrum=False, modulation=False, bursts=False)


@pytest.mark.parametrize("part", PARTS)
def test_each_option_changes_training_and_leaves_no_idle_weight(part):
    windows, logits = torch.randn(16, 1, 1024), []
    for options in {}, {part: False}:
        torch.manual_seed(0)
        model = SpecNet(4, **options)
        logits.append(model(windows))
    assert not torch.allclose(*logits)
    F.cross_entropy(logits[1], torch.arange(16) % 4).backward()
    assert all(weight.grad.any() for weight in model.parameters())


def test_only_the_regularisers_are_random_and_only_in_training():
    windows = torch.randn(16, 1, 1024)
    for model in SpecNet(4).eval(), SpecNet(4, **dict.fromkeys(REGULARISERS, False)):
        assert torch.equal(model(windows), model(windows))


@pytest.mark.parametrize(("batch", "bands", "steps"), [(2, 32, 8), (9, 32, 21), (8, 96, 8)])
def test_the_forms_of_the_bursts_agree(batch, bands, steps):
    assert_forms_agree(Bursts(bands), torch.randn(batch, bands, steps))


def test_any_one_template_is_a_full_match_at_any_scale():
    match = TemplateMatch(features=500, num_classes=3, per_class=4)
    logits = match(100 * match.templates.weight)
    best, classes = logits.max(1)
    assert classes.tolist() == [0] * 4 + [1] * 4 + [2] * 4
    torch.testing.assert_close(best, torch.full((12,), LOGIT_SCALE), rtol=1e-3, atol=0)


def impacts(periods, labels):
    """Ringing at a pitch that depends on the label, struck at each period, in noise of equal power."""
    age = (torch.arange(1024) + 1000 * torch.rand(len(labels), 1)) % periods[:, None]
    ringing = standardise(torch.exp(-age / 12) * torch.sin(math.pi * (0.3 + 0.1 * labels[:, None]) * age))
    return standardise(ringing + torch.randn_like(ringing))[:, None]


def test_what_it_learns_at_one_speed_holds_at_another():
    model, labels = SpecNet(2), torch.arange(32) % 2
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    for _ in range(40):
        optimizer.zero_grad()
        F.cross_entropy(model(impacts(torch.full((32,), 100.0), labels)), labels).backward()
        optimizer.step()
    assert model.eval()(impacts(torch.linspace(70, 140, 32), labels)).argmax(1).equal(labels)
