"""Sequential tree-reweighted maxima (TRW-S; Kolmogorov, 2006) on a model whose edges share tables.

Messages move log-weight between an edge and its ends without changing any assignment's score. After a sweep,
no edge and no variable has an entry above 0, and the amounts taken out to make that so add up to the bound.
That holds whatever the messages were before, so they may move on by a share of their last change.

Each visit of the sweep back can only lower that bound. So an assignment in which a variable's belief, at its
visit, is d below its top scores at least d below the bound, and states for which d exceeds the gap can go.
"""

import math
import sys
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from .._arrays import Flags, Floats
from ..core.budget import Budget
from ..core.engine import BOUNDS, Goal, Offer, Step
from ..core.finding import Finding
from ..core.jit import lean_kernel
from ..simplify.problem import OnSharedTables
from ..variational.shared.graph import SharedGraph, sweep_costs
from ..variational.shared.kernels import choose_states, send_maxima
from .maximiser import Maximiser

_DECODING_GROWTH = 1.15  # The next assignment is read off when the rounds so far have grown by this factor.
_STALLED = 0.003  # The messages have stalled when they gain less than this share of the gap...
_ROUNDS = 4  # ...in so many rounds.
_NARROWER = 0.8  # They rule states out again once the gap has fallen to this share.
_SPARE = 2  # Until then they go on for so many times their rounds.
_MOST_ROUNDS = 1000  # With no allowed assignment in sight, there is no gap to judge them by.
_PROMISE = 1.0  # Nothing else bounds a large image.
_ROOMY = 0.8  # Momentum needs a second set of messages, and gets it if all fits this share of the memory.


class SharedMessages(OnSharedTables, Maximiser):
    name = "trws"
    _due, _run, _last, _stalled_gap = 2.0, 0, -math.inf, math.inf
    _ruled_at = 0  # the rounds when they last ruled states out
    _has_stalled = False  # since the messages began
    _messages: Floats | None = None
    _previous: Floats | None = None  # the messages a round ago, where there is room for them

    @cached_property
    def _graph(self) -> SharedGraph:
        return SharedGraph(self.model._pairs)

    @cached_property
    def _uppers(self) -> list[float]:
        return [math.inf] * _ROUNDS

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """Stalled messages go on in spare time. They would be released otherwise, and are dear to make."""
        is_wanted = self.ledger.gap <= _NARROWER * self._stalled_gap
        if not is_wanted and len(self._uppers) > _SPARE * self._ruled_at:
            return
        pairs = self.model._pairs
        sweep, setup, memory = sweep_costs(pairs, with_messages=False)
        size = 8 * len(pairs.edges) * pairs.size
        memory = memory / 2 + size * (2 if memory / 2 + 2 * size <= _ROOMY * budget.memory else 1)
        seconds = (sweep + setup * (self._messages is None)) / 2
        offer = Offer(BOUNDS, seconds, memory, budget.threads, _PROMISE, detail=memory > 2 * size)
        yield offer if is_wanted else offer._replace(goals=(Goal.EXACT,), threads=1, promise=0.0, prior=0.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        """One round, forwards and back."""
        graph, uppers = self._graph, self._uppers
        if self._messages is None:
            self._messages, self.bytes_held = np.zeros((len(graph.pairs.edges), graph.size)), offer.memory
            self._previous = np.zeros_like(self._messages) if offer.detail else None
            uppers[-_ROUNDS:], self._has_stalled = [math.inf] * _ROUNDS, False
        if self._previous is not None:
            _extrapolate(self._messages.ravel(), self._previous.ravel(), self._run / (self._run + 3))
        for forward in (True, False):
            if (upper := self._sweep(forward, budget)) == math.inf:
                return
            yield Finding(upper=upper, iterations=1)
        self._run, self._last = self._run + 1 if upper < self._last else 0, upper
        uppers.append(min(upper, uppers[-1]))
        has_stalled = uppers[-1 - _ROUNDS] - uppers[-1] < _STALLED * self.ledger.gap < math.inf
        self._has_stalled |= has_stalled or len(uppers) > _MOST_ROUNDS
        is_ruling = self._has_stalled and self.ledger.gap <= _NARROWER * self._stalled_gap
        if len(uppers) - _ROUNDS >= self._due or is_ruling or graph.is_forest:
            self._due, states = (
                max(self._due * _DECODING_GROWTH, self._due + 2),
                np.zeros(len(graph.degrees), np.int64),
            )
            for is_polishing in (False, True):
                graph.sweep(
                    partial(choose_states, graph.links, self._messages, states, is_polishing), True, budget
                )
            yield self.found(states)
        if is_ruling:
            yield Finding(candidates=self._candidates(budget))
            self._stalled_gap, self._ruled_at = min(self.ledger.gap, sys.float_info.max), len(uppers)

    def release(self) -> None:
        super().release()
        self._messages = self._previous = None

    def _sweep(self, forward: bool, budget: Budget) -> float:
        graph = self._graph
        assert self._messages is not None
        upper = graph.sweep(
            partial(send_maxima, graph.links, graph.shares, self._messages, forward), forward, budget
        )
        return math.inf if upper is None else upper + graph.allowance

    def _candidates(self, budget: Budget) -> Flags | None:
        from scipy.sparse import csr_array  # SciPy is slow to import

        graph, links = self._graph, self._graph.links
        assert self._messages is not None
        beliefs, uppers = links.unaries.copy(), []
        for forward in (True, False):
            uppers.append(self._sweep(forward, budget))
            shape = len(beliefs), len(self._messages)
            beliefs += (
                csr_array((1.0 * (links.is_later != forward), links.edges, links.starts), shape)
                @ self._messages
            )
        if max(uppers) == math.inf:
            return None
        least = beliefs.max(axis=1, keepdims=True) - (uppers[0] + graph.allowance - self.ledger.score)
        flags: Flags = (beliefs >= least).ravel()
        return flags


@lean_kernel
def _extrapolate(messages: Floats, previous: Floats, momentum: float) -> None:
    for place in range(len(messages)):
        message = messages[place]
        messages[place], previous[place] = message + momentum * (message - previous[place]), message
