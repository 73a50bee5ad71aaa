"""Engines that draw from the lowest envelope so far: for perfect samples, and for likely bounds.

Both need about exp(upper - log Z) draws for each useful one, so their offers fall in price as the bound does.
"""

import math
from collections.abc import Iterator

import numpy as np

from .._arrays import Integers
from ..core.answer import Draws, resized_draws
from ..core.budget import Budget
from ..core.engine import GROWTH, Engine, Goal, Offer, Query, Step
from ..core.finding import Finding
from ..core.ledger import Ledger
from ..core.risk import Allowance, Share
from ..simplify.problem import Problem
from .envelope import Envelope, EnvelopeSampler
from .weights import Tally, Weighing

_LARGEST_SLACK = 50.0  # Beyond so many nats no rate is of use, and the exponential is not taken.
_SPARE_DRAWS = 1.2  # A round makes this many times the draws that it should need, so it seldom falls short.
_FEWEST_DRAWS = 64  # A batch has so many draws beyond those that it seems to need.
_USEFUL_SIZE = 10  # So many effective draws are worth a test.
_AMPLE_SIZE = 1e6  # So many give intervals of about 0.005.
_MEMORY_SHARE = 0.5  # The bounds go on beside the draws, and need the rest.
_PROMISE = 0.7  # The likely gap falls as the square root of the draws, and faster while they are few.
_WAITING_SLACK = 2.0  # A test can wait while its envelope is more nats too high, since each costs most draws.
_DRAWING_PROMISE = 1.0  # Drawing starts once it costs a few times what tightening has.
#: An envelope repays starting the count again if it is lower by so many nats, or by this share of the slack.
_WORTH_A_NEW_TEST = (0.5, 0.45)
_LONGEST = 120.0  # With no time limit, no longer step is taken.
_ROUND_SECONDS = 0.05  # Each thread draws for about this long between pauses.


class _FromEnvelope(Engine[Problem]):
    def slack(self, envelope: Envelope) -> float:
        """A guess at minus the log of the mean weight."""
        return min(max(envelope.upper - self.ledger.hopeful_log_z, 0.0), _LARGEST_SLACK)

    def seconds_for(self, wanted: float, envelope: Envelope) -> float:
        """The nominal time in which rejection keeps so many draws."""
        slack = self.slack(envelope)
        return 2 * envelope.pass_seconds + wanted * math.exp(slack) * envelope.seconds_per_draw(slack)


class PerfectDraws(_FromEnvelope):
    """Exact, independent samples by rejection. `envelope` says why they are, whichever envelope each is from.

    How many are drawn, and when the work stops, depends on how many have been kept and never on their values.
    """

    name = "rejection"
    _shortfall = 1.0  # how many times fewer draws were kept than the estimate of log Z foretold
    _rounds = 0

    def __init__(self, problem: Problem, query: Query, ledger: Ledger) -> None:
        super().__init__(problem, query, ledger)
        self._rows: Integers = np.empty((0, problem.traits.count), np.int64)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if (envelope := self.ledger.note(Envelope)) is None or self.ledger.bare_estimate().basis == "bounds":
            return
        seconds = self.seconds_for(self._shortfall * (self.query.count - len(self._rows)), envelope)
        if seconds < _LONGEST:
            memory = _MEMORY_SHARE * budget.memory
            yield Offer((Goal.EXACT,), seconds, memory, budget.threads, _DRAWING_PROMISE, most_memory=memory)

    def work(self, offer: Offer, budget: Budget) -> Step:
        envelope, count = self.ledger.note(Envelope), self.query.count
        assert envelope is not None
        slack, kept, drawn, spent = self.slack(envelope), 0, 0, 0.0
        sampler, each = EnvelopeSampler.of(envelope, budget, slack > 1), envelope.seconds_per_draw(slack)
        yield envelope.pass_seconds
        while sampler is not None and len(self._rows) < count and spent < offer.seconds:
            tries = (drawn + self._shortfall * math.exp(slack)) / (kept + 1)
            size = _SPARE_DRAWS * (count - len(self._rows)) * tries / budget.threads + _FEWEST_DRAWS
            size, self._rounds = int(min(size, sampler.largest_batch)), self._rounds + 1
            seeds = [(budget.seed, self._rounds, thread, 1) for thread in range(budget.threads)]
            if (batches := sampler.draw(seeds, size, 0.0, budget)) is None:
                break
            new = [batch.states.T for batch in batches]
            self._rows = rows = np.concatenate([self._rows, *new])[:count]
            kept, drawn = kept + sum(map(len, new)), drawn + size * len(new)
            if len(rows) == count:
                yield Finding(draws=Draws(rows, count, self.name, drift=0.0))
            elif len(rows) and any(map(len, new)):  # too few, but each is worth a whole sample
                yield Finding(draws=resized_draws(rows, len(rows), self.name, count, budget.seed))
            spent += (seconds := size * len(new) * each + sampler.seconds_per_round)
            yield seconds
        foretold = drawn * math.exp(-slack)
        self._shortfall = GROWTH * self._shortfall if sampler is None else (foretold + 1) / (kept + 1)


