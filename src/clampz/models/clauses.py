"""The factors of a formula. The literal `2 * variable + state` says that the variable has that state."""

from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, owners_of, starts_of
from ..errors import LimitError
from .pairs import Pairs
from .tables import JointFactors, Tables

_MAX_ENTRIES = 200_000_000  # A small file must not make us allocate more than this for its clauses' tables.
_MOST_BITS = 900  # A longer clause counts as this long, so that sizes stay within the range of a float.


class Clauses(NamedTuple):
    """`Factors` with a weight on each literal, and then one for each clause, which forbids its failing."""

    log_weights: Floats
    starts: Integers  #: Where each clause's literals begin.
    literals: Integers
    offset: float

    @property
    def factor_count(self) -> int:
        return len(self.log_weights) // 2 + self.clause_count

    @property
    def clause_count(self) -> int:
        return len(self.starts) - 1

    @property
    def arities(self) -> Integers:
        return np.concatenate([np.ones(len(self.log_weights) // 2, np.int64), np.diff(self.starts)])

    @property
    def scopes(self) -> Integers:
        return np.concatenate([np.arange(len(self.log_weights) // 2), self.literals // 2])

    @property
    def entries(self) -> int:
        return int(np.exp2(np.minimum(self.arities, _MOST_BITS)).sum())

    @property
    def stored(self) -> int:
        return len(self.log_weights) + len(self.starts) + len(self.literals)

    @property
    def zeros(self) -> int:
        return int(np.count_nonzero(self.log_weights == -np.inf)) + self.clause_count

    def tops(self) -> Floats:
        return np.pad(self.log_weights.reshape(-1, 2).max(axis=1), (0, self.clause_count))

    def lows(self) -> Floats:
        rows = self.log_weights.reshape(-1, 2)
        return np.pad(rows.min(axis=1, where=rows > -np.inf, initial=np.inf), (0, self.clause_count))

    def means(self) -> Floats:
        return np.append(self.log_weights.reshape(-1, 2).mean(axis=1), np.full(self.clause_count, -np.inf))

    def terms(self, states: Integers) -> Floats:
        holds = states[..., self.literals // 2] == self.literals % 2
        before = np.insert(np.cumsum(holds, axis=-1), 0, 0, axis=-1)[..., self.starts]
        alone = self.log_weights[2 * np.arange(states.shape[-1]) + states]
        return np.concatenate([alone, np.where(np.diff(before) > 0, 0.0, -np.inf)], axis=-1)

    def unary_logs(self) -> Floats:
        return self.log_weights

    def joint(self) -> JointFactors:
        return self.dense().joint()

    def as_pairs(self) -> Pairs | None:
        return self.dense().as_pairs() if (np.diff(self.starts) == 2).all() else None

    def dense(self) -> Tables:
        if self.entries > _MAX_ENTRIES:
            raise LimitError(
                f"this needs a table for each clause, which is {self.entries:.3g} entries in all; the "
                f"limit is {_MAX_ENTRIES:,}. log Z, marginals of variables and .cnf or .npz files do without"
            )
        sizes, first = np.diff(self.starts), len(self.log_weights)
        owners, starts = owners_of(self.starts), first + starts_of(1 << sizes)
        strides = 1 << (self.starts[1:][owners] - 1 - np.arange(len(owners)))
        failing = np.bincount(owners, (1 - self.literals % 2) * strides, len(sizes)).astype(np.int64)
        values = np.zeros(starts[-1])
        values[:first], values[starts[:-1] + failing] = self.log_weights, -np.inf
        return Tables.build(np.full(first // 2, 2), self.arities, self.scopes, values, self.offset)
