"""Swendsen-Wang moves between heat-bath sweeps, for attractive Potts models.

An edge that adds w where its ends agree has the weight exp(beta w) = 1 + (exp(beta w) - 1) there. Drawing one
of the two terms bonds agreeing neighbours with probability 1 - exp(-beta w). Given the bonds, each cluster
takes one state, in proportion to its members' unary weights. Both draws are from conditionals of one joint
distribution, so the move keeps the setting's. It turns over whole regions, which sweeps near a phase
transition take very long to do.
"""

import math

import numpy as np

from .._arrays import Floats, Integers
from ..core.arithmetic import exp, larger
from ..core.jit import inlined, kernel
from ..graph.forests import root_of
from ..models import Model
from ..models.potts import Potts
from .chains import Replicas, uniform
from .potts_chains import PottsChains

_MOVE_COST = 7  # A move takes as long as so many sweeps.
_SWEEPS_FOR_A_MOVE = 8  # So many sweeps come between moves, so that the two take about equal time.
_WEAK_FIELDS = 0.25  # Unaries whose mean range passes this share of an edge's weight pin every cluster.


def has_weak_fields(potts: Potts) -> bool:
    """Whether cluster moves help this simple model."""
    gains = potts.gains
    ranges = np.minimum(np.ptp(potts.unaries, axis=1), gains.max())  # a few pins do not count for much
    return bool(gains.min() >= 0 and ranges.mean() < _WEAK_FIELDS * gains.mean())


class ClusterChains(PottsChains):
    def __init__(self, model: Model, gains: Floats) -> None:
        super().__init__(model, gains)
        self.sweep_seconds *= 1 + _MOVE_COST / _SWEEPS_FOR_A_MOVE

    def sweep(self, block: Replicas, settings: Floats) -> None:
        shape, edges = (len(self.cardinalities), -1), self.factors.scopes.reshape(-1, 2)
        unaries, base = self.unaries.reshape(shape), self.base.reshape(shape)
        for first in range(0, len(settings) - 1, _SWEEPS_FOR_A_MOVE):
            super().sweep(block, taken := settings[first : first + _SWEEPS_FOR_A_MOVE + 1])
            if (beta := taken[-1, 0]) >= 0:  # below 0 the edges repel, and a bond has no probability
                _turn_clusters(edges, self.gains, unaries, base, beta, block)


@kernel
def _turn_clusters(
    edges: Integers, weights: Floats, unaries: Floats, base: Floats, beta: float, block: Replicas
) -> None:
    """A cluster's root is its first variable, so one pass in either direction meets it first or last."""
    count, size = unaries.shape
    parents, old, odds = np.empty(count, np.int64), np.empty(count, np.int64), np.empty((count, size))
    unbonded = np.empty(len(edges))
    for edge in range(len(edges)):
        unbonded[edge] = exp(-beta * weights[edge])
    for lane in range(len(block.scores)):
        states, gain = block.states[:, lane], 0.0
        for variable in range(count):
            parents[variable], old[variable] = variable, states[variable]
            for state in range(size):
                odds[variable, state] = base[variable, state] + beta * unaries[variable, state]
        for edge in range(len(edges)):
            first, second = edges[edge, 0], edges[edge, 1]
            agree = old[first] == old[second]
            gain -= weights[edge] * agree
            if agree & (uniform(block.streams, lane) > unbonded[edge]):
                first, second = root_of(parents, first), root_of(parents, second)
                parents[max(first, second)] = min(first, second)
        for variable in range(count - 1, -1, -1):
            if parents[variable] != variable:
                for state in range(size):
                    odds[parents[variable], state] += odds[variable, state]
        for variable in range(count):
            if parents[variable] == variable:
                states[variable] = _drawn(odds[variable], uniform(block.streams, lane))
            states[variable] = states[parents[variable]]
            gain += unaries[variable, states[variable]] - unaries[variable, old[variable]]
        for edge in range(len(edges)):
            gain += weights[edge] * (states[edges[edge, 0]] == states[edges[edge, 1]])
        block.scores[lane] += gain


@inlined
def _drawn(logs: Floats, point: float) -> int:
    """A state in proportion to exp(logs), which become the running sums."""
    top, total, chosen = -math.inf, 0.0, 0
    for state in range(len(logs)):
        top = larger(top, logs[state])
    for state in range(len(logs)):
        logs[state] = total = total + exp(logs[state] - top)
    for state in range(len(logs)):
        chosen += logs[state] < point * total
    return chosen
