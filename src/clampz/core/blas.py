"""Keeping BLAS to one thread while steps run side by side, since its threads would spin against ours."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_limits: list[Any] = []
_users: set[object] = set()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting belongs to the whole process, so it is restored only when the last user leaves.

    It reaches only the libraries that are loaded, so enter it again after importing SciPy's.
    """
    with _lock:
        _users.add(user := object())
        _limits.append(threadpool_limits(1))
    try:
        yield
    finally:
        with _lock:
            _users.remove(user)
            while _limits and not _users:
                _limits.pop().restore_original_limits()
