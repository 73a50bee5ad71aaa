"""Corrective Frank-Wolfe on the Bethe objective over the local polytope.

A Frank-Wolfe step maximises the objective's linearisation over the polytope, by roof duality, and
searches along the line to that vertex. The *duality gap* is the rise that the linearisation
promises; it is 0 exactly at a stationary point.

Plain steps need thousands of iterations on strong couplings, whose optima lie within exp(-|W| / 2)
of the polytope's faces. So each is followed by two corrections: every edge's table is solved again
for its marginals, and a few Newton steps climb the resulting surface (`newton.py`). Neither lowers
the objective, so Frank-Wolfe's convergence to a stationary point is kept. With the tables solved,
the linearisation has no pairwise terms, and the gap is sum_i max(g_i (1 - q_i), -g_i q_i), g = dG/dq.

A run from uniform marginals opens with plain steps from independent variables. They head for the
best assignment's relaxation, and so tend to choose the highest of several optima. A run that is slow
on very strong couplings also tries following an optimum up from a scaled-down model.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit

from ..._arrays import Flags, Floats
from ...core.answer import Answer
from ...core.budget import Budget
from ...graph.balance import balancing_signs
from ...models import IsingModel
from .free_energy import Point, node_gradient
from .newton import Newton
from .roof_duality import best_vertex

_OPENING_STEPS = 3  # A run from uniform marginals opens with so many plain steps.
_LARGEST_FLOW = 50_000  # A flow cannot be interrupted, so it may have only so many edges.
_NEWTON_STEPS = 9  # So many follow each Frank-Wolfe step.
_PATIENCE = 40  # The run ends after so many steps that improve neither the value nor the gap.
_EASY_WEIGHT = 12.0  # Cooling starts from the model scaled so that its largest |W| is this.
_STAGE_STEPS = 30  # Each stage of cooling has at most so many steps...
_MOST_STAGES = 10  # ...and there are at most so many stages after the first.
_STEP_RANGE = 36.0  # The log-odds of a step's length are sought within this range.
_AGREEMENT = np.array([1.0, -1.0, -1.0, 1.0])


class _Beliefs(NamedTuple):
    """Any point inside the local polytope."""

    log_odds: Floats
    log_tables: Floats


def frank_wolfe(
    model: IsingModel,
    budget: Budget,
    *,
    log_odds: Floats | None = None,
    tolerance: float = 1e-9,
    max_iterations: int = 1000,
    held: Flags | None = None,
) -> Answer:
    """One run on a simple model. Each step of either kind is an iteration, and `state` is the log-odds.

    It has converged when the duality gap is at most `tolerance` max(1, |G - offset|). Every iterate is
    feasible, so its value is at most log Z_B, which on a balanced model is at most log Z: that is `lower`.
    Variables that are `held` keep the finite log-odds that they start with.
    """
    start = np.zeros(len(model.fields)) if log_odds is None else log_odds
    run, point = (
        _FrankWolfe(budget, max_iterations),
        Point(model, start, held).moved(_within_reach(model, start)),
    )
    if held is None and not start.any() and len(model.edges) <= _LARGEST_FLOW:
        point = run.open(point)
    strongest = 4 * float(np.abs(model.couplings).max(initial=0))
    if strongest > 2 * _EASY_WEIGHT:
        point, converged = run.climb(point, tolerance, _STAGE_STEPS)
        if not converged and (cooled := run.cool(point, strongest)).value > point.value - point.rounding:
            point = cooled
    point, converged = run.climb(point, tolerance, max_iterations)
    marginals = expit(np.multiply.outer(point.log_odds, [-1.0, 1.0])).ravel()
    balanced = balancing_signs(len(model.fields), model.edges, model.couplings < 0) is not None
    return Answer(
        log_z=point.value,
        lower=point.value if balanced else -math.inf,
        converged=converged,
        iterations=run.iterations,
        stop_reason="converged" if converged else budget.stop_reason if budget.expired else "iterations",
        method="frank-wolfe",
        marginals=marginals,
        factor_marginals=np.concatenate([marginals, np.exp(point.log_tables.T).ravel()]),
        state=point.log_odds,
    )


def _within_reach(model: IsingModel, log_odds: Floats) -> Floats:
    """No stationary point lies beyond 2 (|h_i| + sum_j |J_ij|), since no message exceeds 2 |J|."""
    pull = np.bincount(model.edges.ravel(), np.repeat(np.abs(model.couplings), 2), len(model.fields))
    reach = 2 * (np.abs(model.fields) + pull)
    return np.clip(np.nan_to_num(log_odds), -reach, reach)


@dataclass
class _FrankWolfe:
    """The phases of a run, which share one count of iterations."""

    budget: Budget
    max_iterations: int
    iterations: int = 0

    @property
    def spent(self) -> bool:
        return self.iterations >= self.max_iterations or self.budget.expired

    def open(self, point: Point) -> Point:
        """Plain steps from independent, uniform variables."""
        model = point.model
        beliefs = _Beliefs(point.log_odds, np.full((4, len(model.edges)), -math.log(4)))
        while self.iterations < _OPENING_STEPS and not self.spent:
            beliefs = _step(point, beliefs, *_gradient(model, beliefs), self.budget)
            self.iterations += 1
        return _higher(point, beliefs)

    def climb(self, point: Point, tolerance: float, steps: int) -> tuple[Point, bool]:
        """Corrected steps, and whether they closed the gap."""
        model, newton, taken = point.model, Newton(self.budget), 0
        best_value, least_gap, last_progress = -math.inf, math.inf, 0
        while (gap := newton.gap(point)) > tolerance * max(1.0, abs(point.value - model.offset)):
            if point.value > best_value + point.rounding or gap < least_gap / 2:
                best_value, least_gap, last_progress = point.value, gap, taken
            if self.spent or taken >= min(steps, last_progress + _PATIENCE):
                return point, False
            taken, self.iterations = taken + 1, self.iterations + 1
            if taken % (_NEWTON_STEPS + 1):
                point = newton.step(point)
            else:
                beliefs, rewards = _Beliefs(point.log_odds, point.log_tables), np.zeros(len(model.edges))
                point = _higher(point, _step(point, beliefs, point.gradient, rewards, self.budget))
        return point, True

    def cool(self, point: Point, strongest: float) -> Point:
        """Follow an optimum from a scaled-down model, whose ridges are wide, up to the model itself."""
        stages = min(math.ceil(math.log2(strongest / _EASY_WEIGHT)), _MOST_STAGES)
        scales = np.geomspace(_EASY_WEIGHT / strongest, 1, stages + 1)
        log_odds = scales[0] * point.log_odds
        for scale in scales:
            if self.spent:
                return point
            log_odds = self.climb(point.moved(log_odds, point.model.scaled(scale)), 1e-6, _STAGE_STEPS)[
                0
            ].log_odds
        return point.moved(log_odds)


def _higher(point: Point, beliefs: _Beliefs) -> Point:
    solved = point.moved(beliefs.log_odds)
    return solved if solved.value > point.value else point


def _gradient(model: IsingModel, beliefs: _Beliefs) -> tuple[Floats, Floats]:
    """The derivatives in each q_i and in each edge's P(the ends agree)."""
    return node_gradient(model, *beliefs), 2 * model.couplings - _AGREEMENT @ beliefs.log_tables / 2


