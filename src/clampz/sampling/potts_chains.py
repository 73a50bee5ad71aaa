"""Heat-bath sweeps of a Potts model, on 64 replicas side by side.

A neighbour multiplies the odds of one state, by a number that all the replicas share. So a replica needs no
exponential of its own, and a neighbour costs it one product however many states there are.
"""

import numpy as np

from .._arrays import Floats, sums_by
from ..core.arithmetic import exp, larger, loose_sum
from ..core.costs import Quote
from ..core.jit import lean_kernel
from ..models import Model
from ..models.potts import Potts, potts_view
from .chains import Replicas, uniform
from .table_chains import FactorArrays, States, TableChains

_WIDEST = 300.0  # Products of odds stay in range if a variable's edges gain no more in all.
_VARIABLE_SECONDS = 1e-7  # A sweep of a block takes this long for each variable...
_STATE_SECONDS = 3.2e-8  # ...this for each state...
_EDGE_SECONDS = 1e-7  # ...and this for each edge.


def moderate_potts(model: Model, beta: float) -> Potts | None:
    """A simple model as a Potts model, if these chains can take its gains up to a beta of this size."""
    if (potts := potts_view(model)) is None or not len(potts.edges):
        return None
    spans = sums_by(potts.edges.ravel(), np.repeat(np.abs(potts.gains), 2), len(potts.unaries))
    return potts if spans.max() * abs(beta) <= _WIDEST else None


class PottsChains(TableChains):
    lanes = 64

    def __init__(self, model: Model, gains: Floats) -> None:
        super().__init__(model)
        self.gains = gains

    @classmethod
    def costs(cls, model: Model) -> tuple[Quote, float]:
        sizes = model.cardinalities
        edges = model._factors.factor_count - len(sizes)
        seconds = _VARIABLE_SECONDS * len(sizes) + _STATE_SECONDS * int(sizes.sum()) + _EDGE_SECONDS * edges
        return super().costs(model)[0], seconds

    def sweep(self, block: Replicas, settings: Floats) -> None:
        size, drawn = int(self.cardinalities[0]), np.empty(self.lanes, np.int32)
        spaces = np.empty((size, self.lanes)), np.empty(size), np.empty(self.lanes), np.empty(self.lanes)
        _sweep(self.factors, self.gains, self.unaries, self.base, settings, block, *spaces, drawn)


@lean_kernel
def _sweep(
    factors: FactorArrays,
    gains: Floats,
    unaries: Floats,
    base: Floats,
    settings: Floats,
    block: Replicas,
    odds: Floats,
    logs: Floats,
    points: Floats,
    totals: Floats,
    drawn: States,
) -> None:
    states, scores, _, log_weights, tallies, streams = block
    size, lanes = odds.shape
    for step in range(1, len(settings)):
        beta, last, rise = settings[step, 0], 0.0, 1.0
        for lane in range(lanes):
            log_weights[lane] += (beta - settings[step - 1, 0]) * scores[lane]
        for variable in range(len(states)):
            first, top = np.uint64(variable * size), -np.inf
            links = range(factors.place_starts[variable], factors.place_starts[variable + 1])
            for state in range(size):
                logs[state] = base[first + np.uint64(state)] + beta * unaries[first + np.uint64(state)]
                top = larger(top, logs[state])
            for state in range(size):
                alone = exp(logs[state] - top)
                for lane in range(lanes):
                    odds[state, lane] = alone
            for link in links:
                place = factors.places[link]
                other, gain = factors.scopes[place ^ 1], gains[place >> 1]
                if gain != last:
                    last, rise = gain, exp(beta * gain)
                for lane in range(lanes):
                    odds[np.uint32(states[other, lane]), lane] *= rise
            for state in range(1, size):
                for lane in range(lanes):
                    odds[state, lane] += odds[state - 1, lane]
            for lane in range(lanes):
                total = odds[size - 1, lane]
                points[lane], totals[lane], drawn[lane] = uniform(streams, lane) * total, 1 / total, 0
            before = 0.0
            for state in range(size):
                below = 0.0
                for lane in range(lanes):
                    drawn[lane] += odds[state, lane] < points[lane]
                    below = loose_sum(below, odds[state, lane] * totals[lane])
                tallies[first + np.uint64(state)] += larger(below - before, 0.0)
                before = below
            for link in links:
                place = factors.places[link]
                other, gain = factors.scopes[place ^ 1], gains[place >> 1]
                for lane in range(lanes):
                    theirs = states[other, lane]
                    won = gain if theirs == drawn[lane] else 0.0
                    scores[lane] += won - (gain if theirs == states[variable, lane] else 0.0)
            for lane in range(lanes):
                old, states[variable, lane] = states[variable, lane], drawn[lane]
                scores[lane] += unaries[first + np.uint32(drawn[lane])] - unaries[first + np.uint32(old)]
