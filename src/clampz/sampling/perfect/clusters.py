"""Coupled sweeps of the random-cluster form of a ferromagnet (Fortuin and Kasteleyn, 1972).

An edge that gains w where its ends agree is a bond with probability p = 1 - exp(-w) if other bonds join its
ends, and with p / (p + q (1 - p)) if none do, for q states. More bonds only make a bond likelier, so the
chains from no bonds and from all enclose the others. They meet soon at a continuous transition and below it,
where chains of spins do not. Giving each cluster one state at random turns the bonds into an assignment.

Fields that all favour one state are edges to a *ghost* variable, whose cluster takes that state.

Every attempt makes all its sweeps, but their searches take a little more or less time with the bonds. That
can matter only to a call whose time limit falls within that variation of its last attempt's end.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..._arrays import Floats, Indices, Integers, starts_of
from ...core.jit import inlined, lean_kernel, lean_subroutine
from ...graph.balance import balancing_signs
from ...models import Model
from ...models.potts import potts_view
from ..chains import Streams, uniform
from .coupling import Coupling, Values

_BOTTOM = 1  # An edge has this flag if it is a bond in the chain from no bonds...
_TRAIL = 2  # ...this if it is one on the trail...
_TOP = 4  # ...and this if it is one in the chain from all the bonds.
_EDGES_IN_ALL_LANES = 1 << 16  # Lanes run one after another, so a large model gets few.
_FEWEST_LANES = 6  # With fewer, the share of accepted attempts would say little.
_EDGE_SECONDS = 2.7e-7  # Both passes take this long for each edge of each lane.


class _BondGraph(NamedTuple):
    """The last variable is the ghost. Link k from `starts[i]` on leads to `neighbours[k]`, by `edges[k]`."""

    ends: Indices
    starts: Indices
    neighbours: Indices
    edges: Indices
    if_joined: Floats
    if_apart: Floats


class ClusterCoupling(Coupling):
    """Its sites are the edges. `favoured` is each variable's state where it agrees with the ghost."""

    def __init__(self, edges: Integers, gains: Floats, size: int, favoured: Integers) -> None:
        ends, bonded = edges.ravel().astype(np.uint32), -np.expm1(-gains)
        order = np.argsort(ends, kind="stable").astype(np.uint32)
        starts = starts_of(np.bincount(ends, minlength=len(favoured) + 1)).astype(np.uint32)
        if_apart = bonded / (bonded + size * np.exp(-gains))
        self._graph = _BondGraph(ends.reshape(-1, 2), starts, ends[order ^ 1], order // 2, bonded, if_apart)
        self._size, self._favoured = size, favoured
        self.start, self.everything = (bonded > 0.5).astype(np.uint8), np.full(len(edges), 3, np.uint8)
        self.lanes = min(max(_EDGES_IN_ALL_LANES // len(edges), _FEWEST_LANES), self.lanes)
        self.sweep_seconds = _EDGE_SECONDS * len(edges) * self.lanes

    @classmethod
    def of(cls, model: Model) -> "ClusterCoupling | None":
        """For a simple model that is a ferromagnet whose fields agree, once some spins are renamed."""
        if (potts := potts_view(model)) is None or potts.unaries.min() == -np.inf:
            return None
        (unaries, edges, gains), (count, size) = potts, potts.unaries.shape
        fields, state = unaries[:, 1] - unaries[:, 0], 1
        if size > 2:  # Only two states can be renamed so that a repulsive edge or field attracts.
            rises = unaries - unaries.min(axis=1, keepdims=True)
            if gains.min(initial=0) < 0 or len(raised := np.flatnonzero(rises.any(axis=0))) > 1:
                return None
            fields, state = rises.sum(axis=1), int(raised.sum())
        edges = np.vstack([edges, np.c_[np.arange(count), np.full(count, count)]])
        edges, gains = edges[(gains := np.append(gains, fields)) != 0], gains[gains != 0]
        if not len(edges) or (signs := balancing_signs(count + 1, edges, gains < 0)) is None:
            return None
        return cls(edges, np.abs(gains), size, state - (signs[:-1] != signs[-1]))

    def sweep(self, trail: Values, sets: Values, streams: Streams, is_forwards: bool) -> None:
        count = len(self._graph.starts)
        spaces = np.empty(len(sets), np.uint8), np.zeros(count, np.uint8), np.empty((2, count), np.uint32)
        _sweep(self._graph, trail, sets, streams, is_forwards, *spaces)

    def rows(self, states: Values, generator: np.random.Generator) -> Integers:
        count, lanes, (edges, owners) = len(self._favoured) + 1, states.shape[1], np.nonzero(states)
        ends = self._graph.ends[edges] + count * owners[:, None]
        bonds = coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(count * lanes + 1,) * 2)
        total, clusters = connected_components(bonds, directed=False)
        drawn = generator.integers(self._size, size=total)[clusters[:-1]].reshape(lanes, count)
        rows: Integers = (drawn[:, :-1] - drawn[:, -1:] + self._favoured) % self._size
        return rows


@lean_subroutine
def _is_joined(
    graph: _BondGraph, edge: int, chain: int, flags: Values, marks: Values, queues: Indices
) -> bool:
    """Whether one chain's bonds join the ends of an edge that has no flags now. It leaves `marks` clear.

    Searches from both ends take turns, so the smaller cluster sets the cost. One that reaches the ghost waits
    there: if the ends are joined, the other then comes to the ghost or to a marked variable.
    """
    ghost, side, met = len(graph.starts) - 2, 0, False
    queues[0, 0], queues[1, 0] = graph.ends[edge, 0], graph.ends[edge, 1]
    marks[queues[0, 0]], marks[queues[1, 0]] = 1, 2
    head, tail, other_head, other_tail = 0, 1, 0, 1
    while not met:
        if marks[ghost] != 2 - side:
            side, head, tail, other_head, other_tail = 1 - side, other_head, other_tail, head, tail
        variable, head = queues[side, np.uint64(head)], head + 1
        for link in range(graph.starts[variable], graph.starts[variable + np.uint32(1)]):
            neighbour, is_bond = graph.neighbours[link], (flags[graph.edges[link]] & chain) != 0
            mark = marks[neighbour]
            is_new = is_bond & (mark == 0)
            met |= is_bond & (mark == 2 - side)
            queues[side, np.uint64(tail)], marks[neighbour] = neighbour, mark + is_new * (side + 1)
            tail += is_new
        if head == tail:
            break
    for place in range(tail):
        marks[queues[side, place]] = 0
    for place in range(other_tail):
        marks[queues[1 - side, place]] = 0
    return met


@inlined
def _followed(
    graph: _BondGraph, edge: int, is_bond: bool, point: float, flags: Values, marks: Values, queues: Indices
) -> int:
    """An edge's new flags, given the trail's outcome.

    The noise is uniform. Below `if_apart` it makes a bond in every chain, and above `if_joined` in none. It
    lies between them only if the trail's outcome is whether its ends are joined.
    """
    apart, joined = graph.if_apart[edge], graph.if_joined[edge]
    may_be_between = point * joined > apart if is_bond else point * (1 - apart) < joined - apart
    if not may_be_between or _is_joined(graph, edge, _TRAIL, flags, marks, queues) != is_bond:
        return (_BOTTOM | _TRAIL | _TOP) * is_bond
    chain = _BOTTOM if is_bond else _TOP
    return (_TRAIL | _TOP) * is_bond + chain * _is_joined(graph, edge, chain, flags, marks, queues)


@lean_kernel
def _sweep(
    graph: _BondGraph,
    trail: Values,
    sets: Values,
    streams: Streams,
    is_forwards: bool,
    flags: Values,
    marks: Values,
    queues: Indices,
) -> None:
    times, count, lanes = trail.shape
    for lane in range(lanes):
        for edge in range(count):
            held, state = sets[edge, lane], trail[0 if is_forwards else times - 1, edge, lane]
            flags[edge] = _BOTTOM * (held == 2) + _TRAIL * state + _TOP * (held >= 2)
        for step in range(1, times):
            for place in range(count):
                edge, point = place if is_forwards else count - 1 - place, uniform(streams, lane)
                flags[edge] = 0
                if is_forwards:
                    flags[edge] = _followed(
                        graph, edge, trail[step, edge, lane] > 0, point, flags, marks, queues
                    )
                    continue
                is_bond = point < graph.if_apart[edge]
                if (not is_bond) & (point < graph.if_joined[edge]):
                    is_bond = _is_joined(graph, edge, _TRAIL, flags, marks, queues)
                flags[edge], trail[times - 1 - step, edge, lane] = _TRAIL * is_bond, is_bond
        for edge in range(count if is_forwards else 0):
            sets[edge, lane] = ((flags[edge] & _BOTTOM) == 0) + 2 * ((flags[edge] & _TOP) != 0)
