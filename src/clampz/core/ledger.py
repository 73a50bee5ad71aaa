"""The one place where findings about a model merge, and where engines learn from one another.

Each finding's bounds hold on their own, so the highest lower bound and the lowest upper bound hold too.
The same goes for the likely bounds, unless some test errs; `risk` says how that is kept rare.

So every solve checks its engines against each other. Where two contradict each other, nothing that either has
proved or goes on to prove is used, and the interval is that of the others.
"""

import math
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from .._arrays import Flags, Floats, Integers
from .answer import Answer, Draws, is_exact
from .estimates import best_estimate
from .finding import Estimate, Finding
from .intervals import Rounding, meet, meet_rows, nested, overlap
from .risk import Allowance

_Note = TypeVar("_Note")
_UNBOUNDED = (-math.inf, math.inf)
_CONTAINERS = frozenset((dict, list, set))


class Ledger:
    def __init__(self, risk: float = 0.0, rounding: Rounding | None = None) -> None:
        self.risk, self.allowance, self._rounding = risk, Allowance(risk), rounding
        self.assignment: Integers | None = None  #: The best seen.
        self.score = -math.inf
        self.draws: Draws | None = None
        self.bounds_by: dict[str, tuple[float, float]] = {}  #: Each engine's own best.
        self.estimates: dict[tuple[str, str], Estimate] = {}  #: By engine and basis.
        self.candidates: Flags | None = None  #: As in `Finding`.
        self.notes: dict[type, Any] = {}
        self.refuted: set[str] = set()  #: The engines that have contradicted another, or themselves.
        self._clamped: dict[int, None] = {}
        self.iterations = 0
        self._clear()

    def _clear(self) -> None:
        self.lower, self.upper = _UNBOUNDED
        self.likely_lower, self.likely_upper = _UNBOUNDED  #: Always within the sure ones.
        self.marginal_bounds: Floats | None = None
        self.factor_bounds: Floats | None = None
        self.likely_marginal_bounds: Floats | None = None  #: From tests alone.
        self._proved: Estimate | None = None  # the marginals with the least drift, if that is finite
        self._engines, self._methods = ["", ""], ["", ""]  # behind the lower and the upper bound
        self._bounding_marginals: dict[str, None] = {}

    @property
    def gap(self) -> float:
        return 0.0 if self.impossible else self.upper - self.lower

    @property
    def likely_gap(self) -> float:
        return 0.0 if self.impossible else self.likely_upper - self.likely_lower

    @property
    def impossible(self) -> bool:
        return self.upper == -math.inf

    @property
    def has_marginals(self) -> bool:
        """Whether some method has estimated them from more than the unary factors."""
        return any(each.marginals is not None and each.rank > -math.inf for each in self.estimates.values())

    def note(self, kind: type[_Note]) -> _Note | None:
        return self.notes.get(kind)

    def copy_from(self, other: "Ledger") -> None:
        """Become the same as another. Arrays are shared, since none is changed in place."""
        vars(self).update(
            {name: each.copy() if type(each) in _CONTAINERS else each for name, each in vars(other).items()}
        )

    def copy(self) -> "Ledger":
        (twin := Ledger.__new__(Ledger)).copy_from(self)
        return twin

    def add(self, engine: str, finding: Finding) -> None:
        method, lower = finding.method or engine, max(finding.lower, finding.score)
        if finding.withdraws:
            self.bounds_by[engine] = _UNBOUNDED
            self._recompute()
        own = self.bounds_by.get(engine, _UNBOUNDED)
        self.bounds_by[engine] = max(own[0], lower), min(own[1], finding.upper)
        if engine not in self.refuted:
            self._narrow(engine, method, lower, finding.upper)
        if engine not in self.refuted:
            self._narrow_marginals(engine, finding)
        is_trusted = engine not in self.refuted
        # An assignment that is proved best replaces one that only ties with it by rounding.
        is_best = is_trusted and finding.assignment is not None and finding.score == finding.upper
        if finding.score > self.score or is_best:
            self.assignment, self.score = finding.assignment, finding.score
        if finding.estimate is not None:
            estimate = self.estimates[engine, finding.estimate.basis] = replace(
                finding.estimate, method=method
            )
            if is_trusted and estimate.marginals is not None and estimate.drift < self._drift(True):
                self._proved = estimate
        if (draws := finding.draws) is not None:
            draws = draws if is_trusted else draws._replace(drift=math.inf)
            self.draws = max(self.draws or draws, draws, key=lambda each: (-each.drift, each.effective_size))
        if finding.candidates is not None and is_trusted:
            known = self.candidates
            self.candidates = finding.candidates if known is None else known & finding.candidates
        if finding.note is not None:
            self.notes[type(finding.note)] = finding.note
        self._clamped |= dict.fromkeys(finding.clamped)
        self.iterations += finding.iterations

    def _narrow(self, engine: str, method: str, lower: float, upper: float) -> None:
        """Bounds that meet are kept as they came, so that another's rounding never moves an exact value."""
        was_open, bounds = self.gap > 0, [self.lower, self.upper]
        for side, (bound, is_better) in enumerate(((lower, lower > self.lower), (upper, upper < self.upper))):
            if is_better:
                bounds[side], self._engines[side] = bound, engine
                self._methods[side] = method if was_open else self._methods[side]
        met = meet(bounds[0], bounds[1], "the engines {!r} and {!r}".format(*self._engines), self._rounding)
        if met == _UNBOUNDED != tuple(bounds):
            self._refute(self._engines)
        elif lower == upper:
            self.lower, self.upper, self._methods = lower, upper, [method, method]
        elif was_open:
            self.lower, self.upper = met
        self.likely_lower, self.likely_upper = nested(
            self.likely_lower, self.likely_upper, self.lower, self.upper
        )

    def _narrow_marginals(self, engine: str, finding: Finding) -> None:
        self.likely_lower, self.likely_upper = nested(
            max(self.likely_lower, finding.likely_lower),
            min(self.likely_upper, finding.likely_upper),
            self.lower,
            self.upper,
        )
        if finding.likely_marginal_bounds is not None:
            likely = overlap(self.likely_marginal_bounds, finding.likely_marginal_bounds)
            self.likely_marginal_bounds = None if likely is None else np.sort(likely, axis=1)
        for name in ("marginal_bounds", "factor_bounds"):
            if (given := getattr(finding, name)) is None or (
                rows := overlap(getattr(self, name), given)
            ) is None:
                continue
            self._bounding_marginals[engine] = None
            sources = "the engines " + " and ".join(map(repr, self._bounding_marginals))
            if (rows := meet_rows(rows, sources, self.upper)) is None:
                self._refute(list(self._bounding_marginals))
                return
            setattr(self, name, rows)

    def _refute(self, engines: list[str]) -> None:
        self.refuted.update(engines)
        self._recompute()

    def _recompute(self) -> None:
        """Start again from the trusted engines' bounds on log Z. All other proofs may rest on a false one."""
        self._clear()
        self.draws = self.draws and self.draws._replace(drift=math.inf)
        for engine, bounds in self.bounds_by.items():
            if engine not in self.refuted:
                self._narrow(engine, engine, *bounds)

    def estimate(self) -> Estimate:
        """The best guess so far, which lies within the likely bounds."""
        return best_estimate(list(self.estimates.values()), self.likely_lower, self.likely_upper)

    @property
    def hopeful_log_z(self) -> float:
        """The highest estimate within the bounds. A sampler that has missed the mode can be far too low."""
        values = (each.log_z for each in self.estimates.values() if each.basis != "bounds")
        return max([self.bare_estimate().log_z, *(value for value in values if value <= self.upper)])

    def bare_estimate(self) -> Estimate:
        """The same without the marginals, which take long to blend on a large model."""
        bare = [each.bare for each in self.estimates.values()]
        return best_estimate(bare, self.likely_lower, self.likely_upper)

    @property
    def method(self) -> str:
        """The methods behind the two bounds."""
        return _joined(self._methods)

    def _drift(self, needs_marginals: bool) -> float:
        if not needs_marginals:
            return math.inf if self.gap else 0.0
        return math.inf if self._proved is None else self._proved.drift

    def is_exact(self, needs_marginals: bool) -> bool:
        """Whether `answer` would be."""
        return is_exact(self.lower, self.upper, self._drift(needs_marginals))

    def answer(self, needs_marginals: bool = False) -> Answer:
        """All that is known."""
        proved = self._proved if needs_marginals and not self.impossible else None
        guess = (
            Estimate(log_z=self.lower, basis="exact") if self.is_exact(needs_marginals) else self.estimate()
        )
        marginals = proved or guess
        return Answer(
            log_z=guess.log_z,
            lower=self.lower,
            upper=self.upper,
            drift=self._drift(needs_marginals),
            estimated_by=guess.basis,
            standard_error=guess.standard_error if guess.is_steady else None,
            iterations=self.iterations,
            method=_joined([guess.method, *self._methods]),
            clamped=tuple(self._clamped),
            marginals=marginals.marginals,
            factor_marginals=marginals.factor_marginals,
            marginal_bounds=None if self.impossible else self.marginal_bounds,
            factor_bounds=self.factor_bounds,
            likely_lower=self.likely_lower if self.risk else -math.inf,
            likely_upper=self.likely_upper if self.risk else math.inf,
            likely_marginal_bounds=None if self.impossible else self.likely_marginal_bounds,
            risk=self.risk,
            assignment=self.assignment,
            draws=self.draws,
        )


def _joined(methods: list[str]) -> str:
    return "+".join(dict.fromkeys(part for name in methods for part in name.split("+") if part))
