"""The line that shows a long call at work, on a terminal or in a notebook.

The call only leaves its news in a `Line`. A thread of its own draws that a few times a second, so the line
also moves while a kernel runs or compiles. There is one line at a time, so an inner call shows nothing.
"""

import importlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, ParamSpec

from .._text import printable, progress_html
from ..errors import expect

_News = ParamSpec("_News")
#: It draws the seconds so far, the share that is done if that is known, and some text.
_Draw = Callable[[float, float | None, str], None]
_DELAY = 0.5  # A call that ends within so many seconds shows nothing.
_REFRESH = 0.2  # The line is drawn again after so many seconds.
_LOG_EVERY = 5.0  # A log gets a line at most this often.
_in_use = threading.Lock()


class Line:
    """Unless it is told a share, its bar follows the time limit of its budget."""

    def __init__(self, budget: Any, is_shown: bool) -> None:
        self._budget, self._is_shown = budget, is_shown
        self._news: tuple[float | None, str] = None, ""

    def update(self, share: float | None = None, detail: str = "") -> None:
        self._news = share, detail

    def count(self, done: int, total: int, things: str) -> None:
        self.update(done / max(total, 1), f"{done:,} of {total:,} {things}")

    def bounds(self, lower: float, upper: float, name: str = "log Z") -> None:
        self.update(None, f"{lower:.8g} <= {name} <= {upper:.8g}")

    def beside(
        self, callback: Callable[_News, object] | None, show: Callable[_News, object]
    ) -> Callable[_News, object] | None:
        """The user's callback, which also calls `show` if anyone can see the line."""

        def both(*news: _News.args, **named: _News.kwargs) -> None:
            show(*news, **named)
            if callback is not None:
                callback(*news, **named)

        return both if self._is_shown else callback

    def _follow(self, canvas: AbstractContextManager[_Draw], has_ended: threading.Event) -> None:
        began = time.monotonic()
        if _DELAY and has_ended.wait(_DELAY):
            return
        with suppress(OSError), canvas as draw:  # a closed stream must not cost the answer
            draw(time.monotonic() - began, *self._latest())
            while not has_ended.wait(_REFRESH):
                draw(time.monotonic() - began, *self._latest())

    def _latest(self) -> tuple[float | None, str]:
        (share, detail), budget = self._news, self._budget
        if share is None and budget is not None and budget.began < budget.deadline < float("inf"):
            share = budget.elapsed / (budget.deadline - budget.began)
        jit = sys.modules.get(f"{__package__}.jit")  # Reading a file need not load it.
        if getattr(jit, "is_compiling", bool)():
            detail = "compiling kernels, once" + f"; {detail}" * bool(detail)
        return None if share is None else min(share, 1.0), printable(detail)


@contextmanager
def showing(description: str, progress: bool | None = None, budget: Any = None) -> Iterator[Line]:
    """A line that vanishes when the block ends. `progress` is as in `solve`."""
    expect(progress is None or isinstance(progress, bool), "progress", "True, False or None", progress)
    if not _in_use.acquire(blocking=False):
        yield Line(budget, False)
        return
    try:
        if (canvas := _canvas(progress)) is None:
            yield Line(budget, False)
            return
        line, has_ended = Line(budget, True), threading.Event()
        drawer = threading.Thread(target=line._follow, args=(canvas(description), has_ended), daemon=True)
        drawer.start()
        try:
            yield line
        finally:
            has_ended.set()
            drawer.join()
    finally:
        _in_use.release()


def _canvas(progress: bool | None) -> Callable[[str], AbstractContextManager[_Draw]] | None:
    if progress is False or (progress is None and _is_a_worker()):
        return None
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return _in_a_notebook
    with suppress(AttributeError, ValueError):  # it may be missing or closed
        if sys.stderr.isatty():
            return _on_a_terminal
    return _in_a_log if progress else None


def _is_a_worker() -> bool:
    is_child = getattr(sys.modules.get("multiprocessing"), "parent_process", bool)()
    return bool(is_child) or threading.current_thread() is not threading.main_thread()


@contextmanager
def _on_a_terminal(description: str) -> Iterator[_Draw]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    with Progress(
        description,
        BarColumn(bar_width=16),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=bool(sys.stdout and sys.stdout.isatty()),
        auto_refresh=False,
    ) as progress:
        task = progress.add_task("", total=None)

        def draw(seconds: float, share: float | None, detail: str) -> None:
            total, text = None if share is None else 1, f"{seconds:.0f} s  {detail}"
            progress.update(task, description=text, completed=share, total=total, refresh=True)

        yield draw


@contextmanager
def _in_a_notebook(description: str) -> Iterator[_Draw]:
    """Plain HTML, which needs no widgets."""
    handle = importlib.import_module("IPython.display").DisplayHandle()
    show = handle.display

    def draw(seconds: float, share: float | None, detail: str) -> None:
        nonlocal show
        text = f"{description}  {seconds:.0f} s  {detail}"
        show({"text/html": progress_html(share, text), "text/plain": text}, raw=True)
        show = handle.update

    yield draw
    handle.update({"text/html": "", "text/plain": ""}, raw=True)


@contextmanager
def _in_a_log(description: str) -> Iterator[_Draw]:
    due = 0.0

    def draw(seconds: float, share: float | None, detail: str) -> None:
        nonlocal due
        if seconds >= due:
            due = seconds + _LOG_EVERY
            print(f"clampz: {description}  {seconds:.0f} s  {detail}".rstrip(), file=sys.stderr, flush=True)

    yield draw
