"""The command line. A command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import importlib
import io
import sys
import warnings

from bearingbench.base.errors import UserError
from bearingbench.cli import app

# Each of these modules adds its commands to `app`; `--help` lists them in this order.
COMMAND_MODULES = ("run", "listing", "tables", "studies", "data", "profile", "deploy", "bundles")


def main() -> None:
    # A full collection walks all that the libraries have loaded. Make it rare, and skip the one at the exit.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    for name in COMMAND_MODULES:
        importlib.import_module(f"bearingbench.cli.{name}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the terminal lacks is no error
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app.app(prog_name="bearingbench")
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
