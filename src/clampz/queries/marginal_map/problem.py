"""The simple model of marginal MAP, and the way from its states back to the user's."""

import math

import numpy as np

from ..._arrays import Integers, frozen, starts_of
from ...core.budget import Budget
from ...elimination.shared_orders import ordering_quote
from ...models import Model
from ...models.base import FREE
from ...planning.solver import setup_quote
from ...simplify.problem import Problem
from ...simplify.reduction import simplify
from ...simplify.relevance import ROUNDING, Relevance, can_copy_tables, part_model, part_values
from ..compiled.evidence import Names
from ..compiled.parts import RelevantParts

_TIED = 1e-10  # Scores are tied within this share of their size, which is a tenth of the tolerance on bounds.
_PLANNING_SHARE = 0.2  # Planning the sum that scores states takes at most this share of the call's time.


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

    def __init__(self, original: Model, over: Integers, budget: Budget, count: int | None = None) -> None:
        """With a `count`, so many states are to be ranked, and those far from the best must stay too."""
        self.over, self.count = over, count or 1
        relevant, sources = _relevant(original, over, budget)
        self.reduction = simplify(relevant, keep_scores=count is not None).centred()
        super().__init__(self.reduction.model)
        ranks = np.argsort(sources)
        self._places = ranks[np.searchsorted(sources, over, sorter=ranks)]  # of `over` in `relevant`
        #: Sums and maxima do not commute, so every order has the summed variables first.
        self.maximised = self.last = np.isin(self.reduction.variables, self._places)
        kept = setup_quote(self.model, False).memory + ordering_quote(self).memory  # with `parts`
        #: What is left for the engines.
        self.budget = budget.beside(kept)

    @property
    def parts(self) -> RelevantParts:
        """For the model with the maximised variables clamped, to any states."""

        def planned() -> RelevantParts:
            budget = self.budget.within(_PLANNING_SHARE * self.budget.remaining)
            return RelevantParts(Names(self.clamped(0)), budget)

        return self.analysis(RelevantParts, planned)

    def clamped(self, states: Integers | int) -> Model:
        """The model with the maximised variables in these states, which may be `FREE`."""
        evidence = np.full(len(self.maximised), FREE)
        evidence[self.maximised] = states
        return self.model._with(evidence=frozen(evidence))

    def just_above(self, score: float) -> float:
        """What scores no more than this does not beat `score`, up to rounding."""
        size = min(abs(score), abs(score + self.reduction.shift))
        return score + _TIED * max(1.0, size) if score > -math.inf else score

    def lifted(self, states: Integers) -> Integers:
        """States of the maximised variables, as states of `over`."""
        row = np.zeros((1, len(self.maximised)), np.int64)
        row[0, self.maximised] = states
        lifted: Integers = self.reduction.lift_states(row)[0, self._places]
        return lifted
