"""Bounds on every marginal of an Ising model, from walks that deepen pass by pass."""

import numpy as np
from scipy.special import expit

from ..._arrays import Floats, Integers
from ...core.budget import Budget
from ...models import IsingModel
from .walks import SECONDS_PER_EDGE, WalkGraph, pulls_of, walk

_FIRST_THRESHOLD = 0.05  # Each root's walks start with this threshold.
_THRESHOLD_FALL = 6.0  # It is divided by this after a pass that was able to meet it...
_LAST_THRESHOLD = 1e-40  # ...until it reaches this.
_FIRST_ALLOWANCE = 1 << 8  # One variable's walks may read so many edges at first...
_LAST_ALLOWANCE = 1 << 22  # ...and so many in the end.
_PARTS_FOR_A_THREAD = 8  # Each thread gets so many parts of the roots, to even out their costs.


class MarginalWalks:
    """A variable's walks deepen until its interval is within `width`, or they reach four million steps."""

    def __init__(self, model: IsingModel, width: float) -> None:
        pulls, count = pulls_of(model), len(model.fields)
        self._bounds = np.stack([2 * model.fields - pulls, 2 * model.fields + pulls], axis=1)
        self._graph, self._width, self._allowance = WalkGraph.of(model), width, _FIRST_ALLOWANCE
        self._roots, self._thresholds = np.arange(count), np.full(count, _FIRST_THRESHOLD)

    @property
    def is_open(self) -> bool:
        return len(self._roots) > 0

    @property
    def rows(self) -> Floats:
        """[low, high] for each state of each variable. `walks` says why they hold at any moment."""
        bounds = np.sort(self._bounds, axis=1)  # a closed interval may have crossed by rounding
        rows: Floats = expit(np.stack([-bounds[:, ::-1], bounds], axis=1).reshape(-1, 2))
        return rows

    def deepen(self, budget: Budget) -> float:
        """One pass over the open variables, as far as the budget goes. Returns its nominal seconds."""
        bounds, roots, thresholds, allowance = self._bounds, self._roots, self._thresholds, self._allowance
        costs = np.zeros(len(bounds), np.int64)

        def narrow(part: Integers) -> None:
            left_for = np.zeros(len(bounds), np.uint32)
            while len(part) and not budget.expired:
                part = part[walk(self._graph, part, thresholds, allowance, -1, left_for, bounds, costs) :]

        budget.map(narrow, np.array_split(roots, min(len(roots), _PARTS_FOR_A_THREAD * budget.threads)))
        was_enough = costs[roots] <= allowance
        thresholds[roots[was_enough]] /= _THRESHOLD_FALL
        can_deepen = (was_enough | (allowance < _LAST_ALLOWANCE)) & (thresholds[roots] > _LAST_THRESHOLD)
        self._roots = roots[can_deepen & (expit(bounds[roots, 1]) - expit(bounds[roots, 0]) > self._width)]
        self._allowance = min(4 * allowance, _LAST_ALLOWANCE)
        return SECONDS_PER_EDGE * float(costs.sum())
