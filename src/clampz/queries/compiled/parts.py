"""Answering a query on the part of the model that it needs.

A part and its plan depend on which variables have evidence, not on what the evidence is, so they are kept.
Small plans run on plain weights in one kernel call, and brief ones on logs. All else goes to `solve`'s
engines, with the kept order.
A model whose tables are shared, or too large to copy, goes to them whole.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._arrays import Flags, Floats, Integers, frozen, positions_of
from ...core.answer import Answer
from ...core.budget import Budget, catching_interrupts
from ...core.display import showing
from ...core.engine import Query
from ...elimination.exact.lanes import sum_product
from ...elimination.exact.plan import ExactPlan, plan_exact
from ...elimination.exact.run import eliminate
from ...elimination.orders import OrderSearch
from ...elimination.shared_orders import ordering_quote
from ...errors import LimitError
from ...models import IsingModel, Model, PairwiseModel, Tables
from ...models.base import FREE
from ...planning.solver import infer
from ...simplify.problem import Analyses, Hints, Problem
from ...simplify.relevance import ROUNDING, Part, Relevance, can_copy_tables, part_model, part_values
from ...simplify.rounding import LARGE
from ..solve import as_requested
from .evidence import Evidence, Names

_TINY = 3_000  # Dropping tables from an elimination of fewer entries saves too little to give up exactness.
_WORTH_ORDERING = 60_000  # So many entries take about as long as one greedy order.
_PLAIN = 60_000  # Beyond so many entries, the vector loops on logs pay for their setting up.
_PLAIN_BYTES = 32  # Plain weights take at most so many for each entry.
_MOST_TOTAL = 1e5  # Sums of log-weights up to this size round well within the tolerance.
_BRIEF = 0.1  # A plan of more seconds goes to the engines, which can stop it, or find a better one.
_MOST_PARTS = 4096  # So many parts are kept at a time...
_MOST_SCOPES = 2_000_000  # ...with so many variables over all their scopes.
_SEARCH_SECONDS = 1.0  # The search for an order takes no longer than this...
_SEARCH_SHARE = 3.0  # ...or than so many runs of the plan, since many runs will follow.
_BYTES_PER_VARIABLE = 120  # While the engines run, the names, the evidence and the part hold so much...
_BYTES_PER_STATE = 24  # ...and so much for each state.
_BYTES_PER_ENTRY = 8  # A part with tables of its own adds this for each entry...
_BYTES_PER_SLOT = 60  # ...and this for each variable of each scope, with its sums and its plan.
_NONE = frozen(np.zeros(0, np.int64))


class Request(NamedTuple):
    """All that a part depends on."""

    targets: tuple[int, ...] | None  #: None for every variable.
    observed: tuple[int, ...]
    weighted: tuple[int, ...]
    slack: float  #: How far apart the bounds may move for the sake of dropping tables.
    joint: bool


class Planned(NamedTuple):
    part: Part
    plan: ExactPlan | None  #: None if the part is empty or hopelessly wide.
    wanted: Flags  #: The factors whose marginals are the answer.
    entries: slice  #: Where these lie.


class RelevantParts:
    """One model's parts. Nothing that is kept is ever written to, so threads may share it."""

    def __init__(self, names: Names, budget: Budget) -> None:
        model = names.gated
        self._model, self._firsts = model, names.firsts
        self.is_whole = not can_copy_tables(model, budget)
        seconds, quote = min(_SEARCH_SECONDS, budget.remaining / 4), ordering_quote(Problem(model))
        is_planned = not self.is_whole or (quote.seconds <= seconds and 2 * quote.memory <= budget.memory)
        if is_planned:
            self._tables = model._outline() if self.is_whole else model.tables
        else:  # Its parts then only name the targets.
            self._tables = Tables.build(model.cardinalities, _NONE, _NONE, np.zeros(0))
        self._everything, self._own = np.arange(len(model.cardinalities)), np.arange(len(names.state_names))
        self._relevance = Relevance(self._tables, self.is_whole)
        self._analysis = Analyses(min(_MOST_PARTS, _MOST_SCOPES // (1 + len(self._tables.scopes))))
        self.plan: ExactPlan | None = None  #: For the whole model, with its own evidence.
        if len(self._everything) and is_planned:
            whole = self._relevance.part(
                self._everything, self._everything, model.evidence != FREE, 0.0, False
            )
            self.plan = OrderSearch(whole.shape, budget).improve(budget, _SEARCH_SHARE, seconds)
        if self.plan is not None:
            self._relevance.order = self.plan.order.copy()

    def planned(self, request: Request, evidence: Evidence, budget: Budget) -> Planned:
        return self._analysis(request, lambda: self._plan(request, evidence, budget))

    def _plan(self, request: Request, evidence: Evidence, budget: Budget) -> Planned:
        targets = self._own if request.targets is None else np.array(request.targets, np.int64)
        is_tiny = self.plan is not None and self.plan.operations < _TINY
        part = self._relevance.part(
            targets,
            np.array(request.observed + request.weighted, np.int64),
            evidence.states != FREE,
            ROUNDING if is_tiny else max(request.slack, ROUNDING),
            request.joint,
        )
        shape = part.shape
        has_order = len(part.order) and not (self.is_whole and self.plan is None)
        plan = plan_exact(shape, part.order) if has_order else None
        is_much_smaller = 0 < 2 * (len(part.order) - len(request.observed)) < len(self._everything)
        if is_much_smaller and (plan is None or plan.operations > _WORTH_ORDERING):  # its own order is better
            plan = OrderSearch(shape, budget, part.order).improve(budget, seconds=0)
        first, end = (shape.factor_count - 1, shape.factor_count) if request.joint else (0, len(targets))
        wanted = np.zeros(shape.factor_count, np.bool_)
        wanted[first:end] = True
        return Planned(part, plan, wanted, slice(shape.starts[first], shape.starts[end]))

    def answer(
        self,
        planned: Planned,
        evidence: Evidence,
        query: Query,
        budget: Budget,
        progress: bool | None = False,
    ) -> Answer:
        """The answer for the whole model. Its marginals are those of the wanted factors alone.

        A joint has bounds if its part was solved exactly.
        """
        part = planned.part
        values = answer = None
        if not self.is_whole:
            values = part_values(self._tables, part, evidence.states, self._firsts, evidence.weights)
            answer = self._quickly(planned, values, query, budget)
        if answer is None:
            with catching_interrupts(), showing("solving", progress, budget):
                answer = self._by_engines(planned, values, evidence, query, budget)
        return _widened(answer, part.spread)

    def _quickly(self, planned: Planned, values: Floats, query: Query, budget: Budget) -> Answer | None:
        plan, constant = planned.plan, self._model.offset + planned.part.least
        if plan is None or (plan.operations > budget.max_entries and plan.largest > budget.max_entries):
            return None
        if plan.operations <= min(_PLAIN, budget.memory / _PLAIN_BYTES):
            log_z, beliefs = sum_product(plan.unordered, values, planned.wanted)
        else:
            log_z, beliefs = _on_logs(plan, values, bool(planned.wanted.any()), budget)
        if log_z == -math.inf:
            return Answer.exactly(log_z, method="exact")
        if math.isnan(log_z) or abs(constant) > LARGE * max(1.0, abs(log_z + constant)):
            return None
        marginals = beliefs[planned.entries]
        has_bounds = query.marginal_bounds or query.factor_marginals
        bounds = marginals.repeat(2).reshape(-1, 2) if has_bounds else None
        return Answer.exactly(
            log_z + constant, method="exact", marginals=marginals, marginal_bounds=bounds, risk=query.risk
        )

    def _by_engines(
        self, planned: Planned, values: Floats | None, evidence: Evidence, query: Query, budget: Budget
    ) -> Answer:
        part = planned.part
        order = part.order if planned.plan is None else planned.plan.order
        entries: slice | Integers = planned.entries
        model: Model
        is_changed = (
            len(part.variables) < len(self._everything) or evidence.weighted or query.factor_marginals
        )
        if values is not None and is_changed:
            model = part_model(part, values, self._model.offset)
        else:  # the model keeps its own kind, for which there may be better methods
            model = _weighted(self._model, evidence.weights) if evidence.weighted else self._model
            model, order = model._with(evidence=frozen(evidence.states)), part.variables[order]
            entries = positions_of(self._firsts, part.variables)[entries]
            query = replace(query, factor_marginals=False)
        hints = Hints() if self.is_whole and self.plan is None else Hints(order=order)
        held = _BYTES_PER_VARIABLE * len(self._everything) + _BYTES_PER_STATE * int(self._firsts[-1])
        held += (
            0
            if values is None
            else _BYTES_PER_ENTRY * len(values) + _BYTES_PER_SLOT * len(self._tables.scopes)
        )
        answer = as_requested(infer(model, query, budget.beside(held), None, hints), query, model)
        marginals = answer.factor_marginals if query.factor_marginals else answer.marginals
        bounds, likely = answer.marginal_bounds, answer.likely_marginal_bounds
        if query.factor_marginals:
            bounds = marginals.repeat(2).reshape(-1, 2) if answer.exact and marginals is not None else None
        return replace(
            answer,
            marginals=None if marginals is None else marginals[entries],
            marginal_bounds=None if bounds is None else bounds[entries],
            likely_marginal_bounds=None if likely is None else likely[entries],
            factor_marginals=None,
            clamped=(),
            state=None,
        )


def _on_logs(plan: ExactPlan, values: Floats, backward: bool, budget: Budget) -> tuple[float, Floats]:
    """As `sum_product`. log Z is NaN unless the plan is brief and its weights are moderate."""
    size = np.abs(values).max(where=values > -np.inf, initial=0.0)
    if size * plan.tables.factor_count > _MOST_TOTAL or plan.seconds(backward, 1) > min(
        _BRIEF, budget.remaining
    ):
        return math.nan, values
    if not plan.fits(backward, budget.memory, budget.max_entries):
        return math.nan, values
    valued = replace(plan, tables=plan.tables._replace(values=values))
    *_, answer = (each for each in eliminate(valued, budget, backward) if isinstance(each, Answer))
    return answer.log_z, values if answer.factor_marginals is None else answer.factor_marginals


def _weighted(model: Model, weights: Floats) -> Model:
    """The model with these log-likelihoods in its unary factors, unless those would round them away."""
    pairs = model._factors.as_pairs()
    if (
        pairs is None
        or np.abs(pairs.unaries.max(axis=1).repeat(pairs.size)[weights != 0]).max(initial=0) > LARGE
    ):
        raise LimitError("likelihoods on this model need a copy of its tables, which does not fit the memory")
    weights = weights.reshape(-1, pairs.size)
    if isinstance(model, IsingModel) and weights.min() > -np.inf and abs(model.offset) <= LARGE:
        fields, offset = model.fields + np.diff(weights)[:, 0] / 2, model.offset + weights.sum() / 2
        return IsingModel._trusted(fields, model.edges, model.couplings, offset)
    return PairwiseModel._trusted(pairs._replace(unaries=pairs.unaries + weights))


def _widened(answer: Answer, spread: float) -> Answer:
    """Allow for dropped tables, which were counted at their least sums; `simplify.relevance` says why."""
    if spread <= ROUNDING or answer.impossible:
        return answer
    bounds, likely = (
        None if each is None else np.minimum(each * np.exp([-spread, spread]), 1.0)
        for each in (answer.marginal_bounds, answer.likely_marginal_bounds)
    )
    return replace(
        answer,
        log_z=answer.log_z + spread / 2,
        upper=answer.upper + spread,
        likely_upper=answer.likely_upper + spread,
        marginal_bounds=bounds,
        likely_marginal_bounds=likely,
        drift=answer.drift + spread,
    )
