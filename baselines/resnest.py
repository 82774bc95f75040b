"""ResNeSt, a ResNet with split attention (Zhang et al. 2022), from timm, on an image of the window."""

import timm
import torch
from timm.layers import SplitAttn
from timm.models.resnest import ResNestBottleneck
from torch import Tensor, nn

from bearingbench.baselines.blocks import average
from bearingbench.baselines.fused import fuse_batch_norms, is_fused
from bearingbench.baselines.images import ImageNetwork
from bearingbench.nn.checks import require_choice

VARIANTS = "resnest14d", "resnest26d", "resnest50d"


class FusedSplitAttention(SplitAttn):
    """timm's layer for two splits, without the five-axis tensors that undo the channels-last layout."""

    def forward(self, x: Tensor) -> Tensor:
        if not is_fused(x):
            return super().forward(x)
        x = self.act0(self.bn0(self.conv(x)))
        pooled = torch.add(*average(x).chunk(2, 1))[..., None, None]
        shares = self.rsoftmax(self.fc2(self.act1(self.bn1(self.fc1(pooled)))))
        weighted = x.permute(0, 2, 3, 1) * shares[:, None, None]
        return torch.add(*weighted.chunk(2, -1)).permute(0, 3, 1, 2)


class FusedBottleneck(ResNestBottleneck):
    """timm's block, whose last batch norm adds the shortcut before its ReLU."""

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv2(self.bn1(self.conv1(x)))
        y = self.conv3(y if self.avd_last is None else self.avd_last(y))
        return self.bn3(y, x if self.downsample is None else self.downsample(x))


def resnest(
    num_classes: int,
    window: int = 1024,
    in_channels: int = 1,
    image: str = "spectrogram",
    variant: str = "resnest50d",
) -> nn.Module:
    require_choice("variant", variant, VARIANTS)
    backbone = timm.create_model(variant, num_classes=num_classes, in_chans=in_channels)
    for layer in backbone.modules():
        if type(layer) is SplitAttn:
            layer.__class__ = FusedSplitAttention
        elif type(layer) is ResNestBottleneck:
            layer.__class__ = FusedBottleneck
    fuse_batch_norms(backbone)
    return ImageNetwork(backbone, window, image)
