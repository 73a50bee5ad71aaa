"""Cutting a weighted graph into induced subgraphs of low width that hold much of the weight.

A block grows greedily. A node joins if the block's elimination order, with the node put first or
last, stays within the width. When none can, a min-fill order makes room and the block grows again.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from .._arrays import Floats, Integers
from ..core.jit import lean_kernel, lean_subroutine
from .adjacency import Adjacency
from .min_fill import Greed, min_fill_order

_WINDOW = 4096  # So many nodes compete for one block, which keeps the cost linear on large graphs.
_REORDERINGS = 8
_OUTSIDE = 1 << 40  # A node that is not in the block has this rank.
_MAX_REFUSALS = 50  # A block stops growing after about so many refusals in a row.


def thin_blocks(weights: csr_array, width: int) -> Iterator[Integers]:
    """Disjoint blocks that cover the nodes, each as an elimination order of at most this width."""
    count = weights.shape[0]
    queue = np.arange(count) if count <= _WINDOW else reverse_cuthill_mckee(weights, True).astype(np.int64)
    for begin in range(0, count, _WINDOW):
        left = queue[begin : begin + _WINDOW]
        while len(left):
            order = _thin_block(weights[left][:, left], width)
            yield left[order]
            left = np.delete(left, order)


def _thin_block(weights: csr_array, width: int) -> Integers:
    count = weights.shape[0]
    graph = Adjacency(weights.indptr.astype(np.int64), weights.indices.astype(np.int64))
    order, totals = np.zeros(0, np.int64), 1e-3 * weights.sum(axis=1)
    for attempt in range(_REORDERINGS):
        ranks, later = np.full(count, _OUTSIDE), np.zeros((count, width + 2), np.int64)
        ranks[order] = np.arange(len(order))
        journal = np.empty(count * (width + 2) + 1, np.int64)
        _grow(graph, weights.data, order, ranks, later, journal, totals.copy(), np.ones(count), totals.copy())
        grown = np.argsort(ranks)[: np.count_nonzero(ranks != _OUTSIDE)]
        if len(grown) in (len(order), count) or attempt == _REORDERINGS - 1:
            break
        inner, size = weights[grown][:, grown], len(grown)
        greed = Greed(np.ones(size), np.zeros(size), 1e-3, width + 1.0, size, 10**8)
        inner_graph = Adjacency(inner.indptr.astype(np.int64), inner.indices.astype(np.int64))
        if (better := min_fill_order(inner_graph, np.ones(size), greed)) is None:
            break
        order = grown[better]
    return grown


@lean_kernel
def _grow(
    graph: Adjacency,
    weights: Floats,
    members: Integers,
    ranks: Integers,
    later: Integers,
    journal: Integers,
    gains: Floats,
    links: Floats,
    scores: Floats,
) -> None:
    """Admit `members`, whose ranks are set, and then the others by weight gained for links made."""
    refusals = 0
    for turn in range(len(ranks)):
        if turn < len(members):
            node = members[turn]
            _admit(graph, node, ranks, later, journal)
        else:
            node = 0
            for other in range(len(scores)):
                if scores[other] > scores[node]:
                    node = other
            for rank in (-turn - 1, turn):
                ranks[node] = rank
                if _admit(graph, node, ranks, later, journal):
                    break
                ranks[node] = _OUTSIDE
        scores[node] = -1.0
        refusals = refusals + 1 if ranks[node] == _OUTSIDE else 0
        if refusals > _MAX_REFUSALS + len(members):
            return
        if ranks[node] != _OUTSIDE:
            for slot in range(graph.starts[node], graph.starts[node + 1]):
                other = graph.neighbours[slot]
                gains[other] += weights[slot]
                links[other] += 1
                if scores[other] >= 0:
                    scores[other] = gains[other] / links[other] ** 0.5


@lean_subroutine
def _admit(graph: Adjacency, node: int, ranks: Integers, later: Integers, journal: Integers) -> bool:
    """Add a node's edges and their fill to the block, or undo it all if the width is passed.

    Row v of `later` has the number of neighbours that outlast v, then those neighbours. They must
    be joined to each other, so each new one is linked to all the others in turn.
    """
    journal[0], fits, done = 0, True, 0
    for slot in range(graph.starts[node], graph.starts[node + 1]):
        if fits and ranks[graph.neighbours[slot]] != _OUTSIDE:
            fits = _link(node, graph.neighbours[slot], ranks, later, journal)
    while fits and done < journal[0]:
        done += 1
        owner, place = divmod(journal[done], later.shape[1])
        for earlier in range(1, place):
            fits = fits and _link(later[owner, earlier], later[owner, place], ranks, later, journal)
    if not fits:
        for entry in range(1, journal[0] + 1):
            later[journal[entry] // later.shape[1], 0] -= 1
    return fits


@lean_subroutine
def _link(one: int, other: int, ranks: Integers, later: Integers, journal: Integers) -> bool:
    if ranks[one] > ranks[other]:
        one, other = other, one
    size = later[one, 0]
    for place in range(1, size + 1):
        if later[one, place] == other:
            return True
    if size + 2 == later.shape[1]:
        return False
    later[one, 0], later[one, size + 1] = size + 1, other
    journal[0] += 1
    journal[journal[0]] = one * later.shape[1] + size + 1
    return True
