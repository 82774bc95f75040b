"""Compile numba kernels once, keep them on disk, and run them on tensors with torch's number of threads."""

import ctypes
import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.np.arrayobj import np_cfarray
from torch import Tensor

from bearingbench.nn import simd

PRODUCTS_PER_THREAD = 4_000_000  # the fewest that repay waking one

# numba notices edits only to a kernel's own file, so this goes into the name of each cached kernel.
_SHARED_CODE = hashlib.sha256(Path(simd.__file__).read_bytes() + Path(__file__).read_bytes()).hexdigest()[:8]
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)


class Kernel:
    """Decorates `function(*arguments, parts, part)`, which does one of `parts` shares of some work.

    `kernel(*arguments, parts)` does them all, in parallel. Tensors arrive as arrays whose last axis is
    contiguous, with bfloat16 as int16 for `load` and `store`. It compiles once for each set of element
    types, whatever the layouts.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        function.__qualname__ += f"_{_SHARED_CODE}"
        self.function = function
        self.compiled: Any = None

    def __call__(self, *arguments: Any) -> None:
        values: list[Any] = [_array(x) if isinstance(x, Tensor) else x for x in arguments]
        run = self._run_alone if values[-1] == 1 else self._run_in_parallel
        try:
            run(values)
        except TypeError:  # not yet compiled for these types, so nothing ran
            self._compile(values)
            run(values)

    def _run_alone(self, values: list[Any]) -> None:
        self.compiled(*values, 0)

    def _run_in_parallel(self, values: list[Any]) -> None:
        errors = []

        def run_part(part: int) -> None:
            try:
                self.compiled(*values, part)
            except Exception as error:  # a callback cannot raise
                errors.append(error)

        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if torch.get_num_threads() != threads:  # numba changes it when its threads start
            torch.set_num_threads(threads)
        callback = _Callback(run_part)
        _call_in_parallel(ctypes.c_int64.from_buffer(callback).value, values[-1])
        if errors:
            raise errors[0]

    def _compile(self, values: list[Any]) -> None:
        kinds = [numba.typeof(value) for value in (*values, 0)]
        signature = tuple(k.copy(layout="A") if isinstance(k, numba.types.Array) else k for k in kinds)
        signatures = [*self.compiled.signatures, signature] if self.compiled else [signature]
        self.compiled = _compiled(self.function, signatures, **simd.OPTIONS)


def _compiled(function: Callable[..., None], signatures: Any = None, **options: Any) -> Any:
    try:
        return numba.njit(signatures, cache=True, nogil=True, **options)(function)
    except RuntimeError:  # numba has no folder to write to, as in a read-only container
        return numba.njit(signatures, nogil=True, **options)(function)


def _array(x: Tensor) -> Any:
    x = x if x.stride(-1) == 1 else x.contiguous()
    return (x.view(torch.int16) if x.dtype is torch.bfloat16 else x).numpy()


def parts_for(jobs: int) -> int:
    return max(1, min(jobs, torch.get_num_threads()))


@simd.helper
def share(jobs: int, parts: int, part: int) -> range:
    return range(jobs * part // parts, min(jobs, jobs * (part + 1) // parts))


def floats(*shape: int) -> Tensor:
    """Room for a kernel's results or scratch work."""
    return torch.empty(shape, dtype=torch.float32, device="cpu")


# A tensor takes microseconds to become an array. A kernel that is called very often takes its address,
# with one of these for its type, and calls `array_at`. The caller answers for layout and lifetime.
LIKE = {torch.float32: np.empty(0, np.float32), torch.bfloat16: np.empty(0, np.int16)}


@simd.intrinsic
def array_at(_: Any, like: Any, address: Any, shape: Any) -> Any:
    """`numba.carray`, which itself needs reference counts."""
    pointer, sizes = numba.types.CPointer(like.dtype), numba.types.UniTuple(numba.intp, len(shape))
    array = numba.types.Array(like.dtype, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.inttoptr(values[1], context.get_value_type(pointer))
        return np_cfarray(context, builder, array(pointer, sizes), (data, values[2]))

    return array(like, address, sizes), generate


@simd.intrinsic
def _call(_: Any, address: Any, part: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return numba.void(numba.int64, numba.int64), generate


# One parallel loop serves every kernel, since such loops are slow to compile. numba runs it on the
# OpenMP threads that torch uses, where threads of our own would compete with them for the cores.
@partial(_compiled, parallel=True)
def _call_in_parallel(address: int, parts: int) -> None:
    for part in numba.prange(parts):
        _call(address, part)
