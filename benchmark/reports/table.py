"""A table as content, free of any output format."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

MISSING = "–"


def one_line(text: str) -> str:
    """Line breaks and control characters in a user's names would break a row, or drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


@dataclass(frozen=True)
class Cell:
    text: str = MISSING
    spread: str = ""  # follows a plus-minus sign
    best: bool = False
    tied: bool = False  # not distinguishable from the best
    marks: str = ""  # a letter for each footnote


@dataclass(frozen=True)
class Column:
    heading: str
    group: str = ""  # a heading over this column and its like neighbours
    numeric: bool = True


@dataclass
class Table:
    name: str  # safe in a file name, a LaTeX label and a link
    title: str
    caption: str
    columns: list[Column]
    rows: list[list[Cell]]
    keys: int = 1  # so many leading columns say what a row is
    footnotes: dict[str, str] = field(default_factory=dict)  # by mark
    notes: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # never wrapped, so that they can be pasted
    data: list[dict[str, Any]] = field(default_factory=list)  # the unrounded figures, for CSV
    citations: set[str] = field(default_factory=set)  # keys in references.bib

    def legend(self, best: str, tied: str, missing: str = MISSING) -> list[str]:
        """What a format's signs mean, for those that the table uses."""
        cells = [cell for row in self.rows for cell in row]
        lines = [f"{best} best mean."] if any(cell.best for cell in cells) else []
        if any(cell.tied for cell in cells):
            lines.append(f"{tied} not distinguishable from the best.")
        if any(cell.text == MISSING for cell in cells):
            lines.append(f"{missing} missing or not applicable.")
        return lines

    def starts_block(self, index: int) -> bool:
        """Whether a row is the first under its outer key, in a table with two keys."""
        return self.keys > 1 and (index == 0 or self.rows[index][0] != self.rows[index - 1][0])

    def groups(self, panel: Sequence[int]) -> list[tuple[str, list[int]]]:
        """The columns of `panel`, in stretches that share a group heading."""
        return [(name, list(run)) for name, run in groupby(panel, lambda index: self.columns[index].group)]

    def panels(self, width_of: Callable[[int], float], limit: float) -> list[list[int]]:
        """Column indices in blocks no wider than `limit`, each led by the key columns.

        A group of columns is cut only if it is too wide for a block of its own.
        """
        keys = list(range(self.keys))
        widths = [width_of(index) for index in range(len(self.columns))]
        room = limit - sum(widths[: self.keys])
        panels: list[list[int]] = [[]]
        for _, group in self.groups(range(self.keys, len(self.columns))):
            whole = sum(widths[index] for index in group) <= room
            for piece in [group] if whole else [[index] for index in group]:
                if panels[-1] and sum(widths[index] for index in panels[-1] + piece) > room:
                    panels.append([])
                panels[-1] += piece
        return [keys + panel for panel in panels]
