"""Naive mean field.

For any distribution q, log Z = E_q[log-weight] + S(q) + KL(q || p), and KL >= 0. So the expected log-weight
plus the entropy is a lower bound at every iterate, and coordinate ascent over independent q only raises it.

A clamped model starts from its parent's q. If F_k is that start's value in the branch x_i = k, the parent's
value is sum_k q_i(k) (F_k - log q_i(k)) <= log sum_k exp(F_k), so clamping never lowers the bound.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Floats, starts_of
from ..core.answer import Answer
from ..core.budget import Budget, whole
from ..models import Model, Tables
from ..result import Result
from .interface import REFINERS, Branch, Refiner, run_refiner
from .kinds import sweeps_on
from .schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class MeanField(Schedule, Refiner):
    """`mean_field` with its options set."""

    restarts: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("restarts", self.restarts)

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        return budget.map(lambda branch: self._solve(branch, budget), branches)

    def _solve(self, branch: Branch, budget: Budget) -> Answer:
        model, sweeps = branch.reduction.model, sweeps_on(branch)
        is_independent = model._factors.factor_count == len(model.cardinalities)
        if is_independent and (answer := sweeps.bethe(Schedule(), 0, budget)).exact:
            return replace(answer, method="mean-field")
        answer = sweeps.mean_field(self, self.restarts, budget)
        if branch.wants_tables and answer.marginals is not None:
            return replace(answer, factor_marginals=_products(model.tables, answer.marginals))
        return answer


def _products(tables: Tables, marginals: Floats) -> Floats:
    """Each factor's marginal under independent variables, laid out as `tables.values`."""
    first_state, products = starts_of(tables.cardinalities), np.ones(tables.entries)
    for entries, slots, states in tables.states_by_axis():
        products[entries] *= marginals[first_state[tables.scopes[slots]] + states]
    return products


def mean_field(
    model: Model,
    *,
    restarts: int = 2,
    tolerance: float = 1e-9,
    max_iterations: int = 1000,
    start: Result | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    seed: int = 0,
    marginals: bool = True,
    factor_marginals: bool = False,
    progress: bool | None = None,
) -> Result:
    """The mean-field lower bound on log Z, and the independent marginals that give it, for any model.

    With zeros, the marginals must avoid every forbidden entry: if a search finds no assignment that does,
    within `time_limit` or else 10 seconds, `lower` is -inf. The arguments that are not listed are those of
    `bethe`.

    Args:
        restarts: Runs besides the first: from all up, from all down, then at random by `seed`.
        tolerance: Converged means that a sweep changes no marginal by more.
        max_iterations: The most sweeps from any one start.

    Returns:
        A result whose `log_z` and `lower` are the expected log-weight plus the entropy of the best
        marginals found. That is at most log Z, converged or not.

    Examples:
        >>> model = cz.IsingModel([0.1] * 9, cz.lattice((3, 3)), [0.5] * 12)
        >>> round(cz.mean_field(model).lower, 2)
        7.59
    """
    budget = Budget.start(time_limit=time_limit, threads=threads, seed=seed)
    refiner = MeanField(restarts=restarts, tolerance=tolerance, max_iterations=max_iterations)
    return run_refiner("mean-field", refiner, model, budget, start, marginals, factor_marginals, progress)


REFINERS[mean_field] = MeanField
