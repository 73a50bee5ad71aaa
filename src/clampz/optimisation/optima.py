"""Counting the best assignments, by elimination on pairs of a best score and the number of ways to it.

Over a bucket the scores add and the numbers multiply. Removing a variable takes the highest score, and adds
the numbers of the states that tie with it. Numbers are kept as logs.
"""

import numpy as np

from .._arrays import Floats
from ..core.budget import Budget
from ..core.costs import INSTANT
from ..elimination.shared_orders import new_search, ordering_quote
from ..models import Model
from ..simplify.buckets import Scope, joint_factors, summed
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
    sizes, ranks, total = model.cardinalities.tolist(), np.argsort(plan.order).tolist(), 0.0
    scores: list[list[tuple[Scope, Floats]]] = [[] for _ in sizes]
    counts: list[list[tuple[Scope, Floats]]] = [[] for _ in sizes]
    for scope, table in joint_factors(model.tables).items():
        scores[min(scope, key=ranks.__getitem__)].append((scope, table))
    for variable in plan.order.tolist():
        if budget.expired:
            return None
        whole = tuple(sorted({other for scope, _ in scores[variable] for other in scope}))
        rest, axis = tuple(other for other in whole if other != variable), whole.index(variable)
        score, count = summed(scores[variable], whole, sizes), summed(counts[variable], whole, sizes)
        best = score.max(axis=axis, keepdims=True)
        count[score < best - np.maximum(_LEAST_TIE, TIE * np.abs(best))] = -np.inf
        scores[variable] = counts[variable] = []
        if rest:
            following = min(rest, key=ranks.__getitem__)
            scores[following].append((rest, best.squeeze(axis)))
            counts[following].append((rest, np.logaddexp.reduce(count, axis=axis)))
        else:
            total += float(np.logaddexp.reduce(count))
    return total
