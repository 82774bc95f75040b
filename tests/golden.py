"""Golden outputs, which tie each model's mathematics to its version number.

`python tests/golden.py` pins every model and version in the catalogue that has no pin yet.
"""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch
from made_faults import faults
from torch.utils._python_dispatch import TorchDispatchMode

from bearingbench import create_model
from bearingbench.zoo.catalog import BUILT_IN

FILE = Path(__file__).with_name("golden.json")
TOLERANCE = 2e-3  # of the largest output; the deepest network differs by a tenth of that between processors
INITIAL_TOLERANCE = 0.05  # of a parameter's mean or spread, whichever is larger
SLOW_RATE = 2048
MOST_PASSES = 5


def create(entry, classes, window=1024, channels=1, **options):
    """A model that reads fault orders gets a sample rate at which 1024 samples are long enough."""
    rate = SLOW_RATE if "orders" in entry.needs else 12_000
    return create_model(entry.name, classes, window, rate, channels, **options)


def versions(entry):
    """The options that build each version, by the key of its pin. Earlier versions stay pinned."""
    every = {**entry.earlier_versions, entry.version: {}}
    return {f"{entry.name} {version}": options for version, options in every.items()}


def _draw(name, shape):
    """Unit variance, from NumPy's frozen generator: seeded torch draws differ between processors."""
    uniform = np.random.RandomState(zlib.crc32(name.encode())).random_sample(tuple(shape))
    return torch.from_numpy((uniform - 0.5) * math.sqrt(12)).float()


class PortableDraws(TorchDispatchMode):
    """Replaces what torch's random operators draw by numbers that are the same on every processor."""

    def __init__(self):
        super().__init__()
        self.generator = np.random.RandomState(0)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        name = operator.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded not in operator.tags or "attention" in name:
            return result  # an attention kernel is tagged for its dropout, and draws nothing on a CPU
        given = {argument.name: argument.default_value for argument in operator._schema.arguments}
        given |= dict(zip(given, args, strict=False)) | (kwargs or {})
        uniform = torch.from_numpy(np.asarray(self.generator.random_sample(tuple(result.shape))))
        if name in ("rand", "rand_like", "uniform_"):
            low, high = given.get("from", 0), given.get("to", 1)
            return result.copy_(low + (high - low) * uniform)
        if name in ("randn", "randn_like", "normal_"):
            return result.copy_(given.get("mean", 0) + given.get("std", 1) * torch.special.ndtri(uniform))
        if name == "bernoulli_":
            return result.copy_(uniform < given["p"])
        assert name == "random_" and given["to"] is None, f"teach PortableDraws {operator}"
        bits = np.frombuffer(self.generator.bytes(8 * result.numel()), "<i8")
        return result.copy_(torch.tensor(bits).view_as(result))


def _initial_weights(network):
    """Each parameter's mean and spread."""
    return {
        name: [parameter.mean().item(), parameter.std(correction=0).item()]
        for name, parameter in network.named_parameters()
    }


def _training_losses(network, windows, facts):
    """Each window's, with dropout and any other randomness of training."""
    with PortableDraws():
        logits = network.train()(windows, **facts)
    return torch.nn.functional.cross_entropy(logits, torch.arange(len(windows)) % 3, reduction="none").numpy()


def _logits(network, windows, facts):
    """With weights that depend only on their names, and batch statistics that keep the signal alive."""
    for name, parameter in network.named_parameters():
        values = _draw(name, parameter.shape)
        if parameter.dim() > 1:
            parameter.copy_(values / math.sqrt(parameter[0].numel()))
        else:
            parameter.copy_(0.1 * values + name.endswith("weight"))
    for _ in range(MOST_PASSES):  # a pass leaves 3% of the initial variances, which can drown a faint signal
        for layer in network.eval().modules():
            if hasattr(layer, "running_mean"):
                layer.train().momentum = 0.97
        network(windows, **facts)
        logits = network.eval()(windows, **facts).numpy()
        if not agree(logits[0], logits[-1]):
            break
    return logits


@torch.no_grad()
def measure(entry, **options):
    """Its `outputs` are a network's logits for two windows, or a digest of a pipeline's features."""
    with PortableDraws():
        model = create(entry, classes=3, **options)
    swells = torch.linspace(0, 1, 1024) ** torch.arange(8)[:, None, None]  # from steady noise to a late burst
    windows = _draw("windows", (8, 1, 1024)) * (0.1 + swells)
    if isinstance(model, torch.nn.Module):
        faulty, known = faults(torch.arange(8) % 3, 1024, SLOW_RATE)
        facts = {name: known[name] for name in entry.needs}
        if "orders" in facts:  # to such a model all noise is alike
            windows = faulty
        return {
            "initial": _initial_weights(model),
            "outputs": _logits(model, windows, facts)[[0, -1]].tolist(),
            "training": _training_losses(model, windows, facts).tolist(),
        }
    features = model[:-1].fit_transform(windows[[0, -1]].flatten(1).numpy())
    return {"outputs": (features @ _draw("features", (features.shape[1], 3)).numpy()).tolist()}


def agree(actual, expected, tolerance=TOLERANCE):
    return np.abs(np.subtract(actual, expected)).max() <= tolerance * np.abs(expected).max()


def changes(entry, known, **options):
    """The names of the golden values that the model no longer gives."""
    found = measure(entry, **options)
    changed = [name for name in known if name != "initial" and not agree(found[name], known[name])]
    for name, expected in known.get("initial", {}).items():
        if not agree(found["initial"].get(name, math.inf), expected, INITIAL_TOLERANCE):
            changed.append(f"initial {name}")
    return changed


def _rounded(values, digits):
    return json.loads(json.dumps(values), parse_float=lambda text: float(f"{float(text):.{digits}g}"))


def update():
    """Pin the versions that the catalogue names. One that is already there keeps its values."""
    known = json.loads(FILE.read_text())
    lines = []
    for entry in BUILT_IN:
        for key, options in versions(entry).items():
            pin = known.get(key) or {
                name: _rounded(part, 3 if name == "initial" else 7)
                for name, part in measure(entry, **options).items()
            }
            lines.append(f"  {json.dumps(key)}: {json.dumps(pin)}")
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    update()
