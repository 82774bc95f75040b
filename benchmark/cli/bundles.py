"""`bundle` and `reproduce`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bearingbench.base.wording import count, one_line
from bearingbench.bundles import DEFAULT_TOLERANCE
from bearingbench.cli.app import DataDir, Plugins, app, shared

if TYPE_CHECKING:
    from pandas import DataFrame


@app.command()
def bundle(
    out: Annotated[Path, typer.Option(metavar="FILE.zip", help="The file to write.")],
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="DIR", help="Folders of records. Default: runs.")
    ] = None,
    runs: Annotated[Path | None, shared("runs")] = None,
    data: DataDir = None,
    plugins: Plugins = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A plug-in's data file that is no recording.")
    ] = None,
) -> None:
    """Pack records and all that retrains them. The zip file holds no recordings or absolute paths."""
    from bearingbench.api import bundles as api

    path = api.bundle(*folders or [], out=out, runs=runs, data=data, plugins=plugins, include=include)
    print(f"Wrote {path}")


def _print_scores(frame: "DataFrame") -> None:
    """What all rows share is said once, above them."""
    scores = {
        name: frame[name].map("{:.2%}".format).where(frame[name].notna(), "–")
        for name in ("bundled", "reproduced")
    }
    snrs = frame.snr_db.map("{:g}".format).replace("inf", "clean")
    shown = frame.assign(**scores, snr_db=snrs).map(lambda cell: one_line(str(cell)))
    always = ("run", "model", "snr_db", "bundled", "reproduced", "verdict")
    alike = [name for name in shown if name not in always and shown[name].nunique() == 1]
    print(", ".join(f"{name}: {shown[name][0]}" for name in alike if shown[name][0]))
    print(shown.drop(columns=alike).to_string(index=False))


@app.command()
def reproduce(
    file: Annotated[Path, typer.Argument(metavar="FILE.zip", help="From `bundle`.")],
    out: Annotated[
        Path | None,
        typer.Option("--out", "--runs", metavar="DIR", help="A new folder. Default: FILE-reproduced."),
    ] = None,
    data: DataDir = None,
    allow_plugins: Annotated[
        bool, typer.Option("--allow-plugins", help="Run the bundle's Python code. Read it first.")
    ] = False,
    plugins: Plugins = None,
    models: Annotated[str | None, typer.Option(metavar="A,B", help="Only their runs.")] = None,
    tolerance: Annotated[
        float, typer.Option(metavar="POINTS", help="Scores this near are close. 0 demands identical ones.")
    ] = DEFAULT_TOLERANCE,
    device: Annotated[str | None, typer.Option(metavar="auto|cpu|cuda", help="Default: as recorded.")] = None,
    workers: Annotated[int | None, shared("workers")] = None,
    quiet: Annotated[bool, shared("quiet")] = False,
) -> None:
    """Retrain a bundle's runs, and compare each score. The exit status is 1 if any differs."""
    from bearingbench.api import bundles as api
    from bearingbench.bundles.verdicts import PASSING, rule

    frame = api.reproduce(
        file,
        out=out,
        data=data,
        allow_plugins=allow_plugins,
        plugins=plugins,
        models=models,
        tolerance=tolerance,
        device=device,
        workers=workers,
        quiet=quiet,
    )
    _print_scores(frame)
    tally = ", ".join(f"{number:,} {verdict}" for verdict, number in frame.verdict.value_counts().items())
    print(f"\n{rule(tolerance)}\n{count(len(frame), 'score')}: {tally}.")
    raise typer.Exit(0 if frame.verdict.isin(PASSING).all() else 1)
