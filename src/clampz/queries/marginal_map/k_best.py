"""The k best states of the maximised variables: the problem, and the engines that only it needs.

The ledger bounds the k-th best score. The problem also keeps a *ceiling* on each of the k best. If some
distinct states score at most u_1 >= u_2 >= ..., and all others at most r, then the i-th best score is at most
the i-th largest of the u and of k copies of r. The i-th largest lower bound of distinct states bounds it from
below. So the engines of marginal MAP serve as they are, with the k-th best score as the one to beat.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..._arrays import Floats, Integers, owners_of, starts_of, sums_by
from ...core.budget import Budget
from ...core.engine import Engine, Goal, Offer, Portfolio, Step
from ...core.finding import Finding
from ...elimination.exact.engines import QUICK
from ...elimination.max_sum.exact import best_few
from ...models import Model, Tables
from ..best_assignment import BestAssignment
from . import engines, ranking
from .problem import MarginalProblem, Scored

_BYTES_PER_ENTRY = 16  # The engines need a table for each factor, and one copy of it.
_SHIFT_SLACK = 1e-12  # This share of a large constant covers what it has rounded away.
_SCORING_SECONDS = 1e-3  # One scoring is counted as this long, beyond its elimination.
_LONGEST_SCORING = 0.05  # A changed state whose sum is too wide gets so long for its bounds.
_SECONDS_PER_STATE = 3e-8  # The beam takes this long for each state that it tries.


class RankedProblem(MarginalProblem):
    keeps_scores = True

    def __init__(self, original: Model, over: Integers, count: int, budget: Budget) -> None:
        super().__init__(original, over, budget)
        self.model._check_room(budget, _BYTES_PER_ENTRY)
        self.count, self.ceilings = count, np.full(count, np.inf)
        self._found: dict[bytes, Scored] = {}
        self._leaders: list[Scored] | None = []

    @property
    def leaders(self) -> list[Scored]:
        """The states with the highest lower bounds, best first. The others are forgotten."""
        if self._leaders is None:
            ranked = sorted(self._found.items(), key=lambda item: -item[1].lower)[: self.count]
            self._found, self._leaders = dict(ranked), [scored for _, scored in ranked]
        return self._leaders

    @property
    def last(self) -> float:
        """A lower bound on the k-th best score."""
        return self.leaders[-1].lower if len(self.leaders) == self.count else -math.inf

    @property
    def floor(self) -> float:
        return self.just_above(self.last)

    def score(self, states: Integers, budget: Budget, seconds: float, *, again: bool = False) -> Scored:
        if not self.maximised.all():
            return super().score(states, budget, seconds, again=again)
        return Scored(states, score := self.model.log_weight(states), score)

    def offer(self, scored: Scored, finder: str) -> None:
        assert scored.states is not None
        known = self._found.get(key := scored.states.astype(np.int32).tobytes(), scored)
        upper = min(known.upper, scored.upper)
        scored = Scored(scored.states, min(max(known.lower, scored.lower), upper), upper)
        if scored.lower > -math.inf:
            self._found[key], self._leaders = scored, None
            if scored.lower > self.best.lower:
                self.best, self.finder = scored, finder

    def start_from(self, best: BestAssignment, budget: Budget) -> Finding:
        """Take in the best assignment to all the variables, where they are all maximised.

        Its bound holds for every rank. Taking the shift from it rounds, which the slack allows for.
        """
        self.whole, shift = best, self.reduction.shift
        if best.assignment is not None:
            self.offer(self.score(self.cut_down(best.assignment), budget, 0.0), best.method)
        return self.finding(max(best.upper - shift + _SHIFT_SLACK * abs(shift), self.best.lower))

    def finding(self, upper: float = math.inf) -> Finding:
        return self.listed((), upper)

    def listed(self, uppers: Sequence[float], others: float) -> Finding:
        highest = np.sort(np.append(uppers, np.full(self.count, others)))[::-1]
        np.minimum(self.ceilings, highest[: self.count], out=self.ceilings)
        ceiling = float(self.ceilings[-1])
        return Finding(lower=self.last, upper=self.last if ceiling <= self.floor else ceiling)


class ExactListing(engines.ConstrainedElimination):
    """Ratings by exact tables are the best completions' scores, so a beam of k loses none of the k best."""

    problem: RankedProblem

    def offers(self, budget: Budget) -> Iterator[Offer]:
        states = self.problem.count * int(self.problem.model.cardinalities[self.problem.maximised].sum())
        for offer in super().offers(budget):
            yield offer._replace(seconds=offer.seconds + _SECONDS_PER_STATE * states)

    def work(self, offer: Offer, budget: Budget) -> Step:
        problem = self.problem
        plan = replace(offer.detail, tables=problem.model.tables)
        if (listing := best_few(plan, problem.maximised, problem.count, budget)) is not None:
            for row, score in zip(listing.rows, scores := listing.ratings.tolist(), strict=True):
                problem.offer(Scored(row, score, score), "exact")
            problem.finder = "exact"
            yield problem.listed(scores, listing.left_out)


