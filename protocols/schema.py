"""What a protocol fixes. Built-in and user TOML files are both validated against these models."""

import math
import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from bearingbench.base.errors import UserError, unknown_name
from bearingbench.base.stored import Stored
from bearingbench.base.toml_files import Names, StrictModel
from bearingbench.protocols.splits.schema import Split

CLEAN = math.inf
MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")
PACKAGED = "bearing-datasets:"  # starts the name of a dataset of that package
MAX_SNR_DB = 100
MIN_WINDOW, MAX_WINDOW = 16, 2**20  # in samples
MIN_RATE, MAX_RATE = 100, 10_000_000  # in hertz; a lower one was meant in kilohertz


def parse_snr(value: str | float) -> float:
    """Decibels from a number or its text; `clean` is infinity."""
    text = str(value).strip().lower().replace("−", "-").removesuffix("db")
    try:
        snr = CLEAN if text == "clean" else float(text) + 0.0  # adding zero turns -0 into 0
    except ValueError:
        snr = math.nan
    if snr != CLEAN and not abs(snr) <= MAX_SNR_DB:
        raise UserError(f"An SNR is 'clean' or decibels from -{MAX_SNR_DB} to {MAX_SNR_DB}, not {value!r}.")
    return snr


Snr = Annotated[
    float,
    BeforeValidator(parse_snr),
    PlainSerializer(lambda snr: "clean" if snr == CLEAN else snr, when_used="json"),
]


# A name or a signal file. It is checked when it is used, since a record may be of a later release.
NoiseKind = Annotated[str, BeforeValidator(lambda kind: str(kind) if isinstance(kind, Path) else kind)]


class Member(StrictModel):
    """One dataset or manifest."""

    dataset: str | None = None
    manifest: str | None = None
    channel: Names = ()  # for a manifest's rows that name none, or of a packaged dataset

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if sum(bool(getattr(self, key, None)) for key in ("dataset", "manifest", "datasets")) != 1:
            raise UserError("Give either a dataset or a manifest, or join several as datasets = [...].")
        if self.channel and not (self.manifest or str(self.dataset).startswith(PACKAGED)):
            raise UserError(
                f"A built-in dataset has a fixed sensor; 'channel' goes beside a manifest or {PACKAGED}NAME."
            )
        return self


def member_fields(given: object) -> object:
    """A name stands for a dataset, and a file name for a manifest."""
    if not isinstance(given, str):
        return given
    return {"manifest" if given.lower().endswith(MANIFEST_SUFFIXES) else "dataset": given}


class Data(Member):
    """Which recordings, under which class names.

    A pattern is a wildcard that picks recordings by name, label, bearing, condition, machine or dataset.
    """

    # Left out of records while empty, so that those of one dataset stay equal to the published ones.
    datasets: tuple[Annotated[Member, BeforeValidator(member_fields)], ...] = Field(
        default=(), exclude_if=lambda members: not members
    )
    sample_rate: float | None = Field(default=None, ge=MIN_RATE, le=MAX_RATE)  # none: the recordings' lowest
    include: Names = ()  # patterns; none: every recording
    exclude: Names = ()
    last: int | None = Field(default=None, ge=1)  # keep only the last recordings of each bearing
    classes: dict[str, Names] = Field(default_factory=dict)  # each class's patterns; none: the own labels

    @property
    def members(self) -> tuple[Member, ...]:
        return self.datasets or (self,)

    @property
    def manifests(self) -> list[str]:
        return [member.manifest for member in self.members if member.manifest]


class TrainNoise(Stored):
    regime: Literal["clean", "matched", "mixed"] = "mixed"
    kind: NoiseKind = "white"
    snr_range: tuple[float, float] = (-9.0, 9.0)  # mixed: SNR is uniform between these
    clean_share: float = Field(default=0.1, ge=0, le=1)  # mixed: the share of windows left clean
    fresh: bool = True  # false: each window keeps one draw for the whole run

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        low, high = self.snr_range
        if not -MAX_SNR_DB <= low <= high <= MAX_SNR_DB:
            raise UserError(
                f"snr_range is [lowest, highest], in decibels from -{MAX_SNR_DB} to {MAX_SNR_DB}."
            )
        return self

    def effective(self) -> "TrainNoise":
        """With the defaults in the fields that its regime ignores, so that they change no id."""
        if self.regime == "matched":
            return TrainNoise(regime="matched", kind=self.kind, fresh=self.fresh)
        return TrainNoise(regime="clean") if self.regime == "clean" else self


