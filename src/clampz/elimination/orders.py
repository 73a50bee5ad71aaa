"""Searching for a cheap order. It matters more than any kernel: each variable of width doubles the work.

Greedy orders and sweeps come first, since they cost little. If the best of them is costly enough, most of the
time then goes to annealing it, and some to orders that end at a small separator. Every order is judged by the
cost of its plan, which counts states.
"""

import math
from functools import cached_property

import numpy as np

from .._arrays import Flags, Integers
from ..core.budget import Budget
from ..core.costs import SPARE_MEMORY
from ..graph.adjacency import Adjacency
from ..graph.min_fill import SPARSE_WORK, Greed, min_fill_order
from ..graph.sweeps import sweep_order
from ..models import Tables
from .annealed_orders import OrderAnnealer
from .exact.plan import MAX_BITS, ExactPlan, plan_exact

_LOOKUPS = 20_000_000  # One greedy order may take so many, beyond what a sparse graph needs.
_GREEDY_SECONDS = 0.15  # One greedy order cannot be interrupted, so it is given up after this long.
_FIRST_GREEDY_SECONDS = 0.02  # The first one is given up sooner, since the bounds wait for it.
_WIDE_GREEDY_SECONDS = 0.3  # One of any width gets longer, but Ctrl-C still waits for it.
_MOST_JOINED = 24  # A table of bounded elimination holds about so many neighbours.
_LEAST_SECONDS_PER_NODE = 2e-6  # No greedy order is quicker.
_WAITS = (0.003, 0.025, _GREEDY_SECONDS)  # Bounded elimination waits for its order for one of these...
_WAITING_SHARE = 0.2  # ...the longest that is within this share of its own seconds.
_GREEDY_NODES = 300_000  # Larger graphs get a greedy order only when they are nearly trees.
_AT_ONCE = 4  # So many trials run side by side, once as many have run alone.
_MEMORY_SHARE = 0.5  # Their filled graphs may take this share of the memory, and the tables have the rest.
_TRIALS_FIRST = 8  # So many trials come before annealing and separators...
_SECONDS_FIRST = 0.01  # ...and so many seconds, so that small solves never load those.
_ANNEALING_RATIO = 3  # Annealing gets so many seconds for each second of other trials.
_SEPARATOR_NODES = 20_000  # A flow in a larger graph would keep Ctrl-C waiting.
_SEPARATOR_TRIALS = 4  # A trial with a separator costs as much as so many others.
_OVERRIDING = 1e6  # No bucket has so many missing edges.
# A search has stalled once it has lasted so many times as long as it took to last halve the cost...
_PATIENCE = 3
_STALL_SECONDS = 0.3  # ...and this much longer.
OUT_OF_REACH = 30.0  #: A stalled search seldom makes a plan so many times faster.


