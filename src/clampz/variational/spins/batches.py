"""Between branches and runs on spins: grouping, warm starts, and marginals from beliefs."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..._arrays import Floats, Integers
from ...core.answer import Answer
from ...core.budget import Budget
from ...models import IsingModel
from ..interface import Branch, find

_CERTAIN = 1e-300  # This stands for a probability of 0, whose log-odds would be infinite.


class SpinMessages(NamedTuple):
    """What a run leaves for the next: the two messages of each edge, by `Branch.edge_keys`."""

    keys: Integers
    messages: Floats


def spins_of(branch: Branch) -> IsingModel:
    model = branch.reduction.model
    assert isinstance(model, IsingModel)
    return model


def by_shared_graph(
    solve: Callable[[list[Branch]], list[Answer]], branches: Sequence[Branch], budget: Budget
) -> list[Answer]:
    """Solve the branches in groups, on the budget's threads, and put the answers back in order."""
    if len(branches) == 1:
        return solve([branches[0]])
    groups = _sharing_a_graph(branches)
    solved = budget.map(lambda group: solve([branches[index] for index in group]), groups)
    answers = dict(zip(chain(*groups), chain(*solved), strict=True))
    return [answers[index] for index in range(len(branches))]


def _sharing_a_graph(branches: Sequence[Branch]) -> list[list[int]]:
    """The branches in groups: spin models that differ only in their fields, and every other alone."""
    groups: list[list[int]] = []
    alike: dict[tuple[int, int], list[list[int]]] = {}
    for index, branch in enumerate(branches):
        model = branch.reduction.model
        if not isinstance(model, IsingModel):
            groups.append([index])
            continue
        known = alike.setdefault((len(model.fields), hash(model.couplings[::16].tobytes())), [])
        for group in known:
            other = spins_of(branches[group[0]])
            if np.array_equal(model.edges, other.edges) and np.array_equal(model.couplings, other.couplings):
                group.append(index)
                break
        else:
            known.append([index])
            groups.append(known[-1])
    return groups


def starting_log_odds(branch: Branch) -> Floats | None:
    marginals = branch.starting_marginals()
    if marginals is None:
        return None
    logs = np.log(np.maximum(marginals, _CERTAIN))
    return logs[1::2] - logs[::2]


def starting_guess(branch: Branch, state: object) -> Floats | None:
    """The messages in `state`, or else the start's log-odds, as `Start.guess` gives them."""
    if isinstance(state, SpinMessages) and len(state.keys):
        places = find(state.keys, branch.edge_keys(spins_of(branch).edges))
        messages = state.messages.take(places, axis=0)
        messages[places < 0] = 0.0
        return messages
    return starting_log_odds(branch)


def marginals_of(log_odds: Floats) -> Floats:
    marginals: Floats = np.multiply.outer(log_odds, [-1.0, 1.0]).reshape(-1)
    return expit(marginals, out=marginals)


def edge_tables(edges: Integers, couplings: Floats, beliefs: Floats, messages: Floats) -> Floats:
    """The beliefs of nodes and then of edges, laid out as an Ising model's `tables.values`."""
    first, second = (beliefs[edges] - messages).T
    agree, differ, strengths = first + second, first - second, 2 * couplings
    logs = np.stack([strengths - agree, -strengths - differ, differ - strengths, strengths + agree], axis=1)
    tables = np.exp((logs - logs.max(axis=1, keepdims=True)) / 2)
    return np.concatenate([marginals_of(beliefs), (tables / tables.sum(axis=1, keepdims=True)).ravel()])
