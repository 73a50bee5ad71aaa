"""Engines that make the model smaller, and then give what is left to the whole policy."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import Engine, Query, Quote
from ..core.finding import Finding
from ..models import FactorGraph
from ..simplify.feasibility import with_backbone
from ..simplify.problem import Problem
from ..simplify.reduction import Reduction, simplify
from ..simplify.rounding import has_plain_weights
from ..simplify.summing import LOSSLESS, Remainder, sum_out
from .driver import Driver
from .solver import with_no_variables

_SECONDS_PER_ENTRY, _BYTES_PER_ENTRY = 3e-7, 200
_SECONDS_PER_FACTOR, _BYTES_PER_FACTOR = 2e-5, 1000  # for summing out, which takes tables one at a time
_WORTH_RULING_OUT = 0.02  # of the states


class _Reducing(Engine[Problem]):
    """The reduction is made for the quote, since only then is it known whether it pays."""

    def _solve(
        self, reduction: Reduction, query: Query, budget: Budget, least: float = 0.0, greatest: float = 0.0
    ) -> Generator[Finding, None, Answer]:
        """The answer for the reduction's original, whose log Z is below ours by `least` to `greatest`."""
        if not len(reduction.variables):
            return reduction.lift(with_no_variables(reduction.model, query))
        (share,) = self.ledger.allowance.take(budget.seed).split(1)
        driver = Driver(
            self.problem.part(self.name, reduction.model),
            replace(query, risk=share.risk),
            replace(budget, seed=share.seed) if query.risk else budget,
        )
        for _ in driver.steps():
            lower, upper = reduction.lift_bounds(driver.ledger.lower, driver.ledger.upper)
            # Bounds that answered the query would end it before the marginals came.
            if upper - lower + greatest - least > self.query.gap:
                yield Finding(
                    lower=lower + least, upper=upper + greatest, withdraws=bool(driver.ledger.refuted)
                )
        self.ledger.turns += driver.ledger.turns
        return reduction.lift(driver.answer())


class Backbone(_Reducing):
    """Rules out the states that no allowed assignment has. That changes no weight, and so no answer."""

    name = "backbone"

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        model, traits = self.problem.model, self.problem.traits
        quote = Quote(_SECONDS_PER_ENTRY * traits.entries, _BYTES_PER_ENTRY * traits.entries)
        if not isinstance(model, FactorGraph) or not quote.fits(seconds, budget) or not traits.has_zeros:
            return None
        self._narrowed = with_backbone(model.tables, budget.within(seconds))
        ruled_out = np.count_nonzero(self._narrowed.tables.values[: traits.states] == -np.inf)
        return quote if ruled_out > _WORTH_RULING_OUT * traits.states else None

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        reduction = simplify(self._narrowed, track_factors=self.query.factor_marginals)
        yield Finding.of((yield from self._solve(reduction, self.query, budget)), math.inf)


class SummingOut(_Reducing):
    """Removes barren and determined variables. Their marginals are estimates, and their samples are exact."""

    name = "summing out"
    tolerance: ClassVar[float] = LOSSLESS
    least_share: ClassVar[float] = 0.05  #: Of the variables. Removing fewer is not worth starting again.
    _remainder: Remainder

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        model, traits, query = self.problem.model, self.problem.traits, self.query
        if not isinstance(model, FactorGraph) or query.marginal_bounds or query.factor_marginals:
            return None
        quote = Quote(
            _SECONDS_PER_FACTOR * model.tables.factor_count + _SECONDS_PER_ENTRY * traits.entries,
            _BYTES_PER_FACTOR * model.tables.factor_count + _BYTES_PER_ENTRY * traits.entries,
        )
        if not quote.fits(seconds, budget) or not has_plain_weights(model.tables):
            return None
        self._remainder = sum_out(model.tables, budget.within(seconds), self.tolerance)
        return quote if len(self._remainder.removed) >= self.least_share * traits.count else None

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        remainder = self._remainder
        least, greatest = remainder.least, remainder.greatest
        query = replace(self.query, gap=max(0.0, self.query.gap - (greatest - least)))
        reduction = simplify(FactorGraph._trusted(remainder.tables))
        answer = yield from self._solve(reduction, query, budget, least, greatest)
        yield Finding.of(remainder.lift(answer, query.marginals, budget), math.inf)


class RoundedSummingOut(SummingOut):
    """The same for tables that miss their constant a little, as files have. The bounds allow for it."""

    tolerance = 1e-6  # files round to about seven digits
    least_share = 0.2  # it gives up an exact answer, or exact marginals, so it must gain more
