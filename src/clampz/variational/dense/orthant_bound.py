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
from scipy.special import erfcx, log_ndtr, ndtri_exp

from ..._arrays import Floats
from ...core.slices import Work
from .costs import pass_seconds
from .matrices import EPSILON, cholesky, inverse_from, margin, solve_triangle

_LEAST_DEPTH = -30.0  # Further out than this, d and k lose digits to cancellation.
_SIDES = np.array([[1.0], [-1.0]])
MOST_STEPS = 200  #: Newton's method takes at most so many steps.
_MOST_HALVINGS = 30  # A step that does not descend is halved at most so many times.
_ENOUGH = 0.1  # A step must gain this share of what its slope promises (Armijo).
_MOST_PRODUCTS = 60  # Conjugate gradients end after so many products with Newton's matrix...
_SOLVED = 1e-3  # ...or once the squared residual has fallen to this share.


class DualPoint(NamedTuple):
    """A choice of z that is proved feasible, and its bound."""

    value: float
    depths: Floats  #: z+ and z-, of shape (2, n).
    factor: Floats  #: The lower Cholesky factor of L - J.
    means: Floats  #: Of the Gaussian. They are the bound's slopes in h.


def descend(
    fields: Floats, couplings: Floats, tolerance: float, start: Floats | None = None, steps: int = MOST_STEPS
) -> Work[DualPoint | None]:
    """The best point for a symmetric J with a zero diagonal; None if the weights overflow."""
    point = yield from first_point(fields, couplings, start)
    for _ in range(steps):
        if point is None or (better := (yield from improved(fields, couplings, point, tolerance))) is None:
            break
        point = better
    return point


def improved(fields: Floats, couplings: Floats, point: DualPoint, tolerance: float) -> Work[DualPoint | None]:
    """After one step of Newton's method, or None if that would gain less than `tolerance`."""
    step, decrease = yield from _newton_step(point)
    for length in 0.5 ** np.arange(_MOST_HALVINGS if decrease > tolerance else 0):
        trial = yield from evaluate(fields, couplings, point.depths + length * step)
        if trial is not None and trial.value < point.value - _ENOUGH * length * decrease:
            return trial
    return None


def evaluate(fields: Floats, couplings: Floats, depths: Floats) -> Work[DualPoint | None]:
    """The bound at these z, or None if L - J is not proved positive definite.

    The margin leaves the matrix that is factorised below the true L - J, which thus has the smaller integral.
    """
    count, depths = len(fields), np.maximum(depths, _LEAST_DEPTH)
    ratios = mills_ratios(depths)
    precisions, constants = (depths + ratios).mean(axis=0) ** 2, log_ndtr(depths) + ratios**2 / 2
    matrix = np.negative(couplings)
    np.fill_diagonal(matrix, precisions * margin(count))
    yield pass_seconds(3 * matrix.size) + pass_seconds(0)
    if (factor := (yield from cholesky(matrix))) is None:
        return None
    whitened = solve_triangle(factor, fields - (constants[0] - constants[1]) / 2)
    own = (precisions + np.log(precisions) - constants.sum(axis=0)) / 2
    value = float((whitened**2 / 2 - np.log(factor.diagonal()) + own).sum())
    value += 16 * EPSILON * float((1 + depths**2).sum())
    return (
        DualPoint(value, depths, factor, solve_triangle(factor, whitened, True))
        if math.isfinite(value)
        else None
    )


def mills_ratios(depths: Floats) -> Floats:
    ratios: Floats = math.sqrt(2 / math.pi) / erfcx(-depths / math.sqrt(2))
    return ratios


def first_point(fields: Floats, couplings: Floats, start: Floats | None = None) -> Work[DualPoint | None]:
    """The start, or else the optimum for J = 0, moved out until it is feasible and then while that pays."""
    push, best = np.zeros(len(fields)), None
    if start is None:
        start = _SIDES * np.sign(fields) * -ndtri_exp(-np.logaddexp(0, 2 * np.abs(fields)))
        spread = np.sqrt(np.einsum("ij,ij->i", couplings, couplings))
        push = np.minimum(spread, np.sqrt(spread))
    while np.isfinite(push).all():
        point = yield from evaluate(fields, couplings, start + push)
        if best is not None and (point is None or point.value >= best.value):
            break
        best, push = point, 1.6 * push + 0.02
    return best


def _newton_step(point: DualPoint) -> Work[tuple[Floats, float]]:
    """A step in z, and the rate at which the bound falls along it.

    Newton's matrix is never formed: conjugate gradients need only its products, which take O(n^2). The bound
    is not convex in z, so the one term that can curve down is left out where it does.
    """
    depths, means, covariance = point.depths, point.means, (yield from inverse_from(point.factor))
    ratios, squares, spreads = mills_ratios(depths), covariance**2, covariance.diagonal()
    distances = depths + ratios
    variances, roots = 1 - ratios * distances, distances.mean(axis=0)  # the first is also d'(z)
    shares, slack = (1 + _SIDES * means) / 2, (1 - spreads - means**2) / 2
    gradient = variances * (slack * roots + 0.5 / roots - shares * ratios)
    of_precision = roots * variances
    of_mean = -_SIDES * ratios * variances / 2 - means * of_precision
    own = variances * ratios * distances * np.maximum(shares, 1e-3)
    convex = np.maximum(slack / 2 - 0.25 / roots**2, 0)
    # Each spin's own 2 x 2 block, without that term, is the preconditioner.
    blocks = (spreads * of_precision)[:, None] * (spreads * of_precision) / 2
    blocks += spreads * of_mean[:, None] * of_mean
    own += 1e-6 * blocks[[0, 1], [0, 1]]
    diagonal, across = blocks[[0, 1], [0, 1]] + own, blocks[0, 1]
    determinants = diagonal[0] * diagonal[1] - across**2
    step, direction, residual, size = np.zeros_like(depths), np.zeros_like(depths), -gradient, math.inf
    yield pass_seconds(3 * squares.size) + 2 * pass_seconds(0)
    for turn in range(_MOST_PRODUCTS):
        scaled = (diagonal[::-1] * residual - across * residual[::-1]) / determinants
        size, before = float(np.vdot(residual, scaled)), size
        if not turn:
            enough = _SOLVED * size
        if not size > enough:
            break
        direction = scaled + size / before * direction
        product = of_precision / 2 * (squares @ (of_precision * direction).sum(axis=0))
        product += of_mean * (covariance @ (of_mean * direction).sum(axis=0))
        product += own * direction + convex * variances * (variances * direction).sum(axis=0)
        yield pass_seconds(squares.size)
        if not (curvature := float(np.vdot(direction, product))) > 0:
            break
        step, residual = step + size / curvature * direction, residual - size / curvature * product
    reach = 1 + np.abs(depths).max(axis=0)
    clipped = np.clip(step, -reach, reach)
    step = clipped if np.vdot(gradient, clipped) < 0 else step / np.abs(step / reach).max(initial=1)
    return step, -float(np.vdot(gradient, step))
