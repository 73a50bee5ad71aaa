"""What steers the splits, and reading it a block at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Floats, Integers
from ...core.arithmetic import larger
from ...core.jit import inlined, lean_subroutine
from ..blocks import Memory, Scratch, Shape, one, scope_of, table_of, times
from ..program import Program
from ..quads import LANES, load, store, where
from ..spans import loops_are_short
from .shifts import BETA, GAMMA

_FAINTEST = -30.0  # A guide from unary tables puts no state further below its variable's best.
_PLAIN_FAINTEST = float(np.exp(_FAINTEST))
_LEVEL_ENTRIES = 32  # The top of so many is rarely an outlier.


class Guide(NamedTuple):
    """It is read as finite, so it never forbids a state.

    A split of weight 0 has beta(M, R) at its output's place and gamma(M, a) at its shift's. A
    weighted one has its shift there, and the log of the ratio of the two pieces' beliefs in `slopes`.
    A *fresh* guide has had no backward pass. Its beta and gamma are products of the unary tables,
    which are not written here. A variable's unary table has the variable's own number.
    """

    values: NDArray[np.float32]
    slopes: NDArray[np.float32]
    places: Integers
    weights: Floats  #: For each step.
    entropies: Floats  #: For each step of a weighted program, the derivative of the value by its weight.
    slacks: Floats  #: For each split of weight 0, about the nats that it cost the last bound.
    anchor: Integers  #: States that the lower side must not forbid, or NONE throughout.


@inlined
def run_of(program: Program, shape: Shape) -> int:
    """The entries of R, for a split."""
    return int(shape.blocks * shape.length * shape.states / program.sizes[program.shifts[shape.step]])


@lean_subroutine
def _below_top(is_plain: bool, unary: Floats, state: int) -> float:
    """A plain unary table has the top 1."""
    if is_plain:
        return max(unary[state], _PLAIN_FAINTEST)
    below = unary[state] - level_of(unary, len(unary))
    return below if below > _FAINTEST else _FAINTEST


@lean_subroutine
def level_of(values: Floats, count: int = _LEVEL_ENTRIES) -> float:
    """The top of a table's first entries, and of more until one is finite. It is 0 if none is."""
    top, entry = -np.inf, 0
    while entry < len(values) and (entry < count or top == -np.inf):
        top, entry = larger(top, values[entry]), entry + 1
    return top if top > -np.inf else 0.0


@inlined
def begin_fresh(is_plain: bool, program: Program, memory: Memory, scratch: Scratch, shape: Shape) -> None:
    """Fill gamma, and beta as far as the inner axes go. They serve every block of the step."""
    scope, beta, length = scope_of(program, program.outputs[shape.step]), scratch.rows[BETA], 1
    beta[0] = one(is_plain)
    for axis in range(len(scope) - 1, shape.outer - 1, -1):
        length = _extend(is_plain, beta, length, table_of(program, memory, scope[axis]))
    gamma = scratch.by_state[GAMMA]
    gamma[0] = one(is_plain)
    _extend(is_plain, gamma, 1, table_of(program, memory, program.variables[shape.step]))
    for entry in range(shape.states * (shape.length // run_of(program, shape) - 1)):
        gamma[shape.states + entry] = gamma[entry]


@lean_subroutine
def _extend(is_plain: bool, table: Floats, length: int, unary: Floats) -> int:
    """Give the table a new first axis, for this unary table's variable. Returns its new length."""
    loops_are_short()
    top = 0.0 if is_plain else level_of(unary, len(unary))
    whole = length & -LANES
    for state in range(len(unary) - 1, -1, -1):
        amount = max(unary[state] - top, _PLAIN_FAINTEST if is_plain else _FAINTEST)
        for entry in range(0, whole, LANES):
            store(table, state * length + entry, times(is_plain, load(table, entry), amount))
        for entry in range(whole, length):
            table[state * length + entry] = times(is_plain, table[entry], amount)
    return length * len(unary)


@inlined
def read_guide(
    is_plain: bool,
    program: Program,
    memory: Memory,
    scratch: Scratch,
    shape: Shape,
    guide: Guide,
    is_fresh: bool,
    block: int,
    rows: int,
) -> float:
    """Put the block's gamma and beta in the scratch. Returns what beta lacks there, for the outer axes."""
    output, lacking, count = program.outputs[shape.step], one(is_plain), rows * shape.states
    if is_fresh:
        for axis in range(shape.outer):
            unary = table_of(program, memory, scope_of(program, output)[axis])
            lacking = times(is_plain, lacking, _below_top(is_plain, unary, scratch.digits[axis]))
        return lacking
    place = guide.places[program.shifts[shape.step]] + block * count
    _copy_finite(guide.values[place : place + count], scratch.by_state[GAMMA])
    if guide.weights[shape.step] == 0:
        place = guide.places[output] + block * shape.length
        _copy_finite(guide.values[place : place + shape.length], scratch.rows[BETA])
    return lacking


@inlined
def _copy_finite(source: NDArray[np.float32], target: Floats) -> None:
    """Every finite guide gives a bound. An infinite or NaN one could drop a state from the upper side."""
    for entry in range(0, len(source), LANES):
        values = load(source, entry)
        store(target, entry, where(abs(values) < np.inf, values, 0.0))
