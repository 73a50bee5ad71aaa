"""Models with any number of states and factors of any size."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, Integers, frozen, starts_of
from ..errors import InputError
from .base import BaseModel
from .checks import as_floats, as_integers, as_weights, check_cardinalities, check_entries, check_scopes
from .tables import Tables


class FactorGraph(BaseModel):
    """log-weight = the sum of one entry from each factor.

    A factor is (scope, table of log-weights), and -inf forbids. A table has one axis for each
    variable of its scope, or is flat with the last variable running fastest.
    """

    _tables: Tables

    def __init__(
        self,
        cardinalities: ArrayLike,
        factors: Iterable[tuple[ArrayLike, ArrayLike]],
        *,
        labels: Iterable[Hashable] | None = None,
        state_names: Iterable[Iterable[Hashable]] | None = None,
    ) -> None:
        sizes = as_integers("cardinalities", cardinalities)
        scopes, tables = _parts(factors)
        arities = np.array([len(scope) for scope in scopes], np.int64)
        variables = np.concatenate([np.zeros(0, np.int64), *scopes])
        check_cardinalities(sizes)
        check_scopes(sizes, starts_of(arities), variables)
        for index, (scope, table) in enumerate(zip(scopes, tables, strict=True)):
            shape = tuple(sizes[scope].tolist())
            if table.shape not in (shape, (math.prod(shape),)):
                raise InputError(
                    f"factor {index} has a table of shape {table.shape}; its scope needs {shape}"
                )
        values = np.concatenate([np.zeros(0), *(table.ravel() for table in tables)])
        self._fill(Tables.build(sizes, arities, variables, values))
        check_entries(self._tables.starts, values)
        self._name(labels, state_names)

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

    @property
    def tables(self) -> Tables:
        return self._tables

    @property
    def state_names(self) -> Sequence[Sequence[Hashable]]:
        if self._state_names is not None:
            return self._state_names
        sizes = self.cardinalities.tolist()
        names = {size: range(size) for size in set(sizes)}
        return tuple(map(names.__getitem__, sizes))

    def scaled(self, beta: float) -> Self:
        factor = float(as_weights("beta", beta, 0))
        values = self._tables.values.copy()
        values[values > -np.inf] *= factor
        check_entries(self._tables.starts, values)
        offset = factor * self.offset
        return self._with(_tables=self._tables._replace(values=frozen(values), offset=offset), offset=offset)

    def __repr__(self) -> str:
        return f"FactorGraph({len(self.cardinalities):,} variables, {self._tables.factor_count:,} factors)"


def _parts(factors: Iterable[tuple[ArrayLike, ArrayLike]]) -> tuple[list[Integers], list[Floats]]:
    scopes, tables = [], []
    for index, factor in enumerate(factors):
        try:
            scope, table = factor
        except (TypeError, ValueError):
            raise InputError(f"factor {index} must be a pair (scope, table)") from None
        scopes.append(as_integers(f"the scope of factor {index}", scope).ravel())
        tables.append(as_floats(f"the table of factor {index}", table))
    return scopes, tables
