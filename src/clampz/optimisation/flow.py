"""Maximum flow by two search trees that are kept between paths (Boykov and Kolmogorov, 2004).

One tree grows from the nodes with an excess, and one from those with a deficit. Where they touch, flow moves
along the path, and the nodes that a full arc cuts off look for new parents.
That is fastest where paths are short, as in images. If it drags on, push-relabel (Goldberg and Tarjan, 1988)
finishes the flow, since it moves many paths' worth at once. The work is done in slices.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers, starts_of
from ..core.budget import Budget
from ..core.jit import inlined, interpretable, lean_kernel

_ROOT = -1  # This is the parent of a tree's root...
_ORPHAN = -2  # ...and this, of a node that has lost its path to one.
_FAR = 1 << 30  # No depth is as great.
_STEPS_IN_A_SLICE = 100_000  # A slice visits so many arcs, which finishes a small network.
_STEPS_FOR_AN_ARC = 12  # The trees take fewer where paths are short.


class _Arcs(NamedTuple):
    """Node v owns the arcs `starts[v]:starts[v + 1]`. Each has a head, a reverse arc and room for more."""

    starts: Integers
    heads: NDArray[np.int32]
    reverses: NDArray[np.int32]
    room: Floats
    excess: Floats


class _Trees(NamedTuple):
    sides: NDArray[np.int8]  #: 1 in the tree of the excesses, -1 in the other, and 0 in neither.
    parents: NDArray[np.int32]  #: The arc towards the root.
    depths: NDArray[np.int32]
    stamps: Integers  #: The path at which the depth was last known to be right.
    following: NDArray[np.int32]  #: In the queue of active nodes, whose last follows itself; or -1.
    orphans: NDArray[np.int32]
    counters: Integers  #: The first and last active nodes, and the paths so far.


class Network:
    """An undirected graph whose capacities and excesses can be set again and again."""

    def __init__(self, count: int, edges: Integers) -> None:
        tails = edges.ravel()
        order = np.argsort(tails, kind="stable")
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order))
        self._forward, self._edges = places[::2], order >> 1
        starts, heads = starts_of(np.bincount(tails, minlength=count)), tails[order ^ 1].astype(np.int32)
        self._arcs = _Arcs(starts, heads, places[order ^ 1], np.zeros(len(order)), np.zeros(count))
        parents, depths, following, orphans = np.empty((4, count), np.int32)
        stamps, counters = np.empty(count, np.int64), np.empty(3, np.int64)
        self._trees = _Trees(np.empty(count, np.int8), parents, depths, stamps, following, orphans, counters)

    def saturate(self, excess: Floats, capacities: Floats, budget: Budget) -> bool:
        """Move excess towards the deficits until none can arrive. False if the time ends first."""
        self._arcs.excess[:], self._arcs.room[:] = excess, capacities[self._edges]
        self._trees.counters[:] = -1, -1, 0
        slices = _STEPS_FOR_AN_ARC * len(self._edges) // _STEPS_IN_A_SLICE + 1
        while not _augment(self._arcs, self._trees, _STEPS_IN_A_SLICE):
            if budget.expired:
                return False
            if (slices := slices - 1) == 0:
                if not self.push_relabel(budget):
                    return False
                self._trees.counters[:] = -1, -1, 0  # fresh trees find the sides
        return True

    def push_relabel(self, budget: Budget) -> bool:
        """Finish a flow whose augmenting paths have proved slow. False if the time ends first."""
        queue = np.empty(len(self._arcs.excess) + 1, np.int32)
        while not _discharge(self._arcs, self._trees.depths, queue):
            if budget.expired:
                return False
        return True

    @property
    def sides(self) -> NDArray[np.int8]:
        """Once saturated: 1 where an excess can still reach, -1 where a deficit can be reached, or else 0."""
        return self._trees.sides

    def flows(self, capacities: Floats) -> Floats:
        """Along each edge, from its first end to its second."""
        return np.clip(capacities - self._arcs.room[self._forward], -capacities, capacities)


@inlined
def _activate(following: NDArray[np.int32], counters: Integers, node: int) -> None:
    if following[node] < 0:
        if counters[0] < 0:
            counters[0] = node
        else:
            following[counters[1]] = node
        following[node] = counters[1] = node


@interpretable()
@lean_kernel
def _augment(arcs: _Arcs, trees: _Trees, steps: int) -> bool:
    starts, heads, reverses, room, excess = arcs
    sides, parents, depths, stamps, following, orphans, counters = trees
    if counters[2] == 0:
        counters[2] = 1
        for node in range(len(excess)):
            sides[node] = int(excess[node] > 0) - int(excess[node] < 0)
            parents[node], depths[node], stamps[node], following[node] = _ROOT, 1, 0, -1
            if sides[node]:
                _activate(following, counters, node)
    while counters[0] >= 0 and steps > 0:
        node, bridge = counters[0], -1
        side = sides[node]
        for arc in range(starts[node], starts[node + 1] if side else 0):
            head, along, steps = heads[arc], arc if side > 0 else reverses[arc], steps - 1
            if room[along] <= 0:
                continue
            if sides[head] == -side:
                bridge = along
                break
            if sides[head] == 0 or (stamps[head] <= stamps[node] and depths[head] > depths[node]):
                if sides[head] == 0:
                    _activate(following, counters, head)
                sides[head], parents[head] = side, reverses[arc]
                stamps[head], depths[head] = stamps[node], depths[node] + 1
        if bridge < 0:
            counters[0], following[node] = -1 if following[node] == node else following[node], -1
            continue
        counters[2] += 1
        steps -= _adopt(arcs, trees, _push(arcs, parents, orphans, bridge))
    return bool(counters[0] < 0)


@inlined
def _push(arcs: _Arcs, parents: NDArray[np.int32], orphans: NDArray[np.int32], bridge: int) -> int:
    """Fill the path through this arc from one root to the other. Returns how many orphans that makes."""
    _, heads, reverses, room, excess = arcs
    moved, count = room[bridge], 0
    for side in (1, -1):
        node = heads[reverses[bridge] if side > 0 else bridge]
        while parents[node] != _ROOT:
            moved = min(moved, room[reverses[parents[node]] if side > 0 else parents[node]])
            node = heads[parents[node]]
        moved = min(moved, side * excess[node])
    room[bridge] -= moved
    room[reverses[bridge]] += moved
    for side in (1, -1):
        node = heads[reverses[bridge] if side > 0 else bridge]
        while parents[node] != _ROOT:
            arc = parents[node]
            along = reverses[arc] if side > 0 else arc
            room[along] -= moved
            room[reverses[along]] += moved
            if room[along] <= 0:
                parents[node], orphans[count], count = _ORPHAN, node, count + 1
            node = heads[arc]
        excess[node] -= side * moved
        if excess[node] == 0:
            parents[node], orphans[count], count = _ORPHAN, node, count + 1
    return count


@inlined
def _adopt(arcs: _Arcs, trees: _Trees, count: int) -> int:
    """Give each orphan the parent nearest to a root, or set it free. Returns the steps taken."""
    starts, heads, reverses, room, _ = arcs
    sides, parents, depths, stamps, following, orphans, counters = trees
    now, steps = counters[2], 0
    while count:
        count -= 1
        node, parent, nearest = orphans[count], _ORPHAN, _FAR
        side = sides[node]
        for arc in range(starts[node], starts[node + 1]):
            if sides[heads[arc]] != side or room[reverses[arc] if side > 0 else arc] <= 0:
                continue
            above, depth = heads[arc], 0
            while stamps[above] != now and parents[above] >= 0:
                above, depth = heads[parents[above]], depth + 1
            steps += depth + 1
            if parents[above] == _ORPHAN:
                continue
            depth += depths[above]
            if depth < nearest:
                parent, nearest = arc, depth
            above = heads[arc]
            while stamps[above] != now and parents[above] >= 0:
                stamps[above], depths[above] = now, depth
                above, depth = heads[parents[above]], depth - 1
        if parent != _ORPHAN:
            parents[node], stamps[node], depths[node] = parent, now, nearest + 1
            continue
        sides[node] = 0
        for arc in range(starts[node], starts[node + 1]):
            head = heads[arc]
            if sides[head] == side:
                if room[reverses[arc] if side > 0 else arc] > 0:
                    _activate(following, counters, head)
                if parents[head] == reverses[arc]:
                    parents[head], orphans[count], count = _ORPHAN, head, count + 1
    return steps


@lean_kernel
def _discharge(arcs: _Arcs, heights: NDArray[np.int32], queue: NDArray[np.int32]) -> bool:
    """Find each node's distance to a deficit, then push downhill for a while. True if nothing can move."""
    starts, heads, reverses, room, excess = arcs
    first = end = 0
    for node in range(len(excess)):
        heights[node] = _FAR
        if excess[node] < 0:
            heights[node], queue[end] = 0, node
            end += 1
    while first < end:
        node = queue[first]
        first += 1
        for arc in range(starts[node], starts[node + 1]):
            if heights[heads[arc]] == _FAR and room[reverses[arc]] > 0:
                heights[heads[arc]], queue[end] = heights[node] + 1, heads[arc]
                end += 1
    first = end = 0
    for node in range(len(excess)):
        if excess[node] > 0 and heights[node] < _FAR:
            queue[end] = node
            end += 1
    if end == 0:
        return True
    work = 2 * len(heads) + 1000
    while first < end and work > 0:
        node, lowest = queue[first % len(queue)], _FAR
        first += 1
        for arc in range(starts[node], starts[node + 1]):
            head, work = heads[arc], work - 1
            if room[arc] > 0 and heights[head] < heights[node]:
                moved = min(room[arc], excess[node])
                if excess[head] <= 0 < excess[head] + moved:
                    queue[end % len(queue)] = head
                    end += 1
                room[arc] -= moved
                room[reverses[arc]] += moved
                excess[node] -= moved
                excess[head] += moved
                if excess[node] == 0:
                    break
            elif room[arc] > 0:
                lowest = min(lowest, heights[head])
        if excess[node] > 0:
            heights[node] = _FAR
            if lowest < len(excess):
                heights[node], queue[end % len(queue)] = lowest + 1, node
                end += 1
    return False
