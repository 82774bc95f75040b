"""The validation windows, under fixed draws of the training noise."""

import math
import statistics
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from bearingbench.methods.batch import Batch
from bearingbench.protocols.corpus import Corpus, Windows
from bearingbench.protocols.splits.folds import commonness
from bearingbench.records.metrics import confusion_matrix, of_confusion
from bearingbench.records.schema import CurvePoint
from bearingbench.training.batches import CHECKS, fixed_noise_chunks, validated_windows
from bearingbench.training.job import Job
from bearingbench.training.predict import logits_of

MOST_KEPT_SAMPLES = 2**26  # more are cut and noised again at each check
PLAYOFF_WINDOWS = 4000  # noisy ones, if the budget allows a check so many


def even_weights(corpus: Corpus, windows: Windows) -> np.ndarray:
    """Weights from 1 up, by which the classes count alike, and so do the machines within a class."""
    shares = commonness(corpus, windows)
    return shares.max(initial=1) / shares


class Validation:
    def __init__(self, job: Job, corpus: Corpus, draw: int = 0) -> None:
        self.job, self.corpus, self.windows = job, corpus, validated_windows(job.fold, job.spec)
        self.stream = f"validation {draw}" if draw else "validation"
        self.weights = None if job.fold.train_weights is None else even_weights(corpus, self.windows)
        samples = len(self.windows) * job.shape.in_channels * job.shape.window
        self._kept = list(self._chunks()) if samples <= MOST_KEPT_SAMPLES else None

    def _chunks(self) -> Iterator[Batch]:
        for rows, inputs in fixed_noise_chunks(self.corpus, self.windows, self.job.spec, self.stream):
            yield Batch.of(inputs, self.corpus, self.windows[rows], self.job.model.needs)

    def batches(self) -> Iterator[Batch]:
        """Copies, since a model may work in place."""
        return self._chunks() if self._kept is None else (batch.to("cpu", copy=True) for batch in self._kept)

    def scores(self, predicted: list[np.ndarray]) -> dict[str, float]:
        """Fields of a `CurvePoint`, from the classes predicted for each batch."""
        if not predicted:
            return {}
        labels, classes = self.windows.labels, len(self.corpus.classes)
        scores = of_confusion(confusion_matrix(labels, np.concatenate(predicted), classes, self.weights))
        return {f"validation_{name}": scores[name] for name in ("accuracy", "macro_f1")}

    def curve_point(self, model: nn.Module, windows: int, train_loss: float | None) -> CurvePoint:
        logits = [logits_of(model, batch.windows, self.job.device, batch.facts) for batch in self.batches()]
        loss = (
            F.cross_entropy(torch.cat(logits), torch.tensor(self.windows.labels)).item() if logits else None
        )
        scores = self.scores([part.argmax(1).numpy() for part in logits])
        return CurvePoint(windows=windows, train_loss=train_loss, validation_loss=loss, **scores)


def playoff_score(model: nn.Module, job: Job, corpus: Corpus) -> float:
    """The mean macro-F1 under new draws, since the curve's own draw has flattered its best check."""
    wanted = min(PLAYOFF_WINDOWS, job.training_windows / CHECKS)
    is_noisy = job.spec.setting.train_noise.regime != "clean"
    draws = math.ceil(wanted / len(validated_windows(job.fold, job.spec))) if is_noisy else 1
    points = (Validation(job, corpus, 1 + draw).curve_point(model, 0, None) for draw in range(draws))
    return statistics.fmean(point.validation_macro_f1 or 0.0 for point in points)
