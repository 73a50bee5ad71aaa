"""The linear program over the local polytope of a binary pairwise model, by one maximum flow.

    maximise   sum_i gains_i q_i + sum_e rewards_e P(the ends of e agree)

Take two copies of each variable, x_i and y_i, the second standing for 1 - x_i. An edge that rewards
agreement ties x_i to x_j and y_i to y_j; one that rewards disagreement ties x_i to y_j and y_i to x_j.
The doubled problem is attractive whatever the signs, so a minimum cut solves it, and
q = (x + 1 - y) / 2 solves the program (Hammer, Hansen and Simeone, 1984).
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from ..._arrays import Floats, Integers

_LARGEST_CAPACITY = 2**29  # SciPy's flows are 32-bit integers, and a residual can be two capacities.


def best_vertex(gains: Floats, edges: Integers, rewards: Floats) -> Floats:
    """Marginals in {0, 1/2, 1} that solve the program, its weights rounded to 2e-9 of the largest."""
    count = len(gains)
    if not rewards.any():
        alone: Floats = (1 + np.sign(gains)) / 2
        return alone
    source, sink, repulsive = 2 * count, 2 * count + 1, rewards < 0
    first = np.concatenate([edges[:, 0], edges[:, 0] + count])
    second = np.concatenate([edges[:, 1] + count * repulsive, edges[:, 1] + count * ~repulsive])
    copies, pulls = np.arange(2 * count), np.concatenate([gains, -gains])
    tails = np.concatenate([first, second, np.where(pulls > 0, source, copies)]).astype(np.int32)
    heads = np.concatenate([second, first, np.where(pulls > 0, copies, sink)]).astype(np.int32)
    sizes = np.abs(np.concatenate([np.tile(rewards, 4), pulls]))
    capacities = np.rint(sizes / sizes.max() * _LARGEST_CAPACITY).astype(np.int32)
    network = csr_array((capacities, (tails, heads)), shape=(sink + 1, sink + 1))
    residual = network - maximum_flow(network, source, sink).flow
    residual.eliminate_zeros()
    is_one = np.zeros(sink + 1)
    is_one[breadth_first_order(residual, source, return_predecessors=False)] = 1.0
    return (is_one[:count] + 1 - is_one[count:source]) / 2
