"""`ablate`, `sensitivity` and `tune`."""

from typing import TYPE_CHECKING, Annotated, Unpack

import typer

from bearingbench.cli.app import Models, command
from bearingbench.cli.training import exit_if_failed, print_leaderboards, runner_of
from bearingbench.running.options import RunnerOptions
from bearingbench.studies import DEFAULT_TRIALS

if TYPE_CHECKING:
    from bearingbench.records.store import Results

OtherProtocol = Annotated[
    str | None,
    typer.Option(
        "--protocol", metavar="PROTOCOL", help="A name, TOML file or manifest. Default: the study's own."
    ),
]


def _print_studies(results: "Results") -> None:
    from bearingbench.reports.formats.render import render
    from bearingbench.reports.tables.studies import study_tables

    print(render(study_tables(results)), flush=True)


@command
def ablate(
    study: Annotated[
        str, typer.Argument(metavar="STUDY", help="A name from `list studies`, or a TOML file.")
    ],
    protocol: OtherProtocol = None,
    **settings: Unpack[RunnerOptions],
) -> None:
    """Measure what each part of a model gives. Each variant is set against the full model, in pairs."""
    from bearingbench.studies.ablation import run_ablation

    with runner_of(settings) as runner:
        results = run_ablation(runner, study, protocol)
        _print_studies(results)
    exit_if_failed(results.runs)


@command
def sensitivity(
    study: Annotated[
        str,
        typer.Argument(
            metavar="STUDY", help="A name from `list studies`, a TOML file, or a model with a search space."
        ),
    ],
    protocol: OtherProtocol = None,
    models: Annotated[
        str | None, typer.Option(metavar="A,B", help="Default: the study's own. `all` is every network.")
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(metavar="N", help="Vary all factors at once, and estimate their importances."),
    ] = None,
    **settings: Unpack[RunnerOptions],
) -> None:
    """Measure how much each option matters. They vary alone or jointly, scored on validation windows."""
    from bearingbench.studies.sensitivity import run_sensitivity

    with runner_of(settings) as runner:
        results = run_sensitivity(runner, study, protocol, models, trials)
        _print_studies(results)
    exit_if_failed(results.runs)


@command
def tune(
    protocol: Annotated[
        str, typer.Argument(metavar="PROTOCOL", help="A name, TOML file or manifest.")
    ] = "demo",
    models: Models = None,
    trials: Annotated[int, typer.Option(metavar="N", help="For each model and fold.")] = DEFAULT_TRIALS,
    **settings: Unpack[RunnerOptions],
) -> None:
    """Give every model the same search. Each winner is trained on all seeds, for a leaderboard."""
    from bearingbench.studies.tuning import run_tuning

    with runner_of(settings) as runner:
        results = run_tuning(runner, protocol, models, trials)
        print_leaderboards(results)
    exit_if_failed(results.runs)
