"""The work at one node of a clamping tree: clamp, simplify, solve, and choose the next variable.

A visit needs only the tree and the node, so it runs as well on a worker as here.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._arrays import starts_of
from ..core.answer import Answer, add_branches
from ..core.budget import Budget
from ..errors import LimitError
from ..models import Model
from ..simplify.reduction import Reduction, simplify
from ..simplify.running import empty_answer
from ..variational.bethe import in_one_pass
from ..variational.interface import Branch, Refiner, size_of, threads_if_worthwhile
from .selection import Rule, candidates, rank

_SOLVING_SHARE = 0.85  # The leaves divide this share of the time limit between them.
_TRIAL_DEPTH = 3  # Below so many clamps, only the first of a refiner's candidates is worth its branches.


class Node(NamedTuple):
    """The model with some variables clamped."""

    path: tuple[tuple[int, int], ...] = ()  #: (variable, state), in the order of clamping.
    start: Answer | None = None
    share: float = 1.0  #: Of the whole tree.


class Split(NamedTuple):
    variable: int
    states: tuple[int, ...]  #: Those that the node allows.


class Visit(NamedTuple):
    """What a node turned out to be. All of it is in the whole model's numbering."""

    answer: Answer | None = None  #: None if the node was not solved.
    splits: tuple[Split, ...] = ()  #: What to clamp next, or several to try; none at a leaf.

    def children(self, node: Node, split: Split) -> list[Node]:
        share = node.share / len(split.states)
        return [Node((*node.path, (split.variable, state)), self.answer, share) for state in split.states]


