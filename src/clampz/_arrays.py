"""Array types, and the few operations on flat ragged arrays that every layer needs."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

_Array = TypeVar("_Array", bound=NDArray[Any])


def frozen(array: _Array) -> _Array:
    """Mark an array that we own as read-only."""
    array.flags.writeable = False
    return array


def starts_of(sizes: Integers) -> Integers:
    """Where each run begins when runs of these sizes lie end to end, then where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def owners_of(starts: Integers) -> Integers:
    """The run that each position belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def positions_of(starts: Integers, runs: Integers) -> Integers:
    """The positions that the chosen runs cover, run after run."""
    sizes = starts[runs + 1] - starts[runs]
    packed = starts_of(sizes)
    return np.repeat(starts[runs] - packed[:-1], sizes) + np.arange(packed[-1])


def sums_by(groups: Integers, values: Floats, count: int) -> Floats:
    """The sum of the values in each of `count` groups."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)
