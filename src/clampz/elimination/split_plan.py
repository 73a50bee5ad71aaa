"""The program of approximate elimination: where a bucket is too large, what to split off.

The *tie* between two variables in a table is a guess at the square of their interaction there. It
starts from the factors, and summing out x adds tie(u, x) tie(v, x) / (1 + x's ties) to tie(u, v), much
as it would in a Gaussian model. Ties only steer choices: every program gives valid bounds.

A bucket keeps the variables tied most strongly to its own. A table that holds others either has
them *peeled* off one by one, or becomes a *mini-bucket*, which removes the bucket's variable apart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers
from .._jit import inlined, lean_kernel, lean_subroutine
from ..models import Tables
from .blocks import scope_of
from .program import NONE, Program
from .strengths import factor_strengths
from .work import Work

_TABLES, _STEPS, _FREE_SLOTS, _MEMBERS, _DEMAND = range(5)
_NEXT, _SLOT, _MOVABLE = range(3)  # for each table
_POSITION, _HEAD, _LOCAL, _KEPT = range(4)  # for each variable
_LOOKAHEAD = 100  # tables tried for one group, so that a hub's bucket takes linear time
_FAINT = 1e-30
_FADING = 0.3  # below the Gaussian 1, which keeps ragged scopes that measure worse
_BUCKETS_PER_SLICE = 5_000
_SECONDS_PER_STEP = 1.5e-6
BYTES_PER_STEP = 200  #: Of a program and its layout, apart from the scopes.


class Rules(NamedTuple):
    max_entries: float  #: Of a bucket.
    shift_entries: float  #: Of a shift table.
    max_peels: int  #: A table with more variables to lose becomes a mini-bucket.


class _State(NamedTuple):
    counters: Integers
    tables: Integers
    nodes: Integers
    strengths: Floats  #: The tie of any two variables in each factor.
    slots: NDArray[np.float32]  #: A matrix of ties for each table that waits in a bucket.
    free_slots: Integers
    members: Integers  #: The variables of the group of tables in hand...
    ties: Floats  #: ...and their ties.
    chosen: Integers
    pulls: Floats  #: For each variable, its tie to the bucket's.
    items: Integers  #: Rows: the bucket's tables, and its variables.
    keys: Floats


def plan_splits(tables: Tables, order: Integers, rules: Rules, memory: int) -> Work[Program | None]:
    """The program, or None if it would itself take more than `memory` bytes."""
    count, factors = len(order), tables.factor_count
    most = max(int(np.log2(rules.max_entries)), int(tables.arities.max())) + 1
    program = Program(
        tables.cardinalities,
        tables.scope_starts.copy(),
        tables.scopes.astype(np.int32),
        np.diff(tables.starts).astype(np.float64),
        *np.zeros((5, 1), np.int64),
    )
    nodes = np.full((count, 4), NONE)
    nodes[order, _POSITION] = np.arange(count)
    state = _State(
        np.array([factors, 0, 0, 0, 0]),
        np.full((factors, 3), NONE),
        nodes,
        factor_strengths(tables),
        np.empty((0, most, most), np.float32),
        np.empty(0, np.int64),
        np.empty(most, np.int64),
        np.empty((most, most)),
        np.empty(most, np.int64),
        np.zeros(count),
        np.empty((2, 0), np.int64),
        np.empty(0),
    )
    done = 0
    while done < count:
        program, state = _with_room(program, state, count, done)
        steps = state.counters[_STEPS]
        if steps * (BYTES_PER_STEP + 8 * most) > memory:
            return None
        done = _plan(program, state, order, rules, done, min(count, done + _BUCKETS_PER_SLICE))
        yield float(state.counters[_STEPS] - steps) * _SECONDS_PER_STEP
    made, steps = state.counters[_TABLES], state.counters[_STEPS]
    return Program(
        program.cardinalities,
        program.scope_starts[: made + 1],
        program.scopes[: program.scope_starts[made]],
        program.sizes[:made],
        program.variables[:steps],
        program.outputs[:steps],
        program.shifts[:steps],
        program.input_starts[: steps + 1],
        program.inputs[: program.input_starts[steps]],
    )


def _with_room(program: Program, state: _State, count: int, done: int) -> tuple[Program, _State]:
    """Grow whatever the next bucket might overflow."""
    made, steps, free, _, demand = state.counters.tolist()
    demand, most = max(demand, 64), len(state.members)

    def grown(array: NDArray[Any], used: int, more: int, guess: int) -> NDArray[Any]:
        if used + more < len(array):
            return array
        larger = np.empty((2 * (used + more) + guess, *array.shape[1:]), array.dtype)
        larger[: len(array)] = array
        return larger

    guess = 3 * (count - done)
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
        state.counters[_FREE_SLOTS] += len(slots) - old
    if len(state.keys) <= demand:
        state = state._replace(items=np.empty((2, 2 * demand), np.int64), keys=np.empty(2 * demand))
    return program, state


@lean_kernel
def _plan(program: Program, state: _State, order: Integers, rules: Rules, first: int, end: int) -> int:
    """Plan buckets `first` to `end`. Returns early where an array needs to grow."""
    counters, waiting = state.counters, state.items[0]
    if counters[_DEMAND] == 0:
        for table in range(counters[_TABLES]):
            _put(program, state, table)
    for position in range(first, end):
        variable, demand = order[position], 2
        table = state.nodes[variable, _HEAD]
        while table != NONE:
            demand += len(scope_of(program, table))
            table = state.tables[table, _NEXT]
        counters[_DEMAND] = demand
        made = counters[_TABLES] + 2 * demand
        if (
            made >= min(len(program.sizes), len(program.scope_starts), len(program.inputs), len(state.tables))
            or counters[_STEPS] + demand >= len(program.variables)
            or demand >= min(counters[_FREE_SLOTS], len(state.keys))
            or program.scope_starts[counters[_TABLES]] + 2 * demand * len(state.members)
            >= len(program.scopes)
        ):
            return position
        count = _choose_kept(program, state, rules, variable)
        for index in range(count):
            if waiting[index] != NONE and _losses(program, state, variable, waiting[index]):
                _split_group(program, state, rules, variable, waiting[index:count])
        _open_step(program, state)
        for table in waiting[:count]:
            if table != NONE:
                _absorb(program, state, table)
        _put(program, state, _remove(program, state, variable, 0.0, variable))
    return end


@lean_subroutine
def _put(program: Program, state: _State, table: int) -> None:
    """Let the table wait in the bucket of its earliest variable."""
    earliest = NONE
    for variable in scope_of(program, table):
        if earliest == NONE or state.nodes[variable, _POSITION] < state.nodes[earliest, _POSITION]:
            earliest = variable
    if earliest != NONE:
        state.tables[table, _NEXT], state.nodes[earliest, _HEAD] = state.nodes[earliest, _HEAD], table
    else:
        _release(state, table)


@inlined
def _release(state: _State, table: int) -> None:
    if state.tables[table, _SLOT] != NONE:
        state.free_slots[state.counters[_FREE_SLOTS]] = state.tables[table, _SLOT]
        state.counters[_FREE_SLOTS] += 1


@inlined
def _tie(state: _State, table: int, first: int, second: int) -> float:
    slot = state.tables[table, _SLOT]
    return min(state.strengths[table], 1e30) if slot == NONE else float(state.slots[slot, first, second])


@lean_subroutine
def _sort(items: Integers, keys: Floats, count: int) -> None:
    """Shell sort, largest key first."""
    gap = count // 3 + 1
    while gap:
        for index in range(gap, count):
            while index >= gap and keys[index - gap] < keys[index]:
                keys[index], keys[index - gap] = keys[index - gap], keys[index]
                items[index], items[index - gap] = items[index - gap], items[index]
                index -= gap
        gap = gap // 3 + (gap > 1)


@lean_subroutine
def _choose_kept(program: Program, state: _State, rules: Rules, variable: int) -> int:
    """List the bucket's tables, largest first, and mark the variables that it keeps."""
    waiting, others, pulls, nodes = state.items[0], state.items[1], state.pulls, state.nodes
    count = seen = 0
    table = nodes[variable, _HEAD]
    while table != NONE:
        scope, own, total = scope_of(program, table), 0, 0.0
        while scope[own] != variable:
            own += 1
        for axis in range(len(scope)):
            if axis != own:
                if pulls[scope[axis]] == 0:
                    others[seen] = scope[axis]
                    seen += 1
                pulls[scope[axis]] += _tie(state, table, own, axis) + _FAINT
                total += _tie(state, table, own, axis)
        waiting[count], state.keys[count] = (
            table,
            len(scope) + total / (1 + total) if rules.max_peels else total,
        )
        count += 1
        table = state.tables[table, _NEXT]
    _sort(waiting, state.keys, count)
    for index in range(seen):
        state.keys[index], pulls[others[index]] = pulls[others[index]], 0.0
    _sort(others, state.keys, seen)
    size, nodes[variable, _KEPT] = float(program.cardinalities[variable]), variable
    for table in waiting[: 0 if rules.max_peels else count]:  # mini-buckets keep whole tables
        grown = size
        for other in scope_of(program, table):
            grown *= 1 if nodes[other, _KEPT] == variable else program.cardinalities[other]
        if grown <= rules.max_entries:
            size = grown
            for other in scope_of(program, table):
                nodes[other, _KEPT] = variable
    for other in others[:seen]:
        if nodes[other, _KEPT] != variable and size * program.cardinalities[other] <= rules.max_entries:
            size *= program.cardinalities[other]
            nodes[other, _KEPT] = variable
    return count


