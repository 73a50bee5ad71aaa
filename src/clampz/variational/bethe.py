"""The Bethe approximation.

log Z_B is the maximum, over marginals that agree between each factor and its variables, of

    the expected log-weight + sum_factors S(factor's marginal) - sum_i (degree_i - 1) S(variable's marginal),

S being entropy. Its stationary points are the fixed points of belief propagation (Yedidia, Freeman and
Weiss, 2005). It is log Z on a forest, and at most log Z on a balanced Ising model.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from ..core.answer import Answer
from ..core.budget import Budget, whole
from ..errors import InputError
from ..models import Model
from ..result import Result
from ..simplify.trivial_bounds import unary_bound
from .interface import REFINERS, Branch, Refiner, run_refiner
from .kinds import sweeps_on
from .schedule import Schedule
from .sweeps import Sweeps

OPTIMIZERS = ("auto", "belief-propagation", "frank-wolfe")


@dataclass(frozen=True, kw_only=True)
class Bethe(Schedule, Refiner):
    """`bethe` with its options set."""

    optimizer: str = "auto"
    restarts: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.optimizer not in OPTIMIZERS:
            raise InputError(f"optimizer must be one of {', '.join(OPTIMIZERS)}, not {self.optimizer!r}")
        if self.restarts is not None:
            whole("restarts", self.restarts)

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        def solve(group: list[Sweeps[Any]]) -> list[Answer]:
            return group[0].bethe_together(group, self.optimizer, self, self.restarts, budget)

        members = list(map(sweeps_on, branches))
        if len(members) == 1:
            return solve(members)
        groups: dict[Hashable, list[Sweeps[Any]]] = {}
        for member in members:
            groups.setdefault(member.graph_key, []).append(member)
        answers = dict(zip(chain(*groups.values()), chain(*budget.map(solve, groups.values())), strict=True))
        return [answers[member] for member in members]


def in_one_pass(branch: Branch, budget: Budget) -> Answer:
    """What can be said of a branch with no time left: the Bethe value with no sweeps, under a crude bound."""
    answer = Bethe(restarts=0, max_iterations=0).refine([branch], budget)[0]
    if answer.exact:
        return answer
    upper = unary_bound(branch.reduction.model)[0]
    return replace(answer, log_z=min(answer.log_z, upper), upper=upper, stop_reason=budget.stop_reason)


def bethe(
    model: Model,
    *,
    optimizer: str = "auto",
    restarts: int | None = None,
    tolerance: float = 1e-9,
    max_iterations: int = 1000,
    damping: float | None = None,
    start: Result | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    seed: int = 0,
    marginals: bool = True,
    factor_marginals: bool = False,
    progress: bool | None = None,
) -> Result:
    """The Bethe estimate of log Z and the marginals, for any model. It is exact on a forest.

    `time_limit`, `threads`, `seed`, `marginals`, `factor_marginals` and `progress` are as in `solve`, except
    that by default the time is not limited. The result does not depend on `threads`.

    Args:
        optimizer: "belief-propagation"; "frank-wolfe", for Ising models; or "auto", which propagates and,
            if that stalls on an Ising model, finishes by Frank-Wolfe. The result's `method` is then
            "bethe+frank-wolfe".
        restarts: Runs besides the first: from all up, from all down, then at random by `seed`. The best is
            kept. By default there are two, or none on an Ising model whose weak couplings prove that it
            has one fixed point.
        tolerance: Converged means that a sweep would change no message by more, as a log. For Frank-Wolfe
            it limits the relative duality gap.
        max_iterations: The most sweeps and Frank-Wolfe steps, together, from any one start. The result's
            `iterations` is that of the longest run.
        damping: The share of the old message that an update keeps, from 0 to below 1. By default it starts
            at 0, and becomes 1/2 if the residual does not halve in 50 sweeps.
        start: An earlier result for the same variables, to start the first run from. The weights and the
            evidence may differ.

    Returns:
        A result with the estimate as `log_z`. On a balanced Ising model that is also `lower`, converged or
        not, since it is always evaluated at a point of the local polytope.

    Examples:
        >>> model = cz.IsingModel([0.1] * 9, cz.lattice((3, 3)), [0.5] * 12)
        >>> result = cz.bethe(model)
        >>> round(result.lower, 2), result.upper, result.converged
        (7.96, inf, True)
    """
    budget = Budget.start(time_limit=time_limit, threads=threads, seed=seed)
    refiner = Bethe(
        optimizer=optimizer,
        restarts=restarts,
        tolerance=tolerance,
        max_iterations=max_iterations,
        damping=damping,
    )
    return run_refiner("bethe", refiner, model, budget, start, marginals, factor_marginals, progress)


REFINERS[bethe] = Bethe
