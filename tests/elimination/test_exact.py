import numpy as np
import pytest
from builders import glass
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising, random_tree

import clampz as cz
from clampz.core.budget import Budget
from clampz.elimination.methods import exact_cost


@pytest.mark.parametrize("make", [random_ising, random_factor_graph])
def test_matches_enumeration(make):
    for seed in range(300):
        model = make(seed)
        truth, result = enumerate_model(model), cz.exact(model, factor_marginals=seed % 2 == 0)
        assert result.exact
        assert_brackets(result, truth.log_z)
        assert result.impossible == (truth.log_z == -np.inf)
        if result.impossible:
            assert result.marginals is None
            continue
        np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-9)
        if seed % 2 == 0:
            for ours, true in zip(result.factor_marginals, truth.factor_marginals, strict=True):
                np.testing.assert_allclose(ours, true, atol=1e-9)


@pytest.mark.parametrize("threads", [1, 3])
def test_large_tables_of_mixed_sizes_match_enumeration(threads):
    generator = np.random.default_rng(0)
    sizes = np.array([3, 2, 5, 2, 2, 7, 2, 3, 4, 2, 2, 2])
    scopes = [generator.permutation(12)[:3] for _ in range(70)]
    model = cz.FactorGraph(sizes, [(scope, generator.normal(0, 0.5, sizes[scope])) for scope in scopes])
    truth, result = enumerate_model(model), cz.exact(model, threads=threads)
    assert result.log_z == pytest.approx(truth.log_z, rel=1e-12)
    np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-11)


@pytest.mark.parametrize(("count", "hub"), [(100_000, False), (2001, True)])
@pytest.mark.parametrize("scale", [1e-9, 250])
def test_long_chains_and_hubs(count, hub, scale):
    model, log_z = random_tree(count, scale, seed=1, hub=hub)
    result = cz.exact(model)
    assert result.exact
    assert_brackets(result, log_z)


def test_a_shuffled_grid_gets_the_width_of_its_side():
    assert exact_cost(glass((20, 20)), Budget.start()).width == 20


def test_checkpoints_give_the_same_marginals_in_less_memory():
    model = glass((14, 60))
    roomy, tight = cz.exact(model), cz.exact(model, memory="12MB")
    assert exact_cost(model, Budget.start()).memory > 3 * 12e6
    assert tight.log_z == pytest.approx(roomy.log_z, rel=1e-13)
    np.testing.assert_allclose(tight.marginals, roomy.marginals, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "limits", "words"),
    [
        ((30, 30), {}, "width is 30.* 2 GB"),
        ((80, 80), {}, r"2\^62 entries.* 2 GB"),
        ((8, 8), {"max_width": 4}, "width is 8.*limit of 4"),
        ((18, 18), {"time_limit": 0}, "limit"),
    ],
)
def test_refusals_give_the_need_and_the_limit(shape, limits, words):
    with pytest.raises(cz.LimitError, match=words):
        cz.exact(glass(shape), **limits)


def test_a_cover_serves_where_no_plan_fits_the_memory():
    generator, hidden, visible = np.random.default_rng(0), 18, 22
    fields, weights = generator.normal(size=hidden + visible), generator.normal(0, 0.3, (hidden, visible))
    edges = [(first, hidden + second) for first in range(hidden) for second in range(visible)]
    model = cz.IsingModel(fields, edges, weights.ravel())
    spins = 2.0 * (np.arange(2**hidden)[:, None] >> np.arange(hidden) & 1) - 1
    logs = spins @ fields[:hidden] + np.log(2 * np.cosh(spins @ weights + fields[hidden:])).sum(axis=1)
    with pytest.raises(cz.LimitError, match="memory limit"):  # The marginals of edges need a plan.
        cz.exact(model, memory="1MB", threads=1, factor_marginals=True)
    result = cz.exact(model, memory="1MB", threads=1)
    assert result.exact
    assert result.log_z == pytest.approx(np.logaddexp.reduce(logs), rel=1e-12)
    np.testing.assert_allclose(result.marginals[:hidden, 1], np.exp(logs - result.log_z) @ (spins > 0))


def test_a_cover_that_would_take_hours_is_refused():
    edges = [(first, 40 + second) for first in range(40) for second in range(200)]
    with pytest.raises(cz.LimitError, match="memory limit"):
        cz.exact(cz.IsingModel(np.zeros(240), edges, np.full(len(edges), 0.1)), memory="10MB", threads=1)
