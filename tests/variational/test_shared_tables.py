"""Pairwise models whose edges share tables, and the bounds from stars."""

import itertools
import json

import numpy as np
import pytest
from oracles import assert_brackets, enumerate_model

import clampz as cz
from clampz.core.budget import Budget
from clampz.models import pairs
from clampz.sampling.kinds import chains_for
from clampz.simplify import shared
from clampz.simplify.reduction import simplify
from clampz.variational.stars.graph import Stars, pairs_of
from clampz.variational.stars.lower import Ascent
from clampz.variational.stars.upper import ShiftDescent


@pytest.fixture
def always_shared(monkeypatch):
    """Small models take the path of large ones, on which a table for each edge cannot be built."""
    monkeypatch.setattr(shared, "MANY_ENTRIES", 0)
    monkeypatch.setattr(shared, "_MOST_EXPANDED_FOR_ZEROS", 0)
    monkeypatch.setattr(pairs, "MAX_EXPANSION", 0)
    monkeypatch.setattr("clampz.elimination.shared_orders.MAX_EXPANSION", 0)


def awkward(seed, zeros=True):
    """A model with any kind of table, weights of either sign and any size; and the same as plain factors."""
    generator = np.random.default_rng(seed)
    count, size = int(generator.integers(2, 7)), int(generator.integers(3, 5))
    sides = generator.integers(0, 2, count) if seed % 2 else np.arange(count)
    edges = [(i, j) for i, j in itertools.permutations(range(count), 2) if sides[i] != sides[j]]
    edges = [edge for edge in edges if generator.random() < 0.5] or [(1, 0)]
    scale = generator.choice([1e-6, 0.5, 1, 2, 20, 400, 1e7])
    unaries = generator.normal(0, generator.choice([0, 1, scale]), (count, size))
    unaries[generator.random(unaries.shape) < generator.choice([0, 0.15])] = -np.inf
    weights = scale * generator.uniform(-generator.integers(2), 1, len(edges))
    distances = abs(np.arange(size)[:, None] - np.arange(size))
    table = [
        1.0 * (distances == 0),
        -np.minimum(distances, 2.0),
        generator.normal(size=(size, size)),
        generator.normal(size=(len(edges), size, size)),
    ][generator.integers(4)]
    is_forbidden = generator.random(table.shape) < zeros * generator.choice([0, 0, 0.2])
    tables = np.where(is_forbidden, -np.inf, weights[:, None, None] * table)
    factors = [((i,), row) for i, row in enumerate(unaries)] + list(zip(edges, tables, strict=True))
    model = cz.PairwiseModel(unaries, edges, np.where(is_forbidden, -np.inf, table), weights)
    evidence = {0: 1} if generator.random() < 0.2 else {}
    return model.clamp(evidence), cz.FactorGraph([size] * count, factors).clamp(evidence)


@pytest.mark.parametrize("method", [cz.bethe, cz.trw, cz.mean_field])
def test_sweeps_keep_the_promise_at_every_iteration(always_shared, method):
    for seed in range(120):
        model, plain = awkward(seed)
        log_z = enumerate_model(plain).log_z
        for options in ({"max_iterations": seed % 3}, {"max_iterations": 30}, {"time_limit": 0}):
            assert_brackets(method(model, **options), log_z)


def test_solve_and_clamping_keep_the_promise_without_tables(always_shared, machine):
    for seed in range(60):
        model, plain = awkward(seed)
        log_z = enumerate_model(plain).log_z
        assert_brackets(cz.solve(model, time_limit=0), log_z)
        assert_brackets(cz.solve(model, time_limit=0.05), log_z)
        assert_brackets(cz.clamp_and_sum(model, 1, method=cz.trw, max_iterations=5), log_z)


def test_shared_kernels_agree_with_private_tables(monkeypatch):
    unaries = np.random.default_rng(0).normal(size=(20, 7))
    model = cz.PairwiseModel.truncated(unaries, cz.lattice((4, 5)), 0.3, cap=3)
    private = [method(model) for method in (cz.bethe, cz.mean_field)]
    monkeypatch.setattr(shared, "MANY_ENTRIES", 0)
    for method, expected in zip((cz.bethe, cz.mean_field), private, strict=True):
        assert method(model).log_z == pytest.approx(expected.log_z, abs=1e-7)
        np.testing.assert_allclose(method(model).marginals, expected.marginals, atol=1e-6)


def test_a_tree_is_exact(always_shared):
    generator, edges = np.random.default_rng(1), [(1, 0), (1, 2), (3, 1), (3, 4)]
    unaries, table = generator.normal(size=(5, 4)), generator.normal(size=(4, 4))
    factors = [((i,), row) for i, row in enumerate(unaries)] + [(edge, table) for edge in edges]
    truth, result = (
        enumerate_model(cz.FactorGraph([4] * 5, factors)),
        cz.solve(cz.PairwiseModel(unaries, edges, table)),
    )
    assert result.exact
    assert result.log_z == pytest.approx(truth.log_z)
    np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-12)


def test_threads_do_not_change_the_answer():
    model = cz.PairwiseModel.potts(
        np.random.default_rng(0).normal(size=(10_000, 32)), cz.lattice((100, 100)), 1
    )
    one, two = (cz.trw(model, max_iterations=2, threads=threads) for threads in (1, 2))
    assert one.upper == two.upper
    assert "tables" not in vars(model)


