"""Moving each factor's pull on a variable into that variable's unary table, as belief propagation does.

What a factor loses its variable's table gains, so no assignment's log-weight changes, whatever is moved.
The unary tables then hold about the log-marginals, and their product is a guide that costs no backward pass.
"""

import math

import numpy as np

from ..._arrays import Floats, frozen
from ...core.jit import inlined, lean_kernel
from ...core.slices import Work
from ...models import Tables
from ...simplify.rounding import has_plain_weights
from ..buckets import copy
from ..program import factor_slices
from ..quads import LANES, load, maximum, quad, quad_of, rough_exp, rough_log, store
from ..spans import as_spans, loops_are_short
from .lanes import plus

_SWEEPS = 3  # Later sweeps tighten the bounds by under one percent.
_RAREST = 1e-9  # No marginal counts as smaller, so that what is moved is finite and costs no digits.
_SECONDS_PER_ENTRY = 7e-9  # Pairs of spins cost only this, and only once.
_SECONDS_PER_PULL = 7e-8  # Each axis of a table takes this long, apart from its entries.


def reparametrising_seconds(entries: int, links: int) -> float:
    """For a pairwise model. Pairs of spins have under four entries for each link, with their unary tables."""
    return _SWEEPS * _SECONDS_PER_ENTRY * entries * (1 if entries < 4 * links else 2)


def reparametrised(tables: Tables, marginals: Floats | None = None) -> Work[Tables]:
    """A simple model's tables, with pulls that agree with these marginals, or else with each other."""
    if not has_plain_weights(tables):  # a pull would be rounded away in one table and not in the other
        return tables
    count, values = len(tables.cardinalities), tables.values.copy()
    beliefs = values if marginals is None else np.log(np.maximum(marginals, _RAREST))
    joint, pulls = np.empty((2, int(np.diff(tables.starts).max()) + LANES))
    for _ in range(_SWEEPS):
        for first, end in factor_slices(tables):
            if first >= count:
                _move_pulls(tables, values, beliefs, marginals is None, joint, pulls, first, end)
                yield _seconds(tables, first, end, marginals is None)
    return tables._replace(values=frozen(values))


def _seconds(tables: Tables, first: int, end: int, are_own: bool) -> float:
    entries, count = float(tables.starts[end] - tables.starts[first]), end - first
    if are_own and entries == 4 * count:
        return _SECONDS_PER_ENTRY * entries
    axes = float(tables.scope_starts[end] - tables.scope_starts[first])
    return axes * (_SECONDS_PER_PULL + _SECONDS_PER_ENTRY * entries / count)


@lean_kernel
def _move_pulls(
    tables: Tables,
    values: Floats,
    beliefs: Floats,
    are_own: bool,
    joint: Floats,
    pulls: Floats,
    first: int,
    end: int,
) -> None:
    """A pull is the log of a factor's marginal under the beliefs of its other variables."""
    tables, values, beliefs, joint, pulls = as_spans((tables, values, beliefs, joint, pulls))
    loops_are_short()
    for factor in range(first, end):
        table = values[tables.starts[factor] : tables.starts[factor + 1]]
        scope = tables.scopes[tables.scope_starts[factor] : tables.scope_starts[factor + 1]]
        if are_own and len(scope) == 2 == tables.cardinalities[scope[0]] and len(table) == 4:
            _move_both(table, values[tables.starts[scope[0]] :], values[tables.starts[scope[1]] :])
            continue
        for target in scope:
            copy(table, joint[: len(table)])
            stride = run = len(table)
            for variable in scope:
                states, own = tables.cardinalities[variable], beliefs[tables.starts[variable] :]
                stride //= states
                if variable == target:
                    run = stride
                else:
                    _add_along(joint, len(table), stride, states, own, 1.0)
            states, top, strongest = tables.cardinalities[target], copy(joint, joint[: len(table)])[1], 0.0
            for entry in range(0, len(table), LANES):
                store(joint, entry, rough_exp(load(joint, entry) - top))
            for state in range(states):
                total = 0.0
                for begin in range(state * run, len(table), states * run):
                    for entry in range(begin, begin + run):
                        total += joint[entry]
                pulls[state], strongest = total, max(strongest, total)
            for state in range(0, states, LANES):
                store(
                    pulls,
                    state,
                    rough_log(load(pulls, state) / strongest + _RAREST) if strongest else quad(0.0),
                )
            _add_along(values[tables.starts[target] :], states, 1, states, pulls, 1.0)
            _add_along(table, len(table), run, states, pulls, -1.0)


@inlined
def _move_both(table: Floats, first: Floats, second: Floats) -> None:
    """For two variables of two states, whose unary tables are the beliefs. Neither pull changes the other."""
    zeros = quad_of(table[0], table[2], table[0], table[1]) + quad_of(
        second[0], second[0], first[0], first[0]
    )
    ones = quad_of(table[1], table[3], table[2], table[3]) + quad_of(second[1], second[1], first[1], first[1])
    sums = plus(False, zeros, ones)
    pulls = maximum(sums - maximum(sums, quad_of(sums[1], sums[0], sums[3], sums[2])), math.log(_RAREST))
    first[0], first[1] = first[0] + pulls[0], first[1] + pulls[1]
    second[0], second[1] = second[0] + pulls[2], second[1] + pulls[3]
    moved = quad_of(pulls[0], pulls[0], pulls[1], pulls[1]) + quad_of(pulls[2], pulls[3], pulls[2], pulls[3])
    store(table, 0, load(table, 0) - moved)


@inlined
def _add_along(table: Floats, size: int, stride: int, states: int, amounts: Floats, sign: float) -> None:
    for state in range(states):
        amount = sign * amounts[state]
        for begin in range(state * stride, size, states * stride):
            for entry in range(begin, begin + stride):
                table[entry] += amount
