"""When to sweep, when to damp and when to stop, for every iterative method.

Several runs may advance side by side, one in each *lane*. A lane stops changing at the sweep at which
it converges, so its outcome does not depend on its neighbours. Every decision follows the count of
sweeps, and the clock can only end the run.
"""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from .._arrays import Floats, Integers
from ..core.budget import Budget, amount, whole
from ..errors import InputError

FROZEN = 1.0  #: A lane that has stopped has this damping.
MOST_IN_A_WAVE = 256  #: So many runs are set up together, which takes some milliseconds.
_REVIEW_EVERY = 50  # A lane has stalled if its residual does not halve in so many sweeps.
_DAMPING_WHEN_STALLED = 0.5  # It then gets this damping, unless the user chose one.
_UPDATES_IN_A_SLICE = 2_000_000  # So many updates come between looks at the clock.
_Run = TypeVar("_Run")


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The options of an iteration, checked."""

    tolerance: float = 1e-9
    max_iterations: int = 1000
    damping: float | None = None  #: The share of the old message kept. None chooses by progress.
    damping_at_first: ClassVar[float] = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "tolerance", amount("tolerance", self.tolerance))
        object.__setattr__(self, "max_iterations", whole("max_iterations", self.max_iterations))
        damping = self.damping
        if damping is not None and not (isinstance(damping, numbers.Real) and 0 <= damping < 1):
            raise InputError(f"damping must be at least 0 and below 1, not {damping!r}")


class Lanes(NamedTuple):
    """What a kernel reads and writes about each lane."""

    damping: Floats
    residuals: Floats  #: The largest change that the last sweep would have made without damping.
    sweeps: Integers

    @classmethod
    def fresh(cls, count: int, damping: float) -> "Lanes":
        return cls(np.full(count, float(damping)), np.full(count, math.inf), np.zeros(count, np.int64))


class Outcome(NamedTuple):
    """How one run ended."""

    sweeps: int
    stop_reason: str
    residual: float = 0.0

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"

    @property
    def was_cut(self) -> bool:
        return self.stop_reason in ("time", "interrupted")

    def fields(self) -> dict[str, Any]:
        """As an answer holds it."""
        return {"converged": self.converged, "iterations": self.sweeps, "stop_reason": self.stop_reason}


def iterate(
    advance: Callable[[Lanes, int], None],
    count: int,
    updates: int,
    schedule: Schedule,
    budget: Budget,
    patience: float = math.inf,
) -> list[Outcome]:
    """Run `count` lanes to their end. One that has stalled after `patience` sweeps is given up.

    `advance(lanes, sweeps)` makes up to that many sweeps, each of about `updates` updates.
    """
    lanes = Lanes.fresh(count, schedule.damping_at_first if schedule.damping is None else schedule.damping)
    done = 0
    reviewed, longest = lanes.residuals.copy(), max(1, _UPDATES_IN_A_SLICE // max(1, updates))
    while done < schedule.max_iterations and lanes.damping.min() < FROZEN and not budget.expired:
        step = min(longest, _REVIEW_EVERY - done % _REVIEW_EVERY, schedule.max_iterations - done)
        advance(lanes, step)
        done += step
        lanes.damping[lanes.residuals <= schedule.tolerance] = FROZEN
        if done % _REVIEW_EVERY == 0:
            stalled = (lanes.residuals > reviewed / 2) & (lanes.damping < FROZEN)
            if done >= patience:
                lanes.damping[stalled] = FROZEN
            elif schedule.damping is None:
                lanes.damping[stalled] = _DAMPING_WHEN_STALLED
            reviewed = lanes.residuals.copy()
    outcomes = []
    for damping, residual, sweeps in zip(*(column.tolist() for column in lanes), strict=True):
        reason = "iterations" if damping == FROZEN or done == schedule.max_iterations else budget.stop_reason
        outcomes.append(Outcome(sweeps, "converged" if residual <= schedule.tolerance else reason, residual))
    return outcomes


def iterate_one(sweep: Callable[[float], float], schedule: Schedule, budget: Budget) -> Outcome:
    """Run a single lane, where `sweep(damping)` makes one sweep and returns its residual."""

    def advance(lanes: Lanes, _: int) -> None:
        lanes.residuals[0] = sweep(lanes.damping[0])
        lanes.sweeps[0] += 1

    return iterate(advance, 1, _UPDATES_IN_A_SLICE, schedule, budget)[0]


def waves_of_starts(restarts: int, size: int, budget: Budget) -> Iterator[range]:
    """The numbers 0 to `restarts`, so many at a time. Only the first wave comes once time has ended."""
    for first in range(0, restarts + 1, size):
        if first and budget.expired:
            return
        yield range(first, min(first + size, restarts + 1))


class Attempt(NamedTuple):
    """Where the run from one start has ended."""

    value: float  #: Its estimate of log Z.
    point: Floats  #: Its marginals, or the messages that give them.
    outcome: Outcome
    is_bound: bool = False  #: Whether the value is proved to be at most log Z.


def from_each_start(
    run: Callable[[int], _Run], restarts: int, budget: Budget, at_once: int = MOST_IN_A_WAVE
) -> Iterator[_Run]:
    """The first run, and the restarts that begin before time ends, on the budget's threads."""
    for wave in waves_of_starts(restarts, at_once, budget):
        runs = budget.map(lambda number: None if number and budget.expired else run(number), wave)
        yield from (each for each in runs if each is not None)


def best_attempt(
    attempts: Iterable[Attempt], rank: Callable[[Attempt], tuple[bool, float]], restarts: int, budget: Budget
) -> Attempt:
    """The first of the highest rank, with the outcome of them all. No other is kept in memory."""
    outcomes = []

    def noted(attempt: Attempt) -> tuple[bool, float]:
        outcomes.append(attempt.outcome)
        return rank(attempt)

    best = max(attempts, key=noted)
    return best._replace(outcome=overall(best.outcome, outcomes, restarts, budget))


def overall(kept: Outcome, outcomes: list[Outcome], restarts: int, budget: Budget) -> Outcome:
    """How a set of runs ended: as the kept one did, unless the clock cut another short or skipped it."""
    is_whole = len(outcomes) > restarts and not any(outcome.was_cut for outcome in outcomes)
    reason = kept.stop_reason if is_whole else budget.stop_reason
    return Outcome(max(outcome.sweeps for outcome in outcomes), reason, kept.residual)
