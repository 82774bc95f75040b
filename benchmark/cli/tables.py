"""The `table`, `report` and `claims` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bearingbench.cli.app import DataDir, Plugins, app, shared


class ListsChoices(TyperCommand):
    """Its help names the choices that exist, which are imported only when that help is shown."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        from bearingbench.records.metrics import METRICS
        from bearingbench.reports.formats.render import FORMATS
        from bearingbench.reports.selection import KINDS

        choices: dict[str, Any] = {"format": FORMATS, "metric": METRICS, "kind": [*KINDS, "all"]}
        for option in self.params:
            if option.name in choices:
                vars(option)["help"] += f" Choices: {', '.join(choices[option.name])}."
        super().format_help(ctx, formatter)


Runs = Annotated[Path | None, shared("runs")]
Folders = Annotated[
    list[Path] | None, typer.Argument(metavar="DIR", help="Folders of records. Default: runs.")
]
Format = Annotated[str, typer.Option(metavar="NAME", help="How to write the tables.")]
Metric = Annotated[str | None, typer.Option(metavar="NAME", help="Default: each table's headline metric.")]
Protocols = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="Only these protocols, in this order.")
]
Models = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Only the rows of these models or labels, in this order."),
]
WithPublished = Annotated[
    bool,
    typer.Option(
        "--with-published", help="Add the published runs: beside yours, or alone where you have none."
    ),
]


@app.command(cls=ListsChoices)
def table(
    folders: Folders = None,
    runs: Runs = None,
    format: Format = "text",
    metric: Metric = None,
    kind: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Default: leaderboard.")] = None,
    protocol: Protocols = None,
    models: Models = None,
    snr: Annotated[
        str | None, typer.Option(metavar="DB", help="Of the tables at one SNR. Default: nearest to -6.")
    ] = None,
    spread: Annotated[
        str, typer.Option(metavar="sd|ci", help="After ±: the standard deviation or the 95% interval.")
    ] = "sd",
    with_published: WithPublished = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a file for each table, and bearingbench.bib.")
    ] = None,
) -> None:
    """Print leaderboards and other tables from records."""
    from bearingbench.api import reports as api

    text = api.tables(
        *folders or [],
        runs=runs,
        format=format,
        metric=metric,
        kind=kind,
        protocol=protocol,
        models=models,
        snr=snr,
        spread=spread,
        with_published=with_published,
        out=out,
    )
    print(text if out is None else f"Wrote the tables and bearingbench.bib to {out}\n", end="")


@app.command(cls=ListsChoices)
def report(
    folders: Folders = None,
    runs: Runs = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets index.html, figures/ and tables/.")] = Path(
        "report"
    ),
    metric: Metric = None,
    protocol: Protocols = None,
    models: Models = None,
    data: DataDir = None,
    plugins: Plugins = None,
    with_published: WithPublished = False,
) -> None:
    """Write one HTML page of tables and figures. Each figure is also saved as PDF and PNG.

    Confusion matrices and features are drawn for --models, or else for the best model.
    """
    from bearingbench.api import reports as api

    page = api.report(
        *folders or [],
        runs=runs,
        out=out,
        metric=metric,
        protocol=protocol,
        models=models,
        data=data,
        plugins=plugins,
        with_published=with_published,
    )
    print(f"Wrote {page}")


@app.command(cls=ListsChoices)
def claims(
    folders: Folders = None, runs: Runs = None, format: Format = "text", with_published: WithPublished = False
) -> None:
    """Set each figure that the two papers report beside ours."""
    from bearingbench.api import reports as api

    print(api.claims(*folders or [], runs=runs, format=format, with_published=with_published), end="")
