"""A process that keeps MLflow up to date beside a command, so that no run waits for MLflow.

It follows the folder of records. A line on its input asks for a last update, which it answers with its
warnings. The end of its input means that the command was killed.
"""

import json
import os
import subprocess
import sys
import threading
import warnings
from contextlib import redirect_stdout

from bearingbench.base.imports import import_for_good
from bearingbench.records.store import FOLDERS, Store
from bearingbench.tracking.mlflow import Tracker

SHORTEST_PAUSE_SECONDS = 0.05
PAUSE_SECONDS_A_RECORD = 0.02  # an update reads every record, in about a twentieth of this


class Follower:
    def __init__(self, store: Store) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, store.folder.absolute()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # after a crash the command updates MLflow itself, and says what fails
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        )

    def finish(self) -> bool:
        """Wait for a last update, and repeat its warnings. False if the process was lost."""
        answer = self._process.communicate(b"\n")[0]
        if self._process.returncode:
            return False
        for message in json.loads(answer.splitlines()[-1]):
            warnings.warn(message, stacklevel=1)
        return True

    def stop(self) -> None:
        """At any moment: the next update completes one that was cut short."""
        with self._process:
            self._process.kill()


def _await_command(is_over: threading.Event) -> None:
    if not sys.stdin.readline():
        os._exit(1)
    is_over.set()


def _follow(store: Store) -> None:
    is_over = threading.Event()
    threading.Thread(target=_await_command, args=(is_over,), daemon=True).start()
    import_for_good("mlflow.store.tracking.sqlalchemy_store", without=("pandas", "scipy"))
    tracker = Tracker(store)
    seen: list[int] = []
    with warnings.catch_warnings(record=True) as caught, redirect_stdout(sys.stderr):
        while not is_over.is_set():
            files = (path for name in FOLDERS.values() for path in (store.folder / name).glob("[!.]*.json"))
            if (times := sorted(path.stat().st_mtime_ns for path in files)) != seen:
                seen = times
                tracker.catch_up()
            is_over.wait(max(SHORTEST_PAUSE_SECONDS, PAUSE_SECONDS_A_RECORD * len(seen)))
        tracker.catch_up()
    print(json.dumps([*dict.fromkeys(str(warning.message) for warning in caught)]), flush=True)


if __name__ == "__main__":
    _follow(Store(sys.argv[1]))
    os._exit(0)  # all is written, and the command waits
