"""The interface between the runner and whatever does its work, and the loop that keeps it busy."""

import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from bearingbench.base import hardware
from bearingbench.base.errors import UserError
from bearingbench.protocols.corpus import Corpus
from bearingbench.training.job import Job, Progress, ReportProgress

WORKER_ENVIRONMENT = {
    # A job sets torch's threads itself; other libraries get one.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # A waiting thread that spins for long starves its team once another program takes a core, and one
    # that sleeps at once halves the speed on an idle machine.
    "GOMP_SPINCOUNT": "3000",
    # Keep freed memory: by default glibc returns each large tensor to the system and faults it in again.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    # Or torch compiles some of its own GPU operators with Triton, which needs a C compiler and Python.h.
    "TORCH_DISABLE_NATIVE_JIT": "1",
}
POLL_SECONDS = 0.2
REPORT_SECONDS = 0.5  # between two reports of a call's progress


@dataclass(frozen=True)
class Call:
    key: str
    task: Literal["check_model", "perform_run", "measure_cost"]  # in training/tasks.py
    job: Job
    corpus: Corpus
    others: tuple[Job, ...] = ()  # whose costs are measured beside the job's


@dataclass(frozen=True)
class Failure:
    message: str
    trace: str = ""
    is_users_mistake: bool = False
    may_pass: bool = False  # the worker died or ran out of memory, so another try is worthwhile


Event = tuple[str, Any]  # a call's key, with a Failure or the task's result
OnProgress = Callable[[str, Progress], None]  # takes a call's key


def _seldom(report: ReportProgress) -> ReportProgress:
    """Passes on the first and last step, and one now and then."""
    due = 0.0

    def sparing(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due or progress.step == progress.steps:
            due = time.monotonic() + REPORT_SECONDS
            report(progress)

    return sparing


def attempt(call: Call, report: ReportProgress) -> Any:
    """Do a call in this process. Returns the task's result or a Failure."""
    from bearingbench.training import tasks

    try:
        return getattr(tasks, call.task)(call.job, call.corpus, _seldom(report), *call.others)
    except UserError as error:
        return Failure(str(error), is_users_mistake=True)
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        out_of_memory = any(sign in message for sign in ("MemoryError", "can't allocate memory"))
        return Failure(message, traceback.format_exc(), may_pass=out_of_memory)


class Executor(ABC):
    @abstractmethod
    def slots(self, device: str, threads: int) -> int:
        """How many calls can run at once."""

    @abstractmethod
    def submit(self, call: Call) -> None: ...

    @abstractmethod
    def events(self, on_progress: OnProgress) -> list[Event]:
        """The calls that have ended, after waiting up to POLL_SECONDS for news of any."""

    @abstractmethod
    def close(self) -> None:
        """Stop all work."""

    def warm_up(self, workers: int) -> None:  # noqa: B027
        """Start workers ahead of their calls, where that saves time."""

    def why_no_cuda(self) -> str | None:
        return hardware.why_no_cuda()

    def has_bf16(self) -> bool:
        return hardware.cpu_has_bf16()


class InlineExecutor(Executor):
    """Runs calls in this process, where a debugger can follow them."""

    def __init__(self) -> None:
        self._calls: list[Call] = []

    def slots(self, device: str, threads: int) -> int:
        return 1

    def submit(self, call: Call) -> None:
        self._calls.append(call)

    def events(self, on_progress: OnProgress) -> list[Event]:
        calls, self._calls = self._calls, []
        return [(call.key, attempt(call, partial(on_progress, call.key))) for call in calls]

    def close(self) -> None:
        self._calls.clear()


def dispatch(
    executor: Executor,
    calls: Iterable[Call],
    slots: int,
    on_progress: OnProgress = lambda key, progress: None,
    while_busy: Callable[[], None] = lambda: None,
) -> Iterator[tuple[Call, Any]]:
    """Yield each call with its result or Failure. A call whose worker is lost gets one more try.

    A call is taken from `calls` only once a slot is free for it.
    """
    waiting = iter(calls)
    running: dict[str, Call] = {}
    retried: set[str] = set()
    while True:
        while len(running) < slots and (call := next(waiting, None)):
            running[call.key] = call
            executor.submit(call)
        if not running:
            return
        while_busy()
        for key, event in executor.events(on_progress):
            if isinstance(event, Failure) and event.may_pass and key not in retried:
                retried.add(key)
                executor.submit(running[key])
            else:
                yield running.pop(key), event
