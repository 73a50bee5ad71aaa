"""Join-graph propagation, and sequential Monte Carlo from its tables, as engines. Neither gives a bound."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from .._arrays import Floats
from ..core.answer import resized_draws
from ..core.budget import Budget
from ..core.engine import CERTAIN, Goal, Offer, Step
from ..core.estimates import STEADY_RUNS, best_sample
from ..core.finding import Estimate, Finding
from ..core.slices import Work
from ..elimination.bounded.passes import ROUND_TRIP, Passes
from ..elimination.bounded.scheme import Kind, Scheme
from ..elimination.bounded.tightening import middle_pass
from ..elimination.drawing import SECONDS_PER_DRAW, draw_weighted, most_draws
from ..elimination.shared_orders import Orders
from ..models import Tables
from .growing import Growing, Leader, upper_beliefs
from .rounds import SMALL_GAP, estimate_of, propagated
from .smc import MIN_BATCHES, PooledRuns

_PROMISE = 0.5  # A standard error falls as the square root of the time, even if the tables gain nothing.
_REACH = 20.0  # Within a gap of so many nats, the draws are sure to be of use.
_SETTLING = 4 * ROUND_TRIP  # Settling the guide usually costs so many forward passes.
_COUNTING = 0.5  # Counting the states of a draw costs this share of making it.
_PLANNED_BATCHES = 12  # A step's draws are planned in so many batches.
_FEWEST_DRAWS = 32  # A smaller batch is resampled down to one line.
_OVERRUN = 2.0  # The fewest batches may take this many times the time that they were given.
_PRECISE = 0.003  # A standard error or a gap this small needs no more draws.
_SCORED_DRAWS = 16  # So many of each batch are scored, in search of a good assignment.
_ENOUGH_DRAWS = 0.8  # Approximate samples are not improved once they are worth this share of their number.
_LONGEST = 60.0  # With no time limit, no longer step is taken.


class JoinGraph(Growing):
    """It follows the scheme of the best upper bound. Half of a step is for sampling, where that can help."""

    name, method = "join graph", "peel"
    goals: ClassVar[tuple[Goal, ...]] = (Goal.ESTIMATE, Goal.ERROR)
    needed = 2 * _SETTLING
    _sampled: Estimate | None = None
    _beliefs: Floats | None = None  # that the last step started from
    _has_sampled = False
    _steps = 0
    keeps_sampling: ClassVar[bool] = True

    def kind(self, orders: Orders) -> Kind | None:
        if (leader := self.ledger.note(Leader)) is None:
            return Kind.PEEL if orders.search.is_like_a_lattice else Kind.MIXED
        return Kind.BUCKETS if leader.scheme.kind is Kind.WEIGHTED else leader.scheme.kind

    def scheme(self, kind: Kind, orders: Orders, seconds: float) -> Scheme:
        leader = self.ledger.note(Leader)
        return super().scheme(kind, orders, seconds) if leader is None else replace(leader.scheme, kind=kind)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """Once log Z is known, tables that need no split may be near, and they give exact marginals."""
        for offer in super().offers(budget):
            if self.ledger.gap == 0 and Leader in self.ledger.notes:
                yield offer._replace(goals=(*offer.goals, Goal.EXACT), promise=CERTAIN)
            elif offer.shortest < _LONGEST:
                is_sure = self._sampled is not None or self.ledger.gap < _REACH or self.query.task == "draw"
                yield offer._replace(promise=_PROMISE * is_sure)

    @property
    def repeats(self) -> bool:
        """On the largest tables it goes on for better beliefs to start from, or for more draws."""
        return self._beliefs is not self._start or (self.keeps_sampling and self._has_sampled)

    @property
    def _start(self) -> Floats | None:
        return upper_beliefs(self.ledger) if self.ledger.gap > SMALL_GAP else None

    def tables(self) -> Work[Tables]:
        """Belief propagation would commit the first guide to one mode."""
        self._beliefs, self._has_sampled = self._start, False
        return (
            self.problem.model.tables if self._beliefs is not None else (yield from self.propagated_tables())
        )

    def round(self, scheme: Scheme, passes: Passes, offer: Offer, budget: Budget) -> Step:
        beliefs, self._steps = None if passes.is_exact else self._beliefs, self._steps + 1
        values = yield from propagated(passes, beliefs, self.passes_left)
        if values[-1] == -math.inf:  # propagation forbids only what the model does
            yield Finding(upper=-math.inf, iterations=len(values))
            return
        estimate = estimate_of(passes, values[-1], "propagation", self.query.factor_marginals)
        if passes.is_exact:
            exact = replace(estimate, drift=0.0)
            yield Finding(lower=values[-1], upper=values[-1], estimate=exact, iterations=len(values))
        else:
            yield Finding(estimate=estimate, iterations=len(values), method=scheme.kind.method)
        generator = np.random.default_rng([budget.seed, self._steps])
        yield from self.sample(passes, max(offer.seconds / 2, offer.seconds - passes.spent), generator)

    def sample(self, passes: Passes, seconds: float, generator: np.random.Generator) -> Step:
        """Estimate Z from batches of weighted draws, for about so many nominal seconds."""
        drawing, model = passes.program.step_count * SECONDS_PER_DRAW, self.problem.model
        per_draw = (1 + _COUNTING) * drawing
        count = int(min(most_draws(passes), max(_FEWEST_DRAWS, seconds / per_draw / _PLANNED_BATCHES)))
        per_batch = count * per_draw + (len(passes.segments) > 1) * passes.cost.seconds()
        if (
            self.ledger.gap < _PRECISE
            or count < _FEWEST_DRAWS
            or MIN_BATCHES * per_batch > _OVERRUN * seconds
        ):
            return
        value = yield from middle_pass(passes, True)
        batches, earlier = PooledRuns(model.tables, self.query.factor_marginals), self._sampled
        while len(batches.log_zs) < MIN_BATCHES or seconds > 0:
            batches.add(particles := (yield from draw_weighted(passes, value, count, generator)))
            seconds -= per_batch
            yield _COUNTING * count * drawing
            if particles is not None:
                rows = particles.states[:: max(1, count // _SCORED_DRAWS)]
                if (scores := model.log_weight(rows)).max() > self.ledger.score:
                    yield Finding(assignment=rows[scores.argmax()].copy(), score=float(scores.max()))
            if (estimate := batches.estimate()) is not None:
                self._sampled = best_sample([estimate, earlier] if earlier else [estimate])
                yield Finding(estimate=self._sampled)
                if (estimate.standard_error or 0.0) < _PRECISE and len(batches.log_zs) >= 2 * STEADY_RUNS:
                    return
        self._has_sampled = True


class BriefJoinGraph(JoinGraph):
    """It ends when its tables can grow no more."""

    keeps_sampling = False


class WeightedDraws(JoinGraph):
    """Approximate samples. Its estimate also tells rejection sampling how far off the upper bound is."""

    name, goals = "weighted draws", (Goal.DRAWS,)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        drawn, count = self.ledger.draws, self.query.count
        drawing = 2 * self.problem.traits.count * count * SECONDS_PER_DRAW
        if self._steps < 2 or drawn is None or drawn.effective_size < _ENOUGH_DRAWS * count:
            yield from (offer._replace(pending=drawing) for offer in super().offers(budget))

    def sample(self, passes: Passes, seconds: float, generator: np.random.Generator) -> Step:
        count, value = self.query.count, (yield from middle_pass(passes, True))
        if (drawn := (yield from draw_weighted(passes, value, count, generator))) is not None:
            seed = int(generator.integers(1 << 62))
            yield Finding(draws=resized_draws(drawn.states, drawn.effective_size, "peeling", count, seed))
