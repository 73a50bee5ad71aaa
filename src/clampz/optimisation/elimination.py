"""Elimination with maxima in place of sums: exact where it fits, and bounded where it does not."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..core.budget import Budget
from ..core.engine import BOUNDS, Offer, Step
from ..core.finding import Finding
from ..core.ledger import Ledger
from ..elimination.drawing import draw_exact
from ..elimination.exact.engines import drawing_offer
from ..elimination.shared_orders import Orders
from ..models.tables import MAX_LOG_WEIGHT
from ..peeling.engines import PeelingAbove
from ..peeling.estimates import BriefJoinGraph
from ..peeling.growing import Growing
from ..sampling.local_search import Climber
from ..simplify.normalisation import TIE, typical_range
from ..simplify.problem import Problem
from .maximiser import Maximiser

_QUICK = 0.03  # An elimination of fewer seconds runs before any other engine is loaded.
_COLD_RANGE = 40.0  # A typical factor's log-weights are scaled to this range, where peeling is tight.
_BOUND_ROUNDING = 1e3 * TIE  # Bounds on log Z promise this much.
_DRAWING_SHARE = 0.25  # This share of a step draws assignments from tables of its own.
_TOO_WARM = 0.1  # The temperature is what holds the bound back once its own gap is this share of the whole.
_FAR_BEHIND = 3.0  # On a dense graph, a bound with so many times the best gap never catches up.
_COLDER = 30.0  # Cooling multiplies beta by this.


class MaxElimination(Maximiser):
    name = "exact"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (orders := self.ledger.note(Orders)) and (offer := drawing_offer(orders.plan, 1, budget)):
            yield offer

    def work(self, offer: Offer, budget: Budget) -> Step:
        if (drawn := draw_exact(offer.detail, budget, 1, best=True)) is not None:
            yield self.proved(None if drawn[0] == -math.inf else drawn[1][0])


class QuickMaxElimination(MaxElimination):
    name, method = "quick exact", "exact"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        return (offer for offer in super().offers(budget) if offer.seconds < _QUICK)


class ColdPeeling(Maximiser):
    """Bounded elimination of the model times a large beta, and a colder one once that is what holds it back.

    exp(beta best) is one of the terms of that model's Z, so any upper bound on its log Z, over beta, is a
    bound. Draws from that model are good assignments.
    """

    name, method = "cold peeling", "peel"
    _engines: tuple[Growing, BriefJoinGraph] | None = None
    _beta = 0.0

    def _cool(self, beta: float) -> None:
        """The engines keep what they know of their costs, and forget the rest."""
        model = self.problem.model
        values = model.tables.values
        self._beta = min(
            beta, 0.1 * MAX_LOG_WEIGHT / float(np.abs(values).max(initial=1, where=values > -np.inf))
        )
        cold, self._cold = Problem(model.scaled(self._beta)), Ledger()
        self._cold.add("orders", Finding(note=self.ledger.note(Orders)))
        for engine in self._engines or ():
            engine.problem, engine.ledger = cold, self._cold

    @property
    def _is_far_behind(self) -> bool:
        ledger = self.ledger
        upper = ledger.bounds_by[self.name][1] if self.name in ledger.bounds_by else math.inf
        return self.problem.traits.is_dense and _FAR_BEHIND * ledger.gap < upper - ledger.score < math.inf

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.ledger.note(Orders) is None or not self.problem.traits.has_tables or self._is_far_behind:
            return
        if self._engines is None:
            query = replace(self.query, task="sum")
            self._engines = (
                PeelingAbove(self.problem, query, self.ledger),
                BriefJoinGraph(self.problem, query, self.ledger),
            )
        self._limits = budget
        for offer in self._engines[0].offers(budget):
            seconds, shortest, longest = (
                each / (1 - _DRAWING_SHARE) for each in (offer.seconds, offer.shortest, offer.longest)
            )
            yield offer._replace(goals=BOUNDS, seconds=seconds, shortest=shortest, longest=longest)
        self.limit = self._engines[0].limit

    def work(self, offer: Offer, budget: Budget) -> Step:
        assert self._engines is not None
        bounding, drawing = self._engines
        if not self._beta:
            self._cool(_COLD_RANGE / typical_range(self.problem.model))
        cold, beta = self._cold, self._beta
        yield from self._warmed(
            bounding, offer._replace(seconds=(1 - _DRAWING_SHARE) * offer.seconds), budget
        )
        for own in list(drawing.offers(self._limits))[:1]:
            yield from self._warmed(
                drawing, own._replace(seconds=max(_DRAWING_SHARE * offer.seconds, 1e-3)), budget
            )
        if cold.upper - cold.bare_estimate().log_z < _TOO_WARM * beta * self.ledger.gap < math.inf:
            self._cool(_COLDER * beta)

    def _warmed(self, engine: Growing, offer: Offer, budget: Budget) -> Step:
        """An engine's step on the cold model, with its findings as findings about this one."""
        for item in engine.work(offer, budget):
            if not isinstance(item, Finding):
                yield item
                continue
            self._cold.add(engine.name, item)
            upper, states = item.upper * (1 + math.copysign(_BOUND_ROUNDING, item.upper)), item.assignment
            if states is not None:
                climber = self.problem.analysis(self.name, lambda: Climber(self.problem.model.tables, 0))
                states = climber.cool(states, np.zeros(0), budget)
            yield self.found(states, upper / self._beta)
