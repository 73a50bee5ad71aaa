"""log Z, marginals and samples of one model, from runs of population annealing."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, starts_of
from ..core.budget import Budget
from ..core.estimates import STEADY_RUNS, pooled_error
from ..core.finding import Estimate
from .chains import Chains
from .populations import AnnealingRun, OutOfTimeError, Plan, shares_of
from .schedules import PILOT_STEPS, Pilot, Survey, pilot

_SETTLING = 0.1  # This share of the sweeps is made at beta = 1, for the marginals.
_SNAPSHOTS = 32  # A run counts the factors' entries at most so many times.
_SWEEPS_FOR_A_SNAPSHOT = 4  # Each count costs a sweep or two, so this many come between them.
_PILOT_SHARE = 0.02  # A pilot takes this share of the time...
_LONGEST_PILOT = 256  # ...and no more sweeps than this.
_HARD = 0.2  # A base is tried if the plain path may lose more nats than this.
_BASES = 2  # So many bases are tried...
_PILOTS_IN_A_RUN = 4  # ...while the time left is worth so many pilots.
_SHORTER = 0.8  # A base must shorten the path to this share, since it can also hide a mode.
_FLOOR = 0.02  # This share of a base is uniform, so that no state is out of reach.
_WATCHED = 256  # The scatter between populations is measured on so many variables.
_ONE_MODE = 0.1  # No larger error is stated from a base, which is used only where a run barely suffices.
_UNSEEN_LOSS = 2.0  # Where a replica loses more nats than this, the scatter understates the error.


class AnnealingJob(NamedTuple):
    plan: Plan
    entries: int  #: Of the factors that are not unary, if their marginals are wanted; or else 0.
    rows: int  #: How many to return from each run.


class AnnealingOutcome(NamedTuple):
    """What one run found."""

    log_estimates: Floats  #: One for each population, with no offset.
    is_hurried: bool
    survey: Survey
    marginals: Floats | None = None  #: None if every replica broke some factor, or the time ended.
    entries: Floats | None = None  #: The marginals of the factors that are not unary.
    rows: Integers | None = None  #: Equally weighted.
    effective_size: float = 0.0  #: As the spread of the weights gives it.
    means: Floats | None = None  #: By population, the probability of state 0 for some of the variables.


def best_pilot(
    chains: Chains, generator: np.random.Generator, seconds: float, budget: Budget, survey: Survey | None
) -> Pilot | None:
    """The path from the uniform distribution, or from a product near the model if that is much better.

    Each product has the marginals of the run or the pilot before it, whose replicas fall into modes
    independently. The choice suits a run of so many nominal seconds.
    """
    corners = np.array([[0.0, 0.0], [1.0, chains.penalty]])
    sweeps = int(min(_PILOT_SHARE * seconds / chains.sweep_seconds, _LONGEST_PILOT))
    if (best := pilot(chains, corners, generator, budget, sweeps)) is None:
        return None
    spent, even = best.seconds, np.repeat(1 / chains.cardinalities, chains.cardinalities)
    for tried in range(_BASES):
        if least_loss(best.path.length, seconds / chains.sweep_seconds) < _HARD:
            break
        if seconds < _PILOTS_IN_A_RUN * PILOT_STEPS * chains.sweep_seconds:
            break
        base = np.log((1 - _FLOOR) * (best if tried or survey is None else survey).marginals + _FLOOR * even)
        based = pilot(chains.based_on(base), corners, generator, budget, sweeps)
        spent += best.seconds
        if based is None or based.log_z < best.log_z:
            break
        if not best.chains.has_base and based.path.length > _SHORTER * best.path.length:
            break
        best = based
    path = survey.paced(best.path) if survey and survey.has_base == best.chains.has_base else best.path
    return best._replace(path=path, seconds=spent)


def least_loss(length: float, steps: float) -> float:
    """The nats by which a replica's log-weight falls short on average, if every sweep mixes perfectly."""
    return length**2 / (2 * max(steps, 1.0))


