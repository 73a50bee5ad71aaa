"""What a physicist measures, at each of several inverse temperatures.

At beta, an assignment has weight exp(beta * score). Its energy is -score, so the mean energy is
-d log Z / d beta and the entropy is log Z + beta * energy. `sweep_bounds` proves what can be proved,
`sweep_moments` measures the rest, and `sweep_columns` joins the two.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Integers, frozen
from .._text import counted
from ..core.budget import DEFAULT_MEMORY, Budget, amount, catching_interrupts
from ..core.costs import GRACE, SPARE_MEMORY
from ..core.display import showing
from ..core.risk import Share, check_risk
from ..errors import InputError, check_callback
from ..models import Model
from ..models.checks import as_weights
from ..models.floor import refuse_floor
from ..planning.solver import setup_quote
from ..result import Result
from ..simplify.reduction import Reduction, simplify
from ..simplify.running import check_model, to_result
from .convexity import MAX_BETAS
from .observables import Function, Observables
from .reporting import overall_reason, warn_incomplete
from .sweep_bounds import IMPOSSIBLE, SolvedBeta, SweepBounds
from .sweep_columns import joined_columns
from .sweep_moments import has_magnetisation, measured_moments
from .sweep_result import Sweep

_VALUES = ("log_z", "energy", "entropy", "specific_heat", "magnetisation", "susceptibility")


def sweep(
    model: Model,
    betas: ArrayLike,
    *,
    observables: Mapping[str, Function] | None = None,
    time_limit: float | None = 10,
    gap: float = 1e-6,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    callback: Callable[[Result], object] | None = None,
    risk: float | None = None,
    progress: bool | None = None,
) -> Sweep:
    """log Z, energy, entropy, specific heat and the magnetic moments of each `model.scaled(beta)`.

    The arguments that are not listed are those of `solve`.

    Args:
        betas: Up to 1,000 inverse temperatures, in any order and of either sign.
        observables: Further functions to average, by name. Each is like that of `expectation`.
        time_limit: Seconds for all of them together.
        gap: The work on one beta's bounds ends once they are this close.
        callback: Called with the bounds at each distinct beta as a `Result`, in ascending order.
        risk: The probability with which any of `likely_lower` and `likely_upper` may fail.

    Returns:
        An array for each quantity, with an entry for each beta in the order given. An entry that there was
        no time for is NaN, and an `IncompleteWarning` counts such entries.

    Examples:
        >>> curve = cz.sweep(cz.IsingModel([0, 0], [(0, 1)], [1.0]), [0, 1])
        >>> curve.specific_heat.round(3).tolist(), curve.magnetisation.round(3).tolist()
        ([0.0, 0.42], [0.5, 0.881])
    """
    check_model(model, is_summed=False)
    refuse_floor(model, "sweep")
    check_callback(callback)
    functions = Observables(observables)
    given, gap, risk = as_weights("betas", betas), amount("gap", gap), check_risk(risk)
    if not 1 <= len(given) <= MAX_BETAS:
        raise InputError(f"there are {len(given):,} betas; a sweep takes from 1 to {MAX_BETAS:,}")
    budget = Budget.start(
        time_limit=time_limit, memory=memory, max_width=max_width, threads=threads, seed=seed
    )
    distinct, places = np.unique(given, return_inverse=True)
    model.scaled(np.abs(distinct).max())  # refuses weights beyond the limit before any work
    for_bounds, for_annealing = Share(risk, seed).split(2)
    with catching_interrupts(), showing("sweeping", progress, budget) as line:
        reduction, points = _simplified(model, budget), []
        bounds = SweepBounds(model, None if reduction is None else reduction.model, distinct, gap, budget)
        for point in bounds.points(for_bounds):
            if callback is not None:
                callback(to_result(model, point.answer, budget))
            points.append(
                SolvedBeta(replace(point.answer, marginals=None, factor_marginals=None), point.slope)
            )
            line.update(None, f"bounds at {len(points):,} of {counted(len(distinct), 'beta')}")
        points = bounds.tightened(points)
        moments = measured_moments(reduction, distinct, points, bounds, functions, for_annealing, budget)
        reasons = {point.answer.stop_reason for point in points}
        reasons.add("interrupted" if budget.interrupted else "exact")
    columns = joined_columns(distinct, points, moments, bounds, functions, len(model.cardinalities))
    if not has_magnetisation(model):
        columns |= {
            name: None for name in columns if name.startswith(("magnetisation", "susceptibility", "binder"))
        }
    counts = {name: np.isnan(columns[name][places]).sum() for name in _VALUES if columns[name] is not None}
    for name, means in columns["observables"].items():
        counts[f"the observable {name!r}"] = np.isnan(means[places]).reshape(len(given), -1).any(axis=1).sum()
    if missing := [f"{name} at {count:,}" for name, count in counts.items() if count]:
        warn_incomplete(
            f"some values were not computed within the limits, and are missing: {', '.join(missing)} "
            f"of {counted(len(given), 'beta')}"
        )
        reasons.add("memory" if setup_quote(model, False).memory > budget.memory else "time")
    return Sweep(
        **{name: _as_given(values, places) for name, values in columns.items()},
        stop_reason=overall_reason(reasons),
        seconds=budget.elapsed,
        risk=risk,
    )


def _as_given(values: Any, places: Integers) -> Any:
    """In the order of the user's betas."""
    if isinstance(values, dict):
        return {name: frozen(each[places]) for name, each in values.items()}
    return None if values is None else frozen(values[places])


def _simplified(model: Model, budget: Budget) -> Reduction | None:
    seconds, memory = setup_quote(model, False)
    if memory > max(budget.memory, SPARE_MEMORY) or seconds > budget.remaining + GRACE:
        return None
    if (reduction := simplify(model, keep_scores=True)).impossible:
        raise InputError(IMPOSSIBLE)
    return reduction
