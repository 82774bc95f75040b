"""The figures of one comparison that need only its records."""

import re

import numpy as np
import seaborn
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bearingbench.analysis.comparisons import Comparison, Row
from bearingbench.analysis.measures import measure_of
from bearingbench.analysis.statistics import mean
from bearingbench.base import plot_style, wording
from bearingbench.base.plot_style import COLUMN, WIDTH, Picture, fitted, inches
from bearingbench.protocols.schema import CLEAN
from bearingbench.records import describe
from bearingbench.reports.figures.lines import Line, line_figure
from bearingbench.reports.figures.looks import looks
from bearingbench.reports.tables import captions
from bearingbench.reports.tables.leaderboard import headline_snr

MOST_ROWS = 32
MOST_CURVES = 10  # of one row
PANELS = 4  # of a figure that shows one model at several SNRs
MOST_ANNOTATED = 12  # classes
CELL = 0.23  # inches that a number in a matrix needs
PLAIN = FuncFormatter(lambda value, _: re.sub(r"(?:\.0*|(\.\d*[1-9])0*)(?=[kMGT])", r"\1", wording.si(value)))


def drawn_rows(comparison: Comparison, metric: str) -> tuple[list[Row], str]:
    """The ranked rows, in the table's order, and a sentence on any that are not drawn."""
    rows = [row for place, row in comparison.ranking(metric, comparison.shared_snrs) if place][:MOST_ROWS]
    left = len(comparison.rows) - len(rows)
    return rows, f" Not drawn: {wording.count(left, 'row')}, unranked or past the first {MOST_ROWS}." * bool(
        left
    )


def panel_snrs(row: Row) -> list[float]:
    """A few SNRs across the row's range, with the papers' among them."""
    snrs = sorted(row.scores, reverse=True)
    chosen = {snrs[0], snrs[-1], headline_snr(snrs)}
    rest = [snr for snr in snrs if snr not in chosen]
    rest.sort(key=lambda snr: abs(snrs.index(snr) - len(snrs) / 3))
    return sorted([*chosen, *rest][:PANELS], reverse=True)


def snr_figure(comparison: Comparison, metric: str) -> Picture:
    rows, left_out = drawn_rows(comparison, metric)
    noisy = sorted(snr for snr in comparison.snrs if snr != CLEAN) or [0]
    step = max((noisy[-1] - noisy[0]) / 5, 1)
    places = {snr: noisy[-1] + step if snr == CLEAN else snr for snr in sorted(comparison.snrs)}
    lines = [
        Line(row, {x: row.sample(metric, [snr]) for snr, x in places.items() if comparison.whole(row, [snr])})
        for row in rows
    ]
    ticks = {x: describe.snr_name(snr).removesuffix(" dB").replace("-", "−") for snr, x in places.items()}
    title = measure_of(metric).title
    figure, reading = line_figure(lines, ticks, "SNR, dB", f"{title}, %")
    caption = f"{title} against SNR on {comparison.title}. {captions.repeats(comparison, 'sd')}{reading}"
    return Picture(f"snr-{comparison.name}", caption + left_out, figure)


def cost_figure(comparison: Comparison, metric: str) -> Picture | None:
    ranked = drawn_rows(comparison, metric)[0]
    rows = [row for row in ranked if row.costs]
    if not rows:
        return None
    figure, panels = plot_style.grid(2, 2, 2.4, sharey=True)
    handles, look_of = {}, looks(rows)
    for axes, name, label in zip(
        panels, ("flops", "latency_ms"), ("FLOPs of a window", "Latency, ms"), strict=True
    ):
        points = []
        for row in rows:
            if cost := comparison.cost_of(row, name):
                points.append((cost, 100 * mean(row.sample(metric, comparison.shared_snrs).values())))
                (handles[row.label],) = axes.plot(
                    *points[-1], markersize=6, **look_of[row.label] | {"linestyle": ""}
                )
        if points:
            best, sign = (np.maximum, -1) if measure_of(metric).higher_is_better else (np.minimum, 1)
            costs, scores = np.array(sorted(points, key=lambda point: (point[0], sign * point[1]))).T
            axes.step(costs, best.accumulate(scores), where="post", color="0.75", linewidth=1, zorder=1)
            axes.set(xscale="log", xlim=(costs[0] / 3.2, costs[-1] * 3.2))
            if costs[-1] < 10 * costs[0]:  # powers of ten alone might give one tick, and so no scale
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set(major_formatter=PLAIN, minor_formatter=NullFormatter())
        axes.set_xlabel(label)
    panels[0].set_ylabel(f"Mean {measure_of(metric).noun}, %")
    shown = [row for row in rows if row.label in handles]
    plot_style.add_legend(
        figure, [handles[row.label] for row in shown], [fitted(row.label, 2) for row in shown]
    )
    caption = (
        f"Mean {measure_of(metric).noun} over {describe.snr_list(comparison.shared_snrs)} against cost on "
        f"{comparison.title}. The line is the best score at no greater cost."
    )
    if not all(comparison.cost_of(row, name) for row in ranked for name in ("flops", "latency_ms")):
        caption += " A model whose cost is not known is left out."
    if apart := [row.label for row in rows if comparison.in_another_pass(row)]:
        caption += f" Timed in another pass than the rest, so placed only roughly: {', '.join(apart)}."
    return Picture(
        f"cost-{comparison.name}",
        caption + (f" Timed on {comparison.timed_on[0]}." if comparison.timed_on else ""),
        figure,
    )


