"""Each figure that the papers report beside ours, with a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bearingbench.protocols.registry import load_protocol
from bearingbench.protocols.schema import Protocol, parse_snr
from bearingbench.reports import wording
from bearingbench.reports.boards import Board, Row, grouped, make_boards
from bearingbench.reports.reported import Claim, Section, sections
from bearingbench.reports.sheet import cost_of
from bearingbench.reports.statistics import DIGITS, MIN_REPEATS_TO_TEST, summarise
from bearingbench.reports.table import Cell, Column, Table
from bearingbench.store import Results

CLOSE_POINTS = 1.0  # of accuracy
CLOSE_SHARE = 0.1  # of a count
RULE = (
    f"An accuracy is reproduced if ours is within {CLOSE_POINTS:g} point of it or, from "
    f"{MIN_REPEATS_TO_TEST} seeds up, our 95% interval holds it; a count, if ours is within "
    f"{CLOSE_SHARE:.0%}. Higher and lower say where ours lies."
)

Found = tuple[Board, Row]


@dataclass
class Comparison:
    claim: Claim
    figure: str
    unit: str
    paper: float
    command: str  # that gives ours, without the model
    ours: float | None = None
    close: bool = False
    seeds: int | None = None
    objections: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.ours is None:
            return "not run"
        if self.objections:
            return "not comparable"
        return "reproduced" if self.close else "higher" if self.ours > self.paper else "lower"


def _objections(board: Board, row: Row, protocol: Protocol, snrs: Sequence[float]) -> list[str]:
    setting, noise = board.setting, board.setting.train_noise
    as_published = (
        (setting.protocol_version, setting.window, setting.recipe)
        == (protocol.version, protocol.window, protocol.recipe)
        and row.runs[0].protocol["data"] == protocol.data.model_dump(mode="json")
        and setting.split == protocol.split.model_dump(mode="json")
        and (noise.regime == "clean" or noise == protocol.train_noise)
    )
    faults = {
        "other budget": setting.budget != "full",
        "partial data": bool(board.data.missing),
        "changed protocol": not as_published,
        "failed runs": any(
            run.status == "failed" and run.spec.train_snr in (None, *snrs) for run in row.runs
        ),
    }
    return [name for name, found in faults.items() if found] + _model_objections(row)


def _model_objections(row: Row) -> list[str]:
    return ["reconstructed model"] * (row.runs[0].model.fidelity == "reconstruction")


def _newest(row: Row) -> str:
    return max(run.created for run in row.runs)


def _settings(claim: Claim) -> str:
    values = {
        name: ",".join(value) if isinstance(value, list) else value for name, value in claim.options.items()
    }
    return "".join(f" --set {claim.model}.{text}" for text in wording.options_text(values))


def _accuracies(
    section: Section, claim: Claim, protocol: Protocol, found: Sequence[Found]
) -> Iterator[Comparison]:
    regimes = (
        [claim.train_noise] if claim.train_noise else section.train_noises or [protocol.train_noise.regime]
    )
    grids = {at: list(protocol.test_noise.snrs) if at == "mean" else [parse_snr(at)] for at in claim.accuracy}
    needed = {snr for snrs in grids.values() for snr in snrs}
    for regime in regimes:
        command = f"bearingbench run {protocol.name}{_settings(claim)}"
        if regime != protocol.train_noise.regime:
            command += f" --train-noise {regime}"
        if regime == "matched" and needed != set(protocol.test_noise.snrs):  # each SNR costs a training
            command += f" --snr={','.join(claim.accuracy)}"
        for at, snrs in grids.items():
            figure = (
                "mean accuracy"
                if at == "mean"
                else f"at {wording.snr_name(snrs[0])}".replace("at clean", "no noise")
            )
            figure += f", {regime} training" if section.train_noises else ""
            comparison = Comparison(claim, figure, "%", claim.accuracy[at], command)
            candidates = [
                (_objections(board, row, protocol, snrs), row)
                for board, row in found
                if (board.setting.protocol, board.setting.train_noise.regime) == (protocol.name, regime)
                and board.noise == protocol.test_noise.kind
                and row.repeats(snrs)
            ]
            if candidates:  # never chosen by its score
                objections, row = max(candidates, key=lambda each: (-len(each[0]), _newest(each[1])))
                ours = summarise([100 * score for score in row.sample("accuracy", snrs).values()])
                margin = ours.margin if ours.margin and ours.n >= MIN_REPEATS_TO_TEST else 0
                comparison.ours, comparison.seeds = ours.mean, ours.n
                comparison.close = round(abs(ours.mean - comparison.paper), DIGITS) <= max(
                    CLOSE_POINTS, margin
                )
                comparison.objections = objections + [section.caveat] * bool(
                    section.caveat and not claim.train_noise
                )
            yield comparison


def _costs(claim: Claim, protocol: Protocol, found: Sequence[Found]) -> Iterator[Comparison]:
    """A cost hardly depends on the data, so a run on any protocol with the same input gives it."""
    fitting = [
        (board, row)
        for board, row in found
        if row.costs and (board.setting.window, board.data.channels) == (protocol.window, 1)
    ]
    best = max(
        fitting,
        key=lambda each: (each[0].data.dataset == protocol.data.dataset, _newest(each[1])),
        default=None,
    )
    inference_ms = claim.inference_s and 1000 * claim.inference_s
    figures = (
        ("parameters", "", claim.params, "params", ""),
        ("FLOPs", "", claim.flops, "flops", ""),
        ("FLOPs, read as MACs", "", claim.flops, "macs", ""),
        ("latency", "ms", claim.latency_ms, "latency_ms", "other hardware"),
        ("inference time", "ms", inference_ms, "latency_ms", "unstated workload, ours is one window"),
    )
    for figure, unit, paper, name, caveat in figures:
        if paper is None:
            continue
        comparison = Comparison(
            claim, figure, unit, paper, f"bearingbench run demo --budget smoke{_settings(claim)}"
        )
        if best and (ours := cost_of(*best, name)) is not None:
            comparison.ours, comparison.close = ours, abs(ours - paper) <= CLOSE_SHARE * paper
            omits = name in ("flops", "macs") and bool(best[1].costs[0].uncounted)
            comparison.objections = (
                [caveat] * bool(caveat) + ["incomplete count"] * omits + _model_objections(best[1])
            )
        yield comparison


def _number(value: float, unit: str) -> str:
    if unit == "ms":
        return f"{value:.3f} ms" if value < 1000 else f"{value / 1000:.4g} s"
    return f"{value:.2f}%" if unit == "%" else wording.si(value, digits=4)


def _table(section: Section, comparisons: Sequence[Comparison]) -> Table:
    wanted = [each for each in comparisons if each.ours is None or "other budget" in each.objections]
    commands = {
        command: f"{command} --models {','.join(dict.fromkeys(each.claim.model for each in group))}"
        for command, group in grouped(wanted, lambda each: each.command).items()
    }
    reasons = list(dict.fromkeys(reason for each in comparisons for reason in each.objections))
    letters = dict(zip(reasons, "abcdefghij", strict=False))
    rows: list[list[Cell]] = []
    blocks: dict[int, str] = {}
    data = []
    for each in comparisons:
        claim = each.claim
        label = f"{claim.model}, {claim.label}" if claim.label else claim.model
        if label not in blocks.values():
            blocks[len(rows)] = label
        rows.append(
            [
                Cell(each.figure),
                Cell(_number(each.paper, each.unit)),
                Cell() if each.ours is None else Cell(_number(each.ours, each.unit)),
                Cell(str(each.seeds)) if each.seeds else Cell(),
                Cell(each.verdict, marks="".join(sorted(letters[reason] for reason in each.objections))),
            ]
        )
        data.append(
            {"source": section.title, "protocol": section.protocol, "label": label, "model": claim.model}
            | {"figure": each.figure, "unit": each.unit, "paper": each.paper, "ours": each.ours}
            | {"seeds": each.seeds, "verdict": each.verdict, "reasons": "; ".join(each.objections)}
            | {"command": f"{each.command} --models {claim.model}"}
        )
    return Table(
        f"claims-{wording.slug(section.title)}",
        section.title,
        f"Against protocol {section.protocol}. {RULE}",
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
        notes=["To run what is missing:"] * bool(commands),
        commands=list(commands.values()),
        data=data,
        citations={section.protocol.split("-")[0]},
    )


def claim_tables(*sources: Results) -> list[Table]:
    """A table for each section of claims.toml."""
    rows = [(board, row) for results in sources for board in make_boards(results) for row in board.rows]
    by_model = grouped(rows, lambda each: each[1].runs[0].spec.model)
    tables = []
    for section in sections():
        protocol = load_protocol(section.protocol)
        comparisons: list[Comparison] = []
        for claim in section.claims:
            found = [
                (board, row)
                for board, row in by_model.get(claim.model, [])
                if row.runs[0].spec.options == claim.options and not row.runs[0].spec.tuned_trials
            ]
            comparisons += [*_accuracies(section, claim, protocol, found), *_costs(claim, protocol, found)]
        tables.append(_table(section, comparisons))
    return tables
