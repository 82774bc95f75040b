"""Fabricated records, for tests of what is computed from them."""

import random
from functools import cache

import numpy as np

from bearingbench.base.hashing import digest
from bearingbench.protocols.registry import list_protocols, load_protocol
from bearingbench.protocols.schema import CLEAN, Recipe, TrainNoise
from bearingbench.protocols.splits.audit import Audit, Shared
from bearingbench.records.metrics import Predictions
from bearingbench.records.schema import (
    CostRecord,
    CurvePoint,
    DataFacts,
    Environment,
    Evaluation,
    ModelFacts,
    RunRecord,
    RunSpec,
    Setting,
    StudyRecord,
    TrainingLog,
    Variant,
)
from bearingbench.records.store import Results, Store
from bearingbench.zoo.catalog import BUILT_IN

CREATED = "2026-01-01T00:00:00+00:00"
GRID = (CLEAN, 6.0, 3.0, 0.0, -3.0, -6.0, -9.0, -12.0)
CLASSES = ("normal", "inner", "outer", "ball")
AUDIT = Audit(
    verdict="no shared samples",
    folds=1,
    windows=(700, 100, 200),
    samples=0,
    recordings=Shared(count=2, of=2),
    conditions=None,
    bearings=None,
    duplicates=0,
    duplicate_example="",
    train_imbalance=1,
    test_imbalance=1,
    untested_classes=0,
    revolutions=None,
    shortcuts={},
    chance=0.25,
)


def setting(protocol="rig-time", regime="mixed", **changes):
    fields = {
        "protocol": protocol,
        "protocol_version": 1,
        "pipeline_version": 1,
        "fingerprint": "f" * 16,
        "window": 1024,
        "split": {"kind": "time"},
        "train_noise": TrainNoise(regime=regime),
        "recipe": Recipe(),
        "budget": "quick",
        "budget_windows": 50_000,
    }
    return Setting(**fields | changes)


@cache
def data_section(protocol):
    return load_protocol(protocol).data.model_dump(mode="json") if protocol in list_protocols() else {}


def evaluation(snr, score, noise="white", classes=CLASSES):
    right, wrong = round(300 * score), round(300 * (1 - score) / (len(classes) - 1))
    return Evaluation(
        snr_db=snr,
        noise=noise,
        accuracy=score,
        precision=min(score + 0.01, 1),
        recall=score,
        macro_f1=max(score - 0.01, 0),
        confusion=[[right if true == said else wrong for said in classes] for true in classes],
    )


def run(
    model="net",
    scores=None,
    *,
    on=None,
    noise="white",
    data=None,
    facts=None,
    rising=False,
    error=None,
    asked=None,
    asked_snrs=None,
    entered=False,
    tunings=(),
    **spec,
):
    """A run with `scores` by SNR: none for a search trial, or for a run that failed with `error`.

    Its command asked for so many seeds and these SNRs: by default, no more than the run needs.
    """
    on = on or setting()
    version = {entry.name: entry.version for entry in BUILT_IN}.get(model, "1")
    defaults = {"model_version": version, "options": {}, "learning_rate": 3e-3, "precision": "fp32"}
    spec = RunSpec(setting=on, model=model, **defaults | {"train_snr": None, "seed": 0, "fold": 0} | spec)
    data_facts = {
        "dataset": on.protocol.split("-")[0],
        "classes": CLASSES,
        "sample_rate": 12_000,
        "channels": 1,
        "recordings": ("a", "b"),
        "unverified": (),
        "missing": (),
        "simulated": False,
        "folds": ("all",),
        "verdict": "no shared samples",
        "audit": AUDIT.model_dump(mode="json"),
    }
    data = DataFacts(**data_facts | (data or {}))
    final = max(scores.values()) if scores else 0.5
    curve = [
        CurvePoint(
            windows=5000 * step,
            train_loss=2 / step,
            validation_loss=2.2 / step,
            validation_accuracy=final * (1 - 0.5**step),
            validation_macro_f1=final * (1 - 0.5**step),
        )
        for step in range(1, 6)
    ]
    training = TrainingLog(curve=curve, selected=4, still_rising=rising, seconds=10, windows_per_s=5000)
    return RunRecord(
        id=spec.digest(),
        created=CREATED,
        status="failed" if error else "finished",
        error=error,
        spec=spec,
        protocol={
            "name": on.protocol,
            "data": data_section(on.protocol),
            "test_noise": {"kind": noise, "snrs": asked_snrs or []},
            "seeds": asked,
            "budget": {"seeds": 1},
        },
        entered=entered,
        tunings=tunings,
        data=data,
        model=ModelFacts(**{"fidelity": "library", "citation": "", "bib_key": ""} | (facts or {})),
        cost_key=digest(model, spec.options),
        environment=Environment(
            hardware="Test CPU", device="cpu", threads=1, scan_backend=None, libraries={}
        ),
        training=None if error else training,
        evaluations=[evaluation(snr, score, noise, data.classes) for snr, score in (scores or {}).items()],
    )


def seeds(model, scores, snr=-6.0, **more):
    """A run for each of `scores`, at one SNR."""
    return [run(model, {snr: score}, seed=seed, **more) for seed, score in enumerate(scores)]


