"""Weights as safetensors, and a stored run as a model again."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from bearingbench.base.errors import UserError
from bearingbench.plugins.loading import SAVED_FOLDER
from bearingbench.records.schema import RunRecord
from bearingbench.zoo.build import build
from bearingbench.zoo.entry import InputSpec
from bearingbench.zoo.options import options_today
from bearingbench.zoo.packing import PackedModel, pack, with_options
from bearingbench.zoo.registry import list_models, model_entry

METADATA_KEY = "bearingbench"  # one for all, since safetensors writes several in a random order


def save_weights(model: nn.Module, metadata: Mapping[str, str] | None = None) -> bytes:
    # Copies, because safetensors refuses tied or strided tensors.
    tensors = model.state_dict().items()
    return safetensors.torch.save(
        {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors},
        {METADATA_KEY: json.dumps(metadata, sort_keys=True)} if metadata else None,
    )


def weights_metadata(content: bytes) -> dict[str, str]:
    """What `save_weights` was given. The format starts with the length of its JSON header."""
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return json.loads(header.get("__metadata__", {}).get(METADATA_KEY, "{}"))


def load_weights(model: nn.Module, weights: bytes) -> None:
    try:
        model.load_state_dict(safetensors.torch.load(weights))
    except RuntimeError as error:
        raise UserError(f"The stored weights do not fit the model as it is now: {error}") from error


def shape_of(run: RunRecord) -> InputSpec:
    data = run.data
    return InputSpec(
        len(data.classes), run.spec.setting.window, data.sample_rate, data.channels, data.classes
    )


def _saved_code(run: RunRecord, folder: Path | None) -> str:
    """Where the run's plug-in was saved, as advice. It is never run unless the user names it."""
    saved = Path(
        folder or "<its folder of records>", SAVED_FOLDER, run.model.code_version or run.spec.model_version
    )
    if files := [path for path in sorted(saved.glob("*.py")) if b"register_model" in path.read_bytes()]:
        options = " ".join(f"--plugin {shlex.quote(str(path))}" for path in files)
        return f" The code that it trained with is saved: if you trust it, give {options}"
    is_saved = saved.is_dir() if folder else run.model.code_version
    return f" The files that it trained with are saved in {saved}." if is_saved else ""


def rebuild(run: RunRecord, folder: Path | None = None) -> tuple[PackedModel, Any]:
    """The run's model, packed and untrained. A plug-in's file must have been loaded.

    `folder` is the run's folder of records.
    """
    spec, shape = run.spec, shape_of(run)
    if spec.model not in list_models():
        raise UserError(
            f"Run {run.id} is of {spec.model!r}, a plug-in: name its file with --plugin."
            + _saved_code(run, folder)
        )
    entry = model_entry(spec.model)
    packed = with_options(pack(entry, shape), entry, shape, spec.options)
    known = (packed.version, packed.format_1_version, *entry.earlier_versions)
    if (run.model.code_version or spec.model_version) not in known:
        raise UserError(
            f"Run {run.id} trained version {spec.model_version} of {spec.model}, not the present "
            f"{packed.version}. Restore the model's earlier code, or train it again. A model that a script "
            "defined has its version only in that script." + _saved_code(run, folder)
        )
    return packed, build(entry, shape, options_today(spec.model, spec.model_version, spec.options))


def restore_model(run: RunRecord, weights: bytes, folder: Path | None = None) -> nn.Module:
    """The run's trained network, on the CPU in eval mode."""
    _, model = rebuild(run, folder)
    load_weights(model, weights)
    if model_entry(run.spec.model).fidelity == "plug-in":  # it may squeeze a batch of one
        model.register_forward_hook(lambda module, inputs, logits: torch.atleast_2d(logits))
    return model.eval()
