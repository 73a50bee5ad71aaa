"""Weighted model counting by search (Sang, Bacchus, Beame, Kautz and Pitassi, 2004).

The value of a component is the sum over the two values of one bit. Each value is propagated, and what is
left splits into components, which are looked up in the cache or searched in their turn. A conflict refutes
the last decision. If that was a first branch, the literal that the learnt clause implies takes its place.

Learnt clauses hold for the whole formula, not for a component alone. So while some waiting component has no
solution, they may prune solutions of another, and cached values may be too low. But a component without
solutions ends in a conflict that refutes the decision that made it, and every node that was stored since
that decision is then forgotten. The values that remain are exact, and no value is ever too high.

A caller may take over the components above some size, and *draw* one branch of each in place of both.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers
from ..core.jit import inlined, lean_kernel, lean_subroutine
from ..simplify.propagation import (
    ASSIGNED,
    LEVEL,
    NONE,
    WORK,
    Solver,
    Words,
    assign,
    can_learn,
    learn,
    make_room,
    new_solver,
    propagate,
    undo,
)
from .circuit import ITEMS_END, KEY_END, Circuit, add_node, look_up, new_circuit, rehashed, truncate
from .components import HEADER, Splitter, bits_of, choose, new_splitter, record_end, split, whole_record
from .encoding import WeightedClauses

# A frame is a component under way: its record, its branch and the literal decided, the lengths of the trail
# and the circuit when the branch began, the records of its next child and of the end, and its items.
_RECORD, _BRANCH, _DECISION, _TRAIL, _NODES, _CHILD, _TOP, _ITEMS, _SECOND = range(9)
# The branches: a decision, its negation, no decision at all, or a decision whose negation is left out.
_FIRST, _LAST, _IMPLIED, _DRAWN = range(4)
_DEPTH, _ITEM_COUNT = range(2)  # These index the stack's counters.
_UNSPLIT = -1  # This stands for a frame's next child until its component has been split.
PAUSED, SOLVED, REFUTED, ASKING = range(4)  #: A slice of the search ends in one of these ways.
_KEY_BYTES = 5  # One member of a component takes no more.
_DEEPEST_BOUNDED = 30  # What is closed further down is too small a share to lower the upper bound.


class Stack(NamedTuple):
    frames: Integers
    records: Words
    items: Words  #: Of the branches under way.
    counters: Integers


class CountingSearch:
    """A search that can be resumed. `priorities` favour some bits as decisions."""

    def __init__(self, clauses: WeightedClauses, priorities: Floats) -> None:
        self.clauses, self.circuit = clauses, new_circuit(clauses.log_weights)
        self.log_z: float | None = None  #: Once the search has ended.
        record = whole_record(clauses)
        self._step = 2 * len(record) + 2  # words: the most that one step of the search adds to any array
        self._solver = new_solver(clauses.bit_count, clauses.starts, clauses.literals)
        self._splitter = new_splitter(clauses, priorities)
        frames = np.zeros((clauses.bit_count + 2, 9), np.int64)
        self._stack = Stack(frames, record, np.zeros(0, np.int32), np.zeros(2, np.int64))
        frames[0, [_BRANCH, _CHILD, _TOP]] = _IMPLIED, _UNSPLIT, len(record)

    @property
    def bytes(self) -> int:
        return sum(
            array.nbytes
            for part in (self._solver, self._splitter, self.circuit, self._stack)
            for array in part
        )

    @property
    def work(self) -> int:
        """Roughly, the literals that have been visited."""
        return int(self._solver.counters[WORK])

    @property
    def untouched(self) -> int:
        """How many of the first decisions are all still in their first branch. It falls as the end nears."""
        branches = self._stack.frames[: self._stack.counters[_DEPTH] + 1, _BRANCH]
        return int(np.count_nonzero(branches[np.cumsum(branches == _LAST) == 0] == _FIRST))

    def advance(self, work: int, memory: int) -> bool:
        """Do up to so much more work. False if that would take more than `memory` bytes."""
        if not make_room(self._solver) or not self._make_room(memory):
            return False
        if (outcome := self._run(self.work + work)) != PAUSED:
            value = self.circuit.values[self.circuit.size[0] - 1, 0] if outcome == SOLVED else -math.inf
            self.log_z = self.clauses.offset + float(value)
        return True

    def _run(self, until: int) -> int:
        everything = self.clauses.bit_count
        return _search(self._solver, self._splitter, self.circuit, self._stack, self._step, until, everything)

    def _make_room(self, memory: int) -> bool:
        circuit, stack = self.circuit, self._stack
        size, (depth, item_count) = circuit.size[0], stack.counters
        needs: list[tuple[NDArray[Any], int]] = [
            (circuit.nodes, size + 1),
            (circuit.values, size + 1),
            (circuit.items, circuit.nodes[size - 1, ITEMS_END] + self._step),
            (circuit.keys, circuit.nodes[size - 1, KEY_END] + _KEY_BYTES * self._step),
            (stack.records, stack.frames[depth, _TOP] + self._step),
            (stack.items, item_count + self._step),
        ]
        # An array that grows is there twice for a moment, and the buckets grow with the nodes.
        growth = sum(2 * need * array.strides[0] for array, need in needs if need >= len(array))
        growth += 16 * size * (size + 1 >= len(circuit.nodes))
        if self.bytes + growth > memory:
            return False
        nodes, values, items, keys, records, pending = (_with_room(array, need) for array, need in needs)
        self.circuit = circuit._replace(nodes=nodes, values=values, items=items, keys=keys)
        if nodes is not circuit.nodes:
            self.circuit = rehashed(self.circuit, 3 * self.clauses.bit_count)
        self._stack = stack._replace(records=records, items=pending)
        return True

    def lower_bound(self) -> float:
        """The log-weight of the solutions that have been counted so far.

        A branch under way counts only if its last component has been reached, as another might have none.
        """
        frames, _, items, (depth, end) = self._stack
        values, below = self.circuit.values[:, 0], -math.inf
        for frame in frames[depth::-1]:
            is_last = frame[_CHILD] == frame[_TOP]
            below = below + values[items[frame[_SECOND] : end]].sum() if is_last else -math.inf
            if frame[_BRANCH] == _LAST:
                below = np.logaddexp(below, values[items[frame[_ITEMS] : frame[_SECOND]]].sum())
            end = frame[_ITEMS]
        return self.clauses.offset + float(below)

    def upper_bound(self, ceiling: Callable[[Words, int], float]) -> float:
        """The log-weight counted so far, and a `ceiling` on each component and second branch still to come.

        That takes the bits of components and a literal that holds, or NONE. A counted value is too low only
        in a branch that has no solution, so that branch's product is still no less than its true value of 0.
        """
        frames, records, items, (depth, end) = self._stack
        values, below = self.circuit.values[:, 0], 0.0

        def own(record: int) -> Words:
            return records[record + HEADER :][: records[record]]

        for level in range(min(depth, _DEEPEST_BOUNDED), -1, -1):
            frame = frames[level]
            bits, last = own(frame[_RECORD]), end if level == depth else frames[level + 1, _ITEMS]
            whole = ceiling(bits, NONE)
            if frame[_CHILD] == _UNSPLIT or level == _DEEPEST_BOUNDED:
                below = whole
                continue
            waiting, child = [bits[:0]], frame[_CHILD]
            while child < frame[_TOP]:
                waiting.append(own(child))
                child = record_end(records, child)
            below += values[items[frame[_SECOND] : last]].sum() + ceiling(np.concatenate(waiting), NONE)
            if frame[_BRANCH] == _FIRST:
                below = np.logaddexp(below, ceiling(bits, frame[_DECISION] ^ 1))
            elif frame[_BRANCH] == _LAST:
                below = np.logaddexp(below, values[items[frame[_ITEMS] : frame[_SECOND]]].sum())
            below = min(below, whole)
        return self.clauses.offset + float(below)


def _with_room(array: NDArray[Any], need: int) -> NDArray[Any]:
    if need < len(array):
        return array
    larger = np.empty_like(array, shape=(2 * need, *array.shape[1:]))
    larger[: len(array)] = array
    return larger


@inlined
def _has_room(circuit: Circuit, stack: Stack, step: int) -> bool:
    size = circuit.size[0]
    return bool(
        size + 1 < len(circuit.nodes)
        and circuit.nodes[size - 1, ITEMS_END] + step < len(circuit.items)
        and circuit.nodes[size - 1, KEY_END] + _KEY_BYTES * step < len(circuit.keys)
        and stack.frames[stack.counters[_DEPTH], _TOP] + step < len(stack.records)
        and stack.counters[_ITEM_COUNT] + step < len(stack.items)
    )


@lean_kernel
def _search(
    solver: Solver, splitter: Splitter, circuit: Circuit, stack: Stack, step: int, until: int, largest: int
) -> int:
    return branch_down(solver, splitter, circuit, stack, step, until, largest)


@lean_subroutine
def branch_down(
    solver: Solver, splitter: Splitter, circuit: Circuit, stack: Stack, step: int, until: int, largest: int
) -> int:
    """Search until the work reaches `until`. It is ASKING where the next component has over `largest` bits.

    REFUTED may mean only that a drawn branch has no solution.
    """
    frames, records, counters = stack.frames, stack.records, stack.counters
    while solver.counters[WORK] < until and can_learn(solver) and _has_room(circuit, stack, step):
        frame = frames[counters[_DEPTH]]
        solver.counters[WORK] += 20
        if frame[_CHILD] == _UNSPLIT:
            conflict = propagate(solver)
            if conflict == NONE:
                _split_branch(solver, splitter, stack, frame)
            elif solver.counters[LEVEL] == 0 or not _refute(solver, circuit, stack, learn(solver, conflict)):
                return REFUTED
        elif frame[_CHILD] < frame[_TOP]:
            if records[frame[_CHILD]] > largest:
                return ASKING
            record, frame[_CHILD] = frame[_CHILD], record_end(records, frame[_CHILD])
            node = look_up(circuit, records, record)
            if node != NONE:
                _push(stack, node)
                continue
            _open(solver, circuit, stack, record, _FIRST, choose(solver, splitter, records, record))
        elif frame[_BRANCH] == _FIRST:
            _begin(solver, circuit, stack, _LAST, frame[_DECISION] ^ 1, NONE)
        else:
            if counters[_DEPTH]:  # what holds with no decision stays
                undo(solver, frame[_TRAIL])
            items = stack.items[frame[_ITEMS] : counters[_ITEM_COUNT]]
            second = frame[_SECOND] - frame[_ITEMS] if frame[_BRANCH] == _LAST else len(items)
            node = add_node(circuit, records, frame[_RECORD], items, second)
            if counters[_DEPTH] == 0:
                return SOLVED
            solver.counters[LEVEL] -= frame[_BRANCH] != _IMPLIED
            counters[_DEPTH] -= 1
            counters[_ITEM_COUNT] = frame[_ITEMS]
            _push(stack, node)
    return PAUSED


@inlined
def asked_record(stack: Stack) -> int:
    return int(stack.frames[stack.counters[_DEPTH], _CHILD])


@inlined
def take_branch(solver: Solver, circuit: Circuit, stack: Stack, literal: int) -> None:
    """Go on with only this branch of the component that was asked about."""
    record = asked_record(stack)
    stack.frames[stack.counters[_DEPTH], _CHILD] = record_end(stack.records, record)
    _open(solver, circuit, stack, record, _DRAWN, literal)


@inlined
def give_up(solver: Solver, circuit: Circuit, stack: Stack) -> None:
    """Put back the outermost component whose two branches are being searched, if there is one."""
    level = 0
    for depth in range(1, stack.counters[_DEPTH] + 1):
        frame = stack.frames[depth]
        level += frame[_BRANCH] == _DRAWN
        if frame[_BRANCH] == _FIRST or frame[_BRANCH] == _LAST:
            undo(solver, frame[_TRAIL])
            truncate(circuit, frame[_NODES])
            stack.frames[depth - 1, _CHILD], solver.counters[LEVEL] = frame[_RECORD], level
            stack.counters[_DEPTH], stack.counters[_ITEM_COUNT] = depth - 1, frame[_ITEMS]
            break


@inlined
def rewind(circuit: Circuit, stack: Stack) -> None:
    """Forget all but the learnt clauses. The caller takes the decisions back."""
    truncate(circuit, 3 * stack.records[0])
    stack.counters[_DEPTH] = stack.counters[_ITEM_COUNT] = 0
    stack.frames[0, _CHILD], stack.frames[0, _TOP] = _UNSPLIT, record_end(stack.records, 0)


@inlined
def _open(solver: Solver, circuit: Circuit, stack: Stack, record: int, branch: int, literal: int) -> None:
    stack.counters[_DEPTH] += 1
    solver.counters[LEVEL] += 1
    frame = stack.frames[stack.counters[_DEPTH]]
    frame[_RECORD], frame[_TRAIL] = record, solver.counters[ASSIGNED]
    frame[_ITEMS], frame[_DECISION] = stack.counters[_ITEM_COUNT], literal
    _begin(solver, circuit, stack, branch, literal, NONE)


@inlined
def _push(stack: Stack, item: int) -> None:
    stack.items[stack.counters[_ITEM_COUNT]] = item
    stack.counters[_ITEM_COUNT] += 1


@inlined
def _begin(solver: Solver, circuit: Circuit, stack: Stack, branch: int, literal: int, reason: int) -> None:
    """Start a branch of the top frame."""
    depth = stack.counters[_DEPTH]
    frame = stack.frames[depth]
    undo(solver, frame[_TRAIL])
    assign(solver, literal, reason)
    frame[_BRANCH], frame[_NODES], frame[_SECOND] = branch, circuit.size[0], stack.counters[_ITEM_COUNT]
    frame[_CHILD], frame[_TOP] = _UNSPLIT, stack.frames[depth - 1, _TOP]


@inlined
def _split_branch(solver: Solver, splitter: Splitter, stack: Stack, frame: Integers) -> None:
    records, record = stack.records, frame[_RECORD]
    frame[_CHILD], frame[_TOP] = frame[_TOP], split(solver, splitter, records, record, frame[_TOP])
    for bit in bits_of(records, record):
        if solver.truth[2 * bit]:
            _push(stack, 2 * bit + (solver.truth[2 * bit] < 0))
        elif splitter.degrees[bit] == 0:
            _push(stack, 2 * len(splitter.degrees) + bit)


@inlined
def _refute(solver: Solver, circuit: Circuit, stack: Stack, learnt: int) -> bool:
    """Abandon the branch of the last decision, and all that was found within it. False if it was drawn."""
    while stack.frames[stack.counters[_DEPTH], _BRANCH] == _IMPLIED:
        stack.counters[_DEPTH] -= 1
    frame = stack.frames[stack.counters[_DEPTH]]
    if frame[_BRANCH] == _DRAWN:
        return False
    truncate(circuit, frame[_NODES])
    stack.counters[_ITEM_COUNT] = frame[_SECOND]
    solver.counters[LEVEL] -= 1
    if frame[_BRANCH] == _FIRST:
        _begin(solver, circuit, stack, _IMPLIED, solver.literals[solver.starts[learnt]], learnt)
    else:  # the first branch is all that there is
        undo(solver, frame[_TRAIL])
        frame[_BRANCH], frame[_CHILD], frame[_SECOND] = _IMPLIED, frame[_TOP], frame[_ITEMS]
    return True
