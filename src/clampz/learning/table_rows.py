"""Sums over the missing values of rows, for a simple model of any kind.

Missing variables that share no factor are summed one by one. Others are enumerated where that is cheap,
and otherwise the row is left to a solver.
"""

import math

import numpy as np
from scipy.special import logsumexp

from .._arrays import Floats, Integers, owners_of, starts_of
from ..core.budget import Budget
from ..models import Model
from ..queries.rows import MISSING
from .spin_rows import chunks

#: A row's blanks are enumerated if that takes at most this many lookups. Beyond it, a solver is faster.
_MOST_LOOKUPS = 100_000


def summed_log_weights(model: Model, rows: Integers, budget: Budget) -> Floats:
    """The log of each row's weight, summed over its missing values; NaN where a solver or time is needed."""
    (starts, scopes), totals = model._scopes(), np.full(len(rows), np.nan)
    patterns, groups = np.unique(np.packbits(rows == MISSING, axis=1), axis=0, return_inverse=True)
    order = np.argsort(groups.ravel(), kind="stable")
    owners = owners_of(starts)
    for members in np.split(order, starts_of(np.bincount(groups.ravel(), minlength=len(patterns)))[1:-1]):
        missing = rows[members[0]] == MISSING
        if missing.any() and budget.expired:
            break
        slots = np.flatnonzero(missing[scopes])
        if (np.diff(owners[slots]) > 0).all():
            slots = slots[np.argsort(scopes[slots], kind="stable")]
            for part in chunks(len(members), len(starts)):
                totals[members[part]] = _one_by_one(model, rows[members[part]], owners[slots], scopes[slots])
        elif (work := math.prod(model.cardinalities[missing][:64].tolist()) * len(owners)) <= _MOST_LOOKUPS:
            for part in chunks(len(members), work):
                totals[members[part]] = _enumerated(model, rows[members[part]], np.flatnonzero(missing))
    return totals


def _one_by_one(model: Model, rows: Integers, factors: Integers, variables: Integers) -> Floats:
    """`factors` are those with a missing variable, and `variables` theirs, in ascending order."""
    terms, rows = model._factors.terms, np.maximum(rows, 0)
    known = terms(rows)
    known[:, factors] = 0.0
    missing, firsts = np.unique(variables, return_index=True)
    sizes, sums = model.cardinalities[missing], np.full((len(rows), len(missing)), -np.inf)
    for state in range(sizes.max(initial=0)):
        rows[:, missing] = np.minimum(state, sizes - 1)
        scores = np.add.reduceat(terms(rows)[:, factors], firsts, axis=1)
        sums = np.logaddexp(sums, np.where(state < sizes, scores, -np.inf))
    totals: Floats = model.offset + known.sum(axis=1) + sums.sum(axis=1)
    return totals


def _enumerated(model: Model, rows: Integers, missing: Integers) -> Floats:
    options = np.indices(model.cardinalities[missing].tolist()).reshape(len(missing), -1).T
    filled = np.repeat(rows, len(options), axis=0)
    filled[:, missing] = np.tile(options, (len(rows), 1))
    totals: Floats = logsumexp(model.log_weight(filled).reshape(len(rows), -1), axis=1)
    return totals
