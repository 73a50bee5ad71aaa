"""Engines that make the model smaller, and then give what is left to the whole portfolio."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import Goal, Offer, Parts, Reducer, Step
from ..core.finding import Finding
from ..core.ledger import Ledger
from ..models import FactorGraph
from ..simplify.feasibility import with_backbone
from ..simplify.problem import OnTables, Problem
from ..simplify.reduction import Reduction, simplify
from ..simplify.rounding import has_plain_weights
from ..simplify.summing import LOSSLESS, Remainder, sum_out
from .solver import with_no_variables

_SECONDS_PER_ENTRY = 3e-7  # A reduction takes this long for each entry...
_BYTES_PER_ENTRY = 200  # ...and so many bytes.
_SECONDS_PER_FACTOR = 2e-5  # Summing out takes the tables one at a time.
_BYTES_PER_FACTOR = 1000  # Summing out adds this for each factor.
_LONGEST = 2.0  # Neither reduction goes on for more seconds, unless the model is so large that it needs them.
_WORTH_RULING_OUT = 0.02  # Ruling out a smaller share of the states is not worth starting again.


class _Reducing(OnTables, Reducer[Problem]):
    """The log Z of the reduction's original is below this problem's by `least` to `greatest`."""

    reduction: Reduction
    least = greatest = 0.0

    def offer(self, seconds: float, memory: float) -> Offer:
        """The step ends as soon as it is done, and its time is only a limit."""
        return Offer((Goal.EXACT,), max(_LONGEST, 4 * seconds), memory, shortest=seconds)

    def divided(self, reduction: Reduction, is_lossy: bool = False) -> Parts:
        self.reduction = reduction
        problems = [self.problem.part(self.name, reduction.model)] if len(reduction.variables) else []
        return Parts(problems, self.greatest - self.least, is_lossy)

    def bounds(self, ledgers: Sequence[Ledger]) -> Finding:
        if self.reduction.impossible:
            return Finding(upper=-math.inf)
        known = (ledgers[0].lower, ledgers[0].upper) if ledgers else (self.reduction.model.offset,) * 2
        lower, upper = self.reduction.lift_bounds(*known)
        return Finding(lower=lower + self.least, upper=upper + self.greatest)

    def lifted(self, answers: Sequence[Answer]) -> Answer:
        return self.reduction.lift(
            answers[0] if answers else with_no_variables(self.reduction.model, self.query)
        )


class Backbone(_Reducing):
    """Rules out the states that no allowed assignment has. That changes no weight, and so no answer."""

    name = "backbone"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits = self.problem.traits
        if traits.has_zeros:
            yield self.offer(_SECONDS_PER_ENTRY * traits.entries, _BYTES_PER_ENTRY * traits.entries)

    def work(self, offer: Offer, budget: Budget) -> Step:
        narrowed, states = (
            with_backbone(self.problem.model.tables, budget.within(offer.seconds)),
            self.problem.traits.states,
        )
        yield offer.shortest
        if np.count_nonzero(narrowed.tables.values[:states] == -np.inf) > _WORTH_RULING_OUT * states:
            yield self.divided(simplify(narrowed, track_factors=self.query.factor_marginals))

    def combined(self, answers: Sequence[Answer], budget: Budget) -> Finding:
        return Finding.of(self.lifted(answers), math.inf)


class SummingOut(_Reducing):
    """Removes barren and determined variables. Their marginals are lost, but their samples are exact."""

    name = "summing out"
    tolerance: ClassVar[float] = LOSSLESS
    least_share: ClassVar[float] = (
        0.05  #: Removing a smaller share of the variables is not worth starting again.
    )
    is_lossy: ClassVar[bool] = False
    _remainder: Remainder | None = None

    def offers(self, budget: Budget) -> Iterator[Offer]:
        model, entries, query = self.problem.model, self.problem.traits.entries, self.query
        is_barred = query.marginal_bounds or query.factor_marginals or (query.marginals and not self.is_lossy)
        if not is_barred and self._remainder is None:
            factors = model.tables.factor_count
            seconds = _SECONDS_PER_FACTOR * factors + _SECONDS_PER_ENTRY * entries
            if self.problem.analysis(has_plain_weights, lambda: has_plain_weights(model.tables)):
                yield self.offer(seconds, _BYTES_PER_FACTOR * factors + _BYTES_PER_ENTRY * entries)

    def work(self, offer: Offer, budget: Budget) -> Step:
        seconds = max(_LONGEST, 4 * offer.seconds) if self.is_lossy else offer.seconds
        self._remainder = remainder = sum_out(
            self.problem.model.tables, budget.within(seconds), self.tolerance
        )
        yield min(offer.seconds, offer.shortest)
        if len(remainder.removed) >= self.least_share * self.problem.traits.count:
            self.least, self.greatest = remainder.allowance
            yield self.divided(simplify(FactorGraph._trusted(remainder.tables)), self.is_lossy)

    def combined(self, answers: Sequence[Answer], budget: Budget) -> Finding:
        assert self._remainder is not None
        return Finding.of(self._remainder.lift(self.lifted(answers), self.query.marginals, budget), math.inf)


class RoundedSummingOut(SummingOut):
    """The same with estimated marginals, and for tables that miss their constant by a little."""

    name, method = "rounded summing out", "summing out"
    tolerance = 1e-6  # Files round to about seven digits.
    least_share = 0.2  # It gives up an exact answer, or exact marginals, so it must gain more.
    is_lossy = True

    def offer(self, seconds: float, memory: float) -> Offer:
        """It is worth most where zeros or conditional tables abound, which pairs seldom have."""
        traits = self.problem.traits
        promise = 0.02 if traits.is_pairwise and not traits.has_zeros else 1.0
        return Offer((Goal.EXACT,), seconds, memory, promise=promise)
