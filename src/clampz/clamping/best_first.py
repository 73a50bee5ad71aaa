"""Best-first clamping: split the branch that holds the most gap, for as long as there is time.

A node is a connected simple model. Clamping one of its variables gives a branch for each state, and
a branch falls into parts, which are nodes again; equal models share one node. Bounds add over
branches and multiply over parts, and a node keeps its own where they are tighter. So every node's
bounds hold at every moment and only tighten, and a search that runs out of nodes is exact.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._arrays import Integers
from ..core.answer import Answer, add_branches, log_sum, tightened
from ..core.budget import Budget
from ..models import Model
from ..simplify.components import Component, multiply_parts, split_components
from ..simplify.reduction import Reduction, simplify
from ..simplify.running import empty_answer
from ..variational.interface import Branch, Refiner

_TRIAL_DEPTH = 3  # Down to this depth, a clamp is chosen by trying several.
_TRIALS = 3  # So many are tried.
_BYTES_PER_NODE = 8000
_BYTES_PER_ENTRY = 100
_LEAST_GAP = 1e-12  # A branch whose bounds have met, but which is not exact, is ranked by this gap.


#: The variables worth clamping in a node, best first, given the answer that the method gave for it.
Candidates = Callable[[Answer], Sequence[int]]


@dataclass(eq=False)
class _Subtree:
    model: Model
    answer: Answer
    lower: float
    upper: float
    variable: int = -1
    branches: list["_Clamp"] = field(default_factory=list)
    is_stale: bool = False  #: Whether `answer` lags behind the branches.

    def refresh(self) -> None:
        self.upper = min(self.upper, log_sum(branch.upper for branch in self.branches))
        self.lower = max(self.lower, log_sum(branch.lower for branch in self.branches))
        self.is_stale = True
        if self.upper == -math.inf or not any(branch.open_nodes for branch in self.branches):
            self.mix()
            self.branches = []

    def mix(self) -> None:
        total = add_branches([branch.answer() for branch in self.branches])
        total = replace(total, clamped=tuple(dict.fromkeys([self.variable, *total.clamped])))
        own = replace(total, lower=self.lower, upper=self.upper)
        self.answer = total if total.exact else tightened(total, own)
        self.lower, self.upper, self.is_stale = self.answer.lower, self.answer.upper, False


@dataclass(eq=False)
class _Clamp:
    reduction: Reduction
    parts: list[Component]
    nodes: list[_Subtree]

    @property
    def lower(self) -> float:
        return self._offset + sum(node.lower for node in self.nodes)

    @property
    def upper(self) -> float:
        return self._offset + sum(node.upper for node in self.nodes)

    @property
    def _offset(self) -> float:
        return -math.inf if self.reduction.impossible else self.reduction.model.offset

    @property
    def open_nodes(self) -> list[_Subtree]:
        return [] if self.upper == -math.inf else [node for node in self.nodes if not node.answer.exact]

    def answer(self) -> Answer:
        model = self.reduction.model
        if not self.parts:
            return self.reduction.lift(replace(empty_answer(model), marginal_bounds=np.zeros((0, 2))))
        answers, with_factors = [node.answer for node in self.nodes], self.reduction.targets is not None
        return self.reduction.lift(multiply_parts(model, self.parts, answers, with_factors))


class BestFirst:
    """A clamping tree that grows one split at a time, by any method that can refine branches."""

    def __init__(
        self,
        model: Model,
        root: Answer,
        refiner: Refiner,
        candidates: Candidates,
        *,
        track_factors: bool,
        by_mass: bool,
    ) -> None:
        """`by_mass` opens the branches of most weight however tight they are, as marginal bounds need."""
        self._root, self._refiner, self._candidates = (
            _Subtree(model, root, root.lower, root.upper),
            refiner,
            candidates,
        )
        self._track_factors, self._floor = track_factors, 1.0 if by_mass else _LEAST_GAP
        self._known: dict[bytes, _Subtree] = {}
        self.bytes = 0  #: Held by the nodes, roughly.

    @property
    def bounds(self) -> tuple[float, float]:
        return self._root.lower, self._root.upper

    @property
    def node_count(self) -> int:
        return len(self._known)

    @property
    def is_exact(self) -> bool:
        return self._root.answer.exact

    def answer(self) -> Answer:
        stack = [self._root]
        while stack:  # children first, with no recursion since a path can be as long as the model
            stale = [node for branch in stack[-1].branches for node in branch.nodes if node.is_stale]
            if stale and stack[-1].is_stale:
                stack += stale
            elif (node := stack.pop()).is_stale:
                node.mix()
        return self._root.answer

    def expand(self, budget: Budget) -> None:
        """Clamp one variable in one branch."""
        path = [self._root]
        while branches := [branch for branch in path[-1].branches if branch.open_nodes]:
            nodes = max(branches, key=self._urgency).open_nodes
            path.append(max(nodes, key=lambda node: node.upper - node.lower))
        leaf = path[-1]
        if not leaf.branches:
            variables = self._candidates(leaf.answer)[: _TRIALS if len(path) <= _TRIAL_DEPTH else 1]
            trials = [(variable, self._branches(leaf, variable, budget)) for variable in variables]
            if budget.expired:  # the branches were cut short, and their estimates would spoil the mixture
                return
            leaf.variable, leaf.branches = min(trials, key=lambda trial: _looseness(trial[1]))
        for node in reversed(path):
            node.refresh()

    def _urgency(self, branch: _Clamp) -> float:
        return branch.upper + math.log(self._floor - math.expm1(min(0.0, branch.lower - branch.upper)))

    def _branches(self, node: _Subtree, variable: int, budget: Budget) -> list[_Clamp]:
        branches, fresh = [], {}
        for state in range(node.model.cardinalities[variable]):
            reduction = simplify(node.model.clamp({variable: state}), track_factors=self._track_factors)
            parts = split_components(reduction.model) if len(reduction.variables) else []
            keys = [_digest(part.model) for part in parts]
            for key, part in zip(keys, parts, strict=True):
                if key not in self._known:
                    own = replace(reduction, model=part.model, variables=reduction.variables[part.variables])
                    fresh[key] = Branch(own, node.answer)
            branches.append((reduction, parts, keys))
            self.bytes += _BYTES_PER_NODE + _BYTES_PER_ENTRY * len(reduction.model.tables.values)
        answers = self._refiner.refine(list(fresh.values()), budget)
        for (key, branch), answer in zip(fresh.items(), answers, strict=True):
            self._known[key] = _Subtree(branch.reduction.model, answer, answer.lower, answer.upper)
        return [
            _Clamp(reduction, parts, [self._known[key] for key in keys])
            for reduction, parts, keys in branches
        ]


def _looseness(branches: list[_Clamp]) -> tuple[float, float]:
    upper, lower = (log_sum(getattr(branch, side) for branch in branches) for side in ("upper", "lower"))
    return 0.0 if upper == -math.inf else upper - lower, upper


def _digest(model: Model) -> bytes:
    tables, digest = model.tables, hashlib.blake2b(digest_size=20)
    arrays: list[Integers] = [np.array([len(tables.cardinalities), tables.factor_count]), *tables[:3]]
    for array in (*arrays, tables.values):
        digest.update(array.tobytes())
    return digest.digest()
