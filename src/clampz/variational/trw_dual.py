"""The tree-reweighted upper bound, from any messages at all.

Let edge e lie in a share rho_e > 0 of some equally likely forests, and let m be any finite numbers, one for
each state at each end of each edge. Give forest T the tables

    theta_e / rho_e  on its edges,        theta_i + sum_e rho_e m_ei - sum_{e in T} m_ei  on the variables.

Averaged over the forests these are exactly the model's tables. log Z is convex in the tables, so it is at
most the average of the forests' log Z (Wainwright, Jaakkola and Willsky, 2005), and those are summed out
exactly here. A fixed point of reweighted propagation makes the average least.
"""

import math

import numpy as np

from .._arrays import Floats, Integers, positions_of, starts_of, sums_by
from ..core.jit import kernel
from ..graph.forests import Forests
from ..models import Model

_ROUNDING = 8 * np.finfo(np.float64).eps  # The messages cancel to within this share of their sizes.


class Dual:
    """The bound for a simple pairwise model and a set of forests that cover its edges."""

    def __init__(self, model: Model, edges: Integers, forests: Forests, weights: Floats) -> None:
        self._offset, self._forests, self._ends = model.offset, forests, edges.reshape(-1).copy()
        self._first_state = starts_of(model.cardinalities)
        sizes = model.cardinalities[self._ends]
        self._slot_starts, self._table_starts = starts_of(sizes), starts_of(sizes[::2] * sizes[1::2])
        values = model._factors.dense().values  # `model.tables` would stay in memory with the model.
        self._unary = values[: self._first_state[-1]].copy()
        self._tables = values[len(self._unary) :] / np.repeat(weights, np.diff(self._table_starts))
        self._states = positions_of(self._first_state, self._ends)
        self._weights = np.repeat(np.repeat(weights, 2), sizes)

    def upper(self, messages: Floats) -> float:
        """The bound, from messages that lie end to end in the order of the edges' ends.

        The messages cancel only up to rounding. That is added, in case they are far larger than log Z.
        """
        beliefs = self._unary + sums_by(self._states, self._weights * messages, len(self._unary))
        total = _sum_forests(
            *self._forests,
            self._ends,
            self._first_state,
            self._slot_starts,
            self._table_starts,
            self._tables,
            messages,
            beliefs,
        )
        rounding = _ROUNDING * float((self._weights * np.abs(messages)).sum())
        return self._offset + total / (len(self._forests.starts) - 1) + rounding


@kernel
def _sum_forests(
    forest_starts: Integers,
    slots: Integers,
    ends: Integers,
    first_state: Integers,
    slot_starts: Integers,
    table_starts: Integers,
    tables: Floats,
    messages: Floats,
    beliefs: Floats,
) -> float:
    """The sum of the forests' log Z. Each leaf leaves its largest entry behind, so sums stay small."""
    total, logs, is_root = 0.0, np.empty(len(beliefs)), np.empty(len(first_state) - 1)
    for forest in range(len(forest_starts) - 1):
        for state in range(len(logs)):
            logs[state] = beliefs[state]
        for node in range(len(is_root)):
            is_root[node] = 1.0
        for step in range(forest_starts[forest], forest_starts[forest + 1]):
            slot, other = slots[step], slots[step] ^ 1
            leaf, parent = first_state[ends[slot]], first_state[ends[other]]
            size, parent_size = (
                slot_starts[slot + 1] - slot_starts[slot],
                slot_starts[other + 1] - slot_starts[other],
            )
            stride, parent_stride = (1, size) if slot & 1 else (parent_size, 1)
            is_root[ends[slot]], peak = 0.0, -math.inf
            for state in range(size):
                logs[leaf + state] -= messages[slot_starts[slot] + state]
                peak = max(peak, logs[leaf + state])
            total += peak
            for parent_state in range(parent_size):
                row = table_starts[slot >> 1] + parent_state * parent_stride
                top, weight = -math.inf, 0.0
                for state in range(size):
                    top = max(top, logs[leaf + state] - peak + tables[row + state * stride])
                for state in range(size):
                    weight += math.exp(logs[leaf + state] - peak + tables[row + state * stride] - top)
                logs[parent + parent_state] += (
                    top - messages[slot_starts[other] + parent_state] + math.log(weight)
                )
        for node in range(len(is_root)):
            if is_root[node]:
                top, weight = -math.inf, 0.0
                for state in range(first_state[node], first_state[node + 1]):
                    top = max(top, logs[state])
                for state in range(first_state[node], first_state[node + 1]):
                    weight += math.exp(logs[state] - top)
                total += top + math.log(weight)
    return total
