"""The log-probability of data: log p(row) = log Z(row) - log Z, where Z(row) sums over what the row lacks.

With L <= log Z <= U and l <= log Z(row) <= u, it lies in [l - U, min(u - L, 0)], and the mean over the
rows lies between the means of these ends. Mostly l = u, since the sum has a closed form. The rounding
is that of log Z. A row with no estimate of log Z(row) or of log Z is missing, and keeps its interval.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Flags, Floats, Integers, frozen, starts_of
from .._text import Tabular, counted, text_table
from ..core.budget import DEFAULT_MEMORY, Budget, catching_interrupts
from ..core.costs import GRACE
from ..core.display import Line, showing
from ..core.risk import check_risk
from ..errors import InputError, check_callback
from ..models import IsingModel, Model
from ..models.floor import refuse_floor
from ..queries.compiled.network import compile
from ..queries.reporting import is_vague, overall_reason, warn_incomplete
from ..queries.rows import MISSING, model_rows
from ..queries.solve import solve
from ..result import NARROW, Result, within
from ..simplify.conflicts import near_zero
from ..simplify.gates import with_gates
from ..simplify.reduction import Reduction, simplify
from ..simplify.rounding import score_allowances
from ..simplify.running import check_model
from .spin_rows import Completion, SpinNeighbours, chunks, coded_spins
from .table_rows import summed_log_weights

_UNLIKELY = -1.0  # A row whose lower bound is below this is not called certain.


@dataclass(frozen=True, eq=False, repr=False)
class Likelihood(Tabular):
    """Natural logs of probabilities, with guaranteed intervals. A forbidden row has -inf."""

    mean: float  #: Over the rows; NaN if any of them is.
    lower: float
    upper: float
    rows: Floats  #: The estimate for each row; NaN where the limits left none.
    row_bounds: Floats  #: A [low, high] for each row.
    exact: bool
    stop_reason: str  #: As in `Result`.
    normaliser: Result  #: log Z. Pass it back to score other data without solving again.
    seconds: float
    likely_lower: float  #: These bound the mean, except with probability `risk`.
    likely_upper: float
    risk: float

    def __repr__(self) -> str:
        return f"Likelihood(mean={self.mean:.10g}, lower={self.lower:.10g}, upper={self.upper:.10g})"

    def __str__(self) -> str:
        known = self.rows[~np.isnan(self.rows)]
        is_narrow = self.exact or self.upper - self.lower <= NARROW
        quality = (
            "exact" if self.exact else within(self.lower, self.mean, self.upper) if is_narrow else "estimate"
        )
        mean = f"{self.mean:.10g} ({quality}), the mean of {counted(len(self.rows), 'row')}"
        if len(known) < len(self.rows):
            mean = f"missing, since only {len(known):,} of {counted(len(self.rows), 'row')} were computed"
        likely = f"{self.likely_lower:.10g} <= mean <= {self.likely_upper:.10g} (at risk {self.risk:g})"
        return text_table(
            [
                ("log-likelihood", mean),
                ("bounds", f"{self.lower:.10g} <= mean <= {self.upper:.10g}"),
            ]
            + [("likely", likely)] * (self.risk > 0 and not self.exact)
        )


def log_likelihood(
    model: Model,
    data: Any,
    *,
    normaliser: Result | None = None,
    missing: Any = None,
    encoding: str | None = None,
    time_limit: float | None = 10,
    gap: float = 1e-6,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    callback: Callable[[Result], object] | None = None,
    risk: float | None = None,
    progress: bool | None = None,
) -> Likelihood:
    """The log-probability of each row of data, given the model's evidence.

    The arguments that are not listed are those of `solve`.

    Args:
        data: A data frame, a dict of columns, a CSV file's name or `Samples`, whose columns match by
            label; or an array, whose columns are the first variables. Values are state names, or else
            indices. Blanks and variables with no column are summed out.
        normaliser: A result for this same model, to use in place of solving it. Its bounds are trusted.
        missing: Values that stand for a blank, such as `[-99, 999]`, beside the usual marks.
        encoding: That of a file; by default UTF-8.
        time_limit: Seconds for log Z and the rows together.
        callback: Called with the `Result` for log Z as it improves.
        risk: Spent on the likely bounds of log Z. A `normaliser` brings its own, which are used if its
            risk is no higher.

    Returns:
        The value for each row and their mean, each with a guaranteed interval. A row that there was no
        time for is NaN, as the mean then is, and an `IncompleteWarning` counts such rows.

    Examples:
        >>> model = cz.IsingModel([0, 0], [(0, 1)], [1], labels="ab")
        >>> cz.log_likelihood(model, {"a": [1, 1], "b": [1, None]}).rows.round(3)
        array([-0.82 , -0.693])
    """
    check_model(model, is_summed=False)
    refuse_floor(model, "log_likelihood")
    check_callback(callback)
    if normaliser is not None and not isinstance(normaliser, Result):
        raise InputError(f"normaliser must be a Result, not {type(normaliser).__name__}")
    if normaliser is not None and len(normaliser.labels) not in (0, len(model.labels)):
        raise InputError("normaliser is for other variables than the model's")
    limits: dict[str, Any] = {"memory": memory, "max_width": max_width, "threads": threads, "seed": seed}
    risk = check_risk(risk)
    rows = model_rows(data, model, encoding, missing)
    rows, gated = model._with_gate_states(rows), with_gates(model)
    budget = Budget.start(time_limit=time_limit, **limits)
    limits |= {"gap": gap}
    with catching_interrupts(), showing("scoring", progress, budget) as line:
        callback = line.beside(callback, lambda result: line.bounds(result.lower, result.upper))
        found, is_rounded = _scored(model, rows, normaliser, budget, limits, callback, risk, line)
        if is_rounded and normaliser is None and (centred := near_zero(gated, budget)[0]) is not gated:
            again = _scored(centred, rows, None, budget, limits, None, 0.0, line)[0]
            if _widest(*again.row_bounds.T) < _widest(*found.row_bounds.T):
                found = replace(again, normaliser=found.normaliser, risk=risk)
    if missing := np.count_nonzero(np.isnan(found.rows)):
        warn_incomplete(
            f"{missing:,} of {counted(len(rows), 'row')} were not computed within the limits, "
            "so they and the mean are NaN; their bounds hold"
        )
    return found


def _scored(
    model: Model,
    rows: Integers,
    given: Result | None,
    budget: Budget,
    limits: dict[str, Any],
    callback: Callable[[Result], object] | None,
    risk: float,
    line: Line,
) -> tuple[Likelihood, bool]:
    """The answer, and whether it had to allow for rounding."""
    reduction = simplify(with_gates(model), keep_scores=True)
    rows, is_allowed = _simple_rows(reduction, rows)
    weights = np.tile(_closed_forms(reduction.model, rows, budget)[:, None], 3)
    weights[~is_allowed] = -np.inf
    is_blank = is_allowed & (rows == MISSING).all(axis=1)
    left = np.flatnonzero(np.isnan(weights[:, 0]) & ~is_blank)
    seconds = budget.remaining / (2 if len(left) else 1)
    normaliser = given or solve(
        model, time_limit=seconds, callback=callback, risk=risk, marginals=False, **limits
    )
    if reduction.impossible or normaliser.upper == -np.inf:
        raise InputError("no row has a probability: the model's evidence is impossible")
    weights[left], reasons = _solved(reduction.model, rows[left], budget, limits, line)
    # A probability near 1 can be the ratio of two huge numbers.
    with np.errstate(invalid="ignore"):
        ends = np.array(
            [[[normaliser.upper, normaliser.lower]], [[normaliser.likely_upper, normaliser.likely_lower]]]
        )
        errors = score_allowances(
            reduction.model,
            np.abs(weights[:, ::2]) + np.abs(ends) + reduction.absorbed,
            weights[:, ::2] - ends,
        ).max(axis=0)
    weights[:, ::2] += errors * [-1, 1]
    if given is None and is_vague(normaliser):
        weights[weights[:, 2] > -np.inf, 1] = np.nan
    return _compared(weights, is_blank, normaliser, budget, limits["gap"], risk, reasons), bool(errors.any())


def _simple_rows(reduction: Reduction, rows: Integers) -> tuple[Integers, Flags]:
    """The rows in the simple model's numbering, and whether each keeps to the states that are left."""
    if reduction.allowed.all() and len(reduction.variables) == rows.shape[1]:
        return rows, np.ones(len(rows), np.bool_)
    is_blank, firsts = rows == MISSING, starts_of(reduction.original.cardinalities)[:-1]
    is_known = ~is_blank & reduction.allowed[firsts + rows]
    renamed = np.where(is_known[:, reduction.variables], reduction.lower_states(rows), MISSING)
    return renamed, (is_known | is_blank).all(axis=1)


