"""Engines that hand a smaller problem to the whole portfolio for the best assignment."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._arrays import Flags, Integers, starts_of
from ..core.answer import Answer
from ..core.budget import Budget
from ..core.engine import BOUNDS, GROWTH, Goal, Offer, Parts, Query, Reducer, Step
from ..core.executors import map_tasks, worker_count
from ..core.finding import Finding
from ..core.ledger import Ledger
from ..models import Model
from ..optimisation.cycles import Held
from ..optimisation.heuristics import favourite_states
from ..optimisation.maximiser import Maximiser
from ..optimisation.shrinking import SECONDS_PER_ENTRY, Shrunk, contract, entries_left, restricted, shrink
from ..signed.costs import ANNEALING_BYTES_PER_LINK, minor_seconds
from ..simplify.components import Component, joined_states
from ..simplify.normalisation import TIE
from ..simplify.problem import Hints, OnSpins, Problem
from ..simplify.rounding import LARGE
from ..simplify.spins import largest_weight
from .components import Components
from .distribution import FIRST_SECONDS
from .maximising import maximise

_BYTES_PER_ENTRY = 100  # Shrinking takes so much for each entry.
_SMALLER = (
    0.8  # What is left must have this share of the variables or the entries, to be worth a fresh start.
)
_ROUNDS = 5  # With its eliminations, shrinking costs about so many rounds of simplifying.
_STALE = 0.6  # Shrinking starts again if new candidates leave only this share of the entries.
_MOST_BRANCHES = 4096  # No more branches are sent to the workers.


class Shrinking(Maximiser, Reducer[Problem]):
    """Solves what is left once the states that no optimum needs, and the variables of low degree, are gone.

    Scores there differ from those here by a constant, so the gap there is the gap here.
    """

    name = "shrinking"
    _remainder: Shrunk
    _tried: Flags | None = None  # the candidates of the last step
    _sized: tuple[Flags | None, int] | None = None  # candidates, and the entries that they leave
    _lifted: tuple[Integers | None, Finding] = (
        None,
        Finding(),
    )  # the part's best assignment, and as found here

    def offers(self, budget: Budget) -> Iterator[Offer]:
        """Each time that some engine has ruled states out."""
        if (candidates := self.ledger.candidates) is None or candidates is self._tried:
            return
        entries = max(self._entries_left(), self.problem.traits.stored)
        seconds = _ROUNDS * SECONDS_PER_ENTRY * entries
        yield Offer((Goal.EXACT,), seconds, _BYTES_PER_ENTRY * entries, promise=2.0)

    def _entries_left(self) -> int:
        if self._sized is None or self._sized[0] is not self.ledger.candidates:
            self._sized = self.ledger.candidates, entries_left(self.problem.model, self.in_play())
        return self._sized[1]

    def work(self, offer: Offer, budget: Budget) -> Step:
        model, best, self._tried = self.problem.model, self.ledger.assignment, self.ledger.candidates
        work = shrink(model, self.in_play(), favourite_states(model) if best is None else best)
        entries = self._entries_left()
        while self._entries_left() >= _STALE * entries:
            try:
                yield next(work)
            except StopIteration as stop:
                yield from self._handed_over(stop.value)
                return

    def _handed_over(self, remainder: Shrunk) -> Step:
        if not len(remainder.model.cardinalities):
            yield self.proved(None if remainder.impossible else remainder.lift_states(remainder.guide))
            return
        part, traits = Problem(remainder.model, Hints(start=remainder.guide)), self.problem.traits
        if part.traits.count < _SMALLER * traits.count or part.traits.entries < _SMALLER * traits.entries:
            self._remainder = remainder
            yield Parts([part])

    def bounds(self, ledgers: Sequence[Ledger]) -> Finding:
        (ledger,) = ledgers
        if (states := ledger.assignment) is None:
            return Finding(upper=-math.inf if ledger.impossible else math.inf)
        if states is not self._lifted[0]:
            self._lifted = states, self.found(self._remainder.lift_states(states))
        return replace(self._lifted[1], upper=self._lifted[1].score + ledger.gap, method=ledger.method)


class Contraction(OnSpins, Shrinking):
    """The same for spins, without the ties that the packing has settled and the spins of up to three ties."""

    name = "contraction"
    _held: Held | None = None  # as of the last step
    _has_begun = False

    def offers(self, budget: Budget) -> Iterator[Offer]:
        links = self.problem.traits.links + 2 * self.problem.traits.count
        is_new = not self._has_begun or self.ledger.note(Held) is not self._held
        # Couplings are added up here, so a huge one would round the others away.
        if is_new and largest_weight(self.model) <= LARGE:
            yield Offer((Goal.EXACT,), minor_seconds(links), ANNEALING_BYTES_PER_LINK * links, promise=2.0)

    def work(self, offer: Offer, budget: Budget) -> Step:
        model, best = self.model, self.ledger.assignment
        self._held, self._has_begun = self.ledger.note(Held), True
        yield from self._handed_over(
            contract(model, self._held, favourite_states(model) if best is None else best)
        )


class BestOfParts(Maximiser, Components):
    """The scores of disconnected parts add, and so do their bounds."""

    name = "components"
    _joined: tuple[list[Integers | None], Finding] = [], Finding()  # the parts' best, and as found here

    def part_problem(self, index: int, part: Component) -> Problem:
        problem, known = super().part_problem(index, part), self.ledger.assignment
        problem.hints["start"] = None if known is None else known[part.variables]
        return problem

    def bounds(self, ledgers: Sequence[Ledger]) -> Finding:
        if any(ledger.impossible for ledger in ledgers):
            return Finding(upper=-math.inf)
        pieces, uppers = [each.assignment for each in ledgers], [each.upper for each in ledgers]
        is_new = not self._joined[0] or any(a is not b for a, b in zip(pieces, self._joined[0], strict=True))
        if is_new and (states := joined_states(self.parts, pieces)) is not None:
            self._joined = pieces, self.found(states)
        found, upper = self._joined[1], math.fsum(uppers) + 2 * TIE * sum(map(abs, uppers))
        method = "+".join(dict.fromkeys(name for each in ledgers for name in each.method.split("+")))
        return replace(
            found, upper=upper if any(each.gap for each in ledgers) else found.score, method=method
        )

    def combined(self, answers: Sequence[Answer], budget: Budget) -> Finding:
        return Finding()


class SharedSearch(Maximiser):
    """Halves the busiest variables' states until each worker has a branch. The highest bound holds."""

    name = "executor"
    _seconds = 0.0  # of the last step

    def offers(self, budget: Budget) -> Iterator[Offer]:
        if self.query.executor is not None and self.problem.traits.has_tables:
            seconds = max(FIRST_SECONDS, GROWTH * self._seconds)
            yield Offer(BOUNDS, seconds, promise=2.0, shortest=max(FIRST_SECONDS / GROWTH, 2 * self._seconds))

    def work(self, offer: Offer, budget: Budget) -> Step:
        model, executor, self._seconds = self.problem.model, self.query.executor, offer.seconds
        assert executor is not None
        count = max(1, min(worker_count(executor), _MOST_BRANCHES).bit_length() - 1)
        variables = np.argsort(-np.bincount(model.tables.scopes), kind="stable")[:count]
        halves = list(itertools.product((0, 1), repeat=len(variables)))
        shared = model, variables, self.ledger.assignment, replace(self.query, executor=None)
        uppers = [math.inf] * len(halves)
        for index, answer in map_tasks(
            executor, _search_branch, shared, halves, budget.within(offer.seconds)
        ):
            uppers[index] = answer.upper
            yield replace(self.found(answer.assignment, max(uppers)), method=answer.method)


def _search_branch(
    shared: tuple[Model, Integers, Integers | None, Query], halves: tuple[int, ...], budget: Budget
) -> Answer:
    model, variables, start, query = shared
    firsts = starts_of(model.cardinalities)
    allowed = np.ones(firsts[-1], np.bool_)
    for variable, half in zip(variables.tolist(), halves, strict=True):
        allowed[firsts[variable] + half : firsts[variable + 1] : 2] = False
    answer = maximise(restricted(model, allowed), query, budget, earlier=Hints(start=start))
    return replace(answer, state=None, turns=())
