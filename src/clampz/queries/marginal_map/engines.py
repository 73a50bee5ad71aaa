"""The engines of marginal MAP that find states: exactly, from the best assignment, and by local search."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._arrays import Flags, Integers
from ...core.answer import Answer
from ...core.budget import Budget
from ...core.engine import BOUNDS, GROWTH, Goal, Offer, Query, Step
from ...core.slices import Work
from ...elimination.exact.engines import QUICK, drawing_offer
from ...elimination.max_sum.exact import best_few
from ...elimination.orders import OrderSearch
from ...elimination.shared_orders import Orders
from ...models.base import FREE
from ...optimisation.heuristics import favourite_states
from ...planning.nested import NestedRun
from ...planning.portfolios import BEST
from ...planning.solver import setup_quote
from ...simplify.normalisation import TIE, Normalised, normalise
from ...simplify.problem import Hints, Problem
from ...simplify.reduction import simplify
from .leaders import Scored, Scoring

_SECONDS_PER_STATE = 3e-8  # The beam takes this long for each state that it tries.
_SECONDS_TO_NORMALISE = 2e-8  # Each number takes this long.
_FIRST_SECONDS = 0.03  # A nested run starts with a step of this length.
_LONGEST = 300.0  # With no time limit, none takes a longer one.
_STEP_SHARE = 0.3  # A step of the best assignment is this share of those before it.
_SCORING_SHARE = 0.5  # Scoring what it found adds at most this share.
_LEADING_PROMISE = 2.0  # It has this while its states lead and still improve, or if nothing is summed...
_TRAILING_PROMISE = 0.5  # ...and this otherwise.
_STALE = 3.0  # They have ceased to improve once it has run so many times as long as their last gain took.
_LEAST_OPERATIONS = 2e6  # A neighbourhood may take so many, which is about what setting it up costs...
_DEARER = 8  # ...or this many times those of one scoring.
_SECONDS_PER_MOVE = 2e-3
_FIRST_SIZE = 8  # So many variables are freed at first.
_SIZE_GROWTH = 1.3
_PATIENCE = 4  # The search rests once each variable has been freed in vain so many times, on average.
_WHOLE = Query(portfolio=BEST, task="max")


class ConstrainedElimination(Scoring):
    """Ratings by exact tables are the best completions' scores, so a beam of k loses none of the k best."""

    name = "exact"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (orders := self.ledger.note(Orders)) and (offer := drawing_offer(orders.plan, 1, budget)):
            yield offer._replace(
                seconds=offer.seconds + _SECONDS_PER_STATE * self.problem.count * self.problem.traits.states
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        listing = yield from best_few(offer.detail, self.problem.maximised, self.problem.count, budget)
        if listing is not None:
            scores = listing.ratings.tolist()
            yield self.listed(list(map(Scored, listing.rows, scores, scores)), scores, listing.left_out)


class QuickConstrainedElimination(ConstrainedElimination):
    name, method = "quick exact", "exact"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        return (offer for offer in super().offers(budget) if offer.seconds < QUICK)


class _CuttingDown(Scoring):
    """A score is the log of a sum of weights, one of which is that of the whole assignment. No term exceeds
    the best assignment's, so the number of terms times that weight bounds every score."""

    method = "best-assignment"

    def cut_down(self, whole: Integers | None, upper: float, seconds: float, budget: Budget) -> Step:
        """`upper` bounds the log-weight of every assignment."""
        model, maximised = self.problem.model, self.problem.maximised
        upper += float(np.log(model.cardinalities[~maximised]).sum())
        if whole is None:
            yield self.listed([], [], upper)
            return
        states, weight = whole[maximised], model.log_weight(whole)
        if states.tobytes() not in self.leaders.best:
            scored = yield from self.scored(states, seconds, budget)
            yield self.listed([scored])
        yield self.listed([Scored(states, weight, max(weight, upper))], [], upper)


class FirstStates(_CuttingDown):
    """There are states to return however little time there is."""

    name = "first states"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        yield Offer(BOUNDS, 0.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        model = self.problem.model
        tops = np.append(model._factors.tops(), model.offset)
        upper = float(tops.sum() + TIE * np.abs(tops).sum(where=tops > -np.inf))
        yield from self.cut_down(favourite_states(model), upper, 0.0, budget)


class BestAssignmentCutDown(_CuttingDown):
    name = "best-assignment"
    _run: tuple[Normalised, NestedRun] | None = None
    _start: Integers | None = None  # the best so far, of the normalised model
    _spent, _gained_at, _has_ended = 0.0, 0.0, False

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if not self._has_ended and self._spent < _LONGEST:
            first = self.leaders.first
            leads = first is None or first.finder == self.method
            is_fresh = leads and self._spent <= _STALE * (self._gained_at + _FIRST_SECONDS)
            is_fresh |= bool(self.problem.maximised.all())
            seconds, promise = (
                max(_FIRST_SECONDS, _STEP_SHARE * self._spent),
                _LEADING_PROMISE if is_fresh else _TRAILING_PROMISE,
            )
            memory = self.bytes_held or self.nested_memory(budget)
            yield Offer(
                (Goal.LOWER,),
                seconds,
                memory,
                promise=promise,
                shortest=0.0,
                longest=seconds,
                improves_best=leads,
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        budget = replace(budget, memory=max(1, int(offer.memory)))
        if self._run is None or self._run[1].root.budget.expired:
            normalised = normalise(self.problem.model, is_simple=True)
            yield _SECONDS_TO_NORMALISE * self.problem.traits.stored
            if not len(normalised.variables):  # Huge weights have ruled out all else.
                self._has_ended = True
                whole = normalised.lift(Answer.exactly(0.0, assignment=np.zeros(0, np.int64)))
                yield from self.cut_down(whole.assignment, whole.upper, offer.seconds, budget)
                return
            run = NestedRun(Problem(normalised.model, Hints(start=self._start)), _WHOLE, budget)
            self._run, self.bytes_held = (normalised, run), offer.memory
        normalised, run = self._run
        for seconds in run.advance(offer.seconds):
            self._spent += seconds
            yield seconds
        self._gained_at = self._gained_at if run.root.ledger.assignment is self._start else self._spent
        self._start, self._has_ended = run.root.ledger.assignment, run.has_ended and not budget.expired
        whole = normalised.lift(run.root.ledger.answer())
        yield from self.cut_down(whole.assignment, whole.upper, _SCORING_SHARE * offer.seconds, budget)

    def release(self) -> None:
        super().release()
        self._run = None


class Neighbourhoods(Scoring):
    """Free a few maximised variables that lie close together, and choose their states exactly."""

    name = "local-search"
    _size, _in_vain, _steps = float(_FIRST_SIZE), 0.0, 0
    _score = -math.inf  # of the states around which it searched in vain

    def offers(self, budget: Budget) -> Iterator[Offer]:
        problem = self.problem
        is_open = self._in_vain < _PATIENCE * problem.maximised.sum() or self.ledger.lower > self._score
        is_open &= Orders in self.ledger.notes and bool(self.leaders.best) and problem.maximised.any()
        if is_open and not problem.maximised.all() and (plan := problem.parts.plan) is not None:
            seconds = (
                _SECONDS_PER_MOVE
                + setup_quote(problem.model, False).seconds
                + _DEARER * plan.seconds(True, 1)
            )
            yield Offer((Goal.LOWER,), seconds, self.nested_memory(budget), promise=0.3, improves_best=True)

    def work(self, offer: Offer, budget: Budget) -> Step:
        """One neighbourhood."""
        problem, size, first, self._steps = self.problem, self._size, self.leaders.first, self._steps + 1
        budget, plan = replace(budget, memory=max(1, int(offer.memory))), problem.parts.plan
        assert plan is not None
        assert first is not None
        maximised, generator = (
            np.flatnonzero(problem.maximised),
            np.random.default_rng([budget.seed, self._steps]),
        )
        freed = self._near(int(generator.choice(maximised)), round(size))
        operations = max(_LEAST_OPERATIONS, _DEARER * plan.operations)
        states = yield from self._best_with(first.states, freed, operations, budget)
        if states is not None and not np.array_equal(states, first.states):
            yield self.listed([(yield from self.scored(states, _DEARER * offer.seconds, budget))])
        has_gained, self._score = self.ledger.lower > self._score, self.floor
        self._in_vain = 0.0 if has_gained else self._in_vain + (1 if states is None else size)
        self._size = (
            max(1.0, size / _SIZE_GROWTH) if states is None else min(size * _SIZE_GROWTH, len(maximised))
        )

    def _near(self, centre: int, size: int) -> Flags:
        orders, maximised = self.ledger.note(Orders), self.problem.maximised
        assert orders is not None
        graph = orders.search.graph
        freed, seen, waiting = np.zeros(len(maximised), np.bool_), {centre}, deque([centre])
        while waiting and size:
            variable = waiting.popleft()
            freed[variable] = maximised[variable]
            size -= int(maximised[variable])
            fresh = set(graph.neighbours[graph.starts[variable] : graph.starts[variable + 1]].tolist()) - seen
            seen |= fresh
            waiting.extend(fresh)
        return freed

    def _best_with(
        self, states: Integers, freed: Flags, operations: float, budget: Budget
    ) -> Work[Integers | None]:
        """None if that costs too much."""
        problem = self.problem
        reduction = simplify(problem.clamped(np.where(freed[problem.maximised], FREE, states)))
        maximised, row = freed[reduction.variables], np.zeros((1, len(reduction.variables)), np.int64)
        yield _SECONDS_PER_MOVE + setup_quote(problem.model, False).seconds
        if reduction.impossible:
            return None
        if maximised.any():
            plan = (orders := OrderSearch(reduction.model.tables, budget, last=maximised)).improve(
                budget, seconds=0
            )
            yield orders.spent
            if (
                plan is None
                or plan.operations > operations
                or not plan.fits(True, budget.memory, budget.max_entries)
            ):
                return None
            if (found := (yield from best_few(plan, maximised, 1, budget))) is None or not len(found.rows):
                return None
            row[0, maximised] = found.rows[0]
        best: Integers = reduction.lift_states(row)[0, problem.maximised]
        return best


class Rescoring(Scoring):
    """Narrow the leaders' intervals, where their sums were too wide to be exact."""

    name = "scoring"
    _seconds = 0.0  # of the last step

    def _open(self) -> list[Scored]:
        return [
            each for each in self.leaders.best.values() if each.upper > self.problem.just_above(each.lower)
        ]

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (leaders := self._open()) and self._seconds < _LONGEST:
            width, gap = leaders[0].upper - leaders[0].lower, self.ledger.gap
            seconds, promise = (
                max(_FIRST_SECONDS, GROWTH * self._seconds),
                0.3 + (width / gap if width < gap else 1.0),
            )
            memory, shortest = self.nested_memory(budget), 1.5 * self._seconds
            yield Offer(
                (Goal.LOWER,), seconds, memory, promise=promise, shortest=shortest, improves_best=True
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        budget, self._seconds = replace(budget, memory=max(1, int(offer.memory))), offer.seconds
        for leader in (leaders := self._open()):
            if leader.states.tobytes() in self.leaders.best:
                scored = yield from self.scored(
                    leader.states, offer.seconds / len(leaders), budget, again=True
                )
                yield self.listed(
                    [scored], [scored.upper], math.inf if self.problem.maximised.any() else -math.inf
                )