@inlined
def _losses(program: Program, state: _State, variable: int, table: int) -> int:
    """How many of the table's variables the bucket of `variable` does not keep."""
    losses = 0
    for other in scope_of(program, table):
        losses += state.nodes[other, _KEPT] != variable
    return losses


@lean_subroutine
def _split_group(program: Program, state: _State, rules: Rules, variable: int, waiting: Integers) -> None:
    """Replace the first table, and those that fit with it, by one that the bucket can keep.

    Tables are added up before they are split, so that their interactions cancel.
    """
    losses, size = _losses(program, state, variable, waiting[0]), 1.0
    peeling = losses <= rules.max_peels
    _open_step(program, state)
    for index in range(min(len(waiting), _LOOKAHEAD)):
        if waiting[index] == NONE or not _losses(program, state, variable, waiting[index]):
            continue
        grown = size
        for other in scope_of(program, waiting[index]):
            grown *= program.cardinalities[other] if state.nodes[other, _LOCAL] == NONE else 1
        if index == 0 or grown <= (size if peeling else max(size, rules.max_entries)):
            _absorb(program, state, waiting[index])
            size, waiting[index] = grown, NONE
    if not peeling:
        output = _remove(program, state, variable, rules.shift_entries, variable)
        _put(program, state, output)
        waiting[0] = output - 1
        return
    for remaining in range(losses - 1, -1, -1):
        own, weakest = state.nodes[variable, _LOCAL], NONE
        for local in range(state.counters[_MEMBERS]):
            if state.nodes[state.members[local], _KEPT] != variable and (
                weakest == NONE or state.ties[own, local] < state.ties[own, weakest]
            ):
                weakest = local
        waiting[0] = _remove(program, state, state.members[weakest], rules.shift_entries, variable)
        _put(program, state, waiting[0] - 1)
        if remaining:
            _open_step(program, state)
            _absorb(program, state, waiting[0])


