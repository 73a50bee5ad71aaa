"""Rows of spins on a graph, a missing one being 0, and sums over the values that the missing could take.

Given a row, the missing spins form an Ising model with the fields f = h + J s. One with no missing
neighbour contributes 2 cosh f_i. The others are enumerated, all rows with as many at once, up to
`MOST_ENUMERATED` of them; a row with more is left to a solver.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from .._arrays import Floats, Integers, sums_by
from ..models import IsingModel

#: Up to this many blanks with blank neighbours are enumerated. For more, a solver is faster.
MOST_ENUMERATED = 12
#: Rows are worked on in slices of this many cells, which bounds the memory.
_CELLS_AT_ONCE = 1 << 21
#: Once this share of all pairs are edges, dense products are faster than sparse ones.
_DENSE_SHARE = 0.02


class SpinNeighbours:
    """Distinct edges (i, j) with i < j, in ascending order."""

    def __init__(self, count: int, edges: Integers) -> None:
        self.count, self.edges = count, edges
        self._is_dense = count <= 64 or 2 * len(edges) > _DENSE_SHARE * count**2

    def matrix(self, couplings: Floats) -> Any:
        """The symmetric matrix of the couplings, dense or sparse."""
        first, second = self.edges.T
        if self._is_dense:
            upper: Any = np.zeros((self.count, self.count))
            upper[first, second] = couplings
        else:
            upper = csr_array((couplings, (first, second)), shape=(self.count, self.count))
        return upper + upper.T

    def products(self, left: Floats, right: Floats) -> Floats:
        """For each edge, the sums over the rows of left_i right_j, and below them of left_j right_i."""
        ends = self.edges.T
        if self._is_dense:
            totals: Floats = (left.T @ right)[ends, ends[::-1]]
            return totals
        totals = np.zeros(ends.shape)
        for rows in chunks(len(left), ends.size):
            totals += np.einsum("rde,rde->de", left[rows, ends], right[rows, ends[::-1]])
        return totals

    def find(self, first: Integers, second: Integers) -> Integers:
        """The index of each edge (first, second), or the number of edges where there is none."""
        keys, wanted = np.append(self.edges @ [self.count, 1], self.count**2), first * self.count + second
        places = np.searchsorted(keys, wanted)
        return np.where(keys[places] == wanted, places, len(self.edges))


def chunks(count: int, width: int) -> Iterator[slice]:
    """Slices of `count` rows of this width, each small enough to work on at once."""
    step = max(1, _CELLS_AT_ONCE // max(1, width))
    return (slice(first, first + step) for first in range(0, count, step))


def coded_spins(rows: Integers) -> Floats:
    spins: Floats = np.array([-1.0, 1.0, 0.0])[rows]
    return np.ascontiguousarray(spins)


def log_two_cosh(fields: Floats) -> Floats:
    sizes: Floats = np.abs(fields)
    return sizes + np.log1p(np.exp(-2 * sizes))


class _EntangledRows(NamedTuple):
    """Rows with equally many entangled spins: those spins, and the edge of each pair of them."""

    rows: Integers
    spins: Integers
    edges: Integers


class Sums(NamedTuple):
    """The rows in `Completion.left` lack the part of their entangled spins."""

    log_weights: Floats  #: Of each row, summed over its missing spins, without the offset.
    pulls: Floats  #: f, for each spin of each row.
    means: Floats  #: The mean of each spin of each row.
    covariances: Floats  #: Of each edge's ends, added over the rows by their shares.


class Completion:
    def __init__(self, graph: SpinNeighbours, spins: Floats, shares: Floats | None = None) -> None:
        self.graph, self.spins = graph, spins
        self._shares = np.ones(len(spins)) if shares is None else shares
        missing = spins == 0
        self.entangled = missing
        if missing.any():
            self.entangled = missing & (
                missing.astype(np.float64) @ graph.matrix(np.ones(len(graph.edges))) > 0
            )
        self._alone, sizes = missing & ~self.entangled, self.entangled.sum(axis=1)
        self.left = np.flatnonzero(sizes > MOST_ENUMERATED)
        self._groups = []
        for size in np.unique(sizes[(sizes > 0) & (sizes <= MOST_ENUMERATED)]).tolist():
            rows, (first, second) = np.flatnonzero(sizes == size), np.triu_indices(size, 1)
            for part in chunks(len(rows), 2**size):
                chosen = np.nonzero(self.entangled[rows[part]])[1].reshape(-1, size)
                self._groups.append(
                    _EntangledRows(rows[part], chosen, graph.find(chosen[:, first], chosen[:, second]))
                )

    def sums(self, fields: Floats, couplings: Floats) -> Sums:
        pulls = self.spins @ self.graph.matrix(couplings) + fields
        log_weights = np.einsum("ri,ri->r", self.spins, pulls + fields) / 2
        alone = pulls[self._alone]
        log_weights += sums_by(np.nonzero(self._alone)[0], log_two_cosh(alone), len(pulls))
        means, padded, covariances = (
            self.spins.copy(),
            np.append(couplings, 0.0),
            np.zeros(len(couplings) + 1),
        )
        means[self._alone] = np.tanh(alone)
        for rows, spins, edges in self._groups:
            size = spins.shape[1]
            first, second = np.triu_indices(size, 1)
            options = 2.0 * (np.arange(2**size)[:, None] >> np.arange(size) & 1) - 1
            pairs = options[:, first] * options[:, second]
            scores = pulls[rows[:, None], spins] @ options.T + padded[edges] @ pairs.T
            totals = logsumexp(scores, axis=1)
            log_weights[rows] += totals
            chances = np.exp(scores - totals[:, None])
            means[rows[:, None], spins] = own = chances @ options
            joint = (chances @ pairs - own[:, first] * own[:, second]) * self._shares[rows, None]
            covariances += sums_by(edges.ravel(), joint.ravel(), len(padded))
        return Sums(log_weights, pulls, means, covariances[:-1])

    def remainder(self, row: int, pulls: Floats, couplings: Floats) -> tuple[IsingModel, Integers]:
        """The model of a row's entangled spins, and which edges it has."""
        chosen = self.entangled[row]
        edges = np.flatnonzero(chosen[self.graph.edges[:, 0]] & chosen[self.graph.edges[:, 1]])
        renamed = (np.cumsum(chosen) - 1)[self.graph.edges[edges]]
        return IsingModel._trusted(pulls[row, chosen], renamed, couplings[edges], 0.0), edges
