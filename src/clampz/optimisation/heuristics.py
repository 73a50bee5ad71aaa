"""Engines that find good assignments, and prove little or nothing."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._arrays import Integers, argmax_runs, starts_of
from ..core.budget import Budget
from ..core.engine import BOUNDS, GROWTH, Goal, Offer, Step
from ..models import IsingModel, Model
from ..sampling.annealing import FEWEST_SWEEPS, Cooling
from ..sampling.kinds import chain_quote
from ..sampling.local_search import Climber
from ..simplify.normalisation import typical_range
from .cuts import SPIN_ROUNDING
from .maximiser import Maximiser

_COLDEST = 1 / 30  # A run on tables ends at this share of its first temperature.
_SECONDS_PER_LOOKUP = 3e-9
_SECONDS_PER_STATE = 2e-8
_LONGEST = 100.0  # With no time limit, no longer run is made.
#: However little it has gained, annealing keeps so much of the time: on spins, and on tables.
_PROMISES = {True: 0.6, False: 0.15}


class Greedy(Maximiser):
    """The start, or each variable's favourite state. No score exceeds the sum of the factors' tops."""

    name = "greedy"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        yield Offer(BOUNDS, 0.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        model = self.problem.model
        upper = float(model._factors.tops().sum()) * (1 + SPIN_ROUNDING * isinstance(model, IsingModel))
        guesses = self.problem.hints.pop("start", None), favourite_states(model)
        yield max((self.found(states, upper) for states in guesses), key=lambda finding: finding.score)


def favourite_states(model: Model) -> Integers:
    return argmax_runs(model._factors.unary_logs(), starts_of(model.cardinalities))


class SimulatedAnnealing(Maximiser):
    """Ever slower runs: of many replicas for spins, and from the best assignment so far for tables."""

    name = "annealing"
    _seconds = 0.0  # of the last run
    _cooling: Cooling | None = None
    _climber: Climber | None = None

    @cached_property
    def _costs(self) -> tuple[float, float]:
        """The seconds of a sweep, and the bytes."""
        model, traits = self.problem.model, self.problem.traits
        if traits.is_spins:
            setup, sweep = chain_quote(model)
            return sweep, setup.memory
        lookups = traits.states * (1 + traits.links / traits.count)
        return _SECONDS_PER_LOOKUP * lookups + _SECONDS_PER_STATE * traits.states, 24 * traits.entries

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.ledger.assignment is None or not self.problem.traits.has_tables or self._seconds > _LONGEST:
            return
        (sweep, memory), has_agreed = self._costs, self._cooling is not None and self._cooling.agrees
        shortest, promise = (
            2 * FEWEST_SWEEPS * sweep,
            _PROMISES[self.problem.traits.is_spins] * (not has_agreed),
        )
        seconds = max(shortest, GROWTH * self._seconds, 1e-3)
        yield Offer(
            (Goal.LOWER,), seconds, memory, promise=promise, shortest=max(shortest, self._seconds / GROWTH)
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        model, start, self._seconds = self.problem.model, self.ledger.assignment, offer.seconds
        sweeps = int(offer.seconds / self._costs[0])
        if isinstance(model, IsingModel):
            self._cooling = self._cooling or Cooling(model, budget.seed)
            yield self.found(self._cooling.run(sweeps, budget)[0])
            return
        assert start is not None
        self._climber, hot = self._climber or Climber(model.tables, budget.seed), typical_range(model)
        yield self.found(self._climber.cool(start, np.geomspace(hot, _COLDEST * hot, sweeps), budget))
