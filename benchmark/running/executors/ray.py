"""Workers on a Ray cluster. Data and plug-ins travel through Ray, so no file system is shared."""

import dataclasses
import logging
from functools import cache
from typing import Any

import numpy as np
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from bearingbench.base.errors import UserError
from bearingbench.base.hardware import NO_GPU, cpu_has_bf16
from bearingbench.protocols.corpus import Corpus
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
from bearingbench.training.job import Job, Progress


class _Board:
    """Where workers leave their latest progress. Nobody waits for it, so its loss costs no run."""

    def __init__(self) -> None:
        self._latest: dict[str, Progress] = {}

    def post(self, key: str, progress: Progress) -> None:
        self._latest[key] = progress

    def take(self) -> dict[str, Progress]:
        latest, self._latest = self._latest, {}
        return latest


def _attempt(key: str, task: Any, job: Job, corpus: Corpus, board: Any, *others: Job) -> Any:
    return attempt(Call(key, task, job, corpus, others), lambda progress: board.post.remote(key, progress))


# The runner retries. A GPU worker ends after its call, or it would keep its CUDA context and memory.
_REMOTE = {
    "cpu": ray.remote(max_retries=0)(_attempt),
    "cuda": ray.remote(max_retries=0, num_gpus=1, max_calls=1)(_attempt),
}


@ray.remote(num_cpus=0)
def _has_bf16() -> bool:
    return cpu_has_bf16()


class RayExecutor(Executor):
    def __init__(self, address: str, workers: int | None) -> None:
        self._workers = workers
        self._running: dict[Any, str] = {}
        self._corpora: dict[str, Any] = {}
        self._connected = not ray.is_initialized()
        try:
            if self._connected:
                ray.init(address, logging_level=logging.ERROR, runtime_env={"env_vars": WORKER_ENVIRONMENT})
        except (ConnectionError, ValueError) as error:
            raise UserError(f"No Ray cluster answers at {address}: {error}") from error
        actor: Any = ray.remote(num_cpus=0, max_restarts=-1)(_Board)
        self._board = actor.remote()
        self._news = self._board.take.remote()

    def why_no_cuda(self) -> str | None:
        return None if ray.cluster_resources().get("GPU", 0) > 0 else NO_GPU

    @cache  # noqa: B019
    def has_bf16(self) -> bool:
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        places = [NodeAffinitySchedulingStrategy(node, soft=True) for node in nodes]
        return all(ray.get([_has_bf16.options(scheduling_strategy=place).remote() for place in places]))

    def slots(self, device: str, threads: int) -> int:
        resource, needed = ("GPU", 1) if device == "cuda" else ("CPU", threads)
        available = sum(
            int(node["Resources"].get(resource, 0)) // needed for node in ray.nodes() if node["Alive"]
        )
        if not available:
            raise UserError(f"No node of the Ray cluster has {needed} {resource} for a run.")
        return self._workers or available

    def submit(self, call: Call) -> None:
        corpus = call.corpus
        if corpus.fingerprint not in self._corpora:
            in_memory = dataclasses.replace(corpus, samples=np.asarray(corpus.samples))
            self._corpora[corpus.fingerprint] = ray.put(in_memory)
        task = _REMOTE[call.job.device].options(num_cpus=call.job.threads)
        shared = self._corpora[corpus.fingerprint], self._board
        reference = task.remote(call.key, call.task, call.job, *shared, *call.others)
        self._running[reference] = call.key

    def events(self, on_progress: OnProgress) -> list[Event]:
        ready, _ = ray.wait(list(self._running), timeout=POLL_SECONDS)
        if ray.wait([self._news], timeout=0)[0]:
            news, self._news = _result(self._news), self._board.take.remote()
            for key in () if isinstance(news, Failure) else news.keys() & self._running.values():
                on_progress(key, news[key])
        return [(self._running.pop(reference), _result(reference)) for reference in ready]

    def close(self) -> None:
        for reference in self._running:
            ray.cancel(reference, force=True)
        ray.kill(self._board)
        if self._connected:
            ray.shutdown()


def _result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        return Failure(f"its Ray worker was lost ({type(error).__name__})", str(error), may_pass=True)
