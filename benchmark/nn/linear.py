"""A linear layer for any network, plug-ins included, that gives PyTorch's results sooner on a CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn import fusion

FEWEST_PRODUCTS = 2**22  # a smaller layer would spend its gain on the call


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    is_large = type(x) is Tensor and not fusion.plain and x.numel() * len(weight) >= FEWEST_PRODUCTS
    if not (is_large and x.layout is torch.strided and not x.is_nested and x.shape[-1:] == weight.shape[1:]):
        return F.linear(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1])
    is_usual = bias is None or (bias.shape, bias.dtype) == (weight.shape[:1], weight.dtype)
    if not (is_usual and (dtype := fusion.product_dtype(rows, weight))):
        return F.linear(x, weight, bias)
    from bearingbench.nn.convolution import convolve
    from bearingbench.nn.terms import ONE_PIXEL

    return convolve(rows.to(dtype), weight, bias, ONE_PIXEL, F.linear).view(*x.shape[:-1], -1)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Of two matrices. Only scoring, in float32, goes to the kernel."""
    is_large = left.numel() * right.shape[1] >= FEWEST_PRODUCTS and left.shape[1] == right.shape[0]
    if torch.is_grad_enabled() or not is_large or fusion.product_dtype(left, right) is not torch.float32:
        return left @ right
    from bearingbench.nn.products import AS_GIVEN, multiply
    from bearingbench.nn.terms import ONE_PIXEL

    out = left.new_empty(len(left), right.shape[1])
    return multiply(left.contiguous(), right.contiguous(), out, ONE_PIXEL.by_input, AS_GIVEN, 1)


def fuse_linear_layers(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = Linear
