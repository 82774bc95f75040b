"""A folder of records: atomic writes, and reads that name whatever is damaged."""

import hashlib
import io
import time
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock
from more_itertools import map_reduce
from pydantic import ValidationError

from bearingbench.base.errors import UserError, unknown_name
from bearingbench.base.files import DEFAULT_RUNS, PARTIAL_FILES, user_path, write_atomically
from bearingbench.base.hashing import digest
from bearingbench.protocols.schema import CLEAN
from bearingbench.records.metrics import of_confusion
from bearingbench.records.schema import FORMAT, CostRecord, Evaluation, Record, RunRecord, StudyRecord

R = TypeVar("R", bound=Record)
FOLDERS: dict[type[Record], str] = {RunRecord: "records", CostRecord: "costs", StudyRecord: "studies"}
ABANDONED_SECONDS = 60  # a partial file that is older was left by a killed command


def now(timespec: str = "seconds") -> str:
    return datetime.now(UTC).isoformat(timespec=timespec)


class DamagedRecord(UserError):
    """A record that cannot be read."""


def no_records(folder: Path) -> UserError:
    return UserError(f"No records in {folder}/. `bearingbench run` makes some; --runs names another folder.")


def _rescored(score: Evaluation) -> Evaluation:
    if all(map(any, score.confusion)):
        return score
    scores = of_confusion(np.array(score.confusion))
    return score.model_copy(update={name: scores[name] for name in ("precision", "recall", "macro_f1")})


def _upgraded(record: R) -> R:
    """Format 1 took macro averages over classes without test windows too, once one was predicted."""
    if record.format > 1 or not isinstance(record, RunRecord):
        return record
    fields = ("evaluations", "validation_scores")
    return record.model_copy(update={name: tuple(map(_rescored, getattr(record, name))) for name in fields})


def _read(kind: type[R], path: Path) -> R:
    try:
        return _upgraded(kind.model_validate_json(path.read_bytes()))
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format",):
            raise DamagedRecord(f"{path} is from a newer bearingbench: upgrade to read it.") from None
        where = ".".join(map(str, first["loc"]))
        cause = f"{where}: {first['msg']}" if where else first["msg"]
        raise DamagedRecord(f"{path} is damaged ({cause}). Delete it, and its command redoes it.") from None


def predictions_key(noise: str, snr_db: float) -> str:
    """The name of one noise level's probabilities in a run's predictions: `white clean` or `white -6`."""
    return f"{noise} {'clean' if snr_db == CLEAN else f'{snr_db:.12g}'}"


class Store:
    """The folder that `--runs` names."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = user_path(folder)

    def lock(self, name: str) -> FileLock:
        """A lock between commands, which the system frees if its holder dies."""
        return FileLock(self.folder / "locks" / f"{name}.lock")

    def path(self, kind: type[Record], record_id: str) -> Path:
        return self.folder / FOLDERS[kind] / f"{record_id}.json"

    def weights_path(self, run_id: str) -> Path:
        return self.path(RunRecord, run_id).with_suffix(".safetensors")

    def predictions_path(self, run_id: str) -> Path:
        return self.folder / "predictions" / f"{run_id}.npz"

    def put_predictions(self, run_id: str, arrays: Mapping[str, np.ndarray], keep: bool = True) -> None:
        """With `keep`, those of other noise levels stay. A damaged file is replaced."""
        path, content, kept = self.predictions_path(run_id), io.BytesIO(), {}
        if keep:
            with suppress(OSError, ValueError, EOFError, BadZipFile, zlib.error), np.load(path) as earlier:
                kept = dict(earlier)
        np.savez_compressed(content, allow_pickle=False, **kept | dict(arrays))
        write_atomically(path, content.getvalue())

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
        """Fail now rather than after the first training, and clear what a killed command left."""
        write_atomically(self.folder / "locks" / "writable", b"yes")
        for partial in (*self.folder.glob(PARTIAL_FILES), *self.folder.glob(f"*/{PARTIAL_FILES}")):
            with suppress(OSError):  # its writer has just moved it
                if time.time() - partial.stat().st_mtime > ABANDONED_SECONDS:
                    partial.unlink()

    def put(self, record: Record) -> None:
        text = record.model_copy(update={"format": FORMAT}).model_dump_json()
        write_atomically(self.path(type(record), record.id), text.encode() + b"\n")

    def put_cost(self, cost_key: str, **fields: Any) -> None:
        """A network's earlier costs stay, since other networks were timed beside them."""
        cost_id = digest(cost_key, fields["hardware"], fields["timing_pass"])
        self.put(CostRecord(id=cost_id, created=now(), cost_key=cost_key, **fields))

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
    damaged: list[str] = field(default_factory=list)  # a message for each file that is left out


