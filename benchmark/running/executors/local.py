"""Workers on this machine: a process and a pipe each, so that one's death touches no other."""

import dataclasses
import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import cloudpickle
import loky
import numpy as np
import psutil
from loky.backend.context import LokyContext

from bearingbench.base.hardware import memory_bytes
from bearingbench.base.imports import import_for_good
from bearingbench.running.executors.base import (
    POLL_SECONDS,
    WORKER_ENVIRONMENT,
    Call,
    Event,
    Executor,
    Failure,
    OnProgress,
    attempt,
)
from bearingbench.training.job import Progress

WORKER_BYTES = 2 * 2**30  # what the zoo's largest model needs
GPU_WORKERS = 2  # one prepares or scores while the other trains


def usable_cores() -> int:
    return loky.cpu_count(only_physical_cores=True)


def default_workers(device: str) -> int:
    most = max(1, min(usable_cores(), memory_bytes() // WORKER_BYTES - 1))
    return min(most, GPU_WORKERS) if device == "cuda" else most


def _with_samples(call: Call, samples: Any) -> Call:
    return dataclasses.replace(call, corpus=dataclasses.replace(call.corpus, samples=samples))


def _end_with_driver(driver_id: int) -> None:
    """A killed driver cannot stop us, and a long `fit` would not notice that it is gone."""
    with suppress(psutil.NoSuchProcess):
        driver = psutil.Process(driver_id)
        while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def _serve(driver: Connection, driver_id: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver gets Ctrl-C too, and stops us
    threading.Thread(target=_end_with_driver, args=(driver_id,), daemon=True).start()
    import_for_good("bearingbench.training.tasks")  # slow, so before a call is waiting

    with suppress(EOFError, OSError):  # the driver is gone
        while True:
            call = driver.recv()
            call = _with_samples(call, np.load(call.corpus.samples, mmap_mode="r"))
            driver.send(attempt(call, driver.send))


class _Worker:
    def __init__(self) -> None:
        # Unlike multiprocessing's, loky's processes do not run the user's script again. The context is not
        # looked up by name, since scikit-learn registers a copy of its own that starts more slowly.
        context = LokyContext()
        self.pipe, far_end = context.Pipe()
        environment = {**WORKER_ENVIRONMENT, "NUMBA_NUM_THREADS": str(os.cpu_count())}
        self.process = context.Process(target=_serve, args=(far_end, os.getpid()), env=environment)
        self.process.start()
        far_end.close()

    def stop(self) -> None:
        self.process.terminate()
        self.process.join(timeout=2)
        if self.process.is_alive():  # a plug-in's library has taken SIGTERM over
            psutil.Process(self.process.pid).kill()
            self.process.join()
        self.pipe.close()


class ProcessExecutor(Executor):
    def __init__(self, workers: int | None) -> None:
        self._workers = workers
        self._idle: list[_Worker] = []
        self._busy: dict[str, _Worker] = {}

    def slots(self, device: str, threads: int) -> int:
        return self._workers or max(1, min(default_workers(device), usable_cores() // threads))

    def warm_up(self, workers: int) -> None:
        while len(self._idle) + len(self._busy) < workers:
            self._idle.append(_Worker())

    def submit(self, call: Call) -> None:
        worker = self._busy[call.key] = self._idle.pop() if self._idle else _Worker()
        by_path = _with_samples(call, call.corpus.samples.filename)  # type: ignore[attr-defined]
        with suppress(OSError):  # a dead worker shows up in `events`
            worker.pipe.send_bytes(cloudpickle.dumps(by_path))

    def events(self, on_progress: OnProgress) -> list[Event]:
        ready = wait([worker.pipe for worker in self._busy.values()], POLL_SECONDS)
        ended = []
        for key in [key for key, worker in self._busy.items() if worker.pipe in ready]:
            if isinstance(event := self._receive(key), Progress):
                on_progress(key, event)
            else:
                ended.append((key, event))
        return ended

    def _receive(self, key: str) -> Any:
        worker = self._busy[key]
        try:
            event = worker.pipe.recv()
            while isinstance(event, Progress) and worker.pipe.poll():  # only the latest tells the pace
                event = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(timeout=1)
            code = worker.process.exitcode
            message = f"its worker died (exit code {code}); if memory ran out, use fewer --workers"
            event = Failure(message, may_pass=True)
        if isinstance(event, Failure):
            self._busy.pop(key).stop()  # it may be left in any state, such as a broken CUDA context
        elif not isinstance(event, Progress):
            self._idle.append(self._busy.pop(key))
        return event

    def close(self) -> None:
        for worker in (*self._busy.values(), *self._idle):
            worker.stop()
        self._idle, self._busy = [], {}
