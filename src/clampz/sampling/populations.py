"""Population annealing (Neal, 2001; Hukushima and Iba, 2003).

Replicas start as exact draws. Each step multiplies a replica's weight by the ratio of its weights under the
new and the old setting, and then moves it. A population whose weights have spread is resampled, each replica
having as many copies on average as its weight calls for. All three keep the expectation of the weighted sum
of any function, so if the steps were fixed beforehand, a population's mean weight estimates Z without bias.
A mode that no replica finds is missing from the estimate and from its scatter.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import NamedTuple, TypeVar

import numpy as np

from .._arrays import Floats, Integers
from ..core.budget import Budget
from ..core.executors import map_tasks, worker_count
from ..core.jit import clock
from .chains import Chains
from .schedules import SLICE_SECONDS, Path, Pilot, Survey

_Job = TypeVar("_Job")
_Outcome = TypeVar("_Outcome")
FEWEST_STEPS = 32  #: No run is planned with fewer sweeps.
_MOST_REPLICAS = 16_384  # More would only polish an error that is already small.
_STAGES = 48  # Populations are resampled only between stages.
_STEPS_IN_A_STAGE = 4  # A stage has at least so many steps.
_STAGE_SECONDS = 0.002  # A stage sweeps this long, beside which the interpreter's part in it is small.
_HASTIEST = 0.1  # With less than this share of enough sweeps, more replicas would only give more poor rows.
_POPULATIONS = 16  # So many give a standard error, even if half of them do not end.
_WAVES = 2  # Runs come in waves, so that the first ends in good time even on a machine that has slowed.
_UNEVEN = 0.5  # A population is resampled when its effective share falls below this.
_FORBIDDING = 1e200  # This penalty outweighs any score.
_PLANNED_SHARE = 0.85  # A run is planned for this share of the time, so that it seldom has to hurry.
_TRUST_IN_PILOT = 0.2  # The pilot's timing counts for this share of a run's sweeps.


class Plan(NamedTuple):
    """The size of each of some independent runs. A run is the work of one thread or worker."""

    chains: Chains
    path: Path
    sweep_seconds: float
    runs: int
    blocks: int  #: In each run.
    populations: int  #: In each run. It divides the lanes.
    sweeps: int  #: Of each block.
    workers: int


def populations_for(risk: float, loss: float) -> int:
    """So many that a likely bound loses only so many nats to log(1 / risk) / populations."""
    return max(_POPULATIONS, int(-math.log(risk or 1) / loss))


def enough_sweeps(path: Path) -> float:
    """For a replica to lose a small part of a nat, even if the moves take several sweeps to mix."""
    return 300 + 10 * path.length**2


def planned(
    pilot: Pilot,
    seconds: float,
    budget: Budget,
    executor: Executor | None,
    *,
    enough: float,
    populations: int,
    replicas: int = 0,
) -> Plan | None:
    """Runs that fill so many seconds of each worker, or None if the least does not fit.

    Length comes first: replicas are added only once each has `enough` sweeps, or to have at least `replicas`.
    """
    chains = pilot.chains
    room = budget.memory // chains.block_bytes(chains.cardinalities)
    workers = min(budget.threads, room) if executor is None else worker_count(executor)
    sweeps = _PLANNED_SHARE * seconds / pilot.sweep_seconds
    if not room or sweeps < FEWEST_STEPS:
        return None
    share = chains.lanes * workers
    blocks = max(int(min(sweeps / enough, _MOST_REPLICAS / share)), -(-replicas // share), 1)
    blocks = min(
        blocks, max(1, int(sweeps / max(FEWEST_STEPS, _HASTIEST * enough)))
    )  # for each worker, over all its runs
    size = min(-(-blocks // _WAVES), room if executor is not None else room // workers)
    waves = -(-blocks // size)
    each = min(chains.lanes, 1 << max(0, math.ceil(math.log2(populations / (waves * workers)))))
    steps = int(min(sweeps / (size * waves), 3 * enough))
    return Plan(chains, pilot.path, pilot.sweep_seconds, waves * workers, size, each, steps, workers)


def outcomes_of(
    work: Callable[[_Job, int, Budget], _Outcome | None],
    job: _Job,
    plan: Plan,
    seed: int,
    budget: Budget,
    executor: Executor | None,
) -> Iterator[_Outcome | None]:
    """`work(job, a seed, budget)` for each run, in the order of starting; None for one that did not end."""
    seeds = np.random.default_rng(seed).integers(2**63, size=plan.runs).tolist()
    seconds = plan.sweep_seconds * plan.sweeps * plan.blocks
    for first in range(0, plan.runs, plan.workers):
        if first and (budget.expired or budget.remaining < seconds):
            return
        wave, began = seeds[first : first + plan.workers], clock()
        if executor is None:
            yield from budget.map(lambda each: work(job, each, budget), wave)
        else:
            done = dict(map_tasks(executor, work, job, wave, budget))
            yield from (done.get(index) for index in range(len(wave)))
        seconds = clock() - began


class OutOfTimeError(Exception):
    """The budget ended in the middle of a run."""


class AnnealingRun:
    """Independent populations, annealed side by side."""

    def __init__(self, plan: Plan, seed: int, budget: Budget) -> None:
        self._plan, self._budget, self.generator = plan, budget, np.random.default_rng(seed)
        self.replicas = plan.chains.start(plan.blocks, self.generator)
        self.log_weights = self.replicas.log_weights.reshape(plan.populations, -1)
        self.is_hurried = False  #: Whether the clock has changed the steps, which may bias the estimates.
        self._setting, self._length = np.zeros(2), 0.0
        self._marks, self._tallied = [(0.0, 0.0)], 0  # each stage's beta and length; the last one's draws
        self._began, self._swept, self._left = clock(), 0, plan.sweeps

    def advance(self, length: float, steps: int, goal: Floats) -> None:
        """Go on to this setting, which lies at this length along the path. Resample, but not at the end."""
        seconds = steps * self._plan.blocks * self._plan.sweep_seconds
        stages = max(1, min(_STAGES, steps // _STEPS_IN_A_STAGE, int(seconds / _STAGE_SECONDS)))
        for stage, end in enumerate(np.linspace(self._length, length, stages + 1)[1:].tolist()):
            self._resample_uneven()
            count = self.affordable((stage + 1) * steps // stages - stage * steps // stages)
            settings = self._plan.path.between(self._length, end, count)
            settings[0], settings[-1] = self._setting, goal if stage == stages - 1 else settings[-1]
            before, self.replicas.tallies[:] = self.log_weights.copy(), 0.0
            self._sweep(settings)
            self._length, self._tallied = end, count * before.size
            self._marks.append((settings[-1, 0], math.sqrt(count) * float((self.log_weights - before).std())))

    def survey(self) -> Survey:
        """What it has shown so far, just after it has advanced."""
        (betas, lengths), chains = np.transpose(self._marks), self._plan.chains
        marginals = chains.marginals(self.replicas.tallies.sum(axis=0) / self._tallied)
        return Survey(betas, np.cumsum(lengths), marginals, chains.has_base)

    def stay(self, sweeps: int, *, forbidding: bool = False) -> None:
        """Sweep at the setting reached. With `forbidding`, no replica that breaks no factor ever will."""
        setting = self._setting
        self._sweep(np.tile([setting[0], _FORBIDDING] if forbidding else setting, (sweeps + 1, 1)))
        self._setting = setting

    def allowed_log_weights(self) -> Floats:
        """The weights for the model itself at this beta, in which a broken factor leaves none."""
        return np.where(self.replicas.broken.reshape(self.log_weights.shape) > 0, -np.inf, self.log_weights)

    def log_estimates(self) -> Floats:
        """Each population's estimate of log Z at this beta, with no offset."""
        logs: Floats = np.logaddexp.reduce(self.allowed_log_weights(), axis=1)
        return logs + self._plan.chains.log_start - math.log(self.log_weights.shape[1])

    def merge(self) -> None:
        """Make one evenly weighted population of the replicas that break no factor. There must be some."""
        self.replicas.inherit(self._parents(shares_of(self.allowed_log_weights().reshape(1, -1)))[0])

    def affordable(self, sweeps: int) -> int:
        """So many of the planned sweeps, or fewer if the run would not end in time."""
        plan, prior = self._plan, _TRUST_IN_PILOT * self._plan.sweeps
        each = (clock() - self._began + prior * plan.sweep_seconds * plan.blocks) / (self._swept + prior)
        room = self._budget.remaining / (each * max(self._left, 1))
        pace = 1.0 if room >= 1 else _PLANNED_SHARE * room
        self._left, allowed = self._left - sweeps, max(1, round(pace * sweeps))
        self.is_hurried |= allowed < sweeps
        return allowed

    def _sweep(self, settings: Floats) -> None:
        plan = self._plan
        at_once = max(1, int(SLICE_SECONDS / plan.sweep_seconds))
        for index in range(plan.blocks):
            for first in range(0, len(settings) - 1, at_once):
                if self._budget.expired:
                    raise OutOfTimeError
                plan.chains.sweep(self.replicas.block(index), settings[first : first + at_once + 1])
        self._setting, self._swept = settings[-1], self._swept + len(settings) - 1

    def _resample_uneven(self) -> None:
        shares, size = shares_of(self.log_weights), self.log_weights.shape[1]
        uneven = np.flatnonzero((shares**2).sum(axis=1) * size * _UNEVEN > 1)
        if len(uneven):
            parents = np.arange(shares.size).reshape(shares.shape)
            parents[uneven] = self._parents(shares[uneven]) + size * uneven[:, None]
            self.replicas.inherit(parents.ravel())
            totals = np.logaddexp.reduce(self.log_weights[uneven], axis=1, keepdims=True)
            self.log_weights[uneven] = totals - math.log(size)

    def _parents(self, shares: Floats) -> Integers:
        """Systematic resampling within each row."""
        count, size = shares.shape
        ends = np.cumsum(shares, axis=1)
        reached = np.ceil(ends / ends[:, -1:] * size - self.generator.random((count, 1))).astype(np.int64)
        copies = np.diff(reached.clip(0, size), axis=1, prepend=0)
        return np.repeat(np.tile(np.arange(size), count), copies.ravel()).reshape(count, size)


def shares_of(log_weights: Floats) -> Floats:
    """Weights that sum to 1 along the last axis. Where there is no weight at all, they are 0."""
    tops = log_weights.max(axis=-1, keepdims=True)
    weights = np.exp(log_weights - np.where(tops > -np.inf, tops, 0.0))
    shares: Floats = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1.0)
    return shares
