"""What a physicist measures, at each of several inverse temperatures.

At beta, an assignment has weight exp(beta * score). Its energy is -score, so the mean energy is
-d log Z / d beta and the entropy is log Z + beta * energy. `sweep_bounds` proves what can be proved, one run
of annealing through all the betas estimates the rest, and `sweep_columns` joins the two.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from .._arrays import Floats, Integers, frozen, starts_of
from ..core.budget import DEFAULT_MEMORY, Budget, amount, catching_interrupts
from ..core.costs import GRACE, SPARE_MEMORY
from ..core.risk import Share, check_risk
from ..errors import InputError, check_callback
from ..models import Model
from ..models.checks import as_weights
from ..models.floor import refuse_floor
from ..planning.solver import setup_quote
from ..result import Result
from ..sampling.thermodynamics import Magnet, Moments, sampled_moments
from ..simplify.reduction import Reduction, simplify
from ..simplify.running import check_model, to_result
from .convexity import MAX_BETAS
from .small_models import enumerated
from .sweep_bounds import IMPOSSIBLE, Point, SweepBounds
from .sweep_columns import joined_columns
from .sweep_result import Sweep

_BRIEF = 0.3  # seconds of sampling where only the magnetisation needs it, unless the rest took longer
_LONGEST = 60.0  # seconds of sampling, if there is no time limit
_UNKNOWN = Moments(math.nan, np.full(5, np.nan), math.inf, np.full(5, np.inf), False)


def sweep(
    model: Model,
    betas: ArrayLike,
    *,
    time_limit: float | None = 10,
    gap: float = 1e-6,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    callback: Callable[[Result], object] | None = None,
    risk: float | None = None,
) -> Sweep:
    """log Z, energy, entropy, specific heat, magnetisation and susceptibility of each `model.scaled(beta)`.

    The arguments that are not listed are those of `solve`.

    Args:
        betas: Up to 1,000 inverse temperatures, in any order and of either sign.
        time_limit: Seconds for all of them together.
        gap: The work on one beta's bounds ends once they are this close.
        callback: Called with the bounds at each distinct beta as a `Result`, in ascending order.
        risk: The probability with which any of `likely_lower` and `likely_upper` may fail.

    Returns:
        An array for each quantity, with an entry for each beta in the order given.

    Examples:
        >>> curve = cz.sweep(cz.IsingModel([0, 0], [(0, 1)], [1.0]), [0, 1])
        >>> curve.specific_heat.round(3).tolist(), curve.magnetisation.round(3).tolist()
        ([0.0, 0.42], [0.5, 0.881])
    """
    check_model(model, is_summed=False)
    refuse_floor(model, "sweep")
    check_callback(callback)
    given, gap, risk = as_weights("betas", betas), amount("gap", gap), check_risk(risk)
    if not 1 <= len(given) <= MAX_BETAS:
        raise InputError(f"there are {len(given):,} betas; a sweep takes from 1 to {MAX_BETAS:,}")
    budget = Budget.start(
        time_limit=time_limit, memory=memory, max_width=max_width, threads=threads, seed=seed
    )
    distinct, places = np.unique(given, return_inverse=True)
    model.scaled(np.abs(distinct).max())  # refuses weights beyond the limit before any work
    for_bounds, for_annealing = Share(risk, seed).split(2)
    with catching_interrupts():
        reduction, points = _simplified(model, budget), []
        bounds = SweepBounds(model, None if reduction is None else reduction.model, distinct, gap, budget)
        for point in bounds.points(for_bounds):
            if callback is not None:
                callback(to_result(model, point.answer, budget))
            points.append(Point(replace(point.answer, marginals=None, factor_marginals=None), point.slope))
        points = bounds.tightened(points)
        moments = _moments(reduction, distinct, points, bounds, for_annealing, budget)
        reasons = {point.answer.stop_reason for point in points} | {budget.interrupted and "interrupted"}
    columns = joined_columns(distinct, points, moments, bounds, len(model.cardinalities))
    if not _has_magnetisation(model) or np.isnan(columns["magnetisation"]).any():
        columns |= {name: None for name in columns if name.startswith(("magnetisation", "susceptibility"))}
    reasons |= {"time"} if "iterations" in reasons else set()
    return Sweep(
        **{name: None if values is None else frozen(values[places]) for name, values in columns.items()},  # type: ignore[arg-type]
        stop_reason=next((name for name in ("interrupted", "time", "gap") if name in reasons), "exact"),
        seconds=budget.elapsed,
        risk=risk,
    )


def _simplified(model: Model, budget: Budget) -> Reduction | None:
    seconds, memory = setup_quote(model, False)
    if memory > max(budget.memory, SPARE_MEMORY) or seconds > budget.remaining + GRACE:
        return None
    if (reduction := simplify(model, keep_scores=True)).impossible:
        raise InputError(IMPOSSIBLE)
    return reduction


def _has_magnetisation(model: Model) -> bool:
    sizes = model.cardinalities
    return len(sizes) > 0 and bool(1 < sizes.min() == sizes.max())


def _magnet(reduction: Reduction) -> Magnet | None:
    if not _has_magnetisation(reduction.original):
        return None
    size = int(reduction.original.cardinalities[0])
    kinds = reduction.kept_states % size
    return Magnet(
        kinds, reduction.allowed.reshape(-1, size).sum(axis=0) - np.bincount(kinds, minlength=size) + 0.0
    )


def _moments(
    reduction: Reduction | None,
    betas: Floats,
    points: list[Point],
    bounds: SweepBounds,
    share: Share,
    budget: Budget,
) -> list[Moments]:
    """By enumeration, or else by annealing, with the variance from exact values of log Z where it can be."""
    if reduction is None:
        return [_UNKNOWN] * len(betas)
    simple, magnet = reduction.model, _magnet(reduction)
    if (listed := enumerated(simple)) is not None:
        if not len(listed[0]):
            raise InputError(IMPOSSIBLE)
        return _summed_moments(listed[0] + starts_of(simple.cardinalities)[:-1], listed[1], betas, magnet)
    heats, turn = (
        np.full(len(betas), np.nan),
        budget.within(_LONGEST if budget.remaining == math.inf else math.inf),
    )
    if all(point.answer.exact for point in points):
        part = budget.within(budget.remaining / 2)
        heats[:] = [
            bounds.specific_heat(beta, point.answer.log_z, part)
            for beta, point in zip(betas, points, strict=True)
        ]
    is_known = not np.isnan(heats).any()
    turn = budget.within(max(_BRIEF, budget.elapsed)) if is_known else turn
    sampled = {} if is_known and magnet is None else sampled_moments(simple, betas, magnet, share, turn)
    moments = [sampled.get(beta, _UNKNOWN) for beta in betas.tolist()]
    moments = [
        each._replace(errors=np.where(each.is_steady & (each.errors > 0), each.errors, np.inf))
        for each in moments
    ]
    for index in np.flatnonzero(~np.isnan(heats) & (betas**2 > 0)):
        values, errors = moments[index].values.copy(), moments[index].errors.copy()
        values[1], errors[1] = heats[index] / betas[index] ** 2, 0.0
        moments[index] = moments[index]._replace(values=values, errors=errors)
    return moments


def _summed_moments(states: Integers, scores: Floats, betas: Floats, magnet: Magnet | None) -> list[Moments]:
    """From every allowed assignment, as places among the flat states."""
    values = np.stack([scores, np.zeros(len(scores))])
    if magnet is not None:
        counts = np.zeros((len(magnet.fixed), len(scores)))
        np.add.at(counts, (magnet.kinds[states], np.arange(len(scores))[:, None]), 1.0)
        values[1] = magnet.magnetisation(counts)
    moments = []
    for beta in betas:
        logs = beta * (scores - (scores.max() if beta > 0 else scores.min()))
        shares, total = softmax(logs), math.log(np.exp(logs).sum())
        centred = values - values[:, [logs.argmax()]]
        means, variances = values @ shares, (centred - (centred @ shares)[:, None]) ** 2 @ shares
        row = [means[0], variances[0], total - shares @ logs, means[1], variances[1]]
        moments.append(Moments(total + float((beta * scores).max()), np.array(row)))
    return moments
