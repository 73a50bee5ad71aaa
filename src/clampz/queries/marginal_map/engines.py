"""The engines of marginal MAP that find states: exactly, from the best assignment, and by local search."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from ..._arrays import Flags, Integers
from ...core.budget import Budget
from ...core.costs import INSTANT
from ...core.engine import Engine, Quote
from ...core.finding import Finding
from ...elimination.max_sum.exact import max_sum
from ...elimination.max_sum.orders import ConstrainedOrders
from ...models.base import FREE
from ...simplify.reduction import simplify
from ..best_assignment import most_probable
from .problem import MarginalProblem, Scored

_ORDERING_SHARE = 0.3  # of a turn of exact elimination
_OVERRUN = 2  # times its turn, for an elimination that is slower than its quote
_SCORING_SHARE = 0.3  # of a turn of the best assignment
_SMALL_MODEL = 1000  # variables; ordering so few is too quick to be worth skipping
_LEAST_OPERATIONS, _DEARER = 2e6, 8  # of a neighbourhood: about its setting up; and against one scoring
_FIRST_SIZE, _GROWTH = 8, 1.3  # the variables that are freed
_PATIENCE = 4  # times that each variable is freed in vain, on average


class ConstrainedElimination(Engine[MarginalProblem]):
    name = "exact"

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        return None if budget.expired and self.problem.traits.count > _SMALL_MODEL else Quote(0, 0)

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        problem = self.problem
        plan = problem.orders.improve(budget.within(_ORDERING_SHARE * seconds), _ORDERING_SHARE * seconds)
        if plan is None or plan.seconds(True, budget.threads) > max(seconds, INSTANT):
            return
        if plan.fits(True, budget.memory, budget.max_entries) and (
            found := max_sum(plan, problem.maximised, budget.within(_OVERRUN * seconds))
        ):
            problem.best, problem.finder = Scored(found[1], found[0], found[0]), self.name
            yield problem.finding(found[0])


class BestAssignmentCutDown(Engine[MarginalProblem]):
    """A score is the log of a sum of weights, one of which is that of the whole assignment. No term exceeds
    the best assignment's, so the number of terms times that weight bounds every score."""

    name = "best-assignment"

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        whole = self.problem.whole
        return None if whole is not None and (whole.exact or budget.expired) else Quote(0, 0)

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        problem, model = self.problem, self.problem.original
        problem.whole = best = most_probable(
            model,
            time_limit=(1 - _SCORING_SHARE) * seconds,
            memory=max(1, budget.memory),
            max_width=budget.max_width,
            threads=budget.threads,
            seed=budget.seed,
            start=problem.whole,
        )
        is_comparable = not problem.reduction.shift  # or else taking it away would round these numbers off
        if best.assignment is not None:
            states = problem.cut_down(best.assignment)
            scored = problem.score(states, budget, _SCORING_SHARE * seconds)
            if is_comparable and np.array_equal(problem.lifted(states), best.assignment[problem.over]):
                scored = scored._replace(lower=min(max(scored.lower, best.score), scored.upper))
            problem.offer(scored, self.name)
        terms = np.delete(np.where(model.evidence == FREE, model.cardinalities, 1), problem.over)
        is_usable = is_comparable or best.impossible
        yield problem.finding(best.upper + float(np.log(terms).sum()) if is_usable else math.inf)


class Neighbourhoods(Engine[MarginalProblem]):
    """Free a few maximised variables that lie close together, and choose their states exactly."""

    name = "local-search"

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        problem = self.problem
        if budget.expired or problem.best.states is None or not problem.maximised.any():
            return None
        plan = problem.parts.plan
        return None if plan is None else Quote(_DEARER * plan.seconds(True, budget.threads), 0)

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        problem, turn = self.problem, budget.within(seconds)
        assert problem.parts.plan is not None
        operations = max(_LEAST_OPERATIONS, _DEARER * problem.parts.plan.operations)
        generator = np.random.default_rng([budget.seed, len(self.ledger.turns)])
        maximised, size, in_vain = np.flatnonzero(problem.maximised), float(_FIRST_SIZE), 0.0
        while not turn.expired and in_vain < _PATIENCE * len(maximised):
            freed = self._near(int(generator.choice(maximised)), round(size))
            states, before = self._best_with(freed, operations, turn), problem.floor
            if states is not None and not problem.is_best(states):
                problem.offer(problem.score(states, turn, seconds), self.name)
                yield problem.finding()
            in_vain = 0.0 if problem.best.lower > before else in_vain + (1 if states is None else size)
            size = max(1.0, size / _GROWTH) if states is None else min(size * _GROWTH, len(maximised))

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
            plan = ConstrainedOrders(reduction.model.tables, maximised, budget.seed).improve(budget, 0)
            if plan is None or plan.operations > operations:
                return None
            if not plan.fits(True, budget.memory, budget.max_entries):
                return None
            if (found := max_sum(plan, maximised, budget)) is None or found[1] is None:
                return None
            row[0, maximised] = found[1]
        states: Integers = reduction.lift_states(row)[0, problem.maximised]
        return states


class Rescoring(Engine[MarginalProblem]):
    """Narrow the interval for the score of the best states, where their sum was too wide to be exact."""

    name = "scoring"

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        best = self.problem.best
        return None if budget.expired or best.upper <= self.problem.floor else Quote(0, 0)

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        problem = self.problem
        assert problem.best.states is not None
        problem.offer(problem.score(problem.best.states, budget, seconds, again=True), self.name)
        reached = self.ledger.upper if self.ledger.upper <= problem.floor else math.inf
        yield problem.finding(reached if problem.maximised.any() else problem.best.upper)
