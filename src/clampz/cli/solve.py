"""`clampz solve`."""

import inspect
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

import clampz

from .cases import solve_cases
from .options import ModelSource, limit_options, model_options
from .output import check_output, check_plot, exit_status
from .risk import risk_option, suggest_risk
from .targets import check_targets, solve_targets
from .terminal import announce_compiling, progress_bar

if TYPE_CHECKING:
    from ..models import Model
    from ..result import Result

#: For each --method: the public function, and the options that choose its variant.
_METHODS: dict[str, tuple[str, dict[str, str]]] = {
    "auto": ("solve", {}),
    "exact": ("exact", {}),
    "bethe": ("bethe", {}),
    "frank-wolfe": ("bethe", {"optimizer": "frank-wolfe"}),
    "trw": ("trw", {}),
    "mean-field": ("mean_field", {}),
    "mini-bucket": ("mini_bucket", {}),
    "peel": ("peel", {}),
}


def _indices(_: click.Context, __: click.Parameter, value: str | None) -> list[int] | None:
    if value is not None and not re.fullmatch(r" *\d{1,18} *(, *\d{1,18} *)*", value):
        raise click.BadParameter(f"expected indices of variables such as 0,3, not {value!r}.")
    return None if value is None else [int(index) for index in value.split(",")]


