"""Ising models as a `Family` to fit. theta is the fields and then the couplings, and a blank spin is 0."""

import copy
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from .._arrays import Flags, Floats, Integers, sums_by
from ..core.budget import Budget
from ..models import IsingModel
from .descent import Objective
from .estimation import MOST_ROUNDS, ROUGH_TOLERANCE
from .objectives import Inference, SpinLikelihood, pseudo_likelihood
from .spin_rows import Completion, SpinNeighbours

#: A spin's variance counts as at least this, or a constant one would stretch its coordinates without end.
_LEAST_VARIANCE = 0.04
#: The likelihood is quick if a gradient takes at most this many operations. A fit takes a hundred or so.
_AFFORDABLE_OPERATIONS = 4e7
#: It also needs at most this many rows to have so many blanks that each takes a solver.
_AFFORDABLE_ROWS = 20


class SpinFamily:
    """Its coordinates are those of standardised spins, (s_i - m_i) / sigma_i."""

    rounds = MOST_ROUNDS
    noise = ROUGH_TOLERANCE
    pseudo_tolerance = 1e-6
    lasso_tolerance = 2e-5
    refit_tolerance = 2 * ROUGH_TOLERANCE

    def __init__(self, graph: SpinNeighbours, spins: Floats, l2: float) -> None:
        self.count, self._precision = graph.count, l2 / len(spins)
        self.means = spins.sum(axis=0) / np.maximum(np.abs(spins).sum(axis=0), 1)
        self._set_graph(graph)
        self._set_rows(spins)

    def _set_graph(self, graph: SpinNeighbours) -> None:
        self.graph, self.edges = graph, graph.edges
        spreads = np.sqrt(np.maximum(1 - self.means**2, _LEAST_VARIANCE))
        self._scales: Floats = np.concatenate([spreads, spreads[graph.edges].prod(axis=1)])
        self.precisions = np.full(len(self._scales), self._precision)

    def _set_rows(self, spins: Floats) -> None:
        self.rows, self.is_blank = spins, spins == 0
        packed = np.ascontiguousarray(np.packbits(np.hstack([spins > 0, spins < 0]), axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        self.distinct, self.shares = spins[firsts], counts / len(spins)

    @property
    def freedoms(self) -> Integers:
        return np.ones(len(self.edges), np.int64)

    @property
    def lasso_costs(self) -> Floats:
        return np.ones(len(self.edges))

    def restricted(self, kept: Flags) -> Self:
        family = copy.copy(self)
        family._set_graph(SpinNeighbours(self.count, self.edges[kept]))
        return family

    def completed(self, rows: Floats) -> Self:
        family = copy.copy(self)
        family._set_rows(rows)
        return family

    def independent(self) -> Floats:
        shrunk = self.means * len(self.rows) / (len(self.rows) + 1)
        return np.append(np.arctanh(shrunk), np.zeros(len(self.edges)))

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        return theta[: self.count], theta[self.count :]

    def _shift(self, theta: Floats) -> Floats:
        """J m, padded with zeros for the couplings."""
        edges, couplings = self.edges, theta[self.count :, None]
        return sums_by(edges.ravel(), (couplings * self.means[edges[:, ::-1]]).ravel(), len(theta))

    def from_theta(self, theta: Floats) -> Floats:
        point: Floats = (theta + self._shift(theta)) * self._scales
        return point

    def to_theta(self, point: Floats) -> Floats:
        theta: Floats = point / self._scales
        return theta - self._shift(theta)

    def gradient(self, by_theta: Floats) -> Floats:
        edges, count = self.edges, self.count
        through_fields = (by_theta[edges] * self.means[edges[:, ::-1]]).sum(axis=1)
        slopes: Floats = np.concatenate([by_theta[:count], by_theta[count:] - through_fields]) / self._scales
        return slopes

    def residual(self, by_theta: Floats, by_point: Floats) -> float:
        return float(np.abs(by_theta).max())

    def redraw(self, theta: Floats, rows: Floats, columns: Integers, generator: np.random.Generator) -> None:
        matrix = csr_array(self.graph.matrix(theta[self.count :]))
        for column in columns:
            blank, links = (
                np.flatnonzero(self.is_blank[:, column]),
                slice(*matrix.indptr[column : column + 2]),
            )
            pulls = theta[column] + rows[blank[:, None], matrix.indices[links]] @ matrix.data[links]
            rows[blank, column] = np.where(generator.random(len(blank)) < expit(2 * pulls), 1.0, -1.0)

    def pseudo_likelihood(self, tolerance: float, budget: Budget) -> Objective:
        return pseudo_likelihood(self.graph, self.distinct, self.shares, tolerance >= ROUGH_TOLERANCE)

    def outline(self) -> IsingModel:
        return IsingModel(np.zeros(self.count), self.edges, np.ones(len(self.edges)))

    def affords_likelihood(self, operations: float) -> bool:
        return (
            operations <= _AFFORDABLE_OPERATIONS
            and len(Completion(self.graph, self.distinct).left) <= _AFFORDABLE_ROWS
        )

    def likelihood(self, solver: Inference | None, budget: Budget) -> SpinLikelihood:
        return SpinLikelihood(self.graph, self.distinct, self.shares, solver, budget)
