"""Moving each factor's pull on a variable into that variable's unary table, as belief propagation does.

What a factor loses its variable's table gains, so no assignment's log-weight changes, whatever is moved.
The unary tables then hold about the log-marginals, and their product is a guide that costs no backward pass.
"""

import itertools

import numpy as np

from ..._arrays import Floats, frozen
from ...core.arithmetic import exp, larger, log
from ...core.jit import inlined, lean_kernel
from ...core.slices import Work
from ...models import Tables
from ...simplify.rounding import has_plain_weights

_SWEEPS = 3  # Later sweeps tighten the bounds by under one percent.
_RAREST = 1e-9  # No marginal counts as smaller, so that what is moved is finite and costs no digits.
_SECONDS_PER_ENTRY = 1.2e-8
_ENTRIES_PER_SLICE = 1 << 20


def reparametrising_seconds(entries: int) -> float:
    return _SWEEPS * _SECONDS_PER_ENTRY * entries


def reparametrised(tables: Tables, marginals: Floats | None = None) -> Work[Tables]:
    """A simple model's tables, with pulls that agree with these marginals, or else with each other."""
    if not has_plain_weights(tables):  # a pull would be rounded away in one table and not in the other
        return tables
    count, values = len(tables.cardinalities), tables.values.copy()
    beliefs = values if marginals is None else np.log(np.maximum(marginals, _RAREST))
    firsts = np.arange(tables.starts[count], len(values), _ENTRIES_PER_SLICE)
    cuts = [*np.searchsorted(tables.starts, firsts).tolist(), tables.factor_count]
    joint, pulls = np.empty((2, int(np.diff(tables.starts).max())))
    for _ in range(_SWEEPS):
        for first, end in itertools.pairwise(cuts):
            _move_pulls(tables, values, beliefs, joint, pulls, first, end)
            yield _SECONDS_PER_ENTRY * float(tables.starts[end] - tables.starts[first])
    return tables._replace(values=frozen(values))


@lean_kernel
def _move_pulls(
    tables: Tables, values: Floats, beliefs: Floats, joint: Floats, pulls: Floats, first: int, end: int
) -> None:
    """A pull is the log of a factor's marginal under the beliefs of its other variables."""
    for factor in range(first, end):
        table = values[tables.starts[factor] : tables.starts[factor + 1]]
        scope = tables.scopes[tables.scope_starts[factor] : tables.scope_starts[factor + 1]]
        for target in scope:
            for entry in range(len(table)):
                joint[entry] = table[entry]
            stride = run = len(table)
            for variable in scope:
                states, own = tables.cardinalities[variable], beliefs[tables.starts[variable] :]
                stride //= states
                if variable == target:
                    run = stride
                else:
                    _add_along(joint, len(table), stride, states, own, 1.0)
            states, top, strongest = tables.cardinalities[target], -np.inf, 0.0
            for entry in range(len(table)):
                top = larger(top, joint[entry])
            for state in range(states):
                pulls[state] = 0.0
                for begin in range(state * run, len(table), states * run):
                    for entry in range(begin, begin + run):
                        pulls[state] += exp(joint[entry] - top)
                strongest = larger(strongest, pulls[state])
            for state in range(states):
                pulls[state] = log(pulls[state] / strongest + _RAREST) if strongest else 0.0
                values[tables.starts[target] + state] += pulls[state]
            _add_along(table, len(table), run, states, pulls, -1.0)


@inlined
def _add_along(table: Floats, size: int, stride: int, states: int, amounts: Floats, sign: float) -> None:
    for state in range(states):
        amount = sign * amounts[state]
        for begin in range(state * stride, size, states * stride):
            for entry in range(begin, begin + stride):
                table[entry] += amount
