"""The passes of `buckets` in NumPy, on the same memory, so that a small program need not wait for Numba."""

import numpy as np

from .._arrays import Floats, Integers
from ..core.arithmetic import EXP_RANGE
from ..simplify.buckets import broadcastable, summed
from .blocks import Memory, scope_of
from .program import Program

_SECONDS_PER_STEP = 1e-4  # A step in NumPy takes this long...
_SECONDS_PER_ENTRY = 4e-8  # ...and this much longer for each entry.
_LARGEST_BUCKET = 1 << 20  # The few copies that a step makes of it then fit the memory that is always spare.


def seconds(program: Program, memory: Memory, weights: Floats, first: int, end: int) -> float:
    """For all the steps, so that a program that will need the kernels does not begin without them."""
    work = program.work
    if work.max() > _LARGEST_BUCKET:
        return np.inf
    return len(work) * _SECONDS_PER_STEP + float(work.sum()) * _SECONDS_PER_ENTRY


def forward(program: Program, memory: Memory, weights: Floats, first: int, end: int) -> None:
    for step in range(first, end):
        total = _bucket(program, memory, step)[1]
        tops = total.max(axis=0)
        terms = _exp((total - tops) / weights[step])
        output = _table(program, memory.values, memory.places, program.outputs[step])[1]
        output[...] = tops + weights[step] * np.log(terms.sum(axis=0))


def backward(program: Program, memory: Memory, weights: Floats, first: int, end: int) -> None:
    for step in reversed(range(first, end)):
        whole, total = _bucket(program, memory, step)
        output = _table(program, memory.values, memory.places, program.outputs[step])[1]
        belief = _table(program, memory.beliefs, memory.belief_places, program.outputs[step])[1]
        joint = np.minimum(belief, 1.0) * _exp(np.minimum(total - output, 0.0))
        for table in _inputs(program, step):
            scope, own = _table(program, memory.beliefs, memory.belief_places, table)
            others = tuple(axis for axis, variable in enumerate(whole) if variable not in scope)
            broadcastable(scope, own, whole)[...] = joint.sum(axis=others, keepdims=True)


def _exp(logs: Floats) -> Floats:
    """As the kernels', it is 0 for NaN, which is what a forbidden state gives."""
    return np.where(logs > -EXP_RANGE, np.exp(logs), 0.0)


def _inputs(program: Program, step: int) -> Integers:
    return program.inputs[program.input_starts[step] : program.input_starts[step + 1]]


def _bucket(program: Program, memory: Memory, step: int) -> tuple[list[int], Floats]:
    """The step's variable and then those of its output, and the sum of its inputs over them."""
    whole = [int(program.variables[step]), *scope_of(program, program.outputs[step]).tolist()]
    inputs = (_table(program, memory.values, memory.places, table) for table in _inputs(program, step))
    return whole, summed(inputs, whole, program.cardinalities)


def _table(program: Program, entries: Floats, places: Integers, table: int) -> tuple[list[int], Floats]:
    """A table's scope, and a view of its entries."""
    scope, own = scope_of(program, table), entries[places[table] :][: int(program.sizes[table])]
    return scope.tolist(), own.reshape(program.cardinalities[scope])
