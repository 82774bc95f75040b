"""Plain training, which every other method starts from. It calls the hooks that a model may have."""

from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bearingbench.methods.batch import Batch
from bearingbench.zoo.build import facts_named_by, needs_of

_needs: WeakKeyDictionary[nn.Module, tuple[str, ...]] = WeakKeyDictionary()  # a signature is slow to read


def has_own_loss(model: Any) -> bool:
    return hasattr(model, "training_loss")


def has_own_optimizer(model: Any) -> bool:
    return hasattr(model, "configure_optimizer")


def adapts_itself(model: Any) -> bool:
    return bool(getattr(model, "sees_test_inputs", False))


def is_capturable(model: Any) -> bool:
    """Whether a CUDA graph can replay its step."""
    return getattr(model, "capturable", True) and not has_own_optimizer(model)


def own_optimizer(model: Any, learning_rate: float) -> torch.optim.Optimizer | None:
    return model.configure_optimizer(learning_rate) if has_own_optimizer(model) else None


def model_loss(model: Any, batch: Batch, logits: Tensor | None = None) -> Tensor:
    """The model's own loss, or else the cross-entropy of its logits, which the caller may have already."""
    if has_own_loss(model):
        facts = {name: batch.facts[name] for name in facts_named_by(model.training_loss)}
        return model.training_loss(batch.windows, batch.labels, **facts)
    return F.cross_entropy(Method.logits(model, batch) if logits is None else logits, batch.labels)


class Method(nn.Module):
    """Override `augment`, `loss` or `adapt`. A method's own layers are trained, and then thrown away."""

    needs_domains = False  # batch.facts["domain"] then numbers each window's condition or machine
    trains_on_test = False  # `test_batches` then gives test windows, which are one more domain

    # The harness sets these before `prepare`.
    random: np.random.Generator  # a stream of the method's own
    domains: int  # how many there are
    test_batches: Iterator[Batch]  # endless, shuffled, unlabelled, and under the training noise
    progress = 0.0  # the share of the steps that are done

    def why_unfit(self, model: nn.Module) -> str | None:
        """Why it cannot train this network, or would change nothing."""
        return None

    def prepare(self, model: nn.Module, example: Batch) -> None:
        """Make any layers whose size depends on the model. It must leave the model as it is."""

    def augment(self, batch: Batch) -> Batch:
        return batch

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        return model_loss(model, batch)

    def adapt(self, model: Any, batches: Iterable[Batch]) -> None:
        """Fit a copy of the trained model to the shuffled, unlabelled test windows of one noise level."""
        needs = needs_of(model)
        model.adapt((windows, *map(facts.get, needs)) if needs else windows for windows, _, facts in batches)

    @staticmethod
    def logits(model: nn.Module, batch: Batch) -> Tensor:
        """The model's output, given the facts that it asks for."""
        if model not in _needs:
            _needs[model] = needs_of(model)
        return model(batch.windows, **{name: batch.facts[name] for name in _needs[model]})

    @classmethod
    def overrides(cls, *hooks: str) -> bool:
        return any(getattr(cls, hook) is not getattr(Method, hook) for hook in hooks)

    def adapts(self, model: Any) -> bool:
        return self.overrides("adapt") or adapts_itself(model)

    def traits(self, model: Any) -> dict[str, bool]:
        """What tables mark: fields of `ModelFacts`."""
        return {
            "own_loss": has_own_loss(model),
            "own_optimizer": has_own_optimizer(model),
            "own_augmentation": bool(getattr(model, "own_augmentation", False)),
            "sees_test_inputs": self.trains_on_test or self.adapts(model),
        }
