"""Moving between a step's input tables and one small block of their sum.

The output's scope is cut into outer axes, which number the blocks, and inner axes, which run within
a block. A block holds one row for each state of the step's variable, and fits the fastest cache.
An input with inner axes only is the same in every block, so it is added once, to `base`. One with
outer axes only is a constant in each row. Only the others are gathered for every block.

Tables hold log-weights, unless `is_plain` says that they hold the weights themselves. A sum is then a
product. Rows are read and written in whole quads, so every array ends with some room to spare.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Indices, Integers
from ..core.jit import inlined, lean_subroutine
from .program import NONE, Program
from .quads import LANES, Quad, copy_indices, load, pick_four, pick_one, pick_two, pooled_sum, quad, store
from .spans import loops_are_short

_SHORTEST_BLOCK = 64  # A row may always have so many entries...
BLOCK = 512  # ...and never has more than this.
_BLOCKS_PER_ENTRY = 1 / 16  # More blocks share the cost of `base`, and each has a cost of its own.
SPARE = LANES * LANES  #: Entries after the end of an array of weights.
_ROWS = 9  # `bounded.shifts` names these spare rows...
_ROWS_BY_STATE = 6  # ...and these.
_LINE = 8  # A cache line holds so many entries.
_TABLE, _STEP, _KIND, _INDEX, _OFFSET, _STRIDES = range(6)  # These are the columns of `Scratch.listed`.
# How a row reads an input. The first three have an index for each run of 1, 2 or 4 equal entries.
_SCATTERED, _DOUBLED, _REPEATED, _CONTIGUOUS, _CONSTANT = range(5)


class Memory(NamedTuple):
    """Table t has its log-weights from `values[places[t]]` on, and likewise its beliefs."""

    values: Floats
    places: Integers
    beliefs: Floats
    belief_places: Integers


class Scratch(NamedTuple):
    """One thread's working space."""

    axes: NDArray[np.int8]  #: For each variable of the step's output, its axis there.
    listed: Integers  #: A row for each input that changes from block to block.
    digits: Integers  #: The block's state on each outer axis.
    indices: Indices
    base: Floats
    block: Floats
    base_beliefs: Floats
    rows: Floats  #: Spare rows, each as long as a block's.
    by_state: (
        Floats  #: Spare rows, each as long as a block's part of a shift table, or a quad for each state.
    )


class ScratchSizes(NamedTuple):
    """The most that any step needs."""

    inputs: int
    indices: int
    pitch: int
    block: int
    by_state: int

    @classmethod
    def of(cls, program: Program) -> "ScratchSizes":
        most = np.zeros(len(cls._fields))
        for _, piece in program.pieces():
            entries, states = piece.sizes[piece.outputs], piece.cardinalities[piece.variables]
            short, inputs = np.minimum(entries, BLOCK) + LANES, np.diff(piece.input_starts) + 1
            runs = np.where(piece.shifts == NONE, 0, entries * states / piece.sizes[piece.shifts])
            pitches = np.maximum(short, runs + LANES)
            needs = np.array(
                [inputs, inputs * pitches, pitches, pitches * states, short * states * (runs > 0)]
            )
            most = np.maximum(most, needs.max(axis=1))
        return cls(*most.astype(np.int64).tolist())

    @property
    def bytes(self) -> int:
        return 4 * self.indices + 8 * (3 * self.block + _ROWS * self.pitch + _ROWS_BY_STATE * self.by_state)

    def allocate(self, variables: int) -> Scratch:
        base, block, base_beliefs = aligned(3, self.block)
        return Scratch(
            np.empty(variables, np.int8),
            np.empty((self.inputs, _STRIDES + 64), np.int64),
            np.empty(64, np.int64),
            np.empty(self.indices + 2 * SPARE, np.uint32),
            base,
            block,
            base_beliefs,
            aligned(_ROWS, self.pitch),
            aligned(_ROWS_BY_STATE, self.by_state),
        )


