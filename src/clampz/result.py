"""The one frozen result that every method returns."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Floats, Integers, frozen, starts_of
from .answer import Answer
from .errors import InputError


@dataclass(frozen=True)
class PerState:
    """Values for each state of each variable, end to end."""

    values: Floats
    cardinalities: Integers

    def padded(self) -> Floats:
        width = int(self.cardinalities.max(initial=0))
        shape = (len(self.cardinalities), width, *self.values.shape[1:])
        if (self.cardinalities == width).all():
            return self.values.reshape(shape)
        array = np.zeros(shape)
        array[np.arange(width) < self.cardinalities[:, None]] = self.values
        return array

    def rows(self) -> list[list[Any]]:
        values, starts = self.values.tolist(), starts_of(self.cardinalities).tolist()
        return [values[begin:end] for begin, end in itertools.pairwise(starts)]


class _PaddedOnUse:
    """A field that is stored flat, since one large variable would inflate every padded row."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, result: "Result | None", _: type | None = None) -> Floats | None:
        if result is None or (flat := result.per_state(self._name)) is None:
            return None
        key = f"_{self._name}_padded"
        if key not in vars(result):
            vars(result)[key] = frozen(flat.padded())
        padded: Floats = vars(result)[key]
        return padded

    def __set__(self, result: "Result", value: "PerState | ArrayLike | None") -> None:
        if value is not None and not isinstance(value, PerState):
            rows = [np.asarray(row, np.float64) for row in value]  # type: ignore[union-attr]
            if any(row.ndim == 0 for row in rows):
                raise InputError(f"{self._name} must have one row of states for each variable")
            sizes = np.array([len(row) for row in rows], np.int64)
            value = PerState(np.concatenate(rows) if rows else np.zeros(0), sizes)
        vars(result)[f"_{self._name}"] = value


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """An estimate of log Z, and what is proved about it: `lower <= log Z <= upper`.

    A side with no proof is infinite. Logs are natural. `Result(log_z=x)` is a whole result, so that
    a method of your own can be clamped; bounds that you fill in are trusted.
    """

    log_z: float  #: The estimate; -inf where Z = 0.
    lower: float = -math.inf
    upper: float = math.inf
    standard_error: float | None = None  #: The sampling error of `log_z`, where it has one.
    exact: bool = False
    converged: bool = True  #: Whether every iterative part converged.
    iterations: int = 0
    impossible: bool = False  #: Whether Z = 0.
    stop_reason: str = "converged"  #: exact, gap, converged, iterations, time or interrupted.
    marginals: _PaddedOnUse = _PaddedOnUse()  #: P(x_i = k) at [i, k], padded with zeros.
    marginal_bounds: _PaddedOnUse = _PaddedOnUse()  #: A guaranteed [low, high] at [i, k].
    factor_marginals: Sequence[Floats] | Floats | None = None  #: A table for each edge or factor.
    labels: Sequence[Hashable] = ()
    state_names: Sequence[Sequence[Hashable]] = ()
    clamped: tuple[int, ...] = ()  #: Variables clamped in any branch, in order of first use.
    method: str = ""
    seconds: float = 0.0
    history: tuple[tuple[float, float, float, float], ...] = ()  #: (seconds, lower, estimate, upper)
    _answer: Answer | None = field(default=None, kw_only=True)  # what `start=` resumes from

    def __post_init__(self) -> None:
        for name in ("log_z", "lower", "upper"):
            object.__setattr__(self, name, float(getattr(self, name)))
            if math.isnan(getattr(self, name)):
                raise InputError(f"a result's {name} cannot be NaN")

    @property
    def gap(self) -> float:
        """`upper - lower`."""
        return 0.0 if self.upper == -math.inf else self.upper - self.lower

    def per_state(self, name: str) -> PerState | None:
        """The flat storage behind `marginals` or `marginal_bounds`."""
        flat: PerState | None = vars(self)[f"_{name}"]
        return flat

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON holds them: lists unpadded, and None for what is infinite."""
        marginals, bounds = self.per_state("marginals"), self.per_state("marginal_bounds")
        tables = self.factor_marginals
        return {
            "log_z": _finite(self.log_z),
            "lower": _finite(self.lower),
            "upper": _finite(self.upper),
            "standard_error": _finite(self.standard_error),
            "exact": bool(self.exact),
            "converged": bool(self.converged),
            "iterations": int(self.iterations),
            "impossible": bool(self.impossible),
            "stop_reason": self.stop_reason,
            "method": self.method,
            "seconds": self.seconds,
            "clamped": [int(index) for index in self.clamped],
            "history": [[_finite(value) for value in row] for row in self.history],
            "labels": [_plain(label) for label in self.labels],
            "state_names": [[_plain(name) for name in names] for names in self.state_names],
            "marginals": None if marginals is None else marginals.rows(),
            "marginal_bounds": None if bounds is None else bounds.rows(),
            "factor_marginals": None if tables is None else [table.tolist() for table in tables],
        }

    def __repr__(self) -> str:
        return (
            f"Result(log_z={self.log_z:.10g}, lower={self.lower:.10g}, upper={self.upper:.10g}, "
            f"exact={self.exact}, method={self.method!r}, stop_reason={self.stop_reason!r})"
        )


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _plain(name: object) -> object:
    name = name.item() if isinstance(name, np.generic) else name
    is_plain = isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name))
    return name if is_plain else str(name)
