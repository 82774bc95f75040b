"""From the model that a user names to a function of raw windows. An ONNX file needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bearingbench.base.errors import UserError
from bearingbench.deploy.card import FORMAT_KEY, ModelCard, card_of
from bearingbench.dsp.familiarity import Familiarity
from bearingbench.plugins.loading import Plugins, load_plugins
from bearingbench.protocols.noise import standardise
from bearingbench.records.schema import Record, RunRecord
from bearingbench.records.store import Store, no_records

if TYPE_CHECKING:
    from torch import nn

INPUT, OUTPUT = "windows", "logits"
SILENT = 4  # ONNX Runtime's log level; what goes wrong is raised


@dataclass(frozen=True)
class Classifier:
    card: ModelCard
    # Of raw float32 windows, (batch, channels, window), and by keyword the facts that the card needs.
    logits: Callable[..., np.ndarray]
    familiarity: Familiarity | None = None


def open_onnx(path: Path) -> Classifier:
    if not path.is_file():
        raise UserError(f"No file at {path}. `bearingbench export RUN --out {path}` writes one.")
    return onnx_classifier(path.read_bytes(), path)


def require_onnx(*modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise UserError(
            f"ONNX support needs {', '.join(missing)}. In bearingbench's folder: pip install '.[onnx]'."
        )


def onnx_session(content: bytes, threads: int) -> Any:
    """Zero threads means one for each core."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = SILENT
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the reader needs the cores
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def onnx_classifier(content: bytes, name: str | Path, threads: int = 0) -> Classifier:
    """The model in the bytes of an exported file."""
    require_onnx("onnxruntime")
    try:
        session = onnx_session(content, threads)
    except Exception as error:  # its errors share no narrower base
        raise UserError(
            f"ONNX Runtime cannot load {name}: it is cut off, damaged or not an ONNX model. "
            f"Copy or export it again. ({str(error).strip()})"
        ) from error
    card, familiarity = _read_metadata(session.get_modelmeta().custom_metadata_map, name)

    def logits(windows: np.ndarray, **facts: np.ndarray) -> np.ndarray:
        return session.run([OUTPUT], {INPUT: windows, **facts})[0]

    return Classifier(card, logits, familiarity)


def _read_metadata(metadata: dict[str, str], name: str | Path) -> tuple[ModelCard, Familiarity | None]:
    if FORMAT_KEY not in metadata:
        raise UserError(
            f"{name} does not say its classes, rate and window: it is not from `bearingbench export`, "
            "or its end is cut off. Export the run again."
        )
    try:
        return ModelCard.from_metadata(metadata), Familiarity.from_metadata(metadata)
    except ValueError as error:
        raise UserError(
            f"The metadata of {name} is cut off, damaged or from a newer bearingbench. Export it again."
        ) from error


def restore(name: str | Path, runs: str | Path, plugins: Plugins) -> "tuple[Classifier, nn.Module]":
    """A stored run as a classifier, and the network in it."""
    run, weights, folder = find_weights(name, runs)
    import torch

    from bearingbench.training.weights import restore_model, weights_metadata
    from bearingbench.zoo.build import needs_of

    load_plugins(plugins)
    network = restore_model(run, weights, folder)

    @torch.no_grad()
    def logits(windows: np.ndarray, **facts: np.ndarray) -> np.ndarray:
        inputs = torch.from_numpy(standardise(windows.astype(np.float64))).float()
        return network(inputs, **{fact: torch.tensor(rows) for fact, rows in facts.items()}).numpy()

    familiarity = Familiarity.from_metadata(weights_metadata(weights))
    card = card_of(run, needs_of(network), familiarity is not None)
    return Classifier(card, logits, familiarity), network


class _OneRun(Store):
    """A record with its weights beside it, wherever they were copied and whatever they are called."""

    def __init__(self, file: Path) -> None:
        super().__init__(file.parent)
        self.record = file.with_suffix(".json")

    def path(self, kind: type[Record], record_id: str) -> Path:
        return self.record


def _locate(name: str | Path, folder: str | Path) -> tuple[RunRecord, Store]:
    path = Path(name)
    if path.suffix in (".json", ".safetensors"):
        beside = _OneRun(path)
        if run := beside.get(RunRecord, path.stem):
            return run, beside
        raise UserError(f"No record at {beside.record}. A run is a .json record and the weights beside it.")
    if not str(name).isalnum():
        raise UserError(
            f"{str(name)!r} is not a run. Give an id from `bearingbench list runs` (with --runs for its "
            "folder), or the path of a run's .json or .safetensors file. `diagnose` also takes an .onnx file."
        )
    store = Store(folder)
    if not store.path(RunRecord, str(name)).parent.is_dir():
        raise no_records(store.folder)
    return store.find_run(str(name)), store


def find_weights(name: str | Path, folder: str | Path) -> tuple[RunRecord, bytes, Path]:
    """`name` is an id or a unique prefix in `folder`, or the path of a record or weights file.

    Returns the record, its weights and the folder that `run` wrote them to.
    """
    run, store = _locate(name, folder)
    which = f"Run {run.id} ({run.spec.model})"
    if run.status == "failed":
        cause = (run.error or "").partition("\n")[0]
        raise UserError(f"{which} failed ({cause}), so it has no weights. Choose a finished run.")
    if run.weights_sha256 is None:
        raise UserError(
            f"{which} keeps no weights, as scikit-learn models never do. Choose a neural network's run."
        )
    if weights := store.weights(run):
        return run, weights, store.weights_path(run.id).resolve().parents[1]
    path = store.weights_path(run.id)
    cause = "differ from those that it recorded" if path.exists() else "are missing"
    raise UserError(
        f"{which}: its weights {path} {cause}. Restore that file, "
        f"or delete {store.path(RunRecord, run.id)} and repeat the `run` command."
    )
