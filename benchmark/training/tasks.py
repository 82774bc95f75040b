"""The three things that a worker does: check a model, perform a run, and measure a cost."""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from bearingbench.base.errors import UserError
from bearingbench.base.hardware import hardware_name
from bearingbench.cost.profile import Subject, profile_together, subject_of
from bearingbench.proposed import scan
from bearingbench.protocols.corpus import Corpus
from bearingbench.records.schema import Environment
from bearingbench.records.store import now
from bearingbench.training.job import Job, Outcome, ReportProgress
from bearingbench.training.learners import Learner, learner_of
from bearingbench.training.method import fresh_method
from bearingbench.training.noises import unpacked
from bearingbench.training.score import evaluate
from bearingbench.training.weights import load_weights
from bearingbench.zoo.build import build, needs_in_training, training_options
from bearingbench.zoo.flags import flags_restored, seed_all, set_flags
from bearingbench.zoo.options import require_effect

LIBRARIES = ("torch", "numpy", "numba", "triton", "mamba_ssm", "timm", "sklearn")  # recorded where imported


@contextmanager
def _fresh_learner(job: Job, corpus: Corpus) -> Iterator[Learner]:
    """The job's model, under settings that owe nothing to what this process did before."""
    with flags_restored():
        entry = job.model.unpack()  # first, since importing a plug-in may set flags and draw random numbers
        job.method.unpack()
        for packed in job.noise_plugins:
            unpacked(packed)
        set_flags(job.threads)
        seed_all(job.weights_seed)
        scan.forget_backend()
        yield learner_of(build(entry, job.shape, job.spec.options), job, replace(corpus, noises=job.noises))


def check_model(job: Job, corpus: Corpus, report: ReportProgress) -> None:
    """Refuse a model that cannot be built, or that breaks the contract of docs/own-model.md."""
    with _fresh_learner(job, corpus) as learner:
        if needs_in_training(learner.model) != job.model.needs:
            raise UserError(
                f"{job.spec.model} asks for other operating facts than when it was planned. "
                "Its builder must work in the process that starts the runs, and always give the same model."
            )
        require_effect(job.model.unpack(), job.spec.options, training_options(learner.model))
        learner.check()


def _environment(device: str, job: Job) -> Environment:
    libraries = {"bearingbench": version("bearingbench"), "python": platform.python_version()}
    return Environment(
        hardware=hardware_name(device),
        device=device,
        threads=job.threads,
        scan_backend=scan.last_backend(),
        libraries=libraries
        | {name: str(sys.modules[name].__version__) for name in LIBRARIES if name in sys.modules},
    )


def perform_run(job: Job, corpus: Corpus, report: ReportProgress) -> Outcome:
    """Train, unless the job brings weights, and score under each of its noise levels."""
    started = now("milliseconds")
    with _fresh_learner(job, corpus) as learner:
        model, training, weights = learner.model, None, None
        if job.weights is None:
            training, weights = learner.fit(report), learner.weights()
        else:
            load_weights(model, job.weights)
        scores, probabilities = evaluate(learner)
        environment, traits = _environment(learner.device, job), fresh_method(job).traits(model)
        return Outcome(
            environment, traits, scores, training, weights, probabilities, started, now("milliseconds")
        )


def measure_cost(
    job: Job, corpus: Corpus, report: ReportProgress, *others: Job
) -> list[dict[str, Any] | str]:
    """For each job, the measured fields of a `CostRecord`, or why there are none. They are timed together."""
    faults: dict[int, str] = {}

    def subjects() -> Iterator[tuple[int, Subject]]:
        for index, own in enumerate((job, *others)):
            try:
                with _fresh_learner(own, corpus) as learner:
                    subject = subject_of(learner.timed_model(), own.shape.window, own.shape.in_channels)
            except Exception as error:  # one model's fault should not cost the others their figures
                faults[index] = f"{type(error).__name__}: {error}"
            else:
                yield index, subject

    with flags_restored():
        set_flags(job.threads)
        costs = profile_together(subjects())
    where = {"hardware": hardware_name(job.device), "threads": job.threads}
    return [faults.get(index) or asdict(costs[index]) | where for index in range(1 + len(others))]
