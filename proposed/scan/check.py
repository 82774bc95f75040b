"""Compare a back end with the plain loop."""

from collections.abc import Callable

import torch
from torch import Tensor

from bearingbench.proposed.scan import plain

TOLERANCE = 1e-4


def random_inputs(batch: int, length: int, channels: int, state: int, gated: bool = False) -> list[Tensor]:
    """u, delta, A, B, C, D and, if gated, a gate. They come from a generator of their own."""
    generator = torch.Generator().manual_seed(0)
    wide, narrow = (batch, length, channels), (batch, length, state)
    shapes = [wide, wide, (channels, state), narrow, narrow, (channels,), wide][: 6 + gated]
    inputs = [torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu") for shape in shapes]
    inputs[1] = inputs[1] - 2 if gated else (inputs[1] - 2).exp()
    inputs[2] = -inputs[2].exp()
    return inputs


def outcome(scan: Callable[..., Tensor], inputs: list[Tensor]) -> list[Tensor]:
    """A back end's output, and its gradient with respect to each input."""
    leaves = [x.detach().requires_grad_() for x in inputs]
    y = scan(*leaves, *[None] * (7 - len(leaves)))
    d_y = torch.randn(y.shape, generator=torch.Generator().manual_seed(1), device="cpu").to(y)
    return [y.detach(), *torch.autograd.grad(y, leaves, d_y)]


def relative_error(scan: Callable[..., Tensor], inputs: list[Tensor]) -> float:
    """The largest error in the output or a gradient, as a fraction of that tensor's largest value."""
    expected = outcome(plain.scan, [x.cpu().double() for x in inputs])
    errors = [
        (found.cpu() - wanted).abs().max() / wanted.abs().max().clamp_min(1e-30)
        for found, wanted in zip(outcome(scan, inputs), expected, strict=True)
    ]
    return float(torch.stack(errors).max())