@inlined
def _open_step(program: Program, state: _State) -> None:
    step = state.counters[_STEPS]
    program.input_starts[step + 1] = program.input_starts[step]


@lean_subroutine
def _absorb(program: Program, state: _State, table: int) -> None:
    """Make the table an input of the open step."""
    scope, nodes, step = scope_of(program, table), state.nodes, state.counters[_STEPS]
    program.inputs[program.input_starts[step + 1]] = table
    program.input_starts[step + 1] += 1
    for variable in scope:
        if nodes[variable, _LOCAL] == NONE:
            local = state.counters[_MEMBERS]
            state.counters[_MEMBERS] += 1
            nodes[variable, _LOCAL], state.members[local] = local, variable
            for other in range(local + 1):
                state.ties[local, other] = state.ties[other, local] = 0.0
    for first in range(len(scope)):
        for second in range(len(scope)):
            if first != second:
                state.ties[nodes[scope[first], _LOCAL], nodes[scope[second], _LOCAL]] += _tie(
                    state, table, first, second
                )
    _release(state, table)


@lean_subroutine
def _remove(program: Program, state: _State, variable: int, shift_entries: float, bucket: int) -> int:
    """Close the open step by removing `variable`, with a shift unless `shift_entries` is 0.

    Returns the output table. The shift table is the one before it.
    """
    nodes, members, ties, chosen = state.nodes, state.members, state.ties, state.chosen
    step, count, own = state.counters[_STEPS], state.counters[_MEMBERS], nodes[variable, _LOCAL]
    total, near, size = 1.0, 0, float(program.cardinalities[variable])
    for local in range(count):
        total += ties[own, local]
    while shift_entries:  # M: the variables tied most strongly to the one removed
        best = NONE
        for local in range(count):
            other = members[local]
            usable = nodes[other, _KEPT] == bucket if variable == bucket else True
            usable &= other != bucket and other != variable and nodes[other, _LOCAL] != NONE
            if (
                usable
                and size * program.cardinalities[other] <= shift_entries
                and (best == NONE or ties[own, local] > ties[own, best])
            ):
                best = local
        if best == NONE:
            break
        chosen[near], nodes[members[best], _LOCAL] = best, NONE
        near += 1
        size *= program.cardinalities[members[best]]
    chosen[near], listed = own, near + 1
    for local in range(count):  # R: the others, in the order of elimination
        if local != own and nodes[members[local], _LOCAL] != NONE:
            place = listed
            while (
                place > near + 1
                and nodes[members[chosen[place - 1]], _POSITION] > nodes[members[local], _POSITION]
            ):
                chosen[place] = chosen[place - 1]
                place -= 1
            chosen[place] = local
            listed += 1
        nodes[members[local], _LOCAL] = NONE
    program.shifts[step] = NONE
    if shift_entries:
        for table in program.inputs[program.input_starts[step] : program.input_starts[step + 1]]:
            scope = scope_of(program, table)
            if state.tables[table, _MOVABLE] == 1 and len(scope) == count:  # lay it out as it will be read
                for axis in range(count):
                    scope[axis] = members[chosen[axis]]
        program.shifts[step] = _new_table(program, state, chosen[: near + 1], near)
    for axis in range(near, count - 1):
        chosen[axis] = chosen[axis + 1]
    for first in chosen[near : count - 1]:
        for second in chosen[near : count - 1]:
            ties[first, second] += ties[own, first] * ties[own, second] * _FADING / total
    output = _new_table(program, state, chosen[: count - 1], NONE)
    state.tables[output, _MOVABLE] = shift_entries == 0
    program.variables[step], program.outputs[step] = variable, output
    state.counters[_STEPS], state.counters[_MEMBERS] = step + 1, 0
    return output


@lean_subroutine
def _new_table(program: Program, state: _State, chosen: Integers, only: int) -> int:
    """A table over the chosen members, with their ties, or only those of the axis `only`."""
    table = state.counters[_TABLES]
    state.counters[_TABLES] += 1
    state.counters[_FREE_SLOTS] -= 1
    slot, start, size = state.free_slots[state.counters[_FREE_SLOTS]], program.scope_starts[table], 1.0
    for first in range(len(chosen)):
        program.scopes[start + first] = state.members[chosen[first]]
        size *= program.cardinalities[state.members[chosen[first]]]
        for second in range(len(chosen)):
            wanted = only in (NONE, first, second)
            state.slots[slot, first, second] = state.ties[chosen[first], chosen[second]] if wanted else 0.0
    program.scope_starts[table + 1], program.sizes[table] = start + len(chosen), size
    state.tables[table, _SLOT], state.tables[table, _MOVABLE] = slot, 0
    return int(table)
