"""Bounds on the odds of a spin, at a cost that does not depend on the size of the model.

A spin's odds equal those of the root of its tree of self-avoiding walks (Weitz, 2006). A walk that
returns to a node ends there, in a spin clamped up or down by whether it came back from a higher
neighbour than it left for. On a tree, odds are the field times the children's messages, and a message is
monotone in its sender's odds.

A walk may be cut off anywhere. Whatever lies beyond a node j, its log-odds are within
2 h_j +- 2 sum |J| over its other edges, so its message lies in a known interval, and intervals pass
through the monotone recursion. Every walk therefore gives a valid interval, and passes that cut later
and later intersect them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Floats, Integers, starts_of, sums_by
from ...core.jit import kernel, subroutine
from ...models import IsingModel
from ...variational.spins.kernels import log_message

SECONDS_PER_EDGE = 8e-9  #: A walk takes this long, nominally, for each edge that it reads.
_LARGEST_LOG = 690.0  # A float still holds odds with this log.
_STEPS_IN_A_SLICE = 1 << 20  # So many steps come between looks at the clock.
_STEPS_TO_CUT = 16  # Working out one edge's interval costs as much as so many steps of a walk.
_DEEPEST = 256  # No walk is longer.
_STEEPEST = 0.8  # With this cap, a threshold limits the depth even on the strongest edges.


class WalkGraph(NamedTuple):
    """Each node's edges, end to end, with the highest neighbour first. Clamping a node changes it."""

    starts: Integers
    ends: Integers  #: Of the edges to nodes that are not clamped.
    neighbours: NDArray[np.uint32]
    mirrors: Integers  #: The same edge from its other end.
    strengths: Floats  #: 2 J.
    log_odds: Floats  #: 2 h, with the pull of clamped neighbours.
    odds: Floats  #: The same as walks use it: a log if `in_logs`, or else plain. So are the rows.
    rows: Floats  #: The edge's strength; the least and the most that the neighbour can send along it.
    hints: NDArray[np.float32]  #: That interval's width in logs; how steeply the message can follow.
    in_logs: bool

    @classmethod
    def of(cls, model: IsingModel) -> "WalkGraph":
        owners, count = model.edges.reshape(-1), len(model.fields)
        slots = np.argsort(owners * count - model.edges[:, ::-1].reshape(-1))
        places = np.empty_like(slots)
        places[slots] = np.arange(len(slots))
        starts, strengths = starts_of(np.bincount(owners, minlength=count)), 2 * model.couplings[slots >> 1]
        reach = 2 * np.abs(model.fields) + pulls_of(model) + np.abs(strengths).max(initial=0)
        in_logs = bool(reach.max(initial=0) > _LARGEST_LOG)
        rows = np.empty((len(slots), 3))
        rows[:, 0] = strengths if in_logs else np.exp(strengths)
        links = owners[slots ^ 1].astype(np.uint32), places[slots ^ 1], strengths
        hints = np.empty((len(slots), 2), np.float32)
        graph = cls(
            starts, starts[1:].copy(), *links, 2 * model.fields, np.empty(count), rows, hints, in_logs
        )
        _cut_all(graph)
        return graph

    def copy(self) -> "WalkGraph":
        changing = ("ends", "log_odds", "odds", "rows", "hints")
        return self._replace(**{name: getattr(self, name).copy() for name in changing})


def pulls_of(model: IsingModel) -> Floats:
    """How far its neighbours can move each spin's log-odds."""
    return sums_by(model.edges.reshape(-1), np.repeat(2 * np.abs(model.couplings), 2), len(model.fields))


@subroutine
def _cut(graph: WalkGraph, node: int) -> None:
    """Work out what the node can send to each neighbour when a walk is cut off before it."""
    field, pull = graph.log_odds[node], 0.0
    graph.odds[node] = field if graph.in_logs else math.exp(field)
    for edge in range(graph.starts[node], graph.ends[node]):
        pull += abs(graph.strengths[edge])
    for edge in range(graph.starts[node], graph.ends[node]):
        strength, back = graph.strengths[edge], graph.mirrors[edge]
        slack = pull - abs(strength) + 1e-15 * pull + 1e-300  # the subtraction can lose a weak edge's pull
        one, other = log_message(field - slack, strength), log_message(field + slack, strength)
        least, most = min(one, other), max(one, other)
        graph.rows[back, 1] = least if graph.in_logs else math.exp(least)
        graph.rows[back, 2] = most if graph.in_logs else math.exp(most)
        graph.hints[back, 0] = min(most - least, 4.0)
        graph.hints[back, 1] = min((most - least) / (2 * slack), _STEEPEST)


