"""An upper bound on log Z that sums out one spin at a time, once frustrated cycles have been packed.

Summing out a spin leaves f(h + u), where f(x) = log 2 cosh x and u is the pull of the spins that are still to
go. That pull lies within y, the sum of the sizes of its couplings, and f is convex. So f lies below its
chord:

    f(h + u) <= (f(h + y) + f(h - y)) / 2 + u (f(h + y) - f(h - y)) / 2y.

The chord is linear in those spins, so it only changes their fields. One pass gives a bound, in any order. It
is much like tree-reweighting with each spin's share of the forests spent on its later ties, but it has no
messages that must converge. Weakly tied spins go first, which keeps the pulls even.

Every tie counts as kept in y, so the bound is taken for the rest that `packing` leaves. A unit of load on a
tie then costs 1 in the constant and saves tanh y here. So (1 - tanh y) / 2 is a floor on the tie's share:
cycles are packed where spins are certain, and the others are left to entropy.
"""

import math

import numpy as np

from .._arrays import Floats, Integers, starts_of, sums_by
from ..core.jit import lean_kernel, lean_subroutine
from ..core.slices import Work
from ..models import IsingModel
from .anchor import Rows
from .heaps import pop, push
from .packing import Packing

_ROUNDING = 2.0**-50  # A sum rounds by this share for each number that is added to it.
_DAMPING = 1.5  # The room on a spin's ties answers to their floor, by about this times their size.


class Chords:
    """The fields are not packed, since a spin's own field loses nothing by the chord."""

    def __init__(self, model: IsingModel, spins: Rows) -> None:
        self._model, count, ends = model, len(model.fields), model.edges.ravel()
        order = np.argsort(ends, kind="stable")
        self._arcs = starts_of(np.bincount(ends, minlength=count)), ends[order ^ 1], order // 2
        self._packing, self._sizes = (
            Packing(count, model.edges, model.couplings, spins),
            np.abs(model.couplings),
        )
        self._owners = np.zeros(len(model.edges), np.int64)  # the end of each tie that goes first
        self.bound()
        self._floors = (1 - np.tanh(self._by_owner(self._sizes))) / 2

    def improve(self) -> Work[None]:
        """A round of packing. Each spin's floor then moves towards that of the pull which is left."""
        self._packing.floors[:] = self._floors[self._owners]
        yield from self._packing.improve()
        wanted = (1 - np.tanh(self._by_owner(self._packing.room))) / 2
        self._floors += (wanted - self._floors) / (1 + _DAMPING * self._by_owner(self._sizes))

    def bound(self) -> float:
        """In an order that suits the present rest."""
        model, (constant, couplings) = self._model, self._packing.rest(is_filled=False)
        pulls = sums_by(model.edges.ravel(), np.repeat(np.abs(couplings), 2), len(model.fields))
        keys, heap = np.empty(size := len(pulls) + len(couplings) + 1), np.empty(size, np.int64)
        return (
            model.offset
            + constant
            + _sum_out(*self._arcs, couplings, model.fields.copy(), pulls, keys, heap, self._owners)
        )

    def _by_owner(self, values: Floats) -> Floats:
        return sums_by(self._owners, values, len(self._model.fields))


@lean_kernel
def _sum_out(
    starts: Integers,
    others: Integers,
    ties: Integers,
    couplings: Floats,
    fields: Floats,
    pulls: Floats,
    keys: Floats,
    heap: Integers,
    owners: Integers,
) -> float:
    """The bound, with its rounding. `pulls` only choose the order, and are inf once a spin has gone."""
    total, rounded, size = 0.0, 0.0, 0
    for spin in range(len(pulls)):
        size = push(keys, heap, size, pulls[spin], spin)
    while size:
        spin, pull = heap[0], 0.0
        size = pop(keys, heap, size)
        if pulls[spin] == math.inf:
            continue
        pulls[spin] = math.inf
        for arc in range(starts[spin], starts[spin + 1]):
            pull += abs(couplings[ties[arc]]) * (pulls[others[arc]] < math.inf)
        high, low = _log_two_cosh(fields[spin] + pull), _log_two_cosh(fields[spin] - pull)
        total += (high + low) / 2
        rounded += total + (starts[spin + 1] - starts[spin]) * (high + low)
        for arc in range(starts[spin], starts[spin + 1]):
            other, tie = others[arc], ties[arc]
            if pulls[other] < math.inf:
                if pull > 0:
                    fields[other] += couplings[tie] / pull * (high - low) / 2
                rounded += abs(fields[other])
                owners[tie], pulls[other] = spin, pulls[other] - abs(couplings[tie])
                size = push(keys, heap, size, pulls[other], other)
    return total + _ROUNDING * rounded


@lean_subroutine
def _log_two_cosh(value: float) -> float:
    return abs(value) + math.log1p(math.exp(-2 * abs(value)))
