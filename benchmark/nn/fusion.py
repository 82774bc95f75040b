"""The switch between fused layers and their plain forms.

A plain form computes a layer as its paper defines it, from ordinary PyTorch operators and the same
weights. It is the oracle in tests, what gets counted and exported, and the peer in speed benchmarks.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

FEWEST_ROWS = 8  # of a batch, for the kernels that work across it

plain = False  # read it as `fusion.plain`: an imported copy would not follow the switch


@contextmanager
def switched_off() -> Iterator[None]:
    global plain
    before, plain = plain, True
    try:
        yield
    finally:
        plain = before


def use_numba(weight: Tensor) -> bool:
    """Layers import their kernels only after a yes, since numba is slow to load."""
    return weight.is_cpu and weight.dtype is torch.float32 and not plain


def keeps_statistics(norm: _BatchNorm) -> bool:
    """Fused batch norms need running statistics, which a method may take away, as TENT does."""
    return norm.track_running_stats and norm.running_mean is not None and norm.running_var is not None


def may_skip(layers: Iterable[nn.Module]) -> bool:
    """Whether a fused form may do these layers' work without calling them."""
    return not any(
        layer._forward_hooks or (isinstance(layer, _BatchNorm) and not keeps_statistics(layer))
        for layer in layers
    )


def suits_kernels(x: Tensor, weight: Tensor, fewest_rows: int = FEWEST_ROWS) -> bool:
    """Whether x is a batch of ordinary numbers. A tracer would not see what a kernel does."""
    return (
        type(x) is Tensor
        and type(weight) in (Tensor, nn.Parameter)
        and x.layout is weight.layout is torch.strided
        and use_numba(weight)
        and not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
        and x.is_cpu
        and x.dtype in (torch.float32, torch.bfloat16)
        and x.shape[0] >= fewest_rows
    )


def kernel_dtype(x: Tensor, weight: Tensor, fewest_rows: int = FEWEST_ROWS) -> torch.dtype | None:
    """The precision in which PyTorch would convolve the two, if a kernel can."""
    if not suits_kernels(x, weight, fewest_rows):
        return None
    if not torch.is_autocast_enabled("cpu"):
        return x.dtype if x.dtype is weight.dtype else None
    return torch.bfloat16 if torch.get_autocast_dtype("cpu") is torch.bfloat16 else None


def product_dtype(x: Tensor, weight: Tensor, groups: int = 1) -> torch.dtype | None:
    """The same for matrix products. In bfloat16 they take channels in pairs, and AMX would be faster."""
    dtype = kernel_dtype(x, weight)
    if dtype is not torch.bfloat16:
        return dtype
    from bearingbench.nn.simd import HAS_AMX, HAS_BFLOAT16

    outputs, inputs = weight.shape[:2]
    return dtype if HAS_BFLOAT16 and not (HAS_AMX or inputs % 2 or outputs // groups % 2) else None


def layout_of(x: Tensor) -> torch.memory_format:
    return torch.channels_last if x.ndim == 4 else torch.contiguous_format


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=layout_of(x))


def plain_gradients(
    plain_form: Callable[..., Tensor], inputs: Sequence[Tensor | None], d_y: Tensor
) -> list[Tensor | None]:
    """A kernel's gradients in a form that has gradients too, as a penalty on them needs."""
    floats = [None if x is None else x.float().view_as(x) for x in inputs]
    wanted = [x for x in floats if x is not None and x.requires_grad]
    with torch.autocast("cpu", enabled=False):
        found = iter(torch.autograd.grad(plain_form(*floats), wanted, d_y.float(), create_graph=True))
    return [next(found) if x is not None and x.requires_grad else None for x in floats]
