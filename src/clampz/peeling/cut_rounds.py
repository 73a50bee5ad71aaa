"""One round of cuts at one size of table: plan the two sweeps, tune them, and eliminate the slabs.

The two directions run on a thread each, and then the two sides' slabs do.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, positions_of
from ..core.budget import Budget
from ..core.ledger import Ledger
from ..core.slices import Work, finish
from ..elimination.bounded.passes import Cost, Passes
from ..elimination.bounded.scheme import Scheme
from ..elimination.bounded.splits import LOWER, MIDDLE, UPPER
from ..elimination.exact.plan import ExactPlan
from ..models import Tables
from .cuts import FrontKeeper, LevelSweep, Slabs, levels_along
from .growing import MEMORY_SHARE, upper_beliefs
from .rounds import Effort, lower_round, propagated, run_round, upper_round

LEFT_BY_A_BIT = 0.6  #: Doubling the tables, and so the time, leaves this share of a gap at best.
_EFFORT = Effort(0.1, 8)


class Logs(NamedTuple):
    """One side's bound on log Z, and on the log of Z(entry) for each entry of the model's tables."""

    log_z: float
    entries: Floats

    @classmethod
    def unknown(cls, tables: Tables, side: float) -> "Logs":
        return cls(side * math.inf, np.full(len(tables.values), side * math.inf))


class Guidance(NamedTuple):
    """How to guide a sweep, and what that was seen to cost."""

    is_light: bool  #: One pass of propagation guides both sides. Otherwise each side tunes its own guide.
    cost: Cost
    passes: float  #: The nominal time of one direction, in forward passes.

    def seconds(self, more_bits: int) -> float:
        """Of both directions."""
        return 2 * self.passes * self.cost.seconds(more_bits)


@dataclass(frozen=True)
class Cuts:
    scheme: Scheme
    bits: int
    sweeps: tuple[LevelSweep, LevelSweep]
    divisions: list[tuple[Slabs, ExactPlan]]

    @classmethod
    def planned(
        cls, tables: Tables, scheme: Scheme, sizes: range, with_factors: bool, seconds: float, budget: Budget
    ) -> "Cuts | None":
        """At the first of these sizes, in bits, whose slabs can be eliminated in so many nominal seconds.

        Slabs of one level hold every variable. Two divisions into slabs of two levels hold every factor.
        """
        levels, memory = levels_along(tables, scheme.order), MEMORY_SHARE * budget.memory
        each, backwards = np.arange(levels.max() + 1), replace(scheme, order=scheme.order[::-1].copy())
        for bits in sizes:
            plans = [way.plan(tables, bits, memory) for way in (scheme, backwards)]
            up, down = budget.map(lambda work: finish(work, budget), plans)
            if up is None or down is None:
                continue
            sweeps, divisions, left = (
                (LevelSweep(up, levels), LevelSweep(down, each[-1] - levels)),
                [],
                seconds,
            )
            for division in (each // 2, (each + 1) // 2) if with_factors else (each,):
                plan = (slabs := Slabs(tables, levels, division, sweeps)).plan(scheme.order, budget)
                if plan is None or (left := left - plan.seconds(True, 1)) < 0:
                    break
                if not plan.fits(True, int(memory / 2), budget.max_entries):
                    break
                divisions.append((slabs, plan))
            else:
                return cls(scheme, bits, sweeps, divisions)
        return None

    def run(
        self, tables: Tables, ledger: Ledger, guidance: Guidance | None, budget: Budget
    ) -> tuple[Logs, Logs, Guidance | None]:
        """The lower and the upper logs. With no `guidance` it tries both kinds, and returns the better."""
        own = replace(budget, memory=int(MEMORY_SHARE * budget.memory), threads=1)

        def direction(sweep: LevelSweep) -> tuple[dict[float, tuple[float, Floats]], Guidance | None]:
            if (passes := FrontKeeper.along(tables, sweep, own.memory)) is None:
                return {}, None
            return passes.best, finish(self._guide(ledger, passes, guidance), own)

        (up, seen), (down, _) = budget.map(direction, self.sweeps)

        def eliminate(sign: float) -> Logs:
            logs = Logs.unknown(tables, sign)
            if sign not in up or sign not in down:
                return logs
            tighter, half = np.minimum if sign == UPPER else np.maximum, replace(own, memory=own.memory // 2)
            for slabs, plan in self.divisions:
                if (
                    found := slabs.bounds(plan, (up[sign][1], down[sign][1]), sign == UPPER, half)
                ) is not None:
                    entries = positions_of(slabs.tables.starts, slabs.factors)
                    logs.entries[entries] = tighter(logs.entries[entries], found[1])
                    logs = logs._replace(log_z=float(tighter(logs.log_z, found[0])))
            return logs

        lower, upper = budget.map(eliminate, (LOWER, UPPER))
        return lower, upper, seen

    def _guide(self, ledger: Ledger, passes: FrontKeeper, guidance: Guidance | None) -> Work[Guidance]:
        """Run one direction's passes."""

        def gap() -> float:
            return passes.best[UPPER][0] - passes.best[LOWER][0]

        is_light, light, light_gap = guidance is None or guidance.is_light, 0.0, math.inf
        if is_light:
            yield from _lightly(passes)
            light, light_gap = passes.spent, gap()
        if guidance is None or not is_light:
            for side in (LOWER, UPPER):
                yield from tuned(ledger, side, self.scheme, passes)
        if guidance is None:
            more_bits = math.log2(max(passes.spent - light, light) / light)
            is_light = light_gap < math.inf and light_gap * LEFT_BY_A_BIT**more_bits <= gap()
        return Guidance(
            is_light, passes.cost, (light if is_light else passes.spent - light) / passes.cost.seconds()
        )


def _lightly(passes: FrontKeeper) -> Work[None]:
    yield from passes.forward(MIDDLE)
    yield from passes.backward(1.0)
    yield from passes.forward(LOWER)
    yield from passes.forward(UPPER)


def tuned(known: Ledger, side: float, scheme: Scheme, passes: Passes) -> Work[None]:
    """One side's round from a fresh guide, for the tables that it leaves. Its findings are not kept."""
    (ledger := Ledger()).copy_from(known)
    passes.is_fresh = True
    if side == UPPER:
        yield from run_round(upper_round(passes, scheme.kind, ledger, _EFFORT), "round", ledger)
        return
    yield from propagated(passes, upper_beliefs(ledger), _EFFORT.most_passes)
    yield from run_round(lower_round(passes, ledger, _EFFORT), "round", ledger)
