"""Choosing and blending estimates of log Z and the marginals. Nothing here touches a bound."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._arrays import Floats
from .finding import Estimate

_ERRORS = 3.0  # The bounds refute a sampler that lies so many standard errors outside them.
MISSED = 0.03  #: Nats. An estimate this far below a lower bound has missed a mode.
VAGUE = 1.0  #: A point that merely lies in an interval of more nats than this is no estimate.
STEADY_RUNS = 8  #: With fewer, an estimate lies beyond four of its standard errors too often.
_WIDEST_SCATTER = 1.0  # If runs differ by more nats, the rare ones that carry the mean have not been seen.
_ROUNDING = 1e-12  # Runs that agree this closely all made the same draws, which says nothing of the error.


def best_estimate(estimates: Sequence[Estimate], lower: float, upper: float) -> Estimate:
    """Sampling, steadied by propagation; or failing both, a point between the bounds that says so."""

    def is_credible(estimate: Estimate) -> bool:
        slack = _ERRORS * (estimate.standard_error or 0.0) if estimate.basis == "sampling" else MISSED
        return lower - slack <= estimate.log_z <= upper + slack

    def preference(estimate: Estimate) -> tuple[bool, float]:
        return is_credible(estimate), estimate.rank

    def doubt_of_marginals(estimate: Estimate) -> tuple[bool, float, bool]:
        """A method that has missed much of the weight has missed its marginals too."""
        miss = 0.0 if is_credible(estimate) else max(lower - estimate.log_z, estimate.log_z - upper)
        return estimate.rank == -math.inf, miss, estimate.basis != "propagation"

    samples = [each for each in estimates if each.basis == "sampling" and is_credible(each)]
    samples = [each for each in samples if each.is_steady or (each.standard_error or 0.0) < upper - lower]
    unsampled = sorted((each for each in estimates if each.basis != "sampling"), key=preference, reverse=True)
    propagated = next((each for each in unsampled if each.basis == "propagation" and is_credible(each)), None)
    refuted = [each.log_z for each in estimates if each.basis != "bounds"]
    guess = _blend(propagated, best_sample(samples)) or _named(unsampled, lower, upper)
    guess = guess or _between(lower, upper, refuted)
    if not lower <= guess.log_z <= upper:
        guess = _moved_inside(guess, lower, upper)
    if guess.standard_error is not None:  # the bounds limit the error too
        error = min(guess.standard_error, (upper - lower) / 2)
        guess = replace(guess, standard_error=error, is_steady=guess.is_steady and error > 0)
    others = [*sorted(unsampled, key=doubt_of_marginals), *estimates]
    for name in ("marginals", "factor_marginals"):
        if getattr(guess, name) is None:
            known = (getattr(each, name) for each in others if getattr(each, name) is not None)
            guess = replace(guess, **{name: next(known, None)})  # type: ignore[arg-type]
    return guess


def best_sample(samples: Sequence[Estimate]) -> Estimate | None:
    """The most precise of the sampled estimates that no other shows to have missed weight."""
    floor = max((each.cautious_log_z for each in samples), default=-math.inf)
    standing = [each for each in samples if each.log_z + 2 * (each.standard_error or 0.0) >= floor]
    return min(standing, key=lambda each: (not each.is_steady, each.standard_error or math.inf), default=None)


def _blend(propagated: Estimate | None, sampled: Estimate | None) -> Estimate | None:
    """Propagation has bias and no noise, and sampling the reverse.

    Move from the sampled value towards the other by the share of their squared distance that the
    noise explains, as a James-Stein estimator does.
    """
    if propagated is None or sampled is None:
        return sampled or propagated
    distance = propagated.log_z - sampled.log_z
    return replace(
        sampled,
        log_z=sampled.log_z + distance * _share((sampled.standard_error or 0.0) ** 2, distance * distance),
        marginals=_towards(sampled.marginals, propagated.marginals, sampled.noise),
        factor_marginals=_towards(sampled.factor_marginals, propagated.factor_marginals, sampled.noise),
    )


def _towards(sampled: Floats | None, propagated: Floats | None, noise: float) -> Floats | None:
    if sampled is None or propagated is None:
        return propagated if sampled is None else sampled
    distances = propagated - sampled
    return sampled + distances * _share(noise, float(np.mean(distances**2)))


def _share(noise: float, squared_distance: float) -> float:
    return 1.0 if noise >= squared_distance else noise / squared_distance


def _named(estimates: Sequence[Estimate], lower: float, upper: float) -> Estimate | None:
    """In a wide interval, the point that an engine knows to be better than the middle."""
    points = [each.log_z for each in estimates if each.basis == "bounds" and each.rank == math.inf]
    if not points or upper - lower <= VAGUE or (point := min(max(*points, lower), upper)) == -math.inf:
        return None
    return Estimate(log_z=point, basis="bounds")


def _between(lower: float, upper: float, refuted: Sequence[float] = ()) -> Estimate:
    """The middle; or if an estimate lies just beyond an end, the point as far inside that end."""
    ends = [end for end in (lower, upper) if math.isfinite(end)] or [upper]
    log_z = sum(ends) / len(ends)
    miss, end = min(((abs(value - end), end) for value in refuted for end in ends), default=(math.inf, log_z))
    if miss < abs(log_z - end):
        log_z = end + math.copysign(miss, log_z - end)
    return Estimate(log_z=min(max(log_z, lower), upper), basis="bounds")


def _moved_inside(guess: Estimate, lower: float, upper: float) -> Estimate:
    """An estimate that has to be moved rests on the bounds. If they are narrow, their middle is safer."""
    is_narrow = upper - lower < 2 * MISSED
    log_z = _between(lower, upper).log_z if is_narrow else min(max(guess.log_z, lower), upper)
    return replace(guess, log_z=log_z, basis="bounds", standard_error=None, is_steady=False)


def pooled_error(log_zs: Floats) -> tuple[float, bool]:
    """The standard error of the log of the mean of independent estimates of Z, and whether to state it.

    The scatter is taken on the scale of Z or of its log, whichever is the larger, and widened as Student's
    distribution is, since it is itself estimated from few runs.
    """
    count, weights = len(log_zs), np.exp(log_zs - log_zs.max())
    scatter = float(weights.std(ddof=1) / weights.mean())
    if np.isfinite(log_zs).all():
        scatter = max(scatter, float(log_zs.std(ddof=1)))
    error = scatter * math.sqrt((count - 1) / max(count - 3, 1) / count)
    is_steady = count >= STEADY_RUNS and _ROUNDING * max(1.0, abs(log_zs.max())) < scatter < _WIDEST_SCATTER
    return error, is_steady
