"""MLflow's pages show the runs, and a store that is down or busy holds up no training."""

import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlparse
from urllib.request import url2pathname

import made_records as made
import pytest
from commands import COMMAND
from small_runs import run_inline, tracked_runs
from sqlalchemy import make_url

from bearingbench.protocols.schema import CLEAN
from bearingbench.records.store import Results, Store
from bearingbench.running.request import plan_leaderboard
from bearingbench.running.runner import Runner
from bearingbench.tracking.follower import Follower
from bearingbench.tracking.mlflow import EXPERIMENT, ID_TAG, IMPATIENCE, Tracker
from bearingbench.tracking.sqlite import empty_database, sqlite_uri


def test_a_silent_server_is_asked_once(manifest, tiny_plugin, out, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.getsockname()[1]}")
        with pytest.warns(UserWarning, match="MLflow was not updated"):
            assert list(run_inline(manifest, out, snr=0, track=True).status) == ["finished"]
        server.setblocking(False)
        server.accept()[0].close()
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_database_that_cannot_be_opened_is_not_tried_again(tmp_path, monkeypatch):
    from mlflow.store.db import utils

    monkeypatch.setattr(utils.time, "sleep", lambda seconds: pytest.fail("MLflow waits to try again"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_uri(tmp_path))
    with pytest.warns(UserWarning, match="unable to open database"):
        Tracker(Store(made.saved(Results([made.run("net", {0.0: 0.9})]), tmp_path))).catch_up()
    assert not IMPATIENCE.keys() & os.environ.keys()


def test_a_run_is_tracked_while_its_command_goes_on_and_a_lost_tracker_is_made_up_for(
    manifest, tiny_plugin, out
):
    options = {"budget": "smoke", "window": 128, "workers": 0, "device": "cpu", "snr": 0, "seeds": 2}
    with Runner(options | {"runs": out}) as runner:
        first, second = plan_leaderboard(runner, [manifest], "tiny")
        with runner.store.lock("mlflow"):  # as in another command's update, which no run waits for
            runner.complete([first])
        while not any(out.glob("tracked/*.json")):
            assert runner._follower._process.poll() is None
            time.sleep(0.05)
        assert [run.data.tags[ID_TAG] for run in tracked_runs(out)] == [first.id]
        runner._follower._process.kill()
        runner.complete([second])
    assert len(tracked_runs(out)) == 2


def test_a_tracker_ends_with_its_killed_command(tmp_path):
    process = Follower(Store(tmp_path))._process
    with process:  # closes its input, as the command's death would, and waits
        pass
    assert process.returncode == 1


def test_the_empty_database_is_made_once_unless_its_copy_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("BEARINGBENCH_CACHE", str(tmp_path))
    library, made_for = SimpleNamespace(__name__="library", __version__="1"), []

    def create_tables(uri):
        made_for.append(library.__version__)
        Path(make_url(uri).database).write_bytes(b"tables")

    assert [empty_database(library, create_tables) for _ in range(2)] == [b"tables"] * 2
    (copy,) = tmp_path.glob("databases/*")
    whole = copy.read_bytes()
    for damaged in (b"", whole[:-3], whole[:12] + b"?" + whole[13:]):
        copy.write_bytes(damaged)
        assert empty_database(library, create_tables) == b"tables"
    library.__version__ = "2"
    empty_database(library, create_tables)
    assert made_for == ["1"] * 4 + ["2"]


def test_ui_serves_the_runs_until_ctrl_c(manifest, tiny_plugin, out):
    from mlflow import MlflowClient  # after the package has turned its telemetry off

    run_inline(manifest, out, snr=0)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*COMMAND, "ui", "--out", out, "--port", str(port)]
    ui = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        assert any("Uvicorn running" in line for line in ui.stderr)
        client = MlflowClient(f"http://127.0.0.1:{port}")
        (run,) = client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])
        assert run.data.params["model"] == "tiny"
    finally:
        os.killpg(ui.pid, signal.SIGINT)  # as a terminal does
    assert "Traceback" not in ui.communicate(timeout=60)[1]
    assert ui.returncode == 0


def test_tracking_outlives_a_damaged_ledger_and_a_deleted_experiment(manifest, tiny_plugin, out):
    from mlflow import MlflowClient

    run_inline(manifest, out, snr=0)
    Tracker(Store(out)).catch_up()
    client = MlflowClient(sqlite_uri(out / "mlflow.db"))
    client.delete_experiment(client.get_experiment_by_name(EXPERIMENT).experiment_id)
    next(out.glob("tracked/*.json")).write_text('{"cut')
    run_inline(manifest, out, snr=0, seeds=2)
    Tracker(Store(out)).catch_up()
    assert sorted(run.data.params["seed"] for run in tracked_runs(out)) == ["0", "1"]


