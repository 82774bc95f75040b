"""Run studies from Python. `options`, `plugins` and `settings` are those of `bearingbench.run`."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from bearingbench.reports.frame import results_frame
from bearingbench.running.api import sort_settings
from bearingbench.running.runner import Runner
from bearingbench.store import Results
from bearingbench.studies import DEFAULT_TRIALS
from bearingbench.studies.ablation import run_ablation
from bearingbench.studies.registry import load_study_for
from bearingbench.studies.schema import Ablation
from bearingbench.studies.sensitivities import load_sensitivity, run_sensitivity
from bearingbench.studies.shared import ModelOptions
from bearingbench.studies.tuning import run_tuning
from bearingbench.zoo.plugins import load_plugins


def _warn_of_failures(results: Results) -> None:
    for record in results.runs:
        if record.error:
            warnings.warn(f"Run {record.id} of {record.spec.model} failed: {record.error}", stacklevel=3)


def ablate(
    study: str | Path,
    protocol: str | Path | None = None,
    *,
    options: ModelOptions | None = None,
    plugins: Iterable[str | Path] = (),
    **settings: Any,
) -> pd.DataFrame:
    """Run an ablation, and return a row per variant, run and test SNR: those of `run`, with `variant`."""
    changes, runner_options = sort_settings(settings)
    load_plugins(plugins)
    with Runner(runner_options) as runner:
        results = run_ablation(runner, load_study_for(Ablation, study), protocol, changes, options or {})
    _warn_of_failures(results)
    rows = [(variant.label, run) for variant in results.studies[0].variants for run in variant.runs]
    return pd.DataFrame(rows, columns=["variant", "run"]).merge(results_frame(results), on="run")


def sensitivity(
    study: str | Path,
    protocol: str | Path | None = None,
    *,
    models: str | Iterable[str] | None = None,
    trials: int | None = None,
    options: ModelOptions | None = None,
    plugins: Iterable[str | Path] = (),
    **settings: Any,
) -> pd.DataFrame:
    """Run a study, or vary a model's search space, and return a row per trial.

    After a joint search, the frame's `attrs["importances"]` holds each model's parameter importances.
    """
    changes, runner_options = sort_settings(settings)
    load_plugins(plugins)
    with Runner(runner_options) as runner:
        results = run_sensitivity(
            runner, load_sensitivity(study), protocol, changes, options or {}, models, trials
        )
    _warn_of_failures(results)
    frame = pd.DataFrame(
        {"model": each.model, "trial": number} | each.model_dump(exclude={"model"})
        for record in results.studies
        for number, each in enumerate(record.variants)
    ).astype({"validation_score": float})
    frame.attrs["importances"] = {each.variants[0].model: each.importances for each in results.studies}
    return frame


def tune(
    protocol: str | Path = "demo",
    models: str | Iterable[str] | None = None,
    *,
    trials: int = DEFAULT_TRIALS,
    options: ModelOptions | None = None,
    plugins: Iterable[str | Path] = (),
    **settings: Any,
) -> pd.DataFrame:
    """Search for each model's best options, and return the winners' rows as `run` would."""
    changes, runner_options = sort_settings(settings)
    load_plugins(plugins)
    with Runner(runner_options) as runner:
        results = run_tuning(runner, protocol, changes, options or {}, models, trials)
    _warn_of_failures(results)
    return results_frame(results)
