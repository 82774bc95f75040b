"""The user's list of recordings: a CSV file as a spreadsheet saves it."""

import csv
import difflib
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bearingbench.protocols.errors import UserError, unknown_name
from bearingbench.protocols.names import split_channels, user_path
from bearingbench.protocols.schema import MAX_RATE, MIN_RATE
from bearingbench.protocols.sources import Source
from bearingbench.protocols.text import encoding_of

COLUMNS = ("file", "label", "sample_rate", "bearing", "condition", "rpm", "channel", "split")
ALIASES = {
    "filename": "file",
    "file_name": "file",
    "samplerate": "sample_rate",
    "sampling_rate": "sample_rate",
    "channels": "channel",
}
PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val"), "validation"
)
MAX_BYTES = 50_000_000
SLOW_RPM = 10


def read_manifest(path: Path, default_channels: Sequence[str] = ()) -> list[Source]:
    try:
        sources, problems = [], []
        for line, row in _rows(path):
            try:
                sources.append(_source(row, path.parent, tuple(default_channels)))
            except UserError as error:
                problems.append(f"Line {line}: {error}")
        if problems:
            raise UserError("\n  ".join(problems[:20]))
        _check_together(sources)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV file ({error}). Check its quotes, or save it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read the manifest {path}: {error.strerror}.") from None
    # One file may give several recordings, each from its own sensor.
    uses = Counter(each.name for each in sources)
    return [
        replace(each, name=f"{each.name}:{'+'.join(each.channels)}") if uses[each.name] > 1 else each
        for each in sources
    ]


def _typed(cell: str) -> str:
    """A keyword or number in plain lower case, also where it was typed full-width."""
    return unicodedata.normalize("NFKC", cell).lower()


def _column(heading: str) -> str:
    """Sample Rate (Hz) is sample_rate."""
    name = "_".join(re.findall(r"[^\W_]+", _typed(heading))).removesuffix("_hz")
    return ALIASES.get(name, name)


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Line numbers and cells below the header, which is the line that names the most columns."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"A manifest lists signal files, and is at most {MAX_BYTES // 10**6} MB.")
    content = path.read_bytes()
    lines = io.StringIO(content.decode(encoding_of(content)).lstrip("\ufeff"), newline=None).readlines()
    headings = [
        (number, delimiter, [_column(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])])
        for number, line in enumerate(lines[:100])
        for delimiter in ",;\t|"
    ]
    start, delimiter, header = max(
        headings, key=lambda each: len(set(each[2]) & set(COLUMNS)), default=(0, ",", [])
    )
    _check_header(header)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        cells = [cell.replace("\u200b", "").strip() for cell in cells]
        row, line = dict(zip(header, cells, strict=False)), start + 1 + reader.line_num
        if not any(cells) or (cells[0].startswith("#") and not Path(row.get("file", "")).suffix):
            continue
        if any(cells[len(header) :]):
            raise UserError(
                f"Line {line} has more cells than the header. Quote any cell that holds {delimiter!r}."
            )
        yield line, dict.fromkeys(COLUMNS, "") | row


def _check_header(header: list[str]) -> None:
    absent = [name for name in COLUMNS if name not in header]
    for name in header:
        if name in COLUMNS and header.count(name) > 1:
            raise UserError(f"The column {name!r} appears twice. Keep one.")
        # Other columns are the user's notes, unless they look like a slip for one of ours.
        if name not in COLUMNS and (meant := difflib.get_close_matches(name, absent, n=1, cutoff=0.8)):
            raise UserError(f"Unknown column {name!r}. Did you mean {meant[0]!r}? Rename it either way.")
    if lacking := [name for name in ("file", "label") if name in absent]:
        raise UserError(
            f"No column is named {' or '.join(map(repr, lacking))}. A manifest's header is "
            f"file,label,sample_rate and optionally {', '.join(COLUMNS[3:])}; "
            "each line below it names one signal file."
        )


def _source(row: dict[str, str], folder: Path, default_channels: tuple[str, ...]) -> Source:
    for column in ("file", "label"):
        if not row[column]:
            raise UserError(f"The {column} is empty. Fill it in, or delete the line.")
    part = _typed(row["split"])
    if part and part not in PARTS:
        raise unknown_name("split", row["split"], set(PARTS.values()))
    rate = _number(row, "sample_rate", "hz", MIN_RATE)
    if rate is not None and not MIN_RATE <= rate <= MAX_RATE:
        raise UserError(
            f"The sample_rate is in hertz, from {MIN_RATE} to {MAX_RATE}, not {row['sample_rate']!r}."
        )
    name = os.path.normpath(row["file"].replace("\\", "/"))
    label, bearing, condition = (
        " ".join(unicodedata.normalize("NFC", row[column]).split())
        for column in ("label", "bearing", "condition")
    )
    return Source(
        name=name,
        label=label,
        file=str(user_path(name, folder)),
        sample_rate=rate,
        channels=tuple(split_channels(row["channel"])) or default_channels,
        bearing=bearing or None,
        condition=condition or None,
        rpm=_number(row, "rpm", "rpm", SLOW_RPM),
        part=PARTS.get(part),
    )


def _number(row: dict[str, str], column: str, unit: str, least: float) -> float | None:
    """A quantity in any locale. Where 12,000 as a decimal would be below `least`, it is twelve thousand."""
    text = re.sub(r"[\s'’_]", "", _typed(row[column])).removesuffix(unit)
    if text in ("", "-", "na", "n/a", "nan"):
        return None
    text, scale = (text[:-1], 1000) if text.endswith("k") else (text, 1)
    if scale == 1 and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        if float(text.replace(",", ".")) >= least:
            raise UserError(
                f"The {column} {row[column]!r} may hold a decimal mark or a thousands separator. "
                f"Write {re.sub('[.,]', '', text)} or {float(text.replace(',', '.')):.4f}."
            )
        text = re.sub("[.,]", "", text)
    elif grouped := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?", text):
        text = text.replace(grouped[1], "") if scale == 1 else text
    if not re.fullmatch(r"\+?\d+([.,]\d*)?(e[-+]?\d{1,2})?", text):
        raise UserError(f"The {column} should be a number that is not negative, not {row[column]!r}.")
    return round(float(text.replace(",", ".")) * scale, 6)


def _check_together(sources: list[Source]) -> None:
    if not sources:
        raise UserError("It lists no recordings. Add one line for each signal file.")
    for (name, _), count in Counter((each.name, each.channels) for each in sources).items():
        if count > 1:
            raise UserError(f"{name} is listed {count} times. Keep one line.")
    # Two spellings would make two classes, or put one bearing on both sides of a split.
    for column in ("label", "bearing", "condition"):
        spellings: dict[str, str] = {}
        for name in filter(None, (getattr(each, column) for each in sources)):
            if (first := spellings.setdefault(name.casefold(), name)) != name:
                raise UserError(
                    f"The {column}s {first!r} and {name!r} differ only in case. Spell them alike."
                )
    unplaced = [each.name for each in sources if not each.part]
    if 0 < len(unplaced) < len(sources):
        raise UserError(
            f"{unplaced[0]} has no split. Give train, validation or test on every line, or on none."
        )
