"""A simple model as clauses over weighted bits, with the same Z.

A variable of two states is one bit, and any other has a bit for each state, exactly one of them set. A
*cube* is a set of entries of a table on which some of its variables are fixed and the rest are free. The
zeros of a table are covered by cubes, each of which gives a clause. So are the entries that differ from the
table's *base* value, and each of those cubes gets a new bit, which is set exactly when the cube holds and
which carries the difference. The assignments of the model and the solutions of the clauses thus correspond
one to one, with equal weights. Every state has support, so no clause has fewer than two literals.
"""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import Flags, Floats, Integers, positions_of, starts_of
from ..core.jit import lean_kernel, lean_subroutine
from ..models import Tables
from ..simplify.feasibility import literals_of_states
from ..simplify.rounding import STRONG


class WeightedClauses(NamedTuple):
    """The literal `2 * bit + value` says that the bit has that value, so `literal ^ 1` is its negation."""

    starts: Integers
    literals: Integers
    log_weights: Floats  #: One for each literal.
    offset: float
    state_literals: Integers  #: The literal that holds when a variable has a state, for each state of each.

    @property
    def bit_count(self) -> int:
        return len(self.log_weights) // 2


class _Cubes(NamedTuple):
    sizes: Integers
    states: Integers  #: Those that each cube fixes, numbered over all variables.
    values: Floats


def count_weighted_entries(tables: Tables) -> int:
    """How many entries of the tables over several variables would need a bit, at most."""
    differs = (tables.values != np.repeat(_base_values(tables), np.diff(tables.starts))) & (
        tables.values > -np.inf
    )
    return int(np.count_nonzero(differs[tables.starts[len(tables.cardinalities)] :]))


def encode(tables: Tables) -> WeightedClauses:
    sizes = tables.cardinalities
    first_state, first_bit = starts_of(sizes), starts_of(np.where(sizes == 2, 1, sizes))
    state_literals = literals_of_states(sizes)

    bases = _base_values(tables)
    bases[: len(sizes)] = 0.0
    cubes = _cover(tables, bases)
    cube_starts, members = starts_of(cubes.sizes), state_literals[cubes.states]
    is_soft = cubes.values > -np.inf
    hard, single = np.flatnonzero(~is_soft), np.flatnonzero(is_soft & (cubes.sizes == 1))
    joint = np.flatnonzero(is_soft & (cubes.sizes > 1))
    holds = 2 * (first_bit[-1] + np.arange(len(joint))) + 1

    log_weights = np.zeros(2 * (first_bit[-1] + len(joint)))
    log_weights[state_literals] = tables.values[: len(state_literals)]
    np.add.at(log_weights, members[cube_starts[single]], cubes.values[single])
    log_weights[holds] = cubes.values[joint]

    conditions, lengths = members[positions_of(cube_starts, joint)], cubes.sizes[joint]
    groups = [
        (cubes.sizes[hard], members[positions_of(cube_starts, hard)] ^ 1),
        (lengths + 1, np.insert(conditions ^ 1, starts_of(lengths)[:-1], holds)),
        _rows(np.stack([np.repeat(holds ^ 1, lengths), conditions], axis=1)),
    ]
    for size in np.unique(sizes[sizes > 2]):
        choices = state_literals[first_state[:-1][sizes == size, None] + np.arange(size)]
        pairs = np.stack(np.triu_indices(size, 1), axis=1)
        groups += [_rows(choices), _rows(choices[:, pairs].reshape(-1, 2) ^ 1)]
    arities, literals = map(np.concatenate, zip(*groups, strict=True))
    offset = math.fsum([tables.offset, *bases.tolist()])
    return WeightedClauses(starts_of(arities), literals, log_weights, offset, state_literals)


def _rows(clauses: Integers) -> tuple[Integers, Integers]:
    return np.full(len(clauses), clauses.shape[1]), clauses.ravel()


def _base_values(tables: Tables) -> Floats:
    """Each table's first allowed entry, or its top if the weights would cancel much of that entry."""
    allowed, tops = np.flatnonzero(tables.values > -np.inf), tables.tops()
    firsts = tables.values[allowed[np.searchsorted(allowed, tables.starts[:-1])]]
    return np.where(tops - firsts > STRONG, tops, firsts)


def _cover(tables: Tables, bases: Floats) -> _Cubes:
    values = tables.values - np.repeat(bases, np.diff(tables.starts))
    most = np.add.reduceat(values != 0, tables.starts[:-1])
    cubes = _Cubes(
        np.zeros(most.sum(), np.int64), np.empty(most @ tables.arities, np.int64), np.empty(most.sum())
    )
    inside = np.empty(np.diff(tables.starts).max(), np.int64)
    count = _grow_cubes(tables, starts_of(tables.cardinalities), values, values == 0, inside, cubes)
    return _Cubes(cubes.sizes[:count], cubes.states[: cubes.sizes.sum()], cubes.values[:count])


@lean_kernel
def _grow_cubes(
    tables: Tables, first_state: Integers, values: Floats, covered: Flags, inside: Integers, cubes: _Cubes
) -> int:
    """Start a cube at each entry that is not yet covered, and free each variable that it can do without."""
    count = filled = 0
    for factor in range(len(tables.cardinalities), len(tables.starts) - 1):
        for entry in range(tables.starts[factor], tables.starts[factor + 1]):
            if covered[entry]:
                continue
            inside[0], size, stride = entry, 1, 1
            for slot in range(tables.scope_starts[factor + 1] - 1, tables.scope_starts[factor] - 1, -1):
                states = tables.cardinalities[tables.scopes[slot]]
                state = (entry - tables.starts[factor]) // stride % states
                if _extend(values, covered, inside, size, stride, state, states):
                    size *= states
                else:
                    cubes.states[filled] = first_state[tables.scopes[slot]] + state
                    cubes.sizes[count] += 1
                    filled += 1
                stride *= states
            for member in inside[:size]:
                covered[member] |= values[member] == values[entry]
            cubes.values[count] = values[entry]
            count += 1
    return count


@lean_subroutine
def _extend(
    values: Floats, covered: Flags, inside: Integers, size: int, stride: int, state: int, states: int
) -> bool:
    """Cubes may overlap only on zeros, since a weight must count once."""
    for turn in range(1, states):
        for index in range(size):
            other = inside[index] + ((state + turn) % states - state) * stride
            if values[other] > -np.inf and (covered[other] or values[other] != values[inside[0]]):
                return False
            inside[turn * size + index] = other
    return True
