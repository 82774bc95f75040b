"""Signals in text files, as loggers and spreadsheets save them: one sample a line, below any preamble."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import mode

import numpy as np

from bearingbench.protocols.errors import UserError
from bearingbench.protocols.text import encoding_of
from bearingbench.protocols.text_layout import GAP, NUMBER, cells_of, find_layout, has_content, kind_of

PREVIEW_BYTES = 2**17
PREVIEW_LINES = 2000
NON_ASCII = bytes(range(128, 256))


class NumberTable:
    """The numeric columns of a text file. Its layout is worked out from the first lines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            preview = file.read(PREVIEW_BYTES)
        self.encoding = encoding_of(preview.rstrip(NON_ASCII))  # the preview may end within a character
        lines = re.split(r"\r\n|\r|\n", preview.decode(self.encoding, errors="replace").lstrip("\ufeff"))
        if len(preview) == PREVIEW_BYTES:
            lines = lines[:-1] or lines  # the last is incomplete
        self.layout = layout = find_layout(lines[:PREVIEW_LINES])
        body = lines[layout.first_line : PREVIEW_LINES]
        self.usual_pieces = mode(self._pieces(body) or [0])
        rows = [cells_of(line, layout.delimiter) for line in body]
        self.numbers = {
            name: [found[0] for row in rows if column < len(row) and (found := _leading_number(row[column]))]
            for name, column in layout.columns.items()
        }
        self.heads = {
            name: np.array([_value(text) for text in texts]) for name, texts in self.numbers.items()
        }

    def read(self, chosen: Sequence[str], block: int) -> Iterator[np.ndarray]:
        for name in chosen:
            _refuse_thousands(self.numbers[name])
        columns = [self.layout.columns[name] for name in chosen]
        with self.path.open(encoding=self.encoding, errors="replace") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            number = self.layout.first_line
            body = islice(file, number, None)
            while lines := list(islice(body, max(1, block // 4 // len(self.layout.columns)))):
                if any(map(has_content, lines)):
                    yield self._parse(lines, columns, number)
                number += len(lines)

    def _pieces(self, lines: list[str]) -> list[int]:
        """How many pieces the delimiter cuts each line into, leaving out blank lines."""
        delimiter = self.layout.delimiter
        return [len(line.split(delimiter)) for line in lines if line.strip()]

    def _parse(self, lines: list[str], columns: list[int], skipped: int) -> np.ndarray:
        # NumPy reads plain lines quickly. Going line by line reads the rest, or finds the fault.
        delimiter, openings = self.layout.delimiter, {line.lstrip(' "')[:1] for line in lines}
        has_notes = not self.layout.starts_with_text and any(
            each.isalpha() or each == "#" for each in openings
        )
        if not has_notes and set(self._pieces(lines)) == {self.usual_pieces}:
            plain = lines if delimiter == "," else [line.replace(",", ".") for line in lines]
            with contextlib.suppress(ValueError):
                values = np.loadtxt(
                    plain, delimiter=delimiter, usecols=columns, quotechar='"', comments=None, ndmin=2
                )
                if np.isfinite(values).all():
                    return values.T
        numbered = enumerate(lines, start=skipped + 1)
        return np.array(
            [self._row(line, number, columns) for number, line in numbered if has_content(line)]
        ).T

    def _row(self, line: str, number: int, columns: list[int]) -> list[float]:
        layout = self.layout
        found = cells_of(line, layout.delimiter)
        cells = found + [""] * (layout.width + 1)
        if kind_of(cells[0]) == "text" and not layout.starts_with_text and not GAP.fullmatch(cells[0]):
            _finite(cells[0], number)  # a line of totals is no sample
        values = [_finite(cells[column], number) for column in columns]
        if len(found) <= max(layout.columns.values()) or kind_of(cells[layout.width]) == "number":
            raise UserError(
                f"Line {number:,} has more or fewer numbers than the others, so it is unclear which is the "
                "sample. Correct it, or cut the file there."
            )
        return values


def _leading_number(cell: str) -> re.Match[str] | None:
    return NUMBER.match(cell) if kind_of(cell) == "number" else None


def _value(cell: str) -> float:
    return float(cell.replace(",", ".").replace("−", "-"))


def _finite(cell: str, line: int) -> float:
    if not NUMBER.fullmatch(cell) or not np.isfinite(value := _value(cell)):
        raise UserError(
            f"Line {line:,} has {repr(cell[:40]) if cell else 'nothing'} where a sample should be. "
            "NaN, gaps, thousands separators and notes cannot be read: correct it, or cut the file there."
        )
    return value


def _refuse_thousands(cells: list[str]) -> None:
    """Beside whole numbers such as 987, 1,234 is more likely a thousand and more than one and a bit."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    grouped = all(re.fullmatch(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    if marked and grouped and len(marked) < len(cells):
        raise UserError(f"{marked[0]!r} may hold a thousands separator. Export the samples without one.")
