"""Convolutions and linear layers on the kernels of `products`. Weights and their gradients stay float32."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from bearingbench.nn.fusion import channels_last, layout_of, plain_gradients
from bearingbench.nn.products import AS_GIVEN, LEFT_TRANSPOSED, RIGHT_TRANSPOSED, multiply
from bearingbench.nn.terms import Terms
from bearingbench.nn.untracked import applied


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, terms: Terms, plain: Any) -> Tensor:
        ctx.save_for_backward(x, weight, bias)
        groups, shape = x.shape[1] // weight.shape[1], (x.shape[0], weight.shape[0], *terms.size)
        ctx.settings = terms, groups, plain
        y = torch.empty(shape[: x.ndim], dtype=x.dtype, device="cpu", memory_format=layout_of(x))
        return multiply(x, weight, y, terms.by_output, RIGHT_TRANSPOSED, groups, bias)

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias), (terms, groups, plain), wanted = (
            ctx.saved_tensors,
            ctx.settings,
            ctx.needs_input_grad,
        )
        if torch.is_grad_enabled():
            return *plain_gradients(plain, (x, weight, bias), d_y), None, None
        d_x = d_weight = d_bias = None
        x, weight, d_y = channels_last(x), channels_last(weight), channels_last(d_y)
        if wanted[0]:
            d_x = multiply(d_y, weight, torch.empty_like(x), terms.by_input, AS_GIVEN, groups)
        if wanted[1]:
            d_weight = multiply(d_y, x, torch.empty_like(weight), terms.by_tap, LEFT_TRANSPOSED, groups)
        if wanted[2]:
            d_bias = d_y.sum([0, *range(2, d_y.ndim)])
        return d_x, d_weight, d_bias, None, None


_apply = applied(_Convolution)


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, terms: Terms, plain: Callable[..., Tensor]
) -> Tensor:
    """In x's precision. `plain` does the same to the three tensors. A linear layer has one pixel."""
    return _apply(
        channels_last(x), channels_last(weight), bias if bias is None else bias.contiguous(), terms, plain
    )