@kernel
def _cut_all(graph: WalkGraph) -> None:
    for node in range(len(graph.ends)):
        _cut(graph, node)


@subroutine
def _clamp_up(graph: WalkGraph, node: int) -> int:
    """All lower nodes are clamped, so this is the last that its neighbours list. Returns the cost."""
    steps = 1
    for edge in range(graph.starts[node], graph.ends[node]):
        other = np.int64(graph.neighbours[edge])
        graph.ends[other] -= 1
        graph.log_odds[other] += graph.strengths[edge]
        _cut(graph, int(other))
        steps += _STEPS_TO_CUT * (graph.ends[other] - graph.starts[other])
    return steps


@subroutine
def _send(odds: float, strength: float, in_logs: bool) -> float:
    return log_message(odds, strength) if in_logs else (strength * odds + 1) / (odds + strength)


@kernel
def walk(
    graph: WalkGraph,
    roots: Integers,
    thresholds: Floats,
    allowance: int,
    clamped: int,
    left_for: NDArray[np.uint32],
    bounds: Floats,
    costs: Integers,
) -> int:
    """Narrow the `bounds` on the log-odds of the first few roots, and return how many.

    A walk goes on along an edge if that could move the root by more than the root's threshold. `costs` gets
    the edges read for each root, or more than `allowance` if that ran out. `left_for` is 0 for a node that
    is not on the walk, and otherwise 1 more than the next node.

    If `clamped` is not negative, so many nodes are clamped up, and all below a root are before its turn.
    """
    starts, ends, neighbours, rows, hints = (
        graph.starts,
        graph.ends,
        graph.neighbours,
        graph.rows,
        graph.hints,
    )
    odds, in_logs = graph.odds, graph.in_logs
    places, saved, spent = np.empty((_DEEPEST, 3), np.int64), np.empty((_DEEPEST, 3)), 0
    for done in range(len(roots)):
        if spent > _STEPS_IN_A_SLICE:
            return done
        root = roots[done]
        while 0 <= clamped < root:
            spent += _clamp_up(graph, clamped)
            clamped += 1
        node, parent, edge, depth, steps, was_enough = root, -1, starts[root], 0, 0, True
        low, high, influence, threshold = odds[root], odds[root], 1.0, thresholds[root]
        while depth or edge < ends[root]:
            if edge == ends[node]:  # back to the parent, with this node's message
                depth -= 1
                node, parent, edge = places[depth, 0], places[depth, 1], places[depth, 2]
                one, other = _send(low, rows[edge, 0], in_logs), _send(high, rows[edge, 0], in_logs)
                least, most = min(one, other), max(one, other)
                low, high, influence, left_for[node] = saved[depth, 0], saved[depth, 1], saved[depth, 2], 0
            else:
                child = int(np.int64(neighbours[edge]))
                if child == parent:
                    edge += 1
                    continue
                least, most = rows[edge, 1], rows[edge, 2]
                if left_for[child]:
                    is_up, strength = node >= left_for[child], rows[edge, 0]
                    least = most = strength if is_up else -strength if in_logs else 1 / strength
                elif influence * hints[edge, 0] > threshold:
                    cost = ends[child] - starts[child]
                    if steps + cost <= allowance and depth < _DEEPEST:
                        places[depth, 0], places[depth, 1], places[depth, 2] = node, parent, edge
                        saved[depth, 0], saved[depth, 1], saved[depth, 2] = low, high, influence
                        left_for[node], influence = child + 1, influence * hints[edge, 1]
                        node, parent, edge, depth, steps = child, node, starts[child], depth + 1, steps + cost
                        low = high = odds[child]
                        continue
                    was_enough = False
            low, high = (low + least, high + most) if in_logs else (low * least, high * most)
            edge += 1
        if not in_logs:
            low, high = math.log(low), math.log(high)
        bounds[root, 0], bounds[root, 1] = max(bounds[root, 0], low), min(bounds[root, 1], high)
        costs[root] = steps if was_enough else allowance + 1
        spent += steps + ends[root] - starts[root] + 1
    return len(roots)
