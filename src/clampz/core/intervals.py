"""Where a lower bound meets an upper bound.

Two true bounds can cross by rounding, and by no more. If they cross further, one of them is false and nobody
knows which, so both are dropped with a warning. The tests turn that warning into an error.
"""

import math
import warnings
from collections.abc import Callable

import numpy as np

from .._arrays import Floats

TOLERANCE = 1e-9  #: Every bound may be off by this times max(1, |log Z|), for rounding.
#: How much further a bound of a given size may be off, where large terms cancel.
Rounding = Callable[[float], float]


def meet(lower: float, upper: float, sources: str, rounding: Rounding | None = None) -> tuple[float, float]:
    """The interval that two bounds on one value prove together. `sources` says where they came from."""
    if lower <= upper:
        return lower, upper
    excess = lower - upper - TOLERANCE * max(1.0, min(abs(lower), abs(upper)))
    if excess <= 0 or (rounding is not None and excess <= rounding(lower) + rounding(upper) < math.inf):
        return upper, upper
    warnings.warn(
        f"the lower bound {lower:.12g} exceeds the upper bound {upper:.12g}, from {sources}. "
        "One of them is false, so both are dropped; please report this fault",
        RuntimeWarning,
        stacklevel=2,
    )
    return -math.inf, math.inf


def meet_rows(rows: Floats, sources: str, log_z: float) -> Floats | None:
    """The same for rows [low, high] of probabilities, which are all dropped if one of them is.

    They are ratios of bounds on Z, so they carry the rounding of log Z.
    """
    if not len(rows):
        return rows
    low, high = rows[(rows[:, 0] - rows[:, 1]).argmax()].tolist()
    rounding = TOLERANCE * abs(log_z) if math.isfinite(log_z) else 0.0
    if meet(low, high, f"{sources}, on a probability", lambda _: rounding)[1] == math.inf:
        return None
    return rows if low <= high else np.sort(rows, axis=1)


def overlap(first: Floats | None, second: Floats | None) -> Floats | None:
    """The higher low and the lower high of two sets of rows, either of which may be missing."""
    if first is None or second is None:
        return second if first is None else first
    return np.stack([np.maximum(first[:, 0], second[:, 0]), np.minimum(first[:, 1], second[:, 1])], axis=1)


def nested(low: float, high: float, lower: float, upper: float) -> tuple[float, float]:
    """A likely interval, moved within the sure one. Its ends cross only if a test erred, as a test may."""
    low, high = min(max(low, lower), upper), max(min(high, upper), lower)
    return min(low, high), max(low, high)
