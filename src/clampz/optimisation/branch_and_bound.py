"""Depth-first branch and bound, with the bound of `dual` at every node.

A node either gives a variable its cheapest state or takes that state away, and starts from its parent's
messages. The stack holds each parent whose second child is still to come, so every assignment that costs less
than the cutoff lies under the current node or under one of those, and the least of their bounds is a bound.
Variables whose choices have failed before are chosen first (Boussemart and others, 2004).
"""

import math
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers
from ..core.budget import Budget
from ..core.engine import BOUNDS, Offer, Step
from ..core.finding import Finding
from ..core.jit import lean_kernel, lean_subroutine
from ..sampling.local_search import Climber
from ..simplify.normalisation import TIE
from ..simplify.problem import OnTables, Problem
from .dual import Costs, decode, tighten
from .maximiser import Maximiser

_SECONDS_PER_ENTRY = 1e-8  # Setting up takes this long for each entry.
_BYTES_PER_ENTRY = 24  # The relaxation takes so much for each entry...
_BYTES_PER_LINK = 130  # ...and so much for each link.
WORK_IN_A_SLICE = 3_000_000  #: So much work comes between looks at the clock.
SECONDS_PER_WORK = 2e-9  #: Each unit of it takes this long.
SECONDS_PER_ROOT_WORK = 3e-9  # The root has more states left, so its tables miss the cache.
_SLICES_IN_A_STEP = 4  # A step has so many slices.
SECONDS_PER_CALL = 5e-5  #: A call of a kernel takes this long, whatever its work.
_REVIVING = 0.7  # Messages go on once the gap is this share of that at which they stalled.
_STEP_ROUNDS = 300  # Messages seldom need more rounds to stall.
_FIRST_PROMISE = 0.2  # They have this where a cut or other messages have come first, and give as much...
_REVIVED_PROMISE = 2.0  # ...and this once they have begun.
_SEARCH_PROMISE = 0.5  # A search can end in a proof while its bound hardly moves.
_OUTDONE = 2.0  # That is unlikely if the root's gap is so many times that of another bound...
_OUTDONE_PROMISE = 0.1  # ...and so it then has this promise...
_MOST_SEARCHED = 500  # ...or none, with more variables than this.
_ROOT_STALLED = 0.01  # The root has stalled when it gains less than this share of the gap...
_ROOT_ROUNDS = 4  # ...in so many rounds.
_NODE_STALLED = 0.1  # A node has stalled when one round gains less than this share of the gap.
_MOST_ROUNDS = 20  # One node gets no more.
_FIRST_DEPTH = 16  # The stack grows by at least so many levels, if they fit.
_FADING = 1.02  # Each failure weighs this many times the last, so that old ones fade.
_FIRST_AIM = 4.0**-3  # The first aim lies at this share of the gap.
_AIM_GROWTH = 4  # The next aim lies so many times as far above the least cost.
_DEPTH, _ROUNDS, _RUN, _FAILED, _WORK = range(5)  # These index the search's counters.
_BOUND, _BUMP = range(2)
PAUSED, IMPROVED, FULL, FINISHED, LISTED = range(5)  #: A slice of the search ends in one of these ways.


class Root(NamedTuple):
    """The messages and the states left before any choice is made. Nothing writes to them."""

    costs: Costs
    top: float  #: A score is this less its cost.
    messages: Floats
    sizes: Integers
    bound: float  #: On the costs.
    gap: float  #: The ledger's, when the messages stalled; inf if they have not.


def search_bytes(problem: Problem) -> float:
    """Of the costs and a root."""
    return _BYTES_PER_ENTRY * problem.traits.entries + _BYTES_PER_LINK * problem.traits.links


