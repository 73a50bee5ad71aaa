"""Large neighbourhood search: branch and bound on a patch, with the rest as in the best assignment.

A patch grows from a random variable through the factors. Patches get larger while their searches finish, and
smaller while they do not. Nothing here is a bound.
"""

from collections.abc import Iterator

import numpy as np

from .._arrays import Flags, positions_of
from ..core.budget import Budget
from ..core.engine import Goal, Offer, Step
from .branch_and_bound import FINISHED, IMPROVED, SECONDS_PER_WORK, OnCosts, Root, SearchTree

_FIRST_SIZE = 16.0  # So many variables are freed at first.
# Their number grows by this factor after a search that ends, and falls twice as fast otherwise.
_GROWTH = 1.05
_FIRST_WORK = 1e6  # One patch gets this much work at first.
_MOST_WORK = 3e7  # No search gets more work.
_PATIENCE = 1.02  # The work grows by this factor after each patch that fails.
_SECONDS_PER_PATCH = 3e-4  # A patch takes this long, apart from its search.
_STEP_SECONDS = 0.02  # A step takes this long.
_PROMISE = 0.25  # Its gains are rare and small beside the gap, but they are what the user takes away.
_LONGEST = 600.0  # With no time limit, it ends after so many seconds without a gain.


class NeighbourhoodSearch(OnCosts):
    name = "neighbourhoods"
    _size, _work, _steps = _FIRST_SIZE, _FIRST_WORK, 0
    _tree: SearchTree | None = None
    _in_vain = 0.0  # seconds since it last found a better assignment

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.ledger.assignment is not None and Root in self.ledger.notes and self._in_vain < _LONGEST:
            promise = _PROMISE * (
                not self.problem.traits.is_spins
            )  # annealing moves clusters of spins faster
            yield Offer((Goal.LOWER,), _STEP_SECONDS, self.memory, promise=promise, improves_best=True)

    def work(self, offer: Offer, budget: Budget) -> Step:
        root, count, spent = self.ledger.note(Root), self.problem.traits.count, 0.0
        assert root is not None
        self._tree = tree = self._tree or SearchTree(root.costs)
        self.top = root.top
        generator, self._steps = np.random.default_rng([budget.seed, self._steps]), self._steps + 1
        (messages, sizes), firsts = tree.costs.root(), tree.costs.starts[:count]
        cardinalities, setup = self.problem.model.cardinalities, 8 * len(messages)
        members = np.arange(self.problem.traits.states) - np.repeat(firsts, cardinalities)
        while spent < offer.seconds and (best := self.ledger.assignment) is not None:
            ordered = members.copy()
            ordered[firsts + best], ordered[firsts] = 0, best
            sizes[:count] = np.where(self._patch(root, generator), cardinalities, 1)
            tree.begin(ordered, messages, sizes)
            work = setup + int(self._work)
            while (status := tree.explore(self.cutoff, self.cutoff, budget.memory, work)) == IMPROVED:
                yield self.found(tree.states)
                if budget.expired:
                    return
            self._size = (
                min(self._size * _GROWTH, count) if status == FINISHED else max(self._size / _GROWTH**2, 2)
            )
            if self.ledger.assignment is best:
                self._work = min(self._work * _PATIENCE, _MOST_WORK)
            spent += (seconds := (tree.work + setup) * SECONDS_PER_WORK + _SECONDS_PER_PATCH)
            self._in_vain = self._in_vain + seconds if self.ledger.assignment is best else 0.0
            yield seconds

    def _patch(self, root: Root, generator: np.random.Generator) -> Flags:
        costs, inside = root.costs, np.zeros(self.problem.traits.count, np.bool_)
        room, rim = int(self._size), generator.integers(len(inside), size=1)
        while room and len(rim):
            inside[rim], room = True, room - len(rim)
            factors = costs.factors[costs.links[positions_of(costs.link_starts, rim)]]
            near = np.unique(costs.scopes[positions_of(costs.scope_starts, factors)])
            rim = generator.permutation(near[~inside[near]])[:room]
        return inside
