"""The cycle bound: Z <= 2^v Z_B, where removing v variables leaves a forest.

Clamping restricts the Bethe optimisation to a face of the local polytope, so no branch has a larger
Z_B than the model. With all v variables clamped each branch is a forest, where Z_B is exact, and
there are 2^v branches: the product of the variables' cardinalities.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.answer import Answer
from ..core.budget import Budget, amount, whole
from ..models import IsingModel, Model
from ..result import Result
from ..simplify.reduction import Reduction
from ..simplify.running import run_method
from ..variational.bethe import bethe
from ..variational.surface.frank_wolfe import frank_wolfe
from ..variational.surface.free_energy import Point
from .structure import cycle_cut, proved_convex


def cycle_bound(
    model: Model, *, tolerance: float = 1e-9, max_iterations: int = 1000, time_limit: float | None = None
) -> Result:
    """log(2^v Z_B) as `log_z`, with the v variables as `clamped`. It is a bound only where `upper` is finite.

    The theorem needs the global optimum Z_B, and an optimiser's value may lie below that. Where the
    free energy is proved convex, the objective lies under its tangent plane at any point, so the value
    there plus the Frank-Wolfe gap is at least log Z_B, converged or not: `upper` is that plus v log 2.
    `lower` is the Bethe method's own.
    `tolerance`, `max_iterations` and `time_limit` are as in `clampz.bethe`.

    Examples:
        >>> triangle = cz.IsingModel([0, 0, 0], [(0, 1), (1, 2), (0, 2)], [0.5, 0.5, -0.5])
        >>> cz.exact(triangle).log_z < cz.theory.cycle_bound(triangle).upper < float("inf")
        True
    """
    budget = Budget.start(time_limit=time_limit)
    tolerance, max_iterations = amount("tolerance", tolerance), whole("max_iterations", max_iterations)

    def method(reduction: Reduction) -> Answer:
        simple = reduction.model
        cut = cycle_cut(simple)
        branches = float(np.log(simple.cardinalities[cut]).sum())
        if len(cut) and isinstance(simple, IsingModel) and proved_convex(simple, budget):
            answer = frank_wolfe(simple, budget, tolerance=tolerance, max_iterations=max_iterations)
            upper = answer.log_z + Point(simple, answer.state).gap + branches
        else:
            seconds = None if time_limit is None else budget.remaining
            found = bethe(
                simple, tolerance=tolerance, max_iterations=max_iterations, time_limit=seconds
            )._answer
            assert found is not None
            answer, upper = found, found.upper if found.impossible or not len(cut) else math.inf
        return replace(
            answer,
            log_z=answer.log_z + branches,
            upper=upper,
            method="cycle-bound",
            clamped=tuple(cut.tolist()),
            factor_marginals=None,
            state=None,
        )

    return run_method("cycle-bound", model, budget, method, marginals=False)
