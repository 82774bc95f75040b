"""Update or replace the statistics that a network's batch norms hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def batch_norms(model: nn.Module) -> list[_BatchNorm]:
    return [layer for layer in model.modules() if isinstance(layer, _BatchNorm) and layer.track_running_stats]


@contextmanager
def relearning_statistics(model: nn.Module) -> Iterator[None]:
    """They become the averages over the batches that the model meets in this block, with dropout off."""
    was_training, momenta = model.training, {layer: layer.momentum for layer in batch_norms(model)}
    model.eval()
    for layer in momenta:
        layer.reset_running_stats()
        layer.train().momentum = None
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        model.train(was_training)


@torch.no_grad()
def track(layer: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update a batch norm's statistics as it would itself, from the mean and biased variance of a batch."""
    layer.num_batches_tracked.add_(1)
    momentum = 1 / layer.num_batches_tracked if layer.momentum is None else layer.momentum
    layer.running_mean.lerp_(mean, momentum)
    layer.running_var.lerp_(variance * (count / (count - 1)), momentum)
