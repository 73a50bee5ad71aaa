"""A run of another portfolio within an engine's steps.

It has one thread and no time limit, so it takes the same steps however it is paused.
"""

from collections.abc import Iterator
from dataclasses import replace

from ..core.budget import Budget
from ..core.engine import Query
from ..simplify.problem import Problem
from .scheduler import Scheduler
from .subproblems import Subproblem

_SECONDS_PER_SLICE = 1e-4  # The scheduler's own work takes this long.


class NestedRun:
    def __init__(self, problem: Problem, query: Query, budget: Budget) -> None:
        """`budget` is that of a step. The run expires with the call, or if that step is cut short."""
        self.root = Subproblem(problem, query, replace(budget, threads=1))
        self._scheduler = Scheduler([self.root], self.root.budget, is_nested=True)
        self._slices, self._reported, self.has_ended = self._scheduler.run(), 0.0, False

    def advance(self, seconds: float) -> Iterator[float]:
        """Go on for about so many nominal seconds, and yield those of each slice."""
        for _ in self._slices:
            spent, self._reported = self._scheduler.spent - self._reported, self._scheduler.spent
            yield spent + _SECONDS_PER_SLICE
            if (seconds := seconds - spent - _SECONDS_PER_SLICE) <= 0:
                return
        self.has_ended = True
