"""The layout of a text file of samples: its delimiter, where its preamble ends, and its columns."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from bearingbench.protocols.errors import UserError

MAX_COLUMNS = 256
PADDING = " \t\r\n\xa0,;|\x1a"

NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+−]?\d+)?|nan|inf)", re.IGNORECASE)
_COMMA_NUMBER = r"[-+−]?\d+,\d+([eE][-+]?\d+)?"
GAP = re.compile(r"n/?a|null|none|#(n/a|[\w/]+[!?])", re.IGNORECASE)
_STAMP = re.compile(r"\d+[-/:.]\d.*")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[mµun]?(s|sec|g|v|volts?|pa|m)|m?m/s.{0,2}|in/s|counts|rpm|hz|-|", re.IGNORECASE
)
# A decimal with more stuck to it is a sample that cannot be read, unless it is a date, a name or a setting.
_SPOILT = re.compile(r"[-+−]*\d*[.,]+\d[^\s_]*( +(?P<unit>\S+))?")
_NO_SAMPLE = re.compile(r"\d{1,4}\.\d\d?\.\d+\b.*|[\d.,]+(k?hz|rpm|hp|kw|in|inch|kn|nm)", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    delimiter: str | None  # none for spaces, or for one column
    first_line: int  # of the samples, from 0
    columns: dict[str, int]  # the position of each column of numbers, by name
    width: int  # the columns of any kind that the samples fill or the header names
    starts_with_text: bool


def find_layout(lines: list[str]) -> Layout:
    """From the first lines of a file."""
    delimiter = _delimiter([line for line in lines if has_content(line)])
    rows = [cells_of(line, delimiter) for line in lines]
    kinds = _usual_kinds(rows)
    first_line = _first_line(rows, kinds)
    header = _header(lines[:first_line], delimiter, len(kinds))
    names = [
        f"{name}:{number}".lstrip(":") if not name or header[: len(kinds)].count(name) > 1 else name
        for number, name in enumerate(header[: len(kinds)], start=1)
    ]
    columns = {name: column for column, name in enumerate(names) if kinds[column] == "number"}
    width = max([len(kinds), *(number for number, name in enumerate(header, start=1) if name)])
    return Layout(delimiter, first_line, columns, width, kinds[0] == "text")


def has_content(line: str) -> bool:
    """Comments and empty rows are skipped. A spreadsheet's #N/A is a gap, not a comment."""
    text = line.strip(PADDING)
    return text[:1] not in ("", "#") or bool(GAP.match(text))


def cells_of(line: str, delimiter: str | None) -> list[str]:
    cells = (
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if delimiter else line.split()
    )
    return [cell.strip().strip("\"'") for cell in cells]


def kind_of(cell: str) -> str:
    """A spoilt sample counts as a number, so that it is refused when read, and not passed over as a note."""
    if NUMBER.fullmatch(cell):
        return "number"
    spoilt = _SPOILT.fullmatch(cell)
    if spoilt and _UNIT.fullmatch(spoilt["unit"] or "") and not _NO_SAMPLE.fullmatch(cell):
        return "number"
    return "stamp" if _STAMP.fullmatch(cell) else "text" if cell else ""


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
    shapes = Counter(tuple(map(kind_of, row)) for row in rows)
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


def _first_line(rows: list[list[str]], kinds: tuple[str, ...]) -> int:
    first = next(number for number, row in enumerate(rows) if _is_data(row, kinds))
    if _is_numbered_header(rows[first:]):
        return first + 1
    # Between the header and the samples, a line that starts as they do is one of them, though incomplete.
    if first > 1 and len(kinds) > 1 and kinds[0] != "text":
        above, line = (tuple(map(kind_of, row[: len(kinds)])) for row in rows[first - 2 : first])
        if above == ("text",) * len(kinds) and line[:1] == kinds[:1]:
            return first - 1
    return first


def _is_data(row: list[str], kinds: tuple[str, ...]) -> bool:
    """A line of samples, even one with a gap, starts as the others do. Metadata starts with a word."""
    if len(kinds) == 1 and "text" in map(kind_of, row[1:]):  # such as 12000 Hz, above a lone column
        return False
    own = tuple("number" if GAP.fullmatch(cell) else kind_of(cell) for cell in row[: len(kinds)])
    starts_alike = kinds[0] != "text" and own[:1] in (kinds[:1], ("",))
    return own == kinds or (len(own) == len(kinds) and starts_alike and "number" in own)


def _is_numbered_header(rows: list[list[str]]) -> bool:
    """pandas names unnamed columns 0, 1, 2, and leaves its index without a name."""
    indexed = rows[0][0] == ""
    names = rows[0][indexed:]
    if len(rows[0]) < 2 or names != [str(number) for number in range(len(names))]:
        return False
    return indexed or (len(rows) > 1 and all("." in cell for cell in rows[1]))


def _header(preamble: list[str], delimiter: str | None, width: int) -> list[str]:
    """The cells of the last line that names every column, unless that holds only units."""
    lines = [line.strip(" ").lstrip("#%") for line in preamble if line.strip(PADDING + "-=#")]
    rows = [cells_of(line, delimiter) for line in lines[-2:]]
    if delimiter is None:  # names may then hold single spaces
        spaced = [re.split(r"\s{2,}", line.strip().strip('"')) for line in lines[-2:]]
        rows = [row if len(row) == width else other for row, other in zip(rows, spaced, strict=True)]
    rows = [row for row in rows if len(row) >= width]
    if len(rows) == 2 and all(map(_UNIT.fullmatch, rows[1])):
        rows.pop()
    return rows[-1] if rows else [""] * width
