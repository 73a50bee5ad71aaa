import math
from functools import partial

import numpy as np
import pytest
from builders import glass
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising

import clampz as cz
from clampz.core import arithmetic, jit
from clampz.core.budget import Budget
from clampz.core.slices import finish
from clampz.elimination.bounded.scheme import Kind, Scheme
from clampz.elimination.bounded.splits import LOWER, UPPER
from clampz.elimination.orders import OrderSearch
from clampz.simplify.reduction import simplify


@pytest.mark.parametrize("method", [cz.peel, cz.mini_bucket])
@pytest.mark.parametrize("make", [random_ising, random_factor_graph])
def test_bounds_hold_after_any_number_of_passes(method, make):
    for seed in range(120):
        model, most = make(seed), [0, 1, 2, 3, 8, 30][seed % 6]
        truth = enumerate_model(model)
        result = method(model, max_width=seed % 5, max_iterations=most, factor_marginals=True, threads=1)
        assert_brackets(result, truth.log_z)
        assert result.iterations <= most
        if not result.impossible:
            assert result.lower <= result.log_z <= result.upper
            np.testing.assert_allclose([table.sum() for table in result.factor_marginals], 1, atol=1e-9)
        if result.exact and not result.impossible:
            np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-9)


@pytest.mark.parametrize("kind", [Kind.PEEL, Kind.MIXED, Kind.BUCKETS])
@pytest.mark.parametrize("make", [random_ising, partial(random_factor_graph, count=6)])
def test_any_order_and_any_guide_give_bounds(kind, make):
    generator, budget = np.random.default_rng(0), Budget.start()
    for seed in range(150):
        model = simplify(make(seed)).model
        if not len(model.cardinalities):
            continue
        log_z = enumerate_model(model).log_z
        scheme = Scheme(kind, generator.permutation(len(model.cardinalities)))
        passes = finish(scheme.build(model.tables, int(generator.integers(1, 6)), 1e8), budget)
        passes.guide.values[:] = generator.normal(
            0, generator.choice([1, 100, 1e25]), len(passes.guide.values)
        )
        passes.is_fresh = seed % 5 == 0
        lower, upper = (finish(passes.forward(side, 0.1), budget) for side in (LOWER, UPPER))
        assert_brackets(cz.Result(log_z=upper, lower=lower, upper=upper), log_z)


@pytest.mark.parametrize("method", [cz.peel, cz.mini_bucket])
def test_no_time_still_gives_finite_bounds(method):
    model = glass((6, 6), 250)
    result = method(model, time_limit=0)
    assert math.isfinite(result.gap)
    assert (result.converged, result.stop_reason) == (False, "time")
    assert_brackets(result, cz.exact(model).log_z)


@pytest.mark.parametrize(("scale", "widest_gap"), [(1, 0.05), (10, 1.0)])
def test_peeling_is_tight_on_a_grid_of_twice_its_width(scale, widest_gap):
    model = glass((18, 18), scale)
    exact, result = cz.exact(model), cz.peel(model, max_width=9, time_limit=60, max_iterations=200)
    assert_brackets(result, exact.log_z)
    assert 0 < result.gap < widest_gap
    assert abs(result.log_z - exact.log_z) < 0.05
    assert np.abs(result.marginals - exact.marginals).mean() < 0.02


def test_growing_to_an_exact_program_replaces_the_estimates():
    model = glass((13, 13), 2)
    exact, result = cz.exact(model), cz.peel(model, gap=0, time_limit=200)
    assert (result.exact, result.standard_error) == (True, None)
    np.testing.assert_allclose(result.marginals, exact.marginals, atol=1e-10)


def test_little_memory_changes_only_how_tables_are_kept():
    tables, budget = simplify(glass((30, 30), 2)).model.tables, Budget.start()
    values, order = [], OrderSearch(tables, budget).sweep
    for memory in (1e9, 8e6):
        passes = finish(Scheme(Kind.PEEL, order).build(tables, 11, memory), budget)
        finish(passes.forward(UPPER), budget)
        finish(passes.backward(1.0), budget)
        values.append((finish(passes.forward(UPPER), budget), len(passes.segments) > 1))
    assert values == [(values[0][0], False), (values[0][0], True)]


def test_the_lower_bound_is_finite_whenever_an_assignment_is_allowed():
    for seed in range(60):
        model = random_factor_graph(seed, count=7, zeros=0.35)
        result = cz.mini_bucket(model, max_width=1, max_iterations=6, threads=1)
        assert (result.lower > -math.inf) == (enumerate_model(model).log_z > -math.inf)


def test_vector_exp_and_log_are_accurate():
    both = jit.Kernel(lambda value: (arithmetic.exp(value), arithmetic.log(math.exp(value))))
    for value in np.concatenate([np.linspace(-699, 699, 4001), np.linspace(-1, 1, 4001)]):
        exponential, logarithm = both(value)
        assert exponential == pytest.approx(math.exp(value), rel=1e-15, abs=0)
        assert logarithm == pytest.approx(math.log(math.exp(value)), rel=1e-15, abs=1e-17)
    assert both(-math.inf)[0] == both(math.nan)[0] == 0
