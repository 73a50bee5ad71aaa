"""NetworkX graphs of any of the four kinds."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from .._extras import require
from ..errors import InputError, expect
from ..formats import notes
from ..formats.couplings.coding import Coding, Entries, as_ising, to_model
from ..formats.couplings.edge_weights import is_weight
from ..models import IsingModel, Model
from ..models.checks import as_weights


def from_networkx(
    graph: Any,
    *,
    weights: str | None = None,
    states: str | None = None,
    beta: float = 1.0,
    edge_attribute: str | None = "weight",
    node_attribute: str | None = "field",
) -> IsingModel:
    """A graph as an edge list: every node is a variable, and parallel or opposed edges add.

    `weights` must be "score", "energy" or "cut", as for `read`, unless `to_networkx` made the graph.
    An edge without `edge_attribute` weighs 1. A node's `node_attribute` is a field, as a loop is.
    `states` and `beta` are as for `read` too.

    Examples:
        >>> import networkx
        >>> cz.interop.from_networkx(networkx.cycle_graph(5), weights="cut")
        IsingModel(5 variables, 5 edges)
    """
    if not hasattr(graph, "is_multigraph"):
        raise InputError(f"expected a NetworkX graph, not {type(graph).__name__}")
    for name, attribute in ("edge_attribute", edge_attribute), ("node_attribute", node_attribute):
        expect(attribute.__hash__ is not None, name, "the name of an attribute", attribute)
    index, edges = {node: at for at, node in enumerate(graph)}, list(graph.edges(data=True))
    _check_attribute(edge_attribute, [data for _, _, data in edges])
    fields = [(node, data[node_attribute]) for node, data in graph.nodes(data=True) if node_attribute in data]
    if not fields and node_attribute not in ("field", None):
        raise InputError(f"no node has the attribute {node_attribute!r}")
    rows = [(first, second, data.get(edge_attribute, 1.0)) for first, second, data in edges]
    rows += [(node, node, value) for node, value in fields]
    pairs = np.array([(index[first], index[second]) for first, second, _ in rows], np.int64).reshape(-1, 2)
    noted = graph.graph.get("clampz", {})
    noted = notes.from_json(noted) if isinstance(noted, str) else noted
    coding = Coding(weights, states).given(Coding(noted.get("weights"), noted.get("states")))
    model = to_model(Entries(list(index), pairs, as_weights("weight", [row[2] for row in rows])), coding)
    return model._with(offset=model.offset + noted.get("offset", 0.0)).scaled(beta)


def _check_attribute(name: str | None, edges: list[dict[str, Any]]) -> None:
    """Weights under another name must not silently become 1."""
    weighted = [data for data in edges if name in data]
    if name is None or len(weighted) == len(edges):
        return
    beside = set().union(*weighted)  # what stands beside a weight is not one
    others = sorted(
        {
            str(key)
            for data in edges
            for key, value in data.items()
            if key not in beside and key != "id" and is_weight(str(value))
        }
    )
    if weighted and others:
        raise InputError(f"some edges have the attribute {name!r}, and others {others[0]!r}; use one name")
    if others or not (weighted or name == "weight"):
        raise InputError(
            f"no edge has the attribute {name!r}; set edge_attribute to the one that holds the weights"
            f"{' (' + ', '.join(others[:5]) + ')' if others else ''}, or to None for weights of 1"
        )


def to_networkx(model: Model) -> Any:
    """A `Graph` over spins, with each coupling as an edge's `weight` and each field as a node's `field`.

    `graph.graph["clampz"]` is JSON text, as GraphML can hold it, with the offset and the weights' meaning.

    Examples:
        >>> pair = cz.IsingModel([0, 0], [(0, 1)], [0.5])
        >>> cz.interop.to_networkx(pair).edges[0, 1]
        {'weight': 0.5}
    """
    networkx, ising = require("networkx", "networkx"), as_ising(model, "a graph")
    graph, labels = networkx.Graph(), ising.labels
    graph.graph["clampz"] = json.dumps({"weights": "score", "states": "spin", "offset": ising.offset})
    graph.add_nodes_from(
        (label, {"field": field}) for label, field in zip(labels, ising.fields.tolist(), strict=True)
    )
    for (first, second), coupling in zip(ising.edges.tolist(), ising.couplings.tolist(), strict=True):
        earlier = graph.get_edge_data(labels[first], labels[second], {"weight": 0.0})
        graph.add_edge(labels[first], labels[second], weight=earlier["weight"] + coupling)
    return graph
