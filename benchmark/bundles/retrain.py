"""Train a bundle's runs again, in a folder of their own."""

import copy
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from bearingbench.base.errors import UserError
from bearingbench.base.files import write_atomically
from bearingbench.base.hashing import digest
from bearingbench.base.wording import count, one_line
from bearingbench.bundles.archive import Bundle
from bearingbench.bundles.data import checked_corpus, find_protocol
from bearingbench.bundles.noises import noises_at_hand
from bearingbench.bundles.plugins import Code, code_of, loaded, plugins_to_run, unpack_plugin
from bearingbench.bundles.verdicts import is_identical
from bearingbench.protocols.corpus import Corpus
from bearingbench.protocols.datasets.local import data_folder
from bearingbench.protocols.noise import NOISE_KINDS
from bearingbench.protocols.schema import Protocol, TestNoise
from bearingbench.protocols.splits.folds import with_validation
from bearingbench.records.schema import CurvePoint, RunRecord, StudyRecord
from bearingbench.records.store import Store
from bearingbench.running.plan import PlannedRun
from bearingbench.running.prepared import PreparedProtocol
from bearingbench.running.runner import Runner
from bearingbench.zoo.options import options_today

MARK = "reproduces.txt"  # holds the SHA-256 of the folder's bundle
CACHES = {
    "BEARINGBENCH_CACHE": "bearingbench",
    "NUMBA_CACHE_DIR": "numba",
    "TORCHINDUCTOR_CACHE_DIR": "torch",
    "TRITON_CACHE_DIR": "triton",
}


@dataclass(frozen=True)
class StopAfter:
    """Prunes a trial where its search did."""

    validations: int

    def __call__(self, curve: Sequence[CurvePoint]) -> bool:
        return len(curve) >= self.validations


def _claim(folder: Path, bundle: Bundle) -> None:
    mark = folder / MARK
    if mark.is_file() and mark.read_bytes().strip() == bundle.sha256.encode():
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} holds other work than this bundle's. Name a new folder with --out.")
    write_atomically(mark, f"{bundle.sha256}\n".encode())


@contextmanager
def _caches_in(folder: Path) -> Iterator[None]:
    earlier = {name: os.environ.get(name) for name in CACHES}
    os.environ.update({name: str(folder / "cache" / own) for name, own in CACHES.items()})
    try:
        yield
    finally:
        for name, value in earlier.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _protocol_key(run: RunRecord) -> str:
    return digest(run.protocol, run.spec.setting.fingerprint, run.spec.facts)


def _prepared(protocol: Protocol, corpus: Corpus, runs: Sequence[RunRecord]) -> PreparedProtocol:
    """With the noises that are registered now. It names no noise that its runs can do without."""
    noises = {**corpus.noises, **noises_at_hand(runs, None, of_files=False)}
    unneeded: dict[str, Any] = {"test_noise": TestNoise(), "train_noise": protocol.train_noise.effective()}
    changes = {
        key: own
        for key, own in unneeded.items()
        if getattr(protocol, key).kind not in {*NOISE_KINDS, *noises}
    }
    return PreparedProtocol(protocol.model_copy(update=changes), replace(corpus, noises=noises))


def _planned(runner: Runner, prepared: PreparedProtocol, runs: Sequence[RunRecord]) -> list[PlannedRun]:
    """Runs of one model and options, each as recorded but for the versions of today's code and data."""
    first = runs[0].spec
    if first.trial:
        prepared = copy.copy(prepared)
        prepared.folds = [with_validation(prepared.corpus, fold) for fold in prepared.folds]
    options = options_today(first.model, first.model_version, first.options)
    template = runner.plan(prepared, first.model, options, first.method, seeds=[0])[0]
    today = {name: getattr(template.job.spec, name) for name in ("setting", "facts", "method_version")}
    today["options"] = options
    if first.model_version != template.job.model.format_1_version:
        today["model_version"] = template.job.spec.model_version
    planned = []
    for run in runs:
        spec = run.spec.model_copy(update=today)
        if not 0 <= spec.fold < len(prepared.folds):
            raise UserError(f"Run {run.id} is of fold {spec.fold}, which its protocol does not have.")
        levels = [(own.noise, own.snr_db) for own in run.evaluations + run.validation_scores]
        job = replace(
            template.job,
            spec=spec,
            fold=prepared.folds[spec.fold],
            noise_levels=tuple(
                level for level in levels if "@" not in level[0] or level[0] in template.job.noises
            ),
            pruner=StopAfter(len(run.training.curve)) if run.training and run.training.pruned else None,
        )
        planned.append(replace(template, id=spec.digest(), job=job, entered=run.entered))
    return planned


