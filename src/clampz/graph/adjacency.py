"""The graph in which two variables are neighbours when a factor holds both."""

from typing import NamedTuple

import numpy as np

from .._arrays import Integers
from ..core.jit import interpretable, kernel


class Adjacency(NamedTuple):
    """Node v has the distinct neighbours `neighbours[starts[v]:starts[v + 1]]`."""

    starts: Integers
    neighbours: Integers

    @classmethod
    def of_scopes(cls, count: int, scope_starts: Integers, scopes: Integers) -> "Adjacency":
        return cls(*_join_scopes(count, scope_starts, scopes))

    @property
    def node_count(self) -> int:
        return len(self.starts) - 1


@interpretable()
@kernel
def _join_scopes(count: int, scope_starts: Integers, scopes: Integers) -> tuple[Integers, Integers]:
    ends = np.zeros(count + 1, np.int64)
    for factor in range(len(scope_starts) - 1):
        for slot in range(scope_starts[factor], scope_starts[factor + 1]):
            ends[scopes[slot] + 1] += scope_starts[factor + 1] - scope_starts[factor] - 1
    for node in range(count):
        ends[node + 1] += ends[node]
    neighbours = np.empty(ends[count], np.int64)
    for factor in range(len(scope_starts) - 1):
        for slot in range(scope_starts[factor], scope_starts[factor + 1]):
            for other in range(scope_starts[factor], scope_starts[factor + 1]):
                if other != slot:
                    neighbours[ends[scopes[slot]]] = scopes[other]
                    ends[scopes[slot]] += 1
    starts, seen_from = np.zeros(count + 1, np.int64), np.zeros(count, np.int64)
    kept = begin = 0
    for node in range(count):
        for slot in range(begin, ends[node]):
            if seen_from[neighbours[slot]] != node + 1:
                seen_from[neighbours[slot]] = node + 1
                neighbours[kept] = neighbours[slot]
                kept += 1
        starts[node + 1], begin = kept, ends[node]
    return starts, neighbours[:kept]
