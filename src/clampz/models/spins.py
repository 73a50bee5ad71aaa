"""The factors of an Ising model."""

from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, frozen
from .pairs import Pairs
from .tables import JointFactors, Tables

SPINS = frozen(np.array([-1.0, 1.0]))  #: The spin of each state.
_PRODUCTS = frozen(np.outer(SPINS, SPINS)[None])


class Spins(NamedTuple):
    """`Factors` with a field on each variable, and then a coupling on each edge."""

    fields: Floats
    edges: Integers
    couplings: Floats
    offset: float

    @property
    def factor_count(self) -> int:
        return len(self.fields) + len(self.edges)

    @property
    def arities(self) -> Integers:
        return np.repeat([1, 2], [len(self.fields), len(self.edges)])

    @property
    def scopes(self) -> Integers:
        return np.concatenate([np.arange(len(self.fields)), self.edges.ravel()])

    @property
    def entries(self) -> int:
        return 2 * len(self.fields) + 4 * len(self.edges)

    @property
    def stored(self) -> int:
        return self.entries

    @property
    def zeros(self) -> int:
        return 0

    def tops(self) -> Floats:
        weights = np.concatenate([self.fields, self.couplings])
        np.abs(weights, out=weights)
        return weights

    def lows(self) -> Floats:
        return -self.tops()

    def means(self) -> Floats:
        return np.zeros(self.factor_count)

    def terms(self, states: Integers) -> Floats:
        spins = 2.0 * states - 1
        joint = self.couplings * spins.take(self.edges[:, 0], axis=-1) * spins.take(self.edges[:, 1], axis=-1)
        return np.concatenate([self.fields * spins, joint], axis=-1)

    def unary_logs(self) -> Floats:
        return np.outer(self.fields, SPINS).ravel()

    def joint(self) -> JointFactors:
        return self.as_pairs().joint()

    def as_pairs(self) -> Pairs:
        kinds = np.zeros(len(self.edges), np.int64)
        return Pairs(np.outer(self.fields, SPINS), self.edges, _PRODUCTS, kinds, self.couplings, self.offset)

    def dense(self) -> Tables:
        count, values = len(self.fields), np.empty(self.entries)
        np.outer(self.fields, SPINS, out=values[: 2 * count].reshape(-1, 2))
        np.outer(self.couplings, _PRODUCTS, out=values[2 * count :].reshape(-1, 4))
        return Tables.build(np.full(count, 2), self.arities, self.scopes, values, self.offset)

    def part(self, variables: Integers, joint: Integers, renamed: Integers) -> "Spins":
        """As for `Tables`."""
        return Spins(self.fields[variables], renamed[self.edges[joint]], self.couplings[joint], 0.0)