def aligned(rows: int, length: int) -> Floats:
    """Rows with room to spare that start on cache lines, since a quad across two is slow to write."""
    length = (length + SPARE + _LINE - 1) & -_LINE
    entries = np.empty(rows * length + _LINE)
    first = -(entries.ctypes.data // entries.itemsize) % _LINE
    return entries[first : first + rows * length].reshape(rows, length)


class Shape(NamedTuple):
    """How one step is cut into blocks."""

    step: int
    states: int
    outer: int  #: The number of outer axes.
    length: int  #: Of a block's row.
    pitch: int  #: From one row of a block to the next: the length, rounded up to whole quads.
    blocks: int


@inlined
def scope_of(program: Program, table: int) -> NDArray[np.int32]:
    return program.scopes[program.scope_starts[table] : program.scope_starts[table + 1]]


@inlined
def inputs_of(program: Program, step: int) -> Integers:
    return program.inputs[program.input_starts[step] : program.input_starts[step + 1]]


@inlined
def table_of(program: Program, memory: Memory, table: int) -> Floats:
    return memory.values[memory.places[table] : memory.places[table] + int(program.sizes[table])]


@inlined
def block_of(entries: NDArray[Any], place: int, length: int, block: int) -> NDArray[Any]:
    """The part that belongs to a block, of a table whose scope starts with the outer axes."""
    return entries[place + block * length : place + (block + 1) * length]


@inlined
def row_of(block: Floats, shape: Shape, state: int) -> Floats:
    return block[state * shape.pitch : state * shape.pitch + shape.length]


@inlined
def whole_quads(entries: int) -> int:
    return (entries + LANES - 1) & -LANES


@inlined
def one(is_plain: bool) -> float:
    return 1.0 if is_plain else 0.0


@inlined
def times(is_plain: bool, first: Any, second: Any) -> Any:
    """The product of two weights."""
    return first * second if is_plain else first + second


@inlined
def shape_of(program: Program, step: int) -> Shape:
    """A split's R is always inner."""
    scope, size = scope_of(program, program.outputs[step]), int(program.sizes[program.outputs[step]])
    shift, outer, length = program.shifts[step], len(scope), 1
    near = outer if shift == NONE else len(scope_of(program, shift)) - 1
    while outer:
        longer = length * program.cardinalities[scope[outer - 1]]
        is_long = shift == NONE and longer > _SHORTEST_BLOCK and longer * longer * _BLOCKS_PER_ENTRY > size
        if outer <= near and (is_long or longer > BLOCK):
            break
        outer, length = outer - 1, longer
    states = program.cardinalities[program.variables[step]]
    return Shape(step, states, outer, length, whole_quads(length), size // length)


@inlined
def begin_step(program: Program, memory: Memory, scratch: Scratch, shape: Shape, is_plain: bool) -> int:
    """Sum the inputs that all blocks share, and list the first and the others. Returns how many."""
    scope, base = scope_of(program, program.outputs[shape.step]), scratch.base
    for axis in range(len(scope)):
        scratch.axes[scope[axis]], scratch.digits[axis] = axis, 0
    for entry in range(0, shape.states * shape.pitch, LANES):
        store(base, entry, one(is_plain))
    listed = used = 0
    for table in inputs_of(program, shape.step):
        row = scratch.listed[listed]
        if _describe(program, scratch, shape, table, row, used) or not listed:
            listed += 1
            used += shape.pitch if row[_KIND] < _CONTIGUOUS else 0
        else:
            for state in range(shape.states):
                _gather(memory, scratch, shape, row, state, base, one(is_plain), base, is_plain)
    return listed


@inlined
def _describe(program: Program, scratch: Scratch, shape: Shape, table: int, row: Integers, used: int) -> bool:
    """Fill `row` with the way to read the table. Returns whether it changes from block to block."""
    scope, own = scope_of(program, program.outputs[shape.step]), scope_of(program, table)
    held, stride, jump = 0, 1, 0
    for index in range(len(own) - 1, -1, -1):
        if own[index] == program.variables[shape.step]:
            jump = stride
        else:
            held |= 1 << scratch.axes[own[index]]
            row[_STRIDES + scratch.axes[own[index]]] = stride
        stride *= program.cardinalities[own[index]]
    is_contiguous, run, length = True, shape.length, 1
    for axis in range(len(scope) - 1, -1, -1):
        stride = row[_STRIDES + axis] = row[_STRIDES + axis] * (held >> axis & 1)
        if axis >= shape.outer:
            is_contiguous &= stride == length
            run = min(run, length) if stride else run
            length *= program.cardinalities[scope[axis]]
    kind = _SCATTERED if run % 2 else _DOUBLED if run % LANES else _REPEATED
    kind = _CONSTANT if run == length else _CONTIGUOUS if is_contiguous else kind
    row[_TABLE], row[_STEP], row[_KIND], row[_INDEX], row[_OFFSET] = table, jump, kind, used, 0
    if kind < _CONTIGUOUS:
        indices, filled, length = scratch.indices[used:], run >> kind, 1
        for entry in range(filled):
            indices[entry] = 0
        for axis in range(len(scope) - 1, shape.outer - 1, -1):
            size, stride = program.cardinalities[scope[axis]], row[_STRIDES + axis]
            length *= size
            if length > run:
                for state in range(1, size):
                    for entry in range(0, filled, 2 * LANES):
                        copy_indices(indices, entry, state * filled + entry, state * stride)
                filled *= size
        indices[filled] = indices[filled + 1] = indices[filled + 2] = 0
    return bool(held & ((1 << shape.outer) - 1))


@inlined
def _gather(
    memory: Memory,
    scratch: Scratch,
    shape: Shape,
    row: Integers,
    state: int,
    source: Floats,
    constant: float,
    target: Floats,
    is_plain: bool,
) -> None:
    """Make the target's row for this state the sum of the source's, the constant and the table."""
    place, start = memory.places[row[_TABLE]] + row[_OFFSET] + state * row[_STEP], state * shape.pitch
    values, indices = memory.values[place:], scratch.indices[row[_INDEX] :]
    _combine(
        is_plain, row[_KIND], values, indices, constant, source[start:], target[start : start + shape.pitch]
    )


@lean_subroutine
def _combine(
    is_plain: bool,
    kind: int,
    values: Floats,
    indices: Indices,
    constant: float,
    source: Floats,
    target: Floats,
) -> None:
    """Each kind has its own loop, since LLVM would not take so many tests out of one."""
    quads = range(len(target) >> 2)
    if kind == _SCATTERED:
        for index in quads:
            _put(is_plain, pick_four(values, indices, index), constant, source, target, index)
    elif kind == _DOUBLED:
        for index in quads:
            _put(is_plain, pick_two(values, indices, index), constant, source, target, index)
    elif kind == _REPEATED:
        for index in quads:
            _put(is_plain, pick_one(values, indices, index), constant, source, target, index)
    else:
        for index in quads:
            read = load(values, LANES * index) if kind == _CONTIGUOUS else quad(values[0])
            _put(is_plain, read, constant, source, target, index)


@inlined
def _put(is_plain: bool, read: Quad, constant: float, source: Floats, target: Floats, index: int) -> None:
    store(
        target, LANES * index, times(is_plain, times(is_plain, read, constant), load(source, LANES * index))
    )


@inlined
def move_to(
    program: Program, scratch: Scratch, shape: Shape, listed: int, index: int, is_next: bool, fixed: int
) -> int:
    """Go to a block, and find where each listed input lies for it. Returns the block's number.

    The axes whose bits are set in `fixed` keep their digits, and `index` counts over the others.
    """
    scope, digits = scope_of(program, program.outputs[shape.step]), scratch.digits
    block, rest = index, index
    for axis in range(shape.outer - 1, -1, -1):
        size = program.cardinalities[scope[axis]]
        if fixed >> axis & 1:
            continue
        if is_next:
            digit = digits[axis] + 1 if digits[axis] + 1 < size else 0
        else:
            rest, digit = rest // size, rest % size
        set_digit(scratch, listed, axis, digit)
        if is_next and digit:
            break
    for axis in range(shape.outer if fixed else 0):
        block = digits[axis] + (block * program.cardinalities[scope[axis]] if axis else 0)
    return block


@inlined
def set_digit(scratch: Scratch, listed: int, axis: int, digit: int) -> None:
    for index in range(listed):
        scratch.listed[index, _OFFSET] += (digit - scratch.digits[axis]) * scratch.listed[
            index, _STRIDES + axis
        ]
    scratch.digits[axis] = digit


@inlined
def load_row(memory: Memory, scratch: Scratch, shape: Shape, listed: int, state: int, is_plain: bool) -> None:
    """Fill the block's row for this state with the sum of the inputs."""
    constant = one(is_plain)
    for index in range(1, listed):
        row = scratch.listed[index]
        if row[_KIND] == _CONSTANT:
            place = memory.places[row[_TABLE]] + row[_OFFSET] + state * row[_STEP]
            constant = times(is_plain, constant, memory.values[place])
    source = scratch.base
    for index in range(listed):
        row = scratch.listed[index]
        if index == 0 or row[_KIND] != _CONSTANT:
            _gather(memory, scratch, shape, row, state, source, constant, scratch.block, is_plain)
            source, constant = scratch.block, one(is_plain)


@inlined
def total_of(values: Floats) -> float:
    totals, whole = quad(0.0), len(values) & -LANES
    for entry in range(0, whole, LANES):
        totals += load(values, entry)
    total = pooled_sum(totals)[0]
    for value in values[whole:]:
        total += value
    return float(total)


@lean_subroutine
def _scatter(kind: int, indices: Indices, source: Floats, total: float, target: Floats) -> None:
    loops_are_short()
    if kind == _CONSTANT:
        target[0] += total
    elif kind == _CONTIGUOUS:
        whole = len(source) & -LANES
        for entry in range(0, whole, LANES):
            store(target, entry, load(target, entry) + load(source, entry))
        for entry in range(whole, len(source)):
            target[entry] += source[entry]
    elif kind == _REPEATED:
        for index in range(len(source) >> kind):
            target[indices[index]] += pooled_sum(load(source, LANES * index))[0]
    elif kind == _DOUBLED:
        for index in range(len(source) >> kind):
            target[indices[index]] += source[2 * index] + source[2 * index + 1]
    else:
        for entry in range(len(source)):
            target[indices[entry]] += source[entry]


@inlined
def _give(memory: Memory, scratch: Scratch, row: Integers, state: int, source: Floats, total: float) -> None:
    place = memory.belief_places[row[_TABLE]] + row[_OFFSET] + state * row[_STEP]
    _scatter(row[_KIND], scratch.indices[row[_INDEX] :], source, total, memory.beliefs[place:])


@inlined
def store_row(
    memory: Memory, scratch: Scratch, shape: Shape, listed: int, state: int, is_first: bool
) -> None:
    """Add the block's row, which now holds joint beliefs, to the inputs' beliefs."""
    shared, source = scratch.base_beliefs, row_of(scratch.block, shape, state)
    for entry in range(state * shape.pitch, (state + 1) * shape.pitch, LANES):
        store(shared, entry, load(scratch.block, entry) + (quad(0.0) if is_first else load(shared, entry)))
    total = 0.0
    for index in range(listed):
        if total == 0 and scratch.listed[index, _KIND] == _CONSTANT:
            total = total_of(source)
        _give(memory, scratch, scratch.listed[index], state, source, total)


@inlined
def end_step(
    program: Program, memory: Memory, scratch: Scratch, shape: Shape, listed: int, first: int, end: int
) -> None:
    """Give the inputs that all blocks share their beliefs, for these states."""
    row, used = scratch.listed[listed], len(scratch.indices) - shape.pitch - SPARE
    for table in inputs_of(program, shape.step)[1:]:
        if not _describe(program, scratch, shape, table, row, used):
            for state in range(first, end):
                source = row_of(scratch.base_beliefs, shape, state)
                _give(memory, scratch, row, state, source, total_of(source))
