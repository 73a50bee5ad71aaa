"""A batch's tables as rows of log-weights on one graph, where a member may lack some of the variables.

An absent variable is fixed to one state, and each factor that holds it becomes zero. A table that the edges
share would then have to be copied for each. So where it costs little, every variable gets one more state
instead, which only the absent take, and in which the shared table is zero.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Flags, Floats, Integers, starts_of
from ...core.budget import Budget
from ...elimination.batched import BatchedPlan
from ...errors import InputError
from ...models import Model
from ...simplify.reduction import allowed_by_evidence

_MOST_GROWTH = 2.0  # One more state may make the largest bucket so many times larger.


class MaskedRows(NamedTuple):
    plan: BatchedPlan
    logs: Floats  #: A row for each member, with its tables end to end.
    is_shared: bool
    shapes: list[tuple[int, ...]]  #: Of the tables in a row.
    is_padded: bool = False  #: Whether they have the extra state.
    present: Flags | None = None  #: Which entries belong to factors that are there.

    def shaped(self, marginals: Floats) -> list[Floats]:
        """Rows of marginals in the shapes of the tables that were given. An absent factor's are zero."""
        if self.present is not None:
            marginals = np.where(self.present, marginals, 0.0)
        starts = starts_of(np.array(list(map(math.prod, self.shapes))))
        spans = zip(self.shapes, starts, starts[1:], strict=False)
        tables = [marginals[:, first:end].reshape(len(marginals), *shape) for shape, first, end in spans]
        return [tables[0][..., :-1], tables[1][:, :-1, :-1]] if self.is_padded else tables


class Masking:
    """For a model's variables and evidence, and factors with these scopes after the unary ones."""

    def __init__(self, model: Model, arities: Integers, scopes: Integers, budget: Budget) -> None:
        self._sizes, self._graph = model.cardinalities, (arities, scopes, budget)
        self._plan = BatchedPlan(self._sizes, *self._graph)
        self._firsts, self._evidence = (
            starts_of(self._sizes),
            np.where(allowed_by_evidence(model), 0.0, -np.inf),
        )

    @cached_property
    def may_stay_shared(self) -> bool:
        return bool((1 + 1 / self._sizes.max(initial=1)) ** (self._plan.width + 1) <= _MOST_GROWTH)

    @cached_property
    def _padded(self) -> BatchedPlan:
        return BatchedPlan(self._sizes + 1, *self._graph)

    def rows(self, tables: list[Floats], is_shared: bool, mask: Flags | None) -> MaskedRows:
        """`tables` are the unary ones, in one array, and then the others. Each has the batch's axis."""
        count = batch_size(tables if mask is None else [*tables, mask])
        tables = [tables[0] + self._evidence.reshape(tables[0].shape[1:]), *tables[1:]]
        if is_padded := mask is not None and is_shared:
            assert mask is not None
            size = tables[0].shape[2]
            unaries, table = (
                np.empty((count, len(self._sizes), size + 1)),
                np.zeros((count, size + 1, size + 1)),
            )
            unaries[..., :size] = np.where(mask[..., None], tables[0], -np.inf)
            unaries[..., size], table[:, :size, :size] = np.where(mask, -np.inf, 0.0), tables[1]
            tables = [unaries, table]
        shapes = [table.shape[1:] for table in tables]
        starts = starts_of(np.array(list(map(math.prod, shapes))))
        logs = np.empty((count, starts[-1]))
        for table, first, end in zip(tables, starts, starts[1:], strict=False):
            logs[:, first:end] = table.reshape(len(table), end - first)
        if mask is None or is_padded:
            return MaskedRows(self._padded if is_padded else self._plan, logs, is_shared, shapes, is_padded)
        shape, absent = self._plan.shape, np.zeros(logs.shape[1])
        absent[: self._firsts[-1]], absent[self._firsts[:-1]] = -np.inf, 0.0
        lacking = np.pad(np.cumsum(~mask[:, shape.scopes], axis=1), ((0, 0), (1, 0)))[:, shape.scope_starts]
        present = np.repeat(np.diff(lacking, axis=1) == 0, np.diff(shape.starts), axis=1)
        return MaskedRows(self._plan, np.where(present, logs, absent), False, shapes, present=present)


def batch_size(arrays: Sequence[Any]) -> int:
    if len(sizes := {len(array) for array in arrays} - {1}) > 1:
        raise InputError(f"the arrays are for batches of different sizes: {min(sizes)} and {max(sizes)}")
    return sizes.pop() if sizes else 1


def checked_mask(mask: Any, count: int) -> Flags:
    """With a first axis for the batch. A tensor may be on any device."""
    try:
        array = np.asarray(mask.detach().cpu() if hasattr(mask, "detach") else mask)
    except (ValueError, TypeError):
        raise InputError("mask must be an array of True and False, with rows of one length") from None
    if array.ndim not in (1, 2) or array.shape[-1] != count:
        raise InputError(
            f"mask has shape {array.shape}; it must have ({count},), or that after a batch's axis"
        )
    if array.dtype.kind not in "biuf" or ((array != 0) & (array != 1)).any():
        raise InputError("mask must hold only True and False, or 1 and 0")
    return np.atleast_2d(array.astype(np.bool_))
