"""A user's own models: the decorator, and loading the files that use it."""

import importlib
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from bearingbench.protocols.errors import UserError
from bearingbench.zoo.entry import ModelEntry, SearchSpace
from bearingbench.zoo.registry import add_entry
from bearingbench.zoo.sources import local_sources

Builder = TypeVar("Builder", bound=Callable[..., Any])


def register_model(
    name: str,
    *,
    learning_rate: float = ModelEntry.learning_rate,
    search_space: SearchSpace | None = None,
    citation: str = "",
    bf16: bool = False,
    cuda_graph: bool = False,
) -> Callable[[Builder], Builder]:
    """Register a function or class that builds a network or a scikit-learn classifier.

    It gets those of `num_classes`, `window`, `sample_rate` and `in_channels` that it names, and its
    other keywords are its options. See docs/own-model.md.
    """
    if not isinstance(name, str):
        raise UserError('register_model needs a name: write @register_model("my-net").')
    if not name or name != name.strip() or not name.isprintable() or set(name) & set(",="):
        raise UserError(f"A model's name is one line of text without commas or '='; got {name!r}.")

    def register(builder: Builder) -> Builder:
        add_entry(
            ModelEntry(
                name,
                builder,
                "plug-in",
                citation,
                learning_rate=learning_rate,
                bf16=bf16,
                cuda_graph=cuda_graph,
                search_space=search_space or {},
            )
        )
        return builder

    return register


def _load_plugin(path: Path) -> None:
    if not path.is_file() or path.suffix != ".py":
        raise UserError(f"No Python file at {path}. --plugin takes a .py file that registers a model.")
    if "." in path.stem:
        raise UserError(f"Python cannot import {path.name}: rename it without the extra dot.")
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))  # so that it can import the files beside it
    importlib.invalidate_caches()
    # Forget an earlier load of this file and its helpers: they may have been edited since.
    files = {source.path for source in local_sources([path.stem])}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if name != "__main__" and file and Path(file) in files:
            del sys.modules[name]
    try:
        module = importlib.import_module(path.stem)
    except UserError:
        raise
    except Exception as error:
        frames = [each for each in traceback.extract_tb(error.__traceback__) if Path(each.filename) in files]
        where = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
        raise UserError(f"{path} did not load{where}: {type(error).__name__}: {error}") from error
    if Path(getattr(module, "__file__", None) or "") != path:
        raise UserError(f"Another module is already called {path.stem!r}: rename {path}.")


def load_plugins(files: Iterable[str | Path] | None) -> None:
    """Import each file, which registers its models."""
    for file in files or ():
        _load_plugin(Path(file).resolve())