def annealed_run(job: AnnealingJob, seed: int, budget: Budget) -> AnnealingOutcome | None:
    """One run, or None if the budget ends before it reaches the model."""
    plan = job.plan
    run, settling = AnnealingRun(plan, seed, budget), max(1, int(_SETTLING * plan.sweeps))
    try:
        run.advance(plan.path.length, plan.sweeps - settling, plan.path.settings[-1])
    except OutOfTimeError:
        return None
    outcome = AnnealingOutcome(run.log_estimates(), run.is_hurried, run.survey())
    if outcome.log_estimates.max() == -np.inf:
        return outcome
    log_weights, replicas, chains = run.allowed_log_weights(), run.replicas, plan.chains
    watched = replicas.states[:, :: -(-len(chains.cardinalities) // _WATCHED)]
    is_first = np.concatenate([chains.rows(block) == 0 for block in watched]).reshape(*log_weights.shape, -1)
    means = np.einsum("pr,prv->pv", shares_of(log_weights), is_first)[outcome.log_estimates > -np.inf]
    run.merge()
    marginals = entries = None
    with suppress(OutOfTimeError):  # the rows serve as they are
        marginals, entries = _settled(run, job, run.affordable(settling))
    blocks = run.generator.permutation(plan.blocks if job.rows else 0)[: -(-job.rows // chains.lanes)]
    rows = np.concatenate([chains.rows(replicas.states[block]) for block in blocks]) if job.rows else None
    size = 1 / float((shares_of(log_weights.ravel()) ** 2).sum())
    return outcome._replace(marginals=marginals, entries=entries, rows=rows, effective_size=size, means=means)


def _settled(run: AnnealingRun, job: AnnealingJob, sweeps: int) -> tuple[Floats, Floats]:
    """Marginals of the variables and the factors, as the copies that merging made drift apart."""
    replicas, chains, counts = run.replicas, job.plan.chains, np.zeros(job.entries)
    snapshots = max(1, min(_SNAPSHOTS, sweeps // _SWEEPS_FOR_A_SNAPSHOT)) if job.entries else 1
    replicas.tallies[:] = 0.0
    for _ in range(snapshots):
        run.stay(sweeps // snapshots, forbidding=True)
        for block in replicas.states if job.entries else ():
            chains.count_entries(block, counts)
    draws = snapshots * replicas.scores.size
    return chains.marginals(replicas.tallies.sum(axis=0) / (sweeps // snapshots * draws)), counts / draws


def pooled(outcomes: Sequence[AnnealingOutcome], job: AnnealingJob, offset: float) -> Estimate | None:
    """The estimate from runs of one plan, or None if too few populations found any weight."""
    logs, plan = np.concatenate([each.log_estimates for each in outcomes]), job.plan
    if len(logs) < 2 or logs.max() == -np.inf:
        return None
    log_z, (error, is_steady) = log_mean_error(logs, plan)
    estimate = Estimate(log_z=offset + log_z, basis="sampling", standard_error=error, is_steady=is_steady)
    settled = [each for each in outcomes if each.marginals is not None]
    if not settled:
        return estimate
    shares = run_shares(settled)
    marginals = np.array([each.marginals for each in settled])
    mean = shares @ marginals
    totals = np.add.reduceat(mean, starts_of(plan.chains.cardinalities)[:-1])
    mean /= np.repeat(totals, plan.chains.cardinalities)
    noise = float(np.mean(mean * (1 - mean))) / effective_size(settled)
    if len(settled) > 1:
        noise = float(marginals.var(axis=0, ddof=1).mean() * (shares @ shares))
    entries = sum(share * each.entries for share, each in zip(shares, settled, strict=True))
    tables = np.concatenate([mean, entries]) if job.entries else None
    return replace(estimate, marginals=mean, factor_marginals=tables, noise=noise)


def log_mean_error(logs: Floats, plan: Plan) -> tuple[float, tuple[float, bool]]:
    """The log of the populations' mean estimate, its standard error, and whether that can be stated.

    Small populations are pooled into larger ones first. Where the weights are far from even, the estimate
    is low by about what a replica loses, and its scatter does not show that.
    """
    log_z = float(np.logaddexp.reduce(logs)) - math.log(len(logs))
    while len(logs) >= 4 * STEADY_RUNS:
        logs = np.logaddexp(logs[:-1:2], logs[1::2])
    error, is_steady = pooled_error(logs)
    loss = least_loss(plan.path.length, plan.sweeps)
    is_steady &= error < _ONE_MODE or not plan.chains.has_base
    if is_steady and loss < _UNSEEN_LOSS and plan.chains.slack < 1:
        return log_z, (error, True)
    return log_z, (max(error, loss - _UNSEEN_LOSS), False)


def run_shares(outcomes: Sequence[AnnealingOutcome]) -> Floats:
    """Each run's share of the weight."""
    return shares_of(np.array([np.logaddexp.reduce(each.log_estimates) for each in outcomes]))


def effective_size(outcomes: Sequence[AnnealingOutcome]) -> float:
    """How many independent samples these runs are worth, by their weights and scatter. None may weigh 0."""
    shares = run_shares(outcomes)
    size = 1 / float(shares**2 @ [1 / each.effective_size for each in outcomes])
    means = np.concatenate([each.means for each in outcomes if each.means is not None])
    if len(means) < 2:
        return 1.0
    mean, between = means.mean(axis=0), float(means.var(axis=0, ddof=1).sum())
    return max(1.0, min(size, len(means) * float(mean @ (1 - mean)) / between)) if between > 1e-9 else size
