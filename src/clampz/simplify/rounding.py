"""What rounding can do to the answer for a simple model, and the allowance for it.

On its way into log Z, a log-weight passes through at most one addition for each factor and one for each
variable, and each addition rounds by 2^-53 of the running total. That is within the tolerance of
1e-9 max(1, |log Z|) unless the total passes through values far above |log Z|, or there are millions of terms.
"""

import math

import numpy as np

from .._arrays import Floats, softmax_runs, starts_of
from ..core.intervals import TOLERANCE
from ..models import IsingModel, Model, Tables

#: Sums of a few log-weights up to this size round by under 1e-11. Larger ones need care.
LARGE = 1e4
#: Tables with an entry above this size are measured from their tops, since many of them make a large total.
STRONG = 32.0
_PLAIN = 1e3  # The log of any float is smaller than this.
_ROUNDOFF = 2.0**-53  # One addition rounds by at most this share of its result.
_SLACK = TOLERANCE / 2  # An error below this share of a value needs no allowance.
_FIXED_ADDITIONS = 16  # The offset, and the tables that meet in one step, add so many.
_ORDINARY_LOSS = 100.0  # Only large weights in conflict put log Z further below the tops, for each factor.


def has_plain_weights(tables: Tables) -> bool:
    """Whether no entry is so large that taking it from another could round away what matters."""
    return bool(np.abs(tables.values).max(initial=0, where=tables.values > -np.inf) <= _PLAIN)


def additions(model: Model) -> int:
    """The most that one log-weight passes through. Every variable may have a unary factor."""
    return _FIXED_ADDITIONS + model._factors.factor_count + len(model.cardinalities)


def allowance(count: int, total: float, value: float) -> float:
    """How far `value` may be off after `count` additions through `total`, or 0 within the tolerance."""
    error = count * _ROUNDOFF * total
    return error if error > _SLACK * max(1.0, abs(value)) else 0.0


def allowance_for(model: Model, value: float, shift: float = 0.0) -> float:
    """The same for a bound on log Z of a simple model, to which `shift` has been added.

    The running total lies between the sum of the positive terms and that of the negative ones. Summing over a
    variable's states is a positive term too. Of spins only the offset can cancel, since without it their
    log Z is positive and exceeds that of any sub-model.
    """
    if not math.isfinite(value):
        return 0.0
    own, count = value - shift, additions(model)

    def given(positive: float) -> float:
        return allowance(count, max(own, positive) + max(-own, 0.0), value)

    if isinstance(model, IsingModel):
        return given(abs(model.offset))
    positive = _cancellable(model)
    return given(positive + float(np.log(model.cardinalities).sum())) and given(
        positive + _most_entropy(model)
    )


def _most_entropy(model: Model) -> float:
    """The most by which log Z of any part of a simple model can pass the sum of its positive tops.

    Sum the variables out from the last. Each meets the factors that end in it, so it adds no more than the
    greatest sum of any one of those. In a Bayesian network that lists parents first, that is nothing.
    """
    factors, count = model._factors, len(model.cardinalities)
    gains = softmax_runs(factors.unary_logs(), starts_of(model.cardinalities))[1]
    gains = np.minimum(gains - factors.tops()[:count].clip(0), np.log(model.cardinalities))
    tables, kinds, weights = factors.joint()
    sizes, tops = np.diff(tables.starts), np.nan_to_num(tables.tops(), neginf=0)
    widths = tables.cardinalities[tables.scopes[tables.scope_starts[1:] - 1]]
    shares = np.exp(tables.values - np.repeat(tops, sizes))
    sums = np.add.reduceat(shares, starts_of(np.repeat(widths, sizes // widths))[:-1])
    greatest = np.maximum.reduceat(sums, starts_of(sizes // widths)[:-1]).clip(1)
    lasts = factors.scopes[np.cumsum(factors.arities)[count:] - 1]
    np.minimum.at(gains, lasts[weights == 1], (np.log(greatest) + np.minimum(tops, 0))[kinds[weights == 1]])
    return float(gains.clip(0).sum())


def _cancellable(model: Model) -> float:
    """The size of what can cancel in a model: its offset, and the positive tops of its factors."""
    tops = model._factors.tops()
    return abs(model._factors.offset) + float(tops.sum(where=tops > 0))


def cancellable_in_scores(model: Model) -> float:
    """The sizes of a score's terms add up to at most its own size and this: twice the positive ones."""
    return 2 * _cancellable(model)


def score_allowances(model: Model, sizes: Floats, values: Floats) -> Floats:
    """As `allowance`, for values made from scores or mean scores of any model. `sizes` add up their sizes."""
    totals, values = sizes + cancellable_in_scores(model), np.abs(values)
    errors = additions(model) * _ROUNDOFF * totals
    return np.where(errors > _SLACK * np.maximum(1, values), errors, 0.0)


def marginal_drift(model: Model, log_z: float, absorbed: float) -> float:
    """How far the log-odds of marginals may be off, or 0 if that is within the tolerance.

    Large tables have their tops at 0. Where they conflict, every assignment still has a large score, and
    the small differences between assignments are rounded. `absorbed` is such loss as the offset has taken in.
    """
    loss = model.offset - log_z + absorbed
    drift = _FIXED_ADDITIONS * _ROUNDOFF * loss
    if not 2 * _SLACK < drift < math.inf:
        return 0.0
    is_large = absorbed or model._factors.lows().min() < -LARGE
    return drift if is_large and loss > _ORDINARY_LOSS * model._factors.factor_count else 0.0
