"""A lower bound for many weak couplings, whose correlations mean field misses.

Let s_i be the sign of x_i + t_i, where x is normal with a correlation matrix R, so m_i = 2 Phi(t_i) - 1.
Taking signs cannot raise the divergence from the product of the marginals, which for x is
-log det(R) / 2. So H(s) >= sum H(m_i) + log det(R) / 2. In Hermite's expansion of s_i, the first two terms
have the weights a_i = 2 phi(t_i) and b_i = -t_i a_i / sqrt(2), and the others have the variance
e_i^2 = 1 - m_i^2 - a_i^2 - b_i^2. Term k of cov(s_i, s_j) carries R_ij^k, so for any m and R

    log Z >= mean field at m + log det(R) / 2
             + sum_(i<j) (J_ij R_ij a_i a_j + J_ij R_ij^2 b_i b_j - |J_ij| |R_ij|^3 e_i e_j).

A spin with m_i = +-1 is constant, so the same sum bounds the Z of the states that agree with it.
"""

import math

import numpy as np
from scipy.special import ndtri

from ..._arrays import Floats
from ...core.slices import Work
from .correlated_noise import best_correlations
from .costs import pass_seconds

_FARTHEST = 40.0  # At this threshold a is 0, as for a constant spin.


def reactions(squares: Floats, means: Floats) -> Floats:
    """About the gain's slopes in the means, given each J_ij^2.

    R_ij is near J_ij a_i a_j, which gains J_ij^2 a_i^2 a_j^2 / 2, and da / dm = -t.
    """
    thresholds, slopes = _thresholds(means)
    return -thresholds * slopes * (squares @ slopes**2)


def gain(couplings: Floats, means: Floats) -> Work[float]:
    """What correlating the spins adds to mean field at these means. R = I adds nothing."""
    thresholds, slopes = _thresholds(means)
    bends = thresholds * slopes / math.sqrt(2)
    rests = np.sqrt(np.maximum(1 - means**2 - slopes**2 - bends**2, 0))
    correlations, log_determinant = yield from best_correlations(couplings * np.outer(slopes, slopes))
    first = couplings * correlations
    second = first * correlations
    energy = slopes @ first @ slopes + bends @ second @ bends - rests @ np.abs(second * correlations) @ rests
    yield pass_seconds(10 * couplings.size)
    return max(0.0, float(energy + log_determinant) / 2)


def _thresholds(means: Floats) -> tuple[Floats, Floats]:
    """t and a."""
    thresholds = np.copysign(np.maximum(ndtri((1 - np.abs(means)) / 2), -_FARTHEST), means)
    return thresholds, math.sqrt(2 / math.pi) * np.exp(-(thresholds**2) / 2)
