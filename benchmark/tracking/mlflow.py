"""Copy records to MLflow, each once. The records stay the source of truth, so a failure loses nothing."""

import json
import logging
import os
import sqlite3
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property
from typing import Any

from bearingbench.base.files import write_atomically
from bearingbench.base.hashing import digest
from bearingbench.records.store import Store
from bearingbench.tracking.mlflow_artifacts import artifacts
from bearingbench.tracking.mlflow_runs import MlflowRun, milliseconds, mlflow_runs
from bearingbench.tracking.sqlite import empty_database, sqlite_uri

EXPERIMENT = "bearingbench"
ID_TAG = "bearingbench.id"
# MLflow's defaults stall for minutes, and a request that is sent twice can make a run twice.
IMPATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}
COSTS = {"params", "macs", "flops", "latency_ms", "onnx_latency_ms"}
LONGEST_VALUE = 5000  # MLflow refuses longer parameters and tags


@contextmanager
def _impatiently() -> Iterator[None]:
    """Only for our own requests: the user's script may use MLflow too."""
    from mlflow.store.db import utils

    unset = {name: value for name, value in IMPATIENCE.items() if name not in os.environ}
    os.environ.update(unset)
    connection_tries, utils.MAX_RETRY_COUNT = utils.MAX_RETRY_COUNT, 1  # no variable sets it
    try:
        yield
    finally:
        utils.MAX_RETRY_COUNT = connection_tries
        for name in unset:
            del os.environ[name]


def _create_tables(uri: str) -> None:
    """Not through a client, whose default experiment would name this command's working folder."""
    from mlflow.store.db import utils

    engine = utils.create_sqlalchemy_engine(uri)
    utils._initialize_tables(engine)
    engine.dispose()


