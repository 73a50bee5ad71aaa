"""Engines that find good assignments, and prove little or nothing."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._arrays import Integers, argmax_runs, starts_of
from ..core.budget import Budget
from ..core.engine import BOUNDS, GROWTH, Goal, Offer, Step
from ..models import IsingModel, Model
from ..sampling.local_search import Climber
from ..signed.anchor import spins_of, states_of
from ..signed.costs import ANNEALING_BYTES_PER_LINK, FEWEST_SWEEPS, LANES, minor_seconds, sweep_seconds
from ..simplify.normalisation import typical_range
from .cuts import SPIN_ROUNDING
from .maximiser import Maximiser

if TYPE_CHECKING:
    from ..signed.search import Search

_RECOMBINING = 0.4  # Recombining takes at most about this share of a run on spins.
_THREADED = 0.5  # A run has all the threads if it is so many seconds long for each.
_BYTES_PER_REPLICA = 24  # for each spin, while they are scored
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
    """Ever slower runs: of replicas that are then recombined for spins, and from the best for tables."""

    name = "annealing"
    _seconds = 0.0  # of the last run
    _search: "Search | None" = None
    _climber: Climber | None = None

    @cached_property
    def _costs(self) -> tuple[float, float, float]:
        """The seconds of a sweep and of the rest of a run, and the bytes."""
        model, traits = self.problem.model, self.problem.traits
        if isinstance(model, IsingModel):
            links = traits.links + 2 * int(np.count_nonzero(model.fields))
            memory = ANNEALING_BYTES_PER_LINK * links
            return sweep_seconds(traits.count, links) / (1 - _RECOMBINING), 2 * minor_seconds(links), memory
        lookups = traits.states * (1 + traits.links / traits.count)
        return _SECONDS_PER_LOOKUP * lookups + _SECONDS_PER_STATE * traits.states, 0.0, 24 * traits.entries

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits = self.problem.traits
        if self.ledger.assignment is None or not traits.has_tables or self._seconds > _LONGEST:
            return
        if traits.is_spins and not traits.links:
            return
        (sweep, rest, memory), has_agreed = self._costs, self._search is not None and self._search.agrees
        shortest, promise = rest + 2 * FEWEST_SWEEPS * sweep, _PROMISES[traits.is_spins] * (not has_agreed)
        seconds = max(shortest, GROWTH * self._seconds, 1e-3)
        # More threads make more replicas, which pay only once the runs are long.
        threads = budget.threads if traits.is_spins and seconds > _THREADED * budget.threads else 1
        memory += _BYTES_PER_REPLICA * LANES * threads * traits.count * traits.is_spins
        shortest = max(shortest * threads, self._seconds / GROWTH)
        yield Offer(
            (Goal.LOWER,), max(seconds, shortest), memory, threads, promise=promise, shortest=shortest
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        model, start, self._seconds = self.problem.model, self.ledger.assignment, offer.seconds
        sweeps = max(int((offer.seconds / offer.threads - self._costs[1]) / self._costs[0]), FEWEST_SWEEPS)
        assert start is not None
        if isinstance(model, IsingModel):
            from ..signed.search import Search  # SciPy is slow to import

            self._search = search = self._search or Search(model, budget.seed)
            rows = yield from search.annealed(spins_of(start)[None], sweeps, budget)
            yield self.found(states_of(rows[0]))
            yield self.found(states_of((yield from search.recombined(rows, sweeps, budget))))
            return
        self._climber, hot = self._climber or Climber(model.tables, budget.seed), typical_range(model)
        for count in self._climber.sweeps(states := start.copy(), np.geomspace(hot, _COLDEST * hot, sweeps)):
            if budget.expired:
                break
            yield count * self._costs[0]
        yield self.found(states)
