import itertools

import numpy as np
import pytest
from bethe_oracles import LAMP, flipped, plain_belief_propagation, small_model
from oracles import enumerate_model, random_ising, random_tree
from scipy.optimize import linprog

import clampz as cz
from clampz.core.budget import Budget
from clampz.models.families import paper_graph, random_model
from clampz.simplify.reduction import simplify
from clampz.variational.surface import frank_wolfe as module
from clampz.variational.surface.frank_wolfe import frank_wolfe
from clampz.variational.surface.roof_duality import best_vertex


def run(model, time_limit=None, **options):
    return frank_wolfe(
        simplify(model, keep_scores=True).model, Budget.start(time_limit=time_limit), **options
    )


def assert_is_a_fixed_point(model, answer, atol):
    """One sweep of belief propagation, from the messages that the tables imply, changes nothing."""
    model, count = simplify(model).model, len(model.fields)
    nodes, tables = np.split(answer.factor_marginals, [2 * count])
    nodes, tables = nodes.reshape(-1, 2), tables.reshape(-1, 2, 2)
    np.testing.assert_allclose(np.stack([tables.sum(2), tables.sum(1)], 1), nodes[model.edges], atol=1e-12)
    logs = np.log(tables) - np.multiply.outer(model.couplings, [[1, -1], [-1, 1]])
    cavities = np.stack([logs[:, 1, 0] - logs[:, 0, 0], logs[:, 0, 1] - logs[:, 0, 0]], axis=1) / 2
    incoming, couplings = cavities[:, ::-1], model.couplings[:, None]
    plus, minus = incoming + couplings, incoming - couplings
    messages = (np.logaddexp(plus, -plus) - np.logaddexp(minus, -minus)) / 2
    totals = model.fields + np.bincount(model.edges.ravel(), messages.ravel(), count)
    np.testing.assert_allclose((1 + np.tanh(totals)) / 2, nodes[:, 1], atol=atol)


def test_roof_duality_solves_the_linear_program():
    halves = 0
    for seed in range(40):
        model = small_model(seed, count=7)
        gains, edges, rewards = model.fields * 4, model.edges, model.couplings
        ends, joint = np.eye(7)[edges], np.eye(len(edges))
        rows = np.block([[-ends[:, 0], joint], [-ends[:, 1], joint], [ends.sum(1), -joint]])
        score = np.concatenate([gains - rewards @ ends.sum(1), 2 * rewards])
        best = -linprog(-score, rows, np.repeat([0, 0, 1], len(edges)), bounds=(0, 1)).fun
        q = best_vertex(gains, edges, rewards)
        xi = np.where(rewards > 0, q[edges].min(1), np.maximum(q[edges].sum(1) - 1, 0))
        assert score @ np.concatenate([q, xi]) == pytest.approx(best, abs=1e-6)
        halves += 0.5 in q
    assert 0 < halves < 40


def test_it_agrees_with_belief_propagation_where_the_optimum_is_unique():
    for seed in range(20):
        model = small_model(seed, count=6, weight=1.0, field=2.0)
        answer = run(model)
        assert answer.converged
        np.testing.assert_allclose(answer.marginals[1::2], plain_belief_propagation(model), atol=1e-7)
        assert answer.log_z == pytest.approx(cz.bethe(model).log_z, abs=1e-7)
    assert run(LAMP).log_z == pytest.approx(26.249559, abs=1e-6)


def test_it_converges_without_its_newton_steps(monkeypatch):
    monkeypatch.setattr(module, "_NEWTON_STEPS", 0)
    model = small_model(3, weight=1.0)
    answer = run(model, tolerance=1e-4)
    assert answer.converged
    np.testing.assert_allclose(answer.marginals[1::2], plain_belief_propagation(model), atol=1e-3)


@pytest.mark.parametrize("scale", [0.1, 4, 15, 250])
@pytest.mark.parametrize("hub", [False, True])
def test_it_is_exact_on_trees(scale, hub):
    model, log_z = random_tree(12, scale, seed=1, hub=hub)
    assert run(model).log_z == pytest.approx(log_z, rel=1e-9)


@pytest.mark.parametrize("attractive", [False, True])
def test_it_reaches_stationary_points_of_the_papers_hardest_models(attractive):
    generator = np.random.default_rng(0)
    for field, start in itertools.product([0.1, 2], [0, np.inf, -np.inf, generator.normal(0, 5, 50)]):
        graph = paper_graph("random-50", generator)
        model = random_model(*graph, generator, max_field=field, max_weight=16, attractive=attractive)
        answer = run(model, log_odds=np.zeros(50) + start, max_iterations=100)
        assert answer.converged
        assert_is_a_fixed_point(model, answer, 1e-6)


def test_it_reaches_a_stationary_point_of_a_large_grid():
    model = random_model(10_000, cz.lattice((100, 100)), np.random.default_rng(0), max_field=2, max_weight=16)
    answer = run(model, max_iterations=100)
    assert answer.converged
    assert_is_a_fixed_point(model, answer, 1e-4)


def test_it_converges_to_the_truth_on_ridges_narrower_than_rounding():
    model = cz.IsingModel([0.3, -0.1, 0.2, 0.4], [(0, 1), (1, 2), (2, 3)], [25, 0.5, -25])
    answer = run(model, log_odds=np.array([3.0, -2, 1, 5]))
    assert answer.converged
    np.testing.assert_allclose(answer.marginals, enumerate_model(model).marginals.ravel(), atol=1e-7)


def test_the_value_never_falls_and_iterations_are_capped():
    model, start = small_model(2, count=8, weight=12), np.linspace(-4, 4, 8)
    answers = [run(model, log_odds=start, max_iterations=limit) for limit in range(13)]
    assert (np.diff([answer.log_z for answer in answers]) > -1e-12).all()
    assert [(answer.iterations, answer.converged, answer.stop_reason) for answer in answers[:4]] == [
        (limit, False, "iterations") for limit in range(4)
    ]
    assert run(model, time_limit=0).stop_reason == "time"


@pytest.mark.parametrize("limits", [{"max_iterations": 60}, {"max_iterations": 0}, {"time_limit": 0}])
def test_the_lower_bound_holds_on_awkward_models(limits):
    for seed in range(50):
        balanced = seed % 2 == 0
        model = flipped(random_ising(seed, attractive=balanced), seed)
        log_z, answer = enumerate_model(model).log_z, run(model, **limits)
        assert answer.lower <= log_z + 1e-9 * max(1, abs(log_z))
        assert np.isfinite(answer.lower if balanced else answer.log_z)
        assert np.isfinite(answer.factor_marginals).all()


@pytest.mark.parametrize("scale", [1e6, 1e18, 1e99])
def test_absurd_weights_end_without_nan(scale):
    model = small_model(0, weight=scale, field=scale / 3, attractive=True)
    answer = run(model, max_iterations=80)
    assert answer.lower <= enumerate_model(model).log_z * (1 + 1e-9)
    assert np.isfinite(answer.factor_marginals).all()
