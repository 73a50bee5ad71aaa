"""The exact methods as engines."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...core.answer import Answer, Draws
from ...core.budget import Budget
from ...core.engine import CERTAIN, Engine, Goal, Offer, Step
from ...core.finding import Finding
from ...simplify.problem import OnSpins, Problem
from ...simplify.trivial_bounds import with_exact_bounds
from ..drawing import draw_exact, drawing_seconds
from ..shared_orders import Orders
from .choose import Route, direct_route, fastest
from .enumeration import can_enumerate, enumerate_spins
from .plan import ExactPlan

QUICK = 0.3  #: An exact method that takes fewer seconds runs before any other engine is even loaded.
_ALONE = 0.3  # Without the marginals that were asked for, log Z has this share of the promise.
_FAR_CHEAPER = 1.5  # Starting again costs a new layout, so the new plan must be so many times cheaper.


def exact_finding(answer: Answer, with_bounds: bool) -> Finding:
    """What an exact method found. If it was stopped, its bounds hold, but it has estimated nothing."""
    if answer.marginals is None or answer.drift == math.inf:
        return Finding(lower=answer.lower, upper=answer.upper, method="exact", clamped=answer.clamped)
    return Finding.of(with_exact_bounds(answer) if with_bounds else answer)


class Enumeration(OnSpins):
    """Lists every state of a few spins, which costs less than finding an order."""

    name = "enumeration"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if not self.query.factor_marginals and can_enumerate(self.model, budget):
            yield Offer((Goal.EXACT,), 0.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        yield exact_finding(enumerate_spins(self.model), self.query.marginal_bounds)


class Conditioning(NamedTuple):
    """Routes that clamp some variables first, which another engine has planned."""

    whole: Route | None  #: To all that the query needs.
    alone: Route | None  #: To log Z alone.


class Elimination(Engine[Problem]):
    """The fastest exact route. Where the marginals are out of reach it settles for log Z alone."""

    name = "exact"
    _direct: tuple[ExactPlan | None, Route | None, Route | None] | None = None  # the routes for a plan

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (orders := self.ledger.note(Orders)) is None:
            return
        model, query, plan = self.problem.model, self.query, orders.plan
        if self._direct is None or self._direct[0] is not plan:
            whole = direct_route(model, plan, budget, query.needs_marginals, query.factor_marginals)
            has_rest = query.needs_marginals and not query.marginal_bounds
            is_near = whole is not None and whole.wall_seconds < QUICK
            alone = direct_route(model, plan, budget, False, False) if has_rest and not is_near else None
            self._direct = plan, whole, alone
        clamped = self.ledger.note(Conditioning) or Conditioning(None, None)
        whole, alone = (fastest(*routes) for routes in zip(self._direct[1:], clamped, strict=True))
        for route, promise in ((whole, CERTAIN), (alone if self.ledger.gap else None, _ALONE * CERTAIN)):
            if route is not None:
                costs = route.seconds, route.memory, route.threads
                yield Offer((Goal.EXACT,), *costs, promise, is_whole=True, detail=route)

    def work(self, offer: Offer, budget: Budget) -> Step:
        """It gives way to an order that has been found meanwhile, if that is far cheaper than the rest."""
        left, marginals, seen = offer.seconds, self.query.needs_marginals, self.ledger.note(Orders)
        for item in offer.detail.steps(budget):
            if isinstance(item, Answer):
                yield exact_finding(item, self.query.marginal_bounds)
                continue
            yield item
            left -= item
            if (orders := self.ledger.note(Orders)) is not seen and orders and (plan := orders.plan):
                seen, is_cheaper = orders, _FAR_CHEAPER * plan.seconds(marginals, 1) < left
                if is_cheaper and plan.fits(marginals, budget.memory, budget.max_entries):
                    return


class QuickElimination(Elimination):
    name, method = "quick exact", "exact"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        first = next(super().offers(budget), None)
        if first is not None and first.promise == CERTAIN and first.detail.wall_seconds < QUICK:
            yield first


class ExactDraws(Engine[Problem]):
    """Eliminates, then draws exact samples from the tables."""

    name = "exact"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (orders := self.ledger.note(Orders)) is not None and (
            offer := drawing_offer(orders.plan, self.query.count, budget)
        ):
            yield offer

    def work(self, offer: Offer, budget: Budget) -> Step:
        if (drawn := draw_exact(offer.detail, budget, self.query.count)) is not None:
            value, rows = drawn
            draws = Draws(rows, len(rows), "exact", drift=0.0) if value > -math.inf else None
            yield Finding(lower=value, upper=value, draws=draws)


class QuickDraws(ExactDraws):
    name, method = "quick exact", "exact"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        return (
            offer for offer in super().offers(budget) if offer.detail.seconds(True, budget.threads) < QUICK
        )


def drawing_offer(plan: ExactPlan | None, count: int, budget: Budget) -> Offer | None:
    """To eliminate by the plan, which is its `detail`, and draw so many assignments. None unless it fits."""
    if plan is None or not plan.fits(True, budget.memory, budget.max_entries):
        return None
    seconds = plan.seconds(True, 1) + drawing_seconds(plan.unordered, count)
    memory = plan.layout(True, budget.memory).bytes
    return Offer((Goal.EXACT,), seconds, memory, budget.threads, CERTAIN, detail=plan)
