"""The engines of marginal MAP that find states: exactly, from the best assignment, and by local search."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._arrays import Flags, Integers
from ...core.budget import Budget
from ...core.costs import speedup
from ...core.engine import BOUNDS, CERTAIN, GROWTH, Engine, Goal, Offer, Query, Step
from ...core.jit import clock
from ...elimination.exact.engines import QUICK
from ...elimination.max_sum.exact import max_sum
from ...elimination.orders import OrderSearch
from ...models.base import FREE
from ...planning.portfolios import BEST
from ...simplify.reduction import simplify
from ..best_assignment import find_best
from .problem import MarginalProblem, Scored

_SMALL_MODEL = 1000  # Ordering so few variables is too quick to be worth skipping.
_FIRST_SECONDS = 0.03  # Each engine that is limited by time starts with a step of this length.
_LONGEST = 300.0  # With no time limit, none takes a longer one.
_SEARCH_SHARE = 0.3  # The search for orders ends once it has cost this share of running the best.
_HOPE = 100  # A better order may make elimination so many times faster.
_SCORING_SHARE = 0.3  # This share of a step of the best assignment scores what it found.
_LEAST_OPERATIONS = 2e6  # A neighbourhood may take so many, which is about what setting it up costs...
_DEARER = 8  # ...or this many times those of one scoring.
_FIRST_SIZE = 8  # So many variables are freed at first.
_SIZE_GROWTH = 1.3
_PATIENCE = 4  # The search rests once each variable has been freed in vain so many times, on average.
_WHOLE = Query(portfolio=BEST, task="max")


class _Restarting(Engine[MarginalProblem]):
    """Each step is a call of another query, with a longer time limit than the last."""

    seconds = 0.0  #: Of the last step.

    def longer(self, goals: tuple[Goal, ...], promise: float, budget: Budget) -> Iterator[Offer]:
        if self.seconds < _LONGEST * budget.threads:
            seconds = max(_FIRST_SECONDS * budget.threads, GROWTH * self.seconds)
            yield Offer(goals, seconds, threads=budget.threads, promise=promise, shortest=1.5 * self.seconds)

    def begin(self, offer: Offer) -> float:
        """The step's seconds on the clock."""
        self.seconds = offer.seconds
        return offer.seconds / speedup(offer.threads)