class QuickListing(ExactListing):
    name, method = "quick exact", "exact"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        return (offer for offer in super().offers(budget) if offer.seconds < QUICK)


class SingleChanges(Engine[RankedProblem]):
    """Score what differs from a leader in one variable. The runners-up of a large model mostly do."""

    name = "single-changes"
    _done: frozenset[bytes] = frozenset()

    def _next(self) -> Integers | None:
        rows = (each.states for each in self.problem.leaders)
        return next((row for row in rows if row is not None and row.tobytes() not in self._done), None)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self._next() is not None:
            problem = self.problem
            changes = problem.count if problem.maximised.all() else int(problem.maximised.sum())
            yield Offer((Goal.LOWER,), changes * _SCORING_SECONDS, promise=1.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        problem, states = self.problem, self._next()
        assert states is not None
        self._done |= {states.tobytes()}
        firsts = starts_of(problem.model.cardinalities[problem.maximised])
        changes, owners = np.delete(np.arange(firsts[-1]), firsts[:-1] + states), owners_of(firsts)
        if problem.maximised.all():
            gains = _gains(problem.model.tables, states)[changes]
            changes = changes[np.argsort(-gains, kind="stable")[: problem.count]]
        for change in changes.tolist():
            if budget.expired:
                return
            row = states.copy()
            row[owners[change]] = change - firsts[owners[change]]
            problem.offer(problem.score(row, budget, _LONGEST_SCORING), self.name)
            yield problem.finding()
            yield _SCORING_SECONDS


def _gains(tables: Tables, states: Integers) -> Floats:
    """For each state of each variable, what an allowed assignment gains by changing to it."""
    firsts, entries = starts_of(tables.cardinalities), tables.entries_at(states[None])[0]
    gains, strides = np.zeros(firsts[-1]), np.ones(tables.factor_count, np.int64)
    for back in range(1, int(tables.arities.max()) + 1):
        factors = np.flatnonzero(tables.arities >= back)
        variables = tables.scopes[tables.scope_starts[factors + 1] - back]
        starts = starts_of(tables.cardinalities[variables])
        owners = owners_of(starts)
        new, old = np.arange(starts[-1]) - starts[owners], entries[factors][owners]
        moved = old + (new - states[variables][owners]) * strides[factors][owners]
        gains += sums_by(
            firsts[variables][owners] + new, tables.values[moved] - tables.values[old], len(gains)
        )
        strides[factors] *= tables.cardinalities[variables]
    return gains


class RescoringLeaders(engines.Rescoring):
    """Narrow the leaders' intervals, where their sums were too wide to be exact."""

    problem: RankedProblem

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if any(each.upper > self.problem.just_above(each.lower) for each in self.problem.leaders):
            yield from self.longer((Goal.LOWER,), 0.3, budget)

    def work(self, offer: Offer, budget: Budget) -> Step:
        problem, seconds = self.problem, self.begin(offer) / len(self.problem.leaders)
        for leader in problem.leaders:
            if leader.states is not None and not budget.expired:
                problem.offer(problem.score(leader.states, budget, seconds, again=True), self.name)
                yield problem.finding()


K_BEST = Portfolio(
    opening=(engines.FirstConstrainedOrder, QuickListing, engines.FirstCutDown),
    engines=(
        *(engines.ConstrainedOrdering, ExactListing),
        *(engines.BestAssignmentCutDown, RescoringLeaders, SingleChanges),
        *(ranking.GreedyMiniBuckets, ranking.GreedyPeeling, ranking.SweptMiniBuckets, ranking.SweptPeeling),
    ),
    is_serial=True,
)
