"""The log-probability of data: log p(row) = log Z(row) - log Z, where Z(row) sums over what the row lacks.

With L <= log Z <= U and l <= log Z(row) <= u, it lies in [l - U, min(u - L, 0)], and the mean over the
rows lies between the means of these ends. Mostly l = u, since the sum has a closed form. The rounding
is that of log Z.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Flags, Floats, Integers, frozen, starts_of
from .._text import counted, text_table
from ..core.budget import DEFAULT_MEMORY, Budget, catching_interrupts
from ..core.risk import check_risk
from ..errors import InputError, check_callback
from ..models import FactorGraph, Model, PairwiseModel
from ..models.floor import refuse_floor
from ..queries.compiled.network import compile
from ..queries.solve import solve
from ..result import Result
from ..simplify.reduction import Reduction, simplify
from ..simplify.rounding import score_allowances
from ..simplify.running import check_model, empty_answer
from ..simplify.trivial_bounds import trivial_bounds
from .spin_rows import Completion, SpinGraph, as_spins, chunks
from .table_rows import summed_log_weights
from .tables import MISSING, as_table, model_rows

_MOST_EXPANDED = 10_000_000  # entries of shared tables, to sum over blanks without a solver
_LEAST_SECONDS = 0.05  # for a row's solver; less would make every row's bounds loose


@dataclass(frozen=True, eq=False, repr=False)
class Likelihood:
    """Natural logs of probabilities, with guaranteed intervals. A forbidden row has -inf."""

    mean: float  #: Over the rows.
    lower: float
    upper: float
    rows: Floats  #: The estimate for each row.
    row_bounds: Floats  #: A [low, high] for each row.
    exact: bool
    stop_reason: str  #: exact, gap, time or interrupted.
    normaliser: Result  #: log Z. Pass it back to score other data without solving again.
    seconds: float
    likely_lower: float  #: These bound the mean, except with probability `risk`.
    likely_upper: float
    risk: float

    def __repr__(self) -> str:
        return f"Likelihood(mean={self.mean:.10g}, lower={self.lower:.10g}, upper={self.upper:.10g})"

    def __str__(self) -> str:
        quality = "exact" if self.exact else "estimate"
        likely = f"{self.likely_lower:.10g} <= mean <= {self.likely_upper:.10g} (at risk {self.risk:g})"
        return text_table(
            [
                (
                    "log-likelihood",
                    f"{self.mean:.10g} ({quality}), the mean of {counted(len(self.rows), 'row')}",
                ),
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
        The value for each row and their mean, each with a guaranteed interval.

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
    rows = model_rows(as_table(data, set(map(str, model.labels)), encoding, missing), model)
    budget = Budget.start(time_limit=time_limit, **limits)
    limits |= {"gap": gap}
    with catching_interrupts():
        reduction = simplify(model, keep_scores=True)
        rows, is_allowed = _simple_rows(reduction, rows)
        weights = np.tile(_closed_forms(reduction.model, rows)[:, None], 3)
        weights[~is_allowed] = -np.inf
        is_blank = is_allowed & (rows == MISSING).all(axis=1)
        left = np.flatnonzero(np.isnan(weights[:, 0]) & ~is_blank)
        if normaliser is None:
            seconds = None if time_limit is None else budget.remaining / (2 if len(left) else 1)
            normaliser = solve(
                model, time_limit=seconds, callback=callback, risk=risk, marginals=False, **limits
            )
        if reduction.impossible or normaliser.upper == -np.inf:
            raise InputError("no row has a probability: the model's evidence is impossible")
        distinct, places = np.unique(rows[left], axis=0, return_inverse=True)
        solved = np.array(list(_solved(reduction.model, distinct, budget, limits))).reshape(-1, 3)
        weights[left] = solved[places.ravel()]
        sizes = np.abs(weights[:, 1]) + abs(normaliser.log_z)
        if np.isfinite(normaliser.log_z):  # a probability near 1 can be the ratio of two huge numbers
            errors = score_allowances(reduction.model, sizes, weights[:, 1] - normaliser.log_z)
            weights += np.outer(errors, [-1, 0, 1])
        return _compared(weights, is_blank, normaliser, budget, gap, risk)


def _simple_rows(reduction: Reduction, rows: Integers) -> tuple[Integers, Flags]:
    """The rows in the simple model's numbering, and whether each keeps to the states that are left."""
    if reduction.allowed.all() and len(reduction.variables) == rows.shape[1]:
        return rows, np.ones(len(rows), np.bool_)
    firsts, ranks = (
        starts_of(reduction.original.cardinalities)[:-1],
        starts_of(reduction.allowed.astype(np.int64)),
    )
    is_known = (rows != MISSING) & reduction.allowed[firsts + rows]
    renamed = np.where(is_known, ranks[firsts + rows] - ranks[firsts], MISSING)
    return renamed[:, reduction.variables], (is_known | (rows == MISSING)).all(axis=1)


