"""Build a model from its entry, and tell what it is and what it takes."""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from bearingbench.base.errors import UserError
from bearingbench.plugins.sources import is_library_folder
from bearingbench.zoo.entry import FACTS, USUAL_WINDOW, InputSpec, ModelEntry
from bearingbench.zoo.flags import flags_restored
from bearingbench.zoo.options import (
    TRAINING_OPTIONS,
    builder_of,
    builder_parameters,
    resolve_options,
    split_options,
)
from bearingbench.zoo.registry import model_entry

Facts = Mapping[str, Tensor]  # by name, with a row for each window

USUAL_CLASSES = ("healthy", "inner", "outer", "ball")
EXAMPLE_RPM, EXAMPLE_ORDERS = 1797.0, (3.5848, 5.4152, 2.3568, 0.3983)  # a 6205 bearing


def kind_of(model: Any) -> Literal["network", "rule", "estimator"]:
    """A rule is a module that is calibrated and has nothing to train."""
    if not isinstance(model, nn.Module):
        return "estimator"
    return "rule" if hasattr(model, "calibrate") and not list(model.parameters()) else "network"


def facts_named_by(method: Callable[..., Any] | None) -> tuple[str, ...]:
    if not (inspect.ismethod(method) or inspect.isfunction(method)):
        return ()
    return tuple(fact for fact in FACTS if fact in list(inspect.signature(method).parameters)[1:])


def needs_of(model: Any) -> tuple[str, ...]:
    """The facts that go with the windows in a call of the model, as keywords."""
    return facts_named_by(getattr(model, "forward", None))


def needs_in_training(model: Any) -> tuple[str, ...]:
    """Those, and any that only its own loss asks for."""
    asked = needs_of(model) + facts_named_by(getattr(model, "training_loss", None))
    return tuple(fact for fact in FACTS if fact in asked)


def example_facts(names: Sequence[str], batch: int) -> dict[str, Tensor]:
    """Plausible ones, which differ a little from window to window."""
    scales = 1 + torch.arange(batch, dtype=torch.float32) % 8 / 200
    facts = {"rpm": EXAMPLE_RPM * scales, "orders": scales[:, None] * scales.new_tensor(EXAMPLE_ORDERS)}
    return {name: facts[name] for name in names}


def example_inputs(
    model: Any, batch: int, shape: Sequence[int] | None = None
) -> tuple[Tensor, dict[str, Tensor]]:
    """Windows of noise and the facts that the model needs, always the same and on the CPU.

    `shape` is (in_channels, window), by default the one that the model was built for.
    """
    size, generator = (batch, *(shape or model.input_shape)), torch.Generator().manual_seed(0)
    return torch.randn(size, generator=generator, dtype=torch.float32), example_facts(needs_of(model), batch)


def trial_output(model: nn.Module, name: str, inputs: Tensor, facts: Facts) -> Any:
    """A network's output for a copy of its inputs. A failure becomes a message that gives their layout."""
    try:
        return model(inputs.clone(), **{fact: facts[fact].clone() for fact in needs_of(model)})
    except (UserError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [frame for frame in frames if not is_library_folder(Path(frame.filename))]
        where = f" at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
        advice = "A layer that wants the channels last needs x.transpose(1, 2) first."
        if isinstance(error, TypeError) or needs_of(model):
            advice += " By name, forward may also ask for `rpm`, (batch,), and `orders`, (batch, 4)."
        if len(inputs) == 1:
            advice = "It must take a batch of one too: give any squeeze() its axis, as in squeeze(-1)."
        raise UserError(
            f"{name} fails{where}: {type(error).__name__}: {error}\n"
            f"Its input is (batch, in_channels, window), here {tuple(inputs.shape)}. {advice}"
        ) from error


def build(entry: ModelEntry, shape: InputSpec, options: Mapping[str, Any]) -> Any:
    """A network or a scikit-learn estimator. `options` are resolved ones."""
    named = builder_parameters(entry)
    if not shape.class_names:
        numbered = (f"class {index}" for index in range(len(USUAL_CLASSES), shape.num_classes))
        shape = shape._replace(class_names=(*USUAL_CLASSES[: shape.num_classes], *numbered))
    keywords = {name: value for name, value in shape._asdict().items() if name in named}
    for name, value in split_options(entry, options)[0].items():
        wants_tuple = isinstance(named.get(name), tuple) and isinstance(value, list)
        keywords[name] = tuple(value) if wants_tuple else value
    try:
        builder = builder_of(entry)
        with flags_restored():
            model = builder(**keywords)
    except (ValueError, TypeError, AssertionError, OSError) as error:
        given = ", ".join(f"{name}={value!r}" for name, value in keywords.items() if name != "class_names")
        raise UserError(f"Cannot build {entry.name}{given and ' with '}{given}: {error}") from error
    if isinstance(model, nn.Module):
        vars(model)["input_shape"] = (shape.in_channels, shape.window)  # so that `profile(model)` knows it
        if any(map(nn.parameter.is_lazy, model.parameters())):
            with torch.no_grad():
                windows, facts = example_inputs(model, 1)
                trial_output(model.eval(), entry.name, windows.zero_(), facts)
            model.train()
    elif hasattr(model, "fit") and hasattr(model, "predict"):
        model.input_shape = (shape.in_channels, shape.window)
    else:
        raise UserError(
            f"The builder of {entry.name} returned {type(model).__name__}. "
            "It must return a torch.nn.Module or a scikit-learn classifier."
        )
    return model


def training_options(model: Any) -> tuple[str, ...]:
    """Those that have an effect on this model."""
    if kind_of(model) != "network":
        return ()
    return ("learning_rate",) if hasattr(model, "configure_optimizer") else TRAINING_OPTIONS


def create_model(
    name: str,
    num_classes: int | None = None,
    window: int | None = None,
    sample_rate: float = 12_000,
    in_channels: int = 1,
    class_names: Sequence[str] | None = None,
    **options: Any,
) -> Any:
    """A freshly initialised model from (batch, in_channels, window) to logits, or an estimator.

    By default it has ten classes, or healthy, inner and outer if its builder asks for `class_names`. Its
    window is 1024 samples, or one second for a built-in model that needs operating facts.
    """
    entry, names = model_entry(name), () if class_names is None else tuple(class_names)
    if num_classes is None:
        num_classes = len(names) or (3 if "class_names" in builder_parameters(entry) else 10)
    if isinstance(class_names, str) or len(names) not in (0, num_classes):
        raise UserError(f"class_names takes a list with a name for each class; got {class_names!r}.")
    if window is None:
        window = round(sample_rate) if entry.needs else USUAL_WINDOW
    shape = InputSpec(num_classes, window, sample_rate, in_channels, names)
    return build(entry, shape, resolve_options(entry, options))
