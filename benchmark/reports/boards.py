"""Runs sorted into boards, within which rows may be compared, and into the rows of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from bearingbench.protocols.hashing import digest
from bearingbench.records import CostRecord, DataFacts, Evaluation, RunRecord, RunSpec, Setting
from bearingbench.reports import wording
from bearingbench.reports.statistics import Sample, mean, places
from bearingbench.store import Results

T = TypeVar("T")
K = TypeVar("K")
Repeat = tuple[int, int]  # fold and seed
Costs = dict[str, list[CostRecord]]  # by cost key


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


@dataclass
class Row:
    """One model in one configuration, under one kind of test noise."""

    label: str
    runs: list[RunRecord]  # failed ones too
    noise: str
    planned: int
    costs: list[CostRecord]
    published: bool = False

    @cached_property
    def scores(self) -> dict[float, dict[Repeat, Evaluation]]:
        """By SNR. A run trained at one SNR counts at that SNR alone."""
        scores: dict[float, dict[Repeat, Evaluation]] = defaultdict(dict)
        for run in self.runs:
            for each in _evaluations(run, self.noise):
                scores[each.snr_db][run.spec.fold, run.spec.seed] = each
        return dict(scores)

    @cached_property
    def done(self) -> int:
        return sum(bool(_evaluations(run, self.noise)) for run in self.runs)

    @property
    def complete(self) -> bool:
        return self.done == self.planned

    def repeats(self, snrs: Sequence[float]) -> list[Repeat]:
        """Those that were scored at every one of `snrs`."""
        each = [set(self.scores.get(snr, ())) for snr in snrs]
        return sorted(set.intersection(*each)) if each else []

    def sample(self, metric: str, snrs: Sequence[float]) -> Sample:
        """The metric, averaged over `snrs`, for each seed; or for each fold, where there are several."""
        units: dict[int, list[float]] = defaultdict(list)
        for fold, seed in self.repeats(snrs):
            unit = fold if len(self.runs[0].data.folds) > 1 else seed
            units[unit] += [getattr(self.scores[snr][fold, seed], metric) for snr in snrs]
        return {unit: mean(values) for unit, values in units.items()}


@dataclass
class Board:
    """Rows that share a setting and a kind of test noise, or the variants of one study."""

    setting: Setting
    data: DataFacts
    noise: str
    seeds: list[int]
    snrs: list[float]  # clean first
    rows: list[Row]
    title: str = ""
    name: str = ""
    remarks: list[str] = field(default_factory=list)

    @property
    def repeats(self) -> int:
        """So many runs stand behind a whole cell."""
        return len(self.seeds) * len(self.data.folds)

    @property
    def unit(self) -> str:
        """Of all statistics."""
        return "fold" if len(self.data.folds) > 1 else "seed"

    @property
    def units(self) -> int:
        return len(self.data.folds) if self.unit == "fold" else len(self.seeds)

    @cached_property
    def shared_snrs(self) -> list[float]:
        """Those at which every complete row has a whole cell: means and ranks are taken over them."""
        complete = [row for row in self.rows if row.complete]
        return [snr for snr in self.snrs if all(self.whole(row, [snr]) for row in complete)]

    def whole(self, row: Row, snrs: Sequence[float]) -> bool:
        return len(row.repeats(snrs)) == self.repeats

    def contenders(self, metric: str, snrs: Sequence[float]) -> dict[str, Sample]:
        """By label, the samples that may be ranked and tested against each other."""
        rows = [row for row in self.rows if row.complete and self.whole(row, snrs)]
        return {row.label: row.sample(metric, snrs) for row in rows}

    def ranking(self, metric: str, snrs: Sequence[float]) -> list[tuple[int | None, Row]]:
        """Places and rows, best first; the rows without a place come last."""
        place = places(self.contenders(metric, snrs))
        rows = sorted(self.rows, key=lambda row: (place.get(row.label, len(self.rows) + 1), row.label))
        return [(place.get(row.label), row) for row in rows]

    @cached_property
    def timed_on(self) -> tuple[str, int] | None:
        """The hardware and thread count on which most rows were timed."""
        rows = Counter(
            each for row in self.rows for each in {(cost.hardware, cost.threads) for cost in row.costs}
        )
        return min(rows, key=lambda each: (-rows[each], each), default=None)

    def timing(self, row: Row) -> CostRecord | None:
        return next((cost for cost in row.costs if (cost.hardware, cost.threads) == self.timed_on), None)


def _evaluations(run: RunRecord, noise: str) -> list[Evaluation]:
    own, scores = run.spec.train_snr, run.evaluations or run.validation_scores
    return [each for each in scores if each.noise == noise and own in (None, each.snr_db)]


def noise_kinds(run: RunRecord) -> set[str]:
    """The kinds of test noise under which a run was scored, or would have been had it not failed."""
    if run.status == "failed":
        return {run.protocol["test_noise"]["kind"]}
    return {each.noise for each in run.evaluations or run.validation_scores}


def in_order(runs: Iterable[RunRecord]) -> list[RunRecord]:
    return sorted(runs, key=lambda run: (run.spec.seed, run.spec.fold, run.id))


def snrs_of(runs: Iterable[RunRecord], noise: str) -> list[float]:
    snrs = set()
    for run in runs:
        own = run.spec.train_snr
        snrs |= {each.snr_db for each in _evaluations(run, noise)} if own is None else {own}
    return sorted(snrs, reverse=True)


def costs_by_key(results: Results) -> Costs:
    """The newest measurement comes first."""
    newest = sorted(results.costs, key=lambda cost: (cost.created, cost.id), reverse=True)
    return grouped(newest, lambda cost: cost.cost_key)


def shown_runs(results: Results) -> list[RunRecord]:
    """All but the trials of searches, which are never scored on test data."""
    return [run for run in results.runs if not run.spec.trial and (run.evaluations or run.status == "failed")]


def without_variants(results: Results) -> Results:
    """Without the configurations that only ablations ran: each would be one more try at the test data."""
    ablations = [study.variants for study in results.studies if study.kind == "ablation"]
    varied = {run for _, *variants in ablations for variant in variants for run in variant.runs}
    varied -= {run for reference, *_ in ablations for run in reference.runs}
    entered = []
    for runs in grouped(results.runs, lambda run: run.spec.configuration()).values():
        if not runs[0].spec.options or any(run.id not in varied for run in runs):
            entered += runs
    return replace(results, runs=entered)


def _configurations(runs: list[RunRecord]) -> list[list[RunRecord]]:
    """The runs of each row. Every fold is tuned by itself, so a tuned row's options may vary by fold."""

    def network(run: RunRecord) -> str:
        return digest(run.spec.model, run.spec.model_version, run.spec.precision, run.spec.tuned_trials)

    groups = []
    for _, alike in sorted(grouped(runs, network).items()):
        by_options = grouped(alike, lambda run: digest(run.spec.options, run.spec.learning_rate))
        folds = [fold for group in by_options.values() for fold in {run.spec.fold for run in group}]
        one_tuning = alike[0].spec.tuned_trials and len(folds) == len(set(folds))
        groups += [alike] if one_tuning else [group for _, group in sorted(by_options.items())]
    return groups


