"""A pairwise model cut into stars.

No two *centres* are neighbours, so given the other variables, the *tips*, each sums out by itself:

    f_c(tips of c) = sum_x exp(unaries[c, x] + sum_t table(x, state of t)).

What is left couples the tips through two edges at a time, far more weakly than the model coupled its
variables. With the tips split in two halves, f_c is one matrix product. A *slot* is one end of one edge.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra
from threadpoolctl import ThreadpoolController

from ..._arrays import Flags, Floats, Integers, softmax_rows, starts_of
from ...core.budget import Budget
from ...models import Model
from ...models.pairs import Pairs

MOST_TIPS = 12  #: A star with more has too large a table, even with two states for each.
_PLAIN_RANGE = 600.0  # If the log-weights on a centre's edges span less than this, f is a normal number.
_ENTRIES_AT_ONCE = 1 << 19  # A batch's tables have about so many entries, which stay in a cache.
_BATCHES_FOR_A_THREAD = 4  # Each thread does so many batches between looks at the clock.
_ROUNDING = 64 * np.finfo(np.float64).eps  # A bound rounds by less than this share of the sizes of its terms.
_BLAS = ThreadpoolController()
_Outcome = TypeVar("_Outcome")


def pairs_of(model: Model) -> Pairs | None:
    """A simple model's log-weights, if it is pairwise with equally many states and no zeros on its edges."""
    pairs = model._factors.as_pairs()
    return pairs if pairs is not None and len(pairs.edges) and pairs.stack.min() > -np.inf else None


