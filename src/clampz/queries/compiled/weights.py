"""Each kind of model's weights as tables, and the tables' marginals as gradients by those weights.

The derivative of log Z by an entry of a table is that entry's marginal probability.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ..._arrays import Flags, Floats
from ...core.budget import Budget
from ...errors import InputError
from ...models import IsingModel, Model, PairwiseModel
from ...models.checks import as_log_weights
from ...models.pairs import weighted
from ...models.spins import SPINS
from ...models.tables import MAX_LOG_WEIGHT
from .masks import MaskedRows, Masking

_PRODUCTS = np.outer(SPINS, SPINS).ravel()


class Weights(ABC):
    """The factors are a unary one for each variable, which also holds any evidence, and then the others."""

    names: ClassVar[tuple[str, ...]]  #: As the model names its weights.

    def __init__(self, model: Model, budget: Budget) -> None:
        factors, own = model._factors, len(model.cardinalities)
        self._model, self._layout = model, Masking(model, factors.arities[own:], factors.scopes[own:], budget)

    def arrays(self, given: Mapping[str, Any]) -> list[Floats]:
        """The checked weights, or else the model's own. Each has a first axis for the batch."""
        own = {name: getattr(self._model, name) for name in self.names}
        return [
            _checked(name, given[name], array.shape, name in ("unaries", "table"))
            if name in given
            else array[None]
            for name, array in own.items()
        ]

    @abstractmethod
    def rows(self, arrays: list[Floats], present: Flags | None, wanted: set[str]) -> MaskedRows:
        """The arrays as tables, whose marginals give the gradients by the `wanted` weights."""

    @abstractmethod
    def slopes(self, arrays: list[Floats], marginals: list[Floats], wanted: set[str]) -> dict[str, Any]: ...


class _SpinWeights(Weights):
    names = ("fields", "couplings")

    def rows(self, arrays: list[Floats], present: Flags | None, wanted: set[str]) -> MaskedRows:
        fields, couplings = arrays
        return self._layout.rows(
            [fields[..., None] * SPINS, couplings[..., None] * _PRODUCTS], False, present
        )

    def slopes(self, arrays: list[Floats], marginals: list[Floats], wanted: set[str]) -> dict[str, Any]:
        return {"fields": marginals[0] @ SPINS, "couplings": marginals[1] @ _PRODUCTS}


class _PairWeights(Weights):
    names = ("unaries", "table", "weights")

    def rows(self, arrays: list[Floats], present: Flags | None, wanted: set[str]) -> MaskedRows:
        unaries, table, weights = arrays
        is_shared = table.ndim == 3
        is_plain = "weights" not in wanted and weights.size and len(weights) == 1 and (weights == 1).all()
        if is_plain and (present is None or not is_shared or self._layout.may_stay_shared):
            return self._layout.rows([unaries, table], is_shared, present)
        stack, scales = np.broadcast_arrays(table[:, None] if is_shared else table, weights[..., None, None])
        return self._layout.rows([unaries, weighted(scales, stack)], False, present)

    def slopes(self, arrays: list[Floats], marginals: list[Floats], wanted: set[str]) -> dict[str, Any]:
        (_, table, weights), (alone, joint) = arrays, marginals
        slopes = {"unaries": alone, "table": joint}
        if "table" in wanted and joint.ndim == 4:
            scaled = joint * weights[..., None, None]
            slopes["table"] = scaled.sum(axis=1) if table.ndim == 3 else scaled
        if "weights" in wanted:
            stack = table[:, None] if table.ndim == 3 else table
            slopes["weights"] = (joint * np.where(stack > -np.inf, stack, 0.0)).sum(axis=(2, 3))
        # A view would keep the marginals of every edge in memory.
        return {name: np.ascontiguousarray(slopes[name]) for name in wanted}


class _TableWeights(Weights):
    """The user's factors come in the user's order, after unary ones that are zero."""

    names = ("factors",)

    def __init__(self, model: Model, budget: Budget) -> None:
        self._model, self._layout = model, Masking(model, model.tables.arities, model.tables.scopes, budget)

    def arrays(self, given: Mapping[str, Any]) -> list[Floats]:
        own = self._model.tables.split(self._model.tables.values)
        listed = given.get("factors", own)
        if not hasattr(listed, "__len__") or len(listed) != len(own):
            raise InputError(f"factors must be a list of {len(own):,} tables, one for each factor")
        return [_checked(f"factor {at}", listed[at], own[at].shape, True) for at in range(len(own))]

    def rows(self, arrays: list[Floats], present: Flags | None, wanted: set[str]) -> MaskedRows:
        return self._layout.rows([np.zeros((1, self._model.cardinalities.sum())), *arrays], False, present)

    def slopes(self, arrays: list[Floats], marginals: list[Floats], wanted: set[str]) -> dict[str, Any]:
        return {"factors": marginals[1:]}


def batch_weights(model: Model, budget: Budget) -> Weights:
    if isinstance(model, IsingModel):
        return _SpinWeights(model, budget)
    return (_PairWeights if isinstance(model, PairwiseModel) else _TableWeights)(model, budget)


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
