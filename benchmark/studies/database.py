"""The SQLite file that holds every search of a folder, as optuna-dashboard reads it.

A trial enters only once it has ended, in one transaction, so a kill leaves none half done.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import DatabaseError

from bearingbench.protocols.errors import UserError
from bearingbench.sqlite import create_database, sqlite_uri
from bearingbench.store import Store

WAIT_SECONDS = 60  # for a reader, such as the dashboard, to let go


@contextmanager
def quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _by_number(study: optuna.Study) -> dict[int, FrozenTrial]:
    """A failed trial that later succeeded is there twice, and its last entry counts."""
    return {trial.user_attrs["trial"]: trial for trial in study.trials if "trial" in trial.user_attrs}


class Database:
    def __init__(self, store: Store) -> None:
        self.store, self.path = store, store.folder / "optuna.db"
        self._storage: RDBStorage | None = None

    def _connect(self) -> RDBStorage:
        if not self.path.exists():
            create_database(self.path, lambda uri: RDBStorage(uri).engine.dispose())
        return RDBStorage(sqlite_uri(self.path), {"connect_args": {"timeout": WAIT_SECONDS}})

    @contextmanager
    def _study(self, name: str) -> Iterator[optuna.Study]:
        self.store.require_writable()
        with self.store.lock("optuna"), quiet_optuna():
            try:
                self._storage = storage = self._storage or self._connect()
                yield optuna.create_study(
                    storage=storage, study_name=name, direction="maximize", load_if_exists=True
                )
                storage.engine.dispose()
            except (DatabaseError, StorageInternalError) as error:
                cause = getattr(error.__cause__, "orig", error.__cause__)
                raise UserError(
                    f"Cannot use {self.path}: {cause}. If it is damaged, delete it: each study's command "
                    "fills it again from the finished runs."
                ) from error

    def open(self, name: str, facts: Mapping[str, Any]) -> dict[int, FrozenTrial]:
        """The trials so far of a study, which is created if it is new."""
        with self._study(name) as study:
            for key in facts.keys() - study.user_attrs.keys():
                study.set_user_attr(key, facts[key])
            return _by_number(study)

    def add(self, name: str, trials: Sequence[FrozenTrial]) -> None:
        """Add those trials that the study lacks, or has only as failures."""
        with self._study(name) as study:
            known = _by_number(study)
            for trial in trials:
                earlier = known.get(trial.user_attrs["trial"])
                if earlier is None or earlier.state == TrialState.FAIL != trial.state:
                    study.add_trial(trial)
