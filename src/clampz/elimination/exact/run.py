"""Running an exact plan: forwards for log Z, then backwards for every marginal."""

import itertools
import threading
from collections.abc import Iterator

import numpy as np

from ..._arrays import Floats, Integers
from ...core.answer import Answer
from ...core.budget import Budget
from ...models import Tables
from ..blocks import BLOCK, Memory, Scratch
from ..buckets import Portion, run_backward, run_forward
from ..layout import Layout
from .plan import ExactPlan

SLICE = 20_000_000  #: Entries between looks at the clock.
STEP_OVERHEAD = 500  #: The cost of starting a step, in entries.
_WORTH_SHARING = 1 << 18
_JUDGED_AFTER, _HOPELESS = 0.25, 1.5  # times the time left: spent so far, and still needed at that rate


class ExactRun:
    """The tables of one plan. A pass returns False if the budget ended first."""

    def __init__(self, plan: ExactPlan, layout: Layout, budget: Budget) -> None:
        self.program, self.layout, self._tables, self._budget = plan.program, layout, plan.tables, budget
        self.memory = Memory(
            np.empty(layout.room), layout.places, np.empty(layout.belief_room), layout.belief_places
        )
        self.memory.values[: len(plan.tables.values)] = plan.tables.values
        self.may_give_up = False  #: Whether a forward pass may end early once it sees that it will be late.
        self.weights = np.ones(self.program.step_count)
        self._work, self._roots = self.program.work, self.program.roots
        self._is_small = plan.operations < _WORTH_SHARING  # too quick to be worth stopping
        self._scratches: dict[int, Scratch] = {}

    @property
    def log_z(self) -> float:
        return self._tables.offset + float(self.memory.values[self.memory.places[self._roots]].sum())

    def forward(self, first: int, end: int) -> bool:
        began, is_whole = self._budget.elapsed, end - first == self.program.step_count
        for begin, stop in self._slices(first, end):
            if is_whole and begin and self._will_be_late(self._budget.elapsed - began, begin):
                return False
            portions = [Portion(begin, stop)]
            if self._work[begin] >= _WORTH_SHARING:
                portions = [
                    Portion(begin, stop, *blocks)
                    for blocks in self._block_ranges(begin, self._budget.threads)
                ]
            if not all(self._budget.map(self._forward, portions)):
                return False
        return True

    def _will_be_late(self, seconds: float, done: int) -> bool:
        """Whether the rate so far is hopeless, in which case the time left is better spent on bounds."""
        left = self._budget.remaining
        if not self.may_give_up or seconds < _JUDGED_AFTER * left:
            return False
        work = self._work + STEP_OVERHEAD
        return bool(seconds * work[done:].sum() > _HOPELESS * left * work[:done].sum())

    def segments_backwards(self) -> Iterator[tuple[int, int]]:
        """After a whole forward pass: each segment, last first, with its tables in place again."""
        for first, end in reversed(list(itertools.pairwise(self.layout.segment_starts.tolist()))):
            if end < self.program.step_count and not self.forward(first, end):
                return
            yield first, end

    def backward(self) -> bool:
        program, memory, reached = self.program, self.memory, self.program.step_count
        memory.beliefs[memory.belief_places[self._roots]] = 1.0
        for reached, end in self.segments_backwards():
            for begin, stop in reversed(self._slices(reached, end)):
                shares = [[Portion(begin, stop)]]
                if self._work[begin] >= _WORTH_SHARING:
                    shares = self._by_state(begin)
                    inputs = program.inputs[program.input_starts[begin] : program.input_starts[stop]]
                    self._clear(inputs)
                if not all(self._budget.map(lambda portions: all(map(self._backward, portions)), shares)):
                    return False
        return reached == 0

    def _clear(self, tables: Integers) -> None:
        for place, size in zip(self.memory.belief_places[tables], self.program.sizes[tables], strict=True):
            self.memory.beliefs[place : place + int(size)] = 0.0

    def _by_state(self, step: int) -> list[list[Portion]]:
        """Every input has the step's variable, so threads on different states never write together."""
        states = int(self.program.cardinalities[self.program.variables[step]])
        threads = min(states, self._budget.threads)
        cuts = [states * thread // threads for thread in range(threads + 1)]
        return [
            [Portion(step, step + 1, *blocks, *share) for blocks in self._block_ranges(step, 1)]
            for share in itertools.pairwise(cuts)
        ]

    def _block_ranges(self, step: int, least: int) -> list[tuple[int, int]]:
        program, output, length = self.program, self.program.outputs[step], 1
        for variable in program.scopes[program.scope_starts[output] : program.scope_starts[output + 1]][::-1]:
            if length * program.cardinalities[variable] > BLOCK:
                break
            length *= int(program.cardinalities[variable])
        blocks = int(program.sizes[output]) // length
        count = min(blocks, least * -int(-self._work[step] // (least * SLICE)))
        return list(itertools.pairwise(blocks * part // count for part in range(count + 1)))

    def _slices(self, first: int, end: int) -> list[tuple[int, int]]:
        """Runs of small steps, and each large step alone."""
        if self._is_small:
            return [(first, end)]
        work = self._work[first:end]
        large = work >= _WORTH_SHARING
        cuts = np.diff(np.cumsum(work + STEP_OVERHEAD) // SLICE).astype(bool) | large[1:] | large[:-1]
        return list(itertools.pairwise([first, *(first + 1 + np.flatnonzero(cuts)).tolist(), end]))

    def _scratch(self) -> Scratch | None:
        """This thread's scratch, or None when it is time to stop."""
        if not self._is_small and self._budget.expired:
            return None
        thread = threading.get_ident()
        if thread not in self._scratches:
            self._scratches[thread] = Scratch.sized_for(self.program)
        return self._scratches[thread]

    def _forward(self, portion: Portion) -> bool:
        if (scratch := self._scratch()) is not None:
            run_forward(self.program, self.memory, scratch, self.weights, portion)
        return scratch is not None

    def _backward(self, portion: Portion) -> bool:
        if (scratch := self._scratch()) is not None:
            run_backward(
                self.program, self.memory, scratch, self.weights, np.empty_like(self.weights), portion
            )
        return scratch is not None


def run_exact(plan: ExactPlan, budget: Budget, marginals: bool, may_give_up: bool = False) -> Answer | None:
    """The exact answer, or None if the budget ends before log Z is known.

    If it ends later, the answer has no marginals.
    """
    run = ExactRun(plan, plan.layout(marginals, budget.memory), budget)
    run.may_give_up = may_give_up
    if not run.forward(0, plan.program.step_count):
        return None
    log_z = run.log_z
    if not marginals or log_z == -np.inf:
        return Answer.exactly(log_z, method="exact")
    if not run.backward():
        return Answer(
            log_z=log_z,
            lower=log_z,
            upper=log_z,
            method="exact",
            stop_reason=budget.stop_reason,
        )
    unary, tables = read_beliefs(plan.tables, run.memory.beliefs)
    return Answer.exactly(log_z, method="exact", marginals=unary, factor_marginals=tables)


def read_beliefs(tables: Tables, beliefs: Floats) -> tuple[Floats, Floats]:
    """Marginals and factor marginals of a simple model, whose factors' beliefs lie first."""
    entries, sizes = beliefs[: len(tables.values)], np.diff(tables.starts)
    totals = np.repeat(np.add.reduceat(entries, tables.starts[:-1]), sizes)
    normalised = np.divide(entries, totals, out=np.repeat(1 / sizes, sizes), where=totals > 0)
    return normalised[: tables.starts[len(tables.cardinalities)]].copy(), normalised


def eliminate(plan: ExactPlan, budget: Budget, marginals: bool) -> Iterator[float | Answer]:
    """The same as a step."""
    if (answer := run_exact(plan, budget, marginals)) is not None:
        yield answer
