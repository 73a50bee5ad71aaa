"""Where annealing goes, and how fast: a path through the settings, paced by a pilot run.

A step loses about half the variance of its change in log-weight. So the length of a path is the integral of
that change's standard deviation, the best steps are equally long, and T of them lose at least L^2 / (2 T)
nats on a path of length L (Gelman and Meng, 1998). A pilot measures that change over several sweeps where it
can afford them, so the path is longer where the moves are slow. Its draws shape later runs, and never count.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from .._arrays import Floats
from ..core.budget import Budget
from ..core.jit import clock
from .chains import Chains

PILOT_STEPS = 32  #: A pilot takes so many steps on each leg of a path.
SLICE_SECONDS = 0.03  #: Sweeps go on for this long between looks at the clock.
_FROZEN = 3.0  # Replicas are stuck if they spread this many times as far as variables in equilibrium can.
_LEAST_SPREAD = 1e-3  # This gives every part of a path some length.
_TRUST_IN_SURVEY = 0.7  # The pilot keeps a share of the steps, so that no part of the path goes short.
_CALL_SECONDS = 1e-5  # Calling a kernel takes this long, which is no part of a sweep.
_STEP_SECONDS = 5e-5  # This is the interpreter's part in a step of a pilot.
_VARIANCE_SHARE = 0.1  # Before any pilot, the path's squared length is taken as this share of the first gap.


class Path(NamedTuple):
    """Settings, and the length of the path up to each. Between them it is straight."""

    settings: Floats
    lengths: Floats

    @property
    def length(self) -> float:
        return float(self.lengths[-1])

    def between(self, begin: float, end: float, steps: int) -> Floats:
        """The settings of equal steps from one length to another."""
        lengths = np.linspace(begin, end, steps + 1)
        return np.stack([np.interp(lengths, self.lengths, each) for each in self.settings.T], axis=1)


class Survey(NamedTuple):
    """What a whole run showed on a straight path, such as the slow moves that a pilot misses."""

    betas: Floats
    lengths: Floats  #: Up to each beta.
    marginals: Floats  #: Near the end, with every replica counted alike.
    has_base: bool

    def paced(self, path: Path) -> Path:
        """The same path with the same length, more of which lies where the run's weights spread most."""
        if not 0 < self.lengths[-1] < math.inf:
            return path
        betas = np.union1d(self.betas, old := path.settings[:, 0])
        own = np.interp(betas, self.betas, self.lengths) / self.lengths[-1] * path.length
        lengths = _TRUST_IN_SURVEY * own + (1 - _TRUST_IN_SURVEY) * np.interp(betas, old, path.lengths)
        return Path(np.outer(betas, path.settings[-1]), lengths)


class Pilot(NamedTuple):
    """What one block showed on its way along a path."""

    chains: Chains
    path: Path
    sweep_seconds: float  #: Nominal.
    timings: Floats  #: The seconds of a sweep on each piece of the path, as measured.
    log_z: float  #: A rough estimate, with no offset. The better the path, the higher it comes out.
    marginals: Floats  #: At the end, with every replica counted alike.
    seconds: float  #: Nominal, of this pilot and of any that it was chosen from.


def guessed_length(trivial_gap: float, count: int) -> float:
    """Before any pilot, for a model of so many variables."""
    return math.sqrt(_VARIANCE_SHARE * min(trivial_gap, count))


def pilot(
    chains: Chains, corners: Floats, generator: np.random.Generator, budget: Budget, sweeps: int
) -> Pilot | None:
    """Measure the path through these settings, from (0, 0), with about so many sweeps. None if time ends."""
    block, repeats = chains.start(1, generator).block(0), max(1, sweeps // (PILOT_STEPS * (len(corners) - 1)))
    settings, lengths, seconds = [corners[0]], [0.0], []

    for begin, direction in zip(corners, np.diff(corners, axis=0), strict=False):
        spread = float((direction[0] * block.scores - direction[1] * block.broken).std())
        for reached, share in itertools.pairwise([0.0, *_shares(spread)]):
            if budget.expired:
                return None
            began, before, block.tallies[:] = clock(), block.log_weights.copy(), 0.0
            chains.sweep(block, begin + np.linspace(reached, share, repeats + 1)[:, None] * direction)
            seconds.append((clock() - began - _CALL_SECONDS) / repeats)
            length = math.sqrt(repeats) * float((block.log_weights - before).std())
            # Replicas frozen in different valleys differ in score, but more steps would not help them.
            most = (share - reached) * _FROZEN * math.sqrt(len(chains.cardinalities)) / share
            lengths.append(lengths[-1] + min(length, most) + (share - reached) * _LEAST_SPREAD)
            settings.append(begin + share * direction)
    return Pilot(
        chains,
        Path(np.array(settings), np.array(lengths)),
        chains.sweep_seconds,
        # The slowest piece may have waited for something else.
        np.clip(seconds, least := chains.sweep_seconds / 4, max(sorted(seconds)[-2], least)),
        chains.log_start + float(np.logaddexp.reduce(block.log_weights)) - math.log(chains.lanes),
        chains.marginals(block.tallies / (repeats * chains.lanes)),
        len(seconds) * (repeats * chains.sweep_seconds + _STEP_SECONDS),
    )


def _shares(spread: float) -> list[float]:
    """Of a leg: even steps for weak weights, and steps that grow geometrically for strong ones."""
    half = PILOT_STEPS // 2
    shares = np.geomspace(1 / max(spread, PILOT_STEPS), 1, half + 1)[:-1], np.linspace(0, 1, half + 1)[1:]
    listed: list[float] = np.unique(np.concatenate(shares)).tolist()
    return listed
