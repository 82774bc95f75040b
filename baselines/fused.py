"""Drop-in layers that give PyTorch's results sooner on a CPU.

On other devices, and under `plain_forms()`, each is exactly the PyTorch layer that it extends.
"""

import math
from itertools import zip_longest

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearingbench.nn import fusion

FEWEST_CHANNELS = 4  # the library is quicker on a narrower convolution, such as a first layer
FEW_PIXELS = 4  # up to here, moving the weights into a convolution's layout costs more than using them


def is_fused(x: Tensor) -> bool:
    return x.device.type == "cpu" and not fusion.plain


class Conv2d(nn.Conv2d):
    """Works channels-last: a batch goes to our kernels, and the rest to the library's in their best form."""

    weight_layout = torch.channels_last

    def forward(self, x: Tensor) -> Tensor:
        if not is_fused(x):
            return super().forward(x)
        if (y := self._by_kernel(x)) is not None:
            return y
        if self.kernel_size == self.stride == (1, 1) and self.padding == (0, 0) and self.groups == 1:
            return F.linear(x.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)
        usual = self.kernel_size == (3, 3) and self.padding == self.dilation == (1, 1) and self.bias is None
        if usual and x.shape[2] * x.shape[3] <= FEW_PIXELS:
            return self._on_tiny_map(x)
        return super().forward(x.to(memory_format=torch.channels_last))

    def _by_kernel(self, x: Tensor) -> Tensor | None:
        if x.ndim != 4 or x.shape[1] != self.in_channels or self.padding_mode != "zeros":
            return None
        weight, groups = self.weight, self.groups
        is_wide = min(self.in_channels, self.out_channels) >= FEWEST_CHANNELS * groups
        is_depthwise = groups == self.in_channels == self.out_channels > 1 and self.bias is None
        fewest_rows = 1 if self.dilation[1] > 1 else fusion.FEWEST_ROWS  # the library is slow at dilations
        if is_wide and (dtype := fusion.product_dtype(x, weight, groups)):
            from bearingbench.nn.convolution import convolve
            from bearingbench.nn.terms import terms_of

            terms = terms_of(x.shape[2:], self.kernel_size, self.stride, self.padding, self.dilation)
            if all(terms.size):
                return convolve(x.to(dtype), weight, self.bias, terms, self._conv_forward)
        elif is_depthwise and (dtype := fusion.kernel_dtype(x, weight, fewest_rows)):
            from bearingbench.nn.depthwise import convolve_depthwise

            is_row = x.shape[2] == self.kernel_size[0] == 1 and not self.padding[0]
            stride, padding, dilation = self.stride[1], int(self.padding[1]), self.dilation[1]
            if is_row and x.shape[3] + 2 * padding > dilation * (self.kernel_size[1] - 1):
                return convolve_depthwise(x.to(dtype), weight, stride, padding, dilation)
        return None

    def _on_tiny_map(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        if height == width == 1:  # every other tap meets padding
            patches, weight = x, self.weight[..., 1, 1].contiguous()
        else:  # a product with zeros and ones gathers the patches far sooner than unfold does
            pixels = torch.eye(height * width, dtype=x.dtype).view(-1, 1, height, width)
            taps = F.unfold(pixels, 3, padding=1, stride=self.stride).permute(2, 0, 1)
            patches, weight = x.reshape(-1, height * width) @ taps, self.weight.flatten(1)
        patches = patches.reshape(-1, self.groups, weight.shape[1]).permute(1, 2, 0).contiguous()
        y = weight.unflatten(0, (self.groups, -1)) @ patches
        y = y.view(self.out_channels, math.ceil(height / self.stride[0]), -1, batch)
        return y.permute(3, 0, 1, 2).contiguous(memory_format=torch.channels_last)


class BatchNorm2d(nn.BatchNorm2d):
    """Then the sum with a shortcut, if it is given one, and then a ReLU, if `relu`."""

    relu = False

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        is_usual = self.affine and fusion.keeps_statistics(self) and fusion.suits_kernels(x, self.weight)
        is_alike = shortcut is None or (is_usual and (shortcut.shape, shortcut.dtype) == (x.shape, x.dtype))
        if is_usual and is_alike and x.ndim == 4 and x.shape[1] == self.num_features:
            from bearingbench.nn.norm_relu import norm_relu

            return norm_relu(self, x, shortcut)
        y = super().forward(x) if shortcut is None else super().forward(x) + shortcut
        return y.relu_() if self.relu else y


class BatchNormReLU(BatchNorm2d):
    relu = True


def fuse_batch_norms(network: nn.Module) -> None:
    """Give another library's network our batch norms. Each takes over a ReLU that is listed next."""
    for parent in list(network.modules()):
        layers = [(name, layer) for name, layer in parent.named_children() if type(layer) is not nn.Identity]
        for (_, layer), (name, following) in zip_longest(layers, layers[1:], fillvalue=("", None)):
            if type(layer) is nn.BatchNorm2d:
                layer.__class__ = BatchNormReLU if type(following) is nn.ReLU else BatchNorm2d
                if type(following) is nn.ReLU:
                    setattr(parent, name, nn.Identity())


class Dropout(nn.Dropout):
    """Takes 16 random bits an element, where PyTorch draws 64. That rounds `p` to the nearest 1/65,536."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and is_fused(x)):
            return super().forward(x)
        bits = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        kept = bits.view(torch.int16)[: x.numel()].ge_(round(self.p * 2**16) - 2**15)
        mask = kept.to(x.dtype).as_strided(x.shape, torch.empty_like(x).stride())  # laid out as x is
        return (x * mask).mul_(1 / (1 - self.p))
