"""ResNet18 (He et al. 2016) from timm, on an image of the window."""

import timm
from timm.models.resnet import BasicBlock
from torch import Tensor, nn

from bearingbench.baselines.fused import fuse_batch_norms
from bearingbench.baselines.images import ImageNetwork


class FusedBlock(BasicBlock):
    """timm's block, whose last batch norm adds the shortcut before its ReLU."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv2(self.bn1(self.conv1(x)))
        return self.bn2(y, x if self.downsample is None else self.downsample(x))


def resnet18(
    num_classes: int, window: int = 1024, in_channels: int = 1, image: str = "spectrogram"
) -> nn.Module:
    backbone = timm.create_model("resnet18", num_classes=num_classes, in_chans=in_channels)
    for layer in backbone.modules():
        if type(layer) is BasicBlock:
            layer.__class__ = FusedBlock
    fuse_batch_norms(backbone)
    return ImageNetwork(backbone, window, image)
