"""Balance: whether flipping some variables makes every edge attractive.

Give each node two copies, one for each sign. An attractive edge joins equal copies and a repulsive
edge joins opposite ones. A node's two copies are then connected exactly when some cycle through its
component has an odd number of repulsive edges (Harary, 1953).
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._arrays import Flags, Integers

_FIRST_EDGES = 20_000  # Most large graphs are frustrated within so many edges, which cost little to test.


def balancing_signs(count: int, edges: Integers, repulsive: Flags) -> Integers | None:
    """Signs in {-1, +1} that differ across the repulsive edges and no others, or None if none do."""
    if not repulsive.any():
        return np.ones(count, np.int64)
    if len(edges) > _FIRST_EDGES:
        nodes, renamed = np.unique(edges[:_FIRST_EDGES], return_inverse=True)
        if balancing_signs(len(nodes), renamed.reshape(-1, 2), repulsive[:_FIRST_EDGES]) is None:
            return None
    (first, second), crossing = edges.T.astype(np.int32), np.int32(count) * repulsive
    rows = np.concatenate([first, first + count])
    columns = np.concatenate([second + crossing, second + count - crossing])
    cover = coo_array((np.ones(len(rows)), (rows, columns)), shape=(2 * count, 2 * count))
    kept, flipped = connected_components(cover, directed=False)[1].reshape(2, count)
    return None if (kept == flipped).any() else np.where(kept < flipped, 1, -1)
