"""Export a run as an ONNX graph of raw windows, and write it only once ONNX Runtime agrees with PyTorch."""

import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript import optimizer
from torch import Tensor, nn
from torch._higher_order_ops.scan import scan

from bearingbench.base.errors import UserError
from bearingbench.base.files import write_atomically
from bearingbench.cost.latency import latencies
from bearingbench.deploy.card import ModelCard
from bearingbench.deploy.classifiers import INPUT, OUTPUT, Classifier, onnx_classifier
from bearingbench.dsp.geometry import orders_of_geometry
from bearingbench.proposed.forms import plain_forms
from bearingbench.protocols.noise import standardise
from bearingbench.zoo.build import example_inputs

OPSET = 18
TOLERANCE = 1e-4
# The amplitude and offset of each window that an export is checked on.
SCALES = ((1, 0), (1e-4, 0), (1e4, 0), (1e-2, 10), (1e2, -1e4), (0, 0.1), (1, 1), (1, 0))
BATCHES = (slice(0, 1), slice(1, 8))  # neither has the size that the graph was traced with


@dataclass(frozen=True)
class Export:
    path: Path
    card: ModelCard
    size_bytes: int
    difference: float  # between the logits of ONNX Runtime and PyTorch; see `check`
    latency_ms: float  # the median for one window on one thread
    latency_p95_ms: float

    def __str__(self) -> str:
        return (
            f"{self.card}\n\n"
            f"Wrote {self.path} ({self.size_bytes / 1e6:.2f} MB).\n"
            f"ONNX Runtime matches PyTorch on fresh inputs: {self.difference:.1e} (limit {TOLERANCE:.0e}).\n"
            f"Latency: {self.latency_ms:.3f} ms a window on one thread "
            f"(95th percentile {self.latency_p95_ms:.3f} ms)."
        )


class _OnRawWindows(nn.Module):
    """A network behind the standardisation that it was trained with."""

    def __init__(self, network: nn.Module, needs: Sequence[str]) -> None:
        super().__init__()
        self.network, self.needs = network, needs

    def forward(self, windows: Tensor, facts: Sequence[Tensor]) -> Tensor:
        by_name = dict(zip(self.needs, facts, strict=True))
        # Taking one sample off first is exact, where the float32 mean of a large offset is not.
        return self.network(standardise(windows - windows[..., :1]), **by_name)


def _exportable_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    """The selective scan as one ONNX Scan node. A Python loop would be unrolled, a copy for each step."""

    def step(state: Tensor, inputs: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        delta_t, drive_t, B_t, C_t = inputs
        state = torch.exp(delta_t * A) * state + drive_t * B_t
        return state, state @ C_t

    inputs = delta[..., None], (delta * u)[..., None], B[:, :, None], C[..., None]
    start = u.new_zeros(u.shape[0], *A.shape)
    _, outputs = scan(step, start, tuple(x.transpose(0, 1) for x in inputs))
    return outputs.squeeze(-1).transpose(0, 1) + D * u


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs and warns about its own workings, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def to_onnx(network: nn.Module, shape: Sequence[int], metadata: Mapping[str, str]) -> bytes:
    """The content of the ONNX file, weights included. `shape` is (channels, window)."""
    batch = {0: torch.export.Dim("batch")}
    # A batch of one would be taken for a constant.
    windows, facts = example_inputs(network, 2, shape)
    with torch.no_grad(), plain_forms(_exportable_scan), _quiet():
        program = torch.onnx.export(
            _OnRawWindows(network, tuple(facts)).eval(),
            (windows, list(facts.values())),
            input_names=[INPUT, *facts],
            output_names=[OUTPUT],
            dynamic_shapes=(batch, [batch] * len(facts)),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        # The full optimiser takes `x + 1e-8` for `x + 0`, and drops it. ONNX Runtime does the rest.
        optimizer.inline(program.model)
        optimizer.fold_constants(program.model, onnx_shape_inference=True)
        optimizer.remove_unused_nodes(program.model)
    ClearMetadataAndDocStringPass()(program.model)  # each node has a stack trace, with this machine's paths
    program.model.metadata_props.update(metadata)
    return program.model_proto.SerializeToString()


def _fresh_windows(card: ModelCard) -> np.ndarray:
    """A tone, impacts and noise at each of `SCALES`. One window is flat."""
    generator = np.random.default_rng(0)
    shape = len(SCALES), card.channels, card.window
    tones = np.sin(generator.uniform(0, np.pi, (*shape[:2], 1)) * np.arange(card.window))
    noise = generator.standard_normal(shape) * np.where(generator.random(shape) < 0.02, 5, 0.5)
    amplitudes, offsets = np.array(SCALES).T[..., None, None]
    return (amplitudes * (tones + noise) + offsets).astype(np.float32)


def _fresh_facts(card: ModelCard, batch: slice) -> dict[str, np.ndarray]:
    """Another speed and bearing for each of those windows."""
    steps = np.arange(len(SCALES))
    facts = {
        "rpm": 611.3 + 337.9 * steps,
        "orders": np.array(
            [orders_of_geometry(7 + step, 1, 3.9 + step / 3, 3 * step) for step in steps[::-1]]
        ),
    }
    return {name: facts[name][batch].astype(np.float32) for name in card.needs}


def check(exported: Classifier, original: Classifier) -> float:
    """The largest gap in logits on fresh inputs. Rounding grows with them, so above one it is relative."""
    card = original.card
    windows = _fresh_windows(card)
    expected = original.logits(windows, **_fresh_facts(card, slice(None)))
    logits = np.concatenate(
        [exported.logits(windows[batch], **_fresh_facts(card, batch)) for batch in BATCHES]
    )
    gap = float(np.max(np.abs(logits - expected) / np.abs(expected).max(axis=1, keepdims=True).clip(min=1)))
    if not gap <= TOLERANCE:
        raise ArithmeticError(f"its logits differ from PyTorch's by {gap:.1e}, over {TOLERANCE:.0e}")
    return gap


def first_cause(error: BaseException) -> str:
    """The exporter wraps the one line that matters in pages of advice for its own developers."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def export_network(original: Classifier, network: nn.Module, path: Path) -> Export:
    card = original.card
    # The card comes last, so that a file cut off lacks it.
    metadata = (original.familiarity.to_metadata() if original.familiarity else {}) | card.to_metadata()
    try:
        content = to_onnx(network, (card.channels, card.window), metadata)
        exported = onnx_classifier(content, path, threads=1)
        gap = check(exported, original)
    except Exception as error:  # a plug-in can fail in any way
        raise UserError(
            f"{card.model} does not export to ONNX: {first_cause(error)}. Nothing was written.\n"
            "A network exports if it uses ordinary PyTorch operators, draws no random numbers in eval mode "
            "and does not branch on its input's values or batch size. "
            f"`bearingbench diagnose {card.run} RECORDING` works without an export."
        ) from error
    window, facts = _fresh_windows(card)[:1], _fresh_facts(card, slice(1))
    [latency] = latencies([lambda: exported.logits(window, **facts)])
    write_atomically(path, content)
    return Export(path, exported.card, len(content), gap, *latency)
