import itertools
import json
import math
import pickle

import numpy as np
import pytest
from oracles import enumerate_model, random_factor_graph, random_ising

import clampz as cz

EDGES = [(0, 1), (2, 1), (0, 1)]
BITS = np.array(list(itertools.product((0, 1), repeat=3)))


def test_the_two_bit_codings_give_their_own_log_weights():
    unary, weights = np.array([0.5, -1, 2]), np.array([3, -2, 0.25])
    first, second = (BITS[:, ends] for ends in np.array(EDGES).T)
    products, agreements = cz.IsingModel.from_products, cz.IsingModel.from_agreements
    np.testing.assert_allclose(
        products(unary, EDGES, weights).log_weight(BITS),
        BITS @ unary + (first * second) @ weights,
        atol=1e-14,
    )
    np.testing.assert_allclose(
        agreements(unary, EDGES, weights).log_weight(BITS),
        BITS @ unary + (first == second) @ weights / 2,
        atol=1e-14,
    )


@pytest.mark.parametrize("make", [random_ising, random_factor_graph])
def test_scores_scaling_factors_and_pickling_agree_with_enumeration(make):
    for seed in range(40):
        model = pickle.loads(pickle.dumps(make(seed)))
        truth = enumerate_model(model)
        allowed = truth.scores > -np.inf
        np.testing.assert_allclose(model.log_weight(truth.states), truth.scores, atol=1e-9)
        for beta in (0, -2):
            scaled = model.scaled(beta).log_weight(truth.states)
            np.testing.assert_allclose(scaled[allowed], beta * truth.scores[allowed], atol=1e-9)
            assert (scaled[~allowed] == -np.inf).all()
        rebuilt = cz.FactorGraph(model.cardinalities, model.factors).log_weight(truth.states)
        np.testing.assert_allclose(rebuilt[allowed], truth.scores[allowed], atol=1e-9)


def test_observing_goes_by_label_and_state_name():
    names = {"labels": ["smoker", 7], "state_names": [["no", "yes"], "abc"]}
    model = cz.FactorGraph([2, 3], [((1, 0), np.zeros((3, 2)))], **names)
    assert model.observe({"smoker": "yes", "7": "c"}).evidence.tolist() == [1, 2]
    assert cz.IsingModel([0, 0, 0], [], []).observe({0: -1, 2: "+1"}).evidence.tolist() == [0, -1, 1]


def test_models_are_immutable_copies():
    fields = np.zeros(2)
    model = cz.IsingModel(fields, [(0, 1)], [1.0])
    fields[0] = 5
    assert model.fields[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        model.couplings[0] = 2
    with pytest.raises(AttributeError):
        model.offset = 1


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: cz.IsingModel([0, 0], [(1, 1)], [1]), "to itself"),
        (lambda: cz.IsingModel([0, 0], [(0, 2)], [1]), "names variable 2"),
        (lambda: cz.IsingModel([0, 0], [(0, 0.5)], [1]), "whole numbers"),
        (lambda: cz.IsingModel([0, 0], [(0, 1)], [1, 2]), "1 edges but 2"),
        (lambda: cz.IsingModel([0, math.nan], [], []), r"fields\[1\] is nan"),
        (lambda: cz.IsingModel([0, 0], [], [], labels="aa"), "repeat 'a'"),
        (lambda: cz.FactorGraph([2, 0], []), "variable 1 has 0 states"),
        (lambda: cz.FactorGraph([10**12], []), "limit"),
        (lambda: cz.FactorGraph([2, 3], [((0, 1), np.zeros((3, 2)))]), "needs \\(2, 3\\)"),
        (lambda: cz.FactorGraph([2], [((0, 0), np.zeros(4))]), "twice"),
        (lambda: cz.FactorGraph([2], [((0,), [0, math.inf])]), "factor 0 has the log-weight inf"),
        (lambda: cz.FactorGraph([2], []).clamp({0: 2}), "states are 0 and 1"),
        (lambda: cz.FactorGraph([2], []).clamp({-1: 0}), "no variable -1"),
        (lambda: cz.FactorGraph([2], []).log_weight([[0, 1]]), "one column for each"),
        (lambda: cz.lattice((10**6, 10**6)), "limit"),
        (lambda: cz.Result(log_z=math.nan), "NaN"),
    ],
)
def test_bad_input_names_its_cause(build, words):
    with pytest.raises(cz.InputError, match=words):
        build()


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("shape", [(1,), (2, 2), (4, 3), (3, 2, 5), (0, 3)])
def test_a_lattice_joins_each_pair_of_neighbours_once(shape, periodic):
    sites, expected = list(itertools.product(*map(range, shape))), []
    for (i, one), (j, other) in itertools.combinations(enumerate(sites), 2):
        steps = np.abs(np.subtract(one, other))
        if (np.minimum(steps, shape - steps) if periodic else steps).sum() == 1:
            expected.append([i, j])
    assert sorted(np.sort(cz.lattice(shape, periodic=periodic)).tolist()) == expected


def test_marginals_are_padded_in_python_and_not_in_json():
    result = cz.Result(log_z=1.0, marginals=[[1.0], [0.25, 0.75]])
    assert result.marginals.tolist() == [[1, 0], [0.25, 0.75]]
    written = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (written["marginals"], written["lower"], written["upper"]) == ([[1], [0.25, 0.75]], None, None)
