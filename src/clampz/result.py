"""The one frozen result that every method returns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from decimal import MAX_EMAX, MIN_EMIN, ROUND_UP, Context, Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Floats, Integers, frozen, owners_of, starts_of
from ._extras import require
from ._labels import LabelIndex
from ._text import counted, html_table, shortened, text_table
from .core.answer import Answer
from .core.intervals import nested
from .errors import InputError, expect

NARROW = 1e-3  #: An interval of so few nats says more of a value than the method behind it does.
_SHOWN_VARIABLES = 20  # So many variables are printed...
_SHOWN_STATES = 8  # ...with so many states of each.
#: What a printed result says of why the work ended, and of the option that would let it go on.
STOPS = {
    "gap": "the bounds are within the gap asked for",
    "iterations": "stopped at the limit on iterations; raise max_iterations to go on",
    "max_width": "stopped at the limit on width; raise max_width to go on",
    "memory": "stopped at the memory limit; raise memory to go on",
    "time": "stopped at the time limit",
    "interrupted": "interrupted",
}


@dataclass(frozen=True)
class PerState:
    """Values for each state of each variable, end to end."""

    values: Floats
    cardinalities: Integers

    @cached_property
    def starts(self) -> Integers:
        return starts_of(self.cardinalities)

    def padded(self) -> Floats:
        width = int(self.cardinalities.max(initial=0))
        shape = (len(self.cardinalities), width, *self.values.shape[1:])
        if (self.cardinalities == width).all():
            return self.values.reshape(shape)
        array = np.zeros(shape)
        array[np.arange(width) < self.cardinalities[:, None]] = self.values
        return array

    def rows(self) -> list[list[Any]]:
        values, starts = self.values.tolist(), self.starts.tolist()
        return [values[begin:end] for begin, end in itertools.pairwise(starts)]


class _PaddedOnUse:
    """A field that is stored flat, since one large variable would inflate every padded row."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, result: Result | None, _: type | None = None) -> Floats | None:
        if result is None or (flat := result.per_state(self._name)) is None:
            return None
        key = f"_{self._name}_padded"
        if key not in vars(result):
            vars(result)[key] = frozen(flat.padded())
        padded: Floats = vars(result)[key]
        return padded

    def __set__(self, result: Result, value: PerState | ArrayLike | None) -> None:
        if value is not None and not isinstance(value, PerState):
            try:
                rows = [np.asarray(row, np.float64) for row in value]  # type: ignore[union-attr]
            except (TypeError, ValueError) as error:
                raise InputError(f"{self._name} must be rows of numbers: {error}") from None
            if any(row.ndim == 0 for row in rows):
                raise InputError(f"{self._name} must have one row of states for each variable")
            sizes = np.array([len(row) for row in rows], np.int64)
            value = PerState(np.concatenate(rows) if rows else np.zeros(0), sizes)
        vars(result)[f"_{self._name}"] = value


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """An estimate of log Z, and what is proved about it: `lower <= log Z <= upper`.

    It is immutable, and its fields are the keys of its JSON. Marginals and their bounds are None unless
    they were asked for, and where Z = 0.

    The constructor takes the fields by name. `Result(log_z=x)` is a whole result, so that a method of your
    own can be clamped; bounds that you fill in are trusted.

    Examples:
        >>> result = cz.Result(log_z=1.5, lower=1, marginals=[[0.25, 0.75]], labels=["rain"])
        >>> result.gap, result.marginal("rain")
        (inf, {0: 0.25, 1: 0.75})
    """

    log_z: float  #: The estimate; -inf where Z = 0.
    lower: float = -math.inf  #: A guaranteed bound on log Z; -inf where there is no proof.
    upper: float = math.inf  #: A guaranteed bound on log Z; inf where there is no proof.
    standard_error: float | None = None  #: The sampling error of `log_z`, where it has one.
    exact: bool = False  #: Whether log Z and any marginals are exact, up to rounding.
    converged: bool = True  #: Whether every iterative part converged.
    iterations: int = 0  #: Sweeps of messages, or passes of elimination.
    impossible: bool = False  #: Whether Z = 0.
    #: exact; gap; converged, if the methods had no more to give; interrupted; or the limit that ended the
    #: work: time, memory, max_width or iterations.
    stop_reason: str = "converged"
    marginals: _PaddedOnUse = _PaddedOnUse()  #: P(x_i = k) at `[i, k]`, padded with zeros.
    marginal_bounds: _PaddedOnUse = _PaddedOnUse()  #: A guaranteed [low, high] at `[i, k]`.
    #: A table for each edge of an `IsingModel`, or for each of another model's `factors`, in their order.
    factor_marginals: Sequence[Floats] | Floats | None = None
    labels: Sequence[Hashable] = ()  #: As the model has them.
    state_names: Sequence[Sequence[Hashable]] = ()  #: As the model has them.
    clamped: tuple[int, ...] = ()  #: Variables clamped in any branch, in order of first use.
    method: str = ""  #: What produced the answer.
    seconds: float = 0.0  #: The time spent on solving, without compiling.
    #: Rows of (seconds, lower, estimate, upper) as the answer improved.
    history: tuple[tuple[float, float, float, float], ...] = ()
    _: KW_ONLY
    #: What `log_z` rests on: "exact", "sampling", "propagation", or "bounds" if on them alone.
    estimated_by: str = ""
    #: The three `likely_` fields all hold together except with this probability. At 0 they are the sure ones.
    risk: float = 0.0
    likely_lower: float = -math.inf  #: A bound on log Z at that risk; never below `lower`.
    likely_upper: float = math.inf  #: A bound on log Z at that risk; never above `upper`.
    likely_marginal_bounds: _PaddedOnUse = _PaddedOnUse()  #: As `marginal_bounds`, at that risk.
    #: A guaranteed [low, high] on a last axis, if `solve` is asked for marginal bounds and factor marginals.
    factor_marginal_bounds: Sequence[Floats] | Floats | None = None
    #: The number of solutions of a CNF formula with no weights, where every digit of it is known.
    count: int | None = None
    _is_formula: bool = False
    _answer: Answer | None = None  # what `start=` resumes from

    def __post_init__(self) -> None:
        for name in ("log_z", "lower", "upper"):
            try:
                object.__setattr__(self, name, float(getattr(self, name)))
            except (TypeError, ValueError):
                raise InputError(f"a result's {name} must be a number, not {getattr(self, name)!r}") from None
            if math.isnan(getattr(self, name)):
                raise InputError(f"a result's {name} cannot be NaN")
        likely = (self.likely_lower, self.likely_upper) if self.risk else (self.lower, self.upper)
        low, high = nested(*likely, self.lower, self.upper)
        vars(self).update(likely_lower=float(low), likely_upper=float(high))
        if not self.risk or self.per_state("likely_marginal_bounds") is None:
            object.__setattr__(self, "likely_marginal_bounds", self.per_state("marginal_bounds"))
        if self.exact or not self.estimated_by:
            basis = "exact" if self.exact else "propagation" if self.standard_error is None else "sampling"
            object.__setattr__(self, "estimated_by", basis)

    @property
    def gap(self) -> float:
        """`upper - lower`."""
        return 0.0 if self.upper == -math.inf else self.upper - self.lower

    def explain(self) -> str:
        """A table of the engines that `solve` ran: the seconds of each, over all threads, and its best."""
        turns = () if self._answer is None else self._answer.turns
        rows = [("engine", "seconds", "lower", "estimate", "upper")]
        for name, seconds, *values in turns or [
            (self.method, self.seconds, self.lower, self.log_z, self.upper)
        ]:
            cells = ["-" if _finite(value) is None else f"{value:.10g}" for value in values]
            rows.append((name, f"{seconds:.3f}", cells[0], cells[1], cells[2]))
        return text_table(rows)

    def per_state(self, name: str) -> PerState | None:
        """The flat storage behind `marginals`, `marginal_bounds` or `likely_marginal_bounds`."""
        flat: PerState | None = vars(self).get(f"_{name}")
        return flat

    def marginal(self, label: Hashable) -> dict[Hashable, float]:
        """The probability of each state of one variable, by name. A label may be given as its text."""
        flat = self._needed_marginals()
        expect(isinstance(label, Hashable), "label", "hashable", label)
        if (variable := self._indices.get(label)) is None:
            raise InputError(f"no variable has the label {label!r} among those that were solved for")
        values = flat.values[flat.starts[variable] : flat.starts[variable + 1]]
        return dict(zip(self._states_of(variable), values.tolist(), strict=True))

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each state: label, state, probability, and any low and high."""
        return require("pandas", "frame").DataFrame(self._columns())

    def _needed_marginals(self) -> PerState:
        flat = self.per_state("marginals")
        if flat is None:
            raise InputError(f"the result has no marginals{', since Z = 0' if self.impossible else ''}")
        return flat

    @property
    def _labels(self) -> Sequence[Hashable]:
        return self.labels if len(self.labels) else range(len(self._needed_marginals().cardinalities))

    def _states_of(self, variable: int) -> Sequence[Hashable]:
        if len(self.state_names):
            return self.state_names[variable]
        return range(self._needed_marginals().cardinalities[variable])

    @cached_property
    def _indices(self) -> LabelIndex:
        return LabelIndex(self._labels)

    def _columns(self) -> dict[str, list[Any]]:
        flat, bounds, labels = self._needed_marginals(), self.per_state("marginal_bounds"), self._labels
        columns = {
            "label": [labels[variable] for variable in owners_of(flat.starts).tolist()],
            "state": [name for variable in range(len(labels)) for name in self._states_of(variable)],
            "probability": flat.values.tolist(),
        }
        if bounds is not None:
            columns["low"], columns["high"] = bounds.values.T.tolist()
        if self.risk and (likely := self.per_state("likely_marginal_bounds")) is not None:
            columns["likely_low"], columns["likely_high"] = likely.values.T.tolist()
        return columns

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON holds them: lists unpadded, and None for what is infinite."""
        marginals, bounds = self.per_state("marginals"), self.per_state("marginal_bounds")
        likely, tables = self.per_state("likely_marginal_bounds"), self.factor_marginals
        ranges = self.factor_marginal_bounds
        return {
            "log_z": _finite(self.log_z),
            "lower": _finite(self.lower),
            "upper": _finite(self.upper),
            "likely_lower": _finite(self.likely_lower),
            "likely_upper": _finite(self.likely_upper),
            "risk": float(self.risk),
            "standard_error": _finite(self.standard_error),
            "estimated_by": self.estimated_by,
            **({"count": None if self.count is None else _count(self)} if self._is_formula else {}),
            "exact": bool(self.exact),
            "converged": bool(self.converged),
            "iterations": int(self.iterations),
            "impossible": bool(self.impossible),
            "stop_reason": self.stop_reason,
            "method": self.method,
            "seconds": self.seconds,
            "clamped": [int(index) for index in self.clamped],
            "history": [[_finite(value) for value in row] for row in self.history],
            "labels": [plain_name(label) for label in self.labels],
            "state_names": [[plain_name(name) for name in names] for names in self.state_names],
            "marginals": None if marginals is None else marginals.rows(),
            "marginal_bounds": None if bounds is None else bounds.rows(),
            "likely_marginal_bounds": None if likely is None else likely.rows(),
            "factor_marginals": None if tables is None else [table.tolist() for table in tables],
            **({} if ranges is None else {"factor_marginal_bounds": [table.tolist() for table in ranges]}),
        }

    def __repr__(self) -> str:
        return (
            f"Result(log_z={self.log_z:.10g}, lower={self.lower:.10g}, upper={self.upper:.10g}, "
            f"exact={self.exact}, method={self.method!r}, stop_reason={self.stop_reason!r})"
        )

    def __str__(self) -> str:
        return "\n\n".join(map(text_table, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(map(html_table, self._tables()))

    def _tables(self) -> list[list[tuple[str, str]]]:
        flat = self.per_state("marginals")
        shown = flat is not None and len(flat.cardinalities) > 0
        return [_summary(self), _first_marginals(self)] if shown else [_summary(self)]


def _summary(result: Result) -> list[tuple[str, str]]:
    if result.impossible and result._is_formula:
        return [("log Z", "-inf (exact): there is no solution"), ("count", "0")]
    if result.impossible:
        return [("log Z", "-inf (exact): the evidence is impossible, since no assignment has any weight")]
    error = "" if result.standard_error is None else f", standard error {result.standard_error:.2g}"
    run = [result.method or "unnamed", f"{result.seconds:.2f} s"]
    if not result.exact:
        if result.stop_reason != "converged":
            run.append(STOPS.get(result.stop_reason, result.stop_reason))
        if not result.converged:
            run.append("not converged")
    rows = [
        ("log Z", f"{result.log_z:.10g} ({_quality(result)}{error})"),
        ("bounds", f"{result.lower:.10g} <= log Z <= {result.upper:.10g} (gap {result.gap:.3g})"),
        *_likely_rows(result),
        ("method", ", ".join(run)),
    ]
    if result._is_formula:
        rows.insert(1, ("count", _count(result)))
    if result.clamped:
        names = [result.labels[index] if len(result.labels) else index for index in result.clamped[:10]]
        more = f" and {len(result.clamped) - 10:,} more" if len(result.clamped) > 10 else ""
        rows.append(("clamped", ", ".join(shortened(str(name)) for name in names) + more))
    return rows


def _likely_rows(result: Result) -> list[tuple[str, str]]:
    low, high = result.likely_lower, result.likely_upper
    if not result.risk or result.exact:
        return []
    return [("likely", f"{low:.10g} <= log Z <= {high:.10g} (gap {high - low:.3g}, at risk {result.risk:g})")]


def _count(result: Result) -> str:
    """Z in full if it is known, or else to as many digits as mean something. `str` refuses long integers."""
    if result.count is not None:
        return str(Decimal(result.count))
    digits = Context(prec=7 if result.gap < 1e-7 else 3, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
    lower, z, upper = (digits.exp(Decimal(value)) for value in (result.lower, result.log_z, result.upper))
    if result.gap < 1e-7:
        return f"about {z:g}"
    return f"about {z:g}, between {lower and digits.next_minus(lower):g} and {digits.next_plus(upper):g}"


def _quality(result: Result) -> str:
    if result.exact:
        return "exact"
    if result.gap <= NARROW:
        quality = within(result.lower, result.log_z, result.upper)
        if result.per_state("marginals") is None:
            return quality
        drift = math.inf if result._answer is None else result._answer.drift
        return f"{quality}; the marginals are {within(0, 0, drift) if drift <= NARROW else 'estimates'}"
    if result.estimated_by != "bounds":
        return f"estimate by {result.estimated_by}"
    if result.log_z in (result.likely_lower, result.likely_upper):
        kind = "" if result.log_z in (result.lower, result.upper) else "likely "
        return f"only the {kind}{'lower' if result.log_z == result.likely_lower else 'upper'} bound"
    return "only a point between the bounds"


def _first_marginals(result: Result) -> list[tuple[str, str]]:
    flat, bounds = result._needed_marginals(), result.per_state("marginal_bounds")
    likely = result.per_state("likely_marginal_bounds") if result.risk and not result.exact else None
    kinds = {name: each for name, each in ((" ", bounds), (" likely ", likely)) if each is not None}
    rows = [("variable", "state: probability" + "".join(f"{name}[low, high]" for name in kinds))]
    for variable, label in enumerate(result._labels[:_SHOWN_VARIABLES]):
        names, parts = result._states_of(variable), []
        for at, name in enumerate(names[:_SHOWN_STATES], int(flat.starts[variable])):
            interval = "".join(" " + outward(*each.values[at]) for each in kinds.values())
            parts.append(f"{shortened(str(name))}: {flat.values[at]:.6f}{interval}")
        rows.append((shortened(str(label)), "  ".join(parts + ["..."] * (len(names) > _SHOWN_STATES))))
    if (hidden := len(flat.cardinalities) - _SHOWN_VARIABLES) > 0:
        rows.append(("...", f"and {counted(hidden, 'more variable')}"))
    return rows


def within(low: float, value: float, high: float) -> str:
    """How close a value in a narrow interval is to the truth, rounded up."""
    error = Context(prec=1, rounding=ROUND_UP).create_decimal(max(high - value, value - low))
    return f"right to within {float(error):g}" if error else "exact"


def outward(low: float, high: float) -> str:
    """Rounded so that the printed interval still holds."""
    return f"[{math.floor(low * 1e6) / 1e6:.6f}, {math.ceil(high * 1e6) / 1e6:.6f}]"


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def plain_name(name: object) -> object:
    """A label or state name as strict JSON holds it."""
    name = name.item() if isinstance(name, np.generic) else name
    is_plain = isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name))
    return name if is_plain else str(name)
