"""A sensitivity study: points fixed before any training, so all of its runs go at once."""

import importlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bearingbench.base.errors import UserError, unknown_name
from bearingbench.records.store import Results
from bearingbench.running.data import protocol_of
from bearingbench.running.prepared import PreparedProtocol
from bearingbench.running.request import fitting, named_models, require_used
from bearingbench.running.runner import Runner
from bearingbench.studies.registry import is_study, load_study_for, study_names
from bearingbench.studies.schema import MOST_TRIALS, Sensitivity, require_trials
from bearingbench.studies.search import Search, advance, effective_options, for_trials
from bearingbench.studies.space import DIGITS, Point
from bearingbench.tracking.optuna import quiet_optuna
from bearingbench.zoo.entry import ModelEntry
from bearingbench.zoo.options import require_effect
from bearingbench.zoo.registry import list_models, model_entry

TRIALS_PER_FACTOR = 2  # the fewest from which importances are estimated
MOST_WIDENINGS = 5


def _load(source: str | Path) -> Sensitivity:
    """A study by name or file, or the study of a model's own search space."""
    if is_study(source):
        return load_study_for(Sensitivity, source)
    if source not in list_models():
        raise unknown_name("study or model", str(source), [*study_names(), *list_models()])
    entry = model_entry(str(source))
    if not entry.search_space:
        raise UserError(
            f"{entry.name} declares no search space. Give `register_model` a search_space, or name the "
            "options to vary under [factors] in a study file."
        )
    return Sensitivity.model_construct(
        name=f"{entry.name}-sensitivity",
        description=f"The search space of {entry.name}",
        models=(entry.name,),
        factors=dict(entry.search_space),
    )


def _entries(
    runner: Runner, study: Sensitivity, names: list[str], prepared: PreparedProtocol
) -> list[ModelEntry]:
    """The named models, or else every network that can run."""
    entries = []
    for entry in map(model_entry, names or fitting(runner, prepared, list_models())):
        fixed = {**study.options, **runner.model_options.get(entry.name, {})}
        effective = effective_options(entry, prepared, fixed)
        if effective or names:
            require_effect(entry, fixed | study.factors, effective)
            entries.append(entry)
    return entries


def _require_variation(search: Search) -> None:
    for name in search.space.distributions:
        if all(search.is_reference({name: level}) for level in search.space.levels(name)):
            raise UserError(
                f"{search.entry.name}.{name} takes no value but the reference's, so it can have no effect. "
                "Give that factor another value, or leave it out."
            )


def _add_trials(search: Search, design: str, trials: int) -> None:
    if design == "random":
        while len(search.trials) < trials and (changes := search.draw()) is not None:
            search.add(changes)
        if len(search.trials) < trials:
            search.runner.console.print(f"{search.name} has only {len(search.trials)} different trials.")
        return
    if design == "grid" and (size := search.space.grid_size()) > MOST_TRIALS:
        raise UserError(
            f"This grid has {size:,} points, and the most is {MOST_TRIALS:,}. Sample it with --trials."
        )
    for changes in search.space.grid() if design == "grid" else search.space.one_at_a_time():
        search.add(changes)


def _point_beyond(search: Search) -> Point | None:
    """One more step beyond the end at which the best trial lies. Of equal scores, an inner one is best."""
    ((name, default),) = search.space.defaults.items()
    scores: dict[Any, float] = {
        trial.changes.get(name, default): trial.score or 0.0 for trial in search.trials
    }
    levels, listed = sorted(scores), sorted(search.space.levels(name))
    for end, others, step in (
        (levels[0], levels[1:], listed[0] / listed[1]),
        (levels[-1], levels[:-1], listed[-1] / listed[-2]),
    ):
        if scores[end] > max(map(scores.__getitem__, others)):
            return {name: float(f"{end * step:.{DIGITS}g}")}
    return None


def _widen(runner: Runner, searches: list[Search]) -> None:
    for _ in range(MOST_WIDENINGS):
        advance(runner, [search.add(point) for search in searches if (point := _point_beyond(search))])
    for search in [search for search in searches if _point_beyond(search)]:
        runner.console.print(f"{search.name} is still best at an end, after {MOST_WIDENINGS} more values.")


def _importances(search: Search) -> dict[str, float]:
    """The factors' main effects on the score's variance, by fANOVA, as shares that add up to 1."""
    from optuna.importance import FanovaImportanceEvaluator, get_param_importances

    with quiet_optuna():
        study = search.in_memory([trial for trial in search.trials if trial.state == "complete"])
        scores = [trial.value for trial in study.trials]
        if len(scores) < TRIALS_PER_FACTOR * len(search.space.distributions) or len(set(scores)) < 2:
            search.runner.console.print(
                f"{search.name} has no importances: they need {TRIALS_PER_FACTOR} complete trials a factor, "
                "and scores that differ."
            )
            return {}
        shares = get_param_importances(study, evaluator=FanovaImportanceEvaluator(seed=0))
    return {name: float(share) for name, share in shares.items()}


def run_sensitivity(
    runner: Runner,
    source: str | Path,
    protocol: str | Path | None,
    models: str | Iterable[str] | None = None,
    trials: int | None = None,
) -> Results:
    """A study record for each model and fold, with the records of its trials."""
    study, options = _load(source), runner.model_options
    settings = study.settings(runner.options)
    trials = study.trials if trials is None else require_trials(trials)
    design = "random" if trials else "grid" if study.grid else "one-at-a-time"
    if design != "one-at-a-time":
        importlib.import_module("optuna.importance")  # slow: better while a worker loads than at the end
    if trials and settings["seeds"] is None:
        settings["seeds"] = 1  # another point tells more than another seed
    names = named_models(models or study.models)
    prepared = for_trials(runner.prepare(protocol_of(protocol or study.protocol, settings)))
    entries = _entries(runner, study, names, prepared)
    require_used(options, [entry.name for entry in entries])
    searches = []
    for entry in entries:
        name = study.name if study.models == (entry.name,) else f"{study.name} of {entry.name}"
        fixed = {**study.options, **options.get(entry.name, {})}
        for fold in range(len(prepared.folds)):
            searches.append(Search(runner, name, design, prepared, entry, study.factors, fixed, fold))
    for search in searches:
        _require_variation(search)
        _add_trials(search, design, trials or 0)
    advance(runner, [trial for search in searches for trial in search.trials])
    if study.widen and not trials:
        _widen(runner, searches)
    studies = [
        search.save("one-at-a-time", study.description)
        if design == "one-at-a-time"
        else search.save("search", study.description, _importances(search))
        for search in searches
    ]
    runs = [record for search in searches for trial in search.trials for record in trial.records]
    return Results(runs=runs, studies=studies)
