"""Many sets of weights on one graph: each kind of model's weights as tables, and gradients back again.

The derivative of log Z by an entry of a table is that entry's marginal probability.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Flags, Floats, Integers
from ..._text import Tabular, text_table
from ...core.budget import Budget, catching_interrupts
from ...core.engine import Query
from ...errors import InputError, LimitError
from ...models import IsingModel, Model, PairwiseModel
from ...models.checks import as_log_weights
from ...models.tables import MAX_LOG_WEIGHT
from ...planning.portfolios import BEST
from ..best_assignment import find_best
from .masks import MaskedRows, Masking, batch_size, checked_mask

_SPINS = np.array([-1.0, 1.0])
_PRODUCTS = np.array([1.0, -1.0, -1.0, 1.0])
_SHOWN = 10  # So many members are printed, and so many states of each.
_LEAST_BYTES_PER_ENTRY = 16  # One member needs its tables and their marginals.
_BYTES_PER_FACTOR = 300  # The search for an order takes this much.
_BYTES_PER_ENTRY = 64  # With its working copies it takes this much, so a large batch runs in pieces.


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Tabular):
    """The first axis of each array runs over the batch. It has one member if no weight has that axis."""

    log_z: Floats  #: -inf where Z = 0, and then the gradients are 0.
    #: The derivatives of each log Z by the weights that were given, under their names. Those by `unaries` and
    #: by `factors` are marginals; those by `fields` and `couplings` are means of spins and of their products.
    gradients: Mapping[str, Any]

    def __repr__(self) -> str:
        return f"Batch(log_z={np.array2string(self.log_z, threshold=6)}, gradients={list(self.gradients)})"

    def __str__(self) -> str:
        return _listed(["log Z"], len(self.log_z), ([f"{value:.10g}"] for value in self.log_z))


@dataclass(frozen=True, eq=False, repr=False)
class Decoded(Tabular):
    """The best assignment of each member of a batch."""

    #: (batch, variables): the index of each state. It is -1 where the variable is absent, and throughout a
    #: member that allows no assignment.
    assignments: Integers
    scores: Floats  #: Their log-weights, or -inf.

    def __repr__(self) -> str:
        return f"Decoded(scores={np.array2string(self.scores, threshold=6)})"

    def __str__(self) -> str:
        pairs = zip(self.scores, self.assignments, strict=True)
        rows = (
            [f"{score:.10g}", np.array2string(row, threshold=_SHOWN, edgeitems=_SHOWN // 2)]
            for score, row in pairs
        )
        return _listed(["score", "assignment"], len(self.scores), rows)


def _listed(header: list[str], count: int, rows: Iterable[list[str]]) -> str:
    shown = [[str(member), *row] for member, row in zip(range(_SHOWN), rows, strict=False)]
    return text_table([["member", *header], *shown]) + f"\n... and {count - _SHOWN:,} more" * (count > _SHOWN)


class Batches:
    """The factors are a unary one for each variable, which also holds any evidence, and then the others."""

    def __init__(self, model: Model, budget: Budget) -> None:
        model._check_room(budget, _LEAST_BYTES_PER_ENTRY, _BYTES_PER_FACTOR)
        self._model = model
        self._names: tuple[str, ...]
        if isinstance(model, IsingModel | PairwiseModel):
            arities, scopes = np.full(len(model.edges), 2), model.edges.ravel()
            is_spins = isinstance(model, IsingModel)
            self._names = ("fields", "couplings") if is_spins else ("unaries", "table", "weights")
        else:
            arities, scopes, self._names = model.tables.arities, model.tables.scopes, ("factors",)
        self._layout = Masking(model, arities, scopes, budget)

    def run(self, given: Mapping[str, Any], mask: Any, gradients: bool, budget: Budget) -> Batch:
        wanted = set(given) if gradients else set()
        needs = bool(wanted & {"fields", "unaries"}), bool(wanted - {"fields", "unaries"})
        log_z, slopes = [], []
        for arrays, present in self._pieces(given, mask, budget):
            rows = self._rows(arrays, present, "weights" in wanted)
            values, marginals = rows.plan.run(rows.logs, rows.is_shared, *needs, budget, self._model.offset)
            log_z.append(values)
            slopes.append(self._slopes(arrays, rows.shaped(marginals), wanted) if wanted else {})
        joined = {name: _joined([each[name] for each in slopes]) for name in given if gradients}
        return Batch(_joined(log_z), joined)

    def decode(self, given: Mapping[str, Any], mask: Any, budget: Budget) -> Decoded:
        assignments, scores = [], []
        for arrays, present in self._pieces(given, mask, budget):
            rows = self._rows(arrays, present, False)
            values, states = rows.plan.best(rows.logs, rows.is_shared, budget, self._model.offset)
            for member in np.flatnonzero(np.isnan(values)):
                alone = rows.plan.model_of(rows.logs[member], rows.is_shared, self._model.offset)
                values[member], states[member] = _best_alone(alone, budget)
            is_set = (values > -np.inf)[:, None] & (True if present is None else present)
            assignments.append(np.where(is_set, states, -1))
            scores.append(values)
        return Decoded(_joined(assignments), _joined(scores))

    def _pieces(
        self, given: Mapping[str, Any], mask: Any, budget: Budget
    ) -> Iterator[tuple[list[Floats], Flags | None]]:
        """The checked weights and mask, for as many members at a time as fit the memory."""
        names = self._names
        if unknown := [name for name in given if name not in names]:
            raise InputError(f"this model's weights are called {', '.join(names)}, not {unknown[0]}")
        arrays = self._tables(given) if "factors" in names else [self._weights(given, name) for name in names]
        masks = [] if mask is None else [checked_mask(mask, len(self._model.cardinalities))]
        count = batch_size([*arrays, *masks])
        step = max(1, budget.memory // (_BYTES_PER_ENTRY * (1 + self._model._factors.entries)))
        for first in range(0, max(count, 1), step):
            piece: list[Any] = [it if len(it) == 1 else it[first : first + step] for it in (*arrays, *masks)]
            yield piece[: len(arrays)], piece[-1] if masks else None

    def _rows(self, arrays: list[Floats], present: Flags | None, by_weights: bool) -> MaskedRows:
        """The weights as tables. `by_weights` says that each edge's marginal will be needed."""
        layout = self._layout
        if "factors" in self._names:
            return layout.rows([np.zeros((1, self._model.cardinalities.sum())), *arrays], False, present)
        if "fields" in self._names:
            return layout.rows(
                [arrays[0][..., None] * _SPINS, arrays[1][..., None] * _PRODUCTS], False, present
            )
        unaries, table, weights = arrays
        is_shared = table.ndim == 3
        is_plain = not by_weights and weights.size and len(weights) == 1 and (weights == 1).all()
        if is_plain and (present is None or not is_shared or layout.may_stay_shared):
            return layout.rows([unaries, table], is_shared, present)
        stack = table[:, None] if is_shared else table
        scaled = np.where(stack > -np.inf, weights[..., None, None] * _finite(stack), -np.inf)
        return layout.rows([unaries, scaled], False, present)

    def _slopes(self, arrays: list[Floats], marginals: list[Floats], wanted: set[str]) -> dict[str, Any]:
        """The gradients by the weights, from the marginals of the tables that `_rows` made of them."""
        if "factors" in self._names:
            return {"factors": marginals[1:]}
        alone, joint = marginals
        if "fields" in self._names:
            return {"fields": alone @ _SPINS, "couplings": joint @ _PRODUCTS}
        _, table, weights = arrays
        slopes = {"unaries": alone, "table": joint}
        if "table" in wanted and joint.ndim == 4:
            scaled = joint * weights[..., None, None]
            slopes["table"] = scaled.sum(axis=1) if table.ndim == 3 else scaled
        if "weights" in wanted:
            slopes["weights"] = (joint * _finite(table[:, None] if table.ndim == 3 else table)).sum(
                axis=(2, 3)
            )
        # A view would keep the marginals of every edge in memory.
        return {name: np.ascontiguousarray(slopes[name]) for name in wanted}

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


def _finite(table: Floats) -> Floats:
    return np.where(table > -np.inf, table, 0.0)


def _best_alone(model: Model, budget: Budget) -> tuple[float, Integers | int]:
    """For a member that is too wide for lanes, or whose large weights may cancel."""
    with catching_interrupts():
        best = find_best(model, Query(portfolio=BEST, task="max"), budget)
        if budget.interrupted:
            raise KeyboardInterrupt
    if not best.exact:
        raise LimitError(
            "large weights cancel or conflict, so that rounding hides the best assignment; "
            "most_probable gives bounds"
        )
    return best.score, -1 if best.assignment is None else best.assignment


def _joined(pieces: Sequence[Any]) -> Any:
    """Arrays, or lists of arrays, joined along the batch's axis."""
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], list):
        return list(map(np.concatenate, zip(*pieces, strict=True)))
    return np.concatenate(pieces)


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
