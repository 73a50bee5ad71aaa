"""Anytime bounds by approximate elimination.

Each side races several designs on small tables, drops the losers, and grows the tables of the rest
for as long as time, memory and the width limit allow. The two sides run on a thread each. They are
paced by nominal seconds, so the clock decides only how large the last round is and where it stops.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Integers
from ..answer import Answer
from ..budget import Budget
from ..models import Model
from ..simplify.feasibility import Constraints
from .designs import Design, Kind
from .drawing import Particles, draw_weighted
from .estimates import Estimate, blend
from .loose import loose_bounds
from .orders import OrderSearch
from .passes import Cost, Passes
from .recipes import Recipe
from .rounds import middle_pass, settle_middle
from .sides import Findings, Side
from .splits import LOWER
from .work import Work, finish, resume

_FIRST_BITS, _MAX_BITS = 6, 28
_RACING_SHARE = 0.12  # of the time, for designs that may lose
_Round = Callable[[Design, Passes, float], Work[tuple[float, float]]]


@dataclass(frozen=True)
class Entry:
    """How one design did in one round."""

    design: Design
    bits: int
    loss: float  #: The upper bound, or minus the lower.
    cost: Cost
    passes: float


class Refinement:
    """Bounds on a simple model that tighten with every `advance`."""

    def __init__(
        self,
        model: Model,
        budget: Budget,
        *,
        kinds: Sequence[Kind] = (Kind.PEEL, Kind.MIXED, Kind.WEIGHTED),
        orders: OrderSearch | None = None,
        sampling: float = 0.5,
        with_factors: bool = False,
        max_iterations: int = 1 << 62,
    ) -> None:
        self.model, self.budget, self._kinds = model, budget, kinds
        self._orders = orders or OrderSearch(model.tables, budget)
        self._loose = loose_bounds(model, budget)
        self.seen = Findings(self._loose.lower, self._loose.upper)
        self._upper, self._lower = (
            Side(
                model, Findings(), self.seen, np.random.default_rng(budget.seed), 1000, sampling, with_factors
            )
            for _ in range(2)
        )
        self.best: dict[bool, Entry] = {}  #: For the upper side (True) and the lower.
        self.gains: dict[bool, float] = {}  #: The share of the gap that the last doubling closed.
        self.ran_out_of_passes = False
        self._tracks = {
            True: self._limited(
                self._race(True, self._upper.upper_round), self._upper, (max_iterations + 1) // 2
            ),
            False: self._limited(self._lower_track(), self._lower, max_iterations // 2),
        }
        self._horizon = min(budget.deadline - budget.began, 600.0)
        self._nominal, self._real, self._exact = 0.0, 0.0, False
        self._max_bits = min(_MAX_BITS, budget.max_entries.bit_length() - 1)

    @property
    def finished(self) -> bool:
        return not self._tracks or self._exact or self.seen.upper == -math.inf

    @property
    def nominal_seconds(self) -> float:
        return self._nominal

    @property
    def best_states(self) -> Integers | None:
        return self.seen.anchor

    def advance(self, budget: Budget) -> None:
        """Do a little more work on each side."""
        began, quantum = budget.elapsed, min(0.1, 0.002 + self._nominal / 6)
        spent = budget.map(lambda track: resume(track, budget, quantum), self._tracks.values())
        self._tracks = {
            side: track
            for (side, track), done in zip(self._tracks.items(), spent, strict=True)
            if done is not None
        }
        self._nominal += quantum
        self._real = 0.8 * self._real + 0.2 * (budget.elapsed - began) / quantum if self._real else 1.0
        self._publish()

    def offer(self, rows: Integers) -> None:
        """Assignments of high weight, for the lower side to build on."""
        self.seen.offer(self.model, rows)
        self._publish()

    def stop(self) -> None:
        """Free the tables."""
        self._tracks.clear()

    def _publish(self) -> None:
        seen, upper, lower = self.seen, self._upper.found, self._lower.found
        seen.upper, seen.upper_beliefs = min(seen.upper, upper.upper, lower.upper), upper.upper_beliefs
        seen.propagated, seen.passes = lower.propagated, upper.passes + lower.passes
        if lower.anchor_score > seen.anchor_score:
            seen.anchor, seen.anchor_score = lower.anchor, lower.anchor_score
        seen.lower = min(max(seen.lower, lower.lower, seen.anchor_score), seen.upper)
        seen.sampled = lower.sampled

    def answer(self, sampled: Estimate | None = None) -> Answer:
        """The answer so far. `sampled` is another sampler's estimate, to be used if it is the better."""
        seen, states = self.seen, int(self.model.cardinalities.sum())
        method = "+".join(dict.fromkeys(entry.design.kind.method for _, entry in sorted(self.best.items())))
        if seen.upper == -math.inf:
            return Answer.exactly(-math.inf, method=method)
        samples = [
            each
            for each in (seen.sampled, sampled)
            if each and each.log_z + 3 * (each.standard_error or 0) >= seen.lower
        ]
        estimate = blend(seen.propagated, max(samples, key=lambda each: each.credit, default=None))
        estimate = estimate or Estimate(
            (seen.upper + seen.lower) / 2 if seen.lower > -math.inf else seen.upper, None
        )
        entries = estimate.entries if estimate.entries is not None else self._loose.marginals
        assert entries is not None
        return Answer(
            log_z=min(max(estimate.log_z, seen.lower), seen.upper),
            lower=seen.lower,
            upper=seen.upper,
            standard_error=estimate.standard_error,
            exact=self._exact,
            converged=self.finished,
            iterations=seen.passes,
            stop_reason="exact" if self._exact else "converged",
            method=method,
            marginals=entries[:states],
            factor_marginals=entries
            if self._lower.with_factors and len(entries) == len(self.model.tables.values)
            else None,
        )

    def _limited(self, track: Work[None], side: Side, max_passes: int) -> Work[None]:
        """A pass is counted when it ends, and the next slice of work ends at most one more."""
        while side.found.passes < max_passes:
            if (seconds := next(track, None)) is None:
                return
            yield seconds
        self.ran_out_of_passes = True

    def _designs(self, upper: bool) -> Iterator[Design]:
        """The first designs to try, likeliest winner first."""
        kinds = [Kind.BUCKETS if kind is Kind.WEIGHTED and not upper else kind for kind in self._kinds]
        pairs = [(kind, kind is not Kind.PEEL) for kind in kinds] + [
            (kind, kind is Kind.PEEL) for kind in kinds
        ]
        if len(kinds) > 2:
            pairs = [pair for pair in pairs if pair[0] is not Kind.BUCKETS or pair[1]][:5]
        for kind, greedy in pairs:
            if (order := self._orders.for_approximation(greedy, 0)) is not None:
                yield Design(kind, order, greedy)

    def _lower_track(self) -> Work[None]:
        tables, found = self.model.tables, self._lower.found
        if tables.values.min() == -math.inf:
            constraints = Constraints(tables)
            states = constraints.find(
                tables.values[: int(tables.cardinalities.sum())], self.budget.within(self._horizon / 4)
            )
            if states is not None:
                found.offer(self.model, states[None])
            if constraints.contradictory:
                found.upper = -math.inf
            yield 0.002
        yield from self._race(False, self._lower.lower_round)

    def _race(self, upper: bool, run_round: _Round) -> Work[None]:
        guess = Cost.on_a_grid(len(self.model.cardinalities))
        bits = min(self._max_bits, _FIRST_BITS + int(math.log2(self.model.cardinalities.max())))
        is_huge = 20 * guess.seconds(bits) > self._horizon and guess.seconds(bits) > 0.05
        if is_huge:  # there is time for one round only
            bits = min(self._max_bits, max(3, self._affordable(guess, 3.7, 0)))
            self._lower.max_passes = 1
        designs: Iterator[Design] = self._designs(upper)
        spent, variant, gain = 0.0, 0, 0.3
        while True:
            entries = []
            for design in designs:
                passes = yield from design.build(self.model.tables, bits, 0.45 * self.budget.memory)
                if passes is None:
                    continue
                if (
                    is_huge
                    and not upper
                    and 3.3 * passes.cost.seconds() * max(1.0, self._real) > self.budget.remaining
                ):
                    self._lower.found.lower = yield from passes.forward(LOWER)
                loss, needed = yield from run_round(design, passes, gain)
                entries.append(
                    Entry(design, bits, loss, passes.cost, needed * (1.4 if len(passes.segments) > 1 else 1))
                )
                self._exact |= passes.is_exact and not upper and self._close()
                spent += needed * passes.cost.seconds()
                del passes
                if spent > _RACING_SHARE * self._horizon:
                    break
            previous = self.best.get(upper)
            if not entries:  # too large for the memory
                self._max_bits, bits = min(self._max_bits, bits - 1), bits - 1
                if bits <= (previous.bits if previous else 0):
                    return
                designs = iter([previous.design]) if previous else self._designs(upper)
                continue
            entries.sort(key=lambda entry: entry.loss)
            leader = entries[0]
            gap = self._gap(upper, leader.loss)
            if previous is None or leader.loss <= previous.loss or bits > previous.bits:
                self.best[upper] = leader
            if previous is not None and bits > previous.bits and math.isfinite(previous.loss + gap):
                self.gains[upper] = (
                    max(0.0, previous.loss - leader.loss) / (bits - previous.bits) / max(gap, 1e-12)
                )
            gain = min(0.3, max(0.03, self.gains.get(upper, 0.3)))
            room = min(self._affordable(leader.cost, leader.passes, bits), self._max_bits + 3) - bits
            more = min(room if room < 5 else 2 + (room > 8), self._max_bits - bits)
            racing = (
                spent + 3 * leader.passes * leader.cost.seconds(max(0, more)) < _RACING_SHARE * self._horizon
            )
            if more <= 0 and not (racing and variant < 6 + bits):
                return
            gain *= 0.2 if more == room else 1
            rivals = [
                entry.design
                for entry in entries[1:3]
                if entry.loss - leader.loss <= (0.7 if bits < 10 else 0.2) * gap
            ]
            designs, variant = (
                self._next_designs(self.best[upper].design, rivals if more > 0 else None, racing, variant),
                variant + 1,
            )
            bits += max(0, more)

    def _close(self) -> bool:
        """A program with no splits has given log Z itself."""
        self._lower.found.upper = self._lower.found.lower
        return True

    def _next_designs(
        self, leader: Design, rivals: list[Design] | None, racing: bool, variant: int
    ) -> Iterator[Design]:
        if rivals is not None:
            yield from [leader, *rivals] if racing else [leader]
        for extra in (1, 2) if racing else ():
            if (order := self._orders.for_approximation(leader.greedy, 2 * variant + extra)) is not None:
                yield replace(leader, order=order)

    def _gap(self, upper: bool, loss: float) -> float:
        """How far this bound may be from log Z."""
        guess = self.seen.sampled or self.seen.propagated
        middle = min(max(guess.log_z, self.seen.lower), self.seen.upper) if guess else None
        width = loss - self.seen.lower if upper else self.seen.upper + loss
        return (
            width if middle is None else max(loss - middle if upper else middle + loss, min(width / 4, 1.0))
        )

    def _affordable(self, cost: Cost, passes: float, bits: int) -> int:
        """The most bits for which so many passes end in time, given their cost at `bits`."""
        seconds = 0.9 * self.budget.remaining / (self._real or 1.0)
        more = 0
        while more < _MAX_BITS and passes * cost.seconds(more + 1) < seconds:
            more += 1
        return bits + more

    def recipe(self, seconds: float) -> Recipe | None:
        """The best designs, at a size where a round on each side takes at most `seconds`."""
        if len(self.best) < 2:
            return None
        upper, lower, seen = self.best[True], self.best[False], self.seen
        bits = max(upper.bits, lower.bits)
        while (
            bits > 1 and 12 * sum(entry.cost.seconds(bits - entry.bits) for entry in (upper, lower)) > seconds
        ):
            bits -= 1
        if bits < min(upper.bits, lower.bits) - 4:  # the branches would never catch up with the root
            return None
        return Recipe(
            upper.design, lower.design, bits, self._lower.with_factors, seen.anchor, seen.upper_beliefs
        )

    def settled_passes(self, seconds: float) -> Work[Passes | None]:
        """The lower side's best design with a settled guide, at a size whose pass takes `seconds` at most."""
        if (entry := self.best.get(False)) is None:
            return None
        bits = entry.bits
        while bits > 2 and entry.cost.seconds(bits - entry.bits) > seconds:
            bits -= 1
        passes = yield from entry.design.build(self.model.tables, bits, 0.45 * self.budget.memory)
        if passes is not None:
            remaining = iter(range(5, -1, -1))
            yield from settle_middle(passes, False, lambda _: next(remaining) > 0)
        return passes

    def sample_more(self, budget: Budget, seconds: float) -> None:
        """Improve the estimate, with about so many nominal seconds on each thread."""
        if (passes := finish(self.settled_passes(seconds / 40), budget)) is not None:
            finish(self._lower.sample(passes, 0.7 * seconds), budget)
            self._publish()

    def draw(self, count: int, budget: Budget) -> Particles | None:
        """Approximate samples. None if the budget ends first, or every draw meets a zero."""
        passes = finish(self.settled_passes(min(budget.remaining, 30) / 50), budget)
        if passes is None or (value := finish(middle_pass(passes, True), budget)) is None:
            return None
        return finish(draw_weighted(passes, value, count, self._lower.generator), budget)
