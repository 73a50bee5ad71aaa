"""What an envelope's weights say about log Z and the marginals.

The weights are independent, lie in [0, 1] and have the mean Z / exp(upper); counted only where x_i = k, they
have the mean Z(x_i = k) / exp(upper). `core.confidence` bounds such means and their ratios for every number
of draws at once. The envelope is fixed before the first draw, and batches count in the order in which they
were started, with none left out.
"""

import itertools
import math
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers, starts_of
from ..core.budget import Budget
from ..core.confidence import mean_bounds, probability_intervals
from ..core.executors import map_tasks, worker_count
from ..core.finding import Estimate, Finding
from ..core.jit import lean_kernel
from .envelope import Envelope, EnvelopeSampler

_STEADY_SIZE = 100  # With fewer effective draws, the rare large weights may not have been seen.
_SHARE_OF_DRAWING = (
    4  # A round draws for at least this many times as long as it takes to put the tables back.
)


class Tally(NamedTuple):
    """Sums of the weights and of their squares: over all draws, and then over those in each state."""

    draws: int
    sums: Floats  #: (1 + states, 2)

    @classmethod
    def empty(cls) -> "Tally":
        return cls(0, np.zeros((1, 2)))

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.draws + other.draws, self.sums + other.sums)

    @property
    def effective_size(self) -> float:
        total, squares = self.sums[0].tolist()
        return float(total * total / squares) if squares else 0.0

    def finding(self, upper: float, risk: float, with_marginals: bool) -> Finding:
        """Likely bounds that all hold except with this risk, and an estimate."""
        (total, squares), risk = self.sums[0].tolist(), risk / (1 + with_marginals)
        low, high = mean_bounds(self.draws, total, squares, risk)
        totals, state_squares = self.sums[1:].T
        return Finding(
            likely_lower=upper + math.log(low) if low > 0 else -math.inf,
            likely_upper=upper + math.log(high) if high > 0 else upper,
            likely_marginal_bounds=(
                probability_intervals(totals, state_squares, total, squares, risk) if with_marginals else None
            ),
            estimate=self._estimate(upper) if self.effective_size >= _STEADY_SIZE else None,
        )

    def _estimate(self, upper: float) -> Estimate:
        total, size = float(self.sums[0, 0]), self.effective_size
        marginals = np.minimum(self.sums[1:, 0] / total, 1.0)
        return Estimate(
            log_z=upper + math.log(total / self.draws),
            basis="sampling",
            marginals=marginals,
            # A low weight may be too rare to have come yet, so the error is never below one draw's worth.
            standard_error=math.sqrt(max(1 / size - 1 / self.draws, 0.0) + self.draws**-2.0),
            is_steady=True,
            noise=float(np.mean(marginals * (1 - marginals))) / size,
        )


@dataclass(frozen=True)
class Weighing:
    """Draws from one envelope with one floor. The seed must be one that did not tune the envelope."""

    envelope: Envelope
    log_floor: float
    seed: int

    @cached_property
    def _first_state(self) -> Integers:
        return starts_of(self.envelope.tables.cardinalities)

    def on_threads(self, step: int, count: int, budget: Budget) -> Iterator[tuple[Tally, float]]:
        """The tally of each round of about `count` draws a thread, and its seconds apart from the draws."""
        if (sampler := EnvelopeSampler.of(self.envelope, budget, True)) is None:
            return
        each = self.envelope.seconds_per_draw(-self.log_floor)
        count = min(
            max(count, int(_SHARE_OF_DRAWING * sampler.seconds_per_round / each)), sampler.largest_batch
        )
        for index in itertools.count():
            if (tally := self._round(sampler, (step, 0, index), count, budget)) is None:
                return
            yield tally, sampler.seconds_per_round if index else self.envelope.pass_seconds

    def on_executor(
        self, executor: Executor, step: int, count: int, budget: Budget
    ) -> Iterator[tuple[Tally, float]]:
        """The tally of one task of `count` draws for each worker, added up in the order of sending.

        One that does not come back is done here, on one thread as a worker would, so with the same draws.
        Whether it came back may depend on their values, and other draws in its place would be biased.
        """
        tasks = [(step, 1 + each, max(count, 1)) for each in range(worker_count(executor))]
        returned, total = dict(map_tasks(executor, Weighing._task, self, tasks, budget)), Tally.empty()
        for index, task in enumerate(tasks):
            if (tally := returned.get(index) or self._task(task, replace(budget, threads=1))) is None:
                break
            total = total.plus(tally)
        if total.draws:  # its seconds are those of one worker, since they all draw at once
            yield total, (count - total.draws) * self.envelope.seconds_per_draw(-self.log_floor)

    def _task(self, task: tuple[int, int, int], budget: Budget) -> Tally | None:
        """At least so many draws from the stream of this number, or None."""
        (step, stream, count), total = task, Tally.empty()
        if budget.expired or (sampler := EnvelopeSampler.of(self.envelope, budget, True)) is None:
            return None
        rounds = math.ceil(count / sampler.largest_batch / budget.threads)
        for index in range(rounds):
            tally = self._round(
                sampler, (step, stream, index), math.ceil(count / rounds / budget.threads), budget
            )
            if tally is None:
                return None
            total = total.plus(tally)
        return total

    def _round(
        self, sampler: EnvelopeSampler, name: tuple[int, ...], count: int, budget: Budget
    ) -> Tally | None:
        seeds = [(self.seed, *name, thread) for thread in range(budget.threads)]
        if (batches := sampler.draw(seeds, count, self.log_floor, budget)) is None:
            return None
        sums = np.zeros((1 + self._first_state[-1], 2))
        for batch in batches:
            weights = np.exp(np.clip(batch.log_weights, self.log_floor, 0.0))
            sums[0] += weights.sum(), weights @ weights
            _add_by_state(batch.states, weights, self._first_state, sums[1:])
        return Tally(count * len(batches), sums)


@lean_kernel
def _add_by_state(states: NDArray[np.int32], weights: Floats, first_state: Integers, sums: Floats) -> None:
    for variable in range(len(states)):
        for draw in range(len(weights)):
            state, weight = first_state[variable] + states[variable, draw], weights[draw]
            sums[state, 0] += weight
            sums[state, 1] += weight * weight
