"""What the results of queries share when they are printed or saved, or have parts missing."""

import inspect
import math
import warnings
from collections.abc import Collection

from ..core.answer import Answer
from ..core.estimates import VAGUE
from ..errors import IncompleteWarning
from ..result import STOPS, Result


def is_vague(answer: Answer | Result) -> bool:
    """Whether nothing has estimated log Z, and its bounds are too far apart to stand in."""
    return answer.estimated_by == "bounds" and answer.gap > VAGUE


def warn_if_vague(result: Result) -> None:
    """A number looks like an estimate, so the user is told when it is none. Ctrl-C has its own warning."""
    if result.stop_reason == "interrupted":
        return
    if is_vague(result):
        warn_incomplete(
            f"log Z was not estimated within the limits: log_z is only a point from {result.lower:.6g} to "
            f"{result.upper:.6g}"
        )
    elif result.lower == -math.inf < result.upper:
        warn_incomplete("no allowed assignment was found within the limits, so log_z may be far off")


def warn_incomplete(message: str) -> None:
    """The warning points to the line of the user's program that made the call."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("clampz."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, IncompleteWarning, stacklevel=level)


def finite(value: float) -> float | None:
    """A number as strict JSON holds it."""
    return float(value) if math.isfinite(value) else None


def overall_reason(reasons: Collection[str]) -> str:
    """Why a call of many parts has ended: first whatever the user could change."""
    order = ("interrupted", "time", "iterations", "memory", "max_width", "converged", "gap")
    return next((reason for reason in order if reason in reasons), "exact")


def run_line(method: str, seconds: float, stop_reason: str) -> str:
    return ", ".join(filter(None, [method, f"{seconds:.2f} s", STOPS.get(stop_reason)]))
