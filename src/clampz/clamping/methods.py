"""Any function from a model to a `Result`, as something that clamping can refine branches with."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._arrays import Floats
from ..core.answer import Answer
from ..core.budget import Budget
from ..errors import InputError, LimitError
from ..models import Model
from ..result import Result
from ..variational.bethe import in_one_pass
from ..variational.interface import REFINERS, Branch, Refiner, flat_marginals

Method = Callable[..., Result]


def unwrap(method: Method, options: Mapping[str, Any]) -> tuple[Method, dict[str, Any]]:
    """The function inside any `functools.partial`, and all of its options."""
    if not callable(method):
        raise InputError(f"method must be a function from a model to a Result, such as bethe, not {method!r}")
    merged = dict(options)
    while isinstance(method, partial) and not method.args:
        merged = {**method.keywords, **merged}
        method = method.func
    return method, merged


def refiner_for(function: Method, options: Mapping[str, Any]) -> Refiner:
    """Our own methods bring a refiner that starts from the parent. Any other function is wrapped."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return PlainFunction(function, options, frozenset())
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in options.keys() - parameters.keys():
            raise InputError(f"{_name_of(function)} has no option {name!r}")
    build = next((build for known, build in REFINERS.items() if known is function), None)
    return build(**options) if build else PlainFunction(function, options, frozenset(parameters))


@dataclass(frozen=True)
class PlainFunction(Refiner):
    """Calls a function on each branch's model, from which the clamped variables are gone.

    The function gets the time left, the threads, the seed and `factor_marginals` if it names them. It is
    called for one branch at a time, since it may not be safe on threads. Its bounds are trusted.
    """

    function: Method
    options: Mapping[str, Any]
    parameters: frozenset[str]

    @property
    def resumes(self) -> bool:
        return False

    @property
    def uses_all_time(self) -> bool:
        return "time_limit" in self.parameters

    def refine(self, branches: Sequence[Branch], budget: Budget) -> list[Answer]:
        return [self._call(branch, budget) for branch in branches]

    def _call(self, branch: Branch, budget: Budget) -> Answer:
        shared: dict[str, Any] = {"threads": budget.threads, "seed": budget.seed}
        if math.isfinite(budget.deadline):
            shared["time_limit"] = budget.remaining
        if branch.wants_tables:
            shared["factor_marginals"] = True
        model, name = _named(branch), _name_of(self.function)
        passed = {key: value for key, value in shared.items() if key in self.parameters}
        try:
            result = self.function(model, **{**passed, **self.options})
        except LimitError:
            if not budget.expired:
                raise
            return in_one_pass(branch, budget)  # `exact` has no answer when its time ends
        if not isinstance(result, Result):
            raise InputError(
                f"{name} must return a Result, such as Result(log_z=x), not {type(result).__name__}"
            )
        if result.impossible:
            return Answer.exactly(-math.inf, method=result.method or name)
        marginals = flat_marginals(f"the result of {name}", result, model)
        if marginals is None and result.log_z == -math.inf:  # it will have no share in the mixture
            marginals = np.repeat(1 / model.cardinalities, model.cardinalities)
        return Answer(
            log_z=result.log_z,
            lower=result.log_z if result.exact else result.lower,
            upper=result.log_z if result.exact else result.upper,
            standard_error=result.standard_error,
            drift=0.0 if result.exact else math.inf,
            converged=result.converged,
            iterations=result.iterations,
            stop_reason=result.stop_reason,
            method=result.method or name,
            clamped=result.clamped,
            marginals=marginals,
            marginal_bounds=flat_marginals(f"the result of {name}", result, model, "marginal_bounds"),
            factor_marginals=_flat_tables(result, model, marginals) if branch.wants_tables else None,
        )


def _named(branch: Branch) -> Model:
    """The branch's model, in which each variable keeps the label that it has in the original."""
    reduction = branch.reduction
    labels = reduction.original.labels
    return reduction.model._with(labels=tuple(labels[index] for index in reduction.variables.tolist()))


def _flat_tables(result: Result, model: Model, marginals: Floats | None) -> Floats | None:
    if result.factor_marginals is None or marginals is None:
        return None
    shown = np.concatenate([np.zeros(0), *map(np.ravel, result.factor_marginals)])[: model._factors.entries]
    return np.concatenate([marginals[: model._factors.entries - len(shown)], shown])  # Spins show only edges.


def _name_of(function: Method) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
