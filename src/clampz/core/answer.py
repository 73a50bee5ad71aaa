"""What methods hand to each other: a result without names, on flat arrays, and how two combine.

No method says that it is exact. It gives bounds on log Z and a bound on the error of the rest, and `is_exact`
reads the answer from those. Whatever shifts, mixes or widens an answer has only to keep these bounds true.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Floats, Integers
from .intervals import meet, meet_rows, nested, overlap

_STOP_REASONS = ("exact", "gap", "converged", "iterations", "max_width", "memory", "time", "interrupted")
_BASES = ("exact", "sampling", "propagation", "bounds")  # They run from the firmest to the weakest.
_ROUNDING_OF_A_BRANCH = 2.0**-50  # A branch's log Z rounds by this share, a few units in the last place.
_HARMLESS_DRIFT = 4e-9  # So small a drift in log-odds moves a probability by at most 1e-9.
_OUTWEIGHED = 40.0  # A branch so many nats below the best changes no digit.
_NEGLIGIBLE_SHARE = 1e-3  # A branch with so small a share of Z does not decide what the estimate rests on.


def is_exact(lower: float, upper: float, drift: float) -> bool:
    """The bounds have met, and the rest of the answer is proved to have no error beyond rounding."""
    return upper == -math.inf or (lower == upper and drift == 0)


class Draws(NamedTuple):
    """Equally weighted assignments."""

    rows: Integers
    effective_size: float  #: How many independent exact draws they are worth.
    method: str
    #: As in `Answer`, for the log-probability of each row. It is finite only if the rows are independent.
    drift: float = math.inf

    @property
    def exact(self) -> bool:
        return self.drift == 0


def resized_draws(rows: Integers, effective_size: float, method: str, count: int, seed: int) -> Draws:
    """Exactly `count` approximate draws. Leaving rows out adds variance, and repeating them removes none."""
    size = len(rows)
    variance = 1 / min(effective_size, size) + max(0.0, 1 / count - 1 / size)
    return Draws(rows[np.resize(np.random.default_rng(seed).permutation(size), count)], 1 / variance, method)


class Turn(NamedTuple):
    """What one engine gave, over all its steps."""

    engine: str
    seconds: float
    lower: float = -math.inf
    estimate: float | None = None
    upper: float = math.inf


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The fields of `Result`, for one particular model. Z = 0 is `upper == -inf`.

    In the answer to a maximisation, `log_z` and `lower` are the score of `assignment`.
    """

    log_z: float
    lower: float = -math.inf
    upper: float = math.inf
    #: A proved bound, in nats, on the error of what was asked for beside log Z: the log-odds of the
    #: marginals, or the score of `assignment` against the best. It is infinite for an estimate.
    drift: float = math.inf
    standard_error: float | None = None
    estimated_by: str = "propagation"
    converged: bool = True
    iterations: int = 0
    stop_reason: str = "converged"
    method: str = ""
    clamped: tuple[int, ...] = ()
    marginals: Floats | None = None  #: One entry for each state of each variable, end to end.
    marginal_bounds: Floats | None = None  #: The same, with a row [low, high] for each entry.
    factor_marginals: Floats | None = None  #: Laid out as the model's `tables.values`.
    factor_bounds: Floats | None = None  #: The same, with a row [low, high] for each entry.
    #: Bounds that all hold together except with probability `risk`. `at_risk` joins them with the sure ones.
    likely_lower: float = -math.inf
    likely_upper: float = math.inf
    likely_marginal_bounds: Floats | None = None
    risk: float = 0.0
    assignment: Integers | None = None  #: The best that was found.
    draws: Draws | None = None
    count: int | None = None  #: Z itself, where it was counted in whole numbers.
    turns: tuple[Turn, ...] = ()
    state: Any = None  #: Whatever the method needs to start again from here.

    def __post_init__(self) -> None:
        """The words that describe an answer follow from its bounds."""
        fields = vars(self)
        if self.gap == 0:
            fields.update(log_z=self.upper, lower=self.upper, estimated_by="exact", standard_error=None)
        elif self.estimated_by == "exact":
            fields.update(estimated_by="bounds")
        if self.exact:
            fields.update(stop_reason="exact", converged=True, drift=0.0)
        elif self.stop_reason == "exact":
            fields.update(stop_reason="converged")

    @classmethod
    def exactly(cls, log_z: float, **fields: Any) -> "Answer":
        """The answer of a method that makes no approximation, and has run to its end."""
        return cls(log_z=log_z, lower=log_z, upper=log_z, drift=0.0, **fields)

    @property
    def exact(self) -> bool:
        return is_exact(self.lower, self.upper, self.drift)

    @property
    def impossible(self) -> bool:
        return self.upper == -math.inf

    @property
    def gap(self) -> float:
        return 0.0 if self.impossible else self.upper - self.lower

    def known_factor_bounds(self) -> Floats | None:
        """`factor_bounds`, which an exact answer need not fill in."""
        if self.exact and self.factor_marginals is not None:
            return np.stack([self.factor_marginals] * 2, axis=1)
        return self.factor_bounds

    def at_risk(self) -> "Answer":
        """This answer as it stands if no test erred: its bounds are the likely ones, within the sure ones."""
        lower, upper = nested(self.likely_lower, self.likely_upper, self.lower, self.upper)
        sure, likely = self.marginal_bounds, self.likely_marginal_bounds
        if likely is None and (lower, upper) == (self.lower, self.upper):
            return self
        if sure is not None and likely is not None:
            likely = likely.clip(sure[:, :1], sure[:, 1:])
        return replace(self, lower=lower, upper=upper, marginal_bounds=sure if likely is None else likely)


