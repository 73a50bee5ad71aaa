"""Proving marginal MAP: list the states that a relaxation rates highest, and score them in that order.

Every assignment is scored, or listed and not yet scored, or left out of the list, or rated no higher than the
best so far. The highest bound over these four kinds therefore bounds every score. The relaxation's tables
grow from round to round, and listing and scoring each get about as long as the round took.
"""

import math
from collections.abc import Iterator
from typing import ClassVar

from ...core.budget import Budget
from ...core.engine import BOUNDS, GROWTH, Engine, Offer, Step
from ...core.finding import Finding
from ...core.slices import finish
from ...elimination.bounded.passes import ROUND_TRIP, Cost
from ...elimination.bounded.scheme import Kind, Scheme
from ...elimination.max_sum.relaxation import SCHEDULES, MaxSumBound
from ...elimination.shared_orders import Orders
from .problem import MarginalProblem

_FIRST_BITS = 8  # The first tables have so many bits, beyond those of one variable.
_MOST_BITS = 26
_TABLES_SHARE = 0.6  # The relaxation takes this share of a step, and listing and scoring the rest.
_MEMORY_SHARE = 0.7  # The tables may take this share of the memory, and the list the rest.
_FIRST_WIDTH = 64
_WIDER = 4
_BYTES_PER_STATE = 32  # A state takes so much in the list, with the beam's working columns.
_SCORING_SHARE = 0.3  # One set of states whose sum is not exact may take this share of the search.
_LEADING = 0.6  # The tightest relaxation ranks best, so it has this promise though its bound moves little.
_LONGEST = 3000.0  # With no time limit, no longer step is taken.


class _RankedScoring(Engine[MarginalProblem]):
    method = "ranking"
    kind: ClassVar[Kind]
    is_greedy: ClassVar[bool]
    _bits, _most = 0, _MOST_BITS
    _cost: Cost | None = None  # of a pass at `_bits`
    _seconds = 0.0  # of the last step
    _upper = math.inf  # the least that it has proved

    def _seconds_at(self, bits: int) -> float:
        cost = self._cost or Cost.on_a_grid(self.problem.traits.count)
        passes = ROUND_TRIP * (len(SCHEDULES[self.kind]) + 1)
        return (passes * cost.seconds(bits - self._bits) + self.problem.expansion_seconds) / _TABLES_SHARE

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """Once the tables can grow no more, a longer step has more time to list and score."""
        if not self.problem.has_tables or not self._most or self._seconds > _LONGEST:
            return
        if self._cost is None:
            seconds = self._seconds_at(_FIRST_BITS + int(math.log2(self.problem.model.cardinalities.max())))
            yield Offer(
                BOUNDS, seconds, promise=0.3 * self.is_greedy, shortest=self._seconds_at(2), longest=seconds
            )
        else:
            promise = _LEADING * (self._upper <= self.ledger.upper)
            yield Offer(BOUNDS, GROWTH * self._seconds, promise=promise, shortest=1.5 * self._seconds)

    def work(self, offer: Offer, budget: Budget) -> Step:
        problem, self._seconds = self.problem, offer.seconds
        bits = self._most = min(self._most, budget.max_entries.bit_length() - 1)
        while bits > max(self._bits, 1) and self._seconds_at(bits) > offer.seconds * (1 + 1e-9):
            bits -= 1
        orders = Orders(problem.orders, problem.orders.best)
        if (order := orders.greedy() if self.is_greedy else orders.search.sweep) is None:
            self._most = 0
            return
        scheme, memory = Scheme(self.kind, order, self.is_greedy), _MEMORY_SHARE * budget.memory
        while (passes := finish(scheme.build(problem.model.tables, bits, memory), budget)) is None:
            self._most = bits = bits - 1
            if budget.expired or not bits:
                self.limit = "memory"
                return
        self._bits, self._cost, self._most = bits, passes.cost, bits if passes.is_exact else self._most
        relaxation = MaxSumBound(passes, self.kind, problem.maximised)
        is_ready = relaxation.tighten(budget)
        yield (finding := problem.finding(relaxation.upper))
        self._upper = min(self._upper, finding.upper)
        yield passes.spent
        if is_ready:
            yield from self._search(
                relaxation, seconds := max(offer.seconds - passes.spent, passes.spent / 4), budget
            )
            yield seconds

    def _search(self, relaxation: MaxSumBound, seconds: float, turn: Budget) -> Iterator[Finding]:
        """Widen the list for about `seconds`, or for longer where that is about to end in a proof."""
        problem, width, share = self.problem, _FIRST_WIDTH, turn.within(seconds)
        states = 1 + int(problem.model.cardinalities[problem.maximised].sum())
        widest = max(1, int((1 - _MEMORY_SHARE) * turn.memory / _BYTES_PER_STATE / states))
        while (listing := relaxation.listing(min(width, widest), problem.floor, turn)) is not None:
            uppers, waiting = [], -math.inf
            for index, (row, rating) in enumerate(zip(listing.rows, listing.ratings.tolist(), strict=True)):
                if rating <= problem.floor or (index and share.expired):
                    waiting = rating
                    break
                scored = problem.score(row, turn, _SCORING_SHARE * seconds)
                uppers.append(min(rating, scored.upper))
                before = problem.best
                problem.offer(scored, self.method)
                if problem.best is not before:
                    yield problem.finding()
            yield (finding := problem.listed(uppers, max(listing.left_out, waiting, problem.floor)))
            self._upper = min(self._upper, finding.upper)
            if share.expired or width >= widest or listing.left_out == -math.inf:
                return
            width *= _WIDER


class GreedyMiniBuckets(_RankedScoring):
    name, kind, is_greedy = "ranking by greedy mini-buckets", Kind.WEIGHTED, True


class GreedyPeeling(_RankedScoring):
    name, kind, is_greedy = "ranking by greedy peeling", Kind.MIXED, True


class SweptMiniBuckets(_RankedScoring):
    name, kind, is_greedy = "ranking by swept mini-buckets", Kind.WEIGHTED, False


class SweptPeeling(_RankedScoring):
    name, kind, is_greedy = "ranking by swept peeling", Kind.MIXED, False
