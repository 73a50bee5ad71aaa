"""Pairwise models over many states as a `Family` to fit. A group lasso takes or leaves a whole table."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from ..._arrays import Floats, Integers
from ...core.budget import Budget
from ...models import PairwiseModel
from ...queries.rows import MISSING
from ..descent import Descent, Objective
from ..estimation import MOST_ROUNDS, ROUGH_TOLERANCE
from ..objectives import Solver
from .conditionals import PseudoLikelihood
from .coordinates import TableCoordinates
from .full import TableLikelihood

#: Single precision can meet a tolerance down to this.
_SINGLE_PRECISION_TOLERANCE = 1e-4
#: EM forgets its start at a rate near the share of blanks, so it gets this many rounds times that share.
_ROUNDS_PER_SHARE = 100
#: The group lasso takes at most this many steps for one strength, since only its zeros are used.
_MOST_LASSO_STEPS = 200
#: The likelihood is quick if a gradient takes at most this many operations. Tables need many steps.
_AFFORDABLE_OPERATIONS = 2e6


class TableFamily(TableCoordinates):
    """A blank cell of its rows holds state 0 until it is drawn."""

    noise = 0.0
    pseudo_tolerance = 1e-4  # a slope this small is the weight of one row in 10,000
    refit_tolerance = ROUGH_TOLERANCE / 3

    def __init__(self, sizes: Integers, edges: Integers, rows: Integers, l2: tuple[float, float]) -> None:
        super().__init__(sizes, edges, rows, l2)
        self.rows, self.is_blank = np.maximum(rows, 0), rows == MISSING
        self.rounds = min(MOST_ROUNDS, 2 + int(_ROUNDS_PER_SHARE * self.is_blank.mean(axis=0).max()))

    def completed(self, rows: Integers) -> Self:
        family = copy.copy(self)
        family.rows, family.is_blank = rows, np.zeros_like(self.is_blank)
        return family

    def redraw(
        self, theta: Floats, rows: Integers, columns: Integers, generator: np.random.Generator
    ) -> None:
        (unaries, tables), (first, second) = self.split(theta), self.edges.T
        for column in columns:
            blank, before, after = map(
                np.flatnonzero, (self.is_blank[:, column], second == column, first == column)
            )
            scores = unaries[column] + generator.gumbel(size=(len(blank), self.size))
            scores += tables[before, rows[blank[:, None], first[before]]].sum(axis=1)
            scores += tables[after, :, rows[blank[:, None], second[after]]].sum(axis=1)
            rows[blank, column] = scores[:, : self.sizes[column]].argmax(axis=1)

    def pseudo_likelihood(self, tolerance: float, budget: Budget) -> Objective:
        return PseudoLikelihood(self, self.rows, budget, tolerance >= _SINGLE_PRECISION_TOLERANCE)

    def lasso(self, descent: Descent, is_final: bool) -> tuple[Callable[[float], Floats], float]:
        objective = self.pseudo_likelihood(ROUGH_TOLERANCE, descent.budget)
        point, costs = self.from_theta(self.independent()), np.sqrt(np.maximum(self.freedoms, 1) / 2)

        def estimate(strength: float) -> Floats:
            nonlocal point
            point = _group_lasso(objective, self, point, strength * costs, descent)
            return self.to_theta(point)

        slopes = self.split(self.gradient(objective(self.independent())[1]))[1]
        return estimate, float((np.linalg.norm(slopes, axis=(1, 2)) / costs).max(initial=0))

    def outline(self) -> PairwiseModel:
        return PairwiseModel.potts(np.where(self.exists, 0, -np.inf), self.edges, 1)

    def affords_likelihood(self, operations: float) -> bool:
        """Each distinct row with blanks takes as much again."""
        partial = np.unique(self._with_blanks()[self.is_blank.any(axis=1)], axis=0)
        return (1 + len(partial)) * operations <= _AFFORDABLE_OPERATIONS

    def likelihood(self, solver: Solver | None, budget: Budget) -> TableLikelihood:
        return TableLikelihood(self, self._with_blanks(), solver, budget)

    def _with_blanks(self) -> Integers:
        return np.where(self.is_blank, MISSING, self.rows)


def _group_lasso(
    objective: Objective, coordinates: TableCoordinates, point: Floats, costs: Floats, descent: Descent
) -> Floats:
    """Minimise with a cost on each table's norm, by FISTA (Beck and Teboulle, 2009) with backtracking."""

    def smooth(point: Floats) -> tuple[float, Floats]:
        value, slopes = objective(theta := coordinates.to_theta(point))
        pulls = coordinates.precisions * theta
        return value + float(pulls @ theta) / 2, coordinates.gradient(slopes + pulls)

    ahead, step = point, 1.0
    for done in range(_MOST_LASSO_STEPS):
        if descent.is_spent:
            break
        value, slopes = smooth(ahead)
        while True:
            trial = ahead - step * slopes
            tables = coordinates.split(trial)[1]
            norms = np.maximum(np.linalg.norm(tables, axis=(1, 2)), 1e-300)
            tables *= (1 - np.minimum(norms, step * costs) / norms)[:, None, None]
            move = trial - ahead
            if smooth(trial)[0] <= value + slopes @ move + move @ move / (2 * step) + 1e-6 * value:
                break
            step /= 2
        point, ahead = trial, trial + done / (done + 3) * (trial - point)
        descent.count_iteration(value)
        if np.abs(move).max() <= ROUGH_TOLERANCE * step:
            break
    return point
