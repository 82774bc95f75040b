"""A recipe's optimiser.

On a CPU it calls the kernels of torch.optim's fused AdamW and SGD directly. torch.optim's classes import
torch's compiler, which takes seconds, and spend longer in Python than a small network's update takes.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from bearingbench.methods.plain import own_optimizer
from bearingbench.protocols.schema import Recipe

BETAS, EPSILON = (0.9, 0.999), 1e-8  # AdamW's, as in torch.optim


class _State:
    """The kernels ignore strides, so they get every tensor contiguous, in the weight's order of axes."""

    def __init__(self, weight: Tensor) -> None:
        self.axes = [] if weight.is_contiguous() else sorted(range(weight.ndim), key=weight.stride)[::-1]
        shape = self.ordered(weight).shape
        self.steps, self.mean, self.square = 0, weight.new_zeros(shape), weight.new_zeros(shape)

    def ordered(self, values: Tensor) -> Tensor:
        return values.permute(self.axes) if self.axes else values


class CpuOptimizer:
    """As much of torch.optim's interface as a step needs. A weight without a gradient is left alone."""

    def __init__(self, groups: list[dict[str, Any]], recipe: Recipe) -> None:
        self.param_groups, self.recipe = groups, recipe
        self.states: dict[int, _State] = {}  # by a weight's id

    def zero_grad(self) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        update = self._sgd if self.recipe.optimizer == "sgd" else self._adamw
        for group in self.param_groups:
            alike, copies = defaultdict(list), []
            for weight in group["params"]:
                if (gradient := weight.grad) is not None:
                    state = self.states.get(id(weight)) or self.states.setdefault(id(weight), _State(weight))
                    state.steps += 1
                    weight = state.ordered(weight)
                    if (dense := weight.contiguous()) is not weight:  # it is a slice, with gaps
                        copies.append((weight, dense))
                    gradient = state.ordered(gradient.to_dense() if gradient.is_sparse else gradient)
                    alike[state.steps].append((dense, gradient.contiguous(), state.mean, state.square))
            for step, rows in alike.items():
                settings = {"lr": group["lr"], "weight_decay": group["weight_decay"], "maximize": False}
                update(step, *zip(*rows, strict=True), **settings)
            for weight, dense in copies:
                weight.copy_(dense)

    def _adamw(self, step: int, *tensors: Any, **settings: Any) -> None:
        steps = [torch.tensor(step, dtype=torch.float32)] * len(tensors[0])
        settings.update(beta1=BETAS[0], beta2=BETAS[1], eps=EPSILON, amsgrad=False)
        weights, gradients, means, squares = tensors
        torch._fused_adamw_(weights, gradients, means, squares, [], steps, **settings)

    def _sgd(self, step: int, weights: Any, gradients: Any, means: Any, _: Any, **settings: Any) -> None:
        settings.update(momentum=self.recipe.momentum, dampening=0, nesterov=False, is_first_step=False)
        torch._fused_sgd_(weights, gradients, means if self.recipe.momentum else [], **settings)


def make_optimizer(
    model: nn.Module, recipe: Recipe, learning_rate: float
) -> torch.optim.Optimizer | CpuOptimizer:
    if own := own_optimizer(model, learning_rate):
        return own
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    decayed = [weight for weight in trained if not hasattr(weight, "_no_weight_decay")]
    spared = [weight for weight in trained if hasattr(weight, "_no_weight_decay")]
    groups = [
        {"params": weights, "lr": learning_rate, "weight_decay": decay}
        for weights, decay in ((decayed, recipe.weight_decay), (spared, 0.0))
        if weights
    ]
    fused = all(weight.is_floating_point() for weight in trained)
    if fused and all(weight.is_cpu for weight in trained):
        return CpuOptimizer(groups, recipe)
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=recipe.momentum, fused=fused)
    return torch.optim.AdamW(groups, fused=fused)
