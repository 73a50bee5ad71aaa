"""Adding up a clamping tree.

A node's branches split its assignments into disjoint sets, so the sums of their bounds bound its Z. Its
own bounds hold as well, and the tighter of each pair is kept. The tree is walked depth first, a batch of
nodes at a time, so memory follows the depth and not the number of leaves. Wherever time ends, each node
that was not split stands for its own subtree.
"""

import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from itertools import chain, islice

from ..core.answer import Answer, add_branches, tightened
from ..core.budget import Budget
from ..core.executors import map_tasks, share
from ..variational.interface import size_of
from .tree import Node, Tree, Visit

_ENTRIES_IN_A_BATCH = 1 << 21
_LARGEST_BATCH = 128
_CLUSTER_BATCHES = 8  # An executor takes so many batches at once.
_ENTRIES_IN_A_TASK = 1 << 17
_FEWEST_TASKS = 128
_CUT_SHORT = ("time", "interrupted")


class DepthFirst:
    """One walk over a tree, here or on an executor."""

    def __init__(self, tree: Tree, budget: Budget, executor: Executor | None) -> None:
        self._tree, self._budget, self._executor = tree, budget, executor
        self._entries = size_of(tree.model)
        self._batch = max(2, min(_LARGEST_BATCH, _ENTRIES_IN_A_BATCH // self._entries))
        self._batch = tree.at_once or self._batch
        if executor is not None:
            self._shared, self._batch = share(executor, tree), self._batch * _CLUSTER_BATCHES

    def total(self) -> Answer:
        """The answer for the whole tree. The root is visited even with no time left."""
        return self.settle([Node()], self._tree.visit([Node()], self._budget))[0]

    def settle(self, nodes: list[Node], visits: list[Visit]) -> list[Answer]:
        """The answer for the subtree of each visited node."""
        families = [visit.children(node) for node, visit in zip(nodes, visits, strict=True)]
        below = self._descend(chain.from_iterable(families))
        return [
            self._join(node, visit, family, list(islice(below, len(family))))
            for node, visit, family in zip(nodes, visits, families, strict=True)
        ]

    def _descend(self, nodes: Iterator[Node]) -> Iterator[tuple[Answer | None, bool]]:
        """Each node's answer, if time reached it, and whether the node's own solving ran to its end."""
        while batch := list(islice(nodes, self._batch)):
            visits = [Visit()] * len(batch) if self._budget.expired else self._visit(batch)
            reached = [index for index, visit in enumerate(visits) if visit.was_reached]
            answers = iter(
                self.settle([batch[index] for index in reached], [visits[index] for index in reached])
            )
            for visit in visits:
                was_cut = (
                    self._tree.refiner.resumes
                    and visit.answer is not None
                    and visit.answer.stop_reason in _CUT_SHORT
                )
                yield (next(answers), not was_cut) if visit.was_reached else (None, False)

    def _visit(self, nodes: list[Node]) -> list[Visit]:
        tree, budget = self._tree, self._budget
        if self._executor is None:
            return tree.visit(nodes, budget)
        size = max(1, min(_ENTRIES_IN_A_TASK // self._entries, len(nodes) // _FEWEST_TASKS))
        tasks = [nodes[first : first + size] for first in range(0, len(nodes), size)]
        done = dict(map_tasks(self._executor, Tree.visit, self._shared, tasks, budget))
        if len(done) < len(tasks) and not budget.expired:
            warnings.warn("the executor lost some branches, which are being solved here", stacklevel=1)
            if not done:
                self._executor, self._batch = None, self._batch // _CLUSTER_BATCHES
        for index, task in enumerate(tasks):
            if index not in done:
                done[index] = [Visit()] * len(task) if budget.expired else tree.visit(task, budget)
        return [visit for index in range(len(tasks)) for visit in done[index]]

    def _join(
        self, node: Node, visit: Visit, family: list[Node], below: list[tuple[Answer | None, bool]]
    ) -> Answer:
        own, answers = visit.answer, [answer for answer, _ in below]
        if visit.variable is None:
            assert own is not None
            return own
        if not any(answers) or (own is not None and not all(answers)):
            return self._cut_short(own or self._tree.stand_in(node, self._budget))
        pairs = zip(family, answers, strict=True)
        total = add_branches([answer or self._tree.stand_in(child, self._budget) for child, answer in pairs])
        total = replace(total, clamped=tuple(dict.fromkeys((visit.variable, *total.clamped))))
        if own is None:
            return total
        total = replace(total, iterations=total.iterations + own.iterations)
        if total.exact:
            return total
        if own.exact or not all(is_whole for _, is_whole in below):  # half-solved branches estimate worse
            own = self._cut_short(replace(own, iterations=total.iterations))
            return own if own.exact else tightened(own, total)
        return tightened(total, own)

    def _cut_short(self, answer: Answer) -> Answer:
        return (
            answer if answer.exact else replace(answer, converged=False, stop_reason=self._budget.stop_reason)
        )
