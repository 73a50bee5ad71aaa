"""Choosing the size of each bucket, so that a round takes a given time.

Sizes come in *rungs* of whole variables, and one more variable can multiply the cost by its number of states.
Between two rungs, the buckets that lost most in the last round take the higher and the rest the lower. So
the gap falls smoothly with the time and the memory.
"""

import math

import numpy as np

from .._arrays import Floats, Integers, sums_by
from ..core.budget import Budget
from ..elimination.bounded.passes import Cost, Passes
from ..elimination.bounded.scheme import Kind
from ..elimination.program import NONE
from ..graph.adjacency import Adjacency
from ..simplify.problem import Problem

_FIRST_BITS = 7.0  # Smaller tables cost hardly less, since starting a step takes most of the time.
_FIRST_VARIABLES = 3  # With fewer in a bucket, a lattice's bounds are little better than those of a tree.
_FEWEST_VARIABLES = 2  # A table has room for at least so many typical variables.
_MOST_BITS = 26.0  # One step on a larger table would keep Ctrl-C waiting.
_SMOOTHINGS = 8  # A bucket gains from its size only if its neighbours' grow too.


class Widths:
    """What the last round on one problem cost and lost at each variable."""

    def __init__(self, problem: Problem, kind: Kind, budget: Budget, is_plain: bool = False) -> None:
        sizes = problem.model.cardinalities
        variable = float(np.log2(sizes).mean() if kind is not Kind.PEEL else np.log2(np.median(sizes)))
        #: Peeling spins gains most from an odd number of them, which splits evenly about the one removed.
        self._rung, self._odd = (2.0, 1.0) if kind is Kind.PEEL and sizes.max() == 2 else (variable, 0.0)
        self.most = min(_MOST_BITS, math.log2(budget.max_entries))
        self.fewest = min(self.most, self._above(_FEWEST_VARIABLES * variable))
        #: The size of a first round, which lies between `fewest` and `most`.
        self.first = min(self.most, self._above(max(_FIRST_BITS, _FIRST_VARIABLES * variable)))
        # These two are as if every bucket had 0 bits.
        self._cost, self._table_bytes = Cost.on_a_grid(round(problem.traits.grid_count), is_plain), 0.0
        self._loads: Floats | None = None  # each bucket's share of the work, at equal sizes
        self._slacks = np.zeros(0)
        self.sizes = np.zeros(0)  #: The bits of each bucket in the last round.
        self.bits = 0.0  #: Of the last round, as the one size that would have cost as much.

    def _above(self, bits: float) -> float:
        return self._odd + self._rung * math.ceil((bits - self._odd) / self._rung - 1e-9)

    def seconds(self, bits: float) -> float:
        """The nominal cost of one forward pass."""
        return self._cost.seconds(bits)

    def table_bytes(self, bits: float) -> float:
        return self._table_bytes * math.exp2(bits)

    def bits_within(self, seconds: float, memory: float) -> float:
        """The one size for all buckets at which a pass fits these limits, or else the least."""
        low, high = self.fewest, self.most
        if self._table_bytes:
            high = max(low, min(high, math.log2(max(memory, 1.0) / self._table_bytes)))
        if self.seconds(high) <= seconds:
            return high
        while high - low > 0.01:
            middle = (low + high) / 2
            low, high = (middle, high) if self.seconds(middle) <= seconds else (low, middle)
        return low

    def spread(self, bits: float, graph: Adjacency) -> float | Floats:
        """A rung for each variable, such that they cost what this one size would."""
        high = min(self._above(bits - 0.02), self.most)
        low = self._above(bits - 0.02) - self._rung
        if high - bits < 0.02 or low < self.fewest:
            return high
        if self._loads is None:
            return low
        slacks, degrees = self._slacks, np.diff(graph.starts)
        for _ in range(_SMOOTHINGS):
            around = np.add.reduceat(np.append(slacks[graph.neighbours], 0.0), graph.starts[:-1])
            slacks = slacks + around * (degrees > 0) / np.maximum(degrees, 1)
        ranked = np.argsort(-slacks if slacks.any() else -self._loads)
        share = (self.seconds(bits) - self.seconds(low)) / (self.seconds(high) - self.seconds(low))
        spread = np.full(len(ranked), low)
        spread[ranked[: np.searchsorted(np.cumsum(self._loads[ranked]), share)]] = high
        return spread

    def narrowed(self, variables: Integers, seconds: float, graph: Adjacency) -> tuple[Floats, float]:
        """The sizes with these variables' buckets shrunk to about so many seconds, and the cost of those."""
        assert self._loads is not None
        share = float(self._loads[variables].sum())
        bits = self.bits_within(seconds / max(share, 1e-9), math.inf)
        sizes = self.sizes.copy()
        sizes[variables] = np.minimum(sizes, self.spread(bits, graph))[variables]
        return sizes, share * self.seconds(bits)

    def learn_cost(self, passes: Passes, spread: float | Floats) -> None:
        """From a program that has been planned."""
        program, is_bucket = passes.program, passes.program.shifts == NONE
        buckets = program.variables[is_bucket][np.cumsum(is_bucket) - is_bucket]
        work = sums_by(buckets, program.work, len(program.cardinalities))
        loads = work / np.exp2(spread)
        self.bits, self._loads = math.log2(work.sum() / loads.sum()), loads / loads.sum()
        cost, self.sizes = passes.cost, np.zeros(len(loads)) + spread
        self._cost = Cost(
            cost.steps, cost.rows / math.exp2(self.bits / 2), cost.entries / math.exp2(self.bits)
        )
        self._table_bytes = max(passes.table_bytes, 8 * program.sizes.max()) / math.exp2(self.bits)
        if not len(self._slacks):
            self._slacks = np.zeros(len(loads))

    def learn_slacks(self, passes: Passes) -> None:
        """From its last bound."""
        self._slacks = passes.slack_by_variable()
