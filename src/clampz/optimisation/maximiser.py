"""What the engines for the best assignment share: scoring, closing the gap, and the states still in play.

They work on a normalised model (see `simplify.normalisation`).
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._arrays import Flags, Floats, Integers, starts_of
from ..core.engine import Engine
from ..core.finding import Finding
from ..core.ledger import Ledger
from ..models import Model
from ..simplify.normalisation import TIE
from ..simplify.problem import Problem

_SAMPLE = 4096  # So many weights propose a grain, which the rest then confirm.
_GRAIN_BITS = 36  # A grain so many bits finer than the largest weight closes no gap.


class Scores:
    """What is known of one problem's scores apart from their bounds."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def of(cls, problem: Problem) -> "Scores":
        return problem.analysis(cls, lambda: cls(problem.model))

    @cached_property
    def grain(self) -> float:
        """Any two scores differ by a multiple of this, which is 0 unless the weights are round numbers."""
        unaries, (tables, _, weights) = self._model._factors.unary_logs(), self._model._factors.joint()
        alone = _step(unaries, starts_of(self._model.cardinalities)) if len(unaries) else math.inf
        joint = _step(tables.values, tables.starts) * _divisor(weights) if len(weights) else math.inf
        parts = np.array([part for part in (alone, joint) if part < math.inf])
        return _divisor(parts) if parts.all() else 0.0

    def least_gain(self, score: float) -> float:
        """An assignment that beats `score` by less than this is tied with it."""
        tie = TIE * abs(score)
        return max(tie, self.grain - tie)


def _step(values: Floats, starts: Integers) -> float:
    """The greatest divisor of the differences within these tables, or inf if there are none.

    Entries that have a divisor themselves are subtracted exactly.
    """
    if not values.any(where=values > -np.inf):
        return math.inf
    if not (divisor := _divisor(values)):
        return 0.0
    tops = np.maximum.reduceat(values, starts[:-1])
    return _divisor(values - np.repeat(np.where(tops > -np.inf, tops, 0.0), np.diff(starts))) or divisor


def _divisor(values: Floats) -> float:
    """The greatest divisor of all the finite values, or 0 if it is tiny or they are all 0."""
    largest = float(np.abs(values).max(initial=0, where=values > -np.inf))
    finest, divisor = math.ldexp(1.0, max(math.frexp(largest)[1] - _GRAIN_BITS, -1000)), 0
    while len(values := values[(values != 0) & (values > -np.inf)]):
        steps = np.rint(values[:_SAMPLE] / finest)
        if (steps * finest != values[:_SAMPLE]).any():  # A quotient that underflows is whole, too.
            return 0.0
        divisor = math.gcd(divisor, int(np.gcd.reduce(steps.astype(np.int64))))
        values = values[np.rint(values / (divisor * finest)) * (divisor * finest) != values]
    return divisor * finest


class Maximiser(Engine[Problem]):
    """An engine whose findings become exact as soon as no better score is left below the bound."""

    @property
    def scores(self) -> Scores:
        return Scores.of(self.problem)

    def found(self, states: Integers | None, upper: float = math.inf) -> Finding:
        """A finding of these states, unless they are forbidden, and of this bound."""
        score = -math.inf if states is None else float(self.problem.model._factors.terms(states).sum())
        if states is None or score == -math.inf:
            return Finding(upper=upper)
        return Finding(assignment=states.copy(), score=score, upper=upper)

    def proved(self, states: Integers | None) -> Finding:
        """A finding that nothing beats these states, or if there are none, that nothing is allowed."""
        finding = self.found(states)
        return replace(finding, upper=finding.score)

    def in_play(self) -> Flags:
        """The candidates and the states of the best assignment so far. Together they hold an optimum."""
        candidates, best = self.ledger.candidates, self.ledger.assignment
        flags = np.ones(self.problem.traits.states, np.bool_) if candidates is None else candidates.copy()
        if best is not None:
            flags[starts_of(self.problem.model.cardinalities)[:-1] + best] = True
        return flags

    def completed(self, finding: Finding, ledger: Ledger) -> Finding:
        best = finding if finding.score > ledger.score else ledger
        gap = min(finding.upper, ledger.upper) - best.score
        if finding.upper == finding.score or not 0 <= gap < math.inf:  # the ledger judges bounds that cross
            return finding
        if gap <= TIE * abs(best.score) or gap < self.scores.least_gain(best.score):
            return replace(finding, assignment=best.assignment, score=best.score, upper=best.score)
        if (grain := self.scores.grain) and finding.upper < math.inf:
            steps = math.floor((finding.upper - best.score + TIE * abs(best.score)) / grain)
            return replace(finding, upper=min(finding.upper, best.score + steps * grain))
        return finding
