"""The records that every table, figure and MLflow run is computed from. See docs/records.md."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Final, Literal

import numpy as np
from more_itertools import map_reduce
from pydantic import Field

from bearingbench.base.stored import Stored
from bearingbench.protocols.schema import Recipe, Snr, TrainNoise
from bearingbench.records import metrics

FORMAT: Final = 2  # raise it when an earlier release would misread a record; a new field needs no raise
PLAIN = "plain"  # the usual training method


class Setting(Stored):
    """What all runs in one table share: runs are comparable exactly when their settings are equal."""

    protocol: str
    protocol_version: int
    pipeline_version: int
    fingerprint: str  # of the data
    window: int
    split: dict[str, Any]
    train_noise: TrainNoise
    recipe: Recipe
    budget: str
    budget_windows: int | None  # none: the recipe's epochs

    @property
    def headline_metric(self) -> str:
        """Machines differ in how many recordings they have of each class."""
        return "balanced_accuracy" if self.split["kind"] == "machine" else "accuracy"


class RunSpec(Stored):
    """Everything that decides a run's weights. Its digest is the run's id."""

    setting: Setting
    model: str
    model_version: str
    options: dict[str, Any]  # those that differ from the model's defaults
    learning_rate: float
    precision: Literal["fp32", "bf16"]
    train_snr: Snr | None  # of a matched run
    seed: int
    fold: int
    tuned_trials: int = 0  # the size of the search that chose the options
    trial: str | None = None  # names the study trial that this run is part of; a trial never sees test data
    facts: str | None = None  # a digest of the operating facts, where the model or method asks for any
    method: str = PLAIN
    method_version: str = ""

    def configuration(self) -> str:
        """A digest that the runs of one model and its options share, over seeds, folds and matched SNRs."""
        return self.model_copy(update={"seed": 0, "fold": 0, "train_snr": None}).digest()


class DataFacts(Stored):
    dataset: str
    classes: tuple[str, ...]
    sample_rate: float
    channels: int
    recordings: tuple[str, ...]
    unverified: tuple[str, ...]  # usable, but without the published checksum
    missing: tuple[str, ...]
    simulated: bool
    folds: tuple[str, ...]
    verdict: str  # the audit in a phrase, for captions
    audit: dict[str, Any]  # its measurements
    channel_names: tuple[str, ...] = ()  # none where the files do not agree on any
    datasets: tuple[str, ...] = ()  # where the protocol joins several

    @property
    def dataset_names(self) -> tuple[str, ...]:
        return self.datasets or (self.dataset,)


class ModelFacts(Stored):
    fidelity: str
    citation: str
    bib_key: str
    developed_on: tuple[str, ...] = ()
    own_loss: bool = False
    own_optimizer: bool = False
    sees_test_inputs: bool = False
    code_version: str | None = None  # of a plug-in, the same on any data
    needs: tuple[str, ...] = ()  # the operating facts that it was given
    own_augmentation: bool | None = None  # none in older records
    title: str = ""  # its name in a paper
    bibtex: str = ""  # a plug-in's entry


class CurvePoint(Stored):
    """One point of the learning curve."""

    windows: int  # trained on so far
    train_loss: float | None  # none for a scikit-learn model
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    validation_macro_f1: float | None = None


class TrainingLog(Stored):
    curve: tuple[CurvePoint, ...]
    selected: int  # index of the checkpoint whose weights were kept
    still_rising: bool  # the validation score was still rising at the end
    pruned: bool = False  # a search stopped it early
    seconds: float  # in training steps alone
    windows_per_s: float


class Environment(Stored):
    hardware: str
    device: str
    threads: int
    scan_backend: str | None  # none where the model has no scan
    libraries: dict[str, str]


class BearingCounts(Stored):
    """One bearing's part of a row of the confusion matrix."""

    bearing: str
    label: int
    predicted: tuple[int, ...]  # windows, by the class that they were given


def _by_bearing(predictions: metrics.Predictions, bearings: Sequence[str]) -> tuple[BearingCounts, ...]:
    classes = predictions.probabilities.shape[1]
    windows = zip(bearings, predictions.labels.tolist(), predictions.predicted.tolist(), strict=True)
    given = map_reduce(windows, lambda window: window[:2], lambda window: window[2])
    return tuple(
        BearingCounts(
            bearing=bearing, label=label, predicted=np.bincount(predicted, minlength=classes).tolist()
        )
        for (bearing, label), predicted in sorted(given.items())
    )


class Evaluation(Stored):
    """Scores on the test windows at one noise level. Metrics later than format 1 are extra fields."""

    snr_db: Snr
    noise: str
    accuracy: float
    precision: float
    recall: float
    macro_f1: float
    confusion: tuple[tuple[int, ...], ...]  # rows are true classes
    by_bearing: tuple[BearingCounts, ...] = ()  # where bearings or machines are held out

    @classmethod
    def of(
        cls,
        predictions: metrics.Predictions,
        noise: str,
        snr_db: float,
        bearings: Sequence[str] | None = None,
    ) -> "Evaluation":
        """`bearings` names each window's."""
        scores: dict[str, Any] = {name: metric.of(predictions) for name, metric in metrics.METRICS.items()}
        return cls(
            snr_db=snr_db,
            noise=noise,
            confusion=predictions.confusion.tolist(),
            by_bearing=() if bearings is None else _by_bearing(predictions, bearings),
            **scores,
        )

    def score(self, metric: str) -> float | None:
        """None where it is undefined, or needs probabilities and is newer than the record."""
        of_confusion = metrics.METRICS[metric].of_confusion
        if hasattr(self, metric) or not of_confusion:
            return getattr(self, metric, None)
        return of_confusion(np.array(self.confusion))

    @property
    def is_complete(self) -> bool:
        """Scoring the weights again would add no metric."""
        return all(hasattr(self, name) or metric.of_confusion for name, metric in metrics.METRICS.items())


