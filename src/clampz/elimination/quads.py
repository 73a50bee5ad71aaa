"""Quads: four numbers that a kernel treats as one, with vector instructions.

LLVM's own vector loops take longer to start than a short row takes to finish, and they are slow to
compile. A quad has the arithmetic operators and the comparisons, and a number beside one counts as four
copies. Loads and stores take spans, and check no index. All of this runs inside kernels only.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from ..core.arithmetic import EXP_RANGE
from ..core.jit import with_numba

Quad = Any
LANES = 4  #: A register holds so many doubles.
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_LANE = ir.IntType(32)
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves the nearest integer in the low bits.
_ONE = 0x3FF << 52  # These three are the bits of the floats that they name.
_ROOT_HALF = 0x3FE6A09E667F3BCD  # These are the bits of the square root of 1/2.
_TWO_TO_52 = 0x433 << 52  # These are the bits of 2^52.


_QUAD = "quad"
_MASK = "mask"


def _define(function: Any, emit: Callable[..., Any], result: str, *arguments: str | None) -> None:
    """Let kernels call `function`. Types go by Numba's names for them, and None is a span."""

    def register(_: Any) -> None:
        from .quad_types import define

        define(function, emit, result, *arguments)

    with_numba(register)


def instruction(result: str, *arguments: str | None) -> Callable[[Any], Callable[..., Any]]:
    """Make a function for kernels out of one that takes LLVM's builder and emits its code."""

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        _define(emit, emit, result, *arguments)
        return emit

    return decorate


def _joined(builder: Any, numbers: list[Any]) -> Any:
    joined = _DOUBLES(ir.Undefined)
    for lane, number in enumerate(numbers):
        joined = builder.insert_element(joined, number, _LANE(lane))
    return joined


def _shuffled(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_LANE, LANES)(lanes))


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(values))
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}.v4f64", (), kind), values)


for _name, _emit in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _operator in (_name, "i" + _name):
        _define(getattr(operator, _operator), getattr(ir.IRBuilder, _emit), _QUAD, _QUAD, _QUAD)
for _name, _sign in (("gt", ">"), ("ge", ">="), ("lt", "<"), ("eq", "==")):
    _define(
        getattr(operator, _name),
        lambda builder, *sides, sign=_sign: builder.fcmp_ordered(sign, *sides),
        *(_MASK, _QUAD, _QUAD),
    )
_define(abs, lambda builder, value: _call(builder, "fabs", value), _QUAD, _QUAD)
_define(operator.getitem, ir.IRBuilder.extract_element, "float64", _QUAD, "int64")


@instruction(_QUAD, _QUAD)
def quad(builder: Any, value: Any) -> Any:
    """Four copies of a number."""
    return value


@instruction(_QUAD, *["float64"] * LANES)
def quad_of(builder: Any, *numbers: Any) -> Any:
    return _joined(builder, list(numbers))


def address_in(builder: Any, span: Any, index: Any) -> Any:
    return builder.gep(builder.extract_value(span, 0), [index])


def _quad_at(builder: Any, span: Any, start: Any) -> tuple[Any, Any]:
    """Its address and its type there, which may be of single precision."""
    kind = ir.VectorType(span.type.elements[0].pointee, LANES)
    return builder.bitcast(address_in(builder, span, start), kind.as_pointer()), kind


@instruction(_QUAD, None, "int64")
def load(builder: Any, span: Any, start: Any) -> Any:
    address, kind = _quad_at(builder, span, start)
    return builder.fpext(builder.load(address, align=4, typ=kind), _DOUBLES)


@instruction("void", None, "int64", _QUAD)
def store(builder: Any, span: Any, start: Any, value: Any) -> None:
    address, kind = _quad_at(builder, span, start)
    builder.store(builder.fptrunc(value, kind), address, align=4)


