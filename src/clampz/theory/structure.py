"""What the shape and signs of a model prove about its Bethe free energy."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._arrays import Integers, owners_of, sums_by
from ..core.budget import Budget
from ..graph import cores
from ..graph.balance import balancing_signs
from ..models import IsingModel, Model
from ..simplify.reduction import simplify
from ..simplify.running import check_model
from .inputs import free_spins

_CONVEXITY_SWEEPS = 500  # The search for a proof of convexity gives up after so many sweeps.


def is_balanced(model: Model) -> bool:
    """Whether flipping some variables makes every edge between the free variables attractive.

    Examples:
        >>> triangle = cz.IsingModel([0, 0, 0], [(0, 1), (1, 2), (0, 2)], [0.5, 0.5, -0.5])
        >>> cz.theory.is_balanced(triangle)
        False
    """
    simple, _ = free_spins(model)
    return balancing_signs(len(simple.fields), simple.edges, simple.couplings < 0) is not None


def feedback_vertex_set(model: Model) -> tuple[int, ...]:
    """A small set of variables whose clamping leaves a forest, on which Bethe is exact. Any model.

    Examples:
        >>> triangle = cz.IsingModel([0, 0, 0], [(0, 1), (1, 2), (0, 2)], [0.5, 0.5, -0.5])
        >>> len(cz.theory.feedback_vertex_set(triangle))
        1
    """
    check_model(model)
    reduction = simplify(model, keep_scores=True)
    return tuple(reduction.variables[cycle_cut(reduction.model)].tolist())


def cycle_cut(model: Model) -> Integers:
    """A feedback vertex set of a simple model."""
    count = len(model.cardinalities)
    starts, scopes = model._scopes()
    if (pairs := model._factors.as_pairs()) is not None:
        return cores.feedback_vertex_set(count, pairs.edges, count)
    # The first factors are unary, so the others can keep their numbers as nodes.
    edges = np.stack([scopes, owners_of(starts)], axis=1)[count:]
    return cores.feedback_vertex_set(len(starts) - 1, edges, count)


def proved_convex(model: IsingModel, budget: Budget) -> bool:
    """Whether a simple model's free energy is proved convex in q, component by component.

    One cycle at most is enough (Pakzad and Anantharam, 2002). So are weak couplings. Let B(u) take
    each directed edge to those that continue it without turning back, with weights u. The Hessian's
    determinant is a positive multiple of det(I - B(rho)) (Watanabe and Fukumizu, 2009), and every
    |rho| <= tanh |J|. If some z > 0 has B(tanh |J|) z < z, no such B has the eigenvalue 1, so the
    Hessian, which is positive definite at rho = 0, is nowhere singular and so definite everywhere.
    """
    count = len(model.fields)
    graph = coo_array((np.ones(len(model.edges)), tuple(model.edges.T)), shape=(count, count))
    parts, labels = connected_components(graph, directed=False)
    owners = labels[model.edges[:, 0]]
    tangled = np.bincount(owners, minlength=parts) > np.bincount(labels, minlength=parts)
    used = tangled[owners] & cores.two_core(count, model.edges)[model.edges].all(axis=1)
    edges, weights = model.edges[used], np.tanh(np.abs(model.couplings[used]))[:, None]
    walks = np.ones(edges.shape)  # z, on the directed edge that arrives at each end
    for _ in range(_CONVEXITY_SWEEPS):
        arriving = sums_by(edges.ravel(), walks.ravel(), count)[edges]
        onward = weights * (arriving - walks)[:, ::-1]
        if (onward + 1e-9 * arriving[:, ::-1] < walks).all():
            return True
        walks = 1 + onward
        if walks.max() > 1e6 or budget.expired:
            break
    return False
