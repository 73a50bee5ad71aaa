"""The history of a solve, and the calls to the user's callback."""

import math
from collections.abc import Callable
from dataclasses import replace

from ..core.answer import Answer
from ..core.budget import Budget, interrupt
from ..result import Result

HistoryRow = tuple[float, float, float, float]


class Progress:
    """A listener that keeps improvements, ever more sparsely, so that they cost little time or room."""

    def __init__(
        self,
        budget: Budget,
        callback: Callable[[Result], object] | None,
        name: Callable[[Answer, list[HistoryRow]], Result],
    ) -> None:
        self.history: list[HistoryRow] = []
        self._budget, self._callback, self._name = budget, callback, name
        self._due, self._bounds = 0.0, (-math.inf, math.inf)

    def __call__(self, lower: float, upper: float, make_answer: Callable[[], Answer]) -> None:
        began = self._budget.elapsed
        if began < self._due or (
            lower <= self._bounds[0] and upper >= self._bounds[1] and began < self._due + 1
        ):
            return
        answer = replace(make_answer(), converged=False, stop_reason="time")
        self.call_back(self._name(answer, self.history))
        now = self._budget.elapsed
        self.history.append((now, answer.lower, answer.log_z, answer.upper))
        self._due, self._bounds = (
            now + max(10 * (now - began), min(now / 10, 0.25), now / 200),
            (lower, upper),
        )

    def call_back(self, result: Result) -> None:
        if self._callback is not None:
            try:
                self._callback(result)
            except KeyboardInterrupt:
                interrupt()
