"""Huge weights in conflict, where every assignment pays a penalty that rounds away the small weights.

Max-sum elimination of the huge factors, in whole numbers, rewrites their sum as its greatest value plus one
table for each variable: what its state loses against its best, given the variables that are eliminated later.
No score changes. But the likely assignments now meet only small entries, so floating point serves again.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._arrays import Floats
from ..core.answer import Answer
from ..core.budget import Budget
from ..errors import Error
from ..models import FactorGraph, Model, Tables
from ..models.base import FREE
from .buckets import Buckets, Scope, Table, without
from .rounding import LARGE
from .shared import stays_shared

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
    buckets = Buckets(model.cardinalities, object)
    for factor in np.flatnonzero(is_huge).tolist():
        scope = tables.scope(factor)
        table = tables.values[tables.starts[factor] : tables.starts[factor + 1]]
        table = table.reshape(model.cardinalities[scope]).transpose(np.argsort(scope))
        scope = np.sort(scope).tolist()
        left = table[(*(slice(None) if states[v] == FREE else states[v] for v in scope), ...)]
        buckets.add(tuple(v for v in scope if states[v] == FREE), _whole(left))
        if budget.expired:
            return None
    best, added = _eliminated(buckets, room, budget)
    if budget.expired or best == -math.inf:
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
        (best + int(tables.offset * _UNIT)) / _UNIT,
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


def _whole(table: Floats) -> Table:
    """Python's integers, and -inf."""
    values = [int(value * _UNIT) if value > -math.inf else value for value in table.ravel().tolist()]
    return np.array(values, object).reshape(table.shape)


def _eliminated(buckets: Buckets, room: int, budget: Budget) -> tuple[float, list[tuple[Scope, Floats]]]:
    """What is taken from the tables, and the new factors, each with its top at 0."""
    largest, factors = min(_LARGEST_TABLE, budget.max_entries), []
    for variable, whole in buckets.smallest_first(largest, largest.bit_length() ** 2):
        if budget.expired:
            break
        if (entries := buckets.entries(whole)) <= room:
            room, (rest, axis) = room - entries, without(variable, whole)
            total = buckets.take_sum(buckets.scopes[variable], whole)
            tops = total.max(axis=axis, keepdims=True)
            buckets.add(rest, tops.squeeze(axis))
            factors.append((whole, _losses(total, tops)))
    left = buckets.tables.items()
    factors += [(scope, _losses(table, np.array(table.max(), object))) for scope, table in left if scope]
    return sum(table.max() for _, table in left), factors


def _losses(table: Table, tops: Table) -> Floats:
    losses: Floats = ((table - np.where(tops == -math.inf, 0, tops)) / _UNIT).astype(np.float64).ravel()
    return losses
