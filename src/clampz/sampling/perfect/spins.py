"""Coupled heat-bath sweeps of an Ising model.

A spin goes up if its log-odds pass a logistic threshold, which is the noise. The least and the greatest
log-odds that its neighbours' sets allow give its own set. On a balanced model, with any fields, the sets are
those between the top and the bottom chain of Propp and Wilson (1996), so no bound could meet sooner.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays import Floats, Integers, starts_of, sums_by
from ...core.arithmetic import exp, larger, log, smaller
from ...core.jit import lean_kernel
from ...models import IsingModel
from ..chains import Streams, uniform
from .coupling import Coupling, Values

_SPIN_SECONDS = 4e-7  # Both passes take this long for each spin, in all the lanes...
_EDGE_SECONDS = 1.1e-7  # ...and this for each edge.


class _LogOdds(NamedTuple):
    """Spin i's are `alone[i]`, plus `gains[k]` if `neighbours[k]` is up, for k from `starts[i]` on."""

    alone: Floats
    starts: Integers
    neighbours: Integers
    gains: Floats


class SpinCoupling(Coupling):
    def __init__(self, model: IsingModel) -> None:
        count, ends, couplings = len(model.fields), model.edges.ravel(), np.repeat(model.couplings, 2)
        order = np.argsort(ends, kind="stable")
        self._odds = _LogOdds(
            2 * (model.fields - sums_by(ends, couplings, count)),
            starts_of(np.bincount(ends, minlength=count)),
            ends[order ^ 1],
            4 * couplings[order],
        )
        self.start, self.everything = (model.fields > 0).astype(np.uint8), np.full(count, 3, np.uint8)
        self.sweep_seconds = _SPIN_SECONDS * count + _EDGE_SECONDS * len(model.edges)

    def sweep(self, trail: Values, sets: Values, streams: Streams, is_forwards: bool) -> None:
        _sweep(self._odds, trail, sets, streams, is_forwards, *np.empty((3, self.lanes)))


@lean_kernel
def _sweep(
    odds: _LogOdds,
    trail: Values,
    sets: Values,
    streams: Streams,
    is_forwards: bool,
    own: Floats,
    least: Floats,
    most: Floats,
) -> None:
    times, count, lanes = trail.shape
    for step in range(1, times):
        time = step if is_forwards else times - step
        for place in range(count):
            spin = place if is_forwards else count - 1 - place
            for lane in range(lanes):
                own[lane] = least[lane] = most[lane] = odds.alone[spin]
            for link in range(odds.starts[spin], odds.starts[spin + 1]):
                other, gain = odds.neighbours[link], odds.gains[link]
                when, rise, fall = time - (other > spin), larger(gain, 0.0), smaller(gain, 0.0)
                for lane in range(lanes):
                    own[lane] += gain if trail[when, other, lane] else 0.0
                for lane in range(lanes if is_forwards else 0):
                    held = sets[other, lane]
                    known = gain if held == 2 else 0.0
                    least[lane] += fall if held == 3 else known
                    most[lane] += rise if held == 3 else known
            if not is_forwards:
                for lane in range(lanes):
                    rarer = exp(-abs(own[lane]))
                    up = 1.0 if own[lane] > 0 else rarer
                    trail[time - 1, spin, lane] = uniform(streams, lane) * (1 + rarer) < up
                continue
            for lane in range(lanes):
                # The threshold is logistic, given that it lies on the trail's side of `own`.
                sign, share = 1.0 if trail[time, spin, lane] else -1.0, uniform(streams, lane)
                taken, rarer = sign * own[lane], exp(-abs(own[lane]))
                rest = 1 - share + rarer if taken > 0 else (1 - share) * rarer + 1
                own[lane] = sign * (smaller(taken, 0.0) + log(share / rest))
            for lane in range(lanes):
                sets[spin, lane] = (least[lane] <= own[lane]) + 2 * (most[lane] > own[lane])
