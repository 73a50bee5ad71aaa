"""`clampz solve --target` and `--joint`."""

from typing import TYPE_CHECKING, Any

import click

import clampz

from .._text import cell_text
from ..formats.source import suffixes
from .output import exit_status, saving, write_table
from .terminal import announce_compiling, progress_bar

if TYPE_CHECKING:
    from ..models import Model


def check_targets(targets: tuple[str, ...], joint: bool, output: str | None, others: dict[str, Any]) -> None:
    """`others` says which of the options that need the whole model were given."""
    if joint and not targets:
        raise click.UsageError("--joint needs a --target for each of its variables")
    if targets and (clashes := [name for name, value in others.items() if value]):
        raise click.UsageError(f"{'--joint' if joint else '--target'} cannot be used with {clashes[0]}")
    if targets and output is not None and suffixes(output)[0] == ".mar":
        raise click.UsageError("a .MAR file lists every variable; with --target, write .json or .csv")


def solve_targets(
    model: "Model",
    targets: tuple[str, ...],
    joint: bool,
    marginal_bounds: bool,
    as_json: bool,
    output: str | None,
    limits: dict[str, Any],
) -> int:
    from ..formats.results import write

    labels = labels_in(model, targets)
    limits = dict(limits)
    risk = limits.pop("risk")
    if not is_given("gap"):
        del limits["gap"]  # a gap that is asked for also limits what may be dropped
    announce_compiling()
    with progress_bar("solving"):
        network = clampz.compile(model, **limits)
        table = network.joint(labels) if joint else None
        result = (
            table.normaliser
            if table
            else network.solve(targets=labels, marginal_bounds=marginal_bounds, risk=risk)
        )
    with saving(table or result, as_json, output) as other:
        if other is not None and table and suffixes(other)[0] != ".pr":
            write_table(
                other, table._header(), ([*map(cell_text, row[:-3]), *row[-3:]] for row in table._rows())
            )
        elif other is not None:
            write(result, other)
    return exit_status(result)


def is_given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is not click.core.ParameterSource.DEFAULT


def labels_in(model: "Model", targets: tuple[str, ...]) -> list[str]:
    """A comma separates labels, unless it is part of one."""
    return [label for text in targets for label in ([text] if text in model._indices else _listed(text))]


def _listed(text: str) -> list[str]:
    return [label.strip() for label in text.split(",")]
