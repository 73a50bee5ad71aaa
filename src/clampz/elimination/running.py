"""A program's tables, and running kernels over its steps in slices, on one thread or several."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._arrays import Floats
from ..core.budget import Budget
from ..core.costs import SPARE_MEMORY
from .blocks import SPARE, Memory, Scratch, ScratchSizes, aligned
from .layout import Layout
from .program import Program
from .sharing import COPIED_SHARE, HALTED, MOST_COPIED, MOST_PARTS, PART, Crew, Portion

_SLICE_SECONDS = 0.01  # A slice takes about this long.
_ROUND = 1 << 24  # A step of more entries is done in rounds, so that it can be stopped.
_WORTH_SHARING = 2e-5  # Threads wait for each other after every step, which needs steps of so many seconds.
_SCRATCH_SHARE = 0.25  # The other threads' scratch may take so much of the tables' memory, and the spare.
_ROW = 16  # This keeps the counters and tallies of different threads in different cache lines.


class Runner:
    """`seconds` has each step's nominal cost."""

    def __init__(self, program: Program, layout: Layout, seconds: Floats) -> None:
        self._program, self._scratch = program, ScratchSizes.of(program)
        self._copies = layout.belief_room + SPARE
        self._rounds: dict[int, int] = {}
        largest = 0.0
        for own, piece in program.pieces():
            work = piece.work
            largest = max(largest, work.max())
            for step in np.flatnonzero(work > _ROUND).tolist():
                self._rounds[own.start + step] = math.ceil(work[step] / _ROUND)
        self._is_wide = largest >= 2 * PART
        copied = int(min(COPIED_SHARE * largest, MOST_COPIED)) if self._is_wide and layout.belief_room else 0
        self.memory = Memory(
            aligned(1, layout.room)[0],
            layout.places,
            aligned(1, self._copies + copied)[0, : self._copies + copied],
            layout.belief_places,
        )
        self.memory.beliefs[self._copies :] = 0.0
        self._before = np.zeros(len(seconds) + 1)
        np.cumsum(seconds, out=self._before[1:])
        self._tallies = np.empty((MOST_PARTS, _ROW))
        self._seats: list[tuple[Memory, Scratch]] = []

    def seconds(self, portion: Portion) -> float:
        return float(self._before[portion.end] - self._before[portion.first]) / portion.rounds

    def portions(self, first: int, end: int, threads: int, is_backward: bool = False) -> Iterator[Portion]:
        """The slices that cover these steps. With wide steps, each is as much longer as there are threads."""
        seconds, cuts = self._before[end] - self._before[first], {first, end}
        count = math.ceil(seconds / _SLICE_SECONDS / self._threads(Portion(first, end), threads))
        if count > 1:
            marks = np.linspace(self._before[first], self._before[end], count + 1)[1:-1]
            cuts.update(np.searchsorted(self._before, marks).tolist())
        cuts.update(step + after for step in self._rounds if first <= step < end for after in (0, 1))
        for begin, stop in list(itertools.pairwise(sorted(cuts)))[:: -1 if is_backward else 1]:
            rounds = self._rounds.get(begin, 1)
            yield from (Portion(begin, stop, each, rounds) for each in range(rounds))

    def _threads(self, portion: Portion, threads: int) -> int:
        is_worth = self._is_wide and self.seconds(portion) > _WORTH_SHARING * (portion.end - portion.first)
        room = SPARE_MEMORY + _SCRATCH_SHARE * self.memory.values.nbytes
        return min(threads, MOST_PARTS, 1 + int(room // self._scratch.bytes)) if is_worth else 1

    def run(
        self, kernel: Callable[..., None], portion: Portion, budget: Budget, *arguments: Any
    ) -> int | None:
        """Returns the step at which the kernel halted, if it did."""
        threads, true_places = self._threads(portion, budget.threads), self.memory.belief_places
        while len(self._seats) < threads:
            has_copies = len(self.memory.beliefs) > self._copies
            memory = self.memory._replace(belief_places=true_places.copy()) if has_copies else self.memory
            self._seats.append((memory, self._scratch.allocate(len(self._program.cardinalities))))
        counters = np.zeros((threads + 1, _ROW), np.int64)

        def work(seat: int) -> None:
            crew = Crew(counters, seat + 1, self._tallies, true_places, self._copies)
            kernel(self._program, *self._seats[seat], crew, portion, *arguments)

        budget.map(work, range(threads))
        return int(counters[0, HALTED]) - 1 if counters[0, HALTED] else None
