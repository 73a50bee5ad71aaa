"""Writing results: JSON, CSV, and the UAI competition's PR, MAR, MPE and MMAP files."""

import json
import math
from collections.abc import Iterable, Sequence

from .._text import cell_text
from ..errors import InputError
from ..result import Result
from .atomic import writing_text
from .delimited import write_rows
from .source import FilePath, naming, suffixes

_NEEDS_MARGINALS = {".json": False, ".csv": True, ".pr": False, ".mar": True}


def check_result_file(path: FilePath, *, marginals: bool) -> None:
    """Refuse a file that a result with or without marginals cannot fill."""
    suffix = suffixes(path)[0]
    with naming(path):
        if suffix not in _NEEDS_MARGINALS:
            raise InputError("the name of a result file must end in .json, .csv, .PR or .MAR")
        if _NEEDS_MARGINALS[suffix] and not marginals:
            raise InputError("this file holds marginals, and there are none; write .json or .PR")


def write(result: Result, path: FilePath) -> None:
    """Where Z = 0 there are no marginals, so a CSV or MAR file lists no variables."""
    check_result_file(path, marginals=result.impossible or result.per_state("marginals") is not None)
    suffix = suffixes(path)[0]
    with writing_text(path) as stream:
        if suffix == ".json":
            stream.write(to_json(result) + "\n")
        elif suffix == ".csv":
            write_rows(stream, _csv_rows(result), ",", "\r\n")
        else:
            stream.write(to_pr(result) if suffix == ".pr" else to_mar(result))


def to_json(result: Result) -> str:
    return json.dumps(result.to_dict(), allow_nan=False)


def _csv_rows(result: Result) -> Iterable[Sequence[object]]:
    if result.impossible:
        yield ("label", "state", "probability")
        return
    columns = result._columns()
    for names in ("label", "state"):
        columns[names] = list(map(cell_text, columns[names]))
    yield list(columns)
    yield from zip(*columns.values(), strict=True)


def to_pr(result: Result) -> str:
    """The one place where a log is to base 10."""
    return f"PR\n{result.log_z / math.log(10)!r}\n"


def to_mar(result: Result) -> str:
    flat = result.per_state("marginals")
    rows = [] if flat is None else flat.rows()
    entries = "".join(f" {len(row)} " + " ".join(f"{value:.12g}" for value in row) for row in rows)
    return f"MAR\n{len(rows)}{entries}\n"


def to_assignment(task: str, states: Sequence[int]) -> str:
    return f"{task}\n{' '.join(map(str, [len(states), *states]))}\n"


def to_mmap(variables: Sequence[int], states: Sequence[int]) -> str:
    pairs = "".join(f" {variable} {state}" for variable, state in zip(variables, states, strict=True))
    return f"MMAP\n{len(variables)}{pairs}\n"
