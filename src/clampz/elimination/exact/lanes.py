"""Exact elimination on plain weights, for small programs and for many sets of weights side by side.

Every entry of every table is a run of *lanes*, one for each set of weights, so the innermost loops are
vector instructions however small the tables are. Each table is divided by its largest entry, whose log goes
into log Z, so nothing overflows. A product of entries is zero or at least the product of their tables' least
positive entries. Where that falls below `_LEAST_PRODUCT` the lane's log Z is NaN, and the caller uses logs.
In every other lane nothing underflowed, and only positive numbers were added, so log Z is right to rounding.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Flags, Floats, Integers
from ...core.arithmetic import exp, larger, log, smaller
from ...core.jit import inlined, interpretable, kernel, lean_subroutine, subroutine
from ..program import Program

_LEAST_PRODUCT = 1e-280  # This leaves room to divide by a sum of 2^62 entries.
_LARGEST_SHIFT = 1e15  # Beyond this, even a compensated sum of shifts can lose the small ones.
_SECONDS_IN_PYTHON = 3e-5  # An interpreted pass takes this long for each entry of a step.
_TOP, _LEAST, _SUM, _LOST = range(4)  # These are the rows of `_Space.rows`.


class _Space(NamedTuple):
    places: Integers  #: Where each table starts, in entries.
    values: Floats
    tops: Floats  #: The log of what each table was divided by, in each lane.
    floors: Floats  #: Its least positive entry since.
    joint: Floats  #: The product of a step's inputs, its variable running slowest.
    indices: NDArray[np.uint32]
    strides: Integers  #: For each variable; zero between uses.
    rows: Floats


def _seconds_in_lanes(program: Program, hosts: Integers, logs: Floats, *_: object) -> float:
    return _SECONDS_IN_PYTHON * float(program.work.sum()) * len(logs)


@interpretable(lambda program, *rest: _SECONDS_IN_PYTHON * program.work.sum())
@kernel
def sum_product(program: Program, logs: Floats, wanted: Flags) -> tuple[float, Floats]:
    """log Z, and the marginals of the `wanted` factors, laid out as the factors' log-weights `logs` are."""
    hosts = np.arange(len(wanted))
    space = _allocate(program, hosts, 1)
    for entry in range(len(logs)):
        space.values[entry] = logs[entry]
    beliefs = np.zeros(len(space.values))
    _forward(program, hosts, space, 1)
    _backward(program, _leading_to(program, wanted), space, beliefs, 1)
    return space.rows[_SUM, 0], beliefs[: len(logs)]


@interpretable(_seconds_in_lanes)
@kernel
def sum_product_in_lanes(
    program: Program, hosts: Integers, logs: Floats, wanted: Flags, log_z: Floats, marginals: Floats
) -> None:
    """The same for each row of `logs`.

    Factor f has the table of factor `hosts[f] <= f`. Only hosts have entries in a row, and the marginals of
    the factors that share a table are added up. `marginals` has no rows if none is wanted.
    """
    lanes, size = logs.shape
    space = _allocate(program, hosts, lanes)
    for entry in range(size):
        for lane in range(lanes):
            space.values[_at(entry, lanes, lane)] = logs[lane, entry]
    _forward(program, hosts, space, lanes)
    for lane in range(lanes):
        log_z[lane] = space.rows[_SUM, lane]
    if len(marginals):
        beliefs = np.zeros(len(space.values))
        _backward(program, _leading_to(program, wanted), space, beliefs, lanes)
        for lane in range(lanes):
            for entry in range(size):
                marginals[lane, entry] = beliefs[_at(entry, lanes, lane)]


