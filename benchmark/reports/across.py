"""Tables that set several protocols side by side. Scores are never averaged across them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from bearingbench.reports import captions, wording
from bearingbench.reports.boards import Board, Row, grouped
from bearingbench.reports.leaderboard import ranked_sheet
from bearingbench.reports.sheet import Sheet
from bearingbench.reports.table import Cell, Column, Table

PER_DATASET_MARKS = "dvp"  # the other marks hold wherever a model runs


@dataclass
class Family:
    """Boards with one budget, training noise and kind of test noise."""

    boards: list[Board]
    title: str
    name: str

    def caption(self) -> str:
        return " ".join([captions.treatment(self.boards[0]), *map(captions.source, self.boards)])

    def citations(self) -> set[str]:
        return {key for board in self.boards for key in captions.citations(board)}

    def rows(self) -> dict[str, dict[str, Row]]:
        """By label, then by the board's name."""
        rows: dict[str, dict[str, Row]] = {}
        for board in self.boards:
            for row in board.rows:
                rows.setdefault(row.label, {})[board.name] = row
        return rows


def families(boards: Sequence[Board], more: Callable[[Board], dict[str, str]] = lambda _: {}) -> list[Family]:
    """The boards in groups that were treated alike, and agree in the facts that `more` gives."""

    def facts(board: Board) -> tuple[tuple[str, str], ...]:
        shared = {
            name: value
            for name, value in wording.setting_facts(board.setting).items()
            if name.startswith(("budget", "training noise"))
        }
        epochs = {"epochs": str(board.setting.recipe.epochs)} if board.setting.budget_windows is None else {}
        return tuple((shared | epochs | {"test noise": board.noise} | more(board)).items())

    groups = sorted(grouped(boards, facts).items(), key=lambda item: (-len(item[1]), item[0]))
    names = [", ".join(dict.fromkeys(board.data.dataset for board in group)) for _, group in groups]
    titles = wording.told_apart(names, [dict(key) for key, _ in groups])
    return [
        Family(group, title, name)
        for (_, group), title, name in zip(groups, titles, wording.slugs(titles), strict=True)
    ]


def headings(family: Family) -> list[str]:
    """Each board's protocol, with only what tells it from the others of its family."""
    facts = [wording.setting_facts(board.setting) for board in family.boards]
    return wording.told_apart([board.setting.protocol for board in family.boards], facts)


def _joined(family: Family, sheets: Sequence[Sheet], table: Table, spread: str) -> Table:
    """`table`, with the caption, footnotes, notes and figures of the sheets that it was made from."""
    table.caption = family.caption()
    for heading, sheet in zip(headings(family), sheets, strict=True):
        table.footnotes |= sheet.footnotes
        table.data += sheet.data()
        table.notes += [f"{heading}: {note}" for note in sheet.notes]
    for text, pairs in grouped(
        zip(headings(family), family.boards, strict=True),
        lambda pair: f"{captions.repeats(pair[1], spread)} {captions.significance(pair[1])}",
    ).items():
        table.caption += f" For {', '.join(heading for heading, _ in pairs)}: {text[0].lower()}{text[1:]}"
    table.citations = family.citations()
    return table


def datasets_table(family: Family, metric: str, spread: str) -> Table:
    """Dataset by model by SNR: the leaderboards one above the other, each ranked by itself."""
    snrs = sorted({snr for board in family.boards for snr in board.snrs}, reverse=True)
    sheets = [ranked_sheet(board, metric, board.shared_snrs, spread) for board in family.boards]
    for sheet in sheets:
        sheet.add_grid(metric, snrs, sheet.board.shared_snrs)
    table = Table(
        f"datasets-{family.name}",
        f"{wording.METRIC_NAMES[metric]} on {family.title}",
        "",
        sheets[0].columns,
        [line for sheet in sheets for line in sheet.cells],
        blocks=dict(
            zip(accumulate((len(s.rows) for s in sheets), initial=0), headings(family), strict=False)
        ),
    )
    return _joined(family, sheets, table, spread)


def overview_table(family: Family, snr: float, metric: str, spread: str) -> Table:
    """Model by protocol at one SNR, in the order of the protocol with the most models."""
    sheets = [Sheet(board, board.rows, spread) for board in family.boards]
    cells: dict[tuple[str, str], Cell] = {}
    for sheet in sheets:
        sheet.add_scores(Column(""), metric, [snr], snr)
        for row, (name_cell, cell) in zip(sheet.rows, sheet.cells, strict=True):
            marks = cell.marks + "".join(mark for mark in name_cell.marks if mark in PER_DATASET_MARKS)
            unranked = Cell(f"{row.done} of {row.planned}")
            cells[sheet.board.name, row.label] = replace(cell, marks=marks) if row.complete else unranked
    largest = max(family.boards, key=lambda board: len(board.rows))
    order = {row.label: index for index, (_, row) in enumerate(largest.ranking(metric, [snr]))}
    lines = []
    for label, rows in sorted(
        family.rows().items(), key=lambda item: (order.get(item[0], len(order)), item[0])
    ):
        marks = "".join(sorted(set(captions.footnotes(rows.values())) - set(PER_DATASET_MARKS)))
        scores = (
            cells[name, rows[name].label] if name in rows else Cell()
            for name in (b.name for b in family.boards)
        )
        lines.append([Cell(label, marks=marks), *scores])
    score = f"{wording.METRIC_NAMES[metric]} at {wording.snr_name(snr)}"
    columns = [Column("Model", numeric=False), *(Column(name, f"{score}, %") for name in headings(family))]
    table = Table(f"overview-{family.name}", f"{score} on {family.title}", "", columns, lines)
    return _joined(family, sheets, table, spread)
