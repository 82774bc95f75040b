"""The switch between fused layers and their plain forms.

A plain form computes a layer as its paper defines it, from ordinary PyTorch operators and the same
weights. It is the oracle in tests, what gets counted and exported, and the peer in speed benchmarks.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torch import Tensor

Scan = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]


@dataclass
class _Forms:
    plain: bool = False
    scan: Scan | None = None


active = _Forms()


@contextmanager
def plain_forms(scan: Scan | None = None) -> Iterator[None]:
    """Run every layer in its plain form, with `scan` (default: the plain loop) as the selective scan."""
    before = active.plain, active.scan
    active.plain, active.scan = True, scan
    try:
        yield
    finally:
        active.plain, active.scan = before
