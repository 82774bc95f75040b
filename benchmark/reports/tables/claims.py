"""Each figure that the papers report beside ours, with a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase

from more_itertools import map_reduce

from bearingbench.analysis.claims import RULE, ClaimCheck, ClaimGroup, claim_groups, compare
from bearingbench.analysis.comparisons import make_comparisons
from bearingbench.base import wording
from bearingbench.records.store import Results
from bearingbench.reports.tables import names
from bearingbench.reports.tables.table import Cell, Column, Source, Table, mention

RECONSTRUCTED = "The paper has no code, so ours are figures of a reconstruction from its text."


def _number(value: float, unit: str) -> str:
    if unit == "ms":
        return f"{value:.3f} ms" if value < 1000 else f"{value / 1000:.4g} s"
    return f"{value:.2f}%" if unit == "%" else wording.si(value, digits=4)


def _table(section: ClaimGroup, checks: Sequence[ClaimCheck]) -> Table:
    wanted = [check for check in checks if check.ours is None or "other budget" in check.objections]
    commands = {
        command: f"{command} --models {','.join(dict.fromkeys(check.claim.model for check in group))}"
        for command, group in map_reduce(wanted, lambda check: check.command).items()
    }
    reasons = list(dict.fromkeys(reason for check in checks for reason in check.reasons))
    letters = dict(zip(reasons, ascii_lowercase, strict=False))
    rows: list[list[Cell]] = []
    blocks: dict[int, str] = {}
    data = []
    for check in checks:
        claim = check.claim
        label = f"{claim.model}, {claim.label}" if claim.label else claim.model
        heading = mention(claim.model) + label.removeprefix(claim.model)
        if heading not in blocks.values():
            blocks[len(rows)] = heading
        rows.append(
            [
                Cell(check.figure),
                Cell(_number(check.paper, check.unit)),
                Cell() if check.ours is None else Cell(_number(check.ours, check.unit)),
                Cell(str(check.seeds)) if check.seeds else Cell(),
                Cell(check.verdict, marks="".join(sorted(letters[reason] for reason in check.reasons))),
            ]
        )
        data.append(
            {"source": section.title, "protocol": section.protocol, "label": label, "model": claim.model}
            | {"figure": check.figure, "unit": check.unit, "paper": check.paper, "ours": check.ours}
            | {"seeds": check.seeds, "verdict": check.verdict, "reasons": "; ".join(check.reasons)}
            | {"command": f"{check.command} --models {claim.model}"}
        )
    return Table(
        f"claims-{wording.slug(section.title)}",
        section.title,
        f"Against protocol {section.protocol}. {RECONSTRUCTED}",
        [
            Column("Figure", numeric=False),
            Column("Paper"),
            Column("Ours"),
            Column("Seeds"),
            Column("Verdict", numeric=False),
        ],
        rows,
        blocks=blocks,
        footnotes={letter: f"{reason.capitalize()}." for reason, letter in letters.items()},
        details=[RULE],
        hints=["To run what is missing:"] * bool(commands),
        commands=list(commands.values()),
        data=data,
        models={claim.model: names.built_in(claim.model) or Source(claim.model) for claim in section.claims},
        sources=[Source("the paper's figures", section.protocol.split("-")[0])],
    )


def claim_tables(*sources: Results) -> list[Table]:
    """A table for each section of claims.toml. All of a row's seeds count, and so do variants."""
    comparisons = [
        comparison for results in sources for comparison in make_comparisons(replace(results, studies=[]))
    ]
    rows = [(comparison, replace(row, seeds=None)) for comparison in comparisons for row in comparison.rows]
    return [_table(section, list(compare(section, rows))) for section in claim_groups()]
