"""A small set of bits that determines all the others, by Padoa's test (Lagniez, Lonca and Marquis, 2016).

Take two copies of the clauses, and a *selector* for each bit that makes its copies equal. A set determines a
bit exactly when no solution has the set's selectors and gives that bit's copies different values. Bits leave
the set one at a time, each once it is proved to be determined by those still in it. So the set determines
every bit at every moment, and a test that is given up only leaves it larger.
"""

import numpy as np

from .._arrays import Flags, Integers, starts_of
from ..core.jit import inlined, lean_kernel, lean_subroutine
from ..core.slices import Work
from ..simplify.propagation import (
    LEVEL,
    NONE,
    WORK,
    Solver,
    assign,
    can_learn,
    make_room,
    new_solver,
    propagate,
)
from ..simplify.satisfiability import (
    REFUTED,
    SATISFIED,
    Agenda,
    age,
    bump,
    fill,
    new_agenda,
    retreat,
    satisfy,
)
from .encoding import WeightedClauses

_WORK_PER_SLICE = 1_000_000  # So much of the solver's work comes between looks at the clock.
_SECONDS_PER_WORK = 1e-8  # Each unit of the solver's work takes this long.
_SECONDS_PER_LITERAL = 1e-7  # Laying the copies out takes this long.
_FOCUS = 4.0  # A test first decides the neighbours of its bit, which outweigh earlier conflicts by so much.
#: What is known of a bit: nothing, that the others determine it, or that they do not.
OPEN, DETERMINED, NEEDED = range(3)


def settle_open_bits(clauses: WeightedClauses, status: Integers, order: Integers, effort: int) -> Work[None]:
    """Test the open bits, last in `order` first, with so much work for each. `status` is kept up to date."""
    count, literals, sizes = clauses.bit_count, clauses.literals, np.diff(clauses.starts)
    order, shift = order[status[order] == OPEN], 2 * count
    own = 2 * np.flatnonzero(status != DETERMINED)
    equal = np.stack([own + 2 * shift, own, own + shift + 1, own + 2 * shift, own + 1, own + shift], axis=1)
    starts = starts_of(np.concatenate([sizes, sizes, np.full(2 * len(own), 3)]))
    solver = new_solver(3 * count, starts, np.concatenate([literals, literals + shift, equal.ravel()]))
    agenda, left = new_agenda(3 * count), len(order)
    fill(agenda, 2 * np.arange(shift))
    by_bit = np.repeat(np.arange(len(sizes)), sizes)[np.argsort(literals >> 1, kind="stable")]
    graph = clauses.starts, literals, starts_of(np.bincount(literals >> 1, minlength=count)), by_bit
    yield _SECONDS_PER_LITERAL * len(literals)
    while left and make_room(solver):
        before, is_kept = int(solver.counters[WORK]), status != DETERMINED
        is_kept[order[:left]] = False
        left = _test(solver, agenda, graph, order[:left], is_kept, status, effort)
        yield _SECONDS_PER_WORK * (solver.counters[WORK] - before)


@lean_kernel
def _test(
    solver: Solver,
    agenda: Agenda,
    graph: tuple[Integers, Integers, Integers, Integers],
    order: Integers,
    is_kept: Flags,
    status: Integers,
    effort: int,
) -> int:
    """Test the last bits of `order` for a slice. Returns how many are left.

    The selector of `order[k]` is decision k + 1, so each test takes back only a little. Those of the bits
    that stay are needed by all later tests, and hold without a decision from the next slice on.
    """
    count, left = len(status), len(order)
    retreat(solver, agenda, 0)
    for bit in range(count):
        if is_kept[bit] and solver.truth[4 * count + 2 * bit + 1] == 0:
            assign(solver, 4 * count + 2 * bit + 1, NONE)
    is_possible = propagate(solver) == NONE
    for bit in order:
        is_possible = is_possible and _assume(solver, 4 * count + 2 * bit + 1)
    if not is_possible:  # two equal copies are impossible only if there is no solution at all
        for bit in range(count):
            status[bit] = DETERMINED
        return 0
    until = solver.counters[WORK] + _WORK_PER_SLICE
    while left and solver.counters[WORK] < until and can_learn(solver):
        left -= 1
        bit = order[left]
        retreat(solver, agenda, left)
        is_possible = True
        for other in order[left + 1 :]:
            is_possible = is_possible and (
                status[other] == DETERMINED or _assume(solver, 4 * count + 2 * other + 1)
            )
        solver.counters[WORK] += 20 + (len(order) - left) // 8
        outcome = REFUTED
        if is_possible and _assume(solver, 2 * bit) and _assume(solver, 2 * count + 2 * bit + 1):
            _focus(solver, agenda, graph, bit)
            outcome = satisfy(solver, agenda, solver.counters[LEVEL], NONE, solver.counters[WORK] + effort)
        status[bit] = DETERMINED if outcome == REFUTED else NEEDED if outcome == SATISFIED else OPEN
    return left


@lean_subroutine
def _assume(solver: Solver, literal: int) -> bool:
    """Open a level in which the literal holds. False if that is refuted at once."""
    solver.counters[LEVEL] += 1
    if solver.truth[literal] == 0:
        assign(solver, literal, NONE)
    return bool(solver.truth[literal] > 0 and propagate(solver) == NONE)


@inlined
def _focus(
    solver: Solver, agenda: Agenda, graph: tuple[Integers, Integers, Integers, Integers], bit: int
) -> None:
    starts, literals, bit_starts, clauses = graph
    age(agenda, _FOCUS)
    for clause in clauses[bit_starts[bit] : bit_starts[bit + 1]]:
        for literal in literals[starts[clause] : starts[clause + 1]]:
            bump(agenda, literal >> 1)
            solver.counters[WORK] += 1
