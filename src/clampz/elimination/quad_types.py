"""What Numba needs to know of `quads`. It is imported only when a kernel is compiled or loaded."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from .quads import _DOUBLES, LANES, _joined
from .span_types import declare


class _Vector(types.Type):  # type: ignore[misc]
    """A quad, or the outcome of comparing two."""


@register_model(_Vector)
class _Register(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _DOUBLES if kind == _QUAD else ir.VectorType(ir.IntType(1), LANES))


_QUAD = _Vector("quad")
_KINDS = {"quad": _QUAD, "mask": _Vector("mask"), "quads": types.UniTuple(_QUAD, LANES)}


def define(function: Any, emit: Callable[..., Any], *names: str | None) -> None:
    """Let kernels call `function`. `names` are the types of its result and its arguments. None is a span."""
    result, *arguments = (name and (_KINDS.get(name) or getattr(types, name)) for name in names)
    is_operator = function is not emit

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def converted(value: Any, given: Any, wanted: Any) -> Any:
            if wanted is None:
                return value
            if wanted == _QUAD and given != _QUAD:
                return _joined(builder, [context.cast(builder, value, given, types.float64)] * LANES)
            return context.cast(builder, value, given, wanted)

        outcome = emit(builder, *map(converted, values, signature.args, arguments))
        return context.get_dummy_value() if result == types.void else outcome

    declare(function, lambda first, *_: result if first == _QUAD or not is_operator else None)
    lower_builtin(function, _Vector if is_operator else types.Any, *[types.Any] * (len(arguments) - 1))(lower)
