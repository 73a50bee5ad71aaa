"""Every assignment of a model that has few, for questions that elimination cannot answer."""

import math

import numpy as np

from .._arrays import Floats, Integers
from ..models import Model

_MOST_CELLS = 1 << 20  # Scoring so many factors, over all the assignments, takes a few milliseconds.


def enumerated(model: Model) -> tuple[Integers, Floats] | None:
    """The allowed assignments of a simple model and their scores, or None if there are too many."""
    sizes = model.cardinalities
    if len(sizes) > _MOST_CELLS.bit_length():
        return None
    if (count := math.prod(sizes.tolist())) * len(model._scopes()[0]) > _MOST_CELLS:
        return None
    rows = np.indices(sizes.tolist(), np.int64).reshape(len(sizes), count).T
    scores = model.log_weight(rows)
    return rows[scores > -np.inf], scores[scores > -np.inf]
