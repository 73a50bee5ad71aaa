"""Mean field on tables. The best q_i for the others is the softmax of its factors' expected log-weights.

An expectation skips states of probability 0, so it is -inf exactly when some assignment that q allows is
forbidden. An update gives such a state probability 0. A finite objective therefore stays finite.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from ..._arrays import Floats, Integers, frozen, owners_of, starts_of
from ...core.budget import Budget
from ...core.jit import kernel, subroutine
from ...models import Tables
from ..schedule import Attempt, Schedule, iterate_one

_ENTRIES_IN_A_SLICE = 1 << 22  # So many entries come between looks at the clock.


class _FitLayout(NamedTuple):
    first_state: Integers
    scope_starts: Integers
    scopes: Integers
    starts: Integers
    values: Floats
    factor_starts: Integers
    factors: Integers


class ProductFit:
    """Fits independent marginals to a simple factor graph."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self.first_state = tables, starts_of(tables.cardinalities)
        self._layout = _FitLayout(
            self.first_state,
            tables.scope_starts,
            tables.scopes,
            tables.starts,
            frozen(tables.values),
            *tables.incidence(),
        )
        sizes = np.diff(tables.starts)
        self._room = int(sizes.max())
        work = np.cumsum(np.bincount(tables.scopes, sizes[owners_of(tables.scope_starts)]))
        cuts = np.flatnonzero(np.diff(work // _ENTRIES_IN_A_SLICE)) + 1
        self._slices = np.split(np.arange(len(work)), cuts)

    def value(self, marginals: Floats) -> float:
        """The expected log-weight plus the entropy."""
        expected = np.empty(self._tables.factor_count)
        _expect_all(self._layout, marginals, np.empty(self._room), expected)
        return float(self._tables.offset + expected.sum() + entr(marginals).sum())

    def ascend(self, marginals: Floats, schedule: Schedule, budget: Budget) -> Attempt:
        """Coordinate ascent in place, from marginals whose value is finite."""
        room, logs = np.empty(self._room), np.empty(len(marginals))

        def sweep(_: float) -> float:
            change = 0.0
            for index, variables in enumerate(self._slices):
                if index and budget.expired:
                    return math.inf
                change = max(change, _update(self._layout, variables, marginals, logs, room))
            return change

        outcome = iterate_one(sweep, schedule, budget)
        return Attempt(self.value(marginals), marginals, outcome, True)


@subroutine
def _expect(layout: _FitLayout, factor: int, kept: int, marginals: Floats, room: Floats) -> Floats:
    """The factor's table averaged over every variable but `kept`, one axis at a time from the last."""
    table, length, inner = (
        layout.values[layout.starts[factor] :],
        layout.starts[factor + 1] - layout.starts[factor],
        1,
    )
    for slot in range(layout.scope_starts[factor + 1] - 1, layout.scope_starts[factor] - 1, -1):
        variable = layout.scopes[slot]
        first = layout.first_state[variable]
        size = layout.first_state[variable + 1] - first
        if variable == kept:
            inner = size
            continue
        length //= size
        for row in range(length // inner):
            for column in range(inner):
                total = 0.0
                for state in range(size):
                    if marginals[first + state] > 0:
                        total += marginals[first + state] * table[(row * size + state) * inner + column]
                room[row * inner + column] = total
        table = room
    return table


@kernel
def _expect_all(layout: _FitLayout, marginals: Floats, room: Floats, expected: Floats) -> None:
    for factor in range(len(expected)):
        expected[factor] = _expect(layout, factor, len(marginals), marginals, room)[0]


@kernel
def _update(layout: _FitLayout, variables: Integers, marginals: Floats, logs: Floats, room: Floats) -> float:
    change = 0.0
    for variable in variables:
        first, last = layout.first_state[variable], layout.first_state[variable + 1]
        for state in range(first, last):
            logs[state] = 0.0
        for index in range(layout.factor_starts[variable], layout.factor_starts[variable + 1]):
            expected = _expect(layout, layout.factors[index], variable, marginals, room)
            for state in range(first, last):
                logs[state] += expected[state - first]
        top, total = -math.inf, 0.0
        for state in range(first, last):
            top = max(top, logs[state])
        for state in range(first, last):
            logs[state] = math.exp(logs[state] - top)
            total += logs[state]
        for state in range(first, last):
            change = max(change, abs(logs[state] / total - marginals[state]))
            marginals[state] = logs[state] / total
    return change
