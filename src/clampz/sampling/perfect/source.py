"""Exact samples of a model from whichever of its couplings gives them soonest."""

import numpy as np

from ..._arrays import Integers
from ...core.budget import Budget
from ...core.costs import Quote
from ...core.slices import Work
from ...models import IsingModel, Model
from ...simplify.problem import Traits
from ...simplify.rounding import LARGE
from .clusters import ClusterCoupling
from .coupling import FIRST_DEPTH, Coupling, Sampler
from .spins import SpinCoupling
from .tables import MOST_STATES, TableCoupling

_GAMBLE = 12.0  # Chains that have not met go deeper if others need so many times as long to give the samples.
_STATE_SECONDS = 2e-7  # These two price a sweep before any coupling is built.
_LINK_SECONDS = 6e-8
_BYTES_PER_LINK = 150
_BYTES_PER_ENTRY = 20


def first_quote(model: Model, traits: Traits) -> Quote | None:
    """For building the couplings of a simple model and trying one; None if it can have none."""
    if not traits.is_pairwise or model.cardinalities.max() > MOST_STATES:
        return None
    seconds = FIRST_DEPTH * (_STATE_SECONDS * traits.states + _LINK_SECONDS * traits.links)
    return Quote(seconds, _BYTES_PER_LINK * traits.links + _BYTES_PER_ENTRY * traits.stored)


def couplings_of(model: Model) -> list[Coupling]:
    """There are none if an edge has a zero, or if rounding could blur the odds of a move."""
    sites: Coupling
    if isinstance(model, IsingModel):
        sites, largest = SpinCoupling(model), np.abs(np.append(model.fields, model.couplings)).max()
    else:
        sites = TableCoupling(model)
        largest = sites.largest
    clusters = ClusterCoupling.of(model) if largest <= LARGE else None
    return [each for each in (sites, clusters) if each is not None and largest <= LARGE]


class Source:
    """Its choices go by which attempts were accepted and never by their values, so they bias nothing."""

    def __init__(self, model: Model) -> None:
        self._samplers = [Sampler(each) for each in couplings_of(model)]

    @property
    def has_met(self) -> bool:
        return any(each.has_met and not each.is_stuck for each in self._samplers)

    def best(self, count: int) -> Sampler | None:
        """The sampler to go on with, where so many samples are wanted; None if all are stuck."""

        def cost(sampler: Sampler) -> float:
            return sampler.seconds_for(count) if sampler.has_met else _GAMBLE * sampler.seconds

        return min((each for each in self._samplers if not each.is_stuck), key=cost, default=None)

    def seconds_for(self, count: int) -> float:
        """Once some chains have met."""
        return min(each.seconds_for(count) for each in self._samplers if each.has_met and not each.is_stuck)

    def draw(self, count: int, generator: np.random.Generator, budget: Budget) -> Work[Integers | None]:
        """What one round of attempts gives towards so many samples; None if no attempt can be made."""
        if (sampler := self.best(count)) is None or sampler.memory > budget.memory:
            return None
        needed = -(-count // sampler.coupling.lanes) if sampler.has_met else 1
        threads = min(budget.threads, budget.memory // sampler.memory, needed)
        return (yield from sampler.draw(generator, threads, budget))
