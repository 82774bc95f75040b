"""The one runner behind leaderboards and studies."""

import dataclasses
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from importlib.util import find_spec
from types import TracebackType
from typing import Any, Literal

from filelock import BaseFileLock, Timeout
from more_itertools import map_reduce
from rich.console import Console

from bearingbench.base.errors import UserError, unknown_name
from bearingbench.base.hardware import NO_GPU, hardware_name
from bearingbench.base.wording import count, listed, split_names
from bearingbench.methods.registry import method_entry
from bearingbench.plugins.loading import load_plugins, require_main_guard
from bearingbench.protocols.schema import Protocol
from bearingbench.records.schema import PLAIN, CostRecord, RunRecord
from bearingbench.records.store import Results, Store
from bearingbench.running.data import corpus_of
from bearingbench.running.executors.base import Call, Executor, Failure, InlineExecutor, dispatch
from bearingbench.running.executors.local import ProcessExecutor
from bearingbench.running.options import OPTIONS, ModelOptions, RunnerOptions, runs_folder, with_defaults
from bearingbench.running.plan import PlannedRun, plan_runs
from bearingbench.running.prepared import PreparedProtocol
from bearingbench.running.progress import ProgressDisplay
from bearingbench.running.resume import is_complete, remaining_job, store_failure, store_marks, store_outcome
from bearingbench.running.versions import Versions
from bearingbench.tracking.follower import Follower
from bearingbench.tracking.mlflow import Tracker
from bearingbench.training.job import Job
from bearingbench.zoo.options import split_options
from bearingbench.zoo.registry import model_entry


def _checked(options: RunnerOptions) -> RunnerOptions:
    for name, option in OPTIONS.items():
        if option.choices and (value := options.get(name)) not in option.choices:
            raise unknown_name(name, str(value), option.choices)
    if (options["workers"] or 0) < 0 or (options["threads"] is not None and options["threads"] < 1):
        raise UserError("--workers takes a number from 0 up, and --threads one from 1 up.")
    return options


