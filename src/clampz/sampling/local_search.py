"""Simulated annealing on any simple model, one variable at a time.

At temperature T a variable takes the state with the highest score + T * (Gumbel noise), which is a draw
from its conditional distribution; at T = 0 it climbs. An allowed assignment never becomes forbidden.
"""

from collections.abc import Iterator

import numpy as np

from .._arrays import Floats, Integers, starts_of
from ..core.budget import Budget
from ..core.jit import lean_kernel
from ..models import Tables
from ..models.tables import strides_of

_SLICE = 3_000_000  # So many table lookups come between looks at the clock.


class Climber:
    def __init__(self, tables: Tables, seed: int) -> None:
        self._tables, self._generator = tables, np.random.default_rng(seed)
        self._starts, self._factors = tables.incidence()
        strides = strides_of(tables.cardinalities, tables.scope_starts, tables.scopes)
        self._strides = strides[np.argsort(tables.scopes, kind="stable")]
        self._first_state = starts_of(tables.cardinalities)
        self._at_once = max(1, _SLICE // int(tables.cardinalities[tables.scopes].sum()))

    def cool(self, start: Integers, temperatures: Floats, budget: Budget) -> Integers:
        """The states after a sweep at each temperature and a few at 0, or as far as the budget goes."""
        for _ in self.sweeps(states := start.copy(), temperatures):
            if budget.expired:
                break
        return states

    def sweeps(self, states: Integers, temperatures: Floats) -> Iterator[int]:
        """The same in place, a slice at a time. It yields the number of sweeps in each."""
        entries = self._tables.entries_at(states[None])[0]
        links = self._starts, self._factors, self._strides
        temperatures = np.append(temperatures, np.zeros(8))
        for first in range(0, len(temperatures), self._at_once):
            chosen = temperatures[first : first + self._at_once, None]
            noise = chosen * self._generator.gumbel(size=(len(chosen), self._first_state[-1]))
            _climb(self._tables.values, *links, self._first_state, noise, entries, states)
            yield len(chosen)


@lean_kernel
def _climb(
    values: Floats,
    starts: Integers,
    factors: Integers,
    strides: Integers,
    first_state: Integers,
    noise: Floats,
    entries: Integers,
    states: Integers,
) -> None:
    for sweep in range(len(noise)):
        for variable in range(len(states)):
            best, move = -np.inf, 0
            for state in range(first_state[variable + 1] - first_state[variable]):
                score, shift = noise[sweep, first_state[variable] + state], state - states[variable]
                for link in range(starts[variable], starts[variable + 1]):
                    score += values[entries[factors[link]] + shift * strides[link]]
                if score > best:
                    best, move = score, shift
            states[variable] += move
            for link in range(starts[variable], starts[variable + 1]):
                entries[factors[link]] += move * strides[link]
