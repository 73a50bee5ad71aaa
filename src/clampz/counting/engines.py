"""The counting search as an engine: exact log Z, marginals and samples where hard constraints abound."""

import math
from collections.abc import Iterator

import numpy as np

from .._arrays import Floats, Integers, starts_of
from ..core.answer import Answer, Draws
from ..core.budget import Budget
from ..core.costs import Quote
from ..core.engine import Engine, Goal, Offer, Step
from ..core.finding import Estimate, Finding
from ..elimination.exact.engines import exact_finding
from ..elimination.shared_orders import Orders
from ..models import Tables
from ..simplify.problem import Problem
from .circuit import draw, visit_chances
from .clauses import clauses_of, encoding_quote, is_formula
from .encoding import WeightedClauses, encode
from .priorities import priorities_along
from .search import CountingSearch
from .upper import Determined

WORK_PER_SLICE = 2_000_000  #: So much of the search's work comes between looks at the clock.
SECONDS_PER_WORK = 1e-8  #: Each unit of it takes this long.
_SLICES_IN_A_STEP = 4  # A step has so many slices.
# Counting is the likeliest way to solve a formula, so it then gets most of the time, and otherwise a third.
_PROMISES = {True: 3.0, False: 0.5}
_WORK_BEFORE_JUDGING = 50_000_000  # This is about half a second, which takes most searches to the bottom.
_NEAR_THE_TOP = 20  # The cache and conflicts may settle so many decisions all at once.
_OPTIMISM = 2  # The doublings of work that seem to be left are divided by this.
_BITS_PER_SLICE = 1 << 20  # A slice draws so many bits of samples.
_MUCH_BETTER = 8  # An order that is so many times better is worth starting again for.


