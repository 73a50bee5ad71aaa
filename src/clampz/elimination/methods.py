"""`exact`, and what it would cost."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ..core.answer import Answer
from ..core.budget import DEFAULT_MEMORY, Budget, format_bytes
from ..errors import LimitError
from ..models import Model
from ..result import Result
from ..simplify.reduction import Reduction, simplify
from ..simplify.running import run_method
from ..simplify.trivial_bounds import trivial_bounds, with_exact_bounds
from .exact.choose import Route, cover_route, direct_route
from .exact.plan import MAX_BITS, ExactPlan
from .orders import OrderSearch

_LONGEST_COVER = 600.0  # With no time limit, a cover that may take more seconds is refused and not begun.


@dataclass(frozen=True)
class ExactCost:
    """What exact elimination with marginals would take, by the best order found."""

    width: int | None  #: None if no order keeps the tables below 2^62 entries.
    operations: float
    memory: float  #: Bytes.
    seconds: float  #: A rough estimate.


def exact_cost(model: Model, budget: Budget) -> ExactCost:
    simple = simplify(model).model
    if not len(simple.cardinalities):
        return ExactCost(0, 0, 0, 0)
    plan = OrderSearch(simple._outline(), budget).improve(budget, seconds=0.5)
    if plan is None:
        return ExactCost(None, math.inf, math.inf, math.inf)
    return ExactCost(
        plan.width, plan.operations, _bytes_needed(plan, True, budget), plan.seconds(True, budget.threads)
    )


def exact(
    model: Model,
    *,
    time_limit: float | None = None,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    marginals: bool = True,
    factor_marginals: bool = False,
    marginal_bounds: bool = False,
    progress: bool | None = None,
) -> Result:
    """Exact log Z and marginals by variable elimination, or by enumerating a cover where that is faster.

    The arguments are those of `solve`, except that by default the time is not limited. With
    `marginal_bounds`, each marginal is its own interval.

    Returns:
        The exact result or, after Ctrl-C, one with crude bounds.

    Raises:
        LimitError: If neither the best order found nor a cover fits the limits, before any table is
            allocated; and on reaching `time_limit` without log Z. With no time limit, a cover must take
            no more than about ten minutes.

    Examples:
        >>> model = cz.IsingModel([0.1] * 9, cz.lattice((3, 3)), [0.5] * 12)
        >>> round(cz.exact(model).log_z, 4)
        8.0907
    """
    budget = Budget.start(
        time_limit=time_limit, memory=memory, max_width=max_width, threads=threads, seed=seed
    )
    backward = marginals or factor_marginals or marginal_bounds

    def eliminate(reduction: Reduction) -> Answer:
        route = _fitting_route(reduction.model, budget, backward, factor_marginals)
        answer = None if route is None else route.run(budget)
        if answer is None and not budget.interrupted:
            raise LimitError(
                f"exact elimination needs more than the time limit of {time_limit:g} s; "
                "solve (--method auto) gives bounds in that time"
            )
        if answer is None:
            return trivial_bounds(reduction.model, budget)
        return with_exact_bounds(answer) if marginal_bounds else answer

    return run_method(
        "exact",
        model,
        budget,
        eliminate,
        marginals=marginals,
        factor_marginals=factor_marginals,
        progress=progress,
    )


def _fitting_route(model: Model, budget: Budget, marginals: bool, factors: bool) -> Route | None:
    """A cover needs next to no memory, so it may fit where no plan does. It gives no marginals of edges."""
    try:
        return direct_route(model, fitting_plan(model, budget, marginals), budget, marginals, factors)
    except LimitError:
        cover = None if factors else cover_route(model, budget, marginals, clamping=False)
        seconds = _LONGEST_COVER if budget.deadline == math.inf else budget.remaining
        if cover is None or cover.wall_seconds > seconds:
            raise
        return cover


def fitting_plan(model: Model, budget: Budget, marginals: bool) -> ExactPlan:
    """A plan for a simple model that fits the budget's memory and width, or LimitError."""
    search = OrderSearch(model._outline(), budget)
    plan = search.improve(budget, seconds=0.2)
    if plan is not None and plan.largest < 2**10 * min(budget.memory, budget.max_entries):
        plan = search.improve(budget, seconds=2)
        if plan is not None and not plan.fits(marginals, budget.memory, budget.max_entries):
            plan = search.improve(budget, math.inf, min(2, 100 * search.trial_seconds))
    advice = "solve (--method auto) gives bounds instead"
    if plan is None:
        raise LimitError(
            f"exact elimination needs a table of more than 2^{MAX_BITS} entries by every order found, "
            f"and the memory limit is {format_bytes(budget.memory)}; {advice}"
        )
    if plan.fits(marginals, budget.memory, budget.max_entries):
        return replace(plan, tables=model.tables)
    need = f"the width is {plan.width}, so exact elimination needs"
    if budget.max_width is not None and plan.largest > budget.max_entries:
        raise LimitError(
            f"{need} a table of 2^{math.log2(plan.largest):.3g} entries, "
            f"and the width limit of {budget.max_width} allows 2^{math.log2(budget.max_entries):.0f}; "
            f"{advice}"
        )
    raise LimitError(
        f"{need} {format_bytes(_bytes_needed(plan, marginals, budget))} for tables of up to "
        f"2^{math.log2(plan.unordered.sizes.max()):.3g} entries, "
        f"and the memory limit is {format_bytes(budget.memory)}; {advice}"
    )


def _bytes_needed(plan: ExactPlan, marginals: bool, budget: Budget) -> float:
    if plan.operations > 2**55:  # places would overflow
        return 8.0 * (1 + marginals) * float(plan.unordered.sizes.max())
    return plan.layout(marginals, budget.memory).bytes
