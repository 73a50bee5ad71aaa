"""Proving marginal MAP: list the states that a relaxation rates highest, and score them in that order.

Every assignment is scored, or listed and not yet scored, or left out of the list, or rated no higher than the
best so far. The highest bound over these four kinds therefore bounds every score. The relaxation's tables
grow from step to step, and listing and scoring get about as long as the tables took.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from ...core.budget import Budget
from ...core.engine import BOUNDS, GROWTH, Offer, Step
from ...elimination.bounded.passes import ROUND_TRIP, Cost
from ...elimination.bounded.scheme import Kind, Scheme
from ...elimination.max_sum.relaxation import SCHEDULES, MaxSumBound
from ...elimination.shared_orders import Orders
from .leaders import Scored, Scoring

_FIRST_BITS = 8  # The first tables have so many bits, beyond those of one variable.
_MOST_BITS = 26  # No table has more bits.
_TABLES_SHARE = 0.6  # The relaxation takes this share of a step, and listing and scoring the rest.
_SECONDS_PER_ENTRY = 4e-9  # A pass takes this long for each entry of the model's own tables.
_BYTES_PER_ENTRY = 100  # A round takes so much for each entry of the model.
_BYTES_PER_SECOND = 4e8  # A step has time to fill no more.
_LEAST_MEMORY = 0.05  # A step has at least this share of the memory...
_MOST_MEMORY = 0.6  # ...and at most this one.
_MEMORY_SHARE = 0.7  # The tables may take this share of that, and the list or a scoring the rest.
_FIRST_WIDTH = 64  # The first beam has this width.
_WIDER = 4  # Each later one is so many times as wide.
_SECONDS_PER_BUCKET = 3e-5  # The beam takes this long for each step of a maximised variable's bucket...
_SECONDS_PER_STATE = 2e-8  # ...and this much more for each state that it tries.
_BYTES_PER_STATE = 32  # A state takes so much in the list, with the beam's working columns.
_SCORING_SHARE = 0.3  # One set of states whose sum is not exact may take this share of the search.
_BATCH = 0.1  # Merging takes time for each leader, so new ones wait until they are this share of them.
_FIRST_PROMISE = 0.3  # It has this until it has a bound.
_LEADING = 0.6  # The tightest relaxation ranks best, so it has this promise though its bound moves little.
_LONGEST = 3000.0  # With no time limit, no longer step is taken.


class _RankedScoring(Scoring):
    method = "ranking"
    kind: ClassVar[Kind]
    _bits, _most = 0, _MOST_BITS
    _cost: Cost | None = None  # of a pass at `_bits`
    _seconds = 0.0  # of the last step
    _upper = math.inf  # the least that it has proved

    def _seconds_at(self, bits: int) -> float:
        traits, passes = self.problem.traits, ROUND_TRIP * (len(SCHEDULES[self.kind]) + 1)
        if self._cost is not None:
            return passes * self._cost.seconds(bits - self._bits) / _TABLES_SHARE
        seconds = Cost.on_a_grid(traits.count).seconds(bits) + _SECONDS_PER_ENTRY * traits.entries
        return passes * seconds / _TABLES_SHARE

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """Once the tables can grow no more, a longer step has more time to list and score."""
        if Orders not in self.ledger.notes or not self._most or self._seconds > _LONGEST:
            return
        if self._cost is None:
            seconds = self._seconds_at(_FIRST_BITS + int(math.log2(self.problem.model.cardinalities.max())))
            promise, shortest, longest = _FIRST_PROMISE, self._seconds_at(2), seconds
        else:
            seconds, promise = GROWTH * self._seconds, _LEADING * (self._upper <= self.ledger.upper)
            shortest, longest = 1.5 * self._seconds, math.inf
        memory = _BYTES_PER_ENTRY * self.problem.traits.entries + _BYTES_PER_SECOND * seconds
        memory = min(max(memory, _LEAST_MEMORY * budget.memory), most := _MOST_MEMORY * budget.memory)
        yield Offer(BOUNDS, seconds, memory, 1, promise, shortest, longest, most)

    def work(self, offer: Offer, budget: Budget) -> Step:
        problem, orders, self._seconds = self.problem, self.ledger.note(Orders), offer.seconds
        bits = self._most = min(self._most, budget.max_entries.bit_length() - 1)
        while bits > max(self._bits, 1) and self._seconds_at(bits) > offer.seconds * (1 + 1e-9):
            bits -= 1
        assert orders is not None
        scheme, memory = Scheme(self.kind, orders.greedy()), _MEMORY_SHARE * budget.memory
        while (passes := (yield from scheme.build(problem.model.tables, bits, memory))) is None:
            bits -= 1
            self._most = bits if offer.memory >= offer.most_memory or bits < 1 else self._most
            if bits < 1:
                self.limit = "memory"
                return
        self._bits, self._cost, self._most = bits, passes.cost, bits if passes.is_exact else self._most
        relaxation = MaxSumBound(passes, self.kind, problem.maximised)
        for seconds in relaxation.tighten():
            if relaxation.upper < self._upper:
                self._upper = relaxation.upper
                yield self.listed([], [], relaxation.upper)
            yield seconds
        rest = replace(budget, memory=max(1, int(budget.memory - passes.bytes)))
        self._seconds = max(offer.seconds, passes.spent)
        yield from self._search(relaxation, max(offer.seconds - passes.spent, passes.spent / 4), rest)

    def _search(self, relaxation: MaxSumBound, seconds: float, budget: Budget) -> Step:
        """Widen the list for about so many seconds."""
        problem, width, left = self.problem, _FIRST_WIDTH, seconds
        states = 1 + int(problem.model.cardinalities[problem.maximised].sum())
        widest, steps = max(1, int(budget.memory / _BYTES_PER_STATE / states)), relaxation.maximising_steps
        size = states / (1 + problem.maximised.sum())
        while (listing := relaxation.listing(min(width, widest), floor := self.floor, budget)) is not None:
            yield (cost := steps * (_SECONDS_PER_BUCKET + _SECONDS_PER_STATE * size * min(width, widest)))
            uppers, news, waiting, left = [], list[Scored](), -math.inf, left - cost
            for index, (row, rating) in enumerate(zip(listing.rows, listing.ratings.tolist(), strict=True)):
                if rating <= self.floor or (index >= min(problem.count, _FIRST_WIDTH) and left < 0):
                    waiting = rating
                    break
                before = self.scoring_seconds
                scored = yield from self.scored(row.copy(), _SCORING_SHARE * seconds, budget)
                left -= self.scoring_seconds - before
                uppers.append(min(rating, scored.upper))
                if scored.lower > self.ledger.lower:
                    news.append(scored)
                if len(news) > _BATCH * problem.count:
                    yield self.listed(news)
                    news = []
            yield (finding := self.listed(news, uppers, max(listing.left_out, waiting, floor)))
            self._upper = min(self._upper, finding.upper)
            if left < cost * _WIDER / 2 or width >= widest or listing.left_out == -math.inf:
                return
            width *= _WIDER


class RankingByMiniBuckets(_RankedScoring):
    name, kind = "ranking by mini-buckets", Kind.WEIGHTED


class RankingByPeeling(_RankedScoring):
    name, kind = "ranking by peeling", Kind.MIXED
