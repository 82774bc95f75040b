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


class CpuOptimizer:
    """As much of torch.optim's interface as a step needs. A weight without a gradient is left alone."""

    def __init__(self, groups: list[dict[str, Any]], recipe: Recipe) -> None:
        self.param_groups, self.recipe = groups, recipe
        self.steps: dict[int, int] = defaultdict(int)  # these three by a weight's id
        self.means: dict[int, Tensor] = {}
        self.squares: dict[int, Tensor] = {}

    def zero_grad(self) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        update = self._sgd if self.recipe.optimizer == "sgd" else self._adamw
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    self.steps[id(weight)] += 1
                    alike[self.steps[id(weight)]].append(weight)
            for step, weights in alike.items():
                update(weights, step, lr=group["lr"], weight_decay=group["weight_decay"], maximize=False)

    def _adamw(self, weights: list[Any], step: int, **settings: Any) -> None:
        state = _state(self.means, weights, step), _state(self.squares, weights, step), []
        steps = [torch.tensor(step, dtype=torch.float32)] * len(weights)
        settings.update(beta1=BETAS[0], beta2=BETAS[1], eps=EPSILON, amsgrad=False)
        torch._fused_adamw_(weights, [weight.grad for weight in weights], *state, steps, **settings)

    def _sgd(self, weights: list[Any], step: int, **settings: Any) -> None:
        means = _state(self.means, weights, step) if self.recipe.momentum else []
        settings.update(momentum=self.recipe.momentum, dampening=0, nesterov=False, is_first_step=False)
        torch._fused_sgd_(weights, [weight.grad for weight in weights], means, **settings)


def _state(kept: dict[int, Tensor], weights: list[Tensor], step: int) -> list[Tensor]:
    if step == 1:
        kept.update({id(weight): torch.zeros_like(weight) for weight in weights})
    return [kept[id(weight)] for weight in weights]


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
