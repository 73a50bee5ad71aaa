"""Choosing between the two exact methods that need no branches: elimination, and enumerating a cover."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...core.answer import Answer
from ...core.budget import Budget
from ...core.costs import INSTANT, speedup
from ...models import IsingModel, Model
from .cover import plan_cover, run_cover
from .plan import ExactPlan
from .run import eliminate, last_answer

WORTH_A_SECOND_LOOK = 0.05  #: Planning a cover would cost a fair share of a route of fewer seconds.
_WORTH_THREADS = 1 << 18  # Steps on smaller tables are not shared between threads.


@dataclass(frozen=True)
class Route:
    """One way to the exact answer."""

    seconds: float  #: Nominal, on one thread.
    threads: int  #: How many it keeps busy.
    memory: float
    #: It yields nominal seconds, and answers that end with the best. It has none if the budget ends too soon.
    steps: Callable[[Budget], Iterator[float | Answer]]

    @classmethod
    def in_one_piece(
        cls, wall_seconds: float, threads: int, memory: float, run: Callable[[Budget], Answer | None]
    ) -> "Route":
        return cls(
            wall_seconds * speedup(threads), threads, memory, lambda budget: filter(None, map(run, [budget]))
        )

    @property
    def wall_seconds(self) -> float:
        return self.seconds / speedup(self.threads)

    def run(self, budget: Budget) -> Answer | None:
        return last_answer(self.steps(budget), budget, self.wall_seconds > INSTANT)


def fastest(*routes: Route | None) -> Route | None:
    return min(filter(None, routes), key=lambda route: route.wall_seconds, default=None)


def direct_route(
    model: Model, plan: ExactPlan | None, budget: Budget, marginals: bool, factors: bool
) -> Route | None:
    """The faster of elimination and enumerating a vertex cover, among those that fit the limits."""
    route = None
    if plan is not None and plan.fits(marginals, budget.memory, budget.max_entries):
        route = Route(
            plan.seconds(marginals, 1),
            budget.threads if plan.largest >= _WORTH_THREADS else 1,
            plan.layout(marginals, budget.memory).bytes,
            lambda share: eliminate(plan, share, marginals),
        )
    if factors or (route is not None and route.wall_seconds <= WORTH_A_SECOND_LOOK):
        return route
    return fastest(route, cover_route(model, budget, marginals, clamping=False))


def cover_route(model: Model, budget: Budget, marginals: bool, *, clamping: bool) -> Route | None:
    """With `clamping`, the width limit holds for each block of states, not for the whole cover."""
    cover = plan_cover(model, budget.max_entries) if isinstance(model, IsingModel) else None
    if cover is None or cover.bytes(budget.threads) > budget.memory:
        return None
    if not clamping and 2 << cover.size > budget.max_entries:
        return None
    seconds, memory = cover.seconds(marginals, budget.threads), cover.bytes(budget.threads)
    return Route.in_one_piece(
        seconds, budget.threads, memory, lambda share: run_cover(cover, share, marginals)
    )
