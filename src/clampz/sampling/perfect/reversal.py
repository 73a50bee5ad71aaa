"""Annealing backwards from exact samples, which bounds log Z above (Grosse, Ghahramani and Adams, 2015).

Annealed importance sampling estimates Z(end) / Z(start) without bias if it starts from an exact sample and
its steps were fixed beforehand, however badly its moves mix. Run from the model to the setting (0, 0), whose
Z is known, it estimates 1 / Z. So `unbiased_lower` bounds 1 / Z below. Each run has a sample of its own.
Replicas that share a sample are averaged into one run, which keeps the mean.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._arrays import Floats, Integers
from ...core.slices import SLICE, Work
from ...models import Model
from ..estimation import least_loss
from ..populations import FEWEST_STEPS
from ..schedules import Pilot

_SLOWER = 2.0  # A run loses about so many times what its pilot foretells.
_MOST_WAVES = 64  # No design with more waves is considered.


class Design(NamedTuple):
    """Each thread anneals one block in each wave."""

    loss: float  #: The nats by which the bound is expected to lie above log Z.
    waves: int
    runs: int  #: In a block. It divides the lanes.
    sweeps: int


def designed(pilot: Pilot, seconds: float, sample_seconds: float, threads: int, risk: float) -> Design:
    """The best use of so many seconds of each thread. Short runs lose to their bias, and few to the risk."""
    lanes, designs = pilot.chains.lanes, list[Design]()
    sizes = [(1, 1 << power) for power in range(lanes.bit_length())]
    for waves, runs in sizes + [(waves, lanes) for waves in range(2, _MOST_WAVES + 1)]:
        sweeps = (seconds / waves - runs * sample_seconds) / pilot.sweep_seconds
        loss = _SLOWER * least_loss(pilot.path.length, sweeps) - math.log(risk) / (waves * runs * threads)
        if sweeps >= FEWEST_STEPS or not designs:
            designs.append(Design(loss, waves, runs, max(FEWEST_STEPS, int(sweeps))))
    return min(designs)


def reversed_runs(
    model: Model, pilot: Pilot, rows: Integers, sweeps: int, generator: np.random.Generator
) -> Work[Floats]:
    """For each exact sample, the log of an estimate of 1 / Z that is not too high on average.

    The chains' model is within `slack` of the true one. That can raise the mean once through the
    distribution of the samples, and once through their first scores.
    """
    chains, copies = pilot.chains, pilot.chains.lanes // len(rows)
    scores = np.repeat(model.log_weight(rows) - model.offset, copies)
    block = chains.start_at(np.repeat(rows, copies, axis=0), scores, generator)
    settings, at_once = (
        pilot.path.between(pilot.path.length, 0, sweeps),
        math.ceil(SLICE / pilot.sweep_seconds),
    )
    settings[0], settings[-1] = (1, 0), (0, 0)
    for first in range(0, sweeps, at_once):
        chains.sweep(block, taken := settings[first : first + at_once + 1])
        yield (len(taken) - 1) * pilot.sweep_seconds
    logs: Floats = np.logaddexp.reduce(block.log_weights.reshape(-1, copies), axis=1) - math.log(copies)
    return logs - chains.log_start - model.offset - 2 * chains.slack
