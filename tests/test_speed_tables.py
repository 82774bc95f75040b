"""The arithmetic of `make benchmark`, on made-up figures."""

import runpy
from pathlib import Path

from bearingbench.protocols.schema import BUDGETS

SCRIPT = runpy.run_path(Path(__file__).parents[1] / "speed" / "tables.py")
NAMES, STANDARD = SCRIPT["EARLIER_NETWORKS"], BUDGETS["standard"]


def figures(compile_seconds):
    """A run takes us 10 s, the eager peer 40 s and the compiled one 20 s."""
    ours, eager, compiled = (
        {"windows_per_s": STANDARD.windows / seconds, "other_seconds": 0} for seconds in (10, 40, 20)
    )
    tuning = {"bf16": True, "channels_last": False, "looped_scan": False}
    choices = [
        eager | {"tuning": tuning | {"compiled": False}, "compile_seconds": 0},
        compiled | {"tuning": tuning | {"compiled": True}, "compile_seconds": compile_seconds},
    ]
    return {
        "ours": {
            "networks": dict.fromkeys(NAMES, ours | {"precision": "fp32", "flops": 1}),
            "once_seconds": 0,
        },
        "tuned": {"choices": dict.fromkeys(NAMES, choices), "once_seconds": 0},
        "plain": {"networks": dict.fromkeys(NAMES, eager), "once_seconds": 0},
        "peak": {"fp32": 2 * 3 * ours["windows_per_s"] * 4},
    }


def lines(parts):
    return "\n".join(SCRIPT["tables"](parts, cores=2)).splitlines()


def test_the_peer_compiles_once_for_all_seeds_and_only_where_that_repays():
    repaid, wasted = (lines(figures(seconds * STANDARD.seeds)) for seconds in (10, 21))
    assert "| 3.0x" in repaid[2] and "compiled in" in repaid[-3]
    assert "| 4.0x" in wasted[2] and wasted[-3].endswith("| 4.0 | 25% | fp32 | bf16 |")
    assert "| 8.0x" in repaid[3]  # the plain loop does one run at a time


def test_rows_without_figures_say_so():
    rows = lines({"earlier": {}, "study": {}})[2:]
    assert len(rows) == 7 and all("not measured" in row for row in rows)
    assert sum("git's history" in row for row in rows) == 2


def test_a_changed_default_has_both_ratios():
    row = lines({"earlier": {"a": [10, 20, 30], "b": [10, 15]}})[5]
    assert "`a` 2.0x in that form, 3.0x in today's; `b` 1.5x" in row
