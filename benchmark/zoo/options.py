"""A model's options: read from the command line, checked against its builder, and made canonical."""

import inspect
import json
import math
import pkgutil
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from bearingbench.base.errors import UserError, unknown_name
from bearingbench.zoo.catalog import EARLIER_VERSIONS
from bearingbench.zoo.entry import InputSpec, ModelEntry
from bearingbench.zoo.registry import model_entry

TRAINING_OPTIONS = ("learning_rate", "weight_decay")  # every network has these, unless its builder names them


def builder_of(entry: ModelEntry) -> Callable[..., Any]:
    return pkgutil.resolve_name(entry.builder) if isinstance(entry.builder, str) else entry.builder


def builder_parameters(entry: ModelEntry) -> dict[str, Any]:
    """The keywords that a builder names, with their defaults."""
    parameters = inspect.signature(builder_of(entry)).parameters.values()
    unnamed = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {keyword.name: keyword.default for keyword in parameters if keyword.kind not in unnamed}


def split_options(entry: ModelEntry, options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that go to the builder, and those that go to the optimiser."""
    training = {
        name: value
        for name, value in options.items()
        if name in TRAINING_OPTIONS and name not in builder_parameters(entry)
    }
    return {name: value for name, value in options.items() if name not in training}, training


def require_effect(entry: ModelEntry, options: Mapping[str, Any], effective: Collection[str]) -> None:
    """Refuse a training option outside `effective`: it would label a row without changing its model."""
    if ignored := [name for name in split_options(entry, options)[1] if name not in effective]:
        reason = "brings its own optimiser" if effective else "is not a network"
        raise UserError(
            f"{entry.name} {reason}, and would ignore {' and '.join(ignored)}. Leave that out, or make it a "
            "keyword of the builder."
        )


def _parse_value(text: str) -> Any:
    words = {"true": True, "false": False, "none": None}
    try:
        return words[text.lower()] if text.lower() in words else json.loads(text)
    except json.JSONDecodeError:
        if "," in text or text.startswith(("[", "(")):
            return [_parse_value(part.strip(" '\"")) for part in text.strip("[]()").split(",") if part]
        return text


def parse_settings(settings: Iterable[str] | None) -> dict[str, dict[str, Any]]:
    """Options by model, from texts like `mdw-mamba.depth=2`."""
    options: dict[str, dict[str, Any]] = {}
    for setting in settings or ():
        target, equals, value = setting.partition("=")
        model, _, option = target.strip().rpartition(".")
        if not (equals and model and option):
            raise UserError(f"--set takes MODEL.OPTION=VALUE, such as mdw-mamba.depth=2; got {setting!r}.")
        entry, option, text = model_entry(model), option.replace("-", "_"), value.strip()
        # Where an option names one of several choices, `none` is such a name; `None` and `null` never are.
        is_name = text == "none" and isinstance(builder_parameters(entry).get(option), str)
        options.setdefault(entry.name, {})[option] = text if is_name else _parse_value(text)
    return options


def _like(default: Any, value: Any, name: str) -> Any:
    """`value` in the type of the option's default, as JSON holds it."""
    if isinstance(default, tuple | list) and not isinstance(value, tuple | list | None):
        value = [value]
    elif type(default) is float and type(value) is int:
        value = float(value)
    accepted: dict[type, tuple[type, ...]] = {bool: (bool,), int: (int, float), float: (float,), str: (str,)}
    try:
        value = json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        raise UserError(f"{name} must be a finite number, text, true, false or a list of those.") from None
    if value is not None and type(value) not in accepted.get(type(default), (type(value),)):
        raise UserError(f"{name} takes a value like its default, {default!r}; got {value!r}.")
    return value


def resolve_options(entry: ModelEntry, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that differ from the builder's defaults, so that equal models get equal ids."""
    if not options:
        return {}  # without importing the model
    defaults = {
        name: value for name, value in builder_parameters(entry).items() if name not in InputSpec._fields
    }
    takes_any = inspect.getfullargspec(builder_of(entry)).varkw is not None
    plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in options.items()}
    for_builder, for_optimizer = split_options(entry, plain)  # NumPy's numbers have become Python's
    resolved = {}
    for name, value in for_builder.items():
        if name in InputSpec._fields or not (name in defaults or takes_any):
            raise unknown_name(f"{entry.name} option", name, {*defaults, *TRAINING_OPTIONS})
        default = defaults.get(name, inspect.Parameter.empty)
        value = _like(default, value, f"{entry.name}.{name}")
        if value != (list(default) if isinstance(default, tuple) else default):
            resolved[name] = value
    for name, value in for_optimizer.items():
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise UserError(f"{entry.name}.{name} must be a number from 0 up; got {value!r}.")
        resolved[name] = float(value)
    return dict(sorted(resolved.items()))


def options_today(model: str, version: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that now build the network of a stored run. A plug-in need not be loaded."""
    if (model, version) in EARLIER_VERSIONS:
        return resolve_options(model_entry(model), {**EARLIER_VERSIONS[model, version], **options})
    return dict(options)
