"""Models with any number of states and factors of any size."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, Integers, frozen, starts_of
from ..errors import InputError, expect
from .base import FREE, BaseModel
from .checks import (
    as_array,
    as_integers,
    as_log_weights,
    as_weights,
    check_cardinalities,
    check_counts,
    check_entries,
    check_scopes,
    check_table_sizes,
    check_variables,
)
from .directions import flaw_of, intervened, last_variables
from .factors import Factors
from .floor import refuse_floor
from .pairs import weighted
from .repeats import Repeats
from .tables import Tables


class FactorGraph(BaseModel):
    """Any discrete model: its log-weight is the sum of one entry from each factor.

    A large pairwise graph that is given one table object many times stores it once.

    Args:
        cardinalities: The number of states of each variable.
        factors: Pairs (scope, table of log-weights), in which -inf forbids. A scope lists variables by
            index. Its table has an axis for each of them, or is flat with the last running fastest.
        labels: A distinct name for each variable; by default its index.
        state_names: A list of names for each variable; by default the indices of its states.
        directed: Whether it is a Bayesian network, which `do` needs. Each variable then has one factor that
            lists its parents and, last, itself.

    Examples:
        >>> model = cz.FactorGraph([2, 3], [([0], [0, 1]), ([0, 1], [[0, 1, 2], [3, 4, float("-inf")]])])
        >>> model.log_weight([[1, 1], [1, 2]]).tolist()
        [5.0, -inf]
    """

    _repeats: Repeats

    def __init__(
        self,
        cardinalities: ArrayLike,
        factors: Iterable[tuple[ArrayLike, ArrayLike]],
        *,
        labels: Iterable[Hashable] | None = None,
        state_names: Iterable[Iterable[Hashable]] | None = None,
        directed: bool = False,
    ) -> None:
        cardinalities = as_array("cardinalities", cardinalities)
        check_counts(cardinalities.size, 0)
        sizes = as_integers("cardinalities", cardinalities)
        scopes, distinct, which = _parts(factors)
        arities = np.array([len(scope) for scope in scopes], np.int64)
        variables = np.concatenate([np.zeros(0, np.int64), *scopes])
        check_cardinalities(sizes)
        check_variables(sizes, starts_of(arities), variables)
        repeats = Repeats(
            arities, variables, [table.ravel() for table in distinct], np.array(which, np.int64)
        )
        is_shared = not directed and repeats.are_worth_keeping(sizes)
        if not is_shared:
            check_table_sizes(sizes, starts_of(arities), variables)
        for index, (scope, place) in enumerate(zip(scopes, which, strict=True)):
            shape, given = tuple(sizes[scope].tolist()), distinct[place].shape
            if given not in (shape, (math.prod(shape),)):
                raise InputError(f"factor {index} has a table of shape {given}; its scope needs {shape}")
        if is_shared:
            self._share(frozen(sizes), repeats)
        else:
            self._fill(repeats.expanded(sizes))
            check_entries(self._tables.starts, self._tables.values)
        self._name(labels, state_names)
        if directed:
            self._store(_children=frozen(last_variables(*self._scopes(), len(sizes))))
            self._check_directions()

    def _directed(self, children: Integers) -> Self:
        """The model as a Bayesian network. Only `do` checks the claim, since sums do not rest on it."""
        return self._with(_children=frozen(children))

    def _check_directions(self) -> None:
        assert self._children is not None
        if flaw := flaw_of(*self._scopes(), self._children, len(self.cardinalities)):
            raise InputError(f"the model's directions are not those of a Bayesian network: {flaw}")

    def do(self, states: Mapping[Any, Any]) -> Self:
        """A Bayesian network with these variables cut from their parents and set, as {label: state name}.

        Unlike an observation, this says nothing about a variable's causes. Any evidence is taken to be
        seen after the intervention.

        Raises:
            InputError: If the model has no directions.

        Examples:
            >>> import numpy as np
            >>> tables = [([0], np.log([0.8, 0.2])), ([0, 1], np.log([[0.9, 0.1], [0.1, 0.9]]))]
            >>> lawn = cz.FactorGraph([2, 2], tables, labels=["rain", "wet"], directed=True)
            >>> round(cz.solve(lawn.observe({"wet": 1})).marginal("rain")[1], 2)
            0.69
            >>> round(cz.solve(lawn.do({"wet": 1})).marginal("rain")[1], 2)
            0.2
        """
        if self._children is None:
            return super().do(states)
        self._check_directions()
        chosen = self._by_index(states)
        for variable, state in chosen.items():
            if self.evidence[variable] not in (FREE, state):
                seen = self.state_names[variable][self.evidence[variable]]
                raise InputError(f"variable {self._called(variable)} is already observed in state {seen!r}")
        return self._with(_tables=intervened(self.tables, self._children, chosen)) if chosen else self

    def _share(self, cardinalities: Integers, repeats: Repeats) -> None:
        lengths = np.zeros(len(repeats.which), np.int64)  # each table is checked at its first factor
        lengths[np.unique(repeats.which, return_index=True)[1]] = list(map(len, repeats.distinct))
        check_entries(starts_of(lengths), np.concatenate(repeats.distinct))
        pairs = repeats.pairs(len(cardinalities), int(cardinalities[0]))
        self._store(_repeats=repeats, _pairs=pairs, cardinalities=cardinalities, offset=0.0)

    def _fill(self, tables: Tables) -> None:
        self._store(_tables=tables, cardinalities=tables.cardinalities, offset=tables.offset)

    @classmethod
    def _trusted(cls, tables: Tables) -> Self:
        """A model over tables that we made ourselves, with no copy and no check."""
        model = object.__new__(cls)
        model._fill(tables)
        model._name(None, None)
        return model

    @classmethod
    def _from_flat(
        cls,
        cardinalities: Integers,
        arities: Integers,
        scopes: Integers,
        values: Floats,
        *,
        labels: Iterable[Hashable] | None = None,
        state_names: Iterable[Iterable[Hashable]] | None = None,
    ) -> Self:
        """A checked model that takes over flat arrays, as a reader has them."""
        check_cardinalities(cardinalities)
        check_scopes(cardinalities, starts_of(arities), scopes)
        model = cls._trusted(Tables.build(cardinalities, arities, scopes, values))
        check_entries(model.tables.starts, values)
        model._name(labels, state_names)
        return model

    @cached_property
    def _tables(self) -> Tables:
        return self._repeats.expanded(self.cardinalities)

    @property
    def _factors(self) -> Factors:
        """Shared tables come in their own order, with one unary factor for each variable."""
        return self._pairs or self._tables

    @property
    def tables(self) -> Tables:
        return self._tables

    def scaled(self, beta: float) -> Self:
        """The model with every log-weight times `beta`. Forbidden states stay forbidden."""
        factor = float(as_weights("beta", beta, 0))
        if factor <= 0:
            refuse_floor(self, "a beta that is not positive")
        floor = factor * self._floor if factor > 0 else -math.inf
        if self._pairs is not None:
            model, distinct = object.__new__(type(self)), self._repeats.distinct
            repeats = self._repeats._replace(distinct=[weighted(factor, table) for table in distinct])
            model._share(self.cardinalities, repeats)
            return model._with(
                labels=self.labels, _state_names=self._state_names, evidence=self.evidence, _floor=floor
            )
        values = self._tables.values.copy()
        values[values > -np.inf] *= factor
        check_entries(self._tables.starts, values)
        offset = factor * self.offset
        return self._with(
            _tables=self._tables._replace(values=frozen(values), offset=offset),
            offset=offset,
            _floor=floor,
            _children=self._children if factor == 1 else None,  # a power of a conditional table is not one
        )

    def __repr__(self) -> str:
        count = self._tables.factor_count if self._pairs is None else len(self._repeats.which)
        return f"FactorGraph({len(self.cardinalities):,} variables, {count:,} factors)"


def _parts(factors: Iterable[tuple[ArrayLike, ArrayLike]]) -> tuple[list[Integers], list[Floats], list[int]]:
    """Each factor's scope, copies of the distinct tables, and which of them each factor has."""
    expect(isinstance(factors, Iterable), "factors", "a list of pairs (scope, table)", factors)
    scopes, which = [], []
    distinct: list[Floats] = []
    seen: dict[int, int] = {}
    for index, factor in enumerate(factors):
        try:
            scope, table = factor
        except (TypeError, ValueError):
            raise InputError(f"factor {index} must be a pair (scope, table)") from None
        scopes.append(as_integers(f"the scope of factor {index}", scope).ravel())
        copy, place = as_log_weights(f"the table of factor {index}", table), seen.get(id(table))
        # The same object may have been refilled since, or its id reused.
        if (
            place is None
            or copy.shape != distinct[place].shape
            or copy.tobytes() != distinct[place].tobytes()
        ):
            place = seen[id(table)] = len(distinct)
            distinct.append(copy)
        which.append(place)
    return scopes, distinct, which
