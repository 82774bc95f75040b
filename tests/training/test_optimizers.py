"""The CPU's optimisers against torch.optim."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn

from bearingbench.baselines.blocks import ResidualBlock, conv_norm_relu
from bearingbench.methods.batch import Batch
from bearingbench.methods.plain import Method
from bearingbench.nn import fusion
from bearingbench.protocols.schema import Recipe
from bearingbench.training.optimizers import CpuOptimizer, make_optimizer
from bearingbench.training.step import Stepper


@pytest.mark.parametrize(("kind", "momentum"), [("adamw", 0), ("sgd", 0), ("sgd", 0.9)])
def test_updates_are_torchs_with_changing_rates_and_weights_that_miss_steps(kind, momentum):
    torch.manual_seed(0)
    model = nn.ModuleList(
        [nn.Conv2d(3, 5, 3).to(memory_format=torch.channels_last), nn.Linear(7, 3).double()]
    )
    twin = copy.deepcopy(model)
    model[0].bias._no_weight_decay = True
    ours = make_optimizer(model, Recipe(optimizer=kind, momentum=momentum, weight_decay=0.3), 0.1)
    groups = [
        {"params": [twin[0].weight, *twin[1].parameters()], "weight_decay": 0.3},
        {"params": [twin[0].bias], "weight_decay": 0},
    ]
    theirs = torch.optim.SGD(groups, 0.1, momentum) if kind == "sgd" else torch.optim.AdamW(groups, 0.1)
    assert isinstance(ours, CpuOptimizer)
    for step in range(12):
        for layers, optimizer in (model, ours), (twin, theirs):
            optimizer.zero_grad()
            weights = list(layers.parameters())
            sum((weight * step).sin().sum() for weight in weights[: 1 + step % 4]).backward()
            optimizer.step()
            for group in optimizer.param_groups:
                group["lr"] *= 0.9
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-4, atol=1e-5)


LAYOUTS = {
    "contiguous": lambda values: values.clone(),
    "transposed": lambda values: values.mT.contiguous().mT,
    "sliced": lambda values: values.repeat_interleave(2, -1)[..., ::2],
    "expanded": lambda values: values[:1].clone().expand_as(values),
    "sparse": lambda values: values.to_sparse(),
}


@pytest.mark.parametrize("kind", ["adamw", "sgd"])
@pytest.mark.parametrize("weight_layout", ["contiguous", "transposed", "sliced"])
def test_updates_are_torchs_however_weights_and_gradients_lie_in_memory(kind, weight_layout):
    values = torch.randn(3, 5, 7, generator=torch.Generator().manual_seed(0))
    weight, twin = nn.Parameter(LAYOUTS[weight_layout](values)), nn.Parameter(values.clone())
    recipe = Recipe(optimizer=kind, momentum=0.9 * (kind == "sgd"), weight_decay=0.01)
    ours = make_optimizer(nn.ParameterList([weight, weight]), recipe, 0.1)
    theirs = torch.optim.SGD([twin], 0.1, 0.9, 0, 0.01) if kind == "sgd" else torch.optim.AdamW([twin], 0.1)
    for step, lay_out in enumerate(LAYOUTS.values()):
        weight.grad = lay_out((values + step).sin())
        twin.grad = weight.grad.to_dense().contiguous()
        ours.step()
        theirs.step()
        torch.testing.assert_close(weight, twin)


def test_complex_weights_train():
    model = nn.Linear(2, 2, dtype=torch.complex64)
    before, optimizer = model.weight.clone(), make_optimizer(model, Recipe(), 0.1)
    model.weight.abs().sum().backward()
    optimizer.step()
    assert (model.weight != before).all()


def test_a_step_of_a_small_network_imports_no_compiler():
    script = """
import sys, torch
from bearingbench.methods.batch import Batch
from bearingbench.methods.plain import Method
from bearingbench.protocols.schema import Recipe
from bearingbench.training.step import Stepper
stepper = Stepper(torch.nn.Linear(4, 2), Method(), Recipe(), 0.1, "cpu", False)
stepper.step(Batch(torch.ones(2, 4), torch.arange(2), {}), 1.0)
print({"torch._dynamo", "numba"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_training_with_weights_laid_out_for_the_kernels_is_plain_training():
    torch.manual_seed(0)
    layers = conv_norm_relu(4, 8, 3), ResidualBlock(8, 8), ResidualBlock(8, 12, 2), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(60, 3))
    twin, batch = copy.deepcopy(model), Batch(torch.randn(9, 4, 1, 10), torch.arange(9) % 3, {})
    stepper = Stepper(model, Method(), Recipe(), 0.01, "cpu", bf16=False)
    optimizer = torch.optim.AdamW(twin.parameters(), 0.01)
    for _ in range(3):
        stepper.step(batch, 1.0)
        optimizer.zero_grad()
        with fusion.switched_off():
            nn.functional.cross_entropy(twin(batch.windows), batch.labels).backward()
        optimizer.step()
    assert not model[0][0].weight.is_contiguous()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=1e-4)
