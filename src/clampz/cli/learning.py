"""`clampz fit`."""

import warnings
from typing import TYPE_CHECKING, Any

import click

import clampz

from ..errors import InputError
from .options import Amount, encoding_option, limit_options
from .output import check_output, exit_status, saving
from .terminal import announce_compiling, progress_bar, warn

if TYPE_CHECKING:
    from ..formats.data.data_table import DataTable

_METHODS = {"exact": "exact", "bethe": "bethe", "trw": "trw", "mean-field": "mean_field", "solve": "solve"}


def _strength(context: click.Context, parameter: click.Parameter, value: str | None) -> float | str | None:
    return value if value in (None, "auto") else Amount().convert(value, parameter, context)


@click.command()
@click.argument("path", metavar="DATA")
@click.option("--edges", metavar="FILE", help="Pairs of labels, one a line; by default all pairs.")
@click.option("--ignore", metavar="LABEL", multiple=True, help="Leave out a column; may be repeated.")
@click.option(
    "--missing",
    metavar="VALUE",
    multiple=True,
    help="A value that stands for a blank, such as -99; may be repeated, or a list such as -99,999.",
)
@encoding_option
@click.option(
    "--estimator",
    type=click.Choice(["auto", "likelihood", "pseudo-likelihood"]),
    default="auto",
    help="The default, auto, is the likelihood where exact inference is quick.",
)
@click.option("--method", type=click.Choice(list(_METHODS)), help="What gives the likelihood's gradient.")
@click.option("--l2", type=Amount(), help="The precision of a Gaussian prior; for two values a column, 0.1.")
@click.option("--l1", metavar="auto|STRENGTH", callback=_strength, help="Choose the edges; auto is by EBIC.")
@click.option(
    "--time", "time_limit", type=Amount(), metavar="SECONDS", help="By default, until it converges."
)
@limit_options("memory", "threads", "seed")
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
@click.option("--output", metavar="MODEL", help="Write the model: .npz, .uai, .csv or another format.")
def fit(
    path: str,
    edges: str | None,
    ignore: tuple[str, ...],
    missing: tuple[str, ...],
    method: str | None,
    as_json: bool,
    output: str | None,
    **options: Any,
) -> int:
    """Fit a model to a table of answers, which may have blanks, or to an alignment of sequences.

    Two values a column give an Ising model; more give a table and a strength for each edge.

    \b
    Examples:
      clampz fit survey.csv --ignore id --l1 auto --output survey.npz
      clampz fit samples.csv --edges grid.csv --output grid.uai
      clampz fit family.fasta --output family.npz
    """
    from ..errors import FitWarning
    from ..formats.data.data_table import read_table
    from ..formats.files import format_to_write

    check_output(output, (), path, edges)
    if output is not None:
        format_to_write(output, None)
    with progress_bar("reading"):
        table = _without(read_table(path, encoding=options["encoding"]), ignore)
    announce_compiling()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        result = clampz.fit(
            table,
            edges,
            missing=[code for codes in missing for code in codes.split(",") if code] if missing else None,
            method=getattr(clampz, _METHODS[method]) if method else None,
            **options,
        )
    for note in result.warnings:
        warn(f"warning: {note}")
    with saving(result, as_json, None):
        if output is not None:
            clampz.write(result.model, output)
    return exit_status(result)


def _without(table: "DataTable", ignored: tuple[str, ...]) -> "DataTable":
    labels = table.labels or range(len(table.columns))
    if unknown := [name for name in ignored if name not in map(str, labels)]:
        raise InputError(f"--ignore {unknown[0]}: the data has no such column")
    kept = [at for at, label in enumerate(labels) if str(label) not in ignored]
    if not kept:
        raise InputError("--ignore leaves no columns")
    return table._replace(labels=[labels[at] for at in kept], columns=[table.columns[at] for at in kept])
