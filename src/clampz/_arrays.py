"""Array types, and the few operations on flat ragged arrays that every layer needs."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Singles = NDArray[np.float32]
Indices = NDArray[np.uint32]  #: They are unsigned, so that a kernel needs no test for a negative index.

_Array = TypeVar("_Array", bound=NDArray[Any])
_SHORT_RUN = 4  # NumPy reduces rows this short no faster than ragged runs.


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


def softmax_runs(logs: Floats, starts: Integers) -> tuple[Floats, Floats]:
    """Each run of log-weights as probabilities, and the log of its sum. Every run must allow a state."""
    sizes = np.diff(starts)
    if len(sizes) and sizes.min() == sizes.max() > _SHORT_RUN:
        shares, totals = softmax_rows(logs.reshape(len(sizes), -1))
        return shares.ravel(), totals
    tops = np.maximum.reduceat(logs, starts[:-1])
    shares = np.exp(logs - np.repeat(tops, sizes))
    sums = np.add.reduceat(shares, starts[:-1])
    shares /= np.repeat(sums, sizes)
    return shares, tops + np.log(sums)


def softmax_rows(logs: Floats) -> tuple[Floats, Floats]:
    """The same along the last axis, with one copy."""
    tops = logs.max(axis=-1, keepdims=True)
    shares = logs - tops
    sums = np.exp(shares, out=shares).sum(axis=-1, keepdims=True)
    shares /= sums
    return shares, (tops + np.log(sums))[..., 0]


def argmax_runs(values: Floats, starts: Integers) -> Integers:
    """Where each run first has its greatest value, counted from the run's start."""
    sizes = np.diff(starts)
    if len(sizes) and sizes.min() == sizes.max():
        return np.asarray(values.reshape(len(sizes), -1).argmax(axis=1))
    places = np.flatnonzero(values == np.repeat(np.maximum.reduceat(values, starts[:-1]), sizes))
    return np.asarray(places[np.searchsorted(places, starts[:-1])] - starts[:-1])
