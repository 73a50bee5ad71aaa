"""The one search for an elimination order on a problem, as engines. They prove nothing themselves."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from .._arrays import Integers
from ..core.budget import Budget
from ..core.costs import Quote
from ..core.engine import CERTAIN, Engine, Goal, Offer, Step
from ..core.finding import Finding
from ..models.pairs import MAX_EXPANSION
from ..simplify.problem import Problem
from .exact.plan import ExactPlan
from .orders import OUT_OF_REACH, OrderSearch

_SECONDS_PER_VARIABLE = 5e-7  # Laying out the graph takes this long for each variable...
_SECONDS_PER_LINK = 1e-7  # ...and this for each link.
_SECONDS_TO_EXPAND = 2e-8  # A model that has kept its tables shared takes this long for each entry.
_BYTES_PER_VARIABLE = 300  # The search takes so much for each variable...
_BYTES_PER_LINK = 60  # ...and so much for each link.
_BYTES_PER_ENTRY = 16  # The tables take so much for each entry, with one copy.
_AT_ONCE = 0.01  # A graph that takes less long to lay out is ordered before anything else is tried.
_FIRST_SECONDS = 0.004  # Those first orders take about this long, unless two alone take longer.
_LONGEST_STEP = 0.1  # A step takes no longer, unless two trials do.
_WORTH_SEARCHING = 0.15  # The search ends once it has cost this share of running the best plan.
#: With this promise, the search has that share before elimination outbids it.
_BEFORE_ELIMINATING = 2 * _WORTH_SEARCHING * CERTAIN
_TOO_WIDE = 2**14  # No better order is likely to fit if the tables are so many times too large.
#: A better order may make the plan so many times faster, and the search is worth so much: before it stalls...
_HOPE = (100.0, 0.5)
_STALLED_HOPE = (OUT_OF_REACH, 0.15)  # ...and after.
_YOUNG_SECONDS = 0.15  # Off a lattice, the first orders are poor, and a search of so many seconds...
_YOUNG_HOPE = (math.inf, 0.5)  # ...has made plans on pedigrees and formulas millions of times faster.
_SELDOM_NARROW = 0.02  # The search can wait on a pairwise model for which the first orders gave no plan.


class Orders(NamedTuple):
    """The search as other engines see it. They use only its methods that change nothing."""

    search: OrderSearch
    plan: ExactPlan | None  #: The best so far.

    @property
    def bytes(self) -> int:
        """Of the tables and the graph, which are kept to the end."""
        arrays = (*self.search.tables, self.search.graph.neighbours, self.search.graph.starts)
        return sum(getattr(array, "nbytes", 0) for array in arrays)

    def greedy(self, seconds: float = math.inf) -> Integers:
        """An order with narrow buckets, to be judged by the bounds that it gives."""
        if self.plan is not None and self.plan.order is not self.search.sweep:
            return self.plan.order
        return self.search.greedy_for_approximation(seconds)


def ordering_quote(problem: Problem) -> Quote:
    """The cost of the tables, the graph and a sweep."""
    traits = problem.traits
    seconds = _SECONDS_PER_VARIABLE * traits.count + _SECONDS_PER_LINK * traits.links
    if (missing := traits.entries - traits.stored) > 0:
        seconds += _SECONDS_TO_EXPAND * missing if traits.entries <= MAX_EXPANSION else math.inf
    memory = (
        _BYTES_PER_VARIABLE * traits.count
        + _BYTES_PER_LINK * traits.links
        + _BYTES_PER_ENTRY * traits.entries
    )
    return Quote(seconds, memory)


def new_search(problem: Problem, budget: Budget) -> OrderSearch:
    """It starts from an earlier call's order, if that was for as many variables."""
    hint = problem.hints.get("order")
    hint = hint if hint is not None and len(hint) == problem.traits.count else None
    return OrderSearch(problem.model.tables, budget, hint, last=problem.last)


class _PublishingOrders(Engine[Problem]):
    def found(self, search: OrderSearch) -> Finding:
        if search.best is not None:
            self.problem.hints["order"] = search.best.order
        return Finding(note=Orders(search, search.best))


class FirstOrders(_PublishingOrders):
    name = "first orders"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (quote := ordering_quote(self.problem)).seconds < _AT_ONCE:
            yield Offer((Goal.EXACT,), *quote)

    def work(self, offer: Offer, budget: Budget) -> Step:
        """They are not tried again on a graph that an earlier call found too wide for them."""
        search, hints, traits = new_search(self.problem, budget), self.problem.hints, self.problem.traits
        is_too_wide = hints.get("too wide") == (size := (traits.count, traits.links))
        if not is_too_wide and search.improve(budget, seconds=_FIRST_SECONDS) is None:
            hints["too wide"] = size
        yield self.found(search)


class Ordering(_PublishingOrders):
    """Lays out a large graph, and searches for a better order while exact elimination is nearly in reach."""

    name = "ordering"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (orders := self.ledger.note(Orders)) is None:
            if (quote := ordering_quote(self.problem)).seconds < math.inf:
                yield Offer((Goal.LOWER, Goal.UPPER, Goal.EXACT), *quote, promise=1.0)
            return
        search, plan = orders
        seconds = max(2 * search.trial_seconds, min(search.spent, _LONGEST_STEP))
        hope, promise = _STALLED_HOPE if search.has_stalled else _HOPE
        if search.spent < _YOUNG_SECONDS and not search.is_like_a_lattice:
            hope, promise = _YOUNG_HOPE
        if not search.pays(_WORTH_SEARCHING) or (search.has_stalled and self.ledger.gap <= self.query.gap):
            return
        traits = self.problem.traits
        memory = _BYTES_PER_VARIABLE * traits.count + _BYTES_PER_LINK * traits.links
        if plan is None:
            yield Offer(
                (Goal.EXACT,), seconds, memory, promise=_SELDOM_NARROW if traits.is_pairwise else promise
            )
        elif plan.largest < _TOO_WIDE * budget.max_entries:
            if not search.has_stalled and plan.fits(False, budget.memory, budget.max_entries):
                pending = plan.seconds(False, budget.threads)
                yield Offer((Goal.EXACT,), seconds, memory, promise=_BEFORE_ELIMINATING, pending=pending)
            yield Offer(
                (Goal.EXACT,), seconds, memory, promise=promise, pending=plan.seconds(False, 1) / hope
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        if (orders := self.ledger.note(Orders)) is None:
            search = new_search(self.problem, budget)
            search.is_like_a_lattice  # noqa: B018 - cached, so that offers need not wait for it
        else:
            search, before = orders.search, orders.search.spent
            search.improve(budget, _WORTH_SEARCHING, before + offer.seconds)
            yield search.spent - before
        yield self.found(search)
