"""The whole study: which models are measured, and the files that it leaves."""

import csv
import io
import itertools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, nullcontext
from pathlib import Path

from ..core.budget import Budget, catching_interrupts, whole
from ..core.executors import check_executor
from ..errors import InputError
from ..formats.atomic import check_writable, writing_bytes
from ..formats.source import naming
from ..models.families import PAPER_GRAPHS
from . import examples
from .figures import figures_of
from .measurements import ERRORS, SLACKS, many_clamps, one_clamp
from .settings import MAX_FIELDS, MAX_WEIGHTS, Case, StudyRow, cases, means
from .workers import Measurement, local_processes, measure

MOST_MODELS = 10_000  #: A study of more models for each setting is refused.


def run_study(
    *,
    models: int = 100,
    graphs: Sequence[str] = PAPER_GRAPHS,
    max_weights: Sequence[int] = MAX_WEIGHTS,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    callback: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, list[StudyRow]]:
    """Every table by name, from `models` random models a point. `callback` hears how many are done.

    The study of several clamps uses the largest of `graphs`, with T = 2 and W_max = 8. Without an
    `executor` the work runs in `threads` new processes, so a script needs a `__main__` guard.
    """
    budget = Budget.start(threads=threads, seed=seed)
    check_executor(executor)
    if whole("models", models, 1) > MOST_MODELS:
        raise InputError(f"models must be at most {MOST_MODELS:,}, not {models:,}")
    largest = "random-50" if "random-50" in graphs else graphs[0]
    once, several = (
        cases(graphs, MAX_FIELDS, max_weights, seed, models),
        cases([largest], [2.0], [8], seed, models),
    )
    tasks: list[tuple[Measurement, Case]] = [(many_clamps, case) for case in several]
    tasks = sorted(tasks + [(one_clamp, case) for case in once], key=lambda task: task[1].model)
    finished = itertools.count(1)
    with catching_interrupts():
        tables = {  # first, so that the workers find most kernels compiled
            "lamp": examples.every_clamp(examples.LAMP),
            "counter-example": examples.every_clamp(examples.COUNTER_EXAMPLE),
            "entropy-ratio": examples.entropy_ratios(),
            "constrained-optimum": examples.constrained_optima(),
        }
        with (
            local_processes(min(budget.threads, len(tasks)))
            if executor is None
            else nullcontext(executor) as pool
        ):
            outcomes = measure(tasks, budget, pool, lambda: callback(next(finished), len(tasks)))
    for name, measurement in (("errors", one_clamp), ("clamps", many_clamps)):
        pairs = zip(tasks, outcomes, strict=True)
        tables[name] = [row for task, rows in pairs if task[0] is measurement for row in rows]
    tables["errors-mean"] = means(tables["errors"], ["method"], ERRORS)
    tables["clamps-mean"] = means(tables["clamps"], ["method", "rule", "clamps"], ERRORS + SLACKS)
    return tables


def prepare_folder(folder: Path) -> None:
    """Fail now, rather than after the study."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: it is a file, and the results need a folder")
    with naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    check_writable(folder / "errors.csv")


def write_study(tables: Mapping[str, list[StudyRow]], folder: Path, *, figures: bool = True) -> list[str]:
    """Write a CSV file for each table, and the figures. No file is replaced until all are ready."""
    contents = {f"{name}.csv": _as_csv(rows) for name, rows in tables.items()}
    for name, figure in figures_of(tables) if figures else ():
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=100)
        contents[f"{name}.png"] = image.getvalue()
    for name in contents:
        check_writable(folder / name)
    with ExitStack() as drafts:
        for name, content in contents.items():
            stream = drafts.enter_context(writing_bytes(folder / name))
            stream.write(content)
            stream.flush()
    return sorted(contents)


def _as_csv(rows: list[StudyRow]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()