class Tracker:
    """Writes to `MLFLOW_TRACKING_URI`, or else to SQLite in the store."""

    def __init__(self, store: Store) -> None:
        self.store, self._has_failed = store, False
        self.database = store.folder / "mlflow.db"
        self._server = os.environ.get("MLFLOW_TRACKING_URI") or None
        # What has been sent, so that a command with nothing new need not import MLflow.
        self._ledger = store.folder / "tracked" / f"{digest(self._server)}.json"
        self._artifacts = (store.folder / "artifacts").resolve().as_uri()

    def catch_up(self) -> None:
        """Send what MLflow lacks. After a failure it warns, and leaves the rest to the next command."""
        if self._has_failed or not self.store.folder.is_dir():
            return
        try:
            with self.store.lock("mlflow"):
                sent, copies = self._sent(), mlflow_runs(self.store)
                states = {copy.record.id: copy.state for copy in copies}
                if not self._server and self.database.exists():
                    self._follow_folder()
                if states != sent:
                    news = [copy for copy in copies if sent.get(copy.record.id) != states[copy.record.id]]
                    with _impatiently():
                        self._send(news, sent)
                    write_atomically(self._ledger, json.dumps(states).encode())
        except Exception as error:
            self._has_failed = True
            if self._server or not self.database.exists():
                advice = "the next command tries again"
            else:
                advice = f"if this goes on, delete {self.database} and the next command rebuilds it"
            warnings.warn(f"MLflow was not updated ({error}). The records are whole; {advice}.", stacklevel=1)

    def runs_page(self) -> str:
        """Its address within MLflow's pages, which otherwise open at empty ones for language models."""
        with suppress(sqlite3.Error), self._own_database() as database:
            for (number,) in database.execute(
                "SELECT experiment_id FROM experiments WHERE name = ?", [EXPERIMENT]
            ):
                return f"/#/experiments/{number}/runs?workflowType=machine_learning"
        return ""

    def _sent(self) -> dict[str, list[str]]:
        """Nothing, if the ledger is lost or damaged: sending a record again is harmless."""
        with suppress(OSError, ValueError, TypeError):
            if self._server or self.database.exists():
                return {
                    key: list(state) for key, state in dict(json.loads(self._ledger.read_bytes())).items()
                }
        return {}

    @contextmanager
    def _own_database(self) -> Iterator[sqlite3.Connection]:
        """Without MLflow, which loads slowly and can change neither a start time nor the artifacts' place."""
        with closing(sqlite3.connect(self.database)) as connection, connection:
            yield connection

    def _follow_folder(self) -> None:
        """MLflow stores absolute paths, which a moved or copied folder has left behind."""
        names = {"name": EXPERIMENT, "place": self._artifacts}
        with self._own_database() as database:
            stale = "FROM experiments WHERE name = :name AND artifact_location != :place"
            if database.execute(f"SELECT 1 {stale}", names).fetchone():
                database.execute(
                    "UPDATE runs SET artifact_uri = :place || '/' || run_uuid || '/artifacts' "
                    f"WHERE experiment_id IN (SELECT experiment_id {stale})",
                    names,
                )
                database.execute(
                    "UPDATE experiments SET artifact_location = :place WHERE name = :name", names
                )

    @cached_property
    def _client(self) -> Any:
        import mlflow

        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.WARNING)
        if self._server:
            return mlflow.MlflowClient(self._server)
        if not self.database.exists():
            self._ledger.unlink(missing_ok=True)
            write_atomically(self.database, empty_database(mlflow, _create_tables))
        return mlflow.MlflowClient(sqlite_uri(self.database))

    @cached_property
    def _experiment(self) -> str:
        if existing := self._client.get_experiment_by_name(EXPERIMENT):
            if existing.lifecycle_stage != "active":  # MLflow keeps its name taken, and refuses its runs
                self._client.restore_experiment(existing.experiment_id)
            return existing.experiment_id
        return self._client.create_experiment(EXPERIMENT, None if self._server else self._artifacts)

    def _find(self, record_id: str | None) -> Any:
        from mlflow.entities import ViewType

        query = f"tags.`{ID_TAG}` = '{record_id}'"
        found = self._client.search_runs([self._experiment], query, ViewType.ALL, 1) if record_id else []
        return found[0].info if found else None

    def _send(self, copies: Sequence[MlflowRun], sent: Mapping[str, list[str]]) -> None:
        client, experiment, files = self._client, self._experiment, []
        find_study = cache(self._find)
        for copy in copies:
            found = self._find(copy.record.id)
            run = (
                found or client.create_run(experiment, copy.started, {ID_TAG: copy.record.id}, copy.name).info
            )
            if run.lifecycle_stage != "active":  # the user deleted it
                continue
            has_record = bool(found) and sent.get(copy.record.id, [])[:1] == copy.state[:1]
            self._log_values(copy, run, find_study(copy.parent), has_record)
            if not has_record:
                self._log_outcome(copy, run)
                files.append((run.run_id, copy.record))
        try:
            for run_id, record in files:
                for name, text in artifacts(record).items():
                    client.log_text(run_id, text, name)
        except Exception as error:  # a server may keep them where only its other users can write
            warnings.warn(f"MLflow has the scores, but took no artifacts ({error}).", stacklevel=1)

    def _log_values(self, copy: MlflowRun, run: Any, study: Any, has_record: bool) -> None:
        """A run that has its own record's values already gets only its tags and costs."""
        from mlflow.entities import Metric, Param, RunTag

        moment = milliseconds(copy.record.created)
        points, params = ([], {}) if has_record else (copy.metrics, copy.params)
        metrics = [Metric(name, value, moment, step) for name, value, step in points]
        if copy.cost:
            measured = max(moment, milliseconds(copy.cost.created))  # MLflow shows a metric's latest value
            costs = copy.cost.model_dump(include=COSTS, exclude_none=True)
            metrics += [Metric(name, value, measured, 0) for name, value in costs.items()]
        tags = copy.tags | {"mlflow.runName": copy.name}
        tags |= {"mlflow.parentRunId": study.run_id} if study else {}
        self._client.log_batch(
            run.run_id,
            metrics=metrics,
            params=[Param(name, str(value)[:LONGEST_VALUE]) for name, value in params.items()],
            tags=[RunTag(name, value[:LONGEST_VALUE]) for name, value in tags.items()],
        )

    def _log_outcome(self, copy: MlflowRun, run: Any) -> None:
        from mlflow.entities import Dataset, DatasetInput
        from mlflow.exceptions import MlflowException

        client = self._client
        if run.status == "FAILED" and copy.status != "FAILED":
            with suppress(MlflowException):  # an update that was cut short has deleted it
                client.delete_tag(run.run_id, "error")
        if copy.dataset:
            client.log_inputs(run.run_id, [DatasetInput(Dataset(**copy.dataset))])
        started = run.start_time  # on a server it stays as first sent, and only the duration can be right
        if started != copy.started and not self._server:
            started = copy.started
            with self._own_database() as database:
                database.execute("UPDATE runs SET start_time = ? WHERE run_uuid = ?", (started, run.run_id))
        client.set_terminated(run.run_id, copy.status, started + copy.ended - copy.started)
