"""What commands do with a result: check its files before the work, write them, print it, and exit."""

import itertools
import json
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from .._text import cell_text
from ..formats.atomic import check_writable, writing_text
from ..formats.delimited import write_rows
from ..formats.source import STANDARD_STREAM, suffixes
from .terminal import INTERRUPTED


def check_output(output: str | None, endings: Sequence[str], *inputs: str | None) -> None:
    """Fail before the work. No `endings` allows any name."""
    if output is None:
        return
    if endings and suffixes(output)[0] not in [ending.lower() for ending in endings]:
        raise click.UsageError(f"--output {output} must end in {' or '.join(endings)}")
    check_writable(output)
    if output != STANDARD_STREAM and os.path.realpath(output) in map(os.path.realpath, filter(None, inputs)):
        raise click.UsageError(f"--output {output} would replace an input")


def check_plot(plot: str | None) -> None:
    if plot is not None:
        from ..plots._canvas import check_figure_file

        check_figure_file(plot)
        check_writable(plot)


def write_text(output: str, text: str) -> None:
    with writing_text(output) as stream:
        stream.write(text)


def write_table(output: str, header: Iterable[object], rows: Iterable[Sequence[object]]) -> None:
    separator = "\t" if suffixes(output)[0] == ".tsv" else ","
    with writing_text(output) as stream:
        write_rows(stream, itertools.chain([list(map(cell_text, header))], rows), separator, "\n")


def blank_if_missing(numbers: Iterable[float]) -> list[object]:
    return ["" if math.isnan(number) else number for number in numbers]


def json_text(result: Any) -> str:
    """A ranking is a list of its items."""
    if isinstance(result, list):
        return json.dumps([{"rank": each.rank, **each.to_dict()} for each in result], allow_nan=False)
    return json.dumps(result.to_dict(), allow_nan=False)


@contextmanager
def saving(result: Any, as_json: bool, output: str | None) -> Iterator[str | None]:
    """Write any JSON file, or else yield the name of the other file to write; and then print the result.

    A full disk must not cost the answer, nor a closed pipe the files.
    """
    try:
        if output is not None and suffixes(output)[0] == ".json":
            write_text(output, json_text(result) + "\n")
            output = None
        yield output
    finally:
        click.echo(json_text(result) if as_json else str(result))


def exit_status(result: Any) -> int:
    return INTERRUPTED if result.stop_reason == "interrupted" else 0
