"""Sums over the cycles and closed walks through each node, for graphs with distinct edges."""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from .._arrays import Floats, Integers, sums_by
from ..core.jit import kernel

_ALWAYS_DENSE = 400  # Up to so many nodes, the matrix is dense however few the edges are.
_SERIES_WORK = 20_000_000  # Each term of the series may take so many multiplications.
_SERIES_TERMS = 16  # Each term is at most 1/16 of the one before, so no more are needed.


class FundamentalCycles:
    """The cycles that the other edges close in a spanning forest of the greatest priority.

    A cycle can be as long as the graph, so none is walked: sums along paths come from pointer
    doubling, in O((n + m) log n). An extra node, numbered `count`, is the parent of every root.
    """

    def __init__(self, count: int, edges: Integers, priorities: Floats) -> None:
        costs = np.empty(len(edges))
        costs[np.argsort(-priorities, kind="stable")] = np.arange(1, len(edges) + 1)
        rows = np.concatenate([edges[:, 0], np.arange(count)]).astype(np.int32)
        columns = np.concatenate([edges[:, 1], np.full(count, count)]).astype(np.int32)
        costs = np.concatenate([costs, np.full(count, len(edges) + 1)])
        tree = minimum_spanning_tree(coo_array((costs, (rows, columns)), shape=(count + 1, count + 1)))
        parents = breadth_first_order(tree, count, directed=False)[1].astype(np.int64)
        parents[count] = count
        self._jumps = [parents]  # the ancestors 1, 2, 4, ... steps up
        while (self._jumps[-1] != count).any():
            self._jumps.append(self._jumps[-1][self._jumps[-1]])
        first, second = edges.T
        self._in_tree = (parents[first] == second) | (parents[second] == first)
        self._children = np.where(parents[first] == second, first, second)[self._in_tree]
        self._first, self._second = edges[~self._in_tree].T
        self._tops = self._common_ancestors()

    def sum_over_edges(self, values: Floats) -> Floats:
        """For each cycle, the sum of its edges' values."""
        reach = self._sums_from_root(values[self._in_tree])
        top = reach[self._tops]
        sums: Floats = values[~self._in_tree] + (reach[self._first] - top) + (reach[self._second] - top)
        return sums

    def add_to_nodes(self, values: Floats) -> Floats:
        """For each node, the sum of the values of the cycles through it."""
        size = len(self._jumps[0])
        places = np.concatenate([self._first, self._second, self._tops, self._jumps[0][self._tops]])
        totals = sums_by(places, np.concatenate([values, values, -values, -values]), size)
        for jump in self._jumps:
            totals += sums_by(jump, totals, size)
        return totals[:-1]

    def _sums_from_root(self, values: Floats) -> Floats:
        reach = sums_by(self._children, values, len(self._jumps[0]))
        for jump in self._jumps:
            reach += reach[jump]
        return reach

    def _common_ancestors(self) -> Integers:
        depths = self._sums_from_root(np.ones(len(self._children))).astype(np.int64)
        lead = depths[self._first] - depths[self._second]
        low = np.where(lead > 0, self._first, self._second)
        high = np.where(lead > 0, self._second, self._first)
        for level, jump in enumerate(self._jumps):
            low = np.where(np.abs(lead) >> level & 1, jump[low], low)
        for jump in reversed(self._jumps):
            apart = jump[low] != jump[high]
            low, high = np.where(apart, jump[low], low), np.where(apart, jump[high], high)
        tops: Integers = np.where(low == high, low, self._jumps[0][low])
        return tops


def closed_walks(count: int, edges: Integers, weights: Floats) -> Floats:
    """((I - M)^-1)_ii - 1 / (1 - s_i), for M = weights / (n - 1) and s_i = (M^2)_ii; weights in [0, 1).

    This is sum_(k >= 3) (M^k)_ii - s_i^2 / (1 - s_i), which keeps the digits that the first form
    loses. On a large sparse graph every node gets the terms k = 3 and 4, and the nodes that lead on
    those get the whole series. The later terms are positive, so the leaders stay ahead.
    """
    if count < 3 or not len(edges):
        return np.zeros(count)
    ends, others, entries = edges.ravel(), edges[:, ::-1].ravel(), np.repeat(weights / (count - 1), 2)
    returns = sums_by(ends, entries**2, count)
    repeats = returns**2 / (1 - returns)
    if count <= _ALWAYS_DENSE or 16 * len(ends) > count**2:
        dense = np.zeros((count, count))
        dense[ends, others] = entries
        totals = ((dense @ dense) * np.linalg.solve(np.eye(count) - dense, dense)).sum(axis=1)
        walks: Floats = totals - repeats
        return np.where(walks > 1e-14 * totals, walks, 0.0)
    places = np.empty(count, np.int64)
    places[np.argsort(np.bincount(ends, minlength=count), kind="stable")] = np.arange(count)
    matrix = csr_array((entries, (places[ends], places[others])), shape=(count, count))
    matrix.sort_indices()
    cycles = np.zeros(count)
    starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    _add_short_cycles(starts, columns, matrix.data, np.zeros(count), cycles)
    walks = cycles[places] + sums_by(ends, entries**2 * (returns[others] - entries**2), count)
    leaders = np.argsort(-walks, kind="stable")[: max(4, _SERIES_WORK // (len(ends) + 4 * count))]
    later = _walks_beyond_four(matrix, places[leaders]) - (returns * repeats)[leaders]
    walks[leaders] += np.maximum(later, 0)
    return walks


def _walks_beyond_four(matrix: csr_array, nodes: Integers) -> Floats:
    """sum_(k >= 5) (M^k)_ii, from (M^(a + b))_ii = (M^a e_i) . (M^b e_i)."""
    walk = matrix @ matrix[nodes].T.toarray(order="C")
    totals = np.zeros(len(nodes))
    for _ in range(_SERIES_TERMS):
        longer = matrix @ walk
        terms = np.einsum("ij,ij->j", walk + longer, longer)
        totals, walk = totals + terms, longer
        if (terms <= 1e-12 * totals).all():
            break
    return totals


@kernel
def _add_short_cycles(
    starts: Integers, columns: Integers, entries: Floats, paths: Floats, out: Floats
) -> None:
    """Add each triangle's and square's weight to its nodes, once for each direction.

    Nodes are numbered by degree and a cycle is found from its highest node, so no hub is crossed
    once for each pair of its neighbours (Chiba and Nishizeki, 1985).
    """
    for top in range(len(out)):
        for stage in range(3):
            for slot in range(starts[top], starts[top + 1]):
                middle = columns[slot]
                if middle > top:
                    break
                if stage == 1:
                    out[top] += entries[slot] * paths[middle]
                    out[middle] += 2 * entries[slot] * paths[middle]
                for onward in range(starts[middle], starts[middle + 1]):
                    far, weight = columns[onward], entries[slot] * entries[onward]
                    if far >= top:
                        break
                    if stage == 0:
                        paths[far] += weight
                    elif stage == 1:
                        squares = weight * (paths[far] - weight)
                        out[top] += squares
                        out[far] += squares
                        out[middle] += 2 * squares
                    else:
                        paths[far] = 0.0
