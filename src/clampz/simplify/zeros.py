"""Arc consistency: remove each state that some factor forbids whatever its other variables do.

A removed state has weight zero in every assignment, so Z does not change.
"""

import numpy as np

from .._arrays import Flags, Integers, starts_of
from ..core.jit import interpretable, kernel
from ..models import Tables


def propagate_zeros(tables: Tables, allowed: Flags) -> bool:
    """Shrink `allowed`, one flag for each state of each variable. False means that Z = 0."""
    forbidden = tables.values == -np.inf
    if not forbidden.any():
        return True
    has_zero = np.logical_or.reduceat(forbidden, tables.starts[:-1])
    return _propagate(tables, starts_of(tables.cardinalities), *tables.incidence(), has_zero, allowed)


@interpretable()
@kernel
def _propagate(
    tables: Tables,
    first_state: Integers,
    factor_starts: Integers,
    factors: Integers,
    has_zero: Flags,
    allowed: Flags,
) -> bool:
    count = len(has_zero)
    queued, queue = has_zero.copy(), np.empty(count, np.int64)
    head = tail = 0
    for factor in range(count):
        if queued[factor]:
            queue[tail] = factor
            tail += 1
    supported, states = np.zeros(len(allowed), np.bool_), np.empty(64, np.int64)
    while head < tail:
        factor = queue[head % count]
        head += 1
        scope = tables.scopes[tables.scope_starts[factor] : tables.scope_starts[factor + 1]]
        possible = False
        for entry in range(tables.starts[factor], tables.starts[factor + 1]):
            usable, rest = tables.values[entry] > -np.inf, entry - tables.starts[factor]
            for axis in range(len(scope) - 1, -1, -1):
                if not usable:
                    break
                size = tables.cardinalities[scope[axis]]
                states[axis] = first_state[scope[axis]] + rest % size
                rest //= size
                usable = allowed[states[axis]]
            if usable:
                possible = True
                for axis in range(len(scope)):
                    supported[states[axis]] = True
        if not possible:
            return False
        for variable in scope:
            shrunk = False
            for state in range(first_state[variable], first_state[variable + 1]):
                shrunk |= allowed[state] and not supported[state]
                allowed[state], supported[state] = supported[state], False
            if shrunk:
                for other in factors[factor_starts[variable] : factor_starts[variable + 1]]:
                    if has_zero[other] and not queued[other]:
                        queued[other], queue[tail % count] = True, other
                        tail += 1
        queued[factor] = False
    return True
