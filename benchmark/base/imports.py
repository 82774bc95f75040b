"""Import large libraries sooner, in a process that is our own."""

import gc
import importlib
import sys
from collections.abc import Iterable


def import_for_good(module: str, without: Iterable[str] = ()) -> None:
    """Import a module, and spare the garbage collector all that exists by then: it would free nothing.

    Meanwhile the libraries in `without` seem not to be installed, for a module that can do without them.
    """
    hidden = [name for name in without if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
