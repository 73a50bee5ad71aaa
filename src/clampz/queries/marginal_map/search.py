"""`most_probable(model, over=...)`: the portfolios, which `ranked` shares, and the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import frozen
from ...core.answer import Answer
from ...core.budget import Budget
from ...core.engine import Portfolio, Query
from ...core.finding import Finding
from ...elimination.shared_orders import FirstOrders, Ordering
from ...models import Model
from ...optimisation.maximiser import Scores
from ...planning.scheduler import Scheduler
from ...planning.subproblems import Subproblem
from ...simplify.conflicts import without_conflicts
from ...simplify.gates import with_gates
from ..best_assignment import BestAssignment
from ..compiled.evidence import variables_named
from ..reporting import finite
from . import engines, k_best, ranking
from .leaders import Leaders, Scored
from .problem import MarginalProblem

_RESOLVED = 0.01  # Rounding by less than this share of a grain hides no difference.
_OPENING = (FirstOrders, engines.QuickConstrainedElimination, engines.FirstStates)
_SHARED = (
    *(Ordering, engines.ConstrainedElimination, engines.BestAssignmentCutDown, engines.Rescoring),
    *(ranking.RankingByMiniBuckets, ranking.RankingByPeeling),
)
MARGINAL_MAP = Portfolio(_OPENING, engines=(*_SHARED, engines.Neighbourhoods))
K_BEST = Portfolio(_OPENING, engines=(*_SHARED, k_best.SingleChanges, k_best.ListingSearch))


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
        root = Subproblem(problem, Query(portfolio=MARGINAL_MAP, task="max", gap=gap), problem.budget)
        for _ in searched(root):
            if callback is not None and told != (told := (root.ledger.lower, root.ledger.upper)):
                callback(_named(model, problem, root))
        return _named(model, problem, root), _drift(problem, root.ledger.lower)

    found, drift = search(gated := with_gates(model))
    if drift and (same := without_conflicts(gated, budget)) is not None:
        again = search(same)[0]
        return again if again.upper - again.score <= found.upper - found.score else found
    return found


def searched(root: Subproblem) -> Iterator[None]:
    """Run its portfolio, pausing whenever the leaders may have changed."""
    problem = root.problem
    assert isinstance(problem, MarginalProblem)
    if problem.traits.count:
        return Scheduler([root], root.budget).run()
    score = -math.inf if problem.reduction.impossible else problem.model.offset
    only = [Scored(np.zeros(0, np.int64), score, score, "simplify")] if score > -math.inf else []
    leaders = Leaders.listing(only, [score], -math.inf, problem.count)
    root.ledger.add("simplify", Finding(lower=leaders.last, upper=leaders.last, note=leaders))
    return iter(())


def _drift(problem: MarginalProblem, score: float) -> float:
    """What may be lost where huge weights conflict, so that better states seem tied.

    Where nothing is summed and the weights are round numbers, scores that differ at all differ by a grain.
    """
    if not problem.maximised.any() or not (drift := problem.reduction.drift(score)):
        return 0.0
    blur = max(drift, problem.just_above(score) - score)
    return 0.0 if problem.maximised.all() and blur < _RESOLVED * Scores.of(problem).grain else drift


def _named(model: Model, problem: MarginalProblem, root: Subproblem) -> MarginalAssignment:
    first = Leaders.of(root.ledger, 1).first
    return assignment_of(model, problem, root, None if root.ledger.impossible else first, root.ledger.upper)


def assignment_of(
    model: Model, problem: MarginalProblem, root: Subproblem, scored: Scored | None, ceiling: float
) -> MarginalAssignment:
    """These states for the user, given a bound on the score of their rank."""
    over = problem.over[: len(model.cardinalities)].tolist()
    lower, own, finder = (-math.inf, math.inf, "") if scored is None else scored[1:]
    upper = ceiling if ceiling > problem.just_above(lower) else lower
    drift = _drift(problem, lower) + (0.0 if upper == lower else upper - lower)
    reason = root.stop_reason(root.ledger.gap)
    answer = problem.reduction.lift(
        Answer(log_z=lower, lower=lower, upper=upper, drift=drift, stop_reason=reason)
    )
    methods, labels, state_names = (
        [finder, root.ledger.method.rpartition("+")[2]],
        model.labels,
        model.state_names,
    )
    return MarginalAssignment(
        assignment=None if scored is None else frozen(problem.lifted(scored.states)[: len(over)]),
        score=answer.lower,
        score_upper=problem.reduction.lift_bounds(lower, min(own, upper))[1],
        upper=answer.upper,
        exact=answer.exact,
        impossible=answer.impossible,
        stop_reason=answer.stop_reason,
        method="+".join(filter(None, dict.fromkeys(methods))),
        seconds=root.budget.elapsed,
        labels=tuple(labels[variable] for variable in over),
        state_names=tuple(state_names[variable] for variable in over),
    )
