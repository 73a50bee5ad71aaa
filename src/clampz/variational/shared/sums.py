"""Belief propagation, tree-reweighting and mean field, one variable at a time along an order and back.

Visiting variable i gives it the belief p = exp(unaries + messages received) / Z_i. Each edge to a variable j
that is yet to be visited then sends it

    m_ij(b) = rho log sum_a p(a) exp((table(a, b) - m_ji(a)) / rho),

less a constant. A sweep's *total* is the sum of every log Z_i and of those constants.

- With rho = 1 this is belief propagation, and at a fixed point the total is the Bethe value.
- If the rho of each variable's remaining edges add up to at most 1, the total is at least log Z, whatever the
  messages were: by Hoelder's inequality, summing out i gives at most Z_i times the product of the exp(m_ij).
  The fixed points are those of tree-reweighting on chains that follow the order (Kolmogorov, 2006).
- On a forest, swept from the leaves, both are the same and the inequality is an equality.
"""

import math
from functools import cached_property, partial

import numpy as np

from ..._arrays import Floats, softmax_rows
from ...core.answer import Answer
from ...core.budget import Budget
from ...models import PairwiseModel
from ...models.pairs import Pairs
from ..schedule import Attempt, Outcome, Schedule, iterate_one
from ..sweeps import Sweeps
from . import kernels
from .graph import SharedGraph, sweep_costs

_TOLERANCE = 1e-10  # A forest's total is not called exact if it may round by more than this share.
_LEAST_MARGINAL = 1e-30  # A start gives each state this much, so that none is ruled out for good.
_EDGES_AT_ONCE = 1 << 14  # Checking the zeros of so many edges at a time takes little memory.


class Messages:
    """The state of reweighted propagation on one graph."""

    def __init__(self, graph: SharedGraph, *, is_bounding: bool) -> None:
        links, self._graph = graph.links, graph
        self._appearances = np.ones(len(links.edges))
        if is_bounding and not graph.is_forest:
            self._appearances = np.minimum(graph.shares[graph.owners], graph.shares[links.neighbours])
        deepest = np.bincount(graph.owners, links.floors, 1).min()
        # Plain weights need no exp or log for a message. A bound needs powers of them, so it keeps logs.
        self._is_plain = not is_bounding and not graph.is_forest and deepest > -kernels.PLAIN_RANGE
        self._values = np.full((len(links.edges), graph.size), float(self._is_plain))
        self.marginals, totals = softmax_rows(links.unaries)
        #: The last total, and the least so far. The first is the bound of `simplify.trivial_bounds`.
        self.total = self.least = graph.constant + float(totals.sum())

    def lean(self, preferences: Floats) -> None:
        """Start from messages that add up to these log-weights at each variable."""
        shares = preferences - preferences.max(axis=1, keepdims=True)
        shares /= np.maximum(self._graph.degrees, 1)[:, None]
        np.take(shares, self._graph.owners, axis=0, out=self._values, mode="clip")
        np.maximum(self._values, self._graph.links.floors[:, None], out=self._values)  # no message is lower
        if self._is_plain:
            np.exp(self._values, out=self._values)

    def resume(self, marginals: Floats | None) -> None:
        """Start from messages that give about these marginals, if there are any."""
        if marginals is None:
            return
        links = self._graph.links
        unaries = np.where(links.unaries > -np.inf, links.unaries, links.unaries.max(axis=1, keepdims=True))
        self.lean(np.log(np.maximum(marginals.reshape(unaries.shape), _LEAST_MARGINAL)) - unaries)

    def sweep(self, budget: Budget, damping: float = 0.0) -> float:
        """There and back. Returns the largest change of a message."""
        graph, changes = self._graph, np.zeros(len(self.marginals))
        send = partial(kernels.send_weights, graph.links)
        if not self._is_plain:
            send = partial(kernels.send_sums, graph.links, self._appearances)
        arguments = self._values, self.marginals, changes, float(damping)
        for forward in (True, False):
            total = graph.sweep(partial(send, *arguments, forward), forward, budget)
            if total is None:
                return math.inf
            if forward or not graph.is_forest:
                self.total, self.least = total, min(self.least, total)
        return float(changes.max())

    def converge(self, schedule: Schedule, budget: Budget) -> Outcome:
        return iterate_one(lambda damping: self.sweep(budget, damping), schedule, budget)


