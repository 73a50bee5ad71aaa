"""The flat form that both kinds of model share, and the limits on its size."""

from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, frozen, owners_of, starts_of

MAX_VARIABLES = 100_000_000
MAX_STATES = 200_000_000  #: Summed over the variables.
MAX_ENTRIES = 1_000_000_000  #: Summed over the tables.
MAX_SCOPE = 64
MAX_LOG_WEIGHT = 1e100  #: Leaves room to add and square log-weights without overflow.


class Tables(NamedTuple):
    """log-weight(x) = offset + the sum over factors of one entry each.

    Factor f has the variables `scopes[scope_starts[f]:scope_starts[f + 1]]` and the log-weights
    `values[starts[f]:starts[f + 1]]`, its last variable running fastest. All arrays are read-only.
    """

    cardinalities: Integers
    scope_starts: Integers
    scopes: Integers
    starts: Integers
    values: Floats
    offset: float

    @classmethod
    def build(
        cls, cardinalities: Integers, arities: Integers, scopes: Integers, values: Floats, offset: float = 0.0
    ) -> "Tables":
        """Tables over these arrays, which are not copied or checked."""
        scope_starts = starts_of(arities)
        sizes = np.ones(len(arities), np.int64)
        if len(scopes):
            sizes[arities > 0] = np.multiply.reduceat(cardinalities[scopes], scope_starts[:-1][arities > 0])
        return cls(
            frozen(cardinalities),
            frozen(scope_starts),
            frozen(scopes),
            frozen(starts_of(sizes)),
            frozen(values),
            float(offset),
        )

    @property
    def arities(self) -> Integers:
        return np.diff(self.scope_starts)

    @property
    def factor_count(self) -> int:
        return len(self.starts) - 1

    def scope(self, factor: int) -> Integers:
        return self.scopes[self.scope_starts[factor] : self.scope_starts[factor + 1]]

    def split(self, entries: Floats) -> list[Floats]:
        """An array laid out as `values`, as one shaped table for each factor."""
        shapes, scope_starts = self.cardinalities[self.scopes].tolist(), self.scope_starts.tolist()
        starts = self.starts.tolist()
        return [
            entries[starts[f] : starts[f + 1]].reshape(shapes[scope_starts[f] : scope_starts[f + 1]])
            for f in range(self.factor_count)
        ]

    def entries_at(self, states: Integers) -> Integers:
        """For each row of states, where each factor's entry lies in `values`."""
        arities = self.arities
        within = np.zeros((len(states), self.factor_count), np.int64)
        for axis in range(int(arities.max(initial=0))):
            factors = np.flatnonzero(arities > axis)
            variables = self.scopes[self.scope_starts[factors] + axis]
            within[:, factors] = within[:, factors] * self.cardinalities[variables] + states[:, variables]
        return within + self.starts[:-1]

    def incidence(self) -> tuple[Integers, Integers]:
        """The factors of each variable, as (starts, factors)."""
        degrees = np.bincount(self.scopes, minlength=len(self.cardinalities))
        return starts_of(degrees), owners_of(self.scope_starts)[np.argsort(self.scopes, kind="stable")]
