"""Coupling from the past in its interruptible form (Fill, 1998; Fill, Machida, Murdoch and Rosenthal, 2000).

A sweep redraws each site in turn from its conditional, as a function of the other sites and of some noise.
An *attempt* of depth T starts from any allowed state z, and has two passes.

1. Backwards: make T sweeps with the sites in reverse order, which is the time reversal of the chain. Call the
   state that is reached x.
2. Forwards: draw the noise of T sweeps, given that they retrace that trail from x to z. Carry a set of values
   for each site, which holds those of the chains from *every* start under this noise (Huber, 2004). The sets
   depend on the noise alone. Accept x if each ends with one value.

Let C be the event that unconditioned noise narrows the sets to z. It sends x to z too, so with P the matrix
of T sweeps, x is reached and accepted with probability

    [pi(x) P(x, z) / pi(z)] [Pr(C) / P(x, z)] = pi(x) Pr(C) / pi(z).

So an accepted x has the distribution pi, whatever z and T are. Here these depend on rejected attempts alone.
The samples are therefore independent of each other and of which attempts succeed, so giving up after any
number of sweeps does not bias them, as it would in Propp and Wilson's form. Chains that never meet give none.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Flags, Integers
from ...core.budget import Budget
from ...core.slices import SLICE, Work, side_by_side
from ..chains import Streams

Values = NDArray[np.uint8]
_FIRST_DEPTH = 6  # Chains that will meet have begun to by then.
_DEEPEST = 1 << 14  # Chains that need more sweeps are given up.
_ENOUGH = 0.55  # With a lower share of attempts accepted, deeper ones cost less for each sample.
_DEEPER = (2.0, 1.3)  # The depth grows so many times if no attempt was accepted, and if too few were.
_STUCK = 0.9  # Sets that keep this share of their open sites at twice the depth show no sign of meeting.
_FEW_OPEN = 2.0  # So few open sites in a lane say nothing of a trend.
_ATTEMPT_SECONDS = 2e-4  # This is the interpreter's part.


class Coupling(ABC):
    """The sweeps of one simple model, on lanes that are independent attempts. Threads can share it."""

    lanes = 64
    sweep_seconds: float  #: Nominal, for one sweep of each pass in all the lanes.
    start: Values  #: An allowed value for each site.
    everything: NDArray[Any]  #: Each site's set of all its values. Bit v of a set stands for the value v.

    @abstractmethod
    def sweep(self, trail: Values, sets: NDArray[Any], streams: Streams, is_forwards: bool) -> None:
        """Fill in a trail from its last state; or follow it from its first, and narrow the sets.

        The trail runs over times, sites and lanes. Both passes condition a site on the later values of the
        sites before it, and on the earlier values of those after it.
        """

    def rows(self, states: Values, generator: np.random.Generator) -> Integers:
        """The model's assignments, from states by site and lane."""
        return states.T.astype(np.int64)


class _Coupled(NamedTuple):
    reached: Values
    accepted: Flags
    open_sites: float  #: That have several values left, in the mean over the lanes.


class Sampler:
    """Attempts on one coupling, at a depth that grows until most are accepted."""

    def __init__(self, coupling: Coupling) -> None:
        self.coupling, self.depth, self.is_stuck = coupling, _FIRST_DEPTH, False
        self._starts = np.repeat(coupling.start[:, None], coupling.lanes, axis=1)
        self._tried = self._accepted = 0  # at this depth
        self._open_sites, self._rate = math.inf, 0.0

    @property
    def has_met(self) -> bool:
        return self._rate > 0

    @property
    def seconds(self) -> float:
        """Of one attempt in every lane."""
        return _ATTEMPT_SECONDS + self.depth * self.coupling.sweep_seconds

    def seconds_for(self, count: int) -> float:
        """Of the attempts that should give so many samples."""
        return self.seconds * math.ceil(count / (self.coupling.lanes * max(self._rate, _ENOUGH)))

    @property
    def memory(self) -> int:
        """The bytes of one attempt: its trail, its sets and its rows."""
        return (self.depth + 40) * self._starts.size

    def draw(self, generator: np.random.Generator, threads: int, budget: Budget) -> Work[Integers]:
        """The samples of one attempt in every lane of so many threads. There may be none."""
        attempts = yield from side_by_side([self._attempt(each) for each in generator.spawn(threads)], budget)
        self._adapt(attempts)
        accepted = np.hstack([each.reached[:, each.accepted] for each in attempts])
        return self.coupling.rows(accepted, generator)

    def _attempt(self, generator: np.random.Generator) -> Work[_Coupled]:
        coupling, depth = self.coupling, self.depth
        trail = np.empty((depth + 1, *self._starts.shape), np.uint8)
        trail[-1] = self._starts
        sets = np.repeat(coupling.everything[:, None], coupling.lanes, axis=1)
        streams = generator.integers(1, 2**63, coupling.lanes, np.uint64)
        at_once = max(1, int(2 * SLICE / coupling.sweep_seconds))
        pieces = [trail[first : first + at_once + 1] for first in range(0, depth, at_once)]
        for is_forwards, ordered in (False, pieces[::-1]), (True, pieces):
            for piece in ordered:
                coupling.sweep(piece, sets, streams, is_forwards)
                yield (len(piece) - 1) * coupling.sweep_seconds / 2
        open_sites = (np.bitwise_count(sets) != 1).sum(axis=0)
        yield _ATTEMPT_SECONDS
        return _Coupled(trail[0].copy(), open_sites == 0, float(open_sites.mean()))

    def _adapt(self, attempts: Sequence[_Coupled]) -> None:
        """A typical start is accepted more often, and the end of a rejected attempt is one."""
        self._starts = np.where(attempts[0].accepted, self._starts, attempts[0].reached)
        self._tried += len(attempts) * self.coupling.lanes
        self._accepted += sum(int(each.accepted.sum()) for each in attempts)
        self._rate = self._accepted / self._tried or self._rate
        if self._accepted < _ENOUGH * self._tried:
            before, self._open_sites = self._open_sites, attempts[0].open_sites
            is_near = self.has_met or self._open_sites < _FEW_OPEN
            self.is_stuck = self.depth > _DEEPEST or (not is_near and self._open_sites > _STUCK * before)
            self.depth = math.ceil(self.depth * _DEEPER[self._accepted > 0])
            self._tried = self._accepted = 0
