"""Each study beside its runs, as a board with a row for each variant."""

from collections.abc import Mapping
from dataclasses import dataclass

from bearingbench.records import RunRecord, StudyRecord
from bearingbench.reports import wording
from bearingbench.reports.boards import (
    Board,
    Costs,
    Row,
    board_facts,
    costs_by_key,
    costs_of,
    in_order,
    noise_kinds,
    snrs_of,
)
from bearingbench.reports.statistics import Summary, paired_difference
from bearingbench.store import Results


@dataclass
class StudyBoard:
    """A study beside its runs. The board has a row for each variant, in order."""

    study: StudyRecord
    board: Board

    @property
    def model(self) -> str:
        return self.study.variants[0].model

    @property
    def is_search(self) -> bool:
        return self.study.kind in ("search", "tuning")

    @property
    def on_validation(self) -> bool:
        return any(run.spec.trial for row in self.board.rows for run in row.runs)

    def differences(self, metric: str) -> dict[str, Summary]:
        """By label, each variant's mean over the grid minus the reference's, repeat by repeat."""
        samples = self.board.contenders(metric, self.board.shared_snrs)
        reference = samples.pop(self.board.rows[0].label, None)
        return (
            {label: paired_difference(each, reference) for label, each in samples.items()}
            if reference
            else {}
        )


def _boards(study: StudyRecord, known: Mapping[str, RunRecord], costs: Costs) -> list[Board]:
    """A board for each kind of test noise that all variants have met. None before the first run."""
    groups = [in_order(known[each] for each in variant.runs if each in known) for variant in study.variants]
    runs = [run for group in groups for run in group]
    if not runs:
        return []
    met = [kinds for group in groups if (kinds := {kind for run in group for kind in noise_kinds(run)})]
    kinds = (met and set.intersection(*met)) or {runs[0].protocol["test_noise"]["kind"]}
    labels = wording.unique((variant.label for variant in study.variants), " #")
    seeds = sorted({run.spec.seed for run in runs})
    boards = []
    for noise in sorted(kinds):
        rows = [
            Row(label, group, noise, max(len(variant.runs), 1), costs_of(group, costs))
            for label, variant, group in zip(labels, study.variants, groups, strict=True)
        ]
        boards.append(Board(runs[0].spec.setting, runs[0].data, noise, seeds, snrs_of(runs, noise), rows))
    return boards


def study_boards(results: Results) -> list[StudyBoard]:
    known, costs = {run.id: run for run in results.runs}, costs_by_key(results)
    studies = sorted(results.studies, key=lambda study: (study.name, study.id))
    found = [StudyBoard(study, board) for study in studies for board in _boards(study, known, costs)]
    facts = [
        board_facts(each.board)
        | {"model": each.model, "kind": each.study.kind, "seeds": str(len(each.board.seeds))}
        for each in found
    ]
    titles = wording.told_apart(
        [f"{each.study.name} on {each.board.setting.protocol}" for each in found], facts
    )
    for each, title, name in zip(found, titles, wording.slugs(titles), strict=True):
        each.board.title, each.board.name = title, name
    return sorted(found, key=lambda each: each.board.name)
