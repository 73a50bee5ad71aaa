"""The k best assignments, each with a proved bound on the score of its rank."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

import numpy as np

from .._arrays import Integers, frozen
from .._text import Tabular, counted, shortened, text_table
from ..core.answer import Answer
from ..core.budget import DEFAULT_MEMORY, Budget, amount, catching_interrupts, format_bytes, whole
from ..core.display import showing
from ..core.engine import Query
from ..errors import LimitError, check_callback
from ..models import Model
from ..planning.portfolios import BEST
from ..planning.scheduler import Scheduler
from ..planning.subproblems import Subproblem
from ..simplify.gates import with_gates
from ..simplify.running import check_model
from .best_assignment import find_best
from .compiled.evidence import variables_named
from .marginal_map.k_best import K_BEST, RankedProblem
from .marginal_map.problem import Scored
from .marginal_map.search import MarginalAssignment
from .reporting import run_line, warn_incomplete

_BYTES_PER_STATE = 32  # The beam holds so many for each state that it tries, for each of the k.
_BYTES_PER_ITEM = 1500  # An item of the list takes so many, apart from its states.
_FIRST_SHARE = 0.4  # The best assignment may take this share of the time.
_SHOWN_ITEMS = 20
_SHOWN_CHANGES = 4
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
        problem, told, due = RankedProblem(gated, variables, kept, budget), None, 0.0
        root = Subproblem(problem, query, budget)
        if not problem.traits.count:
            score = -math.inf if problem.reduction.impossible else problem.model.offset
            problem.offer(Scored(np.zeros(0, np.int64), score, score), "simplify")
            root.ledger.add("simplify", problem.listed([score], -math.inf))
        elif over is None:  # The engines of the best assignment find it far sooner than those of the ranks.
            share = budget.within(_FIRST_SHARE * budget.remaining)
            best = find_best(gated, replace(query, portfolio=BEST), share)
            root.ledger.add(best.method, problem.start_from(best, budget))
        for _ in Scheduler([root], budget).run() if problem.traits.count else ():
            lower, upper = (each + problem.reduction.shift for each in (root.ledger.lower, root.ledger.upper))
            line.bounds(lower, upper, f"score {kept:,}")
            bounds = problem.best.lower, root.ledger.lower, root.ledger.upper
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


def _named(model: Model, problem: RankedProblem, root: Subproblem, is_whole: bool) -> tuple[Ranking, bool]:
    """The list, and whether it may lack an allowed assignment.

    What lies beneath the model's floor ranks below all that is allowed, so leaving it out moves no rank.
    """
    reduction, found = problem.reduction, Ranking()
    over = problem.over[: len(model.cardinalities)].tolist()
    names, floor = model.state_names, model._floor if is_whole else -math.inf
    labels, state_names = (tuple(each[variable] for variable in over) for each in (model.labels, names))
    names_used = [*problem.finder.split("+"), root.ledger.method.rpartition("+")[2]]
    method = "+".join(filter(None, dict.fromkeys(names_used)))
    reason = root.stop_reason(root.ledger.gap)
    for scored, ceiling in zip(problem.leaders, problem.ceilings.tolist(), strict=False):
        assert scored.states is not None
        states, lower = problem.lifted(scored.states)[: len(over)], scored.lower
        if floor > -math.inf and model.log_weight(states) == -math.inf:
            continue
        own = max(lower, min(scored.upper, float(problem.ceilings[0])))
        upper = max(ceiling, own) if max(ceiling, own) > problem.just_above(lower) else lower
        drift = reduction.drift(lower) + upper - lower
        answer = reduction.lift(
            Answer(log_z=lower, lower=lower, upper=upper, drift=drift, stop_reason=reason)
        )
        found.append(
            MarginalAssignment(
                assignment=frozen(states),
                score=answer.lower,
                score_upper=reduction.lift_bounds(lower, min(own, upper))[1],
                upper=answer.upper,
                exact=answer.exact,
                impossible=False,
                stop_reason=answer.stop_reason,
                method=method,
                seconds=root.budget.elapsed,
                labels=labels,
                state_names=state_names,
                rank=len(found) + 1,
            )
        )
    is_short = len(found) < problem.count and (rest := float(problem.ceilings[len(found)])) > -math.inf
    is_short = is_short and reduction.lift_bounds(rest, rest)[1] > floor
    found.stop_reason = next((each.stop_reason for each in found if not each.exact), "exact")
    found.stop_reason = reason if is_short else found.stop_reason
    return found, is_short
