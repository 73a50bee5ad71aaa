"""Bounds on Z(state) for every state at once, by eliminating towards cuts from both sides.

Divide an order into *levels*, so that each factor lies within two that follow one another. A *slab* is a run
of levels. When a pass reaches a slab, the tables that it has made and not yet read hold variables of the slab
only. Their sum, its *front*, bounds the log of the sum over all earlier variables, at every assignment of the
slab, for the reasons that `splits` gives. A pass in the reverse order does the same for all later variables.
No factor is in both passes' sums, and those that are in neither lie within the slab. So with the two fronts
they bound the log of Z(the slab's assignment), and eliminating them exactly bounds Z(state).

The slabs are disjoint, so they make one model, which one exact run serves. The fronts must be narrow enough
for that, since a backward pass through a split would give no bound.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays import Floats, Integers, owners_of, positions_of, starts_of, sums_by
from ..core.budget import Budget
from ..core.slices import Work
from ..elimination.bounded.passes import Passes
from ..elimination.bounded.splits import MIDDLE
from ..elimination.exact.plan import ExactPlan
from ..elimination.exact.run import ExactRun, read_beliefs
from ..elimination.orders import OrderSearch
from ..elimination.program import NONE, Program
from ..models import Tables

_UNDERFLOW = 1e-250  # The beliefs that a backward pass rounds to zero add up to less than this.
_COPIES = 3  # The fronts are held once for each side, and once more while they are made.
_ORDERING_SECONDS = 0.02  # The slabs' order is searched for so many nominal seconds.


def levels_along(tables: Tables, order: Integers) -> Integers:
    """Each variable's level. A level ends as soon as it holds every neighbour of the earlier ones."""
    count, positions = len(order), np.argsort(order)
    earliest, latest = (
        extreme.reduceat(positions[tables.scopes], tables.scope_starts[:-1])
        for extreme in (np.minimum, np.maximum)
    )
    reach = np.arange(count)
    np.maximum.at(reach, earliest, latest)
    ends, reach = [1], np.maximum.accumulate(reach)
    while ends[-1] < count:
        ends.append(max(int(reach[ends[-1] - 1]), ends[-1]) + 1)
    return np.searchsorted(ends, positions, "right")


class LevelSweep:
    """A program that meets the levels in ascending order, and the tables that each hands to the next."""

    def __init__(self, program: Program, levels: Integers) -> None:
        self.program, self.level_count = program, int(levels.max()) + 1
        step_levels = levels[program.variables[program.shifts == NONE]][
            starts_of((program.shifts == NONE).astype(np.int64))[:-1]
        ]  # a split belongs to the next bucket
        self.first_steps = np.searchsorted(step_levels, np.arange(self.level_count + 1))
        read_in = np.full(len(program.sizes), self.level_count)
        read_in[program.inputs] = np.repeat(step_levels, np.diff(program.input_starts))
        made = np.stack([program.shifts, program.outputs], axis=1).ravel()
        made, made_in = made[made != NONE], np.repeat(step_levels, 2)[made != NONE]
        #: The tables that outlast their level, which include the constants, and the level that made each.
        self.lasting, self.made_in = made[read_in[made] > made_in], made_in[read_in[made] > made_in]
        self.starts = starts_of(program.sizes[self.lasting].astype(np.int64))
        self.is_constant = np.diff(program.scope_starts)[self.lasting] == 0

    def fronts_of(self, slabs: Integers) -> Integers:
        """Which of the lasting tables enter a slab from outside, given each level's slab."""
        is_last_of_slab = np.diff(slabs, append=NONE) != 0
        return np.flatnonzero(is_last_of_slab[self.made_in] & ~self.is_constant)

    def constants_before(self, fronts: Floats, slabs: Integers) -> Floats:
        """For each slab, the sum of the constants that were made before it."""
        values, count = fronts[self.starts[:-1][self.is_constant]], int(slabs.max()) + 1
        totals = sums_by(slabs[self.made_in[self.is_constant]], values, count)
        is_ascending = slabs[0] == 0
        before = np.concatenate([[0.0], np.cumsum(totals if is_ascending else totals[::-1])[:-1]])
        return before if is_ascending else before[::-1]