def _closed_forms(model: Model, rows: Integers, budget: Budget) -> Floats:
    """log Z(row), or NaN where a solver is needed."""
    if not len(model.cardinalities):
        return np.full(len(rows), model.offset)
    if not isinstance(model, IsingModel):
        return summed_log_weights(model, rows, replace(budget, deadline=budget.deadline + GRACE))
    graph, totals = SpinNeighbours(len(model.fields), model.edges), np.empty(len(rows))
    for part in chunks(*rows.shape):
        completion = Completion(graph, coded_spins(rows[part]))
        totals[part] = model.offset + completion.sums(model.fields, model.couplings).log_weights
        totals[part][completion.left] = np.nan
    return totals


def _solved(
    model: Model, rows: Integers, budget: Budget, limits: dict[str, Any], line: Line
) -> tuple[Floats, set[str]]:
    """Rows (lower, estimate, upper) of log Z(row), while the time lasts, and why the work on them ended.

    One that is not reached weighs at least as much as any one way to fill its blanks.
    """
    if not len(rows):
        return np.empty((0, 3)), set()
    network = compile(model, time_limit=budget.remaining, **limits)
    found, _, _, reasons = network._solved_rows(rows, (), limits["gap"], budget, line)
    some = np.flatnonzero(found[:, 0] == -np.inf)
    found[some, 0] = np.minimum(model.log_weight(np.maximum(rows[some], 0)), found[some, 2])
    return found, reasons


