"""Block Gibbs sampling of a dense bipartite Ising model, such as an RBM, with one side summed out.

Given one side, the spins of the other are independent, so the first side has the weight
prod 2 cosh(field) over the second. Replicas are reweighted by that, which varies less than the joint weight
(Salakhutdinov and Murray, 2008). The second side is then drawn afresh, and the first given it. The fields of
a whole side are one matrix product.
"""

import itertools
from typing import Self

import numpy as np

from .._arrays import Flags, Floats, Integers, Singles
from ..core.arithmetic import exp, log, loose_sum
from ..core.costs import Quote
from ..core.jit import lean_kernel
from ..graph.balance import balancing_signs
from ..models import IsingModel, Model
from .chains import Replicas, uniform
from .spin_chains import RATIOS_IN_A_LOG, SpinStates

# With this share of all pairs, sides of equal size are a third full, where a matrix product begins to pay.
_LEAST_DENSITY = 1 / 6
_FEWEST_EDGES = 2000  # With fewer, the interpreter's part in a sweep outweighs the product.


def larger_side(model: IsingModel) -> Flags | None:
    """The spins to sum out, if the model is bipartite and dense."""
    count, edges = len(model.fields), model.edges
    if not max(_FEWEST_EDGES, _LEAST_DENSITY * count**2 / 2) <= len(edges) <= count**2 / 4:
        return None
    if (signs := balancing_signs(count, edges, np.ones(len(edges), np.bool_))) is None:
        return None
    side: Flags = signs > 0 if signs.sum() > 0 else signs < 0
    return side


class BipartiteChains(SpinStates):
    def __init__(self, model: IsingModel, is_summed: Flags) -> None:
        super().__init__(model)
        self._summed, self._kept = np.flatnonzero(is_summed), np.flatnonzero(~is_summed)
        places = np.where(is_summed, np.cumsum(is_summed), np.cumsum(~is_summed)) - 1
        ends = places[np.where(is_summed[model.edges[:, :1]], model.edges, model.edges[:, ::-1])]
        self._matrix = np.zeros((len(self._summed), len(self._kept)), np.float32)
        self._matrix[ends[:, 0], ends[:, 1]] = self._levels

    @classmethod
    def costs(cls, model: Model) -> tuple[Quote, float]:
        count = len(model.cardinalities)
        edges = model._factors.factor_count - count
        return Quote(2e-7 * edges, 90 * edges), 2e-5 + 2e-7 * count + 3e-9 * edges

    def based_on(self, log_base: Floats) -> Self:
        """Only the side that is further from uniform gets a base. One on both would single out a mode."""
        pairs = log_base.reshape(-1, 2).copy()
        divergences = (np.exp(pairs) * pairs).sum(axis=1) + np.log(2)
        pairs[min(self._summed, self._kept, key=lambda side: divergences[side].sum())] = 0.0
        return super().based_on(pairs.ravel())

    def sweep(self, block: Replicas, settings: Floats) -> None:
        weights, betas = (self._fields, self._base, self._unit), settings[:, 0].tolist()
        ratios = np.ones(self.lanes)
        for before, beta in itertools.pairwise(betas):
            block.scores[:] = 0.0
            pulls = self._matrix @ block.states[self._kept]
            _redraw(self._summed, True, pulls, *weights, before, beta, block, ratios)
            pulls = self._matrix.T @ block.states[self._summed]
            _redraw(self._kept, False, pulls, *weights, before, beta, block, ratios)


@lean_kernel
def _redraw(
    side: Integers,
    is_summed: bool,
    pulls: Singles,
    fields: Floats,
    base: Floats,
    unit: float,
    before: float,
    beta: float,
    block: Replicas,
    ratios: Floats,
) -> None:
    """Add one side's part of the reweighting and of the new score. The couplings count with the kept side."""
    spins, scores, _, log_weights, tallies, streams = block
    counted = 0.0 if is_summed else unit
    for place in range(len(side)):
        spin = side[place]
        own, leaning, total = fields[spin], base[spin], 0.0
        if is_summed:
            for lane in range(len(scores)):
                field = own + unit * pulls[place, lane]
                old, new = abs(leaning + before * field), abs(leaning + beta * field)
                log_weights[lane] += new - old
                ratios[lane] *= (1 + exp(-2 * new)) / (1 + exp(-2 * old))
            if place % RATIOS_IN_A_LOG == 0 or place == len(side) - 1:
                for lane in range(len(scores)):
                    log_weights[lane] += log(ratios[lane])
                    ratios[lane] = 1.0
        else:
            for lane in range(len(scores)):
                log_weights[lane] += (beta - before) * own * spins[spin, lane]
        for lane in range(len(scores)):
            field = leaning + beta * (own + unit * pulls[place, lane])
            odds = exp(-2 * abs(field))
            up = (1.0 if field > 0 else odds) / (1 + odds)
            drawn = 1.0 if uniform(streams, lane) < up else -1.0
            scores[lane] += drawn * (own + counted * pulls[place, lane])
            spins[spin, lane] = drawn
            total = loose_sum(total, up)
        tallies[spin] += total