def priorities_of(clauses: WeightedClauses, tables: Tables, orders: Orders) -> Floats:
    order = orders.search.of_any_width if orders.plan is None else orders.plan.order
    priorities = np.zeros(clauses.bit_count)
    if order is not None:
        scores = priorities_along(orders.search.graph, order)
        priorities[clauses.state_literals // 2] = np.repeat(scores, tables.cardinalities)
    return priorities


def counting_search(tables: Tables, orders: Orders, clauses: WeightedClauses | None = None) -> CountingSearch:
    clauses = clauses or encode(tables)
    return CountingSearch(clauses, priorities_of(clauses, tables, orders))


def rows_of(search: CountingSearch, sizes: Integers, count: int, generator: np.random.Generator) -> Integers:
    """Independent samples from the solutions of its circuit."""
    bit_count, literals = search.clauses.bit_count, search.clauses.state_literals
    firsts, rows = starts_of(sizes)[:-1], np.empty((count, len(sizes)), np.int64)
    ranks, step = np.arange(len(literals)) - np.repeat(firsts, sizes), 1 + _BITS_PER_SLICE // bit_count
    for first in range(0, count, step):
        bits = np.empty((min(step, count - first), bit_count), np.int8)
        draw(search.circuit, generator.random(bits.shape), np.empty(bit_count + 1, np.int64), bits)
        holds = bits[:, literals // 2] == literals % 2
        rows[first : first + step] = np.add.reduceat(holds * ranks, firsts, axis=1)
    return rows


def ending(engine: Engine[Problem], search: CountingSearch, budget: Budget) -> Finding:
    """The exact answer of a search that has ended. It has no samples if Ctrl-C comes first."""
    assert search.log_z is not None
    if search.log_z == -math.inf:
        return Finding(upper=-math.inf)
    sizes, count = engine.problem.model.cardinalities, engine.query.count
    generator = np.random.default_rng(budget.seed)
    rows, step = np.empty((count, len(sizes)), np.int64), 1 + _BITS_PER_SLICE // search.clauses.bit_count
    for first in range(0, count, step):
        if budget.interrupted:
            count = 0
            break
        rows[first : first + step] = rows_of(search, sizes, min(step, count - first), generator)
    draws = Draws(rows, count, engine.name, drift=0.0) if count else None
    shares = visit_chances(search.circuit)[search.clauses.state_literals].clip(0, 1)
    answer = Answer.exactly(search.log_z, marginals=shares, draws=draws)
    return exact_finding(answer, engine.query.marginal_bounds)


class Counting(Engine[Problem]):
    """Until it ends, the solutions that it has counted so far give a lower bound, and with a
    determining set the branches that it has closed lower the upper one.

    Each time its work doubles, the pace at which it has climbed back towards its first decision foretells the
    rest. That is generous, since the pace slows on the way up.
    """

    name = "counting"
    _search: CountingSearch | None = None
    _has_ended = False
    _operations = math.inf  # of the plan whose order the search follows
    _checked = (0, 0)  # the work, and the untouched decisions, when the pace was last taken
    _pending = 0.0
    _bounded = 0  # the work when the upper bound was last taken

    @property
    def _setup(self) -> Quote | None:
        return None if self.query.factor_marginals else encoding_quote(self.problem)

    def _starts_again(self, orders: Orders) -> bool:
        operations = math.inf if orders.plan is None else orders.plan.operations
        return self._search is None or _MUCH_BETTER * operations < self._operations

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """Once log Z is known, only a short search is made for the sake of exact marginals."""
        orders, work = self.ledger.note(Orders), 0 if self._search is None else self._search.work
        is_enough = self.ledger.gap <= self.query.gap and not self.query.count and work > _WORK_BEFORE_JUDGING
        if self._has_ended or is_enough or orders is None or self._setup is None:
            return
        seconds, memory = self._setup if self._starts_again(orders) else (0.0, self.bytes_held)
        yield Offer(
            (Goal.EXACT,),
            seconds + _SLICES_IN_A_STEP * WORK_PER_SLICE * SECONDS_PER_WORK,
            memory,
            promise=_PROMISES[is_formula(self.problem)],
            pending=0.0 if self._starts_again(orders) else self._pending,
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        orders = self.ledger.note(Orders)
        assert orders is not None
        assert self._setup is not None
        if self._search is None or self._starts_again(orders):
            self._search = counting_search(self.problem.model.tables, orders, clauses_of(self.problem))
            self._checked, self._bounded = (0, 0), 0
            self._operations, self._pending = math.inf if orders.plan is None else orders.plan.operations, 0.0
            yield self._setup.seconds
        search = self._search
        for _ in range(_SLICES_IN_A_STEP):
            before = search.work
            if not search.advance(WORK_PER_SLICE, budget.memory):
                self._has_ended, self.limit = True, "memory"
            self.bytes_held = search.bytes
            if self._has_ended or search.log_z is not None:
                break
            yield (search.work - before) * SECONDS_PER_WORK
        if search.log_z is not None:
            self._has_ended = True
            yield ending(self, search, budget)
            return
        self._take_pace(search)
        known, lower = self.ledger.note(Determined), search.lower_bound()
        upper = math.inf
        if known is not None and search.work >= 2 * self._bounded:  # it may take as long as a step
            upper, self._bounded = search.upper_bound(known.ceiling.over), search.work
        # Solutions are rare among the assignments, so the middle of a wide interval says less than they do.
        seen = Estimate(log_z=lower, basis="bounds", rank=math.inf) if is_formula(self.problem) else None
        yield Finding(lower=lower, upper=upper, estimate=seen)

    def _take_pace(self, search: CountingSearch) -> None:
        work, untouched = self._checked
        if search.work >= max(2 * work, _WORK_BEFORE_JUDGING):
            doublings = (search.untouched - _NEAR_THE_TOP) / max(1, untouched - search.untouched) / _OPTIMISM
            self._pending = max(doublings, 0.0) * (search.work - work) * SECONDS_PER_WORK if work else 0.0
            self._checked = search.work, search.untouched

    def release(self) -> None:
        super().release()
        self._search = None
