"""Expansion moves (Boykov, Veksler and Zabih, 2001): each variable keeps its state or takes one common state.

The choice is an Ising model, which is attractive when the costs are a metric, as Potts and truncated linear
costs are. A minimum cut then finds the best of all such moves. Any other edge has its two mixed entries
lowered until it attracts, which can only understate a move's gain.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays import Floats, Integers, frozen
from ..core.budget import Budget
from ..core.engine import Goal, Offer, Step
from ..core.jit import inlined, lean_kernel
from ..models.pairs import Pairs
from .flow import Network
from .maximiser import Maximiser

_SECONDS_PER_EDGE = 1e-7  # A move takes this long for each factor...
_BYTES_PER_EDGE = 150  # ...and so many bytes.
_SMOOTH_PROMISE = 1.0  # The moves suit edges that favour equal states, as an image's do.
_OTHER_PROMISE = 0.15
_PENALTY = 4.0  # This many times the gap stands in for -inf.


class Expansion(Maximiser):
    """Goes through the states until none of them gives a gain."""

    name = "expansion"
    _state = _failures = 0
    _score = -math.inf  # of the assignment on which those moves failed

    @cached_property
    def _pairs(self) -> Pairs | None:
        model = self.problem.model
        if model.cardinalities.max() < 3 or (pairs := model._factors.as_pairs()) is None:
            return None
        arrays: list[Any] = [frozen(np.ascontiguousarray(each).view()) for each in pairs[:5]]
        return Pairs._make([*arrays, 0.0])  # of one type, so that the kernel is compiled once

    @cached_property
    def _is_smooth(self) -> bool:
        pairs = self._pairs
        assert pairs is not None
        is_top = pairs.stack.diagonal(axis1=1, axis2=2) == pairs.stack.max(axis=2)
        return bool(is_top.all() and (pairs.weights >= 0).all())

    @cached_property
    def _network(self) -> Network:
        pairs = self._pairs
        assert pairs is not None
        return Network(len(pairs.unaries), pairs.edges)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.ledger.assignment is None or (pairs := self._pairs) is None:
            return
        if self._score < self.ledger.score or self._failures < pairs.size:
            size, promise = pairs.factor_count, _SMOOTH_PROMISE if self._is_smooth else _OTHER_PROMISE
            yield Offer(
                (Goal.LOWER,),
                _SECONDS_PER_EDGE * size,
                _BYTES_PER_EDGE * size,
                promise=promise,
                improves_best=True,
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        """One move."""
        pairs, ledger, states = self._pairs, self.ledger, self.ledger.assignment
        assert pairs is not None
        assert states is not None
        fields, couplings = np.empty(len(pairs.unaries)), np.empty(len(pairs.edges))
        _pose(pairs, states, self._state, _PENALTY * ledger.gap, fields, couplings)
        if self._network.saturate(fields, couplings, budget):
            is_moved = (self._network.sides > 0) & (states != self._state)
            finding = self.found(np.where(is_moved, self._state, states) if is_moved.any() else None)
            self._failures = 1 if max(finding.score, ledger.score) > self._score else self._failures + 1
            self._state, self._score = (self._state + 1) % pairs.size, max(finding.score, ledger.score)
            yield finding


@inlined
def _loss(weight: float, entry: float, now: float, penalty: float) -> float:
    return max(weight * entry - now, -penalty) if entry > -math.inf else -penalty


@lean_kernel
def _pose(
    pairs: Pairs, states: Integers, state: int, penalty: float, fields: Floats, couplings: Floats
) -> None:
    """Four times the Ising model of the move, in which spin 1 takes `state`."""
    for variable in range(len(states)):
        now = pairs.unaries[variable, states[variable]]
        fields[variable] = 2 * _loss(1.0, pairs.unaries[variable, state], now, penalty)
    for edge in range(len(couplings)):
        first, second = pairs.edges[edge, 0], pairs.edges[edge, 1]
        kind, weight = pairs.kinds[edge], pairs.weights[edge]
        now = weight * pairs.stack[kind, states[first], states[second]]
        only_first = _loss(weight, pairs.stack[kind, state, states[second]], now, penalty)
        only_second = _loss(weight, pairs.stack[kind, states[first], state], now, penalty)
        both = _loss(weight, pairs.stack[kind, state, state], now, penalty)
        couplings[edge] = max(both - only_first - only_second, 0.0)
        fields[first] += both + only_first - only_second
        fields[second] += both + only_second - only_first
