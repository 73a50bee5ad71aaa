"""Running a policy on one problem. This is where the limits on time and memory are enforced.

The driver takes the policy's rows in order. It asks each engine for a quote, lets it run if that fits, and
puts every finding in the ledger. It stops as soon as the query is answered. Once the time has ended it runs
only what costs nothing.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.answer import Answer, Turn
from ..core.budget import Budget
from ..core.costs import UNLIMITED
from ..core.engine import Contest, Engine, Query, Row
from ..core.ledger import Ledger
from ..simplify.problem import Problem
from ..simplify.rounding import allowance_for

_NOT_WORTH_A_TURN = 0.1  # of what all the contenders might gain
_IN_REACH = 1.5  # times as far off as the best bound; more time seldom makes up for more
_LONG_SHOT = 0.01  # the chance that it does
_Kind = type[Engine[Any]]


class Driver:
    def __init__(self, problem: Problem, query: Query, budget: Budget) -> None:
        self._problem, self._query, self._budget = problem, query, budget
        self.ledger = Ledger(query.risk, partial(allowance_for, problem.model))
        self._engines: dict[_Kind, Engine[Problem]] = {}

    def steps(self) -> Iterator[None]:
        """Run the policy to its end, pausing after each finding that leaves the query open."""
        for step in self._query.policy:
            if self.is_answered:
                return
            if isinstance(step, Contest):
                yield from self._hold(step)
            elif step.when is None or step.when(self._problem, self._query, self.ledger):
                has_run = yield from self._turn(step.engine, self._seconds(step))
                if has_run and step.is_last:
                    return

    def finish(self) -> Answer:
        for _ in self.steps():
            pass
        return self.answer()

    @property
    def is_answered(self) -> bool:
        query, ledger = self._query, self.ledger
        if query.task == "draw":
            return ledger.impossible or (ledger.draws is not None and ledger.draws.exact)
        if ledger.is_exact(query.needs_marginals):
            return True
        if query.marginal_bounds and ledger.marginal_bounds is None:
            return False
        return ledger.gap <= query.gap and (not query.needs_marginals or ledger.has_marginals)

    def _hold(self, contest: Contest) -> Iterator[None]:
        """Share time between the leaders on each side, by the distance from the bound to the estimate."""
        ledger, seconds = self.ledger, self._seconds(contest)
        able = [
            kind for kind in contest.engines if kind.name in ledger.bounds_by and self._fits(kind, seconds)
        ]
        stakes = self._stakes(able, contest.margin)
        total = sum(stakes.values())
        chosen = [kind for kind in able if stakes[kind] >= _NOT_WORTH_A_TURN * total]
        if contest.margin > 1 and len(chosen) < 2:  # nothing is left to settle
            return
        end = self._budget.remaining - seconds
        for place, kind in enumerate(chosen):  # what one leaves goes to the next
            if not self.is_answered:
                rest = sum(stakes[each] for each in chosen[place:])
                time_left = seconds if math.isinf(end) else self._budget.remaining - end
                yield from self._turn(kind, max(time_left, 0.0) * (stakes[kind] / rest if rest else 1.0))

    def _stakes(self, able: list[_Kind], margin: float) -> dict[_Kind, float]:
        """The nats that each engine plays for. A side counts for little if none comes near its best bound."""
        ledger = self.ledger
        middle, stakes = ledger.estimate().log_z, dict.fromkeys(able, 0.0)
        for side, best in enumerate((ledger.lower, ledger.upper)):
            distances = {kind: abs(ledger.bounds_by[kind.name][side] - middle) for kind in able}
            nearest = min(distances.values(), default=math.inf)
            leaders = [kind for kind in able if distances[kind] <= margin * nearest]
            stake = abs(best - middle) if math.isfinite(best) else 1.0
            if nearest > _IN_REACH * stake and math.isfinite(best):
                stake *= _LONG_SHOT
            for kind in leaders:
                stakes[kind] += stake / len(leaders)
        return stakes

    def _seconds(self, step: Row | Contest) -> float:
        return min(step.share * min(self._budget.remaining, UNLIMITED), step.at_most)

    def _fits(self, kind: _Kind, seconds: float) -> bool:
        if kind not in self._engines:
            self._engines[kind] = kind(self._problem, self._query, self.ledger)
        budget = self._budget_for(kind)
        quote = self._engines[kind].quote(seconds, budget)
        return quote is not None and quote.fits(seconds, budget)

    def _budget_for(self, kind: _Kind) -> Budget:
        """The call's budget, less the memory that paused engines hold."""
        held = sum(engine.bytes_held for other, engine in self._engines.items() if other is not kind)
        return replace(self._budget, memory=max(0, self._budget.memory - int(held))) if held else self._budget

    def _turn(self, kind: _Kind, seconds: float) -> Generator[None, None, bool]:
        budget, ledger = self._budget, self.ledger
        began = budget.elapsed
        if not self._fits(kind, seconds):
            return False
        estimate = None
        for finding in self._engines[kind].run(seconds, self._budget_for(kind)):
            ledger.add(kind.name, finding)
            if finding.estimate is not None and finding.estimate.basis != "bounds":
                estimate = finding.estimate.log_z
            if self.is_answered:
                break
            yield
        lower, upper = ledger.bounds_by.get(kind.name, (-math.inf, math.inf))
        ledger.turns.append(Turn(kind.name, budget.elapsed - began, lower, estimate, upper))
        return True

    def answer(self) -> Answer:
        """What is known now, with the reason why the work would end here."""
        query, budget = self._query, self._budget
        answer = replace(self.ledger.answer(query.needs_marginals), state=self._problem.hints)
        if answer.exact:
            return answer
        reason = "gap" if answer.gap <= query.gap else "time" if budget.expired else "iterations"
        return replace(
            answer, converged=reason == "gap", stop_reason="interrupted" if budget.interrupted else reason
        )
