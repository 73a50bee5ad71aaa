"""Disconnected parts, each solved by the whole policy on its own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import Engine, Quote
from ..core.finding import Finding
from ..simplify.components import Part, multiply_parts, split_components
from ..simplify.problem import Problem
from ..simplify.trivial_bounds import trivial_bounds
from .driver import Driver

_SECONDS_PER_ENTRY, _BYTES_PER_ENTRY = 6e-8, 50
_LEAST_SHARE = 0.5  # of an even split, so that a small part which is hard still gets time


class Components(Engine[Problem]):
    """Z is the product of the parts' Z, so bounds on log Z add; and so do bounds on the best score."""

    name = "components"

    @cached_property
    def _parts(self) -> list[Part]:
        parts = split_components(self.problem.model)
        return parts if len(parts) > 1 else []  # a lone part would only be a copy to hold

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        entries = self.problem.traits.stored
        quote = Quote(_SECONDS_PER_ENTRY * entries, _BYTES_PER_ENTRY * entries)
        return quote if quote.fits(seconds, budget) and len(self._parts) > 1 else None

    def run(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        """The smallest part comes first, so that time which it does not need goes to the larger ones."""
        parts, model = self._parts, self.problem.model
        answers: list[Answer] = [trivial_bounds(part.model, budget) for part in parts]
        sizes, query = (
            [len(part.variables) for part in parts],
            replace(self.query, gap=self.query.gap / len(parts)),
        )
        risks = self.ledger.allowance.take(budget.seed).split(len(parts))
        for index, part in enumerate(parts):
            share = max(sizes[index] / sum(sizes[index:]), _LEAST_SHARE / (len(parts) - index))
            own = budget.within(share * budget.remaining)
            driver = Driver(
                self.problem.part(index, part.model),
                replace(query, risk=risks[index].risk),
                replace(own, seed=risks[index].seed),  # with one seed, the parts' samples would be correlated
            )
            others = answers[:index] + answers[index + 1 :]
            lower, upper = (
                model.offset + sum(getattr(each, side) for each in others) for side in ("lower", "upper")
            )
            for _ in driver.steps():
                if query.task == "sum":
                    ledger = driver.ledger
                    yield Finding(
                        lower=lower + ledger.lower, upper=upper + ledger.upper, withdraws=bool(ledger.refuted)
                    )
            answers[index] = driver.answer()
            self.ledger.turns += answers[index].turns
            if answers[index].impossible:
                break
        yield Finding.of(multiply_parts(model, parts, answers))
