"""Pairwise models with many states, whose edges share a table."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, Integers, frozen
from ..errors import InputError
from .base import BaseModel
from .checks import as_array, as_edges, as_floats, as_log_weights, as_weights, check_counts, check_log_weights
from .pairs import Pairs, weighted
from .tables import MAX_LOG_WEIGHT, Tables

MAX_SHARED_STATES = 10_000  #: With so many states for each variable, one table takes 800 MB.


class PairwiseModel(BaseModel):
    """Variables with k states each, whose edges can share one table.

    `log-weight = sum_i unaries[i, x_i] + sum_e weights[e] table[x_i, x_j]` over the edges e = (i, j).

    Memory grows as variables times states. A message costs a pass over the states for each diagonal of the
    table that rises above its least entry, which is one pass for `potts`.

    Args:
        unaries: Of shape (n, k). These and the table are log-weights, so a cost goes in with a minus sign.
        edges: Pairs of distinct variables, by index. Repeated edges add up.
        table: Of shape (k, k), or (m, k, k) for one on each edge. -inf forbids, whatever the weight.
        weights: One for each edge, or one for all; by default 1.
        labels: A distinct name for each variable; by default its index.
        state_names: A list of k names for each variable; by default the indices of its states.

    Examples:
        >>> table = [[0, -1, -4], [-1, 0, -1], [-4, -1, 0]]
        >>> model = cz.PairwiseModel([[0, 1, 0], [0, 0, 0]], [(0, 1)], table)
        >>> model.log_weight([1, 2])
        0.0
    """

    _pairs: Pairs

    def __init__(
        self,
        unaries: ArrayLike,
        edges: ArrayLike,
        table: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        labels: Iterable[Hashable] | None = None,
        state_names: Iterable[Iterable[Hashable]] | None = None,
    ) -> None:
        alone, stack = as_array("unaries", unaries), as_array("table", table)
        size, ends = _state_count(alone), as_edges(edges, len(alone), "unaries")
        if stack.shape not in ((size, size), (len(ends), size, size)):
            raise InputError(
                f"table has shape {stack.shape}; for {size} states and {len(ends)} edges it must have "
                f"{(size, size)} or {(len(ends), size, size)}"
            )
        alone, stack = as_log_weights("unaries", alone), as_log_weights("table", stack)
        check_log_weights("unaries", alone)
        check_log_weights("table", stack)
        kinds = np.arange(len(ends)) if stack.ndim == 3 else np.zeros(len(ends), np.int64)
        stack = stack.reshape(-1, size, size)
        self._fill(within_limits(Pairs(alone, ends, stack, kinds, _edge_weights(weights, len(ends)), 0.0)))
        self._name(labels, state_names)

    def _fill(self, pairs: Pairs) -> None:
        for array in pairs[:-1]:
            frozen(array)
        sizes = frozen(np.full(len(pairs.unaries), pairs.size))
        self._store(_pairs=pairs, cardinalities=sizes, offset=float(pairs.offset))

    @classmethod
    def _trusted(cls, pairs: Pairs) -> Self:
        """A model over arrays that we made ourselves, with no copy and no check."""
        model = object.__new__(cls)
        model._fill(pairs)
        model._name(None, None)
        return model

    @classmethod
    def potts(
        cls,
        unaries: ArrayLike,
        edges: ArrayLike,
        weights: ArrayLike,
        *,
        labels: Iterable[Hashable] | None = None,
        state_names: Iterable[Iterable[Hashable]] | None = None,
    ) -> Self:
        """Each edge adds its weight where its ends agree. The arguments are those of the class.

        Examples:
            >>> cz.PairwiseModel.potts([[0, 0, 0]] * 4, cz.lattice((2, 2)), 0.5).log_weight([2, 2, 2, 2])
            2.0
        """
        alone = as_array("unaries", unaries)
        return cls(alone, edges, np.eye(_state_count(alone)), weights, labels=labels, state_names=state_names)

    @classmethod
    def truncated(
        cls,
        unaries: ArrayLike,
        edges: ArrayLike,
        weights: ArrayLike,
        cap: float = 4,
        power: float = 1,
        *,
        labels: Iterable[Hashable] | None = None,
        state_names: Iterable[Iterable[Hashable]] | None = None,
    ) -> Self:
        """An edge whose ends are in states a and b adds `-weight * min(|a - b|**power, cap)`.

        The other arguments are those of the class.

        Args:
            cap: The most that an edge costs for each unit of its weight.
            power: 1 is truncated linear and 2 truncated quadratic.

        Examples:
            >>> cz.PairwiseModel.truncated([[0] * 8] * 2, [(0, 1)], 0.5, cap=4).log_weight([0, 7])
            -2.0
        """
        alone, limit, exponent = (
            as_array("unaries", unaries),
            as_floats("cap", cap),
            as_floats("power", power),
        )
        if limit.ndim or not limit >= 0:
            raise InputError(f"cap must be a number of at least 0, not {cap!r}")
        if exponent.ndim or not 0 < exponent < np.inf:
            raise InputError(f"power must be a positive number, not {power!r}")
        states = np.arange(_state_count(alone))
        with np.errstate(over="ignore"):
            table = 0.0 - np.minimum(np.abs(states[:, None] - states) ** exponent, limit)
        return cls(alone, edges, table, weights, labels=labels, state_names=state_names)

    @property
    def unaries(self) -> Floats:
        """Of shape (n, k)."""
        return self._pairs.unaries

    @property
    def edges(self) -> Integers:
        """Pairs of variables, of shape (m, 2)."""
        return self._pairs.edges

    @property
    def table(self) -> Floats:
        """Of shape (k, k), or (m, k, k) if the edges do not all share one."""
        stack, kinds = self._pairs.stack, self._pairs.kinds
        if len(stack) == 1:
            return stack.reshape(stack.shape[1:])
        return stack if np.array_equal(kinds, np.arange(len(stack))) else frozen(stack[kinds])

    @property
    def weights(self) -> Floats:
        """Of shape (m,)."""
        return self._pairs.weights

    @property
    def _factors(self) -> Pairs:
        return self._pairs

    @cached_property
    def tables(self) -> Tables:
        """One factor for each variable, then one for each edge. They are built when first asked for."""
        return self._pairs.dense()

    def scaled(self, beta: float) -> Self:
        """The model with every log-weight times `beta`. Forbidden states stay forbidden."""
        factor, pairs = float(as_weights("beta", beta, 0)), self._pairs
        unaries = weighted(factor, pairs.unaries)
        check_log_weights("unaries", unaries)
        pairs = pairs._replace(unaries=unaries, weights=factor * pairs.weights, offset=factor * pairs.offset)
        model = self._trusted(within_limits(pairs))
        return model._with(labels=self.labels, _state_names=self._state_names, evidence=self.evidence)

    def __repr__(self) -> str:
        count, size = self.unaries.shape
        return f"PairwiseModel({count:,} variables, {size:,} states, {len(self.edges):,} edges)"


def _state_count(unaries: Floats) -> int:
    """The states of each variable, once the shape is known to be within the limits."""
    if unaries.ndim != 2 or not unaries.shape[1]:
        hint = "; for an image, pass unaries.reshape(-1, unaries.shape[-1])" if unaries.ndim > 2 else ""
        raise InputError(f"unaries must have shape (variables, states), not {unaries.shape}{hint}")
    if unaries.shape[1] > MAX_SHARED_STATES:
        raise InputError(f"unaries has {unaries.shape[1]:,} states; the limit is {MAX_SHARED_STATES:,}")
    check_counts(len(unaries), unaries.size)
    return int(unaries.shape[1])


def _edge_weights(weights: ArrayLike | None, count: int) -> Floats:
    given = as_log_weights("weights", 1.0 if weights is None else weights)
    if given.ndim == 0:
        return np.full(count, as_weights("weights", given, 0))
    if len(checked := as_weights("weights", given)) != count:
        raise InputError(f"there are {count} edges but {len(checked)} values in weights")
    return checked


def within_limits(pairs: Pairs) -> Pairs:
    sizes = np.abs(pairs.extremes()).max(axis=0)
    if (wrong := np.flatnonzero(sizes > MAX_LOG_WEIGHT)).size:
        raise InputError(
            f"the weight of edge {wrong[0]} times its table reaches {sizes[wrong[0]]:g}; "
            f"it must be at most {MAX_LOG_WEIGHT:g} in size"
        )
    return pairs
