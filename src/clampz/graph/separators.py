"""Small balanced separators, by maximum flow between two far ends of a graph (as in Schild and Sommer, 2015).

Greedy orders and annealing are local, and miss the straight cuts that lattices have.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, dijkstra, maximum_flow

from .._arrays import Flags, Floats, Integers
from .adjacency import Adjacency

_END_SHARE = 0.2  # The separator must leave this share of the nodes on either side.
_UNITS_PER_BIT = 8  # Flows are whole numbers, so a bit counts as so many units.


def distances_from_a_separator(graph: Adjacency, bits: Floats, generator: np.random.Generator) -> Floats:
    """Each node's distance from a separator whose `bits` have a small sum. Other components lie at 0."""
    count = graph.node_count
    edges = csr_array(
        (np.ones(len(graph.neighbours), np.int32), graph.neighbours, graph.starts), (count, count)
    )
    ends = generator.choice(count, 2, replace=False)
    near, far = np.minimum(dijkstra(edges, indices=ends, unweighted=True), count)
    ranks = np.lexsort((generator.random(count), near - far))
    size = max(1, int(_END_SHARE * count))
    is_cut = _least_cut(edges, bits, ranks[:size], ranks[-size:])
    if not is_cut.any():
        return np.zeros(count)
    distances = dijkstra(edges, indices=np.flatnonzero(is_cut), unweighted=True, min_only=True)
    return np.where(distances < np.inf, distances, 0.0)


def _least_cut(edges: csr_array, bits: Floats, sources: Integers, sinks: Integers) -> Flags:
    """Each node has an entrance and an exit, and only the way between them has a limited capacity."""
    count, capacities = len(bits), np.ceil(_UNITS_PER_BIT * bits).astype(np.int32)
    unlimited, nodes = capacities.sum() + 1, np.arange(count)
    tails, heads = edges.nonzero()
    source, sink = 2 * count, 2 * count + 1
    rows = np.concatenate([nodes, tails + count, np.full_like(sources, source), sinks + count])
    columns = np.concatenate([nodes + count, heads, sources, np.full_like(sinks, sink)])
    limits = np.concatenate([capacities, np.full(len(rows) - count, unlimited)])
    network = csr_array((limits.astype(np.int32), (rows, columns)), shape=(sink + 1, sink + 1))
    residual = network - maximum_flow(network, source, sink).flow
    is_reached = np.zeros(sink + 1, np.bool_)
    is_reached[breadth_first_order((residual > 0).astype(np.int8), source, return_predecessors=False)] = True
    return is_reached[:count] & ~is_reached[count:source]
