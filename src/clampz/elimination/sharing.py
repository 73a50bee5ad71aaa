"""Threads sharing the wide steps of a program, inside one kernel call each.

A step is cut into parts by its size alone, so no value depends on the number of threads. Every thread goes
through the same *stages*, such as the parts of one step, and takes a ticket for each part that it does.
A stage opens when all earlier tickets are done. Python could not hand out parts so short.

Going backwards, two blocks add to the same beliefs of an input if they differ only on axes that it lacks.
So each part has its own digits on a few *fixed* axes, and its own copy of each input that lacks any of them.
"""

from typing import Any, NamedTuple

from .._arrays import Floats, Integers
from ..core.jit import inlined, lean_subroutine
from .blocks import Memory, Scratch, Shape, inputs_of, scope_of, set_digit
from .program import NONE, Program
from .quads import address_in, instruction

PART = 1 << 15  #: A part has at least so many entries, which take far longer than a ticket.
MOST_PARTS = 64  #: A stage has no more parts, and so no more threads.
COPIED_SHARE = 1 / 16  #: Copies hold at most this share of a step's entries, since one thread adds them up.
MOST_COPIED = 1 << 19  #: They never hold more entries than this, which no memory limit counts.
_PATIENCE = 1 << 20  # A thread that waits so many turns, about a millisecond, leaves the rest to others.
_TAKEN, _DONE, HALTED = range(3)  # These are the columns of the first row of counters.
_OPENED, _HOLDING = range(2)  # These are the columns of a thread's row.
_FOREVER = 1 << 60  # No counter gets this far.


class Portion(NamedTuple):
    """Steps `first` to `end`, or one of several rounds through a step that is too long for one call."""

    first: int
    end: int
    round: int = 0
    rounds: int = 1


class Crew(NamedTuple):
    counters: Integers  #: A row for the tickets, then one for each thread. All start at zero.
    seat: int  #: This thread's row.
    tallies: Floats  #: A row for each part of a step.
    belief_places: Integers  #: The true ones. Each thread has its own in `Memory`, to point at its copies.
    copies: int  #: Where they start among the beliefs. They are zero between steps.


@instruction("int64", None, "int64")
def _read(builder: Any, array: Any, index: Any) -> Any:
    return builder.load_atomic(address_in(builder, array, index), "acquire", 8)


@instruction("int64", None, "int64", "int64")
def _add(builder: Any, array: Any, index: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", address_in(builder, array, index), amount, "acq_rel")


@instruction("boolean", None, "int64", "int64", "int64")
def _replace(builder: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    return builder.extract_value(builder.cmpxchg(address_in(builder, array, index), old, new, "monotonic"), 1)


@inlined
def take(crew: Crew, parts: int) -> bool:
    """Report this thread's part done, and take another of the stage's parts if one is left."""
    return _take(crew.counters[0], crew.counters[crew.seat], parts)


@lean_subroutine
def _take(shared: Integers, own: Integers, parts: int) -> bool:
    """Whoever finishes a stage finds the next one open, so some thread always goes on to the end."""
    if own[_HOLDING]:
        own[_HOLDING] = 0
        _add(shared, _DONE, 1)
    opened, own[_OPENED] = own[_OPENED], -_FOREVER
    for _ in range(_PATIENCE):
        ticket = _read(shared, _TAKEN)
        if ticket >= opened + parts:
            own[_OPENED] = opened + parts
            break
        if _read(shared, _DONE) >= opened and _replace(shared, _TAKEN, ticket, ticket + 1):
            own[_OPENED], own[_HOLDING] = opened, ticket - opened + 1
            return True
    return False


@inlined
def part_in_hand(crew: Crew) -> int:
    return int(crew.counters[crew.seat, _HOLDING] - 1)


@inlined
def halt(crew: Crew, step: int) -> None:
    """Give out no more tickets, and leave one more than the step in the counter HALTED."""
    crew.counters[0, HALTED] = step + 1
    _add(crew.counters, _TAKEN, _FOREVER)


@inlined
def parts_of(shape: Shape) -> int:
    return max(1, min(MOST_PARTS, shape.blocks, shape.blocks * shape.length * shape.states // PART))


@inlined
def share_of(count: int, part: int, parts: int) -> tuple[int, int]:
    """One of `parts` ranges that cover `count` items."""
    return (0, count) if parts == 1 else (count * part // parts, count * (part + 1) // parts)


class Division(NamedTuple):
    """How a step is shared going backwards."""

    fixed: int  #: A bit for each fixed axis.
    cases: int  #: The number of their assignments.
    copied: int  #: The entries of the inputs that lack one.
    groups: int  #: Of a bucket's states. Every input has the step's variable, so these need no copies.


@inlined
def divide(program: Program, shape: Shape, parts: int) -> Division:
    scope, fixed, cases, copied = scope_of(program, program.outputs[shape.step]), 0, 1, 0
    room = min(COPIED_SHARE * shape.blocks * shape.length * shape.states, MOST_COPIED)
    for axis in range(shape.outer):
        more, needed = cases * program.cardinalities[scope[axis]], 0
        if more <= parts:
            for table in inputs_of(program, shape.step):
                needed += int(program.sizes[table]) * _lacks(
                    scope_of(program, table), scope, fixed | 1 << axis
                )
            if needed * more <= room:
                fixed, cases, copied = fixed | 1 << axis, more, needed
    groups = min(shape.states, parts // cases) if program.shifts[shape.step] == NONE else 1
    return Division(fixed, cases, copied, groups)


@lean_subroutine
def _lacks(own: Any, scope: Any, axes: int) -> bool:
    for axis in range(len(scope)):
        index = 0
        while index < len(own) and own[index] != scope[axis]:
            index += 1
        if axes >> axis & 1 and index == len(own):
            return True
    return False


@inlined
def clear_beliefs(program: Program, memory: Memory, crew: Crew, step: int, parts: int) -> None:
    """A stage that zeroes the beliefs of the step's inputs."""
    while take(crew, parts):
        part = part_in_hand(crew)
        for table in inputs_of(program, step):
            first, end = share_of(int(program.sizes[table]), part, parts)
            beliefs = memory.beliefs[crew.belief_places[table] + first :]
            for entry in range(end - first):
                beliefs[entry] = 0.0


@inlined
def use_copies(
    program: Program, memory: Memory, crew: Crew, step: int, division: Division, case: int
) -> None:
    scope, place = scope_of(program, program.outputs[step]), crew.copies + case * division.copied
    for table in inputs_of(program, step):
        if division.copied and _lacks(scope_of(program, table), scope, division.fixed):
            memory.belief_places[table] = place
            place += int(program.sizes[table])


@inlined
def fix_digits(program: Program, scratch: Scratch, shape: Shape, listed: int, fixed: int, case: int) -> None:
    for axis in range(shape.outer):
        if fixed >> axis & 1:
            size = program.cardinalities[scope_of(program, program.outputs[shape.step])[axis]]
            set_digit(scratch, listed, axis, case % size)
            case //= size


@inlined
def add_copies(program: Program, memory: Memory, crew: Crew, step: int, division: Division) -> None:
    scope, place = scope_of(program, program.outputs[step]), crew.copies
    for _ in range(division.cases if division.copied else 0):
        for table in inputs_of(program, step):
            if _lacks(scope_of(program, table), scope, division.fixed):
                beliefs, copy = memory.beliefs[crew.belief_places[table] :], memory.beliefs[place:]
                for entry in range(int(program.sizes[table])):
                    beliefs[entry], copy[entry] = beliefs[entry] + copy[entry], 0.0
                place += int(program.sizes[table])
