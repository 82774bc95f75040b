"""Multiply-accumulates of each heavy operator, as handlers for fvcore. docs/cost.md gives the formulas.

A handler gets the inputs and outputs of one node of the traced graph.
"""

import math
import re
from collections.abc import Callable
from typing import Any

Values = list[Any]
Handler = Callable[[Values, Values], int]


def _shape(value: Any) -> list[int]:
    return value.type().sizes()


def _size(value: Any) -> int:
    return math.prod(_shape(value))


def _items(value: Any) -> Values:
    return list(value.node().inputs())


def _constant(value: Any) -> Any:
    """An argument's Python value. None where it was left out, or computed in the forward pass."""
    if value.node().kind() == "prim::ListConstruct":
        return [item.toIValue() for item in _items(value)]
    return value.toIValue()


def _is_complex(value: Any) -> bool:
    return value.type().dtype().is_complex


def _real_products(result: Any) -> int:
    """How many real products make one product of this result's type."""
    return 4 if _is_complex(result) else 1


def _product(left: int) -> Handler:
    """A matrix product that sums over the last axis of argument number `left`."""
    return lambda inputs, outputs: _size(outputs[0]) * _shape(inputs[left])[-1] * _real_products(outputs[0])


def _einsum(inputs: Values, outputs: Values) -> int:
    """Operands are multiplied in pairs from the left, and an axis is summed once nothing later names it."""
    terms, arrow, result = _constant(inputs[0]).replace(" ", "").partition("->")
    operands = []
    for term, tensor in zip(terms.split(","), _items(inputs[1]), strict=True):
        shape = _shape(tensor)
        broadcast = "9876543210"[10 - (len(shape) - len(term.replace("...", ""))) :]
        operands.append(dict(zip(term.replace("...", broadcast), shape, strict=True)))
    if not arrow:
        result = "..." + "".join(axis for axis in terms if terms.count(axis) == 1)
    result = result.replace("...", "0123456789")

    total, axes = 0, operands.pop(0)
    while operands:
        for axis, size in operands.pop(0).items():
            axes[axis] = max(size, axes.get(axis, 1))
        total += math.prod(axes.values())
        needed = set(result).union(*operands)
        axes = {axis: size for axis, size in axes.items() if axis in needed}
    return total * _real_products(outputs[0])


def _convolution(inputs: Values, outputs: Values) -> int:
    transposed = _constant(inputs[6]) is True  # with padding="same", this argument is the groups
    taps = math.prod(_shape(inputs[1])[1:])
    return _size(inputs[0] if transposed else outputs[0]) * taps * _real_products(outputs[0])


def _recurrent(inputs: Values, _: Values) -> int:
    """Each weight matrix, of every layer and direction, is used once a step."""
    weights = [value for value in inputs if str(value.type()) == "List[Tensor]"][-1]
    steps = math.prod(_shape(inputs[0])[:-1])
    return steps * sum(_size(weight) for weight in _items(weights) if len(_shape(weight)) == 2)


def _recurrent_cell(inputs: Values, _: Values) -> int:
    return _shape(inputs[0])[0] * (_size(inputs[2]) + _size(inputs[3]))


def _attention(inputs: Values, outputs: Values) -> int:
    *queries, value_width = _shape(outputs[0])
    keys, key_width = _shape(inputs[1])[-2:]
    return math.prod(queries) * keys * (key_width + value_width)


def _transforms(samples: int, points: int, real: bool) -> int:
    """FFTs of `points` samples each, over `samples` in all."""
    return round((1 if real else 2) * samples * math.log2(points))


def _fft(half_spectrum: bool) -> Handler:
    def count(inputs: Values, outputs: Values) -> int:
        signal, lengths, axes = inputs[0], _constant(inputs[1]), _constant(inputs[2])
        shape = _shape(outputs[0])
        if axes is None:
            axes = list(range(-len(lengths or shape), 0))
        elif isinstance(axes, int):
            axes, lengths = [axes], [lengths]
        if half_spectrum:  # the signal is about twice as long as the output
            bins, given = shape[axes[-1]], _shape(signal)[axes[-1]]
            candidates = (lengths[-1] if lengths else None), given, 2 * (bins - 1)
            shape[axes[-1]] = next(n for n in candidates if n and n // 2 + 1 == bins)
        real = not (_is_complex(signal) and _is_complex(outputs[0]))
        return _transforms(math.prod(shape), math.prod(shape[axis] for axis in axes), real)

    return count


def _stft(inputs: Values, outputs: Values) -> int:
    shape = _shape(outputs[0])
    *signals, bins, frames = shape if _is_complex(outputs[0]) else shape[:-1]
    points = _constant(inputs[1]) or 2 * (bins - 1)
    return _transforms(math.prod(signals) * frames * points, points, not _is_complex(inputs[0]))


def _filter_tap(inputs: Values, outputs: Values) -> int:
    """A filter written out as `add(total, shifted, alpha=tap)`. Its first tap is a plain product."""
    if len(inputs) < 3 or _constant(inputs[2]) == 1:
        return 0
    return _size(outputs[0]) * (2 if inputs[0].node().kind() == "aten::mul" else 1)


def _scan(inputs: Values, _: Values) -> int:
    """For each step and channel: ΔA, decay × h, Δu × B and C × h for every state, then Δu and Du."""
    return _size(inputs[0]) * (4 * _shape(inputs[2])[1] + 2)


_ATEN: dict[str, Handler] = {
    **dict.fromkeys(["linear", "matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "inner"], _product(0)),
    **dict.fromkeys(["addmm", "baddbmm", "addmv"], _product(1)),
    "einsum": _einsum,
    **dict.fromkeys(["_convolution", "_convolution_mode", "convolution"], _convolution),
    **dict.fromkeys(["lstm", "gru", "rnn_tanh", "rnn_relu"], _recurrent),
    **dict.fromkeys(["lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"], _recurrent_cell),
    "scaled_dot_product_attention": _attention,
    **{
        f"fft_{kind}{axes}": _fft(half_spectrum=kind in ("rfft", "ihfft"))
        for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
        for axes in ("", "2", "n")
    },
    "stft": _stft,
    "add": _filter_tap,
}
HANDLERS = {f"aten::{name}": handler for name, handler in _ATEN.items()} | {
    "prim::PythonOp.CountedScan": _scan
}

_HEAVY_ATEN = re.compile(
    r"(mm|mv|dot|matmul|dist|solve|inverse|kron|istft|svd|qr|det|cholesky|cov|corrcoef)_?$|^_?(bi|tri)linear"
    r"|conv(\d|_|olution)|attention|transformer|rnn|lstm|gru|^matrix_(exp|power)"
    r"|^linalg_(?!(vector_|matrix_)?norm|diagonal|cross)"
)


def is_heavy(operator: str) -> bool:
    """Whether leaving this operator out spoils a count. Anything from outside PyTorch may be heavy."""
    namespace, _, name = operator.partition("::")
    return namespace not in ("aten", "profiler") or bool(_HEAVY_ATEN.search(name))
