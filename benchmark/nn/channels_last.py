"""Run 1-D convolutional layers with their channels last in memory, which is faster on a CPU."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def is_ordinary(layer: nn.Module) -> bool:
    """Whether `run_channels_last` knows it. Any other layer would take the whole batch for one signal."""
    if type(layer) is nn.Conv1d:
        is_padded_by_count = layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
        return is_padded_by_count and layer.dilation == (1,) and layer.groups == 1
    if type(layer) is nn.MaxPool1d:
        return (layer.padding, layer.dilation, layer.ceil_mode) == (0, 1, False)
    return type(layer) in (nn.BatchNorm1d, nn.ReLU)


def run_channels_last(layers: Iterable[Any], signals: Tensor) -> Tensor:
    """What `layers` make of (batch, channels, length), if they are all ordinary.

    Only the 2-D operators have such kernels, so the batch goes through as one image with a row a signal.
    A small lone image is also convolved by a plain matrix product, which spares oneDNN's set-up.
    """
    image = signals.mT.contiguous()[None].permute(0, 3, 1, 2)
    for layer in layers:
        if isinstance(layer, nn.Conv1d):
            image = _convolve(layer, image)
        elif isinstance(layer, nn.BatchNorm1d):
            image = _batch_norm(layer, image)
        elif isinstance(layer, nn.MaxPool1d):
            image = _pool(layer, image)
        else:
            image = layer(image)
    return image.squeeze(0).transpose(0, 1)


def _convolve(layer: Any, image: Tensor) -> Tensor:
    (kernel,), (stride,), (padding,) = layer.kernel_size, layer.stride, layer.padding
    if layer.in_channels > 1:
        return torch.conv2d(image, layer.weight.unsqueeze(2), layer.bias, (1, stride), (0, padding))
    patches = F.pad(image.squeeze(1), (padding, padding)).unfold(2, kernel, stride).contiguous()
    return F.linear(patches, layer.weight.squeeze(1), layer.bias).permute(0, 3, 1, 2)


def _pool(layer: Any, image: Tensor) -> Tensor:
    return torch.max_pool2d(image, (1, layer.kernel_size), (1, layer.stride))


def _batch_norm(layer: Any, image: Tensor) -> Tensor:
    momentum = layer.momentum or 0.0
    if layer.training:
        seen = layer.num_batches_tracked.add_(1)
        momentum = 1 / seen.item() if layer.momentum is None else momentum
    statistics = layer.running_mean, layer.running_var
    return F.batch_norm(image, *statistics, layer.weight, layer.bias, layer.training, momentum, layer.eps)
