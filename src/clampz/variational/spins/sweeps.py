"""Bethe, TRW and mean field on an Ising model. Bethe takes branches that differ only in fields together.

Each of its runs is scored by G(q), the negative free energy at the feasible point (q, xi(q)) that its beliefs
give, and never by the beliefs on edges, which agree with q only at a fixed point. G(q) <= log Z_B for
any q, so the highest score is the best. On a balanced model log Z_B <= log Z (Ruozzi, 2012), so the
score is a lower bound whether or not anything converged. A forest is summed out exactly.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..._arrays import Floats, Integers
from ...core.answer import Answer
from ...core.budget import Budget
from ...graph.balance import balancing_signs
from ...models import IsingModel
from ..forests import ForestSweeps
from ..interface import key_places
from ..schedule import MOST_IN_A_WAVE, Attempt, Outcome, Schedule, from_each_start, overall, waves_of_starts
from ..surface.free_energy import bethe_value
from ..sweeps import LEAN, RESTARTS
from .mean_field import ascend_spins
from .propagation import Run, SpinGraph, Start, edge_tables, spin_marginals

_CERTAIN = 1e-300  # This stands for a probability of 0, whose log-odds would be infinite.
_SAME_BELIEFS = 1e-6  # Runs whose log-odds agree so closely have reached one fixed point.
_TIE = 1e-12  # Scores are tied within this share of their size.
_HUGE = 1_000_000  # With so many edges, restarts keep their beliefs but not their messages.
_EDGES_IN_A_WAVE = 1 << 22  # The runs of a wave have so many edges in all, whose messages take about 130 MB.
_PATIENCE = 200  # A run that has stalled after so many sweeps goes to Frank-Wolfe.


class _SpinMessages(NamedTuple):
    """What a run leaves for the next: the two messages of each edge, by `Branch.edge_keys`."""

    keys: Integers
    messages: Floats


class SpinSweeps(ForestSweeps[IsingModel]):
    entry_costs = (1.5e-9, 2e-8, 30)

    @property
    def graph_key(self) -> Hashable:
        return len(self.model.fields), self.model.edges.tobytes(), self.model.couplings.tobytes()

    @classmethod
    def bethe_together(
        cls, group: Sequence[Self], optimizer: str, schedule: Schedule, restarts: int | None, budget: Budget
    ) -> list[Answer]:
        return _SpinBatch(group, schedule, optimizer, restarts, budget).answers()

    def bethe(self, schedule: Schedule, restarts: int, budget: Budget) -> Answer:
        return self.bethe_together([self], "belief-propagation", schedule, restarts, budget)[0]

    def reweighted(
        self, earlier: object, weights: Floats, schedule: Schedule, budget: Budget
    ) -> tuple[Floats, Floats, Outcome, dict[str, Any]]:
        graph, guess = SpinGraph(self.model, weights), self.guess(earlier)
        run = graph.propagate([Start(self.model.fields, lambda: guess)], schedule, budget)[0]
        assert run is not None
        assert run.messages is not None
        given = guess if guess is not None and guess.ndim == 2 else np.zeros_like(run.messages)
        first, last = (np.multiply.outer(odds, [-0.5, 0.5]).reshape(-1) for odds in (given, run.messages))
        return first, last, run.outcome, self.beliefs(run, graph.couplings)

    def ascend(self, marginals: Floats, schedule: Schedule, budget: Budget) -> Attempt:
        return ascend_spins(self.model, marginals, schedule, budget)

    def guess(self, state: object) -> Floats | None:
        """The messages in `state`, or else the start's log-odds, as `Start.guess` gives them."""
        if isinstance(state, _SpinMessages) and len(state.keys):
            places = key_places(state.keys, self.branch.edge_keys(self.model.edges))
            messages = state.messages.take(places, axis=0)
            messages[places < 0] = 0.0
            return messages
        if (marginals := self.branch.starting_marginals()) is None:
            return None
        logs = np.log(np.maximum(marginals, _CERTAIN))
        return logs[1::2] - logs[::2]

    def beliefs(self, run: Run, couplings: Floats) -> dict[str, Any]:
        """The fields of an answer that a run's beliefs and messages fill."""
        edges, fields = self.model.edges, dict[str, Any](marginals=spin_marginals(run.beliefs))
        if run.messages is not None:
            fields["state"] = _SpinMessages(self.branch.edge_keys(edges), run.messages)
            if self.branch.wants_tables:
                fields["factor_marginals"] = edge_tables(edges, couplings, run.beliefs, run.messages)
        return fields


