"""A simple model as a graph with one weight W on each edge, which is all that selection rules read.

A factor's strength is twice the range of what is left of its log-table when each variable's own
effect is taken out. For two binary variables that is |W|. A factor on three variables or more becomes
an extra node tied to each of them, so that it closes no cycle by itself.
"""

from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, positions_of
from ..models import Model, Tables

_FORBIDDEN_DEPTH = 8.0  # A zero counts as so many nats below its table's least entry, so x = y has W = 16.
_INTERACTION = np.array([1.0, -1.0, -1.0, 1.0])  # This takes W from a table on two binary variables.


class Interactions(NamedTuple):
    nodes: int  #: The variables, then the extra nodes.
    edges: Integers
    weights: Floats  #: Negative only for a repulsive factor on two binary variables.


def interactions_of(model: Model) -> Interactions:
    count = len(model.cardinalities)
    pairs = model._factors.as_pairs()
    if pairs is not None and pairs.size == 2 and pairs.stack.min(initial=0) > -np.inf:
        signed = (pairs.stack.reshape(-1, 4) @ _INTERACTION)[pairs.kinds] * pairs.weights
        return Interactions(count, pairs.edges[signed != 0], signed[signed != 0])
    (tables, kinds, scales), (starts, variables) = model._factors.joint(), model._scopes()
    starts = starts[len(starts) - 1 - len(kinds) :]  # The joint factors come last.
    edges, weights, arities = [np.zeros((0, 2), np.int64)], [np.zeros(0)], np.diff(starts)
    for arity in np.unique(arities[arities > 1]).tolist():
        factors = np.flatnonzero(arities == arity)
        scopes = variables[positions_of(starts, factors)].reshape(-1, arity)
        used, firsts, places = np.unique(kinds[factors], return_index=True, return_inverse=True)
        strengths = _strengths(tables, used, model.cardinalities[scopes[firsts]])
        strengths = strengths[places] * np.abs(scales[factors])
        scopes, strengths = scopes[strengths != 0], strengths[strengths != 0]
        if arity == 2:
            edges.append(scopes)
            weights.append(strengths)
        else:
            edges.append(np.stack([scopes.ravel(), count + np.repeat(np.arange(len(scopes)), arity)], axis=1))
            weights.append(np.repeat(strengths, arity))
            count += len(scopes)
    return Interactions(count, np.concatenate(edges), np.concatenate(weights))


def _strengths(tables: Tables, factors: Integers, shapes: Integers) -> Floats:
    order = np.lexsort(shapes.T)
    changes = np.flatnonzero(np.diff(shapes[order], axis=0).any(axis=1)) + 1
    strengths = np.empty(len(factors))
    for group in np.split(order, changes):
        values = tables.values[positions_of(tables.starts, factors[group])]
        strengths[group] = _strengths_of_stack(values.reshape(-1, *shapes[group[0]]))
    return strengths


def _strengths_of_stack(stack: Floats) -> Floats:
    axes, allowed = tuple(range(1, stack.ndim)), stack > -np.inf
    floors = stack.min(axes, keepdims=True, where=allowed, initial=np.inf) - _FORBIDDEN_DEPTH
    rest = np.where(allowed, stack, floors)
    for axis in axes:
        rest -= rest.mean(tuple(other for other in axes if other != axis), keepdims=True)
    strengths: Floats = 2 * np.ptp(rest, axes)
    return np.copysign(strengths, rest[:, 0, 0]) if stack.shape[1:] == (2, 2) else strengths
