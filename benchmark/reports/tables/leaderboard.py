"""The tables of one comparison: model by SNR, by machine, by metric, by class, and cost."""

from collections.abc import Sequence

from bearingbench.analysis.comparisons import Comparison, headline_metric, make_comparisons
from bearingbench.analysis.measures import class_measure, measure_of
from bearingbench.protocols.schema import CLEAN
from bearingbench.records import describe
from bearingbench.records.metrics import METRICS
from bearingbench.records.store import Results
from bearingbench.reports.tables.builder import COST_HEADINGS, TableBuilder
from bearingbench.reports.tables.table import Cell, Column, Table

HEADLINE_SNR = -6.0  # where both papers compare models
HEALTHY = ("healthy", "normal")  # names of the class without a fault


def headline_snr(snrs: Sequence[float]) -> float:
    return min(snrs, key=lambda snr: (abs(snr - HEADLINE_SNR), snr), default=HEADLINE_SNR)


def ranked_builder(comparison: Comparison, metric: str, snrs: Sequence[float], spread: str) -> TableBuilder:
    ranking = comparison.ranking(metric, snrs)
    builder = TableBuilder(comparison, [row for _, row in ranking], spread)
    builder.add_places([place for place, _ in ranking])
    return builder


def _add_machines(builder: TableBuilder, metric: str) -> None:
    """Each held-out machine, their mean and false alarms, at the cleanest and the headline SNR."""
    comparison, data = builder.comparison, builder.comparison.data
    snrs = sorted({max(comparison.snrs, default=CLEAN), headline_snr(comparison.snrs)}, reverse=True)
    healthy = next((label for label, name in enumerate(data.classes) if name.lower() in HEALTHY), None)
    for snr in snrs:
        group = f"{describe.snr_name(snr)}, %"
        for fold, machine in enumerate(data.folds):
            builder.add(Column(machine, group), builder.scored(metric, [snr], snr, fold))
        builder.add_scores(Column("Mean", group), metric, [snr], snr)
        if healthy is not None:
            builder.add_scores(Column("Alarms", group), class_measure("false_alarms", healthy), [snr], snr)
    builder.add_scores(Column("All SNRs, %"), metric, comparison.shared_snrs, "mean")
    over = "bearings" if builder.spread == "ci" else "seeds"
    builder.notes.append(
        f"A machine's column is the score of models that never met it, with any spread over its {over}. "
        + "Alarms are the healthy windows that were called faulty. " * (healthy is not None)
        + f"Ranks follow the mean over {describe.snr_list(comparison.shared_snrs)}."
    )


def snr_table(comparison: Comparison, metric: str, spread: str = "sd") -> Table:
    """Models against SNR, ranked by their mean over the grid."""
    builder = ranked_builder(comparison, metric, comparison.shared_snrs, spread)
    builder.add_grid(metric, comparison.snrs, comparison.shared_snrs)
    return builder.table("snr", f"{measure_of(metric).title} on {comparison.title}")


def leaderboard(comparison: Comparison, metric: str | None = None, spread: str = "sd") -> Table:
    """Models against SNR, or against held-out machines, with their costs."""
    metric = metric or headline_metric(comparison)
    builder = ranked_builder(comparison, metric, comparison.shared_snrs, spread)
    if comparison.setting.split["kind"] == "machine":
        _add_machines(builder, metric)
    else:
        builder.add_grid(metric, comparison.snrs, comparison.shared_snrs)
    builder.add_costs("params", "flops", "latency_ms")
    return builder.table("leaderboard", f"{measure_of(metric).title} on {comparison.title}")


def leaderboards(results: Results, metric: str | None = None) -> list[Table]:
    """A leaderboard for each setting and kind of test noise, by default of its headline metric."""
    tables = [leaderboard(comparison, metric) for comparison in make_comparisons(results)]
    for table in tables[-1:]:
        table.hints += results.damaged
    return tables


def metrics_table(comparison: Comparison, snr: float, metric: str, spread: str = "sd") -> Table:
    """Every metric at one SNR, ranked by `metric`."""
    builder = ranked_builder(comparison, metric, [snr], spread)
    for name, shown in METRICS.items():
        builder.add_scores(Column(shown.title, f"{describe.snr_name(snr)}, %"), name, [snr], snr)
    builder.notes.append("Precision, recall and F1 are macro averages over the classes with test windows.")
    return builder.table("metrics", f"Metrics on {comparison.title}, {describe.snr_name(snr)}")


def classes_table(comparison: Comparison, snr: float, metric: str, spread: str = "sd") -> Table:
    """Each class's recall at one SNR, ranked by `metric`. The CSV also has its precision and F1."""
    builder, classes = ranked_builder(comparison, metric, [snr], spread), comparison.data.classes
    for label, name in enumerate(classes):
        builder.add_scores(Column(name, "Recall, %"), class_measure("recall", label), [snr], snr)
        for score in ("precision", "f1"):
            builder.scored(class_measure(score, label), [snr], snr)
    builder.notes.append(f"Ranks follow {measure_of(metric).noun}.")
    builder.note_if("Test windows are summed over the folds.", len(comparison.data.folds) > 1)
    for row in comparison.rows:
        builder.note_if_lacking(row, metric, [snr])
    table = builder.table("classes", f"Recall by class on {comparison.title}, {describe.snr_name(snr)}")
    windows = dict(zip(classes, comparison.test_windows(), strict=True))
    table.rows.append([Cell("Test windows"), Cell(""), *(Cell(f"{count:,}") for count in windows.values())])
    table.data = [line | {"test_windows": windows[line["class"]]} for line in table.data]
    return table


def cost_table(comparison: Comparison, metric: str, spread: str = "sd") -> Table:
    """What each model costs, beside its mean score."""
    builder = ranked_builder(comparison, metric, comparison.shared_snrs, spread)
    builder.add_scores(Column(f"{measure_of(metric).title}, %"), metric, comparison.shared_snrs, "mean")
    has_onnx = any(comparison.cost_of(row, "onnx_latency_ms") for row in comparison.rows)
    builder.add_costs(*(name for name in COST_HEADINGS if has_onnx or name != "onnx_latency_ms"))
    grid = describe.snr_list(comparison.shared_snrs)
    builder.notes.append(f"The score is the mean over {grid}. FLOPs are 2 × MACs, front end included.")
    return builder.table("cost", f"Cost on {comparison.title}")
