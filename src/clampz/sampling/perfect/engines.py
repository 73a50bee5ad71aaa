"""Engines on coupling from the past: for exact samples, and for the likely bounds that those give."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..._arrays import Integers, starts_of
from ...core.answer import Draws, resized_draws
from ...core.budget import Budget
from ...core.confidence import probability_intervals, unbiased_lower
from ...core.costs import Quote
from ...core.engine import CERTAIN, GROWTH, Engine, Goal, Offer, Query, Step
from ...core.finding import Finding
from ...core.ledger import Ledger
from ...core.risk import Allowance, Share
from ...core.slices import side_by_side
from ...simplify.problem import Problem
from ..estimation import best_pilot, least_loss
from ..kinds import chain_quote, chains_for
from ..populations import FEWEST_STEPS
from ..schedules import PILOT_STEPS, Survey, guessed_length
from .reversal import designed, reversed_runs
from .source import Source, coupling_quote, may_couple

_PROMISE = 0.7  # The likely upper bound's distance falls as the square root of the time, and faster at first.
_LONGEST = 60.0  # With no time limit, no longer step is taken.
_ROW_BYTES = 16  # Each variable of a sample is held, and copied once.
_DEEPER = 2  # A step has the memory for a trail so many times as deep as the last.
_USUAL_RUNS = 64  # A test is expected to need so many samples.
_WORTH_A_TEST = 0.5  # A test should lose no more than this share of the bound's present distance.
_SHORTEST = 0.02  # No step has fewer seconds.
_PLANNED_SHARE = 0.75  # Attempts may fail more often than foretold, and a late wave is lost whole.
_FOR_MARGINALS = 0.5  # Where their intervals are wanted, this share of a step draws further samples.


class _FromThePast(Engine[Problem]):
    """It builds the couplings, and makes single attempts until the chains meet or show no sign of it."""

    goal: Goal
    source: Source | None = None
    _steps = 0

    @classmethod
    def serves(cls, problem: Problem) -> bool:
        return may_couple(problem.model, problem.traits)

    @property
    @abstractmethod
    def wanted(self) -> int:
        """About how many more samples it needs."""

    @abstractmethod
    def offer(self, source: Source, memory: float, budget: Budget) -> Offer | None:
        """Its step once the chains have met. One attempt needs so much memory."""

    @abstractmethod
    def step(self, source: Source, offer: Offer, budget: Budget) -> Step:
        """One attempt, if the chains have not met; or else the step that it offered."""

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if not self.wanted:
            return
        setup = coupling_quote(self.problem.traits)
        if (source := self.source) is None:
            yield Offer((self.goal,), *setup, promise=_PROMISE)
        elif (sampler := source.best(self.wanted)) is None:
            return
        elif not source.has_met:
            if sampler.seconds < _LONGEST:
                yield Offer((self.goal,), sampler.seconds, setup.memory + sampler.memory, promise=_PROMISE)
        elif offer := self.offer(source, setup.memory + _DEEPER * sampler.memory, budget):
            yield offer

    def work(self, offer: Offer, budget: Budget) -> Step:
        if self.source is None:
            self.source = Source(self.problem.model)
        else:
            yield from self.step(self.source, offer, budget)

    def new_generator(self, budget: Budget) -> np.random.Generator:
        self._steps += 1
        return np.random.default_rng([budget.seed, self._steps, self.goal.value])


class CoupledDraws(_FromThePast):
    """Exact, independent samples. `coupling` says why they are, and why giving up does not bias them."""

    name, goal = "coupling", Goal.EXACT

    def __init__(self, problem: Problem, query: Query, ledger: Ledger) -> None:
        super().__init__(problem, query, ledger)
        self._batches: list[Integers] = []
        self._missing = query.count

    @property
    def wanted(self) -> int:
        return self._missing

    def offer(self, source: Source, memory: float, budget: Budget) -> Offer | None:
        seconds, rows = (
            source.seconds_for(self.wanted),
            _ROW_BYTES * self.query.count * self.problem.traits.count,
        )
        threads = max(1, min(budget.threads, int((budget.memory - rows) / memory)))
        offer = Offer((self.goal,), seconds, rows + threads * memory, threads, CERTAIN)
        return offer if seconds < threads * _LONGEST else None

    def step(self, source: Source, offer: Offer, budget: Budget) -> Step:
        generator, goes_on, count = self.new_generator(budget), source.has_met, self.query.count
        while (rows := (yield from source.draw(self._missing, generator, budget))) is not None:
            self._batches.append(rows := rows[: self._missing])
            self._missing -= len(rows)
            if not self._missing or not goes_on:
                break
        if self._missing < count:
            rows = np.concatenate(self._batches)
            exact = Draws(rows, count, self.name, drift=0.0)
            yield Finding(
                draws=resized_draws(rows, len(rows), self.name, count, 0) if self._missing else exact
            )


class ReverseAnnealing(_FromThePast):
    """The likely upper bound, as `reversal` has it, and likely intervals from the samples' frequencies.

    Each step is a test of each kind, whose shares of the risk and whose design are fixed before it draws any
    sample. It uses its samples in the order of their attempts, and its runs in the order of starting.
    """

    name, goal = "reverse annealing", Goal.LIKELY_UPPER
    _length = 0.0  # of the last pilot's path
    _seconds = 0.0  # of the last step

    def __init__(self, problem: Problem, query: Query, ledger: Ledger) -> None:
        super().__init__(problem, query, ledger)
        self._guessed_length = guessed_length(ledger.gap, problem.traits.count)
        self._share = ledger.allowance.take(0) if query.risk else Share(0.0, 0)
        self._allowance = Allowance(self._share.risk)

    @property
    def wanted(self) -> int:
        return _USUAL_RUNS if self.query.risk and self._seconds < _LONGEST else 0

    @cached_property
    def _quotes(self) -> tuple[Quote, float]:
        return chain_quote(self.problem.model)

    def offer(self, source: Source, memory: float, budget: Budget) -> Offer | None:
        (setup, sweep), threads = self._quotes, max(1, budget.threads // 2)
        distance = self.ledger.likely_upper - self.ledger.bare_estimate().log_z
        loss = _WORTH_A_TEST * min(max(distance, 1e-9), self.problem.traits.count)
        sweeps = PILOT_STEPS + max(FEWEST_STEPS, least_loss(self._length or self._guessed_length, loss))
        runs = min(-math.log(self._share.risk) / loss, _USUAL_RUNS)
        useful = threads * (setup.seconds + sweeps * sweep) + source.seconds_for(math.ceil(runs))
        shortest = max(useful, _SHORTEST, 2 * self._seconds)
        seconds, memory = max(shortest, GROWTH * self._seconds), threads * (memory + setup.memory)
        offer = Offer((self.goal,), seconds, memory, threads, _PROMISE, shortest=shortest)
        return offer if useful < threads * _LONGEST else None

    def step(self, source: Source, offer: Offer, budget: Budget) -> Step:
        if source.has_met:
            self._seconds = offer.seconds
            yield from self._test(source, offer.seconds, budget)
        else:
            yield from source.draw(self.wanted, self.new_generator(budget), budget)

    def _test(self, source: Source, seconds: float, budget: Budget) -> Step:
        model, threads, with_marginals = self.problem.model, budget.threads, self.query.marginal_bounds
        share, *others = self._allowance.take(self._share.seed + budget.seed).split(1 + with_marginals)
        generator, each = np.random.default_rng(share.seed), source.seconds_for(_USUAL_RUNS) / _USUAL_RUNS
        further = int(with_marginals * _FOR_MARGINALS * seconds / each)
        seconds, survey = (seconds - further * each) / threads, self.ledger.note(Survey)
        if (pilot := best_pilot(chains_for(model), generator, seconds, budget, survey)) is None:
            return
        self._length, before = pilot.path.length, self._quotes[0].seconds + pilot.seconds
        yield before
        design = designed(pilot, _PLANNED_SHARE * (seconds - before), each, threads, share.risk)
        firsts, counts = starts_of(model.cardinalities), np.zeros(self.problem.traits.states)
        rows, logs, drawn = np.zeros((0, len(firsts) - 1), np.int64), np.zeros(0), 0
        waves, wave = design.waves, design.runs * threads
        while (wanted := design.waves * wave + further - drawn) > 0 or waves:
            if waves and len(rows) >= wave:
                blocks = zip(np.split(rows[:wave], threads), generator.spawn(threads), strict=True)
                runs = [reversed_runs(model, pilot, some, design.sweeps, own) for some, own in blocks]
                logs = np.concatenate([logs, *(yield from side_by_side(runs, budget))])
                rows, waves = rows[wave:], waves - 1
                yield Finding(likely_upper=-unbiased_lower(logs, share.risk))
                continue
            if (new := (yield from source.draw(wanted, generator, budget))) is None:
                return
            rows, drawn = np.concatenate([rows, new]) if waves else rows, drawn + len(new)
            if with_marginals and len(new):
                counts += np.bincount((new + firsts[:-1]).ravel(), minlength=len(counts))
                intervals = probability_intervals(counts, counts, drawn, drawn, others[0].risk)
                yield Finding(likely_marginal_bounds=intervals)
