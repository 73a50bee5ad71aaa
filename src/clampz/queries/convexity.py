"""Guaranteed intervals for energy and entropy, from bounds L <= f <= U on f(beta) = log Z(beta).

f is convex, its slope is the mean score, and the entropy is S = f - beta f'. So for each other point j:

- the chord c = (f_i - f_j) / (beta_i - beta_j) is at most f'_i if beta_j < beta_i, and at least it if not;
- f_i - beta_i c then bounds S_i, from above if beta_i (beta_i - beta_j) >= 0 and from below if not.

Both are linear in f_i and f_j, and the worst ends of their intervals are taken. Besides, f(0) is at most
the log of the number of states, which also caps S; S >= 0; and beta_j times any allowed score, hence
times any mean score, is at most U_j. The bounds on f are first widened by the rounding that they allow,
since a short chord magnifies it.
"""

import numpy as np

from .._arrays import Floats

MAX_BETAS = 1000  #: Every pair of them is compared.
_ROUNDING = 1e-9  # Bounds on log Z may be off by this share of their size.


def slope_and_entropy_bounds(
    betas: Floats, lower: Floats, upper: Floats, log_states: float
) -> tuple[Floats, Floats]:
    """Rows [low, high] for f' and for S, at each beta."""
    count = len(betas)
    betas, lower, upper = np.append(betas, 0.0), np.append(lower, -np.inf), np.append(upper, log_states)
    lower = lower - _ROUNDING * np.maximum(1, np.abs(lower))
    upper = upper + _ROUNDING * np.maximum(1, np.abs(upper))
    here, apart = betas[:, None], betas[:, None] - betas

    def extremes(own: Floats, other: Floats, from_below: Floats) -> Floats:
        """Bounds from own * f_i + other * f_j, a lower one where `from_below` is positive."""
        least = own * np.where(own > 0, lower[:, None], upper[:, None]) + other * np.where(
            other > 0, lower, upper
        )
        most = own * np.where(own > 0, upper[:, None], lower[:, None]) + other * np.where(
            other > 0, upper, lower
        )
        low = np.where((from_below > 0) & np.isfinite(least), least, -np.inf).max(axis=1)
        return np.stack([low, np.where((from_below < 0) & np.isfinite(most), most, np.inf).min(axis=1)], 1)

    with np.errstate(all="ignore"):
        slopes = extremes(1 / apart, -1 / apart, apart)
        entropies = extremes(-betas / apart, here / apart, -np.sign(here) * apart)
        caps = upper / betas
    slopes[:, 0] = np.maximum(slopes[:, 0], caps[betas < 0].max(initial=-np.inf))
    slopes[:, 1] = np.minimum(slopes[:, 1], caps[betas > 0].min(initial=np.inf))
    entropies[betas == 0] = np.stack([lower, upper], axis=1)[betas == 0]
    return slopes[:count], entropies[:count].clip(0, log_states)


def shared_bounds(betas: Floats, lower: Floats, upper: Floats, log_states: float) -> tuple[Floats, Floats]:
    """Bounds on f at each of the ascending betas, from those at all of them.

    f lies above its tangent at every other beta, and below every chord that spans this one.
    """
    slopes, apart = slope_and_entropy_bounds(betas, lower, upper, log_states)[0], betas[:, None] - betas
    with np.errstate(all="ignore"):
        rises = np.where(apart > 0, slopes[:, 0], slopes[:, 1]) * apart
        tangents = lower + rises - _ROUNDING * (1 + np.abs(lower) + np.abs(rises))
    least = np.where(np.isfinite(tangents), tangents, -np.inf).max(axis=1)
    tops, hull = upper + 2 * _ROUNDING * np.maximum(1, np.abs(upper)), list[int]()
    for here in np.flatnonzero(np.isfinite(tops)).tolist():
        while (
            len(hull) > 1
            and np.interp(betas[hull[-1]], betas[[hull[-2], here]], tops[[hull[-2], here]]) < tops[hull[-1]]
        ):
            hull.pop()
        hull.append(here)
    most = np.interp(betas, betas[hull], tops[hull], np.inf, np.inf) if hull else upper
    return np.maximum(lower, least), np.minimum(upper, np.where(np.isnan(most), np.inf, most))
