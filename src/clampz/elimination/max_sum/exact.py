"""Exact marginal MAP along a constrained order."""

import math

import numpy as np

from ..._arrays import Flags
from ...core.budget import Budget
from ...core.slices import Work
from ..exact.plan import ExactPlan
from ..exact.run import ExactRun
from .beam import COLD, Listing, list_best


def best_few(plan: ExactPlan, maximised: Flags, count: int, budget: Budget) -> Work[Listing | None]:
    """The `count` best states, or all that are allowed, rated by their scores. None if the budget ends."""
    run = ExactRun(plan, plan.layout(True, budget.memory), budget)
    run.weights[maximised[run.program.variables]] = COLD
    yield from run.forward()
    if (value := run.log_z) == -math.inf:
        return Listing(np.zeros((0, maximised.sum()), np.int64), np.zeros(0), value)
    segments = run.segments_backwards()
    return list_best(run.program, run.memory, value, segments, maximised, count, -math.inf, budget)
