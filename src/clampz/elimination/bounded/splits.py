"""Running a program with splits, forwards for a bound or an estimate, and backwards for a guide.

Why the value is a bound. A split replaces the sum C(a, M, R) of its inputs by T(a, M) + out(M, R).

- With out = max_a (C - T), that is at least C at every assignment, whatever T is; with the minimum
  it is at most C. Sums and products keep inequalities, so the program's value bounds log Z.
- A mini-bucket may take out = w log sum_a exp((C - T) / w) instead, a being the bucket's own
  variable, if the bucket's weights are positive and sum to 1. That is Hoelder's inequality. It does
  not hold for a peeled variable, which is summed later and in another order.

The middle side is join-graph propagation. It is an estimate, never a bound.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Floats, Integers
from ...core.arithmetic import exp, larger, log, plus, smaller
from ...core.jit import inlined, lean_kernel, lean_subroutine, view
from ..blocks import (
    Memory,
    Scratch,
    Shape,
    begin_step,
    clear_input_beliefs,
    end_step,
    load_row,
    move_to,
    row_of,
    scope_of,
    store_row,
    total_of,
)
from ..buckets import power_sum, to_beliefs
from ..program import NONE, Program
from .shifts import choose_hard, clipped, exponentiate, log_add

UPPER, MIDDLE, LOWER = 1.0, 0.0, -1.0
Singles = NDArray[np.float32]
_HUGE = 1e30  # within single precision
_RARE = 1e-30  # beliefs below this do not move a weighted shift
_FAINTEST = -30.0  # A guide from unary tables puts no state further below its variable's best.
_WIDEST_SLACK = 30.0  # A zero makes the slack infinite, and counts as this many nats.
_HEAVIEST = 300.0  # A row counts as at most so many nats above the first, so that sums stay finite.


class Guide(NamedTuple):
    """What steers the splits. It is read as finite, so it never forbids a state.

    A split of weight 0 has beta(M, R) at its output's place and gamma(M, a) at its shift's. A
    weighted one has its shift there, and the log of the ratio of the two pieces' beliefs in `slopes`.
    """

    values: Singles
    slopes: Singles
    places: Integers
    weights: Floats  #: For each step.
    entropies: Floats  #: For each step, the derivative of the value by its weight.
    slacks: Floats  #: For each split of weight 0, about the nats that it cost the last bound.
    anchor: Integers  #: States that the lower side must not forbid, or NONE throughout.


@view
def _shift_row(values: Floats, place: int, shape: Shape, block: int) -> Floats:
    return values[place + block * shape.states : place + (block + 1) * shape.states]


@inlined
def _finite(value: float) -> float:
    """Every finite guide gives a bound. An infinite or NaN one could drop a state from the upper side."""
    return value if abs(value) < np.inf else 0.0


@lean_kernel
def split_forward(
    program: Program,
    memory: Memory,
    scratch: Scratch,
    guide: Guide,
    side: float,
    sharing: float,
    is_fresh: bool,
    first: int,
    end: int,
) -> None:
    """`sharing` is how far the two pieces' beliefs about M move towards each other.

    A fresh guide has had no backward pass, and is written here as the product of the unary tables.
    """
    for step in range(first, end):
        shape, weight = begin_step(program, memory, scratch, step), guide.weights[step]
        output, shift, level = program.outputs[step], program.shifts[step], -np.inf
        if is_fresh and weight == 0:
            _guide_by_unaries(program, memory, guide, step)
        slack, mass, reference = 0.0, 0.0, -np.inf
        anchor_state, anchor_entry = guide.anchor[program.variables[step]], 0
        for variable in scope_of(program, output):
            anchor_entry = anchor_entry * program.cardinalities[variable] + guide.anchor[variable]
        for block in range(shape.blocks):
            move_to(program, scratch, shape, block, block > 0)
            for state in range(shape.states):
                load_row(memory, scratch, shape, state)
            target = row_of(memory.values[memory.places[output] :], shape, block)
            if shift == NONE:
                power_sum(scratch, shape, weight, target)
                continue
            row = _shift_row(memory.values, memory.places[shift], shape, block)
            known, gamma = guide.values[guide.places[shift] + block * shape.states :], scratch.rows[4]
            for state in range(shape.states):
                gamma[state] = row[state] = _finite(known[state])
            if weight > 0:
                _take_away(scratch, shape, row, 1.0)
                power_sum(scratch, shape, weight, target)
                continue
            known, beta = (
                guide.values[guide.places[output] + block * shape.length :],
                scratch.rows[5, : shape.length],
            )
            for entry in range(shape.length):
                beta[entry] = _finite(known[entry])
            if side == MIDDLE:
                _project(scratch, shape, beta, gamma, row, target)
            else:
                anchor = anchor_entry - block * shape.length
                holds_anchor = side == LOWER and anchor_state != NONE and 0 <= anchor < shape.length
                if holds_anchor:
                    _spare_anchor(scratch, shape, anchor)
                choose_hard(
                    scratch, shape, side, beta, gamma, anchor_state if holds_anchor else NONE, row, target
                )
                for state in range(shape.states):
                    height = scratch.rows[0, state] + gamma[state]
                    reference = reference if reference > -np.inf else height
                    scale = exp(min(height - reference, _HEAVIEST)) if height > -np.inf else 0.0
                    lost, weighed = _slack_of(scratch, shape, state, row[state], target)
                    slack, mass = slack + scale * lost, mass + scale * weighed
            level = _balance(scratch, sharing, level, beta, gamma, row, target)
        if mass > 0:
            guide.slacks[step] = slack / mass


@lean_subroutine
def _guide_by_unaries(program: Program, memory: Memory, guide: Guide, step: int) -> None:
    """Take the rest of the program to hold only the unary table of each variable."""
    beta, length = guide.values[guide.places[program.outputs[step]] :], 1
    scope, beta[0] = scope_of(program, program.outputs[step]), 0.0
    for axis in range(len(scope) - 1, -1, -1):
        unary, top = _unary(program, memory, scope[axis])
        for state in range(len(unary) - 1, -1, -1):
            copy, amount = beta[state * length :], np.float32(_below(unary[state], top))
            for entry in range(length):
                copy[entry] = beta[entry] + amount
        length *= len(unary)
    gamma = guide.values[guide.places[program.shifts[step]] :]
    unary, top = _unary(program, memory, program.variables[step])
    for begin in range(0, int(program.sizes[program.shifts[step]]), len(unary)):
        for state in range(len(unary)):
            gamma[begin + state] = _below(unary[state], top)


@view
def _unary(program: Program, memory: Memory, variable: int) -> tuple[Floats, float]:
    """A variable's unary table, which has the variable's own number, and its top."""
    unary = memory.values[memory.places[variable] : memory.places[variable] + program.cardinalities[variable]]
    top = -np.inf
    for value in unary:
        top = larger(top, value)
    return unary, top


@inlined
def _below(value: float, top: float) -> float:
    return value - top if value - top > _FAINTEST else _FAINTEST


@inlined
def _slack_of(
    scratch: Scratch, shape: Shape, state: int, shift: float, output: Floats
) -> tuple[float, float]:
    """The sums over one state's row of weight times slack, and of weight, after `choose_hard`."""
    row, weights = row_of(scratch.block, shape, state), row_of(scratch.base_beliefs, shape, state)
    lost = weighed = 0.0
    for entry in range(len(row)):
        slack = abs(shift + output[entry] - row[entry])
        lost = plus(lost, weights[entry] * (slack if slack < _WIDEST_SLACK else _WIDEST_SLACK))
        weighed = plus(weighed, weights[entry])
    return lost, weighed


