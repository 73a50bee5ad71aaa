"""exp, log and reductions in a form that LLVM turns into vector instructions.

The C library's exp and log are calls, which stop a loop from being vectorised. These are series
that are accurate to a few units in the last place, emitted inline. They run inside kernels only.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from .jit import intrinsic

_DOUBLE = ir.DoubleType()
_BITS = ir.IntType(64)
_LOG_2_HIGH = 0.6931471803691238  # This part of log 2 times an integer is exact.
_LOG_2_LOW = 1.9082149292705877e-10  # This is the rest of it.
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves the nearest integer in the low bits.
EXP_RANGE = 700.0  #: A float holds exp of any number up to this size, and `exp` is 0 below that range.


def _emitted(in_python: Callable[..., float]) -> Callable[[Callable[..., Any]], Callable[..., float]]:
    """A function of floats, from what emits its code and what it means to an interpreted kernel."""

    def define(emit: Callable[..., Any]) -> Callable[..., float]:
        def typer(_: Any, *kinds: Any) -> Any:
            from numba import float64

            signature = float64(*[float64] * len(kinds))
            return signature, lambda context, builder, signature, values: emit(builder, *values)

        return intrinsic(typer, in_python)

    return define


def _call(builder: Any, name: str, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    function = builder.module.declare_intrinsic(
        name, [_DOUBLE], ir.FunctionType(_DOUBLE, [_DOUBLE] * len(values))
    )
    return builder.call(function, values, fastmath=flags)


def _polynomial(builder: Any, value: Any, coefficients: list[float]) -> Any:
    """Even and odd powers run as two chains, which halves the latency."""
    square, chains = builder.fmul(value, value), []
    for half in (coefficients[1::2], coefficients[0::2]):
        total = _DOUBLE(half[-1])
        for coefficient in reversed(half[:-1]):
            total = _call(builder, "llvm.fmuladd", total, square, _DOUBLE(coefficient))
        chains.append(total)
    return _call(builder, "llvm.fmuladd", chains[0], value, chains[1])


@_emitted(lambda value: math.exp(value) if value > -EXP_RANGE else 0.0)
def exp(builder: Any, value: Any) -> Any:
    """For arguments up to 700. It is 0 below -700, and for NaN, which is what -inf - -inf gives."""
    shifted = _call(builder, "llvm.fmuladd", value, _DOUBLE(1 / math.log(2)), _DOUBLE(_ROUNDER))
    twos = builder.fsub(shifted, _DOUBLE(_ROUNDER))
    rest = _call(builder, "llvm.fmuladd", twos, _DOUBLE(-_LOG_2_HIGH), value)
    rest = _call(builder, "llvm.fmuladd", twos, _DOUBLE(-_LOG_2_LOW), rest)
    series = _polynomial(builder, rest, [1 / math.factorial(power) for power in range(13)])
    exponent = builder.shl(builder.bitcast(shifted, _BITS), _BITS(52))
    scaled = builder.bitcast(builder.add(builder.bitcast(series, _BITS), exponent), _DOUBLE)
    return builder.select(builder.fcmp_ordered(">", value, _DOUBLE(-EXP_RANGE)), scaled, _DOUBLE(0))


@_emitted(lambda value: math.log(max(value, 2.0**-1023)))
def log(builder: Any, value: Any) -> Any:
    """For positive arguments. It is finite, about -709, at 0."""
    one, root_half = 0x3FF0000000000000, 0x3FE6A09E667F3BCD
    bits = builder.add(builder.bitcast(value, _BITS), _BITS(one - root_half))
    mantissa = builder.bitcast(builder.add(builder.and_(bits, _BITS(2**52 - 1)), _BITS(root_half)), _DOUBLE)
    biased = builder.bitcast(builder.or_(builder.lshr(bits, _BITS(52)), _BITS(0x4330000000000000)), _DOUBLE)
    twos = builder.fsub(biased, _DOUBLE(2.0**52 + 1023))
    ratio = builder.fdiv(builder.fsub(mantissa, _DOUBLE(1)), builder.fadd(mantissa, _DOUBLE(1)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / (2 * term + 1) for term in range(10)])
    return _call(builder, "llvm.fmuladd", twos, _DOUBLE(math.log(2)), builder.fmul(ratio, series))


@_emitted(operator.add)
def loose_sum(builder: Any, total: Any, value: Any) -> Any:
    """A sum whose terms may be added in any order."""
    return builder.fadd(total, value, flags=("reassoc",))


@_emitted(max)
def larger(builder: Any, first: Any, second: Any) -> Any:
    """The maximum of two numbers, neither of them NaN."""
    return _call(builder, "llvm.maxnum", first, second, flags=("nnan", "nsz"))


@_emitted(min)
def smaller(builder: Any, first: Any, second: Any) -> Any:
    """The minimum of two numbers, neither of them NaN."""
    return _call(builder, "llvm.minnum", first, second, flags=("nnan", "nsz"))
