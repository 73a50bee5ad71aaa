"""Bayesian networks: factor graphs whose first factors are conditional tables, one for each variable.

`children[f]` is the variable whose table is factor f, and the rest of that factor's scope are its parents.
Any later factors weigh the joint distribution, as evidence does.
"""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np

from .._arrays import Floats, Integers
from .tables import Tables


def flaw_of(scope_starts: Integers, scopes: Integers, children: Integers, count: int) -> str | None:
    """Why these are not the directions of a network of `count` variables, or None if they are."""
    if len(scope_starts) <= count or not np.array_equal(np.sort(children), np.arange(count)):
        return "it does not start with one table for each variable"
    families = np.split(scopes, scope_starts[1:])
    parents = {
        child: set(family.tolist()) ^ {child}
        for child, family in zip(children.tolist(), families, strict=False)
    }
    try:  # a table that lacks its own child shows as a loop
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return f"the variable with index {error.args[1][0]} is its own ancestor"
    return None


def last_variables(scope_starts: Integers, scopes: Integers, count: int) -> Integers:
    """The children, if each table lists its child last. A table with no variables has -1."""
    starts = scope_starts[: count + 1]
    return np.where(np.diff(starts) > 0, np.append(scopes, -1)[starts[1:] - 1], -1)


def intervened(tables: Tables, children: Integers, states: Mapping[int, int]) -> Tables:
    """Each of these variables gets a table with no parents, which makes its state certain."""
    scopes: list[Integers] = np.split(tables.scopes, tables.scope_starts[1:-1])
    values: list[Floats] = np.split(tables.values, tables.starts[1:-1])
    factors = np.argsort(children)
    for variable, state in states.items():
        scopes[factors[variable]] = np.array([variable])
        values[factors[variable]] = np.where(np.arange(tables.cardinalities[variable]) == state, 0.0, -np.inf)
    arities = np.array(list(map(len, scopes)))
    return Tables.build(
        tables.cardinalities, arities, np.concatenate(scopes), np.concatenate(values), tables.offset
    )
