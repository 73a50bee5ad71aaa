"""Random walks down the tree of the counting search, each of which estimates Z without bias (Knuth, 1975).

A small component is counted. In a large one, a value of one bit is drawn with some probability q, and its
branch is divided by q. A value has q = 0 only if clause learning has refuted it, so the branch has the mean
of the sum of both. That holds given all that came before, so q, the sizes and the learnt clauses may depend
on anything earlier. A count that takes too long is thrown away before any draw, and so favours no outcome.

Each value is first tested by a short search for a solution, since dead ends would make the walks noisy
(Gogate and Dechter, 2011). The last solution found, the *witness*, spares the test of its own value.
"""

import math
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, starts_of
from ..core.jit import inlined, lean_kernel, lean_subroutine
from ..simplify import satisfiability
from ..simplify.propagation import LEVEL, NONE, WORK, Solver, Words, decide
from ..simplify.satisfiability import SATISFIED, Agenda, admit, bar, new_agenda, retreat, satisfy
from .circuit import Circuit
from .components import Splitter, bits_of, choose
from .encoding import WeightedClauses
from .guide import ClauseGuide, new_guide, update
from .search import (
    ASKING,
    PAUSED,
    REFUTED,
    CountingSearch,
    Stack,
    asked_record,
    branch_down,
    give_up,
    rewind,
    take_branch,
)

# A walker's counters: the bits of the largest component that is counted; the work that counting may take
# between two draws, and when that ends; the work of a test; the walk's draws, their work, and if it is new.
_LARGEST, _PATIENCE, _DEADLINE, _EFFORT, _DRAWS, _DRAWING, _IS_NEW = range(7)
_FIRST_LARGEST = 30
_LEAST_PATIENCE = 50_000  # Counting for less would cost less than a walk's bookkeeping.
_FIRST_EFFORT = 100_000  # The effort doubles after each dead end.
_MOST_EFFORT = 1_000_000  # The work of a test doubles up to this.
_SWEEPS = 3  # An update of the guide makes so many sweeps.
_LEAST_CHANCE = 0.02  # Propagation is often sure and wrong.
_SUREST = 200.0  # The messages to a bit are taken to give at most such odds.
_SMOOTHING = 0.05  # This is added to the shares of the earlier solutions, which may be very few.
# The odds of a value that its test leaves undecided are multiplied by a *doubt*, which falls at dead ends.
_FIRST_DOUBT = 0.3
_LEAST_DOUBT = 0.02  # A walker's doubt is never less.
_DOUBT_FALL = 0.6  # A dead end multiplies it by this.
_DOUBT_RISE = 1.4  # With the fall, this lets about three walks in five find solutions.
_LOG_CHANCE, _TRUST, _DOUBT = range(3)  # These index a walker's numbers.
#: The power to which messages are raised, or 0 to go by the earlier solutions; and the priorities' weight.
_PROPOSALS = ((1.0, 0), (0.5, 1), (0.2, 0), (0.0, 0), (1.0, 1), (0.5, 0))


class _Walker(NamedTuple):
    uniforms: Floats  #: One for each bit, which is drawn at most once in a walk.
    witness: Words  #: For each bit, its literal in a solution of its component, or NONE.
    rival: Words  #: The same for the other value of the bit that is being drawn.
    shares: Floats  #: For each literal, its estimated probability.
    counters: Integers
    numbers: Floats


