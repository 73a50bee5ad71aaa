"""Tree-reweighting on a cover of the graph by forests, for spins and tables.

The messages only choose the bound; `trw_dual` shows why it holds for any. A clamped model keeps its
parent's forests. By Hoelder's inequality the branches' best bounds then add up to no more than the
parent's (Weller and Domke, 2016). If they stop short of that, clamping keeps the parent's.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._arrays import Floats, Integers
from ..core.answer import Answer
from ..core.budget import Budget
from ..core.costs import GRACE
from ..errors import InputError
from ..graph.forests import Forests, cover_with_forests, strip_leaves
from ..models import Model
from ..simplify.trivial_bounds import unary_bound
from .interface import key_places
from .schedule import Outcome, Schedule
from .sweeps import Sweeps
from .trw_dual import Dual

_Kind = TypeVar("_Kind", bound=Model)
_FORESTS = 16  # A cover has at least so many forests.
_FORESTS_WHEN_LARGE = 4  # A large graph makes do with fewer.
_LARGE = 100_000  # A graph is large from so many edges on.
_SECONDS_PER_ENTRY = 3e-8  # The bound takes so long for each entry of each forest, after the last sweep.
_BRIEF = GRACE / 3  # The start's bound is worked out even after the time limit, if it takes fewer seconds.


class _Reweighting(NamedTuple):
    """What a run leaves for the next."""

    keys: Integers
    forests: Forests
    messages: object


class ForestSweeps(Sweeps[_Kind]):
    @abstractmethod
    def reweighted(
        self, earlier: object, weights: Floats, schedule: Schedule, budget: Budget
    ) -> tuple[Floats, Floats, Outcome, dict[str, Any]]:
        """The first and the last messages as `Dual` takes them, the outcome, and the answer's beliefs."""

    def trw(self, schedule: Schedule, budget: Budget) -> Answer:
        model, edges, state = self.model, _pairwise_edges(self.model), self.branch.state
        if len(strip_leaves(len(model.cardinalities), edges)) == len(edges):
            return replace(self.bethe(Schedule(), 0, budget), method="trw")
        keys, upper = self.branch.edge_keys(edges), unary_bound(model)[0]
        if (forests := _inherited(state, keys) or _new_forests(model, edges, budget)) is None:
            unswept = self.bethe(Schedule(max_iterations=0), 0, budget)
            bound = replace(unswept, log_z=upper, lower=-np.inf, upper=upper, estimated_by="bounds")
            return replace(bound, method="trw", stop_reason=budget.stop_reason)
        weights = forests.edge_weights(len(edges))
        closing = _SECONDS_PER_ENTRY * model._factors.entries * len(forests.slots) / len(edges)
        earlier = state.messages if isinstance(state, _Reweighting) else state
        sweeping = budget.within(max(budget.remaining - 2 * closing, 0.0))
        first, last, outcome, fields = self.reweighted(earlier, weights, schedule, sweeping)
        dual = Dual(model, edges, forests, weights)
        upper = min(dual.upper(last), upper)
        if not outcome.converged and (closing < _BRIEF or not budget.expired):
            upper = min(upper, dual.upper(first))
        fields["state"] = _Reweighting(keys, forests, fields["state"])
        return Answer(
            log_z=upper, upper=upper, estimated_by="bounds", method="trw", **outcome.fields(), **fields
        )


def _pairwise_edges(model: Model) -> Integers:
    if (largest := int(model._factors.arities.max())) > 2:
        raise InputError(
            f"TRW serves only pairwise models, and this one has a factor on {largest} variables; "
            "mini-bucket gives an upper bound for any model"
        )
    return model._factors.scopes[len(model.cardinalities) :].reshape(-1, 2)


def _inherited(state: object, keys: Integers) -> Forests | None:
    """An earlier run's forests without the edges that have gone, if they hold all of these edges."""
    if not isinstance(state, _Reweighting):
        return None
    new_edges = key_places(keys, state.keys)
    return state.forests.renumbered(new_edges) if (new_edges >= 0).sum() == len(keys) else None


def _new_forests(model: Model, edges: Integers, budget: Budget) -> Forests | None:
    count, factors = len(model.cardinalities), model._factors
    sizes = np.where(factors.means() > -np.inf, (factors.tops() - factors.lows()) / 2, np.inf)[count:]
    least = _FORESTS if len(edges) < _LARGE else _FORESTS_WHEN_LARGE
    return cover_with_forests(count, edges, np.tanh(sizes), least, budget)
