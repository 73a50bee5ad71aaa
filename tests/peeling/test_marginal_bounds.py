"""Sure intervals on every marginal, from cuts and from probes."""

import numpy as np
import pytest
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising
from portfolios import only

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.peeling.engines import MixedAbove, MixedBelow
from clampz.peeling.estimates import JoinGraph
from clampz.peeling.marginal_bounds import CutIntervals, ProbedIntervals
from clampz.planning.simulation import simulated
from clampz.planning.solver import infer
from clampz.queries.solve import as_requested
from clampz.simplify.running import to_result
from clampz.simplify.trivial_bounds import TrivialBounds
from clampz.variational.engines import UnsweptBeliefs

PORTFOLIO = only(
    TrivialBounds, UnsweptBeliefs, MixedAbove, MixedBelow, JoinGraph, CutIntervals, ProbedIntervals
)


def small_grid(seed):
    """Spins, or up to three states with zeros, at any scale."""
    generator, shape = np.random.default_rng(seed), [(3, 4), (2, 6), (2, 4), (3, 3)][seed % 4]
    count, edges = int(np.prod(shape)), cz.lattice(shape, periodic=seed % 5 == 0)
    scale = generator.choice([0.3, 1, 3, 30, 1e4, 1e12])
    if seed % 4 < 2:
        fields = generator.normal(0, scale, count) * generator.choice([0, 1])
        return cz.IsingModel(fields, edges, generator.normal(0, scale, len(edges)), offset=3.0)
    sizes, zeros = generator.choice([2, 3], count), generator.choice([0, 0.15])
    tables = [generator.normal(0, scale, sizes[edge]) for edge in edges]
    tables = [np.where(generator.random(table.shape) < zeros, -np.inf, table) for table in tables]
    return cz.FactorGraph(sizes, list(zip(edges, tables, strict=True)))


def bounded(model, with_factors=False, **limits):
    query = Query(
        portfolio=PORTFOLIO,
        marginals=True,
        marginal_bounds=True,
        factor_marginals=with_factors,
        max_iterations=16,
    )
    with simulated():
        budget = Budget.start(time_limit=2, **limits)
        return to_result(model, as_requested(infer(model, query, budget), query, model), budget)


def widths_of_factors(result, tables):
    """The widths of the intervals, which must hold the true tables and the estimates."""
    widths = []
    for bounds, *inside in zip(result.factor_marginal_bounds, tables, result.factor_marginals, strict=True):
        assert bounds.shape == (*inside[0].shape, 2)
        assert np.all((bounds[..., 0] <= np.add(inside, 1e-9)) & (np.add(inside, -1e-9) <= bounds[..., 1]))
        widths += np.diff(bounds).ravel().tolist()
    return widths


@pytest.fixture
def methods(monkeypatch):
    """The methods that have run so far."""
    names = []
    for engine in (CutIntervals, ProbedIntervals):
        finding = engine.finding
        monkeypatch.setattr(engine, "finding", lambda *a, f=finding, n=engine.name: names.append(n) or f(*a))
    return names


def test_intervals_hold_on_awkward_models(methods):
    for seed in range(36):
        for family in (small_grid, random_ising, random_factor_graph):
            model = family(seed)
            truth, result = (
                enumerate_model(model),
                bounded(model, seed % 3 > 0, max_width=1 + seed // 4 % 3, threads=1),
            )
            assert_brackets(result, truth.log_z)
            if result.marginal_bounds is not None and truth.marginals is not None:
                assert (result.marginal_bounds[..., 0] <= truth.marginals + 1e-9).all()
                assert (result.marginal_bounds[..., 1] >= truth.marginals - 1e-9).all()
            if result.factor_marginal_bounds is not None and truth.marginals is not None:
                widths_of_factors(result, truth.factor_marginals)
    assert min(methods.count("cuts"), methods.count("probes")) >= 10


@pytest.mark.parametrize(("width", "mean_width"), [(7, 0.1), (11, 0.005)])
def test_cuts_narrow_every_marginal_of_a_grid(methods, width, mean_width):
    generator, edges = np.random.default_rng(0), cz.lattice((14, 14))
    model = cz.IsingModel(generator.uniform(-1, 1, 196), edges, generator.uniform(-1, 1, len(edges)))
    exact, result = cz.exact(model), bounded(model, max_width=width, threads=2)
    low, high = np.moveaxis(result.marginal_bounds, 2, 0)
    assert "cuts" in methods
    assert_brackets(result, exact.log_z)
    assert ((low <= exact.marginals + 1e-9) & (exact.marginals <= high + 1e-9)).all()
    assert 0 < (high - low).mean() < mean_width


def test_edges_get_intervals_across_components_and_evidence(machine):
    generator, edges = np.random.default_rng(0), np.concatenate([cz.lattice((16, 16)), [[256, 257]]])
    model = cz.IsingModel(
        generator.uniform(-1, 1, 258), edges, generator.uniform(-0.5, 0.5, len(edges))
    ).clamp({0: 1})
    exact, wanted = (
        cz.exact(model, factor_marginals=True),
        {"marginal_bounds": True, "factor_marginals": True},
    )
    result = cz.solve(model, max_width=10, time_limit=1.5, **wanted)
    assert 0 < np.mean(widths_of_factors(result, exact.factor_marginals)) < 0.1
    assert result.to_dict()["factor_marginal_bounds"] == result.factor_marginal_bounds.tolist()
    assert max(widths_of_factors(cz.solve(model, **wanted), exact.factor_marginals)) < 1e-9
    assert cz.solve(model, factor_marginals=True).factor_marginal_bounds is None