@dataclass(frozen=True, kw_only=True)
class Tree:
    """All that is the same for every node."""

    model: Model
    refiner: Refiner
    count: int = 1 << 62  #: Of the clamps on a path.
    variables: tuple[int, ...] | None = None
    select: Rule | None = None  #: With neither, an answer's `state` has the `candidates`, best first.
    factor_marginals: bool = False
    time_limit: float = math.inf  #: Of the whole tree.
    time_for_each: float = math.inf  #: Of one call of the method.
    #: If the method is safe on threads and dear, how many nodes to take at once.
    at_once: int | None = None

    def visit(self, nodes: Sequence[Node], budget: Budget) -> list[Visit]:
        """Solve the nodes together where the method can. Those that time does not reach stay unsolved."""
        if not self.refiner.resumes and len(nodes) > 1:
            threads = 1 if self.at_once is None else budget.threads
            own = replace(budget, memory=budget.memory // threads, threads=budget.threads // threads)
            return replace(budget, threads=threads).map(
                lambda node: Visit() if budget.expired else self.visit([node], own)[0], nodes
            )
        if self.refiner.resumes and self.at_once is None:
            budget = threads_if_worthwhile(budget, size_of(self.model) * len(nodes))
        reductions = [self._reduce(node) for node in nodes]
        has_children = [self._splits(*pair) for pair in zip(nodes, reductions, strict=True)]
        if self.refiner.resumes or not has_children[0]:
            answers: Sequence[Answer | None] = self._solve(nodes, reductions, budget)
        else:
            answers = [self._solve_if_useful(nodes[0], reductions[0], budget)]

        def finish(index: int) -> Visit:
            node, reduction, answer = nodes[index], reductions[index], answers[index]
            is_leaf = not has_children[index] or (answer is not None and answer.impossible)
            picks = [] if is_leaf else self._choose(node, reduction, answer, budget)
            if answer is not None and not picks and node.path:
                answer = replace(answer, state=None)
            return Visit(answer, tuple(self._split_on(pick, reduction) for pick in picks))

        is_ours = self.variables is None and isinstance(self.select, str) and self.refiner.resumes
        return budget.map(finish, range(len(nodes))) if is_ours else list(map(finish, range(len(nodes))))

    def stand_in(self, node: Node, budget: Budget) -> Answer:
        """What one pass over a node's tables proves, for a node that time did not reach."""
        reduction = self._reduce(node)
        if not len(reduction.variables):
            return reduction.lift(empty_answer(reduction.model))
        return reduction.lift(in_one_pass(Branch(reduction), budget))

    def _reduce(self, node: Node) -> Reduction:
        model = self.model.clamp(dict(node.path)) if node.path else self.model
        return simplify(model, track_factors=self.factor_marginals).centred()

    def _splits(self, node: Node, reduction: Reduction) -> bool:
        if self.variables is not None:
            return bool(self._next_given(reduction))
        return len(node.path) < self.count and len(reduction.variables) > 0

    def _next_given(self, reduction: Reduction) -> list[int]:
        """The first given variable that evidence, earlier clamps and zeros have not fixed, if any."""
        left, given = reduction.variables, np.array(self.variables, np.int64)
        free = given[np.searchsorted(left, given, "right") > np.searchsorted(left, given)]
        return [int(variable) for variable in free[:1]]

    def _solve(self, nodes: Sequence[Node], reductions: Sequence[Reduction], budget: Budget) -> list[Answer]:
        branches = [
            Branch(reduction, node.start)
            for node, reduction in zip(nodes, reductions, strict=True)
            if len(reduction.variables)
        ]
        seconds = self.time_for_each * len(nodes)
        if self.refiner.uses_all_time:
            seconds = min(seconds, _SOLVING_SHARE * self.time_limit * sum(node.share for node in nodes))
        solved = iter(self.refiner.refine(branches, budget.within(seconds)) if branches else ())
        return [
            reduction.lift(next(solved) if len(reduction.variables) else empty_answer(reduction.model))
            for reduction in reductions
        ]

    def _solve_if_useful(self, node: Node, reduction: Reduction, budget: Budget) -> Answer | None:
        """With no warm start, a parent's answer serves only to compare with, or to fall back on."""
        is_greedy = self.variables is None and self.select == "greedy"
        if self.refiner.uses_all_time or not (is_greedy or math.isfinite(self.time_limit)):
            return None
        try:
            return self._solve([node], [reduction], budget)[0]
        except LimitError:  # its branches may still fit
            return None

    def _split_on(self, variable: int, reduction: Reduction) -> Split:
        first, last = starts_of(self.model.cardinalities[: variable + 1])[-2:]
        return Split(variable, tuple(np.flatnonzero(reduction.allowed[first:last]).tolist()))

    def _choose(self, node: Node, reduction: Reduction, answer: Answer | None, budget: Budget) -> list[int]:
        if self.variables is not None:
            return self._next_given(reduction)
        if self.select is None:
            named = [] if answer is None or answer.state is None else list(answer.state.candidates)
            return named if len(node.path) < _TRIAL_DEPTH else named[:1]
        if budget.expired:  # the choice will not be used
            return [int(reduction.variables[0])]
        if self.select != "greedy":
            return [int(reduction.variables[rank(reduction.model, self.select, budget).argmax()])]
        picks: list[int] = reduction.variables[candidates(reduction.model, budget)].tolist()
        return picks if len(picks) == 1 else [self._try_each(picks, node, reduction, answer, budget)]

    def _try_each(
        self, picks: list[int], node: Node, reduction: Reduction, answer: Answer | None, budget: Budget
    ) -> int:
        merits = {}
        trial = node._replace(share=node.share / (len(picks) * (self.count + 1)))
        for pick in picks:
            if budget.expired:
                break
            children = Visit(answer).children(trial, self._split_on(pick, reduction))
            with suppress(LimitError):
                total = add_branches(self._solve(children, list(map(self._reduce, children)), budget))
                merits[pick] = merit(total, answer)
        return max(merits, key=merits.__getitem__, default=picks[0])


def merit(total: Answer, parent: Answer | None) -> tuple[int, float]:
    """More finite bounds are better, then tighter ones; with none, the estimate that moved most."""
    if total.impossible:
        return 2, 0.0
    sides = [side for side in (total.lower, -total.upper) if math.isfinite(side)]
    if sides or parent is None:
        return len(sides), sum(sides)
    return 0, abs(total.log_z - parent.log_z)
