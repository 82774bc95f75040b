"""A tracking store that is down or busy holds up no training."""

import os
import socket

import pytest
from small_runs import run_inline

from bearingbench.sqlite import sqlite_uri
from bearingbench.store import Store
from bearingbench.tracking.tracker import IMPATIENCE, Tracker


def test_a_silent_server_is_asked_once(manifest, tiny_plugin, out, monkeypatch):
    monkeypatch.setitem(IMPATIENCE, "MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.getsockname()[1]}")
        with pytest.warns(UserWarning, match="MLflow was not updated"):
            assert list(run_inline(manifest, out, snr=0, track=True).status) == ["finished"]
        server.setblocking(False)
        server.accept()[0].close()
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not IMPATIENCE.keys() & os.environ.keys()


def test_a_database_that_cannot_be_opened_is_not_tried_again(tmp_path, monkeypatch):
    from mlflow.store.db import utils

    monkeypatch.setattr(utils.time, "sleep", lambda seconds: pytest.fail("MLflow waits to try again"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_uri(tmp_path))
    with pytest.warns(UserWarning, match="unable to open database"):
        Tracker(Store(tmp_path)).keep_up()


def test_training_does_not_wait_for_another_commands_update(tmp_path):
    tracker = Tracker(Store(tmp_path))
    with Store(tmp_path).lock("mlflow"):
        tracker.keep_up()
    assert tracker.enabled and not tracker.database.exists()
