"""A lower bound for many weak couplings, few of which any thin block can hold.

Let s_i be the sign of x_i + t_i, where x is normal with a correlation matrix R, so m_i = 2 Phi(t_i) - 1.
Taking signs cannot raise the divergence from the product of the marginals, which for x is
-log det(R) / 2. So H(s) >= sum H(m_i) + log det(R) / 2. By Hermite's expansion, with a_i = 2 phi(t_i)
and e_i^2 = 1 - m_i^2 - a_i^2, cov(s_i, s_j) is within R_ij^2 e_i e_j of R_ij a_i a_j. For any m and R,

    log Z >= naive mean field at m + sum_(i<j) (J_ij R_ij a_i a_j - |J_ij| R_ij^2 e_i e_j) + log det(R) / 2.

A spin with m_i = +-1 is constant, so the same sum bounds the Z of the states that agree with it.
"""

import math

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from ..._arrays import Floats
from ...core.budget import Budget
from .block_product import Solution
from .correlated_noise import best_correlations
from .naive_means import NaiveMeans
from .orthant_bound import step_seconds

_MATRICES = 8  # So many n x n matrices are alive at once.
_MAX_SWEEPS = 100


class GaussianSigns:
    """It stands in for a `BlockProduct`."""

    is_exact = False

    def __init__(self, naive: NaiveMeans, couplings: csr_array) -> None:
        self._naive, self._couplings, self._squares = naive, couplings, couplings.power(2)

    @staticmethod
    def fits(count: int, budget: Budget) -> bool:
        return 8 * _MATRICES * count**2 <= budget.memory and budget.remaining > step_seconds(count)

    def ascend(self, means: Floats, pins: Floats, tolerance: float, budget: Budget) -> Solution | None:
        """The bound at means near these, or None if time or memory is short."""
        means, reactions = np.where(pins == 0, means, pins), np.zeros(len(means))
        holds = np.where(pins == 0, 0.0, np.copysign(np.inf, pins))
        for _ in range(_MAX_SWEEPS):
            if not self.fits(len(means), budget):
                return None
            # R_ij is near J_ij a_i a_j, which gains J_ij^2 a_i^2 a_j^2 / 2, and da / dm = -t.
            thresholds, slopes = _thresholds(means)
            reactions = (reactions - thresholds * slopes * (self._squares @ slopes**2)) / 2
            if len(means) * self._naive.sweep_means(means, reactions + holds) ** 2 < tolerance / 10:
                break
        slopes = _thresholds(means)[1]
        rests, couplings = np.sqrt(np.maximum(1 - means**2 - slopes**2, 0)), self._couplings.toarray()
        rewards = couplings * np.outer(slopes, slopes)
        correlations, log_determinant = best_correlations(rewards, budget)
        doubt = rests @ (np.abs(couplings) * correlations**2) @ rests
        gain = float((rewards * correlations).sum() - doubt + log_determinant) / 2
        return Solution(self._naive.objective(means) + max(gain, 0.0), means, pins)


def _thresholds(means: Floats) -> tuple[Floats, Floats]:
    """t and a, with a = 0 for a constant spin."""
    thresholds = np.copysign(np.maximum(ndtri((1 - np.abs(means)) / 2), -40.0), means)
    return thresholds, math.sqrt(2 / math.pi) * np.exp(-(thresholds**2) / 2)
