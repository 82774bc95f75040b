"""Verdicts on the papers' figures."""

import shlex

import made_records as made
import pytest

from bearingbench.analysis.claims import claim_groups
from bearingbench.protocols.registry import load_protocol
from bearingbench.protocols.schema import TrainNoise
from bearingbench.records.store import Results
from bearingbench.reports.tables.claims import claim_tables
from bearingbench.zoo.options import parse_settings, resolve_options
from bearingbench.zoo.registry import model_entry


def as_in(name, **changes):
    protocol = load_protocol(name)
    fields = {
        "protocol_version": protocol.version,
        "split": protocol.split.model_dump(mode="json"),
        "train_noise": protocol.train_noise,
        "recipe": protocol.recipe,
        "budget": "full",
        "budget_windows": None,
    }
    return made.setting(name, **fields | changes)


def line(runs, label, figure, costs=(), protocol="lai2025-cwru"):
    lines = [figure for table in claim_tables(Results(runs, list(costs))) for figure in table.data]
    return next(x for x in lines if (x["protocol"], x["label"], x["figure"]) == (protocol, label, figure))


def lai(scores, model="mom-masa-lstm", on=None, **more):
    return made.seeds(model, scores, on=on or as_in("lai2025-cwru"), train_snr=-6, **more)


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([0.91], "reproduced"),
        ([0.95], "higher"),
        ([0.85], "lower"),
        ([0.70, 0.95], "lower"),  # the interval of two seeds would hold anything
        ([0.85, 0.95, 0.88, 0.93, 0.89], "reproduced"),
        ([], "not run"),
    ],
)
def test_verdicts_against_91_8(scores, verdict):
    assert line(lai(scores), "mom-masa-lstm", "at -6 dB")["verdict"] == verdict


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"on": as_in("lai2025-cwru", budget="quick", budget_windows=50_000)}, "other budget"),
        ({"on": as_in("lai2025-cwru", window=2048)}, "changed protocol"),
        ({"facts": {"fidelity": "reconstruction"}}, "reconstructed model"),
        ({"model_version": "1"}, "earlier model"),
    ],
)
def test_an_equal_score_under_other_conditions_is_not_comparable(more, reason):
    found = line(lai([0.918], **more), "mom-masa-lstm", "at -6 dB")
    assert (found["verdict"], found["reasons"]) == ("not comparable", reason)


def lacking(count):
    names = tuple(f"{number}.mat" for number in range(40))
    return {"recordings": names[count:], "missing": names[:count]}


@pytest.mark.parametrize(
    ("score", "missing", "verdict", "reasons"),
    [
        (0.918, 2, "reproduced (partial)", "on 38 of 40 recordings"),
        (0.85, 4, "lower (partial)", "on 36 of 40 recordings"),
        (0.918, 5, "not comparable", "too many recordings missing; on 35 of 40 recordings"),
    ],
)
def test_a_few_missing_recordings_make_a_verdict_partial(score, missing, verdict, reasons):
    found = line(lai([score], data=lacking(missing)), "mom-masa-lstm", "at -6 dB")
    assert (found["verdict"], found["reasons"]) == (verdict, reasons)


def test_the_run_on_all_recordings_is_preferred_whatever_its_score():
    whole, partial = lai([0.5]), lai([0.918], on=as_in("lai2025-cwru", fingerprint="few"), data=lacking(2))
    newer = [run.model_copy(update={"created": "2999-01-01T00:00:00+00:00"}) for run in partial]
    assert line(whole + newer, "mom-masa-lstm", "at -6 dB")["verdict"] == "lower"


def test_a_namesake_of_the_protocol_on_other_recordings_is_not_comparable():
    (run,) = lai([0.918])
    easier = run.protocol | {"data": run.protocol["data"] | {"exclude": ["ball-*"]}}
    found = line([run.model_copy(update={"protocol": easier})], "mom-masa-lstm", "at -6 dB")
    assert (found["verdict"], found["reasons"]) == ("not comparable", "changed protocol")


def test_the_comparable_run_is_preferred_whatever_its_score():
    runs = lai([0.5]) + lai([0.918], on=as_in("lai2025-cwru", budget="quick", budget_windows=50_000))
    assert line(runs, "mom-masa-lstm", "at -6 dB")["verdict"] == "lower"


def test_variants_are_matched_by_their_options():
    runs = lai([0.883], options={"mamba": False})
    assert line(runs, "mom-masa-lstm, without Mamba", "at -6 dB")["verdict"] == "reproduced"
    assert line(runs, "mom-masa-lstm", "at -6 dB")["verdict"] == "not run"


def test_neither_reading_of_the_undescribed_augmentation_is_a_reproduction():
    clean = as_in("cui2026-jnu", train_noise=TrainNoise(regime="clean"))
    runs = made.seeds("mdw-mamba", [0.872], on=as_in("cui2026-jnu")) + made.seeds(
        "mdw-mamba", [0.22], on=clean
    )
    for regime, ours in (("mixed", 87.2), ("clean", 22)):
        found = line(runs, "mdw-mamba, comparison section", f"at -6 dB, {regime} training", (), "cui2026-jnu")
        assert (found["ours"], found["verdict"]) == (pytest.approx(ours), "not comparable")
    without = line(runs, "mdw-mamba, without augmentation", "at -6 dB, clean training", (), "cui2026-jnu")
    assert without["verdict"] == "reproduced"


def test_reported_flops_are_set_against_both_counts():
    runs, costs = [made.run("mom-masa-lstm", {0: 0.9})], [made.cost("mom-masa-lstm", macs=150_000_000)]
    figures = ("parameters", "FLOPs", "FLOPs, read as MACs", "inference time")
    verdicts = [line(runs, "mom-masa-lstm", figure, costs)["verdict"] for figure in figures]
    assert verdicts == ["lower", "higher", "reproduced", "not comparable"]


def test_each_command_sets_the_options_that_its_claim_is_matched_by():
    for section, table in zip(claim_groups(), claim_tables(Results()), strict=True):
        options = {f"{c.model}, {c.label}" if c.label else c.model: c.options for c in section.claims}
        assert table.commands
        for figure in table.data:
            words = shlex.split(figure["command"])
            given = parse_settings(words[at + 1] for at, word in enumerate(words) if word == "--set")
            resolved = resolve_options(model_entry(figure["model"]), given.get(figure["model"], {}))
            assert resolved == options[figure["label"]]
