"""Belief propagation on the clauses of one component, to propose the value of a bit.

A clause tells each of its literals how likely it is that another satisfies it. In a *gate*, clauses of two
also forbid one literal, its *head*, to hold with any other. They form short loops, so the gate counts as one
factor. Nothing rests on these numbers but the variance of a walk.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Flags, Floats, Integers, owners_of, positions_of
from ..core.jit import inlined, lean_subroutine
from ..simplify.propagation import WORK, Solver, Words
from .components import HEADER, bits_of, record_end
from .encoding import WeightedClauses

_LEAST_MESSAGE = 1e-4  # Loops make propagation too sure of itself, so no clause says more than this.
_LEAST_BELIEF = 1e-150  # A product of two such numbers is still a float.


class ClauseGuide(NamedTuple):
    starts: Integers
    literals: Words  #: As given, since the solver moves its own about. A gate's head comes first.
    is_gate: (
        Flags  #: For each clause: whether it has a head, or is one of the clauses of two that make it so.
    )
    messages: Floats  #: For each of those.
    weights: Floats  #: For each literal, at most 1.
    beliefs: Floats  #: For each literal, its weight times the messages to its negation.
    slots: Words  #: The open literals of the component's clauses, as places in `literals`.
    ends: Words  #: Of each of those clauses in `slots`, doubled, plus one if its head is open.
    failing: (
        Floats  #: For each literal of one clause, its chance to be false, and then all the earlier ones'.
    )


def new_guide(clauses: WeightedClauses) -> ClauseGuide:
    pairs, count = clauses.log_weights.reshape(-1, 2), len(clauses.literals)
    weights = np.maximum(np.exp(pairs - pairs.max(axis=1, keepdims=True)), _LEAST_BELIEF).ravel()
    return ClauseGuide(
        clauses.starts,
        *_with_heads_first(clauses),
        np.ones(count),
        weights,
        weights.copy(),
        np.empty(count, np.int32),
        np.empty(len(clauses.starts), np.int32),
        np.empty((np.diff(clauses.starts).max(initial=0), 2)),
    )


def _with_heads_first(clauses: WeightedClauses) -> tuple[Words, Flags]:
    starts, literals, span = clauses.starts, clauses.literals.copy(), 2 * clauses.bit_count
    sizes, owners = np.diff(starts), owners_of(starts)
    pairs = np.flatnonzero(sizes == 2)
    excluded = np.sort(literals[positions_of(starts, pairs)].reshape(-1, 2) ^ 1, axis=1)
    keys, degrees = excluded @ [span, 1], np.bincount(excluded.ravel(), minlength=span)
    heads = np.flatnonzero((sizes[owners] > 2) & (degrees[literals] >= sizes[owners] - 1))
    tried = np.repeat(np.arange(len(heads)), sizes[owners[heads]])
    one, other = literals[heads[tried]], literals[positions_of(starts, owners[heads])]
    wanted = np.minimum(one, other) * span + np.maximum(one, other)
    is_head = np.bincount(tried, np.isin(wanted, keys), len(heads)) == sizes[owners[heads]] - 1
    gates, firsts = np.unique(owners[heads[is_head]], return_index=True)
    chosen, is_gate = np.flatnonzero(is_head)[firsts], np.zeros(len(sizes), np.bool_)
    is_gate[gates], is_gate[pairs] = True, np.isin(keys, wanted[np.isin(tried, chosen)])
    literals[starts[gates]], literals[heads[chosen]] = literals[heads[chosen]], literals[starts[gates]]
    return literals.astype(np.int32), is_gate


@lean_subroutine
def update(solver: Solver, guide: ClauseGuide, records: Words, record: int, sweeps: int) -> None:
    """Bring the beliefs of a component's bits up to date, from the messages that are left from before."""
    bits, beliefs, count = bits_of(records, record), guide.beliefs, 0
    for bit in bits:
        beliefs[2 * bit], beliefs[2 * bit + 1] = guide.weights[2 * bit], guide.weights[2 * bit + 1]
    guide.ends[0] = 0
    for bit in bits:
        for slot in range(solver.partner_starts[2 * bit], solver.partner_starts[2 * bit + 2]):
            partner, clause = solver.partners[slot], solver.partner_clauses[slot]
            if partner > 2 * bit and solver.truth[partner] == 0 and not guide.is_gate[clause]:
                _list(solver, guide, clause, count)
                count += 1
    for clause in records[record + HEADER + len(bits) : record_end(records, record)]:
        _list(solver, guide, clause >> 1, count)
        count += 1
    for _ in range(sweeps):
        for index in range(count):
            end = guide.ends[index + 1]
            _send(guide, guide.slots[guide.ends[index] >> 1 : end >> 1], end & 1)
    solver.counters[WORK] += (1 + sweeps) * guide.ends[count] // 2


@inlined
def _list(solver: Solver, guide: ClauseGuide, clause: int, index: int) -> None:
    end = guide.ends[index] >> 1
    for slot in range(guide.starts[clause], guide.starts[clause + 1]):
        literal = np.uint32(guide.literals[slot])
        if solver.truth[literal] == 0:
            guide.slots[end] = slot
            belief = guide.beliefs[literal ^ 1] * guide.messages[slot]
            guide.beliefs[literal ^ 1] = min(max(belief, _LEAST_BELIEF), 1 / _LEAST_BELIEF)
            end += 1
    has_head = guide.is_gate[clause] and solver.truth[guide.literals[guide.starts[clause]]] == 0
    guide.ends[index + 1] = 2 * end + has_head


@inlined
def _send(guide: ClauseGuide, slots: Words, has_head: int) -> None:
    """A message is the factor's weight if the literal is false, over that if it is true."""
    beliefs, failing, product, head_odds = guide.beliefs, guide.failing, 1.0, 0.0
    for place in range(len(slots)):
        slot = np.uint32(slots[place])
        literal = np.uint32(guide.literals[slot])
        false = min(max(beliefs[literal ^ 1] / guide.messages[slot], _LEAST_BELIEF), 1 / _LEAST_BELIEF)
        beliefs[literal ^ 1] = false
        if place < has_head:
            head_odds = beliefs[literal] / false
        else:
            failing[place, 0], failing[place, 1] = false / (false + beliefs[literal]), product
            product *= failing[place, 0]
    later = 1.0
    for place in range(len(slots) - 1, -1, -1):
        slot = np.uint32(slots[place])
        if place < has_head:
            message = (1 - product) / max(product, _LEAST_BELIEF)
        else:
            rest = failing[place, 1] * later
            message = 1 - rest + rest * head_odds
            later *= failing[place, 0]
        guide.messages[slot] = min(max(message, _LEAST_MESSAGE), 1 / _LEAST_MESSAGE)
        beliefs[np.uint32(guide.literals[slot]) ^ 1] *= guide.messages[slot]
