"""Runs sorted into comparisons, within which rows may be compared, and into the rows of each."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from operator import itemgetter

from more_itertools import map_reduce

from bearingbench.analysis.file_names import setting_name, tagged
from bearingbench.analysis.measures import Measure, measure_of
from bearingbench.analysis.rows import CodeVersions, RowKey, code_versions, labels, runs_by_row
from bearingbench.analysis.statistics import Sample, mean, places
from bearingbench.protocols.datasets.registry import DATASETS
from bearingbench.protocols.schema import parse_snr
from bearingbench.records import describe
from bearingbench.records.schema import CostRecord, DataFacts, Evaluation, RunRecord, Setting
from bearingbench.records.store import Results

Repeat = tuple[int, int]  # fold and seed
Costs = dict[str, list[CostRecord]]  # by cost key


@dataclass
class Row:
    """One model in one configuration, under one kind of test noise."""

    label: str
    runs: list[RunRecord]  # failed ones too
    noise: str
    planned: int
    costs: list[CostRecord]
    key: RowKey = field(default_factory=lambda: RowKey("", "", ""))  # a study's variant has none
    seeds: Collection[int] | None = None  # those whose scores count; none: all
    fold: int | None = None  # the one whose scores count; none: all
    published: bool = False
    position: int = 0  # in the order that the user asked for, if any

    @cached_property
    def scores(self) -> dict[float, dict[Repeat, Evaluation]]:
        """By SNR. A run trained at one SNR counts at that SNR alone."""
        scores: dict[float, dict[Repeat, Evaluation]] = defaultdict(dict)
        for run in self.runs:
            if (self.seeds is None or run.spec.seed in self.seeds) and self.fold in (None, run.spec.fold):
                for score in _evaluations(run, self.noise):
                    scores[score.snr_db][run.spec.fold, run.spec.seed] = score
        return dict(scores)

    @cached_property
    def done(self) -> int:
        return sum(bool(_evaluations(run, self.noise)) for run in self.runs)

    @property
    def complete(self) -> bool:
        return self.done == self.planned

    def repeats(self, snrs: Sequence[float]) -> list[Repeat]:
        """Those that were scored at every one of `snrs`."""
        scored = [set(self.scores.get(snr, ())) for snr in snrs]
        return sorted(set.intersection(*scored)) if scored else []

    def evaluations(self, snrs: Sequence[float]) -> list[dict[Repeat, Evaluation]]:
        """For each of `snrs`, those of the repeats that have them all."""
        repeats = self.repeats(snrs)
        return [{repeat: self.scores[snr][repeat] for repeat in repeats} for snr in snrs]

    def lacks(self, metric: str | Measure, snrs: Sequence[float]) -> bool:
        """Some of its records are older than the metric."""
        scored = (evaluation for level in self.evaluations(snrs) for evaluation in level.values())
        return any(map(measure_of(metric).is_missing, scored))

    def sample(self, metric: str | Measure, snrs: Sequence[float]) -> Sample:
        """The metric, averaged over `snrs`, for each seed; or for each fold, where there are several.

        Empty if a record lacks the metric. A fold whose test windows do not define it is left out.
        """
        if self.lacks(metric, snrs):
            return {}
        measure, units = measure_of(metric), defaultdict(list)
        for level in self.evaluations(snrs):
            for (fold, seed), evaluation in level.items():
                if (score := measure.of(evaluation)) is not None:
                    is_by_fold = self.fold is None and len(self.runs[0].data.folds) > 1
                    units[fold if is_by_fold else seed].append(score)
        return {unit: mean(scores) for unit, scores in units.items()}


@dataclass
class Comparison:
    """Rows that share a setting and a kind of test noise, or the variants of one study."""

    setting: Setting
    data: DataFacts
    noise: str
    seeds: list[int]
    snrs: list[float]  # clean first
    rows: list[Row]
    title: str = ""
    name: str = ""
    hints: list[str] = field(default_factory=list)  # advice for the user

    @property
    def facts(self) -> dict[str, str]:
        return describe.setting_facts(self.setting) | {"test noise": self.noise}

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

    def test_windows(self) -> list[int]:
        """Of each class, over all folds."""
        levels = (level for row in self.rows for level in row.scores.values())
        folds = {fold: score.confusion for level in levels for (fold, _), score in level.items()}
        return [
            sum(sum(matrix[label]) for matrix in folds.values()) for label in range(len(self.data.classes))
        ]

    def of_rows(self, rows: Sequence[Row]) -> "Comparison":
        """These rows alone, on the seeds that they share."""
        runs = [run for row in rows for run in row.runs]
        seeds = _shared_seeds([replace(row, seeds=None) for row in rows]) or sorted(
            {run.spec.seed for run in runs}
        )
        rows = [replace(row, seeds=seeds) for row in rows]
        return replace(self, seeds=seeds, snrs=snrs_of(runs, self.noise), rows=rows)

    def of_fold(self, fold: int) -> "Comparison":
        """The same rows, with the scores of one fold alone."""
        data = self.data.model_copy(update={"folds": (self.data.folds[fold],)})
        return replace(self, data=data, rows=[replace(row, fold=fold) for row in self.rows])

    @cached_property
    def counts_bearings(self) -> bool:
        """Every record says how each held-out bearing fared."""
        levels = [level for row in self.rows for level in row.scores.values()]
        return bool(levels) and all(score.by_bearing for level in levels for score in level.values())

    def resamples(self, metric: str | Measure) -> bool:
        """Whether the metric's intervals come from resampling bearings."""
        return self.counts_bearings and measure_of(metric).of_confusion is not None

    def contenders(self, metric: str | Measure, snrs: Sequence[float]) -> dict[str, Sample]:
        """By label, the samples that may be ranked and tested against each other."""
        rows = [row for row in self.rows if row.complete and self.whole(row, snrs)]
        return {row.label: sample for row in rows if (sample := row.sample(metric, snrs))}

    def ranking(self, metric: str, snrs: Sequence[float]) -> list[tuple[int | None, Row]]:
        """Places and rows: in the user's order, then best first, then those without a place."""
        place = places(self.contenders(metric, snrs), measure_of(metric).higher_is_better)
        last = len(self.rows) + 1
        rows = sorted(self.rows, key=lambda row: (row.position, place.get(row.label, last), row.label))
        return [(place.get(row.label), row) for row in rows]

    @cached_property
    def timed_on(self) -> tuple[str, int, str] | None:
        """The hardware, thread count and timing pass that cover most rows; of equals, the newest pass."""
        rows = Counter(on for row in self.rows for on in {cost.timed_on for cost in row.costs})
        return max(sorted(rows), key=lambda on: (rows[on], on[2]), default=None)

    def timing(self, row: Row) -> CostRecord | None:
        """The row's cost from that pass, or else its newest on that hardware and thread count."""
        chosen = self.timed_on or ()
        alike = (cost for cost in row.costs if cost.timed_on[:2] == chosen[:2])
        return max(alike, key=lambda cost: cost.timed_on == chosen, default=None)

    def in_another_pass(self, row: Row) -> bool:
        return (cost := self.timing(row)) is not None and cost.timed_on != self.timed_on

    def cost_of(self, row: Row, name: str) -> float | None:
        """Counts hold on any hardware. Latency is given only on the one that most rows share."""
        record = self.timing(row) if "latency" in name else next(iter(row.costs), None)
        return getattr(record, name, None)


