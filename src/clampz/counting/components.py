"""Splitting what is left of a formula into components, which share no open bit and so multiply.

A component is a record in a stack of words: its numbers of bits and of clauses, its bits in ascending
order, and then its unsatisfied clauses of three literals or more, in ascending order, each as
`2 * clause + (whether it has lost a literal)`. The bits and the clauses that have lost a literal determine
the component, since any other clause belongs to it exactly when all of its bits do (Thurley, 2006).
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Floats, owners_of, starts_of
from ..core.jit import inlined, lean_subroutine, view
from ..simplify.propagation import WORK, Solver, Words
from .encoding import WeightedClauses

HEADER = 2  #: Words before a record's bits.
_UNSEEN = -1
_GONE = -2


class Splitter(NamedTuple):
    clause_starts: Words  #: For each bit, where its long clauses lie in `clauses`.
    clauses: Words
    bit_labels: Words  #: The component of each bit, during a split.
    clause_labels: Words  #: The same, doubled, plus one if the clause has lost a literal.
    queue: Words
    cursors: Words  #: For each new component, where its next bit and its next clause go.
    degrees: Words  #: For each bit, its unsatisfied clauses when it was last split off.
    priorities: Floats  #: For each bit, what its place in a tree decomposition adds to its score.


def new_splitter(clauses: WeightedClauses, priorities: Floats) -> Splitter:
    count, owners = clauses.bit_count, owners_of(clauses.starts)
    is_long = np.diff(clauses.starts)[owners] > 2
    bits = clauses.literals[is_long] // 2
    return Splitter(
        starts_of(np.bincount(bits, minlength=count)).astype(np.int32),
        owners[is_long][np.argsort(bits, kind="stable")].astype(np.int32),
        np.full(count, _GONE, np.int32),
        np.full(len(clauses.starts) - 1, _GONE, np.int32),
        np.empty(count, np.int32),
        np.empty(2 * count + 2, np.int32),
        np.zeros(count, np.int32),
        priorities,
    )


def whole_record(clauses: WeightedClauses) -> Words:
    long = np.flatnonzero(np.diff(clauses.starts) > 2)
    header = np.array([clauses.bit_count, len(long)])
    return np.concatenate([header, np.arange(clauses.bit_count), 2 * long]).astype(np.int32)


@view
def bits_of(records: Words, record: int) -> Words:
    return records[record + HEADER : record + HEADER + records[record]]


@inlined
def record_end(records: Words, record: int) -> int:
    return int(record + HEADER + records[record] + records[record + 1])


@lean_subroutine
def split(solver: Solver, splitter: Splitter, records: Words, record: int, top: int) -> int:
    """Write the components of two bits or more that a record has fallen into at `top`. Returns their end.

    A bit that no clause constrains any longer is left with a degree of 0.
    """
    middle = record + HEADER + records[record]
    bits, clauses = records[record + HEADER : middle], records[middle : record_end(records, record)]
    bit_labels, clause_labels, cursors = splitter.bit_labels, splitter.clause_labels, splitter.cursors
    for bit in bits:
        splitter.degrees[bit] = 0
        if solver.truth[2 * bit] == 0:
            bit_labels[bit] = _UNSEEN
    for clause in clauses:
        clause_labels[clause >> 1] = _UNSEEN
    count = 0
    for bit in bits:
        if bit_labels[bit] == _UNSEEN:
            records[top], records[top + 1] = _gather(solver, splitter, bit, count)
            if records[top] == 1:
                bit_labels[bit] = _GONE
            else:
                cursors[2 * count], cursors[2 * count + 1] = top + HEADER, top + HEADER + records[top]
                top, count = record_end(records, top), count + 1
    for bit in bits:
        if bit_labels[bit] >= 0:
            records[cursors[2 * bit_labels[bit]]] = bit
            cursors[2 * bit_labels[bit]] += 1
            bit_labels[bit] = _GONE
    for clause in clauses:
        label = clause_labels[clause >> 1]
        clause_labels[clause >> 1] = _GONE
        if label >= 0:
            records[cursors[label | 1]] = (clause & -2) + (label & 1)
            cursors[label | 1] += 1
    solver.counters[WORK] += len(bits) + 4 * len(clauses)
    return top


@inlined
def _gather(solver: Solver, splitter: Splitter, start: int, label: int) -> tuple[int, int]:
    """Label all that a bit is joined to, breadth first. Returns the numbers of bits and of long clauses."""
    truth, bit_labels, queue, degrees = solver.truth, splitter.bit_labels, splitter.queue, splitter.degrees
    queue[0], bit_labels[start] = start, label
    head, tail, clause_count = 0, 1, 0
    while head < tail:
        bit, degree = queue[head], 0
        head += 1
        partners = solver.partners[solver.partner_starts[2 * bit] : solver.partner_starts[2 * bit + 2]]
        for literal in partners:
            found = bit_labels[np.uint32(literal) >> 1]
            degree += found != _GONE
            if found == _UNSEEN:
                queue[tail], bit_labels[literal >> 1] = literal >> 1, label
                tail += 1
        degrees[bit] += degree
        solver.counters[WORK] += 2 + len(partners) // 4
        for clause in splitter.clauses[splitter.clause_starts[bit] : splitter.clause_starts[bit + 1]]:
            if splitter.clause_labels[np.uint32(clause)] != _UNSEEN:
                continue
            literals = solver.literals[solver.starts[clause] : solver.starts[clause + 1]]
            highest = lowest = 0
            for literal in literals:
                highest, lowest = (
                    max(highest, truth[np.uint32(literal)]),
                    min(lowest, truth[np.uint32(literal)]),
                )
            splitter.clause_labels[clause] = _GONE if highest else 2 * label - lowest
            if highest:
                continue
            clause_count += 1
            for literal in literals:
                degrees[np.uint32(literal) >> 1] += 1
                if bit_labels[np.uint32(literal) >> 1] == _UNSEEN:
                    queue[tail], bit_labels[literal >> 1] = literal >> 1, label
                    tail += 1
    return tail, clause_count


@lean_subroutine
def choose(solver: Solver, splitter: Splitter, records: Words, record: int) -> int:
    """The literal to decide. Its bit is high in the decomposition, in many clauses and recent conflicts."""
    best, best_score = 0, -1.0
    for bit in bits_of(records, record):
        score = splitter.priorities[bit] + splitter.degrees[bit] + solver.activities[bit]
        if score > best_score:
            best, best_score = bit, score
    return 2 * best + 1
