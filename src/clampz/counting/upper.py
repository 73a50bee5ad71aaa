"""Upper bounds from a determining set, as engines. Variables that only define gates then add nothing."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays import Flags, Integers, starts_of
from ..core.budget import Budget
from ..core.engine import FAVOURITE, GROWTH, USUAL_PRIOR, Engine, Goal, Offer, Step
from ..core.finding import Finding
from ..elimination.bounded.scheme import Kind, Scheme
from ..elimination.bounded.splits import UPPER
from ..elimination.bounded.tightening import tighten_weighted
from ..elimination.orders import OrderSearch
from ..simplify.problem import Problem
from .ceiling import Ceiling
from .clauses import clauses_of, encoding_quote, is_formula
from .determining import DETERMINED, OPEN, shrink

# Each test gets this much effort, pass by pass. The first pass finds gates.
_EFFORTS = (2_000, 30_000, 500_000)
_SECONDS_PER_EFFORT = 5e-9  # Most tests end early.
_SECONDS_PER_LITERAL = 1e-6  # Grouping the set takes this long.
_COPIES = 3  # The two copies of the clauses, with their selectors, take so many times the memory of one.
_WORTH_A_PASS = 0.01  # A pass that removes a smaller share of the set is the last.
_WORTH_MAXIMISING = 0.1  # With a smaller share of determined variables, plain mini-buckets do as well.
_FIRST_BITS = 7.0
_MORE_BITS = 3.0
# The determined variables have these total weights, pass by pass.
_COOLING = np.geomspace(0.5, 0.01, 16).tolist()
_COLD = 1e-3  # Those weights are so many times smaller in the last pass, which needs no gradient.
_PASSES = 3.0 * len(_COOLING)  # All of them cost as much as so many forward passes.
_SECONDS_PER_ENTRY = 2e-7  # A first forward pass takes this long for each entry of the model.
_MEMORY_SHARE = 0.2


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
        for seconds in shrink(clauses, status, order, effort):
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
    """Weighted mini-buckets that take the determined variables first, and maximise over them.

    For any states of the others, at most one choice of theirs has any weight. So its sum is its maximum, and
    equals its norm of any power. Hölder's inequality bounds that norm if a variable's weights add up to the
    inverse of the power (Ping, Liu and Ihler, 2015), so they may add up to almost nothing.
    """

    name, method = "determined buckets", "mini-bucket"
    _bits = _FIRST_BITS
    _seconds = 0.0  # of the last step

    def offers(self, budget: Budget) -> Iterator[Offer]:
        known = self.ledger.note(Determined)
        if known is None or known.variables.mean() < _WORTH_MAXIMISING or self._bits == math.inf:
            return
        if self._seconds and 2**self._bits > budget.max_entries:
            self.limit = "max_width"
            return
        seconds = GROWTH * self._seconds or _PASSES * _SECONDS_PER_ENTRY * self.problem.traits.entries
        yield Offer(
            (Goal.UPPER,), seconds, _MEMORY_SHARE * budget.memory, shortest=seconds / 4, prior=FAVOURITE
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        known, tables = self.ledger.note(Determined), self.problem.model.tables
        assert known is not None
        orders = OrderSearch(tables, budget, last=~known.variables)
        order = orders.greedy_for_approximation
        yield orders.trial_seconds
        scheme = Scheme(Kind.WEIGHTED, orders.sweep if order is None else order, order is not None)
        passes = yield from scheme.build(tables, min(self._bits, math.log2(budget.max_entries)), offer.memory)
        if passes is None:
            self._bits, self.limit = math.inf, "memory"
            return
        self._bits = math.inf if passes.is_exact else self._bits + _MORE_BITS
        self._seconds = _PASSES * passes.cost.seconds()
        totals, waiting, values = np.where(known.variables, _COOLING[0], 1.0), _COOLING[:0:-1], [math.inf]

        def cool(value: float) -> bool:
            values.append(value)
            if goes_on := bool(waiting) and value > -math.inf and not passes.is_exact:
                totals[known.variables] = waiting.pop()
            return goes_on

        for seconds in tighten_weighted(passes, cool, totals):
            if values[-1] < math.inf:
                yield Finding(upper=values[-1])
                values.append(math.inf)
            yield seconds
        passes.guide.weights[known.variables[passes.program.variables]] *= _COLD
        yield Finding(upper=min(*values, (yield from passes.forward(UPPER))))
