"""Records read for a table, a report or a DataFrame."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from bearingbench.store import Results, read_results

DEFAULT_FOLDER = Path("runs")


def read(folders: Sequence[str | Path]) -> Results:
    """Read the folders, or `runs`, with a warning for each damaged record."""
    results = read_results(folders or [DEFAULT_FOLDER])
    for message in results.damaged:
        warnings.warn(f"{message} It is left out.", stacklevel=3)
    return results
