"""From a model to its best assignment: normalise, run the query's portfolio, and lift the answer back."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import Query
from ..models.simple import bytes_beyond
from ..simplify.normalisation import Normalised
from ..simplify.problem import Problem
from .scheduler import Scheduler
from .subproblems import Subproblem


def maximise(
    normalised: Normalised,
    query: Query,
    budget: Budget,
    listener: Callable[[float, float, Callable[[], Answer]], None] | None = None,
    earlier: object = None,
) -> Answer:
    """The answer for the original. A hint named `start` holds states of its first variables."""
    if not len(normalised.variables):
        return normalised.lift(Answer.exactly(0.0, method="simplify", assignment=np.zeros(0, np.int64)))
    problem = Problem(normalised.model, earlier)
    if (start := problem.hints.get("start")) is not None:
        missing = len(normalised.original.cardinalities) - len(start)
        problem.hints["start"] = normalised.lower_states(np.pad(start, (0, missing)))
    budget = budget.beside(bytes_beyond(normalised.model, normalised.original))
    root = Subproblem(problem, replace(query, gap=query.gap / normalised.unit), budget)
    for _ in Scheduler([root], budget).run():
        if listener is not None:
            listener(root.ledger.lower, root.ledger.upper, lambda: normalised.lift(root.answer()))
    return normalised.lift(root.answer())
