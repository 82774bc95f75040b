"""Swin-T (Liu et al. 2021) from timm, on an image of the window."""

import timm
from torch import nn

from bearingbench.baselines.images import ImageNetwork, image_size


def _standardised_rows(channels: int, rows: int) -> nn.Sequential:
    """Each row of each channel gets a mean of 0 and a variance of 1 over the training images."""
    norm = nn.BatchNorm1d(channels * rows, affine=False)
    return nn.Sequential(nn.Flatten(1, 2), norm, nn.Unflatten(1, (channels, rows)))


def swin(
    num_classes: int,
    window: int = 1024,
    in_channels: int = 1,
    image: str = "spectrogram",
    adapted: bool = True,
) -> nn.Module:
    """`adapted` fits it to small spectrograms. Without, it has the settings for photographs."""
    height, width = image_size(window)
    backbone = timm.create_model(
        "swin_tiny_patch4_window7_224",
        num_classes=num_classes,
        in_chans=in_channels,
        img_size=(height, width),
        window_size=4 if adapted else 7,  # windows of 7 pad 8 x 8 patches to 14 x 14
    )
    network = ImageNetwork(backbone, window, image)
    if adapted:
        network.front_end = nn.Sequential(network.front_end, _standardised_rows(in_channels, height))
        backbone.get_submodule("patch_embed").norm = nn.Identity()  # a layer norm erases each patch's level
    return network
