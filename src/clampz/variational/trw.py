"""Tree-reweighted belief propagation, for pairwise models. `forests` and `shared.sums` prove its bound."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.answer import Answer
from ..core.budget import Budget
from ..models import Model
from ..result import Result
from .interface import REFINERS, Branch, Refiner, run_refiner
from .kinds import sweeps_on
from .schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class TreeReweighted(Schedule, Refiner):
    """`trw` with its options set."""

    damping_at_first = 1 / 3  # reweighted messages overshoot on all but weak couplings

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        return budget.map(lambda branch: sweeps_on(branch).trw(self, budget), branches)


def trw(
    model: Model,
    *,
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
    """The tree-reweighted upper bound on log Z, and its marginals, for a pairwise model.

    It is exact on a forest. The arguments are those of `bethe`, except that `damping` starts at 1/3 by
    default. The optimum is unique, so there are no restarts.

    Returns:
        A result whose `log_z` and `upper` are the average log Z of forests whose tables average to the
        model's. By convexity that is at least log Z, converged or not.

    Examples:
        >>> model = cz.IsingModel([0.1] * 9, cz.lattice((3, 3)), [0.5] * 12)
        >>> round(cz.trw(model).upper, 1)
        8.5
    """
    budget = Budget.start(time_limit=time_limit, threads=threads, seed=seed)
    refiner = TreeReweighted(tolerance=tolerance, max_iterations=max_iterations, damping=damping)
    return run_refiner("trw", refiner, model, budget, start, marginals, factor_marginals, progress)


REFINERS[trw] = TreeReweighted