@interpretable(_seconds_in_lanes)
@kernel
def max_sum_in_lanes(
    program: Program, hosts: Integers, logs: Floats, scores: Floats, states: Integers
) -> None:
    """The best score of each row, on logs, and states that reach it. Of tied states it takes the first."""
    lanes, size = logs.shape
    space = _allocate(program, hosts, lanes)
    joint, values, indices, places = space.joint, space.values, space.indices, space.places
    for entry in range(size):
        for lane in range(lanes):
            values[_at(entry, lanes, lane)] = logs[lane, entry]
    for step in range(len(program.variables)):
        place, size = places[program.outputs[step]], int(program.sizes[program.outputs[step]])
        count = program.cardinalities[program.variables[step]]
        for entry in range(count * size * lanes):
            joint[entry] = 0.0
        for slot in range(program.input_starts[step], program.input_starts[step + 1]):
            for entry in range(_index(program, step, program.inputs[slot], places, space.strides, indices)):
                source = indices[entry]
                for lane in range(lanes):
                    joint[_at(entry, lanes, lane)] += values[_at(source, lanes, lane)]
        for entry in range(size * lanes):
            values[_at(place, lanes, entry)] = joint[entry]
        for state in range(1, count):
            for entry in range(size * lanes):
                at = _at(place, lanes, entry)
                values[at] = larger(values[at], joint[_at(state * size, lanes, entry)])
    for lane in range(lanes):
        scores[lane] = 0.0
        for table in range(len(places)):
            if program.scope_starts[table] == program.scope_starts[table + 1]:
                scores[lane] += values[_at(places[table], lanes, lane)]
        for step in range(len(program.variables) - 1, -1, -1):
            _choose_state(program, space, step, lanes, lane, states)


@inlined
def _choose_state(
    program: Program, space: _Space, step: int, lanes: int, lane: int, states: Integers
) -> None:
    """Give the step's variable its best state, once the variables of later steps have theirs."""
    own, totals = program.variables[step], space.joint
    for state in range(program.cardinalities[own]):
        totals[state] = 0.0
    for slot in range(program.input_starts[step], program.input_starts[step + 1]):
        table = program.inputs[slot]
        entry, stride, own_stride = space.places[table], 1, 0
        for at in range(program.scope_starts[table + 1] - 1, program.scope_starts[table] - 1, -1):
            if program.scopes[at] == own:
                own_stride = stride
            else:
                entry += stride * states[lane, program.scopes[at]]
            stride *= program.cardinalities[program.scopes[at]]
        for state in range(program.cardinalities[own]):
            totals[state] += space.values[_at(entry + state * own_stride, lanes, lane)]
    best = 0
    for state in range(1, program.cardinalities[own]):
        best = state if totals[state] > totals[best] else best
    states[lane, own] = best


@subroutine
def _allocate(program: Program, hosts: Integers, lanes: int) -> _Space:
    places, used, largest = np.empty(len(program.sizes), np.int64), 0, 0
    for table in range(len(places)):
        if table < len(hosts) and hosts[table] != table:
            places[table] = places[hosts[table]]
        else:
            places[table] = used
            used += int(program.sizes[table])
    for step in range(len(program.variables)):
        states = program.cardinalities[program.variables[step]]
        largest = max(largest, int(program.sizes[program.outputs[step]]) * states)
    return _Space(
        places,
        np.empty(used * lanes),
        np.empty(len(places) * lanes),
        np.empty(len(places) * lanes),
        np.empty(largest * lanes),
        np.empty(largest, np.uint32),
        np.zeros(len(program.cardinalities), np.int64),
        np.zeros((4, lanes)),
    )


@subroutine
def _leading_to(program: Program, wanted: Flags) -> Flags:
    """The tables whose beliefs are needed: the wanted factors, and all that is computed from them."""
    needed = np.zeros(len(program.sizes), np.bool_)
    for factor in range(len(wanted)):
        needed[factor] = wanted[factor]
    for step in range(len(program.variables)):
        for slot in range(program.input_starts[step], program.input_starts[step + 1]):
            needed[program.outputs[step]] |= needed[program.inputs[slot]]
    return needed


