"""The joint distribution of a few variables."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from ..._arrays import Floats
from ..._extras import require
from ..._text import Tabular, counted, shortened, text_table
from ...core.answer import Answer, probability_bounds
from ...core.budget import Budget
from ...core.intervals import TOLERANCE
from ...result import Result, outward, plain_name
from ..reporting import is_vague, warn_incomplete
from ..solve import within_bounds

MAX_CELLS = 1 << 22  #: A joint with more cells is refused under any memory limit.
_SHOWN_CELLS = 64  # So many cells are printed.
_ROUNDING = 4e-15  # A log Z is off by this share of its size.
_LEAST_GUESS = 1e-300  # A cell that may be possible keeps some weight, so that the table has a sum.


@dataclass(frozen=True, eq=False, repr=False)
class Joint(Tabular):
    """P(variables | evidence), with an axis for each variable in the order that they were named."""

    table: Floats | None  #: It sums to 1. None if the evidence is impossible.
    bounds: Floats | None  #: A guaranteed [low, high] for each cell, on a last axis.
    labels: Sequence[Hashable]
    state_names: Sequence[Sequence[Hashable]]
    exact: bool
    normaliser: Result  #: log Z with the evidence, and how the run went.

    def by_label(self) -> dict[tuple[Hashable, ...], float]:
        """The probability of each combination of state names."""
        if self.table is None:
            return {}
        return dict(zip(itertools.product(*self.state_names), self.table.ravel().tolist(), strict=True))

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each cell: the states, the probability, low and high."""
        return require("pandas", "frame").DataFrame(self._rows(), columns=self._header())

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON holds them."""
        return {
            "labels": [plain_name(label) for label in self.labels],
            "state_names": [[plain_name(name) for name in names] for names in self.state_names],
            "table": None if self.table is None else self.table.tolist(),
            "bounds": None if self.bounds is None else self.bounds.tolist(),
            "exact": self.exact,
            "normaliser": self.normaliser.to_dict(),
        }

    def _header(self) -> list[Hashable]:
        return [*self.labels, "probability", "low", "high"]

    def _rows(self, most: int | None = None) -> list[tuple[Any, ...]]:
        if self.table is None or self.bounds is None:
            return []
        numbers = np.column_stack([self.table.ravel(), self.bounds.reshape(-1, 2)])[:most].tolist()
        cells = itertools.product(*self.state_names)
        return [(*names, *values) for names, values in zip(cells, numbers, strict=False)]

    def __repr__(self) -> str:
        return f"Joint({list(self.labels)!r}, exact={self.exact})"

    def __str__(self) -> str:
        if self.table is None:
            return str(self.normaliser)
        header = [*(shortened(str(label)) for label in self.labels), "probability", "[low, high]"]
        rows = [
            [*(shortened(str(name)) for name in names), f"{probability:.6f}", outward(low, high)]
            for *names, probability, low, high in self._rows(_SHOWN_CELLS)
        ]
        table = text_table([row[:-1] if self.exact else row for row in [header, *rows]])
        hidden = self.table.size - len(rows)
        return f"{self.normaliser}\n\n{table}" + f"\n... and {counted(hidden, 'more cell')}" * (hidden > 0)


def cell_by_cell(
    whole: Answer, count: int, solve_cell: Callable[[int, Budget], Answer], budget: Budget
) -> Answer:
    """The whole's answer with estimates and bounds for `count` cells, from the log Z of each in turn.

    A cell's probability is Z(cell) / (Z(cell) + Z(other cells)), which rises with the first and falls with
    the second. A cell that is not reached has between none and all of the whole's Z.
    """
    logs = np.tile([-math.inf, math.nan, whole.upper], (count, 1))
    for cell in range(count):
        if budget.expired:
            break
        answer = solve_cell(cell, budget.within(budget.remaining / (count - cell)))
        estimate = math.nan if is_vague(answer) else answer.log_z
        logs[cell] = answer.lower, estimate, min(answer.upper, whole.upper)
    lowers, estimates, uppers = logs.T
    if uppers.max() == -math.inf:
        return Answer.exactly(-math.inf, method=whole.method)
    # The odds between cells are differences of their logs, so they are only as good as those.
    is_open = uppers > lowers
    drift = float((uppers[is_open] - lowers[is_open]).max(initial=0.0))
    drift += rounding if (rounding := _ROUNDING * abs(uppers.max())) > TOLERANCE else 0.0
    lowers, uppers = (
        each + sign * TOLERANCE * np.abs(np.nan_to_num(each, posinf=0, neginf=0))
        for each, sign in ((lowers, -1), (uppers, 1))
    )
    bounds = probability_bounds(lowers, _others(uppers), uppers, _others(lowers))
    if unsolved := np.count_nonzero(np.isnan(estimates)):
        warn_incomplete(
            f"{unsolved:,} of the joint's {counted(count, 'cell')} were not solved within the limits, "
            "so the table is rough; its bounds hold"
        )
        whole = replace(whole, converged=False, stop_reason=budget.stop_reason)
    table = within_bounds(_mixed(whole.marginals, estimates), bounds, np.array([count]))
    return replace(whole, marginals=table, marginal_bounds=bounds, drift=whole.drift + drift)


def _mixed(guesses: Floats | None, estimates: Floats) -> Floats:
    """The cells that have an estimate of log Z share out what was guessed for all of them together."""
    is_solved = estimates > -math.inf
    table = np.where(estimates == -math.inf, 0.0, 1.0 if guesses is None else guesses + _LEAST_GUESS)
    if is_solved.any():
        table[is_solved] = table[is_solved].sum() * softmax(estimates[is_solved])
    shares: Floats = table / table.sum() if table.any() else table
    return shares


def _others(logs: Floats) -> Floats:
    """For each term, the log of the sum of all the others."""
    before, after = (np.logaddexp.accumulate(np.append(-math.inf, each[:-1])) for each in (logs, logs[::-1]))
    others: Floats = np.logaddexp(before, after[::-1])
    return others