def _labels(specs: Sequence[RunSpec]) -> list[str]:
    """The model's name, its options, and whatever else tells two rows apart."""
    details = [["tuned"] if spec.tuned_trials else wording.options_text(spec.options) for spec in specs]
    for alike in grouped(range(len(specs)), lambda index: (specs[index].model, *details[index])).values():
        facts = [
            {"version": f"version {spec.model_version[:8]}", "precision": spec.precision}
            | {"trials": wording.count(spec.tuned_trials, "trial")}
            | ({} if spec.tuned_trials else {"rate": f"lr={spec.learning_rate:g}"})
            for spec in (specs[index] for index in alike)
        ]
        names = wording.varying(facts)
        for index, each in zip(alike, facts, strict=True):
            details[index] += [each[name] for name in names]
    labels = (
        f"{spec.model} ({', '.join(more)})" if more else spec.model
        for spec, more in zip(specs, details, strict=True)
    )
    return wording.unique(labels, " #")


def costs_of(runs: Sequence[RunRecord], costs: Costs) -> list[CostRecord]:
    """Those of the runs' network; of the costliest, where folds were tuned to different ones."""
    known = [costs[key] for key in sorted({run.cost_key for run in runs}) if key in costs]
    return max(known, key=lambda each: each[0].flops or 0, default=[])


def _board(runs: list[RunRecord], noise: str, costs: Costs) -> Board:
    first = runs[0]
    seeds, snrs = sorted({run.spec.seed for run in runs}), snrs_of(runs, noise)
    planned = len(seeds) * len(first.data.folds) * (1 if first.spec.train_snr is None else len(snrs))
    groups = _configurations(runs)
    rows = [
        Row(label, group, noise, planned, costs_of(group, costs))
        for label, group in zip(_labels([group[0].spec for group in groups]), groups, strict=True)
    ]
    return Board(first.spec.setting, first.data, noise, seeds, snrs, sorted(rows, key=lambda row: row.label))


def board_facts(board: Board) -> dict[str, str]:
    return wording.setting_facts(board.setting) | {"test noise": board.noise}


def make_boards(results: Results) -> list[Board]:
    """A board for each setting and kind of test noise. Titles say how namesakes differ."""
    groups = defaultdict(list)
    for run in in_order(shown_runs(results)):
        for noise in noise_kinds(run):
            groups[run.spec.setting.digest(), noise].append(run)
    costs = costs_by_key(results)
    boards = [_board(runs, noise, costs) for (_, noise), runs in sorted(groups.items())]
    titles = wording.told_apart([board.setting.protocol for board in boards], list(map(board_facts, boards)))
    for board, title, name in zip(boards, titles, wording.slugs(titles), strict=True):
        board.title, board.name = title, name
    return sorted(boards, key=lambda board: board.title)