@inlined
def _at(entry: int, lanes: int, lane: int) -> np.uint64:
    """Unsigned, so that no test for a negative index stops a loop from being vectorised."""
    return np.uint64(entry * lanes + lane)


@inlined
def _forward(program: Program, hosts: Integers, space: _Space, lanes: int) -> None:
    for table in range(len(program.sizes)):
        step, size = table - len(hosts), int(program.sizes[table])
        host = table if step >= 0 else hosts[table]
        if step >= 0:
            _sum_out(program, space, step, lanes)
            _check_floors(program, hosts, space, step, lanes)
        if host == table:
            _find_top(space, space.places[table], size, lanes)
            if step >= 0:
                _rescale(space, table, size, lanes)
            else:
                _exponentiate(space, table, size, lanes)
            _find_floor(space, table, size, lanes)
        _add_top(space, host, lanes)
    for lane in range(lanes):
        space.rows[_SUM, lane] += space.rows[_LOST, lane]


@inlined
def _find_floor(space: _Space, table: int, size: int, lanes: int) -> None:
    for lane in range(lanes):
        space.floors[_at(table, lanes, lane)] = 1.0
    for entry in range(space.places[table], space.places[table] + size):
        for lane in range(lanes):
            value, at = space.values[_at(entry, lanes, lane)], _at(table, lanes, lane)
            space.floors[at] = smaller(space.floors[at], value if value > 0 else 1.0)


@inlined
def _find_top(space: _Space, place: int, size: int, lanes: int) -> None:
    for lane in range(lanes):
        space.rows[_TOP, lane] = -np.inf
    for entry in range(place, place + size):
        for lane in range(lanes):
            space.rows[_TOP, lane] = larger(space.rows[_TOP, lane], space.values[_at(entry, lanes, lane)])


@inlined
def _exponentiate(space: _Space, table: int, size: int, lanes: int) -> None:
    """A weight too small to hold becomes one that fails the check of the floors, never zero."""
    place, values = space.places[table], space.values
    for entry in range(place, place + size):
        for lane in range(lanes):
            value = values[_at(entry, lanes, lane)]
            weight = larger(exp(value - space.rows[_TOP, lane]), _LEAST_PRODUCT / 2)
            values[_at(entry, lanes, lane)] = weight if value > -np.inf else 0.0
    for lane in range(lanes):
        space.tops[_at(table, lanes, lane)] = space.rows[_TOP, lane]


@inlined
def _rescale(space: _Space, table: int, size: int, lanes: int) -> None:
    place, rows = space.places[table], space.rows
    for lane in range(lanes):
        top = rows[_TOP, lane]
        space.tops[_at(table, lanes, lane)] = log(top) if top > 0 else -np.inf
        rows[_TOP, lane] = 1 / top if top > _LEAST_PRODUCT / 2 else 0.0
    for entry in range(place, place + size):
        for lane in range(lanes):
            space.values[_at(entry, lanes, lane)] *= rows[_TOP, lane]


@inlined
def _add_top(space: _Space, table: int, lanes: int) -> None:
    """Add the log of a table's largest entry to log Z, and keep what that rounds away (Knuth's two-sum)."""
    rows = space.rows
    for lane in range(lanes):
        before, term = rows[_SUM, lane], space.tops[_at(table, lanes, lane)]
        total = before + term
        lost = (before - (total - (total - before))) + (term - (total - before))
        rows[_SUM, lane] = total
        if total > -np.inf:
            rows[_LOST, lane] += lost if abs(term) <= _LARGEST_SHIFT else np.nan


@inlined
def _check_floors(program: Program, hosts: Integers, space: _Space, step: int, lanes: int) -> None:
    rows = space.rows
    for lane in range(lanes):
        rows[_LEAST, lane] = 1.0
    for slot in range(program.input_starts[step], program.input_starts[step + 1]):
        table = program.inputs[slot]
        host = hosts[table] if table < len(hosts) else table
        for lane in range(lanes):
            rows[_LEAST, lane] *= space.floors[_at(host, lanes, lane)]
    for lane in range(lanes):
        rows[_LOST, lane] += 0.0 if rows[_LEAST, lane] >= _LEAST_PRODUCT else np.nan


