"""Exact marginal MAP along a constrained order."""

import math

from ..._arrays import Flags, Integers
from ...core.budget import Budget
from ..exact.plan import ExactPlan
from ..exact.run import ExactRun
from .beam import COLD, list_best


def max_sum(plan: ExactPlan, maximised: Flags, budget: Budget) -> tuple[float, Integers | None] | None:
    """The best score and states that reach it, of which there are none if Z = 0. None if the budget ends."""
    run = ExactRun(plan, plan.layout(True, budget.memory), budget)
    run.weights[maximised[run.program.variables]] = COLD
    if not run.completes(run.forward()):
        return None
    if (value := run.log_z) == -math.inf:
        return value, None
    found = list_best(
        run.program, run.memory, value, run.segments_backwards(), maximised, 1, -math.inf, budget
    )
    return None if found is None else (value, found.rows[0])
