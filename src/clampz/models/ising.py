"""Binary pairwise models over spins."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, Integers, frozen, sums_by
from ..errors import InputError
from .base import BaseModel
from .checks import as_array, as_edges, as_weights, check_counts
from .spins import Spins
from .tables import Tables


class IsingModel(BaseModel):
    """Spins s in {-1, +1}, with `log-weight = offset + sum_i h_i s_i + sum_(i, j) J_ij s_i s_j`.

    State 0 is spin -1 and state 1 is spin +1. Like every model it is immutable: `clamp`, `observe` and
    `scaled` return a new one.

    Args:
        fields: h, a finite number for each variable.
        edges: Pairs of distinct variables, by index. Each edge counts once, and repeated edges add up.
        couplings: J, a finite number for each edge. J > 0 attracts.
        offset: A constant in every log-weight.
        labels: A distinct name for each variable; by default its index.
        state_names: Two names for each variable; by default -1 and 1.

    Examples:
        >>> model = cz.IsingModel([0.5, 0], [(0, 1)], [1], labels=["a", "b"])
        >>> model.log_weight([[1, 1], [1, 0]]).tolist()
        [1.5, -0.5]
        >>> model.observe({"a": -1}).evidence.tolist()
        [0, -1]
    """

    fields: Floats  #: h, of shape (n,).
    edges: Integers  #: Pairs of variables, of shape (m, 2).
    couplings: Floats  #: J, of shape (m,).

    def __init__(
        self,
        fields: ArrayLike,
        edges: ArrayLike,
        couplings: ArrayLike,
        *,
        offset: float = 0.0,
        labels: Iterable[Hashable] | None = None,
        state_names: Iterable[Iterable[Hashable]] | None = None,
    ) -> None:
        self._fill(*_checked("fields", fields, edges, "couplings", couplings), _constant(offset))
        self._name(labels, state_names)

    def _fill(self, fields: Floats, edges: Integers, couplings: Floats, offset: float) -> None:
        self._store(
            fields=frozen(fields),
            edges=frozen(edges),
            couplings=frozen(couplings),
            offset=float(offset),
            cardinalities=frozen(np.full(len(fields), 2)),
        )

    @classmethod
    def _trusted(cls, fields: Floats, edges: Integers, couplings: Floats, offset: float) -> Self:
        """A model over arrays that we made ourselves, with no copy and no check."""
        model = object.__new__(cls)
        model._fill(fields, edges, couplings, offset)
        model._name(None, None)
        return model

    @classmethod
    def from_products(
        cls,
        a: ArrayLike,
        edges: ArrayLike,
        W: ArrayLike,  # noqa: N803
        *,
        offset: float = 0.0,
        labels: Iterable[Hashable] | None = None,
    ) -> Self:
        """The model with `log-weight = offset + sum a_i x_i + sum W_ij x_i x_j` over x in {0, 1}.

        `a` has a number for each variable and `W` one for each edge. The rest is as for the class.

        Examples:
            >>> cz.IsingModel.from_products([1, 0], [(0, 1)], [2]).log_weight([1, 1])
            3.0
        """
        linear, pairs, weights = _checked("a", a, edges, "W", W)
        fields = linear / 2 + sums_by(pairs.ravel(), np.repeat(weights / 4, 2), len(linear))
        return cls._over_bits(fields, pairs, linear, weights, offset, labels)

    @classmethod
    def from_agreements(
        cls,
        theta: ArrayLike,
        edges: ArrayLike,
        W: ArrayLike,  # noqa: N803
        *,
        offset: float = 0.0,
        labels: Iterable[Hashable] | None = None,
    ) -> Self:
        """The model with `log-weight = offset + sum theta_i x_i + sum (W_ij / 2) [x_i = x_j]`, x in {0, 1}.

        `theta` has a number for each variable and `W` one for each edge. The rest is as for the class.

        Examples:
            >>> cz.IsingModel.from_agreements([1, 0], [(0, 1)], [2]).log_weight([1, 1])
            2.0
        """
        linear, pairs, weights = _checked("theta", theta, edges, "W", W)
        return cls._over_bits(linear / 2, pairs, linear, weights, offset, labels)

    @classmethod
    def _over_bits(
        cls,
        fields: Floats,
        edges: Integers,
        linear: Floats,
        weights: Floats,
        offset: float,
        labels: Iterable[Hashable] | None,
    ) -> Self:
        constant = _constant(offset) + linear.sum() / 2 + weights.sum() / 4
        model = cls(fields, edges, weights / 4, offset=constant, labels=labels)
        return model._with(_state_names=((0, 1),) * len(fields))

    @property
    def _factors(self) -> Spins:
        return Spins(self.fields, self.edges, self.couplings, self.offset)

    @cached_property
    def tables(self) -> Tables:
        """One factor for each variable, then one for each edge."""
        return self._factors.dense()

    def _by_factor(self, entries: Floats) -> Floats:
        """Only the edges are shown, in one array."""
        return entries[2 * len(self.fields) :].reshape(-1, 2, 2, *entries.shape[1:])

    @property
    def state_names(self) -> Sequence[Sequence[Hashable]]:
        """The names of each variable's states; by default -1 and 1."""
        return self._state_names or ((-1, 1),) * len(self.fields)

    def scaled(self, beta: float) -> Self:
        """The model with every log-weight times `beta`."""
        factor = float(as_weights("beta", beta, 0))
        model = type(self)(
            factor * self.fields, self.edges, factor * self.couplings, offset=factor * self.offset
        )
        return model._with(labels=self.labels, _state_names=self._state_names, evidence=self.evidence)

    def __repr__(self) -> str:
        return f"IsingModel({len(self.fields):,} variables, {len(self.edges):,} edges)"


def _constant(offset: float) -> float:
    return float(as_weights("offset", offset, 0))


def _checked(
    unary_name: str, unary: ArrayLike, edges: ArrayLike, pair_name: str, pair: ArrayLike
) -> tuple[Floats, Integers, Floats]:
    unary = as_array(unary_name, unary)
    check_counts(unary.size, 2 * unary.size)
    linear, weights = as_weights(unary_name, unary), as_weights(pair_name, pair)
    pairs = as_edges(edges, len(linear), f"{unary_name} or in offset, whichever it means")
    if len(pairs) != len(weights):
        raise InputError(f"there are {len(pairs)} edges but {len(weights)} values in {pair_name}")
    return linear, pairs, weights