def curves_figure(comparison: Comparison, metric: str) -> Picture | None:
    """Validation macro-F1, or the training loss where the protocol has no validation set."""
    trainings = {
        row.label: [run.training for run in row.runs if run.training and len(run.training.curve) > 1][
            :MOST_CURVES
        ]
        for row in drawn_rows(comparison, metric)[0]
    }
    trainings = {label: logs for label, logs in trainings.items() if logs}
    if not trainings:
        return None
    validated = all(logs[0].curve[0].validation_macro_f1 is not None for logs in trainings.values())
    name, scale, axis = (
        ("validation_macro_f1", 100, "Validation F1, %") if validated else ("train_loss", 1, "Training loss")
    )
    columns, width = (min(len(trainings), 2), COLUMN) if len(trainings) <= 4 else (5, WIDTH)
    figure, panels = plot_style.grid(len(trainings), columns, 1.1, width, sharex=True, sharey=True)
    for axes, (label, logs) in zip(panels, trainings.items(), strict=True):
        for training in logs:
            windows = [point.windows for point in training.curve]
            values = scale * np.array([getattr(point, name) for point in training.curve], dtype=float)
            axes.plot(
                windows,
                values,
                "-o",
                markevery=[training.selected],
                markersize=3,
                linewidth=0.9,
                color=plot_style.COLOURS[0],
            )
        axes.set_title(fitted(label, 1.25))
        axes.xaxis.set(major_locator=MaxNLocator(3), major_formatter=PLAIN)
        axes.yaxis.set_major_locator(MaxNLocator(4))
    figure.supxlabel("Training windows")
    figure.supylabel(axis)
    caption = (
        f"Learning curves on {comparison.title}, of up to {MOST_CURVES} runs a model. A dot marks the "
        "weights that were kept."
    )
    return Picture(f"curves-{comparison.name}", caption, figure)


def confusion_figure(comparison: Comparison, row: Row) -> Picture:
    snrs = panel_snrs(row)
    names, key = plot_style.class_names(comparison.data.classes)
    margin = 0.3 + max(map(inches, names))  # for the names
    columns = min(len(snrs), 2)
    width = COLUMN if margin + columns * (CELL * len(names) + 0.1) <= COLUMN else WIDTH
    side = min((width - margin) / columns, 0.7 + 0.8 * CELL * len(names))
    figure, panels = plot_style.grid(len(snrs), columns, side, width, sharex=True, sharey=True)
    figure.set_figheight(figure.get_figheight() + margin - 0.3)
    is_annotated = CELL * len(names) <= (width - margin) / columns and len(names) <= MOST_ANNOTATED
    for axes, snr in zip(panels, snrs, strict=True):
        counts = np.sum([score.confusion for score in row.scores[snr].values()], axis=0)
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.imshow(
            shares,
            cmap=seaborn.color_palette("Blues", as_cmap=True),
            vmin=0,
            vmax=100,
            aspect="auto",
            interpolation="none",
        )
        for true, said in np.argwhere(shares >= 0.5) if is_annotated else ():
            colour = "white" if shares[true, said] > 55 else "black"
            axes.text(
                said,
                true,
                f"{shares[true, said]:.0f}",
                ha="center",
                va="center",
                color=colour,
                in_layout=False,
            )
        ticks = range(0, len(names), -(-len(names) // 20))
        axes.set_xticks(ticks, [names[tick] for tick in ticks], rotation=90)
        axes.set_yticks(ticks, [names[tick] for tick in ticks])
        axes.set_title(describe.snr_name(snr))
        axes.grid(False)
    figure.supxlabel("Predicted class")
    figure.supylabel("True class")
    caption = (
        f"Confusion matrices of {row.label} on {comparison.title}, in per cent of each true class, summed "
        f"over its runs.{key}"
    )
    return Picture(f"confusion-{comparison.name}-{row.key.name}", caption, figure)
