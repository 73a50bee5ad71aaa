"""One approximate program with its tables and guide, and the passes over it."""

import itertools
import math
from typing import NamedTuple, Self

import numpy as np

from ..._arrays import Floats, Integers, starts_of, sums_by
from ...core.slices import Work
from ...models import Tables
from ..blocks import Memory, Scratch
from ..exact.run import read_beliefs
from ..layout import Layout, lay_out
from ..program import NONE, Program
from .split_plan import BYTES_PER_STEP
from .splits import Guide, split_backward, split_forward

_SLICE_SECONDS = 0.01
_SECONDS_PER_PASS = 5e-5
_SECONDS_PER_STEP, _SECONDS_PER_ROW, _SECONDS_PER_ENTRY = 8e-7, 3e-7, 2.3e-9
BACKWARD = 1.3  #: The cost of a backward pass, in forward passes.
ROUND_TRIP = 1 + BACKWARD
_SECONDS_PER_FRESH_BYTE = 1e-9


class Cost(NamedTuple):
    """The nominal seconds of a pass, by how each part grows with the tables."""

    steps: float
    rows: float
    entries: float

    @classmethod
    def on_a_grid(cls, count: int) -> "Cost":
        """A guess for tables of one entry, before anything is planned."""
        return cls(
            2.2 * count * _SECONDS_PER_STEP, 0.5 * count * _SECONDS_PER_ROW, 1.4 * count * _SECONDS_PER_ENTRY
        )

    def seconds(self, more_bits: float = 0, more_shift_bits: float | None = None) -> float:
        """On larger tables. Shifts grow half as fast as buckets, unless told otherwise."""
        rows = self.rows * math.exp2(more_bits / 2 if more_shift_bits is None else more_shift_bits)
        return self.steps + rows + self.entries * math.exp2(more_bits)


