"""`most_probable(model, over=...)`: the policy, and the result."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import frozen
from ...core.answer import Answer
from ...core.budget import Budget, catching_interrupts
from ...core.engine import Policy, Query, Row
from ...core.ledger import Ledger
from ...models import Model
from ...planning.driver import Driver
from ...simplify.conflicts import without_conflicts
from ...simplify.gates import with_gates
from ..best_assignment import BestAssignment
from ..compiled.evidence import variables_named
from ..reporting import finite
from .engines import BestAssignmentCutDown, ConstrainedElimination, Neighbourhoods, Rescoring
from .problem import MarginalProblem, Scored
from .ranking import RankedScoring


def has_best_assignment(problem: MarginalProblem, _: Query, __: Ledger) -> bool:
    return problem.whole is not None and problem.whole.exact


def lacks_best_assignment(problem: MarginalProblem, query: Query, ledger: Ledger) -> bool:
    return not has_best_assignment(problem, query, ledger)


#: The caps matter only where there is no limit on time, or a generous one.
MARGINAL_MAP: Policy = (
    Row(ConstrainedElimination, 0.2, at_most=1),
    Row(BestAssignmentCutDown, 0.2, at_most=30),
    Row(ConstrainedElimination, 0.7, at_most=600),
    Row(Rescoring, 0.25, at_most=30),
    Row(Neighbourhoods, 0.12, at_most=30),
    Row(RankedScoring, 0.7, when=lacks_best_assignment),
    Row(RankedScoring, 0.92, when=has_best_assignment),
    Row(BestAssignmentCutDown, 0.7, at_most=300),
    Row(Neighbourhoods, 0.8, at_most=300),
    Row(Rescoring, 1),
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
        driver = Driver(problem, Query(policy=MARGINAL_MAP, task="max", gap=gap), budget)
        if not problem.traits.count:
            score = -math.inf if problem.reduction.impossible else problem.model.offset
            problem.best = Scored(np.zeros(0, np.int64), score, score)
            driver.ledger.add("simplify", problem.finding(score))
        for _ in driver.steps():
            if callback is not None and told != (told := (driver.ledger.lower, driver.ledger.upper)):
                callback(_named(model, problem, driver.ledger, gap, budget))
        return _named(model, problem, driver.ledger, gap, budget), problem.drift

    with catching_interrupts():
        found, drift = search(gated := with_gates(model))
        if drift and (same := without_conflicts(gated, budget)) is not None:
            again = search(same)[0]
            return again if again.upper - again.score <= found.upper - found.score else found
        return found


def _named(
    model: Model, problem: MarginalProblem, ledger: Ledger, gap: float, budget: Budget
) -> MarginalAssignment:
    best, over = problem.best, problem.over.tolist()
    states = None if min(best.upper, ledger.upper) == -math.inf else best.states
    bound = max(ledger.upper, best.lower)
    bound = best.lower if bound <= problem.floor else bound
    reason = "gap" if bound - best.lower <= gap else budget.stop_reason if budget.expired else "iterations"
    drift = problem.drift + (0.0 if bound == best.lower else bound - best.lower)
    answer = problem.reduction.lift(
        Answer(log_z=best.lower, lower=best.lower, upper=bound, drift=drift, stop_reason=reason)
    )
    prover = min(ledger.bounds_by, key=lambda name: ledger.bounds_by[name][1], default=problem.finder)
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
