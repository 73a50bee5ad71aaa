"""One round of cuts at one size of table: plan the two sweeps, tune them, and eliminate the slabs.

The two directions run on a thread each, and then the two sides' slabs do.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._arrays import Floats, positions_of
from ...core.budget import Budget
from ...core.slices import Work, finish
from ...models import Tables
from ..exact.plan import ExactPlan
from .cuts import FrontKeeper, Slabs, Sweep, levels_along
from .passes import Cost, Passes
from .scheme import Scheme
from .sides import Record, Side
from .splits import LOWER, MIDDLE, UPPER
from .tuning import MEMORY_SHARE

TUNING_GAIN = 0.1  #: The share of the gap that doubling the passes must close.
LEFT_BY_A_BIT = 0.6  #: Of a gap, at best, when the tables and the time double.
_SLAB_MARGIN, _LEAST_FOR_SLABS = 3, 0.05  # times their nominal cost, and of the time, kept for the slabs
_LOWER_SHARE = 0.5  # of a direction's time, after which the upper side has its turn


class Logs(NamedTuple):
    """One side's bound on log Z, and on the log of Z(entry) for each entry of the model's tables."""

    log_z: float
    entries: Floats

    @classmethod
    def unknown(cls, tables: Tables, side: float) -> "Logs":
        return cls(side * math.inf, np.full(len(tables.values), side * math.inf))


class Effort(NamedTuple):
    """How to guide a sweep, and what that was seen to cost."""

    is_light: bool  #: One pass of propagation guides both sides. Otherwise each side tunes its own guide.
    cost: Cost
    passes: float  #: The round's nominal time on one thread, in forward passes.
    slowness: float  #: Real over nominal seconds.

    def seconds(self, more_bits: int) -> float:
        return self.slowness * self.passes * self.cost.seconds(more_bits)


@dataclass(frozen=True)
class Cuts:
    scheme: Scheme
    bits: int
    sweeps: tuple[Sweep, Sweep]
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
            sweeps, divisions, left = (Sweep(up, levels), Sweep(down, each[-1] - levels)), [], seconds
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

    def run(self, side: Side, effort: Effort | None, budget: Budget) -> tuple[Logs, Logs, Effort | None]:
        """The lower and the upper logs. With no `effort` it tries both kinds, and returns the better."""
        own = replace(budget, memory=int(MEMORY_SHARE * budget.memory), threads=1)
        slabs_seconds = _SLAB_MARGIN * sum(plan.seconds(True, 1) for _, plan in self.divisions)
        tuning = own.within(min((1 - _LEAST_FOR_SLABS) * own.remaining, own.remaining - slabs_seconds))

        def direction(sweep: Sweep) -> tuple[dict[float, tuple[float, Floats]], Effort | None]:
            goes_first = budget.threads == 1 and sweep is self.sweeps[0]
            if (passes := FrontKeeper.along(side.model.tables, sweep, own.memory)) is None:
                return {}, None
            time = tuning.within(tuning.remaining / 2) if goes_first else tuning
            return passes.best, self._guide(replace(side, found=Record()), passes, effort, time)

        (up, seen), (down, _) = budget.map(direction, self.sweeps)

        def eliminate(sign: float) -> Logs:
            logs = Logs.unknown(side.model.tables, sign)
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
        return lower, upper, seen and seen._replace(slowness=seen.slowness * max(1, 2 / budget.threads))

    def _guide(self, side: Side, passes: FrontKeeper, effort: Effort | None, budget: Budget) -> Effort | None:
        """Run one direction's passes. The effort for a larger round is None if this one ran out of time."""

        def gap() -> float:
            return passes.best[UPPER][0] - passes.best[LOWER][0]

        began, light = budget.elapsed, 0.0
        is_light = effort is None or effort.is_light
        if is_light:
            finish(_lightly(passes), budget)
            light, light_gap = passes.spent, math.inf if budget.expired else gap()
        if effort is None or not is_light:
            passes.is_fresh = True
            finish(tuned(side, False, self.scheme, passes), budget.within(_LOWER_SHARE * budget.remaining))
            passes.is_fresh = True
            finish(tuned(side, True, self.scheme, passes), budget)
        if budget.expired:
            return None
        if effort is None:
            more_bits = math.log2(max(passes.spent - light, light) / light)
            is_light = light_gap < math.inf and light_gap * LEFT_BY_A_BIT**more_bits <= gap()
        needed = light if is_light else passes.spent - light
        return Effort(
            is_light, passes.cost, needed / passes.cost.seconds(), (budget.elapsed - began) / passes.spent
        )


def _lightly(passes: FrontKeeper) -> Work[None]:
    yield from passes.forward(MIDDLE)
    yield from passes.backward(1.0)
    yield from passes.forward(LOWER)
    yield from passes.forward(UPPER)


def tuned(side: Side, is_upper: bool, scheme: Scheme, passes: Passes) -> Work[None]:
    """One side's round, which has a bound after its first pass."""
    if not is_upper:
        yield from side.raise_lower(passes, TUNING_GAIN, 1)
        passes.is_fresh = True
    yield from (side.upper_round if is_upper else side.lower_round)(scheme, passes, TUNING_GAIN)
