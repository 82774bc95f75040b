"""`profile`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bearingbench.base.errors import UserError
from bearingbench.base.wording import split_names
from bearingbench.cli.app import DataDir, Plugins, app, shared

if TYPE_CHECKING:
    from bearingbench.cost.profile import Cost
    from bearingbench.deploy.timing import Timer

LONGEST_WINDOW = 2**16
USUAL_INPUT = "1024", 1, None, 12_000  # the window, channels, classes and rate
HEADER = "parameters", "MACs", "FLOPs", "median ms", "95% ms", "ONNX ms"


def _show(timer: "Timer", channels: int, samples: int, classes: int, costs: "dict[str, Cost]") -> None:
    from bearingbench.base.hardware import hardware_name

    lines: list[tuple[str, ...]] = [("model", *HEADER)]
    for name, cost in costs.items():
        counts = ["-" if count is None else f"{count:,}" for count in (cost.params, cost.macs, cost.flops)]
        times = cost.latency_ms, cost.latency_p95_ms, cost.onnx_latency_ms
        lines.append((name, *counts, *("-" if ms is None else f"{ms:.3f}" for ms in times)))
        if cost.uncounted:
            timer.notes.append(f"The count for {name} is incomplete. It omits: {', '.join(cost.uncounted)}.")
    if (passes := len({cost.timing_pass for cost in costs.values()})) > 1:
        timer.notes.append(f"These models are too large to hold at once, and were timed in {passes} passes.")
    where = hardware_name("cuda") if timer.device.type == "cuda" else f"{timer.threads} CPU thread(s)"
    print(f"One window of {channels} x {samples} samples, {classes} classes, float32, on {where}.")
    width = max(len(name) for name, *_ in lines)
    for name, *cells in lines:
        shown = cells if timer.onnx else cells[:-1]
        print(name.ljust(width), *(cell.rjust(13) for cell in shown), flush=True)


def _profile_named(timer: "Timer", asked: list[str], settings: list[str] | None, *shape: Any) -> None:
    from bearingbench.protocols.schema import window_in_samples
    from bearingbench.zoo.build import create_model, kind_of
    from bearingbench.zoo.options import builder_parameters, parse_settings, resolve_options
    from bearingbench.zoo.registry import list_models, model_entry

    window, channels, classes, sample_rate = shape
    if (samples := window_in_samples(window, sample_rate)) > LONGEST_WINDOW:
        raise UserError(f"profile takes a window of at most {LONGEST_WINDOW:,} samples, not {samples:,}.")
    names = [model_entry(name).name for name in asked or list_models()]
    options = {
        name: resolve_options(model_entry(name), given) for name, given in parse_settings(settings).items()
    }
    if stray := options.keys() - names:
        raise UserError(f"--set names {', '.join(sorted(stray))}, which is not among the models to profile.")

    def build(name: str) -> Any:
        model = create_model(name, classes, samples, sample_rate, channels, **options.get(name, {}))
        if classes is None and "class_names" in builder_parameters(model_entry(name)):
            timer.notes.append(f"{name} asks for class names, and was built for healthy, inner and outer.")
        if kind_of(model) == "estimator":
            timer.notes.append(
                f"{name} was fitted to noise and timed on the CPU; `run` fits it to real data."
            )
        return model

    # One model's refusal should not hide the rest of the zoo.
    costs = timer.costs({name: partial(build, name) for name in names}, names if asked else options)
    _show(timer, channels, samples, classes or 10, costs)


def _profile_stored(timer: "Timer", folder: Path, with_published: bool, data: Path | None) -> None:
    from bearingbench.analysis.published import read_published
    from bearingbench.records.store import Store, read

    runs = [run for run in read([folder]).runs if run.evaluations]
    if not runs:
        raise UserError(f"No run in {folder} has test scores, so no table shows a cost. Do a `run` first.")
    if with_published:
        settings = {run.spec.setting.digest() for run in runs}
        runs += [run for run in read_published().runs if run.spec.setting.digest() in settings]
    for run, costs in timer.renew(runs, Store(folder), data):
        _show(timer, run.data.channels, run.spec.setting.window, len(run.data.classes), costs)


@app.command()
def profile(
    models: Annotated[list[str] | None, typer.Argument(metavar="MODEL", help="Default: every model.")] = None,
    settings: Annotated[list[str] | None, shared("options")] = None,
    plugins: Plugins = None,
    window: Annotated[str, shared("window")] = "1024",
    channels: Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Input channels.")] = 1,
    classes: Annotated[
        int | None,
        typer.Option(metavar="N", min=2, max=10_000, help="Default: 10, or 3 for a rule of fault types."),
    ] = None,
    sample_rate: Annotated[int, typer.Option(metavar="HZ", min=1, help="Samples a second.")] = 12_000,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where to time networks.")] = "auto",
    threads: Annotated[int, typer.Option(metavar="N", min=1, max=1024, help="CPU threads to time with.")] = 1,
    onnx: Annotated[
        bool, typer.Option(help="Also time networks in ONNX Runtime, on a CPU and where it is installed.")
    ] = True,
    runs: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Time the models of this folder's runs, and store their costs."),
    ] = None,
    with_published: Annotated[
        bool, typer.Option("--with-published", help="With --runs: the comparable published models too.")
    ] = False,
    data: DataDir = None,
) -> None:
    """Show parameters, operations and latency for one window."""
    shape = window, channels, classes, sample_rate
    if runs is not None and (models or settings or shape != USUAL_INPUT):
        raise UserError("With --runs, the records decide the models, their options and input. Name none.")
    if runs is None and (with_published or data):
        raise UserError("--with-published and --data are for stored runs: name their folder with --runs.")
    from bearingbench.cost.profile import resolve_device
    from bearingbench.deploy.timing import Timer, has_onnx
    from bearingbench.plugins.loading import load_plugins

    load_plugins(plugins)
    target = resolve_device(device)
    timer = Timer(target, threads, onnx and target.type == "cpu" and has_onnx())
    if runs is None:
        _profile_named(timer, split_names(models), settings, *shape)
    else:
        _profile_stored(timer, runs, with_published, data)
    for note in timer.notes:
        print(note)
