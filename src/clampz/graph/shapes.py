"""Graphs of regular shape, as arrays of edges."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._arrays import Integers
from ..core.budget import whole
from ..errors import InputError

MAX_LATTICE_SITES = 100_000_000  #: A larger lattice is refused, as its model would be.


def lattice(shape: int | Sequence[int], periodic: bool | Sequence[bool] = False) -> Integers:
    """The edges between neighbouring sites of a grid, numbered with the last axis fastest.

    Args:
        shape: The length of each side, in any number of dimensions. One number gives a chain.
        periodic: Also join the two ends of each line of sites: along every axis, or with one flag for each
            axis. Each pair appears once, so this adds nothing along a side shorter than 3.

    Returns:
        Pairs of sites, of shape (m, 2).

    Examples:
        >>> cz.lattice((2, 2)).tolist()
        [[0, 1], [0, 2], [1, 3], [2, 3]]
    """
    sides = [whole("each side of a lattice", side) for side in np.ravel(np.array(shape, object))]
    wraps = np.array(periodic, object)
    if wraps.shape not in ((), (len(sides),)) or not all(flag in (False, True) for flag in wraps.flat):
        raise InputError(
            f"periodic must be True, False, or {len(sides)} of them, one for each axis, not {periodic!r}"
        )
    wraps = np.broadcast_to(wraps, len(sides))
    count = math.prod(sides)
    if count > MAX_LATTICE_SITES:
        raise InputError(f"the lattice has {count:,} sites; the limit is {MAX_LATTICE_SITES:,}")
    sites = np.arange(count).reshape(sides)
    following = np.full((*sides, len(sides)), -1)
    for axis, side in enumerate(sides):
        following[..., axis] = np.roll(sites, -1, axis)
        if not wraps[axis] or side < 3:
            np.moveaxis(following[..., axis], axis, 0)[-1:] = -1
    ends = following.reshape(count, len(sides))[:, ::-1].ravel()
    slots = np.flatnonzero(ends >= 0)
    return np.stack([slots // max(1, len(sides)), ends[slots]], axis=1)


def complete(count: int) -> Integers:
    """Every pair of `count` nodes."""
    return np.stack(np.triu_indices(count, 1), axis=1).astype(np.int64)


def lamp() -> Integers:
    """Weller and Jebara's lamp: a clique on 0 to 3, the stem 3-4-5, and four leaves on 5."""
    return np.concatenate([complete(4), [(3, 4), (4, 5), (5, 6), (5, 7), (5, 8), (5, 9)]])


def random_graph(count: int, probability: float, generator: np.random.Generator) -> Integers:
    """Each pair of `count` nodes with this probability, in time that follows the edges drawn."""
    pairs = count * (count - 1) // 2
    chosen = np.sort(generator.choice(pairs, generator.binomial(pairs, probability), replace=False))
    firsts = np.arange(count) * (np.arange(count) - 1) // 2
    larger = np.searchsorted(firsts, chosen, "right") - 1
    return np.stack([chosen - firsts[larger], larger], axis=1).astype(np.int64)
