"""What the engines of marginal MAP share: the simple model, the scoring of states, and the best so far."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._arrays import Integers, frozen, starts_of
from ...core.budget import Budget
from ...core.costs import SPARE_MEMORY
from ...core.engine import Query
from ...core.finding import Finding
from ...core.intervals import meet
from ...elimination.orders import OrderSearch
from ...models import Model
from ...models.base import FREE
from ...planning.portfolios import SOLVE
from ...simplify.problem import Problem
from ...simplify.reduction import simplify
from ...simplify.relevance import ROUNDING, Relevance, can_copy_tables, part_model, part_values
from ..best_assignment import BestAssignment
from ..compiled.evidence import Evidence, Names
from ..compiled.parts import RelevantParts, Request

_TIED = 1e-10  # Scores are tied within this share of their size, which is a tenth of the tolerance on bounds.
_BYTES_PER_SCORE = 200  # Remembering a score takes so much, apart from its states.
_BYTES_PER_ENTRY = 16  # Elimination keeps the model's tables and one copy of them.
_BYTES_PER_FACTOR = 300  # The search for an order takes this much.
_SECONDS_TO_EXPAND = 4e-8  # Building those two takes this long for each entry.
_SCORING = Query(portfolio=SOLVE)


class Scored(NamedTuple):
    states: Integers | None  #: Of the maximised variables of the simple model.
    lower: float
    upper: float


def _relevant(model: Model, over: Integers, budget: Budget) -> tuple[Model, Integers]:
    """The part that scores depend on, and the index that each of its variables has in the model."""
    if not can_copy_tables(model, budget):
        return model, np.arange(len(model.cardinalities))
    is_observed, firsts = model.evidence != FREE, starts_of(model.cardinalities)
    part = Relevance(model.tables).part(over, np.flatnonzero(is_observed), is_observed, ROUNDING, False)
    values = part_values(model.tables, part, model.evidence.copy(), firsts, np.zeros(firsts[-1]))
    return part_model(part, values, model.offset), part.variables


class MarginalProblem(Problem):
    """Dropping a table that sums to a constant, and simplifying, change no score."""

    keeps_scores = False  #: Whether states that are far from the best must stay too.

    def __init__(self, original: Model, over: Integers, budget: Budget) -> None:
        self.original, self.over, self._budget = original, over, budget
        relevant, self._sources = _relevant(original, over, budget)
        self.reduction = simplify(relevant, keep_scores=self.keeps_scores).centred()
        super().__init__(self.reduction.model)
        ranks = np.argsort(self._sources)
        self._places = ranks[np.searchsorted(self._sources, over, sorter=ranks)]  # of `over` in `relevant`
        self.maximised = np.isin(self.reduction.variables, self._places)
        #: Whether elimination can have a table for each factor. If not, states are only scored.
        self.has_tables = self.model._has_room(budget, _BYTES_PER_ENTRY, _BYTES_PER_FACTOR)
        self.best = Scored(None, -math.inf, -math.inf)
        self.finder = "simplify"
        self.whole: BestAssignment | None = None  #: The best assignment to all the variables, so far.
        self._scores: dict[bytes, tuple[float, float]] = {}
        self._to_beat = -math.inf

    @cached_property
    def orders(self) -> OrderSearch:
        """Sums and maxima do not commute, so every summed variable goes first."""
        return OrderSearch(self.model._outline(), self._budget, last=self.maximised)

    @cached_property
    def parts(self) -> RelevantParts:
        """For the model with the maximised variables clamped, to any states."""
        clamped = self.model._with(evidence=frozen(np.where(self.maximised, 0, FREE)))
        return RelevantParts(Names(clamped), self._budget.within(self._budget.remaining / 5))

    @property
    def expansion_seconds(self) -> float:
        """The cost of giving each factor the table that it shares."""
        return _SECONDS_TO_EXPAND * (self.traits.entries - min(self.traits.entries, self.traits.stored))

    @property
    def floor(self) -> float:
        """What scores no more than this does not beat the best, up to rounding."""
        return self.just_above(self.best.lower)

    def just_above(self, score: float) -> float:
        size = min(abs(score), abs(score + self.reduction.shift))
        return score + _TIED * max(1.0, size) if score > -math.inf else score

    @property
    def drift(self) -> float:
        """What may be lost where huge weights conflict, so that better states seem tied."""
        return self.reduction.drift(self.best.lower) if self.maximised.any() else 0.0

    @cached_property
    def _request(self) -> Request:
        return Request((), tuple(np.flatnonzero(self.maximised).tolist()), (), 0.0, False)

    def score(self, states: Integers, budget: Budget, seconds: float, *, again: bool = False) -> Scored:
        """Bounds on the score of these states. They are remembered, and `again` tries to narrow them."""
        key = states.astype(np.int32).tobytes()
        lower, upper = self._scores.get(key, (-math.inf, math.inf))
        if upper == math.inf or (again and lower < upper):
            if len(self._scores) * (len(key) + _BYTES_PER_SCORE) > SPARE_MEMORY:
                self._scores.clear()
            clamps = np.full(len(self.maximised), FREE)
            clamps[self.maximised] = states
            evidence = Evidence(clamps, np.zeros(self.traits.states), self._request.observed, ())
            planned = self.parts.planned(self._request, evidence, budget)  # once, and not in these seconds
            answer = self.parts.answer(planned, evidence, _SCORING, budget.within(seconds))
            lower, upper = meet(max(lower, answer.lower), min(upper, answer.upper), "two scorings")
            self._scores[key] = lower, upper
        return Scored(states, lower, upper)

    def is_best(self, states: Integers | None) -> bool:
        return (
            states is not None and self.best.states is not None and np.array_equal(states, self.best.states)
        )

    def offer(self, scored: Scored, finder: str) -> None:
        """Keep the better. Only states that are proved to be as good replace the first that were offered."""
        is_start = self.best.states is None
        if self.is_best(scored.states):
            self.best = Scored(
                scored.states, max(scored.lower, self.best.lower), min(scored.upper, self.best.upper)
            )
            self._to_beat = min(self._to_beat, scored.upper)
        elif is_start or (scored.lower > self.best.lower and scored.lower >= self._to_beat):
            self.best, self.finder = scored, finder
            self._to_beat = scored.upper if is_start else -math.inf

    def finding(self, upper: float = math.inf) -> Finding:
        """The best so far, with a bound on every score."""
        lower = self.best.lower
        return Finding(lower=lower, upper=min(lower, upper) if upper <= self.floor else upper)

    def listed(self, uppers: Sequence[float], others: float) -> Finding:
        """The same, from upper bounds on the scores of some distinct states and one on all the others."""
        return self.finding(max([others, *uppers]))

    def lifted(self, states: Integers) -> Integers:
        """States of the maximised variables, as states of `over`."""
        row = np.zeros((1, len(self.maximised)), np.int64)
        row[0, self.maximised] = states
        lifted: Integers = self.reduction.lift_states(row)[0, self._places]
        return lifted

    def cut_down(self, assignment: Integers) -> Integers:
        """What a whole assignment gives the maximised variables. A state that is ruled out is replaced."""
        return self.reduction.lower_states(assignment[self._sources]).compress(self.maximised)
