"""The papers' figures in claims.toml, ours for each, and whether ours reproduces it."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from pydantic import BaseModel, ConfigDict

from bearingbench.analysis.comparisons import Comparison, Row
from bearingbench.analysis.statistics import DIGITS, MIN_REPEATS_TO_TEST, summarise
from bearingbench.base import wording
from bearingbench.protocols.registry import load_protocol
from bearingbench.protocols.schema import Protocol, parse_snr
from bearingbench.records import describe
from bearingbench.records.schema import PLAIN, DataFacts
from bearingbench.zoo.catalog import EARLIER_VERSIONS

CLOSE_POINTS = 1.0  # of accuracy
CLOSE_SHARE = 0.1  # of a count
MOST_MISSING = 0.1  # the share of recordings without which a verdict is still given, as partial
RULE = (
    f"An accuracy is reproduced if ours is within {CLOSE_POINTS:g} point of it or, from "
    f"{MIN_REPEATS_TO_TEST} seeds up, our 95% interval holds it; a count, if ours is within "
    f"{CLOSE_SHARE:.0%}. Higher and lower say where ours lies."
)

Found = tuple[Comparison, Row]


class Claim(BaseModel):
    """What a paper reports of one model or variant."""

    model_config = ConfigDict(extra="forbid")

    model: str
    label: str = ""
    options: dict[str, Any] = {}
    train_noise: str | None = None  # where the paper is clear about it
    accuracy: dict[str, float] = {}  # per cent, by SNR or "mean"
    params: float | None = None
    flops: float | None = None
    latency_ms: float | None = None
    inference_s: float | None = None  # of a workload that the paper does not state


class ClaimGroup(BaseModel):
    model_config = ConfigDict(extra="forbid")

    title: str
    protocol: str
    train_noises: list[str] = []  # the readings of an unclear paper; none: the protocol's
    caveat: str = ""
    claims: list[Claim]


def claim_groups() -> list[ClaimGroup]:
    text = files("bearingbench.analysis").joinpath("claims.toml").read_text(encoding="utf-8")
    return [ClaimGroup.model_validate(section) for section in tomllib.loads(text)["sections"]]


@dataclass
class ClaimCheck:
    claim: Claim
    figure: str
    unit: str
    paper: float
    command: str  # that gives ours, without the model
    ours: float | None = None
    close: bool = False
    seeds: int | None = None
    objections: list[str] = field(default_factory=list)
    partial: str = ""  # what ours was measured on, where a few recordings were missing

    @property
    def reasons(self) -> list[str]:
        """Why the verdict is withheld or partial."""
        return self.objections + [self.partial] * bool(self.partial)

    @property
    def verdict(self) -> str:
        if self.ours is None:
            return "not run"
        if self.objections:
            return "not comparable"
        verdict = "reproduced" if self.close else "higher" if self.ours > self.paper else "lower"
        return f"{verdict} (partial)" if self.partial else verdict


def _partial(data: DataFacts) -> str:
    found = len(data.recordings)
    return f"on {found} of {found + len(data.missing)} recordings" if data.missing else ""


def _objections(comparison: Comparison, row: Row, protocol: Protocol, snrs: Sequence[float]) -> list[str]:
    setting, noise, data = comparison.setting, comparison.setting.train_noise, comparison.data
    as_published = (
        (setting.protocol_version, setting.window, setting.recipe)
        == (protocol.version, protocol.window, protocol.recipe)
        and row.runs[0].protocol["data"] == protocol.data.model_dump(mode="json")
        and setting.split == protocol.split.model_dump(mode="json")
        and (noise.regime == "clean" or noise == protocol.train_noise)
    )
    faults = {
        "other budget": setting.budget != "full",
        "too many recordings missing": len(data.missing) > MOST_MISSING * len(data.recordings + data.missing),
        "changed protocol": not as_published,
        "failed runs": any(
            run.status == "failed" and run.spec.train_snr in (None, *snrs) for run in row.runs
        ),
    }
    return [name for name, found in faults.items() if found] + _model_objections(row)


def _model_objections(row: Row) -> list[str]:
    run = row.runs[0]
    is_earlier = (run.spec.model, run.spec.model_version) in EARLIER_VERSIONS
    return ["reconstructed model"] * (run.model.fidelity == "reconstruction") + ["earlier model"] * is_earlier


def _newest(row: Row) -> str:
    return max(run.created for run in row.runs)


def _preference(objections: Sequence[str], row: Row) -> tuple[int, int, str]:
    return -len(objections), -len(row.runs[0].data.missing), _newest(row)


def _settings(claim: Claim) -> str:
    values = {
        name: ",".join(value) if isinstance(value, list) else value for name, value in claim.options.items()
    }
    return "".join(f" --set {claim.model}.{text}" for text in wording.options_text(values))


def _accuracies(
    section: ClaimGroup, claim: Claim, protocol: Protocol, found: Sequence[Found]
) -> Iterator[ClaimCheck]:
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
                else f"at {describe.snr_name(snrs[0])}".replace("at clean", "no noise")
            )
            figure += f", {regime} training" if section.train_noises else ""
            check = ClaimCheck(claim, figure, "%", claim.accuracy[at], command)
            candidates = [
                (_objections(comparison, row, protocol, snrs), row)
                for comparison, row in found
                if (comparison.setting.protocol, comparison.setting.train_noise.regime)
                == (protocol.name, regime)
                and comparison.noise == protocol.test_noise.kind
                and row.repeats(snrs)
            ]
            if candidates:  # never chosen by its score
                objections, row = max(candidates, key=lambda pair: _preference(*pair))
                ours = summarise([100 * score for score in row.sample("accuracy", snrs).values()])
                margin = ours.margin if ours.margin and ours.n >= MIN_REPEATS_TO_TEST else 0
                check.ours, check.seeds, check.partial = ours.mean, ours.n, _partial(row.runs[0].data)
                check.close = round(abs(ours.mean - check.paper), DIGITS) <= max(CLOSE_POINTS, margin)
                check.objections = objections + [section.caveat] * bool(
                    section.caveat and not claim.train_noise
                )
            yield check


def _costs(claim: Claim, protocol: Protocol, found: Sequence[Found]) -> Iterator[ClaimCheck]:
    """A cost hardly depends on the data, so a run on any protocol with the same input gives it."""
    fitting = [
        (comparison, row)
        for comparison, row in found
        if row.costs and (comparison.setting.window, comparison.data.channels) == (protocol.window, 1)
    ]
    best = max(
        fitting,
        key=lambda pair: (pair[0].data.dataset == protocol.data.dataset, _newest(pair[1])),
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
        check = ClaimCheck(
            claim, figure, unit, paper, f"bearingbench run demo --budget smoke{_settings(claim)}"
        )
        if best and (ours := best[0].cost_of(best[1], name)) is not None:
            check.ours, check.close = ours, abs(ours - paper) <= CLOSE_SHARE * paper
            omits = name in ("flops", "macs") and bool(best[1].costs[0].uncounted)
            check.objections = (
                [caveat] * bool(caveat) + ["incomplete count"] * omits + _model_objections(best[1])
            )
        yield check


def _is_about(claim: Claim, row: Row) -> bool:
    spec = row.runs[0].spec
    return (spec.model, spec.options, spec.method) == (
        claim.model,
        claim.options,
        PLAIN,
    ) and not spec.tuned_trials


def compare(section: ClaimGroup, rows: Sequence[Found]) -> Iterator[ClaimCheck]:
    """Every figure of a section, against the plain, untuned rows of its model and options."""
    protocol = load_protocol(section.protocol)
    for claim in section.claims:
        found = [(comparison, row) for comparison, row in rows if _is_about(claim, row)]
        yield from _accuracies(section, claim, protocol, found)
        yield from _costs(claim, protocol, found)
