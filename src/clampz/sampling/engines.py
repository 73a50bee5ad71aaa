"""Population annealing as an engine: for an estimate, for the likely lower bound, and for samples."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..core.answer import Draws, resized_draws
from ..core.budget import Budget
from ..core.confidence import unbiased_lower
from ..core.costs import Quote
from ..core.engine import FAVOURITE, GROWTH, USUAL_PRIOR, Engine, Goal, Offer, Query, Step
from ..core.finding import Finding
from ..core.ledger import Ledger
from ..core.risk import Allowance, Share
from ..simplify.problem import Problem
from .estimation import (
    AnnealingJob,
    AnnealingOutcome,
    annealed_run,
    best_pilot,
    effective_size,
    least_loss,
    pooled,
    run_shares,
)
from .kinds import chain_quote, chains_for
from .populations import FEWEST_STEPS, enough_sweeps, outcomes_of, planned, populations_for
from .schedules import PILOT_STEPS, Pilot, Survey, guessed_length

_REPEATS = 16  # Where memory is short, a row may be returned so many times.
_WORTH_A_RUN = 0.25  # Annealing that would lose more than this share of the gap has nothing to add.
_PROMISE = 0.5  # A standard error falls as the square root of the time.
_RISK_LOSS = 0.04  # Runs of enough sweeps lose about so many nats, so the risk may cost as much.
_SHORTEST = 0.01  # No step has fewer seconds.
_LONGEST = 60.0  # With no time limit, no longer step is taken.
_ENOUGH_DRAWS = 0.8  # Samples are not improved once they are worth this share of their number.
_MEMORY_SHARE = 0.4  # A long step may take this share of the memory, for more replicas.
_ROW_BYTES = 24  # Each variable of a sample takes this much, in the runs and in the copies that pool them.
_ENTRY_BYTES = 48  # So does each entry whose marginal is wanted.


class Annealing(Engine[Problem]):
    """Each step plans its runs from a pilot, and only then draws them.

    Their estimates are then independent and unbiased, and `unbiased_lower` holds for the first so many of
    them, wherever they are cut off. So the bound counts them up to the first that was lost or hurried.
    """

    name = "annealing"
    _slowness = 1.0  # of a sweep of the chains that were chosen, against the quote's
    _seconds = 0.0  # that each worker had in the last step

    def __init__(self, problem: Problem, query: Query, ledger: Ledger) -> None:
        super().__init__(problem, query, ledger)
        self._length = guessed_length(ledger.gap, problem.traits.count)  # and later, that of the last pilot
        self._share = ledger.allowance.take(0)
        self._allowance = Allowance(self._share.risk)

    @cached_property
    def _quotes(self) -> tuple[Quote, float]:
        """For setting up, and the seconds of a sweep."""
        return chain_quote(self.problem.model)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """Length comes first, so threads help only once a run is long enough."""
        query, drawn, (setup, sweep) = self.query, self.ledger.draws, self._quotes
        if self._seconds >= _LONGEST or (drawn and drawn.effective_size >= _ENOUGH_DRAWS * query.count):
            return
        sweeps = float(PILOT_STEPS + 2 * FEWEST_STEPS)
        if query.task == "sum":
            sweeps = max(
                sweeps, least_loss(self._length, 1) / max(_WORTH_A_RUN * self.ledger.likely_gap, 1e-9)
            )
        shortest = max(setup.seconds + sweeps * sweep * self._slowness, _SHORTEST, 2 * self._seconds)
        threads = budget.threads if query.task == "draw" else max(1, budget.threads // 2)
        memory = threads * setup.memory + self._output_bytes()
        yield Offer(
            (Goal.DRAWS,) if query.task == "draw" else (Goal.ERROR, Goal.LIKELY_LOWER),
            threads * max(shortest, GROWTH * self._seconds),
            memory,
            threads,
            _PROMISE if self._seconds or query.task == "draw" else 0.0,
            shortest=threads * shortest,
            most_memory=max(memory, _MEMORY_SHARE * budget.memory),
            prior=FAVOURITE / 2 if self.ledger.bare_estimate().standard_error is None else USUAL_PRIOR,
        )

    def _output_bytes(self) -> int:
        traits, query = self.problem.traits, self.query
        entries = traits.entries if query.factor_marginals else traits.states
        return _ENTRY_BYTES * entries + _ROW_BYTES * traits.count * query.count // _REPEATS

    def work(self, offer: Offer, budget: Budget) -> Step:
        share, (setup, sweep) = self._allowance.take(self._share.seed + budget.seed), self._quotes
        self._seconds = seconds = offer.seconds / budget.threads
        chains, generator = chains_for(self.problem.model), np.random.default_rng(share.split(1)[0].seed)
        if (pilot := best_pilot(chains, generator, seconds, budget, self.ledger.note(Survey))) is None:
            return
        self._length, self._slowness = pilot.path.length, chains.sweep_seconds / sweep
        yield setup.seconds + pilot.seconds
        spare = max(0, int(budget.memory - setup.memory - self._output_bytes()))
        seconds -= setup.seconds + min(pilot.seconds, seconds / 3)
        yield from self._sample(pilot, share, seconds, budget, spare)

    def _sample(self, pilot: Pilot, share: Share, seconds: float, budget: Budget, spare: int) -> Step:
        model, query, traits, chains = self.problem.model, self.query, self.problem.traits, pilot.chains
        count = min(query.count, query.count // _REPEATS + spare // (2 * _ROW_BYTES * traits.count))
        room = spare // 2 + chains.block_bytes(model.cardinalities)
        plan = planned(
            pilot,
            seconds,
            replace(budget, memory=room),
            query.executor,
            enough=enough_sweeps(pilot.path),
            populations=populations_for(share.risk, _RISK_LOSS),
            replicas=count,
        )
        if plan is None:
            return
        job = AnnealingJob(
            plan, traits.entries - traits.states if query.factor_marginals else 0, -(-count // plan.runs)
        )
        outcomes: list[AnnealingOutcome] = []
        counted, lower, is_unbroken = np.zeros(0), -math.inf, True
        for outcome in outcomes_of(annealed_run, job, plan, share.seed, budget, query.executor):
            is_unbroken &= outcome is not None and not outcome.is_hurried
            if outcome is not None:
                outcomes.append(outcome)
                if is_unbroken and share.risk:
                    counted = np.append(counted, outcome.log_estimates)
                    lower = model.offset + unbiased_lower(counted, share.risk) - chains.slack
                    yield Finding(likely_lower=lower)
            yield plan.sweep_seconds * plan.sweeps * plan.blocks * budget.threads / plan.workers
        if outcomes:
            draws = _draws(outcomes, query.count, share.seed)
            yield Finding(estimate=pooled(outcomes, job, model.offset), draws=draws, note=outcomes[0].survey)


def _draws(outcomes: list[AnnealingOutcome], count: int, seed: int) -> Draws | None:
    """The runs' rows, resampled by the runs' weights."""
    settled = [each for each in outcomes if each.rows is not None]
    if not settled:
        return None
    rows = np.concatenate([each.rows for each in settled if each.rows is not None])
    ends = np.cumsum(np.repeat(run_shares(settled), len(rows) // len(settled)))
    points = (np.arange(len(rows)) + np.random.default_rng(seed).random()) / len(rows)
    chosen = np.searchsorted(ends[:-1] / ends[-1], points)
    return resized_draws(rows[chosen], effective_size(settled), "annealing", count, seed)