def _compared(
    weights: Floats,
    is_blank: Flags,
    normaliser: Result,
    budget: Budget,
    gap: float,
    risk: float,
    reasons: set[str],
) -> Likelihood:
    """From rows (lower, estimate, upper) of log Z(row). A blank row is certain, whatever Z is."""

    def divided(*log_zs: float) -> Floats:
        with np.errstate(invalid="ignore"):
            logs = weights - log_zs
        logs[weights == -np.inf] = -np.inf
        logs[is_blank] = 0.0
        return np.minimum(logs, 0.0).T

    low, middle, high = likely = divided(normaliser.upper, normaliser.log_z, normaliser.lower)
    if normaliser.risk <= risk:
        likely = divided(normaliser.likely_upper, normaliser.log_z, normaliser.likely_lower)
    widest = _widest(low, high)
    # Two estimates whose ratio passes 1 say nothing of a row, unless its bounds agree that it is likely.
    estimates = np.where((middle == 0) & (low < _UNLIKELY), np.nan, middle.clip(low, high))
    reason = "gap" if widest <= 2 * gap else overall_reason({*reasons, normaliser.stop_reason, "converged"})
    return Likelihood(
        mean=float(estimates.mean()),
        lower=float(low.mean()),
        upper=float(high.mean()),
        rows=frozen(estimates),
        row_bounds=frozen(np.stack([low, high], axis=1)),
        exact=widest == 0,
        stop_reason="exact" if widest == 0 else reason,
        normaliser=normaliser,
        seconds=budget.elapsed,
        likely_lower=float(likely[0].mean()),
        likely_upper=float(likely[2].mean()),
        risk=risk,
    )


def _widest(low: Floats, high: Floats) -> float:
    return float((high[high > low] - low[high > low]).max(initial=0.0))
