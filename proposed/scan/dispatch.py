"""Check the scan's arguments and hand them to the fastest back end for their device."""

import torch
from torch import Tensor

from bearingbench.proposed import forms
from bearingbench.proposed.scan.plain import plain_scan

_last_backend: str | None = None


def last_backend() -> str | None:
    """What ran the latest scan: "numba", "triton", "mamba-ssm" or "plain". None if there was none."""
    return _last_backend


def forget_backend() -> None:
    global _last_backend
    _last_backend = None


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    """y[t] = C[t] · h[t] + D u[t], where h[t] = exp(delta[t] A) h[t-1] + delta[t] B[t] u[t] and h starts at 0."""
    global _last_backend
    _check_shapes(u, delta, A, B, C, D)
    _last_backend = "plain"
    precision = torch.promote_types(u.dtype, torch.float32)
    with torch.autocast(u.device.type, enabled=False):
        y = (forms.active.scan or plain_scan)(*(x.to(precision) for x in (u, delta, A, B, C, D)))
    return y.to(u.dtype)


def _check_shapes(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> None:
    if u.dim() != 3 or A.dim() != 2:
        raise ValueError(
            "selective_scan takes u as (batch, length, channels) and A as (channels, state), "
            f"but their shapes are {tuple(u.shape)} and {tuple(A.shape)}."
        )
    (batch, length, channels), state = u.shape, A.shape[1]
    for name, tensor, axes, shape in (
        ("delta", delta, "batch, length, channels", (batch, length, channels)),
        ("A", A, "channels, state", (channels, state)),
        ("B", B, "batch, length, state", (batch, length, state)),
        ("C", C, "batch, length, state", (batch, length, state)),
        ("D", D, "channels,", (channels,)),
    ):
        if tensor.shape != shape:
            raise ValueError(f"selective_scan needs {name} as ({axes}) = {shape}, not {tuple(tensor.shape)}.")
