"""ResNeSt, a ResNet with split attention (Zhang et al. 2022), from timm, on an image of the window."""

import timm
from torch import nn

from bearingbench.baselines.images import ImageNetwork


def resnest(
    num_classes: int,
    window: int = 1024,
    in_channels: int = 1,
    image: str = "spectrogram",
    variant: str = "resnest50d",
) -> nn.Module:
    return ImageNetwork(
        timm.create_model(variant, num_classes=num_classes, in_chans=in_channels), window, image
    )
