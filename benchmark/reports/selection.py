"""The records that a command was pointed at, and the kinds of table that can be made from them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from more_itertools import always_iterable

from bearingbench.analysis import picking, published
from bearingbench.analysis.comparisons import Comparison, headline_metric, make_comparisons
from bearingbench.analysis.groups import comparison_groups, noise_groups
from bearingbench.analysis.measures import measure_of
from bearingbench.analysis.ranks import rankings
from bearingbench.analysis.studies import StudyComparison, study_comparisons
from bearingbench.base import wording
from bearingbench.base.errors import UserError, unknown_name
from bearingbench.base.files import DEFAULT_RUNS
from bearingbench.base.hashing import digest
from bearingbench.records import describe
from bearingbench.records.store import Results, read
from bearingbench.reports.tables import across, captions, leaderboard
from bearingbench.reports.tables.leaderboard import classes_table, metrics_table
from bearingbench.reports.tables.studies import tables_of
from bearingbench.reports.tables.table import Table

AT_ONE_SNR = ("metrics", "classes", "overview", "noise")  # kinds of table


@dataclass
class View:
    """A command's options, as they apply to the comparisons in one table or figure."""

    metric: str
    spread: str
    snr: float
    chosen: "Selection"
    is_headline: bool
    simulated: list[str]  # the protocols whose data is

    def file_name(self, name: str) -> str:
        """A table's or figure's name with the options that change it, so that both can be kept."""
        kind = name.partition("-")[0]
        options = [
            self.metric * (not self.is_headline),
            f"at {describe.snr_name(self.snr)}" * (self.chosen.snr is not None and kind in AT_ONE_SNR),
            "ci" * (self.spread == "ci" and kind != "ranks"),
            "with published" * (self.chosen.with_published and kind != "study"),
            f"models {digest(self.chosen.models)[:6]}" * bool(self.chosen.models),
        ]
        return "-".join([name, *map(wording.slug, filter(None, options))])


@dataclass
class Selection:
    results: Results
    comparisons: list[Comparison]
    studies: list[StudyComparison]
    metric: str | None  # none for each table's headline
    spread: str
    snr: float | None  # of the tables at one SNR; none for the one nearest to the papers'
    protocols: Sequence[str]  # none for all
    with_published: bool
    models: Sequence[str] = ()  # the models and labels whose rows are shown; none for all

    def view(self, *comparisons: Comparison, shared: bool = False) -> View:
        """With `shared`, the SNR is by default one that all of them have."""
        scored = [set(comparison.snrs) for comparison in comparisons]
        snrs = list((shared and set.intersection(*scored)) or set.union(*scored))
        snr = leaderboard.headline_snr(snrs) if self.snr is None else self.snr
        headline = headline_metric(*comparisons)
        simulated = sorted({own.setting.protocol for own in comparisons if own.data.simulated})
        is_headline = self.metric in (None, headline)
        return View(self.metric or headline, self.spread, snr, self, is_headline, simulated)

    def subjects(self, of: str) -> list[tuple[Any, View]]:
        """The comparisons, groups, groups of noises, ranks or studies, each with its view."""
        if of == "comparisons":
            return [(comparison, self.view(comparison)) for comparison in self.comparisons]
        if of == "studies":
            return [(study, self.view(study.comparison)) for study in self.studies]
        if of == "groups":
            groups = comparison_groups(self.comparisons, self.protocols)
            return [(group, self.view(*group.comparisons)) for group in groups]
        if of == "noises":
            groups = noise_groups(self.comparisons)
            return [(group, self.view(*group.comparisons, shared=True)) for group in groups]
        ranked = rankings(self.comparisons, self.metric, self.protocols)
        return [(ranks, self.view(*ranks.group.comparisons)) for ranks in ranked]


def _protocols(results: Results) -> set[str]:
    return {run.spec.setting.protocol for run in results.runs}


def _with_published(results: Results, asked: Sequence[str]) -> tuple[list[Comparison], list[StudyComparison]]:
    """The published runs also stand alone: where the user has no runs, or none on a protocol asked for."""
    theirs = published.read_published()
    lacking = set(asked) - _protocols(results) if results.runs else _protocols(theirs)
    comparisons, studies = published.alone(theirs, lacking)
    return published.with_published(results, theirs) + comparisons, study_comparisons(results) + studies


