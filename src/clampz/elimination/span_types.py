"""What Numba needs to know of `spans`. It is imported only when a kernel is compiled or loaded."""

import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from ..core.compiling import register_intrinsic
from .spans import as_spans, loops_are_short


class Span(types.IterableType):  # type: ignore[misc]
    """The type of one that Numba sees. Annotations still name the array."""

    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"span({dtype}, {ndim})")

    @property
    def iterator_type(self) -> "_Cursor":
        return _Cursor(f"cursor({self.dtype})", self.dtype)


class _Cursor(types.SimpleIteratorType):  # type: ignore[misc]
    """Where a loop over a span stands."""


@register_model(Span)
class _SpanFields(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Span) -> None:
        sizes = [(f"size{axis}", types.int64) for axis in range(kind.ndim)]
        super().__init__(manager, kind, [("data", types.CPointer(kind.dtype)), *sizes])


@register_model(_Cursor)
class _CursorFields(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Cursor) -> None:
        fields = [("span", Span(kind.yield_type, 1)), ("index", types.EphemeralPointer(types.int64))]
        super().__init__(manager, kind, fields)


def declare(function: Any, result: Callable[..., Any]) -> None:
    """Tell Numba the type that `function` returns. `result` gives it from the arguments', or gives None."""

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: tuple[Any, ...], _: Any) -> Any:
            kind = result(*given)
            return None if kind is None else templates.signature(kind, *map(types.unliteral, given))

    templates.infer_global(function, types.Function(Typing))


def _span_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        assert kind.layout == "C"
        return Span(kind.dtype, kind.ndim)
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types(list(map(_span_type, kind)), getattr(kind, "instance_class", None))
    return kind


def _converted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        return cgutils.make_anonymous_struct(
            builder, [array.data, *cgutils.unpack_tuple(builder, array.shape)]
        )
    if isinstance(kind, types.BaseTuple):
        items = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(
            builder, _span_type(kind), [_converted(context, builder, *item) for item in items]
        )
    return value


def _type_as_spans(_: Any, arrays: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _converted(context, builder, arrays, *values)

    return _span_type(arrays)(arrays), lower


def _type_loops_are_short(_: Any) -> Any:
    def lower(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.void(), lower


register_intrinsic(as_spans, _type_as_spans)
register_intrinsic(loops_are_short, _type_loops_are_short)


def _item_type(span: Any, index: Any, *_: Any) -> Any:
    if not isinstance(span, Span):
        return None
    indices = index if isinstance(index, types.BaseTuple) else [index]
    ndim = span.ndim - sum(isinstance(each, types.Integer) for each in indices)
    return Span(span.dtype, ndim) if ndim else span.dtype


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The address and the sizes of what an index picks. Only the last axis may be sliced."""
    (span, kind), (fields, index) = signature.args[:2], values[:2]
    data, *sizes = cgutils.unpack_tuple(builder, fields, span.ndim + 1)
    is_tuple = isinstance(kind, types.BaseTuple)
    for each, value in (
        zip(kind, cgutils.unpack_tuple(builder, index), strict=True) if is_tuple else [(kind, index)]
    ):
        if isinstance(each, types.SliceType):
            offset, stop = cgutils.unpack_tuple(builder, value, 2)
            (size,) = sizes
            sizes = [builder.sub(builder.select(builder.icmp_signed("<", stop, size), stop, size), offset)]
        else:
            offset, sizes = context.cast(builder, value, each, types.int64), sizes[1:]
            for size in sizes:
                offset = builder.mul(offset, size)
        data = builder.gep(data, [offset], inbounds=True)
    return [data, *sizes]


declare(operator.getitem, _item_type)
declare(operator.setitem, lambda span, *_: types.void if isinstance(span, Span) else None)
declare(len, lambda span: types.int64 if isinstance(span, Span) else None)


@lower_builtin(operator.getitem, Span, types.Any)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    fields = _locate(context, builder, signature, values)
    return cgutils.make_anonymous_struct(builder, fields) if len(fields) > 1 else builder.load(*fields)


@lower_builtin(operator.setitem, Span, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (address,) = _locate(context, builder, signature, values)
    builder.store(context.cast(builder, values[2], signature.args[2], signature.args[0].dtype), address)
    return context.get_dummy_value()


@lower_builtin(len, Span)  # type: ignore[untyped-decorator]
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@lower_builtin("getiter", Span)  # type: ignore[untyped-decorator]
def _start(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = cgutils.alloca_once_value(builder, context.get_constant(types.int64, 0))
    return cgutils.make_anonymous_struct(builder, [*values, index])


@lower_builtin("iternext", _Cursor)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    span, address = cgutils.unpack_tuple(builder, values[0], 2)
    (data, size), index = cgutils.unpack_tuple(builder, span, 2), builder.load(address)
    result.set_valid(is_valid := builder.icmp_signed("<", index, size))
    with builder.if_then(is_valid):
        result.yield_(builder.load(builder.gep(data, [index], inbounds=True)))
        builder.store(cgutils.increment_index(builder, index), address)
