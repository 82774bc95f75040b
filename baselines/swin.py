"""Swin-T (Liu et al. 2021) from timm, on an image of the window."""

import timm
from torch import nn

from bearingbench.baselines.images import ImageNetwork, image_size


def swin(num_classes: int, window: int = 1024, in_channels: int = 1, image: str = "spectrogram") -> nn.Module:
    backbone = timm.create_model(
        "swin_tiny_patch4_window7_224",
        num_classes=num_classes,
        in_chans=in_channels,
        img_size=image_size(window),
    )
    return ImageNetwork(backbone, window, image)
