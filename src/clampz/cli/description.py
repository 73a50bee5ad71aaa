"""The facts that `clampz info` prints, as strict JSON holds them."""

from typing import Any

import numpy as np

from ..clamping.selection import rank
from ..core.budget import Budget
from ..elimination.methods import exact_cost
from ..graph.adjacency import Adjacency
from ..graph.balance import balancing_signs
from ..graph.sweeps import component_labels
from ..models import IsingModel, Model
from ..models.base import FREE
from ..models.potts import potts_view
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
    simple = reduction.model
    components = np.bincount(
        component_labels(Adjacency.of_scopes(len(reduction.variables), *simple._scopes()))
    )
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


def _signs(model: Model) -> dict[str, bool | None]:
    if (model.cardinalities != 2).any() or (potts := potts_view(model)) is None:
        return {"attractive": None, "balanced": None}
    signs = balancing_signs(len(potts.unaries), potts.edges, repulsive := potts.gains < 0)
    return {"attractive": not repulsive.any(), "balanced": signs is not None}