class Walks(CountingSearch):
    """Once a walk has ended, `log_z` is the log-weight of the solutions in its circuit.

    No one proposal suits every formula. Half the walks take them in turn, and the others take the one whose
    estimates have been highest, since a poor proposal's are nearly always too low.
    """

    def __init__(self, clauses: WeightedClauses, priorities: Floats, generator: np.random.Generator) -> None:
        count, self._generator, self._priorities = clauses.bit_count, generator, priorities
        super().__init__(clauses, np.zeros(count))
        self._agenda, self._guide = new_agenda(count), new_guide(clauses)
        self._solution = np.full(count, NONE, np.int32)  # the witness of the last walk that found any
        self._proposal, self._uses = 0, np.zeros(len(_PROPOSALS), np.int64)
        self._merits = np.full(len(_PROPOSALS), -math.inf)  # logs of the sums of the estimates' square roots
        self._walker = _Walker(
            generator.random(count),
            self._solution.copy(),
            self._solution.copy(),
            np.full(2 * count, 0.5),
            np.array([_FIRST_LARGEST, _LEAST_PATIENCE, _LEAST_PATIENCE, _FIRST_EFFORT, 0, 0, 0]),
            np.array([0.0, _PROPOSALS[0][0], _FIRST_DOUBT]),
        )

    @property
    def bytes(self) -> int:
        return super().bytes + sum(each.nbytes for each in (*self._agenda, *self._guide, *self._walker))

    @property
    def estimate(self) -> float:
        """The log of the estimate of Z."""
        assert self.log_z is not None
        return self.log_z - float(self._walker.numbers[_LOG_CHANCE])

    @property
    def is_exact(self) -> bool:
        """Whether the walk has left out only refuted branches."""
        return not self._walker.counters[_DRAWS]

    def suggest(self, sizes: Integers, states: Integers) -> None:
        """Take an allowed assignment as the witness of the next walk."""
        literals = self.clauses.state_literals
        self._solution[literals >> 1] = literals ^ 1
        chosen = literals[starts_of(sizes)[:-1] + states]
        self._solution[chosen >> 1] = chosen
        if not self.work:
            self._walker.witness[:] = self._solution

    def start_again(self, shares: Floats | None = None) -> None:
        """`shares` are the literals' probabilities, as the walks so far estimate them.

        Counting gets about as much work as drawing, and is tried on larger components while it ends.
        """
        walker, counters, numbers = self._walker, self._walker.counters, self._walker.numbers
        if is_dead := self.log_z == -math.inf:
            walker.witness[:], counters[_EFFORT] = self._solution, min(2 * counters[_EFFORT], _MOST_EFFORT)
        if shares is not None:
            walker.shares[:] = shares
        self._solution[:], self._guide.messages[:] = walker.witness, 1.0
        self._choose_proposal()
        numbers[_DOUBT] = min(
            max(numbers[_DOUBT] * (_DOUBT_FALL if is_dead else _DOUBT_RISE), _LEAST_DOUBT), 1
        )
        counters[_LARGEST] = min(counters[_LARGEST] * 17 // 16 + 1, self.clauses.bit_count)
        counters[_PATIENCE] = max(_LEAST_PATIENCE, (3 * counters[_PATIENCE] + counters[_DRAWING]) // 4)
        counters[[_DEADLINE, _DRAWS, _DRAWING, _IS_NEW]] = self.work + counters[_PATIENCE], 0, 0, 1
        self._generator.random(out=walker.uniforms)
        self.log_z, numbers[_LOG_CHANCE] = None, 0.0

    def _choose_proposal(self) -> None:
        self._merits[self._proposal] = np.logaddexp(self._merits[self._proposal], self.estimate / 2)
        self._uses[self._proposal] += 1
        turn, is_free = divmod(int(self._uses.sum()), 2)
        best = int(np.argmax(self._merits - np.log(np.maximum(self._uses, 1))))
        self._proposal = best if is_free else turn % len(_PROPOSALS)
        self._walker.numbers[_TRUST], weight = _PROPOSALS[self._proposal]
        self._splitter.priorities[:] = weight * self._priorities

    def _run(self, until: int) -> int:
        search = self._solver, self._splitter, self.circuit, self._stack
        return _walk(*search, self._agenda, self._guide, self._walker, self._step, until)


@lean_kernel
def _walk(
    solver: Solver,
    splitter: Splitter,
    circuit: Circuit,
    stack: Stack,
    agenda: Agenda,
    guide: ClauseGuide,
    walker: _Walker,
    step: int,
    until: int,
) -> int:
    counters = walker.counters
    if counters[_IS_NEW]:
        retreat(solver, agenda, 0)
        rewind(circuit, stack)
        counters[_IS_NEW] = 0
    while True:
        outcome = branch_down(
            solver, splitter, circuit, stack, step, min(until, counters[_DEADLINE]), counters[_LARGEST]
        )
        before = solver.counters[WORK]
        if outcome == ASKING:
            literal = _draw(solver, splitter, agenda, guide, walker, stack.records, asked_record(stack))
            if literal == NONE:
                return REFUTED
            take_branch(solver, circuit, stack, literal)
            counters[_DRAWING] += solver.counters[WORK] - before
        elif outcome == PAUSED and before >= counters[_DEADLINE]:
            give_up(solver, circuit, stack)
            counters[_LARGEST] = counters[_LARGEST] * 7 // 8
        else:
            return outcome
        counters[_DEADLINE] = solver.counters[WORK] + counters[_PATIENCE] + step


@inlined
def _draw(
    solver: Solver,
    splitter: Splitter,
    agenda: Agenda,
    guide: ClauseGuide,
    walker: _Walker,
    records: Words,
    record: int,
) -> int:
    """The literal of the branch to take, or NONE if both are refuted."""
    bits, one, witness = bits_of(records, record), choose(solver, splitter, records, record), walker.witness
    bit = one >> 1
    first = one if witness[bit] == NONE else witness[bit] + 0
    is_refuted = witness[bit] == NONE and _test(solver, agenda, walker, bits, first, witness)
    is_other_refuted = _test(solver, agenda, walker, bits, first ^ 1, walker.rival)
    if is_refuted and is_other_refuted:
        return NONE
    literal = first ^ 1 if is_refuted else first
    if not (is_refuted or is_other_refuted):
        if walker.numbers[_TRUST] == 0:
            odds = (walker.shares[first ^ 1] + _SMOOTHING) / (walker.shares[first] + _SMOOTHING)
        else:
            update(solver, guide, records, record, _SWEEPS)
            prior = guide.weights[first ^ 1] / guide.weights[first]
            told = min(max(guide.beliefs[first ^ 1] / guide.beliefs[first] / prior, 1 / _SUREST), _SUREST)
            odds = prior * told ** walker.numbers[_TRUST]
        doubt = walker.numbers[_DOUBT]
        odds *= (doubt if walker.rival[bit] == NONE else 1.0) / (doubt if witness[bit] == NONE else 1.0)
        chance = min(max(1 / (1 + odds), _LEAST_CHANCE), 1 - _LEAST_CHANCE)
        literal = first if walker.uniforms[bit] < chance else first ^ 1
        walker.numbers[_LOG_CHANCE] += math.log(chance if literal == first else 1 - chance)
        walker.counters[_DRAWS] += 1
    if literal != first:
        for each in bits:
            witness[each] = walker.rival[each]
    return literal


@lean_subroutine
def _test(solver: Solver, agenda: Agenda, walker: _Walker, bits: Words, literal: int, found: Words) -> bool:
    """Whether a short search refutes the literal. `found` gets the component's solution, if it finds one."""
    level = solver.counters[LEVEL]
    for bit in bits:
        admit(agenda, bit)
        if walker.witness[bit] != NONE:
            agenda.phases[bit] = walker.witness[bit]
    decide(solver, literal)
    outcome = satisfy(solver, agenda, level + 1, NONE, solver.counters[WORK] + walker.counters[_EFFORT])
    for bit in bits:
        found[bit] = 2 * bit + (solver.truth[2 * bit] < 0) if outcome == SATISFIED else NONE
    bar(agenda, bits)
    retreat(solver, agenda, level)
    solver.counters[WORK] += len(bits)
    return bool(outcome == satisfiability.REFUTED)
