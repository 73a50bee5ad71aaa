"""The search for any allowed assignment, as an engine."""

import math
from collections.abc import Iterator
from functools import cached_property

from ..core.budget import Budget
from ..core.engine import Engine, Goal, Offer, Step
from ..core.finding import Finding
from .feasibility import Constraints
from .problem import Problem

_SECONDS_PER_ENTRY = 2e-7
_BYTES_PER_ENTRY = 100


class Satisfying(Engine[Problem]):
    """Its weight is a first lower bound, and an anchor for the others. If there is none, Z is 0."""

    name = "sat"
    _seconds = 0.0  # of the last step; the solver keeps what it has learnt

    @cached_property
    def _constraints(self) -> Constraints:
        return Constraints(self.problem.model.tables)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits = self.problem.traits
        if self.ledger.assignment is None and traits.has_tables and traits.has_zeros and not self.limit:
            setup = 1e-3 + _SECONDS_PER_ENTRY * traits.entries
            seconds = max(setup, 2 * self._seconds)
            yield Offer(
                (Goal.LOWER,), seconds, _BYTES_PER_ENTRY * traits.entries, promise=1.0, shortest=setup
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        model, marginals, self._seconds = self.problem.model, self.ledger.estimate().marginals, offer.seconds
        preferences = model.tables.values[: self.problem.traits.states] if marginals is None else marginals
        if (states := self._constraints.find(preferences, turn := budget.within(offer.seconds))) is not None:
            score = (
                model._factors.terms(states).sum()
                if self.query.task == "max"
                else model.log_weight(states[None])[0]
            )
            yield Finding(assignment=states, score=float(score))
        elif self._constraints.contradictory:
            yield Finding(upper=-math.inf)
        elif not turn.expired:  # the clauses would be too many
            self.limit = "memory"
