"""The best states so far, as the ledger keeps them, and the base of the engines that score states.

Marginal MAP wants the best states, and `ranked` the k best. The ledger bounds the k-th best score, and has a
note with a *ceiling* on each of the k best. If some distinct states score at most u_1 >= u_2 >= ..., and all
others at most r, then the i-th best score is at most the i-th largest of the u and of k copies of r. The i-th
largest lower bound of distinct states bounds it from below.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._arrays import Floats, Integers
from ...core.budget import Budget
from ...core.costs import SPARE_MEMORY
from ...core.engine import Engine, Query
from ...core.finding import Finding
from ...core.intervals import meet
from ...core.ledger import Ledger
from ...elimination.orders import restricted_order
from ...planning.nested import NestedRun
from ...planning.portfolios import SOLVE
from ...planning.solver import setup_quote
from ...simplify.problem import Hints, Problem
from ...simplify.reduction import simplify
from ..compiled.evidence import Evidence
from ..compiled.parts import Planned, Request
from .problem import MarginalProblem

_BRIEF = 0.05  # A sum of fewer seconds is eliminated at once, by a plan that all states share.
_SECONDS_PER_SCORE = 1e-4  # A score takes this long, whatever the model.
_SECONDS_PER_ENTRY = 5e-9  # Clamping the tables takes this long.
_BYTES_PER_SCORE = 200  # Remembering a score takes so much, apart from its states.
_NESTED_SHARE = 0.2  # A run of another portfolio gets this share of the memory...
_NESTED_SETUPS = 3  # ...or so many times what simplifying takes, if that is more.
_SUM = Query(portfolio=SOLVE)


class Scored(NamedTuple):
    states: Integers  #: Of the maximised variables of the simple model.
    lower: float
    upper: float
    finder: str = ""


class Leaders(NamedTuple):
    best: dict[bytes, Scored]  #: Those with the highest lower bounds, highest first.
    ceilings: Floats

    @classmethod
    def of(cls, ledger: Ledger, count: int) -> "Leaders":
        return ledger.note(cls) or cls({}, np.full(count, np.inf))

    @classmethod
    def listing(
        cls, scored: Sequence[Scored], uppers: Sequence[float], others: float, count: int
    ) -> "Leaders":
        """These states, with upper bounds on the scores of any distinct states and one on all the others."""
        ceilings = np.sort(np.append(uppers, np.full(count, others)))[::-1][:count]
        return cls({each.states.tobytes(): each for each in scored}, ceilings)

    @property
    def first(self) -> Scored | None:
        return next(iter(self.best.values()), None)

    @property
    def last(self) -> float:
        """A lower bound on the k-th best score."""
        return next(reversed(self.best.values())).lower if len(self.best) == len(self.ceilings) else -math.inf

    def merged(self, other: "Leaders") -> "Leaders":
        best = dict(self.best)
        for key, new in other.best.items():
            old = best.get(key, new)
            lower, upper = meet(max(old.lower, new.lower), min(old.upper, new.upper), "two scorings")
            best[key] = old._replace(lower=lower, upper=upper)
        allowed = (item for item in best.items() if item[1].upper > -math.inf)
        ranked = sorted(allowed, key=lambda item: -item[1].lower)[: len(self.ceilings)]
        return Leaders(dict(ranked), np.minimum(self.ceilings, other.ceilings))


class Scoring(Engine[MarginalProblem]):
    """Its findings hold what it has scored, and are merged with the leaders as they enter a ledger."""

    scoring_seconds = 0.0  #: So far.

    @property
    def leaders(self) -> Leaders:
        return Leaders.of(self.ledger, self.problem.count)

    @property
    def floor(self) -> float:
        """What scores no more than this is not among the leaders."""
        return self.problem.just_above(self.ledger.lower)

    def listed(
        self, scored: Sequence[Scored], uppers: Sequence[float] = (), others: float = math.inf
    ) -> Finding:
        """As for `Leaders.listing`. Its own bounds are those for which the scheduler gives it credit."""
        named = [each._replace(finder=self.method or self.name) for each in scored]
        news = Leaders.listing(named, uppers, others, self.problem.count)
        lower = max((each.lower for each in scored), default=-math.inf)
        if self.problem.count > 1 and scored:
            lower = min(lower, self.leaders.merged(news).last)
        return Finding(lower=lower, upper=float(news.ceilings[-1]), note=news)

    def completed(self, finding: Finding, ledger: Ledger) -> Finding:
        assert isinstance(finding.note, Leaders)
        leaders = Leaders.of(ledger, self.problem.count).merged(finding.note)
        last, ceiling = leaders.last, float(leaders.ceilings[-1])
        lower, upper = (last, last) if ceiling <= self.problem.just_above(last) else (last, finding.upper)
        return replace(finding, lower=lower, upper=upper, note=leaders)

    def nested_memory(self, budget: Budget) -> float:
        setup = setup_quote(self.problem.model, False).memory
        return min(max(_NESTED_SHARE * budget.memory, _NESTED_SETUPS * setup), budget.memory)

    @cached_property
    def _known(self) -> dict[bytes, Scored]:
        return {}

    def scored(
        self, states: Integers, seconds: float, budget: Budget, again: bool = False
    ) -> Generator[float | Finding, None, Scored]:
        """Bounds on the score of these states. They are remembered, and `again` tries to narrow them.

        A wide sum gets about so many seconds, and its bounds are reported as they come.
        """
        problem, key = self.problem, states.tobytes()
        known = self.leaders.best.get(key) or self._known.get(key)
        if known is not None and not (again and known.lower < known.upper):
            return known
        if problem.maximised.all():
            scored = Scored(states, score := problem.model.log_weight(states), score)
            yield self._spending(_SECONDS_PER_SCORE + _SECONDS_PER_ENTRY * problem.traits.links)
            return scored
        evidence = Evidence(
            problem.clamped(states).evidence, np.zeros(problem.traits.states), self._request.observed, ()
        )
        planned = problem.parts.planned(self._request, evidence, budget)
        if (cost := self._brief_seconds(planned, budget)) < math.inf:
            answer = problem.parts.answer(planned, evidence, _SUM, replace(budget, threads=1))
            scored = Scored(states, answer.lower, answer.upper)
            # Large weights are left to the engines, which simplify the model first.
            yield self._spending(cost + bool(answer.turns) * setup_quote(problem.model, False).seconds)
        else:
            scored = yield from self._bounded(states, seconds, budget)
        if len(self._known) * (len(key) + _BYTES_PER_SCORE) > SPARE_MEMORY / 8:
            self._known.clear()
        self._known[key] = scored
        return scored

    def _spending(self, seconds: float) -> float:
        self.scoring_seconds += seconds
        return seconds

    @cached_property
    def _request(self) -> Request:
        return Request((), tuple(np.flatnonzero(self.problem.maximised).tolist()), (), 0.0, False)

    def _brief_seconds(self, planned: Planned, budget: Budget) -> float:
        """Those of eliminating by the shared plan; inf unless that is brief."""
        plan, seconds = planned.plan, _SECONDS_PER_SCORE + _SECONDS_PER_ENTRY * self.problem.traits.entries
        if self.problem.parts.is_whole or (plan is None and len(planned.part.order)):
            return math.inf
        if plan is None:
            return seconds
        is_brief = plan.seconds(False, 1) < _BRIEF and plan.fits(False, budget.memory, budget.max_entries)
        return seconds + plan.seconds(False, 1) if is_brief else math.inf

    def _bounded(
        self, states: Integers, seconds: float, budget: Budget
    ) -> Generator[float | Finding, None, Scored]:
        """By the engines of `solve`, until the states are seen to be no leaders."""
        problem, scored = self.problem, Scored(states, -math.inf, math.inf)
        setup = setup_quote(problem.model, False)
        if not seconds or setup.memory > max(budget.memory, SPARE_MEMORY):
            return scored
        reduction = simplify(problem.clamped(states)).centred()
        yield self._spending(setup.seconds)
        if not len(reduction.variables):
            offset = -math.inf if reduction.impossible else reduction.model.offset
            return Scored(states, *reduction.lift_bounds(offset, offset))
        plan = problem.parts.plan
        is_ordered = plan is not None and len(plan.order) == problem.traits.count
        hints = (
            Hints(order=restricted_order(plan.order, reduction.variables)) if plan and is_ordered else None
        )
        run = NestedRun(Problem(reduction.model, hints), _SUM, budget)
        for spent in run.advance(seconds):
            bounds = reduction.lift_bounds(run.root.ledger.lower, run.root.ledger.upper)
            if scored[1:3] != bounds:
                scored = Scored(states, *bounds)
                yield self.listed(
                    [scored], [scored.upper], math.inf if problem.maximised.any() else -math.inf
                )
            if scored.upper < self.ledger.lower:
                break
            yield self._spending(spent)
        return scored
