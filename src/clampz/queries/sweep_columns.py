"""Joining what a sweep proved with what it sampled. Nothing here touches a sure bound."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from .._arrays import Floats
from ..core.answer import Answer
from ..core.estimates import best_estimate
from ..core.finding import Estimate
from ..core.intervals import nested
from ..sampling.thermodynamics import Moments
from .sweep_bounds import Point, SweepBounds

_SUREST = 1e-6  # of the largest doubt, so that weights stay finite


def _log_z_row(answer: Answer, moments: Moments) -> tuple[float, float, float, float, bool]:
    """The estimate, its error and the likely bounds; and whether the moments agree with them."""
    likely = answer.at_risk()
    low, high = nested(max(likely.lower, moments.likely_lower), likely.upper, answer.lower, answer.upper)
    if answer.exact:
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
    return best.log_z, (best.is_steady and best.standard_error) or math.inf, low, high, agrees


def joined_columns(
    betas: Floats, points: list[Point], moments: list[Moments], bounds: SweepBounds, count: int
) -> dict[str, Any]:
    """The array fields of `Sweep`. What is not exact or sampled comes from differences of log Z."""
    rows = [_log_z_row(point.answer, each) for point, each in zip(points, moments, strict=True)]
    log_z, error, likely_lower, likely_upper, agrees = np.array(rows).T
    slope_bounds, entropy_bounds, is_exact = bounds.intervals(points)
    values, errors = (np.array([getattr(each, name) for each in moments]).T for name in ("values", "errors"))
    values[:3, agrees == 0] = np.nan
    slopes = _first_known(
        np.where(is_exact, slope_bounds[:, 0], values[0]),
        [point.slope for point in points],
        _slopes(log_z, betas),
        slope_bounds.mean(axis=1),
    )
    slopes = _rising(slopes, np.where(is_exact, 0.0, errors[0]), slope_bounds)
    variances = _first_known(values[1], _slopes(slopes, betas).clip(0), np.zeros(len(betas)))
    errors[:3][np.isnan(values[:3])] = np.inf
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
        "energy_error": np.where(is_exact, 0.0, errors[0]),
        "entropy": (log_z - betas * slopes).clip(*entropy_bounds.T),
        "entropy_bounds": entropy_bounds,
        "entropy_error": np.where(is_exact, 0.0, errors[2]),
        "exact": is_exact,
        "specific_heat": heat,
        "specific_heat_error": heat_error,
        "magnetisation": values[3],
        "magnetisation_error": errors[3],
        "susceptibility": chi,
        "susceptibility_error": chi_error,
    }


def _first_known(*choices: ArrayLike) -> Floats:
    table = np.array(choices, np.float64)
    known: Floats = table[np.isfinite(table).argmax(axis=0), np.arange(table.shape[1])]
    return known


def _slopes(values: Floats, betas: Floats) -> Floats:
    with np.errstate(all="ignore"):
        slopes: Floats = np.gradient(values, betas) if len(betas) > 1 else np.full(1, np.nan)
    return slopes


def _rising(slopes: Floats, errors: Floats, bounds: Floats) -> Floats:
    """The nearest mean scores that never fall as beta rises, as the true ones do not, within their bounds."""
    # A value with no error, or no better one than its bounds, gives way to its neighbours.
    doubts = np.minimum(errors, bounds[:, 1] - bounds[:, 0])
    weights = (doubts / (doubts.max() or 1.0)).clip(_SUREST) ** -2
    fitted = isotonic_regression(slopes.clip(*bounds.T), weights=weights).x
    low, high = np.maximum.accumulate(bounds[:, 0]), np.minimum.accumulate(bounds[::-1, 1])[::-1]
    rising: Floats = fitted.clip(low, high).clip(*bounds.T)
    return rising
