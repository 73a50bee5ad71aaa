"""One approximate program with its tables and guide, and the passes over it."""

import itertools
from typing import Self

import numpy as np

from ..._arrays import Floats, Integers, starts_of, sums_by
from ...core.budget import Budget
from ...core.slices import Work
from ...models import Tables
from ..blocks import SPARE, ScratchSizes
from ..exact.run import read_beliefs
from ..layout import Layout, lay_out
from ..program import NONE, Program
from ..running import Runner
from .costs import Cost, price
from .guides import Guide
from .learning import split_backward
from .plain import SECONDS_PER_ENTRY, make_logs, make_plain, suits_plain
from .split_plan import BYTES_PER_STEP
from .splits import Setting, split_forward

__all__ = ["BACKWARD", "ROUND_TRIP", "Cost", "Passes"]

_ONE_THREAD = Budget.start(threads=1)
BACKWARD = 1.4  #: The cost of a backward pass, in forward passes.
ROUND_TRIP = 1 + BACKWARD
_WEIGHTED_BACKWARD = 1.9  # This is the same for weighted mini-buckets.
_SECONDS_PER_FRESH_BYTE = 3e-10


class Passes:
    """Use `within`, which knows the memory before it allocates any, or `unguided`."""

    def __init__(
        self,
        tables: Tables,
        program: Program,
        layout: Layout,
        guide: Guide,
        weighted: bool,
        is_plain: bool = False,
    ) -> None:
        self.tables, self.program, self.guide, self._is_plain = tables, program, guide, is_plain
        self.cost, seconds = price(program, weighted, is_plain, len(tables.values))
        self._runner = Runner(program, layout, seconds)
        self.memory, self._roots = self._runner.memory, program.roots
        count = tables.starts[len(tables.cardinalities)]
        if not is_plain:
            self.memory.values[: len(tables.values)] = tables.values
        #: The unary log-weights, which may be changed between passes.
        self.unary = tables.values[:count].copy() if is_plain else self.memory.values[:count]
        self.segments = list(itertools.pairwise(layout.segment_starts.tolist()))
        self._setting, self._in_place = (0.0, 0.0), self.segments[-1]
        fresh = (self.memory.values.nbytes, guide.values.nbytes)  # first touched forwards, and backwards
        self._faults = [size * _SECONDS_PER_FRESH_BYTE / self.cost.seconds() for size in fresh]
        self._backward = _WEIGHTED_BACKWARD if weighted else BACKWARD
        self._lacking = np.zeros(2)  # Its sum is what the constants lack of the program's value.
        self.budget = _ONE_THREAD  #: Wide steps are shared among its threads. Its limits are not read.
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
        memory -= ScratchSizes.of(program).bytes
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
        """For values only: the guide stays fresh, and the tables hold plain weights where they can."""
        is_plain = tables.cardinalities.min() > 1 and suits_plain(tables.values)
        return cls(
            tables,
            program,
            layout,
            _empty_guide(program, np.zeros(0, np.int64), 0, False),
            False,
            bool(is_plain),
        )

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

    @property
    def table_bytes(self) -> int:
        """The part of `bytes` that grows with the buckets."""
        own = self.tables.values.nbytes * (1 + bool(len(self.guide.places)))
        return self.bytes - own - BYTES_PER_STEP * self.program.step_count

    def forward(self, side: float, sharing: float = 0.0) -> Work[float]:
        """The program's value."""
        self._setting, self._in_place = (side, sharing), self.segments[-1]
        values, self._lacking[:], first = self.memory.values, (self.tables.offset, 0.0), 0
        if self._is_plain and not sharing and suits_plain(self.unary):
            yield from make_plain(self.tables, self.unary, values, self._lacking)
            self.spent += SECONDS_PER_ENTRY * len(self.tables.values)
            halted = yield from self._run_forward(0, self.program.step_count, is_plain=True)
            if halted is None:
                return float(self._lacking.sum() + np.log(values[self.memory.places[self._roots]]).sum())
            yield from make_logs(values)
            first = halted
        elif self._is_plain:
            values[: len(self.tables.values)] = self.tables.values
            values[: len(self.unary)] = self.unary
        yield from self._run_forward(first, self.program.step_count)
        return float(self._lacking.sum() + values[self.memory.places[self._roots]].sum())

    def restore(self, segment: tuple[int, int]) -> Work[None]:
        """Put a segment's tables back as the last forward pass made them. Its guide must be unchanged."""
        if segment != self._in_place:
            self._in_place = segment
            yield from self._run_forward(*segment)

    def backward(self, pace: float) -> Work[None]:
        assert len(self.guide.places), "unguided passes go forwards only"
        self.memory.beliefs[self.memory.belief_places[self._roots]] = 1.0
        for first, end in reversed(self.segments):
            yield from self.restore((first, end))
            for portion in self._runner.portions(first, end, self.budget.threads, is_backward=True):
                self._runner.run(split_backward, portion, self.budget, self.guide, self.is_fresh, float(pace))
                yield self._spend(self._runner.seconds(portion) * (self._backward + self._faults[1]))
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

    def _run_forward(self, first: int, end: int, is_plain: bool = False) -> Work[int | None]:
        """Returns the step at which plain weights became unsafe, if they did."""
        side, sharing = self._setting
        setting = Setting(float(side), float(sharing), self.is_fresh or not len(self.guide.places), is_plain)
        for portion in self._runner.portions(first, end, self.budget.threads):
            halted = self._runner.run(split_forward, portion, self.budget, self.guide, setting, self._lacking)
            yield self._spend(self._runner.seconds(portion) * (1 + self._faults[0]))
            if halted is not None:
                return halted
        self._faults[0] = 0.0
        return None

    def _spend(self, seconds: float) -> float:
        self.spent += seconds
        return seconds


def _empty_guide(program: Program, places: Integers, room: int, weighted: bool) -> Guide:
    return Guide(
        np.zeros(room + SPARE, np.float32)[:room],
        np.zeros(room if weighted else 0, np.float32),
        places,
        (program.shifts == NONE).astype(np.float64),
        np.zeros(program.step_count),
        np.zeros(program.step_count),
        np.full(len(program.cardinalities), NONE),
    )
