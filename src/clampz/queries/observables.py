"""Functions of the states that users give, checked and laid side by side."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, Integers
from ..errors import InputError, expect

Function = Callable[[Integers], ArrayLike]


def values_of(function: Function, rows: Integers, name: str = "the function") -> Floats:
    """One finite number or array for each row."""
    given = np.asarray(function(rows))
    if given.dtype.kind not in "biuf":
        raise InputError(f"{name} must give real numbers, not {given.dtype.name}")
    if given.shape[:1] != (len(rows),):
        raise InputError(
            f"{name} got {len(rows):,} rows of states and must give a value for each, "
            f"but it gave shape {given.shape}; reduce along axis=1"
        )
    if not np.isfinite(given).all():
        raise InputError(f"{name} gave NaN or an infinite value for an allowed assignment")
    return given.astype(np.float64)


class Observables:
    """Named functions. They are called one at a time, each on rows of its own, though from any thread."""

    def __init__(self, functions: Mapping[str, Function] | None) -> None:
        functions = {} if functions is None else functions
        expect(isinstance(functions, Mapping), "observables", "a dict from names to functions", functions)
        for name, function in functions.items():
            expect(isinstance(name, str), "the name of an observable", "text", name)
            expect(callable(function), f"the observable {name!r}", "a function of rows of states", function)
        self._functions, self._lock = dict(functions), threading.Lock()
        self._shapes: dict[str, tuple[int, ...]] = {}

    def __bool__(self) -> bool:
        return bool(self._functions)

    def __call__(self, rows: Integers) -> Floats:
        """For each row, the flat values of all the functions."""
        columns = [np.zeros((len(rows), 0))]
        with self._lock:
            for name, function in self._functions.items():
                values = values_of(function, rows.copy(), title := f"the observable {name!r}")
                if (shape := self._shapes.setdefault(name, values.shape[1:])) != values.shape[1:]:
                    raise InputError(f"{title} gave a row the shape {shape}, and then {values.shape[1:]}")
                columns.append(values.reshape(len(rows), math.prod(shape)))
        return np.hstack(columns)

    def by_name(self, flat: Sequence[Floats], missing: float) -> dict[str, Floats]:
        """Each function's part of these flat values, stacked. Those that are empty were not measured."""
        shapes = [self._shapes.get(name, ()) for name in self._functions]
        ends = np.cumsum([0, *map(math.prod, shapes)])
        table = np.array([each if len(each) else np.full(ends[-1], missing) for each in flat])
        return {
            name: table[:, begin:end].reshape(len(flat), *shape)
            for name, shape, begin, end in zip(self._functions, shapes, ends, ends[1:], strict=False)
        }
