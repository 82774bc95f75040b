"""Networks, rules and scikit-learn estimators behind one interface."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor

from bearingbench.dsp import familiarity
from bearingbench.methods.batch import Batch
from bearingbench.methods.plain import has_own_loss, has_own_optimizer
from bearingbench.nn.linear import fuse_linear_layers
from bearingbench.protocols.corpus import Corpus
from bearingbench.records.schema import TrainingLog
from bearingbench.training import contract
from bearingbench.training.batches import scored_at_once
from bearingbench.training.fit import fit_estimator, fit_network, fit_rule
from bearingbench.training.job import Job, ReportProgress
from bearingbench.training.method import fresh_method, require_working_method
from bearingbench.training.predict import estimator_probabilities, logits_of, with_winners
from bearingbench.training.weights import save_weights
from bearingbench.zoo.build import Facts, kind_of, needs_of
from bearingbench.zoo.catalog import BUILT_IN

LATENCY_FIT_WINDOWS = 5000


class Learner(ABC):
    """A job's freshly built model."""

    device = "cpu"

    def __init__(self, model: Any, job: Job, corpus: Corpus) -> None:
        self.model, self.job, self.corpus = model, job, corpus

    @abstractmethod
    def check(self) -> None:
        """Refuse it if it breaks the contract of docs/own-model.md."""

    @abstractmethod
    def fit(self, report: ReportProgress) -> TrainingLog: ...

    @abstractmethod
    def probabilities(self, windows: Tensor, facts: Facts) -> np.ndarray:
        """As (windows, classes) in float64. A row's highest is the model's answer."""

    def weights(self) -> bytes | None:
        return None

    def adapted(self, test_batches: Iterable[Batch]) -> "Learner":
        """The learner that scores these windows. It must not read their labels."""
        return self

    def timed_model(self) -> Any:
        """The model in the state in which its cost is measured."""
        return self.model


class Network(Learner):
    def __init__(self, model: Any, job: Job, corpus: Corpus) -> None:
        super().__init__(model.to(job.device), job, corpus)
        self.device = job.device
        # A plug-in's own loss or optimiser may pick layers by their exact type.
        is_built_in = any(entry.name == job.spec.model for entry in BUILT_IN)
        if is_built_in or not (has_own_loss(model) or has_own_optimizer(model)):
            fuse_linear_layers(model)

    def check(self) -> None:
        contract.check_module(self.model, self.job, lambda: contract.require_learning(self.model, self.job))
        if self.job.method.code_version:
            require_working_method(self.model, self.job, self.corpus)

    def fit(self, report: ReportProgress) -> TrainingLog:
        return fit_network(self.model, self.job, self.corpus, report)

    def probabilities(self, windows: Tensor, facts: Facts) -> np.ndarray:
        logits = logits_of(self.model, windows, self.device, facts)
        return with_winners(logits.double().softmax(1).numpy(), logits.argmax(1).numpy())

    def weights(self) -> bytes:
        """With what the training recordings sound like, unless facts let the model judge any machine."""
        spec, fold, noise = self.job.spec, self.job.fold, self.job.spec.setting.train_noise
        if spec.trial or needs_of(self.model):
            return save_weights(self.model)
        lowest = noise.snr_range[0] if noise.regime == "mixed" else spec.train_snr
        known = familiarity.learn(
            self.corpus.samples, fold.train, fold.validation, noise.kind, np.inf if lowest is None else lowest
        )
        return save_weights(self.model, known)

    def adapted(self, test_batches: Iterable[Batch]) -> Learner:
        method = fresh_method(self.job)  # as it would be for stored weights
        if not method.adapts(self.model):
            return self
        size = scored_at_once(self.job.shape.in_channels * self.job.shape.window, self.device)
        model = copy.deepcopy(self.model).eval()
        batches = (
            batch for chunk in test_batches for batch in chunk.unlabelled().to(self.device).split(size)
        )
        method.adapt(model, (batch for batch in batches if len(batch.windows) > 1))
        return type(self)(model, self.job, self.corpus)


class Rule(Network):
    """It sets its buffers from some training batches, and those are its weights."""

    def check(self) -> None:
        job = contract.without_validation(self.job)
        contract.check_module(self.model, job, lambda: fit_rule(self.model, job, self.corpus, most_batches=2))

    def fit(self, report: ReportProgress) -> TrainingLog:
        return fit_rule(self.model, self.job, self.corpus)


class Estimator(Learner):
    def check(self) -> None:
        contract.check_estimator(self.model, self.job, self.corpus)

    def fit(self, report: ReportProgress) -> TrainingLog:
        return fit_estimator(self.model, self.job, self.corpus)

    def probabilities(self, windows: Tensor, facts: Facts) -> np.ndarray:
        return estimator_probabilities(self.model, windows.flatten(1).numpy(), self.job.shape.num_classes)

    def timed_model(self) -> Any:
        """It keeps no weights, so it is fitted again."""
        fit_estimator(self.model, contract.without_validation(self.job), self.corpus, LATENCY_FIT_WINDOWS)
        return self.model


def learner_of(model: Any, job: Job, corpus: Corpus) -> Learner:
    learners: dict[str, type[Learner]] = {"network": Network, "rule": Rule, "estimator": Estimator}
    return learners[kind_of(model)](model, job, corpus)