def _closed_forms(model: Model, rows: Integers) -> Floats:
    """log Z(row), or NaN where a solver is needed."""
    if not len(model.cardinalities):
        return np.full(len(rows), model.offset)
    if isinstance(model, FactorGraph):
        return summed_log_weights(model, rows)
    if isinstance(model, PairwiseModel):
        is_whole, scores = (rows != MISSING).all(axis=1), np.full(len(rows), np.nan)
        scores[is_whole] = model.log_weight(rows[is_whole])
        if not is_whole.all() and model._pairs.entries <= _MOST_EXPANDED:
            scores[~is_whole] = summed_log_weights(model, rows[~is_whole])
        return scores
    graph, totals = SpinGraph(len(model.fields), model.edges), np.empty(len(rows))
    for part in chunks(*rows.shape):
        completion = Completion(graph, as_spins(rows[part]))
        totals[part] = model.offset + completion.sums(model.fields, model.couplings).log_weights
        totals[part][completion.left] = np.nan
    return totals


def _solved(
    model: Model, rows: Integers, budget: Budget, limits: dict[str, Any]
) -> Iterator[tuple[float, float, float]]:
    """(lower, estimate, upper) of log Z(row). Once the time is spent, the bounds are loose."""
    if not len(rows):
        return
    network, names = compile(model, **limits), model.state_names
    for at, row in enumerate(rows):
        if not budget.expired:
            seconds = max(budget.remaining / (len(rows) - at), _LEAST_SECONDS)
            known = zip(model.labels, names, row.tolist(), strict=True)
            evidence = {label: states[state] for label, states, state in known if state != MISSING}
            result = network.solve(evidence, targets=[], time_limit=None if seconds == np.inf else seconds)
            yield result.lower, result.log_z, result.upper
            continue
        rest = simplify(model._with(evidence=frozen(row.copy())))
        answer = trivial_bounds(rest.model, budget) if len(rest.variables) else empty_answer(rest.model)
        yield (-np.inf,) * 3 if rest.impossible else (answer.lower, answer.log_z, answer.upper)


def _compared(
    weights: Floats, is_blank: Flags, normaliser: Result, budget: Budget, gap: float, risk: float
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
    widest = float((high[high > low] - low[high > low]).max(initial=0.0))
    estimates = middle.clip(low, high)
    return Likelihood(
        mean=float(estimates.mean()),
        lower=float(low.mean()),
        upper=float(high.mean()),
        rows=frozen(estimates),
        row_bounds=frozen(np.stack([low, high], axis=1)),
        exact=widest == 0,
        stop_reason="exact" if widest == 0 else "gap" if widest <= 2 * gap else budget.stop_reason,
        normaliser=normaliser,
        seconds=budget.elapsed,
        likely_lower=float(likely[0].mean()),
        likely_upper=float(likely[2].mean()),
        risk=risk,
    )
