"""What the harness relies on, for every model in the catalogue. A new entry gets all these tests."""

import copy
import functools
import json
import re
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import golden
import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from made_faults import faults
from torch import nn

import bearingbench as bb
from bearingbench.cost.counts import CountedScan, count_macs
from bearingbench.proposed.forms import plain_forms
from bearingbench.protocols.noise import standardise
from bearingbench.zoo.build import kind_of, needs_of
from bearingbench.zoo.catalog import BUILT_IN
from bearingbench.zoo.registry import model_entry

ROOT = Path(__file__).parents[2]
MOST_STEPS = 100  # to fit the small set
ONE_SECOND = 12_000


class Examples(NamedTuple):
    windows: torch.Tensor
    labels: torch.Tensor
    facts: dict

    def only(self, index):
        facts = {name: values[index] for name, values in self.facts.items()}
        return Examples(self.windows[index], self.labels[index], facts)


@pytest.fixture(scope="module", params=BUILT_IN, ids=lambda entry: entry.name)
def entry(request):
    return request.param


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def examples(entry, count, classes=2, channels=1, window=1024, seed=0):
    """Noisy tones with a pitch to a class, or bearing faults for a model that reads fault orders."""
    labels = torch.arange(count) % classes
    windows, facts = faults(labels % 4, window, golden.SLOW_RATE, channels, seed)
    if "orders" not in entry.needs:
        generator = np.random.default_rng(seed)
        cycles = (0.45 * (labels.numpy() + 1) / (classes + 1))[:, None, None] * np.arange(window)
        tones = np.sin(2 * np.pi * (cycles + generator.random((count, channels, 1))))
        windows = torch.from_numpy(standardise(tones + 0.3 * generator.standard_normal(tones.shape))).float()
    return Examples(windows, labels, {name: facts[name] for name in entry.needs})


@torch.no_grad()
def scores(model, batch):
    if isinstance(model, nn.Module):
        return model.eval()(batch.windows, **batch.facts)
    return torch.from_numpy(model.predict_proba(batch.windows.flatten(1).numpy()))


def fits(model, batch):
    return scores(model, batch).argmax(1).equal(batch.labels)


def fit(model, batch, steps):
    windows, labels, facts = batch
    if not isinstance(model, nn.Module):
        return model.fit(windows.flatten(1).numpy(), labels.numpy())
    if kind_of(model) == "rule":
        model.calibrate([(windows, labels, *facts.values())])
        return model
    for layer in model.modules():
        if hasattr(layer, "running_mean"):
            layer.momentum = 1.0  # running statistics would lag in so short a run
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    for step in range(steps):
        logits = model.train()(windows, **facts)
        if step and logits.argmax(1).equal(labels) and fits(model, batch):
            break
        optimizer.param_groups[0]["lr"] = 1e-4 * min(step + 1, 10)
        F.cross_entropy(logits, labels).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


@functools.lru_cache(maxsize=1)
def _trained(name):
    torch.manual_seed(0)
    entry = model_entry(name)
    return fit(golden.create(entry, classes=2), examples(entry, 8), MOST_STEPS)


@pytest.fixture
def trained(entry):
    """Shared between tests, which must not change it."""
    return _trained(entry.name)


@pytest.fixture
def network(trained):
    if not isinstance(trained, nn.Module):
        pytest.skip("not a network")
    return trained


def assert_close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * expected.abs().max().item())


@pytest.mark.parametrize(("window", "classes", "channels"), [(1001, 4, 3), (ONE_SECOND, 3, 1), (3, 2, 1)])
def test_gives_a_score_per_class_or_refuses_the_window_when_built(entry, window, classes, channels):
    window = min(window, entry.longest_window or window)
    try:
        model = golden.create(entry, classes, window, channels)
    except bb.UserError as error:
        assert window < 1024 and "window must be at least" in str(error)
        if channels == 1:
            return
        window = 1024  # to try its several channels all the same
        model = golden.create(entry, classes, window, channels)
    batch = examples(entry, classes, classes, channels, window)
    result = scores(fit(model, batch, steps=0), batch.only([0]))
    assert result.shape == (1, classes) and result.isfinite().all()


