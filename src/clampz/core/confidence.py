"""Confidence bounds from independent draws, valid for any number of them and whenever they are stopped.

All rest on one bet. If y >= -1 has mean 0 given the earlier draws, and 0 < s <= 1 is the stake, then the
wealth prod (1 + s y) is a martingale that starts at 1 and is never negative. By Ville's inequality it ever
reaches 1 / risk with probability at most `risk` (Waudby-Smith and Ramdas, 2024). To bound a mean below, take
y = draw / m - 1: the wealth falls as m rises, so every m at which it is that high lies below the truth.
Several stakes are tried, and they share the risk equally.

Pass the same `risk` each time that more draws have come, with all the draws so far. Count draws in the order
in which they were started, and leave none out.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats

#: Even draws call for a high stake, and many uneven ones for a low stake.
_STAKES = np.array([0.98, 0.9, 0.7, *(0.4 * 3.0 ** -np.arange(12))])
_STAKES_ON_RUNS = np.array([1.0, 0.8, 0.5, 0.2, 0.06, 0.015])
_BISECTIONS = 40  # So many halvings narrow an interval to a trillionth of its width.


def unbiased_lower(log_estimates: Floats, risk: float) -> float:
    """A lower bound on log Z, from the logs of independent estimates whose means are at most Z.

    They may be of any size, come from different methods, and be -inf. With the whole wealth at stake, the
    bound is the mean of the logs less log(1 / risk) / runs; lower stakes forgive runs that came out low.
    """
    if not len(log_estimates) or (top := float(log_estimates.max())) == -math.inf:
        return -math.inf
    goal, logs, stakes = math.log(len(_STAKES_ON_RUNS) / risk), log_estimates - top, _STAKES_ON_RUNS[:, None]
    with np.errstate(divide="ignore"):
        kept, staked = np.log1p(-stakes), np.log(stakes) + logs
    # At `low`, the best run alone wins enough at a stake of a half, even if all the others are lost.
    low, high = -goal - len(logs) * math.log(2), 0.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if np.logaddexp(kept, staked - middle).sum(axis=1).max() >= goal:
            low = middle
        else:
            high = middle
    return top + low


def mean_bounds(count: int, total: float, squares: float, risk: float) -> tuple[float, float]:
    """Bounds on the mean of draws in [0, 1], from their number, their sum and the sum of their squares."""
    rest = count - total
    low = _ratio_lower(total, squares, total, count, count, risk / 2)
    rest_low = _ratio_lower(rest, rest - (total - squares), rest, count, count, risk / 2)
    return float(low), 1 - float(rest_low)


def probability_intervals(
    totals: Floats, squares: Floats, total: float, all_squares: float, risk: float
) -> Floats:
    """Rows [low, high] that all hold together, for the probabilities E[w; event] / E[w] of many events.

    The weights w lie in [0, 1]. `totals` and `squares` are the sums of w and of its square over the draws
    in which each event happened; `total` and `all_squares` are those over all the draws.
    """
    each = risk / (2 * max(len(totals), 1))
    rest, rest_squares = np.maximum(total - totals, 0), np.maximum(all_squares - squares, 0)
    low = _ratio_lower(totals, squares, squares, total, all_squares, each)
    high = 1 - _ratio_lower(rest, rest_squares, rest_squares, total, all_squares, each)
    return np.stack([low, high], axis=1)


def _ratio_lower(x: ArrayLike, xx: ArrayLike, xw: ArrayLike, w: float, ww: float, risk: float) -> Floats:
    """A lower bound on E[x] / E[w], for draws with 0 <= x <= w <= 1, from their sums and sums of products.

    Bet on y = x / m - w. For y >= -1, log(1 + s y) >= s y - p y^2 with p = -log(1 - s) - s (Fan, Grama and
    Liu, 2015), so the m at which the wealth is surely high enough are found from a quadratic.
    """
    x, xx, xw = (np.asarray(each, np.float64) for each in (x, xx, xw))
    best, goal = np.zeros(x.shape), math.log(len(_STAKES) / risk)
    for stake in _STAKES.tolist():
        penalty = -math.log1p(-stake) - stake
        linear, square = stake * x + 2 * penalty * xw, stake * w + penalty * ww + goal
        room = linear**2 - 4 * square * penalty * xx
        best = np.maximum(best, np.where(room > 0, (linear + np.sqrt(np.abs(room))) / (2 * square), 0.0))
    return np.minimum(best, 1.0)
