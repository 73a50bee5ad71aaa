"""Naive mean field.

For any distribution q, log Z = E_q[log-weight] + S(q) + KL(q || p), and KL >= 0. So the expected log-weight
plus the entropy is a lower bound at every iterate, and coordinate ascent over independent q only raises it.

A clamped model starts from its parent's q. If F_k is that start's value in the branch x_i = k, the parent's
value is sum_k q_i(k) (F_k - log q_i(k)) <= log sum_k exp(F_k), so clamping never lowers the bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._arrays import Floats, Integers, owners_of, softmax_runs, starts_of
from ..core.answer import Answer
from ..core.budget import Budget, whole
from ..models import IsingModel, Model, PairwiseModel, Tables
from ..result import Result
from ..simplify.feasibility import Constraints
from .bethe import Bethe
from .interface import REFINERS, Branch, Refiner, run_refiner
from .schedule import Outcome, Schedule, from_each_start, overall
from .shared.graph import SharedGraph
from .shared.sums import shared_mean_field
from .spins.mean_field import ascend_spins, independent_spins
from .tables.bethe import leaning
from .tables.mean_field import ProductFit

_PENALTY = 10.0  # how far below a table's other entries a softened zero lies
_SEARCH_SECONDS = 10.0  # for a feasible assignment, when the caller sets no limit
_Fit = tuple[float, Floats, Outcome]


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
        model = branch.reduction.model
        if isinstance(model, PairwiseModel):
            return shared_mean_field(
                SharedGraph(model._pairs), branch.starting_marginals(), self, self.restarts, budget
            )
        first_state = starts_of(model.cardinalities)

        def start(number: int) -> Floats:
            if number:
                return softmax_runs(leaning(first_state, number, budget.seed), first_state)[0]
            return _normalised(branch.starting_marginals(), first_state)

        products: Callable[[Floats], Floats]
        if not (len(model.edges) if isinstance(model, IsingModel) else model.tables.arities.max() > 1):
            return replace(Bethe().refine([branch], budget)[0], method="mean-field")
        if isinstance(model, IsingModel):
            answer = self._best(self._climb(partial(ascend_spins, model), start, budget), budget)
            products = partial(independent_spins, model)
        else:
            fit = ProductFit(model.tables)
            if model.tables.values.min() > -np.inf:
                answer = self._best(self._climb(fit.ascend, start, budget), budget)
            else:
                answer = self._around_zeros(model.tables, fit, start, budget)
            products = fit.products
        if branch.wants_tables and answer.marginals is not None:
            return replace(answer, factor_marginals=products(answer.marginals))
        return answer

    def _climb(
        self,
        ascend: Callable[[Floats, Schedule, Budget], _Fit],
        start: Callable[[int], Floats],
        budget: Budget,
    ) -> list[_Fit]:
        return from_each_start(lambda number: ascend(start(number), self, budget), self.restarts, budget)

    def _around_zeros(
        self, tables: Tables, fit: ProductFit, start: Callable[[int], Floats], budget: Budget
    ) -> Answer:
        """Fit the model with its zeros softened, then ascend from a feasible assignment near each fit.

        If none is found there is no bound, and the softened model's value stands as the estimate.
        """
        fits = [fit.ascend(start(0), self, budget)] if fit.value(start(0)) > -math.inf else []
        half = replace(self, max_iterations=self.max_iterations // 2, tolerance=max(self.tolerance, 1e-3))
        guides, constraints = (
            half._climb(ProductFit(_softened(tables)).ascend, start, budget),
            Constraints(tables),
        )
        search = budget if math.isfinite(budget.deadline) else budget.within(_SEARCH_SECONDS)
        for _, marginals, guided in guides:
            if (fits and search.expired) or (states := constraints.find(marginals, search)) is None:
                break
            certain = np.zeros(len(marginals))
            certain[fit.first_state[:-1] + states] = 1.0
            rest = replace(self, max_iterations=self.max_iterations - guided.sweeps)
            value, marginals, outcome = fit.ascend(certain, rest, budget)
            fits.append((value, marginals, outcome._replace(sweeps=outcome.sweeps + guided.sweeps)))
        if constraints.contradictory:
            return Answer.exactly(-math.inf, method="mean-field")
        if fits:
            return self._best(fits, budget)
        return replace(
            self._best(guides, budget), lower=-math.inf, converged=False, stop_reason=search.stop_reason
        )

    def _best(self, fits: list[_Fit], budget: Budget) -> Answer:
        value, marginals, outcome = max(fits, key=lambda fit: fit[0] + 1e-13 * abs(fit[0]) * fit[2].converged)
        summary = overall(outcome, [fit[2] for fit in fits], self.restarts, budget).fields()
        return Answer(
            log_z=value,
            lower=value,
            estimated_by="bounds",
            marginals=marginals,
            method="mean-field",
            **summary,
        )


def _softened(tables: Tables) -> Tables:
    least = np.minimum.reduceat(np.where(tables.values > -np.inf, tables.values, np.inf), tables.starts[:-1])
    return tables._replace(values=np.maximum(tables.values, least[owners_of(tables.starts)] - _PENALTY))


def _normalised(marginals: Floats | None, first_state: Integers) -> Floats:
    """The given marginals, scaled to sum to 1. A variable with none, or with all 0, is uniform."""
    sizes = np.diff(first_state)
    if marginals is None:
        return np.repeat(1 / sizes, sizes)
    marginals = marginals + np.repeat(np.add.reduceat(marginals, first_state[:-1]) == 0, sizes)
    scaled: Floats = marginals / np.repeat(np.add.reduceat(marginals, first_state[:-1]), sizes)
    return scaled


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
    return run_refiner(
        "mean-field", refiner, model, budget, start, marginals=marginals, factor_marginals=factor_marginals
    )


REFINERS[mean_field] = MeanField
