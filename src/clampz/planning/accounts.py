"""What one engine has spent and gained, and what its next step is therefore worth.

An engine's distance from a goal is taken to fall as a power of its time, t^-a, with a measured over its last
steps. The one that leads on a goal then gains a * stake / t in a second. One that trails gains nothing until
it has caught up, so its t is the time at which it would. Giving each step to the highest rate shares the time
among goals in proportion to a * stake, and within a goal gives nearly all to the most efficient engine.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..core.answer import Turn
from ..core.budget import Budget
from ..core.engine import Engine, Goal, Offer, Step
from ..core.finding import Finding
from .goals import Standing, levels_of

_USUAL = 0.6  # After one step an engine is taken to have this exponent, which is that of the better methods.
_STEEPEST = 1.5  # A higher exponent comes from the cost of setting up, and does not last.
_EXPLORING = 0.003  # No engine's exponent counts as less, so each keeps about a two-hundredth of the time.
_WINDOW = 3.0  # The exponent is measured since the engine had spent so many times less.
_LEADING = 1.5  # An engine that is further behind than this will not catch up, so it has no share to come.
_UNDER_WAY = 2.0  # A step that has begun is worth this many times as much, so that steps seldom interleave.
_NEARLY_DONE = 0.1  # At least this share of a step is taken to be left.
_PRIOR_SECONDS = 0.02  # The machine's speed on other engines counts as so much work of this one.
_LEAST_SECONDS = 1e-4  # Starting any step costs as much.


@dataclass
class Pace:
    """Real and nominal seconds of the same work."""

    real: float = 0.0
    nominal: float = 0.0

    def add(self, real: float, nominal: float) -> None:
        self.real, self.nominal = self.real + real, self.nominal + nominal

    def slowness(self, prior: float, weight: float = 0.0) -> float:
        """The prior counts as `weight` seconds of work, and a few more."""
        weight += _PRIOR_SECONDS
        return (self.real + prior * weight) / (self.nominal + weight)


@dataclass
class Job:
    """A step that has begun."""

    offer: Offer
    budget: Budget
    step: Step
    pace: Pace  #: Of this step alone.
    is_dropped: bool = False  #: Whether it ends with the slice that is running.


class Account:
    def __init__(self, engine: Engine[Any]) -> None:
        self.engine = engine
        self.offers: list[Offer] = []
        self.job: Job | None = None
        self.is_running = False  #: Whether a slice of the job is on a thread now.
        self.pace = Pace()  #: Of all its steps.
        self._levels: dict[Goal, float] = {}
        self._history: defaultdict[Goal, list[tuple[float, float]]] = defaultdict(list)
        self._estimate: float | None = None

    @property
    def bytes_held(self) -> float:
        return self.engine.bytes_held if self.job is None else self.job.offer.memory

    def record(self, findings: Iterable[Finding]) -> None:
        """Note its own best on each goal."""
        for finding in findings:
            for goal, level in levels_of(finding, self.engine.query.count).items():
                self._levels[goal] = min(level, self._levels.get(goal, math.inf))
            if finding.estimate is not None and finding.estimate.basis != "bounds":
                self._estimate = finding.estimate.log_z

    def end_step(self) -> None:
        """Only whole steps are judged, since one may start far behind where it ends."""
        self.job = None
        for goal, level in self._levels.items():
            history = self._history[goal]
            if len(history) > 1 and self.pace.nominal < 1.2 * history[-2][0]:  # the points stay few
                history.pop()
            history.append((self.pace.nominal + _LEAST_SECONDS, level))

    def rates(self, offer: Offer, standings: dict[Goal, Standing]) -> tuple[float, float]:
        """The nats that the step gains in a nominal second, and the engine's lasting weight in the time."""
        begun = 0.0 if self.job is None else self.job.pace.nominal
        horizon = self.pace.nominal - begun + max(offer.seconds, begun) / 2 + _LEAST_SECONDS
        rate = weight = 0.0
        for goal in offer.goals:
            if (standing := standings.get(goal)) is not None:
                exponent, lag = self._prospect(goal, standing, offer)
                rate += standing.stake * max(exponent / lag, _EXPLORING)
                is_lasting = offer.promise > 0 or (lag < _LEADING and goal in self._history)
                weight += standing.stake * max(exponent / lag * is_lasting, _EXPLORING)
        if self.job is not None:  # All that a whole step gains comes from the part that is left.
            rate *= _UNDER_WAY / (
                max(1 - begun / (offer.seconds + _LEAST_SECONDS), _NEARLY_DONE) if offer.is_whole else 1
            )
        return rate / horizon, weight

    def _prospect(self, goal: Goal, standing: Standing, offer: Offer) -> tuple[float, float]:
        """Its exponent, and how many times its time so far it needs to catch up with the ledger."""
        history, promise = self._history.get(goal), offer.promise
        if not history or math.isnan(standing.best) or offer.improves_best:
            return promise or offer.prior, 1.0
        (now, level), best = history[-1], standing.best - standing.ideal
        if not 0 < best < math.inf or (distance := level - standing.ideal) <= 0:
            return promise or _USUAL, 1.0
        then, earlier = next((point for point in reversed(history) if _WINDOW * point[0] <= now), history[0])
        exponent = _USUAL
        if now > 1.5 * then:
            exponent = min(math.log((earlier - standing.ideal) / distance) / math.log(now / then), _STEEPEST)
        exponent = max(exponent, promise, _EXPLORING)
        return exponent, math.exp(min(max(math.log(distance / best), 0.0) / exponent, 50.0))

    def turn(self) -> Turn:
        lower, upper = (self._levels.get(goal, math.inf) for goal in (Goal.LOWER, Goal.UPPER))
        return Turn(self.engine.name, self.pace.real, -lower, self._estimate, upper)
