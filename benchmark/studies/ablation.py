"""An ablation: the full model and its variants, on the same seeds, folds and test noise."""

from collections.abc import Set
from pathlib import Path

from bearingbench.base.errors import UserError
from bearingbench.base.hashing import digest
from bearingbench.records.schema import StudyRecord, Variant
from bearingbench.records.store import Results, now
from bearingbench.running.data import protocol_of
from bearingbench.running.prepared import PreparedProtocol
from bearingbench.running.request import require_used
from bearingbench.running.runner import Runner
from bearingbench.studies.record import described, keep
from bearingbench.studies.registry import load_study_for
from bearingbench.studies.schema import Ablation, VariantSpec
from bearingbench.zoo.options import resolve_options
from bearingbench.zoo.registry import model_entry


def run_ablation(runner: Runner, source: str | Path, protocol: str | Path | None) -> Results:
    """The variants are ordinary runs, so whatever a leaderboard or another study has trained is reused."""
    study, options = load_study_for(Ablation, source), runner.model_options
    protocol, settings = protocol or study.protocol, study.settings(runner.options)
    require_used(options, [study.model])
    base = {**study.options, **options.get(study.model, {})}
    rows = [VariantSpec(label=study.reference), *study.variants]
    for row in rows:  # before the slower work of reading data
        resolve_options(model_entry(study.model), base | row.options)

    full = runner.prepare(protocol_of(protocol, settings))
    prepared_protocols: dict[str | None, PreparedProtocol] = {None: full}
    for regime in {row.train_noise for row in rows if row.train_noise}:
        changed = protocol_of(protocol, settings | {"train_noise": regime})
        prepared_protocols[regime] = PreparedProtocol(changed, full.corpus)
    plans = [
        runner.plan(prepared_protocols[row.train_noise], study.model, base | row.options) for row in rows
    ]
    # More seeds or SNRs extend a study; anything else that changes its runs makes a new one.
    networks = [plan[0].job.spec.configuration() for plan in plans]
    if len(set(networks)) == 1:
        raise UserError(
            f"Every variant of {study.name} is the same as its reference, so there is nothing to compare. "
            "Give a variant options or a train_noise that the reference does not have."
        )

    def record(failed: Set[str] = frozenset()) -> StudyRecord:
        variants = tuple(
            Variant(
                label=row.label,
                model=study.model,
                factors=row.factors,
                runs=tuple(run.id for run in plan),
                state="failed" if any(run.id in failed for run in plan) else "complete",
            )
            for row, plan in zip(rows, plans, strict=True)
        )
        return StudyRecord(
            id=digest(study.name, networks),
            created=now(),
            name=study.name,
            kind="ablation",
            description=described(study.description, base),
            variants=variants,
        )

    runs = list({run.id: run for plan in plans for run in plan}.values())
    # Stored before the training too, or an interrupted study's variants would stand in leaderboards.
    results = runner.results(runs, accepted=lambda: keep(record(), runner.store))
    finished = record({run.id for run in results.runs if run.error})
    keep(finished, runner.store)
    results.studies = [finished]
    return results