def test_sweep_and_likelihood_do_without_tables(always_shared, machine):
    generator = np.random.default_rng(2)
    unaries, edges = generator.normal(size=(6, 3)), cz.lattice((2, 3))
    factors = [((i,), row) for i, row in enumerate(unaries)] + [(edge, 0.5 * np.eye(3)) for edge in edges]
    model, truth = (
        cz.PairwiseModel.potts(unaries, edges, 0.5),
        enumerate_model(cz.FactorGraph([3] * 6, factors)),
    )
    swept = cz.sweep(model, [0, 0.5, 1], time_limit=0)
    assert swept.energy[0] == pytest.approx(-truth.scores.mean())
    assert (
        swept.energy_bounds[2, 0]
        <= -np.exp(truth.scores - truth.log_z) @ truth.scores
        <= swept.energy_bounds[2, 1]
    )
    likelihood = cz.log_likelihood(model, truth.states[5:6], time_limit=0.1)
    assert likelihood.lower <= truth.scores[5] - truth.log_z <= likelihood.upper


def test_a_factor_graph_finds_shared_and_potts_tables():
    edges, table = cz.lattice((12, 12)), np.eye(64)
    once = cz.FactorGraph([64] * 144, [(edge, table) for edge in edges])
    copied = cz.FactorGraph([64] * 144, [(edge, (1 + at % 2) * table + 1) for at, edge in enumerate(edges)])
    assert simplify(once).model.table.shape == simplify(copied).model.table.shape == (64, 64)
    assert "_tables" not in vars(once)
    same = cz.PairwiseModel.potts(np.zeros((144, 64)), edges, 1 + np.arange(len(edges)) % 2)
    assert cz.bethe(copied).log_z == pytest.approx(cz.bethe(same).log_z + len(edges))


def test_npz_keeps_the_model_under_the_current_version(tmp_path):
    def version(model):
        cz.write(model, tmp_path / "model.npz")
        with np.load(tmp_path / "model.npz") as arrays:
            return json.loads(arrays["header"].tobytes())["clampz"]

    for seed in range(8):
        model, plain = awkward(seed)
        assert (version(plain), version(model)) == (3, 3)
        truth = enumerate_model(plain)
        np.testing.assert_allclose(
            cz.read(tmp_path / "model.npz").log_weight(truth.states), truth.scores, atol=1e-6
        )


def lower_bounds(stars, start, sizes, budget):
    ascent = Ascent(stars, start)
    return (ascent.step(entries, budget) for entries in sizes)


def upper_bounds(stars, budget):
    return map(ShiftDescent(stars).step, itertools.repeat(budget))


def test_stars_bound_log_z_at_every_step_and_for_any_lumps():
    budget, uppers = Budget.start(), 0
    for seed in range(240):
        simple = simplify(awkward(seed, zeros=False)[1]).model
        if not len(simple.cardinalities) or (found := pairs_of(simple)) is None or not len(found.edges):
            continue
        stars, log_z = Stars(found), enumerate_model(simple).log_z
        start = np.random.default_rng(seed).random(found.unaries.size) ** 9
        values = lower_bounds(stars, start, [1, 8, 81, 4096], budget)
        assert all(-np.inf < value <= log_z for value in itertools.islice(values, 4)), seed
        if not len(stars.loose):
            uppers += 1
            assert all(
                log_z <= value < np.inf for value in itertools.islice(upper_bounds(stars, budget), 6)
            ), seed
    assert uppers > 40


@pytest.mark.parametrize("seed", range(3))
def test_stars_close_most_of_what_mean_field_and_trw_leave(seed):
    unaries = np.random.default_rng(seed).normal(0, 2, (64, 10))
    model = cz.PairwiseModel.potts(unaries, cz.lattice((8, 8), periodic=True), 1.2)
    stars, budget, propagated = Stars(model._pairs), Budget.start(), cz.bethe(model)
    lumped, whole = (
        max(itertools.islice(lower_bounds(stars, propagated.marginals, [entries] * 3, budget), 3))
        for entries in (3**4, 10**4)
    )
    naive, upper = cz.mean_field(model).lower, min(itertools.islice(upper_bounds(stars, budget), 6))
    assert naive < lumped < whole < upper
    assert upper - whole < (cz.trw(model).upper - naive) / 2


def test_cluster_moves_keep_the_distribution_and_cross_between_ordered_states():
    generator, edges = np.random.default_rng(0), cz.lattice((2, 3))
    unaries = generator.normal(0, 0.1, (6, 3))
    unaries[2, 0] = -np.inf
    for scale in (1, 10):  # single variables never leave an ordered state of the second
        model = cz.PairwiseModel.potts(unaries, edges, scale * generator.uniform(1, 2, len(edges)))
        chains, truth = chains_for(model), enumerate_model(model)
        block, visits = chains.start(1, generator).block(0), np.zeros((6, 3))
        for _ in range(1000):
            chains.sweep(block, np.array([[1.0, 0.0]] * 2))
            visits += (chains.rows(block.states)[:, :, None] == np.arange(3)).mean(axis=0) / 1000
        np.testing.assert_allclose(visits, truth.marginals, atol=0.02)
        np.testing.assert_allclose(block.scores, model.log_weight(chains.rows(block.states)))
