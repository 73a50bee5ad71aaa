"""An elimination as a list of steps over numbered tables, known in full before any table exists.

A step adds up its input log-tables, one at least, and removes one variable, which gives its output table.
Each table is the input of one step at most, and the first tables are the model's factors. Tables with no
variables are the input of none: their sum, with the model's offset, is the program's value.

A *bucket* step sums its variable out. A *split* step first moves a *shift* table T(M, a) to a
later step, then removes its variable a by a maximum, a minimum or a power sum. Its output's scope
starts with M. An exact program has no splits.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers
from ..models import Tables

NONE = -1  #: This stands where a step has no such table.
_ENTRIES_PER_SLICE = 1 << 17  # NumPy is quickest on arrays that stay in the cache.
_STEPS_PER_PIECE = 1 << 14  # So many steps are taken at a time.


class Program(NamedTuple):
    cardinalities: Integers
    scope_starts: Integers  #: For each table.
    scopes: NDArray[np.int32]
    sizes: Floats  #: Entries of each table, as floats since a plan may be far too large to run.
    variables: Integers  #: For each step, the variable that it removes.
    outputs: Integers
    shifts: Integers  #: The shift table, or NONE for a bucket.
    input_starts: Integers
    inputs: Integers

    @property
    def step_count(self) -> int:
        return len(self.variables)

    @property
    def work(self) -> Floats:
        """The entries that each step goes through."""
        return self.sizes[self.outputs] * self.cardinalities[self.variables]

    @property
    def roots(self) -> Integers:
        """The tables that no step reads."""
        return np.flatnonzero(self.scope_starts[1:] == self.scope_starts[:-1])

    def pieces(self) -> Iterator[tuple[slice, "Program"]]:
        """Short runs of steps, each as a program over the same tables."""
        for first in range(0, self.step_count, _STEPS_PER_PIECE):
            own = slice(first, first + _STEPS_PER_PIECE)
            yield (
                own,
                self._replace(
                    variables=self.variables[own],
                    outputs=self.outputs[own],
                    shifts=self.shifts[own],
                    input_starts=self.input_starts[first : own.stop + 1],
                ),
            )


def factor_slices(tables: Tables) -> Iterator[tuple[int, int]]:
    """Short ranges that cover a simple model's factors. The unary ones have ranges of their own."""
    cuts = np.searchsorted(tables.starts, np.arange(0, len(tables.values), _ENTRIES_PER_SLICE)).tolist()
    return itertools.pairwise(sorted({*cuts, len(tables.cardinalities), tables.factor_count}))