@lean_subroutine
def _spare_anchor(scratch: Scratch, shape: Shape, anchor: int) -> None:
    """Give up the states that would forbid the anchor. Lowering C keeps the bound, and it stays finite."""
    for state in range(shape.states):
        row = row_of(scratch.block, shape, state)
        if row[anchor] == -np.inf:
            for entry in range(len(row)):
                row[entry] = -np.inf


@inlined
def _take_away(scratch: Scratch, shape: Shape, amounts: Floats, sign: float) -> None:
    for state in range(shape.states):
        row, amount = row_of(scratch.block, shape, state), sign * amounts[state]
        for entry in range(len(row)):
            row[entry] -= amount


@inlined
def _log_total(scratch: Scratch, values: Floats, beta: Floats) -> float:
    spare = scratch.rows[2, : len(values)]
    return exponentiate(values, beta, spare) + log(total_of(spare))


@inlined
def _project(
    scratch: Scratch, shape: Shape, beta: Floats, gamma: Floats, shift: Floats, output: Floats
) -> None:
    """Split as if a and R were independent given M."""
    total = -np.inf
    for state in range(shape.states):
        shift[state] = _log_total(scratch, row_of(scratch.block, shape, state), beta)
        total = log_add(total, shift[state] + gamma[state])
    for state in range(shape.states):
        shift[state] -= total if total > -np.inf else 0.0
    _take_away(scratch, shape, gamma, -1.0)
    power_sum(scratch, shape, 1.0, output)


