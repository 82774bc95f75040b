"""Signals in text files, as loggers and spreadsheets save them: one sample a line, below any preamble."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from bearingbench.protocols.errors import UserError
from bearingbench.protocols.text import encoding_of

PREVIEW_BYTES = 2**17
MAX_COLUMNS = 256
NON_ASCII = bytes(range(128, 256))
PADDING = " \t\r\n\xa0,;|\x1a"

_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+−]?\d+)?|nan|inf)", re.IGNORECASE)
_COMMA_NUMBER = r"[-+−]?\d+,\d+([eE][-+]?\d+)?"
_GAP = re.compile(r"n/?a|null|none|#(n/a|[\w/]+[!?])", re.IGNORECASE)
_STAMP = re.compile(r"\d+[-/:.]\d.*")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[mµun]?(s|sec|g|v|volts?|pa|m)|m?m/s.{0,2}|in/s|counts|rpm|hz|-|", re.IGNORECASE
)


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
        lines = lines[:2000]
        self.delimiter = _delimiter([line for line in lines if _has_content(line)])
        rows = [_cells(line, self.delimiter) for line in lines]
        kinds = _usual_kinds(rows)
        self.starts_with_text = kinds[0] == "text"
        self.first_line = next(number for number, row in enumerate(rows) if _is_data(row, kinds))
        if _is_numbered_header(rows[self.first_line :]):
            self.first_line += 1
        names = _names(lines[: self.first_line], self.delimiter, len(kinds))
        self.columns = {name: column for column, name in enumerate(names) if kinds[column] == "number"}
        self.cells = {
            name: [
                row[column]
                for row in rows[self.first_line :]
                if column < len(row) and _kind(row[column]) == "number"
            ]
            for name, column in self.columns.items()
        }
        self.heads = {name: np.array([_value(cell) for cell in cells]) for name, cells in self.cells.items()}

    def read(self, chosen: Sequence[str], block: int) -> Iterator[np.ndarray]:
        for name in chosen:
            _refuse_thousands(self.cells[name])
        columns = [self.columns[name] for name in chosen]
        with self.path.open(encoding=self.encoding, errors="replace") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            number = self.first_line
            body = islice(file, number, None)
            while lines := list(islice(body, max(1, block // 4 // len(self.columns)))):
                if any(map(_has_content, lines)):
                    yield self._parse(lines, columns, number)
                number += len(lines)

    def _parse(self, lines: list[str], columns: list[int], skipped: int) -> np.ndarray:
        # NumPy reads plain lines quickly. Going line by line reads the rest, or finds the fault.
        openings = {line.lstrip(' "')[:1] for line in lines}
        if self.starts_with_text or not any(each.isalpha() or each == "#" for each in openings):
            plain = lines if self.delimiter == "," else [line.replace(",", ".") for line in lines]
            with contextlib.suppress(ValueError):
                values = np.loadtxt(
                    plain, delimiter=self.delimiter, usecols=columns, quotechar='"', comments=None, ndmin=2
                )
                if np.isfinite(values).all():
                    return values.T
        rows = []
        for number, line in enumerate(lines, start=skipped + 1):
            if _has_content(line):
                cells = _cells(line, self.delimiter) + [""] * max(columns)
                if _kind(cells[0]) == "text" and not self.starts_with_text and not _GAP.fullmatch(cells[0]):
                    _finite(cells[0], number)  # a line of totals is no sample
                rows.append([_finite(cells[column], number) for column in columns])
        return np.array(rows).T


def _has_content(line: str) -> bool:
    """Comments and empty rows are skipped. A spreadsheet's #N/A is a gap, not a comment."""
    text = line.strip(PADDING)
    return text[:1] not in ("", "#") or bool(_GAP.match(text))


def _cells(line: str, delimiter: str | None) -> list[str]:
    cells = (
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if delimiter else line.split()
    )
    return [cell.strip().strip("\"'") for cell in cells]


def _kind(cell: str) -> str:
    if _NUMBER.fullmatch(cell):
        return "number"
    return "stamp" if _STAMP.fullmatch(cell) else "text" if cell else ""


def _value(cell: str) -> float:
    return float(cell.replace(",", ".").replace("−", "-"))


def _finite(cell: str, line: int) -> float:
    if _kind(cell) != "number" or not np.isfinite(value := _value(cell)):
        raise UserError(
            f"Line {line:,} has {repr(cell[:40]) if cell else 'nothing'} where a sample should be. "
            "NaN, gaps, thousands separators and notes cannot be read: correct it, or cut the file there."
        )
    return value


