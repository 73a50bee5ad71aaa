"""Greedy elimination orders: next comes the node whose neighbours lack the fewest edges.

Nodes have weights (the bits of their states), and a missing edge counts as the product of the
weights at its ends. Each node keeps the weight of the edges among its neighbours up to date, so a
step costs about as much as the edges that it adds.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers
from ..core.jit import interpretable, lean_kernel, lean_subroutine
from .adjacency import Adjacency

# These rows sum over a node's neighbours: their weights, the squares of those, and their edges.
_SUM, _SQUARES, _PRESENT = range(3)
_LINKS, _CHANGED, _WORK = range(3)  # These index the counters.
_DONE, _GAVE_UP, _FULL = range(3)  # An attempt ends in one of these ways.
SPARSE_WORK = 30  #: Lookups for each node that even a sparse graph needs.
_CACHED_EDGES = 1 << 18  # A larger hash set misses the cache.
_SECONDS_PER_LOOKUP = {False: 8e-9, True: 4e-8}  # A lookup takes this long, by whether it misses the cache.
_BYTES_PER_SLOT = 24  # Each slot of the hash set takes so much, with the room for one link.
_BYTES_PER_NODE = 120  # Each node takes so much for its counts and its place in the tree of scores.
_SURELY = 6  # Reading an edge in costs over a third of the lesser degree, and it is listed at both ends.


class _FilledGraph(NamedTuple):
    weights: Floats
    sums: Floats  #: (3, n)
    degrees: Integers  #: -1 once eliminated.
    heads: Integers  #: Each node's first link; 0 ends a list.
    links: Integers  #: Rows of (neighbour, next link).
    edges: Integers  #: A hash set with open addressing.
    changed: Integers  #: Nodes whose score is stale.
    is_changed: Integers
    counters: Integers


class Greed(NamedTuple):
    """The score of node v is `scale[v] * (missing edges + size * neighbours' bits) + tie[v]`."""

    scale: Floats
    tie: Floats
    size: float
    max_bits: float  #: Give up at a table this large.
    max_joined: int  #: Join only so many neighbours, as an approximation would.
    max_work: int  #: Give up after so many lookups.


def min_fill_order(
    graph: Adjacency, weights: Floats, greed: Greed, seconds: float = np.inf, memory: float = np.inf
) -> Integers | None:
    """The order, or None on giving up: at the limits of `greed`, of nominal `seconds` or of `memory`."""
    count, sizes = graph.node_count, np.diff(graph.starts)
    if np.minimum(np.repeat(sizes, sizes), sizes[graph.neighbours]).sum() > _SURELY * greed.max_work:
        return None
    capacity = 1 << (2 * len(graph.neighbours) + 16 * count).bit_length()
    leaves = 1 << count.bit_length()
    while _BYTES_PER_SLOT * capacity + _BYTES_PER_NODE * count <= memory:
        order, around, degrees, heads, changed, is_changed = np.zeros((6, count), np.int64)
        links, edges = np.empty((capacity, 2), np.int64), np.zeros(capacity, np.int64)
        counters = np.array([1, 0, 0])
        state = _FilledGraph(
            weights, np.zeros((3, count)), degrees, heads, links, edges, changed, is_changed, counters
        )
        pace = _SECONDS_PER_LOOKUP[capacity > _CACHED_EDGES]
        limited = greed._replace(max_work=int(min(greed.max_work, seconds / pace + SPARSE_WORK * count)))
        outcome = _eliminate(graph, state, limited, np.full(2 * leaves, np.inf), around, order)
        if outcome != _FULL:
            return order if outcome == _DONE else None
        capacity, seconds = 4 * capacity, seconds - pace * counters[_WORK]
    return None


@interpretable()
@lean_kernel
def _eliminate(
    graph: Adjacency, state: _FilledGraph, greed: Greed, tree: Floats, around: Integers, order: Integers
) -> int:
    for node in range(len(order)):
        _touch(state, node)
        for other in graph.neighbours[graph.starts[node] : graph.starts[node + 1]]:
            if other < node:
                _join(state, node, other)
        if state.counters[_WORK] > greed.max_work:
            return _GAVE_UP
    for step in range(len(order)):
        node = _pop_best(state, greed, tree)
        order[step], degree, link = node, 0, state.heads[node]
        if (
            state.sums[_SUM, node] + state.weights[node] > greed.max_bits
            or state.counters[_WORK] > greed.max_work
        ):
            return _GAVE_UP
        while link:
            if state.degrees[state.links[link, 0]] >= 0:
                around[degree] = state.links[link, 0]
                degree += 1
            link = state.links[link, 1]
        joined = min(degree, greed.max_joined)
        if state.counters[_LINKS] + joined * joined >= len(state.edges):
            return _FULL
        weight = state.weights[node]
        state.degrees[node] = -1
        state.counters[_WORK] += degree * degree // 2
        for other in around[:degree]:
            state.degrees[other] -= 1
            state.sums[_SUM, other] -= weight
            state.sums[_SQUARES, other] -= weight * weight
            _touch(state, other)
        for first in range(degree):
            for second in range(first):
                one, other = around[first], around[second]
                if state.edges[_slot(state, one, other)]:
                    state.sums[_PRESENT, one] -= weight * state.weights[other]
                    state.sums[_PRESENT, other] -= weight * state.weights[one]
                elif first < joined:
                    _join(state, one, other)
    return _DONE


@lean_subroutine
def _pop_best(state: _FilledGraph, greed: Greed, tree: Floats) -> int:
    """Refresh the stale scores in a tournament tree, and take the winner."""
    leaves = len(tree) // 2
    for node in state.changed[: state.counters[_CHANGED]]:
        state.is_changed[node] = 0
        total = state.sums[_SUM, node]
        missing = (total * total - state.sums[_SQUARES, node]) / 2 - state.sums[_PRESENT, node]
        score = greed.scale[node] * (missing + greed.size * total) + greed.tie[node]
        place = leaves + node
        tree[place] = score if state.degrees[node] >= 0 else np.inf
        while place > 1:
            place //= 2
            tree[place] = min(tree[2 * place], tree[2 * place + 1])
    place = 1
    while place < leaves:
        place = 2 * place + (tree[2 * place + 1] < tree[2 * place])
    state.counters[_CHANGED] = 0
    _touch(state, place - leaves)
    return int(place - leaves)


@lean_subroutine
def _touch(state: _FilledGraph, node: int) -> None:
    if not state.is_changed[node]:
        state.is_changed[node] = 1
        state.changed[state.counters[_CHANGED]] = node
        state.counters[_CHANGED] += 1


@lean_subroutine
def _key(one: int, other: int) -> int:
    return (max(one, other) << 30) + min(one, other)


@lean_subroutine
def _slot(state: _FilledGraph, one: int, other: int) -> int:
    """Where the edge is in the hash set, or where it would go."""
    key, mask = _key(one, other), len(state.edges) - 1
    slot = (key * 0x2545F4914F6CDD1D >> 32) & mask
    while state.edges[slot] and state.edges[slot] != key:
        slot = (slot + 1) & mask
    return slot


@lean_subroutine
def _join(state: _FilledGraph, one: int, other: int) -> None:
    if state.degrees[one] > state.degrees[other]:
        one, other = other, one
    weights, link, previous = state.weights, state.heads[one], 0
    state.counters[_WORK] += state.degrees[one] + 1
    while link:
        common, following = state.links[link, 0], state.links[link, 1]
        if state.degrees[common] < 0 and previous:
            state.links[previous, 1] = following
        else:
            previous = link
            if state.degrees[common] >= 0 and state.edges[_slot(state, common, other)]:
                state.sums[_PRESENT, common] += weights[one] * weights[other]
                state.sums[_PRESENT, one] += weights[common] * weights[other]
                state.sums[_PRESENT, other] += weights[common] * weights[one]
                _touch(state, common)
        link = following
    state.edges[_slot(state, one, other)] = _key(one, other)
    for _ in range(2):
        link = state.counters[_LINKS]
        state.counters[_LINKS] += 1
        state.links[link, 0], state.links[link, 1] = other, state.heads[one]
        state.heads[one] = link
        state.degrees[one] += 1
        state.sums[_SUM, one] += weights[other]
        state.sums[_SQUARES, one] += weights[other] ** 2
        one, other = other, one
