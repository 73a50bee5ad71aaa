"""The one way to apply evidence or a clamp, and the way back.

Methods work on *simple* models. These have no evidence, and every variable has two states or more.
A simple `IsingModel` has distinct edges (i, j) with i < j, in ascending order. In a simple
`FactorGraph`, factor i is the unary factor of variable i, the later factors have distinct ascending
scopes, and every state has support in every factor. `shared` describes a simple `PairwiseModel`.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Flags, Floats, Integers, starts_of
from ..core.answer import Answer, widened
from ..models import FactorGraph, IsingModel, Model
from ..models.base import FREE
from ..models.simple import without_offset
from .dominance import dominated_states
from .restriction import DROPPED, restrict
from .rounding import LARGE, additions, allowance, allowance_for, marginal_drift
from .shared import as_potts, simple_pairs, stays_shared
from .spins import as_spins, largest_weight, offset_cancels, simple_spins
from .zeros import propagate_zeros

# Each round of dropping states reads every table, and a chain of pins can need one for each variable.
_LEAST_ROUNDS = 2
_MOST_ROUNDS = 32  # ...to so many...
_ENTRIES_OVER_ROUNDS = 1_000_000  # ...which together read about so many entries.


@dataclass(frozen=True)
class Reduction:
    """A simple model with the same Z as `original`, once `shift` is added to its log-weights."""

    original: Model
    model: Model
    variables: Integers  #: The original index of each variable of `model`.
    allowed: Flags  #: For each state of each original variable, whether it is left.
    targets: Integers | None = None  #: Where each table entry went, if factors were tracked.
    impossible: bool = False  #: Z = 0, and `model` is empty and means nothing.
    shift: float = 0.0  #: A constant that `centred` has set aside.
    #: The size of the huge losses that were rounded on their way into the offset, where they no longer show.
    absorbed: float = 0.0

    @property
    def kept_states(self) -> Integers:
        """Where each state of each variable of `model` lies among the original's states."""
        is_kept = np.zeros(len(self.original.cardinalities), np.bool_)
        is_kept[self.variables] = True
        return np.flatnonzero(self.allowed & np.repeat(is_kept, self.original.cardinalities))

    def centred(self) -> "Reduction":
        """With a large offset set aside, so that it cannot round away what a method compares."""
        if abs(self.model.offset) <= LARGE:
            return self
        return replace(self, model=without_offset(self.model), shift=self.model.offset)

    def lift_bounds(self, lower: float, upper: float) -> tuple[float, float]:
        """Bounds on log Z of `model`, as bounds for `original` that allow for rounding."""
        lower, upper = lower + self.shift, upper + self.shift
        return lower - self._allowance(lower), upper + self._allowance(upper)

    def _allowance(self, value: float) -> float:
        """With no variables, the offset is the answer and nothing more cancels."""
        earlier = allowance(additions(self.original), self.absorbed, value) if self.absorbed else 0.0
        return earlier + (allowance_for(self.model, value, self.shift) if len(self.variables) else 0.0)

    def drift(self, log_z: float) -> float:
        """How far rounding may have moved the odds between assignments, if `model` has this log Z."""
        return marginal_drift(self.model, log_z, self.absorbed) if len(self.variables) else 0.0

    def lift(self, answer: Answer) -> Answer:
        """An answer for `model`, as one for `original`. Its `state` passes through unchanged.

        Where rounding could pass the tolerance, its bounds are widened and it is no longer exact.
        """
        clamped = tuple(self.variables[list(answer.clamped)].tolist())
        if self.impossible or answer.impossible:
            return Answer.exactly(-np.inf, method=answer.method, clamped=clamped, turns=answer.turns)
        odds = (answer.marginals, answer.marginal_bounds, answer.factor_marginals, answer.draws)
        drift = self.drift(answer.log_z) if any(each is not None for each in odds) else 0.0
        # An error that is within the tolerance of a distant sure bound may still matter to a likely one.
        likely_lower, likely_upper = self.lift_bounds(answer.likely_lower, answer.likely_upper)
        lifted = replace(
            answer,
            log_z=answer.log_z + self.shift,
            lower=answer.lower + self.shift,
            upper=answer.upper + self.shift,
            likely_lower=likely_lower,
            likely_upper=likely_upper,
            clamped=clamped,
            marginals=self._lift_per_state(answer.marginals),
            marginal_bounds=self._lift_per_state(answer.marginal_bounds),
            likely_marginal_bounds=self._lift_per_state(answer.likely_marginal_bounds),
            factor_marginals=self._lift_per_entry(answer.factor_marginals),
            factor_bounds=self._lift_per_entry(answer.factor_bounds),
            assignment=None if answer.assignment is None else self.lift_states(answer.assignment[None])[0],
            draws=answer.draws and answer.draws._replace(rows=self.lift_states(answer.draws.rows)),
        )
        return widened(lifted, self._allowance(lifted.lower), self._allowance(lifted.upper), drift)

    def _lift_per_entry(self, values: Floats | None) -> Floats | None:
        if values is None or self.targets is None:
            return None
        never, always = np.zeros((1, *values.shape[1:])), np.ones((1, *values.shape[1:]))
        lifted: Floats = np.concatenate([never, always, values])[self.targets - DROPPED]
        return lifted

    def _lift_per_state(self, values: Floats | None) -> Floats | None:
        if values is None or len(values) == len(self.allowed):
            return values
        lifted = np.zeros((len(self.allowed), *values.shape[1:]))
        lifted[self.allowed] = 1.0
        lifted[self.kept_states] = values
        return lifted

    def lower_states(self, states: Integers) -> Integers:
        """States of `original` as states of `model`. One that was dropped becomes a neighbouring one."""
        firsts = starts_of(self.original.cardinalities)[self.variables]
        ranks = starts_of(self.allowed.astype(np.int64))
        lowered: Integers = ranks[firsts + states[..., self.variables]] - ranks[firsts]
        return np.minimum(lowered, self.model.cardinalities - 1)

    def lift_states(self, rows: Integers) -> Integers:
        """Rows of states of `model`, as rows of states of `original`."""
        first_state = starts_of(self.original.cardinalities)
        if len(self.variables) == len(first_state) - 1 and self.allowed.all():
            return rows
        left = np.flatnonzero(self.allowed)
        ranks = np.tile(np.searchsorted(left, first_state[:-1]), (len(rows), 1))
        ranks[:, self.variables] += rows
        return left[ranks] - first_state[:-1]


