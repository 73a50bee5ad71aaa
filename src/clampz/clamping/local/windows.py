"""A lower bound on the odds of a spin of a ferromagnet, from a window around it.

When no coupling and no field is negative, deleting an edge cannot raise any spin's mean (Griffiths, 1967;
Kelly and Sherman, 1968). Clamping a spin up keeps that so. The odds of the root in any subgraph are
therefore at most its true odds. A walk has to assume that all beyond its end is down, so this is far tighter.

A window is the spins with the most influence on the root. It is summed out in a sweep from one end to the
other. When the table is full its least influential spin goes early, which deletes that spin's other edges.
"""

import math

import numpy as np

from ..._arrays import Floats, Integers
from ...core.jit import kernel, lean_subroutine
from .walks import WalkGraph

MAX_SPINS = 512  #: A window has at most so many. Each at most doubles an entry, so none overflows.
_ENTRIES_IN_A_SLICE = 1 << 22  # So many entries come between looks at the clock.
_NEGLIGIBLE = 1e-7  # A spin with less influence on the root is left out.
_CANDIDATES = 8  # For each spin in a window, so many next to it are kept in view.
# A spin that has no bit in the table has one of these marks.
_OUTSIDE, _BESIDE, _INSIDE, _SEEN, _WAITING, _SUMMED = range(-1, -7, -1)
_SECONDS_PER_SPIN = 2.4e-7  # Each spin of a window takes this long to choose...
_SECONDS_PER_ENTRY = 1e-9  # ...and this long for each entry of the table.


def window_seconds(width: int) -> float:
    return 2 * width**2 * (_SECONDS_PER_SPIN + _SECONDS_PER_ENTRY * math.exp2(width))


@lean_subroutine
def _join(table: Floats, size: int, bit: int, apart: float) -> None:
    """Weigh the entries in which the newest spin, the top bit, differs from the one at `bit`."""
    half, mask = size // 2, 1 << bit
    down, up = table[:half], table[half:size]
    for entry in range(half):
        down[entry] *= apart if entry & mask else 1.0
    for entry in range(half):
        up[entry] *= 1.0 if entry & mask else apart


@lean_subroutine
def _sum_out(table: Floats, size: int, bit: int) -> None:
    """The top bit takes the place of `bit`."""
    half, mask = size // 2, 1 << bit
    down, up = table[:half], table[half:size]
    if mask == half:
        for entry in range(half):
            down[entry] += up[entry]
        return
    below = mask - 1
    for pair in range(half // 2):
        low = np.uint64(pair + (pair & ~below))
        high = low + np.uint64(mask)
        down[low], down[high] = down[low] + down[high], up[low] + up[high]


@lean_subroutine
def _field(graph: WalkGraph, node: int, root: int) -> float:
    field = graph.log_odds[node]
    for edge in range(graph.starts[node], graph.starts[node + 1]):
        field += graph.strengths[edge] if graph.neighbours[edge] < root else 0.0
    return float(field)


@lean_subroutine
def _choose(
    graph: WalkGraph, root: int, spins: int, bits: Integers, influences: Floats, members: Integers
) -> int:
    """Put the window at the front of `members`, one most influential spin at a time, and return its size."""
    members[0], influences[root], taken, seen = root, 1.0, 0, 1
    while taken < min(seen, spins):
        best = taken
        for place in range(taken, seen):
            best = place if influences[members[place]] > influences[members[best]] else best
        node = members[best]
        if influences[node] < _NEGLIGIBLE:
            break
        members[best], members[taken], bits[node], taken = members[taken], node, _INSIDE, taken + 1
        down = math.exp(-_field(graph, node, root))
        passed = influences[node] * 4 * down / (1 + down) ** 2  # a spin that is held up passes less on
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            other = np.int64(graph.neighbours[edge])
            if other > root and bits[other] == _OUTSIDE and seen < len(members):
                members[seen], bits[other], influences[other], seen = other, _BESIDE, 0.0, seen + 1
            if bits[other] == _BESIDE:
                influences[other] += passed * graph.strengths[edge] / (2 + graph.strengths[edge])
    for place in range(taken, seen):
        bits[members[place]] = _OUTSIDE
    return taken


@lean_subroutine
def _reorder(graph: WalkGraph, size: int, old: int, new: int, bits: Integers, members: Integers) -> None:
    """Order the window breadth first from its last spin. Twice over, that sweeps along its length."""
    members[0], reached = members[size - 1], 1
    bits[members[0]] = new
    for place in range(size):
        for edge in range(graph.starts[members[place]], graph.starts[members[place] + 1]):
            other = np.int64(graph.neighbours[edge])
            if bits[other] == old:
                members[reached], bits[other], reached = other, new, reached + 1


@kernel
def grow_windows(
    graph: WalkGraph,
    roots: Integers,
    width: int,
    spins: int,
    bits: Integers,
    influences: Floats,
    bounds: Floats,
) -> int:
    """Raise the lower `bounds` on the log-odds of the first few roots, and return how many.

    All nodes below a root count as clamped up. A window has at most `spins`, and its table `width` of them.
    `bits` is all -1 and `influences` is room, each with an entry for every node.
    """
    starts, neighbours, strengths = graph.starts, graph.neighbours, graph.strengths
    table, held = np.empty(2 << width), np.empty(width + 1, np.int64)
    members, spent = np.empty(_CANDIDATES * spins, np.int64), 0
    for done in range(len(roots)):
        if spent > _ENTRIES_IN_A_SLICE:
            return done
        root, count, table[0] = roots[done], 0, 1.0
        taken = _choose(graph, root, spins, bits, influences, members)
        for mark in (_INSIDE, _SEEN):
            _reorder(graph, taken, mark, mark - 1, bits, members)
        for node in members[:taken]:
            size, down = 1 << count, math.exp(-_field(graph, node, root))
            for entry in range(size):
                table[size + entry], table[entry] = table[entry], table[entry] * down
            for edge in range(starts[node], starts[node + 1]):
                if bits[neighbours[edge]] >= 0:
                    _join(table, 2 * size, bits[neighbours[edge]], math.exp(-strengths[edge]))
            held[count], bits[node], count, spent = node, count, count + 1, spent + 4 * size

            while True:  # sum out those with no edge left, and then the weakest if the table is full
                weakest, least = -1, math.inf
                for bit in range(count):
                    spin, pending = held[bit], 0.0
                    for edge in range(starts[spin], starts[spin + 1]):
                        if bits[neighbours[edge]] == _WAITING:
                            pending += strengths[edge] * (influences[spin] + influences[neighbours[edge]])
                    spent += starts[spin + 1] - starts[spin]
                    if spin != root and pending < least:
                        weakest, least = bit, pending
                if weakest < 0 or (least > 0 and count <= width):
                    break
                _sum_out(table, 1 << count, weakest)
                count -= 1
                gone, moved = held[weakest], held[count]
                held[weakest], bits[moved], bits[gone] = moved, weakest, _SUMMED

        bounds[root, 0] = max(bounds[root, 0], math.log(table[1]) - math.log(table[0] + 1e-300))
        for node in members[:taken]:
            bits[node] = _OUTSIDE
    return len(roots)
