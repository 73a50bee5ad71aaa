"""The moments of the score and the magnetisation at each beta of a sweep, by the best method that fits.

That is enumeration; or exact, independent draws, with the variance from exact values of log Z; or else one
run of annealing, which may miss a phase.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from .._arrays import Floats, Integers, starts_of
from ..core.budget import Budget
from ..core.intervals import TOLERANCE
from ..core.risk import Share
from ..errors import InputError
from ..models import Model
from ..sampling.thermodynamics import Magnet, Moments, Probes, binder_cumulant, sampled_moments
from ..simplify.conflicts import near_zero
from ..simplify.reduction import Reduction, simplify
from ..simplify.rounding import additions, allowance, cancellable_in_scores
from .observables import Observables
from .sampling import BYTES_PER_STATE
from .small_models import enumerated
from .sweep_bounds import IMPOSSIBLE, SolvedBeta, SweepBounds

_UNKNOWN = Moments(math.nan, np.full(6, np.nan), math.inf, np.full(6, np.inf), False)
_BRIEF = 0.3  # Annealing gets so many seconds for the magnetisation alone, unless the rest took longer.
_LONGEST = 60.0  # Annealing gets so many seconds if there is no time limit.
_DRAWING_SHARE = 0.6  # Exact draws may take this share of the time that is left, if every beta is exact.
_MOST_DRAWS = 10_000  # So many give a mean to a hundredth of the spread.
_FEWEST_DRAWS = 100  # With fewer, the error of a variance is itself too rough.
_MOST_STATES = 30_000_000  # All the betas' draws together then take a few seconds.
_STATES_PER_SECOND = 4e6  # Drawing and scoring reach this rate even on a busy machine.
_ROUNDOFF = 1e-15  # A score is off by about this share of the sizes of its terms.
_EXACT_ENOUGH = 1e-5  # A specific heat whose differences agree to this share has no error to state.
_SMALL_HEAT = 0.01  # Below it, that share is taken of this value instead.


def has_magnetisation(model: Model) -> bool:
    sizes = model.cardinalities
    return len(sizes) > 0 and bool(1 < sizes.min() == sizes.max())


def measured_moments(
    reduction: Reduction | None,
    betas: Floats,
    points: list[SolvedBeta],
    bounds: SweepBounds,
    observables: Observables,
    share: Share,
    budget: Budget,
) -> list[Moments]:
    """One for each beta. What was not measured is NaN."""
    if reduction is None:
        return [_UNKNOWN] * len(betas)
    model, found = reduction.original, dict[float, Moments]()
    # The likely scores are the highest at a positive beta, and the lowest at a negative one.
    signs = {1 if beta >= 0 else -1 for beta in betas.tolist()}
    centred = {sign: near_zero(model if sign > 0 else model.scaled(-1), budget) for sign in signs}
    for sign, (same, constant) in centred.items():
        own = reduction if same is model else simplify(same, keep_scores=True)
        found |= _enumerated(own, constant, betas[(betas >= 0) == (sign > 0)], sign, observables)
    answers = {beta: point.answer for beta, point in zip(betas.tolist(), points, strict=True)}
    exact = [beta for beta, answer in answers.items() if not answer.gap and beta not in found]
    heats = {}
    if exact:
        part = len(exact) / (len(betas) - len(found))
        found |= _drawn(
            centred, exact, bounds, observables, budget.within(_DRAWING_SHARE * part * budget.remaining)
        )
        turn = budget.within(part * budget.remaining / 2)
        heats = {beta: bounds.specific_heat(beta, answers[beta].log_z, turn) for beta in exact if beta**2}
    left = [beta for beta in answers if beta not in found]
    has_heats = all(beta == 0 or heats.get(beta, (0, math.inf))[1] < math.inf for beta in left)
    if left and len(reduction.variables) and (has_magnetisation(model) or observables or not has_heats):
        seconds = _LONGEST if budget.remaining == math.inf else math.inf
        turn = budget.within(max(_BRIEF, budget.elapsed) if has_heats else seconds)
        observe = (lambda rows: observables(reduction.lift_states(rows))) if observables else None
        sampled = sampled_moments(
            reduction.model, np.array(left), Probes(_magnet(reduction), observe), share, turn
        )
        for beta, each in sampled.items():  # The runs cannot see what simplifying has rounded away.
            lost = allowance(additions(model), abs(beta) * reduction.absorbed, each.likely_lower)
            found[beta] = _with_stated_errors(each._replace(likely_lower=each.likely_lower - lost))
    return [_with_heat(found.get(beta, _UNKNOWN), beta, heats.get(beta)) for beta in answers]


def _enumerated(
    reduction: Reduction, constant: float, betas: Floats, sign: int, observables: Observables
) -> dict[float, Moments]:
    """From every allowed assignment, at the betas where rounding leaves their weights intact.

    The reduction's scores and the constant add up to the model's scores times `sign`.
    """
    if (listed := enumerated(reduction.model)) is None:
        return {}
    if reduction.impossible or not len(listed[0]):
        raise InputError(IMPOSSIBLE)
    rows, scores = listed
    places, top = rows + starts_of(reduction.model.cardinalities)[:-1], float(scores.max())
    orders, observed = _magnetisations(_magnet(reduction), places), observables(reduction.lift_states(rows))
    values, first, found = np.stack([sign * (scores - top), orders, orders**2]), orders[scores.argmax()], {}
    values[1] -= first  # so that a tiny variance keeps its digits
    for beta in betas[
        np.abs(betas) * _blur(reduction.model, abs(top) + reduction.absorbed) <= TOLERANCE
    ].tolist():
        logs, best = beta * values[0], sign * (constant + top)
        shares, total = softmax(logs), math.log(np.exp(logs).sum())
        means = values @ shares
        variances = (values - means[:, None]) ** 2 @ shares
        row = [best + means[0], variances[0], total - shares @ logs, first + means[1], variances[1]]
        found[beta] = Moments(
            total + beta * best,
            np.append(row, binder_cumulant(means[2], variances[2])),
            observed=shares @ observed,
            observed_errors=np.zeros(observed.shape[1]),
        )
    return found


def _drawn(
    centred: dict[int, tuple[Model, float]],
    betas: list[float],
    bounds: SweepBounds,
    observables: Observables,
    budget: Budget,
) -> dict[float, Moments]:
    """From exact draws, at the betas where there is time for them."""
    found, states = {}, min(_MOST_STATES, _STATES_PER_SECOND * budget.remaining) / len(betas)
    for index, beta in enumerate(betas):
        model, constant = centred[sign := 1 if beta >= 0 else -1]
        size = max(1, len(model.cardinalities))
        count = min(
            max(int(states / size), _FEWEST_DRAWS), _MOST_DRAWS, budget.memory // BYTES_PER_STATE // size
        )
        turn = replace(budget, seed=budget.seed + index).within(budget.remaining / (len(betas) - index))
        if count < _FEWEST_DRAWS or budget.expired or (rows := bounds.draws(beta, count, turn)) is None:
            continue
        kinds = int(model.cardinalities.max(initial=0))
        magnet = Magnet(np.arange(kinds), np.zeros(kinds)) if has_magnetisation(model) else None
        mean, variance, of_mean, of_variance = _with_errors(model.log_weight(rows))
        orders, observed = _magnetisations(magnet, rows), observables(rows)
        magnetic, (binder, of_binder) = _with_errors(orders), _binder_with_error(orders**2)
        blur = _blur(model, mean)
        of_mean += (of_mean > 0) * blur
        of_variance += (of_variance > 0) * blur * (blur + 2 * math.sqrt(variance))
        values = np.array([sign * (constant + mean), variance, math.nan, *magnetic[:2], binder])
        errors = np.array([of_mean, of_variance, abs(beta) * of_mean, *magnetic[2:], of_binder])
        of_observed = (observed - observed[0]).std(axis=0, ddof=1) / math.sqrt(count)
        moments = Moments(
            math.nan, values, math.inf, errors, observed=observed.mean(axis=0), observed_errors=of_observed
        )
        found[beta] = _with_stated_errors(moments)
    return found


def _blur(model: Model, score: float) -> float:
    """How far rounding may have moved a score of about this size."""
    return _ROUNDOFF * (abs(score) + cancellable_in_scores(model))


def _with_errors(values: Floats) -> tuple[float, float, float, float]:
    """The mean and the variance of independent draws, and the standard error of each."""
    count, scale, rises = len(values), float(np.ptp(values)) or 1.0, values - values[0]
    squares = ((rises - rises.mean()) / scale) ** 2  # scaled, since their own squares may overflow
    second, fourth = float(squares.mean()), float((squares**2).mean())
    variance = scale**2 * second * count / (count - 1)
    of_variance = scale**2 * math.sqrt((fourth - second**2 * (count - 3) / (count - 1)) / count)
    return float(values[0] + rises.mean()), variance, math.sqrt(variance / count), of_variance


def _binder_with_error(squares: Floats) -> tuple[float, float]:
    """From independent draws of m^2. The error is that of its linear part, in which m^2 and m^4 are tied."""
    if not (second := float(squares.mean())):
        return math.nan, math.inf
    ratios = squares / second
    linear = (ratios**2 - 2 * ratios * (ratios**2).mean()) / 3
    return 1 - float((ratios**2).mean()) / 3, float((linear - linear[0]).std(ddof=1)) / math.sqrt(
        len(squares)
    )


def _with_stated_errors(moments: Moments) -> Moments:
    """What never varied in the draws may still vary."""
    own, observed = (
        np.where(moments.is_steady & (each > 0), each, np.inf)
        for each in (moments.errors, moments.observed_errors)
    )
    return moments._replace(errors=own, observed_errors=observed)


def _with_heat(moments: Moments, beta: float, heat: tuple[float, float] | None) -> Moments:
    """With the variance from this specific heat and its error, if that is the more precise."""
    if heat is None or heat[1] >= beta**2 * moments.errors[1]:
        return moments
    values, errors = moments.values.copy(), moments.errors.copy()
    is_exact = heat[1] <= _EXACT_ENOUGH * max(heat[0], _SMALL_HEAT)
    values[1], errors[1] = heat[0] / beta**2, 0.0 if is_exact else heat[1] / beta**2
    return moments._replace(values=values, errors=errors)


def _magnetisations(magnet: Magnet | None, places: Integers) -> Floats:
    """For rows of places among the magnet's `kinds`."""
    if magnet is None:
        return np.zeros(len(places))
    count, size = len(places), len(magnet.fixed)
    cells = magnet.kinds[places] * count + np.arange(count)[:, None]
    counts = np.bincount(cells.ravel(), minlength=size * count).astype(np.float64)
    return magnet.magnetisation(counts.reshape(size, count))


def _magnet(reduction: Reduction) -> Magnet | None:
    if not has_magnetisation(reduction.original):
        return None
    size = int(reduction.original.cardinalities[0])
    kinds = reduction.kept_states % size
    return Magnet(
        kinds, reduction.allowed.reshape(-1, size).sum(axis=0) - np.bincount(kinds, minlength=size) + 0.0
    )
