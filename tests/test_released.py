"""What an earlier release stored opens whole, with the same scores and diagnoses."""

import json
import shutil
from pathlib import Path

import optuna
import pandas as pd
import pytest
from small_runs import weight_times

import bearingbench as bb
from bearingbench.records.store import read_results
from bearingbench.tracking.sqlite import sqlite_uri

STORED = Path(__file__).parent / "released" / "format-1"
DIAGNOSES = json.loads((STORED / "diagnoses.json").read_text())
AS_STORED = {
    **{"budget": 3200, "seeds": 1, "snr": "clean,0", "precision": "fp32", "plugins": "stored_net.py"},
    **{"device": "cpu", "workers": 0, "threads": 1, "track": False, "quiet": True},
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    # The upgrade step of CHANGELOG.md, by which a command finds runs of the earlier default recipe.
    Path("demo.toml").write_text('extends = "demo"\nrecipe.selection = "macro-f1"')


def assert_stored_scores(frame, columns):
    stored = pd.read_csv(STORED / "results.csv", dtype={"model_version": str, "run": str, "setting": str})
    pd.testing.assert_frame_equal(frame[columns(stored)], stored[columns(stored)], check_dtype=False)


def test_every_record_opens_with_every_field():
    results = read_results(["runs"])
    assert (len(results.runs), len(results.costs), len(results.studies), results.damaged) == (7, 3, 3, [])
    for record in (*results.runs, *results.costs, *results.studies):
        (path,) = Path("runs").glob(f"*/{record.id}.json")
        assert json.loads(record.model_dump_json()) == json.loads(path.read_text())
    assert_stored_scores(bb.load_results("runs"), lambda stored: stored.columns.drop("error"))


def test_tables_show_the_runs_and_the_studies():
    text = bb.tables("runs", kind="leaderboard,cost,studies", format="markdown")
    assert all(part in text for part in ("98.7", "86.1", "stored-net (tuned)", "half as wide", "width=4"))


@pytest.mark.parametrize("model", DIAGNOSES)
def test_weights_and_onnx_files_diagnose_as_they_did(model):
    report = bb.diagnose(model, sorted(Path().glob("*.npy")), sample_rate=12_000, plugins="stored_net.py")
    assert [diagnosis.votes for diagnosis in report.recordings] == DIAGNOSES[model]


def test_the_same_commands_train_nothing_and_add_no_trial():
    def trials():
        storage = sqlite_uri(Path("runs/optuna.db"))
        return {study.study_name: study.n_trials for study in optuna.get_all_study_summaries(storage)}

    before = weight_times(Path("runs")), trials()
    bb.run("demo.toml", "wdcnn,stored-net", **AS_STORED)
    bb.ablate("ablation.toml", "demo.toml", **AS_STORED)
    bb.sensitivity("stored-net", "demo.toml", **AS_STORED)
    bb.tune("demo.toml", "stored-net", trials=2, **AS_STORED)
    assert (weight_times(Path("runs")), trials()) == before
    assert list(trials().values()) == [2, 2]
    assert_stored_scores(bb.load_results("runs"), lambda _: ["run", "snr_db", "accuracy", "macro_f1"])


def test_stored_weights_score_as_they_did():
    stored = {run.id: run for run in read_results(["runs"]).runs if run.evaluations}
    for run in stored.values():
        path = Path(f"runs/records/{run.id}.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"evaluations": []}))
    before = weight_times(Path("runs"))
    frame = bb.run("demo.toml", "wdcnn,stored-net", **AS_STORED)
    assert weight_times(Path("runs")) == before
    for row in frame.itertuples():
        (score,) = (score for score in stored[row.run].evaluations if score.snr_db == row.snr_db)
        assert row.accuracy == pytest.approx(score.accuracy, abs=0.003)  # a window, on another processor
