"""`log_likelihood`, against enumeration."""

import numpy as np
import pandas as pd
import pytest
from oracles import enumerate_model, random_factor_graph, random_ising
from scipy.special import logsumexp

import clampz as cz
from clampz.errors import IncompleteWarning

WEATHER = cz.FactorGraph(
    [3, 2],
    [((0, 1), np.log([[1, 2], [3, 4], [5, 5]]))],
    labels=["sky", "wet"],
    state_names=[["none", "some", "grey"], ["no", "yes"]],
)


@pytest.mark.filterwarnings("ignore::clampz.errors.IncompleteWarning")
@pytest.mark.parametrize(
    "limits", [{}, {"time_limit": 0, "max_width": 1}, {"time_limit": 0.05, "max_width": 1}]
)
@pytest.mark.parametrize("by_solver", [False, True])
@pytest.mark.parametrize("family", [random_ising, random_factor_graph])
def test_every_row_is_bracketed(family, by_solver, limits, monkeypatch):
    if by_solver:
        monkeypatch.setattr("clampz.learning.spin_rows.MOST_ENUMERATED", 0)
        monkeypatch.setattr("clampz.learning.table_rows._MOST_LOOKUPS", 0)
    for seed in range(16):
        model, generator = family(seed, 1 + seed % 8), np.random.default_rng(seed)
        if (truth := enumerate_model(model)).log_z == -np.inf:
            continue
        data = generator.choice(truth.states, 10).astype(float)
        data[generator.random(data.shape) < np.linspace(0, 1, 10)[:, None]] = np.nan
        agrees = ((data[:, None] == truth.states) | np.isnan(data[:, None])).all(axis=2)
        true = logsumexp(np.where(agrees, truth.scores - truth.log_z, -np.inf), axis=1)
        result, slack = cz.log_likelihood(model, data, **limits), 1e-9 * max(1, abs(truth.log_z))
        for values in (true, np.where(np.isnan(result.rows), true, result.rows)):
            assert (result.row_bounds[:, 0] <= values + slack).all(), seed
            assert (result.row_bounds[:, 1] >= values - slack).all(), seed
        assert result.lower - slack <= true.mean() <= result.upper + slack
        assert result.exact or limits
        if result.exact:
            np.testing.assert_allclose(result.rows, true, atol=slack)


def test_rows_that_there_is_no_time_for_are_missing_and_counted(monkeypatch):
    monkeypatch.setattr("clampz.learning.table_rows._MOST_LOOKUPS", 0)
    data = [[0, 1, 0], [0, np.nan, np.nan], [1, np.nan, np.nan]]
    model = cz.FactorGraph([3] * 3, [((0, 1), np.eye(3)), ((1, 2), np.eye(3))])
    with pytest.warns(IncompleteWarning, match="2 of 3 rows"):
        result = cz.log_likelihood(model, data, time_limit=0)
    truth = -np.log([3 * (np.e + 2) ** 2, 3, 3])
    np.testing.assert_allclose(result.rows, [truth[0], np.nan, np.nan])
    assert np.isnan(result.mean)
    assert -np.inf < result.lower < truth.mean() < result.upper
    assert "only 1 of 3 rows" in str(result)


def test_hidden_units_are_summed_in_closed_form_and_a_known_normaliser_is_used():
    generator = np.random.default_rng(0)
    weights, biases = generator.normal(0, 0.1, (300, 200)), generator.normal(size=500)
    model = cz.IsingModel.from_products(biases, np.argwhere(weights) + np.array([0, 300]), weights.ravel())
    data = generator.integers(2, size=(1000, 300))
    result = cz.log_likelihood(model, data, normaliser=cz.Result(900, 890, 920), time_limit=0)
    free = data @ biases[:300] + np.logaddexp(0, data @ weights + biases[300:]).sum(axis=1)
    np.testing.assert_allclose(np.c_[result.rows, result.row_bounds], free[:, None] - [900, 920, 890])


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"wet": ["Yes", "no", None], "sky": ["none", None, "grey"]}),
        {"SKY": ["none", "", "grey"], "wet": ["yes", "no", "NA"]},
        [[0, 1], [np.nan, 0], [2, np.nan]],
        np.ma.masked_equal([[0, 1], [9, 0], [2, 9]], 9),
    ],
)
def test_columns_match_by_label_and_values_by_name_or_index(data):
    np.testing.assert_allclose(np.exp(cz.log_likelihood(WEATHER, data).rows), [0.1, 0.45, 0.5])


@pytest.mark.parametrize(
    ("model", "data", "cause"),
    [
        (WEATHER, {"dry": ["no"]}, "column 'dry'"),
        (WEATHER, {"wet": ["no", "damp"]}, "row 1: variable 'wet' has no state 'damp'"),
        (WEATHER, [[0, 1, 1]], "3 columns for 2 variables"),
        (cz.IsingModel([0], [], []), [[-1], [0], [1]], "by name"),
        (cz.FactorGraph([2], [((0,), [0, -np.inf])]).clamp({0: 1}), [[1]], "impossible"),
    ],
)
def test_bad_data_names_its_cause(model, data, cause):
    with pytest.raises(cz.InputError, match=cause):
        cz.log_likelihood(model, data)


@pytest.mark.parametrize("coding", [[-1, 1], [0, 1]])
def test_a_wide_array_is_read_as_its_columns_are(coding):
    model, generator = random_ising(0, count=8), np.random.default_rng(0)
    mixed = cz.FactorGraph([2, 3] * 4, [([at], generator.normal(size=2 + at % 2)) for at in range(8)])
    for each, values in (model, coding), (mixed, [0, 1]):
        rows = generator.choice([*values, np.nan, -99], (4, 7))
        wide, listed = (cz.log_likelihood(each, data, missing=[-99]) for data in (rows, rows.tolist()))
        np.testing.assert_array_equal(wide.rows, listed.rows)
        rows[2, 5] = 7
        with pytest.raises(cz.InputError, match="row 2: variable '5' has no state '7"):
            cz.log_likelihood(each, rows, missing=[-99])


def test_blanks_that_share_no_edge_are_summed_without_expanding_a_shared_table(monkeypatch):
    generator, edges = np.random.default_rng(0), cz.lattice((12, 12))
    model = cz.PairwiseModel.truncated(generator.normal(size=(144, 80)), edges, generator.random(len(edges)))
    row = generator.integers(80, size=144)
    filled = np.tile(row, (80, 80, 1))
    filled[..., 5], filled[..., 100] = np.indices((80, 80))
    monkeypatch.setattr("clampz.models.pairs.Pairs.dense", None)
    data = np.where(np.isin(np.arange(144), [5, 100]), np.nan, row)[None]
    found = cz.log_likelihood(model, data, normaliser=cz.Result(1e3, lower=1e3, upper=1e3))
    assert found.rows[0] == pytest.approx(logsumexp(model.log_weight(filled.reshape(-1, 144))) - 1e3)
