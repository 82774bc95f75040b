"""Weights as safetensors, and a stored run as a model again."""

import safetensors.torch
import torch
from torch import nn

from bearingbench.protocols.errors import UserError
from bearingbench.records import RunRecord
from bearingbench.zoo.building import build
from bearingbench.zoo.entry import Shape
from bearingbench.zoo.packing import pack
from bearingbench.zoo.registry import list_models, model_entry


def save_weights(model: nn.Module) -> bytes:
    # Copies, because safetensors refuses tied or strided tensors.
    tensors = model.state_dict().items()
    return safetensors.torch.save(
        {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors}
    )


def load_weights(model: nn.Module, weights: bytes) -> None:
    try:
        model.load_state_dict(safetensors.torch.load(weights))
    except RuntimeError as error:
        raise UserError(f"The stored weights do not fit the model as it is now: {error}") from error


def restore_model(run: RunRecord, weights: bytes) -> nn.Module:
    """The run's trained network, on the CPU in eval mode. A plug-in's file must have been loaded."""
    spec = run.spec
    if spec.model not in list_models():
        raise UserError(f"Run {run.id} is of {spec.model!r}, a plug-in: name its file with --plugin.")
    entry = model_entry(spec.model)
    shape = Shape(len(run.data.classes), spec.setting.window, run.data.sample_rate, run.data.channels)
    version = pack(entry, shape).version
    if version != spec.model_version:
        raise UserError(
            f"Run {run.id} trained version {spec.model_version} of {spec.model}, not the present {version}. "
            "Restore the model's earlier code, or train it again. A model that a script defined has its "
            "version only in that script."
        )
    model = build(entry, shape, spec.options)
    load_weights(model, weights)
    return model.eval()
