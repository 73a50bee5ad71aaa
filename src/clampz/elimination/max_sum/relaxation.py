"""An upper bound on the best marginal score, from a program with splits along a constrained order.

A split that takes a maximum raises the log-weight of every assignment, and so every score. A power sum
w log sum exp(C / w) of any weight w > 0 is at least the maximum of C. By Hoelder's inequality it is at most
the sum of its mini-buckets' power sums, if their weights add up to w. So the value is a bound if each summed
variable has the weight 1 and each maximised one has any positive weight (Liu and Ihler, 2011). That weight
starts warm, where beliefs are smooth enough to steer the splits, and the last pass is cold.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._arrays import Flags
from ...core.budget import Budget
from ...core.slices import Work, finish
from ..bounded.passes import Passes
from ..bounded.scheme import Kind
from ..bounded.splits import UPPER
from ..bounded.tightening import tighten_upper, tighten_weighted
from .beam import COLD, Listing, bucket_variables, list_best

#: The weight of the maximised variables in each pass. Mini-buckets move by small steps, and so need more.
SCHEDULES = {
    Kind.WEIGHTED: np.geomspace(0.7, 0.05, 16).tolist(),
    Kind.MIXED: [0.5] * 4,
}


class MaxSumBound:
    def __init__(self, passes: Passes, kind: Kind, maximised: Flags) -> None:
        self.passes, self._kind, self._maximised = passes, kind, maximised
        self._is_cooled = maximised[bucket_variables(passes.program)]
        self.maximising_steps = int(self._is_cooled.sum())
        self.upper = math.inf  #: The least value of any pass.
        self._value = math.inf

    def tighten(self) -> Work[None]:
        """Its value is a bound after each pass, and it can list once this has ended."""
        weights, schedule = self.passes.guide.weights, SCHEDULES[self._kind]
        totals, waiting = np.where(self._maximised, schedule[0], 1.0), schedule[:0:-1]

        def cool(value: float) -> bool:
            self.upper = min(self.upper, value)
            if not waiting or value == -math.inf:
                return False
            totals[self._maximised] = waiting.pop()
            return True

        if self._kind is Kind.WEIGHTED and not self.passes.is_exact:
            yield from tighten_weighted(self.passes, cool, totals)
        elif not self.passes.is_exact:
            weights[self._is_cooled] *= schedule[0]
            yield from tighten_upper(self.passes, cool)
        weights[self._is_cooled] *= COLD
        self._value = yield from self.passes.forward(UPPER)
        self.upper = min(self.upper, self._value)

    def listing(self, width: int, floor: float, budget: Budget) -> Listing | None:
        """After `tighten`: the assignments that it rates highest."""
        passes = self.passes

        def segments() -> Iterator[tuple[int, int]]:
            for segment in reversed(passes.segments):
                finish(passes.restore(segment), budget)
                if budget.expired:
                    return
                yield segment

        return list_best(
            passes.program, passes.memory, self._value, segments(), self._maximised, width, floor, budget
        )
