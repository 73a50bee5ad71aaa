"""An upper bound on log Z from one Gaussian integral, and Newton's method to lower it.

Cut each axis of R^n in two, which gives a cell for each state s, and integrate
exp(-y'(L - J)y / 2 + b'y) over them, L being diagonal and L - J positive definite. On the cell of s,
Jensen's inequality bounds the integral from below by the expected exponent plus the entropy of any
distribution there. Take independent truncated normals of precision L_i and *mean s_i*: the expected
y'Jy is then s'Js, and all else is a sum of terms in one spin. The cells are disjoint, so the sum of
these bounds, which is Z times a constant, is at most the whole integral.

Let the normals of spin i be centred z+ and z- standard deviations inside their half-lines. With
r = phi(z) / Phi(z), their means lie d = z + r deviations from the cut, so they are 2 apart when
sqrt(L) = (d+ + d-) / 2. With k = log Phi(z) + r^2 / 2 and b = h - (k+ - k-) / 2, for **any** z,

    log Z <= b'(L - J)^-1 b / 2 - log det(L - J) / 2 + sum_i (L + log L - k+ - k-) / 2.

Uniform distributions on [-2, 0] and [0, 2] give instead the dual of the log-determinant relaxation
(Wainwright and Jordan, IEEE Trans. Signal Processing, 2006). Normals are the best choice for each L,
so this is never looser at its optimum, and it is exact when J = 0, where that loses 0.18 nats a spin.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import erfcx, log_ndtr, ndtri_exp

from ..._arrays import Floats
from ...core.budget import Budget

EPSILON = float(np.finfo(float).eps)
LEAST_DEPTH = -30.0  # Further out than this, d and k lose digits to cancellation.
_SIDES = np.array([[1.0], [-1.0]])
_SECONDS_PER_CUBE = 1.2e-10  # A Newton step takes this long for each n^3.


class DualPoint(NamedTuple):
    """A choice of z that is proved feasible, and its bound."""

    value: float
    depths: Floats  #: z+ and z-, of shape (2, n).
    factor: Floats  #: The lower Cholesky factor of L - J.
    whitened: Floats  #: The factor's inverse times b.

    def means(self) -> Floats:
        """Of the Gaussian. They are the bound's slopes in h."""
        means: Floats = lapack.dtrtrs(self.factor, self.whitened, lower=True, trans=1)[0]
        return means


def inverse_from(factor: Floats) -> Floats:
    """The inverse of the matrix that has this lower Cholesky factor."""
    inverse: Floats = lapack.dpotri(factor, lower=True)[0]
    inverse += np.tril(inverse, -1).T
    return inverse


def step_seconds(count: int) -> float:
    """A rough time for one Newton step. The first bound takes about a fifth of it."""
    return _SECONDS_PER_CUBE * count**3 + 1e-7 * count**2


def descend(
    fields: Floats, couplings: Floats, budget: Budget, tolerance: float, start: Floats | None = None
) -> DualPoint | None:
    """The best point found for a symmetric J with a zero diagonal; None if time ends before the first."""
    point, seconds = _first_point(fields, couplings, budget, start), step_seconds(len(fields))
    if point is None:
        return None
    for _ in range(200):
        if budget.remaining <= seconds:
            break
        step, decrease = _newton_step(point)
        if not decrease > tolerance:
            break
        for halvings in range(30):
            trial = evaluate(fields, couplings, point.depths + step * 0.5**halvings)
            if trial is not None and trial.value < point.value - 0.1 * decrease * 0.5**halvings:
                point = trial
                break
            if budget.expired:
                return point
        else:
            break
    return point


