"""Simplifying a model for maximisation, so that neither its constant nor its unit matters.

The weights are multiplied by a power of two, which rounds nothing, until a typical factor's range is near 1.
The offset is dropped and each table is measured from its top. A score is then minus a sum of costs that are
never negative, so it rounds in proportion to what the assignment gives up, however large a pin is.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Floats, Integers, starts_of
from ..core.answer import Answer
from ..graph.balance import balancing_signs
from ..models import IsingModel, Model
from ..models.base import FREE
from ..models.simple import from_tops
from ..models.tables import MAX_LOG_WEIGHT
from .reduction import Reduction, allowed_by_evidence, simplify
from .rounding import LARGE
from .spins import largest_weight, simple_spins

#: Scores that differ by no more than this share of their size are tied.
TIE = 1e-12
# If ties are wider than this share of a typical range, a better assignment could hide among them.
_RESOLVED = 0.01
_NEAR_ONE = 6  # A unit within so many bits of 1 needs no change.
_FAR_APART = 16  # Ranges that lie so many bits apart belong to different groups.


@dataclass(frozen=True)
class Normalised:
    """A simple `model` with no offset. Its scores times `unit` are those of `original`, up to a constant."""

    original: Model
    model: Model
    unit: float
    reduction: Reduction  #: Of the original in the new unit.
    constant: float  #: In the new unit.

    @property
    def variables(self) -> Integers:
        return self.reduction.variables

    def lift_states(self, states: Integers) -> Integers:
        lifted: Integers = self.reduction.lift_states(states[None])[0]
        return lifted

    def lower_states(self, states: Integers) -> Integers:
        return self.reduction.lower_states(states)

    def lift(self, answer: Answer) -> Answer:
        """An answer for `model`, as one for `original`, on which the assignment is scored afresh."""
        if self.reduction.impossible or answer.impossible:
            return Answer.exactly(-math.inf, method=answer.method, turns=answer.turns)
        if answer.assignment is None:
            upper = answer.upper + self.constant + TIE * (abs(answer.upper) + abs(self.constant))
            return replace(answer, log_z=-math.inf, lower=-math.inf, upper=upper * self.unit)
        states = self.lift_states(answer.assignment)
        score, blur = (
            exact_score(self.original, states),
            TIE * (float(_costs(self.model, answer.assignment).sum()) + self.reduction.absorbed),
        )
        # The drift keeps a gap that a large score would round away.
        gap = (answer.gap + (blur if blur > _RESOLVED else 0.0)) * self.unit
        return replace(answer, assignment=states, log_z=score, lower=score, upper=score + gap, drift=gap)


def normalise(model: Model, *, rescale: bool = True, is_simple: bool = False) -> Normalised:
    unit = _unit(model) if rescale else 1.0
    reduction = _simplified(model if unit == 1 else model.scaled(1 / unit), is_simple)
    simple, constant = from_tops(reduction.model)
    return Normalised(model, simple, unit, reduction, constant)


def _simplified(model: Model, is_simple: bool) -> Reduction:
    """Balanced spins stay spins however large their weights are, since a cut adds no two of them up."""
    if isinstance(model, IsingModel):
        spins = simple_spins(model, largest_weight(model))
        is_moderate = largest_weight(spins) <= LARGE
        if is_moderate or balancing_signs(len(spins.fields), spins.edges, spins.couplings < 0) is not None:
            return Reduction(model, spins, np.flatnonzero(model.evidence == FREE), allowed_by_evidence(model))
    elif is_simple:
        return Reduction(model, model, np.arange(len(model.cardinalities)), allowed_by_evidence(model))
    return simplify(model)


def exact_score(model: Model, states: Integers) -> float:
    """The log-weight, rounded once."""
    return math.fsum([model._factors.offset, *model._factors.terms(states).tolist()])


def _costs(model: Model, states: Integers) -> Floats:
    return model._factors.tops() - model._factors.terms(states)


def typical_range(model: Model) -> float:
    """The median range of a joint factor's allowed log-weights, or failing that, of a unary factor's."""
    alone, joint, _ = _ranges(model)
    return _median(joint) or _median(alone) or 1.0


def _unit(model: Model) -> float:
    """A power of two near the typical range, unless a group of far smaller sizes is nearer to 1.

    The typical ranges are then those of constraints, as where most edges tie their ends together, or each
    table forbids some entries by a huge penalty.
    """
    alone, joint, largest = _ranges(model)
    ranges, typical = np.concatenate([alone, joint]), math.frexp(_median(joint) or _median(alone) or 1.0)[1]
    if typical > _NEAR_ONE:
        ranges = np.concatenate([ranges, _sizes(model)])
    exponents = np.frexp(ranges[ranges > 0])[1]
    used = np.unique(exponents[exponents <= typical]) if len(exponents) else exponents
    groups = np.split(used, np.flatnonzero(np.diff(used) > _FAR_APART) + 1)[:-1]
    bits = min([typical, *(int(np.median(group)) for group in groups)], key=abs)
    least = max(math.frexp(largest / MAX_LOG_WEIGHT)[1] + 1, -300)  # so that nothing overflows
    bits = max(bits, min(least, 0))
    return 1.0 if abs(bits) <= _NEAR_ONE else 2.0**bits


def _sizes(model: Model) -> Floats:
    """Those of the entries, and of what they lose to their tops. A shared table has a typical weight."""
    unaries, (tables, _, weights) = model._factors.unary_logs(), model._factors.joint()
    typical, firsts = _median(np.abs(weights)), starts_of(model.cardinalities)[:-1]
    with np.errstate(invalid="ignore"):
        losses = np.repeat(tables.tops(), np.diff(tables.starts)) - tables.values
        parts = [unaries, typical * tables.values, typical * losses]
        if len(unaries):
            parts.append(np.repeat(np.maximum.reduceat(unaries, firsts), model.cardinalities) - unaries)
    sizes: Floats = np.abs(np.concatenate(parts))
    return sizes.compress(np.isfinite(sizes))


def _median(ranges: Floats) -> float:
    return float(np.quantile(ranges[ranges > 0], 0.5, method="lower")) if ranges.any() else 0.0


def _ranges(model: Model) -> tuple[Floats, Floats, float]:
    """The ranges of the unary factors and of the others, and the size of the largest log-weight."""
    factors = model._factors
    is_joint = factors.arities > 1
    highs, lows = (np.where(np.isfinite(each), each, 0.0) for each in (factors.tops(), factors.lows()))
    largest = float(max(highs.max(initial=0), -lows.min(initial=0), abs(factors.offset)))
    return (highs - lows)[~is_joint], (highs - lows)[is_joint], largest
