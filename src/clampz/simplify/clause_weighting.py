"""Local search for a solution of clauses (Thornton, Pham, Bain and Ferreira, 2004).

Each flip lowers the weight of the failing clauses as far as it can. Where none does, those clauses gain
weight, and now and then all lose some. It proves nothing, but on random constraints it is far ahead of clause
learning.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Integers, owners_of, starts_of
from ..core.jit import inlined, lean_kernel
from .propagation import NONE, Words

_FAILING, _HEAVY, _FLIPS, _RAISES, _RANDOM = range(5)  # These index the search's counters.
# A clause keeps how many literals are true, their exclusive or, its weight, and its place if it fails.
_TRUE, _SUM, _WEIGHT, _PLACE = range(4)
_MOST_TRIED = 40  # A flip is chosen from so many failing clauses.
_LEVEL_MOVES = 0.15  # This share of the flips that gain nothing are made.
_MODULUS = 2**31 - 1  # This is the modulus of Lehmer's generator...
_MULTIPLIER = 48271  # ...and this is its multiplier.


class Flipper(NamedTuple):
    starts: Integers
    literals: Words
    clause_starts: Integers  #: For each literal, where its clauses lie in `clauses`.
    clauses: Words
    states: Words  #: A row for each clause.
    failing: Words
    heavy: Words  #: The clauses that weigh more than 1.
    holding: Words  #: The true literal of each bit.
    gains: Integers  #: For each bit, the weight that its flip would mend, less what it would break.
    flipped: Integers  #: When each bit last was.
    counters: Integers


def new_flipper(starts: Integers, literals: Integers, holding: Words) -> Flipper:
    """It starts from these literals, one for each bit."""
    count, bits, owners = len(starts) - 1, len(holding), owners_of(starts)
    is_true, states = holding[literals >> 1] == literals, np.ones((count, 4), np.int32)
    states[:, _TRUE] = np.bincount(owners[is_true], minlength=count)
    states[:, _SUM] = np.bitwise_xor.reduceat(literals * is_true, starts[:-1])
    failing = np.flatnonzero(states[:, _TRUE] == 0)
    states[failing, _PLACE] = np.arange(len(failing))
    mended, broken = literals[states[owners, _TRUE] == 0], states[states[:, _TRUE] == 1, _SUM]
    return Flipper(
        starts,
        literals.astype(np.int32),
        starts_of(np.bincount(literals, minlength=2 * bits)),
        owners[np.argsort(literals, kind="stable")].astype(np.int32),
        states,
        np.pad(failing, (0, count - len(failing))).astype(np.int32),
        np.empty(count, np.int32),
        holding.copy(),
        np.bincount(mended >> 1, minlength=bits) - np.bincount(broken >> 1, minlength=bits),
        np.zeros(bits, np.int64),
        np.array([len(failing), 0, 0, 0, 1]),
    )


@lean_kernel
def flip_until_satisfied(flipper: Flipper, work: int, period: int) -> bool:
    """Whether `holding` is a solution after at most so much work. Each `period` raises end in a decay."""
    counters, gains, flipped = flipper.counters, flipper.gains, flipper.flipped
    while counters[_FAILING] and work > 0:
        counters[_RANDOM] = counters[_RANDOM] * _MULTIPLIER % _MODULUS
        best = NONE
        for turn in range(min(counters[_FAILING], _MOST_TRIED)):
            clause = flipper.failing[(counters[_RANDOM] + turn) % counters[_FAILING]]
            for literal in flipper.literals[flipper.starts[clause] : flipper.starts[clause + 1]]:
                bit = literal >> 1
                if best == NONE or (gains[bit], flipped[best]) > (gains[best], flipped[bit]):
                    best = bit
                work -= 1
        if gains[best] > 0 or (gains[best] == 0 and counters[_RANDOM] < _LEVEL_MOVES * _MODULUS):
            work -= _flip(flipper, best)
        else:
            work -= _reweigh(flipper, period)
    return bool(counters[_FAILING] == 0)


@inlined
def _flip(flipper: Flipper, bit: int) -> int:
    counters, states, gains, old = flipper.counters, flipper.states, flipper.gains, flipper.holding[bit]
    counters[_FLIPS] += 1
    flipper.holding[bit], flipper.flipped[bit], gain = old ^ 1, counters[_FLIPS], gains[bit]
    for clause in flipper.clauses[flipper.clause_starts[old ^ 1] : flipper.clause_starts[(old ^ 1) + 1]]:
        state = states[np.uint32(clause)]
        if state[_TRUE] == 1:
            gains[np.uint32(state[_SUM]) >> 1] += state[_WEIGHT]
        elif state[_TRUE] == 0:
            _credit(flipper, clause, -state[_WEIGHT])
            counters[_FAILING] -= 1
            last = flipper.failing[counters[_FAILING]]
            flipper.failing[state[_PLACE]], states[last, _PLACE] = last, state[_PLACE]
        state[_TRUE], state[_SUM] = state[_TRUE] + 1, state[_SUM] ^ old ^ 1
    for clause in flipper.clauses[flipper.clause_starts[old] : flipper.clause_starts[old + 1]]:
        state = states[np.uint32(clause)]
        state[_TRUE], state[_SUM] = state[_TRUE] - 1, state[_SUM] ^ old
        if state[_TRUE] == 1:
            gains[np.uint32(state[_SUM]) >> 1] -= state[_WEIGHT]
        elif state[_TRUE] == 0:
            _credit(flipper, clause, state[_WEIGHT])
            flipper.failing[counters[_FAILING]], state[_PLACE] = clause, counters[_FAILING]
            counters[_FAILING] += 1
    gains[bit] = -gain
    return int(10 + (flipper.clause_starts[2 * bit + 2] - flipper.clause_starts[2 * bit]) // 2)


@inlined
def _reweigh(flipper: Flipper, period: int) -> int:
    counters, states = flipper.counters, flipper.states
    for clause in flipper.failing[: counters[_FAILING]]:
        if states[clause, _WEIGHT] == 1:
            flipper.heavy[counters[_HEAVY]] = clause
            counters[_HEAVY] += 1
        states[clause, _WEIGHT] += 1
        _credit(flipper, clause, 1)
    counters[_RAISES] += 1
    if counters[_RAISES] % period:
        return int(2 * counters[_FAILING])
    count, counters[_HEAVY] = counters[_HEAVY], 0
    for clause in flipper.heavy[:count]:
        states[clause, _WEIGHT] -= 1
        if states[clause, _TRUE] == 0:
            _credit(flipper, clause, -1)
        elif states[clause, _TRUE] == 1:
            flipper.gains[states[clause, _SUM] >> 1] += 1
        flipper.heavy[counters[_HEAVY]] = clause
        counters[_HEAVY] += states[clause, _WEIGHT] > 1
    return int(count)


@inlined
def _credit(flipper: Flipper, clause: int, weight: int) -> None:
    for literal in flipper.literals[flipper.starts[clause] : flipper.starts[clause + 1]]:
        flipper.gains[np.uint32(literal) >> 1] += weight
