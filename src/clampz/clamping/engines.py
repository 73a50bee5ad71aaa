"""The clamping tree as engines: for exact answers, for tighter bounds, and for sharing work out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .._arrays import Integers
from ..core.answer import Answer, tightened
from ..core.budget import Budget
from ..core.engine import Engine, Quote
from ..core.estimates import MISSED
from ..core.executors import worker_count
from ..core.finding import Finding
from ..elimination.bounded.engines import bounder_of
from ..elimination.bounded.warm_start import WarmStart, bound_from
from ..elimination.exact.choose import WORTH_A_SECOND_LOOK, Route, cover_route, direct_route, fastest
from ..elimination.exact.engines import Elimination
from ..elimination.exact.plan import plan_exact
from ..elimination.exact.run import run_exact
from ..elimination.orders import restricted_order
from ..elimination.shared_orders import best_plan
from ..simplify.problem import Problem
from ..simplify.trivial_bounds import trivial_bounds
from ..variational.interface import Branch, Refiner
from .best_first import BestFirst
from .cutset import plan_cutset
from .depth_first import DepthFirst
from .tree import Tree

_CLAMPING_GAIN = 3  # at most: smaller tables run faster, and each branch gets an order of its own
_BRANCHES_FOR_A_THREAD = 8  # at once: enough to even out the load, and few enough to stop soon
_NODE_SHARE = 1 / 30  # of the time, for one node of the best-first tree
_WORTH_THREADS = 2e5  # entries of a node's tables; below it, threads only wait for the interpreter
_TREE_MEMORY = 0.5  # the rest is for the tables of the nodes being solved
_MUCH_TIGHTER = 4  # times; only then does the tree's estimate beat the root's, which had far more work


class LeavesOnly(Refiner):
    """A method that is too dear to run on a node that will be split."""

    @property
    def resumes(self) -> bool:
        return False

    @property
    def uses_all_time(self) -> bool:
        return True


@dataclass(frozen=True)
class _Eliminating(LeavesOnly):
    order: Integers
    marginals: bool

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        return [self._solve(branch, budget) for branch in branches]

    def _solve(self, branch: Branch, budget: Budget) -> Answer:
        model = branch.reduction.model
        plan = plan_exact(model.tables, restricted_order(self.order, branch.reduction.variables))
        return (plan and run_exact(plan, budget, self.marginals)) or trivial_bounds(model, budget)


class CutsetConditioning(Elimination):
    """Clamps a few variables so that elimination fits each branch. With an executor, its workers do those."""

    name = "cutset"

    def route(self, seconds: float, budget: Budget) -> Route | None:
        """Enumerating a vertex cover in blocks is conditioning too, and may be the faster."""
        route = self._by_cutset(seconds, budget)
        if self.query.factor_marginals or (route is not None and route.seconds <= WORTH_A_SECOND_LOOK):
            return route
        return fastest(route, cover_route(self.problem.model, budget, self.with_marginals, clamping=True))

    def _by_cutset(self, seconds: float, budget: Budget) -> Route | None:
        plan, executor, marginals = best_plan(self.problem, budget), self.query.executor, self.with_marginals
        workers = budget.threads if executor is None else worker_count(executor)
        if plan is None or plan.seconds(marginals, 1) > _CLAMPING_GAIN * seconds * workers:
            return None
        memory = budget.memory if executor is None else budget.memory * workers  # each task has its own
        pooled = replace(budget, threads=workers, memory=memory)
        if (cutset := plan_cutset(plan, pooled, marginals, seconds)) is None:
            return None
        tree = Tree(
            model=self.problem.model,
            refiner=_Eliminating(cutset.order, marginals),
            count=len(cutset.variables),
            variables=cutset.variables,
            factor_marginals=self.query.factor_marginals and marginals,
            at_once=_BRANCHES_FOR_A_THREAD * workers,
        )
        return Route(cutset.seconds, lambda share: DepthFirst(tree, share, executor).total())


class LogZAlone(CutsetConditioning):
    """Exact log Z where the second pass, for the marginals, does not fit. Other engines estimate those."""

    name = "exact log Z"

    @property
    def with_marginals(self) -> bool:
        return False

    def route(self, seconds: float, budget: Budget) -> Route | None:
        if not self.query.needs_marginals or self.query.marginal_bounds:
            return None
        plan = best_plan(self.problem, budget)
        route = direct_route(self.problem.model, plan, budget, False, False, may_give_up=True)
        return route if route is not None and route.seconds <= seconds else super().route(seconds, budget)


class _Bounding(Refiner):
    """One round of bounded elimination on each branch, by the schemes that served its parent."""

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        own = replace(budget, memory=int((1 - _TREE_MEMORY) * budget.memory / budget.threads), threads=1)

        def bound(branch: Branch) -> Answer:
            return bound_from(branch.reduction.model, branch.state.restricted(branch.reduction), own)

        return budget.map(bound, branches)


class BestFirstClamping(Engine[Problem]):
    """Splits the branch that holds the most gap, for when tables can grow no more. It ends exact."""

    name = "clamping"
    _start: WarmStart | None = None

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        bounder = bounder_of(self.problem)
        if bounder is None or budget.expired or not self.ledger.gap:
            return None
        self._start = bounder.warm_start(_NODE_SHARE * seconds)
        return None if self._start is None else Quote(0, 0)

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        model, query, start, known = self.problem.model, self.query, self._start, self.ledger.answer()
        assert start is not None
        budget = budget.within(seconds)
        again = bound_from(model, start, budget)  # which finds the variables worth clamping
        tree = BestFirst(
            model,
            again if again.exact else tightened(again, known),
            _Bounding(),
            lambda answer: answer.state.candidates,
            track_factors=query.factor_marginals,
            by_mass=query.marginal_bounds,
        )
        if self.problem.traits.count * 2.0**start.bits < _WORTH_THREADS:
            budget = replace(budget, threads=1)
        while not (budget.expired or tree.is_exact or tree.bytes > _TREE_MEMORY * budget.memory):
            tree.expand(budget)
            lower, upper = tree.bounds
            if upper - lower <= query.gap:
                break
            yield _own(Finding(lower=lower, upper=upper), known)
        answer = tree.answer()
        finding = replace(
            _own(Finding.of(answer, math.inf), known), method="exact" if answer.exact else "clamping"
        )
        is_better = _MUCH_TIGHTER * answer.gap < known.gap or known.log_z < answer.lower - MISSED
        yield finding if answer.exact or is_better else replace(finding, estimate=None)


def _own(finding: Finding, known: Answer) -> Finding:
    """Without the bounds that the tree's root only took from the ledger."""
    if finding.lower == finding.upper:
        return finding
    return replace(
        finding,
        lower=finding.lower if finding.lower > known.lower else -math.inf,
        upper=finding.upper if finding.upper < known.upper else math.inf,
    )
