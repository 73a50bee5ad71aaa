"""The Bethe approximation of a factor graph: exact on a forest, and otherwise an estimate with no bound."""

from typing import Any

import numpy as np

from ..._arrays import Floats, Integers
from ...core.answer import Answer
from ...core.budget import Budget
from ..interface import Branch
from ..schedule import Attempt, Schedule, best_attempt, from_each_start, highest_fixed_point
from .propagation import TableGraph

_LEAN = 6.0  # A restart favours its states by this log-weight.


def bethe_on_tables(branch: Branch, schedule: Schedule, restarts: int, budget: Budget) -> Answer:
    """The highest fixed point that any start reaches; if none does, the run that came nearest to one."""
    model = branch.reduction.model
    graph = TableGraph(model.tables)
    if graph.is_forest:
        return exact_on_tables(graph, branch)

    def run(number: int) -> Attempt:
        if number:
            messages = graph.leaning_messages(leaning(graph.first_state, number, budget.seed))
        else:
            messages = graph.starting_messages(branch, branch.state)
        outcome = graph.propagate(messages, schedule, budget)
        return Attempt(graph.bethe_value(graph.joint_beliefs(messages)), messages, outcome)

    best = best_attempt(from_each_start(run, restarts, budget), highest_fixed_point, restarts, budget)
    beliefs = table_beliefs(graph, branch, best.point)
    return Answer(log_z=best.value, method="bethe", **best.outcome.fields(), **beliefs)


def leaning(first_state: Integers, number: int, seed: int) -> Floats:
    """Restart 1 favours each variable's last state and restart 2 its first. Later ones are random."""
    if number > 2:
        return np.random.default_rng([seed, number]).normal(0, _LEAN, int(first_state[-1]))
    preferences = np.full(first_state[-1], -_LEAN)
    preferences[first_state[1:] - 1 if number == 1 else first_state[:-1]] = 0.0
    return preferences


def exact_on_tables(graph: TableGraph, branch: Branch) -> Answer:
    log_z, messages = graph.sum_forest()
    return Answer.exactly(log_z, method="bethe", **table_beliefs(graph, branch, messages))


def table_beliefs(graph: TableGraph, branch: Branch, messages: Floats) -> dict[str, Any]:
    """The fields of an answer that the messages fill."""
    joint = graph.joint_beliefs(messages)
    return {
        "marginals": joint[: len(graph.unary)].copy(),
        "factor_marginals": joint if branch.wants_tables else None,
        "state": graph.state_of(branch, messages),
    }