@click.command()
@model_options
@click.option(
    "--method",
    type=click.Choice(list(_METHODS)),
    default="auto",
    metavar="NAME",
    help=f"One of {', '.join(_METHODS)}. The default, auto, is exact if it can be.",
)
@click.option("--clamp", "count", type=click.IntRange(0), metavar="COUNT", help="Clamp this many variables.")
@click.option("--clamp-vars", "variables", metavar="0,3", callback=_indices, help="Clamp these, by index.")
@click.option("--select", metavar="NAME", help="How --clamp chooses, such as maxw or mpower.")
@click.option("--target", "targets", multiple=True, metavar="LABEL", help="Only this marginal; repeatable.")
@click.option("--joint", is_flag=True, help="Give the joint distribution of the targets.")
@click.option("--cases", metavar="FILE", help="Solve for each row of this table, and write a CSV.")
@click.option("--missing", metavar="CODES", multiple=True, help="Values that are blanks there, as -99,999.")
@limit_options()
@risk_option
@click.option("--no-marginals", is_flag=True, help="Compute log Z alone.")
@click.option("--marginal-bounds", is_flag=True, help="Add a guaranteed interval to each marginal.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
@click.option(
    "--explain", is_flag=True, help="Also print which engines ran, for how long, and what each gave."
)
@click.option("--output", metavar="FILE", help="Also write the result: .json, .csv, .PR or .MAR.")
@click.option("--plot", metavar="FILE", help="Draw the bounds and marginals: .png, .svg or .pdf.")
@click.option("--scheduler", metavar="ADDRESS", help="Share the work over this Dask cluster.")
def solve(
    source: ModelSource,
    method: str,
    count: int | None,
    variables: list[int] | None,
    select: str | None,
    targets: tuple[str, ...],
    joint: bool,
    cases: str | None,
    missing: tuple[str, ...],
    no_marginals: bool,
    marginal_bounds: bool,
    as_json: bool,
    explain: bool,
    output: str | None,
    plot: str | None,
    scheduler: str | None,
    **limits: Any,
) -> int:
    """Compute log Z, its guaranteed bounds and the marginals. A MODEL of - is standard input.

    \b
    Examples:
      clampz solve grid.uai --evidence grid.uai.evid --time 30
      clampz solve edges.csv --weights score --observe ann=+1 --output marginals.csv
      clampz solve alarm.bif --observe BP=LOW --target HYPOVOLEMIA --target LVFAILURE --joint
      clampz solve alarm.bif --cases patients.csv --target HYPOVOLEMIA --output risks.csv
      clampz solve lamp.uai --method bethe --clamp 1 --json
    """
    from ..formats.results import check_result_file, to_json

    given = {"count": count, "variables": variables, "select": select}
    clamping = {name: value for name, value in given.items() if value is not None}
    _check_choices(method, clamping, no_marginals, marginal_bounds, scheduler)
    if limits["risk"] and (method != "auto" or clamping):
        raise click.UsageError("--risk needs --method auto, without --clamp or --clamp-vars")
    whole: dict[str, Any] = {
        "--method": method != "auto",
        "--clamp": clamping,
        "--no-marginals": no_marginals,
    }
    whole |= {"--plot": plot, "--scheduler": scheduler, "--risk": joint and limits["risk"]}
    if cases is not None:
        whole |= {"--no-marginals": no_marginals and targets, "--risk": limits.pop("risk"), "--joint": joint}
        whole |= {"--marginal-bounds": marginal_bounds, "--json": as_json, "--explain": explain}
        return solve_cases(
            source, cases, () if no_marginals else targets or None, missing, output, whole, limits
        )
    if missing:
        raise click.UsageError("--missing names the blanks of a table, so it needs --cases FILE")
    check_targets(targets, joint, output, whole)
    if output is not None:
        check_result_file(output, marginals=not no_marginals)
    check_output(output, (), source.path, source.evidence)
    check_plot(plot)
    model = source.read()
    if targets:
        return solve_targets(model, targets, joint, marginal_bounds, as_json, output, limits)
    announce_compiling()
    with ExitStack() as stack:
        options = limits | {"marginals": not no_marginals, "marginal_bounds": marginal_bounds}
        if scheduler is not None:
            from ..core.executors import connect

            options["executor"] = stack.enter_context(connect(scheduler))
        result = _run(model, method, clamping, options)
    try:
        _save(model, result, output, plot)
    finally:  # a full disk must not cost the answer, nor a closed pipe the files
        click.echo(to_json(result) if as_json else str(result))
        if explain:  # beside JSON it goes to standard error, so that the output still parses
            click.echo(f"\n{result.explain()}", err=as_json)
    if method == "auto" and not (clamping or as_json or result.risk):
        suggest_risk(result.gap)
    return exit_status(result)


def _save(model: "Model", result: "Result", output: str | None, plot: str | None) -> None:
    if output is not None:
        from ..formats.results import write

        with progress_bar("writing"):
            write(result, output)
    if plot is not None:
        from ..plots._overview import save_overview

        with progress_bar("drawing"):
            save_overview(model, result, plot)


def _check_choices(
    method: str, clamping: dict[str, Any], no_marginals: bool, marginal_bounds: bool, scheduler: str | None
) -> None:
    if "count" in clamping and "variables" in clamping:
        raise click.UsageError("give --clamp or --clamp-vars, not both")
    if "select" in clamping and "count" not in clamping:
        raise click.UsageError("--select says how --clamp chooses, so it needs --clamp COUNT")
    if marginal_bounds and no_marginals:
        raise click.UsageError("give --marginal-bounds or --no-marginals, not both")
    if marginal_bounds and method not in ("auto", "exact"):
        raise click.UsageError(f"--method {method} cannot bound marginals; --method auto can")
    if scheduler is not None and method != "auto" and not clamping:
        raise click.UsageError(f"--method {method} has no work to share; add --clamp or use --method auto")


def _run(model: "Model", method: str, clamping: dict[str, Any], options: dict[str, Any]) -> "Result":
    name, variant = _METHODS[method]
    function: Callable[..., Result] = getattr(clampz, name)
    chosen: dict[str, Any] = _taken_by(function, options) | variant
    if clamping:
        chosen |= _taken_by(clampz.clamp_and_sum, options)
        return clampz.clamp_and_sum(model, method=function, **clamping, **chosen)
    return function(model, **chosen)


def _taken_by(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """A method that builds no tables needs no limit on them, and so on."""
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in options.items() if name in parameters}