class Stars:
    """Each edge's log-weights are measured from their greatest, and `constant` holds what that takes out."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs, (self.count, self.size) = pairs, pairs.unaries.shape
        ends = pairs.edges.ravel()
        slots = np.argsort(ends, kind="stable")
        self.owners, self.neighbours, edges = ends[slots], ends[slots ^ 1], slots >> 1
        self.degrees = np.bincount(ends, minlength=self.count)
        self._starts = starts_of(self.degrees)
        self._stack, self._kinds, self._weights = pairs.stack, pairs.kinds[edges], pairs.weights[edges]
        if (pairs.stack != pairs.stack.transpose(0, 2, 1)).any():
            self._stack = np.concatenate([pairs.stack, pairs.stack.transpose(0, 2, 1)])
            self._kinds = self._kinds + len(pairs.stack) * (slots & 1)
        lows, highs = pairs.extremes()
        self._highs, self.constant = highs[edges], pairs.offset + float(highs.sum())
        ranges = np.bincount(self.owners, (highs - lows)[edges], self.count)
        is_fit = (self.degrees > 0) & (self.degrees <= MOST_TIPS) & (ranges < _PLAIN_RANGE)
        self.is_centre = independent_set(self.owners, self.neighbours, is_fit)
        #: The slots of the edges that join two tips.
        self.loose = np.flatnonzero(~self.is_centre[self.owners] & ~self.is_centre[self.neighbours])
        sizes = np.abs(pairs.unaries.max(axis=1)).sum() + np.abs(lows).sum() + np.abs(highs).sum()
        self.allowance = _ROUNDING * float(sizes + abs(pairs.offset) + self.count * self.size + len(ends))

    def slots_of(self, centres: Integers) -> Integers:
        """A row for each of some centres of one degree."""
        return self._starts[centres, None] + np.arange(self.degrees[centres[0]])

    def batches(self, items: Integers, entries: int) -> list[Integers]:
        """So few items at a time that their tables, of so many entries each, stay in a cache."""
        step = max(1, _ENTRIES_AT_ONCE // (entries + (len(self._stack) > 1) * 4 * self.size**2))
        return [items[first : first + step] for first in range(0, len(items), step)]

    def columns(self, slots: Integers, states: Integers) -> Floats:
        """For each slot, the log-weights of its owner's states beside each of some of its neighbour's."""
        chosen = self._stack.transpose(0, 2, 1)[self._kinds[slots, None], states]
        return self._measured(chosen, slots[..., None])

    def expected(self, slots: Integers, shares: Floats, *, of_neighbour: bool = False) -> Floats:
        """The mean log-weights of the owner's states if the neighbour's follow `shares`, or the reverse."""
        stack = self._stack if of_neighbour else self._stack.transpose(0, 2, 1)
        if len(stack) == 1:
            return self._measured((shares.reshape(-1, self.size) @ stack[0]).reshape(shares.shape), slots)
        return self._measured((shares[..., None, :] @ stack[self._kinds[slots]])[..., 0, :], slots)

    def _measured(self, entries: Floats, slots: Integers) -> Floats:
        entries *= self._weights[slots, None]
        entries -= self._highs[slots, None]
        return entries

    def summed_out(self, centres: Integers, columns: Floats) -> tuple[Floats, float]:
        """Each f as a matrix with entries up to 1, and the sum of the logs of their scales.

        `columns` has the axes centre, tip, state of the tip and state of the centre.
        """
        own, log_sums = softmax_rows(self.pairs.unaries[centres])
        weights, half = np.exp(columns), columns.shape[1] // 2
        left, right = _outer(weights[:, :half]) * own[:, None], _outer(weights[:, half:])
        return left @ right.transpose(0, 2, 1), float(log_sums.sum())


def contracted(tables: Floats, weights: Floats) -> Floats:
    """For each tip and state, the sum of a star's table against the `weights` of all the other tips."""
    count, degree, states = weights.shape
    halves, sums = np.split(weights, [degree // 2], axis=1), []
    left, right = (_outer(half[..., None]) for half in halves)
    for half, rest in zip(halves, (tables @ right, left.transpose(0, 2, 1) @ tables), strict=True):
        for tip in range(half.shape[1]):
            rest = rest.reshape(count, states, -1)
            sums.append((rest @ _outer(half[:, tip + 1 :, :, None]))[..., 0])
            rest = half[:, tip, None] @ rest
    return np.stack(sums, axis=1)


def _outer(factors: Floats) -> Floats:
    """Products over the second axis, for every choice of one index each on the third."""
    count, _, _, size = factors.shape
    product = np.ones((count, 1, size))
    for factor in factors.transpose(1, 0, 2, 3):
        product = (product[:, :, None] * factor[:, None]).reshape(count, -1, size)
    return product


def in_turn(
    work: Callable[[Integers], _Outcome], batches: Sequence[Integers], budget: Budget
) -> Iterator[_Outcome]:
    """The work on each batch, shared among the threads. It raises TimeoutError once the time has ended."""
    step = _BATCHES_FOR_A_THREAD * budget.threads
    for first in range(0, len(batches), step):
        if budget.expired:
            raise TimeoutError
        with _BLAS.limit(limits=1):  # its threads would spin against ours
            outcomes = budget.map(work, batches[first : first + step])
        yield from outcomes


def independent_set(owners: Integers, neighbours: Integers, is_fit: Flags) -> Flags:
    """A maximal one among the fit variables, which is a whole side of a bipartite graph where that is fit."""
    count = len(is_fit)
    graph = coo_array((np.ones(len(owners)), (owners, neighbours)), shape=(count, count)).tocsr()
    roots = np.unique(connected_components(graph, directed=False)[1], return_index=True)[1]
    is_odd = dijkstra(graph, indices=roots, unweighted=True, min_only=True) % 2 == 1
    covered = np.bincount(is_odd[owners], is_fit[owners], 2)
    ranks = np.random.default_rng(0).permutation(count) + count * (is_odd == covered.argmax())
    is_chosen, is_open = np.zeros(count, np.bool_), is_fit.copy()
    while is_open.any():
        is_best = is_open.copy()
        is_best[owners[is_open[neighbours] & (ranks[neighbours] > ranks[owners])]] = False
        is_chosen |= is_best
        is_open &= ~is_best
        is_open[owners[is_best[neighbours]]] = False
    return is_chosen
