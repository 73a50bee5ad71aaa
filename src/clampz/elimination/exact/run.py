"""Running an exact plan: forwards for log Z, then backwards for every marginal."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from ..._arrays import Floats
from ...core.answer import Answer
from ...core.budget import Budget
from ...core.jit import substitute
from ...core.slices import Work
from ...models import Tables
from .. import in_numpy
from ..buckets import run_backward, run_forward
from ..layout import Layout
from ..running import Runner
from ..sharing import Portion
from .plan import SECONDS_PER_ENTRY, ExactPlan

_SECONDS_PER_STEP = 4e-7  # A step takes this long, apart from its entries.
_BACKWARD = 1.3  # This is the cost of a backward pass, in forward passes.
_QUICK = 1 << 18  # A plan of fewer operations is not worth stopping.


class ExactRun:
    """The tables of one plan. Its passes run on the budget's threads, and yield the seconds of one."""

    def __init__(self, plan: ExactPlan, layout: Layout, budget: Budget) -> None:
        self.program, self.layout, self._tables, self.budget = plan.program, layout, plan.tables, budget
        self._runner = Runner(self.program, layout, _SECONDS_PER_STEP + SECONDS_PER_ENTRY * self.program.work)
        self.memory = self._runner.memory
        self.memory.values[: len(plan.tables.values)] = plan.tables.values
        #: Those of the power sums. A backward pass needs them all to be 1.
        self.weights = np.ones(self.program.step_count)
        self._roots, self._is_quick = self.program.roots, plan.operations < _QUICK

    @property
    def log_z(self) -> float:
        return self._tables.offset + float(self.memory.values[self.memory.places[self._roots]].sum())

    def completes(self, work: Work[None]) -> bool:
        """Run one of the passes to its end. False if the budget ends first."""
        while self._is_quick or not self.budget.expired:
            if next(work, None) is None:
                return True
        return False

    def forward(self, first: int = 0, end: int | None = None) -> Work[None]:
        for portion in self._runner.portions(first, end or self.program.step_count, self.budget.threads):
            if not self._in_numpy(run_forward, in_numpy.forward, portion):
                self._runner.run(run_forward, portion, self.budget, self.weights)
            yield self._runner.seconds(portion)

    def _segments(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise(self.layout.segment_starts.tolist()))[::-1]

    def segments_backwards(self) -> Iterator[tuple[int, int]]:
        """After a whole forward pass: each segment, last first, with its tables in place again."""
        for first, end in self._segments():
            if end < self.program.step_count and not self.completes(self.forward(first, end)):
                return
            yield first, end

    def backward(self) -> Work[None]:
        """After a whole forward pass."""
        self.memory.beliefs[self.memory.belief_places[self._roots]] = 1.0
        for first, end in self._segments():
            if end < self.program.step_count:
                yield from self.forward(first, end)
            for portion in self._runner.portions(first, end, self.budget.threads, is_backward=True):
                if not self._in_numpy(run_backward, in_numpy.backward, portion):
                    self._runner.run(run_backward, portion, self.budget)
                yield _BACKWARD * self._runner.seconds(portion)

    def _in_numpy(self, kernel: object, steps: Callable[..., None], portion: Portion) -> bool:
        """Whether these steps have been done without the kernel, which would take longer to get ready."""
        arguments = self.program, self.memory, self.weights, portion.first, portion.end
        return substitute(kernel, steps, in_numpy.seconds, *arguments)


def eliminate(plan: ExactPlan, budget: Budget, marginals: bool) -> Iterator[float | Answer]:
    """Nominal seconds, slice by slice; log Z as soon as it is known; and last the marginals, if any.

    It uses the budget's memory and threads, and never looks at its time.
    """
    run = ExactRun(plan, plan.layout(marginals, budget.memory), budget)
    yield from run.forward()
    yield Answer.exactly(log_z := run.log_z, method="exact")
    if marginals and log_z > -np.inf:
        yield from run.backward()
        unary, tables = read_beliefs(plan.tables, run.memory.beliefs)
        yield Answer.exactly(log_z, method="exact", marginals=unary, factor_marginals=tables)


def run_exact(plan: ExactPlan, budget: Budget, marginals: bool) -> Answer | None:
    return last_answer(eliminate(plan, budget, marginals), budget, plan.operations >= _QUICK)


def last_answer(steps: Iterator[float | Answer], budget: Budget, may_stop: bool) -> Answer | None:
    """The exact answer, or None if the budget ends before log Z is known.

    If it ends later, the answer has no marginals.
    """
    answer = None
    if may_stop and budget.expired:
        return None
    for outcome in steps:
        if isinstance(outcome, Answer):
            answer = outcome
        elif may_stop and budget.expired:
            if answer is None:
                return None
            log_z = answer.log_z
            return Answer(
                log_z=log_z, lower=log_z, upper=log_z, method="exact", stop_reason=budget.stop_reason
            )
    return answer


def read_beliefs(tables: Tables, beliefs: Floats) -> tuple[Floats, Floats]:
    """Marginals and factor marginals of a simple model, whose factors' beliefs lie first."""
    entries, sizes = beliefs[: len(tables.values)], np.diff(tables.starts)
    totals = np.repeat(np.add.reduceat(entries, tables.starts[:-1]), sizes)
    normalised = np.divide(entries, totals, out=np.repeat(1 / sizes, sizes), where=totals > 0)
    return normalised[: tables.starts[len(tables.cardinalities)]].copy(), normalised