def merge_runs(first: RunRecord, second: RunRecord) -> RunRecord:
    """One record for a run found twice. Evaluations are pooled only if they are of the same weights."""
    kept = first if first.status == "finished" else second
    if kept is first and second.weights_sha256 == first.weights_sha256:
        known = {(score.noise, score.snr_db) for score in first.evaluations}
        added = tuple(score for score in second.evaluations if (score.noise, score.snr_db) not in known)
        kept = first.model_copy(update={"evaluations": first.evaluations + added})
    return kept.marked(first.entered or second.entered, first.tunings + second.tunings)


def _preference(run: RunRecord) -> tuple[bool, int, str, str]:
    """Finished, with the most scores, then the oldest. Neither the folders' order nor a score counts."""
    return run.status != "finished", -len(run.evaluations), run.created, run.weights_sha256 or ""


def _add_run(copies: list[tuple[RunRecord, Store]], results: Results) -> None:
    """Add one record for all copies of a run, and name those that have other weights."""
    copies.sort(key=lambda copy: _preference(copy[0]))
    trainings = map_reduce((run for run, _ in copies), lambda run: run.weights_sha256)
    kept = reduce(
        merge_runs, sorted((reduce(merge_runs, runs) for runs in trainings.values()), key=_preference)
    )
    alike = [store for run, store in copies if run.weights_sha256 == kept.weights_sha256]
    results.runs.append(kept)
    results.stores[kept.id] = min(alike, key=lambda store: not store.weights_path(kept.id).exists())
    results.damaged += [
        f"{store.path(RunRecord, run.id)} has other weights than the same run in {alike[0].folder}."
        for run, store in copies
        if run.status == "finished" and store not in alike
    ]


def read_results(folders: Iterable[str | Path]) -> Results:
    """Read every record under `folders`, in any order. A record found twice counts once."""
    results = Results()
    runs: list[tuple[RunRecord, Store]] = []
    for store in map(Store, folders):
        if not any((store.folder / name).is_dir() for name in FOLDERS.values()):
            raise no_records(store.folder)
        runs += [(run, store) for run in store.read_all(RunRecord, results.damaged)]
        results.costs += store.read_all(CostRecord, results.damaged)
        results.studies += store.read_all(StudyRecord, results.damaged)
    for _, copies in sorted(map_reduce(runs, lambda copy: copy[0].id).items()):
        _add_run(copies, results)
    oldest_first = sorted(results.costs, key=lambda cost: (cost.id, cost.created, cost.latency_ms))
    results.costs = [*{cost.id: cost for cost in oldest_first}.values()]
    failed = {run.id for run in results.runs if run.status == "failed"}
    studies: dict[str, StudyRecord] = {}
    for study in sorted(results.studies, key=lambda study: (study.id, study.created)):
        studies[study.id] = studies.get(study.id, study).joined(study, failed.__contains__)
    results.studies = [*studies.values()]
    return results


def read(folders: Sequence[str | Path]) -> Results:
    """Read the folders, or `runs`, with a warning for each damaged record."""
    results = read_results(folders or [DEFAULT_RUNS])
    for message in results.damaged:
        warnings.warn(f"{message} It is left out.", stacklevel=3)
    return results
