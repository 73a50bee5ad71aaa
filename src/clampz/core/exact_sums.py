"""Sums of log-weights in which a huge term does not round away a small one.

Numbers are cut into layers, each on a grid so coarse that floating point adds it without error
(Rump, Ogita and Oishi, 2008). The layers' sums are added largest first, so the huge terms cancel early.
"""

import math

import numpy as np

from .._arrays import Floats, Integers, sums_by

_SPLITTER = 2.0**27 + 1  # It cuts a float into two of at most 26 bits each.


def layered_sums(groups: Integers, values: Floats, count: int, terms: int) -> list[Floats]:
    """Arrays that add up to `sums_by(groups, values, count)`, for finite values, at most `terms` to a group.

    Sums and differences of two entries of one layer are exact, except in the last, whose entries are below 1.
    `values` is overwritten.
    """
    layers, rest, coarse = [], values, np.empty(len(values))
    while (reach := terms * float(np.abs(rest, out=coarse).max(initial=0))) > 1:
        pivot = math.ldexp(4.0, math.frexp(reach)[1])
        np.add(rest, pivot, out=coarse)
        coarse -= pivot
        layers.append(sums_by(groups, coarse, count))
        rest -= coarse
    del coarse
    return [*layers, sums_by(groups, rest, count)]


def exact_products(first: Floats, second: Floats) -> Floats:
    """Terms that add up to `first @ second` with no rounding: the products of their halves (Dekker, 1971)."""
    halves = []
    for values in (first, second):
        scaled = _SPLITTER * values
        high = scaled - (scaled - values)
        halves.append((high, values - high))
    terms: Floats = np.concatenate([one * other for one in halves[0] for other in halves[1]])
    return terms.compress(terms != 0)


def exact_sums_by(groups: Integers, values: Floats, count: int) -> Floats:
    """`sums_by`, right to the last digits of each sum however its terms cancel."""
    return sum(layered_sums(groups, values.astype(np.float64), count, len(values)), np.zeros(count))
