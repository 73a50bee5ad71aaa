"""`clampz sample`, `clampz map` and `clampz sweep`."""

import itertools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

import clampz

from .._text import cell_text
from ..formats.source import STANDARD_STREAM, suffixes
from .options import Amount, ModelSource, limit_options, model_options
from .output import blank_if_missing, check_output, check_plot, exit_status, saving, write_table, write_text
from .risk import risk_option
from .terminal import announce_compiling, warn

if TYPE_CHECKING:
    from ..models import Model
    from ..queries.best_assignment import BestAssignment
    from ..queries.sampling import Samples

#: Samples are turned into text this many cells at a time, which bounds the memory.
_CELLS_AT_ONCE = 1 << 20


@click.command()
@model_options
@click.option(
    "--count", type=click.IntRange(1), default=1000, show_default=True, metavar="N", help="Samples."
)
@click.option("--output", default=STANDARD_STREAM, metavar="FILE", help="A CSV file; by default, print.")
@limit_options("time_limit", "memory", "max_width", "threads", "seed")
def sample(source: ModelSource, count: int, output: str, **limits: Any) -> int:
    """Draw samples: a header of labels, then one row of states for each.

    They are exact and independent where elimination fits. Standard error says whether they are, and
    gives the effective sample size if not.

    \b
    Example:
      clampz sample grid.uai --count 5000 --output samples.csv
    """
    check_output(output, (), source.path, source.evidence)
    model = source.read()
    announce_compiling()
    samples = clampz.sample(model, count, **limits)
    write_table(output, samples.labels, _named_rows(samples))
    warn(str(samples))
    return exit_status(samples)


def _named_rows(samples: "Samples") -> Iterable[list[str]]:
    import numpy as np

    names = np.array([cell_text(name) for names in samples.state_names for name in names], object)
    firsts = np.array([0, *itertools.accumulate(map(len, samples.state_names))])[:-1]
    step = max(1, _CELLS_AT_ONCE // max(1, len(firsts)))
    for first in range(0, len(samples.states), step):
        yield from names[samples.states[first : first + step] + firsts].tolist()


@click.command("map")
@model_options
@click.option("--query", metavar="FILE", help="Maximise over these variables and sum over the rest.")
@click.option("--top", type=click.IntRange(1), metavar="K", help="List the K best, best first.")
@click.option("--gap", type=Amount(), default=0.0, metavar="SCORE", help="Stop this close to the bound.")
@click.option("--count-optima", is_flag=True, help="Count the best assignments, if elimination fits.")
@limit_options("time_limit", "memory", "max_width", "threads", "seed")
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
@click.option("--output", metavar="FILE", help="Also write the result: .json, .csv, .MPE, .MAP or .MMAP.")
def map_(
    source: ModelSource, query: str | None, top: int | None, as_json: bool, output: str | None, **limits: Any
) -> int:
    """Find the most probable assignment, and a proved bound on the best score.

    \b
    Examples:
      clampz map grid.uai --json
      clampz map G14.txt --weights cut --time 30 --output sides.csv
      clampz map alarm.bif --observe BP=LOW --query causes.txt --top 5
    """
    from ..formats.query import read_query

    endings = (".json", ".csv", *([".MPE", ".MAP"] if query is None else [".MMAP"]))
    check_output(output, endings[:2] if top else endings, source.path, source.evidence, query)
    if top and limits.pop("count_optima"):
        raise click.UsageError("give --top or --count-optima, not both")
    model = source.read()
    over = None if query is None else read_query(query, model, source.encoding)
    announce_compiling()
    if top:
        ranking = clampz.ranked(model, top, over=over, **limits)
        with saving(ranking, as_json, output) as table:
            if table is not None:
                header = ["rank", "score", "upper", *(ranking[0].labels if ranking else ())]
                rows = (
                    [it.rank, it.score, it.upper, *map(cell_text, it.by_label().values())] for it in ranking
                )
                write_table(table, header, rows)
        return exit_status(ranking)
    best = clampz.most_probable(model, over=over, **limits)
    with saving(best, as_json, output) as other:
        if other is not None:
            _save_best(model, best, other)
    return exit_status(best)


def _save_best(model: "Model", best: "BestAssignment", output: str) -> None:
    from ..formats.results import to_assignment, to_mmap

    suffix = suffixes(output)[0]
    if best.assignment is None:
        warn(f"{output} was not written, since there is no assignment")
    elif suffix == ".csv":
        write_table(
            output, ["label", "state"], (list(map(cell_text, pair)) for pair in best.by_label().items())
        )
    elif suffix == ".mmap":
        write_text(output, to_mmap(list(map(model._index_of, best.labels)), best.assignment.tolist()))
    else:
        write_text(output, to_assignment(suffix[1:].upper(), best.assignment.tolist()))


def _betas(_: click.Context, __: click.Parameter, text: str) -> list[float]:
    from ..queries.convexity import MAX_BETAS

    try:
        numbers = [float(word) for word in text.split(":" if ":" in text else ",")]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)) or (":" in text and len(numbers) != 3):
        raise click.BadParameter(f"expected numbers such as 0.5,1,2 or FIRST:LAST:COUNT, not {text!r}.")
    if ":" not in text:
        return numbers
    first, last, count = numbers
    if not count.is_integer() or not 2 <= count <= MAX_BETAS:
        raise click.BadParameter(f"in FIRST:LAST:COUNT the count is a whole number from 2 to {MAX_BETAS:,}.")
    return [first + (last - first) * step / (count - 1) for step in range(int(count))]


@click.command()
@model_options
@click.option(
    "--betas",
    default="0:2:21",
    show_default=True,
    callback=_betas,
    metavar="LIST",
    help="Inverse temperatures: 0.5,1,2 or FIRST:LAST:COUNT.",
)
@limit_options()
@risk_option
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
@click.option("--output", metavar="FILE", help="Also write the table: .csv or .json.")
@click.option("--plot", metavar="FILE", help="Draw the curves: .png, .svg or .pdf.")
def sweep(
    source: ModelSource,
    betas: list[float],
    as_json: bool,
    output: str | None,
    plot: str | None,
    **limits: Any,
) -> int:
    """Give log Z, energy, entropy, specific heat and magnetisation at each inverse temperature.

    The first three have guaranteed intervals. All the temperatures share --time. A value that there was no
    time for is missing: an empty cell in CSV, and null in JSON.

    \b
    Example:
      clampz sweep grid.uai --betas 0.1:2:20 --output table.csv --plot curves.png
    """
    check_output(output, (".csv", ".json"), source.path, source.evidence)
    check_plot(plot)
    model = source.read()
    announce_compiling()
    result = clampz.sweep(model, betas, **limits)
    with saving(result, as_json, output) as table:
        if table is not None:
            columns = result._columns()
            write_table(table, columns, map(blank_if_missing, zip(*columns.values(), strict=True)))
        if plot is not None:
            from ..plots._canvas import file_figure, save_figure
            from ..plots.sweep import SIZE, plot_sweep

            save_figure(plot_sweep(result, figure=file_figure(SIZE)), plot)
    return exit_status(result)
