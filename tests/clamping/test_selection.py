import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from bethe_oracles import LAMP, small_model
from oracles import random_factor_graph, random_ising

import clampz as cz
from clampz.clamping.selection import RULES, candidates, rank
from clampz.graph import cycles
from clampz.graph.balance import balancing_signs
from clampz.graph.cores import feedback_vertex_set, two_core
from clampz.graph.shapes import complete, random_graph
from clampz.simplify.reduction import simplify


def scores(model, rule):
    return rank(simplify(model).model, rule)


def is_forest(edges):
    groups = {}
    for first, second in edges:
        one, other = groups.get(first, {first}), groups.get(second, {second})
        if second in one:
            return False
        groups |= dict.fromkeys(one | other, one | other)
    return True


def exact_mpower(matrix):
    """The paper's formula as written, in rational numbers."""
    count = len(matrix)
    matrix = np.vectorize(Fraction)(matrix)
    identity = np.vectorize(Fraction)(np.eye(count))
    rows = np.hstack([identity - matrix, identity])
    for pivot in range(count):
        row = rows[pivot] / rows[pivot, pivot]
        rows -= np.outer(rows[:, pivot], row)
        rows[pivot] = row
    returns = (matrix * matrix).sum(axis=1)
    return (np.diag(rows[:, count:]) - returns / (1 - returns) - 1).astype(float)


def test_the_picks_on_the_lamp():
    assert [scores(LAMP, rule).argmax() for rule in ("maxw", "mpower")] == [5, 3]
    np.testing.assert_allclose(scores(LAMP, "maxw-core"), [12, 12, 9, 15, 0, 0, 0, 0, 0, 0])
    picks = candidates(simplify(LAMP).model)
    assert picks[:2] == [5, 3]
    assert sorted(picks) == sorted({scores(LAMP, rule).argmax() for rule in RULES})


@pytest.mark.parametrize("count", [7, 100_000])
@pytest.mark.parametrize("rule", ["mpower", "mpower-beta"])
def test_mpower_keeps_the_digits_that_its_formula_loses(rule, count):
    small = small_model(0, count=7)
    sizes, matrix = 4 * np.abs(small.couplings), np.zeros((7, 7))
    matrix[tuple(small.edges.T)] = (np.tanh(sizes / 4) if rule == "mpower" else 1 - np.exp(-sizes)) / (
        count - 1
    )
    found = scores(cz.IsingModel(np.zeros(count), small.edges, small.couplings), rule)
    np.testing.assert_allclose(found[:7], exact_mpower(matrix + matrix.T), rtol=1e-10)


def test_sparse_mpower_agrees_with_dense_on_and_below_the_leaders(monkeypatch):
    generator = np.random.default_rng(0)
    edges = random_graph(300, 0.04, generator)
    weights = generator.random(len(edges))
    dense = cycles.closed_walks(300, edges, weights)
    monkeypatch.setattr(cycles, "_ALWAYS_DENSE", 0)
    np.testing.assert_allclose(cycles.closed_walks(300, edges, weights), dense, rtol=1e-9)
    monkeypatch.setattr(cycles, "_SERIES_WORK", 0)
    sparse = cycles.closed_walks(300, edges, weights)
    assert sparse.max() == pytest.approx(dense.max(), rel=1e-9, abs=0)
    np.testing.assert_allclose(sparse, dense, rtol=0.03)


def test_the_cycle_rules_match_a_walk_around_each_cycle():
    for seed in range(30):
        generator = np.random.default_rng(seed)
        model = small_model(seed, count=14, edges=random_graph(14, 0.25, generator))
        paths = {(node, node): ([node], 1.0) for node in range(14)}
        strong, frustrated = np.zeros(14), np.zeros(14)
        for edge in np.argsort(-np.abs(model.couplings)):
            (i, j), pull = model.edges[edge], math.tanh(model.couplings[edge])
            if (i, j) in paths:
                nodes, product = paths[i, j]
                strong[nodes] += math.log1p(product * pull)
                frustrated[nodes] += min(math.log1p(product * pull), 0)
                continue
            for a, b in itertools.product(*([a for a, b in paths if b == end] for end in (i, j))):
                joined = paths[a, i][0] + paths[b, j][0], paths[a, i][1] * pull * paths[b, j][1]
                paths[a, b] = paths[b, a] = joined
        np.testing.assert_allclose(scores(model, "strong-cycles"), np.abs(strong), atol=1e-12)
        expected = frustrated if frustrated.any() else strong
        np.testing.assert_allclose(scores(model, "frustrated-cycles"), np.abs(expected), atol=1e-12)


