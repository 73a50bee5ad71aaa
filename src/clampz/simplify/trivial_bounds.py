"""Bounds from each factor alone, for when there is no time or memory for more.

Let q be the product of the unary factors, with normaliser Z_1. Then Z = Z_1 E_q exp(rest), where `rest` is
the sum of the other factors. It never exceeds the sum of their maxima, which gives the upper bound. The
lower bound is Jensen's inequality, log Z >= E[log-weight] + entropy, which holds for any distribution. On
spins that is q. Elsewhere the mean under q would cost a pass over every table, so it is the better of the
uniform distribution and the one on q's likeliest assignment.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .._arrays import Floats, argmax_runs, softmax_runs, starts_of
from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import BOUNDS, Engine, Offer, Step
from ..core.finding import Finding
from ..core.intervals import meet
from ..models import IsingModel, Model
from ..models.base import FREE
from .problem import Problem
from .reduction import allowed_by_evidence
from .rounding import allowance_for, cancellable_in_scores

_EDGES_AT_ONCE = 1 << 18  # So few take little memory.
_ROUNDING = 1e-14  # A model that was not simplified may round by this share of the sizes of its terms.


class TrivialBounds(Engine[Problem]):
    name = "trivial"

    def offers(self, budget: Budget) -> Iterator[Offer]:
        yield Offer(BOUNDS, 0.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        yield Finding.of(trivial_bounds(self.problem.model, budget), -math.inf)


def trivial_bounds(model: Model, budget: Budget) -> Answer:
    """The answer for a simple model."""
    lower, upper, marginals = _from_each_factor(model)
    return _between(lower, upper, marginals, budget, model)


def bounds_without_simplifying(model: Model, budget: Budget) -> Answer:
    """The answer for any model, with its evidence, in little memory beyond the model's own."""
    lower, upper, marginals = _from_each_factor(model)
    if upper == -math.inf:
        return Answer.exactly(upper, method="trivial")
    # No term exceeds its factor's top, so the positive tops and the total bound the sizes of the terms.
    positive = cancellable_in_scores(model) + 2 * float(np.log(model.cardinalities).sum())
    below, above = (_ROUNDING * (positive + abs(bound)) for bound in (lower, upper))
    return _between(lower - below, upper + above, marginals, budget, None)


def unary_bound(model: Model) -> tuple[float, Floats]:
    """The upper bound and the marginals of q, for any model with its evidence."""
    factors, sizes, observed = model._factors, model.cardinalities, np.flatnonzero(model.evidence != FREE)
    logs, starts = factors.unary_logs(), starts_of(sizes)
    rest = factors.tops()[len(sizes) if len(logs) else 0 :]
    if len(observed) or not len(logs):
        logs = np.where(allowed_by_evidence(model), logs if len(logs) else 0.0, -np.inf)
    if np.maximum.reduceat(logs, starts[:-1]).min(initial=0) == -np.inf:
        return -math.inf, np.zeros(len(logs))
    marginals, totals = softmax_runs(logs, starts)
    return factors.offset + float(totals.sum() + rest.sum()), marginals


def _from_each_factor(model: Model) -> tuple[float, float, Floats]:
    if isinstance(model, IsingModel):
        return _on_spins(model)
    factors, (upper, marginals) = model._factors, unary_bound(model)
    if upper == -math.inf:
        return upper, upper, marginals
    lower = float(factors.terms(argmax_runs(marginals, starts_of(model.cardinalities))).sum())
    if (model.evidence == FREE).all():
        lower = max(lower, float(factors.means().sum() + np.log(model.cardinalities).sum()))
    return factors.offset + lower, upper, marginals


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
