"""What one window costs a model: parameters, arithmetic and time."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from bearingbench.base.errors import UserError
from bearingbench.cost.counts import count_macs
from bearingbench.cost.latency import latencies
from bearingbench.zoo.build import Facts, example_inputs, kind_of
from bearingbench.zoo.entry import USUAL_WINDOW

MOST_SAMPLES = 2**22  # in one window, over all its channels
MOST_HELD_BYTES = 2**30  # of the models in one timing pass
ESTIMATOR_BYTES = 2**26  # a guess, since one cannot be asked

Key = TypeVar("Key")


@dataclass(frozen=True)
class Cost:
    """Counts are None where they cannot be had, as for a scikit-learn estimator."""

    params: int | None
    macs: int | None
    flops: int | None
    uncounted: tuple[str, ...]  # heavy operators that the count omits
    latency_ms: float  # the median
    latency_p95_ms: float
    onnx_latency_ms: float | None = None  # the median in ONNX Runtime, where that was timed
    timing_pass: str = ""  # when it began; the models that were timed together share it


@dataclass(frozen=True)
class Subject:
    """A model that is counted, and ready to be timed."""

    call: Callable[[], object]  # on one window
    held_bytes: int
    params: int | None = None
    macs: int | None = None
    uncounted: tuple[str, ...] = ()
    onnx_call: Callable[[], object] | None = None


def profile(
    model: Any,
    window: int | None = None,
    in_channels: int | None = None,
    device: str | torch.device | None = None,
) -> Cost:
    """The cost of one window for a module or a scikit-learn estimator. The model is left as it was.

    The input shape defaults to the one that `create_model` built it for, or else one channel of 1024
    samples, and the device to the model's own. An unfitted estimator is timed as a copy fitted to noise.
    """
    return profile_together([("only", subject_of(model, window, in_channels, device))])["only"]


def profile_together(subjects: Iterable[tuple[Key, Subject]]) -> dict[Key, Cost]:
    """Time them in one pass, or in several if memory would not hold them. Give a generator to save it."""
    costs: dict[Key, Cost] = {}
    held: dict[Key, Subject] = {}
    for key, subject in subjects:
        if sum(other.held_bytes for other in (subject, *held.values())) > MOST_HELD_BYTES:
            costs |= _timing_pass(held)
            held.clear()
        held[key] = subject
    return costs | _timing_pass(held)


def _timing_pass(subjects: dict[Key, Subject]) -> dict[Key, Cost]:
    began = datetime.now(UTC).isoformat(timespec="microseconds")
    calls = [call for subject in subjects.values() for call in (subject.call, subject.onnx_call) if call]
    with _undisturbed(), torch.inference_mode():
        timed = dict(zip(calls, latencies(calls), strict=True))
    return {
        key: Cost(
            subject.params,
            subject.macs,
            None if subject.macs is None else 2 * subject.macs,
            subject.uncounted,
            *timed[subject.call],
            timed[subject.onnx_call].median_ms if subject.onnx_call else None,
            began,
        )
        for key, subject in subjects.items()
    }


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Without the caller's autocast, and leaving its random state as it was."""
    gpus = [*range(torch.cuda.device_count())] if torch.cuda.is_initialized() else []
    numpy_state = np.random.get_state()
    try:
        with (
            torch.random.fork_rng(gpus),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda" if gpus else "cpu", enabled=False),
        ):
            yield
    finally:
        np.random.set_state(numpy_state)


def subject_of(
    model: Any,
    window: int | None = None,
    in_channels: int | None = None,
    device: str | torch.device | None = None,
) -> Subject:
    """The arguments are those of `profile`."""
    default = getattr(model, "input_shape", None) or (1, getattr(model, "n_features_in_", USUAL_WINDOW))
    shape = (default[0] if in_channels is None else in_channels, default[-1] if window is None else window)
    if min(shape) < 1 or shape[0] * shape[1] > MOST_SAMPLES:
        raise UserError(
            f"Cannot profile {shape[0]} channel(s) of {shape[1]} samples. "
            f"Give at least one of each, and at most {MOST_SAMPLES:,} samples in all."
        )
    windows, facts = example_inputs(model, 1, shape)
    if kind_of(model) != "estimator":
        home = next(itertools.chain(model.parameters(), model.buffers()), windows).device
        return _network_subject(model, windows, facts, resolve_device(device) if device else home)
    if hasattr(model, "predict") and not isinstance(model, type):
        return _estimator_subject(model, windows.flatten(1).numpy())
    raise UserError(
        f"profile takes a torch module or a scikit-learn estimator, not {model!r}. "
        "To profile a registered model, build it with create_model first."
    )


def resolve_device(device: str | torch.device) -> torch.device:
    choices = ["cpu"]
    if torch.cuda.is_available():
        choices += [*(f"cuda:{index}" for index in range(torch.cuda.device_count())), "cuda"]
    if device == "auto":
        device = choices[-1]
    if str(device) not in choices:
        raise UserError(f"There is no device {str(device)!r} here. Choices: auto, {', '.join(choices)}.")
    return torch.device(device)


def _network_subject(model: nn.Module, windows: torch.Tensor, facts: Facts, device: torch.device) -> Subject:
    network, windows = _copy(model).float().to(device).eval(), windows.to(device)
    facts, on_gpu = {name: values.to(device) for name, values in facts.items()}, device.type == "cuda"

    def call() -> None:
        network(windows, **facts)
        if on_gpu:
            torch.cuda.synchronize(device)

    with _undisturbed(), torch.no_grad():
        _check_input(call, tuple(windows.shape))  # also gives lazy layers their parameters
        macs, uncounted = count_macs(network, windows, facts)
    params = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
    held_bytes = sum(4 * tensor.numel() for tensor in (*network.parameters(), *network.buffers()))
    return Subject(call, held_bytes, params, macs, uncounted)


def _copy(network: nn.Module) -> nn.Module:
    # deepcopy refuses activations that a layer kept from training, so those are detached for it.
    kept = (value for module in network.modules() for value in vars(module).values())
    return copy.deepcopy(network, {id(x): x.detach().clone() for x in kept if torch.is_tensor(x)})


def _estimator_subject(estimator: Any, window: np.ndarray) -> Subject:
    from sklearn.base import clone
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    with _undisturbed():
        try:
            check_is_fitted(estimator)
        except NotFittedError:
            noise = np.random.default_rng(1).standard_normal((100, window.size), dtype=np.float32)
            estimator = clone(estimator).fit(noise, np.arange(len(noise)) % 10)
        _check_input(lambda: estimator.predict(window), window.shape)
    return Subject(lambda: estimator.predict(window), ESTIMATOR_BYTES)


def _check_input(call: Callable[[], object], shape: tuple[int, ...]) -> None:
    try:
        call()
    except (RuntimeError, ValueError, AssertionError) as error:
        raise UserError(
            f"The model failed on an input of shape {shape}: {error}\n"
            "If it was built for another shape, give its window and in_channels."
        ) from error
