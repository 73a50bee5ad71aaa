"""Every argument of every public call, given the wrong kind of thing, is accepted or refused by name."""

import inspect

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure

import clampz as cz

EDGES = [(0, 1), (1, 2), (0, 2)]
MODEL = cz.IsingModel([0.1, 0.2, 0.3], EDGES, [0.5, 0.4, 0.3])
WRONG = [None, 3.5, -1, "text", b"x", [], [[1], []], [None], {"a": []}, object(), [[[1.0]]]]
#: A right value for each argument that some call needs.
RIGHT = {
    **dict.fromkeys(["fields", "couplings", "theta", "a", "W", "visible_biases"], (0.1, 0.2, 0.3)),
    "model": MODEL,
    "edges": EDGES,
    "cardinalities": [2, 2],
    "factors": [((0, 1), [[0, 1], [1, 0]])],
    "unaries": np.zeros((3, 3)),
    "table": np.eye(3),
    "weights": 1.0,
    "hidden_biases": [0.5],
    "log_z": 0.0,
    "data": [[1, 1, -1], [-1, 1, 1], [1, -1, 1], [-1, -1, -1]],
    "shape": (2, 2),
    "path": "model.uai",
    "count": 1,
    "betas": [0.5, 1.0],
    "marginals": [0.4, 0.5, 0.6],
    "variable": 0,
    "variables": [0, 1],
    **dict.fromkeys(["marginal", "first", "second", "weight", "slope", "beta"], 0.5),
    "states": {0: 1},
    "label": 0,
    "matrix": np.ones((3, 3)),
    "graph": nx.path_graph(3),
    "function": lambda rows: rows[:, 0],
}
#: Where a name means something else, or an optional argument is needed.
OWN = {
    "log_weight": {"states": [0, 1, 0]},
    "from_rbm": {"weights": np.ones((1, 3))},
    "from_matrix": {"weights": "score"},
    "from_networkx": {"weights": "score"},
    "beta": {"path": [0, 1]},
    "fit": {"edges": EDGES},
    "per_state": {"name": "marginals"},
}


def public_calls():
    modules = [cz, cz.theory, cz.interop, cz.plots]
    named = [getattr(module, name) for module in modules for name in module.__all__]
    for each in filter(callable, named):
        is_only_returned = each in (cz.Compiled, cz.Ranking)
        if not (is_only_returned or (isinstance(each, type) and issubclass(each, Exception))):
            yield each.__name__, lambda each=each: each
    owners = {
        cz.IsingModel: lambda: MODEL,
        cz.FactorGraph: lambda: cz.FactorGraph([2] * 3, MODEL.factors, directed=True),
        cz.PairwiseModel: lambda: cz.PairwiseModel.potts(np.zeros((3, 3)), EDGES, 1.0),
        cz.Result: lambda: cz.solve(MODEL),
        cz.compile.__globals__["Compiled"]: lambda: cz.compile(MODEL),
    }
    for kind, make in owners.items():
        for name, _ in inspect.getmembers(kind, callable):
            if not name.startswith("_") and "torch" not in name:
                yield f"{kind.__name__}.{name}", lambda make=make, name=name: getattr(make(), name)


@pytest.mark.parametrize("find", [pytest.param(find, id=name) for name, find in public_calls()])
def test_no_argument_raises_a_bare_error(find, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.pyplot.figure", lambda **_: Figure())
    cz.write(MODEL, "model.uai")
    call, bare = find(), []
    parameters = [p for p in inspect.signature(call).parameters.values() if p.kind != p.VAR_KEYWORD]
    known = RIGHT | {"result": cz.solve(MODEL), "sweep": cz.sweep(MODEL, [1.0])}
    right = {p.name: known.get(p.name) for p in parameters if p.default is p.empty} | OWN.get(
        call.__name__, {}
    )
    if all(value is not None for value in right.values()) and call.__name__ not in ("batch", "do"):
        call(**right)
    for name in (p.name for p in parameters if not p.name.startswith("_")):
        for value in WRONG:
            try:
                call(**right | {name: value})
            except cz.Error:
                pass
            except Exception as error:
                bare.append(f"{name}={value!r:.12}: {error!r:.70}")
    assert not bare, "\n".join(bare)
