"""Tree-reweighted belief propagation, for pairwise models.

The messages only choose the bound; `trw_dual` shows why it holds for any. A clamped model keeps its
parent's forests. By Hoelder's inequality the branches' best bounds then add up to no more than the
parent's (Weller and Domke, 2016). If they stop short of that, clamping keeps the parent's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Floats, Integers
from ..core.answer import Answer
from ..core.budget import Budget
from ..core.costs import GRACE
from ..errors import InputError
from ..graph.forests import Forests, cover_with_forests, strip_leaves
from ..models import IsingModel, Model, PairwiseModel
from ..result import Result
from ..simplify.trivial_bounds import unary_bound
from .bethe import Bethe, in_one_pass
from .interface import REFINERS, Branch, Refiner, find, run_refiner
from .schedule import Outcome, Schedule
from .shared.graph import SharedGraph
from .shared.sums import shared_trw
from .spins.batches import spins_of, starting_guess
from .spins.bethe import beliefs_of
from .spins.propagation import SpinGraph, Start
from .tables.bethe import table_beliefs
from .tables.propagation import TableGraph
from .trw_dual import Dual

_FORESTS = 16  # A cover has at least so many forests.
_FORESTS_WHEN_LARGE = 4  # A large graph makes do with fewer.
_LARGE = 100_000  # A graph is large from so many edges on.
_SECONDS_PER_ENTRY = 3e-8  # The bound takes so long for each entry of each forest, after the last sweep.


class Reweighting(NamedTuple):
    """What a run leaves for the next."""

    keys: Integers
    forests: Forests
    messages: object


@dataclass(frozen=True, kw_only=True)
class TreeReweighted(Schedule, Refiner):
    """`trw` with its options set."""

    damping_at_first = 1 / 3  # reweighted messages overshoot on all but weak couplings

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        return budget.map(lambda branch: self._solve(branch, budget), branches)

    def _solve(self, branch: Branch, budget: Budget) -> Answer:
        model = branch.reduction.model
        if isinstance(model, PairwiseModel):
            return shared_trw(SharedGraph(model._pairs), branch.starting_marginals(), self, budget)
        edges = _edges_of(model)
        if len(strip_leaves(len(model.cardinalities), edges)) == len(edges):
            return replace(Bethe().refine([branch], budget)[0], method="trw")
        keys, state = branch.edge_keys(edges), branch.state
        forests = _inherited(state, keys) or _new_forests(model, edges, budget)
        if forests is None:
            answer = in_one_pass(branch, budget)
            return replace(answer, log_z=answer.upper, lower=-np.inf, estimated_by="bounds", method="trw")
        weights = forests.edge_weights(len(edges))
        propagate = self._on_spins if isinstance(model, IsingModel) else self._on_tables
        earlier = state.messages if isinstance(state, Reweighting) else state
        closing = _SECONDS_PER_ENTRY * model._factors.entries * len(forests.slots) / len(edges)
        sweeping = budget.within(max(budget.remaining - 2 * closing, 0.0))
        first, last, outcome, fields = propagate(branch, earlier, weights, sweeping)
        dual = Dual(model, edges, forests, weights)
        upper = min(dual.upper(last), unary_bound(model)[0])
        if not outcome.converged and not (budget.expired and closing > GRACE / 3):
            upper = min(upper, dual.upper(first))
        fields["state"] = Reweighting(keys, forests, fields["state"])
        return Answer(
            log_z=upper, upper=upper, estimated_by="bounds", method="trw", **outcome.fields(), **fields
        )

    def _on_spins(
        self, branch: Branch, earlier: object, weights: Floats, budget: Budget
    ) -> tuple[Floats, Floats, Outcome, dict[str, Any]]:
        model = spins_of(branch)
        graph, guess = SpinGraph(model, weights), starting_guess(branch, earlier)
        run = graph.propagate([Start(model.fields, lambda: guess)], self, budget)[0]
        assert run is not None
        assert run.messages is not None
        given = guess if guess is not None and guess.ndim == 2 else np.zeros_like(run.messages)
        first, last = (np.multiply.outer(odds, [-0.5, 0.5]).reshape(-1) for odds in (given, run.messages))
        return first, last, run.outcome, beliefs_of(branch, run, graph.couplings)

    def _on_tables(
        self, branch: Branch, earlier: object, weights: Floats, budget: Budget
    ) -> tuple[Floats, Floats, Outcome, dict[str, Any]]:
        tables = branch.reduction.model.tables
        graph = TableGraph(tables, np.concatenate([np.ones(len(tables.cardinalities)), weights]))
        messages, unary = graph.starting_messages(branch, earlier), len(graph.unary)
        first = messages[unary:].copy()
        outcome = graph.propagate(messages, self, budget)
        return first, messages[unary:], outcome, table_beliefs(graph, branch, messages)


def _edges_of(model: Model) -> Integers:
    if (largest := int(model._factors.arities.max())) > 2:
        raise InputError(
            f"TRW serves only pairwise models, and this one has a factor on {largest} variables; "
            "mini-bucket gives an upper bound for any model"
        )
    return model._factors.scopes[len(model.cardinalities) :].reshape(-1, 2)


def _inherited(state: object, keys: Integers) -> Forests | None:
    """An earlier run's forests without the edges that have gone, if they hold all of these edges."""
    if not isinstance(state, Reweighting):
        return None
    new_edges = find(keys, state.keys)
    return state.forests.renumbered(new_edges) if (new_edges >= 0).sum() == len(keys) else None


def _new_forests(model: Model, edges: Integers, budget: Budget) -> Forests | None:
    count, factors = len(model.cardinalities), model._factors
    sizes = np.where(factors.means() > -np.inf, (factors.tops() - factors.lows()) / 2, np.inf)[count:]
    least = _FORESTS if len(edges) < _LARGE else _FORESTS_WHEN_LARGE
    return cover_with_forests(count, edges, np.tanh(sizes), least, budget)


def trw(
    model: Model,
    *,
    tolerance: float = 1e-9,
    max_iterations: int = 1000,
    damping: float | None = None,
    start: Result | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    seed: int = 0,
    marginals: bool = True,
    factor_marginals: bool = False,
    progress: bool | None = None,
) -> Result:
    """The tree-reweighted upper bound on log Z, and its marginals, for a pairwise model.

    It is exact on a forest. The arguments are those of `bethe`, except that `damping` starts at 1/3 by
    default. The optimum is unique, so there are no restarts.

    Returns:
        A result whose `log_z` and `upper` are the average log Z of forests whose tables average to the
        model's. By convexity that is at least log Z, converged or not.

    Examples:
        >>> model = cz.IsingModel([0.1] * 9, cz.lattice((3, 3)), [0.5] * 12)
        >>> round(cz.trw(model).upper, 1)
        8.5
    """
    budget = Budget.start(time_limit=time_limit, threads=threads, seed=seed)
    refiner = TreeReweighted(tolerance=tolerance, max_iterations=max_iterations, damping=damping)
    return run_refiner(
        "trw",
        refiner,
        model,
        budget,
        start,
        marginals=marginals,
        factor_marginals=factor_marginals,
        progress=progress,
    )


REFINERS[trw] = TreeReweighted