class Passes:
    """Use `within`, which knows the memory before it allocates any, or `unguided`."""

    def __init__(
        self, tables: Tables, program: Program, layout: Layout, guide: Guide, weighted: bool
    ) -> None:
        self.tables, self.program, self.guide = tables, program, guide
        self.memory = Memory(
            np.empty(layout.room), layout.places, np.empty(layout.belief_room), layout.belief_places
        )
        self.memory.values[: len(tables.values)] = tables.values
        self.unary = self.memory.values[
            : tables.starts[len(tables.cardinalities)]
        ]  #: May be changed between passes.
        self.segments = list(itertools.pairwise(layout.segment_starts.tolist()))
        self._scratch, self._roots = Scratch.sized_for(program), program.roots
        is_split = program.shifts != NONE
        effort = 1.0 if weighted else 1 + is_split
        rows = effort * is_split * program.sizes[program.shifts] * (_SECONDS_PER_ROW / 4)
        entries = effort * program.work * _SECONDS_PER_ENTRY
        self.cost = Cost(
            _SECONDS_PER_PASS + program.step_count * _SECONDS_PER_STEP,
            float(rows.sum()),
            float(entries.sum()),
        )
        self._before = np.concatenate([[0.0], np.cumsum(_SECONDS_PER_STEP + rows + entries)])
        self._setting, self._in_place = (0.0, 0.0), self.segments[-1]
        fresh = (
            self.memory.values.nbytes,
            guide.values.nbytes,
        )  # first touched going forwards, and backwards
        self._faults = [size * _SECONDS_PER_FRESH_BYTE / self._before[-1] for size in fresh]
        self.spent = 0.0  #: Nominal seconds so far.
        self.is_fresh = True  #: While this holds, the guide is the product of the unary tables.

    @classmethod
    def within(
        cls, tables: Tables, program: Program, weighted: bool, memory: float, keep_all: bool
    ) -> Self | None:
        """`keep_all` spends memory to save recomputing, which pays only over many passes."""
        splits = np.flatnonzero(program.shifts != NONE)
        guided = (
            program.shifts[splits]
            if weighted
            else np.concatenate([program.shifts[splits], program.outputs[splits]])
        )
        sizes = np.zeros(len(program.sizes), np.int64)
        sizes[guided] = program.sizes[guided]
        places = starts_of(sizes)
        memory -= (
            places[-1] * (40 if weighted else 4) + BYTES_PER_STEP * program.step_count + program.scopes.nbytes
        )
        memory -= 80 * program.work.max() ** 0.6 + 8 * program.sizes[: tables.factor_count].max()  # scratch
        if memory < 16 * program.sizes.max():
            return None
        layout = lay_out(program, True, memory, keep_all)
        if layout.bytes > memory:
            return None
        return cls(
            tables, program, layout, _empty_guide(program, places, int(places[-1]), weighted), weighted
        )

    @classmethod
    def unguided(cls, tables: Tables, program: Program, layout: Layout) -> "Passes":
        """For forward passes only. The guide stays fresh, so every split writes it in the same place."""
        places, largest = np.zeros(len(program.sizes), np.int64), int(program.sizes.max())
        places[program.shifts[program.shifts != NONE]] = largest
        return cls(tables, program, layout, _empty_guide(program, places, 2 * largest, False), False)

    @property
    def is_exact(self) -> bool:
        return bool((self.program.shifts == NONE).all())

    @property
    def sharing(self) -> float:
        """That of the last forward pass."""
        return self._setting[1]

    @property
    def bytes(self) -> int:
        arrays = (self.memory.values, self.memory.beliefs, self.guide.values, self.guide.slopes)
        return sum(array.nbytes for array in arrays) + BYTES_PER_STEP * self.program.step_count

    def forward(self, side: float, sharing: float = 0.0) -> Work[float]:
        """The program's value."""
        self._setting, self._in_place = (side, sharing), self.segments[-1]
        yield from self._run_forward(0, self.program.step_count)
        return self.tables.offset + float(self.memory.values[self.memory.places[self._roots]].sum())

    def restore(self, segment: tuple[int, int]) -> Work[None]:
        """Put a segment's tables back as the last forward pass made them. Its guide must be unchanged."""
        if segment != self._in_place:
            self._in_place = segment
            yield from self._run_forward(*segment)

    def backward(self, pace: float) -> Work[None]:
        self.memory.beliefs[self.memory.belief_places[self._roots]] = 1.0
        for segment in reversed(self.segments):
            yield from self.restore(segment)
            for first, end in reversed(self._slices(*segment)):
                split_backward(self.program, self.memory, self._scratch, self.guide, pace, first, end)
                yield self._seconds(first, end, BACKWARD + self._faults[1])
        self._faults[1], self.is_fresh = 0.0, False

    def beliefs(self) -> tuple[Floats, Floats]:
        """Marginals and factor marginals, as the last backward pass found them."""
        return read_beliefs(self.tables, self.memory.beliefs)

    def slack_by_variable(self) -> Floats:
        """What the last bound lost at each variable, as the one that a split removes or as its bucket's."""
        program, is_bucket = self.program, self.program.shifts == NONE
        buckets = program.variables[is_bucket][np.cumsum(is_bucket) - is_bucket]
        count, halves = len(program.cardinalities), self.guide.slacks / 2
        return sums_by(buckets, halves, count) + sums_by(program.variables, halves, count)

    def _run_forward(self, begin: int, stop: int) -> Work[None]:
        for first, end in self._slices(begin, stop):
            split_forward(
                self.program,
                self.memory,
                self._scratch,
                self.guide,
                *self._setting,
                self.is_fresh,
                first,
                end,
            )
            yield self._seconds(first, end, 1 + self._faults[0])
        self._faults[0] = 0.0

    def _seconds(self, first: int, end: int, effort: float) -> float:
        seconds = _SECONDS_PER_PASS + effort * float(self._before[end] - self._before[first])
        self.spent += seconds
        return seconds

    def _slices(self, first: int, end: int) -> list[tuple[int, int]]:
        count = math.ceil((self._before[end] - self._before[first]) / _SLICE_SECONDS)
        if count < 2:
            return [(first, end)]
        cuts = np.searchsorted(
            self._before, np.linspace(self._before[first], self._before[end], count + 1)[1:-1]
        )
        return list(itertools.pairwise(dict.fromkeys([first, *cuts.tolist(), end])))


def _empty_guide(program: Program, places: Integers, room: int, weighted: bool) -> Guide:
    return Guide(
        np.zeros(room, np.float32),
        np.zeros(room if weighted else 0, np.float32),
        places,
        (program.shifts == NONE).astype(np.float64),
        np.zeros(program.step_count),
        np.zeros(program.step_count),
        np.full(len(program.cardinalities), NONE),
    )
