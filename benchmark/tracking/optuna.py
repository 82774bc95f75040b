"""The SQLite file that holds every search of a folder, as optuna-dashboard reads it.

It is a copy: searches resume from their records. A trial enters only once it has ended, in one transaction,
so a kill leaves none half done.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import DatabaseError

from bearingbench.base.errors import UserError
from bearingbench.base.files import write_atomically
from bearingbench.records.store import Store
from bearingbench.tracking.sqlite import empty_database, sqlite_uri

WAIT_SECONDS = 60  # for a reader, such as the dashboard, to let go


@contextmanager
def quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _add_new(study: optuna.Study, trials: Sequence[FrozenTrial]) -> None:
    """A failed trial that later succeeded enters twice, and its last entry counts."""
    states = {trial.user_attrs.get("trial"): trial.state for trial in study.trials}
    for trial in trials:
        earlier = states.get(trial.user_attrs["trial"])
        if earlier is None or earlier == TrialState.FAIL != trial.state:
            study.add_trial(trial)


def log_trials(store: Store, name: str, facts: Mapping[str, Any], trials: Sequence[FrozenTrial]) -> None:
    """Give the study of that name, which may be new, the trials that it lacks."""
    path = store.folder / "optuna.db"
    with store.lock("optuna"), quiet_optuna():
        try:
            if not path.exists():
                write_atomically(path, empty_database(optuna, lambda uri: RDBStorage(uri).engine.dispose()))
            storage = RDBStorage(sqlite_uri(path), {"connect_args": {"timeout": WAIT_SECONDS}})
            study = optuna.create_study(
                storage=storage, study_name=name, direction="maximize", load_if_exists=True
            )
            for key in facts.keys() - study.user_attrs.keys():
                study.set_user_attr(key, facts[key])
            _add_new(study, trials)
            storage.engine.dispose()
        except (DatabaseError, StorageInternalError) as error:
            cause = getattr(error.__cause__, "orig", error.__cause__)
            raise UserError(
                f"Cannot use {path}: {cause}. If it is damaged, delete it: each study's command "
                "fills it again from the finished runs."
            ) from error
