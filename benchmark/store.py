"""A folder of records: atomic writes, and reads that name whatever is damaged."""

import hashlib
import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from pydantic import ValidationError

from bearingbench.protocols.errors import UserError, unknown_name
from bearingbench.records import CostRecord, Record, RunRecord, StudyRecord

R = TypeVar("R", bound=Record)
FOLDERS: dict[type[Record], str] = {RunRecord: "records", CostRecord: "costs", StudyRecord: "studies"}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds its old content or all of the new."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


class DamagedRecord(UserError):
    """A record that cannot be read."""


def _read(kind: type[R], path: Path) -> R:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format",):
            raise DamagedRecord(f"{path} is from a newer bearingbench: upgrade to read it.") from None
        where = ".".join(map(str, first["loc"]))
        cause = f"{where}: {first['msg']}" if where else first["msg"]
        raise DamagedRecord(f"{path} is damaged ({cause}). Delete it, and its command redoes it.") from None


class Store:
    """The folder that `--out` names."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(os.path.expanduser(folder))  # noqa: PTH111  (pathlib's raises on "~name")

    def lock(self, name: str) -> FileLock:
        """A lock between commands, which the system frees if its holder dies."""
        return FileLock(self.folder / "locks" / f"{name}.lock")

    def path(self, kind: type[Record], record_id: str) -> Path:
        return self.folder / FOLDERS[kind] / f"{record_id}.json"

    def weights_path(self, run_id: str) -> Path:
        return self.path(RunRecord, run_id).with_suffix(".safetensors")

    def get(self, kind: type[R], record_id: str) -> R | None:
        path = self.path(kind, record_id)
        return _read(kind, path) if path.exists() else None

    def read_all(self, kind: type[R], damaged: list[str]) -> list[R]:
        """Every record of a kind. `damaged` gets a message for each that cannot be read."""
        records = []
        for path in sorted((self.folder / FOLDERS[kind]).glob("[!.]*.json")):
            try:
                records.append(_read(kind, path))
            except DamagedRecord as error:
                damaged.append(str(error))
        return records

    def require_writable(self) -> None:
        """Fail now rather than after the first training."""
        write_atomically(self.folder / "locks" / "writable", b"yes")

    def put(self, record: Record) -> None:
        write_atomically(self.path(type(record), record.id), record.model_dump_json().encode() + b"\n")

    def weights(self, run: RunRecord) -> bytes | None:
        """The run's safetensors, or none if they are absent or not the ones that it recorded."""
        path = self.weights_path(run.id)
        content = path.read_bytes() if path.exists() else b""
        return content if hashlib.sha256(content).hexdigest() == run.weights_sha256 else None

    def find_run(self, prefix: str) -> RunRecord:
        """The one run whose id starts with `prefix`."""
        paths = {path.stem: path for path in (self.folder / FOLDERS[RunRecord]).glob("*.json")}
        matches = sorted(run_id for run_id in paths if run_id.startswith(prefix))
        if not matches:
            raise UserError(f"No run {prefix!r} in {self.folder}. `bearingbench list runs` shows the ids.")
        if len(matches) > 1:
            raise unknown_name("run", prefix, matches)
        return _read(RunRecord, paths[matches[0]])


@dataclass
class Results:
    """All that some folders hold."""

    runs: list[RunRecord] = field(default_factory=list)
    costs: list[CostRecord] = field(default_factory=list)
    studies: list[StudyRecord] = field(default_factory=list)
    stores: dict[str, Store] = field(default_factory=dict)  # by run id: where its weights would be
    damaged: list[str] = field(default_factory=list)  # a message for each file that could not be read


def merge_runs(first: RunRecord, second: RunRecord) -> RunRecord:
    """One record for a run found twice. Evaluations are pooled only if they are of the same weights."""
    if first.status != "finished":
        return second
    if second.weights_sha256 != first.weights_sha256:
        return first
    known = {(each.noise, each.snr_db) for each in first.evaluations}
    added = tuple(each for each in second.evaluations if (each.noise, each.snr_db) not in known)
    return first.model_copy(update={"evaluations": first.evaluations + added})


def read_results(folders: Iterable[str | Path]) -> Results:
    """Read every record under `folders`. A record found twice counts once."""
    results = Results()
    runs: dict[str, RunRecord] = {}
    costs: dict[str, CostRecord] = {}
    studies: dict[str, StudyRecord] = {}

    for store in map(Store, folders):
        if not any((store.folder / name).is_dir() for name in FOLDERS.values()):
            raise UserError(f"No records in {store.folder}. Name the folder that `run` had as --out.")
        for run in store.read_all(RunRecord, results.damaged):
            runs[run.id] = merge_runs(runs[run.id], run) if run.id in runs else run
            if runs[run.id] is run:
                results.stores[run.id] = store
        costs = {cost.id: cost for cost in store.read_all(CostRecord, results.damaged)} | costs
        studies = {study.id: study for study in store.read_all(StudyRecord, results.damaged)} | studies
    results.runs, results.costs, results.studies = [*runs.values()], [*costs.values()], [*studies.values()]
    return results
