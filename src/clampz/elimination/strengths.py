"""How strongly each factor of a simple model ties its variables together."""

import numpy as np

from .._arrays import Floats, owners_of
from ..models import Tables

_FORBIDDEN = 4.0  # a zero counts as this far below its table's lowest log-weight


def factor_strengths(tables: Tables) -> Floats:
    """For each factor, the mean square of what its one-variable effects leave unexplained."""
    starts, sizes, arities = tables.starts[:-1], np.diff(tables.starts), tables.arities
    if (tables.cardinalities == 2).all() and arities.max() <= 2 and tables.values.min() > -np.inf:
        corners = tables.values[tables.starts[len(tables.cardinalities)] :].reshape(-1, 4)
        return np.concatenate(
            [np.zeros(len(tables.cardinalities)), (corners @ [0.25, -0.25, -0.25, 0.25]) ** 2]
        )
    owners = owners_of(tables.starts)
    lowest = np.minimum.reduceat(np.where(tables.values > -np.inf, tables.values, np.inf), starts)
    rest = np.maximum(tables.values, (lowest - _FORBIDDEN)[owners])
    within = np.arange(len(rest)) - starts[owners]
    for axis in range(1, int(arities.max()) + 1):
        states = np.where(
            arities >= axis,
            tables.cardinalities[tables.scopes[tables.scope_starts[1:] - np.minimum(axis, arities)]],
            1,
        )
        within, state = np.divmod(within, states[owners])
        groups = starts[owners] + state
        rest = rest - np.bincount(groups, rest)[groups] * (states / sizes)[owners]
    strengths: Floats = np.add.reduceat(rest**2, starts) / sizes
    return strengths
