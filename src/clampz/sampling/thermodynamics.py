"""log Z and the moments of the score and the magnetisation at many betas, from one run through them all.

Each run stops at every beta and measures there for a while. Populations are pooled by their estimates of Z,
and standard errors come from leaving out one population at a time.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers
from ..core.blas import one_blas_thread
from ..core.budget import Budget
from ..core.confidence import unbiased_lower
from ..core.estimates import STEADY_RUNS
from ..core.risk import Share
from ..models import Model
from .chains import Chains
from .estimation import log_mean_error
from .kinds import chain_quote, chains_for
from .populations import (
    FEWEST_STEPS,
    AnnealingRun,
    OutOfTimeError,
    Plan,
    enough_sweeps,
    outcomes_of,
    planned,
    populations_for,
    shares_of,
)
from .schedules import PILOT_STEPS, pilot

_MEASURING = 0.75  # This share of the sweeps is made at the betas, and not between them.
_MOST_LOOKS = 4096  # The values of so many looks at a block are held at one beta.
_SWEEPS_FOR_A_LOOK = 2  # A look costs less than a sweep, so this many come between looks.
_SWEEPS_FOR_A_BETA = 100  # Each beta gets at least so many before replicas are added.
_LOOK_SECONDS = 2e-4  # Sweeps between looks take this long, beside which the interpreter's part is small.
_SWEEPS_FOR_FUNCTIONS = 24  # A user's functions take about as long as so many sweeps.
_RISK_LOSS = 0.3  # More populations would be too small to resample, and slow to leave out one by one.
_FILLED = 0.5  # A plan that takes less than this share of the time is as precise as is wanted.
_SPARE_RUNS = 3  # Any other may go on to so many times its runs.
_TINY = 1e-300  # A divisor counts as at least this.


class Magnet(NamedTuple):
    """How a simple model's states count towards the magnetisation of a model whose variables have k each."""

    kinds: Integers  #: Which of the k each state is, flat.
    fixed: Floats  #: For each of the k, how many variables were removed in that state.

    def magnetisation(self, counts: Floats) -> Floats:
        """(k times the largest share of one state, less 1) / (k - 1), from counts by state and replica."""
        totals, size = counts + self.fixed[:, None], len(self.fixed)
        shares: Floats = totals.max(axis=0) / totals.sum(axis=0)
        return (size * shares - 1) / (size - 1)


class Probes(NamedTuple):
    """What is measured beside the score."""

    magnet: Magnet | None
    observe: Callable[[Integers], Floats] | None  #: It gives a row of values for each allowed assignment.


def binder_cumulant(mean: Floats, variance: Floats) -> Floats:
    """1 - <m^4> / (3 <m^2>^2), from the mean and the variance of m^2. It is NaN where m is always 0."""
    return 2 / 3 - variance / np.where(mean**2 > 0, 3 * mean**2, np.nan)


class Moments(NamedTuple):
    """What is known at one beta."""

    log_z: float
    #: The mean score, its variance, the entropy, the mean magnetisation, its variance and its cumulant.
    values: Floats
    log_z_error: float = 0.0
    errors: Floats = np.zeros(6)
    is_steady: bool = True  #: Whether the errors can be stated.
    likely_lower: float = -math.inf
    observed: Floats = np.zeros(0)  #: The means of the user's functions.
    observed_errors: Floats = np.zeros(0)


class _SweepJob(NamedTuple):
    plan: Plan
    stops: Floats  #: Settings, in order along the path.
    lengths: Floats
    probes: Probes


class _Stop(NamedTuple):
    """One run's populations at one beta."""

    log_estimates: Floats
    means: Floats  #: Of the score, the magnetisation and its square, by population.
    variances: Floats
    observed: Floats  #: The means of the user's functions, by population; it broadcasts if there are none.
    is_hurried: bool


def sampled_moments(
    model: Model, betas: Floats, probes: Probes, share: Share, budget: Budget
) -> dict[float, Moments]:
    """For as many of these distinct betas as the budget reaches. The model is simple.

    The schedule is fixed by a pilot, so at each beta the populations' estimates are independent and unbiased,
    and give a likely lower bound with an equal part of the share.
    """
    needed, sweep = chain_quote(model)
    seconds = needed.seconds + (2 * PILOT_STEPS + FEWEST_STEPS) * sweep
    if seconds > budget.remaining or needed.memory > budget.memory:
        return {}
    chains, found = chains_for(model, np.abs(betas).max()), dict[float, Moments]()
    room = budget.memory - int(needed.memory) + chains.block_bytes(model.cardinalities)
    sides = [side for side in (betas[betas < 0][::-1], betas[betas >= 0]) if len(side)]
    with one_blas_thread():
        for side, own in zip(sides, share.split(len(sides)), strict=True):
            turn = replace(budget, memory=room).within(
                budget.remaining * len(side) / (len(betas) - len(found))
            )
            found |= _one_side(chains, model.offset, side, probes, own, turn)
    return found


