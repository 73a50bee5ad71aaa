"""The likelihood over many states: log Z - mean log Z(row), whose gradient is a difference of marginals.

A row with blanks is the model with its known states as evidence, so all such rows share one plan.
"""

import numpy as np

from ..._arrays import Flags, Floats, Integers
from ...core.budget import Budget
from ...elimination.batched import BatchedPlan
from ...models import FactorGraph, Tables
from ...queries.rows import MISSING
from ..objectives import Inference, marginals_of
from ..spin_rows import chunks
from .coordinates import TableCoordinates


class TableLikelihood:
    """An `Objective`. It is exact unless a `solver` is given."""

    def __init__(
        self, coordinates: TableCoordinates, rows: Integers, solver: Inference | None, budget: Budget
    ) -> None:
        self._coordinates, self._solver, self._budget = coordinates, solver, budget
        (first, second), exists = coordinates.edges.T, coordinates.exists
        self._is_entry: Flags = np.append(exists, exists[first, :, None] & exists[second, None, :])
        is_complete = (rows != MISSING).all(axis=1)
        self._partial, counts = np.unique(rows[~is_complete], axis=0, return_counts=True)
        self._shares, self._complete = counts / len(rows), self._counts(rows[is_complete]) / len(rows)
        self._plan = None
        if solver is None:
            self._plan = BatchedPlan(
                coordinates.sizes, np.full(len(first), 2), coordinates.edges.ravel(), budget
            )
        self.method = ""  #: Its name, once it has run.

    def _counts(self, rows: Integers) -> Floats:
        size, columns = self._coordinates.size, np.ascontiguousarray(rows.T)
        alone = [np.bincount(column, minlength=size) for column in columns]
        pairs = [
            np.bincount(size * columns[i] + columns[j], minlength=size**2) for i, j in self._coordinates.edges
        ]
        counts: Floats = np.concatenate(alone + pairs).astype(np.float64)
        return counts

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        logs, (owners, states) = theta[self._is_entry], np.nonzero(self._coordinates.exists)
        log_z, marginals = self._sums(logs[None])
        value, expected = log_z[0] - self._complete @ theta, marginals[0].copy()
        for part in chunks(len(self._partial), len(logs)):
            known = self._partial[part][:, owners]
            given = np.tile(logs, (len(known), 1))
            given[:, : len(states)][(known != MISSING) & (known != states)] = -np.inf
            log_z, marginals = self._sums(given)
            value -= self._shares[part] @ log_z
            expected -= self._shares[part] @ marginals
        slopes = -self._complete
        slopes[self._is_entry] += expected
        return float(value), slopes

    def _sums(self, logs: Floats) -> tuple[Floats, Floats]:
        if self._plan is not None:
            self.method = "exact"
            return self._plan.run(logs, False, True, True, self._budget)
        assert self._solver is not None
        coordinates = self._coordinates
        arities = np.repeat([1, 2], [coordinates.count, len(coordinates.edges)])
        scopes = np.append(np.arange(coordinates.count), coordinates.edges)
        models = (
            FactorGraph._trusted(Tables.build(coordinates.sizes, arities, scopes, row.copy())) for row in logs
        )
        results = [self._solver(model, None) for model in models]
        self.method = results[0].method or "unnamed"
        marginals = [np.concatenate(list(map(np.ravel, marginals_of(result)[1]))) for result in results]
        return np.array([result.log_z for result in results]), np.array(marginals)