class Runner:
    """Use it in a `with` block, which stops the workers and brings MLflow up to date at its end."""

    def __init__(self, options: RunnerOptions) -> None:
        self.options = options = _checked(with_defaults(options))
        self.model_options: ModelOptions = options["options"] or {}
        self.store = Store(runs_folder(options))
        load_plugins(options["plugins"])
        require_main_guard()
        self.methods = [method_entry(name).name for name in split_names(options["method"])] or [PLAIN]
        self.console = Console(
            stderr=True, quiet=options["quiet"], markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._follower: Follower | None = None
        self._has_worked = False
        self._versions = Versions(self.store)
        self._mistakes: dict[str, Failure | None] = {}  # of each network that was checked
        self._sound_models: set[str] = set()  # with at least one set of options
        self._cleanup = ExitStack()

    def __enter__(self) -> "Runner":
        """PyTorch and MLflow take longer to load than a short run, so they load while runs are planned."""
        if not self.options["ray"]:
            self._executor.warm_up(1)
        if self.options["track"]:
            self._follower = Follower(self.store)
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if (follower := self._follower) is None:
            return self._cleanup.close()
        try:
            self._cleanup.close()
            # A command that ran nothing seldom has anything to send, so it does not wait for MLflow to load.
            is_done = error is not None or (self._has_worked and follower.finish())
        finally:
            follower.stop()
        if not is_done:
            Tracker(self.store).catch_up()

    @cached_property
    def _executor(self) -> Executor:
        executor: Executor
        workers = self.options["workers"]
        if address := self.options["ray"]:
            if not find_spec("ray"):
                raise UserError("--ray needs Ray: install bearingbench with its `ray` extra.")
            from bearingbench.running.executors.ray import RayExecutor

            executor = RayExecutor(address, workers)
        else:
            executor = InlineExecutor() if workers == 0 else ProcessExecutor(workers)
        self._cleanup.callback(executor.close)
        return executor

    @cached_property
    def device(self) -> str:
        if self.options["device"] == "cpu":
            return "cpu"
        reason = self._executor.why_no_cuda()
        if reason and self.options["device"] == "cuda":
            raise UserError(f"--device cuda: {reason} Use --device cpu.")
        if reason not in (None, NO_GPU):
            warnings.warn(f"{reason} Training on the CPU.", stacklevel=1)
        return "cpu" if reason else "cuda"

    @property
    def only_method(self) -> str:
        if len(self.methods) > 1:
            raise UserError(
                f"A study takes one --method, not {', '.join(self.methods)}. Run it once for each."
            )
        return self.methods[0]

    def prepare(self, protocol: Protocol) -> PreparedProtocol:
        return PreparedProtocol(protocol, corpus_of(protocol, self.options))

    def plan(
        self,
        prepared: PreparedProtocol,
        model: str,
        options: Mapping[str, Any],
        method: str = "",
        **more: Any,
    ) -> list[PlannedRun]:
        """The model's runs. `more` are the keywords of `plan_runs`."""
        entry, method = model_entry(model), method or self.only_method
        suits_bf16 = entry.bf16 and self.device == "cpu" and self._executor.has_bf16()
        bf16 = self.options["precision"] == "bf16" or (self.options["precision"] == "auto" and suits_bf16)
        precision: Literal["fp32", "bf16"] = "bf16" if bf16 else "fp32"
        packed = self._versions.packed(entry, prepared.shape, options), self._versions.packed_method(method)
        more |= {"method": method, "rescore": self.options["rescore"]}
        return plan_runs(prepared, entry, *packed, options, precision, **more)

    @property
    def threads(self) -> int:
        """One by default, however many cores are idle: the count changes a run's numbers."""
        return self.options["threads"] or 1

    def slots(self, planned_runs: int) -> int:
        """How many of that many runs go at once."""
        return min(planned_runs, self._executor.slots(self.device, self.threads))

    def complete(
        self, planned: Sequence[PlannedRun], accepted: Callable[[], None] = lambda: None
    ) -> list[RunRecord]:
        """Do whatever the store lacks of these runs. Returns a record for each, finished or failed.

        `accepted` is called once no model can be refused any more, before the first training.
        """
        runs = {run.id: run for run in planned}
        records = {run_id: record for run_id in runs if (record := self.store.get(RunRecord, run_id))}
        pending = [run for run in runs.values() if not is_complete(run, records.get(run.id))]
        self._sound_models |= {record.spec.model for record in records.values() if not record.error}
        if pending:
            self._has_worked = True
            self._warn_of_unstored([run for run in pending if run.id not in records])
            slots, threads = min(len(pending), self.slots(len(runs))), self.threads
            self.console.print(
                f"{len(pending)} of {len(runs)} runs to do on {self.device}, {slots} at a time, "
                f"with {threads} thread{'s' * (threads > 1)} each."
            )
            self.store.require_writable()
            self._executor.warm_up(slots)
            self._check_models(pending, slots)
        self._versions.save_files(
            code for run in planned for code in (run.job.model, run.job.method, *run.job.noise_plugins)
        )
        if pending:
            accepted()
            records |= self._perform(pending, slots, threads)
        self._measure_costs([run for run in runs.values() if records[run.id].evaluations])
        return [store_marks(run, records[run.id], self.store) for run in planned]

    def results(self, planned: Sequence[PlannedRun], accepted: Callable[[], None] = lambda: None) -> Results:
        """Complete these runs. Returns them with only the scores that were asked for, and the costs."""
        pairs = zip(planned, self.complete(planned, accepted), strict=True)
        results = Results([record.with_scores(run.job.noise_levels) for run, record in pairs])
        results.costs = self.store.read_all(CostRecord, results.damaged)
        return results

    def _warn_of_unstored(self, runs: Sequence[PlannedRun]) -> None:
        if unstored := [str(run) for run in runs if run.rescore and not run.job.spec.trial]:
            warnings.warn(
                f"--rescore finds no record in {self.store.folder} for {count(len(unstored), 'run')}, which "
                f"will be trained: {listed(unstored, 3)}. To rescore only, stop and give the options of the "
                "stored runs, which `bearingbench list runs` shows.",
                stacklevel=1,
            )

    def _call(self, key: str, task: Any, run: PlannedRun, job: Job, threads: int = 1) -> Call:
        job = dataclasses.replace(
            job, device=self.device, threads=threads, cuda_graphs=self.options["cuda_graphs"]
        )
        return Call(key, task, job, run.prepared.corpus)

    def _check_models(self, runs: Sequence[PlannedRun], slots: int) -> None:
        """Refuse a user's mistakes before any training. Other faults fail their own runs later.

        A mistake in a search's point fails that trial alone, unless no point of the model is sound.
        """
        doubtful = (
            run
            for run in runs
            if run.job.model.code_version or run.job.method.code_version or not run.job.spec.trial
        )
        networks = {run.network_key: run for run in doubtful}
        unchecked = {key: run for key, run in networks.items() if key not in self._mistakes}
        calls = (self._call(key, "check_model", run, run.job) for key, run in unchecked.items())
        for call, result in dispatch(self._executor, calls, slots):
            self._mistakes[call.key] = result if result and result.is_users_mistake else None
        self._sound_models |= {run.entry.name for key, run in networks.items() if not self._mistakes[key]}
        refusals = {
            run.entry.name: mistake.message
            for key, run in reversed(networks.items())  # a message for each model: its first
            if (mistake := self._mistakes[key])
            and not (run.job.spec.trial and run.entry.name in self._sound_models)
        }
        if refusals:
            raise UserError("\n".join(sorted(set(refusals.values()))))

    def _perform(self, runs: Sequence[PlannedRun], slots: int, threads: int) -> dict[str, RunRecord]:
        by_id = {run.id: run for run in runs}
        # Longest first, so that all cores end together.
        waiting = deque(sorted(runs, key=lambda run: -run.estimated_seconds))
        records: dict[str, RunRecord] = {}
        locks: dict[str, BaseFileLock] = {}

        def finish(run: PlannedRun, record: RunRecord) -> None:
            records[run.id] = record
            locks.pop(run.id).release()
            display.finish(run, record)

        def claim(wait_seconds: float) -> Iterator[Call]:
            """Go once through the waiting runs, leaving those that another command is doing."""
            for _ in range(len(waiting)):
                run = waiting.popleft()
                lock = self.store.lock(run.id)
                try:
                    lock.acquire(timeout=wait_seconds)
                except Timeout:
                    waiting.append(run)
                    continue
                locks[run.id] = lock
                if mistake := self._mistakes.get(run.network_key):
                    finish(run, store_failure(run, mistake, self.store))
                elif job := remaining_job(run, self.store):
                    display.start(run)
                    yield self._call(run.id, "perform_run", run, job, threads)
                elif record := self.store.get(RunRecord, run.id):
                    finish(run, record)

        @self._cleanup.callback
        def release_unfinished() -> None:
            for lock in locks.values():
                lock.release()

        with ProgressDisplay(runs, self.console) as display:
            wait_seconds = 0.0
            while waiting:
                calls = claim(wait_seconds)
                for call, result in dispatch(self._executor, calls, slots, display.advance, display.keep_log):
                    keep = store_failure if isinstance(result, Failure) else store_outcome
                    finish(by_id[call.key], keep(by_id[call.key], result, self.store))
                wait_seconds = 0.5
        return records

    def _measure_costs(self, runs: Sequence[PlannedRun]) -> None:
        """Now that nothing is training. If one of a protocol's models lacks a cost, all are timed together.

        On a cluster, a cost from any hardware will do.
        """
        hardware = None if self.options["ray"] else hardware_name(self.device)
        costs = self.store.read_all(CostRecord, damaged=[])
        known = {cost.cost_key for cost in costs if hardware in (None, cost.hardware)}
        for alike in map_reduce(runs, lambda run: run.prepared).values():
            networks = {run.cost_key: run for run in alike}
            if networks.keys() <= known:
                continue
            first, *others = (self._call(key, "measure_cost", run, run.job) for key, run in networks.items())
            call = dataclasses.replace(first, others=tuple(other.job for other in others))
            [(_, results)] = dispatch(self._executor, [call], slots=1)
            for index, (key, run) in enumerate(networks.items()):
                spec, result = (
                    run.job.spec,
                    results.message if isinstance(results, Failure) else results[index],
                )
                if isinstance(result, str):
                    self.console.print(f"The cost of {spec.model} could not be measured: {result}")
                else:
                    options = split_options(run.entry, spec.options)[0]
                    self.store.put_cost(key, model=spec.model, options=options, **result)
            known |= networks.keys()
