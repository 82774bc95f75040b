"""Swin-T (Liu et al. 2021) from timm, on an image of the window."""

import timm
from timm.models.swin_transformer import SwinTransformerBlock, WindowAttention
from torch import Tensor, nn

from bearingbench.baselines.images import ImageNetwork, image_size
from bearingbench.nn import fusion


class FusedAttention(WindowAttention):
    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if not fusion.kernel_dtype(x, self.qkv.weight):
            return super().forward(x, mask)
        from bearingbench.baselines.attention_kernels import attend

        bias = self._get_rel_pos_bias() if mask is None else self._get_rel_pos_bias() + mask[:, None]
        return self.proj(attend(self.qkv(x).unflatten(2, (3 * self.num_heads, -1)), bias).flatten(2))


class FusedBlock(SwinTransformerBlock):
    """timm's block, without cutting up a map that is one window."""

    def _attn(self, x: Tensor) -> Tensor:
        if fusion.plain or x.shape[1:3] != self.window_size:
            return super()._attn(x)
        return self.attn(x.flatten(1, 2)).view(x.shape)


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
    for layer in backbone.modules():
        if type(layer) is SwinTransformerBlock:
            layer.__class__, layer.attn.__class__ = FusedBlock, FusedAttention
    network = ImageNetwork(backbone, window, image)
    if adapted:
        network.front_end = nn.Sequential(network.front_end, _standardised_rows(in_channels, height))
        backbone.get_submodule("patch_embed").norm = nn.Identity()  # a layer norm erases each patch's level
    return network
