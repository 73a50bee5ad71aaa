"""The arguments that commands share: which model to read, and what a run may spend."""

import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError, InputWarning
from ..formats.names import FORMATS, STATES, WEIGHTS
from .terminal import progress_bar, warn

if TYPE_CHECKING:
    from ..formats.files import Reading
    from ..models import Model

Command = Callable[..., Any]


class Amount(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A number of at least 0. Click's own range lets NaN through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = float(click.FLOAT.convert(value, param, ctx))
        if math.isnan(number) or number < 0:
            self.fail(f"{value} is not a number of at least 0.", param, ctx)
        return number


@dataclass(frozen=True)
class ModelSource:
    """A model file, and the options that say how to read it."""

    path: str
    evidence: str | None = None
    observe: tuple[str, ...] = ()
    format: str | None = None
    weights: str | None = None
    states: str | None = None
    beta: float | None = None
    encoding: str | None = None
    double_pairs: bool = False
    do: tuple[str, ...] = ()

    def read(self) -> "Model":
        return self.reading().model

    def reading(self) -> "Reading":
        """The model, with how its file was understood."""
        from ..formats.files import reading_of

        how = (self.format, self.weights, self.states, self.beta, self.encoding, self.double_pairs)
        with progress_bar("reading") as update, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", InputWarning)
            reading = reading_of(self.path, self.evidence, *how, progress=update)
        for warning in caught:
            warn(f"warning: {self.path}: {warning.message}")
        model = reading.model
        for setting in self.observe:
            model = _applied(model.observe, model, "--observe", setting)
        for setting in self.do:
            model = _applied(model.do, model, "--do", setting)
        return reading._replace(model=model)


def _applied(change: Callable[[dict[str, str]], "Model"], model: "Model", flag: str, setting: str) -> "Model":
    """Either side of LABEL=STATE may hold an equals sign, so split where the left side is a label."""
    signs = [at for at, letter in enumerate(setting) if letter == "="]
    if not signs:
        raise InputError(f"{flag} takes LABEL=STATE, not {setting!r}")
    at = next((at for at in reversed(signs) if setting[:at] in model._indices), signs[-1])
    try:
        return change({setting[:at]: setting[at + 1 :]})
    except InputError as error:
        raise InputError(f"{flag} {setting}: {error}") from None


encoding_option = click.option(
    "--encoding", metavar="NAME", help="The encoding of text files, such as cp1252; by default UTF-8."
)
_MODEL: list[Callable[[Command], Command]] = [
    click.argument("path", metavar="MODEL"),
    click.option(
        "--evidence", metavar="FILE", help="Evidence in UAI form, or as columns of label and state."
    ),
    click.option("--observe", metavar="LABEL=STATE", multiple=True, help="Fix a variable; may be repeated."),
    click.option(
        "--do",
        metavar="LABEL=STATE",
        multiple=True,
        help="Cut a network's variable from its parents and set it; may be repeated.",
    ),
    click.option(
        "--format",
        type=click.Choice(FORMATS, case_sensitive=False),
        metavar="NAME",
        help=f"The model's format, if its name and content do not say: {', '.join(FORMATS)}.",
    ),
    click.option(
        "--weights", type=click.Choice(WEIGHTS), help="What an edge list's or matrix's numbers mean."
    ),
    click.option("--states", type=click.Choice(STATES), help="Its variables: -1/+1 (default) or 0/1."),
    click.option("--beta", type=float, metavar="B", help="Multiply every log-weight by B."),
    click.option("--double-pairs", is_flag=True, help="Count each listed pair twice, as MQLib's QUBOs mean."),
    encoding_option,
]


def model_options(command: Command) -> Command:
    """Add MODEL and the options for reading it. The command gets them as `source: ModelSource`."""

    @functools.wraps(command)
    def with_source(**options: Any) -> Any:
        source = ModelSource(**{field.name: options.pop(field.name) for field in fields(ModelSource)})
        return command(source=source, **options)

    return _decorated(with_source, _MODEL)


def _memory(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    from ..core.budget import parse_memory

    if value is not None:
        parse_memory(value)  # before a large model is read
    return value


def _limit(*names: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(*names, show_default=True, **settings)


_LIMITS = {
    "time_limit": _limit(
        "--time",
        "time_limit",
        type=Amount(),
        default=10.0,
        metavar="SECONDS",
        help="Time to solve, apart from reading and compiling.",
    ),
    "gap": _limit("--gap", type=Amount(), default=1e-6, metavar="NATS", help="Stop at bounds this close."),
    "memory": _limit("--memory", default="2GB", metavar="SIZE", callback=_memory, help="Memory for tables."),
    "max_width": _limit(
        "--max-width", type=click.IntRange(0), metavar="W", help="Cap every table at 2^(W+1) entries."
    ),
    "threads": _limit(
        "--threads", type=click.IntRange(1), metavar="N", help="Threads; by default, all cores."
    ),
    "seed": _limit("--seed", type=click.IntRange(0), default=0, metavar="N", help="The random seed."),
}


def limit_options(*names: str) -> Callable[[Command], Command]:
    """Add these limits, or all of them. The command gets them under the names that Python uses:

    time_limit, gap, memory, max_width, threads and seed.
    """
    return lambda command: _decorated(command, [_LIMITS[name] for name in names or _LIMITS])


def _decorated(command: Command, decorators: list[Callable[[Command], Command]]) -> Command:
    for decorator in reversed(decorators):
        command = decorator(command)
    return command
