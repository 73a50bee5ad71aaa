"""Simulated annealing, for the optima of Ising models."""

import math

import numpy as np

from .._arrays import Floats, Integers
from ..core.budget import Budget
from ..models import IsingModel
from .chains import Replicas
from .schedules import SLICE_SECONDS
from .spin_chains import LANES, SpinChains

FEWEST_SWEEPS = 12
_AGREEMENTS = 3


def find_modes(model: IsingModel, seconds: float, budget: Budget, count: int) -> Integers:
    """Up to `count` distinct good states of a simple model, best first; one at least.

    It takes about so many nominal seconds, unless many replicas keep ending at the same best score.
    """
    rows = (model.fields > 0).astype(np.int64)[None]
    scores, cooling, sweeps = spin_scores(model, rows), Cooling(model, budget.seed), FEWEST_SWEEPS
    while len(model.edges) and not cooling.agrees and not budget.expired:
        if (sweeps := int(min(sweeps, seconds / cooling.sweep_seconds))) < FEWEST_SWEEPS:
            break
        found = cooling.run(sweeps, budget, count)
        rows, scores = np.concatenate([rows, found]), np.append(scores, spin_scores(model, found))
        distinct = {rows[index].tobytes(): index for index in np.argsort(-scores, kind="stable")}
        kept = list(distinct.values())[:count]
        rows, scores, seconds, sweeps = (
            rows[kept],
            scores[kept],
            seconds - sweeps * cooling.sweep_seconds,
            3 * sweeps,
        )
    return rows


class Cooling:
    """Runs of simulated annealing, each on a block of replicas for every thread."""

    def __init__(self, model: IsingModel, seed: int) -> None:
        self._chains, self._generator = SpinChains(model), np.random.default_rng(seed)
        self.sweep_seconds = self._chains.sweep_seconds
        sizes = np.abs(model.couplings)
        self._unit = unit = float(sizes.max(initial=0)) or 1.0
        # A spin glass freezes near 1 / (the size of a local field); the weaker edges settle much later.
        self._hot = 0.6 / (unit * math.sqrt(max(2 * ((sizes / unit) ** 2).sum(), 1.0) / len(model.fields)))
        self._cold = 3 / max(float(np.quantile(sizes, 0.3)) if len(sizes) else 0.0, 1e-3 / self._hot)
        self._best, self._agreed = -math.inf, 0

    @property
    def agrees(self) -> bool:
        """Whether many replicas have ended at the same best score, several times over."""
        return self._agreed >= _AGREEMENTS

    def run(self, sweeps: int, budget: Budget, count: int = 1) -> Integers:
        """The best `count` distinct states of one run."""
        replicas, cold = self._chains.start(budget.threads, self._generator), self._cold
        betas = 1 / np.linspace(1 / self._hot, 1 / cold, max(sweeps - 5, 2))
        settings = np.outer(np.append(betas, [2 * cold, 8 * cold] + [1e6 * cold] * 3), [1.0, 0.0])
        at_once = max(1, int(SLICE_SECONDS / self.sweep_seconds))

        def cool(block: Replicas) -> None:
            for first in range(0, len(settings) - 1, at_once):
                if not budget.expired:
                    self._chains.sweep(block, settings[first : first + at_once + 1])

        budget.map(cool, map(replicas.block, range(budget.threads)))
        scores, tie = replicas.scores.ravel(), 1e-4 * self._unit
        best = max(self._best, scores.max())
        is_common = (scores >= best - tie).mean() >= 0.25 and best <= self._best + tie
        self._best, self._agreed = best, self._agreed + 1 if is_common else 0
        ranked = np.argsort(-scores)[: 1 if count == 1 else None]
        rows = (replicas.states[ranked // LANES, :, ranked % LANES] > 0).astype(np.int64)
        return np.array(list({row.tobytes(): row for row in rows}.values())[:count])


def spin_scores(model: IsingModel, rows: Integers) -> Floats:
    """The log-weight of each row, without building the model's tables."""
    first, second = model.edges.T
    pairs = [model.couplings @ (spins[first] * spins[second]) for spins in 2.0 * rows - 1]
    scores: Floats = model.offset + (2.0 * rows - 1) @ model.fields + np.array(pairs)
    return scores
