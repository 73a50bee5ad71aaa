"""Running tasks on a `concurrent.futures` executor, and getting one for a Dask cluster.

Nothing that happens to the executor can break a bound. An outcome either arrives whole or is skipped,
and the caller keeps what it had for that task.
"""

import math
import pickle
import queue
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from ..errors import InputError
from .budget import Budget
from .jit import clock

_Task = TypeVar("_Task")
_Outcome = TypeVar("_Outcome")
_IN_FLIGHT = 1024  # At most so many tasks are with the executor at a time.
_POLL_SECONDS = 0.05  # A wait for a task looks at the budget this often.
_CONNECT_SECONDS = 5  # A cluster that does not answer in this time is given up.
_WORKING_SHARE = 0.9  # A task works for this share of the time left, and the rest is for the way back.
_CANNOT_TRAVEL = (pickle.PickleError, TypeError, AttributeError, ImportError)


class Shared(NamedTuple):
    """What tasks get in place of a value that an executor already holds."""

    handle: Any


@contextmanager
def connect(address: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a cluster needs Dask: pip install 'clampz[cluster]'") from None
    dask: Any = Client  # it has no type annotations
    try:
        client = dask(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"cannot reach the scheduler at {address}: {cause}") from None
    try:
        yield client.get_executor(pure=False)
    finally:
        with suppress(OSError):  # a lost scheduler must not cost the answer
            client.close(timeout=_CONNECT_SECONDS)


def check_executor(executor: object) -> None:
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InputError(f"executor must be a concurrent.futures executor, not {type(executor).__name__}")


def worker_count(executor: Executor) -> int:
    """`concurrent.futures` has no public way to ask, so this reads what the usual executors keep."""
    if (client := getattr(executor, "_client", None)) is None:
        return int(getattr(executor, "_max_workers", 2))
    try:
        return max(1, sum(client.nthreads().values()))
    except Exception:  # a lost scheduler fails in many ways, and the tasks will be lost with it
        return 1


def share(executor: Executor, value: Any) -> Shared:
    """Send a value to a Dask cluster once, for any number of calls of `map_tasks`.

    It goes as a task, not by scattering, so that the scheduler can supply it again when workers die.
    Other executors get the value with each task: threads by reference, and processes by pickling.
    """
    if isinstance(value, Shared):
        return value
    client = getattr(executor, "_client", None)
    if client is None or not type(executor).__module__.startswith("distributed."):
        return Shared(value)
    import cloudpickle  # type: ignore[import-untyped]

    with warnings.catch_warnings(), suppress(Exception):  # the tasks will meet the same fault, and say so
        warnings.filterwarnings("ignore", "Sending large graph")
        return Shared(client.submit(pickle.loads, cloudpickle.dumps(value), pure=False))
    return Shared(value)


def map_tasks(
    executor: Executor,
    function: Callable[[Any, _Task, Budget], _Outcome],
    shared: Any,
    tasks: Iterable[_Task],
    budget: Budget,
) -> Iterator[tuple[int, _Outcome]]:
    """Yield (index, `function(shared, task, worker's budget)`) as tasks finish, until the budget ends.

    A task that the executor loses is skipped. An error that `function` raises is raised here. The
    worker's budget has one thread, and a little less than the time that was left when the task was sent.
    """
    handle, waiting = share(executor, shared).handle, enumerate(tasks)
    pending: dict[Future[Any], int] = {}
    finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    try:
        while not budget.expired:
            if len(pending) < _IN_FLIGHT and finished.empty() and (item := next(waiting, None)):
                own = budget.unleased()
                sent = _Sent(function, item[1], own, _WORKING_SHARE * own.remaining)
                try:
                    future = executor.submit(_work, handle, sent)
                except Exception as error:
                    _unless_lost(error)
                    waiting = enumerate(())
                    continue
                pending[future] = item[0]
                future.add_done_callback(finished.put)
                continue
            if not pending:
                return
            try:
                future = finished.get(timeout=min(_POLL_SECONDS, budget.remaining))
            except queue.Empty:
                continue
            index = pending.pop(future)
            if future.cancelled():
                continue
            if (fault := future.exception()) is not None:
                _unless_lost(fault)
                continue
            outcome, raised = future.result()
            if raised is not None:
                raise raised
            yield index, outcome
    finally:
        for future in pending:
            future.cancel()


def _unless_lost(fault: BaseException) -> None:
    """Executors have many ways to say that a task was lost, and few to say that it cannot be sent."""
    if isinstance(fault, _CANNOT_TRAVEL):
        cause = str(fault).partition("\n")[0]
        raise InputError(f"the work cannot be sent to the executor: {cause}") from fault


class _Sent:
    """A task on its way. Dask would search a tuple for tasks of its own."""

    def __init__(self, function: Callable[..., Any], task: Any, budget: Budget, seconds: float) -> None:
        self.function, self.task, self.budget, self.seconds = function, task, budget, seconds


def _work(shared: Any, sent: _Sent) -> tuple[Any, Exception | None]:
    """Errors go back as values, to tell them from the executor's own."""
    budget = replace(sent.budget, began=clock(), deadline=math.inf, threads=1).within(sent.seconds)
    try:
        return sent.function(shared, sent.task, budget), None
    except Exception as error:
        return None, error
