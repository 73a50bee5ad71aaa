"""`clampz experiment`."""

import importlib.util
from contextlib import nullcontext
from pathlib import Path

import click

from .._text import printable
from .options import limit_options
from .terminal import announce_compiling, progress_bar, warn

#: Each point of a figure averages this many random models by default.
_FULL_MODELS = 100
#: With --quick it averages this many, which is enough to see that everything runs.
_QUICK_MODELS = 2


@click.command(epilog="Example: clampz experiment --quick --output study")
@click.option("--output", required=True, metavar="FOLDER", help="Where the CSV files and figures go.")
@click.option("--quick", is_flag=True, help=f"A first look, with {_QUICK_MODELS} models a point.")
@click.option(
    "--models",
    type=click.IntRange(1),
    metavar="N",
    help=f"Random models a point; by default, {_FULL_MODELS}.",
)
@limit_options("threads", "seed")
@click.option("--scheduler", metavar="ADDRESS", help="Solve the models on this Dask cluster.")
def experiment(
    output: str, quick: bool, models: int | None, threads: int | None, seed: int, scheduler: str | None
) -> None:
    """Run the clamping studies of Weller and Jebara, and write their tables and figures."""
    if quick and models is not None:
        raise click.UsageError("--quick sets the number of models, so it cannot go with --models.")
    from ..core.executors import connect
    from ..experiments.study import prepare_folder, run_study, write_study

    folder, figures = Path(output), importlib.util.find_spec("matplotlib") is not None
    prepare_folder(folder)
    if not figures:
        warn("writing tables only; figures need matplotlib: pip install 'clampz[plot]'")
    announce_compiling()
    cluster = nullcontext() if scheduler is None else connect(scheduler)
    with cluster as executor, progress_bar("experiment") as update:
        tables = run_study(
            models=models or (_QUICK_MODELS if quick else _FULL_MODELS),
            seed=seed,
            threads=threads,
            executor=executor,
            callback=lambda done, total: update(done / total, f"{done:,} of {total:,} models"),
        )
        update(1, "writing")
        names = write_study(tables, folder, figures=figures)
    for name in names:
        click.echo(printable(str(folder / name)))
