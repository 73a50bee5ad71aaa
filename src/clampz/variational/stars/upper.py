"""Hoelder's inequality over stars, for a model in which every edge has a centre.

Give star c the power p_c, the greatest degree among its tips. The weights 1 / p_c at each tip t then add up
to at most 1; call the rest r_t. Take any shifts whose weighted mean at each tip is 0. Finner's form of the
inequality (1992), for functions of overlapping sets of variables, gives

    log Z <= sum_c 1 / p_c log sum_tips f_c^p_c prod_t exp(unaries[t] + shift[c, t])
             + sum_t r_t log sum exp(unaries[t] + shift[t]).

The bound is convex in the shifts, and least where the terms agree on each tip's marginal.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ..._arrays import Floats, Integers, softmax_rows
from ...core.budget import Budget
from .graph import Stars, contracted, in_turn

_UNDERFLOW = 1e-280  # A sum of terms up to 1 loses less than this to underflow.
_FIRST_PACE = 0.7  # All the tips move at once, so a whole step would overshoot.
_ROUNDING = 8 * np.finfo(np.float64).eps  # The shifts cancel to within this share of their sizes.


class ShiftDescent:
    """The shifts, for stars that have no loose edges."""

    def __init__(self, stars: Stars) -> None:
        unaries, centres = stars.pairs.unaries, np.flatnonzero(stars.is_centre)
        powers = np.zeros(stars.count, np.int64)
        np.maximum.at(powers, stars.owners, stars.degrees[stars.neighbours])
        # One row of shifts for each slot of a centre, then one for each tip.
        is_used, tips = stars.is_centre[stars.owners], np.flatnonzero(~stars.is_centre)
        rows, whose, weights = (
            np.cumsum(is_used) - 1,
            stars.neighbours[is_used],
            1 / powers[stars.owners[is_used]],
        )
        rests = np.maximum(1 - np.bincount(whose, weights, stars.count)[tips], 0.0)
        whose, weights = np.concatenate([whose, tips]), np.concatenate([weights, rests])
        mean = csr_array((weights, whose, np.arange(len(whose) + 1)), shape=(len(whose), stars.count)).T
        keys = powers[centres] * (stars.degrees.max() + 1) + stars.degrees[centres]
        batches = []
        for key in np.unique(keys):
            alike = centres[keys == key]
            degree = int(stars.degrees[alike[0]])
            batches += stars.batches(alike, stars.size**degree + degree * stars.size**2)
        shifts = np.zeros((len(whose), stars.size))
        for centres in batches:  # each shift starts by undoing the pull of its centre alone
            slots = stars.slots_of(centres)
            pulls = (
                np.exp(stars.columns(slots, np.arange(stars.size)))
                @ softmax_rows(unaries[centres])[0][:, None, :, None]
            )
            shifts[rows[slots]] = -powers[centres[0]] * np.log(pulls[..., 0])
        self._stars, self._shifts, self._pace, self._last = stars, shifts, _FIRST_PACE, np.inf
        self._batches, self._terms = batches, partial(_terms, stars, powers, rows)
        self._tips, self._rests, self._whose, self._mean = tips, rests, whose, mean

    def step(self, budget: Budget) -> float:
        """The bound, or inf if the time ends. The shifts then move on."""
        stars, shifts, tips = self._stars, self._shifts, self._tips
        shifts -= shifts.mean(axis=1, keepdims=True)
        shifts -= (self._mean @ shifts)[self._whose]
        own = softmax_rows(stars.pairs.unaries[tips] + shifts[-len(tips) :])[1]
        value, moved = stars.constant + float(self._rests @ own), (1 - self._pace) * shifts
        try:
            for term, places, logs in in_turn(partial(self._terms, shifts), self._batches, budget):
                value += term
                moved[places] -= self._pace * logs
        except TimeoutError:
            return np.inf
        self._shifts, self._pace, self._last = moved, self._pace / (1 + (value > self._last)), value
        return value + stars.allowance + _ROUNDING * float(np.abs(shifts).max(axis=1).sum())


def _terms(
    stars: Stars, powers: Integers, rows: Integers, shifts: Floats, centres: Integers
) -> tuple[float, Integers, Floats]:
    """These stars' part of the bound, their rows of shifts, and the log-weights they put on their tips."""
    slots, power = stars.slots_of(centres), int(powers[centres[0]])
    tables, scale = stars.summed_out(centres, stars.columns(slots, np.arange(stars.size)))
    shares, log_sums = softmax_rows(stars.pairs.unaries[stars.neighbours[slots]] + shifts[rows[slots]])
    sums = contracted(_raised(tables, power), shares) + _UNDERFLOW
    totals = np.log((sums[:, 0] * shares[:, 0]).sum(axis=1))
    return scale + float(totals.sum() + log_sums.sum()) / power, rows[slots], np.log(sums)


def _raised(tables: Floats, power: int) -> Floats:
    while power % 2 == 0:  # squaring is many times faster than a general power
        np.square(tables, out=tables)
        power //= 2
    return tables if power == 1 else np.power(tables, power, out=tables)