class Tuning(Stored):
    """The search that chose a run's options."""

    id: str  # one for all folds
    facts: dict[str, str]  # what may tell it from another, in words


class Record(Stored):
    format: Literal[1, 2] = FORMAT
    id: str
    created: str  # ISO 8601, UTC


class RunRecord(Record):
    status: Literal["finished", "failed"]
    error: str | None = None
    spec: RunSpec
    protocol: dict[str, Any]  # as resolved; enough to cut the same windows again
    data: DataFacts
    model: ModelFacts
    cost_key: str  # shared with the cost records of the same network
    environment: Environment | None = None
    training: TrainingLog | None = None
    evaluations: tuple[Evaluation, ...] = ()
    validation_scores: tuple[Evaluation, ...] = ()  # a trial has these instead, from validation windows
    weights_sha256: str | None = None
    entered: bool = False  # `run` asked for it, so it stands in leaderboards whatever studies use it
    tunings: tuple[Tuning, ...] = ()  # those that it won
    started: str | None = None  # by the worker's clock, around training and the first scoring
    ended: str | None = None

    @property
    def augments_itself(self) -> bool:
        """Where a record is too old to say, only specnet is known to."""
        if self.model.own_augmentation is not None or self.spec.model != "specnet":
            return bool(self.model.own_augmentation)
        return any(self.spec.options.get(name, True) for name in ("speed_jitter", "band_dropout"))

    def marked(self, entered: bool, tunings: Iterable[Tuning]) -> "RunRecord":
        """A copy with these marks as well as its own."""
        by_id = {tuning.id: tuning for tuning in (*tunings, *self.tunings)}
        marks = {"entered": self.entered or entered, "tunings": tuple(by_id[key] for key in sorted(by_id))}
        return self.model_copy(update=marks)

    def with_scores(self, noise_levels: Collection[tuple[str, float]]) -> "RunRecord":
        """A copy with only the scores under these kinds of noise and SNRs."""
        kept = {
            name: tuple(score for score in getattr(self, name) if (score.noise, score.snr_db) in noise_levels)
            for name in ("evaluations", "validation_scores")
        }
        return self.model_copy(update=kept)


class CostRecord(Record):
    """The cost of one window, for one network in one timing pass on one kind of hardware."""

    cost_key: str
    model: str
    options: dict[str, Any]
    hardware: str
    threads: int
    params: int | None  # none where it cannot be counted
    macs: int | None
    flops: int | None
    uncounted: tuple[str, ...]  # heavy operators that the count omits
    latency_ms: float
    latency_p95_ms: float
    onnx_latency_ms: float | None = None  # none where it was not exported
    timing_pass: str = ""  # when it began; the networks that were timed together share it

    @property
    def timed_on(self) -> tuple[str, int, str]:
        """Latencies compare closely only where this is equal."""
        return self.hardware, self.threads, self.timing_pass


def preferred_cost(costs: Iterable[CostRecord], hardware: str | None) -> CostRecord | None:
    """The newest that was measured on this hardware, or else on any."""
    return max(costs, key=lambda cost: (cost.hardware == hardware, cost.created, cost.id), default=None)


class Variant(Stored):
    """One row of a study."""

    label: str
    model: str
    factors: dict[str, Any]  # what it changes; empty for the reference
    runs: tuple[str, ...]  # ids, planned or done
    state: Literal["complete", "pruned", "failed"] = "complete"
    validation_score: float | None = None  # of a search trial


class StudyRecord(Record):
    name: str
    kind: Literal["ablation", "one-at-a-time", "search", "tuning"]
    description: str
    variants: tuple[Variant, ...]  # the reference comes first
    importances: dict[str, float] = Field(default_factory=dict)
    reference: dict[str, Any] = Field(default_factory=dict)  # a search's factors, as its first trial has them
    space: dict[str, Any] = Field(default_factory=dict)  # a search's `grid` and `factors`, as in its file

    def joined(self, later: "StudyRecord", has_failed: Callable[[str], bool]) -> "StudyRecord":
        """One record with the runs and trials of both. A variant has failed while any of its runs has."""
        variants = []
        # An id fixes the order of the variants; only a search's number of them can differ.
        for old, new in zip(self.variants, later.variants, strict=False):
            state = "failed" if any(map(has_failed, set(old.runs) - set(new.runs))) else new.state
            variants.append(
                new.model_copy(update={"runs": tuple(dict.fromkeys(old.runs + new.runs)), "state": state})
            )
        longer = max(later, self, key=lambda study: len(study.variants))
        variants += longer.variants[len(variants) :]
        return longer.model_copy(update={"created": self.created, "variants": tuple(variants)})
