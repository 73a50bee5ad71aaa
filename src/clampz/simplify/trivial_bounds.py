"""Bounds from each factor alone, for when there is no time or memory for more.

Let q be the product of the unary factors, with normaliser Z_1. Then Z = Z_1 E_q exp(rest), where `rest` is
the sum of the other factors. It never exceeds the sum of their maxima, which gives the upper bound. The
lower bound is Jensen's inequality, log Z >= E[log-weight] + entropy, which holds for any distribution.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .._arrays import Floats, owners_of, starts_of
from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import BOUNDS, Engine, Offer, Step
from ..core.finding import Finding
from ..core.intervals import meet
from ..models import IsingModel, Model
from ..models.base import FREE
from .problem import Problem
from .rounding import allowance_for
from .shared_bounds import independent_bounds, size_of_terms

_EDGES_AT_ONCE = 1 << 18
_ROUNDING = 1e-14  # of the sizes of the terms, where no simplification has removed what cancels


class TrivialBounds(Engine[Problem]):
    name = "trivial"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        yield Offer(BOUNDS, 0.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        yield Finding.of(trivial_bounds(self.problem.model, budget), -math.inf)


def trivial_bounds(model: Model, budget: Budget) -> Answer:
    """The answer for a simple model."""
    if isinstance(model, IsingModel):
        return _between(*_on_spins(model), budget, model)
    if model._pairs is not None:
        return bounds_without_simplifying(model, budget)
    tables, count = model.tables, len(model.cardinalities)
    starts, sizes = tables.starts[:-1], np.diff(tables.starts)
    tops = np.maximum.reduceat(tables.values, starts)
    unary = np.exp(tables.values[: tables.starts[count]] - np.repeat(tops[:count], sizes[:count]))
    totals = np.add.reduceat(unary, starts[:count])
    upper = tables.offset + float(tops.sum() + np.log(totals).sum())
    mean = float((np.add.reduceat(tables.values, starts) / sizes).sum())
    lower = tables.offset + mean + float(np.log(sizes[:count]).sum())
    return _between(lower, upper, unary / np.repeat(totals, sizes[:count]), budget, model)


def bounds_without_simplifying(model: Model, budget: Budget) -> Answer:
    """The answer for any model, with its evidence, in little memory beyond the model's own."""
    if isinstance(model, IsingModel):
        lower, upper, marginals = _on_spins(model)
        size = abs(model.offset) + float(np.linalg.norm(model.fields, 1) + np.linalg.norm(model.couplings, 1))
    elif model._pairs is not None:
        lower, upper, rows = independent_bounds(model._pairs, model.evidence)
        size, marginals = size_of_terms(model._pairs, rows.argmax(axis=1)), rows.ravel()
    else:
        tables, sizes, is_free = model.tables, model.cardinalities, model.evidence == FREE
        starts, log_states = tables.starts[:-1], float(np.log(sizes[is_free]).sum())
        tops = np.maximum.reduceat(tables.values, starts)
        if is_free.all():
            typical = np.add.reduceat(tables.values, starts) / np.diff(tables.starts)
        else:  # the distribution on one assignment, which has no entropy
            typical = tables.values[tables.entries_at(np.maximum(model.evidence, 0)[None])[0]]
        lower = model.offset + float(typical.sum()) + log_states * is_free.all()
        upper = model.offset + float(tops.sum()) + log_states
        size = abs(model.offset) + sum(np.abs(terms[terms > -np.inf]).sum() for terms in (tops, typical))
        owners = owners_of(starts_of(sizes))
        is_observed = np.arange(len(owners)) - starts_of(sizes)[owners] == model.evidence[owners]
        marginals = np.where(is_free[owners], 1 / sizes[owners], is_observed)
    if upper == -math.inf:
        return Answer.exactly(upper, method="trivial")
    return _between(lower - _ROUNDING * size, upper + _ROUNDING * size, marginals, budget, None)


def _on_spins(model: IsingModel) -> tuple[float, float, Floats]:
    is_free, observed = model.evidence == FREE, 2.0 * model.evidence - 1
    means = np.where(is_free, np.tanh(model.fields), observed)
    alone = np.where(is_free, np.logaddexp(model.fields, -model.fields), model.fields * observed)
    lower = upper = model.offset + float(alone.sum())
    for first in range(0, len(model.edges), _EDGES_AT_ONCE):
        part = slice(first, first + _EDGES_AT_ONCE)
        ends, couplings = model.edges[part], model.couplings[part]
        lower += float((couplings * means[ends[:, 0]] * means[ends[:, 1]]).sum())
        upper += float(np.abs(couplings).sum())
    return lower, upper, np.stack([1 - means, 1 + means], axis=1).ravel() / 2


def _between(lower: float, upper: float, marginals: Floats, budget: Budget, simple: Model | None) -> Answer:
    rounding = None if simple is None else partial(allowance_for, simple)
    lower, upper = meet(lower, upper, "each factor alone", rounding)
    return Answer(
        log_z=(lower + upper) / 2 if math.isfinite(lower) else upper,
        lower=lower,
        upper=upper,
        estimated_by="bounds",
        converged=False,
        stop_reason=budget.stop_reason,
        method="trivial",
        marginals=marginals,
    )


def with_exact_bounds(answer: Answer) -> Answer:
    """An exact answer, with its marginals as their own bounds."""
    if answer.marginals is None or not answer.exact:
        return answer
    return replace(answer, marginal_bounds=np.stack([answer.marginals] * 2, axis=1))
