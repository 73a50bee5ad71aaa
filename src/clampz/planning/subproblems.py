"""One problem under way: its ledger, its engines' accounts, and the parts that a reducer has made of it."""

import math
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.answer import Answer, Turn
from ..core.budget import Budget
from ..core.costs import SPARE_MEMORY
from ..core.engine import Engine, Goal, Parts, Query, Reducer
from ..core.finding import Finding
from ..core.ledger import Ledger
from ..elimination.shared_orders import Orders
from ..simplify.problem import Problem
from ..simplify.rounding import allowance_for
from .accounts import Account
from .goals import Standing, standings

_BESIDE_PARTS = 0.3  # Exact methods keep this share of their stake once lossy parts are being solved too.
_NEARLY_OVER = 0.25  # A run that stops with less than this share of its time left has stopped for the time.


class Subproblem:
    def __init__(
        self, problem: Problem, query: Query, budget: Budget, parent: "Subproblem | None" = None
    ) -> None:
        self.problem, self.query, self.budget = problem, query, budget
        # A cycle would keep the tables after the call.
        self._parent = None if parent is None else weakref.ref(parent)
        self.ledger = Ledger(query.risk, partial(allowance_for, problem.model))
        self.accounts: list[Account] = []  #: Of the engines that are competing.
        self.parts: list[Subproblem] = []
        self.standings: dict[Goal, Standing] = {}
        self.refusals: set[str] = set()  #: The limits that offers have not fitted.
        self.memory_left = budget.memory  #: For any one step, as of the last review.
        self._all_accounts: list[Account] = []
        self._reducer: Reducer[Any] | None = None

    @property
    def parent(self) -> "Subproblem | None":
        return None if self._parent is None else self._parent()

    def open_accounts(self, kinds: Sequence[type[Engine[Any]]]) -> Iterator[Account]:
        """Each starts from the ledger as it is when the account is asked for."""
        for kind in kinds:
            if kind.serves(self.problem):
                self._all_accounts.append(Account(kind(self.problem, self.query, self.ledger.copy())))
                yield self._all_accounts[-1]

    def family(self) -> Iterator["Subproblem"]:
        """Itself, and all the parts below it."""
        yield self
        for part in self.parts:
            yield from part.family()

    @property
    def has_marginals(self) -> bool:
        return self.ledger.has_marginals or (bool(self.parts) and all(p.has_marginals for p in self.parts))

    @property
    def is_solved(self) -> bool:
        """Whether nothing at all could be added. This is quicker to tell than whether anything is wanted."""
        if self.query.task != "draw":
            return self.ledger.is_exact(self.query.needs_marginals)
        return self.ledger.impossible or (
            self.ledger.draws is not None and self.ledger.draws.drift < math.inf
        )

    @property
    def bytes_kept(self) -> int:
        """What no engine can release, unless it is little enough to be allowed under any limit."""
        kept = 0 if (orders := self.ledger.note(Orders)) is None else orders.bytes
        return kept if kept > SPARE_MEMORY else 0

    def review(self) -> None:
        """Bring the standings and the idle engines' offers up to date with the ledger."""
        wanted = standings(self.query, self.ledger, self.problem.traits.count, self.has_marginals)
        if self.parts and Goal.EXACT in wanted:
            wanted[Goal.EXACT] = Standing(_BESIDE_PARTS * wanted[Goal.EXACT].stake)
        self.standings = wanted
        self.memory_left = max(self.budget.memory - self.bytes_kept, 1)
        limits = replace(self.budget, deadline=math.inf, lease=None, memory=self.memory_left)
        for account in self.accounts:
            if account.job is None:
                account.engine.ledger.copy_from(self.ledger)
                offers = account.engine.offers(limits) if wanted else ()
                account.offers = [offer for offer in offers if self.wants(offer.goals)]

    def wants(self, goals: Sequence[Goal]) -> bool:
        """Once it has parts, those serve every goal but the exact answer that they gave up."""
        if self.parts:
            return Goal.EXACT in goals and Goal.EXACT in self.standings
        return any(goal in self.standings for goal in goals)

    def add(self, engine: Engine[Any], finding: Finding) -> None:
        enter(self.ledger, engine, finding)
        if self.parent is not None:
            self.parent.gather()

    def divide(self, reducer: Reducer[Any], parts: Parts) -> None:
        """Each part gets a seed of its own, or their samples would be correlated."""
        query, count, portfolio = self.query, len(parts.problems), self.query.portfolio
        if type(reducer) in portfolio.presolve:
            later = portfolio.presolve[portfolio.presolve.index(type(reducer)) + 1 :]
            portfolio = portfolio._replace(presolve=later)
        query = replace(query, portfolio=portfolio, gap=max(0.0, query.gap - parts.slack) / max(count, 1))
        shares = self.ledger.allowance.take(self.budget.seed).split(count)
        self._reducer, self.parts = (
            reducer,
            [
                Subproblem(
                    problem, replace(query, risk=share.risk), replace(self.budget, seed=share.seed), self
                )
                for problem, share in zip(parts.problems, shares, strict=True)
            ],
        )

    def gather(self) -> None:
        """Take the bounds that the parts now prove."""
        assert self._reducer is not None
        ledgers = [part.ledger for part in self.parts]
        withdraws = any(ledger.refuted for ledger in ledgers)
        self.add(self._reducer, replace(self._reducer.bounds(ledgers), withdraws=withdraws))

    def answer(self) -> Answer:
        """What is known now, with the reason why the work would end here."""
        query, ledger = self.query, self.ledger
        if self._reducer is not None and not self.is_solved:
            ledger = ledger.copy()
            answers = [part.answer() for part in self.parts]
            enter(ledger, self._reducer, self._reducer.combined(answers, self.budget))
        answer = replace(ledger.answer(query.needs_marginals), state=self.problem.hints, turns=self._turns())
        if answer.exact:
            return answer
        reason = self.stop_reason(answer.gap)
        return replace(answer, converged=reason in ("gap", "converged"), stop_reason=reason)

    def stop_reason(self, gap: float) -> str:
        """Why work that is not exact has ended with this gap."""
        budget = self.budget
        if budget.interrupted:
            return "interrupted"
        if gap <= self.query.gap and self.query.task != "draw":
            return "gap"
        if budget.remaining < _NEARLY_OVER * (budget.deadline - budget.began) < math.inf or budget.expired:
            return "time"
        limits = {account.engine.limit for each in self.family() for account in each._all_accounts}
        limits = limits.union(*(each.refusals for each in self.family()))
        return next(
            (name for name in ("iterations", "memory", "max_width", "time") if name in limits), "converged"
        )

    def _turns(self) -> tuple[Turn, ...]:
        accounts = (account for each in self.family() for account in each._all_accounts)
        return tuple(account.turn() for account in accounts if account.pace.real)


def enter(ledger: Ledger, engine: Engine[Any], finding: Finding) -> None:
    """Add an engine's finding to a ledger, under the name that results give its method."""
    if engine.method and not finding.method:
        finding = replace(finding, method=engine.method)
    ledger.add(engine.name, engine.completed(finding, ledger))
