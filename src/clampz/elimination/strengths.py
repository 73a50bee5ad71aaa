"""How strongly each factor of a simple model ties its variables together."""

import numpy as np

from .._arrays import Floats
from ..models import Tables

_FORBIDDEN = 4.0  # A zero counts as this far below its table's lowest log-weight.
_STRONGEST = 1e30  # Ties are kept in single precision.


def factor_strengths(tables: Tables, first: int, end: int) -> Floats:
    """For each of these factors, the mean square of what its one-variable effects leave unexplained."""
    edges, scope_starts = tables.starts[first : end + 1], tables.scope_starts[first : end + 1]
    values, starts = tables.values[edges[0] : edges[-1]], edges[:-1] - edges[0]
    sizes, arities = np.diff(edges), np.diff(scope_starts)
    if (sizes == 4).all() and (arities == 2).all() and values.min() > -np.inf:
        couplings = (values[::4] - values[1::4] - values[2::4] + values[3::4]) / 4
        return np.minimum(couplings**2, _STRONGEST)
    lowest = np.minimum.reduceat(np.where(values > -np.inf, values, np.inf), starts)
    rest, own_starts = np.maximum(values, np.repeat(lowest - _FORBIDDEN, sizes)), np.repeat(starts, sizes)
    within = np.arange(len(rest)) - own_starts
    for axis in range(1, int(arities.max()) + 1):
        variables = tables.scopes[scope_starts[1:] - np.minimum(axis, arities)]
        states = np.where(arities >= axis, tables.cardinalities[variables], 1)
        within, state = np.divmod(within, np.repeat(states, sizes))
        groups = own_starts + state
        rest -= np.bincount(groups, rest)[groups] * np.repeat(states / sizes, sizes)
    return np.minimum(np.add.reduceat(rest**2, starts) / sizes, _STRONGEST)
