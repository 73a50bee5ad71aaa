"""Lowering `orthant_bound` with triangle inequalities.

For any three spins and signs a and b, (1 - a s_i s_j)(1 - b s_i s_k) >= 0. Adding such terms to the
log-weight, with multipliers that are not negative, can only raise Z, and leaves an Ising model. So an
upper bound for that model is one for ours. It is lower where the Gaussian's moments break the
inequality. An extra spin fixed at +1 carries the fields, and gives the inequalities on pairs.
"""

import contextlib

import numpy as np
from scipy.optimize import Bounds, minimize

from ..._arrays import Floats, Integers, sums_by
from ...core.budget import Budget
from .correlated_noise import with_correlated_noise
from .orthant_bound import EPSILON, DualPoint, descend, inverse_from, step_seconds

_LEGS = 30  # A spin's triangles are sought among so many of its most correlated neighbours.
_PER_SPIN = 20  # A round adds so many triangles for each spin.
_ROUNDS = 8
_STEPS = 25  # The optimiser takes so many steps in a round.


class _StopOptimiserError(Exception):
    """Leaves SciPy's optimiser from inside the objective."""


def tighten_by_triangles(fields: Floats, couplings: Floats, point: DualPoint, budget: Budget) -> float:
    """A bound that is no higher than the point's."""
    seconds = step_seconds(len(fields))
    if budget.remaining <= 20 * seconds:
        return point.value
    search = _Multipliers(fields, couplings, point, budget.within(0.95 * budget.remaining - 3 * seconds))
    best = point.value
    for _ in range(_ROUNDS):
        before = search.value
        if not search.add_broken():
            break
        search.improve()
        best = min(best, search.constant + with_correlated_noise(*search.model(), search.point, budget))
        if search.value > before - 1e-3 * len(fields):
            break
    return best


class _Multipliers:
    """The triangles in use, their best multipliers so far, and the bound there."""

    def __init__(self, fields: Floats, couplings: Floats, point: DualPoint, budget: Budget) -> None:
        self._fields, self._couplings, self._budget, self._size = fields, couplings, budget, len(fields) + 1
        self._sides: Integers = np.zeros((0, 3), np.int64)  # places in the flattened matrix of moments
        self._signs, self._best = np.zeros((0, 3)), np.zeros(0)
        self._unit = 0.05 * float(np.abs(couplings).max())  # of a multiplier, for the optimiser's first step
        self.point, self.constant = point, 0.0

    @property
    def value(self) -> float:
        return self.point.value + self.constant

    def model(self, multipliers: Floats | None = None) -> tuple[Floats, Floats]:
        """The fields and couplings with the triangles' terms added."""
        terms = self._signs * (self._best if multipliers is None else multipliers)[:, None]
        added = sums_by(self._sides.ravel(), terms.ravel(), self._size**2).reshape(self._size, self._size)
        added += added.T
        return self._fields + added[-1, :-1], self._couplings + added[:-1, :-1]

    def add_broken(self) -> bool:
        """Swap the idle triangles for the most broken ones. False if there are none, or no time."""
        if self._budget.expired:
            return False
        moments, size = _moments(self.point), self._size
        np.fill_diagonal(moments, 0.0)
        legs = np.argsort(-np.abs(moments) + np.eye(size), axis=1)[:, : min(_LEGS, size - 1)]
        first, second = (legs[:, ends] for ends in np.triu_indices(legs.shape[1], 1))
        apex = np.arange(size)[:, None] * size
        sides = np.stack([apex + first, apex + second, first * size + second], axis=-1).reshape(-1, 3)
        values = moments.ravel()[sides]
        signs = np.where(values > 0, -1.0, 1.0)
        signs[:, 2] = signs[:, 0] * signs[:, 1]
        slacks = 1 + (signs * values).sum(axis=1)
        broken = np.flatnonzero(slacks < -0.01)
        broken, used = broken[np.argsort(slacks[broken])], np.flatnonzero(self._best > 0)
        sides = np.concatenate([self._sides[used], sides[broken]])
        corners = np.sort(np.stack([sides[:, 0] // size, *np.divmod(sides[:, 2], size)]), axis=0)
        firsts = np.unique((corners[0] * size + corners[1]) * size + corners[2], return_index=True)[1]
        kept = np.sort(firsts)[: len(used) + _PER_SPIN * size]
        self._sides, self._signs = sides[kept], np.concatenate([self._signs[used], signs[broken]])[kept]
        self._best = np.concatenate([self._best[used], np.zeros(len(kept) - len(used))])
        return len(kept) > len(used)

    def improve(self) -> None:
        with contextlib.suppress(_StopOptimiserError):
            start = self._best / self._unit
            minimize(
                self._bound,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(0),
                options={"maxiter": _STEPS, "maxfun": 2 * _STEPS},
            )

    def _bound(self, scaled: Floats) -> tuple[float, Floats]:
        multipliers = np.maximum(scaled, 0) * self._unit
        point = descend(*self.model(multipliers), self._budget, 1e-4, self.point.depths)
        if point is None:
            raise _StopOptimiserError
        constant = float(multipliers.sum()) * (1 + 16 * self._size * EPSILON)  # covers rounding in `model`
        if point.value + constant < self.value:
            self.point, self.constant, self._best = point, constant, multipliers
        slacks = 1 + (self._signs * _moments(point).ravel()[self._sides]).sum(axis=1)
        return point.value + constant, slacks * self._unit


def _moments(point: DualPoint) -> Floats:
    """The Gaussian's E[y y'], with the fixed spin last. They are the bound's slopes in J and h."""
    means = np.append(point.means(), 1.0)
    moments: Floats = np.outer(means, means)
    moments[:-1, :-1] += inverse_from(point.factor)
    return moments
