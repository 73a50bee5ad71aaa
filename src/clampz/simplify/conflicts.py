"""Huge weights in conflict, where every assignment pays a penalty that rounds away the small weights.

Max-sum elimination of the huge factors, in whole numbers, rewrites their sum as its greatest value plus one
table for each variable: what its state loses against its best, given the variables that are eliminated later.
No score changes. But the likely assignments now meet only small entries, so floating point serves again.
"""

import heapq
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats
from ..core.answer import Answer
from ..core.budget import Budget
from ..errors import Error
from ..models import FactorGraph, Model, Tables
from ..models.base import FREE
from .buckets import summed
from .rounding import LARGE
from .shared import stays_shared

_Scope = tuple[int, ...]
_Table = NDArray[Any]  # Python's integers, and -inf

_UNIT = 2**200  # Weights count in steps of its inverse, which no result can tell from zero.
_LARGEST_TABLE = 1 << 16  # One step then takes milliseconds, between two looks at the clock.
_MOST_ENTRIES = 1 << 21  # So many take about a second, in the model or in the tables that are built.
_BYTES_PER_ENTRY = 200  # An entry takes so much as one of Python's integers, with its copies.


def despite_conflicts(
    answer: Answer, model: Model, solve: Callable[[Model], Answer], budget: Budget
) -> Answer:
    """The answer that `solve` gave for the model, or a second one if only a conflict spoilt the first."""
    if not 0 < _error(answer) < math.inf or (same := without_conflicts(model, budget)) is None:
        return answer
    with suppress(Error):  # the method may not take the new tables
        again = solve(same)
        if _error(again) < _error(answer) and (again.draws is None) == (answer.draws is None):
            entries = len(model.tables.values)
            return replace(
                again,
                factor_marginals=None if again.factor_marginals is None else again.factor_marginals[:entries],
                factor_bounds=None if again.factor_bounds is None else again.factor_bounds[:entries],
                turns=answer.turns + again.turns,
                state=answer.state,
            )
    return answer


def _error(answer: Answer) -> float:
    return answer.drift + answer.gap if answer.draws is None else answer.draws.drift


def without_conflicts(model: Model, budget: Budget) -> FactorGraph | None:
    """A model with the same scores, whose first factors have this one's scopes; or None if none is huge.

    Zeros take part, since they can force a penalty too. Factors too wide to eliminate keep their conflicts.
    """
    room = min(_MOST_ENTRIES, budget.memory // _BYTES_PER_ENTRY)
    if budget.expired or stays_shared(model) or model._factors.entries > room:
        return None
    tables = model.tables
    sizes = np.abs(tables.values)
    if len(sizes) > room or sizes.max(initial=0, where=sizes < np.inf) <= LARGE:
        return None
    is_huge = np.maximum.reduceat(sizes, tables.starts[:-1]) > LARGE
    states = np.where(model.cardinalities == 1, 0, model.evidence).tolist()
    buckets = _Buckets(model.cardinalities.tolist(), tables.offset)
    for factor in np.flatnonzero(is_huge).tolist():
        scope = tables.scope(factor)
        table = tables.values[tables.starts[factor] : tables.starts[factor + 1]]
        table = table.reshape(model.cardinalities[scope]).transpose(np.argsort(scope))
        scope = np.sort(scope).tolist()
        left = table[(*(slice(None) if states[v] == FREE else states[v] for v in scope), ...)]
        buckets.add(tuple(v for v in scope if states[v] == FREE), _whole(left))
        if budget.expired:
            return None
    added = buckets.eliminate(min(_LARGEST_TABLE, budget.max_entries), room, budget)
    if budget.expired or buckets.best == -math.inf:
        return None
    rewritten = Tables.build(
        tables.cardinalities,
        np.concatenate([tables.arities, [len(scope) for scope, _ in added]]).astype(np.int64),
        np.concatenate([tables.scopes, *(scope for scope, _ in added)]),
        np.concatenate(
            [
                np.where(np.repeat(is_huge, np.diff(tables.starts)), 0.0, tables.values),
                *(each for _, each in added),
            ]
        ),
        buckets.best / _UNIT,
    )
    return FactorGraph._trusted(rewritten)._with(evidence=model.evidence)


def near_zero(model: Model, budget: Budget) -> tuple[Model, float]:
    """A model in the same numbering with nothing huge in its likely scores, and what they lack of the true.

    It is the model itself where nothing is huge, or the limits leave no room to rewrite it.
    """
    same = without_conflicts(model, budget) or model
    if abs(same.offset) <= LARGE or stays_shared(same):
        return same, 0.0
    centred = FactorGraph._trusted(same.tables._replace(offset=0.0))
    return centred._with(evidence=model.evidence), same.offset


def _whole(table: Floats) -> _Table:
    values = [int(value * _UNIT) if value > -math.inf else value for value in table.ravel().tolist()]
    return np.array(values, object).reshape(table.shape)


class _Buckets:
    """Tables of whole numbers with distinct, ascending scopes. `best` holds what has been taken from them."""

    def __init__(self, sizes: list[int], offset: float) -> None:
        self._sizes, self.best = sizes, int(offset * _UNIT)
        self._tables: dict[_Scope, _Table] = {}
        self._scopes: dict[int, set[_Scope]] = {}

    def add(self, scope: _Scope, table: _Table) -> None:
        if not scope:
            self.best += table.item()
            return
        self._tables[scope] = self._tables.get(scope, 0) + table
        for variable in scope:
            self._scopes.setdefault(variable, set()).add(scope)

    def eliminate(self, largest: int, room: int, budget: Budget) -> list[tuple[_Scope, Floats]]:
        """The new factors, each with its top at 0. The variable with the smallest table goes first."""
        waiting, factors = sorted((1, variable) for variable in self._scopes), []
        while waiting and not budget.expired:
            known, variable = heapq.heappop(waiting)
            if not self._scopes[variable] or len(self._scopes[variable]) > largest.bit_length() ** 2:
                continue  # a hub comes up again as its neighbours go
            union = tuple(sorted(set().union(*self._scopes[variable])))
            if (entries := math.prod(self._sizes[v] for v in union)) > known:
                heapq.heappush(waiting, (entries, variable))
            elif entries <= min(largest, room):
                room -= entries
                factors.append((union, self._eliminated(variable, union)))
                for other in union:
                    heapq.heappush(waiting, (1, other))
        for scope, table in self._tables.items():
            self.best += table.max()
            factors.append((scope, _losses(table, np.array(table.max(), object))))
        return factors

    def _eliminated(self, variable: int, union: _Scope) -> Floats:
        inside = list(self._scopes[variable])
        total = summed(((scope, self._tables.pop(scope)) for scope in inside), union, self._sizes, object)
        for scope in inside:
            for other in scope:
                self._scopes[other].remove(scope)
        tops = total.max(axis=union.index(variable), keepdims=True)
        self.add(tuple(v for v in union if v != variable), tops.squeeze(union.index(variable)))
        return _losses(total, tops)


def _losses(table: _Table, tops: _Table) -> Floats:
    losses: Floats = ((table - np.where(tops == -math.inf, 0, tops)) / _UNIT).astype(np.float64).ravel()
    return losses