def log_sum(values: Iterable[float]) -> float:
    """log(sum(exp(values))), which is -inf for no values."""
    return float(np.logaddexp.reduce(np.fromiter(values, np.float64), initial=-math.inf))


def run_summary(answers: Sequence[Answer]) -> dict[str, Any]:
    """The fields that describe how a run went, for an answer made from all of these."""
    return {
        # An error in a branch's log Z moves the odds of its share in the mixture.
        "drift": sum(answer.drift + answer.gap for answer in answers),
        "converged": all(answer.converged for answer in answers),
        "risk": sum(answer.risk for answer in answers),
        "iterations": sum(answer.iterations for answer in answers),
        "stop_reason": max((answer.stop_reason for answer in answers), key=_STOP_REASONS.index),
        "method": "+".join(
            dict.fromkeys(name for answer in answers for name in answer.method.split("+") if name)
        ),
        "turns": tuple(turn for answer in answers for turn in answer.turns),
        "clamped": tuple(dict.fromkeys(index for answer in answers for index in answer.clamped)),
    }


def add_branches(branches: Sequence[Answer]) -> Answer:
    """The answer for a model, from answers in its numbering for disjoint sets that cover its states.

    Z is the sum of the branches' Z, so the sums of their bounds bound it. Marginals are mixed in
    proportion to the estimates.
    """
    summary = run_summary(branches)
    possible = [branch for branch in branches if not branch.impossible]
    if not possible:
        return Answer.exactly(-math.inf, method=summary["method"], clamped=summary["clamped"])
    log_z = log_sum(branch.log_z for branch in possible)
    estimates = np.array([branch.log_z for branch in possible])
    shares = np.exp(estimates - estimates.max()) if math.isfinite(log_z) else np.ones(len(possible))
    shares /= shares.sum()
    likely = [branch.at_risk() for branch in possible if summary["risk"]]
    total = Answer(
        log_z=log_z,
        lower=log_sum(branch.lower for branch in possible),
        upper=log_sum(branch.upper for branch in possible),
        **combined_basis(possible, shares.tolist()),
        marginals=mixture([branch.marginals for branch in possible], shares),
        factor_marginals=mixture([branch.factor_marginals for branch in possible], shares),
        marginal_bounds=_mix_bounds(possible),
        likely_lower=log_sum(branch.lower for branch in likely),
        likely_upper=log_sum(branch.upper for branch in likely) if likely else math.inf,
        likely_marginal_bounds=_mix_bounds(likely) if likely else None,
        **summary,
    )
    return widened(total, 0.0, 0.0, _drift_of_shares(estimates) if total.marginals is not None else 0.0)


def _drift_of_shares(log_zs: Floats) -> float:
    """How far rounding may have moved the log-odds between branches, or 0 if that does not matter."""
    top = float(log_zs.max())
    drift = _ROUNDING_OF_A_BRANCH * abs(top)
    is_harmful = _HARMLESS_DRIFT < drift < math.inf and (log_zs >= top - drift - _OUTWEIGHED).sum() > 1
    return drift if is_harmful else 0.0


