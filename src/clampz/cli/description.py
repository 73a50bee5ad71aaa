"""The facts that `clampz info` prints, as strict JSON holds them."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._arrays import Integers, owners_of
from ..clamping.selection import rank
from ..core.budget import Budget
from ..elimination.methods import exact_cost
from ..graph.balance import balancing_signs
from ..models import IsingModel, Model
from ..models.base import FREE
from ..result import plain_name
from ..simplify.gates import with_gates
from ..simplify.reduction import simplify

#: The description names this many variables to clamp, which fit on one line.
_CANDIDATES = 5


def describe(model: Model, budget: Budget) -> dict[str, Any]:
    """Sizes are the input's. The rest is of what is left once evidence and zeros are applied."""
    reduction = simplify(with_gates(model), keep_scores=True)
    facts = _sizes(model) | {"impossible": reduction.impossible}
    if reduction.impossible:
        return facts
    simple, components = reduction.model, _component_sizes(reduction.model)
    scores = rank(simple, "mpower", budget) if components.max(initial=0) > 1 else np.zeros(0)
    # The gates of a formula are not the user's variables.
    scores = np.where(reduction.variables[: len(scores)] < len(model.cardinalities), scores, 0)
    best = np.argsort(-scores, kind="stable")[:_CANDIDATES]
    candidates = reduction.variables[best[scores[best] > 0]].tolist()
    cost = exact_cost(simple, budget)
    is_finite = cost.width is not None
    return facts | {
        "free_variables": len(simple.cardinalities),
        "components": len(components),
        "largest_component": int(components.max(initial=0)),
        **_signs(simple),
        "width": None if cost.width is None else int(cost.width),
        "exact_operations": float(cost.operations) if is_finite else None,
        "exact_bytes": float(cost.memory) if is_finite else None,
        "exact_seconds": float(cost.seconds) if is_finite else None,
        "exact_fits_memory": bool(cost.memory <= budget.memory),
        "worth_clamping": [
            {"index": index, "label": plain_name(model.labels[index])} for index in candidates
        ],
    }


def _sizes(model: Model) -> dict[str, Any]:
    sizes, factors = model.cardinalities, with_gates(model)._factors
    return {
        "variables": len(sizes),
        "states": [int(sizes.min()), int(sizes.max())] if len(sizes) else [0, 0],
        "observed": int(np.count_nonzero(model.evidence != FREE)),
        "edges": len(model.edges) if isinstance(model, IsingModel) else None,
        "factors": factors.factor_count,
        "largest_scope": int(factors.arities.max(initial=0)),
        "entries": factors.entries,
        "zeros": factors.zeros,
    }


def _component_sizes(model: Model) -> Integers:
    count, (starts, scopes) = len(model.cardinalities), model._scopes()
    firsts = scopes[starts[owners_of(starts)]]
    graph = coo_array((np.ones(len(firsts)), (firsts, scopes)), shape=(count, count))
    return np.bincount(connected_components(graph, directed=False)[1])


def _signs(model: Model) -> dict[str, bool | None]:
    if not isinstance(model, IsingModel):
        return {"attractive": None, "balanced": None}
    repulsive = model.couplings < 0
    signs = balancing_signs(len(model.fields), model.edges, repulsive)
    return {"attractive": not repulsive.any(), "balanced": signs is not None}
