import math
from dataclasses import replace

import numpy as np
import pytest
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising, random_tree

import clampz as cz
from clampz.core.budget import Budget
from clampz.graph.forests import cover_with_forests
from clampz.graph.shapes import complete, random_graph
from clampz.models.families import random_model

METHODS = [cz.bethe, cz.trw, cz.mean_field]
LIMITS = [{"max_iterations": 0}, {"max_iterations": 1}, {"time_limit": 0}, {"max_iterations": 60}]


def attractive(seed):
    return random_ising(seed, attractive=True)


def pairwise(seed):
    """Loopy, with up to four states, zeros, and sometimes penalties that dwarf everything else."""
    generator = np.random.default_rng(seed)
    sizes, scale = generator.integers(2, 5, 5), generator.choice([0.3, 2, 300])
    zeros, penalty = generator.choice([0, 0.15, 0.4]), generator.choice([-np.inf, -1e30])
    factors = []
    for scope in generator.permuted(random_graph(5, 0.7, generator), axis=1):
        table = generator.normal(0, scale, sizes[scope])
        factors.append((scope, np.where(generator.random(table.shape) < zeros, penalty, table)))
    return cz.FactorGraph(sizes, factors)


def grid(side, max_weight, seed=0, **options):
    generator = np.random.default_rng(seed)
    edges = cz.lattice((side, side))
    return random_model(side**2, edges, generator, max_field=1, max_weight=max_weight, **options)


def on_tables(model):
    """The same model with an unused three-state variable, which keeps it off the path for spins."""
    extra = ((len(model.cardinalities),), np.full(3, -math.log(3)))
    return cz.FactorGraph([*model.cardinalities, 3], [*model.factors, extra])


def assert_is_a_fixed_point(model, result):
    """The conditions for a stationary point of the Bethe free energy, from the result alone."""
    tables, marginals = result.factor_marginals, result.marginals
    np.testing.assert_allclose(tables.sum(axis=2), marginals[model.edges[:, 0]], atol=1e-7)
    np.testing.assert_allclose(tables.sum(axis=1), marginals[model.edges[:, 1]], atol=1e-7)
    logs, odds = np.log(tables), np.log(marginals[:, 1] / marginals[:, 0])
    cross = logs[:, 0, 0] + logs[:, 1, 1] - logs[:, 0, 1] - logs[:, 1, 0]
    np.testing.assert_allclose(cross, 4 * model.couplings, atol=1e-6)
    cavities = np.stack([logs[:, 1] - logs[:, 0], logs[:, :, 1] - logs[:, :, 0]], axis=1).mean(axis=2)
    incoming = np.bincount(model.edges.ravel(), (odds[model.edges] - cavities).ravel(), len(odds))
    np.testing.assert_allclose(odds, 2 * model.fields + incoming, atol=1e-5)


@pytest.mark.parametrize("make", [random_ising, attractive, pairwise, random_factor_graph])
@pytest.mark.parametrize("method", METHODS)
def test_bounds_hold_whatever_the_limits(method, make):
    for seed in range(50):
        model = make(seed, largest_scope=2) if (method, make) == (cz.trw, random_factor_graph) else make(seed)
        truth = enumerate_model(model)
        for limits in LIMITS:
            result = method(model, factor_marginals=bool(seed % 2), **limits)
            assert_brackets(result, truth.log_z)
            assert result.iterations <= limits.get("max_iterations", 0)
            assert result.converged == (result.stop_reason in ("exact", "converged"))
            if result.exact and not result.impossible and truth.log_z > -1e20:
                np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-8)
            if method is cz.trw:
                assert result.upper < math.inf
            if truth.log_z > -math.inf and (
                method is cz.mean_field or (method, make) == (cz.bethe, attractive)
            ):
                assert result.lower > -math.inf


@pytest.mark.parametrize("method", [cz.bethe, cz.trw])
@pytest.mark.parametrize("scale", [1e-9, 1, 250])
@pytest.mark.parametrize(("count", "hub"), [(100_000, False), (2001, True)])
def test_long_chains_and_hubs_are_exact(count, hub, scale, method):
    model, log_z = random_tree(count, scale, 0, hub)
    for each in [model, on_tables(model)] if hub else [model]:
        result = method(each, max_iterations=1)
        assert result.exact
        assert result.converged
        assert_brackets(result, log_z)


