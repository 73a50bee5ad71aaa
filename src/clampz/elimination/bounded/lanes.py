"""Laying a split's rows across the lanes of quads, so that four shifts are chosen at once.

A *row* is the R part of a block for one state of M. Where a block has four rows or more, each lane holds a
row of its own. Otherwise one row runs along all four lanes, and what is summed over it is pooled.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays import Floats
from ...core.jit import inlined, lean_subroutine
from ..blocks import times, whole_quads
from ..quads import (
    LANES,
    Quad,
    load,
    maximum,
    pooled_maximum,
    pooled_sum,
    quad,
    rough_exp,
    rough_log,
    store,
    transposed,
)


class Group(NamedTuple):
    """Lane i holds row `first + i * stride` of the block."""

    first: int
    stride: int  #: 1, or 0 for one row along all the lanes.
    run: int  #: The entries of a row.
    size: int  #: The entries that the lanes hold together.


@inlined
def group_at(row: int, rows: int, run: int) -> Group:
    """The group that starts at this row. The last one overlaps the one before, so that no lane is empty."""
    if rows < LANES:
        return Group(row, 0, run, whole_quads(run))
    return Group(min(row, rows - LANES), 1, run, LANES * run)


@lean_subroutine
def into_lanes(source: Floats, starts: Quad, group: Group, target: Floats) -> None:
    """Each lane's rows lie in `source` from its own start on. A last quad is filled with the first entry."""
    first, jump = group.first * group.run, group.stride * group.run
    one, two = first + int(starts[0]), first + int(starts[1]) + jump
    three, four = first + int(starts[2]) + 2 * jump, first + int(starts[3]) + 3 * jump
    if group.stride:
        for entry in range(0, group.run, LANES):
            columns = transposed(
                load(source, one + entry),
                load(source, two + entry),
                load(source, three + entry),
                load(source, four + entry),
            )
            _store_all(target, LANES * entry, LANES, columns)
    else:
        for entry in range(0, group.run, LANES):
            store(target, entry, load(source, one + entry))
        store(target, group.run, source[one])


@lean_subroutine
def out_of_lanes(is_plain: bool, source: Floats, factor: Quad, group: Group, target: Floats) -> None:
    """Write the rows back, times `factor`. It goes downwards, to mend what a last quad overwrites."""
    first = group.first * group.run
    for entry in range((group.run - 1) & -LANES, -1, -LANES):
        if group.stride:
            rows = transposed(
                times(is_plain, load(source, LANES * entry), factor),
                times(is_plain, load(source, LANES * (entry + 1)), factor),
                times(is_plain, load(source, LANES * (entry + 2)), factor),
                times(is_plain, load(source, LANES * (entry + 3)), factor),
            )
            _store_all(target, first + entry, group.run, rows)
        else:
            store(target, first + entry, times(is_plain, load(source, entry), factor))


@inlined
def _store_all(target: Floats, start: int, stride: int, quads: tuple[Quad, ...]) -> None:
    store(target, start, quads[0])
    store(target, start + stride, quads[1])
    store(target, start + 2 * stride, quads[2])
    store(target, start + 3 * stride, quads[3])


@inlined
def plus(is_plain: bool, first: Quad, second: Quad) -> Quad:
    """The sum of two weights, to eight digits."""
    return first + second if is_plain else _log_add(first, second)


@lean_subroutine
def _log_add(first: Quad, second: Quad) -> Quad:
    return maximum(first, second) + rough_log(rough_exp(abs(first - second) * -1.0) + 1.0)


@inlined
def over(is_plain: bool, first: Quad, second: Quad) -> Quad:
    """The ratio of two weights."""
    return first / second if is_plain else first - second


@lean_subroutine
def top_of(is_plain: bool, values: Floats, beta: Floats, group: Group) -> Quad:
    """Each row's largest weight under the guide."""
    top = quad(-np.inf)
    for entry in range(0, group.size, LANES):
        top = maximum(top, times(is_plain, load(values, entry), load(beta, entry)))
    return top if group.stride else pooled_maximum(top)


@lean_subroutine
def weigh(is_plain: bool, values: Floats, beta: Floats, top: Quad, group: Group, target: Floats) -> Quad:
    """Fill `target` with the plain weights under the guide, and return each row's sum.

    Log-weights count from `top`, and plain ones are left as they are.
    """
    total = quad(0.0)
    for entry in range(0, group.size, LANES):
        weight = times(is_plain, load(values, entry), load(beta, entry))
        weight = weight if is_plain else rough_exp(weight - top)
        store(target, entry, weight)
        total += weight
    return total if group.stride else pooled_sum(total)


@inlined
def mass_of(is_plain: bool, top: Quad, total: Quad) -> Quad:
    """What `weigh` has summed, as a weight of the tables' own kind."""
    return total if is_plain else top + rough_log(total)
