"""Removing variables in ways that hold for the sum Z, at these weights, and for nothing else.

A variable is *barren* if the product of its tables sums over it to a constant, whatever the other variables
are: a leaf of a Bayesian network, or the unused output of a gate. It goes, with its tables, and others may
then be barren. A variable is *determined* if one table leaves it at most one state for each state of the
table's other variables, as when two are forced equal or opposite. Its other tables then take that state.

Neither step holds for the best assignment, and the first fails at other temperatures and for gradients.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._arrays import Floats, Integers, positions_of, starts_of
from ..core.answer import Answer
from ..core.budget import Budget
from ..models import Tables
from .buckets import Buckets, Scope, broadcastable, summed, without

LOSSLESS = 1e-13  #: Sums whose logs are this close differ only by rounding.
_EXACT = 1e-10  # All the sums together may miss by this, a tenth of what every result allows for rounding.
_SAMPLED_STATES = 4_000_000  # Marginals are estimated from rows that hold so many states in all.
_LEAST_ROWS = 100  # So many rows are drawn even with no time left...
_MOST_ROWS = 20_000  # ...and never more than these.
# Rows times states stay within this, so that many states cost no more memory than few.
_SHARES_AT_ONCE = 1 << 19
_MAX_PRODUCT = 1 << 14  # A product that is larger than any of its tables may have so many entries.


class Conditional(NamedTuple):
    """The distribution of a removed variable, given some that were removed later or never."""

    variable: int
    parents: tuple[int, ...]
    probabilities: Floats  #: An axis for each parent, and then one for the variable.

    def draw(self, rows: Integers, generator: np.random.Generator) -> Floats:
        """Fill the variable's column of `rows`. Returns its mean distribution over them."""
        mean = np.zeros(self.probabilities.shape[-1])
        at_once = max(1, _SHARES_AT_ONCE // len(mean))
        for first in range(0, len(rows), at_once):
            part = rows[first : first + at_once]
            shares = np.atleast_2d(self.probabilities[tuple(part[:, parent] for parent in self.parents)])
            totals = shares.cumsum(axis=1)
            points = (1 - generator.random((len(part), 1))) * totals[:, -1:]
            part[:, self.variable] = np.count_nonzero(totals < points, axis=1)
            mean += shares.mean(axis=0) * (len(part) / len(rows))
        return mean


@dataclass(frozen=True)
class Remainder:
    """What is left of a model: `log Z(tables) + least <= log Z <= log Z(tables) + greatest`.

    For any states of the variables left, summing out the others gives the weight in `tables` times one sum
    for each barren variable, and each of those lies between its least and its greatest.
    """

    cardinalities: Integers  #: Of the original.
    tables: Tables
    variables: Integers  #: The original index of each variable of `tables`.
    removed: tuple[Conditional, ...]  #: In the order of removal.
    least: float
    greatest: float

    @property
    def allowance(self) -> tuple[float, float]:
        """`least` and `greatest`, which count as equal where only rounding parts them."""
        middle = (self.least + self.greatest) / 2
        return (middle, middle) if self.greatest - self.least <= _EXACT else (self.least, self.greatest)

    def lift(self, answer: Answer, with_marginals: bool, budget: Budget) -> Answer:
        """An answer for `tables`, as one for the original. Its marginals are then estimates."""
        method = "+".join(filter(None, ["summing out", answer.method]))
        if answer.impossible:
            return Answer.exactly(-math.inf, method=method)
        least, greatest = self.allowance
        middle, is_lossless = (least + greatest) / 2, least == greatest
        generator, draws = np.random.default_rng([budget.seed, len(self.cardinalities)]), answer.draws
        if draws is not None:
            draws = draws._replace(rows=self._extended(draws.rows, generator)[0])
        marginals = answer.marginals if with_marginals else None
        is_rounded = answer.estimated_by == "exact" and not is_lossless
        return replace(
            answer,
            log_z=answer.log_z + middle,
            lower=answer.lower + least,
            upper=answer.upper + greatest,
            likely_lower=answer.likely_lower + least,
            likely_upper=answer.likely_upper + greatest,
            drift=math.inf if with_marginals else answer.drift,
            estimated_by="propagation" if is_rounded else answer.estimated_by,
            method=method,
            clamped=tuple(self.variables[list(answer.clamped)].tolist()),
            marginals=None if marginals is None else self._marginals(marginals, generator, budget),
            marginal_bounds=None,
            likely_marginal_bounds=None,
            factor_marginals=None,
            assignment=None,
            draws=draws,
        )

    def _extended(self, known: Integers, generator: np.random.Generator) -> tuple[Integers, Floats]:
        """Rows of all the variables, given those that are left, and the marginals of the others."""
        rows, firsts = (
            np.zeros((len(known), len(self.cardinalities)), np.int64, "F"),
            starts_of(self.cardinalities),
        )
        rows[:, self.variables], marginals = known, np.zeros(firsts[-1])
        for each in reversed(self.removed):
            marginals[firsts[each.variable] : firsts[each.variable + 1]] = each.draw(rows, generator)
        return rows, marginals

    def _marginals(self, known: Floats, generator: np.random.Generator, budget: Budget) -> Floats:
        """Sample the removed variables forwards, as if those that are left were independent."""
        affordable = min(_SAMPLED_STATES, budget.memory // 32) // int(self.cardinalities.sum())
        count = _LEAST_ROWS if budget.expired else min(max(affordable, _LEAST_ROWS), _MOST_ROWS)
        rows, firsts = (
            np.zeros((count, len(self.variables)), np.int64, "F"),
            starts_of(self.tables.cardinalities),
        )
        for variable in range(len(self.variables)):
            Conditional(variable, (), known[firsts[variable] : firsts[variable + 1]]).draw(rows, generator)
        marginals = self._extended(rows, generator)[1]
        marginals[positions_of(starts_of(self.cardinalities), self.variables)] = known
        return marginals


def sum_out(tables: Tables, budget: Budget, tolerance: float = LOSSLESS) -> Remainder:
    """Remove barren variables, and determined ones where no table grows, until none is left or time ends.

    The logs of a barren variable's sums may be `tolerance` apart.
    """
    return _Removal(tables, budget, tolerance).reduce()


class _Removal(Buckets):
    """Buckets that note whose tables have changed."""

    def __init__(self, tables: Tables, budget: Budget, tolerance: float) -> None:
        super().__init__(tables.cardinalities)
        self._original, self._tolerance = tables, tolerance
        self._budget, self._max_product = budget, min(_MAX_PRODUCT, budget.max_entries)
        self._allowed: dict[Scope, int] = {}  # how many entries of each table are not zeros
        self._waiting = dict.fromkeys(range(len(self.sizes)))
        self._removed: dict[int, Conditional] = {}
        self._least, self._greatest = [0.0], [0.0]
        self.add_all(tables)

    def reduce(self) -> Remainder:
        while self._waiting and not self._budget.expired:
            for variable in reversed(list(self._waiting)):  # networks are mostly listed parents first
                del self._waiting[variable]
                if not self._budget.expired and not self._drop(variable):
                    self._substitute(variable)
        left = np.array([v for v in range(len(self.sizes)) if v not in self._removed], np.int64)
        tables, removed = self.packed(left, self._original.offset), tuple(self._removed.values())
        sums = math.fsum(self._least), math.fsum(self._greatest)
        return Remainder(self._original.cardinalities, tables, left, removed, *sums)

    def add(self, scope: Scope, table: Floats) -> None:
        """A table whose weights are all 1 says nothing, and is left out."""
        if scope in self.tables:
            table = table + self.take(scope)
        if table.any():
            super().add(scope, table)
            self._allowed[scope] = int((table > -np.inf).sum())
            self._waiting.update(dict.fromkeys(scope))

    def take(self, scope: Scope) -> Floats:
        self._waiting.update(dict.fromkeys(scope))
        return super().take(scope)

    def _remove(self, conditional: Conditional) -> None:
        self._removed[conditional.variable] = conditional
        self._waiting.pop(conditional.variable, None)

    def _drop(self, variable: int) -> bool:
        """Remove the variable if it is barren."""
        scopes, union = list(self.scopes[variable]), {variable}
        for scope in scopes:
            union.update(scope)
            if len(union) > len(scope) and self.entries(union) > self._max_product:
                return False
        parents, axis = without(variable, members := tuple(sorted(union)))
        product = summed(((scope, self.tables[scope]) for scope in scopes), members, self.sizes)
        product = np.moveaxis(product, axis, -1)
        tops = product.max(axis=-1, keepdims=True)
        if tops.min() == -np.inf:
            return False
        weights = np.exp(product - tops)
        totals = weights.sum(axis=-1, keepdims=True)
        sums = tops + np.log(totals)
        if np.ptp(sums) > self._tolerance:
            return False
        self._least.append(sums.min())
        self._greatest.append(sums.max())
        for scope in scopes:
            self.take(scope)
        self._remove(Conditional(variable, parents, weights / totals))
        return True

    def _substitute(self, variable: int) -> None:
        """Remove the variable if it is determined, and its tables lack at most one of its parents in all.

        In the graph that contracts an edge, which never raises the treewidth.
        """
        scopes = list(self.scopes[variable])
        for scope in scopes:
            if self._allowed[scope] * self.sizes[variable] > self.tables[scope].size:
                continue
            parents, axis = without(variable, scope)
            lacking = {v for other in scopes if len(other) > 1 for v in parents if v not in other}
            if len(lacking) > 1 or any(self.sizes[v] > self.sizes[variable] for v in lacking):
                continue
            allowed = np.moveaxis(self.tables[scope] > -np.inf, axis, -1)
            if allowed.sum(axis=-1).max() > 1:
                continue
            states = allowed.argmax(axis=-1)
            for other, table in [(other, self.take(other)) for other in scopes]:
                rest, axis = without(variable, members := tuple(sorted({*other, *parents})))
                chosen = states.reshape([self.sizes[v] if v in parents else 1 for v in members])
                self.add(
                    rest, np.take_along_axis(broadcastable(other, table, members), chosen, axis).squeeze(axis)
                )
            self._remove(
                Conditional(variable, parents, 1.0 * (states[..., None] == range(allowed.shape[-1])))
            )
            return
