"""The counting search as an engine: exact log Z, marginals and samples where hard constraints abound."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._arrays import Integers, starts_of
from ..core.answer import Answer, Draws
from ..core.budget import Budget
from ..core.costs import Quote
from ..core.engine import Engine, Goal, Offer, Step
from ..core.finding import Finding
from ..elimination.exact.engines import exact_finding
from ..elimination.shared_orders import Orders
from ..models import FactorGraph, Tables
from ..simplify.problem import Problem
from ..simplify.rounding import has_plain_weights
from .circuit import draw, probabilities
from .encoding import count_weighted_entries, encode
from .priorities import priorities_along
from .search import Search

_SECONDS_PER_LITERAL = 5e-8
_BYTES_PER_LITERAL = 60
_SECONDS_PER_LINK = 3e-7
_SOLVER_BYTES = 20_000_000  # Most of this is room for learnt clauses.
WORK_PER_SLICE = 2_000_000
_SECONDS_PER_WORK = 1e-8
_SLICES_IN_A_STEP = 4
_FEW_WEIGHTS = 0.1  # With fewer for each zero, counting is the likeliest way to an exact answer.
_PROMISES = {True: 3.0, False: 0.5}  # So it then gets most of the time, and otherwise about a third.
_WORK_BEFORE_JUDGING = 50_000_000  # This is about half a second, which takes most searches to the bottom.
_NEAR_THE_TOP = 20  # The cache and conflicts may settle so many decisions all at once.
_OPTIMISM = 2
_BITS_PER_SLICE = 1 << 20  # A slice draws so many bits of samples.
# With more weighted entries for each zero, propagation decides little and elimination is faster.
_MOST_WEIGHTED = 4
_MUCH_BETTER = 8  # An order that is so many times better is worth starting again for.


def softness(problem: Problem) -> float:
    """How many entries of the tables over several variables carry a weight, for each one that is a zero."""

    def measure() -> float:
        if not isinstance(problem.model, FactorGraph) or not problem.traits.has_zeros:
            return math.inf
        tables = problem.model.tables
        return count_weighted_entries(tables) / int(np.count_nonzero(tables.values == -np.inf))

    return problem.analysis(Counting, measure)


def new_search(tables: Tables, orders: Orders) -> Search:
    clauses, order = (
        encode(tables),
        orders.search.of_any_width() if orders.plan is None else orders.plan.order,
    )
    priorities = np.zeros(clauses.bit_count)
    if order is not None:
        scores = priorities_along(orders.search.graph, order)
        priorities[clauses.state_literals // 2] = np.repeat(scores, tables.cardinalities)
    return Search(clauses, priorities)


class Counting(Engine[Problem]):
    """Until it ends, the solutions that it has counted so far give a lower bound.

    Each time its work doubles, the pace at which it has climbed back towards its first decision foretells the
    rest. That is generous, since the pace slows on the way up.
    """

    name = "counting"
    _search: Search | None = None
    _has_ended = False
    _operations = math.inf  # of the plan whose order the search follows
    _checked = (0, 0)  # the work, and the untouched decisions, when the pace was last taken
    _pending = 0.0

    @cached_property
    def _setup(self) -> Quote | None:
        problem = self.problem
        if self.query.factor_marginals or softness(problem) > _MOST_WEIGHTED:
            return None
        if not has_plain_weights(tables := problem.model.tables):
            return None
        literals = float(
            np.diff(tables.starts) @ tables.arities + tables.cardinalities @ tables.cardinalities
        )
        seconds = _SECONDS_PER_LITERAL * literals + _SECONDS_PER_LINK * problem.traits.links
        return Quote(seconds, _BYTES_PER_LITERAL * literals + _SOLVER_BYTES)

    def _starts_again(self, orders: Orders) -> bool:
        operations = math.inf if orders.plan is None else orders.plan.operations
        return self._search is None or _MUCH_BETTER * operations < self._operations

    def offers(self, budget: Budget) -> Iterator[Offer]:
        orders, is_close = (
            self.ledger.note(Orders),
            self.ledger.gap <= self.query.gap and not self.query.count,
        )
        if self._has_ended or is_close or orders is None or self._setup is None:
            return
        seconds, memory = self._setup if self._starts_again(orders) else (0.0, self.bytes_held)
        yield Offer(
            (Goal.EXACT,),
            seconds + _SLICES_IN_A_STEP * WORK_PER_SLICE * _SECONDS_PER_WORK,
            memory,
            promise=_PROMISES[softness(self.problem) < _FEW_WEIGHTS],
            pending=0.0 if self._starts_again(orders) else self._pending,
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        orders = self.ledger.note(Orders)
        assert orders is not None
        assert self._setup is not None
        if self._search is None or self._starts_again(orders):
            self._search, self._checked = new_search(self.problem.model.tables, orders), (0, 0)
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
            yield (search.work - before) * _SECONDS_PER_WORK
        if search.log_z is None:
            self._take_pace(search)
            yield Finding(lower=search.lower_bound())
            return
        self._has_ended = True
        if search.log_z == -math.inf:
            yield Finding(upper=-math.inf)
            return
        shares = probabilities(search.circuit)[search.clauses.state_literals].clip(0, 1)
        rows = self._rows(search, budget) if self.query.task == "draw" else None
        draws = None if rows is None else Draws(rows, len(rows), self.name, drift=0.0)
        answer = Answer.exactly(search.log_z, marginals=shares, draws=draws)
        yield exact_finding(answer, self.query.marginal_bounds)

    def _take_pace(self, search: Search) -> None:
        work, untouched = self._checked
        if search.work >= max(2 * work, _WORK_BEFORE_JUDGING):
            doublings = (search.untouched - _NEAR_THE_TOP) / max(1, untouched - search.untouched) / _OPTIMISM
            self._pending = max(doublings, 0.0) * (search.work - work) * _SECONDS_PER_WORK if work else 0.0
            self._checked = search.work, search.untouched

    def release(self) -> None:
        super().release()
        self._search = None

    def _rows(self, search: Search, budget: Budget) -> Integers | None:
        """Independent samples, or None if Ctrl-C comes first."""
        bit_count, literals = search.clauses.bit_count, search.clauses.state_literals
        sizes = self.problem.model.cardinalities
        firsts, generator = starts_of(sizes)[:-1], np.random.default_rng(budget.seed)
        ranks = np.arange(len(literals)) - np.repeat(firsts, sizes)
        rows, step = np.empty((self.query.count, len(sizes)), np.int64), 1 + _BITS_PER_SLICE // bit_count
        for first in range(0, len(rows), step):
            if budget.interrupted:
                return None
            bits = np.empty((len(rows[first : first + step]), bit_count), np.int8)
            draw(search.circuit, generator.random(bits.shape), np.empty(bit_count + 1, np.int64), bits)
            holds = bits[:, literals // 2] == literals % 2
            rows[first : first + step] = np.add.reduceat(holds * ranks, firsts, axis=1)
        return rows
