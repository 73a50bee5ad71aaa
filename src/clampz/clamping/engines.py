"""The clamping tree as engines: for exact answers, for tighter bounds, and for sharing work out."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .._arrays import Integers
from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import BOUNDS, CERTAIN, GROWTH, Engine, Goal, Offer, Step
from ..core.estimates import MISSED
from ..core.executors import worker_count
from ..core.finding import Estimate, Finding
from ..elimination.exact.choose import WORTH_A_SECOND_LOOK, Route, cover_route, fastest
from ..elimination.exact.engines import Conditioning
from ..elimination.exact.plan import ExactPlan, plan_exact
from ..elimination.exact.run import run_exact
from ..elimination.orders import restricted_order
from ..elimination.shared_orders import Orders
from ..peeling.growing import Leader, upper_beliefs
from ..peeling.warm_start import WarmStart, bound_from
from ..simplify.problem import OnSpins, Problem
from ..simplify.trivial_bounds import trivial_bounds
from ..variational.dense.costs import fitting_seconds, inverse_seconds
from ..variational.dense.engines import Modes, matrix_bytes
from ..variational.interface import Branch, Refiner
from .cutset import plan_cutset
from .growth import Growth
from .tree import Tree

_CLAMPING_GAIN = 3  # Clamping is at most so many times faster: smaller tables run faster, and get new orders.
_BRANCHES_FOR_A_THREAD = 8  # So many at once even out the load, and are few enough to stop soon.
_SLOW = 1.0  # A plan that fits the memory is worth clamping only if it takes more seconds than this.
_PLANNING_SHARE = 0.02  # Planning a cutset costs about this share of the time that it may take.
_LONGEST_CUTSET = 1e6  # No cutset of more seconds is sought.
_PASSES_IN_A_NODE = 30  # Bounding one node costs so many forward passes.
_NODE_SECONDS = 0.3  # Its tables are made small enough for this, since more nodes gain more.
_SECONDS_TO_CLAMP = 2e-3  # The interpreter takes this long for each node.
_NODES_PER_SPLIT = 2  # A split makes so many nodes, and no step is shorter than one split.
_WORTH_THREADS = 2e5  # With fewer entries in a node's tables, threads only wait for the interpreter.
_TREE_MEMORY = 0.5  # The rest is for the tables of the nodes being solved.
_BYTES_PER_NODE = 4000  # A node takes so much, apart from its states.
_BYTES_PER_STATE = 70  # A node has two answers with marginals and their bounds, and a start for its branches.
_BYTES_PER_ENTRY = 16  # Each of the two may have the factors' marginals too.
_LEAST_GAP = 1e-12  # A branch whose bounds have met, but which is not exact, is ranked by this gap.
_BETWEEN_SUMS = 0.03  # Adding up the tree costs as much as a small node, so it waits for so much work.
_SWEEPS_IN_A_NODE = 30  # Clamping a dense model and solving its mean field costs so many sweeps...
_INVERSES_IN_A_NODE = 4  # ...and so many inverses more, if the spins are correlated.
_TREE_PROMISE = 0.2  # The tree's gap is expected to fall as this power of its time.
_MODES_PROMISE = 0.02  # Clamps raise mean field slowly, but they go on doing so.
_MUCH_TIGHTER = (
    4  # The tree's estimate beats the root's, which had far more work, only if it is so much tighter.
)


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


class CutsetPlanning(Engine[Problem]):
    """Looks for a few variables whose clamping lets elimination fit each branch, or be shared by an executor.

    Each step allows the branches more time than the last, until they fit.
    """

    name = "cutset"
    _plan: ExactPlan | None = None  # that the last step began from
    _allowed = 0.0  # the seconds that it allowed
    _has_found = False
    _limits: Budget  # those of the whole call, which the route will have

    def _workers(self, budget: Budget) -> int:
        return budget.threads if self.query.executor is None else worker_count(self.query.executor)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (orders := self.ledger.note(Orders)) is None:
            return
        self._limits = budget
        if (plan := orders.plan) is None:
            if not self._allowed and self.problem.traits.is_spins:  # a vertex cover may still be small
                yield Offer((Goal.EXACT,), orders.search.trial_seconds, detail=_LONGEST_CUTSET)
            return
        seconds, is_new = (
            plan.seconds(False, 1),
            self._plan is None or 2 * plan.operations < self._plan.operations,
        )
        if seconds < _SLOW and plan.fits(self.query.needs_marginals, budget.memory, budget.max_entries):
            return
        allowed = max(_CLAMPING_GAIN * plan.seconds(self.query.needs_marginals, 1), _SLOW)
        if not is_new and (self._has_found or (allowed := GROWTH * self._allowed) > _LONGEST_CUTSET):
            return
        least = (seconds / _CLAMPING_GAIN if is_new else self._allowed / _CLAMPING_GAIN) / self._workers(
            budget
        )
        yield Offer(
            (Goal.EXACT,),
            _PLANNING_SHARE * min(allowed, 30 * _SLOW),
            promise=CERTAIN / 10,
            pending=least,
            detail=allowed,
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        orders, query = self.ledger.note(Orders), self.query
        assert orders is not None
        limits = replace(budget, threads=self._limits.threads, memory=self._limits.memory)
        self._plan, self._allowed = orders.plan, offer.detail
        whole = self._route(query.needs_marginals, limits)
        alone = self._route(False, limits) if query.needs_marginals and not query.marginal_bounds else None
        self._has_found = whole is not None
        yield Finding(note=Conditioning(whole, alone))

    def _route(self, marginals: bool, budget: Budget) -> Route | None:
        """Enumerating a vertex cover in blocks is conditioning too, and may be the faster."""
        route, with_factors = self._by_cutset(marginals, budget), self.query.factor_marginals and marginals
        if with_factors or (route is not None and route.wall_seconds <= WORTH_A_SECOND_LOOK):
            return route
        return fastest(route, cover_route(self.problem.model, budget, marginals, clamping=True))

    def _by_cutset(self, marginals: bool, budget: Budget) -> Route | None:
        executor, workers = self.query.executor, self._workers(budget)
        memory = budget.memory if executor is None else budget.memory * workers  # each task has its own
        pooled = replace(budget, threads=workers, memory=memory)
        if self._plan is None or not (cutset := plan_cutset(self._plan, pooled, marginals, self._allowed)):
            return None
        tree = Tree(
            model=self.problem.model,
            refiner=_Eliminating(cutset.order, marginals),
            variables=cutset.variables,
            factor_marginals=self.query.factor_marginals and marginals,
            at_once=_BRANCHES_FOR_A_THREAD * workers,
        )
        threads, memory = (budget.threads, budget.memory) if executor is None else (1, 0)

        def run(share: Budget) -> Answer:
            share = replace(share, memory=budget.memory)
            return Growth(tree, share, executor).total(share)

        return Route.in_one_piece(cutset.seconds, threads, memory, run)


class _Bounding(Refiner):
    """One round of bounded elimination on each branch, by the schemes that served its parent."""

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        own = replace(budget, memory=int((1 - _TREE_MEMORY) * budget.memory / budget.threads), threads=1)

        def bound(branch: Branch) -> Answer:
            reduction, start = branch.reduction, branch.state
            answer = bound_from(reduction.model, start.restricted(reduction), own)
            reason = budget.stop_reason if budget.expired else answer.stop_reason
            return replace(
                answer, stop_reason=reason, state=answer.state and answer.state.lifted(reduction, start)
            )

        return budget.map(bound, branches)


class _BestFirst(Engine[Problem]):
    """A tree that keeps growing where it has most to gain, until it fills its share of the memory."""

    _growth: Growth | None = None
    _node_seconds = 0.0
    _spent = 0.0
    _has_ended = False

    @abstractmethod
    def _planted(self, budget: Budget) -> Growth: ...

    @abstractmethod
    def _finding(self, answer: Answer) -> Finding: ...

    def _offer(self, goals: tuple[Goal, ...], threads: int, promise: float) -> Iterator[Offer]:
        if not (self.limit or self._has_ended):
            seconds = max(_NODES_PER_SPLIT * self._node_seconds, self._spent / 4)
            yield Offer(
                goals,
                seconds,
                self.bytes_held,
                threads,
                promise,
                shortest=self._node_seconds,
                longest=seconds,
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        budget, traits = replace(budget, memory=budget.memory + int(self.bytes_held)), self.problem.traits
        node_bytes = _BYTES_PER_NODE + _BYTES_PER_STATE * traits.states
        node_bytes += _BYTES_PER_ENTRY * traits.entries * self.query.factor_marginals
        if (growth := self._growth) is None:
            self._growth = growth = self._planted(budget)
            yield self._node_seconds
        end, summed_at = self._spent + offer.seconds, self._spent
        while self._spent < end and not (growth.is_complete or self.limit):
            self._spent += (seconds := growth.grow(budget) * self._node_seconds)
            self.bytes_held = growth.held * node_bytes
            self.limit = "memory" if self.bytes_held > _TREE_MEMORY * budget.memory else ""
            if self._spent > summed_at + _BETWEEN_SUMS or budget.expired:
                summed_at = self._spent
                yield self._finding(growth.answer(budget))
            yield seconds
        self._has_ended = growth.is_complete and not budget.expired
        if summed_at < self._spent or growth.is_complete:
            yield self._finding(growth.answer(budget))

    def release(self) -> None:
        super().release()
        self._growth = None


class BestFirstClamping(_BestFirst):
    """Splits the branch that holds the most gap, once tables can grow no more. It ends exact."""

    name = "clamping"
    _bits = 0.0  # of the nodes' tables
    _root_gap = math.inf

    def offers(self, budget: Budget) -> Iterator[Offer]:
        leader = self.ledger.note(Leader)
        if leader is None or not self.ledger.gap or not (self._growth or leader.is_at_limit):
            return
        if self._growth is None:
            seconds = _NODE_SECONDS / _PASSES_IN_A_NODE
            self._bits = min(leader.widths.bits_within(seconds, budget.memory), leader.widths.bits)
            self._node_seconds = _SECONDS_TO_CLAMP + _PASSES_IN_A_NODE * leader.widths.seconds(self._bits)
        threads = budget.threads if self.problem.traits.count * 2.0**self._bits >= _WORTH_THREADS else 1
        yield from self._offer((*BOUNDS, Goal.INTERVALS), threads, _TREE_PROMISE)

    def _planted(self, budget: Budget) -> Growth:
        ledger, leader, with_factors = self.ledger, self.ledger.note(Leader), self.query.factor_marginals
        assert leader is not None
        self._root_gap = ledger.gap
        start = WarmStart(leader.scheme, self._bits, with_factors, ledger.assignment, upper_beliefs(ledger))
        tree = Tree(
            model=self.problem.model,
            refiner=_Bounding(),
            factor_marginals=with_factors,
            at_once=budget.threads,
        )
        return Growth(tree, budget, start=Answer(log_z=0.0, state=start), urgency=self._urgency)

    def _urgency(self, answer: Answer) -> float:
        """The log of the weight in doubt. Marginal bounds need heavy branches split, however tight."""
        floor = 1.0 if self.query.marginal_bounds else _LEAST_GAP
        return answer.upper + math.log(floor - math.expm1(min(0.0, -answer.gap)))

    def _finding(self, answer: Answer) -> Finding:
        method = "exact" if answer.exact else "clamping"
        finding = replace(Finding.of(answer, math.inf), method=method, iterations=0)
        is_better = _MUCH_TIGHTER * answer.gap < self._root_gap
        is_better |= self.ledger.bare_estimate().log_z < answer.lower - MISSED
        return finding if answer.exact or is_better else replace(finding, estimate=None)


class ClampedMeanField(_BestFirst, OnSpins):
    """Splits the heaviest branch of a dense model, so that mean field counts more than one mode."""

    name, method = "clamped mean field", "mean-field"
    _correlates = False

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits = self.problem.traits
        if self._growth is None:
            plain = _SECONDS_TO_CLAMP + _SWEEPS_IN_A_NODE * fitting_seconds(traits.count, traits.links / 2)
            dear = plain + _INVERSES_IN_A_NODE * inverse_seconds(traits.count)
            self._correlates = bool(matrix_bytes(traits, budget)) and dear < _NODE_SECONDS / 4
            self._node_seconds = dear if self._correlates else plain
        if self.ledger.note(Modes) is not None and self._node_seconds < _NODE_SECONDS:
            yield from self._offer((Goal.LOWER,), 1, _MODES_PROMISE)

    def _planted(self, budget: Budget) -> Growth:
        from ..variational.dense.modes import ModeFinder, PartingModes  # SciPy is slow to import

        found = self.ledger.note(Modes)
        assert found is not None
        refiner = PartingModes(ModeFinder(self.model, self._correlates), found.modes)
        return Growth(
            Tree(model=self.model, refiner=refiner, at_once=1), budget, urgency=lambda own: own.lower
        )

    def _finding(self, answer: Answer) -> Finding:
        """With no fields the marginals are even, which a tree that is not cannot show."""
        estimate = replace(Estimate.of(answer, 2), basis="bounds") if self.model.fields.any() else None
        return Finding(lower=answer.lower, estimate=estimate)
