"""`run` and `ui`."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Unpack

import typer

from bearingbench.base.errors import UserError
from bearingbench.cli.app import Models, command
from bearingbench.cli.training import exit_if_failed, print_leaderboards, runner_of
from bearingbench.running.options import FolderOptions, RunnerOptions, runs_folder

if TYPE_CHECKING:
    from bearingbench.running.plan import PlannedRun
    from bearingbench.running.runner import Runner


def _print_plan(runner: "Runner", runs: "list[PlannedRun]") -> None:
    from bearingbench.records.schema import RunRecord
    from bearingbench.running.progress import clock
    from bearingbench.running.resume import is_complete

    seconds = []
    for run in runs:
        is_done = is_complete(run, runner.store.get(RunRecord, run.id))
        seconds += [] if is_done else [run.estimated_seconds]
        print(f"{run.id}  {'done' if is_done else clock(run.estimated_seconds):>8}  {run}")
    slots = runner.slots(len(runs))
    total = clock(max([sum(seconds) / slots, *seconds]))
    print(f"{len(seconds)} of {len(runs)} runs to do: roughly {total} on CPU cores, {slots} at a time.")


@command
def run(
    protocols: Annotated[
        list[str] | None,
        typer.Argument(metavar="PROTOCOL", help="Names, suites, TOML files or manifests. Default: demo."),
    ] = None,
    models: Models = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs and estimate their time.")
    ] = False,
    **settings: Unpack[RunnerOptions],
) -> None:
    """Train and test models, and print the leaderboard. Finished runs are not redone."""
    from bearingbench.running.request import plan_leaderboard

    settings["track"] &= not dry_run
    with runner_of(settings) as runner:
        runs = plan_leaderboard(runner, protocols or ["demo"], models)
        if dry_run:
            return _print_plan(runner, runs)
        results = runner.results(runs)
        print_leaderboards(results)
    exit_if_failed(results.runs)


def _serve(arguments: list[str]) -> int:
    """Out of the terminal's reach: MLflow passes Ctrl-C on, and its server crashes on getting it twice."""
    import psutil

    server = subprocess.Popen(arguments, start_new_session=True)
    children: list[psutil.Process] = []

    def stop(*_: object) -> None:
        with suppress(psutil.NoSuchProcess):
            children.extend(psutil.Process(server.pid).children(recursive=True))
        server.terminate()

    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP"):
            signal.signal(number, stop)
    status = server.wait()
    for orphan in psutil.wait_procs(children, timeout=3)[1]:  # on Windows, MLflow cannot pass the signal on
        with suppress(psutil.NoSuchProcess):
            orphan.kill()
    return status


@command
def ui(
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="On 127.0.0.1.")] = 5000,
    **settings: Unpack[FolderOptions],
) -> None:
    """Serve MLflow's pages for a folder's runs. Only this machine can open them."""
    from bearingbench.records.store import Store, no_records
    from bearingbench.tracking.mlflow import Tracker
    from bearingbench.tracking.sqlite import sqlite_uri

    folder = runs_folder(settings)
    if server := os.environ.get("MLFLOW_TRACKING_URI"):
        raise UserError(
            f"Runs go to MLFLOW_TRACKING_URI, {server}. Open that, or unset it to serve {folder}."
        )
    tracker = Tracker(Store(folder))
    tracker.catch_up()
    if not tracker.database.exists():
        raise no_records(folder)
    print(f"MLflow is at http://127.0.0.1:{port}{tracker.runs_page()} (Ctrl-C stops it).", flush=True)
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")  # spares several idle processes
    os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")  # or some pages fetch it from GitHub
    server_command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--host", "127.0.0.1"]
    arguments = ["--port", str(port), "--backend-store-uri", sqlite_uri(tracker.database)]
    raise typer.Exit(_serve(server_command + arguments))
