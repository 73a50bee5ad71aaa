"""Many rows of evidence at once.

Rows share a plan by forming a group. The variables that they all observe are cut out of the tables, which
makes the plan cheaper, and a row's other evidence goes into its unary factors. The rows of a group then run
side by side in vector lanes. A group whose plan is costly is halved by whether its rows observe the variable
that would save most, and in the end each row has the plan for just what it observes.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._arrays import Flags, Floats, Integers, owners_of, starts_of, sums_by
from ...core.budget import Budget, format_bytes
from ...core.display import Line
from ...core.engine import Query
from ...elimination.batched import lanes_for
from ...elimination.exact.lanes import sum_product_in_lanes
from ...errors import LimitError
from ...models.base import FREE
from ...simplify.relevance import ROUNDING, part_values
from ...simplify.rounding import LARGE
from ..reporting import is_vague
from .evidence import Evidence, Names
from .parts import Planned, RelevantParts, Request

# Costs are counted in the entries that one lane goes through.
_PLANNING = 200_000  # Making a plan costs about this much.
_LOADING = 4  # So does loading one entry of a factor.
_ALONE = 4  # An entry costs this much with no other lanes beside it.
_FEWEST_TO_HALVE = 32  # Halves of a smaller group would hardly fill the lanes.
_ROWS_IN_A_TASK = 64  # Threads take about so many rows at a time.
_LEAST_SECONDS = 0.05  # A row that needs the engines gets so long, since less would leave all bounds loose.
_BYTES_PER_NUMBER = 16  # Each marginal is held twice, once for the distinct rows and once for all.


class SolvedRows(NamedTuple):
    logs: Floats  #: (lower, estimate, upper) of each row's log Z. An estimate that was not made is NaN.
    marginals: Floats  #: Those of the targets, end to end; NaN where there are none.
    exact: Flags
    reasons: set[str]  #: Why the work on the rows has ended.


class _Task(NamedTuple):
    members: Integers
    planned: Planned | None = None  #: For running them in lanes; None if each is to have its own plan.


class RowSolver:
    """`slack` is as in `Request`, and no row gets more than `seconds`."""

    def __init__(
        self,
        names: Names,
        parts: RelevantParts,
        targets: tuple[int, ...] | None,
        query: Query,
        slack: float,
        seconds: float,
        budget: Budget,
    ) -> None:
        self._model, self._firsts, self._parts = names.gated, names.firsts, parts
        self._targets, self._query, self._slack, self._seconds = targets, query, slack, seconds
        self._budget, self._no_weights = budget, np.zeros(names.firsts[-1])
        sizes = names.model.cardinalities
        self._width = int((sizes if targets is None else sizes[list(targets)]).sum())

    def solve(self, rows: Integers, line: Line) -> SolvedRows:
        """`rows` has a state or FREE for each of the model's variables. The model's evidence holds too."""
        if (needed := _BYTES_PER_NUMBER * len(rows) * self._width) > self._budget.memory:
            raise LimitError(
                f"the marginals of {len(rows):,} rows need {format_bytes(needed)}, and the memory limit is "
                f"{format_bytes(self._budget.memory)}; raise it, or name fewer targets"
            )
        firsts, places = _distinct(rows)
        own, count = self._model.evidence, len(firsts)
        self._states = states = np.tile(own, (count, 1))
        np.copyto(states[:, : rows.shape[1]], given := rows[firsts], where=given != FREE)
        self._found = found = SolvedRows(
            np.tile([-np.inf, np.nan, np.inf], (count, 1)),
            np.full((count, self._width), np.nan),
            np.zeros(count, np.bool_),
            set(),
        )
        conflicts = ((own != FREE) & (states != own)).any(axis=1)
        found.logs[conflicts], found.exact[conflicts] = -np.inf, True
        members = np.flatnonzero(~conflicts)
        self._waiting = len(members)
        tasks = list(self._tasks(members)) if len(members) else []
        self._threads = max(1, min(self._budget.threads, len(tasks)))

        def run(task: _Task) -> None:
            self._run(task)
            line.count(len(rows) * (count - self._waiting) // count, len(rows), "rows")

        self._budget.map(run, sorted(tasks, key=lambda task: task.planned is None))
        if not found.exact.all():  # Lanes leave only the slack that they were allowed.
            found.reasons.add(self._budget.stop_reason if self._budget.expired else "gap")
        return SolvedRows(found.logs[places], found.marginals[places], found.exact[places], found.reasons)

    def _tasks(self, members: Integers) -> Iterator[_Task]:
        """Between them they hold every member, unless the time ends."""
        if self._budget.expired:
            return
        planned = self._planned(members)
        cost = self._cost(planned, len(members))
        if len(members) >= _FEWEST_TO_HALVE and (half := self._half(members, planned)) is not None:
            yield from self._tasks(members[half])
            yield from self._tasks(members[~half])
        elif len(members) > 1 and (
            cost < _PLANNING or cost < _PLANNING + self._cost(self._planned(members[:1]), 1) < math.inf
        ):
            for first in range(0, len(members), _ROWS_IN_A_TASK):
                yield _Task(members[first : first + _ROWS_IN_A_TASK], planned)
        else:
            yield from map(_Task, members[:, None])

    def _planned(self, members: Integers) -> Planned:
        is_observed = self._states[members] != FREE
        by_all = is_observed.all(axis=0)
        observed, weighted = (
            tuple(np.flatnonzero(each).tolist()) for each in (by_all, is_observed.any(axis=0) & ~by_all)
        )
        evidence = Evidence(np.where(by_all, 0, FREE), self._no_weights, observed, weighted)
        request = Request(self._targets, observed, weighted, self._slack, False)
        return self._parts.planned(request, evidence, replace(self._budget, threads=1))

    def _lanes(self, planned: Planned, count: int) -> int:
        if planned.plan is None or self._parts.is_whole:
            return 0
        return lanes_for(planned.plan, int(planned.part.shape.starts[-1]), count, self._budget)

    def _cost(self, planned: Planned, count: int) -> float:
        """Of one row among so many in lanes."""
        if not (lanes := self._lanes(planned, count)):
            return math.inf
        assert planned.plan is not None
        entries = planned.plan.operations + _LOADING * float(planned.part.shape.starts[-1])
        return entries * (_ALONE if lanes == 1 else 1)

    def _half(self, members: Integers, planned: Planned) -> Flags | None:
        """The members that observe the variable whose cutting saves most, if that pays for two more plans."""
        if planned.plan is None:
            return None
        program, variables = planned.plan.unordered, planned.part.variables
        starts, work = program.scope_starts[program.outputs[0] :], program.work
        scopes = program.scopes[starts[0] : starts[-1]].astype(np.int64)
        held = sums_by(scopes, work[owners_of(starts - starts[0])], len(work))
        held[program.variables] += work
        is_observed = self._states[members][:, variables] != FREE
        counts = is_observed.sum(axis=0)
        savings = held * (1 - 1 / program.cardinalities) * np.where(counts < len(members), counts, 0)
        return is_observed[:, savings.argmax()] if savings.max() > 2 * _PLANNING else None

    def _run(self, task: _Task) -> None:
        left = task.members
        if task.planned is not None and not self._budget.expired:
            left = self._in_lanes(task.members, task.planned)
            self._waiting -= len(task.members) - len(left)
        for member in left.tolist():
            if not self._budget.expired:
                self._alone(member)
                self._waiting -= 1

    def _in_lanes(self, members: Integers, planned: Planned) -> Integers:
        """Returns the members for which plain weights, or the time, were not enough."""
        part, plan, lanes = planned.part, planned.plan, max(1, self._lanes(planned, len(members)))
        assert plan is not None
        hosts, log_z = np.arange(part.shape.factor_count), np.full(len(members), np.nan)
        for first in range(0, len(members), lanes):
            if self._budget.expired:
                break
            rows = members[first : first + lanes]
            logs = self._logs(self._states[rows], planned)
            beliefs = np.empty((len(rows) * bool(self._width), logs.shape[1]))
            sum_product_in_lanes(plan.unordered, hosts, logs, planned.wanted, log_z[first:], beliefs)
            if self._width:
                self._found.marginals[rows] = beliefs[:, planned.entries]
        log_z += (constant := self._model.offset + part.least)
        is_done = abs(constant) <= LARGE * np.maximum(1.0, np.abs(log_z))  # and so not NaN
        spread = part.spread if part.spread > ROUNDING else 0.0
        self._found.logs[members[is_done]] = log_z[is_done, None] + [0.0, spread / 2, spread]
        self._found.exact[members[is_done]] = (log_z[is_done] == -np.inf) | (not spread)
        self._found.marginals[members[~is_done | (log_z == -np.inf)]] = np.nan
        return np.compress(~is_done, members)

    def _logs(self, states: Integers, planned: Planned) -> Floats:
        """The part's log-weights for each row. The variables that the plan has cut out are in no factor."""
        part, tables = planned.part, self._model.tables
        is_cut = np.ones(states.shape[1], np.bool_)
        is_cut[part.variables[part.shape.scopes[len(part.variables) :]]] = False
        logs = np.empty((len(states), part.shape.starts[-1]))
        for row, cut in enumerate(np.where(is_cut, states, FREE)):
            logs[row] = part_values(tables, part, cut, self._firsts, self._no_weights)
        starts = starts_of(part.shape.cardinalities)
        owners = owners_of(starts)
        seen = states[:, part.variables[owners]]
        logs[:, : starts[-1]][(seen != FREE) & (seen != np.arange(starts[-1]) - starts[owners])] = -np.inf
        return logs

    def _alone(self, member: int) -> None:
        whole, states = self._budget, self._states[member]
        observed = tuple(np.flatnonzero(states != FREE).tolist())
        evidence = Evidence(states, self._no_weights, observed, ())
        seconds = max(whole.remaining * self._threads / max(self._waiting, self._threads), _LEAST_SECONDS)
        budget = replace(
            whole.within(min(seconds, self._seconds)),
            threads=whole.threads // self._threads,
            memory=max(1, whole.memory // self._threads),
        )
        planned = self._parts.planned(
            Request(self._targets, observed, (), self._slack, False), evidence, budget
        )
        answer = self._parts.answer(planned, evidence, self._query, budget)
        self._found.logs[member] = answer.lower, np.nan if is_vague(answer) else answer.log_z, answer.upper
        self._found.exact[member] = answer.exact
        self._found.reasons.add(answer.stop_reason)
        if self._width and answer.marginals is not None and not (answer.impossible or is_vague(answer)):
            self._found.marginals[member] = answer.marginals


def _distinct(rows: Integers) -> tuple[Integers, Integers]:
    """Where each distinct row first comes, and which of those each row is."""
    seen: dict[bytes, int] = {}
    packed = np.ascontiguousarray(rows, np.int32)
    places = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in packed], np.int64)
    return np.unique(places, return_index=True)[1], places
