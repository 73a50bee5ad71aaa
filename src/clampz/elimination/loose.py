"""Bounds that need no elimination, for when there is no time for any."""

import math
from dataclasses import replace

import numpy as np

from ..answer import Answer
from ..budget import Budget
from ..models import Model


def loose_bounds(model: Model, budget: Budget) -> Answer:
    """Bounds on a simple model, from each factor alone.

    Let q be the product of the unary factors, with normaliser Z_1. Then Z = Z_1 E_q exp(rest), where
    `rest` is the sum of the other factors. It never exceeds the sum of their maxima: the upper bound.
    The lower is Jensen's inequality under the uniform distribution.
    """
    tables, count = model.tables, len(model.cardinalities)
    starts, sizes = tables.starts[:-1], np.diff(tables.starts)
    tops = np.maximum.reduceat(tables.values, starts)
    unary = np.exp(tables.values[: tables.starts[count]] - np.repeat(tops[:count], sizes[:count]))
    totals = np.add.reduceat(unary, starts[:count])
    upper = tables.offset + float(tops.sum() + np.log(totals).sum())
    mean = float((np.add.reduceat(tables.values, starts) / sizes).sum())
    lower = min(tables.offset + mean + float(np.log(sizes[:count]).sum()), upper)
    return Answer(
        log_z=(lower + upper) / 2 if math.isfinite(lower) else upper,
        lower=lower,
        upper=upper,
        converged=False,
        stop_reason=budget.stop_reason,
        marginals=unary / np.repeat(totals, sizes[:count]),
    )


def with_exact_bounds(answer: Answer) -> Answer:
    """An exact answer, with its marginals as their own bounds."""
    if answer.marginals is None or not answer.exact:
        return answer
    return replace(answer, marginal_bounds=np.stack([answer.marginals] * 2, axis=1))