class SharedSweeps(Sweeps[PairwiseModel]):
    is_threaded = True

    @classmethod
    def costs(cls, model: PairwiseModel, keeps_messages: bool) -> tuple[float, ...]:
        return sweep_costs(model._pairs, keeps_messages)

    @cached_property
    def _graph(self) -> SharedGraph:
        return SharedGraph(self.model._pairs)

    def _on_forest(self, graph: SharedGraph, method: str, budget: Budget) -> Answer | None:
        """The exact answer, if the graph is a forest and one sweep gives it."""
        if not graph.is_forest or graph.has_penalties:
            return None
        messages = Messages(graph, is_bounding=False)
        if messages.sweep(budget) == math.inf or graph.allowance > _TOLERANCE * max(1.0, abs(messages.total)):
            return None
        return Answer.exactly(messages.total, method=method, marginals=messages.marginals.ravel())

    def bethe(self, schedule: Schedule, restarts: int, budget: Budget) -> Answer:
        if exact := self._on_forest(graph := SharedGraph(self.model._pairs), "bethe", budget):
            return exact
        messages = Messages(graph, is_bounding=False)

        def run(preferences: Floats | None) -> Attempt:
            if preferences is None:
                messages.resume(self.branch.starting_marginals())
            else:
                messages.lean(preferences.reshape(-1, graph.size))
            outcome = messages.converge(schedule, budget)
            return Attempt(messages.total, messages.marginals.flatten(), outcome)

        best = self.highest_fixed_point(run, restarts, budget)
        return Answer(log_z=best.value, method="bethe", marginals=best.point, **best.outcome.fields())

    def trw(self, schedule: Schedule, budget: Budget) -> Answer:
        if exact := self._on_forest(graph := SharedGraph(self.model._pairs), "trw", budget):
            return exact
        messages = Messages(graph, is_bounding=True)
        messages.resume(self.branch.starting_marginals())
        fields = messages.converge(schedule, budget).fields()
        upper, marginals = messages.least + graph.allowance, messages.marginals.ravel()
        return Answer(
            log_z=upper, upper=upper, method="trw", estimated_by="bounds", marginals=marginals, **fields
        )

    def first_marginals(self) -> Floats:
        if self.branch.starting_marginals() is None:
            return softmax_rows(self.model.unaries)[0].ravel()
        return super().first_marginals()

    def ascend(self, marginals: Floats, schedule: Schedule, budget: Budget) -> Attempt:
        """If no sweep ends, the marginals become one assignment's."""
        graph = self._graph
        rows = marginals.reshape(-1, graph.size)
        changes, totals = np.zeros(len(rows)), []

        def sweep(_: float) -> float:
            total = graph.sweep(partial(kernels.fit_marginals, graph.links, rows, changes), True, budget)
            totals.append(total)
            return math.inf if total is None else float(changes.max())

        outcome = iterate_one(sweep, schedule, budget)
        # The zeros are checked against the marginals as they now stand, so the last sweep must have ended.
        ended = [total for total in totals[-1 if graph.has_penalties else 0 :] if total is not None]
        if not ended:
            states = np.where(graph.links.unaries > -np.inf, rows, -1.0).argmax(axis=1)
            rows[:] = states[:, None] == np.arange(graph.size)
            ended = [graph.pairs.offset + float(graph.pairs.terms(states).sum())]
        is_bound = not graph.has_penalties or _avoids_zeros(graph.pairs, rows)
        return Attempt(ended[-1] - graph.allowance, rows.ravel(), outcome, is_bound)


def _avoids_zeros(pairs: Pairs, marginals: Floats) -> bool:
    """Whether no forbidden pair of states has any probability, so that the penalties played no part."""
    possible = marginals > 0
    order = np.argsort(pairs.kinds, kind="stable")
    kinds, firsts = np.unique(pairs.kinds[order], return_index=True)
    for table, members in zip(pairs.stack[kinds], np.split(order, firsts[1:]), strict=True):
        forbidden = (table == -np.inf).astype(np.float32)
        for first in range(0, len(members) if forbidden.any() else 0, _EDGES_AT_ONCE):
            ends = pairs.edges[members[first : first + _EDGES_AT_ONCE]]
            if (possible[ends[:, 0]] @ forbidden)[possible[ends[:, 1]]].any():
                return False
    return True
