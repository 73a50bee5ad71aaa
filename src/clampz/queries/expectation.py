"""The mean of any function of the states."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from .._arrays import Floats, Integers, frozen
from .._text import Tabular, text_table
from ..core.budget import DEFAULT_MEMORY, Budget, whole
from ..errors import expect
from ..models import Model
from ..models.base import FREE
from ..simplify.conflicts import without_conflicts
from ..simplify.reduction import simplify
from ..simplify.running import check_model
from .observables import values_of
from .reporting import run_line
from .sampling import BYTES_PER_STATE, sample
from .small_models import enumerated

_DEFAULT_COUNT = 10_000  # So many samples give an error of a hundredth of the function's spread.
# The rows hold no more in all, so that drawing and scoring them keeps to the time limit.
_MOST_STATES = 10_000_000
_FEWEST_SAMPLES = 30  # With fewer, their spread is too rough a guide to the error.
_SHOWN = 20  # So many means are printed.
_FEW_FREE = 64  # A model with more free variables is not simplified just to see whether it can be enumerated.


@dataclass(frozen=True, eq=False, repr=False)
class Expectation(Tabular):
    """The mean of a function: a number if it gives one for each row, and otherwise an array."""

    mean: Any
    #: Of the same shape: 0 if `exact`, and infinite where the samples cannot support one.
    standard_error: Any
    exact: bool  #: Whether every assignment was summed.
    effective_size: float  #: How many independent samples it rests on; infinite if `exact`.
    method: str  #: "enumeration", or how the samples were drawn.
    stop_reason: str  #: As in `Result`.
    seconds: float

    def __repr__(self) -> str:
        return f"Expectation(mean={self.mean!r}, standard_error={self.standard_error!r}, exact={self.exact})"

    def __str__(self) -> str:
        rows, means, errors = [], np.asarray(self.mean), np.asarray(self.standard_error)
        for place in islice(np.ndindex(means.shape), _SHOWN):
            quality = "exact" if self.exact else f"standard error {errors[place]:.2g}"
            rows.append((f"mean{list(place) or ''}", f"{means[place]:.8g} ({quality})"))
        if means.size > _SHOWN:
            rows.append(("...", f"and {means.size - _SHOWN:,} more"))
        if not self.exact:
            rows.append(("effective samples", f"{self.effective_size:,.0f}"))
        return text_table([*rows, ("method", run_line(self.method, self.seconds, self.stop_reason))])


def expectation(
    model: Model,
    function: Callable[[Integers], ArrayLike],
    *,
    count: int | None = None,
    time_limit: float | None = 10,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Expectation:
    """The mean of a function under the model, given its evidence.

    It is exact for a model with a few thousand assignments, and otherwise averages the rows of `sample`.
    The arguments that are not listed are those of `sample`.

    Args:
        function: Takes an array with a row of state indices for each assignment, and gives one number or
            one array for each row. A spin is 2 * state - 1.
        count: How many samples. By default 10,000, or fewer for a model of over 1,000 variables.

    Returns:
        The mean and its standard error, each in the shape of the function's value for one row.

    Examples:
        >>> model = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> round(cz.expectation(model, lambda states: states[:, 0] == states[:, 1]).mean, 4)
        0.7311
    """
    check_model(model)
    expect(callable(function), "function", "a function of rows of states", function)
    limits: dict[str, Any] = {"memory": memory, "max_width": max_width, "threads": threads, "seed": seed}
    budget = Budget.start(time_limit=time_limit, **limits)
    room = min(_MOST_STATES, budget.memory // BYTES_PER_STATE) // max(1, len(model.cardinalities))
    count = max(1, min(_DEFAULT_COUNT, room)) if count is None else whole("count", count, 1)
    if (listed := _all_rows(model, room, budget)) is not None:
        values = values_of(function, listed[0])
        mean, error = np.tensordot(listed[1], values, 1), np.zeros(values.shape[1:])
        return Expectation(
            _shown(mean), _shown(error), True, math.inf, "enumeration", "exact", budget.elapsed
        )
    seconds = None if time_limit is None else budget.remaining
    drawn = sample(model, count, time_limit=seconds, progress=progress, **limits)
    values, size = values_of(function, drawn.states), drawn.effective_size
    spread = values.std(axis=0) / math.sqrt(max(size - 1, 1))
    # A function that never varied may still do so on rows that were not drawn.
    error = np.where((np.ptp(values, axis=0) > 0) & (size >= _FEWEST_SAMPLES), spread, np.inf)
    method = "exact samples" if drawn.exact else drawn.method
    reason = "converged" if drawn.exact else drawn.stop_reason
    return Expectation(
        _shown(values.mean(axis=0)), _shown(error), False, size, method, reason, budget.elapsed
    )


def _all_rows(model: Model, most: int, budget: Budget) -> tuple[Integers, Floats] | None:
    """Every allowed assignment and its probability, if there are from 1 to so many and they are exact."""
    if np.count_nonzero((model.evidence == FREE) & (model.cardinalities > 1)) > _FEW_FREE:
        return None
    for has_conflicts in (False, True):
        if (same := without_conflicts(model, budget) if has_conflicts else model) is None:
            break
        reduction = simplify(same).centred()
        listed = None if reduction.impossible else enumerated(reduction.model)
        if listed is None or not 0 < len(listed[0]) <= most:
            break
        if not reduction.drift(float(listed[1].max())):
            return reduction.lift_states(listed[0]), softmax(listed[1])
    return None


def _shown(values: Floats) -> Any:
    return float(values) if np.ndim(values) == 0 else frozen(values)
