"""Long computations as generators, which stop wherever their caller stops resuming them.

Each yields the nominal seconds of the slice that it has just done. These follow from sizes, never
from the clock, so a run that is scheduled by them gives the same answer every time.
"""

from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from .budget import Budget

_Outcome = TypeVar("_Outcome")
Work = Generator[float, None, _Outcome]
SLICE = 0.01  #: A slice should take about so many nominal seconds.


def finish(work: Work[_Outcome], budget: Budget, is_eager: bool = False) -> _Outcome | None:
    """The outcome, or None if the budget ends first. Eager work gets one slice even with no time left."""
    while is_eager or not budget.expired:
        is_eager = False
        try:
            next(work)
        except StopIteration as stop:
            outcome: _Outcome = stop.value
            return outcome
    return None


def side_by_side(works: Sequence[Work[_Outcome]], budget: Budget) -> Work[list[_Outcome]]:
    """The outcomes in the order given. In each slice, as many works take their turn as there are threads."""
    outcomes: dict[int, _Outcome] = {}

    def advance(index: int) -> float:
        try:
            return next(works[index])
        except StopIteration as stop:
            outcomes[index] = stop.value
            return 0.0

    waiting = list(range(len(works)))
    while waiting:
        turn, waiting = waiting[: (count := budget.usable_threads)], waiting[count:]
        yield sum(budget.map(advance, turn))
        waiting += [index for index in turn if index not in outcomes]
    return [outcomes[index] for index in range(len(works))]


def repeated(start: Callable[[], Work[None]], seconds: float) -> Work[None]:
    """The whole of some work again and again, for at least so many seconds."""
    while seconds > 0:
        for spent in start():
            seconds -= spent
            yield spent


def with_seconds(work: Work[_Outcome]) -> Work[tuple[_Outcome, float]]:
    """The same work, which also returns the seconds that it has yielded."""
    total = 0.0
    while True:
        try:
            total += (seconds := next(work))
        except StopIteration as stop:
            return stop.value, total
        yield seconds