class ConstrainedOrdering(Engine[MarginalProblem]):
    name = "ordering"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.problem.has_tables and (orders := self.problem.orders).pays(_SEARCH_SHARE):
            pending = 0.0 if orders.best is None else orders.best.seconds(True, 1) / _HOPE
            yield Offer(
                (Goal.EXACT,), max(orders.trial_seconds, orders.spent / 2), promise=0.3, pending=pending
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        self.problem.orders.improve(budget, _SEARCH_SHARE, self.problem.orders.spent + offer.seconds)
        yield offer.seconds


class FirstConstrainedOrder(ConstrainedOrdering):
    name = "first order"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.problem.has_tables and self.problem.traits.count <= _SMALL_MODEL:
            yield Offer((Goal.EXACT,), 0.0)


class ConstrainedElimination(Engine[MarginalProblem]):
    name = "exact"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        plan = self.problem.orders.best if self.problem.has_tables else None
        if plan is not None and plan.fits(True, budget.memory, budget.max_entries):
            memory = plan.layout(True, budget.memory).bytes
            seconds = plan.seconds(True, 1) + self.problem.expansion_seconds
            yield Offer((Goal.EXACT,), seconds, memory, budget.threads, CERTAIN, detail=plan)

    def work(self, offer: Offer, budget: Budget) -> Step:
        problem = self.problem
        if found := max_sum(replace(offer.detail, tables=problem.model.tables), problem.maximised, budget):
            problem.best, problem.finder = Scored(found[1], found[0], found[0]), "exact"
            yield problem.finding(found[0])


class QuickConstrainedElimination(ConstrainedElimination):
    name, method = "quick exact", "exact"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        return (offer for offer in super().offers(budget) if offer.seconds < QUICK)


class BestAssignmentCutDown(_Restarting):
    """A score is the log of a sum of weights, one of which is that of the whole assignment. No term exceeds
    the best assignment's, so the number of terms times that weight bounds every score."""

    name = "best-assignment"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.problem.whole is None or not self.problem.whole.exact:
            yield from self.longer(BOUNDS, 0.3 * (self.problem.finder == BestAssignmentCutDown.name), budget)

    def work(self, offer: Offer, budget: Budget) -> Step:
        problem, model = self.problem, self.problem.original
        seconds = min(self.begin(offer), budget.unleased().remaining)
        share = budget.unleased().within((1 - _SCORING_SHARE) * seconds)
        problem.whole = best = find_best(model, _WHOLE, replace(share, began=clock()), start=problem.whole)
        is_comparable = not problem.reduction.shift  # or else taking it away would round these numbers off
        if best.assignment is not None:
            states = problem.cut_down(best.assignment)
            scored = problem.score(states, budget, _SCORING_SHARE * seconds)
            if is_comparable and np.array_equal(problem.lifted(states), best.assignment[problem.over]):
                scored = scored._replace(lower=min(max(scored.lower, best.score), scored.upper))
            problem.offer(scored, BestAssignmentCutDown.name)
        terms = np.delete(np.where(model.evidence == FREE, model.cardinalities, 1), problem.over)
        is_usable = is_comparable or best.impossible
        yield problem.finding(best.upper + float(np.log(terms).sum()) if is_usable else math.inf)


class FirstCutDown(BestAssignmentCutDown):
    """There are states to return however little time there is."""

    name, method = "first assignment", "best-assignment"


class Neighbourhoods(Engine[MarginalProblem]):
    """Free a few maximised variables that lie close together, and choose their states exactly."""

    name = "local-search"
    _size, _in_vain, _steps = float(_FIRST_SIZE), 0.0, 0
    _score = -math.inf  # of the states around which it searched in vain

    def offers(self, budget: Budget) -> Iterator[Offer]:
        problem = self.problem
        is_open = self._in_vain < _PATIENCE * problem.maximised.sum() or problem.best.lower > self._score
        is_open &= problem.has_tables and problem.best.states is not None and problem.maximised.any()
        if is_open and (plan := problem.parts.plan) is not None:
            seconds = _FIRST_SECONDS / 3 + 2 * _DEARER * plan.seconds(True, 1) + problem.expansion_seconds
            yield Offer((Goal.LOWER,), seconds, threads=budget.threads, promise=0.3)

    def work(self, offer: Offer, budget: Budget) -> Step:
        """One neighbourhood."""
        problem, size, self._steps = self.problem, self._size, self._steps + 1
        assert problem.parts.plan is not None
        operations = max(_LEAST_OPERATIONS, _DEARER * problem.parts.plan.operations)
        maximised, generator = (
            np.flatnonzero(problem.maximised),
            np.random.default_rng([budget.seed, self._steps]),
        )
        states = self._best_with(
            self._near(int(generator.choice(maximised)), round(size)), operations, budget
        )
        if states is not None and not problem.is_best(states):
            problem.offer(problem.score(states, budget, _DEARER * offer.seconds), self.name)
            yield problem.finding()
        has_gained, self._score = problem.best.lower > self._score, problem.floor
        self._in_vain = 0.0 if has_gained else self._in_vain + (1 if states is None else size)
        self._size = (
            max(1.0, size / _SIZE_GROWTH) if states is None else min(size * _SIZE_GROWTH, len(maximised))
        )

    def _near(self, centre: int, size: int) -> Flags:
        graph, maximised = self.problem.orders.graph, self.problem.maximised
        freed, seen, waiting = np.zeros(len(maximised), np.bool_), {centre}, deque([centre])
        while waiting and size:
            variable = waiting.popleft()
            freed[variable] = maximised[variable]
            size -= int(maximised[variable])
            fresh = set(graph.neighbours[graph.starts[variable] : graph.starts[variable + 1]].tolist()) - seen
            seen |= fresh
            waiting.extend(fresh)
        return freed

    def _best_with(self, freed: Flags, operations: float, budget: Budget) -> Integers | None:
        """None if that costs too much."""
        problem = self.problem
        clamps = np.full(len(freed), FREE)
        clamps[problem.maximised] = problem.best.states
        clamps[freed] = FREE
        clamps.flags.writeable = False
        reduction = simplify(problem.model._with(evidence=clamps))
        maximised, row = freed[reduction.variables], np.zeros((1, len(reduction.variables)), np.int64)
        if reduction.impossible:
            return None
        if maximised.any():
            plan = OrderSearch(reduction.model.tables, budget, last=maximised).improve(budget, seconds=0)
            if plan is None or plan.operations > operations:
                return None
            if not plan.fits(True, budget.memory, budget.max_entries):
                return None
            if (found := max_sum(plan, maximised, budget)) is None or found[1] is None:
                return None
            row[0, maximised] = found[1]
        states: Integers = reduction.lift_states(row)[0, problem.maximised]
        return states


class Rescoring(_Restarting):
    """Narrow the interval for the score of the best states, where their sum was too wide to be exact."""

    name = "scoring"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        best = self.problem.best
        if best.upper > self.problem.floor:
            share = (best.upper - best.lower) / self.ledger.gap if self.ledger.gap < math.inf else 1.0
            yield from self.longer((Goal.LOWER,), 0.3 + min(share, 1.0), budget)

    def work(self, offer: Offer, budget: Budget) -> Step:
        problem, seconds = self.problem, self.begin(offer)
        assert problem.best.states is not None
        problem.offer(problem.score(problem.best.states, budget, seconds, again=True), self.name)
        reached = self.ledger.upper if self.ledger.upper <= problem.floor else math.inf
        yield problem.finding(reached if problem.maximised.any() else problem.best.upper)
