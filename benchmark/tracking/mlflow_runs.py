"""Records as MLflow's parameters, tags and metrics."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from more_itertools import map_reduce

from bearingbench.base import wording
from bearingbench.base.hashing import digest
from bearingbench.records import describe
from bearingbench.records.metrics import METRICS
from bearingbench.records.schema import CostRecord, Evaluation, Record, RunRecord, StudyRecord, preferred_cost
from bearingbench.records.store import Store

LONGEST_NAME = 200  # MLflow holds 250 characters


@dataclass
class MlflowRun:
    """A record as MLflow holds it."""

    record: Record
    name: str
    started: int  # in milliseconds since 1970
    ended: int
    status: str = "FINISHED"
    params: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)
    metrics: list[tuple[str, float, int]] = field(default_factory=list)  # name, value, step
    cost: CostRecord | None = None  # of its network
    dataset: dict[str, str] = field(default_factory=dict)  # the fields of MLflow's Dataset
    parent: str | None = None  # the id of its study

    @property
    def state(self) -> list[str]:
        """Two digests that change when there is news: of its own record, and of what other records add."""
        fields = vars(self) | {"record": self.record.model_dump_json()}
        fields["cost"] = self.cost and self.cost.model_dump_json()
        added = [fields.pop(name) for name in ("tags", "cost", "parent")]
        return [digest(fields), digest(added)]


def milliseconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp() * 1000)


def _scores(evaluation: Evaluation) -> Iterator[tuple[str, float | None, int]]:
    """Each metric under a name for its SNR, and as a point of a curve whose step is the SNR."""
    snr, noise = evaluation.snr_db, "" if evaluation.noise == "white" else f"/{evaluation.noise}"
    noise = re.sub(r"[^\w/ -]", "_", noise)[-150:]  # MLflow refuses other characters, and long names
    for name in METRICS:
        score = evaluation.score(name)
        yield f"{name}{noise}/{'clean' if snr == math.inf else f'{snr:g}dB'}", score, 0
        if snr.is_integer():  # as a step must be
            yield f"by_snr/{name}{noise}", score, int(snr)


def _run_metrics(run: RunRecord) -> Iterator[tuple[str, float | None, int]]:
    for prefix, evaluations in (("", run.evaluations), ("validation/", run.validation_scores)):
        for evaluation in evaluations:
            yield from ((prefix + name, score, step) for name, score, step in _scores(evaluation))
    if run.training:
        yield "train_windows_per_s", run.training.windows_per_s, 0
        for point in run.training.curve:
            yield from ((f"curve/{name}", value, point.windows) for name, value in point if name != "windows")


def _name(run: RunRecord) -> str:
    """The model comes first, as MLflow cuts long names short. The id tells apart what the words do not."""
    spec = run.spec
    words = [
        spec.model,
        f"+{spec.method}" * (spec.method != "plain"),
        *wording.options_text(spec.options if not spec.trial else {}),
        "trial" * bool(spec.trial),
        spec.setting.protocol,
        f"seed {spec.seed}",
        f"fold {run.data.folds[spec.fold]}" * (len(run.data.folds) > 1),
        "" if spec.train_snr is None else f"at {describe.snr_name(spec.train_snr)}",
    ]
    return f"{' '.join(filter(None, words))[:LONGEST_NAME]} {run.id[:8]}"


def _times(run: RunRecord) -> tuple[int, int]:
    """An older record knows only when it ended, and how long its training steps took."""
    if run.started and run.ended:
        return milliseconds(run.started), milliseconds(run.ended)
    ended = milliseconds(run.created)
    return ended - round(1000 * (run.training.seconds if run.training else 0)), ended


def _dataset(run: RunRecord) -> dict[str, str]:
    return {
        "name": run.data.dataset,
        "digest": run.spec.setting.fingerprint,
        "source_type": "bearingbench",
        "source": json.dumps({"datasets": run.data.dataset_names}),
        "profile": run.data.model_dump_json(include={"classes", "sample_rate", "channels"}),
    }


def _of_run(run: RunRecord, costs: Sequence[CostRecord], study: StudyRecord | None) -> MlflowRun:
    spec, setting = run.spec, run.spec.setting
    hardware = run.environment.hardware if run.environment else None
    cost = preferred_cost(costs, hardware)
    tags = {
        "kind": "trial" if spec.trial else "run",
        "model": spec.model,
        "method": spec.method,
        "protocol": setting.protocol,
        "setting": setting.digest(),
        "configuration": spec.configuration(),
        "dataset": run.data.dataset,
        "audit": run.data.verdict,
        "study": study and study.name,
        "error": run.error,
        "hardware": hardware,
        "latency_hardware": cost and cost.hardware,
    }
    return MlflowRun(
        run,
        _name(run),
        *_times(run),
        status=run.status.upper(),
        params={
            **spec.model_dump(mode="json", exclude={"setting", "options"}, exclude_none=True),
            **{f"option.{name}": value for name, value in spec.options.items()},
            "protocol": setting.protocol,
            "method": spec.method,
            "split": setting.split["kind"],
            "train_noise": setting.train_noise.regime,
            "train_noise_kind": setting.train_noise.kind,
            "budget": setting.budget,
            "window": setting.window,
        },
        tags={name: value for name, value in tags.items() if value},
        metrics=[(name, value, step) for name, value, step in _run_metrics(run) if value is not None],
        cost=cost,
        dataset=_dataset(run),
        parent=study.id if study else None,
    )


def _of_study(study: StudyRecord, runs: Mapping[str, MlflowRun]) -> MlflowRun:
    """It lasts from the start of its first run to the end of its last."""
    own = [runs[run] for variant in study.variants for run in variant.runs if run in runs]
    scores = [(variant.validation_score, step) for step, variant in enumerate(study.variants)]
    return MlflowRun(
        study,
        f"{study.name[:LONGEST_NAME]} {study.id[:8]}",
        started=min((run.started for run in own), default=milliseconds(study.created)),
        ended=max((run.ended for run in own), default=milliseconds(study.created)),
        params={"study": study.name, "kind": study.kind},
        tags={"kind": "study", "study": study.name},
        metrics=[("validation_score", score, step) for score, step in scores if score is not None],
    )


def mlflow_runs(store: Store) -> list[MlflowRun]:
    """Studies first, since their runs are nested in them. A run of several studies goes under the oldest."""
    damaged: list[str] = []  # tables name these
    studies = sorted(store.read_all(StudyRecord, damaged), key=lambda study: study.created)
    parents = {
        run: study for study in reversed(studies) for variant in study.variants for run in variant.runs
    }
    costs = map_reduce(store.read_all(CostRecord, damaged), lambda cost: cost.cost_key)
    runs = {
        run.id: _of_run(run, costs.get(run.cost_key, []), parents.get(run.id))
        for run in store.read_all(RunRecord, damaged)
    }
    return [*(_of_study(study, runs) for study in studies), *runs.values()]
