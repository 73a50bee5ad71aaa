"""What `sweep` returns."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from .._arrays import Flags, Floats
from .._extras import require
from .._text import Tabular, text_table
from .reporting import finite

_MEASURED = ("specific_heat", "magnetisation", "susceptibility", "binder")
_SHOWN = 4  # So many entries of the observables fit on a line.
_ERRORS = ("standard_error", *(f"{name}_error" for name in ("energy", "entropy", *_MEASURED)))


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Tabular):
    """One entry for each beta, in the order given.

    `lower`, `upper` and the `_bounds` are guaranteed. The `_error` fields are standard errors: 0 for an exact
    value, and infinite where the draws cannot support one. A value that was not computed is NaN; its
    intervals still hold.
    """

    betas: Floats
    log_z: Floats
    lower: Floats
    upper: Floats
    energy: Floats  #: Minus the mean log-weight of the unscaled model. It never rises with beta.
    energy_bounds: Floats  #: Rows [low, high].
    entropy: Floats  #: In nats.
    entropy_bounds: Floats
    exact: Flags  #: Whether log Z, the energy and the entropy are all exact.
    stop_reason: str  #: As in `Result`.
    seconds: float
    likely_lower: Floats  #: Bounds on log Z that all hold together except with probability `risk`.
    likely_upper: Floats
    risk: float
    specific_heat: Floats  #: beta^2 times the variance of the energy, for the whole model.
    #: The mean of m = |sum of the spins| / n, or with k states (k * the commonest one's share - 1) / (k - 1).
    #: None if the variables differ in their numbers of states.
    magnetisation: Floats | None
    susceptibility: Floats | None  #: beta n times the variance of m, so it too is for one variable.
    standard_error: Floats  #: Of `log_z`.
    energy_error: Floats
    entropy_error: Floats
    specific_heat_error: Floats
    magnetisation_error: Floats | None
    susceptibility_error: Floats | None
    binder: Floats | None  #: Binder's cumulant, 1 - <m^4> / (3 <m^2>^2). It is NaN where m is always 0.
    binder_error: Floats | None
    observables: dict[str, Floats]  #: The mean of each function. Its first axis runs over the betas.
    observable_errors: dict[str, Floats]

    def _observed(self) -> dict[str, tuple[Floats, Floats]]:
        """The means and the errors of each entry of each observable, under a title such as `<name>[0]`."""
        return {
            f"<{name}>{list(place) or ''}": (means[:, *place], self.observable_errors[name][:, *place])
            for name, means in self.observables.items()
            for place in np.ndindex(means.shape[1:])
        }

    def _columns(self) -> dict[str, list[Any]]:
        columns = {"beta": self.betas, "log_z": self.log_z, "lower": self.lower, "upper": self.upper}
        for name in ("energy", "entropy"):
            low, high = getattr(self, f"{name}_bounds").T
            columns |= {name: getattr(self, name), f"{name}_low": low, f"{name}_high": high}
        later = ("exact", *_MEASURED, *_ERRORS, *("likely_lower", "likely_upper") * (self.risk > 0))
        columns |= {name: values for name in later if (values := getattr(self, name)) is not None}
        for title, (means, errors) in self._observed().items():
            columns |= {title: means, f"{title}_error": errors}
        return {name: values.tolist() for name, values in columns.items()}

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each beta."""
        return require("pandas", "frame").DataFrame(self._columns())

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON holds them, with None for what is infinite or missing."""
        return {name: _plain(value) for name, value in vars(self).items()}

    def __repr__(self) -> str:
        return f"Sweep({len(self.betas)} betas, {self.exact.sum()} exact, stop_reason={self.stop_reason!r})"

    def __str__(self) -> str:
        intervals = {
            "log Z": (self.log_z, np.c_[self.lower, self.upper]),
            "energy": (self.energy, self.energy_bounds),
            "entropy": (self.entropy, self.entropy_bounds),
        }
        bounded = {"beta": [f"{beta:.6g}" for beta in self.betas]}
        for title, (values, bounds) in intervals.items():
            bounded[title] = [
                f"{value:.10g}" if is_exact else f"{_shown(value, 7)} [{low:.7g}, {high:.7g}]"
                for value, (low, high), is_exact in zip(values, bounds, self.exact, strict=True)
            ]
        measured = {"beta": bounded["beta"]}
        if self.risk and not self.exact.all():
            pairs = zip(self.likely_lower, self.likely_upper, strict=True)
            measured[f"log Z at risk {self.risk:g}"] = [f"[{low:.7g}, {high:.7g}]" for low, high in pairs]
        for name in _MEASURED:
            if (values := getattr(self, name)) is not None:
                cells = map(_with_error, values, getattr(self, f"{name}_error"))
                measured[name.replace("_", " ")] = list(cells)
        observed = {title: list(map(_with_error, *pair)) for title, pair in self._observed().items()}
        tables = [
            bounded,
            measured,
            *[{"beta": bounded["beta"], **dict(islice(observed.items(), _SHOWN))}] * bool(observed),
        ]
        texts = [text_table([tuple(table), *zip(*table.values(), strict=True)]) for table in tables]
        return "\n\n".join(texts) + f"\n... and {len(observed) - _SHOWN:,} more" * (len(observed) > _SHOWN)


def _shown(value: float, digits: int) -> str:
    return "missing" if np.isnan(value) else f"{value:.{digits}g}"


def _with_error(value: float, error: float) -> str:
    if error == 0 or np.isnan(value):
        return _shown(value, 5)
    return f"{value:.5g}" + (f" +- {error:.2g}" if error < np.inf else " (rough)")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == np.bool_ else list(map(_plain, value))
    return finite(value) if isinstance(value, float) else value
