"""Elimination orders that sweep across the graph, as one would across a lattice.

The sweep starts far from everything, takes the breadth-first levels in turn, and walks along each
level from a node to one that shares a neighbour with it. The numbering of the nodes does not matter.
"""

import numpy as np

from .._arrays import Integers
from ..core.jit import interpretable, lean_kernel, lean_subroutine
from .adjacency import Adjacency


def sweep_order(graph: Adjacency, roots: Integers, hops: int = 2, walk: bool = True) -> Integers:
    """Sweep each component from its first node in `roots`, after `hops` moves to a farthest node."""
    order, queue, levels, stack = np.zeros((4, graph.node_count), np.int64)
    _sweep(graph, roots, hops, walk, order, queue, levels, stack)
    return order


def component_labels(graph: Adjacency) -> Integers:
    """Each node's component, counted from 0. A sweep enters each component at its only node of level 1."""
    order, queue, levels, stack = np.zeros((4, graph.node_count), np.int64)
    _sweep(graph, np.arange(graph.node_count), 0, False, order, queue, levels, stack)
    levels[order] = np.cumsum(levels[order] == 1) - 1
    labels: Integers = levels
    return labels


@interpretable()
@lean_kernel
def _sweep(
    graph: Adjacency,
    roots: Integers,
    hops: int,
    walk: bool,
    order: Integers,
    queue: Integers,
    levels: Integers,
    stack: Integers,
) -> None:
    done = 0
    for root in roots:
        if levels[root]:
            continue
        size = _search(graph, root, queue, levels)
        for _ in range(hops):
            farthest = queue[size - 1]
            for node in queue[:size]:
                if levels[node] == levels[farthest] and _degree(graph, node) < _degree(graph, farthest):
                    farthest = node
            for node in queue[:size]:
                levels[node] = 0
            _search(graph, farthest, queue, levels)
        if walk:
            _walk_levels(graph, queue[:size], levels, stack, order[done:])
        else:
            for place in range(size):
                order[done + place] = queue[place]
        done += size


@lean_subroutine
def _degree(graph: Adjacency, node: int) -> int:
    degree: int = graph.starts[node + 1] - graph.starts[node]
    return degree


@lean_subroutine
def _search(graph: Adjacency, root: int, queue: Integers, levels: Integers) -> int:
    """Breadth-first search, counting levels from 1. Returns the number of nodes reached."""
    queue[0], levels[root] = root, 1
    head, tail = 0, 1
    while head < tail:
        node = queue[head]
        head += 1
        for other in graph.neighbours[graph.starts[node] : graph.starts[node + 1]]:
            if not levels[other]:
                queue[tail], levels[other] = other, levels[node] + 1
                tail += 1
    return tail


@lean_subroutine
def _walk_levels(
    graph: Adjacency, queue: Integers, levels: Integers, stack: Integers, order: Integers
) -> None:
    """Depth-first within each level. The bits above the level mark what has been visited."""
    level_bits, stacked, crossed = (1 << 40) - 1, 1 << 40, 1 << 41
    done = level_start = 0
    for place in range(len(queue)):  # a walk starts best at a border, where degrees are low
        if levels[queue[place]] != levels[queue[level_start]]:
            level_start = place
        if _degree(graph, queue[place]) < _degree(graph, queue[level_start]):
            queue[level_start], queue[place] = queue[place], queue[level_start]
    for first in queue:
        if levels[first] & stacked:
            continue
        level = levels[first] & level_bits
        stack[0], height = first, 1
        levels[first] |= stacked
        while height:
            height -= 1
            node = stack[height]
            order[done] = node
            done += 1
            for bridge in graph.neighbours[graph.starts[node] : graph.starts[node + 1]]:
                if levels[bridge] & (level_bits | stacked) == level:
                    levels[bridge] |= stacked
                    stack[height] = bridge
                    height += 1
                elif levels[bridge] == level + 1:
                    levels[bridge] |= crossed
                    for other in graph.neighbours[graph.starts[bridge] : graph.starts[bridge + 1]]:
                        if levels[other] & (level_bits | stacked) == level:
                            levels[other] |= stacked
                            stack[height] = other
                            height += 1
