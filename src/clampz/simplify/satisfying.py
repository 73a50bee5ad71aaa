"""The search for any allowed assignment, as an engine."""

import math
from collections.abc import Iterator
from functools import cached_property

from .._arrays import Integers
from ..core.budget import Budget
from ..core.engine import Engine, Goal, Offer, Step
from ..core.finding import Finding
from .feasibility import Constraints
from .problem import Problem

_SECONDS_PER_ENTRY = 2e-7  # Encoding takes this long for each entry...
_BYTES_PER_ENTRY = 100  # ...and so many bytes.
_SHORTEST = 1e-3  # No step has fewer seconds.


class Satisfying(Engine[Problem]):
    """Its weight is a first lower bound, and an anchor for the others. If there is none, Z is 0."""

    name = "sat"
    _spent = 0.0

    @cached_property
    def _constraints(self) -> Constraints:
        return Constraints(self.problem.model.tables)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits = self.problem.traits
        if self.ledger.assignment is None and traits.has_tables and traits.has_zeros and not self.limit:
            setup = _SHORTEST + _SECONDS_PER_ENTRY * traits.entries
            seconds, memory = max(setup, self._spent), _BYTES_PER_ENTRY * traits.entries
            yield Offer((Goal.LOWER,), seconds, memory, promise=1.0, shortest=setup, longest=seconds)

    def work(self, offer: Offer, budget: Budget) -> Step:
        """Each step leans to the latest marginals, and keeps what the solver has learnt."""
        model, marginals = self.problem.model, self.ledger.estimate().marginals
        preferences = model.tables.values[: self.problem.traits.states] if marginals is None else marginals
        search, end = self._constraints.search(preferences), self._spent + offer.seconds
        try:
            while self._spent < end:
                self._spent += (seconds := next(search))
                yield seconds
        except StopIteration as stop:
            yield self._ending(stop.value)

    def _ending(self, states: Integers | None) -> Finding:
        if states is None:
            self.limit = "" if self._constraints.contradictory else "memory"  # the clauses would be too many
            return Finding(upper=math.inf if self.limit else -math.inf)
        model = self.problem.model
        is_best = self.query.task == "max"
        score = model._factors.terms(states).sum() if is_best else model.log_weight(states[None])[0]
        return Finding(assignment=states, score=float(score))
