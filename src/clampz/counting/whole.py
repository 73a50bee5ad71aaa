"""The number of solutions of a formula with no weights, to the last digit."""

import math
from dataclasses import replace

import numpy as np

from ..core.answer import Answer
from ..core.budget import Budget
from ..elimination.orders import OrderSearch
from ..elimination.shared_orders import Orders
from ..models import FactorGraph, Model
from ..models.formula import Formula
from ..simplify.feasibility import with_backbone
from ..simplify.gates import whole_count, with_gates
from ..simplify.reduction import simplify
from ..simplify.summing import sum_out
from .circuit import count_solutions
from .engines import WORK_PER_SLICE, counting_search

_ORDERING_SECONDS = 0.1  # The search for an order takes about this long.
_LEAST_SECONDS = 2.0  # The digits may take this long...
_PATIENCE = 3  # ...or this many times as long as log Z took.


def with_count(answer: Answer, model: Model, budget: Budget) -> Answer:
    """Count again in whole numbers where log Z is exact, but has too few digits to give the count."""
    if not (isinstance(model, Formula) and model._is_unweighted):
        return answer
    if answer.gap > 0 or whole_count(answer, model) is not None:
        return answer
    clauses = Formula._of(model._log_weights, np.diff(model._starts), model._literals)._with(
        evidence=model.evidence
    )
    count = _count(clauses, budget.within(max(_LEAST_SECONDS, _PATIENCE * budget.elapsed)))
    return replace(answer, count=None if count is None else count * int(model._multiplier))


def _count(model: Model, budget: Budget) -> int | None:
    """Every table holds only ones and zeros at every step, so each barren variable sums to 1 or to 2."""
    if budget.expired:
        return None
    simple = simplify(with_gates(model)).model
    remainder = sum_out(simplify(with_backbone(simple.tables, budget)).model.tables, budget)
    factor, simple = (
        1 << round(remainder.least / math.log(2)),
        simplify(FactorGraph._trusted(remainder.tables)).model,
    )
    if not len(simple.cardinalities):
        return factor
    if budget.expired:
        return None
    orders = OrderSearch(simple.tables, budget)
    search = counting_search(simple.tables, Orders(orders, orders.improve(budget, seconds=_ORDERING_SECONDS)))
    while search.log_z is None and not budget.expired and search.advance(WORK_PER_SLICE, budget.memory):
        pass
    if search.log_z is None:
        return None
    count = count_solutions(search.circuit, len(search.clauses.log_weights), budget)
    return None if count is None else factor * count
