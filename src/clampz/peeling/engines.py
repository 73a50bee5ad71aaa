"""The bounds of bounded elimination as engines: one for each side, kind of split and way of guiding it.

Where couplings are moderate, one pass that the unary tables guide is nearly as tight as any number, and so it
can afford larger tables. Strong couplings need a guide from the bound's own backward passes.
"""

import copy
import math
from typing import ClassVar

import numpy as np

from ..core.budget import Budget
from ..core.engine import FAVOURITE, LONG_SHOT, USUAL_PRIOR, Goal, Offer, Step
from ..core.finding import Finding
from ..core.slices import Work
from ..elimination.bounded.passes import Passes, Replan
from ..elimination.bounded.reparametrisation import reparametrised
from ..elimination.bounded.scheme import Kind, Scheme
from ..elimination.bounded.splits import LOWER, UPPER
from ..elimination.layout import Layout
from ..elimination.program import NONE, Program
from ..elimination.shared_orders import Orders
from ..models import Tables
from ..simplify.problem import Problem
from .envelope import Envelope
from .growing import Growing, Leader, UpperBeliefs
from .rounds import Effort, RoundOutcome, lower_round, one_pass, upper_round

_ENVELOPE_SHARE = 0.1  # The guide that an envelope keeps may take this share of a round's memory.
#: Doubling the tables closes about this share of the gap, which a further pass must match.
_GAINS = {Kind.PEEL: 0.3, Kind.MIXED: 0.12, Kind.BUCKETS: 0.12, Kind.WEIGHTED: 0.1}
_AT_LIMIT = 0.1  # Once the tables can grow no more, it need match only this share of that.
_SPARE_PASSES = 1.15  # Larger tables need a few more passes than the last round did.
_MOST_PASSES = 60  # A round has at most so many passes.
_REACH = 7.0  # Rejection sampling needs an upper bound within about so many nats.
_CLOSING = 0.8  # At best the upper bound's distance falls as the time to this power.
_LONGEST_FOR_DRAWS = 120.0  # With no time limit, perfect samples are not awaited for longer.
_WORTH_A_GUIDE = 0.05  # With a smaller gap for each variable, it matters little where the slack falls.
_SECOND_PROMISE = 1.3  # A first pass spends most of its time on setting up, so the second gains far more.
_LATE = 0.96  # A pass that needs this share of its lease may well end too late...
_IN_TIME = 0.85  # ...so its rest is planned again, to take this share.
_FEW_NEIGHBOURS = 6  # A bucket holds most of a variable's neighbours if it has no more than so many.


def _sparsity(problem: Problem) -> float:
    return min(1.0, _FEW_NEIGHBOURS * problem.traits.count / max(problem.traits.links, 1)) ** 2


class _Above(Growing):
    goals = (Goal.UPPER,)

    def offers(self, budget: Budget) -> list[Offer]:  # type: ignore[override]
        """For samples, a bound is of use only once it is close enough to draw from."""
        offers = list(super().offers(budget))
        own = self.ledger.bounds_by.get(self.name)
        if self.query.task != "draw" or own is None or not offers:
            return offers
        distance = max(own[1] - self.ledger.hopeful_log_z, 0.0)
        pending = offers[0].shortest * (min(distance / _REACH, 1e6) ** (1 / _CLOSING) - 1)
        is_near = pending + offers[0].seconds < _LONGEST_FOR_DRAWS
        return [offers[0]._replace(pending=max(pending, 0.0))] if is_near else []

    def envelope(self, passes: Passes, value: float, budget: Budget) -> Envelope | None:
        """The pass that has just ended, if it is the lowest to draw from."""
        kept = self.ledger.note(Envelope)
        is_lowest = -math.inf < value < (kept.upper if kept else math.inf)
        fits = passes.is_fresh or passes.guide.values.nbytes < _ENVELOPE_SHARE * budget.memory
        return Envelope.of(passes, value) if self.wants_envelope and is_lowest and fits else None

    def lead(self, scheme: Scheme, passes: Passes, outcome: RoundOutcome) -> Step:
        leader, widths = self.ledger.note(Leader), self.widths
        known = self.ledger.note(UpperBeliefs)
        if outcome.beliefs is not None and (known is None or outcome.value <= known.upper):
            yield Finding(note=UpperBeliefs(outcome.value, outcome.beliefs))
        if leader is None or outcome.value <= leader.upper:
            widths.learn_slacks(passes)
            yield Finding(note=Leader(outcome.value, scheme, copy.copy(widths), self.is_at_limit))


