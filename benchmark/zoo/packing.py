"""A model's entry in a form that travels to a worker on any machine."""

import pickle
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from weakref import WeakValueDictionary

import cloudpickle

from bearingbench.protocols.errors import UserError
from bearingbench.protocols.hashing import digest
from bearingbench.zoo.entry import ModelEntry, Shape
from bearingbench.zoo.sources import Source, edited_since_import

# Unpickling a notebook's class in its own process would cut its methods off from the notebook's variables.
_packed_here: WeakValueDictionary[bytes, ModelEntry] = WeakValueDictionary()


@cache
def _private_copy(sources: tuple[Source, ...]) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="bearingbench-")
    for source in sources:
        path = Path(folder.name, source.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source.text)
    return folder


def _cannot_travel(model: str, error: Exception) -> UserError:
    return UserError(
        f"{model} uses something that cannot be sent to a worker ({error}). "
        "Move the model to a file of its own and import it."
    )


@dataclass(frozen=True)
class PackedModel:
    version: str
    pickled_entry: bytes  # held in memory and sent to our own workers; never stored
    sources: tuple[Source, ...] = ()  # a plug-in's files, as they were when it was versioned

    def unpack(self) -> ModelEntry:
        """The entry, built from the versioned files even if they are elsewhere or have been edited."""
        if all(source.path.is_file() and source.path.read_bytes() == source.text for source in self.sources):
            roots = {str(source.root) for source in self.sources}
        else:
            roots = {_private_copy(self.sources).name}
        sys.path[:0] = sorted(roots - set(sys.path))
        try:
            return _packed_here.get(self.pickled_entry) or pickle.loads(self.pickled_entry)
        except AttributeError as error:  # it names something of a script's, such as a cached function
            raise _cannot_travel("A plug-in", error) from error


def pack(entry: ModelEntry, shape: Shape) -> PackedModel:
    if isinstance(entry.builder, str):
        return PackedModel(entry.version, pickle.dumps(entry))
    import torch

    from bearingbench.zoo.building import build
    from bearingbench.zoo.versioning import inspect_builder, parameter_shapes

    code, sources = inspect_builder(entry.builder)
    try:
        pickled_entry = cloudpickle.dumps(entry)
    except (TypeError, RuntimeError, pickle.PicklingError) as error:
        raise _cannot_travel(entry.name, error) from error
    shapes = None
    with suppress(Exception), torch.random.fork_rng(devices=[]):  # a worker reports what is wrong with it
        shapes = parameter_shapes(build(entry, shape, {}))  # so that options do not change the version
    if edited := edited_since_import(sources):
        raise UserError(
            f"{edited[0].path} has changed since Python imported it. Reload it, restart Python, "
            f"or name the file that registers {entry.name} in `plugins`, which loads it afresh."
        )
    _packed_here[pickled_entry] = entry
    return PackedModel(digest(code, shapes)[:8], pickled_entry, tuple(sources))
