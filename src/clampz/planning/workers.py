"""Running slices of steps on threads, and timing them."""

import queue
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from ..core.budget import thread_pool
from ..core.costs import speedup
from ..core.engine import Parts
from ..core.finding import Finding
from ..core.jit import clock
from .accounts import Account
from .subproblems import Subproblem, enter

_POLL_SECONDS = 0.05  # The main thread wakes this often, so that it hears Ctrl-C on every system.


@dataclass(eq=False)
class Slice:
    """A part of a step, of about so many nominal seconds."""

    subproblem: Subproblem
    account: Account
    quantum: float
    threads: int
    findings: list[Finding] = field(default_factory=list)
    parts: Parts | None = None
    nominal: float = 0.0
    real: float = 0.0  #: The seconds that one thread would have taken.
    has_ended: bool = False  #: Whether the step has.

    def run(self) -> "Slice":
        """The engine sees its own findings at once, and the others' only between slices."""
        engine, job, began = self.account.engine, self.account.job, clock()
        assert job is not None
        for item in job.step:
            if isinstance(item, Finding):
                self.findings.append(item)
                enter(engine.ledger, engine, item)
            elif isinstance(item, Parts):
                self.parts = item
            else:
                self.nominal += item
                if self.nominal >= self.quantum or job.budget.expired:
                    break
        else:
            self.has_ended = True
            if not job.pace.nominal + self.nominal:  # a step that reports no work is taken at its word
                self.nominal = job.offer.seconds
        self.real = (clock() - began) * speedup(self.threads)
        return self


class Workers:
    """The slices that have been started and not yet collected."""

    def __init__(self) -> None:
        self._started: deque[Future[Slice]] = deque()
        self._ended: queue.SimpleQueue[object] = queue.SimpleQueue()

    def __len__(self) -> int:
        return len(self._started)

    def run(self, piece: Slice) -> Slice:
        """On the calling thread."""
        return piece.run()

    def start(self, piece: Slice) -> None:
        self._started.append(future := thread_pool().submit(piece.run))
        future.add_done_callback(self._ended.put)

    def collect(self, in_order: bool) -> Slice:
        """The first slice to end, or else the first that was started, which makes a run repeatable."""
        while True:
            for future in list(self._started)[: 1 if in_order else None]:
                if future.done():
                    self._started.remove(future)
                    return future.result()
            try:
                self._ended.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue


#: Tests and benchmarks put `simulation.SimulatedWorkers` here.
new_workers: Callable[[], Workers] = Workers
