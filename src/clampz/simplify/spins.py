"""Simple Ising models: from evidence on spins, and from binary tables where rounding allows."""

import math

import numpy as np

from .._arrays import Floats, sums_by
from ..core.exact_sums import exact_sums_by
from ..models import IsingModel, Tables
from ..models.base import FREE
from .rounding import LARGE, STRONG, additions, allowance

_CANCELLING = 4  # Tables would round less than spins only if the means are this many times log Z.


def largest_weight(model: IsingModel) -> float:
    return float(np.abs(np.concatenate([model.fields, model.couplings])).max(initial=0))


def simple_spins(model: IsingModel, largest: float) -> IsingModel:
    """The model without its observed spins and repeated edges. `largest` is its `largest_weight`."""
    fields, offset, couplings = model.fields, model.offset, model.couplings
    first, second = model.edges.T
    free = model.evidence == FREE
    add_up = sums_by if largest * (len(fields) + len(couplings)) <= LARGE else exact_sums_by
    if not free.all():
        count, spins = int(free.sum()), np.where(free, 1.0, 2.0 * model.evidence - 1)
        renamed = np.where(free, np.cumsum(free) - 1, count)  # the last sum is the offset
        inside = free[first] & free[second]
        one, other = first[~inside], second[~inside]
        totals = add_up(
            np.concatenate([renamed, np.minimum(renamed[one], renamed[other]), [count]]),
            np.concatenate([fields * spins, couplings[~inside] * spins[one] * spins[other], [offset]]),
            count + 1,
        )
        fields, offset = totals[:count], float(totals[count])
        first, second, couplings = renamed[first[inside]], renamed[second[inside]], couplings[inside]
    keys = np.minimum(first, second) * len(fields) + np.maximum(first, second)
    if not (keys[1:] > keys[:-1]).all():
        keys, merged = np.unique(keys, return_inverse=True)
        couplings = (add_up if len(keys) < len(merged) else sums_by)(merged, couplings, len(keys))
    elif free.all() and couplings.all() and (first < second).all():
        return IsingModel._trusted(fields, model.edges, couplings, offset)
    edges = np.stack(np.divmod(keys[couplings != 0], max(1, len(fields))), axis=1)
    return IsingModel._trusted(fields, edges, couplings[couplings != 0], offset)


def offset_cancels(model: IsingModel) -> bool:
    """Whether the offset would cancel strong weights, which as tables are measured from their tops.

    Tables would round no less if the weak weights add up to more than the offset.
    """
    if model.offset >= 0 or not allowance(additions(model), -model.offset, 0.0):
        return False
    sizes = np.abs(np.concatenate([model.fields, model.couplings]))
    return bool(-model.offset / 2 < sizes[sizes > STRONG / 8].sum() and sizes.sum() < -2 * model.offset)


def as_spins(tables: Tables, *, keep_edges: bool, always: bool) -> IsingModel | None:
    """Simple tables as an Ising model, if they are binary, pairwise and positive, and it rounds as little.

    Spins mix a table's entries, so a huge one, such as -1e30 for "never", would erase the others. They also
    move each table's mean into the offset, which must then cancel if log Z is small.
    """
    count = len(tables.cardinalities)
    if (tables.cardinalities != 2).any() or (tables.arities > 2).any():
        return None
    largest = np.abs(tables.values).max(initial=0)
    if largest == np.inf or (largest > 2 * LARGE and not always):
        return None
    unary, pairs = tables.values[: 2 * count].reshape(-1, 2), tables.values[2 * count :].reshape(-1, 4)
    low, high = unary.T
    both_low, low_high, high_low, both_high = pairs.T
    edges = tables.scopes[count:].reshape(-1, 2)
    agree, differ = both_high + both_low, high_low + low_high
    rise, tilt = both_high - both_low, high_low - low_high
    fields = (high - low) / 2 + sums_by(
        edges.ravel(), np.stack([rise + tilt, rise - tilt], 1).ravel() / 4, count
    )
    means = float((high + low).sum() / 2 + (agree + differ).sum() / 4)
    used = (agree != differ) | keep_edges
    spins = IsingModel._trusted(fields, edges[used], (agree - differ)[used] / 4, tables.offset + means)
    if always or not allowance(additions(spins), abs(means), 0.0):
        return spins
    log_z = tables.offset + _guess(unary, pairs)
    cancels = abs(means) > _CANCELLING * abs(log_z) and allowance(additions(spins), abs(means), log_z)
    is_harmful = offset_cancels(spins) or cancels
    return None if is_harmful else spins


def _guess(unary: Floats, pairs: Floats) -> float:
    """log Z if the tables were independent under uniform states. It is 0 for a Bayesian network."""
    sums = np.logaddexp.reduce(unary, axis=1).sum() + np.logaddexp.reduce(pairs, axis=1).sum()
    return float(sums) - len(pairs) * math.log(4)
