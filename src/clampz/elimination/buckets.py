"""A bucket step, forwards and backwards, on log-weights.

Forwards, with C the sum of the inputs:   out = w log sum_x exp(C(x) / w),   and w = 1 is a plain sum.
Backwards, belief(x, rest) = belief(rest) exp((C(x) - out) / w) is added up onto each input. Beliefs
are the derivatives of the program's value; in an exact program they are marginals.
"""

import numpy as np

from .._arrays import Floats
from ..core.jit import inlined, lean_kernel, lean_subroutine
from .blocks import (
    Memory,
    Scratch,
    Shape,
    begin_step,
    block_of,
    end_step,
    load_row,
    move_to,
    row_of,
    shape_of,
    store_row,
)
from .program import Program
from .quads import (
    LANES,
    exp,
    load,
    log,
    maximum,
    minimum,
    pooled_maximum,
    pooled_minimum,
    pooled_sum,
    quad,
    quad_of,
    store,
    where,
)
from .sharing import (
    Crew,
    Portion,
    add_copies,
    clear_beliefs,
    divide,
    fix_digits,
    part_in_hand,
    parts_of,
    share_of,
    take,
    use_copies,
)
from .spans import as_spans, loops_are_short

_NEGLIGIBLE = 1e-300  # Smaller beliefs are set to zero, since subnormal numbers are slow.


@lean_kernel
def run_forward(
    program: Program, memory: Memory, scratch: Scratch, crew: Crew, portion: Portion, weights: Floats
) -> None:
    program, memory, scratch, crew = as_spans((program, memory, scratch, crew))
    loops_are_short()
    for step in range(portion.first, portion.end):
        shape, listed, place = shape_of(program, step), 0, memory.places[program.outputs[step]]
        parts = parts_of(shape)
        while take(crew, parts):
            part = part_in_hand(crew)
            listed = listed or begin_step(program, memory, scratch, shape, False)
            first, end = share_of(shape.blocks, portion.round * parts + part, portion.rounds * parts)
            for block in range(first, end):
                move_to(program, scratch, shape, listed, block, block > first, 0)
                for state in range(shape.states):
                    load_row(memory, scratch, shape, listed, state, False)
                power_sum(scratch.block, shape, weights[step], scratch.rows[0], scratch.rows[1])
                copy(scratch.rows[0], block_of(memory.values, place, shape.length, block))


@inlined
def copy(source: Floats, target: Floats) -> tuple[float, float]:
    """Fill the target, and return its least and its top entry."""
    low, top, whole = quad(np.inf), quad(-np.inf), len(target) & -LANES
    for entry in range(0, whole, LANES):
        values = load(source, entry)
        store(target, entry, values)
        low, top = minimum(low, values), maximum(top, values)
    for entry in range(whole, len(target)):
        value = target[entry] = source[entry]
        low, top = minimum(low, value), maximum(top, value)
    return pooled_minimum(low)[0], pooled_maximum(top)[0]


@lean_subroutine
def power_sum(block: Floats, shape: Shape, weight: float, target: Floats, totals: Floats) -> None:
    """Remove the states from the block. Exp and log have a loop each, since one loop would wait for both."""
    loops_are_short()
    inverse, pitch = 1 / weight, shape.pitch
    if shape.states == 2:
        for entry in range(0, pitch, LANES):
            first, second = load(block, entry), load(block, pitch + entry)
            store(target, entry, maximum(first, second))
            store(totals, entry, exp(abs(first - second) * -inverse) + 1.0)
    else:
        for entry in range(0, pitch, LANES):
            top, total = quad(-np.inf), quad(0.0)
            for state in range(shape.states):
                top = maximum(top, load(block, state * pitch + entry))
            for state in range(shape.states):
                total += exp((load(block, state * pitch + entry) - top) * inverse)
            store(target, entry, top)
            store(totals, entry, total)
    for entry in range(0, pitch, LANES):
        store(target, entry, load(target, entry) + log(load(totals, entry)) * weight)


@lean_kernel
def run_backward(program: Program, memory: Memory, scratch: Scratch, crew: Crew, portion: Portion) -> None:
    program, memory, scratch, crew = as_spans((program, memory, scratch, crew))
    loops_are_short()
    for step in range(portion.end - 1, portion.first - 1, -1):
        shape, listed, output = shape_of(program, step), 0, program.outputs[step]
        parts = parts_of(shape)
        division = divide(program, shape, parts)
        clear_beliefs(program, memory, crew, step, parts * (portion.round == 0))
        while take(crew, division.cases * division.groups):
            part = part_in_hand(crew)
            listed = listed or begin_step(program, memory, scratch, shape, False)
            use_copies(program, memory, crew, step, division, part % division.cases)
            fix_digits(program, scratch, shape, listed, division.fixed, part % division.cases)
            first_state, end_state = share_of(shape.states, part // division.cases, division.groups)
            first, end = share_of(shape.blocks // division.cases, portion.round, portion.rounds)
            for index in range(first, end):
                block = move_to(program, scratch, shape, listed, index, index > first, division.fixed)
                totals = block_of(memory.values, memory.places[output], shape.length, block)
                beliefs = block_of(memory.beliefs, crew.belief_places[output], shape.length, block)
                for state in range(first_state, end_state):
                    load_row(memory, scratch, shape, listed, state, False)
                if has_both := end_state - first_state == 2 == shape.states:
                    to_both_beliefs(scratch.block, shape.pitch, beliefs, 1.0)
                for state in range(first_state, end_state):
                    if not has_both:
                        to_beliefs(row_of(scratch.block, shape, state), totals, beliefs, 1.0)
                    store_row(memory, scratch, shape, listed, state, index == first)
            end_step(program, memory, scratch, shape, listed, first_state, end_state if end > first else 0)
        while take(crew, min(division.copied, 1)):
            add_copies(program, memory, crew, step, division)


@lean_subroutine
def to_beliefs(row: Floats, totals: Floats, beliefs: Floats, inverse: float) -> float:
    """Turn one state's log-weights into joint beliefs. Returns its term of the entropy."""
    loops_are_short()
    entropy = quad(0.0)
    for entry in range(0, len(totals), LANES):
        exponent = (load(row, entry) - load(totals, entry)) * inverse
        exponent = minimum(maximum(exponent, -1e3), 0.0)  # NaN is a forbidden state
        joint = minimum(load(beliefs, entry), 1.0) * exp(exponent)  # rounding at huge weights can pass 1
        store(row, entry, where(joint > _NEGLIGIBLE, joint, 0.0))
        entropy -= where(quad_of(0, 1, 2, 3) < len(totals) - entry, joint * exponent, 0.0)
    return float(pooled_sum(entropy)[0])


@lean_subroutine
def to_both_beliefs(block: Floats, pitch: int, beliefs: Floats, inverse: float) -> None:
    """The same for a variable with two states, which needs one exp and no totals."""
    loops_are_short()
    for entry in range(0, pitch, LANES):
        first, second = load(block, entry), load(block, pitch + entry)
        odds = exp(abs(first - second) * -inverse)
        likelier = where(maximum(first, second) > -np.inf, load(beliefs, entry), 0.0) / (odds + 1.0)
        rarer = where(likelier * odds > _NEGLIGIBLE, likelier * odds, 0.0)
        store(block, entry, where(first < second, rarer, likelier))
        store(block, pitch + entry, where(first < second, likelier, rarer))
