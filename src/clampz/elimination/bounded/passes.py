"""One approximate program with its tables and guide, and the passes over it."""

import itertools
from collections.abc import Callable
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
from ..sharing import Portion
from .costs import Cost, price
from .fronts import Front
from .guides import Guide
from .learning import split_backward
from .plain import SECONDS_PER_ENTRY, make_logs, make_plain, suits_plain
from .split_plan import BYTES_PER_STEP
from .splits import Setting, split_forward

__all__ = ["BACKWARD", "ROUND_TRIP", "Cost", "Passes", "Replan"]

_ONE_THREAD = Budget.start(threads=1)
BACKWARD = 1.4  #: The cost of a backward pass, in forward passes.
ROUND_TRIP = 1 + BACKWARD  #: A pass there and back costs so many forward passes.
_WEIGHTED_BACKWARD = 1.9  # This is the same for weighted mini-buckets.
_SECONDS_PER_FRESH_BYTE = 3e-10  # Fresh memory takes this long to touch.

#: It is told a program, its steps done and its nominal seconds to come. It may plan one that begins alike.
Replan = Callable[[Program, int, float], Work[tuple[Program, Layout]] | None]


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
        self.tables, self._is_plain = tables, is_plain
        self._adopt(program, layout, guide, weighted)
        count = tables.starts[len(tables.cardinalities)]
        if not is_plain:
            self.memory.values[: len(tables.values)] = tables.values
        #: The unary log-weights, which may be changed between passes.
        self.unary = tables.values[:count].copy() if is_plain else self.memory.values[:count]
        self._setting = (0.0, 0.0)
        fresh = (self.memory.values.nbytes, guide.values.nbytes)  # first touched forwards, and backwards
        self._faults = [size * _SECONDS_PER_FRESH_BYTE / self.cost.seconds() for size in fresh]
        self._backward = _WEIGHTED_BACKWARD if weighted else BACKWARD
        self._lacking = np.zeros(2)  # Its sum is what the constants lack of the program's value.
        self.budget = _ONE_THREAD  #: Wide steps are shared among its threads. Its limits are not read.
        self.replan: Replan | None = None  #: Only for unguided passes that are made once.
        self.spent = 0.0  #: Nominal seconds so far.
        self.is_fresh = True  #: While this holds, the guide is the product of the unary tables.

    def _adopt(self, program: Program, layout: Layout, guide: Guide, weighted: bool) -> None:
        self.program, self.guide = program, guide
        self.cost, seconds = price(program, weighted, self._is_plain, len(self.tables.values))
        self._runner = Runner(program, layout, seconds)
        self.memory, self._roots = self._runner.memory, program.roots
        self.segments = list(itertools.pairwise(layout.segment_starts.tolist()))
        self._in_place = self.segments[-1]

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
        return cls(tables, program, layout, _no_guide(program), False, bool(is_plain))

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
        self._lacking[:], first = (self.tables.offset, 0.0), 0
        if self._is_plain and not sharing and suits_plain(self.unary):
            yield from make_plain(self.tables, self.unary, self.memory.values, self._lacking)
            self.spent += SECONDS_PER_ENTRY * len(self.tables.values)
            halted = yield from self._run_to_the_end(0, is_plain=True)
            if halted is None:
                return float(self._lacking.sum() + np.log(self._constants).sum())
            yield from make_logs(self.memory.values)
            first = halted
        elif self._is_plain:
            self.memory.values[: len(self.tables.values)] = self.tables.values
            self.memory.values[: len(self.unary)] = self.unary
        yield from self._run_to_the_end(first)
        return float(self._lacking.sum() + self._constants.sum())

    @property
    def _constants(self) -> Floats:
        return self.memory.values[self.memory.places[self._roots]]

    def restore(self, segment: tuple[int, int]) -> Work[None]:
        """Put a segment's tables back as the last forward pass made them. Its guide must be unchanged."""
        if segment != self._in_place:
            self._in_place = segment
            yield from self._run_between(*segment)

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

    def _run_forward(self, portion: Portion, is_plain: bool) -> tuple[float, int | None]:
        """Its seconds, and the step at which plain weights became unsafe, if they did."""
        side, sharing = self._setting
        setting = Setting(float(side), float(sharing), self.is_fresh or not len(self.guide.places), is_plain)
        halted = self._runner.run(split_forward, portion, self.budget, self.guide, setting, self._lacking)
        return self._spend(self._runner.seconds(portion) * (1 + self._faults[0])), halted

    def _run_between(self, first: int, end: int) -> Work[None]:
        for portion in self._runner.portions(first, end, self.budget.threads):
            yield self._run_forward(portion, False)[0]
        self._faults[0] = 0.0

    def _run_to_the_end(self, first: int, is_plain: bool = False) -> Work[int | None]:
        """Returns the step at which it halted, if it did."""
        while first < (end := self.program.step_count):
            planning = None
            for portion in self._runner.portions(first, end, self.budget.threads):
                seconds, halted = self._run_forward(portion, is_plain)
                yield seconds
                if halted is not None:
                    return halted
                if (first := portion.end) < end and self.replan and portion.round + 1 == portion.rounds:
                    left = self._runner.seconds(Portion(first, end)) * (1 + self._faults[0])
                    if planning := self.replan(self.program, first, left):
                        break
            if planning:
                yield from self._move_to(planning, first)
        self._faults[0] = 0.0
        return None

    def _move_to(self, planning: Work[tuple[Program, Layout]], steps: int) -> Work[None]:
        front, old = Front.after(steps, self.program, self.memory, self.tables), self.guide
        self.unary = self.unary.copy()
        del self.program, self.memory, self._runner  # Two programs might not fit the memory.
        program, layout = yield from planning
        self._adopt(program, layout, _no_guide(program)._replace(anchor=old.anchor), False)
        front.put(program, self.memory)
        self.guide.slacks[:steps] = old.slacks[:steps]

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


def _no_guide(program: Program) -> Guide:
    return _empty_guide(program, np.zeros(0, np.int64), 0, False)
