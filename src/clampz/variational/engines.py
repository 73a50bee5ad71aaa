"""Belief propagation, mean field and tree-reweighting as engines."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import FAVOURITE, USUAL_PRIOR, Engine, Goal, Offer, Step
from ..core.finding import Estimate, Finding
from ..simplify.problem import OnSharedTables, Problem
from .bethe import Bethe
from .kinds import sweeps_for
from .mean_field import MeanField
from .shared.graph import SharedGraph, sweep_costs
from .shared.sums import Messages
from .trw import TreeReweighted

_TOLERANCE = 1e-6  # A message's log-odds need be no surer, since the estimate's own bias is far larger.
_LOOSE_TOLERANCE = 1e-4  # A bound's error is of second order in this.
_MOST_SWEEPS = 300  # A run that has not converged in so many sweeps counts as settled.
_FEWEST_SWEEPS = 3  # No step has fewer.
_FIRST_SECONDS = 0.004  # A first step has as many sweeps as take this long, or as take as long as setting up.
_MORE_SWEEPS = 4  # Each later step has this many times as many.
#: Sweeping in logs, and covering a graph with forests, cost so many times as much.
_FOREST_COSTS = (12, 30, 4)
_SEARCHING = 4  # Mean field may take this many times its step in search of an allowed assignment.
_NEAREST = 0.05  # With a smaller gap for each variable, the methods here seldom have anything to add.


def variational_prior(engine: Engine[Problem], prior: float = USUAL_PRIOR) -> float:
    """It falls once the gap is already narrower than such a method is likely to leave."""
    return prior * min(1.0, engine.ledger.gap / engine.problem.traits.count / _NEAREST)


class _Sweeping(Engine[Problem]):
    """Each step goes on from the last one's answer. Once that has settled, one more tries other starts."""

    goals: ClassVar[tuple[Goal, ...]]
    keeps_messages, has_restarts = True, True
    answer: Answer | None = None
    _sweeps = 0  # so far
    _has_ended = False

    @cached_property
    def costs(self) -> tuple[float, ...]:
        """The seconds of a sweep and of setting up, and the bytes."""
        return sweeps_for(self.problem.model).costs(self.problem.model, self.keeps_messages)

    @abstractmethod
    def run(self, sweeps: int, restarts: bool, budget: Budget) -> Answer: ...

    @abstractmethod
    def finding(self, answer: Answer) -> Finding: ...

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self._has_ended:
            return
        (sweep, setup, memory), prior = self.costs, variational_prior(self)
        is_settled = self.answer is not None and (self.answer.converged or self._sweeps >= _MOST_SWEEPS)
        if is_settled:
            sweeps = min(2 * self._sweeps, _MOST_SWEEPS)
            yield Offer(self.goals, 2 * (setup + sweeps * sweep), memory, prior=prior, detail=sweeps)
            return
        sweeps = max(_FEWEST_SWEEPS, _MORE_SWEEPS * self._sweeps, int(max(setup, _FIRST_SECONDS) / sweep))
        seconds = setup + min(sweeps, _MOST_SWEEPS) * sweep
        threads = budget.threads if sweeps_for(self.problem.model).is_threaded else 1
        yield Offer(
            self.goals,
            seconds,
            memory,
            threads,
            shortest=setup + _FEWEST_SWEEPS * sweep,
            longest=seconds,
            prior=prior,
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        sweep, setup, _ = self.costs
        restarts = offer.detail is not None
        self.answer = answer = self.run(
            offer.detail or round((offer.seconds - setup) / sweep), restarts, budget
        )
        self._sweeps += max(answer.iterations, 1)
        is_settled = answer.converged or self._sweeps >= _MOST_SWEEPS
        self._has_ended = restarts or answer.exact or (is_settled and not self.has_restarts)
        self.bytes_held = offer.memory / 2
        yield self.finding(answer)
        yield (1 + restarts) * (setup + answer.iterations * sweep)

    def release(self) -> None:
        super().release()
        self.answer = self.answer and replace(self.answer, state=None)


class Propagation(_Sweeping):
    """The Bethe estimate. `bethe` says why it is exact on a forest, and a lower bound on a balanced model."""

    name, goals = "bethe", (Goal.ESTIMATE, Goal.LOWER)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """Nothing gives marginals sooner."""
        prior = FAVOURITE if self.answer is None else USUAL_PRIOR
        return (offer._replace(prior=prior) for offer in super().offers(budget))

    def run(self, sweeps: int, restarts: bool, budget: Budget) -> Answer:
        """Starts from all up and all down find the modes of a ferromagnet."""
        method = Bethe(
            optimizer="belief-propagation",
            restarts=None if restarts else 0,
            tolerance=_TOLERANCE,
            max_iterations=sweeps,
        )
        return method.run(self.problem.model, budget, self.answer, with_tables=self.query.factor_marginals)

    def finding(self, answer: Answer) -> Finding:
        if not np.isfinite(answer.log_z) and not answer.exact:
            return Finding()
        is_proved = answer.exact and answer.marginals is not None
        bounds = np.stack([answer.marginals] * 2, axis=1) if is_proved else None  # type: ignore[list-item]
        return replace(Finding.of(answer, 2 if answer.converged else 1), marginal_bounds=bounds)


class UnsweptBeliefs(Engine[Problem]):
    """Each factor's table times its variables' unary factors: marginals of factors that cost no sweep."""

    name, method = "unswept beliefs", "bethe"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.query.factor_marginals:
            yield Offer((Goal.ESTIMATE,), 0.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        answer = Bethe(restarts=0, max_iterations=0).run(self.problem.model, budget, with_tables=True)
        yield Finding(estimate=replace(Estimate.of(answer, -math.inf), basis="bounds"))


class NaiveMeanField(_Sweeping):
    """A lower bound; `mean_field` says why. Its marginals of factors are products, so it offers none."""

    name, goals, keeps_messages = "mean-field", (Goal.LOWER,), False

    def run(self, sweeps: int, restarts: bool, budget: Budget) -> Answer:
        method = MeanField(restarts=2 * restarts, tolerance=_LOOSE_TOLERANCE, max_iterations=sweeps)
        start = self.answer
        if start is None and self.problem.traits.is_shared:  # a start from the unaries sticks far lower
            start = Answer(log_z=0.0, marginals=self.ledger.estimate().marginals)
        if self.problem.traits.has_zeros:
            budget = budget.within(_SEARCHING * (self.costs[1] + sweeps * self.costs[0]))
        return method.run(self.problem.model, budget, start)

    def finding(self, answer: Answer) -> Finding:
        estimate = replace(Estimate.of(answer), basis="bounds")
        return Finding(lower=answer.lower, upper=answer.upper, estimate=estimate)


class TreeReweighting(_Sweeping):
    """An upper bound for a pairwise model; `trw_dual` says why."""

    name, goals, has_restarts = "trw", (Goal.UPPER,), False

    @cached_property
    def costs(self) -> tuple[float, ...]:
        costs = sweeps_for(self.problem.model).costs(self.problem.model, True)
        return tuple(factor * cost for factor, cost in zip(_FOREST_COSTS, costs, strict=True))

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.problem.traits.is_pairwise and not self.problem.traits.is_shared:
            yield from super().offers(budget)

    def run(self, sweeps: int, restarts: bool, budget: Budget) -> Answer:
        method = TreeReweighted(tolerance=_LOOSE_TOLERANCE, max_iterations=sweeps)
        return method.run(self.problem.model, budget, self.answer)

    def finding(self, answer: Answer) -> Finding:
        return Finding(upper=answer.upper)


class SequentialReweighting(OnSharedTables):
    """The same on shared tables, a sweep at a time; `shared.sums` says why."""

    name, method = "sequential trw", "trw"
    _messages: Messages | None = None
    _sweeps = 0

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self._sweeps < _MOST_SWEEPS:
            sweep, setup, memory = sweep_costs(self.model._pairs, True)
            is_first = self._messages is None
            seconds = sweep + setup * is_first
            yield Offer((Goal.UPPER,), seconds, memory, budget.threads, prior=FAVOURITE)

    def work(self, offer: Offer, budget: Budget) -> Step:
        if self._messages is None:
            self._graph = SharedGraph(self.model._pairs)
            self._messages, self.bytes_held = Messages(self._graph, is_bounding=True), offer.memory
        is_over = not _LOOSE_TOLERANCE < self._messages.sweep(budget) < math.inf
        self._sweeps = _MOST_SWEEPS if is_over else self._sweeps + 1
        yield Finding(upper=self._messages.least + self._graph.allowance)

    def release(self) -> None:
        super().release()
        self._messages = None
