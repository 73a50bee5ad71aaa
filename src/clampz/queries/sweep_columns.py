"""Joining what a sweep proved with what it sampled. Nothing here touches a sure bound."""

import math
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from .._arrays import Flags, Floats
from ..core.answer import Answer
from ..core.estimates import best_estimate
from ..core.finding import Estimate
from ..core.intervals import nested
from ..sampling.thermodynamics import Moments
from .convexity import shared_bounds
from .observables import Observables
from .sweep_bounds import SolvedBeta, SweepBounds

_SUREST = 1e-6  # No doubt counts as less than this share of the largest, so that weights stay finite.
_VAGUE = 0.05  # Bounds that are this share of log Z at beta = 0 apart cannot stand in for an estimate.
_LEAST_RISE = 0.1  # Between two betas the variance is taken to stay above this share of the lower of theirs.
_PRECISE = 1e-6  # An interval that is this share of its value wide, at most, says what the value is.


def _log_z_row(answer: Answer, moments: Moments, vague: float) -> tuple[float, float, float, float, bool]:
    """The estimate, its error and the likely bounds; and whether the moments agree with them.

    The estimate is NaN unless the bounds, or some method, put log Z within `vague` of it.
    """
    likely = answer.at_risk()
    low, high = nested(max(likely.lower, moments.likely_lower), likely.upper, answer.lower, answer.upper)
    if not answer.gap:
        return answer.log_z, 0.0, low, high, True
    estimates = [Estimate.of(answer)]
    if not math.isnan(moments.log_z):
        if moments.log_z_error == 0 and moments.is_steady:
            return min(max(moments.log_z, low), high), 0.0, low, high, True
        error, is_steady = moments.log_z_error, moments.is_steady
        estimates.append(
            Estimate(
                log_z=moments.log_z,
                basis="sampling",
                standard_error=error,
                is_steady=is_steady,
                method="annealing",
            )
        )
    best = best_estimate(estimates, low, high)
    agrees = moments.is_steady or best.method == "annealing"
    is_backed = any(each.basis != "bounds" and abs(each.log_z - best.log_z) <= vague for each in estimates)
    log_z = best.log_z if is_backed or high - low <= vague else math.nan
    return log_z, (best.is_steady and best.standard_error) or math.inf, low, high, agrees


def joined_columns(
    betas: Floats,
    points: list[SolvedBeta],
    moments: list[Moments],
    bounds: SweepBounds,
    observables: Observables,
    count: int,
) -> dict[str, Any]:
    """The arrays of `Sweep`. What is not exact or sampled is a difference of log Z, or NaN."""
    vague = _VAGUE * bounds.log_states
    rows = [_log_z_row(point.answer, each, vague) for point, each in zip(points, moments, strict=True)]
    log_z, error, likely_lower, likely_upper, agrees = np.array(rows).T
    if any(point.answer.risk for point in points):  # These all hold together, so convexity carries them on.
        low, high = shared_bounds(betas, likely_lower, likely_upper, bounds.log_states)
        pairs = zip(low, high, likely_lower, likely_upper, strict=True)
        likely_lower, likely_upper = np.array([nested(*each) for each in pairs]).T
        log_z = log_z.clip(likely_lower, likely_upper)
    slope_bounds, entropy_bounds, is_exact = bounds.intervals(points)
    values, errors = (np.array([getattr(each, name) for each in moments]).T for name in ("values", "errors"))
    values[:, agrees == 0], errors[:, agrees == 0] = np.nan, np.inf
    kept = [
        each if agree else Moments(math.nan, each.values) for each, agree in zip(moments, agrees, strict=True)
    ]
    errors[0, is_exact], measured = 0.0, np.where(is_exact, slope_bounds[:, 0], values[0])
    slopes = _rising(measured, errors[0], values[1], betas, slope_bounds)
    middles, widths = slope_bounds.mean(axis=1), slope_bounds[:, 1] - slope_bounds[:, 0]
    slopes = _first_known(slopes, np.where(widths < _PRECISE * np.abs(middles), middles, np.nan))
    guesses = _first_known(np.array([point.slope for point in points]), _slopes(log_z, betas))
    slopes = _first_known(slopes, _in_order(guesses, slopes, slope_bounds))
    curvatures = _slopes(slopes, betas)
    # A population that has collapsed to a few copies shows far less variance than the energy's slope does.
    chords = np.pad(np.diff(slopes) / np.diff(betas), 1, constant_values=np.nan)
    values[1, (errors[1] == np.inf) & (values[1] < _LEAST_RISE * np.fmin(chords[:-1], chords[1:]))] = np.nan
    variances = _first_known(values[1], np.where(curvatures > 0, curvatures, np.nan))
    entropy, entropy_error = _entropies(log_z, betas * slopes, is_exact, entropy_bounds, values[2], errors[2])
    with np.errstate(invalid="ignore", over="ignore"):
        heat, heat_error, chi, chi_error = (
            np.where(scale == 0, 0.0, scale * each)
            for scale, each in (
                (betas**2, variances),
                (betas**2, errors[1]),
                (count * betas, values[4]),
                (count * np.abs(betas), errors[4]),
            )
        )
    return {
        "betas": betas,
        "log_z": log_z,
        "lower": np.array([point.answer.lower for point in points]),
        "upper": np.array([point.answer.upper for point in points]),
        "likely_lower": likely_lower,
        "likely_upper": likely_upper,
        "standard_error": error,
        "energy": -slopes,
        "energy_bounds": -slope_bounds[:, ::-1],
        "energy_error": errors[0],
        "entropy": entropy,
        "entropy_bounds": entropy_bounds,
        "entropy_error": entropy_error,
        "exact": is_exact & (entropy_error == 0),
        "specific_heat": heat,
        "specific_heat_error": heat_error,
        "magnetisation": values[3],
        "magnetisation_error": errors[3],
        "susceptibility": chi,
        "susceptibility_error": chi_error,
        "binder": values[5],
        "binder_error": np.where(np.isnan(values[5]), np.inf, errors[5]),
        "observables": observables.by_name([each.observed for each in kept], np.nan),
        "observable_errors": observables.by_name([each.observed_errors for each in kept], np.inf),
    }


