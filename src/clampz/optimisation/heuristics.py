"""Engines that find good assignments, and prove little or nothing."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._arrays import Integers, argmax_runs, starts_of
from ..core.budget import Budget
from ..core.engine import BOUNDS, GROWTH, Goal, Offer, Step
from ..models import Model
from ..sampling.local_search import Climber
from ..signed.anchor import spins_of, states_of
from ..signed.costs import ANNEALING_BYTES_PER_LINK, FEWEST_SWEEPS, LANES, minor_seconds, sweep_seconds
from ..simplify.normalisation import typical_range
from ..simplify.problem import OnSharedTables, OnSpins, OnTables
from .cuts import SPIN_ROUNDING
from .maximiser import Maximiser

if TYPE_CHECKING:
    from ..signed.search import Search

_RECOMBINING = 0.4  # Recombining takes at most about this share of a run on spins.
_THREADED = 0.5  # A run has all the threads if it is so many seconds long for each.
_BYTES_PER_REPLICA = 24  # Scoring a replica takes so many for each spin.
_MELTING = 8  # A run on tables starts at a factor's typical range for every so many neighbours, or for fewer.
_COLDEST = 1 / 30  # It ends at this share of that range.
_SECONDS_PER_LOOKUP = 3e-9  # A sweep takes this long for each state in each of its variable's tables...
_SECONDS_PER_STATE = 2e-8  # ...and this for the state itself.
_BYTES_PER_ENTRY = 24  # Annealing takes so much for each entry.
_SHORTEST = 1e-3  # Setting a run up takes about this long.
_LONGEST = 100.0  # With no time limit, no longer run is made.
_SPIN_PROMISE = 0.6  # However little it has gained, annealing of spins keeps this promise...
_TABLE_PROMISE = 0.15  # ...and that of tables this one.


class Greedy(Maximiser):
    """The start, or each variable's favourite state. No score exceeds the sum of the factors' tops."""

    name = "greedy"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        yield Offer(BOUNDS, 0.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        model = self.problem.model
        upper = float(model._factors.tops().sum())
        upper += SPIN_ROUNDING * abs(upper)  # Normalised tables have no top but 0.
        guesses = self.problem.hints.pop("start", None), favourite_states(model)
        yield max((self.found(states, upper) for states in guesses), key=lambda finding: finding.score)


def favourite_states(model: Model) -> Integers:
    return argmax_runs(model._factors.unary_logs(), starts_of(model.cardinalities))


class SimulatedAnnealing(OnSpins, Maximiser):
    """Ever slower runs of many replicas, which are then recombined."""

    name = "annealing"
    _seconds = 0.0  # of the last run
    _search: "Search | None" = None

    @cached_property
    def _costs(self) -> tuple[float, float, float]:
        """The seconds of a sweep and of the rest of a run, and the bytes."""
        links = self.problem.traits.links + 2 * int(np.count_nonzero(self.model.fields))
        sweep = sweep_seconds(self.problem.traits.count, links) / (1 - _RECOMBINING)
        return sweep, 2 * minor_seconds(links), ANNEALING_BYTES_PER_LINK * links

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.ledger.assignment is None or not self.problem.traits.links or self._seconds > _LONGEST:
            return
        (sweep, rest, memory), has_agreed = self._costs, self._search is not None and self._search.agrees
        shortest, promise = rest + 2 * FEWEST_SWEEPS * sweep, _SPIN_PROMISE * (not has_agreed)
        seconds = max(shortest, GROWTH * self._seconds)
        # More threads make more replicas, which pay only once the runs are long.
        threads = budget.threads if seconds > _THREADED * budget.threads else 1
        memory += _BYTES_PER_REPLICA * LANES * threads * self.problem.traits.count
        shortest = max(shortest * threads, self._seconds / GROWTH)
        yield Offer(
            (Goal.LOWER,), max(seconds, shortest), memory, threads, promise=promise, shortest=shortest
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        from ..signed.search import Search  # SciPy is slow to import

        start, self._seconds = self.ledger.assignment, offer.seconds
        sweeps = max(int((offer.seconds / offer.threads - self._costs[1]) / self._costs[0]), FEWEST_SWEEPS)
        assert start is not None
        self._search = search = self._search or Search(self.model, budget.seed)
        rows = yield from search.annealed(spins_of(start)[None], sweeps, budget)
        yield self.found(states_of(rows[0]))
        yield self.found(states_of((yield from search.recombined(rows, sweeps, budget))))


class _Reheating(Maximiser):
    """Ever slower runs from the best assignment, on a table for each factor."""

    method = SimulatedAnnealing.name
    _seconds = 0.0  # of the last run
    _climber: Climber | None = None

    @cached_property
    def _sweep_seconds(self) -> float:
        traits = self.problem.traits
        return traits.states * (_SECONDS_PER_LOOKUP * (1 + traits.links / traits.count) + _SECONDS_PER_STATE)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.ledger.assignment is not None and self.problem.traits.has_tables and self._seconds < _LONGEST:
            shortest = max(2 * FEWEST_SWEEPS * self._sweep_seconds, self._seconds / GROWTH, _SHORTEST)
            seconds, memory = (
                max(shortest, GROWTH * self._seconds),
                _BYTES_PER_ENTRY * self.problem.traits.entries,
            )
            yield Offer((Goal.LOWER,), seconds, memory, promise=_TABLE_PROMISE, shortest=shortest)

    def work(self, offer: Offer, budget: Budget) -> Step:
        model, start, self._seconds = self.problem.model, self.ledger.assignment, offer.seconds
        assert start is not None
        self._climber, unit = self._climber or Climber(model.tables, budget.seed), typical_range(model)
        hot = unit * max(1.0, self.problem.traits.links / self.problem.traits.count / _MELTING)
        temperatures = np.geomspace(hot, _COLDEST * unit, int(offer.seconds / self._sweep_seconds))
        for count in self._climber.sweeps(states := start.copy(), temperatures):
            if budget.expired:
                break
            yield count * self._sweep_seconds
        yield self.found(states)


class TableAnnealing(OnTables, _Reheating):
    name = "annealing of tables"


class SharedAnnealing(OnSharedTables, _Reheating):
    name = "annealing of shared tables"