def tested(bearings, snr=-6.0, classes=3, windows=20):
    """The evaluation of bearings, each given as its name, label and share of windows that are right."""
    labels = np.repeat([label for _, label, _ in bearings], windows)
    right = np.concatenate([np.arange(windows) < round(share * windows) for *_, share in bearings])
    probabilities = 0.7 * np.eye(classes)[(labels + ~right) % classes] + 0.3 / classes
    predictions = Predictions(probabilities, labels, np.repeat(range(len(bearings)), windows))
    return Evaluation.of(predictions, "white", snr, [name for name, *_ in bearings for _ in range(windows)])


def held_out(model, folds, kind="machine", snrs=(CLEAN, 0.0, -6.0), **more):
    """A run for each of `folds`, which gives its bearings by its name."""
    on = setting("plant", split={"kind": kind}, window=12_000)
    data = {"folds": tuple(folds), "classes": ("healthy", "inner", "outer")} | more.pop("data", {})
    return [
        run(model, on=on, fold=fold, data=data, **more).model_copy(
            update={"evaluations": tuple(tested(bearings, snr) for snr in snrs)}
        )
        for fold, bearings in enumerate(folds.values())
    ]


def on_machines(model, share, **more):
    """Three machines with a bearing of each class. The pump's get `share` right, and the others' all."""
    shares = {"pump": share, "fan": 1, "mill": 1}
    folds = {name: [(f"{name}{label}", label, right) for label in range(3)] for name, right in shares.items()}
    return held_out(model, folds, **more)


def cost(model="net", options=None, *, hardware="Test CPU", params=55_000, macs=1_200_000, **changes):
    key = digest(model, options or {})
    fields = {"threads": 1, "uncounted": (), "latency_ms": 0.25, "latency_p95_ms": 0.31}
    return CostRecord(
        id=digest(key, hardware),
        created=CREATED,
        cost_key=key,
        model=model,
        options=options or {},
        hardware=hardware,
        params=params,
        macs=macs,
        flops=macs and 2 * macs,
        **fields | changes,
    )


def variant(label, runs, factors=None, **more):
    ids = [record.id for record in runs]
    return Variant(label=label, model=runs[0].spec.model, factors=factors or {}, runs=ids, **more)


def study(name, kind, variants, **more):
    return StudyRecord(
        id=digest(name), created=CREATED, name=name, kind=kind, description="", variants=variants, **more
    )


def field(models, protocols=("rig-time",), seed_count=3, snrs=GRID):
    """Plausible results, in which earlier models tend to do better."""
    draw = random.Random(0)
    runs = []
    for protocol in protocols:
        for index, model in enumerate(models):
            knee = -13 + 8 * index / len(models) + draw.uniform(-1, 1)
            for seed in range(seed_count):
                scores = {snr: 0.2 + 0.8 / (1 + 1.5 ** (knee + draw.gauss(0, 0.4) - snr)) for snr in snrs}
                runs.append(run(model, scores, on=setting(protocol), seed=seed))
    costs = [
        cost(model, params=int(10 ** draw.uniform(4, 7)), macs=int(10 ** draw.uniform(5, 9)), latency_ms=ms)
        for model, ms in zip(models, (10 ** draw.uniform(-1, 1.5) for _ in models), strict=True)
    ]
    return Results(runs, costs)


def with_studies(results, seed_count=5):
    """Add a study of each kind."""

    def runs(score, **more):
        return [
            run("net", {0.0: score + 0.1, -6.0: score + draw.gauss(0, 0.01)}, seed=seed, **more)
            for seed in range(seed_count)
        ]

    draw, on = random.Random(1), setting("lab-time")
    full, clean = runs(0.8, on=on), runs(0.3, on=setting("lab-time", "clean"))
    changes = [("depth", 1, 0.7), ("depth", 2, 0.78), ("depth", 8, 0.79), ("wavelet", "db2", 0.8)]
    changed = {(name, value): runs(score, on=on, options={name: value}) for name, value, score in changes}
    factors = [
        variant(f"{name}={value}", records, {name: value}) for (name, value), records in changed.items()
    ]
    trials = [run("net", on=on, trial=f"t{number}", options={"depth": number}) for number in range(12)]
    searched = [
        variant(
            f"trial {number}",
            [trial],
            trial.spec.options,
            state="pruned" if number % 4 == 3 else "complete",
            validation_score=draw.uniform(0.6, 0.9),
        )
        for number, trial in enumerate(trials)
    ]
    ablated = [variant("full model", full), factors[0], variant("no noise", clean, {"train_noise": "clean"})]
    results.runs += [*full, *clean, *(record for group in changed.values() for record in group), *trials]
    results.studies += [
        study("parts", "ablation", ablated),
        study("sizes", "one-at-a-time", [variant("defaults", full), *factors]),
        study("joint", "search", searched, importances={"depth": 0.8, "wavelet": 0.2}),
    ]
    return results


def saved(results, folder):
    """Write the records as a store would, without its waits for the disk."""
    for record in (*results.runs, *results.costs, *results.studies):
        path = Store(folder).path(type(record), record.id)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(record.model_dump_json())
    return folder