def evaluate(fields: Floats, couplings: Floats, depths: Floats) -> DualPoint | None:
    """The bound at these z, or None if L - J is not proved positive definite.

    A Cholesky factor and a solve with it are exact for a matrix within 3 (n + 1) eps sqrt(L_i L_j) of
    the given one in each entry. Shrinking L by more than n times that leaves this matrix below the
    true L - J, which is thus positive definite and has the smaller integral.
    """
    count, depths = len(fields), np.maximum(depths, LEAST_DEPTH)
    ratios = mills_ratios(depths)
    precisions, constants = (depths + ratios).mean(axis=0) ** 2, log_ndtr(depths) + ratios**2 / 2
    matrix = np.negative(couplings).T
    np.fill_diagonal(matrix, precisions * (1 - 4 * count * (count + 2) * EPSILON))
    factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    if failed:
        return None
    whitened = lapack.dtrtrs(factor, fields - (constants[0] - constants[1]) / 2, lower=True)[0]
    own = (precisions + np.log(precisions) - constants.sum(axis=0)) / 2
    value = float((whitened**2 / 2 - np.log(factor.diagonal()) + own).sum())
    rounding = 16 * EPSILON * float((1 + depths**2).sum())
    return DualPoint(value + rounding, depths, factor, whitened) if math.isfinite(value) else None


def mills_ratios(depths: Floats) -> Floats:
    ratios: Floats = math.sqrt(2 / math.pi) / erfcx(-depths / math.sqrt(2))
    return ratios


def _first_point(fields: Floats, couplings: Floats, budget: Budget, start: Floats | None) -> DualPoint | None:
    """The start, or else the optimum for J = 0, moved out until it is feasible and then while that pays."""
    if start is None:
        start = _SIDES * np.sign(fields) * -ndtri_exp(-np.logaddexp(0, 2 * np.abs(fields)))
        spread = np.sqrt(np.einsum("ij,ij->i", couplings, couplings))
        push = np.minimum(spread, np.sqrt(spread))
    else:
        push = np.zeros(len(fields))
    best = None
    while not budget.expired and np.isfinite(push).all():
        point = evaluate(fields, couplings, start + push)
        if best is not None and (point is None or point.value >= best.value):
            break
        best, push = point, 1.6 * push + 0.02
    return best


def _newton_step(point: DualPoint) -> tuple[Floats, float]:
    """A step in z, and the rate at which the bound falls along it."""
    depths, count = point.depths, point.depths.shape[1]
    means, covariance = point.means(), inverse_from(point.factor)
    ratios = mills_ratios(depths)
    distances = depths + ratios
    variances, roots = 1 - ratios * distances, distances.mean(axis=0)  # the first is also d'(z)
    shares, slack = (1 + _SIDES * means) / 2, (1 - covariance.diagonal() - means**2) / 2
    gradient = variances * (slack * roots + 0.5 / roots - shares * ratios)
    of_precision = roots * variances
    of_mean = -_SIDES * ratios * variances / 2 - means * of_precision
    diagonal = variances * ratios * distances * np.maximum(shares, 1e-3)
    spins = np.arange(count)
    # The bound is not convex in z: where Newton's matrix fails, drop its concave part.
    for concave in ((slack / 2 - 0.25 / roots**2), np.zeros(count)):
        hessian = np.empty((2, count, 2, count))
        for side, other in ((0, 0), (0, 1), (1, 1)):  # LAPACK reads one triangle
            block = hessian[side, :, other]
            np.multiply(covariance, np.outer(of_precision[side] / 2, of_precision[other]), out=block)
            block += np.outer(of_mean[side], of_mean[other])
            block *= covariance
            if side == other:
                block[spins, spins] = block.diagonal() * (1 + 1e-6) + diagonal[side]
            block[spins, spins] += concave * variances[side] * variances[other]
        matrix = hessian.reshape(2 * count, 2 * count).T
        step, failed = lapack.dposv(matrix, -gradient.ravel(), lower=True, overwrite_a=True)[1:]
        del hessian, matrix, block
        if not failed:
            reach = 1 + np.abs(depths).max(axis=0)
            step = step.reshape(2, count)
            clipped = np.clip(step, -reach, reach)
            step = clipped if (gradient * clipped).sum() < 0 else step / np.abs(step / reach).max(initial=1)
            return step, -float((gradient * step).sum())
    return np.zeros_like(depths), 0.0
