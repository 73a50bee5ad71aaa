"""The Bethe approximation of Ising models that share a graph.

Every run is scored by G(q), the negative free energy at the feasible point (q, xi(q)) that its beliefs
give, and never by the beliefs on edges, which agree with q only at a fixed point. G(q) <= log Z_B for
any q, so the highest score is the best. On a balanced model log Z_B <= log Z (Ruozzi, 2012), so the
score is a lower bound whether or not anything converged. A forest is summed out exactly.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._arrays import Floats, Integers
from ...core.answer import Answer
from ...core.budget import Budget
from ...graph.balance import balancing_signs
from ...models import IsingModel
from ..interface import Branch
from ..schedule import MOST_IN_A_WAVE, Outcome, Schedule, from_each_start, overall, waves_of_starts
from ..surface.free_energy import bethe_value
from .batches import (
    SpinMessages,
    edge_tables,
    marginals_of,
    spins_of,
    starting_guess,
    starting_log_odds,
)
from .propagation import Run, SpinGraph, Start

_LEAN = 6.0  # A start that is all up or all down has these log-odds.
_SAME_BELIEFS = 1e-6
_HUGE = 1_000_000  # With so many edges, restarts keep their beliefs but not their messages.
_EDGES_IN_A_WAVE = 1 << 22  # The runs of a wave have so many edges in all, whose messages take about 130 MB.
_FEWEST_IN_A_WAVE = 3  # The first run and the usual two restarts always go together.
_PATIENCE = 200  # A run that has stalled after so many sweeps goes to Frank-Wolfe.


@dataclass
class SpinBatch:
    """Branches whose simple models differ only in their fields."""

    branches: Sequence[Branch]
    schedule: Schedule
    optimizer: str
    restarts: int | None
    budget: Budget

    @cached_property
    def _signs(self) -> Integers | None:
        """Spins that satisfy every edge."""
        model = spins_of(self.branches[0])
        return balancing_signs(len(model.fields), model.edges, model.couplings < 0)

    def answers(self) -> list[Answer]:
        graph = SpinGraph(spins_of(self.branches[0]))
        if graph.is_forest:
            return exact_on_forest(graph, self.branches, self.budget)
        if self.restarts is None:
            self.restarts = 0 if graph.has_one_fixed_point() else 2
        if self.optimizer == "frank-wolfe":
            return [self._by_frank_wolfe(self.restarts, branch) for branch in self.branches]
        patience = min(_PATIENCE, self.schedule.max_iterations // 2) if self.optimizer == "auto" else math.inf
        size = min(MOST_IN_A_WAVE, max(_FEWEST_IN_A_WAVE, _EDGES_IN_A_WAVE // len(graph.couplings)))
        kept: list[list[Run]] = [[] for _ in self.branches]
        outcomes: list[list[Outcome]] = [[] for _ in self.branches]
        for wave in waves_of_starts(self.restarts, size, self.budget):
            starts = [self._start(branch, number) for branch in self.branches for number in wave]
            runs = graph.propagate(starts, self.schedule, self.budget, patience)
            for index, branch in enumerate(self.branches):
                ended = [run for run in runs[index * len(wave) : (index + 1) * len(wave)] if run]
                outcomes[index] += [run.outcome for run in ended]
                kept[index] += ended
                if wave.stop <= self.restarts:
                    kept[index] = [_highest(spins_of(branch), kept[index])[0]]
        del graph  # scoring a large model needs the room
        return [self._best(*each, self.restarts) for each in zip(self.branches, kept, outcomes, strict=True)]

    def _leaning(self, model: IsingModel, number: int) -> Floats:
        """Restarts 1 and 2 are all up and all down, as seen by the edges. Later ones are random."""
        if number > 2:
            return np.random.default_rng([self.budget.seed, number]).normal(0, _LEAN, len(model.fields))
        signs = np.ones(len(model.fields)) if self._signs is None else self._signs.astype(np.float64)
        return signs * (_LEAN if number == 1 else -_LEAN)

    def _start(self, branch: Branch, number: int) -> Start:
        """With restarts, a huge model's runs keep only their beliefs, which warm-start less well."""
        model = spins_of(branch)
        keeps_messages = branch.wants_tables or not self.restarts or len(model.edges) < _HUGE
        if number == 0:
            return Start(model.fields, partial(starting_guess, branch, branch.state), keeps_messages)
        return Start(model.fields, partial(self._leaning, model, number), keeps_messages, is_optional=True)

    def _best(self, branch: Branch, runs: list[Run], outcomes: list[Outcome], restarts: int) -> Answer:
        model = spins_of(branch)
        best, score = _highest(model, runs)
        outcome = overall(best.outcome, outcomes, restarts, self.budget)
        answer = Answer(
            log_z=score,
            lower=-math.inf if self._signs is None else score,
            method="bethe",
            **outcome.fields(),
            **beliefs_of(branch, best, model.couplings),
        )
        left = self.schedule.max_iterations - outcome.sweeps
        if self.optimizer != "auto" or outcome.stop_reason != "iterations" or not left:
            return answer
        climbed = self._climb(branch, best.beliefs, left)
        return replace(climbed, method="bethe+frank-wolfe", iterations=outcome.sweeps + climbed.iterations)

    def _by_frank_wolfe(self, restarts: int, branch: Branch) -> Answer:
        def run(number: int) -> Answer:
            log_odds = self._leaning(spins_of(branch), number) if number else starting_log_odds(branch)
            return self._climb(branch, log_odds, self.schedule.max_iterations)

        answers = list(from_each_start(run, restarts, replace(self.budget, threads=1)))  # It holds the GIL.
        best = max(answers, key=lambda answer: answer.log_z + 1e-12 * abs(answer.log_z) * answer.converged)
        outcomes = [Outcome(answer.iterations, answer.stop_reason) for answer in answers]
        return replace(
            best, **overall(Outcome(0, best.stop_reason), outcomes, restarts, self.budget).fields()
        )

    def _climb(self, branch: Branch, log_odds: Floats | None, steps: int) -> Answer:
        from ..surface.frank_wolfe import (
            frank_wolfe,  # it loads SciPy's optimisers, which most runs never need
        )

        answer = frank_wolfe(
            spins_of(branch),
            self.budget,
            log_odds=log_odds,
            tolerance=self.schedule.tolerance,
            max_iterations=steps,
        )
        return answer if branch.wants_tables else replace(answer, factor_marginals=None)


