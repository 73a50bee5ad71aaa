"""Many sets of weights on one graph: each kind of model's weights as tables, and gradients back again.

The derivative of log Z by an entry of a table is that entry's marginal probability.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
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

_SPINS = np.array([-1.0, 1.0])
_PRODUCTS = np.array([1.0, -1.0, -1.0, 1.0])
_LEAST_BYTES_PER_ENTRY = 16  # One member needs its tables and their marginals.
_BYTES_PER_ENTRY = 64  # With its working copies it takes this much, so a large batch runs in pieces.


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
        model._check_room(budget, _LEAST_BYTES_PER_ENTRY)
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
        arrays = self._tables(given) if "factors" in names else [self._weights(given, name) for name in names]
        count, wanted = _batch_size(arrays), set(given) if gradients else set()
        step = max(1, budget.memory // (_BYTES_PER_ENTRY * (1 + model._factors.entries)))
        log_z, slopes = [], []
        for first in range(0, max(count, 1), step):
            piece = [each if len(each) == 1 else each[first : first + step] for each in arrays]
            values, by_name = run(piece, wanted, budget)
            log_z.append(values)
            slopes.append(by_name)
        joined = {name: _joined([each[name] for each in slopes]) for name in given if gradients}
        return Batch(_joined(log_z), joined)

    def _spins(self, arrays: list[Floats], wanted: set[str], budget: Budget) -> tuple[Floats, Any]:
        fields, couplings = arrays
        tables = [fields[..., None] * _SPINS, couplings[..., None] * _PRODUCTS]
        log_z, marginals = self._sum(tables, False, ["fields" in wanted, "couplings" in wanted], budget)
        named = zip(("fields", "couplings"), marginals, (_SPINS, _PRODUCTS), strict=True)
        return log_z, {name: each @ signs for name, each, signs in named if name in wanted}

    def _pairs(self, arrays: list[Floats], wanted: set[str], budget: Budget) -> tuple[Floats, Any]:
        unaries, table, weights = arrays
        is_shared, needs = table.ndim == 3, ["unaries" in wanted, bool(wanted - {"unaries"})]
        if "weights" not in wanted and weights.size and (weights == 1).all() and len(weights) == 1:
            log_z, (alone, joint) = self._sum([unaries, table], is_shared, needs, budget)
            return log_z, {"unaries": alone, "table": joint}
        stack = table[:, None] if is_shared else table
        finite, scales = np.where(stack > -np.inf, stack, 0.0), weights[..., None, None]
        scaled = np.where(stack > -np.inf, scales * finite, -np.inf)
        log_z, (alone, joint) = self._sum([unaries, scaled], False, needs, budget)
        slopes = {"unaries": alone}
        if "table" in wanted:
            slopes["table"] = (joint * scales).sum(axis=1) if is_shared else joint * scales
        if "weights" in wanted:
            slopes["weights"] = (joint * finite).sum(axis=(2, 3))
        # A view would keep the marginals of every edge in memory.
        return log_z, {name: np.ascontiguousarray(slopes[name]) for name in wanted}

    def _factors(self, arrays: list[Floats], wanted: set[str], budget: Budget) -> tuple[Floats, Any]:
        unaries, needs = np.zeros((1, len(self._forbidden))), [False] + [bool(wanted)] * len(arrays)
        log_z, marginals = self._sum([unaries, *arrays], False, needs, budget)
        return log_z, {"factors": marginals[1:]}

    def _tables(self, given: Mapping[str, Any]) -> list[Floats]:
        own = self._model.tables.split(self._model.tables.values)
        listed = given.get("factors", own)
        if not hasattr(listed, "__len__") or len(listed) != len(own):
            raise InputError(f"factors must be a list of {len(own):,} tables, one for each factor")
        return [_checked(f"factor {at}", listed[at], own[at].shape, True) for at in range(len(own))]

    def _weights(self, given: Mapping[str, Any], name: str) -> Floats:
        own: Floats = getattr(self._model, name)
        may_forbid = name in ("unaries", "table")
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


def _joined(pieces: Sequence[Any]) -> Any:
    """Arrays, or lists of arrays, joined along the batch's axis."""
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], list):
        return list(map(np.concatenate, zip(*pieces, strict=True)))
    return np.concatenate(pieces)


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
