"""How much each goal matters to a query, and how far the ledger is from it.

A goal's *stake* is in nats, so that it compares with those of other goals and other problems. A bound's is
its distance from the estimate. The others have a fixed share of the gap while they are wanted.
"""

import math
from typing import NamedTuple

from ..core.engine import Goal, Query
from ..core.estimates import VAGUE
from ..core.finding import Estimate, Finding
from ..core.ledger import Ledger

#: The estimate may be wrong, so each bound is taken to be at least a share of the gap from log Z: the first
#: share if the estimate has a small standard error, and the second if it has none.
_LEAST_SIDE = (0.02, 0.3)
_ERRORS = 3.0  # Between the two, it is taken to be at least so many standard errors away.
# A user who asks for a smaller gap is taken to want exact marginals, if they can be had.
_NEARLY_EXACT = 1e-4
#: Propagation converges far faster than a bound, so it needs little of the time, unless there is no estimate.
_ESTIMATE_STAKES = {False: 0.06, True: 0.6}
_ERROR_STAKE = 0.6  # Sampling has this share of the gap while the estimate is noisy.
_NOISY = 0.35  # At this standard error it has half of that.
_PRECISE = 0.003  # At this one it has none.
_UNSTEADY = 3.0  # An error that cannot be stated is taken to be this many times what the scatter gives.
_LIKELY_STAKE = 1.5  # A user who names a risk cares more for the likely bounds than for the sure ones.
_SUPPORTING = 0.5  # Samplers build on the bounds, so these keep a share of their stake when draws are wanted.
_WIDEST = 1 - 1e-6  # Intervals are taken to be no wider, so that their distance is finite.


class Standing(NamedTuple):
    """Where a problem stands on one goal."""

    stake: float
    best: float = math.nan  #: The ledger's level, as `levels_of` measures it, or NaN if there is no measure.
    ideal: float = 0.0  #: The level that no engine can pass.


def levels_of(finding: Finding, count: int) -> dict[Goal, float]:
    """How good a finding is on each goal that it has a measure for. Lower is better."""
    lower = max(finding.lower, finding.score)
    levels = {
        Goal.LOWER: -lower,
        Goal.UPPER: finding.upper,
        Goal.LIKELY_LOWER: -max(finding.likely_lower, lower),
        Goal.LIKELY_UPPER: min(finding.likely_upper, finding.upper),
        Goal.ERROR: math.inf if finding.estimate is None else _error(finding.estimate),
        Goal.INTERVALS: _width(finding),
        Goal.DRAWS: math.inf if finding.draws is None else count / finding.draws.effective_size,
    }
    return {goal: level for goal, level in levels.items() if math.isfinite(level)}


def standings(query: Query, ledger: Ledger, size: int, has_marginals: bool) -> dict[Goal, Standing]:
    """The goals that are still wanted for a problem of `size` variables: none, once it is answered."""
    if ledger.impossible:
        return {}
    gap = ledger.gap if math.isfinite(ledger.gap) else float(size)
    scale, estimate = max(gap, _NEARLY_EXACT), ledger.bare_estimate()
    if query.task == "draw":
        if ledger.draws is not None and math.isfinite(ledger.draws.drift):
            return {}
        shortfall = math.inf if ledger.draws is None else query.count / ledger.draws.effective_size
        wanted = {Goal.EXACT: Standing(scale), Goal.DRAWS: Standing(scale, shortfall)}
        sides = _sides(ledger.lower, ledger.upper, estimate, gap, _SUPPORTING)
        return wanted | dict(zip((Goal.LOWER, Goal.UPPER), sides, strict=True))
    if ledger.is_exact(query.needs_marginals):
        return {}
    is_close, wanted = ledger.gap <= query.gap, {}
    if not is_close or (query.needs_marginals and query.gap < _NEARLY_EXACT):
        wanted[Goal.EXACT] = Standing(scale)
    if query.marginal_bounds and (not is_close or ledger.marginal_bounds is None):
        wanted[Goal.INTERVALS] = Standing(scale, _width(ledger))
    if query.needs_marginals and not has_marginals:
        wanted[Goal.ESTIMATE] = Standing(scale)
    if is_close:
        return wanted
    wanted[Goal.LOWER], wanted[Goal.UPPER] = _sides(ledger.lower, ledger.upper, estimate, gap, 1.0)
    if query.task == "max":
        return wanted
    if query.risk and (likely_gap := min(ledger.likely_gap, gap)) > _PRECISE:
        weight = _LIKELY_STAKE * gap / likely_gap
        likely = _sides(ledger.likely_lower, ledger.likely_upper, estimate, likely_gap, weight)
        wanted[Goal.LIKELY_LOWER], wanted[Goal.LIKELY_UPPER] = likely
    wanted.setdefault(
        Goal.ESTIMATE, Standing(_ESTIMATE_STAKES[estimate.basis == "bounds" and gap > VAGUE] * gap)
    )
    best = min(map(_error, ledger.estimates.values()), default=math.inf)
    if (error := min(_error(estimate), gap / 2)) > _PRECISE:
        wanted[Goal.ERROR] = Standing(_ERROR_STAKE * gap * error / (error + _NOISY), best)
    return wanted


def _sides(
    lower: float, upper: float, estimate: Estimate, gap: float, weight: float
) -> tuple[Standing, Standing]:
    """A side that has no bound yet has the whole gap at stake."""
    margin = min(max(_ERRORS * _error(estimate), _LEAST_SIDE[0] * gap), _LEAST_SIDE[1] * gap)
    is_blind = estimate.basis == "bounds" and math.isfinite(upper - lower)
    middle = min(max((lower + upper) / 2 if is_blind else estimate.log_z, lower + margin), upper - margin)
    below, above = (distance if distance < math.inf else gap for distance in (middle - lower, upper - middle))
    return Standing(weight * below, -lower, -middle), Standing(weight * above, upper, middle)


def _error(estimate: Estimate) -> float:
    if estimate.standard_error is None:
        return math.inf
    return estimate.standard_error * (1 if estimate.is_steady else _UNSTEADY)


def _width(holder: Finding | Ledger) -> float:
    """The mean width of the marginals' intervals, on a scale that still tells wide ones apart."""
    if (bounds := holder.marginal_bounds) is None:
        return math.inf
    return -math.log1p(-min(float(bounds[:, 1].mean() - bounds[:, 0].mean()), _WIDEST))
