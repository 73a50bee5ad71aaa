"""Restricting tables to the allowed states, into the simple form that methods work on."""

import math

import numpy as np

from .._arrays import Flags, Floats, Integers, owners_of, positions_of, starts_of, sums_by
from ..core.exact_sums import layered_sums
from ..core.jit import interpretable, kernel
from ..models import Tables
from .rounding import LARGE, STRONG

DROPPED = -2  #: This is the target of an entry that is never used.
CONSTANT = -1  #: This is the target of one that is always used.


def restrict(tables: Tables, allowed: Flags, *, from_tops: bool = True) -> tuple[Tables, Integers]:
    """Simple tables with the same log-weights on the allowed states, and where each entry went.

    Variables with one allowed state vanish. Factor i is the unary factor of variable i, and the
    later factors have distinct, ascending scopes. Where weights are large, each strong table is measured
    from its top, or else from its entry nearest zero, and the offset takes the difference exactly.
    """
    first_state = starts_of(tables.cardinalities)
    allowed_before = starts_of(allowed.astype(np.int64))
    sizes = np.diff(allowed_before[first_state])
    kept = sizes > 1
    renamed = np.where(kept, np.cumsum(kept) - 1, -1)

    live = kept[tables.scopes]
    owners, variables = owners_of(tables.scope_starts)[live], renamed[tables.scopes[live]]
    variables = variables[np.argsort(owners * len(kept) + variables, kind="stable")]
    arities = np.bincount(owners, minlength=tables.factor_count)
    hosts, new_arities, new_scopes = _merge_scopes(int(kept.sum()), arities, variables)

    shape = Tables.build(sizes[kept], new_arities, new_scopes, np.zeros(0))
    new_state = allowed_before[:-1] - np.repeat(allowed_before[first_state[:-1]], tables.cardinalities)
    targets = _targets(tables, shape, hosts, renamed, first_state, np.where(allowed, new_state, -1))
    count, forbidden = int(shape.starts[-1]) - DROPPED, tables.values == -np.inf
    if np.abs(tables.values).max(initial=0, where=~forbidden) * tables.factor_count <= LARGE:
        totals = sums_by(targets - DROPPED, tables.values, count)
        values, constants = totals[-DROPPED:], [totals[CONSTANT - DROPPED]]
    else:
        finite = np.where(forbidden | (targets == DROPPED), 0.0, tables.values)
        targets -= DROPPED  # A copy would be as large as the tables.
        layers = layered_sums(targets, finite, count, tables.factor_count)
        layers[-1][targets[forbidden]] = -np.inf
        targets += DROPPED
        del finite
        values, constants = _measured([layer[-DROPPED:] for layer in layers], shape.starts, from_tops)
        constants += [layer[CONSTANT - DROPPED] for layer in layers]
    offset = math.fsum([tables.offset, *constants])
    return Tables.build(sizes[kept], new_arities, new_scopes, values, offset), targets


def _measured(layers: list[Floats], starts: Integers, from_tops: bool) -> tuple[Floats, list[float]]:
    """The sum of the layers with the strong tables' origins taken out of it, and those origins in pieces.

    Entries that round to the same sum can hide the true top, so this repeats until no origin is strong.
    """
    constants: list[float] = []
    firsts, sizes = starts[:-1], np.diff(starts)
    while True:
        values = layers[0].copy()
        for layer in layers[1:]:
            values += layer
        ranks = values if from_tops else -np.abs(values)
        best = np.maximum.reduceat(ranks, firsts)
        strong = (np.abs(best) > STRONG) & (best > -np.inf)
        if not strong.any():
            return values, constants
        is_best = ranks == np.repeat(best, sizes)
        places = np.maximum.reduceat(np.where(is_best, np.arange(len(values)), 0), firsts)
        for layer in layers:
            origins = np.where(strong, layer[places], 0.0)
            constants += origins[origins != 0].tolist()
            layer -= np.repeat(origins, sizes)


def _merge_scopes(count: int, arities: Integers, variables: Integers) -> tuple[Integers, Integers, Integers]:
    """The new factor of each old one (-1 for a constant), and the new arities and scopes."""
    starts, hosts = starts_of(arities), np.full(len(arities), -1)
    hosts[arities == 1] = variables[starts[:-1][arities == 1]]
    new_arities, new_scopes = [np.ones(count, np.int64)], [np.arange(count)]
    for arity in np.flatnonzero(np.bincount(arities)[2:]) + 2:
        factors = np.flatnonzero(arities == arity)
        rows = variables[positions_of(starts, factors)].reshape(-1, arity)
        order = np.lexsort(rows.T[::-1])
        rows = rows[order]
        is_new = np.concatenate([[True], (rows[1:] != rows[:-1]).any(axis=1)])
        hosts[factors[order]] = sum(map(len, new_arities)) + np.cumsum(is_new) - 1
        new_arities.append(np.full(is_new.sum(), arity))
        new_scopes.append(rows[is_new].ravel())
    return hosts, np.concatenate(new_arities), np.concatenate(new_scopes)


@interpretable()
@kernel
def _targets(
    old: Tables, new: Tables, hosts: Integers, renamed: Integers, first_state: Integers, new_state: Integers
) -> Integers:
    targets = np.empty(len(old.values), np.int64)
    strides = np.zeros(len(new.cardinalities) + 1, np.int64)  # the last serves vanished variables
    for factor in range(len(hosts)):
        host, stride = hosts[factor], 1
        if host >= 0:
            for slot in range(new.scope_starts[host + 1] - 1, new.scope_starts[host] - 1, -1):
                strides[new.scopes[slot]] = stride
                stride *= new.cardinalities[new.scopes[slot]]
        first, filled = old.starts[factor], 1
        targets[first] = new.starts[host] if host >= 0 else CONSTANT
        for slot in range(old.scope_starts[factor + 1] - 1, old.scope_starts[factor] - 1, -1):
            variable = old.scopes[slot]
            for state in range(old.cardinalities[variable] - 1, -1, -1):
                image = new_state[first_state[variable] + state]
                for entry in range(first, first + filled):
                    gone = image < 0 or targets[entry] == DROPPED
                    moved = targets[entry] + image * strides[renamed[variable]]
                    targets[entry + state * filled] = DROPPED if gone else moved
            filled *= old.cardinalities[variable]
    return targets
