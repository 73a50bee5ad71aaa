"""`clampz convert`."""

import click

from ..formats.atomic import check_writable
from ..formats.names import WRITABLE_FORMATS
from .options import ModelSource, model_options
from .terminal import progress_bar


@click.command()
@model_options
@click.argument("out")
@click.option(
    "--to",
    type=click.Choice(WRITABLE_FORMATS, case_sensitive=False),
    metavar="NAME",
    help=f"The format to write, if the suffix of OUT does not say: {', '.join(WRITABLE_FORMATS)}.",
)
def convert(source: ModelSource, out: str, to: str | None) -> None:
    """Write a model in another format, with its evidence and beta applied.

    A format that cannot hold the model is refused. An OUT of - is standard output.

    \b
    Examples:
      clampz convert G11.txt G11.uai --weights cut
      clampz convert large.uai.xz large.npz
    """
    from ..formats.files import format_to_write, write

    format_to_write(out, to)
    check_writable(out)
    model = source.read()
    with progress_bar("writing"):
        write(model, out, format=to)
