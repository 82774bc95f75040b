"""The published runs, set beside a user's wherever the two are comparable."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import bearingbench.published
from bearingbench.analysis.comparisons import Comparison, costs_by_key, make_comparison, make_comparisons
from bearingbench.analysis.rows import code_versions
from bearingbench.analysis.studies import StudyComparison, study_comparisons
from bearingbench.records import describe
from bearingbench.records.store import Results, read

FOLDER = Path(bearingbench.published.__file__).parent


def read_published() -> Results:
    return read([FOLDER]) if (FOLDER / "records").is_dir() else Results()


def alone(published: Results, protocols: Collection[str]) -> tuple[list[Comparison], list[StudyComparison]]:
    """The published comparisons and studies of these protocols."""
    results = replace(
        published, runs=[run for run in published.runs if run.spec.setting.protocol in protocols]
    )
    comparisons, studies = make_comparisons(results), study_comparisons(results)
    for comparison in (*comparisons, *(study.comparison for study in studies)):
        for row in comparison.rows:
            row.published = True
    return comparisons, studies


def _why_not(comparison: Comparison, published: Sequence[Comparison]) -> str:
    """How the nearest published comparison differs; of equally near ones, that with the most rows."""
    protocol, facts = comparison.setting.protocol, comparison.facts
    largest_first = sorted(published, key=lambda other: -len(other.rows))
    namesakes = [other for other in largest_first if other.setting.protocol == protocol]
    if not namesakes:
        names = ", ".join(dict.fromkeys(other.setting.protocol for other in published)) or "none"
        return f"the published protocols are {names}"
    nearest = min(namesakes, key=lambda other: len(describe.varying([facts, other.facts])))
    theirs = nearest.facts
    if theirs == facts:
        return f"the published runs share no SNR with these, and have {describe.snr_list(nearest.snrs)}"
    reasons = (
        f"{name} is {facts.get(name, 'not set')} here and {theirs.get(name, 'not set')} there"
        for name in describe.varying([facts, theirs])
    )
    return f"the nearest published runs differ: {'; '.join(reasons)}"


def with_published(results: Results, published: Results) -> list[Comparison]:
    """The user's comparisons, each with the published rows of its setting, or why there are none."""
    others = make_comparisons(published)
    matches = {(comparison.setting.digest(), comparison.noise): comparison for comparison in others}
    costs = costs_by_key(Results(costs=results.costs + published.costs))
    versions = code_versions(results.runs)
    comparisons = []
    for own in make_comparisons(results):
        match = matches.get((own.setting.digest(), own.noise))
        if not match or set(own.snrs).isdisjoint(match.snrs):
            hint = f"No published rows for {own.title}, since {_why_not(own, others)}."
            comparisons.append(replace(own, hints=[hint]))
            continue
        runs = {run.id: run for row in own.rows for run in row.runs}
        added = {
            run.id: run.with_scores([(own.noise, snr) for snr in own.snrs])
            for row in match.rows
            for run in row.runs
            if run.spec.train_snr in (None, *own.snrs)
            and (run.id not in runs or runs[run.id].status == "failed")
        }
        comparison = make_comparison((runs | added).values(), own.noise, costs, versions)
        for row in comparison.rows:
            row.published = any(run.id in added and run.spec.seed in comparison.seeds for run in row.runs)
        comparisons.append(replace(comparison, title=own.title, name=own.name))
    return comparisons
