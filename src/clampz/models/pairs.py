"""The form of a pairwise model whose variables all have k states and whose edges share tables."""

from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers
from ..errors import LimitError
from .tables import JointFactors, Tables

#: Models with more entries than this keep their shared form. For fewer, a table for each edge costs little.
MANY_ENTRIES = 1 << 20
MAX_EXPANSION = 250_000_000  #: Entries, which take 2 GB.


class Pairs(NamedTuple):
    """log-weight(x) = offset + sum_i unaries[i, x_i] + sum_e weights[e] stack[kinds[e], x_i, x_j].

    Edge e joins (i, j) = `edges[e]`. An entry of -inf forbids whatever the weight is. As `Factors`, it has
    one for each variable and then one for each edge.
    """

    unaries: Floats
    edges: Integers
    stack: Floats
    kinds: Integers
    weights: Floats
    offset: float

    @property
    def size(self) -> int:
        """The number of states of each variable."""
        return int(self.unaries.shape[1])

    @property
    def factor_count(self) -> int:
        return len(self.unaries) + len(self.edges)

    @property
    def arities(self) -> Integers:
        return np.repeat([1, 2], [len(self.unaries), len(self.edges)])

    @property
    def scopes(self) -> Integers:
        return np.concatenate([np.arange(len(self.unaries)), self.edges.ravel()])

    @property
    def entries(self) -> int:
        return self.unaries.size + len(self.edges) * self.size**2

    @property
    def stored(self) -> int:
        return self.unaries.size + self.stack.size + 4 * len(self.edges)

    @property
    def diagonals(self) -> int:
        """How many cyclic diagonals rise above their table's least entry; a message sums over each."""
        if self.weights.min(initial=0) < 0:  # the least entries are then the greatest
            return self.size
        rows, columns = np.nonzero((self.stack > self.stack.min(axis=(1, 2), keepdims=True)).any(axis=0))
        return len(np.unique((rows - columns) % self.size))

    @property
    def zeros(self) -> int:
        by_kind = np.count_nonzero(self.stack == -np.inf, axis=(1, 2))
        return int(np.count_nonzero(self.unaries == -np.inf) + by_kind[self.kinds].sum())

    def tops(self) -> Floats:
        return np.concatenate([self.unaries.max(axis=1), self.extremes()[1]])

    def lows(self) -> Floats:
        alone = self.unaries.min(axis=1, where=self.unaries > -np.inf, initial=np.inf)
        return np.concatenate([alone, self.extremes()[0]])

    def means(self) -> Floats:
        joint = weighted(self.weights, self.stack.mean(axis=(1, 2))[self.kinds])
        return np.concatenate([self.unaries.mean(axis=1), joint])

    def terms(self, states: Integers) -> Floats:
        joint = self.edge_scores(states[..., self.edges[:, 0]], states[..., self.edges[:, 1]])
        return np.concatenate([self.unaries[np.arange(len(self.unaries)), states], joint], axis=-1)

    def unary_logs(self) -> Floats:
        return self.unaries.ravel()

    def joint(self) -> JointFactors:
        count = len(self.stack)
        tables = Tables.build(
            np.full(2, self.size), np.full(count, 2), np.tile([0, 1], count), self.stack.ravel()
        )
        return JointFactors(tables, self.kinds, self.weights)

    def as_pairs(self) -> "Pairs":
        return self

    def potts_entries(self) -> tuple[Floats, Floats] | None:
        """Each table's entry on its diagonal and its entry elsewhere, if it has no others."""
        agree, differ, same = self.stack[:, :1, :1], self.stack[:, :1, 1:2], np.eye(self.size, dtype=np.bool_)
        is_potts = np.where(same, self.stack == agree, self.stack == differ).all()
        return (agree.ravel(), differ.ravel()) if is_potts else None

    def extremes(self) -> tuple[Floats, Floats]:
        """The least and the greatest allowed log-weight of each edge, or 0 if it allows none."""
        highs = self.stack.max(axis=(1, 2))
        lows = self.stack.min(axis=(1, 2), where=self.stack > -np.inf, initial=np.inf)
        first, second = (
            self.weights * np.where(highs > -np.inf, each, 0.0)[self.kinds] for each in (lows, highs)
        )
        return np.minimum(first, second), np.maximum(first, second)

    def edge_scores(self, first: Integers, second: Integers) -> Floats:
        """Each edge's log-weight with its ends in these states, which run over edges on the last axis."""
        return weighted(self.weights, self.stack[self.kinds, first, second])

    def dense(self) -> Tables:
        if self.entries > max(MAX_EXPANSION, self.stored):
            raise LimitError(
                f"this needs a table for each edge, which is {self.entries:,} entries in all; the limit is "
                f"{MAX_EXPANSION:,}. solve, most_probable, bethe, mean_field, trw and .npz files do without"
            )
        values = np.empty(self.entries)
        values[: self.unaries.size] = self.unaries.ravel()
        joint = values[self.unaries.size :].reshape(-1, self.size, self.size)
        np.take(self.stack, self.kinds, axis=0, out=joint, mode="clip")  # the default mode would buffer
        np.multiply(joint, self.weights[:, None, None], out=joint, where=joint > -np.inf)
        sizes = np.full(len(self.unaries), self.size)
        return Tables.build(sizes, self.arities, self.scopes, values, self.offset)

    def part(self, variables: Integers, joint: Integers, renamed: Integers) -> "Pairs":
        """As for `Tables`."""
        used, kinds = np.unique(self.kinds[joint], return_inverse=True)
        edges = renamed[self.edges[joint]]
        return Pairs(self.unaries[variables], edges, self.stack[used], kinds, self.weights[joint], 0.0)


def weighted(weights: Floats | float, values: Floats) -> Floats:
    """The product, except that -inf stays -inf."""
    products: Floats = np.multiply(values, weights, out=values.copy(), where=values > -np.inf)
    return products
