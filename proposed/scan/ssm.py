"""The scan by mamba-ssm's CUDA kernel, which takes time as the last axis and one type for all sequences."""

from mamba_ssm.ops.selective_scan_interface import selective_scan_fn
from torch import Tensor


def scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, gate: Tensor | None) -> Tensor:
    u, delta, B, C = (x.to(u.dtype).mT for x in (u, delta, B, C))
    z = None if gate is None else gate.to(u.dtype).mT
    return selective_scan_fn(u, delta, A.float(), B, C, D.float(), z=z, delta_softplus=z is not None).mT
