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
    """A quick test. A unary factor may have zeros, but an edge may not."""
    if not traits.is_pairwise or model.cardinalities.max() > MOST_STATES:
        return False
    return not traits.has_zeros or bool(model._factors.means()[traits.count :].min(initial=0) > -np.inf)


def coupling_quote(traits: Traits) -> Quote:
    return Quote(
        *(
            link * traits.links + entry * traits.stored
            for link, entry in zip(_LINK_COSTS, _ENTRY_COSTS, strict=True)
        )
    )


def couplings_of(model: Model) -> list[Coupling]:
    """There are none if an edge has a zero, or if rounding could blur the odds of a move."""
    factors = model._factors
    largest = max(factors.tops().max(), -factors.lows().min())
    if largest > LARGE or factors.means()[len(model.cardinalities) :].min(initial=0) == -np.inf:
        return []
    sites = SpinCoupling(model) if isinstance(model, IsingModel) else TableCoupling(model)
    both = (sites, ClusterCoupling.of(model))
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
