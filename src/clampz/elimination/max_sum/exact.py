"""Exact marginal MAP along a constrained order."""

import math

import numpy as np

from ..._arrays import Flags, Integers
from ...core.budget import Budget
from ..exact.plan import ExactPlan
from ..exact.run import ExactRun
from .beam import COLD, Listing, list_best


def max_sum(plan: ExactPlan, maximised: Flags, budget: Budget) -> tuple[float, Integers | None] | None:
    """The best score and states that reach it, of which there are none if Z = 0. None if the budget ends."""
    if (found := best_few(plan, maximised, 1, budget)) is None:
        return None
    return (float(found.ratings[0]), found.rows[0]) if len(found.rows) else (-math.inf, None)


def best_few(plan: ExactPlan, maximised: Flags, count: int, budget: Budget) -> Listing | None:
    """The `count` best states, or all that are allowed, rated by their scores. None if the budget ends."""
    run = ExactRun(plan, plan.layout(True, budget.memory), budget)
    run.weights[maximised[run.program.variables]] = COLD
    if not run.completes(run.forward()):
        return None
    if (value := run.log_z) == -math.inf:
        return Listing(np.zeros((0, maximised.sum()), np.int64), np.zeros(0), value)
    segments = run.segments_backwards()
    return list_best(run.program, run.memory, value, segments, maximised, count, -math.inf, budget)
