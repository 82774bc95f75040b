"""Batches, schedules, validation and selection."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch
from made_corpora import made_corpus

from bearingbench.protocols.corpus import Windows
from bearingbench.protocols.noise import standardise
from bearingbench.protocols.registry import load_protocol
from bearingbench.records.schema import CurvePoint
from bearingbench.running.runner import Runner, RunnerOptions
from bearingbench.training import batches, fit, validation
from bearingbench.training.batches import training_batches
from bearingbench.training.step import schedule_factor
from bearingbench.training.tasks import perform_run
from bearingbench.training.weights import load_weights
from bearingbench.zoo.build import build


@pytest.fixture
def plan(manifest, tiny_plugin):
    def plan(**overrides):
        runner = Runner(RunnerOptions(device="cpu"))
        protocol = load_protocol(manifest, {"window": 1024, "budget": 640, **overrides})
        run = runner.plan(runner.prepare(protocol), "tiny", {})[0]
        return run.job, run.prepared.corpus

    return plan


def draws(job, corpus, count):
    """A single window as training meets it, again and again, and that window clean."""
    window = job.fold.train[:1]
    stream = itertools.islice(training_batches(corpus, window, job.spec, "cpu"), count)
    return torch.cat([batch.windows for batch in stream]).numpy()[:, 0], standardise(corpus.cut(window))[0, 0]


def snrs(noisy, clean):
    share = ((noisy @ clean / len(clean)) ** 2).clip(max=1 - 1e-9, dtype=np.float64)
    return 10 * np.log10(share / (1 - share))


def test_without_noise_an_epoch_is_every_standardised_window_with_its_label(plan):
    job, corpus = plan(train_noise={"regime": "clean"})
    windows = job.fold.train[::3][:128]
    epoch = itertools.islice(training_batches(corpus, windows, job.spec, "cpu"), 4)
    inputs, labels = map(torch.cat, zip(*(batch[:2] for batch in epoch), strict=True))
    expected = torch.from_numpy(standardise(corpus.cut(windows)))
    order = (inputs[:, 0] @ expected[:, 0].T).argmax(dim=1)
    assert sorted(order.tolist()) == list(range(128)) != order.tolist()
    torch.testing.assert_close(inputs, expected[order])
    assert labels.tolist() == windows.labels[order].tolist()


def test_mixed_noise_is_uniform_with_a_tenth_left_clean(plan):
    measured = snrs(*draws(*plan(), count=100))
    assert (measured > 40).mean() == pytest.approx(0.1, abs=0.02)
    assert np.quantile(measured[measured < 40], [0.1, 0.5, 0.9]) == pytest.approx([-7.2, 0, 7.2], abs=0.5)


@pytest.mark.parametrize("kind", ["white", "pink", "impulsive"])
@pytest.mark.parametrize("fresh", [True, False])
def test_matched_noise_has_its_snr_and_is_fresh_or_fixed(plan, kind, fresh):
    noise = {"regime": "matched", "kind": kind, "fresh": fresh}
    noisy, clean = draws(*plan(train_noise=noise, test_noise={"snrs": [6]}), count=2)
    assert np.median(snrs(noisy, clean)) == pytest.approx(6, abs=0.3)
    assert len(np.unique(noisy, axis=0)) == (64 if fresh else 1)


def test_one_cycle_follows_pytorchs():
    optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=2000)
    for step in range(1999):
        assert schedule_factor("one-cycle", step / 2000) == pytest.approx(schedule.get_last_lr()[0], abs=3e-3)
        optimizer.step()
        schedule.step()


def scripted_validation(monkeypatch, scores, losses):
    """Give the checks these scores. Returns the list that gets each one's last bias."""
    biases, script = [], zip(scores, losses, strict=False)

    def curve_point(self, model, windows, train_loss):
        biases.append(model[-1].bias.tolist())
        score, loss = next(script)
        return CurvePoint(
            windows=windows, train_loss=train_loss, validation_macro_f1=score, validation_loss=loss
        )

    monkeypatch.setattr(validation.Validation, "curve_point", curve_point)
    return biases


@pytest.mark.parametrize(
    ("selection", "last_and_best_again", "kept"),
    [("macro-f1", [], 2), ("last", [], 9), ("playoff", [0.6, 0.7], 2), ("playoff", [0.7, 0.7], 9)],
)
def test_the_selected_of_ten_checks_is_kept(plan, monkeypatch, selection, last_and_best_again, kept):
    biases = scripted_validation(monkeypatch, [0.1, 0.2, 0.9, *[0.5] * 7, *last_and_best_again], [1] * 12)
    monkeypatch.setattr(validation, "PLAYOFF_WINDOWS", 1)
    job, corpus = plan(recipe={"selection": selection})
    outcome = perform_run(job, corpus, lambda share: None)
    model = build(job.model.unpack(), job.shape, {})
    load_weights(model, outcome.weights)
    assert [point.windows for point in outcome.training.curve] == list(range(64, 641, 64))
    assert outcome.training.selected == kept
    assert model[-1].bias.tolist() == biases[kept]
    assert biases[10:] == ([biases[9], biases[2]] if last_and_best_again else [])


