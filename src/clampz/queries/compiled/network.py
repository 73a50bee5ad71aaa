"""`compile`, and the queries of a compiled model. This file checks the arguments and names the results."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypedDict, Unpack

import numpy as np

from ..._arrays import Integers, frozen
from ...core.answer import Answer
from ...core.budget import Budget, amount, catching_interrupts
from ...core.display import Line, showing
from ...core.engine import Query
from ...core.risk import check_risk
from ...errors import InputError, LimitError
from ...models import FactorGraph, Model
from ...models.floor import refuse_floor
from ...planning.portfolios import SOLVE
from ...result import Result
from ...simplify.running import check_model, to_result
from .autograd import detached, differentiable_log_z
from .batches import Batch, Batches, Decoded
from .cases import Cases, named_cases
from .evidence import Evidence, Names, variables_named
from .joint import MAX_CELLS, Joint, cell_by_cell
from .parts import RelevantParts, Request
from .row_groups import RowSolver, SolvedRows

_DEFAULT_SECONDS = 10  # A query has the default time limit of `solve`...
_DEFAULT_GAP = 1e-6  # ...and its default gap.
_BYTES_PER_CELL = 100  # A cell of a joint takes so much, with its bounds and their copies.
_NO_VARIABLES = FactorGraph([], [])


class Limits(TypedDict, total=False):
    """As in `clampz.solve`."""

    time_limit: float | None
    gap: float
    memory: int | str
    max_width: int | None
    threads: int | None
    seed: int
    progress: bool | None


def compile(model: Model, **limits: Unpack[Limits]) -> Compiled:
    """Prepare a model for many queries, under changing evidence or with changing weights.

    Args:
        model: Any model.
        **limits: `time_limit`, `gap`, `memory`, `max_width`, `threads`, `seed` and `progress`, as in
            `solve`. They hold for each query that does not give its own.

    Returns:
        An object whose methods answer the queries.

    Examples:
        >>> import clampz as cz
        >>> network = cz.compile(cz.IsingModel([0, 0, 0], [(0, 1), (1, 2)], [1, 1], labels="abc"))
        >>> round(network.solve({"a": 1}, targets=["c"]).marginal("c")[1], 2)
        0.79
    """
    check_model(model, is_summed=False)
    refuse_floor(model, "compile")
    return Compiled(model, limits)


def _query(gap: float | None, **needs: Any) -> tuple[Query, float]:
    """A gap that is asked for is shared between the query and the slack for dropping tables."""
    query = Query(portfolio=SOLVE, gap=_DEFAULT_GAP if gap is None else gap / 2, **needs)
    return query, math.inf if gap is None else gap / 2


class Compiled:
    """A model with its elimination order, and the plans of past queries. Threads may share it."""

    def __init__(self, model: Model, limits: Limits) -> None:
        self.model, self._names = model, Names(model)
        self._limits: Limits = {"time_limit": _DEFAULT_SECONDS, **limits}
        with showing("ordering", self._progress({})):
            self._parts = RelevantParts(self._names, self._start({})[0])

    def solve(
        self,
        evidence: Mapping[Any, Any] | None = None,
        *,
        likelihoods: Mapping[Any, Any] | None = None,
        targets: Iterable[Hashable] | None = None,
        marginal_bounds: bool = False,
        risk: float | None = None,
        **limits: Unpack[Limits],
    ) -> Result:
        """The marginals of `targets`, and log Z with the evidence.

        In a Bayesian network, Z is the probability of the evidence. Tables that cannot affect the targets
        are dropped. Where their sums are constant only to within 1e-6, the bounds allow for that and the
        result is not `exact`; a `gap` caps the total allowance. `marginal_bounds`, `risk` and the limits
        are as in `clampz.solve`.

        Args:
            evidence: By label, a state, or a set or list of the states that are left. A list that looks like
                a weight for each state, as `[0, 1]` does for two, is refused.
            likelihoods: By label, a factor for each state, as a list or by state name.
            targets: Labels; by default every variable. `[]` asks for log Z alone.

        Returns:
            A result over the targets alone.

        Examples:
            >>> import clampz as cz
            >>> network = cz.compile(cz.IsingModel([0, 0], [(0, 1)], [1], labels="ab"))
            >>> round(network.solve(likelihoods={"a": [0.2, 0.9]}, targets=["b"]).marginal("b")[1], 2)
            0.74
        """
        budget, gap = self._start(limits)
        given = self._names.evidence(evidence, likelihoods)
        variables = None if targets is None else variables_named(self.model, "targets", targets)
        wanted = variables != ()
        needs = {"marginals": wanted, "marginal_bounds": wanted and bool(marginal_bounds)}
        answer = self._answer(
            variables, given, gap, budget, self._progress(limits), risk=check_risk(risk), **needs
        )
        return self._named(answer, variables, budget)

    def joint(
        self,
        variables: Iterable[Hashable],
        evidence: Mapping[Any, Any] | None = None,
        *,
        likelihoods: Mapping[Any, Any] | None = None,
        **limits: Unpack[Limits],
    ) -> Joint:
        """The joint distribution of a few `variables`, by label. The other arguments are as in `solve`.

        Examples:
            >>> import clampz as cz
            >>> network = cz.compile(cz.IsingModel([0, 0, 0], [(0, 1), (1, 2)], [1, 1], labels="abc"))
            >>> network.joint(["c", "a"], {"b": 1}).table.round(2).tolist()
            [[0.01, 0.1], [0.1, 0.78]]
        """
        budget, gap = self._start(limits)
        given = self._names.evidence(evidence, likelihoods)
        chosen = variables_named(self.model, "the joint", variables)
        shape = tuple(len(self._names.state_names[variable]) for variable in chosen)
        if not 0 < len(shape) < 64:  # NumPy's limit on axes
            raise InputError(f"a joint is over 1 to 63 variables, not {len(shape):,}")
        if math.prod(shape) > (most := min(MAX_CELLS, budget.memory // _BYTES_PER_CELL)):
            raise LimitError(f"the joint has {math.prod(shape):,} cells, and the limit is {most:,}")
        with catching_interrupts():
            half = budget.within(budget.remaining / 2)
            answer = self._answer(chosen, given, gap, half, self._progress(limits), factor_marginals=True)
            if answer.marginal_bounds is None and not answer.impossible:
                with showing("solving", self._progress(limits), budget):
                    answer = self._cell_by_cell(answer, chosen, shape, given, gap, budget)
        table, bounds, named = answer.marginals, answer.marginal_bounds, self._view(chosen)
        return Joint(
            table=None if table is None else frozen(table.reshape(shape)),
            bounds=None if bounds is None else frozen(bounds.reshape(*shape, 2)),
            labels=named.labels,
            state_names=named.state_names,
            exact=answer.exact,
            normaliser=self._named(replace(answer, marginal_bounds=None), (), budget),
        )

    def cases(
        self,
        data: Any,
        *,
        targets: Iterable[Hashable] | None = None,
        missing: Any = None,
        encoding: str | None = None,
        **limits: Unpack[Limits],
    ) -> Cases:
        """What `solve` gives, with each row of a table in turn as the evidence.

        Args:
            data: Whatever `clampz.log_likelihood` takes. A blank is not observed. A cell that names one of
                its variable's states is that state, even if it reads `NA` or `None`.
            targets: Labels; by default every variable. `[]` asks for log Z alone.
            missing: Values that stand for a blank, such as `[-99, 999]`, beside the usual marks.
            encoding: That of a file; by default UTF-8.
            **limits: A `time_limit` given here is for the whole table, which otherwise has none. The one
                given to `compile` is for each row.

        Returns:
            Each row's marginals and log Z. An `IncompleteWarning` counts the rows that have NaN.

        Examples:
            >>> import clampz as cz
            >>> network = cz.compile(cz.IsingModel([0, 0], [(0, 1)], [1], labels="ab"))
            >>> network.cases({"a": [1, -1, None]}).marginal("b")[:, 1].round(2).tolist()
            [0.88, 0.12, 0.5]
        """
        from ..rows import model_rows  # Other queries need not load the readers of tables.

        variables = None if targets is None else variables_named(self.model, "targets", targets)
        rows = model_rows(data, self.model, encoding, missing)
        budget, gap = self._start({"time_limit": None, **limits})
        with catching_interrupts():
            with showing("solving", self._progress(limits)) as line:
                found = self._solved_rows(rows, variables, gap, budget, line)
            return named_cases(found, self._view(variables), data, budget)

    def batch(self, *, mask: Any = None, gradients: bool = True, **weights: Any) -> Batch:
        """Exact log Z for many sets of weights on this model's graph, and its gradients.

        Args:
            mask: An array of (batch, variables). A variable that is False is absent from that member, with
                every factor that holds it, and their gradients are 0.
            gradients: False asks for log Z alone.
            **weights: Named as the model names them: `fields` and `couplings`; `unaries`, `table` and
                `weights`; or `factors`, a list of every table. Each has the model's own shape, or a first
                axis that runs over the batch. Those that are not given are the model's.

        Raises:
            LimitError: If elimination does not fit the memory. The time is not limited.

        Examples:
            >>> import clampz as cz
            >>> network = cz.compile(cz.IsingModel([0, 0], [(0, 1)], [0]))
            >>> network.batch(couplings=[[0], [1]]).gradients["couplings"].round(2).tolist()
            [[0.0], [0.76]]
        """
        return self._batches.run(weights, mask, bool(gradients), self._start({"time_limit": None})[0])

    def torch_log_z(self, *, mask: Any = None, **weights: Any) -> Any:
        """The `log_z` of `batch`, from PyTorch tensors, as a tensor that autograd can differentiate once.

        It is computed on the CPU in double precision, and has the type and the device of the first tensor.
        `examples/tagger.py` and `examples/random_field.py` train with it.
        """
        return differentiable_log_z(partial(self.batch, mask=mask), weights)

    def decode(self, *, mask: Any = None, **weights: Any) -> Decoded:
        """The best assignment for each set of weights, exactly. It takes what `batch` does, or tensors.

        Examples:
            >>> import clampz as cz
            >>> chain = cz.compile(cz.IsingModel([1, 0, 0], [(0, 1), (1, 2)], [-1, -1]))
            >>> chain.decode(mask=[[1, 1, 1], [1, 1, 0]]).assignments.tolist()
            [[1, 0, 1], [1, 0, -1]]
        """
        arrays = {name: detached(value) for name, value in weights.items()}
        return self._batches.decode(arrays, mask, self._start({"time_limit": None})[0])

    @cached_property
    def _batches(self) -> Batches:
        return Batches(self.model, self._start({"time_limit": None})[0])

    def _start(self, limits: Limits) -> tuple[Budget, float | None]:
        options: dict[str, Any] = {**self._limits, **limits}
        if unknown := options.keys() - Limits.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        gap, _ = options.pop("gap", None), options.pop("progress", None)
        return Budget.start(**options), None if gap is None else amount("gap", gap)

    def _progress(self, limits: Limits) -> bool | None:
        return limits.get("progress", self._limits.get("progress"))

    def _answer(
        self,
        targets: tuple[int, ...] | None,
        given: Evidence,
        gap: float | None,
        budget: Budget,
        progress: bool | None = False,
        **needs: Any,
    ) -> Answer:
        query, slack = _query(gap, **needs)
        request = Request(targets, given.observed, given.weighted, slack, query.factor_marginals)
        return self._parts.answer(self._parts.planned(request, given, budget), given, query, budget, progress)

    def _solved_rows(
        self, rows: Integers, targets: tuple[int, ...] | None, gap: float | None, budget: Budget, line: Line
    ) -> SolvedRows:
        query, slack = _query(gap, marginals=targets != ())
        seconds = self._start({})[0].remaining
        return RowSolver(self._names, self._parts, targets, query, slack, seconds, budget).solve(rows, line)

    def _cell_by_cell(
        self,
        whole: Answer,
        chosen: tuple[int, ...],
        shape: tuple[int, ...],
        given: Evidence,
        gap: float | None,
        budget: Budget,
    ) -> Answer:
        variables, observed = np.array(chosen), tuple(sorted({*given.observed, *chosen}))

        def solve_cell(cell: int, share: Budget) -> Answer:
            states = given.states.copy()
            states[variables] = np.unravel_index(cell, shape)
            if ((given.states >= 0) & (given.states != states)).any():
                return Answer.exactly(-math.inf)
            return self._answer((), given._replace(states=states, observed=observed), gap, share)

        return cell_by_cell(whole, math.prod(shape), solve_cell, budget)

    def _view(self, variables: tuple[int, ...] | None) -> Model:
        """The names and sizes of these variables, as a model with no factors."""
        model, state_names = self.model, self._names.state_names
        if variables is None:
            return _NO_VARIABLES._with(
                cardinalities=model.cardinalities, labels=model.labels, _state_names=state_names
            )
        return _NO_VARIABLES._with(
            cardinalities=model.cardinalities.take(np.array(variables, np.int64)),
            labels=tuple(model.labels[variable] for variable in variables),
            _state_names=tuple(state_names[variable] for variable in variables),
        )

    def _named(self, answer: Answer, variables: tuple[int, ...] | None, budget: Budget) -> Result:
        return to_result(
            self._view(variables), replace(answer, marginals=None) if variables == () else answer, budget
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.model, self._limits)

    def __repr__(self) -> str:
        return f"Compiled({self.model!r})"
