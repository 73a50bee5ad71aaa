"""What work costs, in nominal seconds and bytes.

Nominal seconds are computed from sizes, for one core of a recent server. The scheduler corrects them by the
speed that it measures.
"""

from typing import NamedTuple

INSTANT = 0.002  #: Work of fewer seconds is done even with no time left, as any bound costs as much.
GRACE = 0.3  #: Reading the model may overrun a time limit by so many seconds.
SPARE_MEMORY = 32_000_000  #: Reading the model may take so many bytes under any memory limit.

#: Simplifying takes these seconds and bytes for each entry of a table, and thrice for each factor.
SIMPLIFY_ENTRY = (8e-8, 56)
#: Spins and shared tables take these instead, for each number and thrice for each factor.
SIMPLIFY_STORED = (1e-8, 14)
_SHARING = 0.85  # So many threads are as fast as their number to this power, since they share the memory.


def speedup(threads: float) -> float:
    return float(threads**_SHARING)


class Quote(NamedTuple):
    """The cost of some work, known before it allocates."""

    seconds: float
    memory: float
