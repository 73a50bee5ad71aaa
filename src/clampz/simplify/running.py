"""The shell around every method: simplify the model, run, and name the answer for the user."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._arrays import Floats, frozen
from ..core.answer import Answer
from ..core.budget import Budget, catching_interrupts
from ..core.display import showing
from ..errors import InputError
from ..models import Model
from ..models.floor import check_summable
from ..result import PerState, Result
from .conflicts import despite_conflicts
from .gates import whole_count, with_gates, without_gates
from .reduction import Reduction, simplify


def check_model(model: object, *, is_summed: bool = True) -> None:
    if not isinstance(model, Model):
        raise InputError(
            f"expected an IsingModel, a FactorGraph or a PairwiseModel, not {type(model).__name__}"
        )
    if is_summed:
        check_summable(model)


def run_method(
    name: str,
    model: Model,
    budget: Budget,
    method: Callable[[Reduction], Answer],
    *,
    marginals: bool = True,
    factor_marginals: bool = False,
    keep_scores: bool = False,
    progress: bool | None = None,
) -> Result:
    """Run `method` on the simplified model, which it may take to have a variable or more."""
    check_model(model)

    def run(gated: Model) -> Answer:
        reduction = simplify(gated, track_factors=factor_marginals, keep_scores=keep_scores).centred()
        answer = method(reduction) if len(reduction.variables) else empty_answer(reduction.model)
        return reduction.lift(
            replace(
                answer,
                method=answer.method or name,
                marginals=answer.marginals if marginals else None,
                factor_marginals=answer.factor_marginals if factor_marginals else None,
            )
        )

    with catching_interrupts(), showing("solving", progress, budget):
        answer = run(gated := with_gates(model, factor_marginals))
        if not keep_scores:
            answer = despite_conflicts(answer, gated, run, budget)
        return to_result(model, without_gates(answer, model), budget)


def empty_answer(model: Model) -> Answer:
    """The answer for a simple model with no variables."""
    return Answer.exactly(model.offset, marginals=np.zeros(0), factor_marginals=np.zeros(0))


def _by_factor(model: Model, entries: Floats | None) -> Sequence[Floats] | Floats | None:
    return None if entries is None else model._by_factor(frozen(entries))


def to_result(
    model: Model, answer: Answer, budget: Budget, history: Sequence[tuple[float, float, float, float]] = ()
) -> Result:
    """An answer in the numbering of `model`, with that model's names."""
    seconds, tables = budget.elapsed, answer.factor_marginals
    likely = answer.at_risk()
    marginals, bounds, likely_bounds = (
        None if values is None else PerState(values, model.cardinalities)
        for values in (answer.marginals, answer.marginal_bounds, likely.marginal_bounds)
    )
    return Result(
        log_z=answer.log_z,
        lower=answer.lower,
        upper=answer.upper,
        standard_error=answer.standard_error,
        estimated_by=answer.estimated_by,
        exact=bool(answer.exact),
        converged=bool(answer.converged),
        iterations=int(answer.iterations),
        impossible=bool(answer.impossible),
        stop_reason=answer.stop_reason,
        marginals=marginals,
        marginal_bounds=bounds,
        likely_lower=likely.lower,
        likely_upper=likely.upper,
        likely_marginal_bounds=likely_bounds,
        risk=answer.risk,
        factor_marginals=_by_factor(model, tables),
        factor_marginal_bounds=_by_factor(model, None if tables is None else answer.factor_bounds),
        labels=model.labels,
        state_names=model.state_names,
        clamped=answer.clamped,
        method=answer.method,
        seconds=seconds,
        history=(*history, (seconds, float(answer.lower), float(answer.log_z), float(answer.upper))),
        count=whole_count(answer, model),
        _is_formula=model._is_formula,
        _answer=answer,
    )
