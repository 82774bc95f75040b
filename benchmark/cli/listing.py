"""`list`."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Unpack

import typer

from bearingbench.cli.app import Plugins, command
from bearingbench.running.options import FolderOptions, runs_folder

Rows = Iterator[tuple[str, ...]]  # the first is the header


class Subject(StrEnum):
    models = "models"
    methods = "methods"
    protocols = "protocols"
    datasets = "datasets"
    studies = "studies"
    runs = "runs"


def _models() -> Rows:
    from bearingbench.zoo.registry import list_models, model_entry

    yield "model", "fidelity", "source"
    for entry in map(model_entry, list_models()):
        yield entry.name, entry.fidelity, entry.citation


def _methods() -> Rows:
    from bearingbench.methods.registry import list_methods, method_entry

    yield "method", "description"
    for entry in map(method_entry, list_methods()):
        yield entry.name, entry.description


def _protocols() -> Rows:
    from bearingbench.protocols.registry import list_protocols, list_suites, load_protocol

    yield "protocol", "description"
    for name in list_protocols():
        yield name, load_protocol(name).description
    for name, members in list_suites().items():
        yield name, f"Suite of {len(members)}: {', '.join(members)}"


def _datasets() -> Rows:
    from bearingbench.protocols.datasets.registry import DATASETS

    yield "dataset", "rate", "title", "terms"
    for dataset in DATASETS.values():
        yield dataset.name, f"{dataset.sample_rate / 1000:g} kHz", dataset.title, dataset.terms


def _studies() -> Rows:
    from bearingbench.studies.registry import list_studies

    yield "study", "command", "description"
    yield from list_studies()


def _runs(folder: Path) -> Rows:
    from bearingbench.records.describe import setting_facts, told_apart, treatment_facts
    from bearingbench.records.schema import PLAIN
    from bearingbench.records.store import read_results

    results = read_results([folder])
    for message in results.damaged:
        typer.echo(f"Warning: {message}", err=True)
    yield "run", "protocol", "model", "training noise", "budget", "seed", "fold", "status"
    settings = [run.spec.setting for run in results.runs]
    pairs = ((setting_facts(own), treatment_facts(own)) for own in settings)
    without_column = [{name: facts[name] for name in facts if name not in shown} for facts, shown in pairs]
    titled = zip(told_apart([own.protocol for own in settings], without_column), results.runs, strict=True)
    for title, run in sorted(titled, key=lambda pair: (pair[0], pair[1].spec.model, pair[1].spec.seed)):
        spec, setting = run.spec, run.spec.setting
        yield (
            run.id,
            title,
            " ".join([spec.model, *(f"{name}={value}" for name, value in spec.options.items())])
            + f" with {spec.method}" * (spec.method != PLAIN),
            setting.train_noise.regime + ("" if spec.train_snr is None else f" {spec.train_snr:g} dB"),
            setting.budget,
            str(spec.seed),
            str(spec.fold),
            run.status + (" trial" if spec.trial else ""),
        )


@command
def list_(
    subject: Annotated[Subject, typer.Argument(metavar="WHAT")],
    plugins: Plugins = None,
    **settings: Unpack[FolderOptions],
) -> None:
    """List what can be run, or the runs in a folder."""
    from bearingbench.plugins.loading import load_plugins

    load_plugins(plugins)
    listings = {
        "models": _models,
        "methods": _methods,
        "protocols": _protocols,
        "datasets": _datasets,
        "studies": _studies,
    }
    rows = list(_runs(runs_folder(settings)) if subject is Subject.runs else listings[subject]())
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
