"""The results of Weller and Jebara (2014) and Weller and Domke (2016), on seeded random models."""

import itertools
import math

import numpy as np
import pytest
from bethe_oracles import LAMP, flipped, small_model
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising

import clampz as cz
from clampz import theory
from clampz.core.budget import Budget
from clampz.simplify.reduction import simplify
from clampz.theory.structure import proved_convex

SEEDS = range(12)
TREE = [(0, 1), (1, 2), (1, 3), (3, 4), (0, 5)]
ONE_CYCLE = [(0, 1), (1, 2), (2, 3), (0, 3), (3, 4)]


def clamped(model, *variables, method=None):
    return cz.clamp_and_sum(model, variables=variables, method=method or cz.bethe)


def optimum(model, variable, x):
    result = theory.constrained_optimum(model, variable, x, tolerance=1e-12)
    assert result.converged
    assert result.marginals[variable, 1] == pytest.approx(x, abs=1e-14)
    return result.marginals[:, 1]


def rate(model, variable, x, step=1e-5):
    return (optimum(model, variable, x + step) - optimum(model, variable, x - step)) / (2 * step)


def least_eigenvalue(model, marginals, free):
    return np.linalg.eigvalsh(theory.hessian(model, marginals).toarray()[np.ix_(free, free)])[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_on_a_balanced_model_any_clamp_moves_bethe_up_towards_z(seed):
    model = flipped(small_model(seed, count=6, weight=8, attractive=True), seed)
    assert theory.is_balanced(model)
    plain, log_z = cz.bethe(model), enumerate_model(model).log_z
    for variable in range(6):
        assert plain.lower - 1e-9 <= clamped(model, variable).log_z <= log_z + 1e-9
    assert plain.lower == pytest.approx(plain.log_z, abs=1e-7)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_clamp_at_most_doubles_bethe_and_so_z_is_at_most_2_to_the_v_times_it(seed):
    model = small_model(seed, count=6)
    plain, log_z, cut = cz.bethe(model).log_z, enumerate_model(model).log_z, theory.feedback_vertex_set(model)
    for variable in range(6):
        assert clamped(model, variable).log_z <= plain + math.log(2) + 1e-9
    assert clamped(model, *cut).log_z == pytest.approx(log_z, abs=1e-8)
    bound = theory.cycle_bound(model)
    assert bound.clamped == cut
    assert log_z <= bound.log_z == pytest.approx(plain + len(cut) * math.log(2))


def test_the_cycle_bound_is_tight_on_a_strong_triangle():
    model = cz.IsingModel.from_agreements(np.zeros(3), [(0, 1), (1, 2), (0, 2)], [30] * 3)
    log_z, bound = enumerate_model(model).log_z, theory.cycle_bound(model)
    assert math.exp(log_z - bound.lower) == pytest.approx(1.999998, abs=1e-6)
    assert log_z <= bound.upper < log_z + 1e-6


def test_on_the_counter_example_every_clamp_is_worse():
    edges = list(itertools.combinations(range(4), 2))
    model = cz.IsingModel.from_agreements(np.zeros(4), edges, [-2, 2, 2, 2, 2, 2])
    assert not theory.is_balanced(model)
    log_z = enumerate_model(model).log_z
    errors = [abs(clamped(model, variable).log_z - log_z) for variable in range(4)]
    assert min(errors) > abs(cz.bethe(model).log_z - log_z)


@pytest.mark.parametrize("limits", [{"max_iterations": 40}, {"max_iterations": 0}, {"time_limit": 0}])
def test_the_cycle_bound_keeps_the_promise(limits):
    proved = 0
    for seed in range(40):
        weight = [1e-9, 3, 30, 1000][seed % 4]
        ring = small_model(seed, weight=weight, field=[0.1, weight][seed % 3 % 2], edges=ONE_CYCLE)
        for model in (random_ising(seed), random_factor_graph(seed), ring):
            result = theory.cycle_bound(model, **limits)
            assert_brackets(result, enumerate_model(model).log_z)
            proved += bool(result.clamped) and result.upper < math.inf
    assert proved > 40


def test_the_cycle_bound_is_an_estimate_where_convexity_is_not_proved():
    assert theory.cycle_bound(LAMP).upper == math.inf
    assert theory.cycle_bound(LAMP.scaled(0.3)).upper < math.inf


def test_the_convexity_proof_ends_where_convexity_does():
    """With no fields, the Hessian of a 4-clique at uniform marginals is singular at tanh J = 1/2."""
    for pull, convex in [(0.49, True), (0.51, False)]:
        model = cz.IsingModel(np.zeros(4), list(itertools.combinations(range(4), 2)), [math.atanh(pull)] * 6)
        assert proved_convex(simplify(model).model, Budget.start()) == convex
        assert (least_eigenvalue(model, [0.5] * 4, range(4)) > 0) == convex


def test_clamping_the_feedback_set_of_a_factor_graph_is_exact():
    for seed in range(25):
        model = random_factor_graph(seed, count=5, zeros=0)
        result = clamped(model, *theory.feedback_vertex_set(model))
        assert result.log_z == pytest.approx(enumerate_model(model).log_z, abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_is_convex_on_a_balanced_model(seed):
    model = flipped(small_model(seed, weight=8, attractive=True), seed)
    values = [theory.optimum_less_entropy(model, 0, x) for x in np.linspace(0, 1, 11)]
    assert np.diff(values, 2).min() > -1e-9
    assert np.logaddexp(values[0], values[-1]) == pytest.approx(clamped(model, 0).log_z, abs=1e-7)
    plain = cz.bethe(model)
    assert theory.constrained_optimum(model, 0, plain.marginals[0, 1]).log_z == pytest.approx(plain.log_z)


def test_a_is_not_convex_on_a_frustrated_triangle():
    model = cz.IsingModel(np.zeros(3), [(0, 1), (1, 2), (0, 2)], [-1] * 3)
    assert np.diff([theory.optimum_less_entropy(model, 0, x) for x in (0, 0.5, 1)], 2) < -0.1


def test_the_constrained_optimum_of_a_model_that_it_solves_exactly_claims_no_upper_bound():
    for x in (0, 0.3, 1):
        model = cz.IsingModel([0.4], [], [])
        assert_brackets(theory.constrained_optimum(model, 0, x), enumerate_model(model).log_z)


def test_lemma_6_the_entropy_ratio_touches_1_from_above():
    slopes = np.linspace(-5, 5, 11)
    assert (theory.entropy_ratio(slopes[:, None], np.linspace(0, 1, 101)) >= 1 - 1e-12).all()
    np.testing.assert_allclose(theory.entropy_ratio(slopes, 1 / (1 + np.exp(-slopes))), 1)


@pytest.mark.parametrize("seed", range(6))
def test_equation_11_the_response_is_the_rate_at_which_the_optimum_moves(seed):
    model = small_model(seed, weight=3)
    np.testing.assert_allclose(
        theory.response(model, optimum(model, 1, 0.3), 1), rate(model, 1, 0.3), atol=1e-5
    )


def test_equations_7_and_8_one_variable_follows_a_neighbour_while_the_rest_stay():
    model, q = small_model(0, edges=ONE_CYCLE), np.array([0.3, 0.6, 0.5, 0.7, 0.4])

    def settled(j, k, shift):
        moved, low, high = q + shift * (np.arange(5) == k), 0.0, 1.0
        for _ in range(45):
            moved[j] = (low + high) / 2
            low, high = (low, moved[j]) if theory.gradient(model, moved)[j] > 0 else (moved[j], high)
        return moved

    for j, k in [(2, 3), (4, 3)]:
        at = settled(j, k, 0)
        hessian, slope = theory.hessian(model, at), (settled(j, k, 1e-5) - settled(j, k, -1e-5))[j] / 2e-5
        assert slope == pytest.approx(-hessian[j, k] / hessian[j, j], abs=1e-6)
        is_leaf = j == 4
        assert (slope == pytest.approx(theory.beta(model, at, [k, j]), abs=1e-6)) == is_leaf


@pytest.mark.parametrize("seed", range(6))
def test_theorem_8_on_a_tree_the_response_is_the_product_of_betas(seed):
    model = small_model(seed, count=6, edges=TREE)
    q, paths = optimum(model, 0, 0.4), [[0], [0, 1], [0, 1, 2], [0, 1, 3], [0, 1, 3, 4], [0, 5]]
    products = [theory.beta(model, q, path) for path in paths]
    np.testing.assert_allclose(theory.response(model, q, 0), products, rtol=1e-9)
    np.testing.assert_allclose(rate(model, 0, 0.4), products, atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_theorem_9_and_equation_12_the_response_beats_every_path_since_h_is_an_m_matrix(seed):
    model = small_model(seed, attractive=True, edges=list(itertools.combinations(range(5), 2)))
    q = optimum(model, 0, 0.35)
    reduced, response = theory.hessian(model, q).toarray()[1:, 1:], theory.response(model, q, 0)
    assert (reduced[~np.eye(4, dtype=bool)] < 0).all()
    assert np.linalg.eigvalsh(reduced)[0] > 0
    assert (np.linalg.inv(reduced) >= 0).all()
    for length in range(1, 5):
        for path in itertools.permutations(range(1, 5), length):
            assert response[path[-1]] >= theory.beta(model, q, [0, *path]) > 0


@pytest.mark.parametrize("seed", range(6))
def test_lemma_14_a_leaf_follows_its_neighbour_and_changes_no_other_response(seed):
    model, q = small_model(seed, weight=2), np.random.default_rng(seed).uniform(0.1, 0.9, 6)
    stem = seed % 5
    grown = cz.IsingModel([*model.fields, 0.2], [*model.edges, (stem, 5)], [*model.couplings, (-1) ** seed])
    before = theory.response(model, q[:5], 0)
    expected = [*before, theory.beta(grown, q, [stem, 5]) * before[stem]]
    np.testing.assert_allclose(theory.response(grown, q, 0), expected, atol=1e-10)


@pytest.mark.parametrize("added", [1, 3], ids=["lemma 11", "theorem 13"])
def test_variables_held_fixed_keep_a_convex_free_energy_convex(added):
    joins = list(itertools.product(range(5), range(5, 5 + added)))
    wholly_convex = []
    for seed in SEEDS:
        model = small_model(seed, count=5 + added, weight=12, attractive=seed % 2, edges=ONE_CYCLE + joins)
        alone = cz.IsingModel(model.fields[:5], ONE_CYCLE, model.couplings[:5])
        for q in np.random.default_rng(seed).beta(20, 20, (5, 5 + added)):
            assert least_eigenvalue(model, q, range(5)) >= least_eigenvalue(alone, q[:5], range(5)) > 0
            wholly_convex.append(least_eigenvalue(model, q, range(5 + added)) > 0)
    assert not all(wholly_convex)


@pytest.mark.parametrize("seed", SEEDS)
def test_under_a_clamp_trw_never_rises_and_mean_field_never_falls(seed):
    model = small_model(seed, count=6, weight=8, attractive=seed % 2)
    upper, lower, log_z = cz.trw(model).upper, cz.mean_field(model).lower, enumerate_model(model).log_z
    for variable in range(6):
        assert log_z - 1e-9 <= clamped(model, variable, method=cz.trw).upper <= upper + 1e-9
        assert log_z + 1e-9 >= clamped(model, variable, method=cz.mean_field).lower >= lower - 1e-9
