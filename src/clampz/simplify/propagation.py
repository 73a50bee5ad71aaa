"""Unit propagation with two watched literals, and learning a clause from each conflict.

A learnt clause is a resolvent of earlier ones, taken up to the first unique implication point (Zhang,
Madigan, Moskewicz and Malik, 2001), so every solution satisfies it. The literal `2 * bit + value` says that
the bit has that value, so `literal ^ 1` is its negation.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Flags, Floats, Integers, owners_of, positions_of, starts_of
from ..core.jit import inlined, lean_kernel, lean_subroutine

Words = NDArray[np.int32]
NONE = -1  #: This stands where there is no literal or clause.
#: The places in `Solver.counters`.
CLAUSES, ASSIGNED, PROPAGATED, LEVEL, CONFLICTS, WORK, INVOLVED, GIVEN = range(8)
_DECAY_PERIOD = 256  # Activities are halved after so many conflicts, so that recent ones lead.
# So many are kept at first, since more would slow propagation by more than they prune.
_LEARNT_CLAUSES = 8000
_LEARNT_LENGTH = 100  # Each of them has room for so many literals.


class Solver(NamedTuple):
    """Clauses, given and then learnt, and a partial assignment. A last, extra bit is always set."""

    starts: Words
    literals: Words  #: The first two of a clause are watched, unless it is a given clause of two.
    #: For each `2 * clause + position`: the next in its list, and a literal that would satisfy the clause.
    watches: Words
    first_watches: Words  #: For each literal.
    last_used: Words  #: For each clause, the number of the last conflict that it had a part in.
    partner_starts: Words  #: For each literal, where its given clauses of two lie in `partners`.
    partners: Words  #: The other literal of each.
    partner_clauses: Words
    truth: NDArray[np.int8]  #: For each literal: 1, -1, or 0 while its bit is open.
    levels: Words  #: For each bit, how many decisions were in force when it was assigned.
    reasons: Words  #: For each bit, the clause that implied it.
    trail: Words  #: The true literals, in the order of assignment.
    seen: Flags
    involved: Words  #: The bits that had a part in the last conflict.
    activities: Floats  #: For each bit, how many recent conflicts it had a part in.
    counters: Integers


def new_solver(bit_count: int, starts: Integers, literals: Integers) -> Solver:
    """No given clause may have fewer than two literals."""
    bits, count, pairs = bit_count + 1, len(starts) - 1, np.flatnonzero(np.diff(starts) == 2)
    room = min(bits, _LEARNT_LENGTH) * _LEARNT_CLAUSES + 8 * bits
    ends = literals[positions_of(starts, pairs)]
    by_literal = np.argsort(ends, kind="stable")

    def words(values: Integers, spare: int = 0) -> Words:
        return np.concatenate([values.astype(np.int32), np.zeros(spare, np.int32)])

    solver = Solver(
        words(starts, room // 8),
        words(literals, room),
        np.empty((2 * (count + room // 8), 2), np.int32),
        np.empty(2 * bits, np.int32),
        np.zeros(count + room // 8, np.int32),
        words(starts_of(np.bincount(ends, minlength=2 * bits))),
        words(ends[by_literal ^ 1]),
        words(pairs[by_literal // 2]),
        np.zeros(2 * bits, np.int8),
        np.zeros(bits, np.int32),
        np.full(bits, NONE, np.int32),
        np.empty(bits, np.int32),
        np.zeros(bits, np.bool_),
        np.empty(bits, np.int32),
        np.zeros(bits),
        np.array([count, 0, 0, 0, 0, 0, 0, count]),
    )
    solver.truth[-2:] = -1, 1
    _watch_all(solver)
    return solver


@inlined
def can_learn(solver: Solver) -> bool:
    """Whether there is room for the clause of another conflict."""
    count = solver.counters[CLAUSES]
    has_words = solver.starts[count] + len(solver.trail) + 1 < len(solver.literals)
    return bool(has_words and count < len(solver.last_used))


def make_room(solver: Solver) -> bool:
    """Forget learnt clauses if they have become too many. False if there is still no room to learn."""
    most = solver.counters[GIVEN] + _LEARNT_CLAUSES + 10 * math.isqrt(solver.counters[CONFLICTS])
    if solver.counters[CLAUSES] >= most or not can_learn(solver):
        _forget(solver, 2 * can_learn(solver))
    return can_learn(solver)


def _forget(solver: Solver, short: int) -> None:
    """Drop the half of the learnt clauses that have lain unused longest, except `short` ones and reasons."""
    count, given = solver.counters[CLAUSES], solver.counters[GIVEN]
    starts, last_used = solver.starts[: count + 1].astype(np.int64), solver.last_used[:count]
    kept = (last_used > np.median(last_used[given:])) | (np.diff(starts) <= short)
    kept[:given] = True
    bits = solver.trail[: solver.counters[ASSIGNED]] // 2
    implied = bits[solver.reasons[bits] != NONE]
    kept[solver.reasons[implied]] = True
    solver.reasons[implied] = (np.cumsum(kept) - 1)[solver.reasons[implied]]
    literals = solver.literals[: starts[-1]][kept[owners_of(starts)]]
    solver.counters[CLAUSES] = left = kept.sum()
    solver.literals[: len(literals)], solver.last_used[:left] = literals, last_used[kept]
    solver.starts[: left + 1] = starts_of(np.diff(starts)[kept])
    _watch_all(solver)


@lean_kernel
def _watch_all(solver: Solver) -> None:
    for literal in range(len(solver.first_watches)):
        solver.first_watches[literal] = NONE
    for clause in range(solver.counters[CLAUSES]):
        if clause >= solver.counters[GIVEN] or solver.starts[clause + 1] - solver.starts[clause] > 2:
            for position in range(2):
                _watch(solver, clause, position)


@inlined
def _watch(solver: Solver, clause: int, position: int) -> None:
    literal = solver.literals[solver.starts[clause] + position]
    solver.watches[2 * clause + position, 0] = solver.first_watches[literal]
    solver.watches[2 * clause + position, 1] = solver.literals[solver.starts[clause] + 1 - position]
    solver.first_watches[literal] = 2 * clause + position


@inlined
def assign(solver: Solver, literal: int, reason: int) -> None:
    solver.truth[literal], solver.truth[literal ^ 1] = 1, -1
    solver.levels[literal >> 1], solver.reasons[literal >> 1] = solver.counters[LEVEL], reason
    solver.trail[solver.counters[ASSIGNED]] = literal
    solver.counters[ASSIGNED] += 1


@inlined
def decide(solver: Solver, literal: int) -> None:
    solver.counters[LEVEL] += 1
    assign(solver, literal, NONE)


@inlined
def undo(solver: Solver, length: int) -> None:
    """Cut the trail back to this length."""
    for literal in solver.trail[length : solver.counters[ASSIGNED]]:
        solver.truth[literal] = solver.truth[literal ^ 1] = 0
    solver.counters[ASSIGNED] = solver.counters[PROPAGATED] = length


@lean_subroutine
def propagate(solver: Solver) -> int:
    """Assign every literal that is the last hope of a clause. Returns a clause that fails, or NONE."""
    truth, literals, watches, counters = solver.truth, solver.literals, solver.watches, solver.counters
    while counters[PROPAGATED] < counters[ASSIGNED]:
        false = solver.trail[counters[PROPAGATED]] ^ 1
        counters[PROPAGATED] += 1
        counters[WORK] += 1 + (solver.partner_starts[false + 1] - solver.partner_starts[false]) // 4
        for slot in range(solver.partner_starts[false], solver.partner_starts[false + 1]):
            if truth[solver.partners[slot]] < 0:
                return int(solver.partner_clauses[slot])
            if truth[solver.partners[slot]] == 0:
                assign(solver, solver.partners[slot], solver.partner_clauses[slot])
        previous, watch = NONE, solver.first_watches[false]
        while watch != NONE:
            counters[WORK] += 1
            clause, position, following = watch >> 1, watch & 1, watches[np.uint32(watch), 0]
            if truth[np.uint32(watches[np.uint32(watch), 1])] > 0:
                previous, watch = watch, following
                continue
            first, end = solver.starts[clause], solver.starts[clause + 1]
            other, slot = literals[first + 1 - position], first + 2
            while truth[other] <= 0 and slot < end and truth[literals[slot]] < 0:
                slot += 1
            counters[WORK] += 2 + (slot - first) // 8
            if truth[other] <= 0 and slot < end:
                literals[first + position], literals[slot] = literals[slot], false
                if previous == NONE:
                    solver.first_watches[false] = following
                else:
                    watches[previous, 0] = following
                _watch(solver, clause, position)
            elif truth[other] < 0:
                return int(clause)
            else:
                previous, watches[watch, 1] = watch, other
                if truth[other] == 0:
                    assign(solver, other, clause)
            watch = following
    return NONE


@lean_subroutine
def learn(solver: Solver, conflict: int) -> int:
    """Add a clause that fails now, and in which only the first literal belongs to the last decision."""
    counters, literals, seen = solver.counters, solver.literals, solver.seen
    counters[CONFLICTS] += 1
    counters[INVOLVED] = 0
    learnt, place = counters[CLAUSES], counters[ASSIGNED]
    first = solver.starts[learnt]
    end, unresolved, pivot = first + 1, 0, NONE
    while pivot == NONE or unresolved:
        solver.last_used[conflict] = counters[CONFLICTS]
        for literal in literals[solver.starts[conflict] : solver.starts[conflict + 1]]:
            bit = literal >> 1
            if bit != pivot and not seen[bit] and solver.levels[bit] > 0:
                seen[bit], solver.involved[counters[INVOLVED]] = True, bit
                counters[INVOLVED] += 1
                solver.activities[bit] += 1
                if solver.levels[bit] == counters[LEVEL]:
                    unresolved += 1
                else:
                    literals[end] = literal
                    end += 1
        place -= 1
        while not seen[solver.trail[place] >> 1]:
            place -= 1
        pivot = solver.trail[place] >> 1
        seen[pivot], conflict = False, solver.reasons[pivot]
        unresolved -= 1
    literals[first] = solver.trail[place] ^ 1
    solver.starts[learnt + 1] = _shorten(solver, first + 1, end)
    solver.last_used[learnt] = counters[CONFLICTS]
    counters[CLAUSES] += 1
    counters[WORK] += 4 * counters[INVOLVED]
    for position in range(2):
        _watch(solver, learnt, position)
    if counters[CONFLICTS] % _DECAY_PERIOD == 0:
        for bit in range(len(solver.activities)):
            solver.activities[bit] /= 2
    return int(learnt)


@inlined
def _shorten(solver: Solver, first: int, end: int) -> int:
    """Drop the literals that the others imply, and put the latest first. Returns the new end."""
    literals, kept = solver.literals, first
    for slot in range(first, end):
        literal = literals[slot]
        reason = solver.reasons[literal >> 1]
        is_needed = reason == NONE
        if not is_needed:
            for cause in literals[solver.starts[reason] : solver.starts[reason + 1]]:
                is_needed |= not solver.seen[cause >> 1] and solver.levels[cause >> 1] > 0
        if is_needed:
            literals[slot], literals[kept] = literals[kept], literal
            if solver.levels[literal >> 1] > solver.levels[literals[first] >> 1]:
                literals[kept], literals[first] = literals[first], literal
            kept += 1
    for literal in literals[first:end]:
        solver.seen[literal >> 1] = False
    if kept == first:  # a clause needs two literals to watch, so it gets one that is always false
        literals[first] = len(solver.truth) - 2
    return max(kept, first + 1)
