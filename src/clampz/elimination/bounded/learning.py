"""Running a program with splits backwards, for its beliefs and a new guide. Nothing here is a bound."""

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Floats
from ...core.arithmetic import log
from ...core.jit import inlined, lean_kernel, lean_subroutine
from ..blocks import (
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
    table_of,
    total_of,
)
from ..buckets import power_sum, to_beliefs, to_both_beliefs
from ..program import NONE, Program
from ..quads import LANES, load, maximum, minimum, rough_log, store, where
from ..sharing import (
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
from ..spans import as_spans, loops_are_short
from .guides import Guide, begin_fresh, level_of, read_guide, run_of
from .shifts import BETA, GAMMA, OUTPUT, SHIFT, TOTALS
from .splits import scale_rows

_HUGE = 1e30  # Single precision still holds this.
_RARE = 1e-30  # Beliefs below this do not move a weighted shift.


@lean_kernel
def split_backward(
    program: Program,
    memory: Memory,
    scratch: Scratch,
    crew: Crew,
    portion: Portion,
    guide: Guide,
    is_fresh: bool,
    pace: float,
) -> None:
    """The guide moves by `pace` towards what this pass finds. Below 1 that stops it from swinging."""
    program, memory, scratch, crew, guide = as_spans((program, memory, scratch, crew, guide))
    loops_are_short()
    for step in range(portion.end - 1, portion.first - 1, -1):
        shape, listed, level = shape_of(program, step), 0, 0.0
        output, shift, weight = program.outputs[step], program.shifts[step], guide.weights[step]
        parts, rows = parts_of(shape), 0 if shift == NONE else shape.length // run_of(program, shape)
        division, count = divide(program, shape, parts), rows * shape.states
        inverse = 1 / (weight or 1.0)
        clear_beliefs(program, memory, crew, step, parts * (portion.round == 0))
        while take(crew, division.cases * division.groups):
            part = part_in_hand(crew)
            if not listed:
                listed = begin_step(program, memory, scratch, shape, False)
                level = 0.0 if weight else level_of(table_of(program, memory, output))
                if is_fresh and weight == 0:
                    begin_fresh(False, program, memory, scratch, shape)
            use_copies(program, memory, crew, step, division, part % division.cases)
            fix_digits(program, scratch, shape, listed, division.fixed, part % division.cases)
            first_state, end_state = share_of(shape.states, part // division.cases, division.groups)
            first, end = share_of(shape.blocks // division.cases, portion.round, portion.rounds)
            has_both = end_state - first_state == 2 == shape.states and not len(guide.slopes)
            entropy = crew.tallies[part, 0] if portion.round else 0.0
            for index in range(first, end):
                block = move_to(program, scratch, shape, listed, index, index > first, division.fixed)
                for state in range(first_state, end_state):
                    load_row(memory, scratch, shape, listed, state, False)
                totals = block_of(memory.values, memory.places[output], shape.length, block)
                beliefs = block_of(memory.beliefs, crew.belief_places[output], shape.length, block)
                if weight == 0:
                    lacking = read_guide(False, program, memory, scratch, shape, guide, is_fresh, block, rows)
                    _learn(program, memory, scratch, crew, shape, guide, block, rows, lacking, level, pace)
                    scale_rows(False, scratch.block, shape, rows, scratch.by_state[SHIFT], False)
                    totals = scratch.rows[OUTPUT, : shape.length]
                    if not has_both:
                        power_sum(scratch.block, shape, 1.0, totals, scratch.rows[TOTALS])
                elif rows:
                    amounts = block_of(memory.values, memory.places[shift], count, block)
                    scale_rows(False, scratch.block, shape, rows, amounts, True)
                if has_both:
                    to_both_beliefs(scratch.block, shape.pitch, beliefs, inverse)
                for state in range(first_state, end_state):
                    if not has_both:
                        entropy += to_beliefs(row_of(scratch.block, shape, state), totals, beliefs, inverse)
                    store_row(memory, scratch, shape, listed, state, index == first)
                if weight and rows:
                    received = block_of(memory.beliefs, crew.belief_places[shift], count, block)
                    slopes = block_of(guide.slopes, guide.places[shift], count, block)
                    _compare_beliefs(scratch.block, shape, rows, received, slopes)
            end_step(program, memory, scratch, shape, listed, first_state, end_state if end > first else 0)
            crew.tallies[part, 0] = entropy
        while take(crew, 1):
            add_copies(program, memory, crew, step, division)
            guide.entropies[step] = 0.0
            for part in range(division.cases * division.groups):
                guide.entropies[step] += crew.tallies[part, 0]


@inlined
def _compare_beliefs(
    joint: Floats, shape: Shape, rows: int, received: Floats, slopes: NDArray[np.float32]
) -> None:
    """For a weighted split: the log of its belief about M and a, over that of its shift's reader."""
    for row in range(rows):
        for state in range(shape.states):
            own = total_of(block_of(joint, state * shape.pitch, shape.length // rows, row))
            entry = row * shape.states + state
            slopes[entry] = log((own + _RARE) / (received[entry] + _RARE))


@inlined
def _learn(
    program: Program,
    memory: Memory,
    scratch: Scratch,
    crew: Crew,
    shape: Shape,
    guide: Guide,
    block: int,
    rows: int,
    lacking: float,
    level: float,
    pace: float,
) -> None:
    """gamma is the reader's belief about a, given M, over the shift; beta is the belief over the output.

    Outputs count from `level`, so that single precision serves. The new gamma is left in the scratch's SHIFT.
    """
    output, shift, states = program.outputs[shape.step], program.shifts[shape.step], shape.states
    shifts = block_of(memory.values, memory.places[shift], rows * states, block)
    received = block_of(memory.beliefs, crew.belief_places[shift], rows * states, block)
    totals = block_of(memory.values, memory.places[output], shape.length, block)
    beliefs = block_of(memory.beliefs, crew.belief_places[output], shape.length, block)
    gamma, beta, run = scratch.by_state[SHIFT], scratch.rows[OUTPUT], shape.length // rows
    for entry in range(0, len(shifts), LANES):
        store(gamma, entry, rough_log(load(received, entry)) - maximum(load(shifts, entry), -_HUGE))
    for row in range(rows):
        mass = log(total_of(block_of(received, 0, states, row)))
        for entry in range(row * states, (row + 1) * states):
            gamma[entry] = gamma[entry] - mass if shifts[entry] > -np.inf else scratch.by_state[GAMMA, entry]
        for entry in range(row * run, (row + 1) * run, LANES):
            height = maximum(minimum(load(totals, entry) - level, _HUGE), -_HUGE)
            store(beta, entry, rough_log(load(beliefs, entry)) - mass - height)
    target = block_of(guide.values, guide.places[shift], rows * states, block)
    _move_guide(target, scratch.by_state[GAMMA], 0.0, gamma, shifts, pace)
    target = block_of(guide.values, guide.places[output], shape.length, block)
    _move_guide(target, scratch.rows[BETA], lacking, beta, totals, pace)


@lean_subroutine
def _move_guide(
    target: NDArray[np.float32], old: Floats, lacking: float, new: Floats, table: Floats, pace: float
) -> None:
    """Nothing is learnt where the table is zero."""
    loops_are_short()
    for entry in range(0, len(target), LANES):
        before = load(old, entry) + lacking
        moved = where(load(table, entry) > -np.inf, before + (load(new, entry) - before) * pace, before)
        if entry + LANES <= len(target):
            store(target, entry, moved)
        else:
            for lane in range(len(target) - entry):
                target[entry + lane] = moved[lane]