@inlined
def _balance(
    scratch: Scratch, sharing: float, level: float, beta: Floats, gamma: Floats, shift: Floats, output: Floats
) -> float:
    """Move a function of M alone between the two pieces, which leaves their sum as it is.

    The shift is scaled to leave its reader's belief about M unchanged, and then takes a share of the
    output's excess over `level`. The first row sets that level, which is returned.
    """
    total = -np.inf
    for state in range(len(shift)):
        total = log_add(total, shift[state] + gamma[state])
    moved = -total if total > -np.inf else 0.0
    if sharing:
        excess = _log_total(scratch, output, beta) + total
        if excess > -np.inf:
            level = level if level > -np.inf else excess
            moved += sharing * (excess - level)
    moved = clipped(moved)
    for state in range(len(shift)):
        shift[state] += moved
    for entry in range(len(output)):
        output[entry] -= moved
    return level


@lean_kernel
def split_backward(
    program: Program, memory: Memory, scratch: Scratch, guide: Guide, pace: float, first: int, end: int
) -> None:
    """The guide moves by `pace` towards what this pass finds. Below 1 that stops it from swinging."""
    for step in range(end - 1, first - 1, -1):
        clear_input_beliefs(program, memory, step)
        shape, weight = begin_step(program, memory, scratch, step), guide.weights[step]
        output, shift, entropy, level = program.outputs[step], program.shifts[step], 0.0, -np.inf
        for block in range(shape.blocks):
            move_to(program, scratch, shape, block, block > 0)
            for state in range(shape.states):
                load_row(memory, scratch, shape, state)
            totals = row_of(memory.values[memory.places[output] :], shape, block)
            beliefs = row_of(memory.beliefs[memory.belief_places[output] :], shape, block)
            row = _shift_row(memory.values, memory.places[shift], shape, block)
            received = _shift_row(memory.beliefs, memory.belief_places[shift], shape, block)
            place = guide.places[shift] + block * shape.states
            if weight == 0:
                mass = _learn_gamma(received, row, guide.values[place:], pace, scratch.rows[4])
                beta = guide.values[guide.places[output] + block * shape.length :]
                level = _learn_beta(beliefs, mass, totals, level, beta, pace)
                totals = scratch.rows[2, : shape.length]
                _take_away(scratch, shape, scratch.rows[4], -1.0)
                power_sum(scratch, shape, 1.0, totals)
            elif shift != NONE:
                _take_away(scratch, shape, row, 1.0)
            for state in range(shape.states):
                joint = row_of(scratch.block, shape, state)
                entropy += to_beliefs(joint, totals, beliefs, 1 / weight if weight else 1.0)
                store_row(memory, scratch, shape, state, block == 0)
                if weight and shift != NONE:
                    guide.slopes[place + state] = log((total_of(joint) + _RARE) / (received[state] + _RARE))
        end_step(program, memory, scratch, shape, 0, shape.states)
        guide.entropies[step] = entropy


@inlined
def _learn_gamma(received: Floats, shift: Floats, gamma: Singles, pace: float, fresh: Floats) -> float:
    """gamma is the reader's belief about a, given M, over the shift. Returns its log-belief in M."""
    mass = log(total_of(received))
    for state in range(len(shift)):
        fresh[state] = (
            log(received[state]) - mass - larger(shift[state], -_HUGE)
            if shift[state] > -np.inf
            else gamma[state]
        )
        gamma[state] += pace * (fresh[state] - gamma[state])
    return mass


@inlined
def _learn_beta(
    beliefs: Floats, mass: float, output: Floats, level: float, beta: Singles, pace: float
) -> float:
    """beta is the belief over the output. Outputs count from `level`, so that single precision serves."""
    for entry in range(len(output) if level == -np.inf else 0):
        level = larger(level, output[entry])
    for entry in range(len(output)):
        fresh = (
            log(beliefs[entry]) - mass - larger(smaller(output[entry] - level, _HUGE), -_HUGE)
            if output[entry] > -np.inf
            else beta[entry]
        )
        beta[entry] += pace * (fresh - beta[entry])
    return level
