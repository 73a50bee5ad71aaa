"""What the results of queries share when they are printed or saved."""

import math

_STOPS = {
    "gap": "within the gap asked for",
    "iterations": "stopped at the limit on iterations",
    "time": "stopped at the time limit",
    "interrupted": "interrupted",
}


def finite(value: float) -> float | None:
    """A number as strict JSON holds it."""
    return float(value) if math.isfinite(value) else None


def run_line(method: str, seconds: float, stop_reason: str) -> str:
    return ", ".join(filter(None, [method, f"{seconds:.2f} s", _STOPS.get(stop_reason)]))