class OrderSearch:
    """The best exact plan so far. Trials follow the seed, never the clock.

    Every order ends with the variables that `last` marks, as it must where they are maximised and the others
    are summed. Annealing and separators know nothing of that, so they are then left out.
    """

    def __init__(
        self, tables: Tables, budget: Budget, hint: Integers | None = None, *, last: Flags | None = None
    ) -> None:
        self.tables, self._last = tables, last
        self.graph = Adjacency.of_scopes(len(tables.cardinalities), tables.scope_starts, tables.scopes)
        self.best: ExactPlan | None = None
        self._seed, self._max_entries, self._trials = budget.seed, budget.max_entries, 0
        self._trial_bytes = max(SPARE_MEMORY, _MEMORY_SHARE * budget.memory / min(budget.threads, _AT_ONCE))
        self._annealer: OrderAnnealer | None = None
        self._cost_at_gain, self._spent_at_gain = math.inf, 0.0
        self._tried = self._annealed = 0.0  # nominal seconds
        self._approximate: dict[float, Integers | None] = {}  # by the seconds that it was given
        self._bits = np.log2(tables.cardinalities)
        if hint is not None:
            self._keep(plan_exact(tables, self._deferring(hint)))

    @property
    def trial_seconds(self) -> float:
        """A rough cost of one trial, from the model's size alone."""
        filled = self.best.unordered.scope_starts[-1] if self.best else 20 * self.graph.node_count
        return 1e-4 + 2e-7 * float(len(self.graph.neighbours) + filled)

    @property
    def spent(self) -> float:
        """Nominal seconds so far."""
        return self._tried + self._annealed

    @property
    def _is_thorough(self) -> bool:
        return self._last is None and self._trials >= _TRIALS_FIRST and self._tried >= _SECONDS_FIRST

    def improve(self, budget: Budget, share: float = 0.1, seconds: float = math.inf) -> ExactPlan | None:
        """Go on until the trials have cost `share` of running the best plan, or about `seconds` in all.

        The search also ends if it has stalled at a plan that could not run in the time left.
        """
        while not self._trials or (not budget.expired and self.pays(share, seconds)):
            is_far = self.best and self.best.seconds(False, budget.threads) > OUT_OF_REACH * budget.remaining
            if is_far and self.has_stalled:
                break
            if self._is_thorough and self._annealed < _ANNEALING_RATIO * self._tried and self._anneal(budget):
                continue
            count = 1 if self._trials < _AT_ONCE else _AT_ONCE
            plans = budget.map(self._trial, range(self._trials, self._trials + count))
            if self._is_thorough and self.graph.node_count <= _SEPARATOR_NODES:
                plans += budget.map(self._towards_a_separator, (self._trials, self._trials + 1))
                self._tried += 2 * _SEPARATOR_TRIALS * self.trial_seconds
            for plan in plans:
                if self._keep(plan):
                    self._annealer = None  # this plan is a better start
            self._trials += count
            self._tried += count * self.trial_seconds
        return self.best

    def pays(self, share: float, seconds: float = math.inf) -> bool:
        """Whether `improve` would go on."""
        if self._trials >= 2 and self.spent >= seconds:
            return False
        return self._trials < 4 if self.best is None else self.spent < share * self.best.seconds(True, 1)

    @property
    def has_stalled(self) -> bool:
        return self.spent > _STALL_SECONDS + _PATIENCE * self._spent_at_gain

    def _anneal(self, budget: Budget) -> bool:
        """Do a slice of annealing. False if this model is not fit for it."""
        assert self.best is not None
        if self._annealer is None:
            self._annealer = OrderAnnealer(self.best, self._seed)
            self._annealed += self._annealer.setup_seconds
        if self._annealer.applies:
            self._annealed += self._annealer.slice_seconds
            for order in self._annealer.advance(budget):
                self._keep(plan_exact(self.tables, order))
        return self._annealer.applies

    def _towards_a_separator(self, trial: int) -> ExactPlan | None:
        """The variables farthest from a separator go first, and greed decides among those equally far."""
        from ..graph.separators import distances_from_a_separator  # SciPy is slow to import

        count, generator = self.graph.node_count, np.random.default_rng([self._seed, trial, 1])
        tie = generator.random(count) - _OVERRIDING * distances_from_a_separator(
            self.graph, self._bits, generator
        )
        greed = Greed(np.ones(count), tie, 0.0, float(MAX_BITS), count, _LOOKUPS + SPARSE_WORK * count)
        order = min_fill_order(self.graph, self._bits, greed, _GREEDY_SECONDS, self._trial_bytes)
        return None if order is None else plan_exact(self.tables, order)

    def _keep(self, plan: ExactPlan | None) -> bool:
        """Keep a plan if it is the best. True if it has halved the cost since that last happened."""
        if plan is None or (self.best is not None and self._cost(plan) >= self._cost(self.best)):
            return False
        self.best, has_halved = plan, plan.operations < self._cost_at_gain / 2
        if has_halved:
            self._cost_at_gain, self._spent_at_gain = plan.operations, self.spent
        return has_halved

    def _cost(self, plan: ExactPlan) -> tuple[float, float]:
        return max(plan.largest, self._max_entries), plan.operations

    def _trial(self, trial: int) -> ExactPlan | None:
        count = self.graph.node_count
        max_bits = MAX_BITS if self.best is None else math.log2(self.best.operations)
        if trial == 1:
            order = self.sweep
        elif trial % 8 == 2:
            generator = np.random.default_rng([self._seed, trial])
            names, choice = generator.permutation(count), int(generator.integers(3))
            order = self._deferring(sweep_order(self.graph, names, choice, trial > 2))
        else:
            found = self._greedy(trial, max_bits, count, _GREEDY_SECONDS if trial else _FIRST_GREEDY_SECONDS)
            if found is None:
                return None
            order = found
        return plan_exact(self.tables, order, max_bits)

    def _greedy(
        self, trial: int, max_bits: float, max_joined: int, seconds: float = math.inf
    ) -> Integers | None:
        count = self.graph.node_count
        if count > _GREEDY_NODES and len(self.graph.neighbours) > 2.5 * count:
            return None
        scale, tie, size = np.ones(count), np.zeros(count), 1e-3
        if trial:
            generator = np.random.default_rng([self._seed, trial])
            scale = np.exp(generator.normal(0, generator.choice([0, 0.05, 0.15, 0.3]), count))
            tie, size = (
                generator.random(count) * generator.choice([0.01, 1, 2]),
                generator.choice([0, 0, 0.3, 1]),
            )
        tie = tie if self._last is None else tie + _OVERRIDING * self._last
        greed = Greed(scale, tie, float(size), float(max_bits), max_joined, _LOOKUPS + SPARSE_WORK * count)
        order = min_fill_order(self.graph, self._bits, greed, seconds, self._trial_bytes)
        return None if order is None else self._deferring(order)  # A hub's score can pass even that tie.

    def _deferring(self, order: Integers) -> Integers:
        return order if self._last is None else order[np.argsort(self._last[order], kind="stable")]

    @cached_property
    def sweep(self) -> Integers:
        return self._deferring(sweep_order(self.graph, np.arange(self.graph.node_count)))

    @cached_property
    def is_like_a_lattice(self) -> bool:
        """Whether neighbours lie close together in a sweep, as they do not in a random graph."""
        count, positions = self.graph.node_count, np.empty_like(self.sweep)
        positions[self.sweep] = np.arange(count)
        distances = np.abs(
            positions[self.graph.neighbours] - np.repeat(positions, np.diff(self.graph.starts))
        )
        return bool(
            self.tables.arities.max() <= 2 and distances.sum() < 2 * math.sqrt(count) * len(distances)
        )

    @cached_property
    def of_any_width(self) -> Integers | None:
        """A greedy order for a search, which builds no tables and so may follow one too wide for a plan."""
        return self._greedy(0, math.inf, self.graph.node_count, _WIDE_GREEDY_SECONDS)

    def greedy_for_approximation(self, seconds: float = math.inf) -> Integers:
        """A greedy order that joins no more neighbours than a table of bounded elimination would.

        Where that would hold up work of so many `seconds`, the variables go by their degrees instead, which
        gives far tighter bounds than a sweep if there are hubs. Those of one degree keep the sweep's order,
        which is about as good as greed on a regular graph.
        """
        waits = _WAITS[:1] + tuple(wait for wait in _WAITS[1:] if wait < _WAITING_SHARE * seconds)
        is_hopeful = waits[-1] > _LEAST_SECONDS_PER_NODE * self.graph.node_count
        if is_hopeful and waits[-1] not in self._approximate and self._found_within(waits) is None:
            self._approximate[waits[-1]] = self._greedy(0, math.inf, _MOST_JOINED, waits[-1])
        if (order := self._found_within(waits)) is not None:
            return order
        return self._deferring(self.sweep[np.argsort(np.diff(self.graph.starts)[self.sweep], kind="stable")])

    def _found_within(self, waits: tuple[float, ...]) -> Integers | None:
        return next((order for wait in waits if (order := self._approximate.get(wait)) is not None), None)


def restricted_order(order: Integers, variables: Integers) -> Integers:
    """The order for the sub-model on these variables, in its numbering."""
    renamed = np.full(len(order), -1)
    renamed[variables] = np.arange(len(variables))
    return renamed[order][renamed[order] >= 0]