class _OnePass(Growing):
    method, needed, goes_backwards = "peel", 1.0, False

    def kind(self, orders: Orders) -> Kind | None:
        return Kind.PEEL if orders.search.is_like_a_lattice else Kind.MIXED

    def prior(self, orders: Orders) -> float:
        """On a lattice, nothing else gives a useful interval sooner."""
        return FAVOURITE if orders.search.is_like_a_lattice else FAVOURITE / 4 * _sparsity(self.problem)

    def promise(self, orders: Orders) -> float:
        is_second = self.rounds == 1 and orders.search.is_like_a_lattice
        return _SECOND_PROMISE if is_second else super().promise(orders)

    def tables(self) -> Work[Tables]:
        return self.propagated_tables()

    def replan(self, scheme: Scheme, tables: Tables, budget: Budget) -> Replan:
        """A pass that would end too late to count goes on with narrower buckets."""
        orders, lease = self.ledger.note(Orders), budget.lease
        assert orders is not None

        def planning() -> Work[tuple[Program, Layout]]:
            planned = yield from scheme.plan_forwards(tables, self.widths.sizes, math.inf)
            assert planned is not None
            return planned

        def if_late(program: Program, steps: int, seconds: float) -> Work[tuple[Program, Layout]] | None:
            if lease is None or seconds < _LATE * lease.seconds:
                return None
            later = scheme.order[np.count_nonzero(program.shifts[:steps] == NONE) + 1 :]
            time_left = _IN_TIME * (lease.seconds - self.setup_seconds)
            sizes, cost = self.widths.narrowed(later, time_left, orders.search.graph)
            if self.setup_seconds + cost > _LATE * seconds or (sizes == self.widths.sizes).all():
                return None
            self.widths.sizes = sizes
            return planning()

        return if_late


class OnePassAbove(_OnePass, _Above):
    name = "one pass above"

    def round(self, scheme: Scheme, passes: Passes, offer: Offer, budget: Budget) -> Step:
        passes.replan = self.replan(scheme, passes.tables, budget)
        outcome = yield from one_pass(passes, UPPER, lambda value: self.envelope(passes, value, budget))
        yield from self.lead(scheme, passes, outcome)


class OnePassBelow(_OnePass):
    name, goals = "one pass below", (Goal.LOWER,)

    def round(self, scheme: Scheme, passes: Passes, offer: Offer, budget: Budget) -> Step:
        if self.problem.traits.has_zeros and self.ledger.assignment is not None:
            passes.guide.anchor[:] = self.ledger.assignment
        passes.replan = self.replan(scheme, passes.tables, budget)
        yield from one_pass(passes, LOWER)


class _Guided(Growing):
    splits: ClassVar[Kind]
    needed = 6.0

    def kind(self, orders: Orders) -> Kind | None:
        """Peeling one variable after another needs a front of pairs."""
        return None if self.splits is Kind.PEEL and not self.problem.traits.is_pairwise else self.splits

    def prior(self, orders: Orders) -> float:
        """Peeling suits lattices, and the other kinds suit other graphs."""
        if not orders.search.is_like_a_lattice:
            prior = LONG_SHOT if self.splits is Kind.PEEL else 2 * USUAL_PRIOR * _sparsity(self.problem)
        elif self.splits is Kind.PEEL:
            prior = FAVOURITE / 4 * min(1, self.ledger.gap / self.problem.traits.count / _WORTH_A_GUIDE)
        else:
            prior = LONG_SHOT
        return prior / (1 + self._lag()) ** 2

    def _lag(self) -> float:
        """By how many gaps one pass trails some other method on this side. A guide seldom makes up one."""
        ledger, is_upper = self.ledger, Goal.UPPER in self.goals
        own = ledger.bounds_by.get((OnePassAbove if is_upper else OnePassBelow).name)
        if own is None or not 0 < ledger.gap < math.inf or not math.isfinite(own[is_upper]):
            return 0.0
        return (own[1] - ledger.upper if is_upper else ledger.lower - own[0]) / ledger.gap

    @property
    def effort(self) -> Effort:
        return Effort(
            _GAINS[self.splits] * (_AT_LIMIT if self.is_at_limit else 1), min(_MOST_PASSES, self.passes_left)
        )


class _GuidedAbove(_Guided, _Above):
    def tables(self) -> Work[Tables]:
        """Propagation would commit the first guide to one mode, and the bound must see them all."""
        yield from ()
        return self.problem.model.tables

    def round(self, scheme: Scheme, passes: Passes, offer: Offer, budget: Budget) -> Step:
        def note(value: float) -> Envelope | None:
            return None if self.splits is Kind.WEIGHTED else self.envelope(passes, value, budget)

        outcome = yield from upper_round(passes, scheme.kind, self.ledger, self.effort, note)
        self.needed = _SPARE_PASSES * outcome.needed
        yield from self.lead(scheme, passes, outcome)


class _GuidedBelow(_Guided):
    goals = (Goal.LOWER,)

    def tables(self) -> Work[Tables]:
        return reparametrised(self.problem.model.tables, self.ledger.estimate().marginals)

    def round(self, scheme: Scheme, passes: Passes, offer: Offer, budget: Budget) -> Step:
        outcome = yield from lower_round(passes, self.ledger, self.effort, self.query.factor_marginals)
        self.needed = _SPARE_PASSES * outcome.needed


class PeelingAbove(_GuidedAbove):
    name, method, splits = "peeling above", "peel", Kind.PEEL


class PeelingBelow(_GuidedBelow):
    name, method, splits = "peeling below", "peel", Kind.PEEL


class MixedAbove(_GuidedAbove):
    name, method, splits = "mixed splits above", "peel", Kind.MIXED


class MixedBelow(_GuidedBelow):
    name, method, splits = "mixed splits below", "peel", Kind.MIXED


class MiniBucketsAbove(_GuidedAbove):
    name, method, splits = "mini-buckets above", "mini-bucket", Kind.WEIGHTED
    needed = 25.0


class MiniBucketsBelow(_GuidedBelow):
    name, method, splits = "mini-buckets below", "mini-bucket", Kind.BUCKETS
