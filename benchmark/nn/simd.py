"""A vector type for numba, so that the CPU kernels' speed does not hang on an auto-vectoriser.

A vector is LANES float32 values, which LLVM maps to the registers of whatever processor it runs on.
Inside a kernel, vectors take + - * / with each other and with numbers, and the functions below.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# A tile of ROWS vectors fills half the registers, with AVX-512, AVX2 and NEON alike.
LANES, ROWS = (32, 8) if "+avx512f" in _FEATURES else (16, 4)
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES
HAS_AMX = "+amx-bf16" in _FEATURES

Vector = Any  # exists only in compiled code
intrinsic: Any = extending.intrinsic  # its type stub does not know that callers omit the first argument
# Kernels allocate nothing, so they go without numba's reference counts ("_nrt").
OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
helper = njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)  # type: ignore[call-overload]

_I32 = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)


class _VectorType(types.Type):
    pass


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
_vector = _VectorType("vector")
_tile = types.UniTuple(_vector, ROWS)


def _splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_I32, lanes)(None))


def _call(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **flags)


def _on_vectors(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a code generator of `emit(builder, *vectors)`. Numbers among the arguments fill a vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value if kind == _vector else _splat(builder, context.cast(builder, value, kind, types.float32))
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    generate = _on_vectors(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for function in operators:
        type_callable(function)(lambda _: lambda a, b: _vector if _vector in (a, b) else None)
        for kinds in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
            lower_builtin(function, *kinds)(generate)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)


@intrinsic
def fill(_: Any, number: Any) -> Any:
    return _vector(number), _on_vectors(lambda builder, x: x)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest, which include those with a NaN."""
    return _vector(a, b, then, otherwise), _on_vectors(
        lambda builder, a, b, *choices: builder.select(builder.fcmp_ordered("<", a, b), *choices)
    )


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes."""
    name, float32 = f"llvm.vector.reduce.fadd.v{LANES}f32", ir.FloatType()
    return types.float32(x), _on_vectors(
        lambda builder, x: _call(builder, name, float32, float32(-0.0), x, fastmath=["reassoc"])
    )


def _constant(value: float, kind: Any = _FLOATS) -> Any:
    return kind([value] * LANES)


def _rounded(builder: Any, x: Any) -> Any:
    """Integers whose upper halves are x in bfloat16."""
    # Rounding would carry a NaN whose bits are all set, as torch makes them, over into 0.
    x = builder.select(builder.fcmp_ordered("==", x, x), x, _constant(math.nan))
    return builder.add(builder.bitcast(x, _INTS), _constant(0x8000, _INTS))


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """A vector's address, whether its whole width is inside the array, and which lanes are."""
    (kind, index_kind), (array, index) = signature.args[:2], values[:2]
    array = context.make_array(kind)(context, builder, array)
    pointer = {types.float32: _FLOATS, types.int16: _SHORTS}[kind.dtype].as_pointer()
    if isinstance(index_kind, types.Integer):
        address = builder.gep(builder.bitcast(array.data, pointer), [index])
        return address, cgutils.true_bit, ir.VectorType(ir.IntType(1), LANES)(None)
    index = cgutils.unpack_tuple(builder, index)
    address = cgutils.get_item_pointer(context, builder, kind, array, index)
    room = builder.trunc(builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1]), _I32)
    inside = builder.icmp_signed("<", _INTS(list(range(LANES))), _splat(builder, room))
    whole = builder.icmp_signed(">=", room, _I32(LANES))
    return builder.bitcast(address, pointer), whole, inside


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """With a tuple, the values from array[index] along the last axis, and zeros past that axis's end.

    With an integer, that vector of a contiguous scratch array. Nothing else is checked against bounds.
    An array of int16 holds bfloat16 values, which NumPy lacks.
    """
    kind, name, size = (_SHORTS, "i16", 2) if array.dtype == types.int16 else (_FLOATS, "f32", 4)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, whole, inside = _locate(context, builder, signature, values)
        result, masked = cgutils.alloca_once(builder, kind), f"llvm.masked.load.v{LANES}{name}.p0"
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(builder.load(address, align=size), result)
            with some_lanes:
                builder.store(_call(builder, masked, kind, address, _I32(size), inside, kind(None)), result)
        x = builder.load(result)
        if kind is _SHORTS:
            x = builder.bitcast(builder.shl(builder.zext(x, _INTS), _constant(16, _INTS)), _FLOATS)
        return x

    return _vector(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, x: Any) -> Any:
    """Write x where `load` would read."""
    kind, name, size = (_SHORTS, "i16", 2) if array.dtype == types.int16 else (_FLOATS, "f32", 4)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, whole, inside = _locate(context, builder, signature, values)
        x, masked = values[2], f"llvm.masked.store.v{LANES}{name}.p0"
        if kind is _SHORTS:
            x = builder.trunc(builder.lshr(_rounded(builder, x), _constant(16, _INTS)), _SHORTS)
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(x, address, align=size)
            with some_lanes:
                _call(builder, masked, ir.VoidType(), x, address, _I32(size), inside)

    return types.void(array, index, _vector), generate


