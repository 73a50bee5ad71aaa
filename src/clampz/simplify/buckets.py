"""Buckets of NumPy tables: what every elimination outside the kernels is built from."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import Integers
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


class Buckets:
    """Tables with distinct, ascending scopes, which can be added and taken away.

    A variable's bucket is the tables that have it. Entries of the kind `object` are Python's own numbers.
    """

    def __init__(self, cardinalities: Integers, kind: type = float) -> None:
        self.sizes: list[int] = cardinalities.tolist()
        self.tables: dict[Scope, Table] = {}
        self.scopes: list[dict[Scope, None]] = [{} for _ in self.sizes]  #: Those in each variable's bucket.
        self._kind = kind

    def add_all(self, tables: Tables) -> None:
        scopes, starts = tables.scopes.tolist(), tables.scope_starts.tolist()
        for first, end, table in zip(starts, starts[1:], tables.split(tables.values), strict=False):
            whole = sorted(scope := scopes[first:end])
            self.add(tuple(whole), table if whole == scope else broadcastable(scope, table, whole))

    def add(self, scope: Scope, table: Table) -> None:
        self.tables[scope] = np.asarray(
            self.tables[scope] + table if scope in self.tables else table, self._kind
        )
        for variable in scope:
            self.scopes[variable][scope] = None

    def take(self, scope: Scope) -> Table:
        for variable in scope:
            del self.scopes[variable][scope]
        return self.tables.pop(scope)

    def take_sum(self, scopes: Iterable[Scope], whole: Scope) -> Table:
        return summed([(scope, self.take(scope)) for scope in list(scopes)], whole, self.sizes, self._kind)

    def neighbourhood(self, variable: int) -> Scope:
        """The variables of its bucket, itself among them."""
        return tuple(sorted({variable}.union(*self.scopes[variable])))

    def entries(self, scope: Iterable[int]) -> int:
        return math.prod(self.sizes[variable] for variable in scope)

    def smallest_first(self, largest: int, most_scopes: int) -> Iterator[tuple[int, Scope]]:
        """Variables whose buckets are within these limits, and their neighbourhoods.

        Once the caller has emptied a bucket, the variable's neighbours come up again.
        """

        def size(variable: int) -> float:
            is_fit = 0 < len(self.scopes[variable]) <= most_scopes
            return self.entries({variable}.union(*self.scopes[variable])) if is_fit else math.inf

        queue: list[tuple[float, int]] = []
        changed: Iterable[int] = range(len(self.sizes))
        while True:
            for variable in changed:
                if (entries := size(variable)) <= largest:
                    heapq.heappush(queue, (entries, variable))
            if not queue:
                return
            (entries, variable), changed = heapq.heappop(queue), ()
            if entries == size(variable):
                yield variable, (whole := self.neighbourhood(variable))
                changed = () if self.scopes[variable] else whole

    def packed(self, variables: Integers, offset: float = 0.0) -> Tables:
        """The tables, renumbered within these ascending variables."""
        return Tables.build(
            np.array(self.sizes, np.int64)[variables],
            np.array([len(scope) for scope in self.tables], np.int64),
            np.searchsorted(variables, [variable for scope in self.tables for variable in scope]),
            np.concatenate([np.zeros(0), *(table.ravel() for table in self.tables.values())]),
            offset,
        )


def without(variable: int, whole: Scope) -> tuple[Scope, int]:
    """The others, and the variable's axis."""
    axis = whole.index(variable)
    return whole[:axis] + whole[axis + 1 :], axis