def tracked(records, folder):
    """By the record's id."""
    Tracker(Store(made.saved(records, folder))).catch_up()
    return {run.data.tags[ID_TAG]: run for run in tracked_runs(folder)}


def test_a_run_has_its_times_name_dataset_curve_and_files_even_after_a_move(tmp_path):
    from mlflow import MlflowClient

    scores, classes = {CLEAN: 1.0, 0.0: 0.9, -2.5: 0.8, -6.0: 0.7}, {"classes": ("<b>", "inner")}
    times = {"started": "2026-01-01T00:00:00.250+00:00", "ended": "2026-01-01T00:01:00.750+00:00"}
    new = made.run("net", scores, data=classes, method="mixup").model_copy(update=times)
    older, failed = made.run("net", scores), made.run("net", error="diverged", learning_rate=1)
    first = tracked(Results([new, older, failed]), tmp_path / "it's here")
    assert [first[run.id].info.end_time - first[run.id].info.start_time for run in (new, older)] == [
        60_500,
        10_000,
    ]
    assert first[new.id].info.start_time == 1_767_225_600_250
    assert len({run.info.run_name for run in first.values()}) == 3
    assert first[new.id].inputs.dataset_inputs[0].dataset.name == "rig"

    moved = (tmp_path / "it's here").rename(tmp_path / "moved")
    Tracker(Store(moved)).catch_up()
    client = MlflowClient(sqlite_uri(moved / "mlflow.db"))
    (run,) = client.search_runs([first[new.id].info.experiment_id], "params.method = 'mixup'")
    curve = client.get_metric_history(run.info.run_id, "by_snr/accuracy")
    assert sorted((point.step, point.value) for point in curve) == [(-6, 0.7), (0, 0.9)]
    assert run.data.metrics["accuracy/-2.5dB"] == 0.8
    files = Path(url2pathname(urlparse(run.info.artifact_uri).path))
    assert (files / "record.json").read_text() == new.model_dump_json()
    assert re.search(r"<th>&lt;b&gt;<td [^>]*>210<td [^>]*>90<", (files / "confusion.html").read_text())

    retried = made.run("net", scores, learning_rate=1).model_copy(update=times)
    again = tracked(Results([retried]), moved)[failed.id]
    assert (again.info.run_id, again.info.status) == (first[failed.id].info.run_id, "FINISHED")
    assert again.info.start_time == first[new.id].info.start_time and "error" not in again.data.tags


def test_a_later_study_and_cost_reach_a_run_without_its_record_being_sent_again(tmp_path):
    record, cost = made.run("net", {0.0: 0.9}), made.cost(latency_ms=2.0)
    tracked(Results([record], [cost]), tmp_path)
    faster = cost.model_copy(
        update={"id": "later", "created": "2030-01-01T00:00:00+00:00", "latency_ms": 1.0}
    )
    study = made.study("parts", "ablation", [made.variant("full", [record])])
    (file,) = tmp_path.glob("artifacts/*/artifacts/record.json")
    written = file.stat().st_mtime_ns
    runs = tracked(Results(costs=[faster], studies=[study]), tmp_path)
    data = runs[record.id].data
    assert (data.metrics["latency_ms"], data.metrics["accuracy/0dB"]) == (1.0, 0.9)
    assert (data.tags["mlflow.parentRunId"], data.tags["study"]) == (runs[study.id].info.run_id, "parts")
    assert file.stat().st_mtime_ns == written


def test_what_an_earlier_release_tracked_catches_up_in_place(tmp_path):
    from mlflow import MlflowClient

    record, moment = made.run("net", {0.0: 0.9}), 1_767_225_600_000
    client = MlflowClient(sqlite_uri(tmp_path / "mlflow.db"))
    experiment = client.create_experiment(EXPERIMENT, (tmp_path / "elsewhere").as_uri())
    earlier = client.create_run(
        experiment, moment, {ID_TAG: record.id, "note": "mine"}, "rig-time net seed 0"
    )
    client.log_metric(earlier.info.run_id, "accuracy/0dB", 0.9, moment)
    client.set_terminated(earlier.info.run_id, "FINISHED", moment)
    run = tracked(Results([record]), tmp_path)[record.id]
    assert len(tracked_runs(tmp_path)) == len(client.get_metric_history(run.info.run_id, "accuracy/0dB")) == 1
    assert (run.info.start_time, run.info.end_time) == (moment - 10_000, moment)
    assert (run.info.run_name, run.data.tags["note"]) == (f"net rig-time seed 0 {record.id[:8]}", "mine")
    assert Tracker(Store(tmp_path)).runs_page().startswith(f"/#/experiments/{experiment}/runs")
    assert len(list(tmp_path.glob("artifacts/*/artifacts/*"))) == 2
