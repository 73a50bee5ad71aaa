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
from .coupling import Coupling, Sampler
from .spins import SpinCoupling
from .tables import MOST_STATES, TableCoupling

_GAMBLE = 12.0  # Chains that have not met go deeper if others need so many times as long to give the samples.
_LONGEST_SWEEP = 1.0  # A sweep cannot be interrupted, so a slower coupling is not tried.
_LINK_COSTS = (3e-7, 150)  # Building the couplings takes these seconds and bytes for each link...
_ENTRY_COSTS = (2e-8, 20)  # ...and these for each number that the model holds.


def may_couple(model: Model, traits: Traits) -> bool:
    """A quick test. Only a model with shared tables keeps zeros among its unary weights."""
    return (
        traits.is_pairwise
        and model.cardinalities.max() <= MOST_STATES
        and (traits.is_shared or not traits.has_zeros)
    )


def setup_quote(traits: Traits) -> Quote:
    return Quote(
        *(
            link * traits.links + entry * traits.stored
            for link, entry in zip(_LINK_COSTS, _ENTRY_COSTS, strict=True)
        )
    )


def couplings_of(model: Model) -> list[Coupling]:
    """There are none if an edge has a zero, or if rounding could blur the odds of a move."""
    sites: Coupling
    if isinstance(model, IsingModel):
        sites, largest = SpinCoupling(model), np.abs(np.append(model.fields, model.couplings)).max()
    else:
        sites = TableCoupling(model)
        largest = sites.largest
    both = () if largest > LARGE else (sites, ClusterCoupling.of(model))
    return [each for each in both if each is not None and each.sweep_seconds <= _LONGEST_SWEEP]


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
