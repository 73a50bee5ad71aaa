"""Each converter against the real library: its own energies or probabilities give our log Z."""

import itertools
import sys

import numpy as np
import pytest
import scipy.sparse
from oracles import enumerate_model, random_ising
from scipy.special import logsumexp

import clampz as cz
from clampz import interop


def log_z(model):
    return enumerate_model(model).log_z


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_from_dimod(vartype):
    import dimod

    bqm = dimod.BQM({"b": 0.5, 7: -1, (0, 1): 0, "alone": 0}, {(7, "b"): 2, ((0, 1), 7): -0.75}, 3, vartype)
    model, samples = interop.from_dimod(bqm, beta=0.7), dimod.ExactSolver().sample(bqm)
    assert log_z(model) == pytest.approx(logsumexp(-0.7 * samples.record.energy))
    for sample, energy in samples.data(["sample", "energy"]):
        assert log_z(model.observe(sample)) == pytest.approx(-0.7 * energy)


def test_to_dimod():
    model = random_ising(3, count=5, scale=1)
    named = cz.IsingModel(model.fields, model.edges, model.couplings, offset=2, labels=[4, 3, "c", 1, 0])
    truth = enumerate_model(named)
    energies = interop.to_dimod(named).energies((2 * truth.states - 1, list(named.labels)))
    np.testing.assert_allclose(-energies, truth.scores)


@pytest.mark.parametrize("kind", ["Graph", "DiGraph", "MultiGraph", "MultiDiGraph"])
def test_from_networkx_sums_its_cuts(kind):
    import networkx as nx

    graph = getattr(nx, kind)()
    graph.add_weighted_edges_from([("a", "b", 1.5), ("b", "a", -0.5), ("b", (1, 2), 2), ("a", "a", 9)])
    graph.add_edge("a", (1, 2))
    graph.add_node("alone")
    sides = itertools.chain.from_iterable(itertools.combinations(graph, size) for size in range(5))
    cuts = [nx.cut_size(graph, side, set(graph) - set(side), weight="weight") for side in sides]
    model = interop.from_networkx(graph, weights="cut", beta=0.5)
    assert list(model.labels) == list(graph)
    assert log_z(model) == pytest.approx(logsumexp(0.5 * np.array(cuts)))


def test_networkx_round_trip_and_refusals():
    import networkx as nx

    model = cz.IsingModel([1, 0, -2], [(0, 1), (1, 0), (2, 1)], [0.5, 1, -1], offset=3, labels="abc")
    graph = interop.to_networkx(model)
    assert (graph["a"]["b"]["weight"], graph.nodes["c"]["field"]) == (1.5, -2)
    np.testing.assert_allclose(
        enumerate_model(interop.from_networkx(graph)).scores, enumerate_model(model).scores
    )
    with pytest.raises(cz.InputError, match="weights="):
        interop.from_networkx(nx.path_graph(3))
    other = nx.Graph([(0, 1, {"J": 2.0})])
    with pytest.raises(cz.InputError, match=r"edge_attribute .*\(J\)"):
        interop.from_networkx(other, weights="score")
    assert interop.from_networkx(other, weights="energy", edge_attribute="J").couplings.tolist() == [-2]


def test_from_pgmpy_bayesian_network():
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork

    network = DiscreteBayesianNetwork([("a", "c"), ("b", "c"), ("c", "d")])
    network.get_random_cpds(n_states={"a": 2, "b": 3, "c": 4, "d": 2}, inplace=True, seed=0)
    model = interop.from_pgmpy(network)
    assert log_z(model) == pytest.approx(0, abs=1e-12)
    expected = VariableElimination(network).query(["b"], evidence={"d": 1, "a": 0}, show_progress=False)
    truth = enumerate_model(model.observe({"d": 1, "a": 0}))
    np.testing.assert_allclose(truth.marginals[model.labels.index("b"), :3], expected.values)


def test_from_pgmpy_aligns_states_by_name():
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteMarkovNetwork, FactorGraph

    factors = [
        DiscreteFactor(["x", "y"], [2, 3], [1, 2, 0, 4, 5, 6], {"x": ["no", "yes"], "y": list("rgb")}),
        DiscreteFactor(["y"], [3], [7, 1, 3], {"y": list("brg")}),
    ]
    expected = sum(
        factors[0].get_value(x=x, y=y) * factors[1].get_value(y=y) for x in ("no", "yes") for y in "rgb"
    )
    markov, graph = DiscreteMarkovNetwork([("x", "y")]), FactorGraph()
    graph.add_edges_from([("x", factors[0]), ("y", factors[0]), ("y", factors[1])])
    for network in (markov, graph):
        network.add_factors(*factors)
        model = interop.from_pgmpy(network)
        assert (model.labels, model.state_names) == (("x", "y"), (("no", "yes"), tuple("rgb")))
        assert log_z(model) == pytest.approx(np.log(expected))
    markov.add_node("z")
    with pytest.raises(cz.InputError, match="'z' has no table"):
        interop.from_pgmpy(markov)


def test_from_sklearn():
    from sklearn.neural_network import BernoulliRBM

    rbm = BernoulliRBM(n_components=3, learning_rate=1, random_state=0)
    with pytest.raises(cz.InputError, match="fitted"):
        interop.from_sklearn(rbm)
    rbm.fit(np.random.default_rng(0).random((40, 4)) < [0.1, 0.5, 0.7, 0.9])
    free_energies = rbm._free_energy(np.array(list(itertools.product([0.0, 1.0], repeat=4))))
    model = interop.from_sklearn(rbm)
    assert model.labels == ("v0", "v1", "v2", "v3", "h0", "h1", "h2")
    np.testing.assert_allclose(
        logsumexp(enumerate_model(model).scores.reshape(16, 8), axis=1), -free_energies
    )


def test_from_rbm():
    assert log_z(interop.from_rbm([[1, -2]], [0.5, 0], [-1])) == pytest.approx(2.026431, abs=1e-6)
    with pytest.raises(cz.InputError, match=r"need \(1, 2\)"):
        interop.from_rbm([[1], [-2]], [0.5, 0], [-1])


@pytest.mark.parametrize("layout", [list, np.array, scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_from_matrix_counts_each_pair_once(layout):
    for matrix in ([[0, 1], [1, 0]], [[0, 1], [0, 0]], [[0, 0], [1, 0]]):
        assert log_z(interop.from_matrix(layout(matrix), weights="score")) == pytest.approx(
            1.820075, abs=1e-6
        )
    qubo = interop.from_matrix(layout([[-1, 2], [0, 0]]), weights="energy", states="binary", labels="ab")
    assert (log_z(qubo), qubo.labels) == (pytest.approx(1.626523, abs=1e-6), ("a", "b"))
    for matrix, cause in [
        ([[0, 1], [2, 0]], "neither symmetric"),
        ([[0, 1]], "square"),
        ([[np.nan]], "finite"),
    ]:
        with pytest.raises(cz.InputError, match=cause):
            interop.from_matrix(layout(matrix), weights="score")


def test_a_data_frame_is_aligned_by_its_labels():
    import pandas as pd

    model = interop.from_matrix(pd.DataFrame([[1, 3], [2, 1]], ["b", "a"], ["a", "b"]), weights="score")
    assert (model.labels, model.fields.tolist(), model.couplings.tolist()) == (("a", "b"), [2, 3], [1])


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "dimod", None)
    with pytest.raises(cz.Error, match=r"pip install 'clampz\[dimod\]'"):
        interop.to_dimod(cz.IsingModel([], [], []))