def _one_side(
    chains: Chains, offset: float, betas: Floats, probes: Probes, share: Share, budget: Budget
) -> dict[float, Moments]:
    """The betas have one sign and grow in size. Any zeros come into force before the first of them."""
    last, penalty = float(betas[-1]), chains.penalty
    corners = np.array(
        [[0, 0], *[[0, penalty]] * (penalty > 0), [last, penalty * (1 + abs(last))]], np.float64
    )
    for_pilot, *for_betas = share.split(len(betas) + 1)
    if (survey := pilot(chains, corners, np.random.default_rng(for_pilot.seed), budget, 0)) is None:
        return {}
    path, risk = survey.path, for_betas[0].risk
    leg = np.flatnonzero(path.settings[:, 0] == 0)[-1]
    lengths = np.interp(np.abs(betas), np.abs(path.settings[leg:, 0]), path.lengths[leg:])
    at_betas = np.interp(lengths, path.lengths[1:], survey.timings).mean()
    survey = survey._replace(sweep_seconds=_MEASURING * at_betas + (1 - _MEASURING) * survey.timings.mean())
    enough = enough_sweeps(path) + _SWEEPS_FOR_A_BETA * len(betas)
    if (
        plan := planned(
            survey,
            budget.remaining,
            budget,
            None,
            enough=enough,
            populations=populations_for(risk, _RISK_LOSS),
        )
    ) is None:
        return {}
    if plan.runs * plan.blocks * plan.sweeps * plan.sweep_seconds > _FILLED * plan.workers * budget.remaining:
        plan = plan._replace(
            runs=_SPARE_RUNS * plan.runs
        )  # A pilot's timing is rough, so the clock ends them.
    job = _SweepJob(plan, np.c_[betas, penalty * (1 + np.abs(betas))], lengths, probes)
    runs = [each or [] for each in outcomes_of(_visit, job, plan, share.seed, budget, None)]
    found = {}
    for index, beta in enumerate(betas.tolist()):
        stops = [run[index] if index < len(run) else None for run in runs]
        reached = plan._replace(
            path=path._replace(lengths=lengths[index : index + 1]),
            sweeps=int((1 - _MEASURING) * plan.sweeps * lengths[index] / max(path.length, _TINY)),
        )
        if (
            moments := _pooled(
                [stop for stop in stops if stop], beta, offset, reached, probes.observe is not None
            )
        ) is not None:
            counted = [stop.log_estimates for stop in takewhile(_counts, stops) if stop and risk]
            lower = unbiased_lower(np.concatenate(counted), risk) if counted else -math.inf
            found[beta] = moments._replace(likely_lower=lower + beta * offset - abs(beta) * chains.slack)
    return found


def _counts(stop: _Stop | None) -> bool:
    return stop is not None and not stop.is_hurried


def _visit(job: _SweepJob, seed: int, budget: Budget) -> list[_Stop]:
    """One run, as far as the budget lets it go."""
    plan, stops = job.plan, []
    run, sweeps = AnnealingRun(plan, seed, budget), max(1, int(_MEASURING * plan.sweeps / len(job.stops)))
    pace = (1 - _MEASURING) * plan.sweeps / max(plan.path.length, _TINY)
    with suppress(OutOfTimeError):
        for setting, length, step in zip(
            job.stops, job.lengths, np.diff(job.lengths, prepend=0), strict=True
        ):
            run.advance(length, max(1, int(pace * step)), setting)
            stops.append(_measured(run, job, sweeps))
    return stops