def rounds(
    costs: Costs, messages: Floats, sizes: Integers, cutoff: Callable[[], float], work: Integers
) -> Iterator[float]:
    """Rounds of messages at the root until they stall, with the bound after each."""
    regrets, bounds, run, last = np.zeros(len(sizes) // 2), [-math.inf], 0, math.inf
    while True:
        yield (bound := tighten(costs, messages, sizes, run, cutoff(), regrets, work))
        run, last = run + 1 if bound > last else 0, bound
        bounds.append(max(bound, bounds[-1]))
        least = _ROOT_STALLED * min(cutoff() - bound, abs(bound))
        if bound == math.inf or (
            len(bounds) > _ROOT_ROUNDS and bounds[-1] - bounds[-1 - _ROOT_ROUNDS] <= least
        ):
            return


class OnCosts(Maximiser):
    top = 0.0

    @property
    def cutoff(self) -> float:
        """The least cost that is no gain."""
        score, top = self.ledger.score, self.top
        return math.inf if score == -math.inf else top - score - max(self.scores.least_gain(score), TIE * top)

    @property
    def memory(self) -> float:
        return max(search_bytes(self.problem), self.bytes_held)

    def bounded(self, bound: float) -> Finding:
        """The finding for a bound on the costs below the cutoff."""
        if bound >= self.cutoff:
            return self.proved(self.ledger.assignment)
        return Finding(upper=self.top - bound)


class Relaxation(OnCosts):
    """Messages at the root, until they stall. They give a bound, assignments, and states to remove.

    They go on if a better assignment narrows the gap by much, since more states can then be removed.
    """

    name = "messages"

    @classmethod
    def serves(cls, problem: Problem) -> bool:
        return problem.traits.has_tables

    def offers(self, budget: Budget) -> Iterator[Offer]:
        root, seconds = self.ledger.note(Root), _SECONDS_PER_ENTRY * self.problem.traits.entries
        if root is None or root.gap == math.inf or self.ledger.gap < _REVIVING * root.gap:
            promise = _FIRST_PROMISE if root is None else _REVIVED_PROMISE
            most, least = _STEP_ROUNDS * seconds, 2 * seconds
            yield Offer(BOUNDS, most, self.memory, promise=promise, shortest=least, longest=most)

    def work(self, offer: Offer, budget: Budget) -> Step:
        """It goes on from a copy of the last root, which a search may be reading."""
        if (root := self.ledger.note(Root)) is None:
            costs, self.top = Costs.of(self.problem.model.tables)
            messages, sizes = costs.root()
        else:
            costs, self.top = root.costs.private(), root.top
            messages, sizes = root.messages.copy(), root.sizes.copy()
        (states, chosen), cheapest = np.zeros((2, self.problem.traits.count), np.int64), math.inf
        best, spent, gap = -math.inf if root is None else root.bound, 0.0, math.inf
        for bound in rounds(costs, messages, sizes, lambda: self.cutoff, work := np.zeros(1, np.int64)):
            yield self.bounded(best := max(best, bound))
            if not self.ledger.gap:
                return
            if (cost := decode(costs, messages, sizes, chosen, states, work)) < cheapest:
                cheapest = cost
                yield self.found(self._climber.cool(states, np.zeros(0), budget))
            seconds, work[0] = int(work[0]) * SECONDS_PER_ROOT_WORK + SECONDS_PER_CALL, 0
            yield seconds
            if (spent := spent + seconds) >= offer.seconds:
                break
        else:
            gap = min(self.ledger.gap, sys.float_info.max)
        root = Root(costs, self.top, messages, sizes, best, gap)
        yield Finding(candidates=costs.flags(sizes) if gap < math.inf else None, note=root)

    @cached_property
    def _climber(self) -> Climber:
        return Climber(self.problem.model.tables, 0)


class FirstRelaxation(OnTables, Relaxation):
    """On tables the messages often prove the optimum, and most other engines need what they find."""

    name, method = "first messages", "messages"


class _Stacks(NamedTuple):
    """Row d of each stack is the node at depth d."""

    messages: Floats
    sizes: Integers
    bounds: Floats
    choices: Integers  #: The variable and the state that the node's first child has.
    weights: Floats  #: Of each variable's failures.
    counters: Integers
    numbers: Floats


class SearchTree:
    """A search that can be paused, and begun again with what it has learnt of the variables."""

    def __init__(self, costs: Costs) -> None:
        self.costs = costs.private()  # Trees run side by side.
        (messages, sizes), count = costs.root(), len(costs.link_starts) - 1
        self.states, self._chosen = np.zeros((2, count), np.int64)
        self._regrets = np.zeros(count)
        self._search = _Stacks(
            messages[None],
            sizes[None],
            np.zeros(1),
            np.zeros((1, 2), np.int64),
            (1 + np.diff(costs.link_starts)) / (count + len(costs.links)),
            np.zeros(5, np.int64),
            np.array([0, 1 / count]),
        )

    def begin(self, members: Integers, messages: Floats, sizes: Integers) -> None:
        search = self._search
        self.costs.members[:], search.messages[0], search.sizes[0] = members, messages, sizes
        search.bounds[0], search.counters[:] = -math.inf, (0, 0, 0, -1, 0)

    @property
    def bound(self) -> float:
        return float(self._search.bounds[: self._search.counters[_DEPTH] + 1].min())

    @property
    def work(self) -> int:
        """Since it last began."""
        return int(self._search.counters[_WORK])

    @property
    def bytes(self) -> int:
        return self._search.messages.nbytes + self._search.sizes.nbytes

    def explore(self, aim: float, cutoff: float, memory: int, work: int = WORK_IN_A_SLICE) -> int:
        """Look among the costs below `aim` for so long, or until `states` cost less than `cutoff`.

        With a cutoff of -inf it stops at each leaf instead, which it leaves in `states` and out of its bound.
        """
        search = self._search
        status = _explore(self.costs, search, aim, cutoff, work, self._regrets, self._chosen, self.states)
        depth = len(search.bounds)
        more = min(max(depth, _FIRST_DEPTH), memory * depth // self.bytes - 2 * depth)  # room for both copies
        if status != FULL or more <= 0:
            return status
        self._search = search._replace(
            **{name: _deepened(getattr(search, name), more) for name in search._fields[:4]}
        )
        return self.explore(aim, cutoff, memory, work)


class BranchAndBound(OnCosts):
    """It first looks only a little above the bound, where most states go at once, and then further."""

    name = "search"
    _aim = -math.inf
    _tree: SearchTree | None = None

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (root := self.ledger.note(Root)) is not None and not self.limit:
            promise = _SEARCH_PROMISE
            if root.top - root.bound - self.ledger.score > _OUTDONE * self.ledger.gap:
                promise = _OUTDONE_PROMISE * (self.problem.traits.count <= _MOST_SEARCHED)
            seconds = _SLICES_IN_A_STEP * WORK_IN_A_SLICE * SECONDS_PER_WORK
            yield Offer(BOUNDS, seconds, self.memory, promise=promise)

    def work(self, offer: Offer, budget: Budget) -> Step:
        root = self.ledger.note(Root)
        assert root is not None
        if (tree := self._tree) is None:
            self._tree = tree = SearchTree(root.costs)
            self.top, self._least = root.top, root.top - self.ledger.upper
            self._aim = self._least + _FIRST_AIM * (self.cutoff - self._least)
            tree.begin(root.costs.members, root.messages, root.sizes)
        spent = 0.0
        while spent < offer.seconds and self.ledger.gap and not self.limit:
            aim, before = min(self._aim, self.cutoff), tree.work
            status, self.bytes_held = tree.explore(aim, self.cutoff, budget.memory), tree.bytes
            seconds = (tree.work - before) * SECONDS_PER_WORK + SECONDS_PER_CALL
            if status == IMPROVED:
                yield self.found(tree.states)
            yield self.bounded(aim if status == FINISHED else min(aim, tree.bound))
            self.limit, spent = "memory" if status == FULL else "", spent + seconds
            if status == FINISHED:
                self._aim = self._least + _AIM_GROWTH * (aim - self._least)
                if not self._aim > aim:
                    self._aim = math.inf
                tree.begin(root.costs.members, root.messages, root.sizes)
            yield seconds

    def release(self) -> None:
        super().release()
        self._tree = None


def _deepened(stack: NDArray[Any], more: int) -> NDArray[Any]:
    deeper = np.empty_like(stack, shape=(len(stack) + more, *stack.shape[1:]))
    deeper[: len(stack)] = stack
    return deeper


@lean_kernel
def _explore(
    costs: Costs,
    search: _Stacks,
    aim: float,
    cutoff: float,
    steps: int,
    regrets: Floats,
    chosen: Integers,
    states: Integers,
) -> int:
    """One round of messages after another, and a choice whenever they stall."""
    counters, count, work = search.counters, len(states), search.counters[_WORK:]
    end = work[0] + steps
    while work[0] < end:
        depth = counters[_DEPTH]
        messages, sizes, before = search.messages[depth], search.sizes[depth], search.bounds[depth]
        bound = (
            tighten(costs, messages, sizes, counters[_RUN], aim, regrets, work) if before < aim else before
        )
        if bound < aim:
            counters[_RUN] = counters[_RUN] + 1 if bound > before and counters[_ROUNDS] else 0
            search.bounds[depth], counters[_ROUNDS] = max(bound, before), counters[_ROUNDS] + 1
            if bound - before > _NODE_STALLED * (aim - bound) and counters[_ROUNDS] < _MOST_ROUNDS:
                continue
            counters[_RUN] = counters[_ROUNDS] = 0
            if decode(costs, messages, sizes, chosen, states, work) < cutoff:
                return IMPROVED
            variable = _choose(search, sizes, regrets, aim - bound)
            if variable >= 0:
                if depth + 1 == len(search.bounds):
                    return FULL
                if counters[_FAILED] != variable or sizes[variable] == 1:
                    counters[_FAILED] = -1
                for place in range(len(messages)):
                    search.messages[depth + 1, place] = messages[place]
                for place in range(2 * count):
                    search.sizes[depth + 1, place] = sizes[place]
                search.choices[depth, 0], search.choices[depth, 1] = variable, states[variable]
                search.sizes[depth + 1, variable], search.bounds[depth + 1] = 1, search.bounds[depth]
                counters[_DEPTH] = depth + 1
                work[0] += len(messages) // 2
                continue
            if cutoff == -math.inf:
                search.bounds[depth] = math.inf
                return LISTED
        if depth == 0:
            return FINISHED
        _backtrack(costs, search)
    return PAUSED


@lean_subroutine
def _choose(search: _Stacks, sizes: Integers, regrets: Floats, gap: float) -> int:
    """The variable that failed last, or else one that fails often and has few states, which nearly tie."""
    best, highest = search.counters[_FAILED], -1.0
    if best >= 0 and sizes[best] > 1:
        return int(best)
    best = -1
    for variable in range(len(regrets)):
        if sizes[variable] > 1:
            merit = search.weights[variable] / sizes[variable] / (0.02 + regrets[variable] / gap)
            if merit > highest:
                best, highest = variable, merit
    return int(best)


@lean_subroutine
def _backtrack(costs: Costs, search: _Stacks) -> None:
    """Turn the parent into its second child."""
    depth = search.counters[_DEPTH] - 1
    variable, state = search.choices[depth, 0], search.choices[depth, 1]
    search.counters[_DEPTH], search.counters[_FAILED] = depth, variable
    search.counters[_ROUNDS] = search.counters[_RUN] = 0
    search.sizes[depth, variable] -= 1
    last = costs.starts[variable] + search.sizes[depth, variable]
    for place in range(costs.starts[variable], last):
        if costs.members[place] == state:
            costs.members[place], costs.members[last] = costs.members[last], state
    search.weights[variable] += search.numbers[_BUMP]
    search.numbers[_BUMP] *= _FADING
    if search.numbers[_BUMP] > 1e100:
        for other in range(len(search.weights)):
            search.weights[other] /= search.numbers[_BUMP]
        search.numbers[_BUMP] = 1.0
