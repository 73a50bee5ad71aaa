"""Cheap starts for mean field: simulated annealing, then ascent with independent spins."""

import math

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from ..._arrays import Floats, Integers
from ...core.budget import Budget
from ...core.jit import lean_kernel
from ...models import IsingModel
from .block_product import Solution

_SLICE = 1_000_000  # So many spins and couplings are visited between looks at the clock.


class Annealer:
    def __init__(self, model: IsingModel, couplings: csr_array, seed: int) -> None:
        self._model, self._couplings, self._generator = model, couplings, np.random.default_rng(seed)
        self._graph = couplings.indptr.astype(np.int64), couplings.indices.astype(np.int64), couplings.data
        self.sweep_work = 8 * len(model.fields) + couplings.nnz
        self._sweeps_per_slice = max(1, _SLICE // self.sweep_work)
        self._pull = math.sqrt(float((couplings.data**2).sum()) / len(model.fields))

    def anneal(self, sweeps: int, budget: Budget) -> Floats:
        """Spins cooled from about the glass transition, where T is the typical pull on a spin."""
        spins = self._generator.choice([-1.0, 1.0], len(self._model.fields))
        temperatures = np.linspace(0.8 * self._pull, 0.15 * self._pull, sweeps)
        for begin in range(0, sweeps, self._sweeps_per_slice):
            if budget.expired:
                break
            part = temperatures[begin : begin + self._sweeps_per_slice, None]
            noise = self._generator.standard_exponential((len(part), len(spins)))
            _sweep(*self._graph, self._pulls(spins), spins, noise * part / 2, True)
        return spins

    def relax(self, spins: Floats, budget: Budget) -> Solution:
        """Naive mean field from these spins. Its objective is a lower bound after any number of sweeps."""
        means = spins.copy()
        for _ in range(30):
            if budget.expired or self.sweep_means(means, 0.0) < 1e-3:
                break
        return Solution(self.objective(means), means, np.zeros(len(means)))

    def objective(self, means: Floats) -> float:
        energy = self._model.offset + means @ (self._model.fields + self._couplings @ means / 2)
        return float(energy + (entr((1 + means) / 2) + entr((1 - means) / 2)).sum())

    def sweep_means(self, means: Floats, extra_fields: Floats | float) -> float:
        """Set each mean in turn to its best, and return the largest change."""
        return _sweep(
            *self._graph, self._pulls(means) + extra_fields, means, np.zeros((1, len(means))), False
        )

    def _pulls(self, means: Floats) -> Floats:
        pulls: Floats = self._model.fields + self._couplings @ means
        return pulls


@lean_kernel
def _sweep(
    starts: Integers,
    neighbours: Integers,
    couplings: Floats,
    pulls: Floats,
    means: Floats,
    allowances: Floats,
    sampling: bool,
) -> float:
    """For each row, flip the spins that lose less than their allowance, or set each mean to its best."""
    largest = 0.0
    for sweep in range(len(allowances)):
        for spin in range(len(means)):
            if sampling:
                mean = -means[spin] if means[spin] * pulls[spin] < allowances[sweep, spin] else means[spin]
            else:
                mean = math.tanh(pulls[spin])
            change, means[spin] = mean - means[spin], mean
            if change != 0:
                largest = max(largest, abs(change))
                for slot in range(starts[spin], starts[spin + 1]):
                    pulls[neighbours[slot]] += couplings[slot] * change
    return largest
