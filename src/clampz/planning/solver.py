"""From a model and a query to an answer: simplify, run the query's portfolio, and lift the answer back."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core.answer import Answer, Draws
from ..core.budget import Budget, format_bytes
from ..core.costs import GRACE, SIMPLIFY_ENTRY, SIMPLIFY_STORED, SPARE_MEMORY, Quote
from ..core.engine import Query
from ..elimination.orders import restricted_order
from ..models import IsingModel, Model
from ..models.simple import bytes_beyond
from ..simplify.conflicts import despite_conflicts
from ..simplify.gates import with_gates, without_gates
from ..simplify.normalisation import normalise
from ..simplify.problem import Problem
from ..simplify.reduction import simplify
from ..simplify.running import empty_answer
from ..simplify.shared import stays_shared
from ..simplify.trivial_bounds import bounds_without_simplifying
from .compile_ahead import compile_ahead_if_cold
from .maximising import maximise
from .scheduler import Scheduler
from .subproblems import Subproblem

_BYTES_PER_INTERVAL = 64  # A marginal's interval is in the ledger, in an answer and in two copies.

#: It is told the bounds whenever they may have changed, with a way to get the whole answer, which costs more.
Listener = Callable[[float, float, Callable[[], Answer]], None]


class Task(NamedTuple):
    model: Model
    query: Query
    budget: Budget
    earlier: object = None  #: The `state` of an earlier answer.


class _Prepared(NamedTuple):
    root: Subproblem | None  #: None if the answer needs no engine.
    answer: Callable[[], Answer]  #: What is known so far, in the model's own numbering.
    shift: float = 0.0  #: The root's log Z lacks this.


def infer(
    model: Model, query: Query, budget: Budget, listener: Listener | None = None, earlier: object = None
) -> Answer:
    """The answer for any model, in its own numbering. `earlier` is the `state` of an earlier answer."""
    return infer_together([Task(model, query, budget, earlier)], listener)[0]


def infer_together(tasks: Sequence[Task], listener: Listener | None = None) -> list[Answer]:
    """The tasks compete for one budget: theirs differ only in the seed. The listener hears of the first."""
    compile_ahead_if_cold(len(tasks[0].model.cardinalities), tasks[0].budget.threads)
    gated = [task._replace(model=with_gates(task.model, task.query.factor_marginals)) for task in tasks]
    answers = _infer(gated, _ungated(listener, tasks[0].model))
    return [
        without_gates(despite_conflicts(answer, own.model, partial(_again, own), own.budget), task.model)
        for task, own, answer in zip(tasks, gated, answers, strict=True)
    ]


def _again(task: Task, model: Model) -> Answer:
    """The first solve has had all the risk."""
    return _infer([Task(model, replace(task.query, risk=0.0), task.budget)], None)[0]


def _infer(tasks: Sequence[Task], listener: Listener | None) -> list[Answer]:
    if tasks[0].query.task == "max":
        return [
            maximise(normalise(model), query, budget, listener, old) for model, query, budget, old in tasks
        ]
    prepared = [_prepared(*task) for task in tasks]
    if roots := [each.root for each in prepared if each.root is not None]:
        ledger, (_, answer, shift) = roots[0].ledger, prepared[0]
        for _ in Scheduler(roots, roots[0].budget).run():
            if listener is not None:
                listener(ledger.lower + shift, ledger.upper + shift, answer)
    return [each.answer() for each in prepared]


def _prepared(model: Model, query: Query, budget: Budget, earlier: object) -> _Prepared:
    if query.task == "sum" and (reason := _why_not_simplified(model, query, budget)):
        warnings.warn(f"only trivial bounds are given, since {reason}", stacklevel=6)
        return _Prepared(None, lambda: bounds_without_simplifying(model, budget))
    reduction = simplify(model, track_factors=query.factor_marginals).centred()
    if not len(reduction.variables):
        return _Prepared(None, lambda: reduction.lift(with_no_variables(reduction.model, query)))
    intervals = _BYTES_PER_INTERVAL * int(model.cardinalities.sum()) * query.marginal_bounds
    budget = budget.beside(bytes_beyond(reduction.model, model) + intervals)
    root = Subproblem(problem := Problem(reduction.model, earlier), query, budget)
    if len(order := problem.hints.get("order", ())) == len(model.cardinalities):
        problem.hints["order"] = restricted_order(order, reduction.variables)
    return _Prepared(root, lambda: reduction.lift(root.answer()), reduction.shift)


def _ungated(listener: Listener | None, model: Model) -> Listener | None:
    if listener is None:
        return None
    return lambda lower, upper, answer: listener(lower, upper, lambda: without_gates(answer(), model))


def with_no_variables(model: Model, query: Query) -> Answer:
    return replace(
        empty_answer(model),
        method="exact",
        marginal_bounds=np.zeros((0, 2)),
        draws=Draws(np.zeros((query.count, 0), np.int64), query.count, "exact", drift=0.0)
        if query.count
        else None,
    )


def setup_quote(model: Model, with_factors: bool) -> Quote:
    """The cost of simplifying a model."""
    factors = model._factors
    if with_factors or not (isinstance(model, IsingModel) or stays_shared(model)):
        return Quote(*(cost * (factors.entries + 3 * factors.factor_count) for cost in SIMPLIFY_ENTRY))
    return Quote(*(cost * (factors.stored + 3 * factors.factor_count) for cost in SIMPLIFY_STORED))


def _why_not_simplified(model: Model, query: Query, budget: Budget) -> str | None:
    seconds, memory = setup_quote(model, query.factor_marginals)
    if memory > max(budget.memory, SPARE_MEMORY):
        needed, limit = format_bytes(memory), format_bytes(budget.memory)
        return f"preparing the model needs {needed}, and the limit is {limit}"
    if seconds > budget.remaining + GRACE:
        return f"preparing the model needs about {seconds:.2g} s, and {budget.remaining:.2g} s are left"
    return None
