"""Exact log Z, marginals and best states for many sets of weights on one graph, with one search for an order.

Narrow plans run on plain weights, with the sets side by side in lanes. Wide plans, and sets whose range is
too great for plain weights, run one at a time on logs, as `exact` does.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._arrays import Floats, Integers, frozen, positions_of, sums_by
from ..core.answer import Answer
from ..core.budget import Budget
from ..errors import LimitError
from ..models import FactorGraph, Model, Tables
from ..simplify.conflicts import despite_conflicts
from ..simplify.reduction import simplify
from ..simplify.rounding import LARGE
from ..simplify.running import empty_answer
from .exact.lanes import max_sum_in_lanes, sum_product, sum_product_in_lanes
from .exact.plan import ExactPlan, plan_exact
from .exact.run import run_exact
from .methods import fitting_plan
from .orders import restricted_order

_MOST_LANES = 64  # So many are enough to hide the cost of starting a loop.
_FEWEST_LANES = 4  # Fewer would not fill a vector.
_CACHED_ENTRIES = 1 << 16  # A step stays in the cache if it has so many entries over all its lanes.
_PLAIN_ENTRIES = 4_000_000  # One kernel call takes at most so many, since Ctrl-C must wait for it.
_BYTES_PER_ENTRY = 32  # No entry takes more.
_MOST_ROUNDING = 1e-6  # A batch has no bounds to show rounding in, so it refuses more than this.
_CANCELLING = 2e4  # Terms may be so many times a best score, which then keeps ten digits on a long chain.
_WORTH_A_THREAD = 1_000_000  # A batch of fewer entries runs on one thread.


def lanes_for(plan: ExactPlan, entries: int, count: int, budget: Budget) -> int:
    """How many of `count` sets of so many weights to run side by side; 0 if the plan is too large for one."""
    room = min(_PLAIN_ENTRIES, budget.memory / _BYTES_PER_ENTRY / budget.threads)
    if plan.operations + entries > room or plan.largest > budget.max_entries:
        return 0
    lanes = int(min(_MOST_LANES, room / (plan.operations + entries), _CACHED_ENTRIES / plan.largest))
    return lanes if min(lanes, count) >= _FEWEST_LANES else 1


def _threads_for(plan: ExactPlan, count: int, budget: Budget) -> Budget:
    return budget if plan.operations * count > _WORTH_A_THREAD else replace(budget, threads=1)


class BatchedPlan:
    """For a unary factor on each variable, followed by factors with these scopes."""

    def __init__(self, cardinalities: Integers, arities: Integers, scopes: Integers, budget: Budget) -> None:
        self._count = count = len(cardinalities)
        self.shape = shape = Tables.build(
            cardinalities.copy(),
            np.concatenate([np.ones(count, np.int64), arities]),
            np.concatenate([np.arange(count), scopes]),
            np.zeros(0),
        )
        self._plan = fitting_plan(FactorGraph._trusted(shape), budget, True) if count else None

    @property
    def width(self) -> int:
        return 0 if self._plan is None else self._plan.width

    def _hosts(self, is_shared: bool) -> Integers:
        """For each factor, the first that has the same table."""
        hosts = np.arange(self.shape.factor_count)
        return np.minimum(hosts, self._count) if is_shared else hosts

    def model_of(self, logs: Floats, is_shared: bool, offset: float) -> FactorGraph:
        values = logs[positions_of(self.shape.starts, self._hosts(is_shared))]
        return FactorGraph._trusted(self.shape._replace(values=frozen(values), offset=offset))

    def best(self, logs: Floats, is_shared: bool, budget: Budget, offset: float) -> tuple[Floats, Integers]:
        """The best score and its states for each row, as in `run`; NaN where the caller must find them.

        The terms of a score s add up, in size, to at most |s| and twice the positive ones. So where those are
        not large against s, neither it nor a rival that comes near it has lost digits by cancelling.
        """
        plan, hosts = self._plan, self._hosts(is_shared)
        scores, states = np.full(len(logs), np.nan), np.zeros((len(logs), self._count), np.int64)
        if plan is not None and (lanes := lanes_for(plan, logs.shape[1], len(logs), budget)):

            def run_lanes(first: int) -> None:
                rows = slice(first, first + lanes)
                max_sum_in_lanes(plan.unordered, hosts, logs[rows], scores[rows], states[rows])

            _threads_for(plan, len(logs), budget).map(run_lanes, range(0, len(logs), lanes))
        scores += offset
        positive = len(hosts) * logs.max(axis=1, initial=0.0) + max(offset, 0.0)
        return np.where(positive <= _CANCELLING * np.maximum(1.0, np.abs(scores)), scores, np.nan), states

    def run(
        self, logs: Floats, is_shared: bool, unary: bool, others: bool, budget: Budget, offset: float = 0.0
    ) -> tuple[Floats, Floats]:
        """log Z for each row of log-weights, and the marginals in the same layout, if any are wanted.

        With `is_shared`, a row holds one table for all the later factors, and their marginals are added up.
        `unary` and `others` say whose marginals are wanted.
        """
        hosts, plan = self._hosts(is_shared), self._plan
        wanted = np.where(hosts < self._count, unary, others)
        log_z, marginals = (
            np.full(len(logs), np.nan),
            np.empty((len(logs) * (unary or others), logs.shape[1])),
        )
        if plan is not None and (lanes := lanes_for(plan, logs.shape[1], len(logs), budget)):

            def run_lanes(first: int) -> None:
                rows = slice(first, first + lanes)
                if lanes > 1 or is_shared:
                    sum_product_in_lanes(
                        plan.unordered, hosts, logs[rows], wanted, log_z[rows], marginals[rows]
                    )
                else:
                    log_z[first], marginals[rows] = sum_product(plan.unordered, logs[first], wanted)

            _threads_for(plan, len(logs), budget).map(run_lanes, range(0, len(logs), lanes))
        log_z += offset
        for row in np.flatnonzero(np.isnan(log_z) | (abs(offset) > LARGE * np.maximum(1, np.abs(log_z)))):
            found = self._on_logs(logs[row], offset, is_shared, len(marginals) > 0, budget)
            log_z[row], marginals[row : row + 1] = found
        if len(marginals):
            marginals[log_z == -np.inf] = 0.0
        return log_z, marginals

    def _on_logs(
        self, logs: Floats, offset: float, is_shared: bool, backward: bool, budget: Budget
    ) -> tuple[float, Floats]:
        model = self.model_of(logs, is_shared, offset)
        solve = partial(self._exactly, backward=backward, budget=budget)
        answer = despite_conflicts(solve(model), model, solve, budget)
        if answer.gap > _MOST_ROUNDING * max(1.0, abs(answer.log_z)) or answer.drift > _MOST_ROUNDING:
            raise LimitError(
                "large weights cancel or conflict, so that rounding would spoil log Z or its gradients; "
                "solve gives bounds"
            )
        if answer.factor_marginals is None:
            return answer.log_z, np.zeros(len(logs))
        sources = positions_of(self.shape.starts, self._hosts(is_shared))
        return answer.log_z, sums_by(sources, answer.factor_marginals, len(logs))

    def _exactly(self, model: Model, backward: bool, budget: Budget) -> Answer:
        reduction = simplify(model, track_factors=backward).centred()
        if not len(reduction.variables):
            return reduction.lift(empty_answer(reduction.model))
        if model.tables.factor_count == self.shape.factor_count:
            assert self._plan is not None
            plan = plan_exact(reduction.model.tables, restricted_order(self._plan.order, reduction.variables))
        else:  # a conflict has added factors
            plan = fitting_plan(reduction.model, budget, backward)
        answer = None if plan is None else run_exact(plan, budget, backward)
        if answer is None or not answer.exact:  # with no limit on time, only Ctrl-C stops it
            raise KeyboardInterrupt
        return reduction.lift(answer)
