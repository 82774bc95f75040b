"""A linear layer for any network, plug-ins included, that gives PyTorch's results sooner on a CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn import fusion

FEWEST_PRODUCTS = 2**23  # a smaller layer would spend its gain on the call


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    is_large = type(x) is Tensor and not fusion.plain and x.numel() * len(weight) >= FEWEST_PRODUCTS
    if not (is_large and x.layout is torch.strided and not x.is_nested and x.shape[-1] == weight.shape[1]):
        return F.linear(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1])
    if not (dtype := fusion.product_dtype(rows, weight)):
        return F.linear(x, weight, bias)
    from bearingbench.nn.convolution import convolve
    from bearingbench.nn.terms import ONE_PIXEL

    return convolve(rows.to(dtype), weight, bias, ONE_PIXEL, F.linear).view(*x.shape[:-1], -1)


def fuse_linear_layers(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = Linear
