"""What the choice of checkpoint costs: `python results/selection_cost.py SCRATCH_FOLDER`.

It trains small networks at the quick budget, and scores their last four checks under many draws of the
training noise, on validation windows. A rule chooses with half of the draws, and the other half tell how far
the chosen check is below the best, in points of macro-F1.
"""

import math
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

import bearingbench as bb
from bearingbench.records.metrics import confusion_matrix, of_confusion
from bearingbench.records.schema import CurvePoint
from bearingbench.training.batches import CHECKS
from bearingbench.training.predict import logits_of
from bearingbench.training.validation import PLAYOFF_WINDOWS, Validation

MODELS, SEEDS = "wdcnn,qcnn,pffnet,dpmarn,fft-linear,drsn", {"cwru-time": 2, "hitsm-time": 1}
LATE_CHECKS, SHUFFLES = 4, 100


def train(folder: Path) -> None:
    """Leaves a file for each run, with its answers as (check, draw, window)."""
    curve_point, answers = Validation.curve_point, []

    def watched(validation: Validation, model: Any, windows: int, loss: float | None) -> CurvePoint:
        job, corpus = validation.job, validation.corpus
        if windows > job.training_windows * (CHECKS - LATE_CHECKS + 0.5) / CHECKS:
            draws = range(1 + math.ceil(2 * PLAYOFF_WINDOWS / len(validation.windows)))
            inputs = [batch.windows for draw in draws for batch in Validation(job, corpus, draw).batches()]
            answers.append(logits_of(model, torch.cat(inputs), "cpu").argmax(1).view(len(draws), -1))
        if len(answers) == LATE_CHECKS:
            name = f"{job.spec.setting.protocol} {job.spec.model} {job.spec.seed}"
            np.savez(folder / name, answers=np.stack(answers), labels=validation.windows.labels)
            answers.clear()
        return curve_point(validation, model, windows, loss)

    with patch.object(Validation, "curve_point", watched):
        for protocol, seeds in SEEDS.items():
            bb.run(protocol, MODELS, seeds=seeds, snr="0", device="cpu", workers=0, track=False, runs=folder)


def costs(answers: np.ndarray, labels: np.ndarray) -> pd.Series:
    def scores(draws: np.ndarray) -> np.ndarray:
        truth, classes = np.tile(labels, len(draws)), labels.max() + 1
        matrices = (confusion_matrix(truth, check[draws].ravel(), classes) for check in answers)
        return 100 * np.array([of_confusion(matrix)["macro_f1"] for matrix in matrices])

    random, last, found = np.random.default_rng(0), len(answers) - 1, []
    for _ in range(SHUFFLES):
        judging, choosing = np.array_split(random.permutation(answers.shape[1]), 2)
        curve, playoff, judged = scores(choosing[:1]), scores(choosing[1:]), scores(judging)
        best = last - int(curve[::-1].argmax())
        kept = {"macro-f1": best, "playoff": last if playoff[last] >= playoff[best] else best, "last": last}
        found.append({rule: judged.max() - judged[check] for rule, check in kept.items()})
    return pd.DataFrame(found).mean()


def report(folder: Path) -> str:
    table = pd.DataFrame({path.stem: costs(**np.load(path)) for path in sorted(folder.glob("*.npz"))}).T
    return pd.concat([table, table.agg(["mean", "max"])]).round(2).to_string()


if __name__ == "__main__":
    train(Path(sys.argv[1]))
    print(report(Path(sys.argv[1])))
