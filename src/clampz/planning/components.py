"""Disconnected parts, each solved by the whole portfolio."""

import math
from collections.abc import Iterator, Sequence

from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import Goal, Offer, Parts, Reducer, Step
from ..core.finding import Finding
from ..core.ledger import Ledger
from ..simplify.components import Component, is_connected, multiply_parts, split_components
from ..simplify.problem import Problem

_SECONDS_PER_LINK = 1e-7  # Finding the components takes this long for each link...
_BYTES_PER_ENTRY = 50  # ...and copying them takes so much for each number.


class Components(Reducer[Problem]):
    """Z is the product of the parts' Z, so bounds on log Z add."""

    name = "components"
    parts: Sequence[Component] = ()

    def offers(self, budget: Budget) -> Iterator[Offer]:
        traits = self.problem.traits
        yield Offer(
            (Goal.EXACT,), _SECONDS_PER_LINK * (traits.links + traits.count), _BYTES_PER_ENTRY * traits.stored
        )

    def work(self, offer: Offer, budget: Budget) -> Step:
        if not is_connected(self.problem.model) and len(parts := split_components(self.problem.model)) > 1:
            self.parts = parts
            yield Parts([self.part_problem(index, part) for index, part in enumerate(parts)])

    def part_problem(self, index: int, part: Component) -> Problem:
        return self.problem.part(index, part.model)

    def bounds(self, ledgers: Sequence[Ledger]) -> Finding:
        if any(ledger.impossible for ledger in ledgers):
            return Finding(upper=-math.inf)
        lower, upper = (sum(getattr(each, side) for each in ledgers) for side in ("lower", "upper"))
        return Finding(lower=self.problem.model.offset + lower, upper=self.problem.model.offset + upper)

    def combined(self, answers: Sequence[Answer], budget: Budget) -> Finding:
        whole = multiply_parts(self.problem.model, self.parts, answers, self.query.factor_marginals)
        return Finding.of(whole, math.inf)
