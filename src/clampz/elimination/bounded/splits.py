"""Running a program with splits forwards, for a bound or an estimate.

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

from ..._arrays import Floats
from ...core.jit import inlined, lean_kernel, lean_subroutine
from ..blocks import (
    Memory,
    Scratch,
    Shape,
    begin_step,
    block_of,
    inputs_of,
    load_row,
    move_to,
    one,
    row_of,
    scope_of,
    shape_of,
    table_of,
    times,
)
from ..buckets import copy, power_sum
from ..program import NONE, Program
from ..quads import (
    LANES,
    Quad,
    load,
    minimum,
    pooled_maximum,
    pooled_sum,
    quad,
    rough_exp,
    rough_log,
    store,
    where,
)
from ..sharing import Crew, Portion, halt, part_in_hand, parts_of, share_of, take
from ..spans import as_spans, loops_are_short
from .guides import Guide, begin_fresh, level_of, read_guide, run_of
from .lanes import group_at, into_lanes, out_of_lanes, over, plus
from .plain import is_safe, rescale, spread_of
from .shifts import (
    BETA,
    BETA_LANES,
    GAMMA,
    GAMMA_LANES,
    OUTPUT,
    PLACED,
    SHIFT,
    SHIFT_LANES,
    TOTALS,
    choose_hard,
    clipped,
    project,
)

UPPER = 1.0  #: A pass is on this side if it gives an upper bound...
MIDDLE = 0.0  #: ...on this if it gives an estimate...
LOWER = -1.0  #: ...and on this if it gives a lower bound.
_WIDEST_SLACK = 30.0  # A zero can make the slack infinite, and counts as this many nats.
_TINY = 1e-300  # This is added to both sums of a ratio, so that its log is finite.
#: Columns of a part's tally: quads of F, and of F with no slack; the least and top entry of each table made.
_SPLIT = 0
_UNSPLIT = LANES
_OUTPUT_RANGE = 2 * LANES  # The output's range starts here in a tally...
_SHIFT_RANGE = 2 * LANES + 2  # ...and the shift's range starts here.


class Setting(NamedTuple):
    side: float
    sharing: float  #: How far the two pieces' beliefs about M move towards each other. It needs logs.
    is_fresh: bool
    is_plain: bool  #: It needs a fresh guide.


@lean_kernel
def split_forward(
    program: Program,
    memory: Memory,
    scratch: Scratch,
    crew: Crew,
    portion: Portion,
    guide: Guide,
    setting: Setting,
    lacking: Floats,
) -> None:
    """On plain weights it adds to `lacking` the log of what it divides by, and halts at an unsafe step."""
    program, memory, scratch, crew, guide = as_spans((program, memory, scratch, crew, guide))
    loops_are_short()
    is_plain = setting.is_plain
    for step in range(portion.first, portion.end):
        shape, listed, level = shape_of(program, step), 0, 0.0
        parts, shift, weight = parts_of(shape), program.shifts[step], guide.weights[step]
        is_hard = weight == 0 and setting.side != MIDDLE
        rows = 0 if shift == NONE else shape.length // run_of(program, shape)
        while take(crew, parts):
            part = part_in_hand(crew)
            if not listed:
                listed = begin_step(program, memory, scratch, shape, is_plain)
                if weight == 0 and setting.is_fresh:
                    begin_fresh(is_plain, program, memory, scratch, shape)
                if weight == 0 and setting.sharing:
                    for table in inputs_of(program, step):
                        level += level_of(table_of(program, memory, table))
            tally = crew.tallies[part]
            if portion.round == 0:
                _clear(is_plain, tally)
            first, end = share_of(shape.blocks, portion.round * parts + part, portion.rounds * parts)
            for block in range(first, end):
                move_to(program, scratch, shape, listed, block, block > first, 0)
                for state in range(shape.states):
                    load_row(memory, scratch, shape, listed, state, is_plain)
                outer_beta, is_fresh = 0.0, setting.is_fresh and weight == 0
                if rows:
                    outer_beta = read_guide(
                        is_plain, program, memory, scratch, shape, guide, is_fresh, block, rows
                    )
                    if not is_hard:
                        scale_rows(is_plain, scratch.block, shape, rows, scratch.by_state[GAMMA], weight > 0)
                if not is_hard:
                    _sum_states(is_plain, scratch, shape, weight or 1.0)
                if weight == 0:
                    needed, anchor = _anchor_in(program, scratch, shape, guide, setting.side, block, rows)
                    _split_rows(scratch, shape, rows, setting, needed, anchor, outer_beta, level, tally)
                target = block_of(memory.values, memory.places[program.outputs[step]], shape.length, block)
                _emit(scratch.rows[OUTPUT if weight else TOTALS], target, tally[_OUTPUT_RANGE:])
                if rows:
                    target = block_of(memory.values, memory.places[shift], rows * shape.states, block)
                    _emit(scratch.by_state[GAMMA if weight else SHIFT], target, tally[_SHIFT_RANGE:])
        while take(crew, int((is_hard or is_plain) and portion.round + 1 == portion.rounds)):
            _add_tallies(is_plain, crew.tallies, parts)
            tally = crew.tallies[0]
            if is_hard:
                guide.slacks[step] = _slack(is_plain, tally)
            if is_plain and not _settle(program, memory, step, weight, tally, lacking):
                halt(crew, step)


@inlined
def _clear(is_plain: bool, tally: Floats) -> None:
    store(tally, _SPLIT, 0.0 if is_plain else -np.inf)
    store(tally, _UNSPLIT, 0.0 if is_plain else -np.inf)
    tally[_OUTPUT_RANGE] = tally[_SHIFT_RANGE] = np.inf
    tally[_OUTPUT_RANGE + 1] = tally[_SHIFT_RANGE + 1] = 0.0


@inlined
def _emit(source: Floats, target: Floats, extremes: Floats) -> None:
    low, top = copy(source, target)
    extremes[0], extremes[1] = min(extremes[0], low), max(extremes[1], top)


@lean_subroutine
def scale_rows(
    is_plain: bool, block: Floats, shape: Shape, rows: int, amounts: Floats, divides: bool
) -> None:
    """Multiply the block by a table over M and a, or on logs divide by it."""
    loops_are_short()
    run = shape.length // rows
    whole = run & -LANES
    for state in range(shape.states):
        for row in range(rows):
            entries, amount = block[state * shape.pitch + row * run :], amounts[row * shape.states + state]
            amount = -amount if divides else amount
            for entry in range(0, whole, LANES):
                store(entries, entry, times(is_plain, load(entries, entry), amount))
            for entry in range(whole, run):
                entries[entry] = times(is_plain, entries[entry], amount)


@inlined
def _sum_states(is_plain: bool, scratch: Scratch, shape: Shape, weight: float) -> None:
    if not is_plain:
        power_sum(scratch.block, shape, weight, scratch.rows[OUTPUT], scratch.rows[TOTALS])
        return
    source = scratch.block
    for state in range(1, max(shape.states, 2)):
        for entry in range(0, shape.pitch, LANES):
            store(
                scratch.rows[OUTPUT],
                entry,
                load(source, entry) + load(scratch.block, state * shape.pitch + entry),
            )
        source = scratch.rows[OUTPUT]


@inlined
def _anchor_in(
    program: Program, scratch: Scratch, shape: Shape, guide: Guide, side: float, block: int, rows: int
) -> tuple[int, int]:
    """The anchor's state and its row, if the lower side must spare it in this block.

    States that would forbid it are given up. Lowering C keeps the bound, and it stays finite.
    """
    needed, anchor = guide.anchor[program.variables[shape.step]], 0
    if side != LOWER or needed == NONE:
        return NONE, NONE
    for variable in scope_of(program, program.outputs[shape.step]):
        anchor = anchor * program.cardinalities[variable] + guide.anchor[variable]
    if anchor // shape.length != block:
        return NONE, NONE
    run, anchor = shape.length // rows, anchor % shape.length
    for state in range(shape.states):
        entries = row_of(scratch.block, shape, state)
        if entries[anchor] == -np.inf:
            for entry in range(run):
                entries[anchor - anchor % run + entry] = -np.inf
    return needed, anchor // run


@lean_subroutine
def _split_rows(
    scratch: Scratch,
    shape: Shape,
    rows: int,
    setting: Setting,
    needed: int,
    anchor_row: int,
    outer_beta: float,
    level: float,
    tally: Floats,
) -> None:
    """For a split of weight 0, fill the scratch's SHIFT, and its TOTALS with the output."""
    loops_are_short()
    is_plain, states, by_state, run = setting.is_plain, shape.states, scratch.by_state, shape.length // rows
    for row in range(0, rows, 1 if rows < LANES else LANES):
        group = group_at(row, rows, run)
        into_lanes(scratch.rows[BETA], quad(0.0), group, scratch.rows[BETA_LANES])
        store(scratch.rows[BETA_LANES], run if rows < LANES else group.size, 0.0 if is_plain else -np.inf)
        for state in range(states):
            for lane in range(LANES):
                entry = (group.first + lane * group.stride) * states + state
                by_state[GAMMA_LANES, LANES * state + lane] = by_state[GAMMA, entry]
        if setting.side == MIDDLE:
            mass, total = project(is_plain, scratch, shape, group), quad(one(is_plain))
            into_lanes(scratch.rows[OUTPUT], quad(0.0), group, scratch.rows[PLACED])
        else:
            mass, total, unsplit = choose_hard(
                is_plain, scratch, shape, group, setting.side, needed, anchor_row
            )
            _add_to(is_plain, tally, _UNSPLIT, times(is_plain, unsplit, outer_beta))
        value = times(is_plain, times(is_plain, mass, total), outer_beta)
        _add_to(is_plain, tally, _SPLIT, value)
        moved = _balance(is_plain, total, value - level, setting.sharing)
        out_of_lanes(
            is_plain,
            scratch.rows[PLACED],
            over(is_plain, quad(one(is_plain)), moved),
            group,
            scratch.rows[TOTALS],
        )
        for state in range(states):
            shift = times(is_plain, load(by_state[SHIFT_LANES], LANES * state), moved)
            for lane in range(LANES):
                by_state[SHIFT, (group.first + lane * group.stride) * states + state] = shift[lane]


