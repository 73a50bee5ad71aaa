"""Running belief propagation on one graph of spins, for many fields and starts.

Everything here is a log of odds: a belief is 2 h plus the incoming messages, and an edge's strength is
2 J. Trees that hang off the graph are summed out first, and filled in last. The core is swept in plain
odds when the model's range proves that they cannot overflow, and in logs otherwise.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Floats, Integers, sums_by
from ..budget import Budget
from ..graph.forests import strip_leaves
from ..models import IsingModel
from .rounds import plan_rounds
from .schedule import Lanes, Outcome, Schedule, iterate
from .spin_kernels import pass_along, sweep_lanes, sweep_logs, sweep_runs

_LARGEST_LOG = 690.0  # of a float, with room for a few sums
_LANES = 32
_FEW_EDGES = 2048  # below this, even a few runs go side by side
_MANY_EDGES = 1 << 17  # above this, each run has all the threads


class Start(NamedTuple):
    """Fields, and a function that gives first messages of shape (edges, 2), or a number for all."""

    fields: Floats
    messages: Callable[[], Floats | float]


class Run(NamedTuple):
    beliefs: Floats
    messages: Floats  #: At [edge, side], the message into `edges[edge, side]`.
    outcome: Outcome
    log_z: float | None = None  #: Exact and without the offset, if the graph is a forest.


class SpinGraph:
    """The edges and couplings of a simple Ising model, laid out for sweeps.

    With `weights`, the propagation is tree-reweighted: couplings are divided by them.
    """

    def __init__(self, model: IsingModel, weights: Floats | None = None) -> None:
        self.count, self.edges, self.weights = len(model.fields), model.edges, weights
        self.strengths = 2 * model.couplings if weights is None else 2 * model.couplings / weights
        self.leaves = strip_leaves(self.count, self.edges)
        if weights is not None and (weights[self.leaves >> 1] < 1).any():
            self.leaves = self.leaves[:0]
        self.is_forest = len(self.leaves) == len(self.edges)
        self.core: Integers | slice = slice(None)
        if len(self.leaves):
            in_core = np.ones(len(self.edges), np.bool_)
            in_core[self.leaves >> 1] = False
            self.core = np.flatnonzero(in_core)
        self.rounds: list[list[slice]] = []
        if len(self.edges) - len(self.leaves) > _MANY_EDGES:
            order, self.rounds = plan_rounds(self.count, self.edges[self.core])
            self.core = order if isinstance(self.core, slice) else self.core[order]
        self.ends = self.edges.astype(np.uint32)[self.core].reshape(-1)
        sizes = np.abs(self.strengths)
        self.reach = self._totals(sizes, sizes) + 2 * sizes.max(initial=0)

    def _totals(self, into_first: Floats, into_second: Floats) -> Floats:
        first, second = self.edges.T
        return sums_by(first, into_first, self.count) + sums_by(second, into_second, self.count)

    def has_one_fixed_point(self) -> bool:
        """True if updates contract: sum_j tanh|J_ij| < 1 at each node (Mooij and Kappen, 2007)."""
        slopes = np.tanh(np.abs(self.strengths) / 2)
        return bool(self._totals(slopes, slopes).max() < 1)

    def propagate(
        self, starts: Sequence[Start], schedule: Schedule, budget: Budget, patience: float = math.inf
    ) -> list[Run]:
        """One run from each start."""
        edges = len(self.ends) // 2
        in_lanes = edges < _FEW_EDGES or (edges <= _MANY_EDGES and len(starts) >= _LANES // 2)

        def run(group: Sequence[Start]) -> list[Run]:
            return self._run(group, in_lanes, schedule, budget, patience)

        width = _LANES if in_lanes else 1
        groups = [starts[first : first + width] for first in range(0, len(starts), width)]
        return [
            each for runs in (map(run, groups) if self.rounds else budget.map(run, groups)) for each in runs
        ]

    def _run(
        self, starts: Sequence[Start], in_lanes: bool, schedule: Schedule, budget: Budget, patience: float
    ) -> list[Run]:
        beliefs = np.array([start.fields for start in starts]) * 2
        in_logs = self.weights is not None or (np.abs(beliefs) + self.reach).max() > _LARGEST_LOG
        messages = np.empty((len(starts), len(self.edges), 2))
        constants = [self._pass_leaves(*lane, inwards=True) for lane in zip(beliefs, messages, strict=True)]
        if self.is_forest:
            roots = np.delete(beliefs, self.edges.reshape(-1)[self.leaves], axis=1) / 2
            values = (np.logaddexp(roots, -roots).sum(axis=1) + constants).tolist()
            outcomes = [Outcome(0, "converged")] * len(starts)
        else:
            values, first = [None] * len(starts), self._first_messages(starts)
            sweep = sweep_logs if in_logs else sweep_lanes if in_lanes else sweep_runs
            beliefs, outcomes = self._sweep_core(sweep, beliefs, first, schedule, budget, patience)
            messages[:, self.core] = first.T.reshape(len(starts), -1, 2)
        for lane in zip(beliefs, messages, strict=True):
            self._pass_leaves(*lane, inwards=False)
        return [Run(*parts) for parts in zip(beliefs, messages, outcomes, values, strict=True)]

    def _pass_leaves(self, beliefs: Floats, messages: Floats, inwards: bool) -> float:
        if not len(self.leaves):
            return 0.0
        ends, flat = self.edges.reshape(-1), messages.reshape(-1)
        slots = self.leaves ^ 1 if inwards else self.leaves[::-1]
        back, sent = np.zeros(len(slots)) if inwards else flat[slots ^ 1], np.empty(len(slots))
        constant = pass_along(ends[slots], ends[slots ^ 1], self.strengths[slots >> 1], back, beliefs, sent)
        flat[slots] = sent
        return constant

    def _first_messages(self, starts: Sequence[Start]) -> Floats:
        """The core's messages at [slot, lane], within the range that an update can reach."""
        messages = np.empty((len(self.ends) // 2, 2, len(starts)))
        for lane, start in enumerate(starts):
            given = start.messages()
            messages[:, :, lane] = given[self.core] if isinstance(given, np.ndarray) else given
        limits = np.abs(self.strengths[self.core])[:, None, None]
        np.minimum(messages, limits, out=messages)
        return np.maximum(messages, -limits, out=messages).reshape(len(self.ends), -1)

    def _beliefs(self, fields: Floats, messages: Floats) -> Floats:
        beliefs = fields.T.copy()
        weights = None if self.weights is None else np.repeat(self.weights[self.core], 2)
        for lane, column in enumerate(messages.T):
            if column.any():
                np.add.at(beliefs[:, lane], self.ends, column if weights is None else column * weights)
        return beliefs

    def _sweep_core(
        self,
        sweep: Any,
        fields: Floats,
        messages: Floats,
        schedule: Schedule,
        budget: Budget,
        patience: float,
    ) -> tuple[Floats, list[Outcome]]:
        """Iterate the messages in place. Returns the beliefs at [lane, node], and how each lane ended."""
        beliefs, strengths = self._beliefs(fields, messages), self.strengths[self.core].copy()
        weights = strengths  # the sweeps in odds do not read them
        if sweep is sweep_logs:
            weights = np.ones(len(strengths)) if self.weights is None else self.weights[self.core].copy()
        else:
            for logs in (beliefs, strengths, messages):
                np.exp(logs, out=logs)
        into, odds = (messages[:, 0], beliefs[:, 0]) if sweep is sweep_runs else (messages, beliefs)

        def sweep_edges(edges: slice, damping: float) -> float:
            slots, lane = slice(2 * edges.start, 2 * edges.stop), Lanes.fresh(1, damping)
            sweep(self.ends[slots], strengths[edges], weights[edges], into[slots], odds, *lane, 1, 0.0)
            return float(lane.residuals[0])

        def advance(lanes: Lanes, count: int) -> None:
            if not self.rounds:
                sweep(self.ends, strengths, weights, into, odds, *lanes, count, schedule.tolerance)
                return
            for _ in range(count):
                lanes.sweeps[0] += 1
                lanes.residuals[0] = max(
                    max(budget.map(lambda edges: sweep_edges(edges, lanes.damping[0]), parts))
                    for parts in self.rounds
                )
                if lanes.residuals[0] <= schedule.tolerance:
                    return

        outcomes = iterate(advance, len(fields), messages.size, schedule, budget, patience)
        if sweep is not sweep_logs:
            for array in (beliefs, messages):
                np.log(array, out=array)
        return beliefs.T.copy(), outcomes
