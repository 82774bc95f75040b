"""What an earlier release stored opens whole, with the same scores and diagnoses."""

import json
import shutil
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from small_runs import weight_times

import bearingbench as bb
from bearingbench.records.schema import FORMAT
from bearingbench.records.store import Store, predictions_key, read_results
from bearingbench.tracking.sqlite import sqlite_uri

RELEASED = Path(__file__).parent / "released"
AS_STORED = {
    **{"budget": 3200, "seeds": 1, "snr": "clean,0", "precision": "fp32", "plugins": "stored_net.py"},
    **{"device": "cpu", "workers": 0, "threads": 1, "track": False, "quiet": True},
}
# By format: its models, the counts of its runs, costs and studies, and two scores in its tables.
MODELS = {1: "wdcnn,stored-net", 2: "stored-net"}
COUNTS = {1: (7, 3, 3), 2: (10, 4, 3)}
SCORES = {1: ("98.7", "86.1"), 2: ("87.2", "96.5")}


@pytest.fixture(autouse=True, params=range(1, FORMAT + 1))
def format(request, tmp_path, monkeypatch):
    """Works in a copy of that format's folder."""
    monkeypatch.chdir(shutil.copytree(RELEASED / f"format-{request.param}", tmp_path / "copy"))
    # The upgrade step of CHANGELOG.md, by which a command finds runs of the earlier default recipe.
    Path("demo.toml").write_text(
        'extends = "demo"\n' + 'recipe.selection = "macro-f1"' * (request.param == 1)
    )
    return request.param


def assert_stored_scores(frame, columns):
    texts = dict.fromkeys(("model_version", "method_version", "run", "setting"), str)
    stored = pd.read_csv("results.csv", dtype=texts).fillna({"method_version": ""})
    pd.testing.assert_frame_equal(frame[columns(stored)], stored[columns(stored)], check_dtype=False)


def test_every_record_opens_with_every_field(format):
    results = read_results(["runs"])
    assert (len(results.runs), len(results.costs), len(results.studies)) == COUNTS[format]
    assert results.damaged == []
    for record in (*results.runs, *results.costs, *results.studies):
        (path,) = Path("runs").glob(f"*/{record.id}.json")
        assert json.loads(record.model_dump_json()) == json.loads(path.read_text())
    assert_stored_scores(bb.load_results("runs"), lambda stored: stored.columns.drop("error"))


def test_tables_show_the_runs_and_the_studies(format):
    text = bb.tables("runs", kind="leaderboard,cost,studies", format="markdown")
    assert all(part in text for part in (*SCORES[format], "stored-net (tuned)", "half as wide", "width=4"))


def test_weights_and_onnx_files_diagnose_as_they_did():
    for model, votes in json.loads(Path("diagnoses.json").read_text()).items():
        facts = {"rpm": 1775, "bearing_type": "6205"} if model == "order-rule.onnx" else {}
        files = sorted(Path().glob("*.npy"))
        report = bb.diagnose(model, files, sample_rate=12_000, plugins="stored_net.py", **facts)
        assert [diagnosis.votes for diagnosis in report.recordings] == votes, model


def test_the_same_commands_train_nothing_and_add_no_trial(format):
    def trials():
        storage = sqlite_uri(Path("runs/optuna.db"))
        return {study.study_name: study.n_trials for study in optuna.get_all_study_summaries(storage)}

    before = weight_times(Path("runs")), trials()
    bb.run("demo.toml", MODELS[format], **AS_STORED)
    bb.ablate("ablation.toml", "demo.toml", **AS_STORED)
    bb.sensitivity("stored-net", "demo.toml", **AS_STORED)
    bb.tune("demo.toml", "stored-net", trials=2, **AS_STORED)
    assert (weight_times(Path("runs")), trials()) == before
    assert list(trials().values()) == [2, 2]
    assert_stored_scores(bb.load_results("runs"), lambda _: ["run", "snr_db", "accuracy", "macro_f1"])


def test_stored_weights_score_as_they_did(format):
    stored = {run.id: run for run in read_results(["runs"]).runs if run.evaluations}
    for run in stored.values():
        path = Path(f"runs/records/{run.id}.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"evaluations": []}))
    before = weight_times(Path("runs"))
    frame = bb.run("demo.toml", MODELS[format], **AS_STORED)
    assert weight_times(Path("runs")) == before
    for row in frame.itertuples():
        (score,) = stored[row.run].with_scores([("white", row.snr_db)]).evaluations
        assert row.accuracy == pytest.approx(score.accuracy, abs=0.003)  # a window, on another processor


@pytest.mark.parametrize("format", [2], indirect=True)
def test_stored_probabilities_give_the_stored_scores():
    for run in read_results(["runs"]).runs:
        for score in run.evaluations:
            with np.load(Store("runs").predictions_path(run.id)) as stored:
                right = stored[predictions_key(score.noise, score.snr_db)].argmax(1) == stored["labels"]
            assert right.mean() == pytest.approx(score.accuracy, abs=0.003)  # a tie in float16


@pytest.mark.parametrize("format", [2], indirect=True)
def test_a_stored_bundle_reproduces():
    scores = bb.reproduce("bundle.zip", models="order-rule", workers=0, quiet=True)
    assert len(scores) and set(scores.verdict) <= {"identical", "close"}