class TestNoise(StrictModel):
    kind: NoiseKind = "white"
    snrs: tuple[Snr, ...] = Field(default=(CLEAN, 6.0, 3.0, 0.0, -3.0, -6.0, -9.0, -12.0), min_length=1)


class Recipe(Stored):
    """How every network is trained and its weights chosen."""

    optimizer: Literal["adamw", "sgd"] = "adamw"
    schedule: Literal["one-cycle", "cosine", "constant"] = "one-cycle"
    learning_rate: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # none: each model's own
    weight_decay: float = Field(default=0.01, ge=0, allow_inf_nan=False)
    momentum: float = Field(default=0.0, ge=0, lt=1)  # of SGD
    batch_size: int = Field(default=32, ge=2)
    epochs: int | None = Field(default=None, ge=1)  # a paper's own length, which is then the full budget
    patience: int | None = Field(default=None, ge=1)  # epochs without a better validation loss, then stop
    selection: Literal["playoff", "macro-f1", "last"] = "playoff"


class Budget(StrictModel):
    name: str = "custom"
    windows: int = Field(ge=1, le=10**12)  # training windows a run
    seeds: int = Field(default=3, ge=1)


BUDGETS = {
    "smoke": Budget(name="smoke", windows=256, seeds=1),
    "quick": Budget(name="quick", windows=50_000, seeds=3),
    "standard": Budget(name="standard", windows=100_000, seeds=5),
    "full": Budget(name="full", windows=1_000_000, seeds=10),
}


def _named_budget(value: object) -> object:
    """A budget may be given by name, or as a number of windows."""
    if not isinstance(value, str | int | float):
        return value
    text = str(value).strip().lower()
    if re.fullmatch(r"\d{1,3}([, _]\d{3})+|\d+(\.0|(\.\d+)?e\+?\d{1,2})?", text):  # 50,000 or 1e6
        return {"windows": Decimal(re.sub("[, _]", "", text))}
    if text not in BUDGETS:
        raise UserError(f"{unknown_name('budget', str(value), BUDGETS)} Or give a whole number of windows.")
    return BUDGETS[text]


def _parse_window(value: object) -> int | str:
    """A number of samples, or else a duration, spelt in seconds."""
    text = "".join(str(value).lower().split())
    duration = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})(ms|s|secs?|seconds?)", text)
    if duration and (seconds := Decimal(duration[1]) / (1000 if duration[2] == "ms" else 1)):
        return f"{seconds.normalize():f}s"
    if (samples := re.fullmatch(r"(\d{1,9})(\.0)?", text)) and MIN_WINDOW <= int(samples[1]) <= MAX_WINDOW:
        return int(samples[1])
    raise UserError(
        f"A window is {MIN_WINDOW} to {MAX_WINDOW} samples, or a time such as '1s' or '250ms', not {value!r}."
    )


def window_in_samples(window: int | str, rate: float) -> int:
    """From samples, or from a time such as `1s`."""
    parsed = _parse_window(window)
    samples = parsed if isinstance(parsed, int) else round(float(parsed.removesuffix("s")) * rate)
    if not MIN_WINDOW <= samples <= MAX_WINDOW:
        raise UserError(
            f"A window of {window} holds {samples:,} samples at {rate:g} Hz. "
            f"Choose one that holds {MIN_WINDOW} to {MAX_WINDOW:,}."
        )
    return samples


class Protocol(StrictModel):
    name: str
    version: int = 1
    description: str = ""
    data: Data
    window: Annotated[int | str, BeforeValidator(_parse_window)] = 1024  # samples, or seconds as "1s"
    split: Split = Split()
    train_noise: TrainNoise = TrainNoise()
    test_noise: TestNoise = TestNoise()
    recipe: Recipe = Recipe()
    budget: Annotated[Budget, BeforeValidator(_named_budget)] = BUDGETS["quick"]
    seeds: int | None = Field(default=None, ge=1, le=1000)  # none: the budget's
    models: tuple[str, ...] = ()  # none: the whole zoo

    def at_rate(self, rate: float) -> "Protocol":
        """With its window in samples."""
        return self.model_copy(update={"window": window_in_samples(self.window, rate)})

    @property
    def window_samples(self) -> int:
        assert isinstance(self.window, int), "call at_rate first"
        return self.window