def test_entropy_steers_away_from_a_variable_that_is_already_decided():
    model = cz.IsingModel([9, 0, 0], complete(3), [0.5, 0.4, 0.1])
    assert scores(model, "maxw-core").argmax() == 0
    assert scores(model, "maxw-core-entropy").argmax() != 0


def test_entropy_is_that_of_converged_marginals_on_strong_couplings():
    model = small_model(0, count=10, weight=8, field=2)
    marginals = cz.trw(model, max_iterations=10_000).marginals
    expected = scores(model, "maxw-core") * -(marginals * np.log(marginals)).sum(axis=1)
    np.testing.assert_allclose(scores(model, "maxw-core-entropy"), expected, rtol=0.01)


@pytest.mark.parametrize("rule", RULES)
def test_ties_go_to_the_lowest_index(rule):
    for coupling in (0.3, 500):
        clique = cz.IsingModel(np.zeros(16), complete(16), np.full(120, coupling))
        assert scores(clique, rule).argmax() == 0
    ring = cz.IsingModel(np.zeros(500), cz.lattice(500, periodic=True), np.full(500, 0.7))
    assert scores(ring, rule).argmax() == 0


@pytest.mark.parametrize("rule", RULES[:-1])
@pytest.mark.parametrize("make", [random_ising, random_factor_graph])
def test_every_rule_scores_awkward_models(make, rule):
    for seed in range(40):
        model = simplify(make(seed)).model
        found = rank(model, rule)
        assert found.shape == model.cardinalities.shape
        assert ((found >= 0) & (found < np.inf)).all()


@pytest.mark.parametrize("rule", RULES[:6])
def test_a_factor_graph_scores_as_the_ising_model_that_it_holds(rule):
    model = small_model(4, count=6)
    graph = simplify(cz.FactorGraph([2] * 6 + [3], model.factors)).model
    padded = cz.IsingModel([*model.fields, 0], model.edges, model.couplings)
    assert isinstance(graph, cz.FactorGraph)
    np.testing.assert_allclose(rank(graph, rule), scores(padded, rule), atol=1e-12)


def test_zeros_interact_and_a_large_factor_is_no_cycle():
    different, soft = np.where(np.eye(3), -np.inf, 0), np.random.default_rng(0).normal(0, 30, (3, 3, 3))
    factors = [
        ((0, 1, 2), soft),
        ((2, 3), different),
        ((3, 4), different),
        ((4, 5), different),
        ((3, 5), different),
    ]
    assert (scores(cz.FactorGraph([3] * 6, factors), "maxw-core") > 0).tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize("rule", ["mpower", "maxw-core", "strong-cycles"])
def test_a_triangle_is_found_beside_a_huge_hub_and_a_long_chain(rule):
    half = 50_000
    star = np.stack([np.zeros(half, int), np.arange(1, half + 1)], axis=1)
    edges = np.concatenate([star, cz.lattice(half) + half, [(2 * half - 3, 2 * half - 1)]])
    couplings = np.where(edges[:, 0] == 0, 0.1, 1.0)
    assert scores(cz.IsingModel(np.zeros(2 * half), edges, couplings), rule).argmax() >= 2 * half - 3


def test_a_rule_of_ones_own():
    assert scores(LAMP, lambda model: np.int64(7)).argmax() == 7
    assert scores(LAMP, lambda model: -model.fields).argmax() == 1
    for output in (10, -1, 2.5, None, True, "maxw", [1, 2], [[1], [2, 3]], [np.nan] * 10, [1j] * 10):
        with pytest.raises(cz.InputError, match="select"):
            scores(LAMP, lambda model, output=output: output)
    with pytest.raises(cz.InputError, match="one of maxw, mpower"):
        scores(LAMP, "best")


def test_balance_cores_and_feedback_sets_against_brute_force():
    for seed in range(150):
        generator = np.random.default_rng(seed)
        edges = random_graph(8, generator.uniform(0.1, 0.6), generator)
        repulsive, pairs = generator.random(len(edges)) < 0.3, edges.tolist()
        flips = np.array(list(itertools.product([-1, 1], repeat=8)))
        balancing = flips[((flips[:, edges].prod(axis=2) < 0) == repulsive).all(axis=1)].tolist()
        signs = balancing_signs(8, edges, repulsive)
        assert not balancing if signs is None else signs.tolist() in balancing

        kept = edges
        for _ in range(8):
            kept = kept[(np.bincount(kept.ravel(), minlength=8)[kept] > 1).all(axis=1)]
        assert set(np.flatnonzero(two_core(8, edges))) == set(kept.ravel())

        cut = set(feedback_vertex_set(8, edges, 8).tolist())
        assert is_forest(pair for pair in pairs if not cut & set(pair))
        for node in cut:
            assert not is_forest(pair for pair in pairs if not (cut - {node}) & set(pair))
