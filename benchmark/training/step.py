"""One optimisation step: eager, or replayed as a CUDA graph."""

import math
from typing import Any

import torch
from torch import nn

from bearingbench.methods.batch import Batch
from bearingbench.methods.plain import Method, has_own_loss, has_own_optimizer
from bearingbench.protocols.schema import Recipe
from bearingbench.training.optimizers import make_optimizer

WARM_UP_SHARE = 0.3  # of a one-cycle schedule
EAGER_STEPS = 3  # before a graph is captured: they create the optimiser's state and compile kernels


def schedule_factor(schedule: str, progress: float) -> float:
    """The learning rate over its peak, `progress` of the way through a run."""

    def cosine(start: float, end: float, share: float) -> float:
        return end + (start - end) * (1 + math.cos(math.pi * share)) / 2

    if schedule == "constant":
        return 1.0
    if schedule == "cosine":
        return cosine(1, 0, progress)
    if progress < WARM_UP_SHARE:
        return cosine(1 / 25, 1, progress / WARM_UP_SHARE)
    return cosine(1, 0, (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))


def _lay_out_weights(model: nn.Module) -> None:
    """A layer with a `weight_layout` would otherwise copy its weights into that, and its gradients back."""
    for layer in model.modules():
        if layout := getattr(layer, "weight_layout", None):
            layer.to(memory_format=layout)


class Stepper:
    """Trains a model one batch at a time. Plain training never waits for the device."""

    def __init__(
        self, model: nn.Module, method: Method, recipe: Recipe, learning_rate: float, device: str, bf16: bool
    ) -> None:
        self.model, self.method, self.device, self.bf16 = model, method, device, bf16
        if device == "cpu" and not (
            has_own_loss(model) or has_own_optimizer(model) or method.overrides("loss")
        ):
            _lay_out_weights(model)  # others' code might expect contiguous ones
        # A method's layers get an optimiser of their own, since the model's may be of any kind.
        trained = [model, method] if any(weight.requires_grad for weight in method.parameters()) else [model]
        self.optimizers = [make_optimizer(module, recipe, learning_rate) for module in trained]
        self.groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        self.peak_rates = [group["lr"] for group in self.groups]
        self.loss_sum = torch.zeros((), device=device)

    def _update(self, batch: Batch) -> None:
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        batch = self.method.augment(batch)
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bf16, cache_enabled=False):
            loss = self.method.loss(self.model, batch)
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.step()
        self.loss_sum += loss.detach()

    def step(self, batch: Batch, rate_factor: float) -> None:
        for group, peak in zip(self.groups, self.peak_rates, strict=True):
            group["lr"] = peak * rate_factor
        self._update(batch)

    def take_loss_sum(self) -> float:
        """The sum of the losses since the last call."""
        total = self.loss_sum.item()
        self.loss_sum.zero_()
        return total


class GraphStepper(Stepper):
    """These models are bound by kernel launches on a GPU, and a graph launches a whole step at once."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        for group in self.groups:
            group.update(lr=torch.tensor(group["lr"], device=self.device), capturable=True)
        self.graph = torch.cuda.CUDAGraph()
        self.stream = torch.cuda.Stream()
        self.steps = 0

    def step(self, batch: Batch, rate_factor: float) -> None:
        for group, peak in zip(self.groups, self.peak_rates, strict=True):
            group["lr"].fill_(peak * rate_factor)
        if self.steps < EAGER_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self._update(batch)
            torch.cuda.current_stream().wait_stream(self.stream)
        else:
            if self.steps == EAGER_STEPS:
                self.batch = batch.to(self.device, copy=True)
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self._update(self.batch)
            self.batch.windows.copy_(batch.windows)
            self.batch.labels.copy_(batch.labels)
            for name, values in batch.facts.items():
                self.batch.facts[name].copy_(values)
            self.graph.replay()
        self.steps += 1
