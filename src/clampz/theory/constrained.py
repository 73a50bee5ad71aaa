"""The Bethe optimum with one marginal held fixed, from which the clamping theorem follows.

    log Z_Bi(x) = max of G(q) over q with q_i = x          A_i(x) = log Z_Bi(x) - S(x)

S is binary entropy. On a balanced model A_i is convex, so log Z_Bi(x) <= A_i(0) + c x + S(x) with
c = A_i(1) - A_i(0). As c x + S(x) <= log(1 + e^c), this gives Z_B <= Z_Bi(0) + Z_Bi(1).
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr, logit

from ..core.answer import Answer
from ..core.budget import Budget, amount, whole
from ..errors import InputError
from ..graph.balance import balancing_signs
from ..models import Model
from ..models.checks import as_floats, as_weights
from ..result import Result
from ..simplify.reduction import Reduction
from ..simplify.running import run_method
from ..variational.surface.frank_wolfe import frank_wolfe
from .inputs import free_index, free_spins, probabilities


def constrained_optimum(
    model: Model,
    variable: int,
    marginal: float,
    *,
    tolerance: float = 1e-9,
    max_iterations: int = 1000,
    time_limit: float | None = None,
) -> Result:
    """log Z_Bi(x), the Bethe optimum with q_i = x = `marginal`, as `log_z`; and the marginals that reach it.

    It is the best of three runs of Frank-Wolfe, which may miss the global optimum where there are
    several. The point is feasible for the whole model, so if that is balanced the value is `lower`.
    `variable` is the index i. The options are as in `clampz.bethe`.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> round(cz.theory.constrained_optimum(pair, 0, 0.5).log_z, 4)
        1.5064
    """
    budget, value = Budget.start(time_limit=time_limit), probabilities("marginal", marginal)
    tolerance, max_iterations = amount("tolerance", tolerance), whole("max_iterations", max_iterations)
    if value.ndim:
        raise InputError(f"marginal must be one number, not an array of shape {value.shape}")
    index = free_index(model, free_spins(model)[1], variable)
    clamped = value in (0, 1)

    def method(reduction: Reduction) -> Answer:
        simple = free_spins(reduction.model)[0]
        held = np.arange(len(simple.fields)) == (-1 if clamped else index)
        signs = balancing_signs(len(held), simple.edges, simple.couplings < 0)
        extreme = np.inf * (np.ones(len(held)) if signs is None else signs)
        runs: list[Answer] = []
        for start in (np.zeros(len(held)), extreme, -extreme):
            left = max_iterations - sum(run.iterations for run in runs)
            odds = np.where(held, logit(value), start)
            runs.append(
                frank_wolfe(
                    simple, budget, log_odds=odds, tolerance=tolerance, max_iterations=left, held=held
                )
            )
        best = max(runs, key=lambda run: run.log_z + run.converged * 1e-12 * abs(run.log_z))
        return replace(
            best, iterations=sum(run.iterations for run in runs), factor_marginals=None, state=None
        )

    result = run_method(
        "frank-wolfe",
        model.clamp({variable: int(value)}) if clamped else model,
        budget,
        method,
        keep_scores=True,
    )
    # What is exact for a clamped model is only a part of this model's Z.
    return (
        replace(result, upper=np.inf, exact=False, stop_reason="converged", history=())
        if result.exact
        else result
    )


def optimum_less_entropy(model: Model, variable: int, marginal: float) -> float:
    """A_i(x) = log Z_Bi(x) - S(x), for i = `variable` and x = `marginal`. S is binary entropy.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> round(cz.theory.optimum_less_entropy(pair, 0, 0.5), 4)
        0.8133
    """
    return constrained_optimum(model, variable, marginal).log_z - float(entr(marginal) + entr(1 - marginal))


def entropy_ratio(slope: ArrayLike, marginal: ArrayLike) -> Any:
    """f_c(x) = (1 + e^c) / exp(c x + S(x)) for c = `slope`: at least 1, and 1 at x = 1 / (1 + e^-c).

    The paper's appendix plots f_c without defining it; this form is reconstructed from the proof.

    Examples:
        >>> round(float(cz.theory.entropy_ratio(0, 0.5)), 4)
        1.0
    """
    c, x = as_floats("slope", slope), probabilities("marginal", marginal)
    as_weights("slope", c.ravel())
    try:
        with np.errstate(over="ignore"):
            return np.exp(np.logaddexp(-c * x, c * (1 - x)) - entr(x) - entr(1 - x))
    except ValueError:
        raise InputError(f"the shapes {[c.shape, x.shape]} do not broadcast") from None
