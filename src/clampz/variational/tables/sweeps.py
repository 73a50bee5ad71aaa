"""The three methods on a factor graph. Off a forest, Bethe is an estimate with no bound."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._arrays import Floats, owners_of
from ...core.answer import Answer
from ...core.budget import Budget
from ...models import FactorGraph, Tables
from ...simplify.feasibility import Constraints
from ..forests import ForestSweeps
from ..schedule import Attempt, Outcome, Schedule
from ..sweeps import best_fit
from .mean_field import ProductFit
from .propagation import TableGraph

_PENALTY = 10.0  # A softened zero lies this far below its table's other entries.
_SEARCH_SECONDS = 10.0  # The search for an allowed assignment takes this long, if the caller sets no limit.
_GUIDE_TOLERANCE = 1e-3  # A fit that only guides that search need be no more precise.


class TableSweeps(ForestSweeps[FactorGraph]):
    entry_costs = (1e-8, 8e-8, 70)

    def bethe(self, schedule: Schedule, restarts: int, budget: Budget) -> Answer:
        graph = TableGraph(self.model.tables)
        if graph.is_forest:
            log_z, messages = graph.sum_forest()
            return Answer.exactly(log_z, method="bethe", **self._beliefs(graph, messages))

        def run(preferences: Floats | None) -> Attempt:
            if preferences is None:
                messages = graph.starting_messages(self.branch, self.branch.state)
            else:
                messages = graph.leaning_messages(preferences)
            outcome = graph.propagate(messages, schedule, budget)
            return Attempt(graph.bethe_value(graph.joint_beliefs(messages)), messages, outcome)

        best = self.highest_fixed_point(run, restarts, budget)
        beliefs = self._beliefs(graph, best.point)
        return Answer(log_z=best.value, method="bethe", **best.outcome.fields(), **beliefs)

    def reweighted(
        self, earlier: object, weights: Floats, schedule: Schedule, budget: Budget
    ) -> tuple[Floats, Floats, Outcome, dict[str, Any]]:
        graph = TableGraph(self.model.tables, np.append(np.ones(len(self.model.cardinalities)), weights))
        messages, unary = graph.starting_messages(self.branch, earlier), len(graph.unary)
        first = messages[unary:].copy()
        outcome = graph.propagate(messages, schedule, budget)
        return first, messages[unary:], outcome, self._beliefs(graph, messages)

    def _beliefs(self, graph: TableGraph, messages: Floats) -> dict[str, Any]:
        """The fields of an answer that the messages fill."""
        joint = graph.joint_beliefs(messages)
        return {
            "marginals": joint[: len(graph.unary)].copy(),
            "factor_marginals": joint if self.branch.wants_tables else None,
            "state": graph.state_of(self.branch, messages),
        }

    @cached_property
    def _fit(self) -> ProductFit:
        return ProductFit(self.model.tables)

    def ascend(self, marginals: Floats, schedule: Schedule, budget: Budget) -> Attempt:
        return self._fit.ascend(marginals, schedule, budget)

    def mean_field(self, schedule: Schedule, restarts: int, budget: Budget) -> Answer:
        """Fit the model with any zeros softened, then ascend from a feasible assignment near each fit.

        If none is found there is no bound, and the softened model's value stands as the estimate.
        """
        tables, fit = self.model.tables, self._fit
        if not tables.zeros:
            return super().mean_field(schedule, restarts, budget)
        start, constraints, sweeps = self.first_marginals(), Constraints(tables), schedule.max_iterations
        fits = [fit.ascend(start, schedule, budget)] if fit.value(start) > -math.inf else []
        half = replace(
            schedule, max_iterations=sweeps // 2, tolerance=max(schedule.tolerance, _GUIDE_TOLERANCE)
        )
        guides = list(self.fits(ProductFit(_softened(tables)).ascend, half, restarts, budget))
        search = budget if math.isfinite(budget.deadline) else budget.within(_SEARCH_SECONDS)
        for guide in guides:
            if (fits and search.expired) or (states := constraints.find(guide.point, search)) is None:
                break
            certain, spent = np.zeros(len(guide.point)), guide.outcome.sweeps
            certain[self.first_state[:-1] + states] = 1.0
            found = fit.ascend(certain, replace(schedule, max_iterations=sweeps - spent), budget)
            fits.append(found._replace(outcome=found.outcome._replace(sweeps=found.outcome.sweeps + spent)))
        if constraints.contradictory:
            return Answer.exactly(-math.inf, method="mean-field")
        best = best_fit(fits or guides, restarts, budget)
        return (
            best if fits else replace(best, lower=-math.inf, converged=False, stop_reason=search.stop_reason)
        )


def _softened(tables: Tables) -> Tables:
    floors = tables.lows()[owners_of(tables.starts)] - _PENALTY
    return tables._replace(values=np.maximum(tables.values, floors))
