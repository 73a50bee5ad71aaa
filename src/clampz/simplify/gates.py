"""Formulas around a method: the gates of `models.formula` stand in for long clauses, and Z is a count."""

import math
from dataclasses import replace
from typing import Any

from ..core.answer import Answer
from ..models import Model

_ROUNDED_SAFELY = 16.0  # Up to this log Z, an error of 1e-9 log Z moves Z by less than a half.


def with_gates(model: Model, track_factors: bool = False) -> Model:
    """A model with the same Z and small tables. The marginal of a clause needs its whole table."""
    gated: Model = model._with_gates(track_factors)
    return gated


def without_gates(answer: Answer, model: Model) -> Answer:
    """An answer for `with_gates(model)`, as one for `model`."""
    if not model._is_formula:
        return answer
    count = len(model.cardinalities)
    per_state: dict[str, Any] = {
        name: values[: 2 * count]
        for name, values in vars(answer).items()
        if (name == "marginals" or name.endswith("marginal_bounds")) and values is not None
    }
    return replace(
        answer,
        clamped=tuple(variable for variable in answer.clamped if variable < count),
        assignment=None if answer.assignment is None else answer.assignment[:count],
        draws=answer.draws and answer.draws._replace(rows=answer.draws.rows[:, :count]),
        **per_state,
    )


def whole_count(answer: Answer, model: Model) -> int | None:
    """The number of solutions of a formula with no weights, if the answer gives every digit of it."""
    if not (model._is_unweighted and answer.gap == 0):
        return None
    return round(math.exp(answer.upper)) if answer.upper <= _ROUNDED_SAFELY else answer.count