def test_a_playoff_meets_enough_new_draws_and_the_same_for_both_sides(plan):
    job, corpus = plan(budget=40_000)
    model, met = build(job.model.unpack(), job.shape, {}), []
    model.register_forward_pre_hook(lambda module, inputs: met.extend(inputs[0][:, 0, 0].tolist()))
    validation.Validation(job, corpus).curve_point(model, 0, None)
    checked = len(met)
    assert validation.playoff_score(model, job, corpus) == validation.playoff_score(model, job, corpus)
    first, second = np.split(np.array(met[checked:]), 2)
    assert 4000 <= len(first) < 4000 + checked and (first == second).all()
    assert len(set(first) - set(met[:checked])) > 0.85 * len(first)  # a tenth is left clean


def test_a_papers_length_ends_when_the_loss_is_stable(plan, monkeypatch):
    scripted_validation(monkeypatch, [0.5] * 20, [3, 2, 1, 2, 1, 2, 0])
    job, corpus = plan(budget="full", recipe={"epochs": 20, "patience": 3})
    job = dataclasses.replace(job, fold=dataclasses.replace(job.fold, train=job.fold.train[:64]))
    assert perform_run(job, corpus, lambda share: None).training.curve[-1].windows == 6 * 64


def test_without_validation_the_last_weights_are_kept(plan):
    job, corpus = plan()
    job = dataclasses.replace(job, fold=dataclasses.replace(job.fold, validation=job.fold.validation[:0]))
    training = perform_run(job, corpus, lambda share: None).training
    assert (training.selected, training.still_rising) == (9, False)


@pytest.mark.parametrize(("last", "rising"), [(0.805, False), (0.85, True), (0.5, False)])
def test_a_rising_score_is_flagged(last, rising):
    curve = [CurvePoint(windows=1, train_loss=1, validation_macro_f1=score) for score in [0.8] * 9 + [last]]
    assert fit.still_rising(curve) == rising


def test_windows_are_drawn_by_their_weights(plan):
    job, corpus = plan(train_noise={"regime": "clean"})
    windows = job.fold.train[np.array([0, 1, -1])]
    stream = training_batches(corpus, windows, job.spec, "cpu", weights=np.array([0.2, 0, 0.8]))
    inputs = torch.cat([batch.windows for batch in itertools.islice(stream, 64)])
    drawn = (inputs[:, 0] @ torch.from_numpy(standardise(corpus.cut(windows)))[:, 0].T).argmax(1)
    assert (drawn.bincount() / len(drawn)).tolist() == pytest.approx([0.2, 0, 0.8], abs=0.03)
    assert 1 not in drawn


def test_even_weights_count_classes_alike_and_machines_within_them():
    cells = [(0, "a"), (0, "b"), (1, "a")]
    corpus = made_corpus([{"label": label, "machine": machine, "length": 64} for label, machine in cells])
    recordings = np.repeat([0, 1, 2], [50, 2, 7])
    weights = validation.even_weights(corpus, Windows(recordings * 64, recordings, recordings // 2, 64))
    assert np.bincount(recordings, weights) / weights.sum() == pytest.approx([0.25, 0.25, 0.5])


def test_chunks_change_neither_the_curve_nor_the_scores(plan, monkeypatch):
    job, corpus = plan(budget=64, test_noise={"snrs": [-9, 0]})
    job = dataclasses.replace(job, fold=dataclasses.replace(job.fold, test=job.fold.train[::5]))
    monkeypatch.setitem(batches.BATCH_SAMPLES, "cpu", 4096)
    whole = perform_run(job, corpus, lambda share: None)
    monkeypatch.setattr(batches, "CHUNK_SAMPLES", 8192)
    monkeypatch.setattr(validation, "MOST_KEPT_SAMPLES", 0)
    assert len(list(batches.chunks(corpus, job.fold.validation))) > 1
    parts = perform_run(job, corpus, lambda share: None)
    assert (parts.scores, parts.weights) == (whole.scores, whole.weights)
    assert parts.training.curve[-1].validation_loss == pytest.approx(whole.training.curve[-1].validation_loss)
