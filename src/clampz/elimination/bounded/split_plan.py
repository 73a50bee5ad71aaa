"""The program of approximate elimination: where a bucket is too large, what to split off.

A bucket keeps the variables tied most strongly to its own. A table that holds others either has
them *peeled* off one by one, or becomes a *mini-bucket*, which removes the bucket's variable apart.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays import Floats, Integers
from ...core.jit import inlined, lean_kernel, lean_subroutine
from ...core.slices import Work
from ...models import Tables
from ..blocks import scope_of
from ..program import NONE, Program, factor_slices
from ..quads import LANES
from ..spans import as_spans, loops_are_short
from ..strengths import factor_strengths
from .plan_steps import (
    DEMAND,
    FREE_SLOTS,
    HEAD,
    KEPT,
    LOCAL,
    MEMBERS,
    NEXT,
    POSITION,
    STEPS,
    TABLES,
    TABLES_PER_VARIABLE,
    State,
    absorb,
    open_step,
    put,
    remove,
    tie,
    with_room,
)

_LOOKAHEAD = 100  # So many tables are tried for one group, so that a hub's bucket takes linear time.
_FAINT = 1e-30  # Every tie counts for at least this.
_BUCKETS_PER_SLICE = 5_000  # So many buckets are planned between looks at the clock.
_SECONDS_PER_SLICE = 8e-5  # A slice of planning takes this long, whatever its size.
_SECONDS_PER_STEP = 3e-7  # Planning a step takes this long...
_SECONDS_PER_AXIS = 2.6e-8  # ...and this much longer for each axis.
_GROUPING = 1.8  # Steps cost so many times as much where tables are grouped into mini-buckets.
_SECONDS_PER_FACTOR = 4e-8  # Reading a factor in takes this long.
_SECONDS_PER_ENTRY = 2.2e-8  # Only the entries after a factor's fourth cost this.
BYTES_PER_STEP = 200  #: A program and its layout take so much for each step, apart from the scopes.


class Rules(NamedTuple):
    max_entries: Floats  #: Of each variable's bucket.
    shift_entries: Floats  #: Of the shift tables that its splits make.
    max_peels: int  #: A table with more variables to lose becomes a mini-bucket.


def plan_splits(tables: Tables, order: Integers, rules: Rules, memory: float) -> Work[Program | None]:
    """The program, or None if it would itself take more than `memory` bytes."""
    count = len(order)
    program, state = _blank(
        tables, order, int(max(np.log2(rules.max_entries.max()), tables.arities.max())) + 1
    )
    for first, end in factor_slices(tables):
        starts = program.scope_starts[first : end + 1] = tables.scope_starts[first : end + 1]
        program.scopes[starts[0] : starts[-1]] = tables.scopes[starts[0] : starts[-1]]
        program.sizes[first:end], state.tables[first:end] = np.diff(tables.starts[first : end + 1]), NONE
        state.strengths[first:end] = factor_strengths(tables, first, end) if first >= count else 0.0
        _plan(program, state, order, rules, (first, end), (0, 0))
        later = max(0, int(tables.starts[end] - tables.starts[first]) - 4 * (end - first)) * (first >= count)
        yield _SECONDS_PER_SLICE + _SECONDS_PER_FACTOR * (end - first) + _SECONDS_PER_ENTRY * later
    done = 0
    while done < count:
        program, state = with_room(program, state, count, done)
        steps, axes = state.counters[STEPS], program.scope_starts[state.counters[TABLES]]
        if steps * (BYTES_PER_STEP + 8 * len(state.members)) > memory:
            return None
        done = _plan(program, state, order, rules, (0, 0), (done, min(count, done + _BUCKETS_PER_SLICE)))
        steps, axes = state.counters[STEPS] - steps, program.scope_starts[state.counters[TABLES]] - axes
        seconds = float(_SECONDS_PER_STEP * steps + _SECONDS_PER_AXIS * axes)
        yield _SECONDS_PER_SLICE + seconds * (1 if rules.max_peels > 1 else _GROUPING)
    made, steps = state.counters[TABLES], state.counters[STEPS]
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


def _blank(tables: Tables, order: Integers, most: int) -> tuple[Program, State]:
    """Arrays with room for a lattice's program, whose tables have `most` variables or fewer.

    What is never written takes no memory.
    """
    count, factors, pitch = len(order), tables.factor_count, LANES * (most // LANES + 1)
    room = TABLES_PER_VARIABLE * count
    program = Program(
        tables.cardinalities,
        np.empty(factors + room, np.int64),
        np.empty(len(tables.scopes) + room * most, np.int32),
        np.empty(factors + room),
        *(np.empty(size, np.int64) for size in (room, room, room, room, factors + room)),
    )
    nodes = np.full((count, 4), NONE, np.int32)
    nodes[order, POSITION], program.input_starts[0] = np.arange(count), 0
    return program, State(
        np.array([factors, 0, 0, 0, 0]),
        np.empty((factors + room, 3), np.int32),
        nodes,
        np.empty(factors, np.float32),
        np.empty((0, most, pitch), np.float32),
        np.empty(0, np.int64),
        np.empty(most, np.int64),
        np.zeros((most, pitch)),
        np.empty(pitch, np.uint32),
        np.empty(pitch),
        np.zeros(count),
        np.empty((2, 0), np.int64),
        np.empty(0),
    )


@lean_kernel
def _plan(
    program: Program,
    state: State,
    order: Integers,
    rules: Rules,
    factors: tuple[int, int],
    buckets: tuple[int, int],
) -> int:
    """Put these factors in their buckets, and plan these buckets. Returns early if an array must grow."""
    program, state, rules = as_spans((program, state, rules))
    loops_are_short()
    counters, waiting = state.counters, state.items[0]
    for table in range(factors[0], factors[1]):
        put(program, state, table)
    for position in range(buckets[0], buckets[1]):
        variable, demand = order[position], 2
        table = state.nodes[variable, HEAD]
        while table != NONE:
            demand += len(scope_of(program, table))
            table = state.tables[table, NEXT]
        counters[DEMAND] = demand
        made = counters[TABLES] + 2 * demand
        if (
            made >= min(len(program.sizes), len(program.scope_starts), len(program.inputs), len(state.tables))
            or counters[STEPS] + demand >= len(program.variables)
            or demand >= min(counters[FREE_SLOTS], len(state.keys))
            or program.scope_starts[counters[TABLES]] + 2 * demand * len(state.members) >= len(program.scopes)
        ):
            return position
        count = _choose_kept(program, state, rules, variable)
        for index in range(count):
            if waiting[index] != NONE and _losses(program, state, variable, waiting[index]):
                _split_group(program, state, rules, variable, waiting[index:count])
        open_step(program, state)
        for table in waiting[:count]:
            if table != NONE:
                absorb(program, state, table)
        put(program, state, remove(program, state, variable, 0.0, variable))
    return buckets[1]


@lean_subroutine
def _sort(items: Integers, keys: Floats, count: int) -> None:
    """Shell sort, largest key first."""
    loops_are_short()
    gap = count // 3 + 1
    while gap:
        for index in range(gap, count):
            while index >= gap and keys[index - gap] < keys[index]:
                keys[index], keys[index - gap] = keys[index - gap], keys[index]
                items[index], items[index - gap] = items[index - gap], items[index]
                index -= gap
        gap = gap // 3 + (gap > 1)


@inlined
def _choose_kept(program: Program, state: State, rules: Rules, variable: int) -> int:
    """List the bucket's tables, largest first, and mark the variables that it keeps."""
    waiting, others, pulls, nodes = state.items[0], state.items[1], state.pulls, state.nodes
    count = seen = 0
    table = nodes[variable, HEAD]
    while table != NONE:
        scope, own, total = scope_of(program, table), 0, 0.0
        while scope[own] != variable:
            own += 1
        for axis in range(len(scope)):
            if axis != own:
                if pulls[scope[axis]] == 0:
                    others[seen] = scope[axis]
                    seen += 1
                pulls[scope[axis]] += tie(state, table, own, axis) + _FAINT
                total += tie(state, table, own, axis)
        waiting[count], state.keys[count] = (
            table,
            len(scope) + total / (1 + total) if rules.max_peels else total,
        )
        count += 1
        table = state.tables[table, NEXT]
    _sort(waiting, state.keys, count)
    for index in range(seen):
        state.keys[index], pulls[others[index]] = pulls[others[index]], 0.0
    _sort(others, state.keys, seen)
    size, nodes[variable, KEPT] = float(program.cardinalities[variable]), variable
    for table in waiting[: 0 if rules.max_peels else count]:  # mini-buckets keep whole tables
        grown = size
        for other in scope_of(program, table):
            grown *= 1 if nodes[other, KEPT] == variable else program.cardinalities[other]
        if grown <= rules.max_entries[variable]:
            size = grown
            for other in scope_of(program, table):
                nodes[other, KEPT] = variable
    for other in others[:seen]:
        if (
            nodes[other, KEPT] != variable
            and size * program.cardinalities[other] <= rules.max_entries[variable]
        ):
            size *= program.cardinalities[other]
            nodes[other, KEPT] = variable
    return count


