"""Forests: the trees that hang off a graph, and distributions over forests that cover it.

A *slot* is one end of one edge: slot 2 e + side holds the node `edges[e, side]`, and `slot ^ 1` is
the other end. A forest is kept as a list of slots, each the leaf end of its edge at the moment when
that edge is stripped. Summing out leaves in that order is exact, and stays so if edges are left out.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, starts_of
from ..core.budget import Budget
from ..core.jit import inlined, kernel


class Forests(NamedTuple):
    """Equally likely forests. Forest t is `slots[starts[t]:starts[t + 1]]`."""

    starts: Integers
    slots: Integers

    def edge_weights(self, edge_count: int) -> Floats:
        """The probability that each edge appears."""
        return np.bincount(self.slots >> 1, minlength=edge_count) / (len(self.starts) - 1)

    def renumbered(self, new_edges: Integers) -> "Forests":
        """The same forests, where edge e has become `new_edges[e]`, or is gone if that is -1."""
        edges = new_edges[self.slots >> 1]
        kept = edges >= 0
        return Forests(starts_of(kept.astype(np.int64))[self.starts], (2 * edges + (self.slots & 1))[kept])


def strip_leaves(count: int, edges: Integers) -> Integers:
    """The slots that go when leaves are removed until none is left: one for each edge of a forest.

    A node that becomes a leaf goes at once, so what is left of each tree began as a leaf.
    """
    ends = edges.reshape(-1)
    ends.flags.writeable = False  # one signature for the kernel
    degrees = np.bincount(ends, minlength=count)
    if not (degrees == 1).any():
        return np.zeros(0, np.int64)
    slots = np.empty(count, np.int64)
    return slots[: _strip(ends, degrees, np.zeros(count, np.int64), slots)]


@kernel
def _strip(ends: Integers, degrees: Integers, totals: Integers, slots: Integers) -> int:
    for slot in range(len(ends)):
        totals[ends[slot]] += slot  # for a leaf, this sum is its only slot
    stripped = 0
    for start in range(len(degrees)):
        node = start
        while degrees[node] == 1:
            slot = totals[node]
            slots[stripped] = slot
            stripped += 1
            degrees[node] = 0
            node = ends[slot ^ 1]
            degrees[node] -= 1
            totals[node] -= slot ^ 1
    return stripped


def cover_with_forests(
    count: int, edges: Integers, strengths: Floats, least: int, budget: Budget
) -> Forests | None:
    """At least `least` spanning forests that hold every edge, or None if time ends before they do.

    Each is a minimum spanning forest for (uses so far) / strength, so an edge's probability tends to
    follow its strength. That is the best choice for the tree-reweighted bound on weak couplings.
    """
    ends, costs = edges.reshape(-1).copy(), 1 / np.maximum(strengths, 1e-12)
    order, uses = np.argsort(costs, kind="stable"), np.zeros(len(edges))
    forests: list[Integers] = []
    while len(forests) < least or not uses.all():
        if forests and budget.expired:
            if not uses.all():
                return None
            break
        chosen = np.empty(count, np.int64)
        chosen = chosen[: _span(ends, order, np.arange(count), chosen)]
        slots = strip_leaves(count, edges[chosen])
        forests.append(2 * chosen[slots >> 1] + (slots & 1))
        uses[chosen] += 1
        order = order[np.argsort((uses * costs)[order], kind="stable")]
    return Forests(starts_of(np.array([len(forest) for forest in forests])), np.concatenate(forests))


@inlined
def root_of(parents: Integers, node: int) -> int:
    """Find, for union-find. It halves the path as it goes."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _span(ends: Integers, order: Integers, parents: Integers, chosen: Integers) -> int:
    """Kruskal's algorithm on edges that are already sorted."""
    taken = 0
    for edge in order:
        first, second = root_of(parents, ends[2 * edge]), root_of(parents, ends[2 * edge + 1])
        if first != second:
            parents[max(first, second)] = min(first, second)
            chosen[taken] = edge
            taken += 1
            if taken == len(parents) - 1:
                break
    return taken
