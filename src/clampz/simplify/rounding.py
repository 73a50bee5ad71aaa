"""What rounding can do to the answer for a simple model, and the allowance for it.

On its way into log Z, a log-weight passes through at most one addition for each factor and one for each
variable, and each addition rounds by 2^-53 of the running total. That is within the tolerance of
1e-9 max(1, |log Z|) unless the total passes through values far above |log Z|, or there are millions of terms.
"""

import math

import numpy as np
from scipy.special import logsumexp

from .._arrays import Floats, starts_of
from ..core.intervals import TOLERANCE
from ..models import IsingModel, Model, Tables

#: Sums of a few log-weights up to this size round by under 1e-11. Larger ones need care.
LARGE = 1e4
#: Tables with an entry above this size are measured from their tops, since many of them make a large total.
STRONG = 32.0
_PLAIN = 1e3  # beyond the log of any float
_ROUNDOFF = 2.0**-53
_SLACK = TOLERANCE / 2
_FIXED_ADDITIONS = 16  # for the offset, and the tables that meet in one step
_ORDINARY_LOSS = 100.0  # for each factor; only large weights in conflict put log Z further below the tops


def has_plain_weights(tables: Tables) -> bool:
    """Whether no entry is so large that taking it from another could round away what matters."""
    return bool(np.abs(tables.values).max(initial=0, where=tables.values > -np.inf) <= _PLAIN)


def additions(model: Model) -> int:
    """The most that one log-weight passes through. Every variable may have a unary factor."""
    if isinstance(model, IsingModel):
        factors = len(model.fields) + len(model.edges)
    elif (pairs := model._pairs) is not None:
        factors = len(pairs.unaries) + len(pairs.edges)
    else:
        factors = model.tables.factor_count
    return _FIXED_ADDITIONS + factors + len(model.cardinalities)


def allowance(count: int, total: float, value: float) -> float:
    """How far `value` may be off after `count` additions through `total`, or 0 within the tolerance."""
    error = count * _ROUNDOFF * total
    return error if error > _SLACK * max(1.0, abs(value)) else 0.0


def allowance_for(model: Model, value: float, shift: float = 0.0) -> float:
    """The same for a bound on log Z of a simple model, to which `shift` has been added.

    The running total lies between the sum of the positive terms and that of the negative ones. Summing over a
    variable's states is a positive term too.
    """
    if not math.isfinite(value):
        return 0.0
    own, count, positive = value - shift, additions(model), cancellable(model)

    def given(entropy: float) -> float:
        return allowance(count, max(own, positive + entropy) + max(-own, 0.0), value)

    if isinstance(model, IsingModel):
        return given(0.0)
    return given(float(np.log(model.cardinalities).sum())) and given(_most_entropy(model))


def _most_entropy(model: Model) -> float:
    """The most by which log Z of any part of a simple model can pass the sum of its positive tops.

    Sum the variables out from the last. Each meets the factors that end in it, so it adds no more than the
    greatest sum of any one of those. In a Bayesian network that lists parents first, that is nothing.
    """
    gains = np.log(model.cardinalities)
    if (pairs := model._pairs) is not None:
        alone, joint = (
            logsumexp(each, axis=-1).max(axis=1) - each.max(axis=(1, 2), initial=0)
            for each in (pairs.unaries[:, None], pairs.stack)
        )
        np.minimum.at(gains, pairs.edges[pairs.weights == 1, 1], joint[pairs.kinds[pairs.weights == 1]])
        return float(np.minimum(gains, alone).clip(0).sum())
    tables = model.tables
    lasts, sizes = tables.scopes[tables.scope_starts[1:] - 1], np.diff(tables.starts)
    tops, rows = np.maximum.reduceat(tables.values, tables.starts[:-1]), sizes // model.cardinalities[lasts]
    weights = np.exp(tables.values - np.repeat(tops, sizes))
    sums = np.add.reduceat(weights, starts_of(np.repeat(model.cardinalities[lasts], rows))[:-1])
    np.minimum.at(gains, lasts, np.log(np.maximum.reduceat(sums, starts_of(rows)[:-1])) + np.minimum(tops, 0))
    return float(gains.clip(0).sum())


def cancellable(model: Model) -> float:
    """The size of what can cancel in a simple model: its offset, and the positive tops of its tables.

    Spins add nothing, since without the offset their log Z is positive and exceeds that of any sub-model.
    """
    if isinstance(model, IsingModel):
        return abs(model.offset)
    if model._pairs is not None:
        tops = np.concatenate([model._pairs.unaries.max(axis=1), model._pairs.extremes()[1]])
    else:
        tops = np.maximum.reduceat(model.tables.values, model.tables.starts[:-1])
    return abs(model.offset) + float(tops.sum(where=tops > 0))


def cancellable_in_scores(model: Model) -> float:
    """The sizes of a score's terms add up to at most its own size and this: twice the positive ones."""
    positive = cancellable(model)
    if isinstance(model, IsingModel):
        positive += float(np.abs(model.fields).sum() + np.abs(model.couplings).sum())
    return 2 * positive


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
    if isinstance(model, IsingModel) or not 2 * _SLACK < drift < math.inf:
        return 0.0
    if (pairs := model._pairs) is not None:
        values = np.concatenate([pairs.unaries.ravel(), pairs.extremes()[0]])
        factors = len(pairs.unaries) + len(pairs.edges)
    else:
        values, factors = model.tables.values, model.tables.factor_count
    is_large = absorbed or values.min(initial=0, where=values > -np.inf) < -LARGE
    return drift if is_large and loss > _ORDINARY_LOSS * factors else 0.0
