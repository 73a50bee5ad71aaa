"""The 2-core, which is what remains when leaves are stripped, and feedback vertex sets.

Both take a graph with distinct edges.
"""

import heapq

import numpy as np

from .._arrays import Flags, Integers, starts_of


def two_core(count: int, edges: Integers) -> Flags:
    """Whether each node lies on a cycle or on a path between two cycles."""
    ends = edges.ravel()
    initial = np.bincount(ends, minlength=count)
    leaves = np.flatnonzero(initial == 1).tolist()
    if not leaves:
        return initial > 0
    mixed = np.zeros(count, np.int64)  # the XOR of a node's neighbours, which names the last one left
    np.bitwise_xor.at(mixed, ends, edges[:, ::-1].ravel())
    degrees, neighbours = initial.tolist(), mixed.tolist()
    for leaf in leaves:
        while degrees[leaf] == 1:
            stem = neighbours[leaf]
            degrees[leaf] = 0
            degrees[stem] -= 1
            neighbours[stem] ^= leaf
            leaf = stem
    return np.array(degrees) > 0


def feedback_vertex_set(count: int, edges: Integers, removable: int) -> Integers:
    """Nodes whose removal leaves a forest, none of them redundant. The least such set is NP-hard.

    Only the first `removable` nodes are taken, so every cycle must pass through one of those.
    """
    ends = edges.ravel()
    starts = starts_of(np.bincount(ends, minlength=count)).tolist()
    others = edges[:, ::-1].ravel()[np.argsort(ends, kind="stable")].tolist()
    neighbours = [others[starts[node] : starts[node + 1]] for node in range(count)]
    return np.array(sorted(_without_redundant(neighbours, _greedy_cut(neighbours, removable))), np.int64)


def _greedy_cut(neighbours: list[list[int]], removable: int) -> list[int]:
    """Strip leaves for free, and take the node of highest degree whenever there is none."""
    degrees = [len(row) for row in neighbours]
    gone, cut = [False] * len(degrees), []
    leaves = [node for node, degree in enumerate(degrees) if degree <= 1]
    heap = sorted((-degree, node) for node, degree in enumerate(degrees[:removable]) if degree > 1)
    while leaves or heap:
        if leaves:
            node = leaves.pop()
        else:
            key, node = heapq.heappop(heap)
            if gone[node]:
                continue
            if -key > degrees[node]:
                heapq.heappush(heap, (-degrees[node], node))
                continue
            cut.append(node)
        gone[node] = True
        for other in neighbours[node]:
            degrees[other] -= 1
            if degrees[other] == 1 and not gone[other]:
                leaves.append(other)
    return cut


def _without_redundant(neighbours: list[list[int]], cut: list[int]) -> set[int]:
    """Put back, last first, each node whose neighbours all lie in different trees."""
    parents, absent = list(range(len(neighbours))), set(cut)

    def root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for node, row in enumerate(neighbours):
        if node not in absent:
            for other in row:
                if other not in absent:
                    parents[root(other)] = root(node)
    for node in reversed(cut):
        trees = [root(other) for other in neighbours[node] if other not in absent]
        if len(set(trees)) == len(trees):
            absent.remove(node)
            for tree in trees:
                parents[tree] = node
    return absent