class FrontKeeper(Passes):
    """Passes that keep the fronts of the tightest on each side. Use `along`."""

    sweep: LevelSweep
    best: dict[float, tuple[float, Floats]]  #: For each side: its value, and the lasting tables end to end.

    @classmethod
    def along(cls, tables: Tables, sweep: LevelSweep, memory: float) -> "FrontKeeper | None":
        passes = cls.within(tables, sweep.program, False, memory - _COPIES * 8 * sweep.starts[-1], False)
        if passes is not None:
            passes.sweep, passes.best = sweep, {}
        return passes

    def forward(self, side: float, sharing: float = 0.0) -> Work[float]:
        if side == MIDDLE:
            return (yield from super().forward(side, sharing))
        sweep, memory = self.sweep, self.memory
        fronts, sizes = np.empty(sweep.starts[-1]), np.diff(sweep.starts)
        moves = memory.places[sweep.lasting] - sweep.starts[:-1]
        first_tables = np.searchsorted(sweep.made_in, np.arange(sweep.level_count + 1))
        self._setting, self._in_place = (side, sharing), self.segments[-1]
        for level in range(sweep.level_count):
            yield from self._run_between(*sweep.first_steps[level : level + 2].tolist())
            own = slice(first_tables[level], first_tables[level + 1])
            entries = np.arange(sweep.starts[own.start], sweep.starts[own.stop])
            fronts[entries] = memory.values[entries + np.repeat(moves[own], sizes[own])]
        value = self.tables.offset + float(fronts[sweep.starts[:-1][sweep.is_constant]].sum())
        if side not in self.best or side * value < side * self.best[side][0]:
            self.best[side] = value, fronts
        return value


@dataclass(frozen=True)
class Slabs:
    """One division of the levels into slabs, and the model that they make with their fronts."""

    tables: Tables
    levels: Integers  #: Of each variable.
    slabs: Integers  #: Of each level, ascending from 0.
    sweeps: tuple[LevelSweep, LevelSweep]  #: Upwards through the levels, and downwards.

    @cached_property
    def factors(self) -> Integers:
        """The model's factors that lie within a slab. The unary ones are among them, and come first."""
        slabs, firsts = self.slabs[self.levels[self.tables.scopes]], self.tables.scope_starts[:-1]
        return np.flatnonzero(np.minimum.reduceat(slabs, firsts) == np.maximum.reduceat(slabs, firsts))

    @cached_property
    def _fronts(self) -> tuple[Integers, Integers]:
        return self.sweeps[0].fronts_of(self.slabs), self.sweeps[1].fronts_of(self.slabs[::-1])

    def plan(self, order: Integers, budget: Budget) -> ExactPlan | None:
        """An exact plan for the slabs' model, whose tables have no values yet."""
        parts = [(self.tables.scope_starts, self.tables.scopes, self.factors)] + [
            (sweep.program.scope_starts, sweep.program.scopes, sweep.lasting[chosen])
            for sweep, chosen in zip(self.sweeps, self._fronts, strict=True)
        ]
        tables = Tables.build(
            self.tables.cardinalities,
            np.concatenate([np.diff(starts)[chosen] for starts, _, chosen in parts]),
            np.concatenate([scopes[positions_of(starts, chosen)] for starts, scopes, chosen in parts]),
            np.empty(0),
        )
        return OrderSearch(tables, budget, order).improve(budget, seconds=_ORDERING_SECONDS)

    def bounds(
        self, plan: ExactPlan, fronts: tuple[Floats, Floats], is_upper: bool, budget: Budget
    ) -> tuple[float, Floats] | None:
        """One side's bound on log Z, and on the log of Z(entry) for each entry of `factors`."""
        own = self.tables.values[positions_of(self.tables.starts, self.factors)]
        entering = (
            values[positions_of(sweep.starts, chosen)]
            for sweep, chosen, values in zip(self.sweeps, self._fronts, fronts, strict=True)
        )
        tables = plan.tables._replace(values=np.concatenate([own, *entering]))
        plan = ExactPlan(tables, plan.order, plan.unordered, plan.parents)
        run, program = ExactRun(plan, plan.layout(True, budget.memory), budget), plan.program
        if not run.completes(run.forward()):
            return None
        slab_of, is_root = self.slabs[self.levels], np.diff(program.scope_starts)[program.outputs] == 0
        roots = run.memory.values[run.memory.places[program.outputs[is_root]]]
        totals = sums_by(slab_of[program.variables[is_root]], roots, int(self.slabs[-1]) + 1)
        totals += self.tables.offset + self.sweeps[0].constants_before(fronts[0], self.slabs)
        totals += self.sweeps[1].constants_before(fronts[1], self.slabs[::-1])
        if not run.completes(run.backward()):
            return None
        beliefs = read_beliefs(tables, run.memory.beliefs)[1][: len(own)] + is_upper * _UNDERFLOW
        factors = owners_of(tables.starts[: len(self.factors) + 1])
        with np.errstate(divide="ignore"):
            logs = np.log(beliefs) + totals[slab_of[tables.scopes[tables.scope_starts[factors]]]]
        return float(totals.min() if is_upper else totals.max()), np.where(own > -math.inf, logs, own)
