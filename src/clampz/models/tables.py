"""Factors with a table each, in flat arrays, and the limits on their size."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._arrays import Floats, Integers, frozen, owners_of, positions_of, starts_of

if TYPE_CHECKING:
    from .pairs import Pairs

MAX_VARIABLES = 100_000_000  #: A model with more is refused before anything is allocated for it.
MAX_STATES = 200_000_000  #: So is one with more states over all its variables...
MAX_ENTRIES = 1_000_000_000  #: ...or more entries over all its tables.
MAX_SCOPE = 64  #: NumPy allows an array no more axes.
MAX_LOG_WEIGHT = 1e100  #: This leaves room to add and square log-weights without overflow.


class JointFactors(NamedTuple):
    """Factor f is `weights[f]` times factor `kinds[f]` of `tables`, whose scopes give only their shapes."""

    tables: "Tables"
    kinds: Integers
    weights: Floats


class Tables(NamedTuple):
    """log-weight(x) = offset + the sum over factors of one entry each.

    Factor f has the variables `scopes[scope_starts[f]:scope_starts[f + 1]]` and the log-weights
    `values[starts[f]:starts[f + 1]]`, its last variable running fastest. All arrays are read-only.
    `Factors` describes the methods that every kind of factor has.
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

    @property
    def entries(self) -> int:
        return int(self.starts[-1])

    @property
    def stored(self) -> int:
        return self.entries

    @property
    def zeros(self) -> int:
        return int(np.count_nonzero(self.values == -np.inf))

    def tops(self) -> Floats:
        return np.maximum.reduceat(self.values, self.starts[:-1])

    def lows(self) -> Floats:
        return np.minimum.reduceat(np.where(self.values > -np.inf, self.values, np.inf), self.starts[:-1])

    def means(self) -> Floats:
        return np.add.reduceat(self.values, self.starts[:-1]) / np.diff(self.starts)

    def terms(self, states: Integers) -> Floats:
        return self.values[self.entries_at(np.atleast_2d(states))].reshape(
            *states.shape[:-1], self.factor_count
        )

    @property
    def _unary_count(self) -> int:
        leading = np.arange(len(self.cardinalities) + 1)
        count = len(leading) - 1
        is_led = np.array_equal(self.scope_starts[: count + 1], leading)
        return count if is_led and np.array_equal(self.scopes[:count], leading[:-1]) else 0

    def unary_logs(self) -> Floats:
        return self.values[: self.starts[self._unary_count]]

    def joint(self) -> JointFactors:
        count = self._unary_count
        first = self.starts[count]
        rest = self._replace(
            scope_starts=self.scope_starts[count:] - count,
            scopes=self.scopes[count:],
            starts=self.starts[count:] - first,
            values=self.values[first:],
        )
        return JointFactors(rest, np.arange(rest.factor_count), np.ones(rest.factor_count))

    def as_pairs(self) -> "Pairs | None":
        from .pairs import Pairs  # It is built on this module.

        count, size = self._unary_count, int(self.cardinalities.max(initial=0))
        if not count or (self.cardinalities != size).any() or (self.arities[count:] != 2).any():
            return None
        unaries, stack = np.split(self.values, [count * size])
        edges = self.scopes[count:].reshape(-1, 2)
        kinds, weights = np.arange(len(edges)), np.ones(len(edges))
        return Pairs(
            unaries.reshape(count, size), edges, stack.reshape(-1, size, size), kinds, weights, self.offset
        )

    def dense(self) -> "Tables":
        return self

    def part(self, variables: Integers, joint: Integers, renamed: Integers) -> "Tables":
        """These variables with their unary factors and these joint ones, `renamed` and with no offset."""
        factors = np.concatenate([variables, len(self.cardinalities) + joint])
        scopes = renamed[self.scopes[positions_of(self.scope_starts, factors)]]
        values = self.values[positions_of(self.starts, factors)]
        return Tables.build(self.cardinalities[variables], self.arities[factors], scopes, values)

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

    def states_by_axis(self) -> Iterator[tuple[Integers, Integers, Integers]]:
        """For each axis from the last: the entries that have it, its place in `scopes`, and their states."""
        factors = owners_of(self.starts)
        rest, arities = np.arange(len(factors)) - self.starts[factors], self.arities[factors]
        for back in range(1, int(arities.max(initial=0)) + 1):
            live = np.flatnonzero(arities >= back)
            slots = self.scope_starts[factors[live] + 1] - back
            rest[live], states = np.divmod(rest[live], self.cardinalities[self.scopes[slots]])
            yield live, slots, states

    def incidence(self) -> tuple[Integers, Integers]:
        """The factors of each variable, as (starts, factors)."""
        degrees = np.bincount(self.scopes, minlength=len(self.cardinalities))
        return starts_of(degrees), owners_of(self.scope_starts)[np.argsort(self.scopes, kind="stable")]


def strides_of(cardinalities: Integers, scope_starts: Integers, scopes: Integers) -> Integers:
    """For each variable of each scope, how far apart the entries for its states lie in the table."""
    strides, arities = np.ones(len(scopes), np.int64), np.diff(scope_starts)
    for back in range(2, int(arities.max(initial=0)) + 1):
        places = scope_starts[1:][arities >= back] - back
        strides[places] = strides[places + 1] * cardinalities[scopes[places + 1]]
    return strides
