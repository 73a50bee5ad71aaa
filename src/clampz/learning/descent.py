"""Minimising an objective plus a Gaussian prior: by L-BFGS, or with a lasso's penalty by proximal steps.

Both search in coordinates that make rare and common answers equally easy, and the penalty applies in those.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.optimize import minimize

from .._arrays import Floats
from ..core.budget import Budget

#: A mean over the rows, and its gradient in theta.
Objective = Callable[[Floats], tuple[float, Floats]]
#: The optimiser remembers this many steps, each of which costs a pass over the parameters.
_HISTORY = 8
#: It remembers this many where the parameters are few, and such a pass costs nothing.
_LONG_HISTORY = 20
#: Parameters are few below this count.
_FEW_PARAMETERS = 5000
#: A pseudo-likelihood has this curvature at independence, since each edge is in two conditionals.
_CURVATURE = 2.0
#: The lasso tries at most this many steps for one strength, since only its zeros are used.
_MOST_LASSO_STEPS = 500
#: A norm counts as at least this, so that it can divide.
_TINY = 1e-300


class OutOfBudgetError(Exception):
    """Leaves SciPy's loop from inside the objective."""


class Coordinates(Protocol):
    """A linear map between theta and the points of the search."""

    count: int  #: Of the variables.
    precisions: Floats  #: Of the prior on each parameter, per row of data.

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Views of the variables' parameters and of the edges', each along a first axis."""

    def from_theta(self, theta: Floats) -> Floats: ...
    def to_theta(self, point: Floats) -> Floats: ...
    def gradient(self, by_theta: Floats) -> Floats: ...
    def residual(self, by_theta: Floats, by_point: Floats) -> float: ...


@dataclass
class Descent:
    """Runs of the optimiser that share one budget and one count of iterations."""

    budget: Budget
    max_iterations: int
    callback: Callable[[int, float], object] | None = None
    iterations: int = 0
    residual: float = np.inf  #: The largest slope in theta where the last run ended.

    @property
    def is_spent(self) -> bool:
        return self.budget.expired or self.iterations >= self.max_iterations

    def count_iteration(self, value: float) -> None:
        self.iterations += 1
        if self.callback is not None:
            self.callback(self.iterations, value)

    def minimise(
        self, objective: Objective, coordinates: Coordinates, start: Floats, tolerance: float
    ) -> Floats:
        """The best theta reached, which is `start` if the budget is spent."""
        best, lowest, self.residual = start, np.inf, np.inf

        def penalised(point: Floats) -> tuple[float, Floats]:
            nonlocal best, lowest
            if self.budget.expired:
                raise OutOfBudgetError
            value, by_theta = _with_prior(objective, coordinates, theta := coordinates.to_theta(point))
            slopes = coordinates.gradient(by_theta)
            residual = coordinates.residual(by_theta, slopes)
            # At the bottom, values differ by rounding alone and the slope tells more.
            if value < lowest - (noise := 1e-13 * abs(value)) or (
                value < lowest + noise and residual < self.residual
            ):
                best, lowest, self.residual = theta, value, residual
            return value, slopes

        def step_done(_: Floats, /) -> None:
            self.count_iteration(lowest)
            if self.residual <= tolerance / 2:
                raise StopIteration

        try:
            if not self.is_spent:
                steps = self.max_iterations - self.iterations
                _search(penalised, coordinates.from_theta(start), tolerance / 10, steps, step_done)
        except OutOfBudgetError:
            pass
        except KeyboardInterrupt:  # exact inference reports the first Ctrl-C in this way
            if not self.budget.interrupted:
                raise
        return best

    def lasso(
        self, objective: Objective, coordinates: Coordinates, point: Floats, costs: Floats, tolerance: float
    ) -> Floats:
        """The best point under a cost on the norm of each edge's parameters. A dropped edge's are exactly 0.

        Each step is as long as the last one's curvature suggests, and is halved until it beats the worst of
        the latest values (Wright, Nowak and Figueiredo, 2009).
        """

        def evaluated(point: Floats) -> tuple[float, Floats]:
            value, by_theta = _with_prior(objective, coordinates, coordinates.to_theta(point))
            return value + float(costs @ edge_norms(coordinates, point)), coordinates.gradient(by_theta)

        (value, slopes), step = evaluated(point), 1 / _CURVATURE
        values = deque([value], _HISTORY)
        for _ in range(_MOST_LASSO_STEPS):
            trial = point - step * slopes
            norms = np.maximum(edge_norms(coordinates, trial), _TINY)
            coordinates.split(trial)[1].T[:] *= 1 - np.minimum(norms, step * costs) / norms
            if self.is_spent or np.abs(move := trial - point).max() <= tolerance * step:
                return trial
            value, reached = evaluated(trial)
            if value > max(values):
                step /= 2
                continue
            if (curvature := float(move @ (reached - slopes))) > 0:
                step = float(move @ move) / curvature
            point, slopes = trial, reached
            values.append(value)
            self.count_iteration(value)
        return point


def edge_norms(coordinates: Coordinates, parameters: Floats) -> Floats:
    by_edge = coordinates.split(parameters)[1]
    norms: Floats = np.sqrt(np.square(by_edge).sum(axis=tuple(range(1, by_edge.ndim))))
    return norms


def _with_prior(objective: Objective, coordinates: Coordinates, theta: Floats) -> tuple[float, Floats]:
    (value, slopes), pulls = objective(theta), coordinates.precisions * theta
    return value + float(pulls @ theta) / 2, slopes + pulls


def _search(objective: Objective, start: Floats, slope: float, steps: int, step_done: Any) -> None:
    """SciPy's first step has length 1, so the unit is chosen to make that a step of the right size."""
    first = objective(start)
    if not (unit := float(np.linalg.norm(first[1])) / _CURVATURE):
        return
    origin = start / unit

    def in_units(point: Floats) -> tuple[float, Floats]:
        value, slopes = first if np.array_equal(point, origin) else objective(unit * point)
        return value / unit**2, slopes / unit

    history = _LONG_HISTORY if len(start) < _FEW_PARAMETERS else _HISTORY
    options = {
        "gtol": slope / unit,
        "ftol": 0.0,
        "maxcor": history,
        "maxiter": steps,
        "maxfun": 10 * steps + 20,
    }
    search: Any = minimize  # its stubs take only arrays of a known rank
    search(in_units, origin, method="L-BFGS-B", jac=True, callback=step_done, options=options)
