"""The counting search as an engine: exact log Z, marginals and samples where hard constraints abound."""

import math
from collections.abc import Iterator

import numpy as np

from .._arrays import Integers, starts_of
from ..core.answer import Answer, Draws
from ..core.budget import Budget
from ..core.engine import Engine, Quote
from ..core.finding import Finding
from ..elimination.exact.engines import exact_finding
from ..elimination.shared_orders import best_plan, ordering_quote, orders_of
from ..models import FactorGraph
from ..simplify.problem import Problem
from ..simplify.rounding import has_plain_weights
from .circuit import draw, probabilities
from .encoding import count_weighted_entries, encode
from .priorities import priorities_along
from .search import Search

_SECONDS_PER_LITERAL, _BYTES_PER_LITERAL, _SECONDS_PER_LINK = 5e-8, 60, 3e-7
_SOLVER_BYTES = 20_000_000  # mostly room for learnt clauses
_WORK_PER_SLICE = 3_000_000  # some tens of milliseconds
_WORK_BEFORE_JUDGING = 50_000_000  # about half a second, which takes most searches to the bottom
_NEAR_THE_TOP, _OPTIMISM = 20, 2  # the cache and conflicts may settle so many decisions all at once
_BITS_PER_SLICE = 1 << 20  # of samples
_MOST_WEIGHTED = 4  # entries for each zero; with more, propagation decides little and elimination is faster
_MUCH_BETTER = 8  # times; an order that has gained so much is worth starting again for


def softness(problem: Problem) -> float:
    """How many entries of the tables over several variables carry a weight, for each one that is a zero."""

    def measure() -> float:
        if not isinstance(problem.model, FactorGraph) or not problem.traits.has_zeros:
            return math.inf
        tables = problem.model.tables
        return count_weighted_entries(tables) / int(np.count_nonzero(tables.values == -np.inf))

    return problem.analysis(Counting, measure)


def new_search(problem: Problem, budget: Budget) -> Search:
    tables, orders, plan = problem.model.tables, orders_of(problem, budget), best_plan(problem, budget)
    clauses, order = encode(tables), orders.of_any_width() if plan is None else plan.order
    priorities = np.zeros(clauses.bit_count)
    if order is not None:
        scores = priorities_along(orders.graph, order)
        priorities[clauses.state_literals // 2] = np.repeat(scores, tables.cardinalities)
    return Search(clauses, priorities)


def advance(search: Search, seconds: float, budget: Budget) -> bool:
    """Search for so long, or to the end. False if memory runs out, or it could not end within the budget.

    Each time the work doubles, the pace at which it has climbed back towards its first decision is
    extrapolated. That is generous, since the pace slows on the way up.
    """
    turn, checked = budget.within(seconds), (search.work, search.untouched, budget.elapsed)
    while search.log_z is None and not turn.expired:
        if not search.advance(_WORK_PER_SLICE, budget.memory):
            return False
        work, untouched, then = checked
        if search.log_z is None and search.work >= max(2 * work, _WORK_BEFORE_JUDGING):
            hope = max(1, untouched - search.untouched) * _OPTIMISM * budget.remaining
            if work and (search.untouched - _NEAR_THE_TOP) * (budget.elapsed - then) > hope:
                return False
            checked = search.work, search.untouched, budget.elapsed
    return True


class Counting(Engine[Problem]):
    """Until it ends, the solutions that it has counted so far give a lower bound."""

    name = "counting"
    _search: Search | None = None
    _has_ended = False
    _operations = math.inf  # of the plan whose order the search follows

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        problem = self.problem
        if self._has_ended or self.query.factor_marginals or not self.ledger.gap or budget.expired:
            return None
        if softness(problem) > _MOST_WEIGHTED or not has_plain_weights(tables := problem.model.tables):
            return None
        literals = float(
            np.diff(tables.starts) @ tables.arities + tables.cardinalities @ tables.cardinalities
        )
        ordering = ordering_quote(problem)
        return Quote(
            ordering.seconds + _SECONDS_PER_LITERAL * literals + _SECONDS_PER_LINK * problem.traits.links,
            ordering.memory + _BYTES_PER_LITERAL * literals + _SOLVER_BYTES,
        )

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        plan = best_plan(self.problem, budget)
        operations = math.inf if plan is None else plan.operations
        if self._search is None or _MUCH_BETTER * operations < self._operations:
            self._search, self._operations = new_search(self.problem, budget), operations
        search = self._search
        self._has_ended = not advance(search, seconds, budget) or search.log_z is not None
        # It keeps its place only while that leaves the other engines nearly all of the memory.
        if self._has_ended or 4 * search.bytes > budget.memory:
            self._search = None
        self.bytes_held = 0 if self._search is None else search.bytes
        if search.log_z is None:
            yield Finding(lower=search.lower_bound())
        elif search.log_z == -math.inf:
            yield Finding(upper=-math.inf)
        else:
            shares = probabilities(search.circuit)[search.clauses.state_literals].clip(0, 1)
            rows = self._rows(search, budget) if self.query.task == "draw" else None
            draws = None if rows is None else Draws(rows, len(rows), self.name, drift=0.0)
            answer = Answer.exactly(search.log_z, marginals=shares, draws=draws)
            yield exact_finding(answer, self.query.marginal_bounds)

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
