"""An elimination as a list of steps over numbered tables, known in full before any table exists.

A step adds up its input log-tables and removes one variable, which gives its output table. Each
table is the input of one step at most, and the first tables are the model's factors. Tables with no
variables are the input of none: their sum, with the model's offset, is the program's value.

A *bucket* step sums its variable out. A *split* step first moves a *shift* table T(M, a) to a
later step, then removes its variable a by a maximum, a minimum or a power sum. Its output's scope
starts with M. An exact program has no splits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers

NONE = -1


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
        return np.flatnonzero(np.diff(self.scope_starts) == 0)
