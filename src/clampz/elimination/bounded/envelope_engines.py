"""Engines that draw from an envelope: for perfect samples, and for likely bounds.

Both need about exp(upper - log Z) draws for each useful one. So both first go on with bounded elimination,
and stand aside as soon as it is clear that the upper bound will not come close enough.
"""

import itertools
import math
from collections.abc import Generator, Iterator

import numpy as np

from ..._arrays import Integers
from ...core.answer import Draws, resized_draws
from ...core.budget import Budget
from ...core.engine import Quote
from ...core.finding import Finding
from .bounder import Bounder
from .engines import BoundedElimination, bounder_of
from .envelope import Envelope, Sampler
from .scheme import Kind
from .weights import Tally, Weighing

_FIRST_LOOK, _LAST_LOOK = 0.03, 0.15  # of the tuning time: before any verdict, and to find a first envelope
_LARGEST_SLACK = 50.0  # nats; beyond it no rate is of use, and its exponential is not taken
_LONGEST_DRAWING = (
    60.0  # seconds; the rest of a long turn goes to tuning, which also tightens the sure bounds
)
_DRAWING_SHARE = 0.4  # of a turn; less than half, since a nat less of slack is worth e times the draws
_DRAWING_FOR_TUNING = 1.5  # larger tables cost more than they save once drawing takes only so much longer
_SPARE_DRAWS, _FEWEST_DRAWS = 1.2, 64  # so that a round seldom falls just short
_TRIAL_SHARE = 0.15  # of the time for drawing, after which the rate so far is trusted
_USEFUL_SIZE, _AMPLE_SIZE = 10, 1e6  # effective draws: worth a test, and enough for intervals of about 0.005


class _EnvelopeEngine(BoundedElimination):
    def _tune(
        self, wanted: float, seconds: float, budget: Budget
    ) -> Generator[Finding, None, Envelope | None]:
        """An envelope from which the `wanted` useful draws can be had within `seconds`, tuning included."""
        drawing = min(_DRAWING_SHARE * seconds, _LONGEST_DRAWING)
        bounder, tuning, began = self._begin(budget), budget.within(seconds - drawing), budget.elapsed
        bounder.budget = tuning
        while not bounder.finished and not tuning.expired and not self._is_good_enough(bounder, budget):
            progress = (budget.elapsed - began) / (seconds - drawing)
            if bounder.envelope is None:
                if progress > _LAST_LOOK:
                    return None
            elif progress > _FIRST_LOOK and bounder.best_upper is not None:
                hoped = self._slack(bounder.envelope) * bounder.slack_to_remain(tuning.remaining)
                if self._seconds(bounder.envelope, wanted, hoped, budget) * bounder.slowness > 2 * drawing:
                    return None
            bounder.advance(tuning)
            yield from bounder.findings()
        envelope, left = bounder.envelope, seconds - (budget.elapsed - began)
        if envelope is None or self._seconds(envelope, wanted, self._slack(envelope), budget) > left:
            return None
        bounder.stop()
        return envelope

    def _is_good_enough(self, bounder: Bounder, budget: Budget) -> bool:
        return False

    def _slack(self, envelope: Envelope) -> float:
        """A guess at minus the log of the mean weight."""
        return max(envelope.upper - self.ledger.estimate().log_z, 0.0)

    @staticmethod
    def _seconds(envelope: Envelope, wanted: float, slack: float, budget: Budget) -> float:
        """The nominal time in which rejection keeps so many draws."""
        draws = wanted * math.exp(min(slack, _LARGEST_SLACK))
        return draws * envelope.seconds_per_draw(slack) / budget.threads


class PerfectDraws(_EnvelopeEngine):
    """Exact, independent samples by rejection. `envelope` says why they are.

    How many are drawn, and when the work stops, depends on how many have been kept and never on their values.
    """

    name = "rejection"
    kinds = (Kind.PEEL, Kind.MIXED, Kind.BUCKETS)

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        turn, count = budget.within(seconds), self.query.count
        envelope = yield from self._tune(count, seconds, budget)
        if envelope is None or not len(rows := self._accepted(envelope, turn)):
            return
        if len(rows) < count:  # too few, but each is worth a whole sample
            yield Finding(draws=resized_draws(rows, len(rows), self.name, count, budget.seed))
        else:
            yield Finding(draws=Draws(rows, count, self.name, drift=0.0))

    def _is_good_enough(self, bounder: Bounder, budget: Budget) -> bool:
        if bounder.envelope is None or bounder.seen.propagated is None:
            return False
        seconds = self._seconds(bounder.envelope, self.query.count, self._slack(bounder.envelope), budget)
        return seconds <= _DRAWING_FOR_TUNING * bounder.nominal_seconds

    def _accepted(self, envelope: Envelope, budget: Budget) -> Integers:
        """Up to `count` rows. It gives up once the rate shows that the time will not do."""
        count, slack = self.query.count, min(self._slack(envelope), _LARGEST_SLACK)
        rows, kept, drawn = np.empty((count, self.problem.traits.count), np.int64), 0, 0
        sampler = Sampler.of(envelope, budget, slack > 1)
        began, seconds = budget.elapsed, budget.remaining
        for index in itertools.count():
            if sampler is None or kept == count:
                break
            spent, hoped = budget.elapsed - began, kept + 2 * math.sqrt(kept) + 2
            if spent > _TRIAL_SHARE * seconds and hoped * seconds < count * spent:
                break
            each = (drawn + math.exp(slack)) / (kept + 1)
            size = _SPARE_DRAWS * (count - kept) * each / budget.threads + _FEWEST_DRAWS
            size = int(min(size, sampler.largest_batch))
            seeds = [(budget.seed, index, thread, 1) for thread in range(budget.threads)]
            if (batches := sampler.draw(seeds, size, 0.0, budget)) is None:
                break
            for batch in batches:
                new = batch.states.T[: count - kept]
                rows[kept : kept + len(new)] = new
                kept, drawn = kept + len(new), drawn + size
        return rows[:kept]


class EnvelopeWeights(_EnvelopeEngine):
    """Likely bounds on log Z, on both sides, and on the marginals. `weights` says why they hold."""

    name = "envelope"

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        applies = self.query.risk and bounder_of(self.problem) is not None and not budget.expired
        return Quote(0, 0) if applies else None

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        turn, query = budget.within(seconds), self.query
        if (envelope := (yield from self._tune(_USEFUL_SIZE, seconds, budget))) is None:
            return
        risk, seed = self.ledger.allowance.take(budget.seed)
        # With the floor at the mean weight, the draws that are dropped add little variance.
        weighing = Weighing(envelope, -min(self._slack(envelope), _LARGEST_SLACK), seed)
        turn = turn.within(_LONGEST_DRAWING)
        if query.executor is None:
            tallies = weighing.on_threads(turn)
        else:
            tallies = weighing.on_executor(query.executor, envelope.seconds_per_draw(0.0), turn)
        for tally in itertools.accumulate(tallies, Tally.plus):
            yield tally.finding(envelope.upper, risk, query.marginal_bounds)
            if tally.effective_size >= _AMPLE_SIZE:
                return
