"""Both bounds at once, on tables that grow while there is time.

The two sides run on a thread each, and see each other's records only when both have paused. They are
paced by nominal seconds, so the clock decides only how large the last round is and where it stops.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..._arrays import Integers
from ...core.budget import Budget
from ...core.finding import Estimate, Finding
from ...core.intervals import meet
from ...core.slices import Work, finish, resume
from ...models import Model
from ...simplify.feasibility import Constraints
from ...simplify.rounding import allowance_for
from ..drawing import Particles, draw_weighted
from ..orders import OrderSearch
from .envelope import Envelope
from .passes import Passes
from .scheme import Kind
from .sides import Record, Side
from .tightening import middle_pass, settle_middle
from .tuning import MEMORY_SHARE, Trial, Tuner
from .warm_start import WarmStart

ALL_KINDS = (Kind.PEEL, Kind.MIXED, Kind.WEIGHTED)
_HORIZON = 600.0  # seconds that shares are taken from when there is no limit
_SAMPLING = 0.3  # seconds of sampling for each second of propagation, within the rounds
_SHORTEST_SLICE, _LONGEST_SLICE, _SLICE_GROWTH = 0.002, 0.1, 1 / 6  # between pauses: early ones are frequent
_SATISFYING_SHARE = 0.25  # of the time, to find any allowed assignment
_PASSES_IN_A_BRANCH = 12  # on each side
_SETTLING_PASSES, _SETTLING_SHARE = 6, 0.025  # for a guide to sample by; and of the time, for one such pass
_SAMPLING_SHARE = 0.7  # of the time, the rest going to that guide
_LONGEST_DRAW = 30.0  # seconds
_ENVELOPE_SHARE = 0.05  # of the memory; the two sides leave room for the one that is kept and for the next
#: The share of a bound's slack that tables twice as large leave, at best: on a lattice, and elsewhere.
_LEFT_ON_A_LATTICE, _LEFT_ELSEWHERE = 0.6, 0.8


class Bounder:
    """Bounds on a simple model that tighten with every `advance`."""

    def __init__(
        self,
        model: Model,
        budget: Budget,
        *,
        kinds: Sequence[Kind] = ALL_KINDS,
        orders: OrderSearch | None = None,
        with_factors: bool = False,
        with_envelope: bool = False,
        max_iterations: int = 1 << 62,
    ) -> None:
        self.model = model
        self.budget = budget  #: The last round is sized to end with it. It may be replaced between pauses.
        self.seen = Record()
        self.nominal_seconds = 0.0
        self.slowness = 1.0  #: Real over nominal seconds.
        self.holder: object = None  #: The engine that answers for the memory.
        orders, generator = orders or OrderSearch(model.tables, budget), np.random.default_rng(budget.seed)
        self._upper, self._lower = (
            Side(model, Record(), self.seen, generator, sampling=_SAMPLING, with_factors=with_factors)
            for _ in range(2)
        )
        self._upper.envelope_bytes = with_envelope * _ENVELOPE_SHARE * budget.memory
        limits = (
            MEMORY_SHARE * budget.memory,
            budget.max_entries.bit_length() - 1,
            min(budget.deadline - budget.began, _HORIZON),
        )
        self._upper_tuner = Tuner(self._upper, True, kinds, orders, *limits, self._time_left)
        self._lower_tuner = Tuner(self._lower, False, kinds, orders, *limits, self._time_left)
        self._tracks = [
            self._limited(self._upper_tuner.run(), self._upper, (max_iterations + 1) // 2),
            self._limited(self._lower_track(), self._lower, max_iterations // 2),
        ]
        self._passes_reported = 0

    @property
    def best_upper(self) -> Trial | None:
        return self._upper_tuner.best

    @property
    def best_lower(self) -> Trial | None:
        return self._lower_tuner.best

    @property
    def envelope(self) -> Envelope | None:
        return self._upper.found.envelope

    @property
    def bytes_held(self) -> int:
        rounds = self._upper_tuner.bytes_held + self._lower_tuner.bytes_held if self._tracks else 0
        return rounds + (self.envelope.guide.nbytes if self.envelope else 0)

    def slack_to_remain(self, seconds: float) -> float:
        """A hopeful guess at the share of the envelope's slack that so many more seconds would leave."""
        tuner, trial = self._upper_tuner, self.best_upper
        if trial is None or trial.scheme.kind is Kind.WEIGHTED:
            return 1.0
        more = (
            trial.largest_within(seconds / self.slowness, trial.passes, tuner.max_bits, tuner.bits)
            - trial.bits
        )
        return (_LEFT_ON_A_LATTICE if tuner.orders.is_like_a_lattice else _LEFT_ELSEWHERE) ** max(more, 0)

    @property
    def is_exact(self) -> bool:
        """Whether the lower side has run a program with no splits, which also gives the marginals."""
        return self._lower_tuner.is_exact

    @property
    def finished(self) -> bool:
        return not self._tracks or self.is_exact or self.seen.upper == -math.inf

    def advance(self, budget: Budget) -> None:
        """Do a little more work on each side."""
        began = budget.elapsed
        seconds = min(_LONGEST_SLICE, _SHORTEST_SLICE + _SLICE_GROWTH * self.nominal_seconds)
        spent = budget.map(lambda track: resume(track, budget, seconds), self._tracks)
        self._tracks = [track for track, done in zip(self._tracks, spent, strict=True) if done is not None]
        self.nominal_seconds += seconds
        if done := max(filter(None, spent), default=0.0):  # a running mean over about the last half second
            self.slowness += min(1 / 2, 2 * done) * ((budget.elapsed - began) / done - self.slowness)
        self._merge()

    def _time_left(self) -> float:
        return self.budget.remaining / self.slowness

    def offer(self, rows: Integers) -> None:
        """Take assignments of high weight, for the lower side to build on."""
        self.seen.offer(self.model, rows)
        self._merge()

    def learn(self, lower: float, upper: float) -> None:
        """Take bounds from elsewhere, which tell each side how much it has left to gain."""
        self.seen.lower, self.seen.upper = max(self.seen.lower, lower), min(self.seen.upper, upper)

    def stop(self) -> None:
        """Free the tables."""
        self._tracks.clear()

    def _merge(self) -> None:
        seen, upper, lower = self.seen, self._upper.found, self._lower.found
        seen.upper, seen.upper_beliefs = min(seen.upper, upper.upper, lower.upper), upper.upper_beliefs
        seen.scheme, seen.passes = upper.scheme, upper.passes + lower.passes
        seen.propagated, seen.sampled = lower.propagated, lower.sampled
        if lower.anchor_score > seen.anchor_score:
            seen.anchor, seen.anchor_score = lower.anchor, lower.anchor_score
        best = max(seen.lower, lower.lower, seen.anchor_score)
        seen.lower, seen.upper = meet(
            best, seen.upper, "bounded elimination", partial(allowance_for, self.model)
        )
        if self.is_exact:
            seen.lower = seen.upper = lower.lower

    def findings(self) -> list[Finding]:
        """What the two sides have proved and estimated themselves."""
        upper, lower, seen = self._upper.found, self._lower.found, self.seen
        trials = filter(None, (self.best_lower, self.best_upper))
        method = "+".join(dict.fromkeys(trial.scheme.kind.method for trial in trials))
        passes, self._passes_reported = seen.passes - self._passes_reported, seen.passes
        estimate = lower.propagated
        bounds = Finding(
            lower=lower.lower,
            upper=lower.lower if self.is_exact else min(upper.upper, lower.upper),
            estimate=replace(estimate, drift=0.0) if estimate and self.is_exact else estimate,
            assignment=lower.anchor,
            score=lower.anchor_score,
            method=method,
            iterations=passes,
        )
        if lower.sampled is None or self.is_exact:
            return [bounds]
        return [bounds, Finding(estimate=lower.sampled, method=method)]

    def _limited(self, track: Work[None], side: Side, max_passes: int) -> Work[None]:
        """A pass is counted when it ends, and the next slice of work ends at most one more."""
        while side.found.passes < max_passes:
            if (seconds := next(track, None)) is None:
                return
            yield seconds

    def _lower_track(self) -> Work[None]:
        tables, found = self.model.tables, self._lower.found
        if self.seen.anchor is None and tables.values.min() == -math.inf:
            constraints = Constraints(tables)
            states = constraints.find(
                tables.values[: int(tables.cardinalities.sum())],
                self.budget.within(_SATISFYING_SHARE * min(self.budget.remaining, _HORIZON)),
            )
            if states is not None:
                found.offer(self.model, states[None])
            if constraints.contradictory:
                found.upper = -math.inf
            yield _SHORTEST_SLICE
        yield from self._lower_tuner.run()

    def warm_start(self, seconds: float) -> WarmStart | None:
        """The best schemes, at a size where a round on each side takes at most `seconds`."""
        upper, lower, seen = self.best_upper, self.best_lower, self.seen
        if upper is None or lower is None:
            return None
        bits = max(upper.bits, lower.bits)
        while bits > 1 and _PASSES_IN_A_BRANCH * (upper.seconds(bits) + lower.seconds(bits)) > seconds:
            bits -= 1
        return WarmStart(
            upper.scheme, lower.scheme, bits, self._lower.with_factors, seen.anchor, seen.upper_beliefs
        )

    def _proposal(self, seconds: float) -> Work[Passes | None]:
        """Tables to draw from, by the lower side's best scheme, that take a small share of `seconds`."""
        if (trial := self.best_lower) is None:
            return None
        bits = trial.largest_within(_SETTLING_SHARE * seconds, 1, trial.bits, 2)
        passes = yield from trial.scheme.build(self.model.tables, bits, MEMORY_SHARE * self.budget.memory)
        if passes is not None:
            done = itertools.count(1)
            yield from settle_middle(passes, False, lambda _: next(done) < _SETTLING_PASSES)
        return passes

    def sample_more(self, budget: Budget, seconds: float) -> Estimate | None:
        """A fresh estimate, from about so many nominal seconds."""
        side = replace(self._lower, found=Record())
        if (passes := finish(self._proposal(seconds), budget)) is not None:
            finish(side.sample(passes, _SAMPLING_SHARE * seconds), budget)
        return side.found.sampled

    def draw(self, count: int, budget: Budget) -> Particles | None:
        """Approximate samples. None if the budget ends first, or every draw meets a zero."""
        passes = finish(self._proposal(min(budget.remaining, _LONGEST_DRAW)), budget)
        if passes is None or (value := finish(middle_pass(passes, True), budget)) is None:
            return None
        return finish(draw_weighted(passes, value, count, self._lower.generator), budget)
