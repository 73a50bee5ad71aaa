"""Bounding a branch of a search in the way that served its parent best."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._arrays import Floats, Integers, owners_of, starts_of, sums_by
from ..core.answer import Answer
from ..core.budget import Budget
from ..core.finding import Finding
from ..core.ledger import Ledger
from ..core.slices import Work, finish
from ..elimination.bounded.scheme import Kind, Scheme
from ..elimination.exact.plan import plan_exact
from ..elimination.exact.run import run_exact
from ..elimination.program import NONE, Program
from ..models import Model
from ..simplify.feasibility import Constraints
from ..simplify.reduction import Reduction
from ..simplify.rounding import allowance_for
from ..simplify.trivial_bounds import trivial_bounds, with_exact_bounds
from .rounds import Effort, estimate_of, lower_round, propagated, run_round, upper_round

_EFFORT = Effort(0.25, 5)  # A branch gets few passes, and stops them early, since more branches gain more.
_CANDIDATES = 3  # So many variables are proposed for clamping.
_UNSPLIT = 1e-3  # A table with no split scores this, to break ties.
_CERTAIN = 0.1  # A variable with no doubt keeps this share of its score, for the same reason.
_EXACT_IS_CHEAPER = 4  # A dozen approximate passes cost as much as one on tables of so many more bits.


@dataclass(frozen=True)
class WarmStart:
    """The scheme and the table size that served a model, and what they found."""

    scheme: Scheme
    bits: float
    with_factors: bool
    anchor: Integers | None = None  #: The parent's best assignment, where the branch allows it.
    beliefs: Floats | None = None  #: Those of the parent's upper bound.
    candidates: tuple[int, ...] = ()  #: Variables worth clamping, best first.

    def restricted(self, reduction: Reduction) -> "WarmStart":
        """The same for a reduction of the model that this was made for."""
        variables, sizes = reduction.variables, reduction.model.cardinalities
        states, anchor = reduction.kept_states, None
        if self.anchor is not None:
            wanted = np.repeat(
                (starts_of(reduction.original.cardinalities)[:-1] + self.anchor)[variables], sizes
            )
            found = np.flatnonzero(states == wanted)
            anchor = found - starts_of(sizes)[:-1] if len(found) == len(sizes) else None
        return replace(
            self,
            scheme=self.scheme.restricted(variables),
            anchor=anchor,
            beliefs=None if self.beliefs is None else self.beliefs[states],
        )

    def lifted(self, reduction: Reduction, earlier: "WarmStart") -> "WarmStart":
        """The way back, to the model that `earlier` was made for."""
        beliefs = None
        if self.beliefs is not None:
            beliefs = np.zeros(len(reduction.allowed))
            beliefs[reduction.kept_states] = self.beliefs
        return replace(
            earlier,
            anchor=None if self.anchor is None else reduction.lift_states(self.anchor[None])[0],
            beliefs=beliefs,
            candidates=tuple(reduction.variables[list(self.candidates)].tolist()),
        )


def bound_from(model: Model, start: WarmStart, budget: Budget) -> Answer:
    """An exact answer if that is no dearer, or else one round on each side. Its state is the next start."""
    bits = min(start.bits + _EXACT_IS_CHEAPER, math.log2(budget.max_entries))
    plan = plan_exact(model.tables, start.scheme.order, bits)
    if plan is not None and plan.fits(True, budget.memory, budget.max_entries):
        answer = run_exact(plan, budget, True)
        if answer is not None and answer.exact:
            return with_exact_bounds(answer)
    ledger = Ledger(rounding=partial(allowance_for, model))
    ledger.add("trivial", Finding.of(trivial_bounds(model, budget), -math.inf))
    if start.anchor is not None:
        _offer(model, start.anchor, ledger)
    start = replace(start, candidates=(int(start.scheme.order[-1]),))
    start = finish(_both_sides(model, start, ledger, budget), budget) or start
    ledger.add("trivial", Finding(marginal_bounds=np.tile([0.0, 1.0], (int(model.cardinalities.sum()), 1))))
    state = replace(start, anchor=ledger.assignment)
    return replace(ledger.answer(True), method=start.scheme.kind.method, assignment=None, state=state)


def _offer(model: Model, states: Integers, ledger: Ledger) -> None:
    if (score := float(model.log_weight(states[None])[0])) > -math.inf:
        ledger.add("anchor", Finding(assignment=states, score=score))


def _both_sides(model: Model, start: WarmStart, ledger: Ledger, budget: Budget) -> Work[WarmStart]:
    tables, scheme = model.tables, start.scheme
    if (passes := (yield from scheme.build(tables, start.bits, budget.memory))) is None:
        return start
    beliefs = (
        yield from run_round(upper_round(passes, scheme.kind, ledger, _EFFORT), "above", ledger)
    ).beliefs
    beliefs = start.beliefs if beliefs is None else beliefs
    start = replace(start, beliefs=beliefs, candidates=worth_clamping(passes.program, beliefs))
    if ledger.assignment is None and not ledger.impossible and tables.values.min() == -math.inf:
        constraints = Constraints(tables)
        states = constraints.find(passes.unary if beliefs is None else beliefs, budget.within(0.0))
        if states is not None:
            _offer(model, states, ledger)
        elif constraints.contradictory:
            ledger.add("sat", Finding(upper=-math.inf))
    if scheme.kind is Kind.WEIGHTED:
        del passes
        passes = yield from replace(scheme, kind=Kind.BUCKETS).build(tables, start.bits, budget.memory)
    if passes is not None and not ledger.impossible:
        passes.is_fresh = True
        if (value := (yield from propagated(passes, beliefs, _EFFORT.most_passes))[-1]) > -math.inf:
            ledger.add(
                "join graph", Finding(estimate=estimate_of(passes, value, "propagation", start.with_factors))
            )
        yield from run_round(lower_round(passes, ledger, _EFFORT, start.with_factors), "below", ledger)
    return start


def worth_clamping(program: Program, beliefs: Floats | None) -> tuple[int, ...]:
    """The variables in most splits, favouring those that the upper bound is unsure of."""
    splits, sizes = np.flatnonzero(program.shifts != NONE), program.cardinalities
    is_split = np.zeros(len(program.sizes))
    is_split[program.outputs[splits]] = 1.0
    scores = sums_by(
        program.scopes.astype(np.int64), (is_split + _UNSPLIT)[owners_of(program.scope_starts)], len(sizes)
    )
    scores += 2 * np.bincount(program.variables[splits], minlength=len(sizes))
    if beliefs is not None:
        entropies = -np.add.reduceat(
            beliefs * np.log(np.where(beliefs > 0, beliefs, 1.0)), starts_of(sizes)[:-1]
        )
        scores *= _CERTAIN + entropies / np.log(sizes)
    return tuple(np.argsort(-scores / np.log(sizes), kind="stable")[:_CANDIDATES].tolist())
