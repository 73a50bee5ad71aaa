"""Formulas in conjunctive normal form, with a weight on each literal.

The literal `2 * variable + state` says that the variable has that state, so `literal ^ 1` is its negation.
A clause of k literals would be a table of 2^k entries, so methods see a long one as a chain of *gates*: new
variables, each of which is true exactly when one of a few literals is. The other variables determine the
gates, so Z and their marginals do not change.
"""

import decimal
import itertools
from decimal import Decimal
from functools import cached_property
from typing import Self

import numpy as np

from .._arrays import Floats, Integers, frozen, owners_of, positions_of, starts_of
from ..errors import InputError
from .base import FREE
from .checks import as_weights, check_entries
from .clauses import Clauses
from .factor_graph import FactorGraph
from .pairs import weighted
from .tables import Tables

_LONGEST_TABLE = 6  # A clause of more literals takes less room as gates.
#: Weights are worked out to more digits than a float has, and with exponents of any size.
DECIMALS = decimal.Context(prec=20, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
LARGEST_DECIMAL_LOG = 1e17  #: `DECIMALS` holds any weight whose log is within this size.


class Formula(FactorGraph):
    """Z is the weighted number of solutions. The factors are the variables' weights, then the clauses."""

    _is_formula = True
    _log_weights: Floats  #: One for each literal.
    _starts: Integers
    _literals: Integers  #: No clause has a variable twice.
    _multiplier: Decimal  #: A positive factor of every solution's weight, kept exactly. Its log is `offset`.

    @classmethod
    def _of(
        cls, log_weights: Floats, sizes: Integers, literals: Integers, multiplier: Decimal = Decimal(1)
    ) -> Self:
        """Repeated literals and clauses that always hold are dropped."""
        count, span = len(log_weights) // 2, max(len(log_weights), 2)
        owners, literals = np.divmod(np.unique(owners_of(starts_of(sizes)) * span + literals), span)
        is_needed = np.ones(len(sizes), np.bool_)
        is_needed[owners[1:][(np.diff(owners) == 0) & (np.diff(literals // 2) == 0)]] = False
        check_entries(2 * np.arange(count + 1), log_weights)
        model = object.__new__(cls)
        model._store(
            cardinalities=frozen(np.full(count, 2)),
            offset=float(DECIMALS.ln(DECIMALS.plus(multiplier))),
            _multiplier=multiplier,
            _log_weights=frozen(log_weights),
            _starts=frozen(starts_of(np.bincount(owners, minlength=len(sizes))[is_needed])),
            _literals=frozen(literals[is_needed[owners]]),
        )
        model._name(range(1, count + 1), None)
        return model

    @property
    def _factors(self) -> Clauses:
        return Clauses(self._log_weights, self._starts, self._literals, self.offset)

    @cached_property
    def _tables(self) -> Tables:
        return self._factors.dense()

    @property
    def _is_unweighted(self) -> bool:
        whole = self._multiplier.to_integral_value()
        has_every_digit = whole.same_quantum(1)  # as 1.5e+30 has not
        return not self._log_weights.any() and whole == self._multiplier and has_every_digit

    def _with_gates(self, track_factors: bool = False) -> FactorGraph:
        if track_factors:  # The marginal of a clause needs its whole table.
            return self._with(_tables=self.tables)
        sizes, (inputs, added) = np.diff(self._starts), self._chains()
        if not (gates := len(inputs)):
            return self
        short = np.flatnonzero(sizes <= _LONGEST_TABLE)
        for gate, literals in enumerate(inputs, len(self.cardinalities)):
            added += [[2 * gate, *literals], *([2 * gate + 1, literal ^ 1] for literal in literals)]
        gated = Formula._of(
            np.pad(self._log_weights, (0, 2 * gates)),
            np.concatenate([sizes[short], list(map(len, added))]),
            np.concatenate([self._literals[positions_of(self._starts, short)], [*itertools.chain(*added)]]),
            self._multiplier,
        )
        return gated._with(evidence=frozen(np.concatenate([self.evidence, np.full(gates, FREE)])))

    def _chains(self) -> tuple[list[list[int]], list[list[int]]]:
        """The literals that each gate joins, and what is left of each long clause."""
        inputs: list[list[int]] = []
        rests = []
        for clause in np.flatnonzero(np.diff(self._starts) > _LONGEST_TABLE).tolist():
            rest = self._literals[self._starts[clause] : self._starts[clause + 1]].tolist()
            while len(rest) > _LONGEST_TABLE:
                gate = len(self.cardinalities) + len(inputs)
                inputs.append(rest[1 - _LONGEST_TABLE :])
                rest[1 - _LONGEST_TABLE :] = [2 * gate + 1]
            rests.append(rest)
        return inputs, rests

    def _with_gate_states(self, rows: Integers) -> Integers:
        inputs = self._chains()[0]
        rows = np.pad(rows, ((0, 0), (0, len(inputs)))) if inputs else rows
        for gate, literals in enumerate(inputs, len(self.cardinalities)):
            variables, states = np.divmod(literals, 2)
            seen = rows[:, variables]
            otherwise = np.where((seen == FREE).any(axis=1), FREE, 0)
            rows[:, gate] = np.where((seen == states).any(axis=1), 1, otherwise)
        return rows

    def scaled(self, beta: float) -> Self:
        factor, multiplier = float(as_weights("beta", beta, 0)), self._multiplier
        if factor != 1:
            if abs(factor * self.offset) > LARGEST_DECIMAL_LOG:
                raise InputError(f"beta = {factor:g} takes the formula's multiplier out of range")
            multiplier = DECIMALS.exp(Decimal(factor * self.offset))
        model = self._of(
            weighted(factor, self._log_weights), np.diff(self._starts), self._literals, multiplier
        )
        return model._with(labels=self.labels, _state_names=self._state_names, evidence=self.evidence)

    def __repr__(self) -> str:
        return f"FactorGraph({len(self.cardinalities):,} variables, {len(self._starts) - 1:,} clauses)"
