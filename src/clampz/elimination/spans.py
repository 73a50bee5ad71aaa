"""Spans: arrays as a kernel needs them, an address and a shape.

Numba's own arrays have seven fields, which every call copies, and each index is tested for a negative value.
Where loops are short, that is much of the time that a kernel takes, both to run and to compile. A span has
indices, slices with no step, `len` and iteration. No index may be negative, and no slice start past its end.
"""

import importlib
from typing import TypeVar

from ..core.jit import with_numba

_Arrays = TypeVar("_Arrays")


def as_spans(arrays: _Arrays) -> _Arrays:
    """A kernel's arguments, with a span for each array among them or in their tuples."""
    return arrays


def loops_are_short() -> None:
    """Spare LLVM from unrolling and vectorising the loops of the caller, and of what is inlined there."""


with_numba(lambda _: importlib.import_module(".span_types", __package__))
