"""Clause learning, to satisfy clauses or prove that nothing does (Marques-Silva and Sakallah, 1999).

Each decision goes to the bit with most part in recent conflicts, and gives it the value that it last had
(Eén and Sörensson, 2003). A learnt clause follows from the others by resolution, so a conflict with no
decision beyond those that the caller has made proves that no solution has those.

The search stops after any slice of work and leaves signals alone. The ready-made solvers for Python take
over Ctrl-C, or bundle code whose licence is not permissive.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Flags, Floats, Integers
from ..core.jit import inlined, lean_kernel, lean_subroutine
from ..core.slices import Work
from .clause_weighting import Flipper, flip_until_satisfied, new_flipper
from .propagation import (
    ASSIGNED,
    INVOLVED,
    LEVEL,
    NONE,
    PROPAGATED,
    WORK,
    Solver,
    Words,
    assign,
    can_learn,
    decide,
    learn,
    make_room,
    new_solver,
    propagate,
    undo,
)

SATISFIED, REFUTED, UNDECIDED = range(3)  #: A slice of the search ends in one of these ways.
_WORK_PER_SLICE = 1_000_000  # This takes some milliseconds, and is done even if no time is left.
_SECONDS_PER_WORK = 8e-9  # Each unit of the search's work takes this long.
_CONFLICTS_PER_RESTART = 100  # Restarts come after this many conflicts times Luby's sequence.
_SLICES_BEFORE_FLIPPING = 3  # Most formulas need no more, and are spared the local search's tables.
# Local search is sensitive to its period, so slices vary it. It gets trapped too, so it then starts again.
_DECAY_PERIODS = np.repeat([5, 6, 5, 8, 6], 4).tolist()
_BUMP_GROWTH = 1.05  # Each conflict counts so many times as much as the one before.
_LARGEST_BUMP = 1e100  # The scores are scaled down once their increment passes this.
_TAKEN = -1  # This is the place of a bit that has left the heap...
_BARRED = -2  # ...and this of one that may not enter it.
_SIZE, _CONFLICTS_LEFT, _CYCLE, _LENGTH, _RESTART_UNIT = range(5)  # These index the agenda's counters.


class Agenda(NamedTuple):
    """The bits that may be decided."""

    heap: Words  #: The highest score comes first.
    places: Words  #: Of each bit in the heap.
    scores: Floats  #: For each bit. One more entry is what the next conflict adds.
    phases: Words  #: The literal that a decision on each bit makes true.
    counters: Integers


def new_agenda(bit_count: int) -> Agenda:
    """It has no bits yet."""
    return Agenda(
        np.empty(bit_count, np.int32),
        np.full(bit_count, _BARRED, np.int32),
        np.append(np.zeros(bit_count), 1.0),
        np.arange(0, 2 * bit_count, 2, dtype=np.int32),
        np.array([0, _CONFLICTS_PER_RESTART, 1, 1, _CONFLICTS_PER_RESTART]),
    )


def fill(agenda: Agenda, decisions: Integers) -> None:
    """Let it try these literals in order. They must cover all the bits that it has held."""
    bits, count = decisions >> 1, len(decisions)
    agenda.heap[:count], agenda.places[bits], agenda.phases[bits] = bits, np.arange(count), decisions
    agenda.scores[bits], agenda.scores[-1] = np.linspace(1, 0, count), 2.0
    agenda.counters[:] = count, _CONFLICTS_PER_RESTART, 1, 1, _CONFLICTS_PER_RESTART


class Satisfier:
    """Clauses of two literals or more. What it learns serves later calls.

    Until it has a first solution, local search takes turns with it, and hands over any that it finds.
    """

    def __init__(self, bit_count: int, starts: Integers, literals: Integers) -> None:
        self.contradictory = False
        self._solver, self._agenda = new_solver(bit_count, starts, literals), new_agenda(bit_count)
        self._clauses, self._slices = (starts, literals), 0  # that have ended with no solution so far
        self._flipper: Flipper | None = None
        self._is_satisfiable = False

    @property
    def work(self) -> int:
        return int(self._solver.counters[WORK])

    @property
    def forced(self) -> Integers:
        """Literals that are known to hold in every solution."""
        trail = self._solver.trail[: self._solver.counters[ASSIGNED]].astype(np.int64)
        return np.extract(self._solver.levels[trail >> 1] == 0, trail)

    def prefer(self, decisions: Integers) -> None:
        """Start again, to try these literals in order. There is one for each bit."""
        solver = self._solver
        if solver.counters[LEVEL]:
            kept = len(self.forced)
            solver.truth[:-2].reshape(-1, 2)[solver.trail[kept : solver.counters[ASSIGNED]] >> 1] = 0
            solver.counters[[ASSIGNED, PROPAGATED, LEVEL]] = kept, kept, 0
        fill(self._agenda, decisions)

    def search(self, wanted: int = NONE) -> Work[Flags | None]:
        """Each bit's value, or None. It has the `wanted` literal, unless no solution does."""
        solver = self._solver
        while not self.contradictory:
            if not make_room(solver):  # the reasons of a long trail fill it
                self.prefer(self._agenda.phases.astype(np.int64))
                if not make_room(solver):
                    break
            outcome = _advance(solver, self._agenda, 0, wanted, self.work + _WORK_PER_SLICE)
            self.contradictory = outcome == REFUTED
            if outcome == SATISFIED:
                self._is_satisfiable, self._flipper = True, None
                return solver.truth[1:-2:2] > 0
            if not (self.contradictory or (not self._is_satisfiable and self._flip())):
                yield _SECONDS_PER_WORK * _WORK_PER_SLICE * (1 + (self._flipper is not None))
        return None

    def _flip(self) -> bool:
        """Take a slice of local search. If it finds a solution, that is what will be tried next."""
        self._slices += 1
        if self._slices <= _SLICES_BEFORE_FLIPPING:
            return False
        if self._flipper is None or self._slices % len(_DECAY_PERIODS) == 0:
            self._flipper = new_flipper(*self._clauses, self._agenda.phases)
        period = _DECAY_PERIODS[self._slices % len(_DECAY_PERIODS)]
        if flip_until_satisfied(self._flipper, _WORK_PER_SLICE, period):
            self._is_satisfiable = True
            self.prefer(self._flipper.holding.astype(np.int64))
        return self._is_satisfiable


