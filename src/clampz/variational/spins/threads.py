"""Sharing one sweep between threads.

The nodes are cut into blocks, and the edges are sorted by the pair of blocks that they join. Pairs with
no block in common are swept at the same time, and each keeps its beliefs in cache. The cut depends on
the graph alone, so the number of threads changes nothing.
"""

import math
from collections.abc import Callable

import numpy as np

from ..._arrays import Integers, starts_of
from ...core.budget import Budget
from ..schedule import Lanes

_EDGES_FOR_A_THREAD = 1 << 14  # Fewer edges do not repay their hand-over to a thread.


def plan_rounds(count: int, edges: Integers) -> tuple[Integers, list[list[slice]]]:
    """An order of the edges, and rounds of slices of it. The slices of a round share no node.

    Round r joins each block to the block whose number differs from its own in the bits of r.
    """
    blocks = 1 << min(6, max(1, int(math.log2(len(edges) / _EDGES_FOR_A_THREAD) / 2)))
    first, second = (np.arange(count) * blocks // count).astype(np.uint16)[edges].T
    pairs = (first ^ second) * np.uint16(blocks) + first
    starts = starts_of(np.bincount(pairs, minlength=blocks * blocks)).tolist()
    rounds: list[list[slice]] = []
    for base in range(0, blocks * blocks, blocks):
        begin, end = starts[base], starts[base + blocks]
        if end - begin >= 2 * _EDGES_FOR_A_THREAD:
            parts = (slice(starts[pair], starts[pair + 1]) for pair in range(base, base + blocks))
            rounds.append([part for part in parts if part.stop > part.start])
        elif rounds and len(rounds[-1]) == 1:
            rounds[-1] = [slice(rounds[-1][0].start, end)]
        else:
            rounds.append([slice(begin, end)])
    return np.argsort(pairs, kind="stable"), rounds


def in_rounds(
    sweep: Callable[[slice, Lanes, int], None],
    rounds: list[list[slice]],
    lane: Lanes,
    count: int,
    tolerance: float,
    budget: Budget,
) -> None:
    """Make up to `count` sweeps of one lane, each round on the budget's threads."""

    def residual_of(edges: slice) -> float:
        part = Lanes.fresh(1, lane.damping[0])
        sweep(edges, part, 1)
        return float(part.residuals[0])

    for _ in range(count):
        lane.sweeps[0] += 1
        lane.residuals[0] = max(max(budget.map(residual_of, parts)) for parts in rounds)
        if lane.residuals[0] <= tolerance:
            return
