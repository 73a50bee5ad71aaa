"""Giving freed memory back to the system.

glibc keeps what a thread frees for that thread alone. So the arrays that one step has freed would stay
resident while another thread's step allocates, and the process would pass its memory limit.
"""

import ctypes
import sys
from functools import cache
from typing import Any


@cache
def _trim() -> Any:
    return getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def return_freed_pages() -> None:
    if trim := _trim():
        trim(0)
