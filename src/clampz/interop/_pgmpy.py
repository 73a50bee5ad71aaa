"""pgmpy's discrete Bayesian networks, Markov networks, factor graphs and junction trees."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._arrays import Floats
from ..errors import InputError
from ..models import FactorGraph
from ..models.checks import as_floats


def from_pgmpy(network: Any) -> FactorGraph:
    """One factor for each of the network's factors or CPDs, with its variables' and states' names.

    Examples:
        >>> from pgmpy.models import DiscreteBayesianNetwork
        >>> cz.interop.from_pgmpy(DiscreteBayesianNetwork.get_random(n_nodes=3, seed=0))
        FactorGraph(3 variables, 3 factors)
    """
    tables = getattr(network, "cpds", getattr(network, "factors", None))
    if not isinstance(tables, list) or not all(hasattr(table, "state_names") for table in tables):
        raise InputError(f"expected a discrete pgmpy network or factor graph, not {type(network).__name__}")
    states: dict[Hashable, list[Hashable]] = {}
    for table in tables:
        for variable in table.variables:
            states.setdefault(variable, list(table.state_names[variable]))
    nodes = [
        node for node in network.nodes if node in states or not _stands_for_a_table(node, network, states)
    ]
    described = {table.variable for table in tables} if hasattr(network, "cpds") else states
    for node in nodes:
        if node not in described:
            raise InputError(f"variable {node!r} has no table")
    index = {label: at for at, label in enumerate(dict.fromkeys([*nodes, *states]))}
    model = FactorGraph(
        [len(states[label]) for label in index],
        [([index[variable] for variable in table.variables], _logs(table, states)) for table in tables],
        labels=index,
        state_names=[states[label] for label in index],
    )
    if not hasattr(network, "cpds"):
        return model
    return model._directed(np.array([index[table.variable] for table in tables], np.int64))


def _stands_for_a_table(node: Any, network: Any, states: dict[Hashable, list[Hashable]]) -> bool:
    """A factor graph has a node for each factor, or for its name, and a junction tree one for each clique."""
    if hasattr(network, "get_factor_nodes"):
        return any(neighbour in states for neighbour in network.neighbors(node))
    return hasattr(network, "clique_beliefs") and all(variable in states for variable in node)


def _logs(table: Any, states: dict[Hashable, list[Hashable]]) -> Floats:
    """Two factors may list a variable's states in different orders, so align them by name."""
    values = as_floats("a table", table.values)
    if not (values >= 0).all():
        raise InputError(f"the table of {table.variables} has an entry that is negative or not a number")
    for axis, variable in enumerate(table.variables):
        own = {name: at for at, name in enumerate(table.state_names[variable])}
        if own.keys() != set(states[variable]):
            raise InputError(f"variable {variable!r} has the states {states[variable]} and also {list(own)}")
        values = values.take([own[name] for name in states[variable]], axis)
    with np.errstate(divide="ignore"):
        return np.log(values)
