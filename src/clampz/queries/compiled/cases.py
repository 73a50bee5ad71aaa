"""The answers for a table of cases."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._arrays import Flags, Floats, frozen, starts_of
from ..._extras import require
from ..._text import Tabular, counted, shortened, text_table
from ...core.budget import Budget
from ...models import Model
from ..reporting import overall_reason, warn_incomplete
from .row_groups import SolvedRows

_SHOWN_ROWS = 10  # So many rows are printed.
_SHOWN_COLUMNS = 6  # So many probabilities fit a line.


@dataclass(frozen=True, eq=False, repr=False)
class Cases(Tabular):
    """Each array has one item for each row of the data, and `lower <= log Z <= upper` holds in each."""

    #: In a Bayesian network, the log-probability of the row. It is -inf if the row is impossible, and NaN if
    #: the limits left no estimate.
    log_z: Floats
    lower: Floats
    upper: Floats
    exact: Flags  #: Whether the row's log Z and marginals are exact, up to rounding.
    labels: Sequence[Hashable]  #: Of the targets.
    state_names: Sequence[Sequence[Hashable]]
    stop_reason: str  #: As in `Result`.
    seconds: float
    _marginals: Floats = field(kw_only=True)
    _targets: Model = field(kw_only=True)
    _index: Any = field(kw_only=True)

    def marginal(self, label: Hashable) -> Floats:
        """A target's distribution in each row. It is NaN where the row is impossible or was not solved."""
        at, starts = self._targets._index_of(label), starts_of(self._targets.cardinalities)
        return self._marginals[:, starts[at] : starts[at + 1]]

    def to_frame(self) -> Any:
        """A pandas frame with the data's own index: `log_z`, `lower`, `upper`, then each `label=state`."""
        return require("pandas", "frame").DataFrame(self._numbers(slice(None)), self._index, self._header())

    def _header(self) -> list[str]:
        named = zip(self.labels, self.state_names, strict=True)
        return ["log_z", "lower", "upper", *(f"{label}={name}" for label, names in named for name in names)]

    def _numbers(self, rows: slice) -> Floats:
        return np.column_stack([each[rows] for each in (self.log_z, self.lower, self.upper, self._marginals)])

    def __len__(self) -> int:
        return len(self.log_z)

    def __repr__(self) -> str:
        return f"Cases({counted(len(self), 'row')}, {counted(len(self.labels), 'target')})"

    def __str__(self) -> str:
        header = self._header()
        shown = [0, *([] if self.exact.all() else [1, 2]), *range(3, min(len(header), 3 + _SHOWN_COLUMNS))]
        more = ["..."] * (len(header) > 3 + _SHOWN_COLUMNS)
        names = range(_SHOWN_ROWS) if self._index is None else self._index[:_SHOWN_ROWS]
        rows = [
            [shortened(str(name)), *(f"{numbers[at]:.6f}" for at in shown), *more]
            for name, numbers in zip(names, self._numbers(slice(_SHOWN_ROWS)), strict=False)
        ]
        table = text_table([["row", *(shortened(header[at]) for at in shown), *more], *rows])
        return f"{counted(len(self), 'row')}, {self.exact.sum():,} exact, {self.seconds:.2f} s\n\n{table}"


def named_cases(found: SolvedRows, targets: Model, data: Any, budget: Budget) -> Cases:
    """It warns of each kind of NaN."""
    lower, log_z, upper = (frozen(each.copy()) for each in found.logs.T)
    rows, is_impossible = counted(len(log_z), "row"), upper == -np.inf
    lacking = np.isnan(log_z) | (np.isnan(found.marginals[:, :1]).any(axis=1) & ~is_impossible)
    if lacking.any():
        warn_incomplete(
            f"{lacking.sum():,} of {rows} were not computed within the limits, so they hold NaN; "
            "their bounds hold"
        )
    if is_impossible.any() and found.marginals.size:
        warn_incomplete(
            f"the evidence is impossible in {is_impossible.sum():,} of {rows}, whose log Z is -inf and whose "
            "marginals are NaN"
        )
    return Cases(
        log_z=log_z,
        lower=lower,
        upper=upper,
        exact=frozen(found.exact),
        labels=targets.labels,
        state_names=targets.state_names,
        stop_reason=overall_reason(found.reasons),
        seconds=budget.elapsed,
        _marginals=frozen(found.marginals),
        _targets=targets,
        _index=getattr(data, "index", None) if hasattr(data, "columns") else None,
    )