def select(
    folders: Sequence[str | Path],
    protocols: Sequence[str],
    metric: str | None,
    spread: str,
    snr: float | None,
    with_published: bool,
    models: str | Sequence[str] | None = None,
) -> Selection:
    if metric is not None:
        measure_of(metric)  # refuses an unknown name
    if spread not in captions.SPREADS:
        raise unknown_name("spread", spread, captions.SPREADS)
    results = Results() if with_published and not (folders or DEFAULT_RUNS.exists()) else read(folders)
    comparisons, studies = (
        _with_published(results, protocols)
        if with_published
        else (make_comparisons(results), study_comparisons(results))
    )
    known = {
        comparison.setting.protocol for comparison in (*comparisons, *(study.comparison for study in studies))
    }
    if not known:
        raise UserError("There is no readable record of a run. `bearingbench run` makes some.")
    for protocol in protocols:
        if protocol not in known:
            raise unknown_name("protocol", protocol, known)
    comparisons = [
        comparison for comparison in comparisons if comparison.setting.protocol in (protocols or known)
    ]
    if protocols:
        comparisons.sort(key=lambda comparison: protocols.index(comparison.setting.protocol))
    studies = [study for study in studies if study.comparison.setting.protocol in (protocols or known)]
    everything = [*comparisons, *(study.comparison for study in studies)]
    if names := picking.known_names(always_iterable(models), everything):
        comparisons, studies = picking.picked(comparisons, names), picking.picked_studies(studies, names)
    snrs = sorted({scored for comparison in comparisons for scored in comparison.snrs}, reverse=True)
    if snr is not None and snr not in snrs:
        raise UserError(
            f"No run was scored at {describe.snr_name(snr)}. Choose from {describe.snr_list(snrs)}."
        )
    return Selection(results, comparisons, studies, metric, spread, snr, protocols, with_published, names)


# What each kind is made of, and how.
KINDS: dict[str, tuple[str, Callable[[Any, View], Table | list[Table]]]] = {
    "leaderboard": ("comparisons", lambda of, view: leaderboard.leaderboard(of, view.metric, view.spread)),
    "snr": ("comparisons", lambda of, view: leaderboard.snr_table(of, view.metric, view.spread)),
    "metrics": ("comparisons", lambda of, view: metrics_table(of, view.snr, view.metric, view.spread)),
    "classes": ("comparisons", lambda of, view: classes_table(of, view.snr, view.metric, view.spread)),
    "cost": ("comparisons", lambda of, view: leaderboard.cost_table(of, view.metric, view.spread)),
    "datasets": ("groups", lambda of, view: across.datasets_table(of, view.metric, view.spread)),
    "overview": ("groups", lambda of, view: across.overview_table(of, view.snr, view.metric, view.spread)),
    "noise": ("noises", lambda of, view: across.noise_table(of, view.snr, view.metric, view.spread)),
    "ranks": ("ranks", lambda of, _: across.ranks_table(of)),
    "studies": ("studies", lambda of, view: tables_of(of, view.metric, view.spread)),
}
NEEDS = {
    "noise": "scores under two kinds of test noise: repeat a `run` command with another --noise",
    "ranks": "two models with the metric on two datasets, under one kind of split, budget and noise",
    "studies": "a study: see `bearingbench list studies`",
}


def _tables_of_kind(chosen: Selection, kind: str) -> list[Table]:
    of, make = KINDS[kind]
    return [
        replace(table, name=view.file_name(table.name))
        for subject, view in chosen.subjects(of)
        for table in always_iterable(make(subject, view))
    ]


def _why_none(kind: str) -> str:
    needs = NEEDS.get(kind, "runs scored on test data; a search's trials are under `--kind studies`")
    return f"These records give no {kind} table, which needs {needs}."


def make_tables(chosen: Selection, kinds: Sequence[str]) -> list[Table]:
    for kind in kinds:
        if kind not in (*KINDS, "all"):
            raise unknown_name("kind of table", kind, (*KINDS, "all"))
    made = {kind: _tables_of_kind(chosen, kind) for kind in (KINDS if "all" in kinds else kinds)}
    if not any(made.values()):
        raise UserError(_why_none(kinds[0]))
    for kind in kinds:
        if made.get(kind) == []:
            warnings.warn(_why_none(kind), stacklevel=3)
    return [table for tables in made.values() for table in tables]
