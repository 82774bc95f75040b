"""A table over the rows of one comparison, built a column at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bearingbench.analysis.bootstrap import bearing_margin
from bearingbench.analysis.comparisons import Comparison, Row
from bearingbench.analysis.measures import Measure, measure_of
from bearingbench.analysis.statistics import ALPHA, Sample, Summary, places, summarise, tests_against
from bearingbench.base import wording
from bearingbench.records import describe
from bearingbench.reports.tables import captions, names
from bearingbench.reports.tables.table import Cell, Column, Table, mention

COST_HEADINGS = {
    "params": "Params",
    "macs": "MACs",
    "flops": "FLOPs",
    "latency_ms": "Latency, ms",
    "latency_p95_ms": "95th pct., ms",
    "onnx_latency_ms": "ONNX, ms",
}
ANOTHER_PASS = "Timed in another pass than the unmarked rows, so its ratio to them is rough."
NO_INTERVAL = "A score that is the same in every repeat has no interval."
OLD_RECORDS = "Some records are older than a score shown here, so their rows have a dash and no rank on it."
UNDEFINED = "A fold whose test windows lack the classes that a score needs is left out of its mean."


def _percent(summary: Summary, spread: str) -> tuple[str, str]:
    """The text and the spread of a cell. No interval is rounded to nothing."""
    width = summary.sd if spread == "sd" else summary.margin and max(summary.margin, 0.001)
    return f"{100 * summary.mean:z.1f}", "" if width is None else f"{100 * width:.1f}"


class TableBuilder:
    def __init__(
        self, comparison: Comparison, rows: Sequence[Row], spread: str, heading: str = "Model"
    ) -> None:
        self.comparison, self.rows, self.spread = comparison, rows, spread
        self.columns = [Column(heading, numeric=False)]
        self.cells = [[Cell(row.label, marks="".join(sorted(captions.marks(row))))] for row in rows]
        self.footnotes = captions.footnotes(rows)
        self.notes = [
            *captions.unshared_seeds(comparison),
            *captions.incomplete(rows),
            *captions.tunings(rows),
        ]
        self.notes += captions.facts_audit(comparison)
        self.measures: dict[str, Measure] = {}  # those scored so far, by name
        self.to_rescore: set[str] = set()  # the labels of the user's rows that lack a score
        self.advice: list[str] = []
        self.facts = [self._facts(row) for row in rows]  # for CSV: what a row is
        self.scores: list[list[dict[str, Any]]] = [[] for _ in rows]  # and a line for each of its scores

    def _facts(self, row: Row) -> dict[str, Any]:
        comparison = self.comparison
        setting = row.runs[0].spec.setting if row.runs else comparison.setting
        return {
            "protocol": setting.protocol,
            "dataset": comparison.data.dataset,
            "simulated": comparison.data.simulated,
            "audit": comparison.data.verdict,
            "train_noise": setting.train_noise.regime,
            "noise": comparison.noise,
            "budget": setting.budget,
            "label": row.label,
            "model": row.runs[0].spec.model if row.runs else None,
            "method": row.runs[0].spec.method if row.runs else None,
            "marks": " ".join(captions.marks(row).values()),
            "runs": row.done,
            "planned": row.planned,
            "unit": comparison.unit,
        }

    def add(self, column: Column, cells: Sequence[Cell]) -> None:
        self.columns.append(column)
        for line, cell in zip(self.cells, cells, strict=True):
            line.append(cell)

    def add_places(self, ranks: Sequence[int | None]) -> None:
        """A place, or how many of its runs a row has instead."""
        cells = []
        for row, rank, facts in zip(self.rows, ranks, self.facts, strict=True):
            facts["rank"] = rank
            unranked = Cell() if row.complete else Cell(f"{row.done} of {row.planned}")
            cells.append(Cell(str(rank)) if rank else unranked)
        self.add(Column("Rank"), cells)

    def note_if(self, text: str, applies: bool) -> None:
        if applies and text not in self.notes:
            self.notes.append(text)

    def note_if_lacking(self, row: Row, metric: str | Measure, snrs: Sequence[float]) -> None:
        lacks = row.lacks(metric, snrs)
        self.note_if(OLD_RECORDS, lacks)
        if lacks and not row.published:
            self.to_rescore.add(row.label)

    def _summary(self, row: Row, measure: Measure, snrs: Sequence[float], sample: Sample) -> Summary:
        summary = summarise(sample.values())
        if self.spread == "ci" and self.comparison.resamples(measure):
            return replace(summary, margin=bearing_margin(row.evaluations(snrs), measure), limits=(0, 1))
        if row.fold is not None:  # seeds alone would make a machine's score look certain
            return replace(summary, margin=None)
        self.note_if(NO_INTERVAL, self.spread == "ci" and summary.sd == 0)
        return summary

    def scored(
        self, metric: str | Measure, snrs: Sequence[float], snr_db: float | str, fold: int | None = None
    ) -> list[Cell]:
        """The metric averaged over `snrs`, with the best and its equals marked. Its figures go to the CSV.

        One fold's scores are not tested, since their only repeats are seeds.
        """
        measure = measure_of(metric)
        shown = self.comparison if fold is None else self.comparison.of_fold(fold)
        samples, rows = shown.contenders(measure, snrs), {row.label: row for row in shown.rows}
        ranks = places(samples, measure.higher_is_better) if len(samples) > 1 else {}
        best = [label for label, place in ranks.items() if place == 1]
        others = {label: sample for label, sample in samples.items() if label not in best}
        p_values = tests_against(samples[best[0]], others) if best and fold is None else {}
        about: dict[str, Any] = {"metric": measure.name, "snr_db": snr_db}
        about |= {} if fold is None else {"machine": shown.data.folds[0]}
        about |= {} if measure.label is None else {"class": shown.data.classes[measure.label]}
        if shown.counts_bearings:
            about["ci95_over"] = "bearing" if self.spread == "ci" and shown.resamples(measure) else shown.unit
        cells = []
        for row, scores in zip((rows[row.label] for row in self.rows), self.scores, strict=True):
            scores.append(dict(about))
            sample = samples.get(row.label) or row.sample(measure, snrs)
            self.note_if_lacking(row, measure, snrs)
            if not sample:
                cells.append(Cell())
                continue
            self.note_if(UNDEFINED, row.label in samples and len(sample) < shown.units)
            summary, p_value = self._summary(row, measure, snrs, sample), p_values.get(row.label)
            scores[-1] |= summary.fields() | {"best": row.label in best, "p_holm": p_value}
            partial = row.complete and row.label not in samples
            if partial:
                self.footnotes["s"] = "Only some of the row's runs were scored at this SNR."
            tied = p_value is not None and p_value >= ALPHA
            cells.append(Cell(*_percent(summary, self.spread), row.label in best, tied, "s" * partial))
        self.measures[measure.name] = measure
        return cells

    def add_scores(
        self, column: Column, metric: str | Measure, snrs: Sequence[float], snr_db: float | str
    ) -> None:
        self.add(column, self.scored(metric, snrs, snr_db))

    def add_grid(self, metric: str, snrs: Sequence[float], averaged: Sequence[float]) -> None:
        """A column for each of `snrs`, and the mean over `averaged`."""
        group = f"{measure_of(metric).title}, %"
        for snr in snrs:
            self.add_scores(Column(describe.snr_name(snr), group), metric, [snr], snr)
        if len(snrs) > 1:
            self.add_scores(Column("Mean", group), metric, averaged, "mean")
        if list(averaged) != list(snrs):
            self.notes.append(
                f"Means cover the SNRs at which all rows were scored: {describe.snr_list(averaged)}."
            )

    def add_costs(self, *costs: str) -> None:
        for name in costs:
            cells = []
            for row, facts in zip(self.rows, self.facts, strict=True):
                value = facts[name] = self.comparison.cost_of(row, name)
                if value is None:
                    cells.append(Cell())
                elif "latency" in name:
                    text = f"{value:.{3 if value < 0.1 else 2}f}"
                    cells.append(Cell(text, marks="e" * self.comparison.in_another_pass(row)))
                else:
                    cells.append(Cell(wording.si(value), marks="i" * (name != "params" and _omits(row))))
            self.add(Column(COST_HEADINGS[name], "Cost of a window"), cells)
        omitted = [
            f"{', '.join(row.costs[0].uncounted)} in {mention(row.label)}" for row in self.rows if _omits(row)
        ]
        if omitted:
            self.footnotes["i"] = f"Incomplete count, without {'; '.join(omitted)}."
        if self.comparison.timed_on and "latency_ms" in costs:
            self._note_timing(*self.comparison.timed_on, with_onnx="onnx_latency_ms" in costs)

    def _note_timing(self, hardware: str, threads: int, timing_pass: str, with_onnx: bool) -> None:
        timings = [self.comparison.timing(row) for row in self.rows]
        elsewhere = any(row.costs and not timing for row, timing in zip(self.rows, timings, strict=True))
        self.notes.append(
            f"Latency: median at batch 1 on {hardware}, {wording.count(threads, 'thread')}"
            + ", in interleaved rounds" * bool(timing_pass)
            + ("; rows timed only elsewhere have none." if elsewhere else ".")
            + " ONNX is the same in ONNX Runtime; a model that was not exported has none." * with_onnx
        )
        for timing, facts in zip(timings, self.facts, strict=True):
            facts["hardware"] = hardware if timing else None
            if any(timing and timing.timing_pass for timing in timings):
                facts["timing_pass"] = timing and timing.timing_pass
        if any(map(self.comparison.in_another_pass, self.rows)):
            self.footnotes["e"] = ANOTHER_PASS
            published = any(row.published for row in self.rows)
            command = "bearingbench profile --runs DIR" + " --with-published" * published
            self.advice.append(f"To time all rows of {self.comparison.title} together: {command}")

    def data(self) -> list[dict[str, Any]]:
        return [
            facts | score for facts, scores in zip(self.facts, self.scores, strict=True) for score in scores
        ]

    def statistics(self) -> list[str]:
        return captions.statistics(self.comparison, self.spread, self.measures.values())

    def hints(self) -> list[str]:
        """Each is also shown as a warning, away from its table, so it names what it is about."""
        rescore = (
            f"On {self.comparison.title}, the records of {wording.listed(sorted(self.to_rescore), 5)} are "
            "older than some scores. To add those, repeat the command that trained them with --rescore."
        )
        return [rescore] * bool(self.to_rescore) + self.advice + self.comparison.hints

    def table(self, kind: str, title: str) -> Table:
        cells, *statistics = self.statistics()
        return Table(
            f"{kind}-{self.comparison.name}",
            title,
            f"Scored on {captions.data_text(self.comparison)}. {cells}",
            self.columns,
            self.cells,
            footnotes=self.footnotes,
            notes=self.notes,
            details=[*captions.conditions(self.comparison), *statistics],
            hints=self.hints(),
            data=self.data(),
            models=names.row_sources(self.rows),
            sources=names.data_sources(self.comparison),
        )


def _omits(row: Row) -> bool:
    return bool(row.costs and row.costs[0].uncounted)
