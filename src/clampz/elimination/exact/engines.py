"""The exact methods as engines."""

import math
from collections.abc import Iterator

from ...core.answer import Answer, Draws
from ...core.budget import Budget
from ...core.costs import INSTANT
from ...core.engine import Engine, Quote
from ...core.finding import Finding
from ...models import IsingModel
from ...simplify.problem import Problem
from ...simplify.trivial_bounds import with_exact_bounds
from ..drawing import draw_exact, drawing_seconds
from ..shared_orders import best_plan, ordering_quote
from .choose import Route, direct_route
from .enumeration import can_enumerate, enumerate_spins


def exact_finding(answer: Answer, with_bounds: bool) -> Finding:
    """What an exact method found. If it was stopped, its bounds hold, but it has estimated nothing."""
    if answer.marginals is None or answer.drift == math.inf:
        return Finding(lower=answer.lower, upper=answer.upper, method="exact", clamped=answer.clamped)
    return Finding.of(with_exact_bounds(answer) if with_bounds else answer)


class Enumeration(Engine[Problem]):
    """Lists every state of a few spins, which costs less than finding an order."""

    name = "enumeration"

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        model = self.problem.model
        applies = (
            isinstance(model, IsingModel) and not self.query.factor_marginals and can_enumerate(model, budget)
        )
        return Quote(0, 0) if applies else None

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        assert isinstance(self.problem.model, IsingModel)
        yield exact_finding(enumerate_spins(self.problem.model), self.query.marginal_bounds)


class Elimination(Engine[Problem]):
    """Variable elimination, or enumeration of a vertex cover where that is faster."""

    name = "exact"
    _route: Route | None = None
    _has_run = False

    @property
    def with_marginals(self) -> bool:
        return self.query.needs_marginals

    def route(self, seconds: float, budget: Budget) -> Route | None:
        """The way to the answer, among those that fit the memory and the width."""
        plan, factors = best_plan(self.problem, budget), self.query.factor_marginals and self.with_marginals
        return direct_route(self.problem.model, plan, budget, self.with_marginals, factors, may_give_up=True)

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        if self._has_run or not self.ledger.gap or not ordering_quote(self.problem).fits(seconds, budget):
            return None
        self._route = route = self.route(seconds, budget)
        return None if route is None else Quote(route.seconds * (route.seconds > INSTANT), 0)

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        assert self._route is not None
        self._has_run = True
        if (answer := self._route.run(budget)) is not None:
            yield exact_finding(answer, self.query.marginal_bounds)


class ExactDraws(Engine[Problem]):
    """Eliminates, then draws exact samples from the tables."""

    name = "exact"

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        if not ordering_quote(self.problem).fits(seconds, budget):
            return None
        plan = best_plan(self.problem, budget)
        if plan is None or not plan.fits(True, budget.memory, budget.max_entries):
            return None
        needed = plan.seconds(True, budget.threads) + drawing_seconds(plan.unordered, self.query.count)
        return Quote(needed * (needed > INSTANT), 0)

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        plan, count = best_plan(self.problem, budget), self.query.count
        assert plan is not None
        if (drawn := draw_exact(plan, budget, count)) is None:
            return
        value, rows = drawn
        draws = Draws(rows, count, "exact", drift=0.0) if value > -math.inf else None
        yield Finding(lower=value, upper=value, draws=draws)
