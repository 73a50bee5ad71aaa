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

from .._arrays import Flags, Floats, Integers
from .._jit import lean_kernel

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


def reuse_places(program: Program, wanted: Flags) -> tuple[Integers, int]:
    """Places for the wanted tables, sharing room where lifetimes do not overlap, and the room needed.

    A table lives from the step that makes it to the step that reads it. So does its belief, in the
    other direction, and the same places serve.
    """
    sizes = np.where(wanted, program.sizes, 0).astype(np.int64)
    places, holes = np.zeros(len(sizes), np.int64), np.empty((len(sizes) + 1, 2), np.int64)
    return places, _first_fit(program, sizes, places, holes)


@lean_kernel
def _first_fit(program: Program, sizes: Integers, places: Integers, holes: Integers) -> int:
    """`holes` lists the free ranges in ascending order; the last has no end."""
    holes[0, 0], holes[0, 1] = 0, 1 << 62
    count, room = 1, 0
    for step in range(len(program.variables)):
        for table in (program.shifts[step], program.outputs[step]):
            if table == NONE or sizes[table] == 0:
                continue
            hole = 0
            while holes[hole, 1] - holes[hole, 0] < sizes[table]:
                hole += 1
            places[table] = holes[hole, 0]
            holes[hole, 0] += sizes[table]
            room = max(room, holes[hole, 0])
        for table in program.inputs[program.input_starts[step] : program.input_starts[step + 1]]:
            if sizes[table] == 0:
                continue
            hole = count
            while hole and holes[hole - 1, 1] > places[table]:
                holes[hole, 0], holes[hole, 1] = holes[hole - 1, 0], holes[hole - 1, 1]
                hole -= 1
            holes[hole, 0], holes[hole, 1] = places[table], places[table] + sizes[table]
            kept = max(hole - 1, 0)
            for later in range(kept + 1, count + 1):  # merge what touches, and drop what is used up
                if holes[kept, 1] == holes[later, 0]:
                    holes[kept, 1] = holes[later, 1]
                elif holes[later, 0] < holes[later, 1]:
                    kept += holes[kept, 0] < holes[kept, 1]
                    holes[kept, 0], holes[kept, 1] = holes[later, 0], holes[later, 1]
            count = kept + 1
    return room
