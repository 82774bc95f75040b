"""The records that every table, figure and MLflow run is computed from. See docs/records.md."""

from collections.abc import Collection
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from bearingbench.protocols.hashing import digest
from bearingbench.protocols.noise import NoiseKind
from bearingbench.protocols.schema import Recipe, Snr, TrainNoise

METRICS = ("accuracy", "precision", "recall", "macro_f1")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())

    def digest(self) -> str:
        return digest(self.model_dump(mode="json"))


class Setting(Frozen):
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


class RunSpec(Frozen):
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

    def configuration(self) -> str:
        """A digest that the runs of one model and its options share, over seeds, folds and matched SNRs."""
        return self.model_copy(update={"seed": 0, "fold": 0, "train_snr": None}).digest()


class DataFacts(Frozen):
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


class ModelFacts(Frozen):
    fidelity: str
    citation: str
    bib_key: str
    developed_on: tuple[str, ...] = ()
    own_loss: bool = False
    own_optimizer: bool = False
    sees_test_inputs: bool = False


class Checkpoint(Frozen):
    """One point of the learning curve."""

    windows: int  # trained on so far
    train_loss: float | None  # none for a scikit-learn model
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    validation_macro_f1: float | None = None


class Training(Frozen):
    curve: tuple[Checkpoint, ...]
    selected: int  # index of the checkpoint whose weights were kept
    still_rising: bool  # the validation score was still rising at the end
    pruned: bool = False  # a search stopped it early
    seconds: float  # in training steps alone
    windows_per_s: float


class Environment(Frozen):
    hardware: str
    device: str
    threads: int
    scan_backend: str | None  # none where the model has no scan
    libraries: dict[str, str]


class Evaluation(Frozen):
    """Scores on the test windows at one SNR; precision and recall are macro averages."""

    snr_db: Snr
    noise: NoiseKind
    accuracy: float
    precision: float
    recall: float
    macro_f1: float
    confusion: tuple[tuple[int, ...], ...]  # rows are true classes


class Record(Frozen):
    format: Literal[1] = 1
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
    training: Training | None = None
    evaluations: tuple[Evaluation, ...] = ()
    validation_scores: tuple[Evaluation, ...] = ()  # a trial has these instead, from validation windows
    weights_sha256: str | None = None

    def with_scores(self, conditions: Collection[tuple[str, float]]) -> "RunRecord":
        """A copy with only the scores under these kinds of noise and SNRs."""
        kept = {
            name: tuple(each for each in getattr(self, name) if (each.noise, each.snr_db) in conditions)
            for name in ("evaluations", "validation_scores")
        }
        return self.model_copy(update=kept)


class CostRecord(Record):
    """The cost of one window, for one network on one kind of hardware."""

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


class Variant(Frozen):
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
    importances: dict[str, float] = {}
