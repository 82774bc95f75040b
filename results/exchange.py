"""Pass records between this folder and one that trains: `python results/exchange.py SCRATCH_FOLDER`."""

import sys
from collections.abc import Iterator
from pathlib import Path

from bearingbench.analysis.comparisons import costs_by_key
from bearingbench.records.schema import Record, RunRecord, StudyRecord
from bearingbench.records.store import Results, Store, read

RESULTS = Path(__file__).parent


def _run_ids(study: StudyRecord) -> set[str]:
    return {run for variant in study.variants for run in variant.runs}


def _publishable(published: Results, found: Results) -> Iterator[Record]:
    """Finished runs, their studies and their newest costs. A model keeps its precision in a table."""

    def place(run: RunRecord) -> tuple[str, str]:
        return run.spec.setting.digest(), run.spec.model

    precisions = {place(run): run.spec.precision for run in published.runs}
    held_back = {run.id for run in found.runs if precisions.get(place(run)) not in (None, run.spec.precision)}
    for study in found.studies:
        if held_back & _run_ids(study):
            held_back |= _run_ids(study)
        else:
            yield study
    runs = [run for run in found.runs if run.status == "finished" and run.id not in held_back]
    yield from runs
    costs = costs_by_key(found)
    yield from (costs[key][0] for key in {run.cost_key for run in runs} & costs.keys())


def exchange(published: Path, scratch: Path) -> None:
    """Give `scratch` the records that it lacks, so that they are not trained again, and publish its own."""
    old, store = read([published]), Store(scratch)
    for record in (*old.runs, *old.costs, *old.studies):
        if not store.path(type(record), record.id).exists():
            store.put(record)
    store, new = Store(published), list(_publishable(old, read([published, scratch])))
    for record in new:
        store.put(record)
    kept = {record.id for record in new}
    for cost in old.costs:
        if cost.id not in kept:
            store.path(type(cost), cost.id).unlink()


if __name__ == "__main__":
    exchange(RESULTS, Path(sys.argv[1]))
