"""The published runs, set beside a user's wherever the two are comparable."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import bearingbench.published
from bearingbench.records import RunRecord
from bearingbench.reports import wording
from bearingbench.reports.boards import Board, board_facts, make_boards
from bearingbench.reports.reading import read
from bearingbench.store import Results, merge_runs

FOLDER = Path(bearingbench.published.__file__).parent


def read_published() -> Results:
    return read([FOLDER]) if (FOLDER / "records").is_dir() else Results()


def _why_not(board: Board, published: Sequence[Board]) -> str:
    """How the nearest published board differs; of equally near ones, that with the most rows."""
    protocol, facts = board.setting.protocol, board_facts(board)
    largest_first = sorted(published, key=lambda each: -len(each.rows))
    namesakes = [board_facts(each) for each in largest_first if each.setting.protocol == protocol]
    if not namesakes:
        names = ", ".join(dict.fromkeys(each.setting.protocol for each in published)) or "none"
        return f"No published rows: protocol {protocol} has none. Published protocols: {names}."
    nearest = min(namesakes, key=lambda other: len(wording.varying([facts, other])))
    reasons = (
        f"{name} is {facts.get(name, 'not set')} here and {nearest.get(name, 'not set')} there"
        for name in wording.varying([facts, nearest])
    )
    return f"No published rows, since the nearest published runs differ: {'; '.join(reasons)}."


def _narrowed(board: Board, seeds: set[int], snrs: set[float]) -> list[RunRecord]:
    """The board's runs of these seeds, with only its kind of noise at these SNRs."""
    return [
        run.with_scores([(board.noise, snr) for snr in snrs])
        for row in board.rows
        for run in row.runs
        if run.spec.seed in seeds and run.spec.train_snr in {None, *snrs}
    ]


def _beside(own: Board, other: Board, costs: Results) -> Board:
    """One board of both, on the seeds and SNRs that they share."""
    seeds, snrs = set(own.seeds) & set(other.seeds), set(own.snrs) & set(other.snrs)
    if not seeds or not snrs:
        own.remarks.append(
            f"No published rows: they share no {'SNR' if seeds else 'seed'} with these. They have seeds "
            f"{', '.join(map(str, other.seeds))} at {wording.snr_list(other.snrs)}."
        )
        return own
    runs = {run.id: run for run in _narrowed(own, seeds, snrs)}
    own_ids = {run.id for run in runs.values() if run.status == "finished"}
    for run in _narrowed(other, seeds, snrs):
        runs[run.id] = merge_runs(runs[run.id], run) if run.id in runs else run
    theirs = {run.id for row in other.rows for run in row.runs} - own_ids
    boards = make_boards(replace(costs, runs=list(runs.values())))
    board = next(each for each in boards if each.noise == own.noise)
    board.title, board.name = own.title, own.name
    for row in board.rows:
        row.published = any(run.id in theirs for run in row.runs)
    if own.seeds != other.seeds:
        board.remarks.append(
            f"Compared on the {wording.count(len(seeds), 'seed')} that both have, of {len(own.seeds)} here "
            f"and {len(other.seeds)} published."
        )
    if snrs != set(own.snrs):
        board.remarks.append(f"Compared at the SNRs that both have: {wording.snr_list(board.snrs)}.")
    return board


def with_published(results: Results, published: Results) -> list[Board]:
    """The user's boards, each with the published rows of its setting or the reason why there are none."""
    others = make_boards(published)
    matches = {(board.setting.digest(), board.noise): board for board in others}
    costs = Results(costs=[*results.costs, *published.costs])
    boards = []
    for board in make_boards(results):
        if match := matches.get((board.setting.digest(), board.noise)):
            board = _beside(board, match, costs)
        else:
            board.remarks.append(_why_not(board, others))
        boards.append(board)
    return boards
