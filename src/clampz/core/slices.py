"""Long computations as generators, which stop wherever their caller stops resuming them.

Each yields the nominal seconds of the slice that it has just done. These follow from sizes, never
from the clock, so a run that is scheduled by them gives the same answer every time.
"""

from collections.abc import Generator
from typing import TypeVar

from .budget import Budget

_Outcome = TypeVar("_Outcome")
Work = Generator[float, None, _Outcome]


def finish(work: Work[_Outcome], budget: Budget) -> _Outcome | None:
    """The outcome, or None if the budget ends first."""
    while not budget.expired:
        try:
            next(work)
        except StopIteration as stop:
            outcome: _Outcome = stop.value
            return outcome
    return None
