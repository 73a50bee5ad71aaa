"""The parameters of a pairwise model over many states, and coordinates in which they are easy to fit.

theta is the unaries, (n, k), and then a table for each edge, (m, k, k). A column with fewer than k states
leaves the rest at 0. A table's row means can move into a unary without changing the model, so theta is kept
in the zero-sum gauge, where every unary, row and column adds up to 0.
"""

import copy
from typing import Self

import numpy as np

from ..._arrays import Flags, Floats, Integers
from ...queries.rows import MISSING


class TableCoordinates:
    """With state frequencies p, a point holds g and J of sum g x + sum (x - p)' J (x - p) over indicators x.

    Each is scaled by the root of its curvature at independence, so rare and common states are equally easy.
    """

    def __init__(self, sizes: Integers, edges: Integers, rows: Integers, l2: tuple[float, float]) -> None:
        """`l2` is the prior's precision for the unaries and for the tables."""
        self.sizes, self._precisions = sizes, np.array(l2) / len(rows)
        self.count, self.size = len(sizes), int(sizes.max())
        self.exists: Flags = np.arange(self.size) < sizes[:, None]
        seen = [np.bincount(column[column != MISSING], minlength=self.size) for column in rows.T]
        self._uniform: Floats = self.exists / sizes[:, None]
        smoothed = np.array(seen) + self._uniform
        self.frequencies: Floats = smoothed / smoothed.sum(axis=1, keepdims=True)
        self._set_edges(edges)

    def _set_edges(self, edges: Integers) -> None:
        self.edges, (first, second) = edges, self.frequencies[edges.T]
        self.precisions = np.repeat(self._precisions, [self.exists.size, len(edges) * self.size**2])
        curvatures = self.join(self.frequencies, 2 * first[:, :, None] * second[:, None, :]) + self.precisions
        self._scales = np.sqrt(np.where(curvatures > 0, curvatures, 1.0))

    def restricted(self, kept: Flags) -> Self:
        smaller = copy.copy(self)
        smaller._set_edges(self.edges[kept])
        return smaller

    @property
    def freedoms(self) -> Integers:
        """The free parameters of each edge."""
        counts: Integers = (self.sizes[self.edges] - 1).prod(axis=1)
        return counts

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Views of the unaries and the tables."""
        unaries, tables = np.split(theta, [self.exists.size])
        return unaries.reshape(self.exists.shape), tables.reshape(-1, self.size, self.size)

    def join(self, unaries: Floats, tables: Floats) -> Floats:
        return np.concatenate([unaries.ravel(), tables.ravel()])

    def independent(self) -> Floats:
        logs = np.log(np.where(self.exists, self.frequencies, 1.0))
        return self.join(self._centred(logs), np.zeros(len(self.edges) * self.size**2))

    def from_theta(self, theta: Floats) -> Floats:
        unaries, tables = self.split(theta)
        return self.join(unaries + self._pulls(tables, self.frequencies), tables) * self._scales

    def to_theta(self, point: Floats) -> Floats:
        unaries, tables = self.split(point / self._scales)
        unaries = self._centred(unaries + self._pulls(tables, self._uniform - self.frequencies))
        return self.join(unaries, self._doubly_centred(tables, self._uniform))

    def gradient(self, by_theta: Floats) -> Floats:
        by_unaries, by_tables = self.split(by_theta)
        by_unaries, (first, second) = self._centred(by_unaries), self.edges.T
        by_tables, shifts = self._doubly_centred(by_tables, self._uniform), self._uniform - self.frequencies
        by_tables += by_unaries[first, :, None] * shifts[second, None, :]
        by_tables += shifts[first, :, None] * by_unaries[second, None, :]
        return self.join(by_unaries, by_tables) / self._scales

    def residual(self, by_theta: Floats, by_point: Floats) -> float:
        """The steepest slope by a centred parameter; those by theta include the pull of the gauge."""
        return float(np.abs(by_point * self._scales).max())

    def strengths(self, tables: Floats) -> Floats:
        """The standard deviation of what an edge adds beyond its ends' own effects, were they independent."""
        first, second = self.frequencies[self.edges.T]
        squares = self._doubly_centred(tables, self.frequencies) ** 2
        spreads: Floats = np.sqrt(np.einsum("ea,eab,eb->e", first, squares, second))
        return spreads

    def _pulls(self, tables: Floats, weights: Floats) -> Floats:
        """For each variable, the sum over its edges of the table times the other end's weights."""
        pulls, (first, second) = np.zeros(self.exists.shape), self.edges.T
        np.add.at(pulls, first, (tables @ weights[second, :, None])[:, :, 0])
        np.add.at(pulls, second, (weights[first, None, :] @ tables)[:, 0])
        return pulls

    def _centred(self, unaries: Floats) -> Floats:
        centred: Floats = (unaries - (unaries * self._uniform).sum(axis=1, keepdims=True)) * self.exists
        return centred

    def _doubly_centred(self, tables: Floats, weights: Floats) -> Floats:
        first, second = self.edges.T
        centred: Floats = tables - tables @ weights[second, :, None]
        centred -= weights[first, None, :] @ centred
        if not self.exists.all():
            centred *= self.exists[first, :, None] & self.exists[second, None, :]
        return centred
