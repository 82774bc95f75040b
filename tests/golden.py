"""Golden outputs, which tie each model's mathematics to its version number.

After adding a model or raising its version in the catalogue, run `python tests/golden.py`.
"""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch

from bearingbench import create_model
from bearingbench.zoo.catalog import BUILT_IN

FILE = Path(__file__).with_name("golden.json")
TOLERANCE = 2e-3  # of the largest output; the deepest network differs by a tenth of that between processors


def key(entry):
    return f"{entry.name} {entry.version}"


def _draw(name, shape):
    """Unit variance, from NumPy's frozen generator: seeded torch draws differ between processors."""
    uniform = np.random.RandomState(zlib.crc32(name.encode())).random_sample(tuple(shape))
    return torch.from_numpy((uniform - 0.5) * math.sqrt(12)).float()


@torch.no_grad()
def _logits(network, windows):
    """With weights that depend only on their names, and batch statistics that keep the signal alive."""
    for name, parameter in network.named_parameters():
        values = _draw(name, parameter.shape)
        if parameter.dim() > 1:
            parameter.copy_(values / math.sqrt(parameter[0].numel()))
        else:
            parameter.copy_(0.1 * values + name.endswith("weight"))
    for layer in network.eval().modules():
        if hasattr(layer, "running_mean"):
            layer.train().momentum = 0.97
    network(windows)
    return network.eval()(windows).numpy()


def outputs(entry):
    """A network's logits for two windows, or a digest of the features that a pipeline gives its learner."""
    model = create_model(entry.name, num_classes=3)
    swells = torch.linspace(0, 1, 1024) ** torch.arange(8)[:, None, None]  # from steady noise to a late burst
    windows = _draw("windows", (8, 1, 1024)) * (0.1 + swells)
    if isinstance(model, torch.nn.Module):
        return _logits(model, windows)[[0, -1]]
    features = model[:-1].fit_transform(windows[[0, -1]].flatten(1).numpy())
    return features @ _draw("features", (features.shape[1], 3)).numpy()


def agree(actual, expected):
    return np.abs(actual - expected).max() <= TOLERANCE * np.abs(expected).max()


def update():
    """Add new versions and drop old ones. A version that is already there keeps its outputs."""
    known = json.loads(FILE.read_text())
    lines = []
    for entry in BUILT_IN:
        rows = known.get(key(entry)) or [[float(f"{x:.7g}") for x in row] for row in outputs(entry)]
        lines.append(f"  {json.dumps(key(entry))}: {json.dumps(rows)}")
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    update()
