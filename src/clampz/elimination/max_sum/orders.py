"""Constrained orders: every summed variable goes before every maximised one, since the two do not commute."""

import math

import numpy as np

from ..._arrays import Flags, Integers
from ...core.budget import Budget
from ...graph.adjacency import Adjacency
from ...graph.min_fill import Greed, min_fill_order
from ...graph.sweeps import sweep_order
from ...models import Tables
from ..exact.plan import ExactPlan, plan_exact

_OVERRIDING = 1e7  # more than any bucket's missing edges
_LOOKUPS = 20_000_000  # for one greedy order
_MOST_BITS = 36  # no luck in a later trial brings a wider order within reach
_JOINED = 24  # neighbours, as an approximation would join
_NOISE = 0.2  # in the log of each variable's score
_SECONDS_PER_LINK = 1e-6  # of a trial, nominally


class ConstrainedOrders:
    """The best exact plan so far for simple tables, and orders to approximate along."""

    def __init__(self, tables: Tables, maximised: Flags, seed: int) -> None:
        self._tables, self._maximised, self._generator = tables, maximised, np.random.default_rng(seed)
        self.graph = Adjacency.of_scopes(len(maximised), tables.scope_starts, tables.scopes)
        self._trials = 0
        self.best: ExactPlan | None = None

    @property
    def trial_seconds(self) -> float:
        return _SECONDS_PER_LINK * (100 + 10 * self.graph.node_count + len(self.graph.neighbours))

    @property
    def spent(self) -> float:
        return self._trials * self.trial_seconds

    @property
    def pays(self) -> bool:
        return self._trials < 8 if self.best is None else self.spent < self.best.seconds(False, 1)

    def improve(self, budget: Budget, seconds: float) -> ExactPlan | None:
        """Try orders until they have cost about `seconds` in all, or as much as running the best would."""
        while not self._trials or not budget.expired:
            bits = _MOST_BITS if self.best is None else math.log2(self.best.operations)
            if self._trials == 1:
                order: Integers | None = self._deferring(self._sweep())
            else:
                order = self._greedy(_NOISE * (self._trials > 0), bits, self.graph.node_count)
            plan = None if order is None else plan_exact(self._tables, order, bits)
            if plan is not None and (self.best is None or plan.operations < self.best.operations):
                self.best = plan
            self._trials += 1
            if self.spent >= seconds or not self.pays:
                break
        return self.best

    def for_approximation(self, is_greedy: bool) -> Integers | None:
        if not is_greedy:
            return self._deferring(self._sweep())
        return self._greedy(0, math.inf, _JOINED) if self.best is None else self.best.order

    def _sweep(self) -> Integers:
        return sweep_order(self.graph, np.arange(self.graph.node_count))

    def _deferring(self, order: Integers) -> Integers:
        return order[np.argsort(self._maximised[order], kind="stable")]

    def _greedy(self, noise: float, max_bits: float, max_joined: int) -> Integers | None:
        count = self.graph.node_count
        scale = np.exp(self._generator.normal(0, noise, count))
        tie = _OVERRIDING * self._maximised + noise * self._generator.random(count)
        greed = Greed(scale, tie, 1e-3, float(max_bits), max_joined, _LOOKUPS + 30 * count)
        order = min_fill_order(self.graph, np.log2(self._tables.cardinalities), greed)
        return None if order is None else self._deferring(order)  # a hub's score can pass even that
