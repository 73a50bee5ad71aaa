"""pyAgrum's Bayesian networks and Markov random fields."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import InputError
from ..models import FactorGraph


def from_pyagrum(network: Any) -> FactorGraph:
    """One factor for each table of a `BayesNet` or `MarkovRandomField`, with all its names.

    Examples:
        >>> import pyagrum  # doctest: +SKIP
        >>> cz.interop.from_pyagrum(pyagrum.fastBN("rain->wet")).labels  # doctest: +SKIP
        ('rain', 'wet')
    """
    if hasattr(network, "utility") or not (hasattr(network, "cpt") or hasattr(network, "factor")):
        raise InputError(f"expected a pyAgrum BayesNet or MarkovRandomField, not {type(network).__name__}")
    nodes = sorted(network.nodes())
    variables = [network.variable(node) for node in nodes]
    index = {variable.name(): at for at, variable in enumerate(variables)}
    tables = map(network.cpt, nodes) if hasattr(network, "cpt") else map(network.factor, network.factors())
    factors = []
    for table in tables:
        # A noisy or logical node stores no table, so `toarray` would show whatever its memory held.
        values = np.asarray(table.tolist())
        if not (values >= 0).all():
            raise InputError(f"the table of {table.names} has an entry that is negative or not a number")
        with np.errstate(divide="ignore"):  # the first variable runs fastest
            factors.append(([index[name] for name in reversed(table.names)], np.log(values)))
    model = FactorGraph(
        [variable.domainSize() for variable in variables],
        factors,
        labels=index,
        state_names=[variable.labels() for variable in variables],
    )
    return model._directed(np.arange(len(nodes))) if hasattr(network, "cpt") else model
