"""Growing a clamping tree, and adding it up.

A node's branches split its assignments into disjoint sets, so the sums of their bounds bound its Z. Its
own bounds hold as well, and the tighter of each pair is kept. A node that has not been split stands for its
own subtree, so the tree has an answer at every moment, and its bounds only tighten. A subtree that is
complete shrinks to its answer, so depth first the memory follows the depth and not the number of leaves.
"""

import heapq
import math
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from itertools import count, islice

from ..core.answer import Answer, add_branches, tightened
from ..core.budget import Budget
from ..core.executors import map_tasks, share
from ..variational.interface import size_of
from .tree import Node, Tree, Visit, merit

_ENTRIES_IN_A_BATCH = 1 << 21  # A batch of branches holds about so many entries...
_LARGEST_BATCH = 128  # ...and no more branches than this.
_CLUSTER_BATCHES = 8  # An executor takes so many batches at once.
_ENTRIES_IN_A_TASK = 1 << 17  # A task holds at most so many entries...
_FEWEST_TASKS = 128  # ...and fewer, where that would leave under so many tasks.
_CUT_SHORT = ("time", "interrupted")


@dataclass(eq=False)
class _Subtree:
    node: Node
    visit: Visit
    parent: "_Subtree | None" = None
    children: list["_Subtree"] = field(default_factory=list)
    waiting: int = 0  #: How many of the children are not complete.
    answer: Answer | None = None  #: None while it lags behind the children, or if time did not reach it.


class Growth:
    """A tree that grows a batch of nodes at a time, here or on an executor.

    It splits the leaves whose answers have the greatest `urgency`, or else the deepest. The root is visited
    at once, even with no time left.
    """

    def __init__(
        self,
        tree: Tree,
        budget: Budget,
        executor: Executor | None = None,
        *,
        start: Answer | None = None,
        urgency: Callable[[Answer], float] | None = None,
    ) -> None:
        self._tree, self._executor, self._urgency = tree, executor, urgency
        self._entries = size_of(tree.model)
        self._batch = tree.at_once or max(2, min(_LARGEST_BATCH, _ENTRIES_IN_A_BATCH // self._entries))
        if executor is not None:
            self._shared, self._batch = share(executor, tree), self._batch * _CLUSTER_BATCHES
        self._leaves: list[tuple[float, int, _Subtree]] = []
        self._arrivals, root = count(), Node(start=start)
        self.first = tree.visit([root], budget)[0]  #: What the root turned out to be.
        self.held = 0  #: The number of nodes in memory.
        self._root = self._planted(root, self.first, None)

    @property
    def is_complete(self) -> bool:
        return not self._leaves

    def total(self, budget: Budget) -> Answer:
        """The answer for the whole tree, or for as much of it as the time allows."""
        while not self.is_complete and not budget.expired:
            self.grow(budget)
        return self.answer(budget)

    def grow(self, budget: Budget) -> int:
        """Split the next leaves, each by the best of its variables. Returns the number of nodes visited."""
        trials: dict[_Subtree, list[list[Node]]] = {}
        nodes: list[Node] = []
        while self._leaves and len(nodes) < self._batch:
            leaf = heapq.heappop(self._leaves)[-1]
            trials[leaf] = [leaf.visit.children(leaf.node, split) for split in leaf.visit.splits]
            nodes += [node for family in trials[leaf] for node in family]
        visits = iter(self._visit(nodes, budget))
        for leaf, families in trials.items():
            tried = [list(zip(family, islice(visits, len(family)), strict=True)) for family in families]
            best = max(tried, key=_merit_of) if len(tried) > 1 else tried[0]
            self._attach(leaf, best, budget)
        return len(nodes)

    def answer(self, budget: Budget) -> Answer:
        stale = [self._root] if self._root.answer is None else []
        for subtree in stale:  # with no recursion, since a path can be as long as the model
            stale += [child for child in subtree.children if child.answer is None and child.visit.splits]
        for subtree in reversed(stale):
            subtree.answer = self._joined(subtree, budget)
        assert self._root.answer is not None
        return self._root.answer

    def _planted(self, node: Node, visit: Visit, parent: _Subtree | None) -> _Subtree:
        subtree = _Subtree(node, visit, parent, answer=None if visit.splits else visit.answer)
        self.held += 1
        if visit.splits:
            rank = self._urgency(visit.answer) if self._urgency and visit.answer else len(node.path)
            heapq.heappush(self._leaves, (-rank, next(self._arrivals), subtree))
        return subtree

    def _attach(self, leaf: _Subtree, family: list[tuple[Node, Visit]], budget: Budget) -> None:
        leaf.children = [self._planted(node, visit, leaf) for node, visit in family]
        leaf.waiting = sum(bool(visit.splits) for _, visit in family)
        subtree: _Subtree | None = leaf
        while subtree is not None and not subtree.waiting:
            subtree.answer = self._joined(subtree, budget)
            self.held -= len(subtree.children)
            subtree.children, subtree = [], subtree.parent
            if subtree is not None:
                subtree.waiting -= 1
        while subtree is not None:
            subtree.answer, subtree = None, subtree.parent

    def _visit(self, nodes: list[Node], budget: Budget) -> list[Visit]:
        size = max(1, min(_ENTRIES_IN_A_TASK // self._entries, len(nodes) // _FEWEST_TASKS))
        size = 2 * self._batch if self._executor is None else size
        tasks = [nodes[first : first + size] for first in range(0, len(nodes), size)]
        done: dict[int, list[Visit]] = {}
        if self._executor is not None:
            done = dict(map_tasks(self._executor, Tree.visit, self._shared, tasks, budget))
            if len(done) < len(tasks) and not budget.expired:
                warnings.warn("the executor lost some branches, which are being solved here", stacklevel=1)
                if not done:
                    self._executor, self._batch = None, self._batch // _CLUSTER_BATCHES
        for index, task in enumerate(tasks):
            if index not in done:
                done[index] = [Visit()] * len(task) if budget.expired else self._tree.visit(task, budget)
        return [visit for index in range(len(tasks)) for visit in done[index]]

    def _joined(self, subtree: _Subtree, budget: Budget) -> Answer:
        own, children, tree = subtree.visit.answer, subtree.children, self._tree
        answers = [child.answer for child in children]
        if not any(answers) or (own is not None and not all(answers)):
            return _cut_short(own or tree.stand_in(subtree.node, budget), budget)
        total = add_branches([child.answer or tree.stand_in(child.node, budget) for child in children])
        total = replace(total, clamped=tuple(dict.fromkeys((children[0].node.path[-1][0], *total.clamped))))
        if own is None:
            return total
        total = replace(total, iterations=total.iterations + own.iterations)
        if total.exact:
            return total
        reasons = [child.visit.answer.stop_reason for child in children if child.visit.answer]
        if own.exact or (tree.refiner.resumes and any(reason in _CUT_SHORT for reason in reasons)):
            own = _cut_short(replace(own, iterations=total.iterations), budget)
            return own if own.exact else tightened(own, total)  # half-solved branches estimate worse
        return tightened(total, own)


def _merit_of(family: list[tuple[Node, Visit]]) -> tuple[int, float]:
    answers = [visit.answer for _, visit in family if visit.answer is not None]
    return merit(add_branches(answers), None) if len(answers) == len(family) else (0, -math.inf)


def _cut_short(answer: Answer, budget: Budget) -> Answer:
    return answer if answer.exact else replace(answer, converged=False, stop_reason=budget.stop_reason)