def test_fits_a_small_set(entry, trained):
    assert fits(trained, examples(entry, 8))


def test_declares_the_facts_that_it_asks_for(entry, trained):
    assert needs_of(trained) == entry.needs


def test_a_window_scores_the_same_in_any_company(entry, trained):
    batch = examples(entry, 3, classes=5, seed=1)
    alone = torch.cat([scores(trained, batch.only([index])) for index in range(3)])
    assert_close(scores(trained, batch), alone)


def test_silence_gives_finite_scores(entry, trained):
    assert scores(trained, examples(entry, 1)._replace(windows=torch.zeros(1, 1, 1024))).isfinite().all()


def test_saved_weights_give_the_same_logits(entry, network):
    restored, batch = golden.create(entry, classes=2), examples(entry, 2)
    scores(restored, batch)  # anything that it caches must not outlive the load
    restored.load_state_dict(safetensors.torch.load(safetensors.torch.save(network.state_dict())))
    assert torch.equal(scores(restored, batch), scores(network, batch))


def test_the_plain_form_gives_the_same_logits_and_a_complete_count(entry, network):
    batch = examples(entry, 2, classes=5)
    with plain_forms():
        expected = scores(network, batch)
    assert_close(scores(network, batch), expected)
    windows, _, facts = batch.only([0])
    macs, uncounted = count_macs(network, windows, facts)
    assert macs > 0 and uncounted == ()


def test_every_weight_gets_a_finite_gradient_in_bfloat16(entry, network):
    if kind_of(network) == "rule":
        pytest.skip("a rule has no weights")
    network, (windows, labels, facts) = copy.deepcopy(network).train(), examples(entry, 3)
    windows[0] = 0
    with torch.autocast("cpu", torch.bfloat16):
        loss = F.cross_entropy(network(windows, **facts), labels)
    loss.backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad is not None and parameter.grad.sum().isfinite(), name


def test_reads_no_value_on_the_host(entry, network, monkeypatch):
    """A CUDA graph needs that. Meta tensors have no values, and refuse to mix with the CPU's."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no meta device
    windows, _, facts = examples(entry, 2)
    facts = {name: values.to("meta") for name, values in facts.items()}
    with plain_forms(scan=CountedScan.apply):
        assert copy.deepcopy(network).to("meta").train()(windows.to("meta"), **facts).shape == (2, 2)


@functools.cache
def published_models():
    records = (ROOT / "results" / "records").glob("*.json")
    return {json.loads(path.read_bytes())["spec"]["model"] for path in records}


def test_the_mathematics_is_that_of_its_version(entry):
    known = json.loads(golden.FILE.read_text())
    if entry.name not in published_models() | {key.split()[0] for key in known}:
        pytest.skip("a new model: `python tests/golden.py` pins it")
    for key, options in golden.versions(entry).items():
        assert key in known, "run `python tests/golden.py`"
        assert not golden.agree(*known[key]["outputs"]), "the golden outputs ignore the input"
        assert golden.changes(entry, known[key], **options) == [], (
            "these changed: raise the model's version in the catalogue, then run `python tests/golden.py`"
        )


def test_the_docs_agree_with_the_catalogue_and_cover_every_published_model():
    page = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
    fidelities = dict(re.findall(r"^\| `(\S+)` \| [A-Za-z][^|]+ \| ([a-z' -]+) \|", page, re.MULTILINE))
    limits = dict(re.findall(r"^\| `(\S+)` \| [\d. s]+ \| ([\d,]+) \|", page, re.MULTILINE))
    assert published_models() <= fidelities.keys()
    assert fidelities == {name: model_entry(name).fidelity for name in fidelities}
    assert limits == {name: f"{model_entry(name).longest_window:,}" for name in limits}
