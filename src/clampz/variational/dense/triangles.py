"""Lowering `orthant_bound` with triangle inequalities.

For any three spins and signs a and b, (1 - a s_i s_j)(1 - b s_i s_k) >= 0. Adding such terms to the
log-weight, with multipliers that are not negative, can only raise Z, and leaves an Ising model. So an
upper bound for that model is one for ours. It is lower where the Gaussian's moments break the
inequality. An extra spin fixed at +1 carries the fields, and gives the inequalities on pairs.
"""

import numpy as np

from ..._arrays import Floats, Integers, sums_by
from ...core.slices import Work
from .correlated_noise import with_correlated_noise
from .costs import pass_seconds
from .matrices import EPSILON, inverse_from
from .orthant_bound import DualPoint, descend

_LEGS = 30  # A spin's triangles are sought among so many of its most correlated neighbours.
_SECONDS_PER_TRIANGLE = 1e-7  # Looking at a triangle takes this long.
_PER_SPIN = 20  # A round adds so many triangles for each spin.
_STEPS = 25  # A round takes so many steps down the gradient.
_NEWTON_STEPS = 10  # After each, z follows by so many steps at most.
_TOLERANCE = 1e-3


class Triangles:
    """The triangles in use, their best multipliers so far, and the bound there."""

    def __init__(self, fields: Floats, couplings: Floats, point: DualPoint) -> None:
        self._fields, self._couplings, self._size = fields, couplings, len(fields) + 1
        self._sides: Integers = np.zeros((0, 3), np.int64)  # places in the flattened matrix of moments
        self._signs, self._best = np.zeros((0, 3)), np.zeros(0)
        self._rate = 0.01 * float(np.abs(couplings).max())  # of the next step
        self.point, self.constant = point, 0.0

    @property
    def value(self) -> float:
        return self.point.value + self.constant

    def _model(self, multipliers: Floats) -> tuple[Floats, Floats]:
        """The fields and couplings with the triangles' terms added."""
        terms = self._signs * multipliers[:, None]
        added = sums_by(self._sides.ravel(), terms.ravel(), self._size**2).reshape(self._size, self._size)
        added += added.T
        return self._fields + added[-1, :-1], self._couplings + added[:-1, :-1]

    def tighten(self) -> Work[float]:
        """The bound after one more round."""
        if (yield from self._add_broken()):
            yield from self._descend()
        return self.constant + (yield from with_correlated_noise(*self._model(self._best), self.point))

    def _add_broken(self) -> Work[bool]:
        """Swap the idle triangles for the most broken ones. False if there are none."""
        moments, size = (yield from _moments(self.point)), self._size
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
        yield _SECONDS_PER_TRIANGLE * len(slacks)
        return len(kept) > len(used)

    def _descend(self) -> Work[None]:
        """Projected gradient steps, of Barzilai and Borwein's length. They need not all gain."""
        multipliers, slacks = self._best, (yield from self._slacks(self.point))
        for _ in range(_STEPS):
            moved = np.maximum(multipliers - self._rate * slacks, 0.0)
            if (moved == multipliers).all():
                return
            point = yield from descend(*self._model(moved), _TOLERANCE, self.point.depths, _NEWTON_STEPS)
            if point is None:
                return
            constant = float(moved.sum()) * (1 + 16 * self._size * EPSILON)  # covers rounding in `_model`
            if point.value + constant < self.value:
                self.point, self.constant, self._best = point, constant, moved
            rise = (yield from self._slacks(point)) - slacks
            step, multipliers, slacks = moved - multipliers, moved, slacks + rise
            self._rate = float(step @ step / (step @ rise)) if step @ rise > 0 else 2 * self._rate

    def _slacks(self, point: DualPoint) -> Work[Floats]:
        """They are the bound's slopes in the multipliers."""
        slacks: Floats = 1 + (self._signs * (yield from _moments(point)).ravel()[self._sides]).sum(axis=1)
        yield pass_seconds(20 * self._sides.size + 8 * self._size**2)
        return slacks


def _moments(point: DualPoint) -> Work[Floats]:
    """The Gaussian's E[y y'], with the fixed spin last. They are the bound's slopes in J and h."""
    means = np.append(point.means, 1.0)
    moments: Floats = np.outer(means, means)
    moments[:-1, :-1] += yield from inverse_from(point.factor)
    return moments
