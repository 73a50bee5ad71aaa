"""Mean field on spins. With magnetisations m, the best m_i for the others is tanh(h_i + sum_j J_ij m_j)."""

import math

import numpy as np
from scipy.special import entr

from ..._arrays import Floats, Integers
from ...core.budget import Budget
from ...core.jit import kernel
from ...models import IsingModel
from ..schedule import Attempt, Lanes, Schedule, iterate
from .propagation import spin_marginals


def ascend_spins(model: IsingModel, marginals: Floats, schedule: Schedule, budget: Budget) -> Attempt:
    """Coordinate ascent from these marginals."""
    means, pulls = marginals[1::2] - marginals[::2], np.empty(len(model.fields))
    arrays = model.fields.copy(), model.edges.reshape(-1).copy(), model.couplings.copy(), means, pulls

    def advance(lanes: Lanes, count: int) -> None:
        lanes.residuals[0], sweeps = sweep_means(*arrays, count, schedule.tolerance)
        lanes.sweeps[0] += sweeps

    outcome = iterate(advance, 1, len(means) + len(model.edges), schedule, budget)[0]
    if outcome.sweeps:
        marginals = spin_marginals(2 * pulls)
    first, second = model.edges.T
    energy = (model.fields * means).sum() + (model.couplings * means[first] * means[second]).sum()
    return Attempt(float(model.offset + energy + entr(marginals).sum()), marginals, outcome, True)


@kernel
def sweep_means(
    fields: Floats,
    ends: Integers,
    couplings: Floats,
    means: Floats,
    pulls: Floats,
    count: int,
    tolerance: float,
) -> tuple[float, int]:
    """The edges ascend, so a node reads its later neighbours and pushes its new mean on to them."""
    change = 0.0
    for sweep in range(count):
        change, end = 0.0, 0
        for node in range(len(fields)):
            pulls[node] = fields[node]
        for node in range(len(fields)):
            begin = end
            while end < len(couplings) and ends[2 * end] == node:
                pulls[node] += couplings[end] * means[ends[2 * end + 1]]
                end += 1
            mean = math.tanh(pulls[node])
            change, means[node] = max(change, abs(mean - means[node])), mean
            for edge in range(begin, end):
                pulls[ends[2 * edge + 1]] += couplings[edge] * mean
        if change <= tolerance:
            return change, sweep + 1
    return change, count
