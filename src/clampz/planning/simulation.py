"""A machine whose clock advances by nominal work, for testing and tuning the scheduler.

Each slice runs at once, and counts as ending when its threads would have done its nominal seconds. So a run
takes the same steps on every machine, with any number of threads.
"""

import heapq
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..core.costs import speedup
from ..core.jit import use_clock
from . import workers
from .workers import Slice, Workers

_LEAST_SECONDS = 1e-4  # Every slice takes so long, as the scheduler's own work does.


@dataclass
class Machine:
    slowness: float = 1.0  #: Its seconds for each nominal second.
    now: float = 0.0
    busy: float = 0.0  #: Seconds of work, summed over the threads.


class SimulatedWorkers(Workers):
    def __init__(self, machine: Machine) -> None:
        self._machine, self._count = machine, 0
        self._ending: list[tuple[float, int, Slice]] = []

    def __len__(self) -> int:
        return len(self._ending)

    def run(self, piece: Slice) -> Slice:
        self._machine.now = self._end_of(piece)
        return piece

    def start(self, piece: Slice) -> None:
        self._count += 1
        heapq.heappush(self._ending, (self._end_of(piece), self._count, piece))

    def collect(self, in_order: bool) -> Slice:
        end, _, piece = heapq.heappop(self._ending)
        self._machine.now = max(self._machine.now, end)
        return piece

    def _end_of(self, piece: Slice) -> float:
        began = self._machine.now
        piece.run()
        piece.real = self._machine.slowness * piece.nominal + _LEAST_SECONDS
        seconds, self._machine.now = (
            piece.real / speedup(piece.threads),
            began,
        )  # a nested run moves the clock
        self._machine.busy += seconds * piece.threads
        return began + seconds


@contextmanager
def simulated(slowness: float = 1.0) -> Iterator[Machine]:
    """Within it, every scheduler runs on the machine that it gives."""
    machine, real = Machine(slowness), workers.new_workers
    read, workers.new_workers = use_clock(lambda: machine.now), lambda: SimulatedWorkers(machine)
    try:
        yield machine
    finally:
        use_clock(read)
        workers.new_workers = real
