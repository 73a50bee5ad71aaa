"""The part of a sweep that is proved: `solve`'s engines at each beta, and what follows from their bounds."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Flags, Floats, Integers
from ..core.answer import Answer, tightened
from ..core.budget import Budget
from ..core.costs import GRACE, INSTANT
from ..core.engine import Query
from ..core.risk import Share
from ..counting.engines import Counting
from ..elimination.exact.engines import ExactDraws
from ..elimination.shared_orders import Ordering
from ..errors import InputError
from ..models import Model
from ..models.base import FREE
from ..planning.portfolios import SAMPLE, SOLVE
from ..planning.solver import Task, infer, infer_together, setup_quote
from ..result import NARROW
from ..sampling.engines import Annealing
from ..simplify.rounding import additions, score_allowances
from ..simplify.shared import stays_shared
from .convexity import shared_bounds, slope_and_entropy_bounds
from .solve import as_requested

#: One run of annealing serves all the betas, so none has its own.
_PORTFOLIO = SOLVE.without(Annealing.name)
_EXACT_DRAWS = SAMPLE._replace(engines=(Ordering, ExactDraws, Counting))
# Answers that are not exact get this share of the time, and the annealing run the rest.
_BOUNDING_SHARE = 0.35
_SHARE_AT_RISK = 0.6  # Each beta needs exact samples of its own for a likely upper bound.
# The tables whose marginals give the exact energy may take this share of a beta's time.
_EXPANDING_SHARE = 0.05
# A lone beta takes at most this share of the time, so that it leaves some for that run too.
_MOST_FOR_A_BETA = 0.7
_TOGETHER = 32  # So many betas compete at once, since choosing among more would slow every step...
_ROOM = 50  # ...and fewer, unless the memory is this many times what it takes to prepare them.
#: Differences of log Z take these steps, as shares of beta, until one is fine enough for a sharp transition.
_STEPS = tuple(1e-3 / 5**finer for finer in range(8))
_SETTLED = 1e-4  # A specific heat with so small a relative error needs no finer step.
_ROUNDOFF = 2.0**-53  # Each addition rounds log Z by up to this share of it.
IMPOSSIBLE = "there is nothing to sweep: the evidence is impossible at any temperature"


class SolvedBeta(NamedTuple):
    """What the engines found at one beta."""

    answer: Answer
    slope: float = math.nan  #: The mean score, if the factors' marginals gave it.


class SweepBounds:
    """The betas are distinct and ascending. `simple` is the model simplified, if there was room for that."""

    def __init__(self, model: Model, simple: Model | None, betas: Floats, gap: float, budget: Budget) -> None:
        self._model, self._betas, self._budget = model, betas, budget
        self._query, self._hints = Query(portfolio=_PORTFOLIO, gap=gap), None
        self.log_states = float(np.log(model.cardinalities[model.evidence == FREE]).sum())
        self._uniform = None if simple is None else _when_uniform(simple)
        extremes = np.array(_extreme_scores(model))
        self._extremes = extremes + score_allowances(model, np.abs(extremes), extremes) * [-1, 1]

    def points(self, share: Share) -> Iterator[SolvedBeta]:
        """One for each beta. While answers are exact they may take all the time, one after another.

        Once one is not, the rest compete for a part of the time, by the scheduler's rule.
        A large model takes some time to prepare however little it is given, so a beta whose turn is already
        over gets bounds that cost nothing.
        """
        budget, count, was_exact = self._budget, len(self._betas), True
        affordable = max(_EXPANDING_SHARE * budget.remaining / count, INSTANT)
        seconds, memory = setup_quote(self._model, True)
        may_expand = seconds <= affordable and memory <= budget.memory
        may_expand &= not (stays_shared(self._model) and budget.expired)
        together = int(
            np.clip(budget.memory // (_ROOM * setup_quote(self._model, False).memory + 1), 1, _TOGETHER)
        )
        waiting = list(zip(self._betas.tolist(), share.split(count), strict=True))
        due, each = budget.elapsed, budget.remaining / count
        while waiting:
            size = 1 if was_exact else math.ceil(len(waiting) / math.ceil(len(waiting) / together))
            group, waiting = dict(waiting[:size]), waiting[size:]
            due += each * size
            seconds = min(
                due - budget.elapsed, _MOST_FOR_A_BETA * budget.remaining if count == 1 else math.inf
            )
            query = replace(self._query, marginals=was_exact, factor_marginals=was_exact and may_expand)
            worked = {beta: own for beta, own in group.items() if beta or self._uniform is None}
            answers = {}
            if worked and not budget.interrupted and seconds >= -GRACE:
                answers = self._solve(worked, query, budget.within(max(seconds, 0.0)))
                is_exact = all(answer.exact for answer in answers.values())
                if is_exact != was_exact and not budget.expired:
                    part = 1.0 if is_exact else _SHARE_AT_RISK if share.risk else _BOUNDING_SHARE
                    due, each = budget.elapsed, part * budget.remaining / max(len(waiting), 1)
                was_exact = is_exact
            for beta in group:
                own = answers.get(beta)
                yield (
                    self._at_no_cost(beta) if own is None else SolvedBeta(own, _mean_score(self._model, own))
                )

    def _solve(self, shares: dict[float, Share], query: Query, budget: Budget) -> dict[float, Answer]:
        """The scheduler shares the budget among these betas."""
        tasks = [
            Task(
                self._model.scaled(beta),
                replace(query, risk=risk),
                replace(budget, seed=seed) if risk else budget,
                self._hints,
            )
            for beta, (risk, seed) in shares.items()
        ]
        answers = {}
        for beta, task, answer in zip(shares, tasks, infer_together(tasks), strict=True):
            if answer.impossible:
                raise InputError(IMPOSSIBLE)
            self._hints = answer.state if beta else self._hints
            answers[beta] = as_requested(answer, query, task.model)
        return answers

    def _at_no_cost(self, beta: float) -> SolvedBeta:
        """No score passes the extremes; and log Z is convex in beta, so it lies above its tangent at 0."""
        if beta == 0 and self._uniform is not None:
            return SolvedBeta(Answer.exactly(self._uniform[0], method="exact"), self._uniform[1])
        lower, upper = -math.inf, self.log_states + float((beta * self._extremes).max())
        if self._uniform is not None:
            log_z, mean = self._uniform
            error = float(score_allowances(self._model, np.abs([mean]), np.array([mean]))[0])
            lower = min(log_z + beta * mean - abs(beta) * error, upper)
        log_z, reason = lower if lower > -math.inf else upper, self._budget.stop_reason
        ending: dict[str, Any] = {"estimated_by": "bounds", "converged": False, "stop_reason": reason}
        return SolvedBeta(Answer(log_z=log_z, lower=lower, upper=upper, method="trivial", **ending))

    def specific_heat(self, beta: float, log_z: float, budget: Budget) -> tuple[float, float]:
        """beta^2 times the second derivative of an exact log Z, and its error; NaN if that is not had.

        A second difference errs in proportion to the square of its step. So the differences at one step and
        at twice it show the error, and extrapolate to no step (Richardson). Near a sharp transition they
        disagree, and the step shrinks until rounding is the larger error.
        """
        query, best = replace(self._query, gap=0.0), (math.nan, math.inf)
        size = max(1.0, abs(log_z), abs(beta * self._model.offset))
        for step in _STEPS:
            rounding = _ROUNDOFF * additions(self._model) * size / step**2
            if rounding >= best[1] or best[1] <= _SETTLED * best[0]:
                break
            rises = []
            for times in (-1, 1, -2, 2):
                if budget.expired:
                    return best
                (side,) = self._solve({beta * (1 + times * step): Share(0.0, 0)}, query, budget).values()
                if side.gap:
                    return best
                rises.append(side.log_z - log_z)
            near, far = sum(rises[:2]) / step**2, sum(rises[2:]) / (2 * step) ** 2
            if (error := abs(near - far) + rounding) < best[1] and abs(near - far) <= max(
                near / 10, rounding
            ):
                best = max(near + (near - far) / 3, 0.0), error
            if rounding > near:
                break
        return best

    def draws(self, beta: float, count: int, budget: Budget) -> Integers | None:
        """Exact, independent samples, if the budget allows."""
        query = Query(portfolio=_EXACT_DRAWS, task="draw", count=count)
        drawn = infer(self._model.scaled(beta), query, budget, None, self._hints).draws
        return drawn.rows if drawn is not None and drawn.exact else None

    def tightened(self, points: list[SolvedBeta]) -> list[SolvedBeta]:
        """The same points, with what the bounds at other betas prove about each."""
        bounds = np.array([(each.lower, each.upper) for each, _ in points]).T
        shared = zip(*shared_bounds(self._betas, bounds[0], bounds[1], self.log_states), strict=True)
        return [
            point
            if point.answer.exact
            else SolvedBeta(tightened(point.answer, Answer(log_z=low, lower=low, upper=high)), point.slope)
            for point, (low, high) in zip(points, shared, strict=True)
        ]

    def intervals(self, points: list[SolvedBeta]) -> tuple[Floats, Floats, Flags]:
        """Rows [low, high] for the mean score and for the entropy, and whether each beta's are exact."""
        betas, slopes = self._betas, np.array([point.slope for point in points])
        log_z, lower, upper = np.array([(each.log_z, each.lower, each.upper) for each, _ in points]).T
        slope_bounds, entropy_bounds = slope_and_entropy_bounds(betas, lower, upper, self.log_states)
        slope_bounds = slope_bounds.clip(*self._extremes)
        is_exact = np.array([point.answer.exact for point in points]) & ~np.isnan(slopes)
        errors = score_allowances(self._model, np.abs(slopes), slopes)
        slope_bounds[is_exact] = (slopes[:, None] + np.outer(errors, [-1, 1]))[is_exact]
        entropies = (log_z - betas * slopes).clip(*entropy_bounds.T)
        # The difference keeps the rounding of its terms, which can dwarf it.
        rounding = 1e-12 * (np.abs(log_z) + np.abs(betas * slopes)) + np.abs(betas) * errors
        around = (entropies[:, None] + np.outer(rounding, [-1, 1])).clip(*entropy_bounds.T[:, :, None])
        entropy_bounds[is_exact] = around[is_exact]
        return slope_bounds, entropy_bounds, is_exact & (errors == 0)


def _when_uniform(simple: Model) -> tuple[float, float] | None:
    """log Z and the mean score at beta = 0, unless zeros still tie variables together there."""
    if simple._factors.zeros:
        return None
    return float(np.log(simple.cardinalities).sum()), simple.offset + float(simple._factors.means().sum())


def _extreme_scores(model: Model) -> tuple[float, float]:
    """The sums of the factors' least allowed entries and of their greatest, with the offset."""
    factors = model._factors
    return factors.offset + factors.lows().sum(), factors.offset + factors.tops().sum()


def _mean_score(model: Model, answer: Answer) -> float:
    """NaN where the answer has no marginals for the factors, or only those that cost no sweep."""
    if (shares := answer.factor_marginals) is None or (
        answer.estimated_by == "bounds" and answer.gap > NARROW
    ):
        return np.nan
    values = model.tables.values
    return model.offset + float(shares[values > -np.inf] @ values[values > -np.inf])
