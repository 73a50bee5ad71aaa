"""Bounds on every marginal of an Ising model, from walks that deepen pass by pass."""

import numpy as np
from scipy.special import expit

from ..._arrays import Floats, Integers
from ...core.budget import Budget
from ...models import IsingModel
from .walks import Graph, pulls_of, walk

_FIRST_THRESHOLD, _THRESHOLD_FALL, _LAST_THRESHOLD = 0.05, 6.0, 1e-40
_FIRST_ALLOWANCE, _LAST_ALLOWANCE = 1 << 8, 1 << 22  # edges read in one variable's walks
_PARTS_FOR_A_THREAD = 8


def local_marginal_bounds(model: IsingModel, budget: Budget, *, width: float = 1e-12) -> Floats:
    """Rows [low, high] for each state of each variable of a simple model.

    A variable's walks deepen until its interval is within `width`, they reach four million steps, or the
    budget ends. `walks` says why the rows hold at any moment.
    """
    pulls = pulls_of(model)
    bounds = np.stack([2 * model.fields - pulls, 2 * model.fields + pulls], axis=1)
    if not budget.expired:
        _deepen(Graph.of(model), bounds, width, budget)
    rows: Floats = expit(np.stack([-bounds[:, ::-1], bounds], axis=1).reshape(-1, 2))
    return rows


def _deepen(graph: Graph, bounds: Floats, width: float, budget: Budget) -> None:
    roots, allowance = np.arange(len(bounds)), _FIRST_ALLOWANCE
    thresholds, costs = np.full(len(bounds), _FIRST_THRESHOLD), np.zeros(len(bounds), np.int64)

    def narrow(part: Integers) -> None:
        left_for = np.zeros(len(bounds), np.uint32)
        while len(part) and not budget.expired:
            part = part[walk(graph, part, thresholds, allowance, -1, left_for, bounds, costs) :]

    while len(roots) and not budget.expired:
        budget.map(narrow, np.array_split(roots, min(len(roots), _PARTS_FOR_A_THREAD * budget.threads)))
        was_enough = costs[roots] <= allowance
        thresholds[roots[was_enough]] /= _THRESHOLD_FALL
        can_deepen = (was_enough | (allowance < _LAST_ALLOWANCE)) & (thresholds[roots] > _LAST_THRESHOLD)
        roots = roots[can_deepen & (expit(bounds[roots, 1]) - expit(bounds[roots, 0]) > width)]
        allowance = min(4 * allowance, _LAST_ALLOWANCE)
