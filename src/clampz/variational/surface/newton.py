"""Damped Newton steps up the Bethe surface.

A step solves (K + shift I) x = sqrt(v) dG/dq, with K and v as in `surface.Point`, and moves the log-odds
by x / sqrt(v). The shift grows until the matrix is positive definite, so the step leads uphill, and
it dies away near a maximum, where convergence is quadratic. Steps are straight in log-odds, so no
marginal can leave (0, 1).

A strong edge folds the surface along a *ridge*, where the log-odds of its ends are equal (opposite,
if it repels). The curvature beside a ridge gives no warning of it, so an edge whose ridge a step would
leap is stiffened until the step lands there instead.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array
from scipy.special import log_softmax

from ..._arrays import Floats, sums_by
from ...core.budget import Budget
from .free_energy import Point, linear_gap

_DENSE_UP_TO = 250  # Up to so many variables, the matrix is dense.
_MOST_STIFFNESS = 1e13  # A stiffer edge would round away the rest of its rows of the matrix.
# A stiffer edge's slope is mostly rounding, so the gap uses the one that Newton's step predicts.
_RIGID = 1e5
_SHARP_RIDGE = 16.0  # A ridge is sharp if |W| passes the log-odds at which it is met by this much.
_STIFFENINGS = 3  # A step is planned again at most so many times, with stiffer edges.
_FAINT = 1e-4  # A variable is faint if its sqrt(v) is below this.
_MOST_PRODUCTS = 2000  # Conjugate gradients stop after so many products.
_HALVINGS = 50  # A step that does not rise is halved at most so many times.
_FIRST, _SECOND = np.array([[[0], [0], [1], [1]], [[0], [1], [0], [1]]])  # These are each cell's states.


class Newton:
    """Steps that remember their shift."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._shift = budget, 1.0
        self._planned: tuple[Point, Floats | None, Floats] | None = None

    def step(self, point: Point) -> Point:
        """A point that is no lower, up to rounding; the same point if none is found."""
        (direction, stiffness), self._planned = self._plan(point), None
        if direction is None:
            return point
        slope = max(float(np.exp(point.log_variances) @ (point.gradient * direction)), 0.0)
        # A ridge narrower than the greatest stiffness can resolve is crossed to and fro, at this cost.
        weights = 4 * np.abs(point.model.couplings[stiffness > _MOST_STIFFNESS / 1e3])
        allowance = point.rounding + float(weights @ np.minimum(weights, 1e3)) / _MOST_STIFFNESS
        length = 1.0
        for _halving in range(_HALVINGS):
            trial = point.moved(point.log_odds + length * direction)
            if trial.value >= point.value + 0.01 * length * slope - allowance:
                self._shift *= 0.2 if length == 1 else 1.0 if length > 0.1 else 2.0
                return trial
            if self._budget.expired:
                break
            length /= 2
        self._shift = max(4 * self._shift, 1.0)
        return point

    def gap(self, point: Point) -> float:
        """The duality gap at a point, free of the rounding in the slopes of rigid edges.

        On a narrow ridge the last digit of q changes dG/dq by several units. But an edge's term is
        concave, so the plane that touches it at any other table lies above it, by the KL divergence
        between the tables. Such edges take the slope that Newton's step predicts, and the divergences
        are added to the gap.
        """
        if not (_stiffness(point) > _RIGID).any():
            return point.gap
        direction, stiffness = self._plan(point)
        if direction is None:
            return point.gap
        rigid = stiffness > _RIGID
        forces = (stiffness * _across(point, direction))[rigid]
        signs, tables = np.sign(point.model.couplings[rigid]), point.log_tables[:, rigid]
        tilted = log_softmax(tables + forces * (_FIRST - signs * _SECOND), axis=0)
        divergence = max(float((np.exp(tables) * (tables - tilted)).sum()), 0.0)
        changes = np.stack([-forces, signs * forces], axis=1).ravel()
        gradient = point.gradient + sums_by(point.model.edges[rigid].ravel(), changes, len(direction))
        return min(point.gap, linear_gap(point.log_odds, np.where(point.held, 0.0, gradient)) + divergence)

    def _plan(self, point: Point) -> tuple[Floats | None, Floats]:
        """The step, or None if there is none in time, and the stiffness that it assumed for each edge."""
        if self._planned is not None and self._planned[0] is point:
            return self._planned[1:]
        natural, distances = _stiffness(point), _across(point, point.log_odds)
        depths = 4 * np.abs(point.model.couplings) - np.abs(point.log_odds)[point.model.edges].min(axis=1)
        beside = (depths > _SHARP_RIDGE) & (np.abs(distances) > point.correlations[1] / 2)
        stiffness = natural
        direction = self._direction(point, stiffness - natural)
        for _ in range(_STIFFENINGS):
            if direction is None:
                break
            leaps = -_across(point, direction) / np.where(beside, distances, np.inf)
            if not (leaps > 1.5).any():
                break
            raised = np.minimum((stiffness + 1) * np.minimum(leaps, 1e6), _MOST_STIFFNESS)
            stiffness = np.where(leaps > 1.5, raised, stiffness)
            direction = self._direction(point, stiffness - natural)
        self._planned = point, direction, stiffness
        return direction, stiffness

    def _direction(self, point: Point, extra: Floats) -> Floats | None:
        """Row i of the system in log-odds reads diagonal_i d_i - sum_j pull_ij d_j = dG/dq_i."""
        edges, count = point.model.edges, len(point.log_odds)
        ends, others, sizes = edges.ravel(), edges[:, ::-1].ravel(), point.correlations[0]
        natural, signs, variances = (
            _stiffness(point),
            np.sign(point.model.couplings),
            point.log_variances[edges],
        )
        shares = extra[:, None] * np.exp(variances.min(axis=1, keepdims=True) - variances)
        diagonal = 1 + sums_by(ends, ((natural - sizes / (1 + sizes))[:, None] + shares).ravel(), count)
        ties = np.repeat(signs * (natural + extra * np.exp(-np.ptp(variances, axis=1) / 2)), 2)
        ties[point.held[ends] | point.held[others]] = 0.0
        deviations = np.exp(point.log_variances / 2)
        while (
            scaled := self._solve(point, diagonal + self._shift, ties, deviations * point.gradient)
        ) is None:
            if self._budget.expired or self._shift > _MOST_STIFFNESS:
                return None
            self._shift = max(3 * self._shift, 0.02)
        direction = np.where(deviations > 1e-150, scaled / np.maximum(deviations, 1e-150), 0.0)
        if deviations.min(initial=1.0) > _FAINT:
            return direction
        # Dividing by a tiny deviation magnifies the solver's error, so those rows are solved again.
        slacks = np.maximum(point.correlations[1], 1 / _MOST_STIFFNESS)
        pulls = (point.betas / slacks[:, None] + signs[:, None] * shares).ravel()
        again = (point.gradient + sums_by(ends, pulls * direction[others], count)) / (diagonal + self._shift)
        in_cluster = (diagonal > 10) & (deviations > 1e-150)  # one row alone cannot move these
        return np.where((deviations > _FAINT) | in_cluster | point.held, direction, again)

    def _solve(self, point: Point, diagonal: Floats, ties: Floats, right: Floats) -> Floats | None:
        """x with (diagonal - ties) x = right, or None where that matrix is found not to be definite."""
        places, count = (point.model.edges.ravel(), point.model.edges[:, ::-1].ravel()), len(right)
        if count > _DENSE_UP_TO:
            return self._conjugate_gradients(diagonal, csr_array((ties, places), shape=(count, count)), right)
        matrix = np.diag(diagonal)
        matrix[places] = -ties
        _, solution, failed = lapack.dposv(matrix, right)
        return None if failed else np.asarray(solution)

    def _conjugate_gradients(self, diagonal: Floats, ties: csr_array, right: Floats) -> Floats | None:
        solution, residual = np.zeros(len(right)), right.copy()
        heading = residual / diagonal
        size = residual @ heading
        enough = 1e-6 * size
        for _ in range(_MOST_PRODUCTS):
            if size <= enough or self._budget.expired:
                break
            image = diagonal * heading - ties @ heading
            if not (curvature := heading @ image) > 0:
                return None
            solution += size / curvature * heading
            residual -= size / curvature * image
            eased, before = residual / diagonal, size
            size = residual @ eased
            heading = eased + size / before * heading
        return solution


def _stiffness(point: Point) -> Floats:
    """|rho| / (1 - rho^2), which is |K_jk|."""
    sizes, slacks = point.correlations
    return sizes / np.maximum(slacks, 1 / _MOST_STIFFNESS)


def _across(point: Point, values: Floats) -> Floats:
    """The component of a vector of log-odds that crosses each edge's ridge."""
    first, second = values[point.model.edges.T]
    across: Floats = first - np.sign(point.model.couplings) * second
    return across
