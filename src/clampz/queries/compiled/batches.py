"""Many sets of weights on one graph: log Z with its gradients, and the best assignments."""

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
from ...models import Model
from ...planning.portfolios import BEST
from ..best_assignment import find_best
from .masks import batch_size, checked_mask
from .weights import batch_weights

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
    def __init__(self, model: Model, budget: Budget) -> None:
        model._check_room(budget, _LEAST_BYTES_PER_ENTRY, _BYTES_PER_FACTOR)
        self._model, self._weights = model, batch_weights(model, budget)

    def run(self, given: Mapping[str, Any], mask: Any, gradients: bool, budget: Budget) -> Batch:
        wanted = set(given) if gradients else set()
        needs = bool(wanted & {"fields", "unaries"}), bool(wanted - {"fields", "unaries"})
        log_z, slopes = [], []
        for arrays, present in self._pieces(given, mask, budget):
            rows = self._weights.rows(arrays, present, wanted)
            values, marginals = rows.plan.run(rows.logs, rows.is_shared, *needs, budget, self._model.offset)
            log_z.append(values)
            slopes.append(self._weights.slopes(arrays, rows.shaped(marginals), wanted) if wanted else {})
        joined = {name: _joined([each[name] for each in slopes]) for name in given if gradients}
        return Batch(_joined(log_z), joined)

    def decode(self, given: Mapping[str, Any], mask: Any, budget: Budget) -> Decoded:
        assignments, scores = [], []
        for arrays, present in self._pieces(given, mask, budget):
            rows = self._weights.rows(arrays, present, set())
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
        names = self._weights.names
        if unknown := [name for name in given if name not in names]:
            raise InputError(f"this model's weights are called {', '.join(names)}, not {unknown[0]}")
        arrays = self._weights.arrays(given)
        masks = [] if mask is None else [checked_mask(mask, len(self._model.cardinalities))]
        count = batch_size([*arrays, *masks])
        step = max(1, budget.memory // (_BYTES_PER_ENTRY * (1 + self._model._factors.entries)))
        for first in range(0, max(count, 1), step):
            piece: list[Any] = [it if len(it) == 1 else it[first : first + step] for it in (*arrays, *masks)]
            yield piece[: len(arrays)], piece[-1] if masks else None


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
