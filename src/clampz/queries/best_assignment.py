"""The most probable assignment, and a proved bound on its score."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import ArrayLike

from .._arrays import Integers, frozen
from .._text import Tabular, counted, shortened, text_table
from ..core.answer import Answer
from ..core.budget import Budget, interrupt
from ..core.engine import Query
from ..errors import InputError
from ..models import IsingModel, Model
from ..models.checks import as_integers
from ..optimisation.optima import log_count_of_optima
from ..planning.solver import infer
from ..result import plain_name
from ..simplify.conflicts import near_zero
from ..simplify.gates import with_gates
from ..simplify.normalisation import normalise
from ..simplify.problem import Hints
from .reporting import finite, run_line

_SHOWN_VARIABLES = 20  # So many variables are printed.
_LARGEST_LOG = 709.0  # No float has a larger log.
_REPORTING = 10  # The next report waits this many times as long as the last one took.


@dataclass(frozen=True, eq=False, repr=False)
class BestAssignment(Tabular):
    """The best assignment found: `score <= the best score <= upper`."""

    assignment: Integers | None  #: The index of each variable's state; None if no allowed one was found.
    score: float  #: Its log-weight, or -inf.
    upper: float
    exact: bool  #: Whether no assignment scores higher, up to rounding.
    impossible: bool  #: Whether every assignment is proved to be forbidden.
    stop_reason: str  #: As in `Result`.
    method: str
    seconds: float
    labels: Sequence[Hashable]
    state_names: Sequence[Sequence[Hashable]]
    #: The log of the number of best assignments, if that was asked for and elimination fits the limits.
    log_optima: float | None = field(default=None, kw_only=True)
    #: Its place in the list of `ranked`. Then `upper` and `exact` speak of the score in that place.
    rank: int = field(default=1, kw_only=True)
    #: Bounds on the frustration index: the least total size of the ties that an assignment breaks. It is None
    #: unless the model is a signed network: an Ising model with a negative coupling, and no fields or offset.
    frustration: tuple[float, float] | None = field(default=None, kw_only=True)
    _answer: Answer | None = field(default=None, kw_only=True)  # what `start=` resumes from

    @property
    def optima(self) -> float | None:
        """The number of best assignments, to about 12 digits. It is inf beyond the range of a float."""
        if self.log_optima is None:
            return None
        return math.inf if self.log_optima > _LARGEST_LOG else float(round(math.exp(self.log_optima)))

    def by_label(self) -> dict[Hashable, Hashable]:
        """The name of each variable's state, as `model.observe` takes them."""
        if self.assignment is None:
            return {}
        named = zip(self.labels, self.state_names, self.assignment.tolist(), strict=True)
        return {label: names[state] for label, names, state in named}

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON holds them, with None for what is infinite."""
        return {
            "assignment": None if self.assignment is None else self.assignment.tolist(),
            "score": finite(self.score),
            "upper": finite(self.upper),
            **{name: getattr(self, name) for name in ("exact", "impossible", "stop_reason", "method")},
            "seconds": self.seconds,
            **(
                {}
                if self.optima is None
                else {"optima": finite(self.optima), "log_optima": finite(self.log_optima or 0.0)}
            ),
            **({} if self.frustration is None else {"frustration": list(self.frustration)}),
            "labels": [plain_name(label) for label in self.labels],
            "state_names": [[plain_name(name) for name in names] for names in self.state_names],
        }

    def __repr__(self) -> str:
        return f"BestAssignment(score={self.score:.10g}, upper={self.upper:.10g}, exact={self.exact})"

    def __str__(self) -> str:
        if self.impossible:
            return "score  -inf (exact): the evidence is impossible, since no assignment has any weight"
        quality = "the best, exactly" if self.exact else "the best found"
        bound = f"no assignment scores above {self.upper:.10g}"
        if self.rank > 1:
            quality = quality.replace("the best", f"number {self.rank}")
            bound = f"fewer than {self.rank} assignments score above {self.upper:.10g}"
        summary = [
            (
                "score",
                f"{self.score:.10g} ({'none allowed was found' if self.assignment is None else quality})",
            ),
            ("bound", bound),
            ("method", run_line(self.method, self.seconds, self.stop_reason)),
        ]
        if self.log_optima is not None:
            summary.insert(2, ("optima", f"{self.optima:,.12g} (log {self.log_optima:.10g})"))
        if self.frustration is not None:
            low, high = (f"{end:.10g}" for end in self.frustration)
            summary.insert(2, ("frustration", high if self.exact else f"{low} to {high}"))
        if self.assignment is None or not len(self.assignment):
            return text_table(summary)
        named = zip(self.labels, self.state_names, self.assignment[:_SHOWN_VARIABLES], strict=False)
        rows = [(shortened(str(label)), shortened(str(names[state]))) for label, names, state in named]
        if (hidden := len(self.assignment) - _SHOWN_VARIABLES) > 0:
            rows.append(("...", f"and {counted(hidden, 'more variable')}"))
        return text_table(summary) + "\n\n" + text_table([("variable", "state"), *rows])


def find_best(
    model: Model,
    query: Query,
    budget: Budget,
    *,
    start: BestAssignment | ArrayLike | None = None,
    callback: Callable[[BestAssignment], object] | None = None,
    count_optima: bool = False,
) -> BestAssignment:
    """The work of `most_probable` over all the variables, once its arguments are checked."""
    hints, told, due = _hints(model, start), None, 0.0

    def listen(lower: float, upper: float, make_answer: Callable[[], Answer]) -> None:
        nonlocal told, due
        if callback is not None and told != (lower, upper) and (began := budget.elapsed) >= due:
            report = _named(model, make_answer(), budget)
            told, due = (lower, upper), began + _REPORTING * (budget.elapsed - began)
            try:
                callback(report)
            except KeyboardInterrupt:
                interrupt()

    answer = infer(model._with(_floor=-math.inf), query, budget, listen, hints)
    log_count = None
    if count_optima and answer.exact and not answer.impossible:
        same = near_zero(with_gates(model), budget)[0]
        log_count = log_count_of_optima(normalise(same).model, budget)
    best = _named(model, answer, budget)
    return replace(best, log_optima=-math.inf if count_optima and best.impossible else log_count)


def _hints(model: Model, start: BestAssignment | ArrayLike | None) -> Hints:
    """A start is only a guess, so one from another model of the same shape does no harm."""
    hints = Hints()
    if isinstance(start, BestAssignment):
        hints.update((start._answer and start._answer.state) or ())
        start = start.assignment
    if start is not None:
        hints["start"] = states = as_integers("start", start)
        if (
            states.shape != model.cardinalities.shape
            or ((states < 0) | (states >= model.cardinalities)).any()
        ):
            count = counted(len(model.cardinalities), "variable")
            raise InputError(f"start must give the index of one state for each of the model's {count}")
    return hints


def _named(model: Model, answer: Answer, budget: Budget) -> BestAssignment:
    if model._floor > -math.inf and answer.lower <= model._floor:
        is_settled = answer.exact or answer.upper <= model._floor
        unsettled = replace(answer, lower=-math.inf, assignment=None)
        answer = replace(Answer.exactly(-math.inf), method=answer.method) if is_settled else unsettled
    return BestAssignment(
        assignment=None if answer.assignment is None else frozen(answer.assignment.copy()),
        score=answer.lower,
        upper=answer.upper,
        exact=bool(answer.exact),
        impossible=answer.impossible,
        stop_reason=answer.stop_reason,
        method=answer.method,
        seconds=budget.elapsed,
        labels=model.labels,
        state_names=model.state_names,
        frustration=_frustration(model, answer),
        _answer=answer,
    )


def _frustration(model: Model, answer: Answer) -> tuple[float, float] | None:
    """Breaking a tie costs twice its size, so no assignment breaks less than this one by over half the gap.

    The broken ties are added up on their own, since in the score a huge tie would round them away.
    """
    if not isinstance(model, IsingModel) or answer.assignment is None:
        return None
    if model.offset or model.fields.any() or (model.couplings >= 0).all():
        return None
    terms = model.couplings * (2 * answer.assignment - 1)[model.edges].prod(axis=1)
    broken = math.fsum((-terms[terms < 0]).tolist())
    return max(broken - max(answer.gap, answer.drift) / 2, 0.0), broken
