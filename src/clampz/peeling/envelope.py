"""An upper pass as an envelope: a distribution that is easy to draw from and lies above the model.

Draw the variables last first, each from its bucket's conditional, and call that distribution q. The buckets'
outputs cancel along the way, which leaves

    w(x) = weight(x) / (q(x) exp(upper)) = the product over the splits of exp(C - T - out).

Each split took a maximum, so each of these factors is at most 1. So q covers every allowed assignment, w lies
in [0, 1], and its mean is Z / exp(upper). A draw that is kept with probability w is an exact sample.

The product only falls as a draw goes on, so most draws can be dropped early. Given a *floor* f in (0, 1],
each draw picks u uniformly from (0, 1) and is dropped once its product is below u f. One that survives
counts as max(w, f) and one that does not as 0, which still lies in [0, 1] and has the mean w given x.
A floor of 1 is rejection sampling.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._arrays import Singles, frozen
from ..core.budget import Budget
from ..core.slices import finish
from ..elimination.bounded.passes import Passes
from ..elimination.bounded.splits import UPPER
from ..elimination.drawing import SECONDS_PER_DRAW, Candidates, largest_batch
from ..elimination.program import Program
from ..models import Tables

_TABLES_SHARE = 0.6  # The tables take this share of the memory...
_DRAWS_SHARE = 0.3  # ...and the draws this.
_BYTES_PER_STATE = 12  # A batch takes this much, with the copies that dropping draws makes.
_ROUNDING = 1e-12  # Two runs of one pass may differ by this share.


class Envelope(NamedTuple):
    """What it takes to repeat an upper pass that has no weighted splits."""

    tables: Tables
    program: Program
    guide: Singles  #: Empty if it was fresh.
    sharing: float
    upper: float
    pass_seconds: float  #: The nominal cost of repeating it.

    @classmethod
    def of(cls, passes: Passes, upper: float) -> "Envelope":
        """The last forward pass, whose value is given."""
        guide = passes.guide.values[: 0 if passes.is_fresh else None].copy()
        return cls(passes.tables, passes.program, guide, passes.sharing, upper, passes.cost.seconds())

    def seconds_per_draw(self, depth: float) -> float:
        """The nominal cost, if a typical weight ends so many nats below the floor."""
        return self.program.step_count * SECONDS_PER_DRAW / max(1.0, depth)


class EnvelopeSampler:
    """Independent draws from an envelope. Use `of`."""

    def __init__(self, passes: Passes, budget: Budget) -> None:
        self._passes = passes
        room = _DRAWS_SHARE * budget.memory / budget.threads / _BYTES_PER_STATE
        #: The nominal cost of putting the tables back, which each call of `draw` pays.
        self.seconds_per_round = passes.cost.seconds() * (len(passes.segments) > 1)
        self.largest_batch = max(1, largest_batch(passes.program, int(room)))

    @classmethod
    def of(cls, envelope: Envelope, budget: Budget, keep_all: bool) -> "EnvelopeSampler | None":
        """None if the tables do not fit the budget, or another processor makes other tables of the guide.

        `keep_all` spends memory to save a forward pass in each call of `draw`.
        """
        tables, program, guide, sharing, upper, _ = envelope
        program = program._replace(cardinalities=frozen(tables.cardinalities))  # pickling makes it writable
        passes = Passes.within(tables, program, False, _TABLES_SHARE * budget.memory, keep_all)
        if passes is None:
            return None
        passes.guide.values[: len(guide)], passes.is_fresh = guide, not len(guide)
        value = finish(passes.forward(UPPER, sharing), budget)
        is_same = value is not None and math.isclose(value, upper, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
        return cls(passes, budget) if is_same else None

    def draw(
        self, seeds: Sequence[Sequence[int]], count: int, log_floor: float, budget: Budget
    ) -> list[Candidates] | None:
        """The survivors of a batch for each seed, on the budget's threads. None unless all of them end."""
        passes = self._passes
        batches = [Candidates(passes.program, count, log_floor, np.random.default_rng(s)) for s in seeds]
        for segment in reversed(passes.segments):
            if not any(len(batch.log_weights) for batch in batches):
                break
            finish(passes.restore(segment), budget)
            budget.map(lambda batch: finish(batch.descend(passes.memory, *segment), budget), batches)  # noqa: B023
            if budget.expired:
                return None
        return batches
