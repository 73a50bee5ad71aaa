"""Pairwise models over many states as a `Family` to fit. A group lasso takes or leaves a whole table."""

import copy
from typing import Self

import numpy as np

from ..._arrays import Floats, Integers
from ...core.budget import Budget
from ...models import PairwiseModel
from ...queries.rows import MISSING
from ..descent import Objective
from ..estimation import MOST_ROUNDS, ROUGH_TOLERANCE
from ..objectives import Inference
from .conditionals import PseudoLikelihood
from .coordinates import TableCoordinates
from .full import TableLikelihood

#: Single precision can meet a tolerance down to this.
_SINGLE_PRECISION_TOLERANCE = 1e-4
#: EM forgets its start at a rate near the share of blanks, so it gets this many rounds times that share.
_ROUNDS_PER_SHARE = 100
#: The likelihood is quick if a gradient takes at most this many operations. Tables need many steps.
_AFFORDABLE_OPERATIONS = 2e6


class TableFamily(TableCoordinates):
    """A blank cell of its rows holds state 0 until it is drawn."""

    noise = 0.0
    pseudo_tolerance = 1e-4  # a slope this small is the weight of one row in 10,000
    lasso_tolerance = ROUGH_TOLERANCE
    refit_tolerance = ROUGH_TOLERANCE / 3

    def __init__(self, sizes: Integers, edges: Integers, rows: Integers, l2: tuple[float, float]) -> None:
        super().__init__(sizes, edges, rows, l2)
        self.rows, self.is_blank = np.maximum(rows, 0), rows == MISSING
        self.rounds = min(MOST_ROUNDS, 2 + int(_ROUNDS_PER_SHARE * self.is_blank.mean(axis=0).max()))

    @property
    def lasso_costs(self) -> Floats:
        return np.sqrt(np.maximum(self.freedoms, 1) / 2)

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

    def outline(self) -> PairwiseModel:
        return PairwiseModel.potts(np.where(self.exists, 0, -np.inf), self.edges, 1)

    def affords_likelihood(self, operations: float) -> bool:
        """Each distinct row with blanks takes as much again."""
        partial = np.unique(self._with_blanks()[self.is_blank.any(axis=1)], axis=0)
        return (1 + len(partial)) * operations <= _AFFORDABLE_OPERATIONS

    def likelihood(self, solver: Inference | None, budget: Budget) -> TableLikelihood:
        return TableLikelihood(self, self._with_blanks(), solver, budget)

    def _with_blanks(self) -> Integers:
        return np.where(self.is_blank, MISSING, self.rows)
