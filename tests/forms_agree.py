"""Compare a module's fused form with its plain form."""

import copy
from contextlib import nullcontext

import torch

from bearingbench.proposed.forms import plain_forms


def outcome(module, x, context=nullcontext):
    """The output, every gradient and every buffer, by name, after one pass through a copy of the module."""
    module, x = copy.deepcopy(module), x.detach().clone().requires_grad_()
    with context():
        y = module(x)
    y.backward(torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(y))
    gradients = {name: parameter.grad for name, parameter in module.named_parameters()}
    return {"output": y.detach(), "input": x.grad, **gradients, **dict(module.named_buffers())}


def assert_forms_agree(module, x, tolerance=1e-4, context=nullcontext):
    """The reference is the plain form in float64 on a CPU. Errors are relative to each tensor's norm."""
    expected = outcome(copy.deepcopy(module).cpu().double(), x.cpu().double(), plain_forms)
    for name, found in outcome(module, x, context).items():
        wanted = expected[name].double()
        assert found.shape == wanted.shape, name
        error = (found.cpu().double() - wanted).norm()
        assert error <= tolerance * wanted.norm() + 1e-6, f"{name}: {error:.2e} of {wanted.norm():.2e}"
