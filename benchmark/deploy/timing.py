"""Time models together in PyTorch and in ONNX Runtime: those that a user names, or those of stored runs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from more_itertools import map_reduce

from bearingbench.base.errors import UserError
from bearingbench.base.hardware import hardware_name
from bearingbench.cost.profile import Cost, Subject, profile_together, subject_of
from bearingbench.deploy.classifiers import INPUT, onnx_session
from bearingbench.protocols.loading.load import load_corpus
from bearingbench.protocols.loading.sharing import located
from bearingbench.protocols.splits.folds import make_folds
from bearingbench.records.schema import RunRecord
from bearingbench.records.store import Store
from bearingbench.training.job import Job
from bearingbench.training.learners import learner_of
from bearingbench.training.noises import find_noises
from bearingbench.training.weights import rebuild, shape_of
from bearingbench.zoo.build import example_inputs, kind_of
from bearingbench.zoo.flags import flags_restored, set_flags
from bearingbench.zoo.options import split_options
from bearingbench.zoo.registry import model_entry


def has_onnx() -> bool:
    return all(map(find_spec, ("onnx", "onnxruntime", "onnxscript")))


def _as_timed(run: RunRecord, folder: Path, data_dir: Path | None) -> Any:
    """The run's model as `run` times it. Only an estimator needs the recordings, to be fitted again."""
    packed, model = rebuild(run, folder)
    if kind_of(model) != "estimator":
        return model
    setting, shape = run.spec.setting, shape_of(run)
    protocol = located(run.protocol, setting.fingerprint, data_dir)
    corpus = load_corpus(protocol, data_dir, bool(run.data.missing))
    fold = make_folds(corpus, protocol.at_rate(corpus.sample_rate))[run.spec.fold]
    if corpus.fingerprint != setting.fingerprint:
        raise UserError("The recordings at hand are not those of its run. Name their folder with --data.")
    noises = find_noises([setting.train_noise.kind], corpus.sample_rate, model.input_shape, data_dir)
    job = Job(run.spec, packed, shape, fold, noise_levels=())
    return learner_of(model, job, replace(corpus, noises=noises)).timed_model()


@dataclass
class Timer:
    device: torch.device
    threads: int
    onnx: bool
    notes: list[str] = field(default_factory=list)  # on what was left out

    def _subject(self, name: str, model: Any) -> Subject:
        subject = subject_of(model, device=self.device)
        if not self.onnx or kind_of(model) == "estimator":
            return subject
        from bearingbench.deploy.export import first_cause, to_onnx

        windows, facts = example_inputs(model, 1)
        inputs = {key: values.numpy() for key, values in {INPUT: windows, **facts}.items()}
        try:
            session = onnx_session(to_onnx(model, model.input_shape, {}), self.threads)
            session.run(None, inputs)
        except Exception as error:  # a plug-in can fail in any way
            self.notes.append(f"{name} does not export to ONNX: {first_cause(error)}.")
            return subject
        return replace(
            subject, onnx_call=lambda: session.run(None, inputs), held_bytes=2 * subject.held_bytes
        )

    def costs(
        self, builders: Mapping[str, Callable[[], Any]], required: Collection[str] = ()
    ) -> dict[str, Cost]:
        """By name. A model that is refused gets a note instead, unless it is `required`."""

        def subjects() -> Iterator[tuple[str, Subject]]:
            for name, build in builders.items():
                try:
                    yield name, self._subject(name, build())
                except UserError as error:
                    if name in required:
                        raise
                    self.notes.append(f"{name} is left out. {error}")

        with flags_restored():
            set_flags(self.threads)
            return profile_together(subjects())

    def renew(
        self, runs: Iterable[RunRecord], store: Store, data_dir: Path | None
    ) -> Iterator[tuple[RunRecord, dict[str, Cost]]]:
        """Store new costs of the runs' models, in a pass for each shape of input, as in a table.

        Yields a run of each shape, with the costs by name.
        """
        where = {"hardware": hardware_name(self.device.type), "threads": self.threads}
        by_key = {run.cost_key: run for run in sorted(runs, key=lambda run: run.created) if run.evaluations}
        for alike in map_reduce(by_key.values(), lambda run: shape_of(run)[:4]).values():
            named = dict(sorted((f"{run.spec.model} ({run.id[:8]})", run) for run in alike))
            builders = {name: partial(_as_timed, run, store.folder, data_dir) for name, run in named.items()}
            costs = self.costs(builders)
            for name, cost in costs.items():
                spec = named[name].spec
                options = split_options(model_entry(spec.model), spec.options)[0]
                store.put_cost(
                    named[name].cost_key, model=spec.model, options=options, **where | asdict(cost)
                )
            yield alike[0], costs
