"""The Typer application, and the options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Benchmark bearing fault diagnosis under noise.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

DEFAULT_OUT = Path("runs")

Out = Annotated[Path, typer.Option(metavar="DIR", help="Folder of records, weights and the MLflow store.")]
DataDir = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Holds one folder per dataset. Default: BEARINGBENCH_DATA, then the user's cache."
    ),
]
AllowPartial = Annotated[
    bool, typer.Option("--allow-partial", help="Go on without missing recordings; captions name them.")
]
SplitKind = Annotated[
    str | None, typer.Option(metavar="time|condition|bearing", help="What to hold out of a manifest.")
]
Window = Annotated[int | None, typer.Option(metavar="N", help="Samples in a window.")]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="A file that registers your models.")
]
ModelSettings = Annotated[
    list[str] | None, typer.Option("--set", metavar="MODEL.OPTION=VALUE", help="Change a model's option.")
]
