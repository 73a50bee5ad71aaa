"""Naive mean field.

For any distribution q, log Z = E_q[log-weight] + S(q) + KL(q || p), and KL >= 0. So the expected log-weight
plus the entropy is a lower bound at every iterate, and coordinate ascent over independent q only raises it.

A clamped model starts from its parent's q. If F_k is that start's value in the branch x_i = k, the parent's
value is sum_k q_i(k) (F_k - log q_i(k)) <= log sum_k exp(F_k), so clamping never lowers the bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._arrays import Floats, Integers, owners_of, softmax_rows, softmax_runs, starts_of
from ..core.answer import Answer
from ..core.budget import Budget, whole
from ..models import IsingModel, Model, PairwiseModel, Tables
from ..result import Result
from ..simplify.feasibility import Constraints
from .bethe import Bethe
from .interface import REFINERS, Branch, Refiner, run_refiner
from .schedule import MOST_IN_A_WAVE, Attempt, Schedule, best_attempt, from_each_start
from .shared.graph import SharedGraph
from .shared.sums import ascend_shared
from .spins.mean_field import ascend_spins
from .tables.bethe import leaning
from .tables.mean_field import ProductFit

_PENALTY = 10.0  # A softened zero lies this far below its table's other entries.
_SEARCH_SECONDS = 10.0  # The search for an allowed assignment takes this long, if the caller sets no limit.
_TIE = 1e-13  # Of two values that agree to this share of their size, one that has converged is kept.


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
        first_state, given = starts_of(model.cardinalities), branch.starting_marginals()

        def start(number: int) -> Floats:
            if number:
                return softmax_runs(leaning(first_state, number, budget.seed), first_state)[0]
            return _normalised(given, first_state)

        if isinstance(model, PairwiseModel):  # Each run uses all the threads, so they take turns.
            given = softmax_rows(model._pairs.unaries)[0].ravel() if given is None else given
            fits = self._climb(partial(ascend_shared, SharedGraph(model._pairs)), start, budget, 1)
            return self._best(fits, budget)
        if model._factors.factor_count == len(model.cardinalities):
            return replace(Bethe().refine([branch], budget)[0], method="mean-field")
        if model._factors.zeros:
            answer = self._around_zeros(model.tables, start, budget)
        elif isinstance(model, IsingModel):
            answer = self._best(self._climb(partial(ascend_spins, model), start, budget), budget)
        else:
            answer = self._best(self._climb(ProductFit(model.tables).ascend, start, budget), budget)
        if branch.wants_tables and answer.marginals is not None:
            return replace(answer, factor_marginals=_products(model.tables, answer.marginals))
        return answer

    def _climb(
        self,
        ascend: Callable[[Floats, Schedule, Budget], Attempt],
        start: Callable[[int], Floats],
        budget: Budget,
        at_once: int = MOST_IN_A_WAVE,
    ) -> Iterator[Attempt]:
        def run(number: int) -> Attempt:
            return ascend(start(number), self, budget)

        return from_each_start(run, self.restarts, budget, at_once)

    def _around_zeros(self, tables: Tables, start: Callable[[int], Floats], budget: Budget) -> Answer:
        """Fit the model with its zeros softened, then ascend from a feasible assignment near each fit.

        If none is found there is no bound, and the softened model's value stands as the estimate.
        """
        fit, constraints = ProductFit(tables), Constraints(tables)
        fits = [fit.ascend(start(0), self, budget)] if fit.value(start(0)) > -math.inf else []
        half = replace(self, max_iterations=self.max_iterations // 2, tolerance=max(self.tolerance, 1e-3))
        guides = list(half._climb(ProductFit(_softened(tables)).ascend, start, budget))
        search = budget if math.isfinite(budget.deadline) else budget.within(_SEARCH_SECONDS)
        for guide in guides:
            if (fits and search.expired) or (states := constraints.find(guide.point, search)) is None:
                break
            certain, sweeps = np.zeros(len(guide.point)), guide.outcome.sweeps
            certain[fit.first_state[:-1] + states] = 1.0
            found = fit.ascend(certain, replace(self, max_iterations=self.max_iterations - sweeps), budget)
            fits.append(found._replace(outcome=found.outcome._replace(sweeps=found.outcome.sweeps + sweeps)))
        if constraints.contradictory:
            return Answer.exactly(-math.inf, method="mean-field")
        if fits:
            return self._best(fits, budget)
        return replace(
            self._best(guides, budget), lower=-math.inf, converged=False, stop_reason=search.stop_reason
        )

    def _best(self, fits: Iterable[Attempt], budget: Budget) -> Answer:
        best = best_attempt(fits, _rank, self.restarts, budget)
        return Answer(
            log_z=best.value,
            lower=best.value if best.is_bound else -math.inf,
            estimated_by="bounds",
            marginals=best.point,
            method="mean-field",
            **best.outcome.fields(),
        )


def _rank(fit: Attempt) -> tuple[bool, float]:
    return fit.is_bound, fit.value + (_TIE * abs(fit.value) if fit.outcome.converged else 0.0)


def _products(tables: Tables, marginals: Floats) -> Floats:
    """Each factor's marginal under independent variables, laid out as `tables.values`."""
    factors, first_state = owners_of(tables.starts), starts_of(tables.cardinalities)
    rest, products = np.arange(len(factors)) - tables.starts[factors], np.ones(len(factors))
    arities = tables.arities[factors]
    for axis in range(int(arities.max()) - 1, -1, -1):
        entries = np.flatnonzero(arities > axis)
        variables = tables.scopes[tables.scope_starts[factors[entries]] + axis]
        rest[entries], states = np.divmod(rest[entries], tables.cardinalities[variables])
        products[entries] *= marginals[first_state[variables] + states]
    return products


def _softened(tables: Tables) -> Tables:
    floors = tables.lows()[owners_of(tables.starts)] - _PENALTY
    return tables._replace(values=np.maximum(tables.values, floors))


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
    return run_refiner(
        "mean-field",
        refiner,
        model,
        budget,
        start,
        marginals=marginals,
        factor_marginals=factor_marginals,
        progress=progress,
    )


REFINERS[mean_field] = MeanField
