"""The type in which kernels keep a layer's input and output. They always sum in float32."""

import torch
from torch import Tensor


def stored(x: Tensor) -> Tensor:
    """bfloat16 under its autocast, which halves the memory traffic, and otherwise float32."""
    halved = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") is torch.bfloat16
    return x.bfloat16() if halved else x.float()
