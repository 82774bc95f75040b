"""`export` and `diagnose`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from bearingbench.base.files import DEFAULT_RUNS
from bearingbench.cli.app import Plugins, Runs, app


@app.command()
def export(
    run: Annotated[
        str,
        typer.Argument(
            metavar="RUN",
            help="An id from `list runs` or its first letters, or the path of a run's record or weights.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    runs: Runs = DEFAULT_RUNS,
    plugins: Plugins = None,
) -> None:
    """Write a trained network as an ONNX file. It takes raw windows."""
    from bearingbench.api import deploy as api

    print(api.export(run, out, runs=runs, plugins=plugins))


@app.command()
def diagnose(
    model: Annotated[
        str | None,
        typer.Argument(
            metavar="RUN_OR_ONNX",
            help="A run, named as for `export`, or its ONNX file. Leave it out for the shipped model.",
        ),
    ] = None,
    recordings: Annotated[
        list[Path] | None,
        typer.Argument(metavar="RECORDING", help="Signal files: .wav, .mat, .csv, .npy, .tdms and others."),
    ] = None,
    manifest: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Lists recordings, with rates, channels, speeds and bearings."),
    ] = None,
    sample_rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Of the recordings that do not state their own.")
    ] = None,
    channels: Annotated[
        list[str] | None,
        typer.Option(
            "--channel", metavar="A,B", help="Which channels to read, if not those named as in training."
        ),
    ] = None,
    rpm: Annotated[
        float | None, typer.Option(metavar="R", help="The shaft speed, in turns a minute.")
    ] = None,
    bearing_type: Annotated[
        str | None, typer.Option(metavar="6205", help="The bearing, by its designation.")
    ] = None,
    geometry: Annotated[
        str | None,
        typer.Option(
            metavar="N,d,D[,ANGLE]", help="Or its balls, ball and pitch diameters and contact angle."
        ),
    ] = None,
    orders: Annotated[
        str | None,
        typer.Option(metavar="BPFO,BPFI[,BSF,FTF]", help="Or its fault frequencies over the shaft rate."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Draw envelope spectra and timelines (.png, .pdf or .svg)."),
    ] = None,
    runs: Runs = DEFAULT_RUNS,
    plugins: Plugins = None,
) -> None:
    """Name the fault in recordings. Give the speed and bearing alone, or a model that you trained."""
    from bearingbench.api import deploy as api

    def show(report: api.Report) -> None:
        if as_json:
            print(json.dumps(report.to_dict(), indent=2))
        elif report.recordings:
            print(report, flush=True)

    try:
        show(
            api.diagnose(
                model,
                recordings or (),
                manifest=manifest,
                sample_rate=sample_rate,
                channels=channels or (),
                rpm=rpm,
                bearing_type=bearing_type,
                geometry=geometry,
                orders=orders,
                plot=plot,
                runs=runs,
                plugins=plugins,
            )
        )
    except api.PartlyDiagnosed as error:
        show(error.report)
        raise