def origins(data: DataFacts) -> set[str]:
    """Its datasets, with a part of a published one (cwru-fan) under the name of the whole."""
    return {DATASETS[name].folder_name if name in DATASETS else name for name in data.dataset_names}


def headline_metric(*comparisons: Comparison) -> str:
    """What a table of these shows by default. Plain accuracy gives way to any other headline."""
    headlines = {comparison.setting.headline_metric for comparison in comparisons}
    return min(headlines - {"accuracy"}, default="accuracy")


def _evaluations(run: RunRecord, noise: str) -> list[Evaluation]:
    own, scores = run.spec.train_snr, run.evaluations or run.validation_scores
    return [score for score in scores if score.noise == noise and own in (None, score.snr_db)]


def noise_kinds(run: RunRecord) -> set[str]:
    """The kinds of test noise under which a run was scored, or would have been had it not failed."""
    if run.status == "failed":
        return {run.protocol["test_noise"]["kind"]}
    return {score.noise for score in run.evaluations or run.validation_scores}


def in_order(runs: Iterable[RunRecord]) -> list[RunRecord]:
    return sorted(runs, key=lambda run: (run.spec.seed, run.spec.fold, run.id))


def snrs_of(runs: Iterable[RunRecord], noise: str) -> list[float]:
    snrs = set()
    for run in runs:
        own = run.spec.train_snr
        snrs |= {score.snr_db for score in _evaluations(run, noise)} if own is None else {own}
    return sorted(snrs, reverse=True)


def costs_by_key(results: Results) -> Costs:
    """The newest measurement comes first."""
    newest = sorted(results.costs, key=lambda cost: (cost.created, cost.id), reverse=True)
    return map_reduce(newest, lambda cost: cost.cost_key)


