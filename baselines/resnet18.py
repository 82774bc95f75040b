"""ResNet18 (He et al. 2016) from timm, on an image of the window."""

import timm
from torch import nn

from bearingbench.baselines.images import ImageNetwork


def resnet18(
    num_classes: int, window: int = 1024, in_channels: int = 1, image: str = "spectrogram"
) -> nn.Module:
    return ImageNetwork(
        timm.create_model("resnet18", num_classes=num_classes, in_chans=in_channels), window, image
    )