# The polynomial of degree 5 whose relative error from 2**x is least on -0.5..0.5, and zero at 0.
_EXP2_TERMS = 1.0, 0.693146978, 0.240222421, 0.0555073374, 0.00967151266, 0.00132647269


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """2**x to float32's precision. It underflows to 0, overflows to infinity and keeps NaN."""

    def emit(builder: Any, x: Any) -> Any:
        for comparison, limit in (("<", _constant(-127.0)), (">", _constant(128.0))):
            x = builder.select(builder.fcmp_ordered(comparison, x, limit), limit, x)
        # Adding this leaves x's nearest integer, with the exponent's bias, in the lowest bits.
        offset = _constant(1.5 * 2**23 + 127)
        rounded = builder.fadd(x, offset)
        fraction = builder.fsub(x, builder.fsub(rounded, offset))
        # Terms are taken in pairs, which shortens the chain of results that wait for each other.
        terms, square = [_constant(term) for term in _EXP2_TERMS], builder.fmul(fraction, fraction)
        low, middle, high = (
            _add_float_products(builder, terms[k + 1], fraction, terms[k]) for k in (0, 2, 4)
        )
        series = _add_float_products(builder, _add_float_products(builder, high, square, middle), square, low)
        power = builder.shl(builder.bitcast(rounded, _INTS), _constant(23, _INTS))
        return builder.fmul(series, builder.bitcast(power, _FLOATS))

    return _vector(x), _on_vectors(emit)


LOG2_E = math.log2(math.e)


@helper
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp2(x * -LOG2_E))


@helper
def silu_slope(x: Vector) -> Vector:
    s = sigmoid(x)
    return s * (1 + x * (1 - s))


@helper
def softplus(x: Vector) -> Vector:
    """max(x, 0) + log(1 + e), with e = exp(-|x|) and the logarithm as the series of 2 atanh(e / (2 + e))."""
    e = exp2(if_less(x, 0, x, 0 - x) * LOG2_E)
    s = e / (2 + e)
    q = s * s
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q * (1 / 13))))))
    return if_less(x, 0, 0, x) + 2 * s * series


@intrinsic
def pair(_: Any, first: Any, second: Any) -> Any:
    """Round two vectors to bfloat16, and put one value of each into every lane."""

    def emit(builder: Any, *vectors: Any) -> Any:
        low, high = (_rounded(builder, x) for x in vectors)
        low, high = builder.lshr(low, _constant(16, _INTS)), builder.and_(high, _constant(-0x10000, _INTS))
        return builder.bitcast(builder.or_(low, high), _FLOATS)

    return _vector(first, second), _on_vectors(emit)


@intrinsic
def zero_tile(_: Any) -> Any:
    return _tile(), lambda context, *_: context.get_constant_null(_tile)


def _outer_product(multiply_add: Callable[..., Any]) -> Any:
    @intrinsic
    def add_outer(_: Any, tile: Any, a: Any, start: Any, step: Any, b: Any) -> Any:
        """tile[row] + a[start + row * step] * b, for each row. `a` is flat and contiguous."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            tile, a, start, step, b = values
            address = builder.gep(context.make_array(signature.args[1])(context, builder, a).data, [start])
            rows = []
            for row in cgutils.unpack_tuple(builder, tile):
                rows.append(multiply_add(builder, _splat(builder, builder.load(address)), b, row))
                address = builder.gep(address, [step])
            return context.make_tuple(builder, _tile, rows)

        return _tile(tile, a, types.intp, types.intp, b), generate

    return add_outer


def _add_float_products(builder: Any, *vectors: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, *vectors)


def _add_pair_products(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    # Assembly, since the instruction's LLVM signature differs between versions. It takes 16 lanes.
    binding.initialize_native_asmparser()
    kind = ir.FunctionType(register := ir.VectorType(ir.FloatType(), 16), [register] * 3)
    halves = []
    for start in (0, 16):
        lanes = ir.VectorType(_I32, 16)(list(range(start, start + 16)))
        operands = [builder.shuffle_vector(x, x, lanes) for x in (sums, a, b)]
        halves.append(builder.asm(kind, "vdpbf16ps $3, $2, $0", "=v,0,v,v", operands, side_effect=False))
    return builder.shuffle_vector(*halves, _INTS(list(range(LANES))))


add_outer = _outer_product(_add_float_products)
add_outer_pairs = _outer_product(_add_pair_products) if HAS_BFLOAT16 else add_outer  # for lanes from `pair`
