"""Exact inference on a few spins by listing every state, which costs less than planning an elimination.

The spins are cut into two halves, so that the log-weights form a matrix with a row for each state of
one half and a column for each state of the other. Nothing here needs compiling.
"""

import math
from functools import cache

import numpy as np

from ..._arrays import Floats, frozen
from ...core.answer import Answer
from ...core.budget import Budget
from ...models import IsingModel

_MAX_SPINS = 16  # With more, eliminating a sparse graph is faster.


def can_enumerate(model: IsingModel, budget: Budget) -> bool:
    count = len(model.fields)
    return count <= _MAX_SPINS and 1 << count <= min(budget.max_entries, budget.memory // 16)


def enumerate_spins(model: IsingModel) -> Answer:
    """The exact answer for a simple model."""
    count = len(model.fields)
    half, couplings = count // 2, np.zeros((count, count))
    couplings[model.edges[:, 0], model.edges[:, 1]] = model.couplings
    (rows, row_states), (columns, column_states) = _states(half), _states(count - half)
    pulls = rows @ couplings[:half] + model.fields
    weights = pulls[:, half:] @ columns.T
    weights += (pulls[:, :half] * rows).sum(axis=1)[:, None]
    weights += (columns @ couplings[half:, half:] * columns).sum(axis=1)
    peak = float(weights.max())
    weights -= peak
    np.exp(weights, out=weights)
    masses = np.concatenate([weights.sum(axis=1) @ row_states, weights.sum(axis=0) @ column_states])
    totals = masses[::2] + masses[1::2]
    log_z = model.offset + peak + math.log(totals[0])
    return Answer.exactly(log_z, method="exact", marginals=masses / totals.repeat(2))


@cache
def _states(count: int) -> tuple[Floats, Floats]:
    """A row for each state of so many spins: their values, and a pair of indicators for each."""
    bits = (np.arange(1 << count)[:, None] >> np.arange(count)) & 1
    return frozen(2.0 * bits - 1), frozen(np.eye(2)[bits].reshape(len(bits), 2 * count))