@inlined
def _losses(program: Program, state: State, variable: int, table: int) -> int:
    """How many of the table's variables the bucket of `variable` does not keep."""
    losses = 0
    for other in scope_of(program, table):
        losses += state.nodes[other, KEPT] != variable
    return losses


@inlined
def _split_group(program: Program, state: State, rules: Rules, variable: int, waiting: Integers) -> None:
    """Replace the first table, and those that fit with it, by one that the bucket can keep.

    Tables are added up before they are split, so that their interactions cancel.
    """
    losses, size = _losses(program, state, variable, waiting[0]), 1.0
    peeling = losses <= rules.max_peels
    open_step(program, state)
    for index in range(min(len(waiting), _LOOKAHEAD)):
        if waiting[index] == NONE or not _losses(program, state, variable, waiting[index]):
            continue
        grown = size
        for other in scope_of(program, waiting[index]):
            grown *= program.cardinalities[other] if state.nodes[other, LOCAL] == NONE else 1
        if index == 0 or grown <= (size if peeling else max(size, rules.max_entries[variable])):
            absorb(program, state, waiting[index])
            size, waiting[index] = grown, NONE
    if not peeling:
        output = remove(program, state, variable, rules.shift_entries[variable], variable)
        put(program, state, output)
        waiting[0] = output - 1
        return
    for remaining in range(losses - 1, -1, -1):
        own, weakest = state.nodes[variable, LOCAL], NONE
        for local in range(state.counters[MEMBERS]):
            if state.nodes[state.members[local], KEPT] != variable and (
                weakest == NONE or state.ties[own, local] < state.ties[own, weakest]
            ):
                weakest = local
        waiting[0] = remove(program, state, state.members[weakest], rules.shift_entries[variable], variable)
        put(program, state, waiting[0] - 1)
        if remaining:
            open_step(program, state)
            absorb(program, state, waiting[0])
