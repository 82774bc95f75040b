"""Time today's bearingbench, or an earlier commit's, in processes of their own."""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from loops import FOLDER, PROTOCOL
from tables import EARLIER

from bearingbench.running.executors.base import WORKER_ENVIRONMENT

IMPORT_TORCH = "-c", "import torch"
# Python would compile our source in every process, and the trial runs would reach the user's server.
UNSET = "PYTHONDONTWRITEBYTECODE", "MLFLOW_TRACKING_URI"
# A first, tiny run loads the kernels, which the earlier commit would count as training.
TRAINING_RATE = """
import json, sys, bearingbench as bb
protocol, windows, settings = json.loads(sys.argv[1])
for budget in (64, windows):
    frame = bb.run(protocol, budget=budget, seeds=1, snr=0, workers=0, track=False, device="cpu", **settings)
print(frame.train_windows_per_s[0])
"""


def _python(*arguments: object, **variables: str) -> tuple[float, str]:
    """Its seconds and its output, in an empty folder."""
    environment = {name: value for name, value in os.environ.items() if name not in UNSET} | variables
    with TemporaryDirectory() as folder:
        command, started = [sys.executable, *map(str, arguments)], time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return seconds, done.stdout


def seconds_of(*arguments: object, **variables: str) -> float:
    return _python(*arguments, **variables)[0]


def training_rate(model: str, windows: int, tree: Path | None = None, **settings: Any) -> float:
    """Windows a second on one core, as the run's record has them."""
    variables = WORKER_ENVIRONMENT | ({"PYTHONPATH": str(tree)} if tree else {})
    request = json.dumps([PROTOCOL, windows, {"models": model, "threads": 1, **settings}])
    return float(_python("-c", TRAINING_RATE, request, **variables)[1].split()[-1])


def earlier_tree() -> Path | None:
    """A folder from which the earlier commit imports, or none without git's history."""
    tree = FOLDER / EARLIER
    if not tree.exists():
        command = "git", "archive", EARLIER, "benchmark", "protocols", "baselines", "proposed", "results"
        try:
            archive = subprocess.run(command, cwd=FOLDER.parent, capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            return None
        with TemporaryDirectory(dir=FOLDER) as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
            package = Path(folder, "benchmark")
            for part in ("protocols", "baselines", "proposed", "results"):
                Path(folder, part).rename(package / part.replace("results", "published"))
            tree.mkdir()
            package.rename(tree / "bearingbench")
    return tree
