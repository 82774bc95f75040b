"""The Typer application, and the options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from bearingbench.running.options import OPTIONS, spelt_out

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # its boxes break words, and give a switch a value
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"bearingbench {version('bearingbench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Benchmark bearing fault diagnosis under noise. To begin: bearingbench run demo"""


def shared(name: str) -> Any:
    """A run option, as Typer declares it."""
    option = OPTIONS[name]
    flag = option.flag or f"--{name.replace('_', '-')}"
    flag += f"/--no-{flag[2:]}" if option.default is True else ""
    return typer.Option(
        flag,
        metavar=option.metavar or None,
        help=option.help,
        hidden=not option.help,
        show_default="Default:" not in option.help,
    )


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Add a command to the application. Its `**settings: Unpack[Group]` receive that group's options."""
    spelt_out(function, lambda name: Annotated[OPTIONS[name].parsed_as | None, shared(name)])
    return app.command(function.__name__.rstrip("_"))(function)


Runs = Annotated[Path, shared("runs")]
DataDir = Annotated[Path | None, shared("data")]
Plugins = Annotated[list[Path] | None, shared("plugins")]
Models = Annotated[str | None, typer.Option(metavar="A,B", help="Default: the protocol's own. Or `all`.")]
