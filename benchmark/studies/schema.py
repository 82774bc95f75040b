"""What a study file holds. Built-in and user TOML files are both validated against these models."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bearingbench.base.errors import UserError
from bearingbench.base.toml_files import StrictModel

MOST_TRIALS = 1000  # for one model


def require_trials(trials: int) -> int:
    if not isinstance(trials, int) or not 1 <= trials <= MOST_TRIALS:
        raise UserError(f"--trials takes a whole number from 1 to {MOST_TRIALS:,}; got {trials!r}.")
    return trials


class Study(StrictModel):
    name: str
    description: str = ""
    protocol: str = "demo"
    seeds: int | None = Field(None, ge=1)  # none: the protocol's
    options: dict[str, Any] = Field(default={})  # the reference's, which variants start from

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """What the command says outweighs the study's file, which outweighs the protocol's."""
        return {**given, "seeds": self.seeds if given["seeds"] is None else given["seeds"]}


class VariantSpec(StrictModel):
    """One variant of an ablation."""

    label: str = Field(min_length=1)
    options: dict[str, Any] = Field(default={})
    train_noise: Literal["clean", "matched", "mixed"] | None = None

    @property
    def factors(self) -> dict[str, Any]:
        return self.options | ({"train_noise": self.train_noise} if self.train_noise else {})


class Ablation(Study):
    model: str
    reference: str = "full model"  # the label of the unchanged model
    variants: tuple[VariantSpec, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _variants_differ(self) -> Self:
        labels = {self.reference}
        for variant in self.variants:
            if not variant.factors:
                raise ValueError(
                    f"The variant {variant.label!r} changes nothing. Give it options or train_noise."
                )
            if variant.label in labels:
                raise ValueError(f"Two rows are labelled {variant.label!r}. Give each its own label.")
            labels.add(variant.label)
        return self


def _as_search_space(factor: object) -> object:
    """A table of low, high and log becomes the tuple that a model's `search_space` has for a range."""
    if isinstance(factor, dict) and factor.keys() - {"log"} == {"low", "high"}:
        if isinstance(factor.get("log", False), bool):
            return (factor["low"], factor["high"], "log")[: 2 + factor.get("log", False)]
    elif isinstance(factor, list):
        return factor
    raise ValueError(
        "write a list, such as [1, 2], or a range, such as { low = 0.1, high = 1.0, log = true }."
    )


class Sensitivity(Study):
    models: tuple[str, ...] = ()  # none: every network
    factors: dict[str, Annotated[Any, BeforeValidator(_as_search_space)]] = Field(min_length=1)
    grid: bool = False  # every combination, instead of one factor at a time
    trials: int | None = Field(None, ge=1, le=MOST_TRIALS)  # so many random combinations instead
    widen: bool = False  # add values beyond the ends of a factor until its best lies inside

    @model_validator(mode="after")
    def _one_design(self) -> Self:
        if self.grid and self.trials:
            raise ValueError("A study is a grid or a number of random trials. Remove `grid` or `trials`.")
        return self

    @model_validator(mode="after")
    def _can_widen(self) -> Self:
        levels, *others = self.factors.values()
        is_list = isinstance(levels, list) and all(type(level) is float and level > 0 for level in levels)
        if self.widen and (others or self.grid or self.trials or not is_list or len(set(levels)) < 2):
            raise ValueError(
                "`widen` takes one factor, a list of decimals above 0 such as [0.001, 0.01], "
                "and no `grid` or `trials`."
            )
        return self
