"""The ways to an exact answer, and which of them fits a budget."""

from collections.abc import Callable
from dataclasses import dataclass

from ..answer import Answer
from ..budget import Budget
from ..clamping.cutset import plan_cutset, run_cutset
from ..elimination.bipartite import plan_cover, run_cover
from ..elimination.exact_run import run_exact
from ..elimination.orders import OrderSearch
from ..models import IsingModel, Model

_INSTANT = 0.002  # seconds; run even with no time left, as any bound would cost as much
_WORTH_A_SECOND_LOOK = 0.05


@dataclass(frozen=True)
class Route:
    seconds: float  #: Nominal.
    run: Callable[[Budget], Answer | None]


def direct_route(
    model: Model, orders: OrderSearch, budget: Budget, marginals: bool, factors: bool
) -> Route | None:
    """The faster of elimination and enumerating a vertex cover, among those that fit the memory."""
    routes, plan = [], orders.best
    if plan is not None and plan.fits(marginals, budget.memory, budget.max_entries):
        routes.append(
            Route(plan.seconds(marginals, budget.threads), lambda share: run_exact(plan, share, marginals))
        )
    if (
        isinstance(model, IsingModel)
        and not factors
        and (not routes or routes[0].seconds > _WORTH_A_SECOND_LOOK)
    ):
        cover = plan_cover(model)
        if (
            cover is not None
            and 2 << cover.size <= budget.max_entries
            and cover.bytes(budget.threads) <= budget.memory
        ):
            routes.append(
                Route(
                    cover.seconds(marginals, budget.threads), lambda share: run_cover(cover, share, marginals)
                )
            )
    return min(routes, key=lambda route: route.seconds, default=None)


def route_within(
    seconds: float, model: Model, orders: OrderSearch, budget: Budget, marginals: bool, factors: bool
) -> Route | None:
    """A route that should take at most `seconds`, clamping a few variables if it must."""
    route, plan = direct_route(model, orders, budget, marginals, factors), orders.best
    if route is not None and route.seconds <= max(seconds, _INSTANT):
        return route
    if plan is None or plan.seconds(marginals, 1) > 3 * seconds * budget.threads:
        return None
    cutset = plan_cutset(plan, budget, marginals, seconds)
    if cutset is None:
        return None
    return Route(cutset.seconds, lambda share: run_cutset(model, cutset, share, marginals, factors))
