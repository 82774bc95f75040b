"""The README's table: a column for each kind of test, and the cost, for the models that ran on `machines`."""

from dataclasses import replace

from more_itertools import one

from bearingbench.analysis.comparisons import headline_metric, make_comparisons
from bearingbench.analysis.groups import ComparisonGroup
from bearingbench.protocols.registry import load_protocol
from bearingbench.records.schema import PLAIN, RunRecord
from bearingbench.records.store import Results
from bearingbench.reports.formats.render import render
from bearingbench.reports.tables import captions, names
from bearingbench.reports.tables.builder import TableBuilder
from bearingbench.reports.tables.leaderboard import HEADLINE_SNR
from bearingbench.reports.tables.table import MISSING, Cell, Column, Table

TESTS = {"cwru-time": "Known machine", "cwru-condition": "Unseen load", "machines": "Unseen machine"}
COSTS = ("params", "latency_ms")


def _is_default(run: RunRecord) -> bool:
    """As `bearingbench run` gives it for one of `TESTS`, with no option."""
    spec, setting = run.spec, run.spec.setting
    if setting.protocol not in TESTS or spec.options or spec.method != PLAIN:
        return False
    protocol = load_protocol(setting.protocol).at_rate(run.data.sample_rate).model_dump(mode="json")
    return all(run.protocol[key] == protocol[key] for key in ("window", "budget", "train_noise"))


def front_table(results: Results) -> str:
    """In Markdown, with its footnotes. A model's cost is that of the first column in which it ran."""
    defaults = make_comparisons(replace(results, runs=list(filter(_is_default, results.runs))))
    comparisons = [
        one(own for own in defaults if (own.setting.protocol, own.noise) == (protocol, "white"))
        for protocol in TESTS
    ]
    rows = ComparisonGroup(comparisons, "", "").rows()
    shown = {row.label: list(rows[row.key].values()) for row in comparisons[-1].rows}
    scores: list[dict[str, Cell]] = []
    costs: dict[str, list[Cell]] = {}
    for comparison in comparisons:
        own = [row for row in comparison.rows if row.label in shown]
        builder = TableBuilder(comparison.of_rows(own), own, "sd")
        cells = builder.scored(headline_metric(comparison), [HEADLINE_SNR], HEADLINE_SNR)
        scores.append(
            {row.label: Cell(cell.text, best=cell.best) for row, cell in zip(own, cells, strict=True)}
        )
        builder.add_costs(*COSTS)
        costs = {row.label: line[1:] for row, line in zip(own, builder.cells, strict=True)} | costs
    lines = [
        [
            Cell(label, marks="".join(captions.footnotes(own))),
            *(column.get(label, Cell()) for column in scores),
            *costs[label],
        ]
        for label, own in shown.items()
    ]
    # Best on a known machine first, below the models that cannot run there.
    lines.sort(key=lambda line: [-float(cell.text.replace(MISSING, "inf")) for cell in line[1:4]])
    columns = [Column("Model", numeric=False), *map(Column, (*TESTS.values(), "Parameters", "Latency, ms"))]
    table = Table("front", "", "", columns, lines)
    table.footnotes = captions.footnotes(row for own in shown.values() for row in own)
    table.footnotes["d"] = "Developed on some of these datasets."
    table.models = names.row_sources(comparisons[-1].rows)
    _title, grid, notes = render([table], "markdown").split("\n\n")
    return f"{grid}\n\n<sub>{notes.strip()}</sub>\n"
