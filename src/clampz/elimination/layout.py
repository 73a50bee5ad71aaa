"""Where a program's tables lie in memory.

Going forwards only, tables share room where their lifetimes do not overlap. Going backwards needs
the forward tables again: the program is cut into segments, the tables that cross from one segment
to another are kept, and the rest are recomputed a segment at a time.
"""

import math
from dataclasses import dataclass

import numpy as np

from .._arrays import Integers, starts_of
from ..core.jit import interpretable, lean_kernel
from .blocks import inputs_of, whole_quads
from .program import NONE, Program
from .spans import as_spans, loops_are_short

_COMFORTABLE_ENTRIES = 6_000_000  # Beyond this, fresh memory costs as much as recomputing.
_SMALL = 1024  # A table of more entries takes longer to compute than to find a hole for.


@dataclass(frozen=True)
class Layout:
    """The model's factors lie first, among the values and among the beliefs."""

    places: Integers
    room: int
    belief_places: Integers
    belief_room: int
    segment_starts: Integers

    @property
    def bytes(self) -> int:
        return 8 * (self.room + self.belief_room)


def lay_out(program: Program, backward: bool, memory: float, keep_all: bool = False) -> Layout:
    """The layout with the fewest segments within `memory` bytes, or else the smallest."""
    whole = np.array([0, program.step_count])
    if program.sizes.sum() < min(2e5, memory / 16):
        places = starts_of(program.sizes.astype(np.int64))
        return Layout(places[:-1], int(places[-1]), places[:-1], int(places[-1]), whole)
    # A belief lives as long as its table does, in the other direction, so the same places serve.
    shared = np.empty(len(program.sizes), np.int64)
    factors = int(program.outputs.min() - (program.shifts[0] != NONE))
    holes, freed = np.empty((len(shared) - factors + 2, 2), np.int64), np.full(_SMALL + 1 + len(shared), NONE)
    room = _first_fit(program, factors, shared, holes, freed)
    if not backward:
        return Layout(shared, room, shared, 0, whole)
    sizes = program.sizes.astype(np.int64)
    wanted = math.inf if keep_all else max(_COMFORTABLE_ENTRIES, 3 * room)
    total, allowance = int(sizes[factors:].sum()), min(memory // 8, wanted)
    count, best = max(1, int(total // max(allowance - room, room))), None
    while True:
        places, needed, segment_starts = _checkpoints(program, sizes, count)
        if best is not None and needed >= best.room:
            return best
        best = Layout(places, needed, shared, room, segment_starts)
        if needed + room <= allowance:
            return best
        count *= 2


def _checkpoints(program: Program, sizes: Integers, count: int) -> tuple[Integers, int, Integers]:
    before = starts_of(sizes[program.outputs])
    segments = before[:-1] // -(-before[-1] // count)
    read_in = np.full(len(sizes), NONE)
    read_in[program.inputs] = np.repeat(segments, np.diff(program.input_starts))
    made = np.stack([program.shifts, program.outputs], axis=1).ravel()
    made, made_in = made[made != NONE], np.repeat(segments, 2)[made != NONE]
    inside = read_in[made] == made_in
    before = starts_of(sizes[made] * inside)
    offsets = before[:-1] - np.maximum.accumulate(before[:-1] * (np.diff(made_in, prepend=-1) > 0))
    places, lasting = np.zeros(len(sizes), np.int64), np.ones(len(sizes), np.bool_)
    places[made], lasting[made] = offsets, ~inside
    segment_starts = np.flatnonzero(np.diff(segments, prepend=-1, append=segments[-1] + 1))
    starts = starts_of(sizes * lasting)  # The lasting tables lie end to end, and the others after them.
    room = int(starts[-1] + (offsets + sizes[made] * inside).max())
    return np.where(lasting, starts[:-1], starts[-1] + places), room, segment_starts


@interpretable()
@lean_kernel
def _first_fit(program: Program, factors: int, places: Integers, holes: Integers, freed: Integers) -> int:
    """The factors and the constants lie first. `holes` lists the free ranges after them, ascending.

    A small table's room goes only to another of its size, since a random graph would leave so many holes that
    searching them took quadratic time. `freed` has the head of a list for each size, then each link.
    """
    program, places, holes, freed = as_spans((program, places, holes, freed))
    loops_are_short()
    count, room = 1, 0
    for table in range(len(places)):
        places[table] = room
        room += int(program.sizes[table]) if table < factors or program.sizes[table] == 1 else 0
    holes[0, 0], holes[0, 1] = whole_quads(room), 1 << 62
    for step in range(len(program.variables)):
        for table in (program.shifts[step], program.outputs[step]):
            if table == NONE or program.sizes[table] == 1:
                continue
            hole, size = 0, whole_quads(int(program.sizes[table]))
            if size <= _SMALL and freed[size] != NONE:
                places[table], freed[size] = places[freed[size]], freed[_SMALL + 1 + freed[size]]
                continue
            while holes[hole, 1] - holes[hole, 0] < size:
                hole += 1
            places[table] = holes[hole, 0]
            holes[hole, 0] += size
            room = max(room, holes[hole, 0])
        for table in inputs_of(program, step):
            if table < factors or program.sizes[table] == 1:
                continue
            hole, size = count, whole_quads(int(program.sizes[table]))
            if size <= _SMALL:
                freed[size], freed[_SMALL + 1 + table] = table, freed[size]
                continue
            while hole and holes[hole - 1, 1] > places[table]:
                holes[hole, 0], holes[hole, 1] = holes[hole - 1, 0], holes[hole - 1, 1]
                hole -= 1
            holes[hole, 0] = places[table]
            holes[hole, 1] = places[table] + size
            kept = max(hole - 1, 0)
            for later in range(kept + 1, count + 1):  # merge what touches, and drop what is used up
                if holes[kept, 1] == holes[later, 0]:
                    holes[kept, 1] = holes[later, 1]
                elif holes[later, 0] < holes[later, 1]:
                    kept += holes[kept, 0] < holes[kept, 1]
                    holes[kept, 0], holes[kept, 1] = holes[later, 0], holes[later, 1]
            count = kept + 1
    return room
