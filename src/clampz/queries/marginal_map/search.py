"""`most_probable(model, over=...)`: the portfolio, and the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import frozen
from ...core.answer import Answer
from ...core.budget import Budget
from ...core.engine import Portfolio, Query
from ...models import Model
from ...planning.scheduler import Scheduler
from ...planning.subproblems import Subproblem
from ...simplify.conflicts import without_conflicts
from ...simplify.gates import with_gates
from ..best_assignment import BestAssignment
from ..compiled.evidence import variables_named
from ..reporting import finite
from . import engines, ranking
from .problem import MarginalProblem, Scored

MARGINAL_MAP = Portfolio(
    opening=(engines.FirstConstrainedOrder, engines.QuickConstrainedElimination, engines.FirstCutDown),
    engines=(
        *(engines.ConstrainedOrdering, engines.ConstrainedElimination),
        *(engines.BestAssignmentCutDown, engines.Rescoring, engines.Neighbourhoods),
        *(ranking.GreedyMiniBuckets, ranking.GreedyPeeling, ranking.SweptMiniBuckets, ranking.SweptPeeling),
    ),
    is_serial=True,  # they all score states, and keep the best, in the problem
)


@dataclass(frozen=True, eq=False, repr=False)
class MarginalAssignment(BestAssignment):
    """States of some variables, with the others summed out. Their score is log Z with them observed.

    `score <= their score <= score_upper`, and the two are equal unless that sum was too wide to be exact.
    """

    score_upper: float = math.inf

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"score_upper": finite(self.score_upper)}

    def __str__(self) -> str:
        if self.assignment is None or self.score_upper <= self.score:
            return super().__str__()
        interval = f"from {self.score:.10g} to {self.score_upper:.10g}"
        return super().__str__().replace(f"{self.score:.10g}", interval, 1)


def marginal_map(
    model: Model,
    over: Iterable[Hashable],
    gap: float,
    budget: Budget,
    callback: Callable[[BestAssignment], object] | None,
) -> MarginalAssignment:
    variables = np.array(variables_named(model, "over", over), np.int64)

    def search(same: Model) -> tuple[MarginalAssignment, float]:
        problem, told = MarginalProblem(same, variables, budget), None
        root = Subproblem(problem, Query(portfolio=MARGINAL_MAP, task="max", gap=gap), budget)
        if not problem.traits.count:
            score = -math.inf if problem.reduction.impossible else problem.model.offset
            problem.best = Scored(np.zeros(0, np.int64), score, score)
            root.ledger.add("simplify", problem.finding(score))
        for _ in Scheduler([root], budget).run() if problem.traits.count else ():
            if callback is not None and told != (told := (root.ledger.lower, root.ledger.upper)):
                callback(_named(model, problem, root))
        return _named(model, problem, root), problem.drift

    found, drift = search(gated := with_gates(model))
    if drift and (same := without_conflicts(gated, budget)) is not None:
        again = search(same)[0]
        return again if again.upper - again.score <= found.upper - found.score else found
    return found


def _named(model: Model, problem: MarginalProblem, root: Subproblem) -> MarginalAssignment:
    ledger, budget = root.ledger, root.budget
    best, over = problem.best, problem.over.tolist()
    states = None if min(best.upper, ledger.upper) == -math.inf else best.states
    bound = max(ledger.upper, best.lower)
    bound = best.lower if bound <= problem.floor else bound
    reason = root.stop_reason(bound - best.lower)
    drift = problem.drift + (0.0 if bound == best.lower else bound - best.lower)
    answer = problem.reduction.lift(
        Answer(log_z=best.lower, lower=best.lower, upper=bound, drift=drift, stop_reason=reason)
    )
    prover = ledger.method.rpartition("+")[2] or problem.finder
    state_names = model.state_names
    return MarginalAssignment(
        assignment=None if states is None else frozen(problem.lifted(states)),
        score=answer.lower,
        score_upper=problem.reduction.lift_bounds(best.lower, min(best.upper, bound))[1],
        upper=answer.upper,
        exact=answer.exact,
        impossible=answer.impossible,
        stop_reason=answer.stop_reason,
        method="+".join(dict.fromkeys([problem.finder, prover])),
        seconds=budget.elapsed,
        labels=tuple(model.labels[variable] for variable in over),
        state_names=tuple(state_names[variable] for variable in over),
    )
