"""The engines that only a list of the k best needs."""

import math
from collections.abc import Iterator

import numpy as np

from ..._arrays import Floats, Integers, owners_of, starts_of, sums_by
from ...core.budget import Budget
from ...core.engine import Goal, Offer, Step
from ...models import Tables
from .leaders import Scored, Scoring

_SCORING_SECONDS = 1e-3  # One scoring is offered as this long.
_LONGEST_SCORING = 0.05  # A changed state whose sum is too wide gets so long for its bounds.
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
