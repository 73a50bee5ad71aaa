"""Huge weights and long sums, against closed forms."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import clampz as cz
from clampz.core.exact_sums import exact_sums_by
from clampz.simplify.rounding import allowance, allowance_for

UP = 1 / (1 + math.exp(-1))  # a lone spin under a field of 0.5
LONE = math.log(2 * math.cosh(0.5))
METHODS = [cz.solve, cz.exact, cz.bethe, cz.trw]


def test_sums_are_exact_however_their_terms_cancel():
    generator = np.random.default_rng(0)
    huge = generator.normal(size=200) * 10.0 ** generator.integers(0, 100, 200)
    values = np.concatenate([huge, generator.normal(size=200), -huge])
    groups = np.tile(generator.integers(0, 5, 200), 3)
    truth = [float(sum(map(Fraction, values[groups == group]))) for group in range(5)]
    np.testing.assert_allclose(exact_sums_by(groups, values, 5), truth, rtol=0, atol=1e-14)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("huge", [1e5, 1e9, 1e18, 1e100])
def test_a_pin_costs_the_other_variables_nothing(method, huge):
    by_field = cz.IsingModel([huge, 0.25], [(0, 1)], [0.25], offset=-huge)
    by_coupling = cz.IsingModel([0.25, 0.25], [(0, 1)], [huge], offset=-huge)
    by_repeats = cz.IsingModel([0, 0], [(0, 1)] * 3, [huge, 0.5, -huge]).clamp({0: 1})
    by_tables = cz.FactorGraph([2, 2], [((1,), [huge, -huge]), ((1,), [-0.5, 0.5]), ((1,), [-huge, huge])])
    for model in by_field, by_coupling, by_repeats, by_tables.clamp({0: 0}):
        result = method(model)
        assert result.exact
        assert result.log_z == pytest.approx(LONE, abs=1e-10)
        assert result.marginals[1, 1] == pytest.approx(UP, abs=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("table", [[1, 1e-300, 1e-300, 1], [1, 1e-20, 1e-20, 1], [0.9, 0.1, 0.3, 0.7]])
def test_a_long_chain_whose_rows_sum_to_one_is_exact(method, table):
    count = 30_000
    scopes = np.repeat(np.arange(count), 2)[1:-1]
    model = cz.FactorGraph._from_flat(
        np.full(count, 2), np.full(count - 1, 2), scopes, np.tile(np.log(table), count - 1)
    )
    result = method(model)
    assert result.exact
    assert result.log_z == pytest.approx(math.log(2), abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_cancellation_that_cannot_be_avoided_widens_the_bounds(method):
    count, coupling = 30_000, 1.0
    edges = np.stack([np.arange(count - 1), np.arange(1, count)], axis=1)
    offset = -(count - 1) * math.log(2 * math.cosh(coupling))
    result = method(cz.IsingModel(np.zeros(count), edges, np.full(count - 1, coupling), offset=offset))
    assert not result.exact
    assert result.lower < math.log(2) < result.upper < result.lower + 1e-6


def test_entropy_that_the_rest_of_a_chain_takes_back_widens_the_bounds():
    count, row = 30_000, np.array([-0.2, -0.1, 0.0])
    gain = float(np.logaddexp.reduce(row))
    halves = [
        np.tile([np.roll(each, turn) for turn in range(3)], (count, 1)) for each in (row, row - 2 * gain)
    ]
    scopes = np.repeat(np.arange(2 * count + 1), 2)[1:-1]
    model = cz.FactorGraph._from_flat(
        np.full(2 * count + 1, 3), np.full(2 * count, 2), scopes, np.ravel(halves)
    )
    result = cz.solve(model, marginals=False)
    assert result.lower < math.log(3) - 1e-10 < math.log(3) + 1e-10 < result.upper < result.lower + 1e-5
    assert "(right to within" in str(result)


def triangle(huge=1e18):
    """Six ground states, each of which breaks one huge coupling; and a lone spin."""
    return cz.IsingModel([0.5, 0, 0, 0.5], [(0, 1), (1, 2), (0, 2)], [-huge] * 3)


@pytest.mark.parametrize("huge", [1e7, 1e17, 1e99])
def test_huge_weights_in_conflict_cost_no_query_its_precision(huge):
    model = triangle(huge)
    for result in cz.solve(model), cz.exact(model, factor_marginals=True), cz.compile(model).solve():
        assert result.exact
        assert result.marginals[[0, 3], 1] == pytest.approx([UP, UP], abs=1e-12)
    agreements = np.trace(cz.solve(model, factor_marginals=True).factor_marginals, axis1=1, axis2=2)
    assert agreements == pytest.approx([1 / 3] * 3, abs=1e-12)
    mean, drawn = cz.expectation(model, lambda states: states[:, 0]), cz.sample(model, 4000)
    assert (mean.exact, mean.mean) == (True, pytest.approx(UP, abs=1e-12))
    assert (drawn.exact, drawn.states[:, 0].mean()) == (True, pytest.approx(UP, abs=0.03))
    slopes = cz.compile(model).batch(fields=[1.5, 0, 0, 0]).gradients["fields"]
    assert slopes[0, 0] == pytest.approx(math.tanh(1.5), abs=1e-12)


def test_a_conflict_that_there_is_no_time_to_resolve_is_not_called_exact():
    result = cz.solve(triangle(), marginal_bounds=True, time_limit=0)
    assert not result.exact
    assert result.marginal_bounds[0, 1, 0] <= UP <= result.marginal_bounds[0, 1, 1]
    assert result.marginals[3, 1] == pytest.approx(UP, abs=1e-10)
    assert not cz.sample(triangle(), 10, time_limit=0).exact
    assert not cz.expectation(triangle(), lambda states: states[:, 0], time_limit=0).exact


def test_a_batch_is_refused_where_a_conflict_is_too_wide_to_resolve():
    edges = list(itertools.combinations(range(18), 2))
    with pytest.raises(cz.LimitError, match="conflict"):
        cz.compile(cz.IsingModel(np.zeros(18), edges, [-1e17] * len(edges))).batch(fields=np.ones(18))


@pytest.mark.parametrize("weight", [1, -1, 0.1])
@pytest.mark.parametrize("evidence", [{}, {0: 1, 150: 2}])
def test_a_constant_that_a_shared_table_adds_and_the_unaries_take_back_cancels(weight, evidence, monkeypatch):
    monkeypatch.setattr("clampz.simplify.shared.MANY_ENTRIES", 0)
    generator, count, constant = np.random.default_rng(0), 300, 1e12
    table, unaries = generator.normal(size=(3, 3)) + constant, generator.normal(size=(count, 3))
    unaries[1:] -= weight * constant
    edges = np.c_[np.arange(count - 1), np.arange(1, count)]
    result = cz.solve(cz.PairwiseModel(unaries, edges, table, np.full(count - 1, weight)).clamp(evidence))
    plain = unaries + weight * constant * (np.arange(count) > 0)[:, None]  # a sum with no rounding
    for variable, state in evidence.items():
        plain[variable, np.arange(3) != state] = -np.inf
    message = plain[0]
    for row in plain[1:]:
        message = np.logaddexp.reduce(message[:, None] + weight * (table - constant)) + row
    lost = float(Fraction(weight) * Fraction(constant) - Fraction(weight * constant))
    assert result.exact
    assert result.log_z == pytest.approx(np.logaddexp.reduce(message) + (count - 1) * lost, rel=1e-11)


def test_the_allowance_for_rounding_counts_the_factors_and_needs_no_cancellation():
    edges = np.array(list(itertools.combinations(range(300), 2)))
    dense = cz.IsingModel(np.zeros(300), edges, np.ones(len(edges)), offset=-9000)
    assert allowance_for(dense, 1.0) >= len(edges) * 2.0**-53 * 9000
    assert allowance(10**7, 1e6, 1e6) >= 1e-9 * 1e6


def test_a_row_that_a_pin_rules_out_keeps_its_likelihood():
    assert cz.log_likelihood(cz.IsingModel([1e6], [], []), [[-1]]).mean == pytest.approx(-2e6)
