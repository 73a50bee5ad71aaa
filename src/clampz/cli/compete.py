"""`clampz compete`: the calling conventions of the UAI competitions of 2014 and 2022."""

import math
import os
import time
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from ..formats.atomic import check_writable
from .options import Amount, ModelSource

_TASKS = ("PR", "MAR", "MPE", "MAP", "MMAP")
#: A run takes this many seconds if no limit is given, by flag or environment.
_DEFAULT_SECONDS = 20.0
#: Tables get this share of what a limit on the process leaves, and the model and its copies get the rest.
_TABLE_SHARE = 0.6
#: Python and the libraries take this many bytes before any model is read.
_PROGRAM_BYTES = 400e6


@click.command()
@click.argument("arguments", nargs=-1, metavar="[MODEL EVIDENCE QUERY TASK]")
@click.option("--time", "seconds", type=Amount(), metavar="SECONDS", help="End within this time, all told.")
@click.option("--memory", metavar="SIZE", help="Memory for tables; by default 2GB.")
@click.option(
    "--threads", type=click.IntRange(1), default=1, metavar="N", help="By default 1, as the rules say."
)
@click.option("--output", metavar="FILE", help="By default MODEL's name and .TASK, in the working folder.")
def compete(
    arguments: tuple[str, ...], seconds: float | None, memory: str | None, threads: int, output: str | None
) -> None:
    """Run as a solver in the UAI inference competition. TASK is PR, MAR, MPE, MAP or MMAP.

    The result file is written at once and replaced whole as the answer improves. The time is
    --time, or else TIMESEC or INF_TIME from the environment, or else 20 s; memory follows MEMKB or
    INF_MEMORY. With no arguments, MODEL, EVID, QUERY and RESULT come from the environment, and
    the task is the suffix of RESULT.

    \b
    Examples:
      clampz compete grid.uai grid.uai.evid grid.uai.query MAR
      MODEL=grid.uai EVID=grid.uai.evid RESULT=grid.PR TIMESEC=60 clampz compete
    """
    began = time.monotonic()
    source, query, task, default_output = _call(arguments)
    output = output or default_output
    check_writable(output)
    if seconds is None:
        seconds = _from_environment({"TIMESEC": 1, "INF_TIME": 1 / threads}, _DEFAULT_SECONDS)
    from ..core.budget import parse_memory
    from ..formats.query import read_query
    from .competing import keep_improving

    limits: dict[str, Any] = {"memory": parse_memory(memory or _table_memory()), "threads": threads}
    margin = min(1.0, 0.3 + 0.05 * seconds)  # Python needs some time to start and stop
    model = source.read()
    if task == "MMAP":
        limits["over"] = read_query(query, model)
    keep_improving(model, task, output, began + seconds - margin, limits)


def _call(arguments: tuple[str, ...]) -> tuple[ModelSource, str, str, str]:
    """The model, the query file, the task and the result file. Only MMAP reads the query."""
    if len(arguments) == 4:
        model, evidence, query, task = arguments
        output = f"{Path(model).name}.{task.upper()}"
    elif len(arguments) <= 1 and os.environ.get("MODEL") and os.environ.get("RESULT"):
        model, evidence, output = os.environ["MODEL"], os.environ.get("EVID", ""), os.environ["RESULT"]
        query = os.environ.get("QUERY", "")
        task = arguments[0] if arguments else output.rpartition(".")[2]
    else:
        raise click.UsageError("give MODEL EVIDENCE QUERY TASK, or set MODEL and RESULT in the environment")
    if task.upper() not in _TASKS:
        raise click.UsageError(f"the task must be one of {', '.join(_TASKS)}, not {task!r}")
    if task.upper() == "MMAP" and not query:
        raise click.UsageError("the task MMAP needs a QUERY file")
    return ModelSource(model, evidence or None), query, task.upper(), output


def _from_environment(units: dict[str, float], default: float) -> float:
    for name, unit in units.items():
        if text := os.environ.get(name):
            try:
                return unit * Amount().convert(text, None, None)
            except click.BadParameter:
                raise InputError(f"{name} must be a number of at least 0, not {text!r}") from None
    return default


def _table_memory() -> int | str:
    limit = _from_environment({"MEMKB": 1024, "INF_MEMORY": 1e9}, math.inf)
    return "2GB" if limit == math.inf else int(max(_TABLE_SHARE * (limit - _PROGRAM_BYTES), 1e6))