def _highest(model: IsingModel, runs: list[Run]) -> tuple[Run, float]:
    """The run with the best score, and that score. A tie goes to one that converged."""
    best, score = runs[0], -math.inf
    for run in sorted(runs, key=lambda run: not run.outcome.converged):
        if score > -math.inf and np.abs(run.beliefs - best.beliefs).max() < _SAME_BELIEFS:
            continue
        value = bethe_value(model, run.beliefs)
        if value - 1e-12 * abs(value) > score:
            best, score = run, value
    return best, score


def exact_on_forest(graph: SpinGraph, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
    """Leaves are summed out one by one, which is exact and takes one pass whatever the limits."""
    starts = [Start(spins_of(branch).fields) for branch in branches]
    answers = []
    for branch, run in zip(branches, graph.propagate(starts, Schedule(), budget), strict=True):
        assert run is not None
        assert run.log_z is not None
        fields = beliefs_of(branch, run, graph.couplings)
        answers.append(Answer.exactly(spins_of(branch).offset + run.log_z, method="bethe", **fields))
    return answers


def beliefs_of(branch: Branch, run: Run, couplings: Floats) -> dict[str, Any]:
    """The fields of an answer that a run's beliefs and messages fill."""
    edges, fields = spins_of(branch).edges, dict[str, Any](marginals=marginals_of(run.beliefs))
    if run.messages is not None:
        fields["state"] = SpinMessages(branch.edge_keys(edges), run.messages)
        if branch.wants_tables:
            fields["factor_marginals"] = edge_tables(edges, couplings, run.beliefs, run.messages)
    return fields