@inlined
def _sum_out(program: Program, space: _Space, step: int, lanes: int) -> None:
    """Fill `joint` with the product of the step's inputs, and its output with the sum over its variable."""
    joint, values, indices = space.joint, space.values, space.indices
    first = program.input_starts[step]
    for slot in range(first, program.input_starts[step + 1]):
        count = _index(program, step, program.inputs[slot], space.places, space.strides, indices)
        if slot == first:
            for entry in range(count):
                source = indices[entry]
                for lane in range(lanes):
                    joint[_at(entry, lanes, lane)] = values[_at(source, lanes, lane)]
        else:
            for entry in range(count):
                source = indices[entry]
                for lane in range(lanes):
                    joint[_at(entry, lanes, lane)] *= values[_at(source, lanes, lane)]
    place, size = space.places[program.outputs[step]], int(program.sizes[program.outputs[step]])
    for entry in range(size * lanes):
        values[_at(place, lanes, entry)] = joint[entry]
    for state in range(1, program.cardinalities[program.variables[step]]):
        for entry in range(size * lanes):
            values[_at(place, lanes, entry)] += joint[_at(state * size, lanes, entry)]


@lean_subroutine
def _index(
    program: Program, step: int, table: int, places: Integers, strides: Integers, indices: NDArray[np.uint32]
) -> int:
    """For each entry of the step's product, where the table's own entry lies. Returns how many there are."""
    starts, scopes, output, stride = program.scope_starts, program.scopes, program.outputs[step], 1
    for slot in range(starts[table + 1] - 1, starts[table] - 1, -1):
        strides[scopes[slot]] = stride
        stride *= program.cardinalities[scopes[slot]]
    indices[0], count = places[table], 1
    for slot in range(starts[output + 1] - 1, starts[output] - 2, -1):
        variable = scopes[slot] if slot >= starts[output] else program.variables[step]
        for state in range(1, program.cardinalities[variable]):
            jump = np.uint32(state * strides[variable])
            for entry in range(count):
                indices[_at(state, count, entry)] = indices[entry] + jump
        count *= program.cardinalities[variable]
        strides[variable] = 0
    return count


@inlined
def _backward(program: Program, needed: Flags, space: _Space, beliefs: Floats, lanes: int) -> None:
    """belief(x, rest) = belief(rest) product(x, rest) / sum_x product(x, rest), added up onto each input."""
    joint, values, indices = space.joint, space.values, space.indices
    for table in range(len(needed)):
        if program.scope_starts[table] == program.scope_starts[table + 1]:
            for lane in range(lanes):
                beliefs[_at(space.places[table], lanes, lane)] = 1.0
    for step in range(len(program.variables) - 1, -1, -1):
        output = program.outputs[step]
        if not needed[output]:
            continue
        place, size = space.places[output], int(program.sizes[output])
        _sum_out(program, space, step, lanes)
        for entry in range(size * lanes):  # the output has been read for the last time, so it holds ratios
            at = _at(place, lanes, entry)
            values[at] = beliefs[at] / larger(values[at], _LEAST_PRODUCT)
        for state in range(program.cardinalities[program.variables[step]]):
            for entry in range(size * lanes):
                joint[_at(state * size, lanes, entry)] *= values[_at(place, lanes, entry)]
        for slot in range(program.input_starts[step], program.input_starts[step + 1]):
            table = program.inputs[slot]
            if needed[table]:
                for entry in range(_index(program, step, table, space.places, space.strides, indices)):
                    target = indices[entry]
                    for lane in range(lanes):
                        beliefs[_at(target, lanes, lane)] += joint[_at(entry, lanes, lane)]
