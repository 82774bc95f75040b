"""Plug-ins whose scores would be wrong are refused, and harmless habits are put up with."""

import numpy as np
import pytest
import torch
from small_runs import run_inline
from torch import nn

import bearingbench as bb
from bearingbench.store import read_results
from bearingbench.training.scoring import BATCH_SAMPLES, predict


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, windows):
        return self.function(windows)


class Guesser:
    def __init__(self, guess):
        self.guess = guess

    def fit(self, rows, labels):
        pass

    def predict(self, rows):
        return self.guess(len(rows))


def linear(*front):
    return nn.Sequential(*front, nn.Flatten(), nn.Linear(128, 2))


BACKBONE = nn.Conv1d(1, 1, 1)


@pytest.mark.parametrize(
    ("builder", "options", "message"),
    [
        (lambda: Guesser(lambda count: np.arange(count) % 2 + 1), {}, "class index from 0 to 1"),
        (lambda: Guesser(lambda count: np.full(count, 0.9)), {}, "class index"),
        (lambda: Guesser(lambda count: np.zeros((count, 2))), {}, "class index"),
        (lambda: Guesser(lambda count: ["low"] * count), {}, "class index"),
        (lambda **more: Guesser(np.zeros), {"learning_rate": 0.1}, "would ignore learning_rate"),
        (lambda: linear(BACKBONE), {}, "same parameters"),
        (lambda: linear(nn.TransformerEncoderLayer(128, 1, 8)), {}, "batch_first"),
        (lambda: linear(nn.BatchNorm1d(1, track_running_stats=False)), {}, "other windows"),
        (lambda heads=1: nn.MultiheadAttention(8, heads), {"heads": 3}, "Cannot build"),
    ],
)
def test_a_model_that_would_be_misjudged_is_refused(manifest, out, builder, options, message):
    bb.register_model("mine")(builder)
    with pytest.raises(bb.UserError, match=message):
        run_inline(manifest, out, "mine", options={"mine": options})
    assert not (out / "records").exists()


def test_a_column_of_predictions_counts_each_window_once(manifest, out):
    bb.register_model("column")(lambda: Guesser(lambda count: np.ones((count, 1))))
    bb.register_model("row")(lambda: Guesser(np.ones))
    run_inline(manifest, out, "column,row", snr=0)
    first, second = read_results([out]).runs
    assert first.evaluations == second.evaluations != ()


def test_a_model_that_overwrites_its_input_is_validated_on_the_same_windows(manifest, out):
    bb.register_model("in-place")(lambda: linear(Apply(lambda windows: windows.mul_(2))))
    bb.register_model("copying")(lambda: linear(Apply(lambda windows: windows * 2)))
    run_inline(manifest, out, "in-place,copying", snr=0)
    first, second = read_results([out]).runs
    assert first.training.curve == second.training.curve


def test_a_model_that_is_random_in_eval_mode_runs(manifest, out):
    bb.register_model("mine")(lambda: linear(Apply(nn.functional.dropout)))
    assert list(run_inline(manifest, out, "mine", snr=0).status) == ["finished"]


def test_a_model_that_squeezes_survives_a_last_batch_of_one():
    count = BATCH_SAMPLES["cpu"] // 128 + 1
    model = nn.Sequential(linear(), Apply(torch.squeeze))
    assert predict(model, torch.zeros(count, 1, 128), 2, "cpu").shape == (count,)