def _delimiter(lines: list[str]) -> str | None:
    """What separates columns; none for spaces, or for one column."""

    def mostly(pattern: str) -> bool:
        return sum(bool(re.search(pattern, line)) for line in lines) > len(lines) / 2

    for delimiter in ";|\t":
        if mostly(re.escape(delimiter)):
            return delimiter
    if not mostly(",") or (
        mostly(rf"[^\s,] +{_COMMA_NUMBER}( +{_COMMA_NUMBER})* *$") and not mostly(r"\.\d+,|:\d+,")
    ):
        return None
    # Lines such as 12,5 hold one number or two. Any line such as 12,-5 or 0.1,5 shows that it is two.
    lines = [line.strip() for line in lines]
    pairs = [line for line in lines if re.fullmatch(_COMMA_NUMBER, line)]
    others = [line for line in lines if not re.fullmatch(rf"{_COMMA_NUMBER}|[-+−]?\d+", line)]
    if len(pairs) < len(others) or any(re.fullmatch(r"[-+\d.]+,[-+\d., ]*", line) for line in others):
        return ","
    if any(re.search(r"^[-−]0,|,0\d|\d[eE]", line) for line in pairs):
        return None
    if others:
        return "," if "," in others[-1] else None
    raise UserError(
        f"A line such as {pairs[0]!r} may be one number with a decimal comma, or two columns. "
        "Add a header line that names each column."
    )


def _usual_kinds(rows: list[list[str]]) -> tuple[str, ...]:
    """The kind of each column in the lines of samples."""
    shapes = Counter(tuple(map(_kind, row)) for row in rows)
    kinds = max((shape for shape in shapes if "number" in shape), key=shapes.__getitem__, default=())
    if not kinds:
        raise UserError("It holds no lines of plain numbers. Export the samples without units or separators.")
    while not kinds[-1]:
        kinds = kinds[:-1]
    if len(kinds) > MAX_COLUMNS:
        raise UserError(
            f"It has over {MAX_COLUMNS} columns. Save one sample a line, and one channel a column."
        )
    return kinds


def _is_data(row: list[str], kinds: tuple[str, ...]) -> bool:
    """A line of samples, even one with a gap, starts as the others do. Metadata starts with a word."""
    own = tuple("number" if _GAP.fullmatch(cell) else _kind(cell) for cell in row[: len(kinds)])
    starts_alike = kinds[0] != "text" and own[:1] in (kinds[:1], ("",))
    return own == kinds or (len(own) == len(kinds) and starts_alike and "number" in own)


def _is_numbered_header(rows: list[list[str]]) -> bool:
    """pandas names unnamed columns 0, 1, 2, and leaves its index without a name."""
    indexed = rows[0][0] == ""
    names = rows[0][indexed:]
    if len(rows[0]) < 2 or names != [str(number) for number in range(len(names))]:
        return False
    return indexed or (len(rows) > 1 and all("." in cell for cell in rows[1]))


def _names(preamble: list[str], delimiter: str | None, width: int) -> list[str]:
    """From the last line that names every column, unless that holds only units."""
    lines = [line.strip(" ").lstrip("#%") for line in preamble if line.strip(PADDING + "-=#")]
    rows = [_cells(line, delimiter) for line in lines[-2:]]
    if delimiter is None:  # names may then hold single spaces
        spaced = [re.split(r"\s{2,}", line.strip().strip('"')) for line in lines[-2:]]
        rows = [row if len(row) == width else other for row, other in zip(rows, spaced, strict=True)]
    rows = [row for row in rows if len(row) >= width]
    if len(rows) == 2 and all(map(_UNIT.fullmatch, rows[1])):
        rows.pop()
    header = rows[-1][:width] if rows else [""] * width
    return [
        f"{name}:{number}".lstrip(":") if not name or header.count(name) > 1 else name
        for number, name in enumerate(header, start=1)
    ]


def _refuse_thousands(cells: list[str]) -> None:
    """Beside whole numbers such as 987, 1,234 is more likely a thousand and more than one and a bit."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    grouped = all(re.fullmatch(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    if marked and grouped and len(marked) < len(cells):
        raise UserError(f"{marked[0]!r} may hold a thousands separator. Export the samples without one.")