def test_factor_marginals_are_exact_on_forests():
    compared = 0
    for model in [*map(random_factor_graph, range(60)), *map(random_ising, range(60))]:
        result, truth = cz.bethe(model, factor_marginals=True, max_iterations=1), enumerate_model(model)
        if result.exact and not result.impossible:
            for found, expected in zip(result.factor_marginals, truth.factor_marginals, strict=False):
                np.testing.assert_allclose(found, expected, atol=1e-8)
                compared += 1
    assert compared > 100


def test_mean_field_is_the_value_of_the_marginals_that_it_reports():
    for model in [*map(random_factor_graph, range(30)), *(random_ising(seed, 6, 1) for seed in range(10))]:
        result, truth = cz.mean_field(model, factor_marginals=True), enumerate_model(model)
        if result.impossible:
            continue
        joint = result.marginals[np.arange(truth.states.shape[1]), truth.states].prod(axis=1)
        used = joint > 0
        assert result.lower == pytest.approx(
            joint[used] @ (truth.scores[used] - np.log(joint[used])), abs=1e-7
        )
        scopes = model.edges if isinstance(model, cz.IsingModel) else [scope for scope, _ in model.factors]
        for scope, table in zip(scopes, result.factor_marginals, strict=True):
            expected = np.ones(())
            for variable in scope:
                expected = np.multiply.outer(
                    expected, result.marginals[variable, : model.cardinalities[variable]]
                )
            np.testing.assert_allclose(table, expected, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_tables_and_spins_agree(method):
    model = grid(5, 1.5)
    spins, tables = method(model), method(on_tables(model))
    assert spins.converged
    assert tables.converged
    assert tables.log_z == pytest.approx(spins.log_z, abs=1e-7 if method is not cz.trw else 0.05)
    np.testing.assert_allclose(
        tables.marginals[:-1, :2], spins.marginals, atol=1e-7 if method is not cz.trw else 0.01
    )


@pytest.mark.parametrize(
    "model",
    [
        grid(6, 3),
        grid(40, 3),
        grid(260, 2),
        random_model(
            60_000,
            random_graph(60_000, 9e-5, np.random.default_rng(0)),
            np.random.default_rng(1),
            max_field=1,
            max_weight=1,
        ),
    ],
    ids=["lanes", "runs", "rounds", "rounds-and-leaves"],
)
def test_each_sweep_reaches_a_fixed_point_whatever_the_threads(model):
    one, three = (cz.bethe(model, restarts=0, threads=threads, factor_marginals=True) for threads in (1, 3))
    assert (one.converged, one.method) == (True, "bethe")
    assert_is_a_fixed_point(model, one)
    assert (one.log_z, one.iterations) == (three.log_z, three.iterations)
    np.testing.assert_array_equal(one.marginals, three.marginals)


def test_a_field_too_large_for_plain_odds_acts_as_evidence():
    model = grid(6, 3)
    pinned = cz.IsingModel(
        model.fields + 900 * (np.arange(36) == 14), model.edges, model.couplings, offset=model.offset
    )
    in_logs, in_odds = cz.bethe(pinned), cz.bethe(model.clamp({14: 1}))
    assert in_logs.log_z - 900 == pytest.approx(in_odds.log_z, abs=1e-8)
    np.testing.assert_allclose(in_logs.marginals, in_odds.marginals, atol=1e-8)


def test_propagation_that_oscillates_says_so_and_frank_wolfe_finishes_it():
    model = random_model(10, complete(10), np.random.default_rng(0), max_field=0.1, max_weight=8)
    plain = cz.bethe(model, optimizer="belief-propagation", damping=0)
    assert (plain.converged, plain.stop_reason, plain.iterations) == (False, "iterations", 1000)
    result = cz.bethe(model, factor_marginals=True)
    assert (result.converged, result.method) == (True, "bethe+frank-wolfe")
    assert_is_a_fixed_point(model, result)


@pytest.mark.parametrize("options", [{"damping": 0.7}, {"optimizer": "frank-wolfe"}])
def test_options_change_the_route_to_a_unique_optimum_but_not_the_optimum(options):
    model = grid(4, 1.5)
    result, expected = cz.bethe(model, **options), cz.bethe(model)
    assert result.converged
    assert result.iterations != expected.iterations
    assert result.log_z == pytest.approx(expected.log_z, abs=1e-8)


def test_random_restarts_follow_the_seed_and_find_better_optima():
    model = grid(8, 12)
    first, again, other = (cz.mean_field(model, restarts=12, seed=seed).lower for seed in (1, 1, 2))
    assert other != first == again > cz.mean_field(model).lower


@pytest.mark.parametrize("method", [cz.bethe, cz.mean_field])
def test_restarts_leave_a_symmetric_saddle_even_when_spins_are_flipped(method):
    signs, edges = np.array([1, -1, -1, 1, -1, 1]), complete(6)
    model = cz.IsingModel(np.zeros(6), edges, 2.0 * signs[edges].prod(axis=1))
    assert method(model, restarts=0).lower < 29
    assert method(model).lower == pytest.approx(30, abs=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("convert", [lambda model: model, on_tables], ids=["spins", "tables"])
def test_a_start_saves_sweeps_and_lends_no_bound(method, convert):
    model, options = convert(grid(3, 2)), {} if method is cz.trw else {"restarts": 0}
    cold = method(model, **options)
    assert method(model, start=cold, **options).iterations <= 2 < cold.iterations
    for other in (model.scaled(-40), model.clamp({4: 0})):
        for start in (cold, cz.Result(0, marginals=cold.marginals), replace(cold, lower=1e9)):
            assert_brackets(method(other, start=start, max_iterations=1), enumerate_model(other).log_z)


def test_a_model_too_large_to_keep_its_messages_gives_the_same_answers(monkeypatch):
    model = grid(40, 3)
    expected = cz.clamp_and_sum(model, variables=[820])
    monkeypatch.setattr("clampz.variational.spins.sweeps._HUGE", 0)
    result = cz.clamp_and_sum(model, variables=[820])
    assert result.log_z == pytest.approx(expected.log_z, abs=1e-8)
    np.testing.assert_allclose(result.marginals, expected.marginals, atol=1e-8)


def test_trw_holds_for_a_start_from_another_graph():
    start, model = cz.trw(grid(3, 4)), random_ising(3, 9, 2)
    assert_brackets(cz.trw(model, start=start, max_iterations=0), enumerate_model(model).log_z)


def test_trw_on_a_symmetric_cycle_matches_its_closed_form():
    edges, coupling = cz.lattice(4, periodic=True), 0.7
    expected = 4 * math.log(2) + 3 * math.log(math.cosh(coupling * 4 / 3))
    assert cz.trw(cz.IsingModel(np.zeros(4), edges, np.full(4, coupling))).upper == pytest.approx(expected)


def test_forests_are_acyclic_and_cover_every_edge():
    generator = np.random.default_rng(0)
    edges = random_graph(40, 0.6, generator)
    forests = cover_with_forests(40, edges, generator.random(len(edges)) ** 20, 2, Budget.start())
    assert forests.edge_weights(len(edges)).min() > 0
    for slots in np.split(forests.slots, forests.starts[1:-1]):
        incidence = np.zeros((len(slots), 40))
        incidence[np.arange(len(slots))[:, None], edges[slots // 2]] = [1, -1]
        assert np.linalg.matrix_rank(incidence) == len(slots) == 39


def test_mean_field_reports_a_contradiction_that_only_search_finds():
    differ = np.where(np.eye(2), -np.inf, 0.0)
    assert cz.mean_field(cz.FactorGraph([2] * 3, [(edge, differ) for edge in complete(3)])).impossible


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: cz.bethe(model, damping=1), "damping"),
        (lambda model: cz.bethe(model, optimizer="newton"), "optimizer"),
        (lambda model: cz.bethe(model, restarts=-1), "restarts"),
        (lambda model: cz.bethe(model, optimizer="frank-wolfe"), "belief propagation serves"),
        (lambda model: cz.trw(model), "mini-bucket"),
        (lambda model: cz.mean_field(model, tolerance=math.nan), "tolerance"),
        (lambda model: cz.mean_field(model, start=0.5), "start"),
        (lambda model: cz.bethe(model, start=cz.Result(0, marginals=[[0.5, 0.5]])), "other variables"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(cz.InputError, match=message):
        call(cz.FactorGraph([2] * 3, [((0, 1, 2), np.arange(8.0) ** 2)]))
