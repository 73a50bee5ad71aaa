"""Buckets of NumPy tables: what every elimination outside the kernels is built from."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..models import Tables

Scope = tuple[int, ...]
Table = NDArray[Any]  #: Log-weights, with an axis for each variable of a scope.


def broadcastable(scope: Sequence[int], table: Table, whole: Sequence[int]) -> Table:
    """A view with an axis for each variable of `whole`, of length 1 for those that the scope lacks."""
    places = [*map(whole.index, scope)]
    if places != sorted(places):
        table = table.transpose(np.argsort(places))
    return table[tuple(slice(None) if variable in scope else None for variable in whole)]


def summed(
    factors: Iterable[tuple[Sequence[int], Table]], whole: Sequence[int], sizes: Any, kind: type = float
) -> Table:
    """The sum of the tables, with an axis for each variable of `whole`."""
    total: Table = np.zeros([sizes[variable] for variable in whole], kind)
    for scope, table in factors:
        total += broadcastable(scope, table, whole)
    return total


def joint_factors(tables: Tables) -> dict[Scope, Table]:
    """Simple tables, by scope."""
    scopes, starts = tables.scopes.tolist(), tables.scope_starts.tolist()
    return {
        tuple(scopes[starts[f] : starts[f + 1]]): table for f, table in enumerate(tables.split(tables.values))
    }


def entries(scope: Iterable[int], sizes: list[int]) -> int:
    return math.prod(sizes[variable] for variable in scope)
