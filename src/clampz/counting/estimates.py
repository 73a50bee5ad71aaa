"""Random walks down the counting search, as an engine: an estimate, a likely bound and weighted samples."""

import math
from collections.abc import Iterator

import numpy as np

from .._arrays import Floats, Integers
from ..core.answer import Draws
from ..core.budget import Budget
from ..core.confidence import unbiased_lower
from ..core.engine import LONG_SHOT, Engine, Goal, Offer, Query, Step
from ..core.estimates import pooled_error
from ..core.finding import Estimate, Finding
from ..core.ledger import Ledger
from ..elimination.shared_orders import Orders
from ..simplify.problem import Problem
from .circuit import visit_chances
from .clauses import clauses_of, encoding_quote, is_formula
from .engines import SECONDS_PER_WORK, ending, priorities_of, rows_of
from .walks import Walks

_WORK_PER_SLICE = 1_000_000  # So much of the walks' work comes between looks at the clock.
_SECONDS_PER_WALK = 2e-4  # The bookkeeping takes this long.
_SHORTEST = 0.04  # A step has at least so many seconds, so that it has several walks.
_STEP_SHARE = 0.2  # A step takes this share of the time so far, since it ends with a pass over all the walks.
_LONGEST = 60.0  # With no time limit, the walks end after so many seconds.
_PROMISE = 0.5  # A standard error falls as the square root of the time.
_PRECISE = 0.01  # Bounds that are this close leave the walks nothing to add.
_BATCHES = 16  # The walks are pooled into at most so many batches.
_STEADY_WALKS = 50  # If the walks are worth fewer even ones, a few of them carry the mean.
_ENOUGH_DRAWS = 0.8  # Approximate samples are not improved once they are worth this share of their number.
_ROW_BYTES = 24  # Each variable of each sample takes this much.