class EnvelopeWeights(_FromEnvelope):
    """Likely bounds on log Z, on both sides, and on the marginals. `weights` says why they hold.

    Each envelope is a test of its own. Its draws go on from step to step until a lower envelope comes.
    """

    name = "envelope"
    _test: tuple[Weighing, Share, Tally] | None = None
    _seconds = 0.0  # of the last step
    _streams = 0

    def __init__(self, problem: Problem, query: Query, ledger: Ledger) -> None:
        super().__init__(problem, query, ledger)
        self._share = ledger.allowance.take(0) if query.risk else Share(0.0, 0)
        self._allowance = Allowance(self._share.risk)

    def _going_on(self, envelope: Envelope) -> tuple[Weighing, Share, Tally] | None:
        if (test := self._test) is None:
            return None
        nats, share = _WORTH_A_NEW_TEST
        fall = test[0].envelope.upper - envelope.upper
        return test if fall <= min(nats, share * self.slack(test[0].envelope)) else None

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if not self.query.risk or (envelope := self.ledger.note(Envelope)) is None:
            return
        if (test := self._going_on(envelope)) is not None and test[2].effective_size >= _AMPLE_SIZE:
            return
        least = max(self.seconds_for(_USEFUL_SIZE, envelope), budget.threads * _ROUND_SECONDS)
        memory = _MEMORY_SHARE * budget.memory
        if least < _LONGEST and self._seconds < _LONGEST:
            yield Offer(
                (Goal.LIKELY_LOWER, Goal.LIKELY_UPPER, Goal.ERROR),
                max(least, 2 * self._seconds),
                memory,
                budget.threads,
                _PROMISE / (1 if test else 1 + (self.slack(envelope) / _WAITING_SLACK) ** 2),
                shortest=least,
                most_memory=memory,
            )

    def work(self, offer: Offer, budget: Budget) -> Step:
        envelope, query, self._seconds = self.ledger.note(Envelope), self.query, offer.seconds
        assert envelope is not None
        if (test := self._going_on(envelope)) is None:
            share = self._allowance.take(self._share.seed + budget.seed)
            # With the floor at the mean weight, the draws that are dropped add little variance.
            test = Weighing(envelope, -self.slack(envelope), share.seed), share, Tally.empty()
        # A step that was dropped may have left a round uncounted, for which its values may be to blame.
        (weighing, share, tally), self._test, self._streams = test, None, self._streams + 1
        each = weighing.envelope.seconds_per_draw(-weighing.log_floor)
        if query.executor is None:
            rounds = weighing.on_threads(self._streams, max(1, int(_ROUND_SECONDS / each)), budget)
        else:
            rounds = weighing.on_executor(query.executor, self._streams, int(offer.seconds / each), budget)
        spent = 0.0
        for more, overhead in rounds:
            tally = tally.plus(more)
            yield tally.finding(weighing.envelope.upper, share.risk, query.marginal_bounds)
            spent += (seconds := more.draws * each + overhead)
            if spent >= offer.seconds or tally.effective_size >= _AMPLE_SIZE:
                self._test = weighing, share, tally
                yield seconds
                return
            yield seconds
