"""Engines that hand a smaller problem to the whole policy for the best assignment."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._arrays import Integers, starts_of
from ..core.answer import Answer
from ..core.budget import Budget
from ..core.costs import INSTANT
from ..core.engine import Query, Quote
from ..core.executors import map_tasks, worker_count
from ..core.finding import Finding
from ..models import Model
from ..optimisation.heuristics import favourite_states
from ..optimisation.maximiser import Maximiser
from ..optimisation.shrinking import Remainder, entries_left, restricted, shrink
from ..simplify.components import Part, split_components
from ..simplify.normalisation import TIE, tops
from ..simplify.problem import Hints, Problem
from .driver import Driver
from .maximising import maximise

_SECONDS_PER_STATE, _BYTES_PER_STATE = 1e-7, 100  # of the variables, once for each factor, or of the entries
_SMALLER = 0.8  # of the variables or the entries, to be worth a fresh start
_MOST_BRANCHES = 4096
_LEAST_SHARE = 0.5  # of an even split, so that a small part which is hard still gets time


def _driven(problem: Problem, start: Integers | None, query: Query, budget: Budget) -> Iterator[Driver]:
    """The driver after each of its findings, and at its end."""
    problem.hints["start"] = start
    driver = Driver(problem, query, budget)
    for _ in driver.steps():
        yield driver
    yield driver


class Shrinking(Maximiser):
    """Solves what is left once the states that no optimum needs, and the variables of low degree, are gone.

    Scores there differ from those here by a constant, so the gap there is the gap here.
    """

    name = "shrinking"
    _remainder: Remainder | None = None
    _tried = (-1, 0.0)

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        traits, best = self.problem.traits, self.ledger.assignment
        if budget.expired:
            return None
        entries = entries_left(self.problem.model, allowed := self.scores.in_play(best))
        if not Quote(INSTANT + _SECONDS_PER_STATE * entries, _BYTES_PER_STATE * entries).fits(
            seconds, budget
        ):
            return None
        if self._tried == (state := (int(allowed.sum()), self.ledger.score)):
            return None
        self._tried, guide = state, favourite_states(self.problem.model) if best is None else best
        self._remainder = remainder = shrink(self.problem.model, allowed, guide, budget.within(seconds))
        if len(remainder.model.cardinalities) < _SMALLER * traits.count:
            return Quote(0, 0)
        return Quote(0, 0) if Problem(remainder.model).traits.entries < _SMALLER * traits.entries else None

    def search(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        remainder = self._remainder
        assert remainder is not None
        if not len(remainder.model.cardinalities):
            yield self.proved(None if remainder.impossible else remainder.lift_states(remainder.guide))
            return
        finding, seen = Finding(), None
        for driver in _driven(Problem(remainder.model), remainder.guide, self.query, budget):
            ledger = driver.ledger
            if ledger.assignment is not None and ledger.assignment is not seen:
                finding = self.found(remainder.lift_states(seen := ledger.assignment))
            upper = math.inf if seen is None and not ledger.impossible else finding.score + ledger.gap
            yield replace(finding, upper=upper, method=ledger.answer().method, withdraws=bool(ledger.refuted))
        self.ledger.turns += ledger.turns


class BestOfParts(Maximiser):
    """Disconnected parts, the smallest first. Their scores add, and so do their bounds."""

    name = "components"

    @cached_property
    def _parts(self) -> list[Part]:
        return split_components(self.problem.model)

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        size = self.problem.traits.states + self.problem.traits.links
        quote = Quote(INSTANT + _SECONDS_PER_STATE * size, 0)
        return quote if quote.fits(seconds, budget) and len(self._parts) > 1 else None

    def search(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        parts, known = self._parts, self.ledger.assignment
        query = replace(self.query, gap=self.query.gap / len(parts))
        states = favourite_states(self.problem.model) if known is None else known.copy()
        sizes, uppers = (
            [len(part.variables) for part in parts],
            [float(tops(part.model).sum()) for part in parts],
        )
        is_exact, methods = True, dict[str, None]()
        for index, part in enumerate(parts):
            share = max(sizes[index] / sum(sizes[index:]), _LEAST_SHARE / (len(parts) - index))
            problem, turn = self.problem.part(index, part.model), budget.within(share * budget.remaining)
            seen = None
            for driver in _driven(problem, states[part.variables], query, turn):
                ledger, uppers[index] = driver.ledger, driver.ledger.upper
                is_new = ledger.assignment is not None and ledger.assignment is not seen
                if (seen := ledger.assignment) is not None:
                    states[part.variables] = seen
                upper = math.fsum(uppers) + 2 * TIE * sum(abs(each) for each in uppers if each > -math.inf)
                finding = self.found(states if is_new else None, upper)
                yield replace(finding, method=ledger.answer().method, withdraws=bool(ledger.refuted))
            is_exact &= ledger.is_exact(False)
            methods |= dict.fromkeys(ledger.answer().method.split("+"))
            self.ledger.turns += ledger.turns
        if is_exact:
            yield replace(self.proved(states), method="+".join(methods))


class SharedSearch(Maximiser):
    """Halves the busiest variables' states until each worker has a branch. The highest bound holds."""

    name = "executor"

    def quote(self, seconds: float, budget: Budget) -> Quote | None:
        return None if self.query.executor is None else Quote(INSTANT, 0)

    def search(self, seconds: float, budget: Budget) -> Iterator[Finding]:
        model, executor = self.problem.model, self.query.executor
        assert executor is not None
        count = max(1, min(worker_count(executor), _MOST_BRANCHES).bit_length() - 1)
        variables = np.argsort(-np.bincount(model.tables.scopes), kind="stable")[:count]
        halves = list(itertools.product((0, 1), repeat=len(variables)))
        shared = model, variables, self.ledger.assignment, replace(self.query, executor=None)
        uppers = [math.inf] * len(halves)
        for index, answer in map_tasks(executor, _search_branch, shared, halves, budget.within(seconds)):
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
