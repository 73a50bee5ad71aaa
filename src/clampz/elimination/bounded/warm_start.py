"""Bounding a branch of a search in the way that served its parent best."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._arrays import Floats, Integers, owners_of, starts_of, sums_by
from ...core.answer import Answer
from ...core.budget import Budget
from ...core.finding import Finding
from ...core.ledger import Ledger
from ...core.slices import Work, finish
from ...models import Model
from ...simplify.feasibility import Constraints
from ...simplify.reduction import Reduction
from ...simplify.rounding import allowance_for
from ...simplify.trivial_bounds import trivial_bounds, with_exact_bounds
from ..exact.plan import plan_exact
from ..exact.run import run_exact
from ..program import NONE, Program
from .scheme import Scheme
from .sides import Record, Side

_PASSES, _GAIN = 5, 0.25  # a branch gets few passes, and stops them early, since more branches gain more
_CANDIDATES = 3
_UNSPLIT, _CERTAIN = (
    1e-3,
    0.1,
)  # scores that break ties: for a table with no split, and a variable with no doubt
_EXACT_IS_CHEAPER = 4  # bits: a dozen approximate passes cost as much as one on tables this much larger


@dataclass(frozen=True)
class WarmStart:
    """The schemes and the table size that served a model, and what they found."""

    upper: Scheme
    lower: Scheme
    bits: int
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
            upper=self.upper.restricted(variables),
            lower=self.lower.restricted(variables),
            anchor=anchor,
            beliefs=None if self.beliefs is None else self.beliefs[states],
        )


def bound_from(model: Model, start: WarmStart, budget: Budget) -> Answer:
    """An exact answer if that is no dearer, or else one round on each side. Its state is the next start."""
    bits = min(start.bits + _EXACT_IS_CHEAPER, math.log2(budget.max_entries))
    plan = plan_exact(model.tables, start.upper.order, bits)
    if plan is not None and plan.fits(True, budget.memory, budget.max_entries):
        answer = run_exact(plan, budget, True)
        if answer is not None and answer.exact:
            return with_exact_bounds(answer)
    ledger = Ledger(rounding=partial(allowance_for, model))
    ledger.add("trivial", Finding.of(trivial_bounds(model, budget), -math.inf))
    found = Record(ledger.lower, ledger.upper, start.beliefs)
    if start.anchor is not None:
        found.offer(model, start.anchor[None])
    generator = np.random.default_rng(budget.seed)
    side = Side(model, found, found, generator, _PASSES, with_factors=start.with_factors)
    candidates = finish(_both_sides(side, start, budget), budget) or (int(start.upper.order[-1]),)
    finding = Finding(
        lower=max(found.lower, found.anchor_score),
        upper=found.upper,
        estimate=found.propagated,
        marginal_bounds=np.tile([0.0, 1.0], (int(model.cardinalities.sum()), 1)),
        iterations=found.passes,
    )
    ledger.add(start.upper.kind.method, finding)
    state = replace(start, anchor=found.anchor, beliefs=found.upper_beliefs, candidates=candidates)
    return replace(ledger.answer(needs_marginals=True), method=start.upper.kind.method, state=state)


def _both_sides(side: Side, start: WarmStart, budget: Budget) -> Work[tuple[int, ...]]:
    tables, found = side.model.tables, side.found
    passes = yield from start.upper.build(tables, start.bits, budget.memory)
    if passes is None:
        return ()
    yield from side.upper_round(start.upper, passes, _GAIN)
    candidates = worth_clamping(passes.program, found.upper_beliefs)
    if found.anchor is None and found.upper > -math.inf and tables.values.min() == -math.inf:
        constraints = Constraints(tables)
        leaning = passes.unary if found.upper_beliefs is None else found.upper_beliefs
        if (states := constraints.find(leaning, budget.within(0.0))) is not None:
            found.offer(side.model, states[None])
        found.upper = -math.inf if constraints.contradictory else found.upper
    if start.lower.kind is not start.upper.kind or not np.array_equal(start.lower.order, start.upper.order):
        del passes
        passes = yield from start.lower.build(tables, start.bits, budget.memory)
    if passes is not None and found.upper > -math.inf:
        yield from side.lower_round(start.lower, passes, _GAIN)
    return candidates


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
