"""Fitting a model to data: pseudo-likelihood first, then the likelihood where it is affordable."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._arrays import Floats, Integers, frozen
from .._text import quoted
from ..core.blas import one_blas_thread
from ..core.budget import DEFAULT_MEMORY, Budget, amount, catching_interrupts, whole
from ..core.display import showing
from ..elimination.methods import exact, exact_cost
from ..errors import FitWarning, InputError, LimitError, check_callback
from ..formats.data.data_table import DataTable
from ..models import IsingModel, Model, PairwiseModel
from ..queries.rows import MISSING, as_table
from ..result import Result
from .categorical.family import TableFamily
from .categorical.report import CategoricalFit
from .categorical.states import is_categorical, many_state_rows, may_mean_none
from .descent import Descent, OutOfBudgetError
from .estimation import ROUGH_TOLERANCE, Family, choose_edges, fit_pseudo
from .inputs import blank_columns, cautions, first_few, graph_of
from .missing_codes import without_far_codes
from .objectives import Inference
from .report import Fit
from .spin_family import SpinFamily
from .spin_rows import SpinNeighbours, coded_spins
from .tables import two_state_rows
from .uncertainty import Uncertainty

_Family = TypeVar("_Family", bound=Family)
ESTIMATORS = ("auto", "likelihood", "pseudo-likelihood")
#: The likelihood is fitted until its slope is this small, unless the user says otherwise.
_LIKELIHOOD_TOLERANCE = 1e-6
#: A prior of this precision only keeps the parameters finite.
_WEAK_PRIOR = 0.1
#: A table's prior has this precision for each input of a variable, so that the inputs' sum stays in bounds.
_PRIOR_PER_INPUT = 0.05
#: A method that has a time limit of its own gets this many seconds for each gradient.
_SECONDS_PER_STEP = 1.0


def fit(
    data: Any,
    edges: Any = None,
    *,
    estimator: str = "auto",
    method: Callable[..., Result] | None = None,
    l2: float | None = None,
    l1: float | str | None = None,
    labels: Iterable[Hashable] | None = None,
    missing: Any = None,
    encoding: str | None = None,
    tolerance: float | None = None,
    max_iterations: int = 10_000,
    time_limit: float | None = None,
    memory: int | str = DEFAULT_MEMORY,
    threads: int | None = None,
    seed: int = 0,
    callback: Callable[[int, float], object] | None = None,
    progress: bool | None = None,
) -> Fit | CategoricalFit:
    """Learn a pairwise model from rows of data, which may have blanks.

    `memory`, `threads`, `seed` and `progress` are as in `solve`. A `FitWarning` says where the data does not
    settle some of the parameters.

    Args:
        data: An array, a data frame, a dict of columns, `Samples`, or the name of a table or an alignment.
        edges: Pairs of labels or of indices, or a file of them; by default all pairs.
        estimator: "likelihood", "pseudo-likelihood", or "auto", which takes the first where exact
            inference is quick or `method` is given.
        method: Such as `clampz.bethe`, to supply the likelihood's gradient; by default it is exact.
        l2: The precision of a Gaussian prior. By default it is 0.1 on each field and coupling. On a
            table's entries it is the larger of that and 0.05 times the mean, over the variables, of
            neighbours * (states - 1).
        l1: Keep only the edges that a lasso of this strength keeps; "auto" chooses it by extended BIC.
        labels: A name for each column, in place of the data's own.
        missing: Values that stand for a blank, such as `[-99, 999]`, beside the usual marks. A number like
            these that is far from its column's other values is a blank anyway, with a warning,
            unless this is `[]`.
        encoding: That of the files; by default UTF-8.
        tolerance: The slope at which to stop: by default 1e-6, or 1e-4 for tables by pseudo-likelihood.
        max_iterations: The most steps of descent, over the whole fit.
        time_limit: Seconds, checked between gradients; by default there is no limit.
        callback: Called with the count of iterations and the objective.

    Returns:
        A `Fit`, whose `model` is an `IsingModel`, or a `CategoricalFit`, whose `model` is a
        `PairwiseModel`. The second is for an alignment, or if a column has more than two values.

    Examples:
        >>> fitted = cz.fit({"tea": ["no", "yes", "yes", "no", "yes"] * 20, "cake": [0, 1, 1, 1, 0] * 20})
        >>> fitted.weights.round(2), fitted.weight_errors.round(2)
        (array([0.69]), array([0.42]))
    """
    budget = Budget.start(time_limit=time_limit, memory=memory, threads=threads, seed=seed)
    strength = _check_choices(estimator, method, l2, l1, tolerance)
    check_callback(callback)
    descent = Descent(budget, whole("max_iterations", max_iterations), callback)
    table = as_table(data, encoding=encoding, missing=missing)
    unfitted = IsingModel(
        np.zeros(len(table.columns)), [], [], labels=table.labels if labels is None else labels
    )
    far_codes: list[str] = []
    if not (isinstance(missing, Sized) and len(missing) == 0):
        table, far_codes = without_far_codes(table, unfitted.labels)
    solver = None if method in (None, exact) else _solver(method, budget)
    estimator = "likelihood" if method is not None else estimator
    task = _Fitting(
        table,
        unfitted.labels,
        edges,
        encoding,
        estimator,
        solver,
        l1 is not None,
        strength,
        tolerance,
        descent,
    )
    with catching_interrupts(), one_blas_thread(), showing("fitting", progress, budget) as line:
        descent.callback = line.beside(
            callback, lambda done, value: line.update(None, f"iteration {done:,}, objective {value:.8g}")
        )
        fitted = _fit_tables(task, l2) if is_categorical(table) else _fit_spins(task, l2)
    fitted = replace(fitted, warnings=(*far_codes, *fitted.warnings))
    for note in fitted.warnings:
        warnings.warn(note, FitWarning, stacklevel=2)
    return fitted


@dataclass
class _Fitting:
    """What is asked for, and the steps of fitting, whatever the family of models."""

    table: DataTable
    labels: Sequence[Hashable]
    edges: Any
    encoding: str | None
    estimator: str
    solver: Inference | None
    chooses_edges: bool
    strength: float | None
    tolerance: float | None
    descent: Descent
    operations: float = (
        math.inf
    )  #: What an exact gradient costs; infinite if it is not wanted or does not fit.
    method: str = ""  #: The method that gave the likelihood's gradient, if any did.

    @property
    def untimed(self) -> Budget:
        """For one exact gradient, since the time limit is checked between them."""
        return replace(self.descent.budget, deadline=math.inf)

    def graph(self, states: int) -> tuple[SpinNeighbours, Integers]:
        return graph_of(
            self.edges, self.labels, self.table.row_count, states, self.descent.budget, self.encoding
        )

    def estimate(self, family: _Family) -> tuple[_Family, Floats]:
        """The family on the edges that are kept, and its fitted theta."""
        if self.chooses_edges:
            kept, self.strength = choose_edges(family, self.descent, self.strength)
            family = family.restricted(kept)
        if self.solver is None and self.estimator != "pseudo-likelihood":
            cost = exact_cost(family.outline(), self.descent.budget)
            self.operations = cost.operations if cost.memory <= self.descent.budget.memory else math.inf
        is_full = self.estimator == "likelihood" or family.affords_likelihood(self.operations)
        if self.tolerance is None:
            self.tolerance = _LIKELIHOOD_TOLERANCE if is_full else family.pseudo_tolerance
        theta = fit_pseudo(family, self.descent, ROUGH_TOLERANCE if is_full else self.tolerance)[0]
        if is_full:
            with _advising():
                likelihood = family.likelihood(self.solver, self.untimed)
                theta = self.descent.minimise(likelihood, family, theta, self.tolerance)
                self.method = likelihood.method
        return family, theta

    def outcome(self, l2: float, rows: int, notes: list[str]) -> dict[str, Any]:
        descent = self.descent
        if descent.residual <= (self.tolerance or 0.0):
            stop_reason = "converged"
        elif descent.budget.expired:
            stop_reason = descent.budget.stop_reason
        else:
            stop_reason = "iterations" if descent.is_spent else "stalled"
        return {
            "estimator": "likelihood" if self.method else "pseudo-likelihood",
            "method": self.method,
            "l2": float(l2),
            "l1": self.strength,
            "rows": rows,
            "converged": stop_reason == "converged",
            "iterations": descent.iterations,
            "stop_reason": stop_reason,
            "seconds": descent.budget.elapsed,
            "warnings": tuple(notes),
        }


def _fit_spins(task: _Fitting, l2: float | None) -> Fit:
    l2, count, (graph, pairs) = _WEAK_PRIOR if l2 is None else l2, len(task.labels), task.graph(2)
    rows, names = two_state_rows(task.table)
    spins = coded_spins(_with_values(rows))
    family, theta = task.estimate(SpinFamily(graph, spins, l2))
    pairs, places = _in_given_order(family.graph, pairs)
    model = IsingModel(theta[:count], pairs, theta[count:][places], state_names=names)
    notes = cautions(family.graph, spins, task.labels) + [
        f"'none' in column {quoted(str(label))} is taken for a blank; rename it if it is an answer"
        for label, column in zip(task.labels, task.table.columns, strict=True)
        if may_mean_none(column)
    ]
    is_exact = task.method and task.solver is None
    work = task.operations + spins.size * (not spins.all()) * count if is_exact else None
    return Fit(
        model=model._with(labels=task.labels),
        _uncertainty=Uncertainty(
            family.graph, theta, family.distinct, family.shares, len(spins), l2, work, task.untimed
        ),
        _places=places,
        **task.outcome(l2, len(spins), notes),
    )


def _fit_tables(task: _Fitting, l2: float | None) -> CategoricalFit:
    rows, names, slips = many_state_rows(task.table, task.labels)
    rows, sizes = _with_values(rows), np.array(list(map(len, names)))
    graph, pairs = task.graph(sizes.max())
    if l2 is None:
        l2 = max(_WEAK_PRIOR, _PRIOR_PER_INPUT * (sizes[graph.edges] - 1).sum() / len(sizes))
    family, theta = task.estimate(TableFamily(sizes, graph.edges, rows, (min(l2, _WEAK_PRIOR), l2)))
    pairs, places = _in_given_order(SpinNeighbours(len(sizes), family.edges), pairs)
    notes = first_few(slips) + blank_columns(family.is_blank.all(axis=0), task.labels)
    return CategoricalFit(
        model=_pairwise_model(family, theta, pairs, places, names)._with(labels=task.labels),
        strengths=frozen(family.strengths(family.split(theta)[1])[places]),
        **task.outcome(l2, len(rows), notes),
    )


def _pairwise_model(
    family: TableFamily, theta: Floats, pairs: Integers, places: Integers, names: list[list[Hashable]]
) -> PairwiseModel:
    unaries, tables = family.split(theta)
    is_reversed = (pairs[:, 0] > pairs[:, 1])[:, None, None]
    spare = [f"unused {number}" for number in range(1, 2 * family.size)]
    return PairwiseModel(
        np.where(family.exists, unaries, -np.inf),
        pairs,
        np.where(is_reversed, tables[places].swapaxes(1, 2), tables[places]),
        state_names=[list(dict.fromkeys([*own, *spare]))[: family.size] for own in names],
    )


def _with_values(rows: Integers) -> Integers:
    kept: Integers = rows[(rows != MISSING).any(axis=1)]
    if not len(kept):
        raise InputError("every cell of the data is blank")
    return kept


def _in_given_order(graph: SpinNeighbours, pairs: Integers) -> tuple[Integers, Integers]:
    """The pairs that are edges of the graph, and their places in it."""
    places = graph.find(*np.sort(pairs, axis=1).T)
    return pairs[places < len(graph.edges)], places[places < len(graph.edges)]


@contextmanager
def _advising() -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        need = str(error).partition(";")[0]
        raise LimitError(f"{need}; fit by pseudo-likelihood, or with a method such as bethe") from None


def _check_choices(
    estimator: str, method: object, l2: float | None, l1: float | str | None, tolerance: float | None
) -> float | None:
    """Returns the strength of the L1 penalty, if one is given."""
    if estimator not in ESTIMATORS:
        raise InputError(f"estimator must be one of {', '.join(ESTIMATORS)}, not {estimator!r}")
    if method is not None and not callable(method):
        raise InputError(f"method must be a function such as clampz.bethe, not {method!r}")
    if method is not None and estimator == "pseudo-likelihood":
        raise InputError("pseudo-likelihood needs no method; give one or the other")
    if isinstance(l1, bool) or (isinstance(l1, str) and l1 != "auto"):
        raise InputError(f"l1 must be a strength or 'auto', not {l1!r}")
    strength = None if l1 in (None, "auto") else amount("l1", l1)
    if math.inf in (
        amount("l2", 0 if l2 is None else l2),
        amount("tolerance", 0 if tolerance is None else tolerance),
        strength,
    ):
        raise InputError("l1, l2 and tolerance must be finite")
    return strength


def _solver(function: Any, budget: Budget) -> Inference:
    """The method, with those of the options that it takes."""
    taken = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    is_anytime = "time_limit" in taken and taken["time_limit"].default is not None
    options = {
        "factor_marginals": True,
        "memory": budget.memory,
        "threads": budget.threads,
        "seed": budget.seed,
    }

    def solver(model: Model, start: Result | None) -> Result:
        given = options | {"start": start} | ({"time_limit": _SECONDS_PER_STEP} if is_anytime else {})
        chosen = {
            name: given[name] for name in given if name in taken or (takes_all and name == "factor_marginals")
        }
        result: Result = function(model, **chosen)
        if budget.interrupted:
            raise OutOfBudgetError
        return result

    return solver
