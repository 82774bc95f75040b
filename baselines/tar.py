"""A TAR-like network: a Transformer encoder in front of ResNet18-1D.

A reconstruction from short descriptions of Hou et al. 2023. Every size is this project's choice.
"""

import torch
from torch import Tensor, nn

from bearingbench.baselines import fused
from bearingbench.baselines.resnet18_1d import ResNet1d
from bearingbench.nn.checks import require_window
from bearingbench.nn.linear import linear

WIDTH, HEADS = 64, 4
FEW_TOKENS = 256  # up to here, a batch's attention weights are small enough to store


class EncoderLayer(nn.Module):
    """A pre-norm Transformer layer with four heads."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256), nn.GELU(), fused.Dropout(0.1), nn.Linear(256, WIDTH)
        )
        self.dropout = fused.Dropout(0.1)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.dropout(self._attend(self.norm(tokens)))
        return tokens + self.dropout(self.feed_forward(tokens))

    def _attend(self, tokens: Tensor) -> Tensor:
        """A CPU's attention kernel is far slower in bfloat16 than in float32, and plain products are not."""
        layer = self.attention
        if not fused.is_fused(tokens):
            with torch.autocast("cpu", enabled=False):
                return layer(tokens, tokens, tokens, need_weights=False)[0]
        projected = linear(tokens, layer.in_proj_weight, layer.in_proj_bias).unflatten(-1, (3, HEADS, -1))
        if projected.dtype is torch.bfloat16 and tokens.shape[1] <= FEW_TOKENS:
            queries, keys, values = projected.permute(2, 0, 3, 1, 4)
            heads = (queries * layer.head_dim**-0.5 @ keys.mT).softmax(-1) @ values
        else:
            with torch.autocast("cpu", enabled=False):
                heads = nn.functional.scaled_dot_product_attention(
                    *projected.to(tokens.dtype).permute(2, 0, 3, 1, 4)
                )
        heads = heads.permute(2, 0, 1, 3).flatten(2)  # PyTorch's layout, which dropout's draws follow
        return linear(heads, layer.out_proj.weight, layer.out_proj.bias).transpose(0, 1)


class TAR(nn.Module):
    def __init__(self, num_classes: int, window: int = 1024, in_channels: int = 1) -> None:
        super().__init__()
        require_window(window, 256)
        tokens = window // 8
        self.embedding = nn.Conv1d(in_channels, WIDTH, 16, stride=8, padding=4)
        self.positions = nn.Parameter(0.02 * torch.randn(tokens, WIDTH))
        self.encoder = nn.Sequential(EncoderLayer(), EncoderLayer(), nn.LayerNorm(WIDTH))
        self.resnet = ResNet1d(num_classes, tokens, WIDTH)

    def forward(self, windows: Tensor) -> Tensor:
        tokens = self.embedding(windows).transpose(1, 2).contiguous() + self.positions
        return self.resnet(self.encoder(tokens).transpose(1, 2))
