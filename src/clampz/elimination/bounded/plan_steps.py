"""Writing a program step by step, and following the ties in its tables.

The *tie* between two variables in a table is a guess at the square of their interaction there. It
starts from the factors, and summing out x adds tie(u, x) tie(v, x) / (1 + x's ties) to tie(u, v), much
as it would in a Gaussian model. Ties only steer choices: every program gives valid bounds.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Floats, Integers
from ...core.jit import inlined, lean_subroutine
from ..blocks import inputs_of, scope_of
from ..program import NONE, Program
from ..quads import LANES, load, pick_four, store
from ..spans import loops_are_short

TABLES, STEPS, FREE_SLOTS, MEMBERS, DEMAND = range(5)  #: These index the plan's counters.
NEXT, _SLOT, _MOVABLE = range(3)  #: These index what is kept for each table.
POSITION, HEAD, LOCAL, KEPT = range(4)  #: These index what is kept for each variable.
TABLES_PER_VARIABLE = 4  #: A lattice makes fewer.
_FADING = 0.3  # The Gaussian value of 1 would keep ragged scopes, which measure worse.


class State(NamedTuple):
    counters: Integers
    tables: NDArray[np.int32]
    nodes: NDArray[np.int32]
    strengths: NDArray[np.float32]  #: The tie of any two variables in each factor.
    slots: NDArray[np.float32]  #: A matrix of ties for each table that waits in a bucket.
    free_slots: Integers
    members: Integers  #: The variables of the group of tables in hand...
    ties: Floats  #: ...and their ties. The rest is zero, the last column always, and rows are whole quads.
    chosen: NDArray[np.uint32]
    own_ties: Floats
    pulls: Floats  #: For each variable, its tie to the bucket's.
    items: Integers  #: Rows: the bucket's tables, and its variables.
    keys: Floats


def with_room(program: Program, state: State, count: int, done: int) -> tuple[Program, State]:
    """Grow whatever the next bucket might overflow, by enough for the rest if that is like a lattice."""
    made, steps, free, _, demand = state.counters.tolist()
    demand, most = max(demand, 64), len(state.members)

    def grown(array: NDArray[Any], used: int, more: int, guess: int) -> NDArray[Any]:
        if used + more < len(array):
            return array
        larger = np.empty((used + 2 * more + max(guess, used // 2), *array.shape[1:]), array.dtype)
        larger[: min(len(array), used + 1)] = array[: used + 1]
        return larger

    guess = TABLES_PER_VARIABLE * (count - done)
    program = Program(
        program.cardinalities,
        grown(program.scope_starts, made, 2 * demand, guess),
        grown(program.scopes, program.scope_starts[made], 2 * demand * most, guess * most),
        grown(program.sizes, made, 2 * demand, guess),
        grown(program.variables, steps, demand, guess),
        grown(program.outputs, steps, demand, guess),
        grown(program.shifts, steps, demand, guess),
        grown(program.input_starts, steps, demand, guess),
        grown(program.inputs, made, 2 * demand, guess),
    )
    state = state._replace(tables=grown(state.tables, made, 2 * demand, guess))
    if free <= demand:
        old, slots = len(state.slots), grown(state.slots, len(state.slots), demand, 0)
        free_slots = np.concatenate(
            [state.free_slots[:free], np.arange(old, len(slots)), np.empty(old, np.int64)]
        )
        state = state._replace(slots=slots, free_slots=free_slots)
        state.counters[FREE_SLOTS] += len(slots) - old
    if len(state.keys) <= demand:
        state = state._replace(items=np.empty((2, 2 * demand), np.int64), keys=np.empty(2 * demand))
    return program, state


@lean_subroutine
def put(program: Program, state: State, table: int) -> None:
    """Let the table wait in the bucket of its earliest variable."""
    loops_are_short()
    earliest = NONE
    for variable in scope_of(program, table):
        if earliest == NONE or state.nodes[variable, POSITION] < state.nodes[earliest, POSITION]:
            earliest = variable
    if earliest != NONE:
        state.tables[table, NEXT], state.nodes[earliest, HEAD] = state.nodes[earliest, HEAD], table
    else:
        _release(state, table)


@inlined
def _release(state: State, table: int) -> None:
    if state.tables[table, _SLOT] != NONE:
        state.free_slots[state.counters[FREE_SLOTS]] = state.tables[table, _SLOT]
        state.counters[FREE_SLOTS] += 1


@inlined
def tie(state: State, table: int, first: int, second: int) -> float:
    slot = state.tables[table, _SLOT]
    return float(state.strengths[table]) if slot == NONE else float(state.slots[slot, first, second])


@inlined
def open_step(program: Program, state: State) -> None:
    step = state.counters[STEPS]
    program.input_starts[step + 1] = program.input_starts[step]


@lean_subroutine
def absorb(program: Program, state: State, table: int) -> None:
    """Make the table an input of the open step."""
    loops_are_short()
    scope, nodes, step = scope_of(program, table), state.nodes, state.counters[STEPS]
    program.inputs[program.input_starts[step + 1]] = table
    program.input_starts[step + 1] += 1
    is_first, slot, chosen = state.counters[MEMBERS] == 0, state.tables[table, _SLOT], state.chosen
    for axis in range(len(scope)):
        if nodes[scope[axis], LOCAL] == NONE:
            nodes[scope[axis], LOCAL] = state.counters[MEMBERS]
            state.members[state.counters[MEMBERS]] = scope[axis]
            state.counters[MEMBERS] += 1
        chosen[axis] = nodes[scope[axis], LOCAL]
    for first in range(len(scope)):
        row = state.ties[chosen[first]]
        if is_first and slot != NONE:
            for second in range(0, len(scope), LANES):
                store(row, second, load(state.slots[slot, first], second))
        else:
            for second in range(len(scope)):
                row[chosen[second]] += tie(state, table, first, second)
        row[chosen[first]] = 0.0
    _release(state, table)


@lean_subroutine
def remove(program: Program, state: State, variable: int, shift_entries: float, bucket: int) -> int:
    """Close the open step by removing `variable`, with a shift unless `shift_entries` is 0.

    Returns the output table. The shift table is the one before it.
    """
    loops_are_short()
    nodes, members, ties, chosen = state.nodes, state.members, state.ties, state.chosen
    step, count, own = state.counters[STEPS], state.counters[MEMBERS], nodes[variable, LOCAL]
    total, keys, shift_size = 1.0, state.own_ties, float(program.cardinalities[variable])
    for local in range(count):
        total += ties[own, local]
        is_usable = members[local] != bucket and (variable != bucket or nodes[members[local], KEPT] == bucket)
        keys[local] = ties[own, local] if is_usable and local != own else -1.0
    near = 0
    while shift_entries:  # M: the variables tied most strongly to the one removed
        best, strongest = NONE, -1.0
        for local in range(count):
            if (
                keys[local] > strongest
                and shift_size * program.cardinalities[members[local]] <= shift_entries
            ):
                best, strongest = local, keys[local]
        if best == NONE:
            break
        chosen[near], keys[best], nodes[members[best], LOCAL] = best, -1.0, NONE
        near, shift_size = near + 1, shift_size * program.cardinalities[members[best]]
    program.shifts[step] = NONE
    if shift_entries:
        chosen[near] = own
        program.shifts[step], slot = _new_table(program, state, near + 1)
        for first in range(near + 1):  # A shift has only the ties of the variable removed.
            for second in range(0, near + 1, LANES):
                store(slot[first], second, 0.0)
        for axis in range(near):
            slot[axis, near] = slot[near, axis] = ties[own, chosen[axis]]
    listed = near
    for local in range(count):  # R: the others as the inputs have them, which makes those quick to read
        chosen[listed] = local
        listed += local != own and nodes[members[local], LOCAL] != NONE
        nodes[members[local], LOCAL] = NONE
    for table in inputs_of(program, step):
        scope = scope_of(program, table)
        if shift_entries and state.tables[table, _MOVABLE] == 1 and len(scope) == count:
            scope[0] = variable  # lay it out as it will be read
            for axis in range(listed):
                scope[axis + 1] = members[chosen[axis]]
    output, slot = _new_table(program, state, listed)
    _sum_out(state, own, near, listed, _FADING / total, slot)
    state.tables[output, _MOVABLE] = shift_entries == 0
    program.variables[step], program.outputs[step] = variable, output
    state.counters[STEPS], state.counters[MEMBERS] = step + 1, 0
    return output


@inlined
def _sum_out(state: State, own: int, near: int, listed: int, rate: float, slot: NDArray[np.float32]) -> None:
    """Fill the slot with the ties of the chosen members, and clear the group's. Those of M gain nothing."""
    ties, chosen, own_ties, quads = state.ties, state.chosen, state.own_ties, (listed + LANES - 1) // LANES
    for axis in range(LANES * quads):
        chosen[axis] = chosen[axis] if axis < listed else len(ties[0]) - 1
        own_ties[axis] = ties[own, chosen[axis]] if axis >= near else 0.0
    for axis in range(listed):
        for each in range(quads):
            gained = load(own_ties, LANES * each) * (rate * own_ties[axis])
            store(slot[axis], LANES * each, pick_four(ties[chosen[axis]], chosen, each) + gained)
    for local in range(listed + 1):
        for other in range(0, listed + 1, LANES):
            store(ties[local], other, 0.0)


@inlined
def _new_table(program: Program, state: State, count: int) -> tuple[int, NDArray[np.float32]]:
    """A table over the first chosen members, and the slot for its ties."""
    table = state.counters[TABLES]
    state.counters[TABLES] += 1
    state.counters[FREE_SLOTS] -= 1
    slot, start, size = state.free_slots[state.counters[FREE_SLOTS]], program.scope_starts[table], 1.0
    for axis in range(count):
        program.scopes[start + axis] = state.members[state.chosen[axis]]
        size *= program.cardinalities[state.members[state.chosen[axis]]]
    program.scope_starts[table + 1], program.sizes[table] = start + count, size
    state.tables[table, _SLOT], state.tables[table, _MOVABLE] = slot, 0
    return int(table), state.slots[slot]
