"""The covariance of a fitted Ising model's fields and couplings, for many rows and given its edges.

With H the Hessian of the penalised objective, it is H^-1 / rows for the exact likelihood, blanks included.
Otherwise it is Godambe's sandwich for the pseudo-likelihood, H^-1 V H^-1 / rows, where V is the variance of
one row's gradient. Only the conditionals of known spins count, with blanks at their conditional means, which
is approximate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays import Floats
from .._text import counted
from ..core.budget import Budget
from ..errors import LimitError
from .objectives import SpinLikelihood
from .spin_rows import SpinNeighbours, chunks

#: Standard errors are given for this many parameters, whose few square matrices take a gigabyte.
MAX_PARAMETERS = 6000
#: They are quick within this many operations of elimination, or ten times as many of a matrix product.
_QUICK_OPERATIONS = 2e9
#: The Hessian is a difference of gradients over a step of this length.
_DIFFERENCE_STEP = 1e-6
#: The means of blank spins are updated this many times, each given the others.
_MEAN_FIELD_SWEEPS = 5


@dataclass(frozen=True, eq=False)
class Uncertainty:
    graph: SpinNeighbours
    theta: Floats
    spins: Floats  #: The distinct rows.
    shares: Floats
    rows: int
    l2: float
    operations: float | None  #: Of one exact gradient, or None where the estimate did not use them.
    budget: Budget

    @property
    def is_quick(self) -> bool:
        size = len(self.theta)
        work = len(self.spins) * size / 10 if self.operations is None else self.operations
        return size * (work + size**2 / 10) <= _QUICK_OPERATIONS

    @cached_property
    def covariance(self) -> Floats:
        if len(self.theta) > MAX_PARAMETERS:
            raise LimitError(
                f"standard errors for {counted(len(self.theta), 'parameter')} are beyond the limit of "
                f"{MAX_PARAMETERS:,}; give fewer edges, or let the L1 penalty choose them"
            )
        if self.operations is None:
            return self._sandwich()
        objective = SpinLikelihood(self.graph, self.spins, self.shares, None, self.budget)
        slopes = objective(self.theta)[1]
        hessian = np.array(
            [objective(self.theta + step)[1] - slopes for step in _DIFFERENCE_STEP * np.eye(len(slopes))]
        )
        return self._inverse((hessian + hessian.T) / (2 * _DIFFERENCE_STEP)) / self.rows

    def _inverse(self, hessian: Floats) -> Floats:
        """A direction that the data leaves flat gets a huge variance, not an undefined one."""
        curvatures, axes = np.linalg.eigh(hessian)
        inverse: Floats = (axes / np.maximum(curvatures + self.l2 / self.rows, 1e-12)) @ axes.T
        return inverse

    def _sandwich(self) -> Floats:
        graph, spins, size, (first, second) = self.graph, self.spins, len(self.theta), self.graph.edges.T
        matrix, fields = graph.matrix(self.theta[graph.count :]), self.theta[: graph.count]
        means = np.tanh(spins @ matrix + fields)
        for _ in range(_MEAN_FIELD_SWEEPS * (not spins.all())):
            spins = np.where(self.spins == 0, means, self.spins)
            means = np.tanh(spins @ matrix + fields)
        seen = np.abs(self.spins) * self.shares[:, None]
        hessian, variance = np.zeros((size, size)), np.eye(size) * self.l2 / self.rows
        for variable in range(graph.count):
            edges = np.flatnonzero((first == variable) | (second == variable))
            inputs = np.column_stack([np.ones(len(spins)), spins[:, (first + second)[edges] - variable]])
            places = np.append(variable, graph.count + edges)
            hessian[np.ix_(places, places)] += (
                inputs.T * (seen[:, variable] * (1 - means[:, variable] ** 2)) @ inputs
            )
        for part in chunks(len(spins), size):
            rows = spins[part]
            errors = (means[part] - rows) * np.sqrt(seen[part])
            slopes = np.hstack(
                [errors, errors[:, first] * rows[:, second] + errors[:, second] * rows[:, first]]
            )
            variance += slopes.T @ slopes
        inverse = self._inverse(hessian)
        covariance: Floats = inverse @ variance @ inverse / self.rows
        return covariance