def _entropies(
    log_z: Floats, scores: Floats, is_exact: Flags, bounds: Floats, measured: Floats, errors: Floats
) -> tuple[Floats, Floats]:
    """log Z less the mean scores, and the errors. Under huge weights that difference is all rounding."""
    entropies = np.where(errors == 0, measured, log_z - scores).clip(*bounds.T)
    widths = bounds[:, 1] - bounds[:, 0]
    rounding = np.where(widths <= _PRECISE * np.maximum(1, entropies), 0.0, widths)
    errors = np.where(is_exact, np.minimum(rounding, errors), errors)
    is_lost = (errors > 0) & (rounding > 0) & (np.spacing(np.abs(log_z)) > _VAGUE * widths)
    return np.where(is_lost, np.nan, entropies), np.where(is_lost | np.isnan(entropies), np.inf, errors)


def _first_known(first: Floats, second: Floats) -> Floats:
    return np.where(np.isnan(first), second, first)


def _slopes(values: Floats, betas: Floats) -> Floats:
    """By central differences, so there is none at an end or beside a missing value."""
    slopes = np.full(len(betas), np.nan)
    if len(betas) > 2:
        with np.errstate(all="ignore"):
            slopes[1:-1] = np.gradient(values, betas)[1:-1]
    return np.where(np.isfinite(slopes + values), slopes, np.nan)


def _rising(slopes: Floats, errors: Floats, variances: Floats, betas: Floats, bounds: Floats) -> Floats:
    """The nearest mean scores within their bounds that rise with beta, as the true ones do."""
    rising, known = slopes.copy(), np.flatnonzero(~np.isnan(slopes))
    if not len(known):
        return rising
    (low, high), rates = bounds[known].T, np.nan_to_num(variances[known])
    least = np.cumsum([0, *_LEAST_RISE * np.minimum(rates[:-1], rates[1:]) * np.diff(betas[known])])
    # A value with no error, or no better one than its bounds, gives way to its neighbours.
    doubts = np.minimum(errors[known], high - low)
    weights = (doubts / (doubts.max() or 1.0)).clip(_SUREST) ** -2
    fitted = isotonic_regression(slopes[known].clip(low, high) - least, weights=weights).x + least
    fitted = fitted.clip(np.maximum.accumulate(low), np.minimum.accumulate(high[::-1])[::-1])
    rising[known] = np.where(doubts == 0, slopes[known], fitted).clip(low, high)
    return rising


def _in_order(guesses: Floats, slopes: Floats, bounds: Floats) -> Floats:
    """The guesses that lie inside their bounds, and strictly between the values at lower and higher betas."""
    guesses = np.where((bounds[:, 0] < guesses) & (guesses < bounds[:, 1]), guesses, np.nan)
    both = _first_known(slopes, guesses)
    before, after = (
        np.fmax.accumulate([-np.inf, *both[:-1]]),
        np.fmin.accumulate([np.inf, *both[:0:-1]])[::-1],
    )
    return np.where((before < guesses) & (guesses < after), guesses, np.nan)
