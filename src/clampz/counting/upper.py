"""Upper bounds from a determining set, as engines. Variables that only define gates then add nothing."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays import Flags, Integers, positions_of, starts_of
from ..core.budget import Budget
from ..core.costs import SIMPLIFY_ENTRY
from ..core.engine import FAVOURITE, GROWTH, USUAL_PRIOR, Engine, Goal, Offer, Step
from ..core.finding import Finding
from ..elimination.bounded.scheme import Kind, Scheme
from ..elimination.bounded.tightening import tighten_weighted
from ..elimination.orders import OrderSearch
from ..models import FactorGraph, Tables
from ..simplify.problem import Problem
from ..simplify.reduction import simplify
from .ceiling import Ceiling
from .clauses import clauses_of, encoding_quote, is_formula
from .determining import DETERMINED, OPEN, settle_open_bits

# Each test gets this much effort, pass by pass. The first pass finds gates.
_EFFORTS = (2_000, 30_000, 500_000)
_SECONDS_PER_EFFORT = 5e-9  # Most tests end early.
_SECONDS_PER_LITERAL = 1e-6  # Grouping the set takes this long.
_COPIES = 3  # The two copies of the clauses, with their selectors, take so many times the memory of one.
_WORTH_A_PASS = 0.01  # A pass that removes a smaller share of the set is the last.
_WORTH_RELAXING = 0.1  # With a smaller share of determined variables, plain mini-buckets do as well.
_FIRST_BITS = 10.0  # The first tables have so many bits.
_MORE_BITS = 2.5  # A step then costs about as many times more as those of other engines do.
_MOST_PASSES = 40  # The bound on one size of table gets at most so many passes.
_PATIENCE = 5  # A round ends when so many passes...
_WORTH_PASSES = 0.01  # ...have closed less than this share of its gap...
_CATCHING_UP = 0.15  # ...or this share of its distance from the best bound.
_ROUND = 60.0  # A round costs about so many forward passes.
_SECONDS_PER_ENTRY = 4e-6  # A first forward pass takes this long for each entry of the model.
_MEMORY_SHARE = 0.2  # The tables take this share of the memory.


class Determined(NamedTuple):
    ceiling: Ceiling
    variables: Flags  #: Those that the other variables determine.


class DeterminingSet(Engine[Problem]):
    """Each step is a pass over the set, with more work for each bit than the last."""

    name = "determining set"
    _status: Integers | None = None
    _passes = 0

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self._passes < len(_EFFORTS) and (setup := encoding_quote(self.problem)) is not None:
            count = self.problem.traits.count if self._status is None else np.sum(self._status == OPEN)
            seconds = setup.seconds + _SECONDS_PER_EFFORT * _EFFORTS[self._passes] * float(count)
            prior = FAVOURITE if is_formula(self.problem) else USUAL_PRIOR
            yield Offer((Goal.UPPER,), seconds, _COPIES * setup.memory, shortest=setup.seconds, prior=prior)

    def work(self, offer: Offer, budget: Budget) -> Step:
        """The bits that stand for weights are determined by their definition. Rare bits are tested first."""
        clauses = clauses_of(self.problem)
        if self._status is None:
            self._status = np.full(clauses.bit_count, DETERMINED)
            self._status[clauses.state_literals >> 1] = OPEN
        status, effort = self._status, _EFFORTS[self._passes]
        order = np.argsort(-np.bincount(clauses.literals >> 1, minlength=len(status)), kind="stable")
        before, spent, due = np.sum(status != DETERMINED), 0.0, offer.seconds / 2
        for seconds in settle_open_bits(clauses, status, order, effort):
            yield seconds
            if (spent := spent + seconds) > max(due, 4 * _SECONDS_PER_LITERAL * len(clauses.literals)):
                due = 2 * spent
                yield from self._bound(status)
        has_gained = np.sum(status != DETERMINED) < (1 - _WORTH_A_PASS) * before
        self._passes = self._passes + 1 if has_gained and (status == OPEN).any() else len(_EFFORTS)
        yield from self._bound(status)

    def _bound(self, status: Integers) -> Step:
        clauses, firsts = clauses_of(self.problem), starts_of(self.problem.model.cardinalities)[:-1]
        ceiling = Ceiling(clauses, status != DETERMINED)
        variables = np.logical_and.reduceat(status[clauses.state_literals >> 1] == DETERMINED, firsts)
        upper = clauses.offset + ceiling.over(np.arange(clauses.bit_count))
        yield Finding(upper=upper, note=Determined(ceiling, variables))
        yield _SECONDS_PER_LITERAL * len(clauses.literals) / 2


class DeterminedBuckets(Engine[Problem]):
    """Weighted mini-buckets on the tables that hold no determined variable.

    For any states of the other variables, at most one choice of the determined ones has any weight. That is
    at most the product of those tables and the maxima of the rest, so the sum of this product bounds Z.
    """

    name, method = "determined buckets", "mini-bucket"
    _bits = _FIRST_BITS
    _seconds = 0.0  # of the last step

    def offers(self, budget: Budget) -> Iterator[Offer]:
        known = self.ledger.note(Determined)
        if known is None or known.variables.mean() < _WORTH_RELAXING or self._bits == math.inf:
            return
        if self._seconds and 2 ** (self._bits - _MORE_BITS) >= budget.max_entries:
            self.limit = "max_width"
            return
        seconds = GROWTH * self._seconds or _SECONDS_PER_ENTRY * self.problem.traits.entries
        yield Offer(
            (Goal.UPPER,), seconds, _MEMORY_SHARE * budget.memory, shortest=seconds / 4, prior=FAVOURITE
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        known = self.ledger.note(Determined)
        assert known is not None
        relaxed = simplify(_without(self.problem.model.tables, known.variables))
        if not len(relaxed.variables):
            self._bits = math.inf
            yield Finding(
                upper=-math.inf if relaxed.impossible else relaxed.lift_bounds(0, relaxed.model.offset)[1]
            )
            return
        orders = OrderSearch(tables := relaxed.model.tables, budget)
        order = orders.greedy_for_approximation()
        yield orders.trial_seconds + SIMPLIFY_ENTRY[0] * self.problem.traits.entries
        scheme = Scheme(Kind.WEIGHTED, order)
        passes = yield from scheme.build(tables, min(self._bits, math.log2(budget.max_entries)), offer.memory)
        if passes is None:
            self._bits, self.limit = math.inf, "memory"
            return
        self._bits = math.inf if passes.is_exact else self._bits + _MORE_BITS
        self._seconds, uppers, reported = _ROUND * passes.cost.seconds(), [math.inf], math.inf

        def goes_on(value: float) -> bool:
            uppers.append(min(uppers[-1], relaxed.lift_bounds(value, value)[1]))
            gap = min(uppers[-1] - self.ledger.lower, len(relaxed.variables))
            needed = max(_WORTH_PASSES * gap, _CATCHING_UP * (uppers[-1] - self.ledger.upper))
            is_slow = len(uppers) > _PATIENCE and uppers[-1 - _PATIENCE] - uppers[-1] <= needed
            return not (is_slow or passes.is_exact or value == -math.inf or len(uppers) > _MOST_PASSES)

        for seconds in tighten_weighted(passes, goes_on):
            if uppers[-1] < reported:
                yield Finding(upper=(reported := uppers[-1]))
            yield seconds
        yield Finding(upper=uppers[-1])


def _without(tables: Tables, variables: Flags) -> FactorGraph:
    """The model in which the maximum of each table that holds any of these variables stands in for it."""
    is_dropped = np.logical_or.reduceat(variables[tables.scopes], tables.scope_starts[:-1])
    kept = np.flatnonzero(~is_dropped)
    rest = Tables.build(
        np.where(variables, 1, tables.cardinalities),
        tables.arities[kept],
        tables.scopes[positions_of(tables.scope_starts, kept)],
        tables.values[positions_of(tables.starts, kept)],
        math.fsum([tables.offset, *tables.tops()[is_dropped].tolist()]),
    )
    return FactorGraph._trusted(rest)
