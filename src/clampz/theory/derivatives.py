"""The Bethe free energy F(q) = -G(q) of a binary pairwise model, and its derivatives.

Here q_i = P(x_i = 1), and each edge takes its best xi = P(x_j = 1, x_k = 1). `marginals` is q, or
the rows [1 - q_i, q_i] of a result, which keep more digits near 1. Observed variables are ignored
and have zero derivatives. Equations are numbered as in the appendix of Weller and Jebara (2014).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import block_array, csr_array, diags_array
from scipy.sparse.linalg import splu
from scipy.special import logit

from .._arrays import Floats, sums_by
from ..errors import InputError
from ..models import Model
from ..models.checks import as_floats, as_integers, as_weights
from ..variational.surface.free_energy import Point, best_log_tables
from .inputs import free_index, point_at, probabilities

_RIGID_SLACK = 1e-3  # An edge is rigid if its 1 - rho^2 is below this.
_LEAST_SLACK = 1e-13  # This much slack keeps the forces around a cycle of rigid edges determined.


def edge_marginal(first: ArrayLike, second: ArrayLike, weight: ArrayLike) -> Any:
    """The best xi for an edge of weight W = 4 J whose ends have these marginals. Arrays broadcast.

    Examples:
        >>> round(float(cz.theory.edge_marginal(0.5, 0.5, 2)), 4)
        0.3655
    """
    weights = as_floats("weight", weight)
    as_weights("weight", weights.ravel())
    given = probabilities("first", first), probabilities("second", second), weights
    try:
        p, q, weights = np.broadcast_arrays(*given)
    except ValueError:
        raise InputError(f"the shapes {[array.shape for array in given]} do not broadcast") from None
    xi, inside = np.array(p * q), (np.minimum(p, q) > 0) & (np.maximum(p, q) < 1)
    xi[inside] = np.exp(best_log_tables(logit(p[inside]), logit(q[inside]), weights[inside])[3])
    return xi if xi.ndim else float(xi)


def free_energy(model: Model, marginals: ArrayLike) -> float:
    """F(q), whose least value is -log Z_B. Marginals may be 0 or 1.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> round(-cz.theory.free_energy(pair, [0.5, 0.5]), 4)
        1.5064
    """
    return -point_at(model, marginals, interior=False)[0].value


def gradient(model: Model, marginals: ArrayLike) -> Floats:
    """dF/dq, which is zero at the fixed points of belief propagation.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> bool(abs(cz.theory.gradient(pair, [0.5, 0.5])).max() < 1e-12)
        True
    """
    point, variables = point_at(model, marginals)
    return sums_by(variables, -point.gradient, len(model.cardinalities))


def hessian(model: Model, marginals: ArrayLike) -> csr_array:
    """The second derivatives of F (eq. 5), the diagonal as the sum of positive terms of eqs. 6 and 9.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> cz.theory.hessian(pair, [0.5, 0.5]).toarray().round(2).tolist()
        [[5.09, -2.35], [-2.35, 5.09]]
    """
    point, variables = point_at(model, marginals)
    edges, count = point.model.edges, len(model.cardinalities)
    with np.errstate(over="ignore"):
        ties = np.sign(point.model.couplings) * np.exp(point.log_covariances - point.log_determinants)
        diagonal = np.exp(-point.log_variances)
    diagonal += sums_by(edges.ravel(), (ties[:, None] * point.betas).ravel(), len(variables))
    rows, columns = (np.concatenate([variables, variables[ends.ravel()]]) for ends in (edges, edges[:, ::-1]))
    return csr_array((np.concatenate([diagonal, np.repeat(-ties, 2)]), (rows, columns)), shape=(count, count))


def beta(model: Model, marginals: ArrayLike, path: Sequence[int]) -> float:
    """The product of beta(j to k) = (xi - q_j q_k) / (q_j (1 - q_j)) along a path, such as [j, k].

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> round(cz.theory.beta(pair, [0.5, 0.5], [0, 1]), 4)
        0.4621
    """
    point, variables = point_at(model, marginals)
    steps = as_integers("path", path)
    if steps.ndim != 1 or not len(steps):
        raise InputError("path must be a list of one variable or more")
    nodes = np.array([free_index(model, variables, step) for step in steps.tolist()])
    keys = np.append(point.model.edges @ [len(variables), 1], len(variables) ** 2)
    wanted = np.minimum(nodes[:-1], nodes[1:]) * len(variables) + np.maximum(nodes[:-1], nodes[1:])
    edges = np.searchsorted(keys, wanted)
    if (missing := np.flatnonzero(keys[edges] != wanted)).size:
        raise InputError(f"no coupling joins variables {steps[missing[0]]} and {steps[missing[0] + 1]}")
    return float(point.betas[edges, (nodes[:-1] > nodes[1:]).astype(np.int64)].prod())


def response(model: Model, marginals: ArrayLike, variable: int) -> Floats:
    """D, with D_i = 1 for this variable and sum_k H_jk D_k = 0 for every other j (eq. 11).

    At an optimum with q_i held fixed, D_k is the rate at which the optimal q_k follows q_i.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> cz.theory.response(pair, [0.5, 0.5], 0).round(4).tolist()
        [1.0, 0.4621]
    """
    point, variables = point_at(model, marginals)
    index = free_index(model, variables, variable)
    system = _scaled_system(point)
    others = np.delete(np.arange(system.shape[0]), index)
    scaled, rows = np.ones(system.shape[0]), system[others]
    try:
        scaled[others] = splu(rows[:, others].tocsc()).solve(-rows[:, [index]].toarray().ravel())
    except RuntimeError:
        raise InputError(f"the Hessian without variable {variable} is singular at these marginals") from None
    ratios = np.exp((point.log_variances - point.log_variances[index]) / 2)
    return sums_by(variables, scaled[: len(variables)] * ratios, len(model.cardinalities))


def _scaled_system(point: Point) -> csr_array:
    """The matrix K of `Point`, with one more unknown for the force in each rigid edge.

    An edge adds |rho| / (1 - rho^2) (x_j -+ x_k)^2 - |rho| / (1 + |rho|) (x_j^2 + x_k^2) to x' K x. At
    |W| = 100 the first factor reaches 1e21 and would erase the second, so it enters by its inverse.
    """
    edges, count, (sizes, slacks) = point.model.edges, len(point.log_odds), point.correlations
    signs = np.stack([np.ones(len(edges)), -np.sign(point.model.couplings)], axis=1).ravel()
    across = csr_array(
        (signs, (np.repeat(np.arange(len(edges)), 2), edges.ravel())), shape=(len(edges), count)
    )
    is_rigid = slacks < _RIGID_SLACK
    soft, rigid = across[np.flatnonzero(~is_rigid)], across[np.flatnonzero(is_rigid)]
    own = diags_array(1 - sums_by(edges.ravel(), np.repeat(sizes / (1 + sizes), 2), count))
    nodes = own + soft.T @ soft.multiply((sizes[~is_rigid] / slacks[~is_rigid])[:, None])
    if not is_rigid.any():
        return csr_array(nodes)
    give = diags_array(np.maximum(slacks[is_rigid], _LEAST_SLACK) / sizes[is_rigid])
    return csr_array(block_array([[nodes, rigid.T], [rigid, -give]]))