def combined_basis(answers: Sequence[Answer], shares: Sequence[float]) -> dict[str, Any]:
    """What a weighted sum of independent estimates rests on, and its standard error.

    A term with no standard error may be off by its whole gap. The sum has one only if that is the smaller.
    """
    terms = [(answer, share) for answer, share in zip(answers, shares, strict=True) if share > 0]
    error = math.hypot(*((answer.standard_error or 0.0) * share for answer, share in terms))
    unknown = sum(answer.gap * share for answer, share in terms if answer.standard_error is None)
    if error > 0 and unknown <= error:
        return {"estimated_by": "sampling", "standard_error": error + unknown}
    inexact = [(answer.estimated_by, share) for answer, share in terms if answer.estimated_by != "exact"]
    floor = _NEGLIGIBLE_SHARE * max((share for _, share in inexact), default=0.0)
    bases = [basis for basis, share in inexact if share >= floor]
    return {"estimated_by": max(bases, key=_BASES.index, default="exact"), "standard_error": None}


def mixture(arrays: Sequence[Floats | None], shares: Floats) -> Floats | None:
    total: Floats | None = None
    for array, share in zip(arrays, shares, strict=True):
        if array is None:
            return None
        total = share * array if total is None else total + share * array
    return total


def _mix_bounds(branches: Sequence[Answer]) -> Floats | None:
    """Bound P(state) = Z(state) / (Z(state) + Z(other states)).

    In a branch whose Z lies in [L, U] and whose P(state) lies in [low, high], Z(state) lies in
    [L low, U high] and Z(other states) in [L (1 - high), U (1 - low)]. These add over branches, and
    the ratio rises with the first and falls with the second.
    """
    totals = None
    for branch in branches:
        if branch.marginal_bounds is None:
            return None
        low, high = branch.marginal_bounds.T
        scale = np.array([[branch.lower], [branch.upper], [branch.upper], [branch.lower]])
        shares = np.stack([low, 1 - low, high, 1 - high])
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.where(shares > 0, scale + np.log(shares), -math.inf)
        totals = terms if totals is None else np.logaddexp(totals, terms)
    assert totals is not None
    return probability_bounds(*totals)


def probability_bounds(least: Floats, others_most: Floats, most: Floats, others_least: Floats) -> Floats:
    """Rows [low, high] for A / (A + B), from the logs of bounds on A and on B, where A + B > 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        low = np.where(others_most == -math.inf, 1.0, 1 / (1 + np.exp(others_most - least)))
        high = np.where(most == -math.inf, 0.0, 1 / (1 + np.exp(others_least - most)))
    return np.stack([np.minimum(low, high), np.maximum(low, high)], axis=1)


def tightened(answer: Answer, *others: Answer) -> Answer:
    """The first answer's estimates, moved within the tightest bounds that any of these has."""
    for exact in (each for each in (answer, *others) if each.impossible):
        return exact
    answers = (answer, *others)
    sources = " and ".join(dict.fromkeys(repr(each.method or "branches") for each in answers))
    lower, upper = meet(max(each.lower for each in answers), min(each.upper for each in answers), sources)
    bounds = answer.marginal_bounds
    for other in others:
        bounds = overlap(bounds, other.marginal_bounds)
    bounds = None if bounds is None else meet_rows(bounds, sources, upper)
    log_z = min(max(answer.log_z, lower), upper)
    if log_z != answer.log_z:
        answer = replace(answer, estimated_by="bounds", standard_error=None)
    return replace(answer, log_z=log_z, lower=lower, upper=upper, marginal_bounds=bounds)


def widened(answer: Answer, below: float, above: float, drift: float) -> Answer:
    """The answer with room for rounding, in the bounds on log Z and in the log-odds of the rest."""
    if not (below or above or drift):
        return answer
    bounds, likely, factor_bounds = (
        np.clip(each + np.array([-drift, drift]), 0.0, 1.0) if each is not None and drift else each
        for each in (answer.marginal_bounds, answer.likely_marginal_bounds, answer.factor_bounds)
    )
    return replace(
        answer,
        lower=answer.lower - below,
        upper=answer.upper + above,
        marginal_bounds=bounds,
        likely_lower=answer.likely_lower - below,
        likely_upper=answer.likely_upper + above,
        likely_marginal_bounds=likely,
        factor_bounds=factor_bounds,
        drift=answer.drift + drift,
        draws=answer.draws and answer.draws._replace(drift=answer.draws.drift + drift),
    )
