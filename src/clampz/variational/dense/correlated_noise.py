"""Lowering `orthant_bound` by letting the truncated normals of a cell depend on each other.

Write y_i = s_i + g_i(x_i), with g_i increasing and x_i standard normal, and give x a correlation
matrix R. Each y_i keeps its law, and the entropy changes by exactly log det(R) / 2. By Hermite's
expansion, with a_i = E[x g_i(x)] and e_i^2 = var(y_i) - a_i^2,

    |cov(y_i, y_j) - R_ij a_i a_j| <= R_ij^2 e_i e_j.

Here a_i = c_i + d_i s_i depends on the cell. So a Gaussian with couplings J' expects, beyond what it
did, sum_(i<j) J'_ij R_ij (c_i + d_i s_i)(c_j + d_j s_j), which is again an Ising log-weight. Choosing
J' = J / (1 + R_ij d_i d_j) and h' = h - d (J' * R) c gives back the model, and for any R and any z

    log Z <= bound(h', J', z) - sum_(i<j) (J'_ij R_ij c_i c_j - |J'_ij| R_ij^2 e_i e_j) - log det(R) / 2,

each e being the larger of its two values. Each a is known only to within an error, which is allowed for.
"""

import math

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from ..._arrays import Floats
from ...core.slices import Work
from .costs import pass_seconds
from .matrices import cholesky, inverse_from, margin
from .orthant_bound import DualPoint, evaluate, mills_ratios

_NODE_SPACING = 0.05  # The integral's error goes as its square, and is then under 4e-4 of its value.
_REACH = 6.5  # The nodes end so many standard deviations out.
_SECONDS_PER_SPIN = 3e-5  # The quadrature takes this long.
_MOST_INVERSES = 6
_ROUNDING = 1e-7  # Variances and slopes lose up to about 1e-10 to cancellation at the least depth.


def with_correlated_noise(fields: Floats, couplings: Floats, point: DualPoint) -> Work[float]:
    """A bound that is no higher than the point's."""
    ratios = mills_ratios(point.depths)
    distances = point.depths + ratios
    roots, (slopes, errors) = distances.mean(axis=0), linear_parts(point.depths)
    others = np.maximum(1 - ratios * distances - (slopes - errors) ** 2, 0) + _ROUNDING
    rests, (up, down) = np.sqrt(others.max(axis=0)) / roots, slopes / roots
    middles, tilts = (up + down) / 2, (up - down) / 2
    yield _SECONDS_PER_SPIN * len(fields)
    typical = middles + tilts * np.clip(point.means, -1, 1)
    correlations, log_determinant = yield from best_correlations(couplings * np.outer(typical, typical))
    divisors = 1 + correlations * np.outer(tilts, tilts)
    if log_determinant == -math.inf or divisors.min() < 0.1:
        return point.value
    yield pass_seconds(8 * couplings.size)
    adjusted = couplings / divisors
    gains = adjusted * correlations
    pulls, sizes, largest = gains @ middles, np.abs(gains), np.maximum(up, down)
    misses = errors.max(axis=0) / roots
    doubt = rests @ (sizes * np.abs(correlations)) @ rests + misses @ sizes @ (2 * largest + misses)
    yield pass_seconds(10 * couplings.size)
    trial = yield from evaluate(fields - tilts * pulls, adjusted, point.depths)
    if trial is None:
        return point.value
    return min(point.value, trial.value - float(middles @ pulls - doubt + log_determinant) / 2)


def linear_parts(depths: Floats) -> tuple[Floats, Floats]:
    """E[x g(x)] and a bound on its error, where g carries a standard normal x to one cut off below -depth.

    By parts it is the integral of phi g'. With the hazard h = phi / (1 - Phi), g' = h(x) / h(g) lies in
    (0, 1], as g >= x. Its log has the slope h(x) (g / h(g) - x / h(x)), and x / h(x) rises, so g' rises too.
    Between two nodes phi and g' are thus monotone, and the mean of their product differs from the product of
    their means by at most a quarter of the product of their ranges (Gruess). Both means have closed forms.
    """
    nodes = _NODE_SPACING * np.arange(-round(_REACH / _NODE_SPACING), round(_REACH / _NODE_SPACING) + 1)
    tails, densities = log_ndtr(depths)[..., None], np.exp(-(nodes**2) / 2) / math.sqrt(2 * math.pi)
    images = -ndtri_exp(log_ndtr(-nodes) + tails)
    slopes = np.exp(tails + (images**2 - nodes**2) / 2)
    values = np.diff(images) @ np.diff(ndtr(nodes)) / _NODE_SPACING
    errors = np.abs(np.diff(slopes)) @ np.abs(np.diff(densities)) * _NODE_SPACING / 4
    return values, errors + 2 * ndtr(-_REACH) + _ROUNDING * values


def best_correlations(rewards: Floats) -> Work[tuple[Floats, float]]:
    """An R that nearly maximises tr(rewards R) + log det R, and a lower bound on log det R or -inf.

    The best R is the inverse of D - rewards, for the diagonal D that gives it a unit diagonal.
    """
    count = len(rewards)
    diagonal, inverse = 1 + np.einsum("ij,ij->i", rewards, rewards), np.eye(count)
    for _ in range(_MOST_INVERSES):
        yield pass_seconds(4 * rewards.size)
        if (factor := (yield from cholesky(np.diag(diagonal) - rewards))) is None:
            diagonal *= 1.3
        else:
            inverse = yield from inverse_from(factor)
            step = 1 - 1 / inverse.diagonal()
            diagonal += 0.7 * step
            if np.abs(step).max() < 0.01:
                break
    scales = inverse.diagonal() ** -0.5
    inverse *= np.outer(scales, scales)
    np.fill_diagonal(inverse, margin(count))
    yield pass_seconds(5 * rewards.size)
    factor = yield from cholesky(inverse.copy())
    np.fill_diagonal(inverse, 1.0)
    return inverse, -math.inf if factor is None else 2 * float(np.log(factor.diagonal()).sum())
