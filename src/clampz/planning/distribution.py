"""Sharing an inexact solve over an executor: each worker runs the whole portfolio on a clamped branch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..clamping.cutset import busiest_variable
from ..clamping.engines import LeavesOnly
from ..clamping.growth import Growth
from ..clamping.tree import Tree
from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import BOUNDS, GROWTH, Engine, Offer, Query, Step
from ..core.executors import worker_count
from ..core.finding import Finding
from ..core.ledger import Ledger
from ..core.risk import Allowance
from ..elimination.shared_orders import Orders
from ..simplify.problem import Problem
from ..variational.interface import Branch
from .scheduler import solved

FIRST_SECONDS = 1.0  #: A shorter task would spend most of its time on the way.
_MAX_BRANCHES = 4096  # No more branches are sent to the workers.


@dataclass(frozen=True)
class _Solving(LeavesOnly):
    query: Query

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        answers = [solved(Problem(branch.reduction.model), self.query, budget) for branch in branches]
        return [replace(answer, state=None, turns=()) for answer in answers]


class Distribution(Engine[Problem]):
    name = "executor"
    _seconds = 0.0  # of the last step

    def __init__(self, problem: Problem, query: Query, ledger: Ledger) -> None:
        super().__init__(problem, query, ledger)
        self._allowance = Allowance(ledger.allowance.take(0).risk if query.executor else 0.0)

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """The workers start again each time, and the one thread that is asked for only waits for them."""
        is_ready = self.query.executor is not None and self.ledger.note(Orders) is not None
        if is_ready and self.problem.model.cardinalities.min() <= _MAX_BRANCHES:
            seconds = max(FIRST_SECONDS, GROWTH * self._seconds)
            yield Offer(BOUNDS, seconds, promise=2.0, shortest=max(FIRST_SECONDS / GROWTH, 2 * self._seconds))

    def work(self, offer: Offer, budget: Budget) -> Step:
        model, executor, seconds = self.problem.model, self.query.executor, offer.seconds
        self._seconds = seconds
        assert executor is not None
        workers = min(worker_count(executor), _MAX_BRANCHES)
        variables = self._variables(max(2, workers))
        branches = math.prod(model.cardinalities[variables].tolist())
        # A branch that the executor loses is solved again here, so each may run twice.
        risk, seed = self._allowance.take(budget.seed + 1).split(2 * branches)[0]
        budget = replace(budget, seed=seed) if risk else budget
        tree = Tree(
            model=model,
            refiner=_Solving(replace(self.query, executor=None, risk=risk)),
            variables=tuple(variables),
            factor_marginals=self.query.factor_marginals,
            time_limit=seconds * branches / math.ceil(branches / workers),
            at_once=branches,
        )
        budget = budget.within(seconds)
        yield Finding.of(Growth(tree, budget, executor).total(budget), math.inf)

    def _variables(self, most: int) -> list[int]:
        """The busiest variables, for as long as their states make at most so many branches."""
        model, orders = self.problem.model, self.ledger.note(Orders)
        plan = None if orders is None else orders.plan
        sizes, chosen = model.cardinalities, list[int]()
        degrees = np.bincount(model.tables.scopes, minlength=len(sizes))
        ranked = np.argsort(-degrees / np.log(sizes), kind="stable")[: _MAX_BRANCHES.bit_length()].tolist()
        for variable in dict.fromkeys(ranked if plan is None else [busiest_variable(plan), *ranked]):
            if math.prod(sizes[[*chosen, variable]].tolist()) <= most:
                chosen.append(variable)
        return chosen or [int(sizes.argmin())]
