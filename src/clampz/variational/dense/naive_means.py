"""Cheap starts for mean field: ascent with independent spins, under any extra fields."""

import math

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from ..._arrays import Floats, Integers
from ...core.budget import Budget
from ...core.jit import lean_kernel
from ...models import IsingModel
from .block_product import Solution

_MOST_SWEEPS = 30  # The blocks go on from these means, so they need not have converged.
_SETTLED = 1e-3  # A sweep that moves no mean by more is the last.


class NaiveMeans:
    def __init__(self, model: IsingModel, couplings: csr_array) -> None:
        self._model, self._couplings = model, couplings
        self._graph = couplings.indptr.astype(np.int64), couplings.indices.astype(np.int64), couplings.data

    def relax(self, spins: Floats, budget: Budget) -> Solution:
        """Naive mean field from these spins. Its objective is a lower bound after any number of sweeps."""
        means = spins.copy()
        for _ in range(_MOST_SWEEPS):
            if budget.expired or self.sweep_means(means, 0.0) < _SETTLED:
                break
        return Solution(self.objective(means), means, np.zeros(len(means)))

    def objective(self, means: Floats) -> float:
        energy = self._model.offset + means @ (self._model.fields + self._couplings @ means / 2)
        return float(energy + (entr((1 + means) / 2) + entr((1 - means) / 2)).sum())

    def sweep_means(self, means: Floats, extra_fields: Floats | float) -> float:
        """Set each mean in turn to its best, and return the largest change."""
        pulls = self._model.fields + self._couplings @ means + extra_fields
        return _sweep(*self._graph, pulls, means)


@lean_kernel
def _sweep(starts: Integers, neighbours: Integers, couplings: Floats, pulls: Floats, means: Floats) -> float:
    largest = 0.0
    for spin in range(len(means)):
        mean = math.tanh(pulls[spin])
        change, means[spin] = mean - means[spin], mean
        if change != 0:
            largest = max(largest, abs(change))
            for slot in range(starts[spin], starts[spin + 1]):
                pulls[neighbours[slot]] += couplings[slot] * change
    return largest
