"""Bounds on log Z of an Ising model from bounds on one conditional probability for each spin.

For any assignment x and any order, log Z = log-weight(x) - sum_i log p(x_i | x_1 .. x_{i-1}). Each factor is
a marginal of the model with the earlier spins clamped, so an interval on each gives an interval on log Z.
The intervals start from what the free neighbours could do at worst, and only ever narrow, so this holds
wherever a pass is stopped.

Spins are flipped so that x is all up, and renumbered in their order. Those with the strongest ties to free
spins come first, since clamping them shortens the correlations soonest.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_expit

from ..._arrays import Floats, Integers, sums_by
from ...core.budget import Budget
from ...core.jit import lean_kernel
from ...core.slices import Work, side_by_side
from ...graph.balance import balancing_signs
from ...models import IsingModel
from .walks import SECONDS_PER_EDGE, WalkGraph, pulls_of, walk
from .windows import MAX_SPINS, grow_windows, window_seconds

_LEVEL_FALL = 0.9  # Pulls within this ratio count as equal, so that a lattice is taken row by row.
_LEVELS = 100  # Spins are placed in so many rounds, under a falling level of pull.
_CLIMBS = 20  # So many sweeps lead towards a locally best assignment.
_MAX_STEPS = 1 << 24  # One spin's walks take no more, since Ctrl-C waits for them.
_CLOSED = 1e-13  # A spin that adds fewer nats to the gap is left alone.


class ProductFormula:
    def __init__(self, model: IsingModel, leanings: Floats) -> None:
        """`leanings` has the sign of the state that each spin is thought to prefer."""
        count, pulls = len(model.fields), pulls_of(model)
        signs, places = np.where(leanings < 0, -1, 1), np.full(count, -1)
        _arrange(WalkGraph.of(model), pulls, signs, places)
        fields, edges = np.empty(count), np.sort(places[model.edges])
        fields[places], couplings = signs * model.fields, model.couplings * signs[model.edges].prod(axis=1)
        self._graph = WalkGraph.of(IsingModel._trusted(fields, edges, couplings, 0.0))
        self._score = model.offset + math.fsum(fields) + math.fsum(couplings)
        middles = 2 * (fields + sums_by(edges[:, 1], couplings, count))
        slacks = 2 * sums_by(edges[:, 0], np.abs(couplings), count)
        self._log_odds = np.stack([middles - slacks, middles + slacks], axis=1)

    @property
    def bounds(self) -> tuple[float, float]:
        upper, lower = self._score - log_expit(self._log_odds).sum(axis=0)
        return float(lower), float(upper)

    def walk(self, threshold: float, budget: Budget) -> Work[None]:
        """Follow the walks that could move log Z by more than `threshold`."""
        bounds = self._log_odds
        thresholds = threshold / np.maximum(expit(-bounds[:, 0]), _CLOSED)  # a likely state matters less
        costs = np.zeros(len(bounds), np.int64)

        def narrow(roots: Integers) -> Work[None]:
            graph, left_for, clamped = self._graph.copy(), np.zeros(len(bounds), np.uint32), 0
            while len(roots):
                done = walk(graph, roots, thresholds, _MAX_STEPS, clamped, left_for, bounds, costs)
                yield SECONDS_PER_EDGE * float(costs[roots[:done]].sum())
                clamped, roots = int(roots[done - 1]), roots[done:]

        yield from self._share(narrow, budget)

    def grow(self, width: int, budget: Budget) -> Work[None]:
        """Lower the upper bound of a ferromagnet, by windows of `width` by twice `width` spins.

        The leanings must have been its `aligning_signs`.
        """
        assert (self._graph.strengths >= 0).all()
        assert (self._graph.log_odds >= 0).all()
        bounds, spins = self._log_odds, min(2 * width**2, MAX_SPINS)

        def narrow(roots: Integers) -> Work[None]:
            bits, influences = np.full(len(bounds), -1), np.empty(len(bounds))
            while len(roots):
                done = grow_windows(self._graph, roots, width, spins, bits, influences, bounds)
                yield done * window_seconds(width)
                roots = roots[done:]

        yield from self._share(narrow, budget)

    def _share(self, narrow: Callable[[Integers], Work[None]], budget: Budget) -> Work[None]:
        """Threads take the open roots in turn, since the early ones cost the most."""
        roots = np.flatnonzero(np.diff(log_expit(self._log_odds))[:, 0] > _CLOSED)
        shares = [narrow(roots[first :: budget.threads].copy()) for first in range(budget.threads)]
        yield from side_by_side(shares, budget)


def aligning_signs(model: IsingModel) -> Integers | None:
    """Flips after which no coupling or field is negative. A field is an edge to one more spin, held up."""
    count, pulled = len(model.fields), np.flatnonzero(model.fields)
    edges = np.concatenate([model.edges, np.stack([pulled, np.full(len(pulled), count)], axis=1)])
    signs = balancing_signs(count + 1, edges, np.concatenate([model.couplings, model.fields[pulled]]) < 0)
    return None if signs is None else signs[:-1] * signs[-1]


@lean_kernel
def _arrange(graph: WalkGraph, pulls: Floats, signs: Integers, places: Integers) -> None:
    """Improve the `signs` one at a time, and give each spin its place in the order."""
    starts, neighbours, strengths = graph.starts, graph.neighbours, graph.strengths
    level, placed = 0.0, 0
    for _ in range(_CLIMBS):
        for node in range(len(signs)):
            field, level = graph.log_odds[node], max(level, pulls[node])
            for edge in range(starts[node], starts[node + 1]):
                field += strengths[edge] * signs[neighbours[edge]]
            if field * signs[node] < 0:
                signs[node] = -signs[node]
    for remaining in range(_LEVELS, -1, -1):
        level *= _LEVEL_FALL
        for node in range(len(signs)):
            if places[node] < 0 and (pulls[node] >= level or not remaining):
                places[node], placed = placed, placed + 1
                for edge in range(starts[node], starts[node + 1]):
                    pulls[neighbours[edge]] -= abs(strengths[edge])
