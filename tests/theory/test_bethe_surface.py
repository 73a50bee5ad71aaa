import itertools
from decimal import Decimal

import numpy as np
import pytest
from bethe_oracles import differences, exact_free_energy, exact_response, exact_xi, flipped, small_model
from oracles import enumerate_model, random_ising, random_tree
from scipy.special import expit

import clampz as cz
from clampz import theory
from clampz.simplify.reduction import simplify
from clampz.variational.surface.free_energy import bethe_value

MARGINALS = [1e-12, 0.3, 0.5, 0.7, 1 - 1e-12]
KITE = [(0, 1), (1, 2), (1, 3), (2, 3)]


@pytest.mark.parametrize("weight", [0, 1e-9, -1e-9, 3, -3, 100, -100])
def test_the_edge_marginal_keeps_its_relative_accuracy(weight):
    for p, q in itertools.product([1e-12, 0.25, 0.5, 0.7, 1 - 1e-9], repeat=2):
        assert theory.edge_marginal(p, q, weight) == pytest.approx(
            float(exact_xi(p, q, weight)), rel=1e-6, abs=0
        )
    np.testing.assert_array_equal(theory.edge_marginal([0, 1, 1], [0.3, 0.3, 1], weight), [0, 0.3, 1])


@pytest.mark.parametrize("weight", [1e-9, 2, -2, 100, 1000, -1000])
def test_the_free_energy_is_accurate_up_to_the_boundary(weight):
    model = cz.IsingModel([0.3, -0.2], [(0, 1)], [weight / 4], offset=1.0)
    for q in itertools.product([0.0, *MARGINALS, 1.0], repeat=2):
        assert theory.free_energy(model, q) == pytest.approx(float(exact_free_energy(model, q)), abs=1e-12)


def test_the_value_at_any_point_of_a_balanced_model_is_below_log_z():
    extremes = [0, 1e-9, 1, -1, 30, -400, 800, np.inf, -np.inf]
    for seed in range(80):
        model = simplify(flipped(random_ising(seed, attractive=True), seed)).model
        log_z, generator = enumerate_model(model).log_z, np.random.default_rng(seed)
        for log_odds in [*generator.choice(extremes, (10, len(model.fields))), np.zeros(len(model.fields))]:
            assert bethe_value(model, log_odds) <= log_z + 1e-9 * max(1, abs(log_z))


def test_the_true_marginals_of_a_tree_are_the_optimum():
    model, log_z = random_tree(9, 2, seed=0)
    marginals = enumerate_model(model).marginals
    assert theory.free_energy(model, marginals) == pytest.approx(-log_z, abs=1e-11)
    np.testing.assert_allclose(theory.gradient(model, marginals), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("weights", "marginals"),
    [
        ([2, -3, 1, 4], [0.2, 0.6, 0.45, 0.9]),
        ([1e-9, 1e-9, -1e-9, 1e-9], [0.2, 0.6, 0.45, 0.9]),
        ([100, -100, 100, 100], [0.2, 0.6, 0.45, 0.9]),
        ([100, 5, -3, 2], [1e-12, 3e-12, 0.4, 1e-12]),
        ([2, 100, 100, -1], [0.3, 0.25, 0.25, 0.25]),
        ([2, 100, 100, 100], [0.3, 0.25, 0.25, 0.25]),
    ],
)
def test_derivatives_and_response_match_finite_differences(weights, marginals):
    model = cz.IsingModel.from_products([0.5, -1, 0.2, 2], KITE, weights)
    gradient, hessian = differences(model, marginals)
    np.testing.assert_allclose(theory.gradient(model, marginals), gradient.astype(float), atol=1e-9)
    np.testing.assert_allclose(theory.hessian(model, marginals).toarray(), hessian.astype(float), 1e-9, 1e-25)
    np.testing.assert_allclose(theory.response(model, marginals, 0), exact_response(hessian), 1e-8, 1e-35)


def test_lemma_12_beta_is_the_regression_slope_and_is_bounded():
    for weight, p, q in itertools.product([1e-9, 0.5, -0.5, 8, 100, -100], MARGINALS, [1e-12, 0.4, 0.5]):
        model = cz.IsingModel.from_products([0, 0], [(0, 1)], [weight])
        slope = (exact_xi(p, q, weight) - Decimal(p) * Decimal(q)) / (Decimal(p) * (1 - Decimal(p)))
        beta = theory.beta(model, [p, q], [0, 1])
        assert beta == pytest.approx(float(slope), rel=1e-5, abs=0)
        assert beta == pytest.approx(theory.beta(model, [q, p], [1, 0]), rel=1e-12, abs=0)
        assert 0 < beta * np.sign(weight) <= -np.expm1(-abs(weight)) * (1 + 1e-12)


def test_observed_variables_are_left_out():
    model, q = small_model(0, count=4), np.array([0.3, 1.0, 0.6, 0.2])
    clamped = model.clamp({1: 1})
    assert theory.free_energy(clamped, q) == pytest.approx(float(exact_free_energy(model, q)))
    near = np.where(q == 1, expit(30), q)
    np.testing.assert_allclose(theory.gradient(clamped, q), theory.gradient(model, near) * (q < 1), atol=1e-9)
    assert not theory.hessian(clamped, q).toarray()[1].any()
    assert theory.response(clamped, q, 2)[[1, 2]].tolist() == [0, 1]


def test_a_binary_factor_graph_has_the_same_surface():
    model, q = small_model(1), np.linspace(0.1, 0.8, 5)
    graph = cz.FactorGraph(model.cardinalities, model.factors)
    assert theory.free_energy(graph, q) == pytest.approx(theory.free_energy(model, q))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: theory.gradient(model, [0.5, 0.5]), "must have shape"),
        (lambda model: theory.gradient(model, [0.5, 0.5, 0.5, 0]), "variable 3 is 0 or 1"),
        (lambda model: theory.free_energy(model, [0.5, np.nan, 0.5, 0.5]), "between 0 and 1"),
        (lambda model: theory.hessian(model, np.full((4, 2), 0.4)), "add up to 0.8"),
        (lambda model: theory.beta(model, [0.5] * 4, [1, 3, 0]), "joins variables 3 and 0"),
        (lambda model: theory.response(model, [0.5] * 4, 4), "no variable 4"),
        (lambda model: theory.response(model.clamp({3: 0}), [0.5] * 4, 3), "fixed to one state"),
        (lambda model: theory.constrained_optimum(model, 0, 1.5), "between 0 and 1"),
        (lambda _: theory.free_energy(cz.FactorGraph([3], []), [0.5]), "binary pairwise"),
        (lambda _: theory.is_balanced("grid.uai"), "not str"),
        (lambda _: theory.edge_marginal([0.1, 0.2], [0.1] * 3, 1), "do not broadcast"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(cz.InputError, match=message):
        call(cz.IsingModel(np.zeros(4), KITE, np.ones(4)))
