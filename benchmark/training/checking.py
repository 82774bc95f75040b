"""Refuse, before any training, a model whose scores would be wrong."""

import dataclasses
from typing import Any

import torch
from torch import Tensor, nn

from bearingbench.protocols.corpus import Corpus
from bearingbench.protocols.errors import UserError
from bearingbench.training.fitting import fit_estimator
from bearingbench.training.job import Job
from bearingbench.training.scoring import predict
from bearingbench.zoo.building import build
from bearingbench.zoo.entry import ModelEntry

TRIAL_FIT_WINDOWS = 256


def _random_windows(job: Job, device: str) -> Tensor:
    batch = 3 if job.shape.num_classes == 2 else 2  # so that a transposed output shows
    return torch.randn(batch, job.shape.in_channels, job.shape.window, device=device)


def _require_logits(model: nn.Module, job: Job) -> None:
    inputs = _random_windows(job, job.device)
    output, wanted = model(inputs), (len(inputs), job.shape.num_classes)
    found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
    if found != wanted:
        raise UserError(
            f"{job.spec.model} returns {found} for an input of shape {tuple(inputs.shape)}. "
            f"It must return logits, (batch, num_classes), here {wanted}: "
            "end it with a layer of `num_classes` outputs, which its builder gets as a keyword."
        )


def _require_own_parameters(model: nn.Module, entry: ModelEntry, job: Job) -> None:
    """Otherwise a run would go on from the weights of the last, which may have trained on its test fold."""
    trained = {each for each in model.parameters() if each.requires_grad}
    if trained & set(build(entry, job.shape, job.spec.options).parameters()):
        raise UserError(
            f"The builder of {entry.name} returns the same parameters each time, so one run would go on "
            "from another. Make every layer inside the builder, or return a copy.deepcopy."
        )


def _require_separate_windows(model: nn.Module, job: Job) -> None:
    """Test windows are scored in their recordings' order, so a window's neighbours give its class away."""

    def logits(inputs: Tensor) -> Tensor:
        torch.manual_seed(0)  # a model may draw random numbers in eval mode too
        return model(inputs.clone())

    inputs = _random_windows(job, job.device)
    others = 3 * _random_windows(job, job.device) + 1
    others[1] = inputs[1]
    first, again, moved = (logits(each)[1] for each in (inputs, inputs, others))
    if (moved - first).abs().max() > 1e-3 * first.abs().max() + 100 * (again - first).abs().max():
        raise UserError(
            f"In eval mode, the logits of {job.spec.model} for a window depend on the other windows in its "
            "batch, which leaks test data. Look for a layer that lacks batch_first=True, a BatchNorm "
            "without running statistics, or a mean over the first axis."
        )


@torch.no_grad()
def check_network(model: nn.Module, entry: ModelEntry, job: Job) -> None:
    _require_logits(model.eval(), job)
    if entry.fidelity == "plug-in":  # the contract tests hold the others to this
        _require_own_parameters(model, entry, job)
        if not getattr(model, "sees_test_inputs", False):
            _require_separate_windows(model, job)


def check_estimator(model: Any, entry: ModelEntry, job: Job, corpus: Corpus) -> None:
    if entry.fidelity == "plug-in":
        unvalidated = dataclasses.replace(job.fold, validation=job.fold.validation[:0])
        fit_estimator(model, dataclasses.replace(job, fold=unvalidated), corpus, TRIAL_FIT_WINDOWS)
        predict(model, _random_windows(job, "cpu"), job.shape.num_classes, "cpu")
