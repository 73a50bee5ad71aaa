"""A simple pairwise model laid out for sweeps that visit its variables in a fixed order.

A *slot* is one end of one edge. Each table is measured from its greatest entry, and kept as its least entry,
the *floor*, and those of its cyclic diagonals that rise above the floor. A Potts table has one such diagonal
and a table truncated at distance c has 2c - 1, so a message costs that many passes over the states.

Forbidden pairs of states get a finite penalty instead. That only raises weights, so upper bounds still hold.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._arrays import Flags, Floats, Integers, frozen, starts_of
from ...core.budget import Budget
from ...graph.forests import strip_leaves
from ...models.pairs import Pairs

_STATES_IN_A_BLOCK = 150_000  # A block needs so many states to repay its hand-over to a thread.
_MOST_BLOCKS = 16  # There are at most so many blocks, whatever the threads.
# At most this share of the variables may separate the blocks, since one thread sweeps them.
_MOST_SEPARATING = 0.1
_STEPS_IN_A_SLICE = 1 << 24  # So many steps come between looks at the clock.
_SECONDS_PER_STATE = 3e-9  # A message takes this long for each state...
_SECONDS_PER_DIAGONAL = 2e-10  # ...and this much longer for each diagonal that it sums over.
_SECONDS_PER_BYTE = 4e-10  # Fresh memory takes this long to touch.
_LEAST_PENALTY = 800.0  # This is beyond the range of exp, so a penalised state gets no weight at all.
_ROUNDING = 4 * np.finfo(np.float64).eps  # Each operation of a sweep rounds by less than this share.


class Links(NamedTuple):
    """What kernels read. Variable v has the slots `starts[v]:starts[v + 1]`."""

    unaries: Floats
    starts: Integers
    neighbours: Integers
    edges: Integers
    reverses: Integers  #: The slot at the other end.
    is_later: Flags  #: Whether the neighbour comes later in the order.
    kinds: Integers  #: The table, with this end's state on its first axis.
    weights: Floats  #: Positive.
    floors: Floats  #: Of each slot, with its weight.
    offsets: Integers
    diagonals: Floats  #: [kind, d, b] is the entry for the states (b + offsets[d]) % k and b.


def sweep_costs(pairs: Pairs, with_messages: bool) -> tuple[float, float, float]:
    """The nominal seconds of a sweep and of setting up, and the bytes."""
    slots = pairs.edges.size
    messages = slots * pairs.size
    sweep = messages * (_SECONDS_PER_STATE + _SECONDS_PER_DIAGONAL * pairs.diagonals)
    sweep += _SECONDS_PER_STATE * pairs.stack.size
    memory = 8 * (3 * pairs.unaries.size + 6 * pairs.stack.size + 16 * slots + with_messages * messages)
    return sweep, _SECONDS_PER_BYTE * memory, memory


class SharedGraph:
    def __init__(self, pairs: Pairs) -> None:
        self.pairs, (count, self.size) = pairs, pairs.unaries.shape
        ends = pairs.edges.ravel()
        self.degrees = np.bincount(ends, minlength=count)
        self.is_forest, self._blocks, self._separator = _order(count, pairs.edges, self.size)
        ranks = _inverse(np.concatenate([*self._blocks, self._separator]))
        slots = np.argsort(ends, kind="stable")
        self.owners, neighbours, edges = ends[slots], ends[slots ^ 1], slots >> 1
        is_later = ranks[neighbours] > ranks[self.owners]
        later = np.bincount(self.owners[is_later], minlength=count)
        #: The part of a variable's belief that each edge may take, in a sweep in either direction.
        self.shares = 1 / np.maximum(np.maximum(later, self.degrees - later), 1)

        lows, highs = pairs.extremes()
        tops, ranges = pairs.unaries.max(axis=1), highs - lows
        kinds, weights, floors, offsets, diagonals = _directed(pairs, edges, slots & 1)
        self.has_penalties = bool(floors.min(initial=0) == -np.inf)
        if self.has_penalties:
            spread = tops - pairs.unaries.min(axis=1, where=pairs.unaries > -np.inf, initial=np.inf)
            reach = spread + np.bincount(self.owners, ranges[edges], count)
            floors = np.where(floors > -np.inf, floors, -_LEAST_PENALTY - 2 * reach.max())
        self.links = Links(
            frozen(pairs.unaries.view()),
            starts_of(self.degrees),
            neighbours,
            edges,
            _inverse(slots)[slots ^ 1],
            is_later,
            kinds,
            weights,
            floors,
            offsets,
            diagonals,
        )
        self.constant = pairs.offset + float(highs.sum())
        #: What rounding can do to a sweep's total, in which a variable adds up its unaries and messages.
        sizes = np.abs(tops) + 1 - 2 * np.bincount(self.owners, floors, count)
        self.allowance = _ROUNDING * float((sizes * (self.degrees + 8)).sum() + np.abs(highs).sum())
        self._slice = max(1, _STEPS_IN_A_SLICE * count // (1 + len(ends) * self.size * (len(offsets) + 4)))
        self._totals = np.zeros(count)

    def sweep(self, visit: Callable[[Integers, Floats], None], forward: bool, budget: Budget) -> float | None:
        """Call `visit(variables, totals)` all along the order, or against it.

        Blocks share no edge, so they run side by side, and the result does not depend on the threads.
        Returns the constant plus each variable's total, or None if the time ends first.
        """

        def finishes(variables: Integers) -> bool:
            for first in range(0, len(variables), self._slice):
                if budget.expired:
                    return False
                visit(variables[first : first + self._slice], self._totals)
            return True

        stages = [self._blocks, [self._separator]]
        if not forward:
            stages = [[part[::-1].copy() for part in stage] for stage in reversed(stages)]
        if all(all(budget.map(finishes, stage)) for stage in stages):
            return self.constant + float(self._totals.sum())
        return None


def _order(count: int, edges: Integers, size: int) -> tuple[bool, list[Integers], Integers]:
    """Whether it is a forest, the blocks, and the variables that separate them and come last."""
    none = np.zeros(0, np.int64)
    if len(edges) < count and len(leaves := edges.ravel()[strip_leaves(count, edges)]) == len(edges):
        return True, [np.concatenate([leaves, np.setdiff1d(np.arange(count), leaves)])], none
    blocks = min(1 << int(math.log2(max(1, count * size // _STATES_IN_A_BLOCK))), _MOST_BLOCKS)
    while blocks > 1:
        homes = np.arange(count) * blocks // count
        homes[edges[homes[edges[:, 0]] != homes[edges[:, 1]], 1]] = blocks
        *parts, separator = (np.flatnonzero(homes == home) for home in range(blocks + 1))
        if len(separator) <= _MOST_SEPARATING * count:
            return False, parts, separator
        blocks //= 2
    return False, [np.arange(count)], none


def _inverse(permutation: Integers) -> Integers:
    places = np.empty_like(permutation)
    places[permutation] = np.arange(len(permutation))
    return places


def _directed(
    pairs: Pairs, edges: Integers, sides: Integers
) -> tuple[Integers, Floats, Floats, Integers, Floats]:
    """The last five fields of `Links`. A table is turned to face each slot, and takes its weight's sign."""
    stack, size, weights = pairs.stack, pairs.size, pairs.weights[edges]
    is_lopsided = (stack != stack.transpose(0, 2, 1)).any(axis=(1, 2))
    kinds = pairs.kinds[edges]
    codes = 6 * kinds + 2 * (np.sign(weights).astype(np.int64) + 1) + sides * is_lopsided[kinds]
    is_used = np.bincount(codes, minlength=1) > 0
    used, kinds = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[codes]
    tables, turned = stack[used // 6], used % 2 == 1
    tables[turned] = tables[turned].transpose(0, 2, 1)
    np.multiply(tables, (used % 6 // 2 - 1)[:, None, None], out=tables, where=tables > -np.inf)
    tops = tables.max(axis=(1, 2), keepdims=True)
    tables -= np.where(tops > -np.inf, tops, 0.0)
    floors = tables.min(axis=(1, 2))
    rows, columns = np.nonzero((tables > floors[:, None, None]).any(axis=0))
    offsets, states = np.unique((rows - columns) % size), np.arange(size)
    diagonals = np.ascontiguousarray(tables[:, (states + offsets[:, None]) % size, states])
    weights = np.where(weights == 0, 1.0, np.abs(weights))
    return kinds, weights, weights * floors[kinds], offsets, diagonals
