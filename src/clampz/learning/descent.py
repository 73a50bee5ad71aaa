"""Minimising an objective plus a Gaussian prior, and perhaps an L1 penalty, by L-BFGS-B.

The search runs in coordinates that make rare and common answers equally easy, and the L1 penalty applies in
those. It is made smooth by writing a coupling as the difference of two numbers that are not negative.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.optimize import Bounds, minimize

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


class OutOfBudgetError(Exception):
    """Leaves SciPy's loop from inside the objective."""


class Coordinates(Protocol):
    """A linear map between theta and the points of the search."""

    count: int  #: Of the variables.
    precisions: Floats  #: Of the prior on each parameter, per row of data.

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
    residual: float = np.inf  #: The largest slope in theta where the last run ended, if it had no L1.

    @property
    def is_spent(self) -> bool:
        return self.budget.expired or self.iterations >= self.max_iterations

    def count_iteration(self, value: float) -> None:
        self.iterations += 1
        if self.callback is not None:
            self.callback(self.iterations, value)

    def minimise(
        self, objective: Objective, coordinates: Coordinates, start: Floats, tolerance: float, l1: float = 0.0
    ) -> Floats:
        """The best theta reached, which is `start` if the budget is spent. `l1` is for spins."""
        count, edges = coordinates.count, len(start) - coordinates.count
        best, lowest, self.residual = start, np.inf, np.inf

        def penalised(point: Floats) -> tuple[float, Floats]:
            nonlocal best, lowest
            if self.budget.expired:
                raise OutOfBudgetError
            joined = (
                point[: count + edges] - np.append(np.zeros(count), point[count + edges :]) if l1 else point
            )
            theta = coordinates.to_theta(joined)
            value, slopes = objective(theta)
            pulls = coordinates.precisions * theta
            value += pulls @ theta / 2 + l1 * point[count:].sum()
            by_theta = slopes + pulls
            slopes = coordinates.gradient(by_theta)
            residual = coordinates.residual(by_theta, slopes)
            # At the bottom, values differ by rounding alone and the slope tells more.
            if value < lowest - (noise := 1e-13 * abs(value)) or (
                value < lowest + noise and residual < self.residual
            ):
                best, lowest, self.residual = theta, value, residual
            return value, np.concatenate(
                [slopes[:count], l1 + slopes[count:], l1 - slopes[count:]]
            ) if l1 else slopes

        def step_done(_: Floats, /) -> None:
            self.count_iteration(lowest)
            if self.residual <= tolerance / 2 and not l1:
                raise StopIteration

        point, floors = coordinates.from_theta(start), None
        if l1:
            point = np.concatenate(
                [point[:count], np.maximum(point[count:], 0), np.maximum(-point[count:], 0)]
            )
            floors = np.repeat([-np.inf, 0.0], [count, 2 * edges])
        try:
            if not self.is_spent:
                steps = self.max_iterations - self.iterations
                _search(penalised, point, floors, tolerance / (2 if l1 else 10), steps, step_done)
        except OutOfBudgetError:
            pass
        except KeyboardInterrupt:  # exact inference reports the first Ctrl-C in this way
            if not self.budget.interrupted:
                raise
        return best


def _search(
    objective: Objective, start: Floats, floors: Floats | None, slope: float, steps: int, step_done: Any
) -> None:
    """SciPy's first step has length 1, so the unit is chosen to make that a step of the right size."""
    first = objective(start)
    slopes = first[1] if floors is None else np.where(start > floors, first[1], np.minimum(first[1], 0))
    if not (unit := float(np.linalg.norm(slopes)) / _CURVATURE):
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
    bounds = None if floors is None else Bounds(floors, np.inf)
    search(in_units, origin, method="L-BFGS-B", jac=True, bounds=bounds, callback=step_done, options=options)
