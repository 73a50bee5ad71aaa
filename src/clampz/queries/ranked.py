"""The k best assignments, each with a proved bound on the score of its rank."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

import numpy as np

from .._arrays import Integers
from .._text import Tabular, counted, shortened, text_table
from ..core.budget import DEFAULT_MEMORY, Budget, amount, catching_interrupts, format_bytes, whole
from ..core.display import showing
from ..core.engine import Query
from ..errors import LimitError, check_callback
from ..models import Model
from ..planning.subproblems import Subproblem
from ..simplify.gates import with_gates
from ..simplify.running import check_model
from .compiled.evidence import variables_named
from .marginal_map.leaders import Leaders
from .marginal_map.problem import MarginalProblem
from .marginal_map.search import K_BEST, MarginalAssignment, assignment_of, searched
from .reporting import run_line, warn_incomplete

_BYTES_PER_STATE = 32  # The beam holds so many for each state that it tries, for each of the k.
_BYTES_PER_ITEM = 1500  # An item of the list takes so many, apart from its states.
_BYTES_PER_ENTRY = 16  # The engines need a table for each factor, and one copy of it.
_SHOWN_ITEMS = 20  # So many assignments are printed...
_SHOWN_CHANGES = 4  # ...each with so many of its changes.
_REPORTING = 10  # The next report comes after so many times as long as the last one took.


class Ranking(Tabular, list[MarginalAssignment]):
    """A list of distinct assignments, best first.

    An item's `upper` bounds the score of its `rank`: fewer than `rank` assignments score more. It is `exact`
    if its own score reaches that.
    """

    stop_reason = "exact"  #: As in `Result`. It is "exact" if every item is, and none is lacking.

    def __str__(self) -> str:
        if not self:
            return "no assignment has any weight" if self.stop_reason == "exact" else "none was found"
        first, rows = self[0].by_label(), [("rank", "score", "bound", "assignment")]
        for item in self[:_SHOWN_ITEMS]:
            states = [
                f"{shortened(str(label))}={shortened(str(state))}"
                for label, state in item.by_label().items()
                if item.rank == 1 or state != first[label]
            ]
            more = [f"and {len(states) - _SHOWN_CHANGES:,} more"] * (len(states) > _SHOWN_CHANGES)
            text = "as 1, but " * (item.rank > 1) + ", ".join(states[:_SHOWN_CHANGES] + more)
            bound = "exact" if item.exact else f"{item.upper:.10g}"
            rows.append((str(item.rank), f"{item.score:.10g}", bound, text))
        if len(self) > _SHOWN_ITEMS:
            rows.append(("...", "", "", f"and {counted(len(self) - _SHOWN_ITEMS, 'more assignment')}"))
        how = [("method", run_line(self[0].method, self[0].seconds, self.stop_reason))]
        return text_table(rows) + "\n\n" + text_table(how)


def ranked(
    model: Model,
    count: int,
    *,
    over: Iterable[Hashable] | None = None,
    time_limit: float | None = 10,
    gap: float = 0.0,
    memory: int | str = DEFAULT_MEMORY,
    max_width: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    callback: Callable[[Ranking], object] | None = None,
    progress: bool | None = None,
) -> Ranking:
    """The `count` assignments with the highest log-weights, best first. Ties come in any order.

    The other arguments are those of `most_probable`. It returns once the last of the list is proved to be in
    its place, or is within `gap` of its bound.

    Args:
        over: Labels to rank the states of, with the other variables summed out.
        callback: Called with the list so far, as it improves.

    Returns:
        A list of results like those of `most_probable`. It is shorter than `count` if no other assignment
        is allowed, or else with an `IncompleteWarning` if the limits ended the search for more.

    Examples:
        >>> model = cz.IsingModel([0.5, 0, 0], [(0, 1), (1, 2)], [1, -2])
        >>> [(each.assignment.tolist(), each.score, each.exact) for each in cz.ranked(model, 3)]
        [([1, 1, 0], 3.5, True), ([0, 0, 1], 2.5, True), ([1, 0, 1], 1.5, True)]
    """
    check_model(model, is_summed=over is not None)
    check_callback(callback)
    budget = Budget.start(
        time_limit=time_limit, memory=memory, max_width=max_width, threads=threads, seed=seed
    )
    query = Query(portfolio=K_BEST, task="max", gap=amount("gap", gap))
    gated = with_gates(model._with(_floor=-math.inf))
    # A gate is a function of the model's own variables, so maximising over it too adds no assignment.
    variables = np.arange(len(gated.cardinalities))
    if over is not None:
        variables = np.array(variables_named(model, "over", over), np.int64)
    kept = _within_memory(whole("count", count, 1), gated.cardinalities[variables], budget)
    with catching_interrupts(), showing("ranking", progress, budget) as line:
        problem, told, due = MarginalProblem(gated, variables, budget, kept), None, 0.0
        problem.model._check_room(budget, _BYTES_PER_ENTRY)
        for _ in searched(root := Subproblem(problem, query, problem.budget)):
            lower, upper = (each + problem.reduction.shift for each in (root.ledger.lower, root.ledger.upper))
            line.bounds(lower, upper, f"score {kept:,}")
            first = Leaders.of(root.ledger, kept).first
            bounds = first and first.lower, root.ledger.lower, root.ledger.upper
            if callback is not None and told != bounds and (began := budget.elapsed) >= due:
                report = _named(model, problem, root, over is None)[0]
                told, due = bounds, began + _REPORTING * (budget.elapsed - began)
                callback(report)
        found, is_short = _named(model, problem, root, over is None)
        if is_short:
            warn_incomplete(f"only {len(found):,} of the {count:,} best were found within the limits")
        return found


def _within_memory(count: int, sizes: Integers, budget: Budget) -> int:
    """The count, or the number of assignments if that is less."""
    count = min(count, math.prod(sizes[sizes > 1][: count.bit_length()].tolist()))
    if (needed := count * (_BYTES_PER_ITEM + _BYTES_PER_STATE * int(sizes.sum()))) > budget.memory:
        raise LimitError(
            f"listing {counted(count, 'assignment')} needs {format_bytes(min(needed, 10**300))}, "
            f"and the memory limit is {format_bytes(budget.memory)}"
        )
    return count


def _named(model: Model, problem: MarginalProblem, root: Subproblem, is_whole: bool) -> tuple[Ranking, bool]:
    """The list, and whether it may lack an allowed assignment.

    What lies beneath the model's floor ranks below all that is allowed, so leaving it out moves no rank.
    """
    (best, ceilings), found = Leaders.of(root.ledger, problem.count), Ranking()
    floor, reason = model._floor if is_whole else -math.inf, root.stop_reason(root.ledger.gap)
    for scored, ceiling in zip(best.values(), ceilings.tolist(), strict=False):
        own = max(scored.lower, min(scored.upper, float(ceilings[0])))
        item = assignment_of(model, problem, root, scored._replace(upper=own), max(ceiling, own))
        assert item.assignment is not None
        if scored.lower > -math.inf and (floor == -math.inf or model.log_weight(item.assignment) > -math.inf):
            found.append(replace(item, rank=len(found) + 1))
    is_short = len(found) < problem.count and (rest := float(ceilings[len(found)])) > -math.inf
    is_short = is_short and problem.reduction.lift_bounds(rest, rest)[1] > floor
    found.stop_reason = next((each.stop_reason for each in found if not each.exact), "exact")
    found.stop_reason = reason if is_short else found.stop_reason
    return found, is_short
