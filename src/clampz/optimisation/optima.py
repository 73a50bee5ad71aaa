"""Counting the best assignments, by elimination on pairs of a best score and the number of ways to it.

Over a bucket the scores add and the numbers multiply. Removing a variable takes the highest score, and adds
the numbers of the states that tie with it. Numbers are kept as logs.
"""

import numpy as np

from ..core.budget import Budget
from ..core.costs import INSTANT
from ..elimination.shared_orders import new_search, ordering_quote
from ..models import Model
from ..simplify.buckets import Buckets, without
from ..simplify.normalisation import TIE
from ..simplify.problem import Problem

_SECONDS_PER_ENTRY = 3e-8  # Elimination on scores and counts takes this long for each entry...
_BYTES_PER_ENTRY = 80  # ...and so many bytes for each entry of its largest table.
_SEARCHING = 0.1  # The search for an order takes this share of the time.
_LEAST_TIE = 1e-10  # Changing tables into spins rounds by less than this share of a typical range.


def log_count_of_optima(model: Model, budget: Budget) -> float | None:
    """For a normalised model that allows some assignment. None if elimination does not fit the budget."""
    if not len(model.cardinalities):
        return 0.0
    problem = Problem(model)
    seconds, memory = ordering_quote(problem)
    if seconds > budget.remaining + INSTANT or memory > budget.memory:
        return None
    plan = new_search(problem, budget).improve(budget, seconds=_SEARCHING * budget.remaining)
    if plan is None or plan.largest > min(budget.max_entries, budget.memory / _BYTES_PER_ENTRY):
        return None
    if plan.operations * _SECONDS_PER_ENTRY > budget.remaining:
        return None
    scores, counts = Buckets(model.cardinalities), Buckets(model.cardinalities)
    scores.add_all(model.tables)
    for variable in plan.order.tolist():
        if budget.expired:
            return None
        rest, axis = without(variable, whole := scores.neighbourhood(variable))
        score, count = (each.take_sum(each.scopes[variable], whole) for each in (scores, counts))
        best = score.max(axis=axis, keepdims=True)
        count[score < best - np.maximum(_LEAST_TIE, TIE * np.abs(best))] = -np.inf
        scores.add(rest, best.squeeze(axis))
        counts.add(rest, np.logaddexp.reduce(count, axis=axis))
    return float(counts.tables[()])