def _measured(run: AnnealingRun, job: _SweepJob, sweeps: int) -> _Stop:
    """Weights stay as they are at one setting, so every look has an equal say."""
    plan, replicas, (magnet, observe) = job.plan, run.replicas, job.probes
    log_estimates, is_hurried, sweeps = run.log_estimates(), run.is_hurried, run.affordable(sweeps)
    seconds = sweeps * plan.blocks * plan.sweep_seconds
    looks = max(
        1, min(_MOST_LOOKS // plan.blocks, sweeps // _SWEEPS_FOR_A_LOOK, int(seconds / _LOOK_SECONDS))
    )
    values, log_weights = (
        np.zeros((3, looks, *run.log_weights.shape)),
        np.empty((looks, *run.log_weights.shape)),
    )
    observed, stride = _Average(), -(-_SWEEPS_FOR_FUNCTIONS * looks // sweeps)
    for look in range(looks):
        run.stay(sweeps // looks)
        values[0, look].flat, log_weights[look] = replicas.scores, run.allowed_log_weights()
        if magnet is not None:
            counts = plan.chains.count_states(replicas.states, magnet.kinds, len(magnet.fixed))
            values[1, look].flat = magnet.magnetisation(counts)
        if observe is not None and (looks - 1 - look) % stride == 0:
            allowed = zip(replicas.states, replicas.broken == 0, strict=True)
            rows = (plan.chains.rows(block)[lanes] for block, lanes in allowed if lanes.any())
            observed.add(log_weights[look], [observe(each) for each in rows])
    values[2] = values[1] ** 2
    seen = values.swapaxes(1, 2).reshape(3, plan.populations, -1)
    shares = shares_of(log_weights.swapaxes(0, 1).reshape(plan.populations, -1))
    means = (shares * seen).sum(axis=2)
    variances = (shares * (seen - means[:, :, None]) ** 2).sum(axis=2)
    means[:, shares.sum(axis=1) == 0] = np.nan  # it never kept to the zeros
    if observe is not None:
        means[:, np.broadcast_to(observed.log_totals == -np.inf, plan.populations)] = np.nan
    return _Stop(log_estimates, means, variances, observed.means, is_hurried)


class _Average:
    """Weighted means by population, kept up as looks come, since a function may have many values."""

    def __init__(self) -> None:
        self.log_totals, self.means = np.full(1, -np.inf), np.zeros((1, 1))

    def add(self, log_weights: Floats, blocks: list[Floats]) -> None:
        """The blocks have a row for each replica that has some weight."""
        if not blocks:
            return
        values = np.zeros((*log_weights.shape, blocks[0].shape[1]))
        values[log_weights > -np.inf] = np.concatenate(blocks)
        logs = np.c_[np.broadcast_to(self.log_totals, len(values)), log_weights]
        shares, self.log_totals = shares_of(logs), np.logaddexp.reduce(logs, axis=1)
        self.means = shares[:, :1] * self.means + np.einsum("pr,prv->pv", shares[:, 1:], values)


def _pooled(
    stops: Sequence[_Stop], beta: float, offset: float, plan: Plan, has_functions: bool
) -> Moments | None:
    if not stops:
        return None
    logs = np.concatenate([stop.log_estimates for stop in stops])
    means, variances = (np.hstack([stop[field] for stop in stops]) for field in (1, 2))
    is_useful = (logs > -np.inf) & ~np.isnan(means[0])
    if (count := int(is_useful.sum())) < 2:
        return None
    log_z, (error, is_steady) = log_mean_error(logs, plan)
    logs, means, variances = logs[is_useful], means[:, is_useful], variances[:, is_useful]
    # The first row has all the populations, and each later row lacks one.
    left = np.where(np.eye(count + 1, count, -1, np.bool_), -np.inf, logs)
    shares, log_zs = shares_of(left), np.logaddexp.reduce(left, axis=1)
    mean = means @ shares.T
    variance = (shares * (variances[:, None] + (means[:, None] - mean[:, :, None]) ** 2)).sum(axis=2)
    entropy = log_z + (log_zs - log_zs[0]) - beta * mean[0]
    table = np.stack(
        [offset + mean[0], variance[0], entropy, mean[1], variance[1], binder_cumulant(mean[2], variance[2])]
    )
    if has_functions:
        shape = len(stops[0].log_estimates), max(stop.observed.shape[1] for stop in stops)
        observed = np.vstack([np.broadcast_to(stop.observed, shape) for stop in stops])[is_useful]
        table = np.vstack([table, (observed - observed[0]).T @ shares.T + observed[0, :, None]])
    scales = np.maximum(np.abs(table[:, 1:]).max(axis=1), _TINY)  # squares of variances may overflow
    errors = scales * (table[:, 1:] / scales[:, None]).std(axis=1) * math.sqrt(count - 1)
    # The jackknife's own scatter widens it, as Student's distribution is wider than the normal.
    errors *= math.sqrt((count - 1) / max(count - 3, 1))
    # Between two equally likely values a variance is at its peak, where only its curvature shows its error.
    errors[[1, 4]] += 2 * errors[[0, 3]] ** 2
    is_steady = is_steady or (beta == 0 and not plan.chains.penalty and count >= STEADY_RUNS)
    moments = Moments(log_z + beta * offset, table[:6, 0], error, errors[:6], is_steady)
    return moments._replace(observed=table[6:, 0], observed_errors=errors[6:])