def simplify(model: Model, *, track_factors: bool = False, keep_scores: bool = False) -> Reduction:
    """Apply the evidence, propagate zeros and merge factors; use spins wherever they serve.

    `track_factors` lets `lift` carry factor marginals back, and keeps edges of zero weight.
    To keep Z and the marginals precise, states that large weights rule out are dropped, and spins with large
    couplings become tables. `keep_scores` forbids both, for callers that score unlikely assignments, change
    the weights or the evidence later, or need spins to stay spins.
    """
    allowed, ising = allowed_by_evidence(model), model if isinstance(model, IsingModel) else None
    if ising and not track_factors:
        largest = largest_weight(ising)
        if keep_scores or largest <= LARGE:
            spins = simple_spins(ising, largest)
            if keep_scores or not offset_cancels(spins):
                return Reduction(model, spins, np.flatnonzero(model.evidence == FREE), allowed)
    if stays_shared(model) and not track_factors:
        if (shared := simple_pairs(model, allowed)) is None:
            return _impossible(model, allowed)
        return Reduction(model, *shared[:2], allowed, absorbed=shared[2])
    first_state = starts_of(model.cardinalities)
    affordable = _ENTRIES_OVER_ROUNDS // (1 + len(model.tables.values))
    rounds = 0 if keep_scores else min(max(affordable, _LEAST_ROUNDS), _MOST_ROUNDS)
    while propagate_zeros(model.tables, allowed):
        tables, targets = restrict(model.tables, allowed, from_tops=not keep_scores)
        sizes = np.diff(starts_of(allowed.astype(np.int64))[first_state])
        simple = as_spins(tables, keep_edges=bool(track_factors), always=bool(ising) and keep_scores)
        reduction = Reduction(
            model,
            simple or (None if track_factors else as_potts(tables)) or FactorGraph._trusted(tables),
            np.flatnonzero(sizes > 1),
            allowed,
            targets if track_factors else None,
        )
        left = np.ones(int(tables.cardinalities.sum()), np.bool_)
        if not propagate_zeros(tables, left):  # merged factors can forbid more than each did alone
            break
        if rounds and simple is None and left.all():
            left, rounds = ~dominated_states(tables), rounds - 1
        if left.all():
            return reduction
        allowed[reduction.kept_states[~left]] = False
    return _impossible(model, allowed)


def _impossible(model: Model, allowed: Flags) -> Reduction:
    return Reduction(model, IsingModel([], [], []), np.zeros(0, np.int64), allowed, impossible=True)


def allowed_by_evidence(model: Model) -> Flags:
    allowed = np.repeat(model.evidence == FREE, model.cardinalities)
    observed = np.flatnonzero(model.evidence != FREE)
    if len(observed):
        allowed[starts_of(model.cardinalities)[observed] + model.evidence[observed]] = True
    return allowed