class Walking(Engine[Problem]):
    """The solutions in a walk's circuit are distinct, so their weight is a sure lower bound.

    Each walk has the mean Z given the earlier ones, which is all that the likely bound needs. It counts a
    walk that is dropped as 0, so that leaving out the slow ones cannot raise it.
    """

    name = "walks"
    _walks: Walks | None = None
    _generator: np.random.Generator | None = None
    _rows: Integers | None = None  # each is from a walk that is chosen by its estimate
    _seconds = 0.0
    _lower = -math.inf
    _total = _squares = -math.inf  # the logs of the sums of the estimates, and of their squares

    def __init__(self, problem: Problem, query: Query, ledger: Ledger) -> None:
        super().__init__(problem, query, ledger)
        self._share = None if encoding_quote(problem) is None else ledger.allowance.take(0)
        self._estimates: list[float] = []
        self._dropped: list[int] = []  # how many walks had ended when one was dropped
        self._shares: Floats | None = None  # the literals' probabilities

    def offers(self, budget: Budget) -> Iterator[Offer]:
        query, drawn, setup = self.query, self.ledger.draws, encoding_quote(self.problem)
        if setup is None or self.limit or self._seconds >= _LONGEST or Orders not in self.ledger.notes:
            return
        if query.factor_marginals or (drawn and drawn.effective_size >= _ENOUGH_DRAWS * query.count):
            return
        if query.task == "sum" and self.ledger.gap < _PRECISE and self.ledger.has_marginals:
            return
        goals = (Goal.ERROR, Goal.ESTIMATE, Goal.LOWER, Goal.LIKELY_LOWER)
        seconds = setup.seconds * (self._walks is None) + _SHORTEST
        yield Offer(
            (Goal.DRAWS,) if query.task == "draw" else goals,
            seconds + _STEP_SHARE * self._seconds,
            max(self.bytes_held, 2 * setup.memory) + _ROW_BYTES * query.count * self.problem.traits.count,
            promise=_PROMISE * is_formula(self.problem),
            shortest=seconds,
            prior=LONG_SHOT,
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        orders, setup = self.ledger.note(Orders), encoding_quote(self.problem)
        assert orders is not None
        assert setup is not None
        assert self._share is not None
        generator = self._generator or np.random.default_rng([self._share.seed, budget.seed])
        self._generator, end = generator, self._seconds + offer.seconds
        if self._walks is None:
            clauses = clauses_of(self.problem)
            self._walks = Walks(clauses, priorities_of(clauses, self.problem.model.tables, orders), generator)
            self._seconds += setup.seconds
            yield setup.seconds
        walks, count = self._walks, len(self._estimates)
        if self._lower == -math.inf and self.ledger.assignment is not None:
            walks.suggest(self.problem.model.cardinalities, self.ledger.assignment)
        while self._seconds < end and not self.limit:
            before = walks.work
            self.limit = "" if walks.advance(_WORK_PER_SLICE, budget.memory) else "memory"
            self.bytes_held = walks.bytes
            if walks.log_z is not None and walks.is_exact:
                self._seconds = _LONGEST
                yield ending(self, walks, budget)
                return
            seconds = (walks.work - before) * SECONDS_PER_WORK + _SECONDS_PER_WALK
            if walks.log_z is not None:
                yield from self._enter(walks, generator, budget)
            self._seconds += seconds
            yield seconds
        if len(self._estimates) > max(count, 1) and self._total > -math.inf:
            yield self._summary(self._share.risk)

    def _enter(self, walks: Walks, generator: np.random.Generator, budget: Budget) -> list[Finding]:
        """Take in a walk that has ended, and start the next."""
        model, log_z, found = self.problem.model, walks.log_z, []
        self._estimates.append(estimate := walks.estimate)
        if log_z is not None and log_z > -math.inf:
            self._total = float(np.logaddexp(self._total, estimate))
            self._squares = float(np.logaddexp(self._squares, 2 * estimate))
            share = math.exp(estimate - self._total)
            shares = visit_chances(walks.circuit)[: len(walks.clauses.log_weights)]
            self._shares = shares if self._shares is None else self._shares + share * (shares - self._shares)
            if self.query.count and len(places := np.flatnonzero(generator.random(self.query.count) < share)):
                rows = rows_of(walks, model.cardinalities, len(places), generator)
                self._rows = rows if self._rows is None else self._rows
                self._rows[places] = rows
            if log_z > self._lower:
                self._lower, states = log_z, rows_of(walks, model.cardinalities, 1, generator)
                found.append(
                    Finding(lower=log_z, assignment=states[0], score=float(model.log_weight(states)[0]))
                )
        walks.start_again(self._shares)
        return found

    def _summary(self, risk: float) -> Finding:
        logs = np.array(self._estimates)
        batches = np.array_split(logs, min(_BATCHES, len(logs)))
        error, is_steady = pooled_error(
            np.array([np.logaddexp.reduce(b) - math.log(len(b)) for b in batches])
        )
        worth = math.exp(2 * self._total - self._squares)
        error = max(error, math.sqrt(max(1 / worth - 1 / len(logs), 0.0)))  # as the single walks scatter
        assert self._shares is not None
        marginals = self._shares[clauses_of(self.problem).state_literals].clip(0, 1)
        estimate = Estimate(
            log_z=self._total - math.log(len(logs)),
            basis="sampling",
            marginals=marginals,
            standard_error=max(error, 1 / len(logs)),  # walks that all agree may have missed a rare branch
            is_steady=is_steady and worth >= _STEADY_WALKS,
            noise=float(np.mean(marginals * (1 - marginals))) / worth,
        )
        likely = unbiased_lower(np.insert(logs, self._dropped, -np.inf), risk) if risk else -math.inf
        draws = None
        if self._rows is not None:
            draws = Draws(self._rows.copy(), 1 / (1 / worth + 1 / len(self._rows)), self.name)
        return Finding(estimate=estimate, likely_lower=likely, draws=draws)

    def release(self) -> None:
        super().release()
        if self._walks is not None:
            self._dropped.append(len(self._estimates))
        self._walks = None