def _retrain(
    runner: Runner, runs: Sequence[RunRecord], protocols: Mapping[str, PreparedProtocol]
) -> dict[str, RunRecord]:
    pairs: list[tuple[RunRecord, PlannedRun]] = []
    for own in map_reduce(runs, lambda run: (_protocol_key(run), run.spec.configuration())).values():
        pairs += zip(own, _planned(runner, protocols[_protocol_key(own[0])], own), strict=True)
    for model in sorted({run.spec.model for run, planned in pairs if planned.id != run.id}):
        message = f"Runs of {one_line(model)} get new ids: a version or a path is not as it was recorded."
        warnings.warn(message, stacklevel=1)
    pairs = [(run, replace(own, tuning=tuning)) for run, own in pairs for tuning in run.tunings or [None]]
    records = runner.complete([planned for _, planned in pairs])
    return {run.id: record for (run, _), record in zip(pairs, records, strict=True)}


def _load_order(codes: Sequence[Code], entries: Mapping[Code, list[Path]]) -> list[Path]:
    """A model and a method from one file each have a copy of it, and the older may lack the other."""
    files = [path for code in codes for path in entries.get(code, ())]
    with loaded(files):
        return files if all(code.is_registered for code in codes) else files[::-1]


def _keep_study(study: StudyRecord, bundle: Bundle, new: Mapping[str, RunRecord], store: Store) -> None:
    """A search's record holds scores, so it is true of the new runs only if they are identical."""
    ids = {run_id for variant in study.variants for run_id in variant.runs}
    runs = [run for run in bundle.runs if run.id in ids and run.status == "finished"]
    if all(run.id in new and (study.kind == "ablation" or is_identical(run, new[run.id])) for run in runs):
        variants = tuple(
            variant.model_copy(
                update={"runs": tuple(new[own].id if own in new else own for own in variant.runs)}
            )
            for variant in study.variants
        )
        store.put(study.model_copy(update={"variants": variants}))


def retrain(
    bundle: Bundle,
    runs: Sequence[RunRecord],
    folder: Path,
    data_dir: Path | None,
    allow_plugins: bool,
    settings: Any,
) -> dict[str, RunRecord]:
    """The new record of each of `runs`, by its bundled id. `settings` are for the runner."""
    plugins = plugins_to_run(bundle, sorted({code for run in runs for code in code_of(run)}), allow_plugins)
    settings = {**settings, "runs": folder, "track": False}
    console = Runner(settings | {"device": settings["device"] or "auto"}).console  # which checks them
    _claim(folder, bundle)
    # These three look in the user's own cache.
    datasets = data_folder(data_dir)
    firsts = {_protocol_key(run): run for run in runs}
    found = {key: find_protocol(run, bundle, data_dir, folder) for key, run in firsts.items()}
    noises = {
        key: noises_at_hand(own, data_dir, of_files=True)
        for key, own in map_reduce(runs, _protocol_key).items()
    }
    new: dict[str, RunRecord] = {}
    with _caches_in(folder):
        corpora = {
            key: replace(checked_corpus(run, found[key], bundle, datasets), noises=noises[key])
            for key, run in firsts.items()
        }
        entries = {
            code: unpack_plugin(own, bundle, folder / "bundled", datasets) for code, own in plugins.items()
        }
        console.print(f"The data is the bundle's. Retraining {count(len(runs), 'run')} in {folder}.")

        def needs(run: RunRecord) -> tuple[tuple[Code, ...], int, str]:
            used = run.environment
            return (
                code_of(run),
                used.threads if used else 1,
                "auto" if used and used.device != "cpu" else "cpu",
            )

        for (codes, threads, device), own in sorted(map_reduce(runs, needs).items()):
            options = settings | {"threads": threads, "device": settings["device"] or device}
            with loaded(_load_order(codes, entries)), Runner(options) as runner:
                protocols = {
                    key: _prepared(found[key], corpora[key], alike)
                    for key, alike in map_reduce(own, _protocol_key).items()
                }
                new |= _retrain(runner, own, protocols)
    for study in bundle.studies:
        _keep_study(study, bundle, new, Store(folder))
    return new
