"""Rebuild everything that is computed from the published records. `make results` runs this."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bearingbench.api import reports
from bearingbench.base import plot_style
from bearingbench.base.files import write_atomically
from bearingbench.published import pretrain
from bearingbench.published.front_table import front_table
from bearingbench.records.store import read
from bearingbench.reports.page import Report
from bearingbench.reports.selection import select

RESULTS = Path(__file__).parent
README = RESULTS.parent / "README.md"
KINDS = "leaderboard,overview,noise,ranks,studies"
README_TABLE = re.compile(r"(?<=<!-- make results -->\n).*?(?=<!-- end -->)", re.DOTALL)


def texts() -> dict[Path, str]:
    """Every generated text file, as it should be."""
    table = front_table(read([RESULTS]))
    made = {
        README: README_TABLE.sub(lambda _: table, README.read_text(encoding="utf-8")),
        RESULTS / "claims.md": reports.claims(RESULTS, format="markdown"),
        **pretrain.card_texts(),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for format in ("markdown", "latex"):
            reports.tables(RESULTS, format=format, kind=KINDS, out=scratch)
        tables = Path(scratch).glob("[!.]*")
        return made | {RESULTS / "tables" / path.name: path.read_text(encoding="utf-8") for path in tables}


def pictures() -> Iterator[tuple[Path, plot_style.Picture]]:
    """Every figure of the report, as it should be. Save one before taking the next, while its style holds."""
    with plot_style.style():
        for _, _, parts in Report(select([RESULTS], [], None, "sd", None, False)).sections():
            for part in parts:
                if isinstance(part, plot_style.Picture):
                    yield RESULTS / "figures" / f"{part.name}.png", part


def main() -> None:
    made = {path: text.encode() for path, text in texts().items()}
    made |= {path: plot_style.png(picture.figure) for path, picture in pictures()}
    for name in ("tables", "figures"):
        shutil.rmtree(RESULTS / name, ignore_errors=True)
    for path, content in made.items():
        write_atomically(path, content)


if __name__ == "__main__":
    main()
