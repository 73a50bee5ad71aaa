"""Many sets of weights on one graph: each kind of model's weights as tables, and gradients back again.

The derivative of log Z by an entry of a table is that entry's marginal probability.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Floats, starts_of
from ...core.budget import Budget
from ...elimination.batched import BatchedPlan
from ...errors import InputError
from ...models import IsingModel, Model, PairwiseModel
from ...models.base import FREE
from ...models.checks import as_log_weights
from ...models.tables import MAX_LOG_WEIGHT

_SPINS, _PRODUCTS = np.array([-1.0, 1.0]), np.array([1.0, -1.0, -1.0, 1.0])


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """The first axis of each array runs over the batch. It has one member if no weight has that axis."""

    log_z: Floats  #: -inf where Z = 0, and then the gradients are 0.
    #: The derivatives of each log Z by the weights that were given, under their names. Those by `unaries` and
    #: by `factors` are marginals; those by `fields` and `couplings` are means of spins and of their products.
    gradients: Mapping[str, Any]

    def __repr__(self) -> str:
        return f"Batch(log_z={np.array2string(self.log_z, threshold=6)}, gradients={list(self.gradients)})"


class Batches:
    """The factors are a unary one for each variable, which also holds any evidence, and then the others."""

    def __init__(self, model: Model, budget: Budget) -> None:
        self._model = model
        if isinstance(model, IsingModel | PairwiseModel):
            arities, scopes = np.full(len(model.edges), 2), model.edges.ravel()
        else:
            arities, scopes = model.tables.arities, model.tables.scopes
        self._plan = BatchedPlan(model.cardinalities, arities, scopes, budget)
        firsts, observed = starts_of(model.cardinalities), np.flatnonzero(model.evidence != FREE)
        self._forbidden = np.repeat(model.evidence != FREE, model.cardinalities)
        self._forbidden[firsts[observed] + model.evidence[observed]] = False

    def run(self, given: Mapping[str, Any], gradients: bool, budget: Budget) -> Batch:
        model = self._model
        names: tuple[str, ...]
        if isinstance(model, IsingModel):
            names, run = ("fields", "couplings"), self._spins
        elif isinstance(model, PairwiseModel):
            names, run = ("unaries", "table", "weights"), self._pairs
        else:
            names, run = ("factors",), self._factors
        if unknown := [name for name in given if name not in names]:
            raise InputError(f"this model's weights are called {', '.join(names)}, not {unknown[0]}")
        log_z, slopes = run(given, set(given) if gradients else set(), budget)
        return Batch(log_z, slopes)

    def _spins(self, given: Mapping[str, Any], wanted: set[str], budget: Budget) -> tuple[Floats, Any]:
        fields, couplings = (self._weights(given, name, False) for name in ("fields", "couplings"))
        tables = [fields[..., None] * _SPINS, couplings[..., None] * _PRODUCTS]
        log_z, marginals = self._sum(tables, False, ["fields" in wanted, "couplings" in wanted], budget)
        named = zip(("fields", "couplings"), marginals, (_SPINS, _PRODUCTS), strict=True)
        return log_z, {name: each @ signs for name, each, signs in named if name in wanted}

    def _pairs(self, given: Mapping[str, Any], wanted: set[str], budget: Budget) -> tuple[Floats, Any]:
        unaries, table = (self._weights(given, name, True) for name in ("unaries", "table"))
        weights = self._weights(given, "weights", False)
        _batch_size([unaries, table, weights])
        is_shared, needs = table.ndim == 3, ["unaries" in wanted, bool(wanted - {"unaries"})]
        if "weights" not in wanted and weights.size and (weights == 1).all() and len(weights) == 1:
            log_z, (alone, joint) = self._sum([unaries, table], is_shared, needs, budget)
            slopes = {"unaries": alone, "table": joint}
            return log_z, {name: slopes[name] for name in given if name in wanted}
        stack = table[:, None] if is_shared else table
        finite, scales = np.where(stack > -np.inf, stack, 0.0), weights[..., None, None]
        scaled = np.where(stack > -np.inf, scales * finite, -np.inf)
        log_z, (alone, joint) = self._sum([unaries, scaled], False, needs, budget)
        slopes = {"unaries": alone}
        if "table" in wanted:
            slopes["table"] = (joint * scales).sum(axis=1) if is_shared else joint * scales
        if "weights" in wanted:
            slopes["weights"] = (joint * finite).sum(axis=(2, 3))
        return log_z, {name: slopes[name] for name in given if name in wanted}

    def _factors(self, given: Mapping[str, Any], wanted: set[str], budget: Budget) -> tuple[Floats, Any]:
        own = [table for _, table in self._model.factors][: self._model.tables.factor_count]
        listed = given.get("factors", own)
        if not hasattr(listed, "__len__") or len(listed) != len(own):
            raise InputError(f"factors must be a list of {len(own):,} tables, one for each factor")
        tables = [_checked(f"factor {at}", listed[at], own[at].shape, True) for at in range(len(own))]
        unaries = np.zeros((1, len(self._forbidden)))
        log_z, marginals = self._sum([unaries, *tables], False, [False] + [bool(wanted)] * len(own), budget)
        return log_z, dict.fromkeys(wanted, marginals[1:])

    def _weights(self, given: Mapping[str, Any], name: str, may_forbid: bool) -> Floats:
        own: Floats = getattr(self._model, name)
        return _checked(name, given[name], own.shape, may_forbid) if name in given else own[None]

    def _sum(
        self, arrays: list[Floats], is_shared: bool, wanted: list[bool], budget: Budget
    ) -> tuple[Floats, list[Floats]]:
        """log Z, and marginals in the shapes of `arrays`, which are the unary tables and then the others."""
        count, starts = (
            _batch_size(arrays),
            starts_of(np.array([math.prod(each.shape[1:]) for each in arrays])),
        )
        logs = np.empty((count, starts[-1]))
        for array, first, end in zip(arrays, starts, starts[1:], strict=False):
            logs[:, first:end] = array.reshape(len(array), end - first)
        logs[:, np.flatnonzero(self._forbidden)] = -np.inf
        log_z, marginals = self._plan.run(
            logs, is_shared, wanted[0], any(wanted[1:]), budget, self._model.offset
        )
        spans = zip(arrays, starts, starts[1:], strict=False)
        return log_z, [
            marginals[:, first:end].reshape(len(marginals), *each.shape[1:]) for each, first, end in spans
        ]


def _batch_size(arrays: list[Floats]) -> int:
    if len(sizes := {len(array) for array in arrays} - {1}) > 1:
        raise InputError(f"the weights are for batches of different sizes: {min(sizes)} and {max(sizes)}")
    return sizes.pop() if sizes else 1


def _checked(name: str, values: Any, shape: tuple[int, ...], may_forbid: bool) -> Floats:
    """With a first axis for the batch."""
    array = (
        values
        if isinstance(values, np.ndarray) and values.dtype == np.float64
        else as_log_weights(name, values)
    )
    if array.shape == shape:
        array = array[None]
    elif array.ndim == 0 or array.shape[1:] != shape:
        raise InputError(
            f"{name} has shape {array.shape}; it must have {shape}, or that after a batch's axis"
        )
    least = array.min(initial=0)
    if may_forbid and least == -np.inf:
        least = array.min(initial=0, where=array > -np.inf)
    if not -MAX_LOG_WEIGHT <= least <= array.max(initial=0) <= MAX_LOG_WEIGHT:
        raise InputError(
            f"{name} must be {'-inf or ' * may_forbid}finite and at most {MAX_LOG_WEIGHT:g} in size"
        )
    return array