@dataclass
class _SpinBatch:
    members: Sequence[SpinSweeps]
    schedule: Schedule
    optimizer: str
    restarts: int | None
    budget: Budget

    @cached_property
    def _signs(self) -> Integers | None:
        """Spins that satisfy every edge."""
        model = self.members[0].model
        return balancing_signs(len(model.fields), model.edges, model.couplings < 0)

    def answers(self) -> list[Answer]:
        graph = SpinGraph(self.members[0].model)
        if graph.is_forest:
            return self._on_forest(graph)
        if self.restarts is None:
            self.restarts = 0 if graph.has_one_fixed_point() else RESTARTS
        if self.optimizer == "frank-wolfe":
            return [self._by_frank_wolfe(self.restarts, member) for member in self.members]
        patience = min(_PATIENCE, self.schedule.max_iterations // 2) if self.optimizer == "auto" else math.inf
        size = min(MOST_IN_A_WAVE, max(1 + RESTARTS, _EDGES_IN_A_WAVE // len(graph.couplings)))
        kept: list[list[Run]] = [[] for _ in self.members]
        outcomes: list[list[Outcome]] = [[] for _ in self.members]
        for wave in waves_of_starts(self.restarts, size, self.budget):
            starts = [self._start(member, number) for member in self.members for number in wave]
            runs = graph.propagate(starts, self.schedule, self.budget, patience)
            for index, member in enumerate(self.members):
                ended = [run for run in runs[index * len(wave) : (index + 1) * len(wave)] if run]
                outcomes[index] += [run.outcome for run in ended]
                kept[index] += ended
                if wave.stop <= self.restarts:
                    kept[index] = [_highest(member.model, kept[index])[0]]
        del graph  # scoring a large model needs the room
        return [self._best(*each, self.restarts) for each in zip(self.members, kept, outcomes, strict=True)]

    def _on_forest(self, graph: SpinGraph) -> list[Answer]:
        """Leaves are summed out one by one, which is exact and takes one pass whatever the limits."""
        starts, answers = [Start(member.model.fields) for member in self.members], []
        for member, run in zip(self.members, graph.propagate(starts, Schedule(), self.budget), strict=True):
            assert run is not None
            assert run.log_z is not None
            fields = member.beliefs(run, graph.couplings)
            answers.append(Answer.exactly(member.model.offset + run.log_z, method="bethe", **fields))
        return answers

    def _leaning(self, number: int) -> Floats:
        """Restarts 1 and 2 are all up and all down, as seen by the edges. Later ones are random."""
        count = len(self.members[0].model.fields)
        if number > RESTARTS:
            return np.random.default_rng([self.budget.seed, number]).normal(0, LEAN, count)
        signs = np.ones(count) if self._signs is None else self._signs.astype(np.float64)
        return signs * (LEAN if number == 1 else -LEAN)

    def _start(self, member: SpinSweeps, number: int) -> Start:
        """With restarts, a huge model's runs keep only their beliefs, which warm-start less well."""
        keeps_messages = member.branch.wants_tables or not self.restarts or len(member.model.edges) < _HUGE
        guess = partial(self._leaning, number) if number else partial(member.guess, member.branch.state)
        return Start(member.model.fields, guess, keeps_messages, is_optional=number > 0)

    def _best(self, member: SpinSweeps, runs: list[Run], outcomes: list[Outcome], restarts: int) -> Answer:
        best, score = _highest(member.model, runs)
        outcome = overall(best.outcome, outcomes, restarts, self.budget)
        answer = Answer(
            log_z=score,
            lower=-math.inf if self._signs is None else score,
            method="bethe",
            **outcome.fields(),
            **member.beliefs(best, member.model.couplings),
        )
        left = self.schedule.max_iterations - outcome.sweeps
        if self.optimizer != "auto" or outcome.stop_reason != "iterations" or not left:
            return answer
        climbed = self._climb(member, best.beliefs, left)
        return replace(climbed, method="bethe+frank-wolfe", iterations=outcome.sweeps + climbed.iterations)

    def _by_frank_wolfe(self, restarts: int, member: SpinSweeps) -> Answer:
        def run(number: int) -> Answer:
            log_odds = self._leaning(number) if number else member.guess(None)
            return self._climb(member, log_odds, self.schedule.max_iterations)

        answers = list(from_each_start(run, restarts, replace(self.budget, threads=1)))  # It holds the GIL.
        best = max(answers, key=lambda answer: answer.log_z + _TIE * abs(answer.log_z) * answer.converged)
        outcomes = [Outcome(answer.iterations, answer.stop_reason) for answer in answers]
        outcome = overall(Outcome(0, best.stop_reason), outcomes, restarts, self.budget)
        return replace(best, **outcome.fields())

    def _climb(self, member: SpinSweeps, log_odds: Floats | None, steps: int) -> Answer:
        from ..surface.frank_wolfe import frank_wolfe  # Most runs never need SciPy's optimisers.

        answer = frank_wolfe(
            member.model,
            self.budget,
            log_odds=log_odds,
            tolerance=self.schedule.tolerance,
            max_iterations=steps,
        )
        return answer if member.branch.wants_tables else replace(answer, factor_marginals=None)


def _highest(model: IsingModel, runs: list[Run]) -> tuple[Run, float]:
    """The run with the best score, and that score. A tie goes to one that converged."""
    best, score = runs[0], -math.inf
    for run in sorted(runs, key=lambda run: not run.outcome.converged):
        if score > -math.inf and np.abs(run.beliefs - best.beliefs).max() < _SAME_BELIEFS:
            continue
        value = bethe_value(model, run.beliefs)
        if value - _TIE * abs(value) > score:
            best, score = run, value
    return best, score
