"""Train a model and choose its weights. Nothing here sees test windows but a method that asks for them."""

import itertools
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bearingbench.methods.plain import Method, is_capturable
from bearingbench.protocols.corpus import Corpus
from bearingbench.records.schema import CurvePoint, TrainingLog
from bearingbench.training.batches import CHECKS, job_batches
from bearingbench.training.job import Job, Progress, ReportProgress
from bearingbench.training.method import start_method
from bearingbench.training.predict import Diverged, estimator_classes
from bearingbench.training.step import EAGER_STEPS, GraphStepper, Stepper, schedule_factor
from bearingbench.training.validation import Validation, playoff_score
from bearingbench.zoo.build import needs_of
from bearingbench.zoo.options import split_options

CALIBRATION_BATCHES = 40  # the most that a rule is shown
RISING_MARGIN = 0.01  # of macro-F1, gained in the last fifth of a run
ESTIMATOR_SAMPLES = 2**26  # the most that a scikit-learn model is fitted on: 65,536 windows of 1024


def still_rising(curve: Sequence[CurvePoint]) -> bool:
    scores = [point.validation_macro_f1 for point in curve if point.validation_macro_f1 is not None]
    tail = math.ceil(len(scores) / 5)
    return len(scores) > tail and max(scores[-tail:]) > max(scores[:-tail]) + RISING_MARGIN


def _loss_is_stable(curve: Sequence[CurvePoint], patience: int | None) -> bool:
    losses = [point.validation_loss for point in curve if point.validation_loss is not None]
    return bool(patience and losses and len(losses) - 1 - int(np.argmin(losses)) >= patience)


def _one_point_log(point: CurvePoint, seconds: float) -> TrainingLog:
    rate = point.windows / seconds
    return TrainingLog(curve=(point,), selected=0, still_rising=False, seconds=seconds, windows_per_s=rate)


def _copied_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


def _make_stepper(model: nn.Module, method: Method, job: Job) -> Stepper:
    recipe = job.spec.setting.recipe.model_copy(update=split_options(job.model.unpack(), job.spec.options)[1])
    is_usual = is_capturable(model) and not method.overrides("augment", "loss")
    kind = GraphStepper if job.device == "cuda" and job.cuda_graphs and is_usual else Stepper
    return kind(model, method, recipe, job.spec.learning_rate, job.device, job.spec.precision == "bf16")


def fit_network(model: nn.Module, job: Job, corpus: Corpus, report: ReportProgress) -> TrainingLog:
    """Train for the job's budget, and leave the selected weights in `model`."""
    setting, recipe = job.spec.setting, job.spec.setting.recipe
    patience = recipe.patience if setting.budget_windows is None else None  # it counts whole epochs
    checks = recipe.epochs if patience and recipe.epochs else CHECKS
    steps = math.ceil(job.training_windows / recipe.batch_size)
    stops = sorted({math.ceil(steps * check / checks) for check in range(checks + 1)})

    untimed = min(EAGER_STEPS + 1, steps // 2)  # the first steps compile kernels and capture a graph

    method, domains = start_method(model, job, corpus)
    stepper, validation = _make_stepper(model, method, job), Validation(job, corpus)
    batches = job_batches(job, corpus, job.device, domains)
    curve: list[CurvePoint] = []
    best_weights: dict[str, Tensor] = {}
    selected, seconds, pruned = 0, 0.0, False
    for first, stop in itertools.pairwise(stops):
        model.train()
        started = time.perf_counter()
        for step in range(first, stop):
            method.progress = step / steps
            stepper.step(next(batches), schedule_factor(recipe.schedule, step / steps))
            report(Progress(step / steps, step + 1, steps, curve[-1].validation_macro_f1 if curve else None))
            if step + 1 == untimed:
                started, seconds = time.perf_counter(), 0.0
        loss = stepper.take_loss_sum() / (stop - first)
        seconds += time.perf_counter() - started
        if not math.isfinite(loss):
            raise Diverged(f"the training loss is {loss} by step {stop}; try a lower learning_rate")
        curve.append(validation.curve_point(model, stop * recipe.batch_size, loss))
        score, best = curve[-1].validation_macro_f1 or 0.0, curve[selected].validation_macro_f1 or 0.0
        if score >= best or recipe.selection == "last":
            selected = len(curve) - 1
            best_weights = _copied_weights(model)
        pruned = stop < steps and job.pruner is not None and job.pruner(curve)
        if pruned or _loss_is_stable(curve, patience):
            break
    if recipe.selection == "playoff" and selected < len(curve) - 1 and not pruned:
        last_weights, last_score = _copied_weights(model), playoff_score(model, job, corpus)
        model.load_state_dict(best_weights)
        if last_score >= playoff_score(model, job, corpus):
            selected, best_weights = len(curve) - 1, last_weights
    model.load_state_dict(best_weights)
    seconds *= stop / (stop - untimed) if stop > untimed else 1
    return TrainingLog(
        curve=tuple(curve),
        selected=selected,
        still_rising=still_rising(curve),
        pruned=pruned,
        seconds=seconds,
        windows_per_s=curve[-1].windows / seconds,
    )


def fit_rule(model: Any, job: Job, corpus: Corpus, most_batches: int = CALIBRATION_BATCHES) -> TrainingLog:
    """Calibrate on the first batches that a network would train on."""
    started, batch_size, needs = time.perf_counter(), job.spec.setting.recipe.batch_size, needs_of(model)
    count = min(most_batches, math.ceil(job.training_windows / batch_size))
    batches = itertools.islice(job_batches(job, corpus, job.device), count)
    with torch.no_grad():
        model.eval().calibrate(
            (windows, labels, *map(facts.get, needs)) for windows, labels, facts in batches
        )
    seconds = time.perf_counter() - started
    return _one_point_log(Validation(job, corpus).curve_point(model, count * batch_size, None), seconds)


def fit_estimator(model: Any, job: Job, corpus: Corpus, most_windows: float = math.inf) -> TrainingLog:
    """Fit a scikit-learn classifier on one noisy sample of the training windows."""
    started = time.perf_counter()
    if hasattr(model, "get_params"):
        seed = job.weights_seed % 2**32
        model.set_params(**{name: seed for name in model.get_params() if name.endswith("random_state")})
    width = job.shape.in_channels * job.shape.window
    that_fit = max(1, getattr(model, "most_samples", ESTIMATOR_SAMPLES) // width)
    count = int(min(job.training_windows, len(job.fold.train), that_fit, most_windows))
    inputs, labels = np.empty((count, width), np.float32), np.empty(count, np.int64)
    batches = job_batches(job, corpus, "cpu")
    for start in range(0, count, job.spec.setting.recipe.batch_size):
        batch, batch_labels = (part[: count - start].numpy() for part in next(batches)[:2])
        inputs[start : start + len(batch)] = batch.reshape(len(batch), width)
        labels[start : start + len(batch)] = batch_labels
    model.fit(inputs, labels)
    seconds = time.perf_counter() - started
    validation = Validation(job, corpus)
    rows = (batch.windows.flatten(1).numpy() for batch in validation.batches())
    scores = validation.scores([estimator_classes(model, part, job.shape.num_classes) for part in rows])
    return _one_point_log(CurvePoint(windows=count, train_loss=None, **scores), seconds)
