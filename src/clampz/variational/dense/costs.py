"""What the dense bounds cost. Offers need only this, which does not load SciPy."""

SECONDS_PER_FLOP = 2.5e-11
_SECONDS_PER_ENTRY = 1e-9
_SECONDS_PER_SLICE = 4e-5  # The interpreter takes this long for the dozen calls between two yields.
_SECONDS_PER_EDGE = 2.5e-9
_SECONDS_PER_SPIN = 3e-8


def pass_seconds(entries: float) -> float:
    """Of reading or writing so many entries of matrices."""
    return _SECONDS_PER_SLICE + _SECONDS_PER_ENTRY * entries


def inverse_seconds(count: int) -> float:
    """Of a factorisation and the inverse."""
    return SECONDS_PER_FLOP * count**3 + 2 * pass_seconds(4 * count**2)


def fitting_seconds(count: int, edges: float) -> float:
    """Of one sweep of mean field."""
    return _SECONDS_PER_SLICE / 4 + _SECONDS_PER_SPIN * count + _SECONDS_PER_EDGE * edges
