"""What a protocol fixes. Built-in and user TOML files are both validated against these models."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from bearingbench.protocols.errors import UserError, unknown_name
from bearingbench.protocols.noise import NoiseKind

CLEAN = math.inf
MAX_SNR_DB = 100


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


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Data(Section):
    """Which recordings, under which class names."""

    dataset: str | None = None
    manifest: str | None = None
    sample_rate: float | None = Field(None, gt=0)


class Split(Section):
    """How recordings become training, validation and test windows."""

    kind: Literal["time", "condition", "bearing", "random", "given"] = "time"


class TrainNoise(Section):
    regime: Literal["clean", "matched", "mixed"] = "mixed"
    kind: NoiseKind = "white"
    snr_range: tuple[float, float] = (-9.0, 9.0)  # mixed: SNR is uniform between these
    clean_share: float = Field(0.1, ge=0, le=1)  # mixed: the share of windows left clean
    fresh: bool = True  # false: each window keeps one draw for the whole run


class TestNoise(Section):
    kind: NoiseKind = "white"
    snrs: tuple[Snr, ...] = Field((CLEAN, 6.0, 3.0, 0.0, -3.0, -6.0, -9.0, -12.0), min_length=1)


class Recipe(Section):
    """How every network is trained and its weights chosen."""

    optimizer: Literal["adamw", "sgd"] = "adamw"
    schedule: Literal["one-cycle", "cosine", "constant"] = "one-cycle"
    learning_rate: float | None = Field(None, gt=0)  # none: each model's own default
    weight_decay: float = Field(0.01, ge=0)
    momentum: float = Field(0.0, ge=0, lt=1)  # of SGD
    batch_size: int = Field(32, ge=2)
    epochs: int | None = Field(None, ge=1)  # a paper's own length, which is then the full budget
    patience: int | None = Field(None, ge=1)  # stop after so many epochs without a better validation loss
    selection: Literal["macro-f1", "last"] = "macro-f1"


class Budget(Section):
    name: str = "custom"
    windows: int = Field(ge=1)  # training windows a run
    seeds: int = Field(3, ge=1)


BUDGETS = {
    "smoke": Budget(name="smoke", windows=256, seeds=1),
    "quick": Budget(name="quick", windows=50_000, seeds=3),
    "full": Budget(name="full", windows=1_000_000, seeds=10),
}


def _named_budget(value: object) -> object:
    """A budget may be given by name, or as a number of windows."""
    if not isinstance(value, str | int):
        return value
    if str(value).isdecimal():
        return {"windows": value}
    if value not in BUDGETS:
        raise unknown_name("budget", str(value), BUDGETS)
    return BUDGETS[str(value)]


class Protocol(Section):
    name: str
    version: int = 1
    description: str = ""
    data: Data
    window: int = Field(1024, ge=16, le=2**20)
    split: Split = Split()
    train_noise: TrainNoise = TrainNoise()
    test_noise: TestNoise = TestNoise()
    recipe: Recipe = Recipe()
    budget: Annotated[Budget, BeforeValidator(_named_budget)] = BUDGETS["quick"]
    seeds: int | None = Field(None, ge=1, le=1000)  # none: the budget's
    models: tuple[str, ...] = ()  # none: the whole zoo