@lean_kernel
def _advance(solver: Solver, agenda: Agenda, floor: int, wanted: int, until: int) -> int:
    return satisfy(solver, agenda, floor, wanted, until)


@lean_subroutine
def satisfy(solver: Solver, agenda: Agenda, floor: int, wanted: int, until: int) -> int:
    """Extend the first `floor` decisions to all the bits of the agenda, until the work reaches `until`.

    It never takes those decisions back. If they are refuted, the caller must take back the last of them.
    """
    counters, truth = solver.counters, solver.truth
    while counters[WORK] < until and can_learn(solver):
        conflict = propagate(solver)
        if conflict != NONE:
            if counters[LEVEL] == 0:
                return REFUTED
            learnt = learn(solver, conflict)
            if counters[LEVEL] == floor:
                return REFUTED
            _bump_involved(solver, agenda)
            first = solver.starts[learnt]
            retreat(solver, agenda, max(floor, solver.levels[solver.literals[first + 1] >> 1]))
            assign(solver, solver.literals[first], learnt)
            agenda.counters[_CONFLICTS_LEFT] -= 1
        elif agenda.counters[_CONFLICTS_LEFT] <= 0:
            cycle, length = agenda.counters[_CYCLE], agenda.counters[_LENGTH]  # Knuth's pair
            cycle, length = (cycle + 1, 1) if cycle & -cycle == length else (cycle, 2 * length)
            agenda.counters[_CYCLE], agenda.counters[_LENGTH] = cycle, length
            agenda.counters[_CONFLICTS_LEFT] = agenda.counters[_RESTART_UNIT] * length
            retreat(solver, agenda, floor)
        else:
            literal = wanted
            while literal == NONE or truth[literal]:
                if agenda.counters[_SIZE] == 0:
                    return SATISFIED
                literal = agenda.phases[_pop(agenda)]
                counters[WORK] += 3
            decide(solver, literal)
    return UNDECIDED


@lean_subroutine
def retreat(solver: Solver, agenda: Agenda, level: int) -> None:
    """Take back all that was assigned above this level, and remember the values."""
    length = solver.counters[ASSIGNED]
    while length and solver.levels[solver.trail[length - 1] >> 1] > level:
        length -= 1
        literal = solver.trail[length]
        agenda.phases[literal >> 1] = literal
        if agenda.places[literal >> 1] == _TAKEN:
            admit(agenda, literal >> 1)
    if length < solver.counters[ASSIGNED]:
        solver.counters[WORK] += solver.counters[ASSIGNED] - length
        undo(solver, length)
    solver.counters[LEVEL] = level


@inlined
def admit(agenda: Agenda, bit: int) -> None:
    """Add a bit that is not in the heap."""
    agenda.counters[_SIZE] += 1
    _rise(agenda, bit, agenda.counters[_SIZE] - 1)


@inlined
def bar(agenda: Agenda, bits: Words) -> None:
    """Empty the agenda, which holds these bits."""
    agenda.counters[_SIZE] = 0
    for bit in bits:
        agenda.places[bit] = _BARRED


@inlined
def bump(agenda: Agenda, bit: int) -> None:
    agenda.scores[bit] += agenda.scores[-1]
    if agenda.places[bit] >= 0:
        _rise(agenda, bit, agenda.places[bit])


@inlined
def age(agenda: Agenda, factor: float) -> None:
    """Make the bumps to come count so many times as much."""
    agenda.scores[-1] *= factor
    if agenda.scores[-1] > _LARGEST_BUMP:
        for bit in range(len(agenda.scores)):
            agenda.scores[bit] /= _LARGEST_BUMP


@inlined
def _bump_involved(solver: Solver, agenda: Agenda) -> None:
    for bit in solver.involved[: solver.counters[INVOLVED]]:
        bump(agenda, bit)
    age(agenda, _BUMP_GROWTH)


@inlined
def _rise(agenda: Agenda, bit: int, place: int) -> None:
    heap, at = agenda.heap, np.int64(place)
    while at and agenda.scores[heap[(at - 1) >> 1]] < agenda.scores[bit]:
        heap[at] = heap[(at - 1) >> 1]
        agenda.places[heap[at]] = at
        at = (at - 1) >> 1
    heap[at], agenda.places[bit] = bit, at


@inlined
def _pop(agenda: Agenda) -> int:
    heap, scores, size = agenda.heap, agenda.scores, agenda.counters[_SIZE] - 1
    best, last, place = heap[0], heap[size], 0
    for _ in range(size):
        left = 2 * place + 1
        child = left + 1 if left + 1 < size and scores[heap[left + 1]] > scores[heap[left]] else left
        if child >= size or scores[heap[child]] <= scores[last]:
            break
        heap[place] = heap[child]
        agenda.places[heap[place]] = place
        place = child
    heap[place], agenda.places[last] = last, place
    agenda.places[best], agenda.counters[_SIZE] = _TAKEN, size
    return int(best)
