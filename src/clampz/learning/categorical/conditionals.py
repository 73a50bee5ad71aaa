"""Pseudo-likelihood over many states: the mean over the rows of -sum_i log p(x_i | the others).

The conditional log-weights of a few variables at a time are one sparse product: indicators of their
neighbours' states, times those neighbours' tables. Each column's commonest state is left out of the
indicators and put into the constant, which spares most of the work on conserved or skewed columns.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._arrays import Floats, Integers, starts_of
from ...core.budget import Budget
from .coordinates import TableCoordinates

#: Variables are taken in groups with this many states in all, whose tables then stay in the cache.
_STATES_AT_ONCE = 256
#: Rows are taken in slices whose conditional log-weights number this many, which bounds the memory.
_SCORES_AT_ONCE = 1 << 19


class _Neighbourhood(NamedTuple):
    """Some variables, their neighbours, and where their edges go in a (neighbour, variable) grid."""

    variables: slice
    neighbours: Integers
    edges: tuple[Integers, Integers]  #: Those whose second end is one of the variables; whose first is.
    places: tuple[tuple[Integers, Integers], ...]
    indicators: list[Any]  #: For each slice of rows.


class PseudoLikelihood:
    """An `Objective` for complete rows. Single precision is twice as fast, and good to a slope of 1e-5."""

    def __init__(self, coordinates: TableCoordinates, rows: Integers, budget: Budget, is_rough: bool) -> None:
        self._coordinates, self._budget, self._total = coordinates, budget, len(rows)
        self._type = np.float32 if is_rough else np.float64
        self._commonest = coordinates.frequencies.argmax(axis=1)
        width = max(1, min(_STATES_AT_ONCE // coordinates.size, -(-coordinates.count // budget.threads)))
        step = max(1, _SCORES_AT_ONCE // (width * coordinates.size))
        self._rows = [np.ascontiguousarray(rows[first : first + step]) for first in range(0, len(rows), step)]
        shared: dict[bytes, list[Any]] = {}
        self._groups = [
            self._group(slice(first, min(first + width, coordinates.count)), shared)
            for first in range(0, coordinates.count, width)
        ]

    def _group(self, variables: slice, shared: dict[bytes, list[Any]]) -> _Neighbourhood:
        ends, count = self._coordinates.edges.T, self._coordinates.count
        as_second, as_first = (
            np.flatnonzero((end >= variables.start) & (end < variables.stop)) for end in ends[::-1]
        )
        neighbours = np.union1d(ends[0, as_second], ends[1, as_first])
        if 2 * len(neighbours) > count:  # so that on a dense graph all the groups share their indicators
            neighbours = np.arange(count)
        places = tuple(
            (np.searchsorted(neighbours, ends[other, edges]), ends[1 - other, edges] - variables.start)
            for other, edges in enumerate((as_second, as_first))
        )
        if (key := neighbours.tobytes()) not in shared:
            shared[key] = [self._indicators(rows, neighbours) for rows in self._rows]
        return _Neighbourhood(variables, neighbours, (as_second, as_first), places, shared[key])

    def _indicators(self, rows: Integers, neighbours: Integers) -> Any:
        states, size = rows[:, neighbours], self._coordinates.size
        is_listed = states != self._commonest[neighbours]
        columns = (states + size * np.arange(len(neighbours)))[is_listed].astype(np.int32)
        arrays = np.ones(len(columns), self._type), columns, starts_of(is_listed.sum(axis=1)).astype(np.int32)
        return csr_array(arrays, shape=(len(rows), size * len(neighbours)))

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        unaries, tables = self._coordinates.split(theta)
        unaries, slopes = np.where(self._coordinates.exists, unaries, -np.inf), np.zeros(len(theta))
        by_unaries, by_tables = self._coordinates.split(slopes)
        outcomes = self._budget.map(lambda group: self._conditionals(group, unaries, tables), self._groups)
        for group, (_, by_own, by_grid) in zip(self._groups, outcomes, strict=True):
            by_unaries[group.variables] = by_own.T
            (others, owns), (later_others, later_owns) = group.places
            by_tables[group.edges[0]] += by_grid[others, :, :, owns]
            by_tables[group.edges[1]] += by_grid[later_others, :, :, later_owns].swapaxes(1, 2)
        return sum(value for value, _, _ in outcomes) / self._total, slopes / self._total

    def _conditionals(self, group: _Neighbourhood, unaries: Floats, tables: Floats) -> tuple[float, Any, Any]:
        """Sums over the rows. The grid's axes are neighbour, its state, the variable's state, variable."""
        own, size = unaries[group.variables].T, self._coordinates.size
        grid = np.zeros((len(group.neighbours), size, *own.shape), self._type)
        (others, owns), (later_others, later_owns) = group.places
        grid[others, :, :, owns] = tables[group.edges[0]]
        grid[later_others, :, :, later_owns] = tables[group.edges[1]].swapaxes(1, 2)
        commonest = np.arange(len(grid)), self._commonest[group.neighbours]
        constant = (own + grid[commonest].sum(axis=0)).astype(self._type)
        changes = (grid - grid[commonest][:, None]).reshape(-1, own.size)
        value, by_own, by_changes = 0.0, np.zeros(own.shape), np.zeros(changes.shape)
        for rows, indicators in zip(self._rows, group.indicators, strict=True):
            scores = (indicators @ changes).reshape(len(rows), *own.shape)
            observed = np.arange(len(rows))[:, None], rows[:, group.variables], np.arange(own.shape[1])
            scores += constant
            scores -= scores.max(axis=1, keepdims=True)
            value -= scores[observed].sum(dtype=np.float64)
            totals = np.exp(scores, out=scores).sum(axis=1, keepdims=True)
            value += np.log(totals).sum(dtype=np.float64)
            scores /= totals
            scores[observed] -= 1
            by_own += scores.sum(axis=0)
            by_changes += indicators.T @ scores.reshape(len(rows), -1)
        by_grid = by_changes.reshape(grid.shape)
        by_grid[commonest] = by_own - by_grid.sum(axis=1)
        return value, by_own, by_grid
