"""A plug-in's version, so that an edited model is never answered from an old record.

A model in a file of its own is versioned by that file and the local modules it imports. One in a
script or notebook is versioned by the code and values that its builder reaches, so that editing the
call to `run` beside it retrains nothing.
"""

import dis
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from bearingbench.protocols.hashing import digest
from bearingbench.zoo.sources import Source, local_sources


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


class _Description:
    """Turns an object into JSON that changes when its behaviour can, and notes the modules that it uses."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self._seen: dict[int, object] = {}

    def of(self, thing: Any) -> Any:
        if isinstance(thing, str | int | float | complex | bytes | range | None):
            return repr(thing)
        if isinstance(thing, tuple):
            return [self.of(each) for each in thing]
        if isinstance(thing, set | frozenset):
            return sorted(str(self.of(each)) for each in thing)
        if id(thing) in self._seen:
            return "seen"
        self._seen[id(thing)] = thing
        if isinstance(thing, ModuleType):
            self.modules.add(thing.__name__)
            return thing.__name__
        if isinstance(thing, CodeType):
            return [thing.co_code.hex(), thing.co_names, self.of(thing.co_consts)]
        if isinstance(thing, FunctionType | type):
            return self._definition(thing)
        if isinstance(thing, torch.Tensor):
            thing = thing.detach().cpu().double().numpy()
        if isinstance(thing, np.ndarray | np.generic):
            return hashlib.sha256(thing.tobytes()).hexdigest()
        return [self.of(type(thing)), self.of(self._contents(thing))]

    @staticmethod
    def _contents(thing: Any) -> tuple[Any, ...]:
        if isinstance(thing, list):
            return tuple(thing)
        if isinstance(thing, Mapping):
            return tuple(thing.items())
        if isinstance(thing, property):
            return (thing.fget,)
        if isinstance(thing, staticmethod | classmethod | MethodType):
            return (thing.__func__,)
        if isinstance(thing, functools.partial):
            return thing.func, thing.args, thing.keywords
        if getattr(thing, "__dict__", None):
            return tuple(vars(thing).items())
        return () if " at 0x" in repr(thing) else (repr(thing),)

    def _definition(self, thing: FunctionType | type) -> list[Any]:
        parts: list[Any] = [thing.__module__, thing.__qualname__]
        if isinstance(thing, FunctionType):  # these are set at run time, so no file shows them
            cells = tuple(cell.cell_contents for cell in thing.__closure__ or ())
            parts += [thing.__defaults__, thing.__kwdefaults__, cells]
        if thing.__module__ != "__main__":
            self.modules.add(thing.__module__)
        elif isinstance(thing, type):
            members = {name: value for name, value in vars(thing).items() if name not in _CLASS_BOOKKEEPING}
            parts += [thing.__bases__, members]
        else:
            steps = [step for code in _nested_code(thing.__code__) for step in dis.get_instructions(code)]
            self.modules.update(step.argval for step in steps if step.opname == "IMPORT_NAME")
            names = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
            parts += [thing.__code__, {name: thing.__globals__.get(name) for name in names}]
        return self.of(tuple(parts))


# Python sets these itself, some only once a class has been copied or moved in its file.
_CLASS_BOOKKEEPING = ("__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "__annotations__")


def inspect_builder(builder: Callable[..., Any]) -> tuple[str, list[Source]]:
    """A digest of a builder's code, and the user's files that it needs."""
    description = _Description()
    code = description.of(builder)
    own_package = builder.__module__.partition(".")[0]
    sources = local_sources(description.modules - {"__main__"}, own_package)
    files = [(source.name, hashlib.sha256(source.text).hexdigest()) for source in sources]
    return digest(code, files), sources


def parameter_shapes(model: Any) -> list[list[int]]:
    is_network = isinstance(model, torch.nn.Module)
    return [list(parameter.shape) for parameter in model.parameters()] if is_network else []
