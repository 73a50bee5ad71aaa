"""Which variables the search decides first: those near the middle of a tree decomposition.

Deciding the variables of the central bag splits the formula into parts of at most half its size, and so on
outwards (Korhonen and Järvisalo, 2021). On a narrow graph the search keeps strictly to that order. On a wide
one it is only a preference, since propagation and conflicts are then the better guide.
"""

import math

import numpy as np

from .._arrays import Floats, Integers, owners_of
from ..graph.adjacency import Adjacency

# The order weighs this much against a variable's clauses and recent conflicts, at one each.
_LEAST_WEIGHT = 100.0
_MOST_WEIGHT = 1e7  # The weight is at most this, however thin the order is.
_NONE = -1  # A step with no parent has this.


def priorities_along(graph: Adjacency, order: Integers) -> Floats:
    """A score for each variable, from the decomposition that an elimination order gives."""
    count, steps = len(order), np.argsort(order)
    here, there = steps[owners_of(graph.starts)], steps[graph.neighbours]
    parents = _elimination_tree(count, here[here > there], there[here > there])
    path = _path_from_the_centroid(parents)
    entries = [count] * count  # where the way up from each step first meets that path
    for place, step in enumerate(path):
        entries[step] = place
    for step in reversed(range(count)):
        if entries[step] == count and parents[step] != _NONE:
            entries[step] = entries[parents[step]]
    # A variable on the path is in each bag from the first that one of its neighbours leads to.
    nearest = np.array(entries)
    np.minimum.at(nearest, here, nearest[there])
    levels = np.cumsum(np.bincount(nearest[path], minlength=len(path)) > 0) - 1
    depths = np.zeros(count, np.int64)
    depths[path], is_on_path = levels, np.isin(np.arange(count), path)
    for step in np.flatnonzero(~is_on_path & (np.array(parents) != _NONE))[::-1].tolist():
        depths[step] = depths[parents[step]] + 1
    depths[path] = levels[nearest[path]]
    thinness = count / np.count_nonzero(depths == 0)
    weight = np.clip(_LEAST_WEIGHT * math.exp(min(thinness, 700)) / count, _LEAST_WEIGHT, _MOST_WEIGHT)
    scores: Floats = weight * (1 - depths[steps] / max(1, depths.max()))
    return scores


def _elimination_tree(count: int, later: Integers, earlier: Integers) -> list[int]:
    """The step that reads each step's table, found without building any scope (Liu, 1986)."""
    parents, shortcuts = [_NONE] * count, [_NONE] * count
    by_step = np.argsort(later, kind="stable")
    for step, node in zip(later[by_step].tolist(), earlier[by_step].tolist(), strict=True):
        while node != step:
            above, shortcuts[node] = shortcuts[node], step
            if above == _NONE:
                parents[node] = above = step
            node = above
    return parents


def _path_from_the_centroid(parents: list[int]) -> list[int]:
    """The steps of the largest tree that have more than half of it below them, upwards."""
    sizes = [1] * len(parents)
    for step, parent in enumerate(parents):
        if parent != _NONE:
            sizes[parent] += sizes[step]
    path = [int(np.argmax(np.multiply(sizes, 2) > max(sizes)))]
    while parents[path[-1]] != _NONE:
        path.append(parents[path[-1]])
    return path