def shown_runs(results: Results) -> list[RunRecord]:
    """All but the trials of searches, which are never scored on test data."""
    return [run for run in results.runs if not run.spec.trial and (run.evaluations or run.status == "failed")]


def _entrants(results: Results) -> list[RunRecord]:
    """Without the configurations that only ablations ran: each would be one more try at the test data."""
    ablations = [study.variants for study in results.studies if study.kind == "ablation"]
    varied = {run for _, *variants in ablations for variant in variants for run in variant.runs}
    varied -= {run for reference, *_ in ablations for run in reference.runs}
    configurations = map_reduce(shown_runs(results), lambda run: run.spec.configuration()).values()
    return [
        run
        for runs in configurations
        if any(run.entered or run.id not in varied or not run.spec.options for run in runs)
        for run in runs
    ]


def costs_of(runs: Sequence[RunRecord], costs: Costs) -> list[CostRecord]:
    """Those of the runs' network; of the costliest, where folds were tuned to different ones."""
    known = [costs[key] for key in sorted({run.cost_key for run in runs}) if key in costs]
    return max(known, key=lambda records: records[0].flops or 0, default=[])


def _planned(runs: Sequence[RunRecord], noise: str, seeds: Collection[int], snrs: Collection[float]) -> int:
    """How many runs a row's commands asked for, at the seeds and SNRs that any row has reached."""
    asked: set[tuple[int, float | None]] = set()
    for run in runs:
        protocol, own_snr = run.protocol, run.spec.train_snr
        count, grid = run.spec.seed + 1, {own_snr}
        if protocol["test_noise"]["kind"] == noise:  # or else a later command added these scores
            count = max(count, protocol["seeds"] or protocol["budget"]["seeds"])
            if own_snr is not None:
                grid.update(snr for snr in map(parse_snr, protocol["test_noise"]["snrs"]) if snr in snrs)
        asked.update(product((seed for seed in seeds if seed < count), grid))
    return len(asked) * len(runs[0].data.folds)


def _shared_seeds(rows: Sequence[Row]) -> list[int]:
    """Those at which the complete rows can be compared. A failed or interrupted row has no say."""
    scored = [
        {(seed, snr) for snr, repeats in row.scores.items() for _, seed in repeats}
        for row in rows
        if row.complete
    ]
    return sorted({seed for seed, _ in set.intersection(*scored)}) if scored else []


def make_comparison(
    runs: Iterable[RunRecord], noise: str, costs: Costs, versions: CodeVersions
) -> Comparison:
    """Of the runs of one setting, on the seeds that its rows share."""
    runs = in_order(runs)
    seeds, snrs = sorted({run.spec.seed for run in runs}), snrs_of(runs, noise)
    by_key = runs_by_row(runs, versions)
    rows = []
    for key, label in sorted(labels(by_key).items(), key=lambda item: item[1]):
        own = by_key[key]
        rows.append(Row(label, own, noise, _planned(own, noise, seeds, snrs), costs_of(own, costs), key))
    newest = max(runs, key=lambda run: run.created)  # whose audit is the most thorough
    name = setting_name(min(runs, key=lambda run: run.created), noise)
    return Comparison(newest.spec.setting, newest.data, noise, seeds, snrs, rows, name=name).of_rows(rows)


def make_comparisons(results: Results) -> list[Comparison]:
    """A comparison for each setting and kind of test noise. Titles say how namesakes differ."""
    oldest_first = sorted(_entrants(results), key=lambda run: (run.created, run.id))
    keyed = (((run.spec.setting.digest(), noise), run) for run in oldest_first for noise in noise_kinds(run))
    groups = map_reduce(keyed, itemgetter(0), itemgetter(1))
    costs, versions = costs_by_key(results), code_versions(results.runs)
    comparisons = [make_comparison(runs, noise, costs, versions) for (_, noise), runs in groups.items()]
    titles = describe.told_apart(
        [describe.protocol_text(comparison.setting) for comparison in comparisons],
        [comparison.facts for comparison in comparisons],
    )
    for comparison, title in zip(comparisons, titles, strict=True):
        comparison.title = title
    # Recordings without checksums may change unseen by the name, which then stays with the oldest comparison.
    for _, *later in map_reduce(comparisons, lambda comparison: comparison.name).values():
        for comparison in later:
            comparison.name = tagged(comparison.name, comparison.setting.digest(), comparison.noise)
    return sorted(comparisons, key=lambda comparison: comparison.title)