def _indexed(count: int) -> Callable[..., Any]:
    @instruction(_QUAD, None, None, "int64")
    def load_indexed(builder: Any, span: Any, indices: Any, quad: Any) -> Any:
        first, numbers = address_in(builder, indices, builder.mul(quad, quad.type(count))), []
        for each in range(count):
            index = builder.zext(builder.load(builder.gep(first, [_LANE(each)])), quad.type)
            numbers += [builder.load(address_in(builder, span, index))] * (LANES // count)
        return _joined(builder, numbers)

    return load_indexed


#: A quad of a span's entries, by its number, where unsigned indices pick so many entries for each quad.
pick_one, pick_two, pick_four = map(_indexed, (1, 2, LANES))


@instruction("void", None, "int64", "int64", "int32")
def copy_indices(builder: Any, indices: Any, source: Any, target: Any, amount: Any) -> None:
    """Copy eight indices within their span, and add `amount` to each."""
    kind = ir.VectorType(_LANE, 2 * LANES)
    read, written = (
        builder.bitcast(address_in(builder, indices, at), kind.as_pointer()) for at in (source, target)
    )
    amounts = builder.insert_element(kind(ir.Undefined), amount, _LANE(0))
    amounts = builder.shuffle_vector(amounts, amounts, kind(0))
    builder.store(builder.add(builder.load(read, align=4, typ=kind), amounts), written, align=4)


@instruction("quads", _QUAD, _QUAD, _QUAD, _QUAD)
def transposed(builder: Any, *rows: Any) -> Any:
    halves = [
        [_shuffled(builder, rows[row], rows[row + 2], lanes) for row in (0, 1)]
        for lanes in ([0, 1, 4, 5], [2, 3, 6, 7])
    ]
    columns = [
        _shuffled(builder, one, other, lanes)
        for one, other in halves
        for lanes in ([0, 4, 2, 6], [1, 5, 3, 7])
    ]
    packed = ir.ArrayType(_DOUBLES, LANES)(ir.Undefined)
    for place, column in enumerate(columns):
        packed = builder.insert_value(packed, column, place)
    return packed


@instruction(_QUAD, _MASK, _QUAD, _QUAD)
def where(builder: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(condition, then, otherwise)


@instruction(_QUAD, _QUAD, _QUAD)
def maximum(builder: Any, first: Any, second: Any) -> Any:
    """It is the second if either is NaN."""
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@instruction(_QUAD, _QUAD, _QUAD)
def minimum(builder: Any, first: Any, second: Any) -> Any:
    """It is the second if either is NaN."""
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


def _pooling(combine: Callable[..., Any]) -> Callable[..., Any]:
    @instruction(_QUAD, _QUAD)
    def pooled(builder: Any, value: Any) -> Any:
        for lanes in ([2, 3, 0, 1], [1, 0, 3, 2]):
            value = combine(builder, value, _shuffled(builder, value, value, lanes))
        return value

    return pooled


#: Four copies of the sum of a quad's numbers, of their maximum, and of their minimum.
pooled_sum, pooled_maximum, pooled_minimum = map(_pooling, (ir.IRBuilder.fadd, maximum, minimum))


@instruction(_QUAD, _QUAD)
def sqrt(builder: Any, value: Any) -> Any:
    return _call(builder, "sqrt", value)


def _series(builder: Any, value: Any, coefficients: list[float]) -> Any:
    """Terms are joined in pairs, and those again, which keeps the latency short."""
    terms = [_DOUBLES(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        joined = [_call(builder, "fmuladd", odd, value, even) for even, odd in pairs]
        terms, value = joined + terms[2 * len(joined) :], builder.fmul(value, value)
    return terms[0]


def _exponential(terms: int) -> Callable[..., Any]:
    @instruction(_QUAD, _QUAD)
    def exponential(builder: Any, value: Any) -> Any:
        shifted = _call(builder, "fmuladd", value, _DOUBLES(1 / math.log(2)), _DOUBLES(_ROUNDER))
        twos = builder.fsub(shifted, _DOUBLES(_ROUNDER))
        rest = _call(builder, "fmuladd", twos, _DOUBLES(-math.log(2)), value)
        series = _series(builder, rest, [1 / math.factorial(power) for power in range(terms)])
        exponent = builder.shl(builder.bitcast(shifted, _WORDS), _WORDS(52))
        scaled = builder.bitcast(builder.add(builder.bitcast(series, _WORDS), exponent), _DOUBLES)
        return builder.select(builder.fcmp_ordered(">", value, _DOUBLES(-EXP_RANGE)), scaled, _DOUBLES(0.0))

    return exponential


def _logarithm(terms: int) -> Callable[..., Any]:
    @instruction(_QUAD, _QUAD)
    def logarithm(builder: Any, value: Any) -> Any:
        bits = builder.add(builder.bitcast(value, _WORDS), _WORDS(_ONE - _ROOT_HALF))
        fraction = builder.add(builder.and_(bits, _WORDS(2**52 - 1)), _WORDS(_ROOT_HALF))
        mantissa, one = builder.bitcast(fraction, _DOUBLES), _DOUBLES(1.0)
        biased = builder.bitcast(builder.or_(builder.lshr(bits, _WORDS(52)), _WORDS(_TWO_TO_52)), _DOUBLES)
        ratio = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
        series = _series(builder, builder.fmul(ratio, ratio), [2 / (2 * term + 1) for term in range(terms)])
        twos = builder.fsub(biased, _DOUBLES(2.0**52 + 1023))
        return _call(builder, "fmuladd", twos, _DOUBLES(math.log(2)), builder.fmul(ratio, series))

    return logarithm


#: As in `core.arithmetic`: exp is 0 below -700 and for NaN, and log is finite at 0.
exp, log = _exponential(13), _logarithm(10)
#: The same to eight digits, for what only steers.
rough_exp, rough_log = _exponential(8), _logarithm(5)
