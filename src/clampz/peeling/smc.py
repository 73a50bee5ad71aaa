"""Estimates from independent runs of sequential Monte Carlo. They are never bounds."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from .._arrays import Floats, starts_of
from ..core.answer import log_sum
from ..core.estimates import pooled_error
from ..core.finding import Estimate
from ..elimination.drawing import Particles
from ..models import Tables

MIN_BATCHES = 4  #: With fewer, the scatter of the runs says nothing.
_COUNTED_AT_ONCE = 2_000_000  # So many entries are looked up at a time, which bounds the memory.
# A marginal is taken to have this variance when one run holds nearly all the weight.
_NOISE_OF_ONE_RUN = 0.05


def estimate_from(
    log_z: float, basis: str, tables: Tables, entries: Floats, with_factors: bool, rank: float = 0.0
) -> Estimate:
    """An estimate from the marginals of a simple model's factors, or of only its unary ones."""
    marginals = entries[: int(tables.cardinalities.sum())]
    return Estimate(
        log_z=log_z,
        basis=basis,
        marginals=marginals.copy(),
        factor_marginals=entries if with_factors else None,
        rank=rank,
    )


@dataclass
class PooledRuns:
    """Independent runs of one sampler, pooled in proportion to their estimates of Z."""

    tables: Tables
    with_factors: bool
    log_zs: list[float] = field(default_factory=list)
    _moments: Floats | None = None  # sums of w p, w^2 p and w^2 p^2, with w = 1 at the top so far

    def add(self, particles: Particles | None) -> None:
        top = max(self.log_zs, default=-math.inf)
        self.log_zs.append(-math.inf if particles is None else particles.log_z)
        if particles is None:
            return
        shares = self._shares(particles)
        old, new = math.exp(min(0.0, top - particles.log_z)), math.exp(min(0.0, particles.log_z - top))
        moments = np.stack([new * shares, new**2 * shares, (new * shares) ** 2])
        self._moments = (
            moments if self._moments is None else moments + self._moments * [[old], [old**2], [old**2]]
        )

    def _shares(self, particles: Particles) -> Floats:
        tables, states = self.tables, particles.states
        if not self.with_factors:
            first_state = starts_of(tables.cardinalities)
            return np.bincount((states + first_state[:-1]).ravel(), minlength=first_state[-1]) / len(states)
        counts = np.zeros(len(tables.values))
        for part in np.array_split(states, 1 + len(states) * tables.factor_count // _COUNTED_AT_ONCE):
            counts += np.bincount(tables.entries_at(part).ravel(), minlength=len(tables.values))
        return counts / len(states)

    def estimate(self) -> Estimate | None:
        count = len(self.log_zs)
        if self._moments is None or count < MIN_BATCHES:
            return None
        weights = np.exp(np.array(self.log_zs) - max(self.log_zs))
        entries = self._moments[0] / weights.sum()
        squares = self._moments[2] - 2 * entries * self._moments[1] + entries**2 * (weights @ weights)
        effective = weights.sum() ** 2 / (weights @ weights)
        noise = _NOISE_OF_ONE_RUN
        if effective >= 1.5:
            noise = max(float(np.mean(squares)), 0.0) / weights.sum() ** 2 * effective / (effective - 1)
        error, is_steady = pooled_error(np.array(self.log_zs))
        log_z = log_sum(self.log_zs) - math.log(count)
        estimate = estimate_from(log_z, "sampling", self.tables, entries, self.with_factors)
        return replace(estimate, standard_error=error, is_steady=is_steady, noise=noise)
