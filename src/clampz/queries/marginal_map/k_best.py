"""The engines that only a list of the k best needs."""

import bisect
import math
from collections.abc import Iterator

import numpy as np

from ..._arrays import Floats, Integers, owners_of, starts_of, sums_by
from ...core.budget import Budget
from ...core.engine import BOUNDS, Goal, Offer, Step
from ...models import Tables
from ...models.tables import strides_of
from ...optimisation.branch_and_bound import (
    FINISHED,
    FULL,
    LISTED,
    PAUSED,
    SECONDS_PER_CALL,
    SECONDS_PER_ROOT_WORK,
    SECONDS_PER_WORK,
    SearchTree,
    rounds,
    search_bytes,
)
from ...optimisation.dual import Costs
from ...simplify.normalisation import TIE
from .leaders import Scored, Scoring

_SCORING_SECONDS = 1e-3  # One scoring is offered as this long.
_LONGEST_SCORING = 0.05  # A changed state whose sum is too wide gets so long for its bounds.
_STEP_SECONDS = 0.03  # A step takes this long.
_SEARCH_PROMISE = 1.0  # Where the best has been proved, a search is the likeliest to prove the rest.
_FIRST_AIM = (
    1 / 9
)  # The first aim lies at this share of the way from the best cost to that of the last leader.
_AIM_GROWTH = 3  # That share then grows by this factor.
_BATCH = 64  # So many scores are reported at a time.


class SingleChanges(Scoring):
    """Score what differs from a leader in one variable. The runners-up of a large model mostly do."""

    name = "single-changes"
    _done: frozenset[bytes] = frozenset()

    def _next(self) -> Integers | None:
        best = self.leaders.best.items()
        return next(
            (each.states for key, each in best if key not in self._done and each.lower > -math.inf), None
        )

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self._next() is not None:
            problem = self.problem
            changes = problem.count if problem.maximised.all() else int(problem.maximised.sum())
            yield Offer((Goal.LOWER,), changes * _SCORING_SECONDS, promise=1.0, improves_best=True)

    def work(self, offer: Offer, budget: Budget) -> Step:
        problem, states, news = self.problem, self._next(), list[Scored]()
        assert states is not None
        self._done |= {states.tobytes()}
        firsts = starts_of(problem.model.cardinalities[problem.maximised])
        changes, owners = np.delete(np.arange(firsts[-1]), firsts[:-1] + states), owners_of(firsts)
        if problem.maximised.all():
            gains = _gains(problem.model.tables, states)[changes]
            changes = changes[np.argsort(-gains, kind="stable")[: problem.count]]
        for change in changes.tolist():
            row = states.copy()
            row[owners[change]] = change - firsts[owners[change]]
            news.append((yield from self.scored(row, _LONGEST_SCORING, budget)))
            if len(news) >= min(_BATCH, problem.count):
                yield self.listed(news)
                news = []
        yield self.listed(news)


class ListingSearch(Scoring):
    """Where nothing is summed: branch and bound that lists every assignment which costs less than an aim.

    The dual bound rules out only what reaches the aim. So any assignment is listed, or costs at least the aim
    or the bound of the open nodes. The aim grows from the best cost, so the ranks are proved in turn.
    """

    name, method = "listing search", "search"
    _listing: Step | None = None
    _has_ended = False

    def offers(self, budget: Budget) -> Iterator[Offer]:
        problem, leaders = self.problem, self.leaders
        if (first := leaders.first) is None or self.limit or self._has_ended:
            return
        is_proved = leaders.ceilings[0] <= problem.just_above(first.lower)
        if is_proved and problem.maximised.all() and problem.traits.has_tables:
            memory = max(self.nested_memory(budget), 2 * search_bytes(problem))
            yield Offer(
                BOUNDS, _STEP_SECONDS, self.bytes_held or memory, promise=_SEARCH_PROMISE, improves_best=True
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        self._listing, self.bytes_held = self._listing or self._passes(int(offer.memory)), offer.memory
        spent = 0.0
        for item in self._listing:
            yield item
            if isinstance(item, float) and (spent := spent + item) >= offer.seconds:
                return

    def _passes(self, memory: int) -> Step:
        model, share = self.problem.model, _FIRST_AIM
        costs, top = Costs.of(model.tables)
        (messages, sizes), tree, work = costs.root(), SearchTree(costs), np.zeros(1, np.int64)
        cheapest = top - float(self.leaders.ceilings[0])

        def cutoff() -> float:
            return top - (self.ledger.lower + self.floor) / 2  # What ties with the last leader is not listed.

        while share < 2:
            for _ in rounds(costs, messages, sizes, cutoff, work):
                seconds, work[0] = int(work[0]) * SECONDS_PER_ROOT_WORK + SECONDS_PER_CALL, 0
                yield seconds
            tree.begin(costs.members, messages, sizes)
            aim, status, scores = cheapest + share * (cutoff() - cheapest), PAUSED, list[float]()
            while status != FINISHED:
                aim, before, news = min(aim, cutoff()), tree.work, []
                if (status := tree.explore(aim, -math.inf, memory)) == FULL:
                    self.limit = "memory"
                    return
                if status == LISTED:
                    news = [Scored(tree.states.copy(), score := model.log_weight(tree.states), score)]
                    bisect.insort(scores, score)
                    del scores[: -self.problem.count]
                least = aim if status == FINISHED else min(aim, tree.bound)
                rounding = TIE * (abs(top) + abs(least)) if math.isfinite(least) else 0.0
                yield self.listed(news, scores, top - least + rounding)
                yield (tree.work - before) * SECONDS_PER_WORK + SECONDS_PER_CALL
            share *= _AIM_GROWTH
        self._has_ended = True  # Only rounding can have left a gap.

    def release(self) -> None:
        super().release()
        self._listing = None


def _gains(tables: Tables, states: Integers) -> Floats:
    """For each state of each variable, what an allowed assignment gains by changing to it."""
    firsts, variables = starts_of(tables.cardinalities), tables.scopes
    starts = starts_of(tables.cardinalities[variables])
    slots, strides = owners_of(starts), strides_of(tables.cardinalities, tables.scope_starts, variables)
    new, old = (
        np.arange(starts[-1]) - starts[slots],
        tables.entries_at(states[None])[0].repeat(tables.arities)[slots],
    )
    moved = old + (new - states[variables][slots]) * strides[slots]
    return sums_by(firsts[variables][slots] + new, tables.values[moved] - tables.values[old], firsts[-1])
