"""`clampz solve --cases`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import clampz

from ..formats.source import STANDARD_STREAM
from .options import ModelSource
from .output import blank_if_missing, check_output, exit_status, write_table
from .targets import is_given, labels_in
from .terminal import announce_compiling

if TYPE_CHECKING:
    from ..queries.compiled.cases import Cases

_ROWS_AT_ONCE = 256  # So many are turned into text at a time, which bounds the memory.


def solve_cases(
    source: ModelSource,
    path: str,
    targets: tuple[str, ...] | None,
    missing: tuple[str, ...],
    output: str | None,
    others: dict[str, Any],
    limits: dict[str, Any],
) -> int:
    """`others` says which of the options that need a single case were given."""
    if clashes := [name for name, value in others.items() if value]:
        raise click.UsageError(f"--cases cannot be used with {clashes[0]}")
    if path == source.path == STANDARD_STREAM:
        raise click.UsageError("the model and the cases cannot both come from standard input")
    output = output or STANDARD_STREAM
    check_output(output, (".csv", ".tsv") * (output != STANDARD_STREAM), source.path, source.evidence, path)
    model = source.read()
    given = {name: value for name, value in limits.items() if is_given(name)}
    announce_compiling()
    cases = clampz.compile(model, **given).cases(
        path,
        targets=None if targets is None else labels_in(model, targets),
        missing=[code for codes in missing for code in codes.split(",") if code] or None,
        encoding=source.encoding,
        **given,
    )
    write_table(output, ["row", *cases._header()], _rows(cases))
    return exit_status(cases)


def _rows(cases: "Cases") -> Iterator[list[object]]:
    """Rows count from 1, and what was not computed is blank."""
    for first in range(0, len(cases), _ROWS_AT_ONCE):
        for at, numbers in enumerate(cases._numbers(slice(first, first + _ROWS_AT_ONCE)).tolist(), first + 1):
            yield [at, *blank_if_missing(numbers)]