@inlined
def _add_to(is_plain: bool, tally: Floats, column: int, amount: Quad) -> None:
    store(tally, column, plus(is_plain, load(tally, column), amount))


@inlined
def _balance(is_plain: bool, total: Quad, excess: Quad, sharing: float) -> Quad:
    """A function of M alone to move from the output to the shift, which leaves their sum as it is.

    The shift is scaled to leave its reader's belief about M unchanged, and then takes a share of the
    row's excess over the level of the step's inputs.
    """
    if is_plain:
        return clipped(True, quad(1.0) / total)
    return clipped(False, where(excess > -np.inf, excess * sharing, 0.0) - where(total > -np.inf, total, 0.0))


@inlined
def _add_tallies(is_plain: bool, tallies: Floats, parts: int) -> None:
    for part in range(1, parts):
        for column in (_SPLIT, _UNSPLIT):
            _add_to(is_plain, tallies[0], column, load(tallies[part], column))
        for column in (_OUTPUT_RANGE, _SHIFT_RANGE):
            tallies[0, column] = min(tallies[0, column], tallies[part, column])
            tallies[0, column + 1] = max(tallies[0, column + 1], tallies[part, column + 1])


@inlined
def _slack(is_plain: bool, tally: Floats) -> float:
    """How far the split has moved the log of the sum of F over its rows."""
    split, unsplit = load(tally, _SPLIT), load(tally, _UNSPLIT)
    if not is_plain:
        top = pooled_maximum(unsplit)
        split, unsplit = rough_exp(minimum(split - top, _WIDEST_SLACK)), rough_exp(unsplit - top)
    return min(abs(rough_log((pooled_sum(split) + _TINY) / (pooled_sum(unsplit) + _TINY))[0]), _WIDEST_SLACK)


@inlined
def _settle(
    program: Program, memory: Memory, step: int, weight: float, tally: Floats, lacking: Floats
) -> bool:
    """Whether a step on plain weights stands. If so, its tables are rescaled."""
    shift, spread = program.shifts[step], spread_of(tally[_OUTPUT_RANGE], tally[_OUTPUT_RANGE + 1])
    spread *= spread_of(tally[_SHIFT_RANGE], tally[_SHIFT_RANGE + 1])
    if weight != (shift == NONE) or not is_safe(spread, len(inputs_of(program, step))):
        return False
    rescale(table_of(program, memory, program.outputs[step]), tally[_OUTPUT_RANGE + 1], lacking)
    if shift != NONE:
        rescale(table_of(program, memory, shift), tally[_SHIFT_RANGE + 1], lacking)
    return True