def _step(point: Point, beliefs: _Beliefs, gains: Floats, rewards: Floats, budget: Budget) -> _Beliefs:
    """Move towards the best vertex until the objective stops rising."""
    model = point.model
    vertex = np.where(point.held, expit(point.log_odds), best_vertex(gains, model.edges, rewards))
    first, second = vertex[model.edges.T]
    both = np.where(rewards >= 0, np.minimum(first, second), np.maximum(first + second - 1, 0))
    tables = np.array([1 - first - second + both, second - both, first - both, both])
    node_change = vertex * expit(-beliefs.log_odds) - (1 - vertex) * expit(beliefs.log_odds)
    edge_change = _AGREEMENT @ (tables - np.exp(beliefs.log_tables)) / 2
    with np.errstate(divide="ignore"):
        nodes_to, tables_to = np.log([1 - vertex, vertex]), np.log(np.maximum(tables, 0.0))
    nodes_from = log_expit([-beliefs.log_odds, beliefs.log_odds])

    def mixed(length: float) -> _Beliefs:
        keep, take = log_expit([-length, length])
        low, high = np.logaddexp(keep + nodes_from, take + nodes_to)
        return _Beliefs(high - low, np.logaddexp(keep + beliefs.log_tables, take + tables_to))

    def slope(length: float) -> float:
        if budget.expired:
            return 0.0  # ends the search; the caller keeps the higher point
        for_nodes, for_edges = _gradient(model, mixed(length))
        return float(for_nodes @ node_change + for_edges @ edge_change)

    if slope(-_STEP_RANGE) <= 0:
        return beliefs
    if slope(_STEP_RANGE) >= 0:
        return mixed(_STEP_RANGE)
    return mixed(brentq(slope, -_STEP_RANGE, _STEP_RANGE, xtol=0.01))
