"""Running belief propagation on one graph of spins, for many fields and starts.

Everything here is a log of odds: a belief is 2 h plus the incoming messages, and an edge's strength is
2 J. Trees that hang off the graph are summed out first, and filled in last. The core is swept in plain
odds when the model's range proves that they cannot overflow, and in logs otherwise.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ..._arrays import Floats, Integers, sums_by
from ...core.budget import Budget
from ...graph.forests import strip_leaves
from ...models import IsingModel
from ..schedule import Lanes, Outcome, Schedule, iterate
from .kernels import lean, pass_along, sweep_lanes, sweep_logs, sweep_runs
from .threads import in_rounds, plan_rounds

_LARGEST_LOG = 690.0  # A float holds exp of this, with room for a few sums.
_LANES = 32  # One thread takes at most so many runs side by side.
_VECTOR = 8  # A register holds so many.
_FEW_EDGES = 2048  # With fewer edges, even a few runs go side by side.
_MANY_EDGES = 1 << 17  # With more edges, each run has all the threads.


class Start(NamedTuple):
    fields: Floats
    #: Gives the first messages, of shape (edges, 2); or log-odds for them to lean to; or None.
    guess: Callable[[], Floats | None] = lambda: None
    keeps_messages: bool = True
    is_optional: bool = False  #: Whether to skip it once time has ended.


class Run(NamedTuple):
    beliefs: Floats
    messages: Floats | None  #: At [edge, side], the message into `edges[edge, side]`.
    outcome: Outcome
    log_z: float | None = None  #: Exact and without the offset, if the graph is a forest.


class SpinGraph:
    """The edges and couplings of a simple Ising model, laid out for sweeps.

    With `weights`, the propagation is tree-reweighted: couplings are divided by them.
    """

    def __init__(self, model: IsingModel, weights: Floats | None = None) -> None:
        self._count, self._edges, self._weights = len(model.fields), model.edges, weights
        self.couplings = model.couplings if weights is None else model.couplings / weights
        self._leaves = strip_leaves(self._count, self._edges)
        if weights is not None and (weights[self._leaves >> 1] < 1).any():
            self._leaves = self._leaves[:0]
        self.is_forest = len(self._leaves) == len(self._edges)
        self._core: Integers | slice = slice(None)
        if len(self._leaves):
            self._core = np.delete(np.arange(len(self._edges)), self._leaves >> 1)
        self._rounds: list[list[slice]] = []
        if len(self._edges) - len(self._leaves) > _MANY_EDGES:
            order, self._rounds = plan_rounds(self._count, self._edges[self._core])
            self._core = order if isinstance(self._core, slice) else self._core[order]
        # Both ends of an edge move as one number, which is far quicker than moving rows.
        self._ends = (
            self._edges.astype(np.uint32, order="C").view(np.uint64)[:, 0][self._core].view(np.uint32)
        )
        sizes = np.abs(self.couplings)
        self._reach = 2 * self._largest_total(sizes) + 4 * sizes.max(initial=0)

    def _largest_total(self, values: Floats) -> float:
        first, second = self._edges.T
        return float((sums_by(first, values, self._count) + sums_by(second, values, self._count)).max())

    def has_one_fixed_point(self) -> bool:
        """True if updates contract: sum_j tanh|J_ij| < 1 at each node (Mooij and Kappen, 2007)."""
        return self._largest_total(np.tanh(np.abs(self.couplings))) < 1

    def propagate(
        self, starts: Sequence[Start], schedule: Schedule, budget: Budget, patience: float = math.inf
    ) -> list[Run | None]:
        """One run from each start that is not skipped."""
        edges = len(self._ends) // 2
        in_lanes = edges < _FEW_EDGES or (edges <= _MANY_EDGES and len(starts) >= _LANES // 2)

        def run(group: Sequence[Start]) -> Sequence[Run | None]:
            if budget.expired and all(start.is_optional for start in group):
                return [None] * len(group)
            return self._run(group, in_lanes, schedule, budget, patience)

        width = min(_LANES, _VECTOR * math.ceil(len(starts) / _VECTOR / budget.threads)) if in_lanes else 1
        groups = [starts[first : first + width] for first in range(0, len(starts), width)]
        return list(chain.from_iterable(map(run, groups) if self._rounds else budget.map(run, groups)))

    def _run(
        self, starts: Sequence[Start], in_lanes: bool, schedule: Schedule, budget: Budget, patience: float
    ) -> list[Run]:
        beliefs = np.array([start.fields for start in starts]) * 2
        in_logs = self._weights is not None or np.abs(beliefs).max() + self._reach > _LARGEST_LOG
        is_kept = len(self._leaves) or any(start.keeps_messages for start in starts)
        messages = np.empty((len(starts), len(self._edges) if is_kept else 0, 2))
        constants = [self._pass_leaves(*lane, inwards=True) for lane in zip(beliefs, messages, strict=True)]
        if self.is_forest:
            roots = np.delete(beliefs, self._edges.reshape(-1)[self._leaves], axis=1) / 2
            values = (np.logaddexp(roots, -roots).sum(axis=1) + constants).tolist()
            outcomes = [Outcome(0, "converged")] * len(starts)
        else:
            values, beliefs = [None] * len(starts), beliefs.T.copy()
            core = self._first_messages(starts, beliefs)
            sweep = sweep_logs if in_logs else sweep_lanes if in_lanes else sweep_runs
            outcomes = self._sweep_core(sweep, beliefs, core, schedule, budget, patience)
            beliefs = beliefs.T.copy()
            if is_kept:
                for side in (0, 1):
                    messages[:, self._core, side] = core[side::2].T
        for lane in zip(beliefs, messages, strict=True):
            self._pass_leaves(*lane, inwards=False)
        kept = [lane if start.keeps_messages else None for lane, start in zip(messages, starts, strict=True)]
        return [Run(*parts) for parts in zip(beliefs, kept, outcomes, values, strict=True)]

    def _pass_leaves(self, beliefs: Floats, messages: Floats, inwards: bool) -> float:
        if not len(self._leaves):
            return 0.0
        ends, flat = self._edges.reshape(-1), messages.reshape(-1)
        slots = self._leaves ^ 1 if inwards else self._leaves[::-1]
        back, sent = np.zeros(len(slots)) if inwards else flat[slots ^ 1], np.empty(len(slots))
        constant = pass_along(
            ends[slots], ends[slots ^ 1], 2 * self.couplings[slots >> 1], back, beliefs, sent
        )
        flat[slots] = sent
        return constant

    def _strengths(self) -> Floats:
        return 2 * self.couplings[self._core]

    def _first_messages(self, starts: Sequence[Start], beliefs: Floats) -> Floats:
        """The core's messages at [slot, lane], within the range of an update, and added to the beliefs."""
        messages, strengths = np.zeros((len(self._ends), len(starts))), self._strengths()
        for lane, start in enumerate(starts):
            if (guess := start.guess()) is None:
                continue
            if guess.ndim == 2:
                limits = np.abs(strengths)[:, None]
                sent = np.minimum(np.maximum(guess[self._core], -limits), limits)
                messages[:, lane] = sent.reshape(-1)
                if self._weights is not None:
                    sent *= self._weights[self._core, None]
                beliefs[:, lane] += np.bincount(self._ends, sent.reshape(-1), self._count)
            elif self._weights is None:
                lean(self._ends, strengths, np.tanh(guess / 2), messages, beliefs, lane)
        return messages

    def _sweep_core(
        self,
        sweep: Any,
        beliefs: Floats,
        messages: Floats,
        schedule: Schedule,
        budget: Budget,
        patience: float,
    ) -> list[Outcome]:
        """Iterate the beliefs and messages in place, and say how each lane ended."""
        weights = strengths = self._strengths()  # the sweeps in odds read no weights
        if sweep is sweep_logs:
            weights = np.ones(len(strengths)) if self._weights is None else self._weights[self._core]
        else:
            for logs in (beliefs, strengths, messages):
                np.exp(logs, out=logs)
        into, odds = (messages[:, 0], beliefs[:, 0]) if sweep is sweep_runs else (messages, beliefs)

        def sweep_edges(edges: slice, lanes: Lanes, count: int) -> None:
            slots = slice(2 * edges.start, 2 * edges.stop)
            arrays = self._ends[slots], strengths[edges], weights[edges], into[slots], odds
            sweep(*arrays, *lanes, count, schedule.tolerance)

        def advance(lanes: Lanes, count: int) -> None:
            if self._rounds:
                in_rounds(sweep_edges, self._rounds, lanes, count, schedule.tolerance, budget)
            else:
                sweep_edges(slice(0, len(strengths)), lanes, count)

        outcomes = iterate(advance, messages.shape[1], messages.size, schedule, budget, patience)
        if sweep is not sweep_logs:
            for array in (beliefs, messages):
                np.log(array, out=array)
        return outcomes


def spin_marginals(log_odds: Floats) -> Floats:
    marginals: Floats = np.multiply.outer(log_odds, [-1.0, 1.0]).reshape(-1)
    return expit(marginals, out=marginals)


def edge_tables(edges: Integers, couplings: Floats, beliefs: Floats, messages: Floats) -> Floats:
    """The beliefs of nodes and then of edges, laid out as an Ising model's `tables.values`."""
    first, second = (beliefs[edges] - messages).T
    agree, differ, strengths = first + second, first - second, 2 * couplings
    logs = np.stack([strengths - agree, -strengths - differ, differ - strengths, strengths + agree], axis=1)
    tables = np.exp((logs - logs.max(axis=1, keepdims=True)) / 2)
    return np.concatenate([spin_marginals(beliefs), (tables / tables.sum(axis=1, keepdims=True)).ravel()])
