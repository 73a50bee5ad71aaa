"""`fit`, against moments by enumeration, and its data as people save it."""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
from oracles import enumerate_model
from scipy.special import logsumexp

import clampz as cz
from clampz.cli.main import main

FEW = pytest.mark.filterwarnings("ignore:too few rows", "ignore:a combination")


def grid(side, seed=0, largest=0.5):
    generator, edges = np.random.default_rng(seed), cz.lattice((side, side))
    fields, couplings = generator.uniform(-0.3, 0.3, side * side), generator.uniform(-1, 1, len(edges))
    return cz.IsingModel(fields, edges, largest * couplings)


def drawn(model, count, seed=0):
    truth = enumerate_model(model)
    return np.random.default_rng(seed).choice(truth.states, count, p=np.exp(truth.scores - truth.log_z))


def blanked(rows, share):
    return np.where(np.random.default_rng(1).random(rows.shape) < share, np.nan, rows)


@pytest.mark.parametrize(("options", "mismatch"), [({"l2": 0}, 1e-5), ({}, 1e-3)])
def test_a_grid_is_recovered_and_its_moments_match(options, mismatch):
    model = grid(6)
    rows = cz.sample(model, 50_000).states
    fit = cz.fit(rows, model.edges, **options)
    assert (fit.estimator, fit.converged, fit.warnings) == ("likelihood", True, ())
    np.testing.assert_array_equal(fit.model.edges, model.edges)
    np.testing.assert_allclose(fit.model.couplings, model.couplings, atol=0.05)
    result = cz.exact(fit.model, factor_marginals=True)
    np.testing.assert_allclose(result.marginals[:, 1], rows.mean(axis=0), atol=mismatch, rtol=0)
    both = rows[:, model.edges].prod(axis=2).mean(axis=0)
    np.testing.assert_allclose(result.factor_marginals[:, 1, 1], both, atol=mismatch, rtol=0)


@FEW
@pytest.mark.parametrize("enumerated", [12, 2])
def test_with_blanks_no_parameter_can_raise_the_likelihood(enumerated, monkeypatch):
    monkeypatch.setattr("clampz.learning.spin_rows.MOST_ENUMERATED", enumerated)
    data = blanked(drawn(grid(2), 150), 0.25)
    model = cz.fit(data, l2=0, estimator="likelihood").model
    states = enumerate_model(model).states
    agrees = ((data[:, None] == states) | np.isnan(data[:, None])).all(axis=2)

    def mean_log_probability(theta):
        truth = enumerate_model(cz.IsingModel(theta[:4], model.edges, theta[4:]))
        return logsumexp(truth.scores - truth.log_z, b=agrees, axis=1).mean()

    theta = np.append(model.fields, model.couplings)
    for step in 1e-4 * np.eye(len(theta)):
        assert abs(mean_log_probability(theta + step) - mean_log_probability(theta - step)) < 2e-9


@pytest.mark.parametrize("share", [0, 0.2])
def test_pseudo_likelihood_is_consistent(share):
    model = grid(3, largest=0.8)
    fit = cz.fit(blanked(drawn(model, 20_000), share), model.edges, estimator="pseudo-likelihood")
    assert fit.converged
    np.testing.assert_allclose(fit.model.couplings, model.couplings, atol=0.04)


@pytest.mark.parametrize("share", [0, 0.03])
def test_the_lasso_finds_the_edges_of_a_survey(share):
    generator, edges = np.random.default_rng(3), cz.lattice((5, 7))
    model = cz.IsingModel(generator.uniform(-0.5, 0.5, 35), edges, generator.choice([-0.3, 0.3], len(edges)))
    data = blanked(cz.sample(model, 3000).states, share)
    fit = cz.fit(data, l1="auto", estimator="pseudo-likelihood")
    found, true = (set(map(frozenset, each.tolist())) for each in (fit.model.edges, edges))
    assert true <= found
    assert len(found - true) <= 2
    assert len(cz.fit(data, l1=10.0).model.edges) == 0


def test_auto_is_pseudo_likelihood_on_a_wide_graph_and_exact_is_refused():
    data = np.random.default_rng(0).integers(2, size=(400, 40))
    assert cz.fit(data).estimator == "pseudo-likelihood"
    with pytest.raises(cz.LimitError, match=r"width is 39.*pseudo-likelihood"):
        cz.fit(data, estimator="likelihood")


def test_any_method_gives_the_gradient_and_bethe_is_exact_on_a_chain():
    edges = [(2, 1), (1, 0), (2, 3)]
    data = drawn(cz.IsingModel([0.2, 0, -0.4, 0.1], edges, [0.7, -0.3, 0.5]), 2000)
    fit = cz.fit(data, edges, method=cz.bethe)
    assert fit.method == "bethe"
    np.testing.assert_allclose(fit.model.couplings, cz.fit(data, edges).model.couplings, atol=1e-4)


@pytest.mark.parametrize(
    "values", [(0, 1), (-1, 1), (1, 2), ("no", "yes"), ("disagree", "agree"), (False, True)]
)
def test_every_coding_gives_one_model_and_its_own_parameters(values):
    rows = drawn(grid(2), 500)
    fit = cz.fit(pd.DataFrame(np.array(values)[rows], columns=list("abcd")), [("a", "b"), ("d", "b")])
    assert (fit.model.labels, fit.model.state_names) == (tuple("abcd"), (values,) * 4)
    np.testing.assert_allclose(fit.model.couplings, cz.fit(rows, [(0, 1), (3, 1)]).model.couplings)
    truth = enumerate_model(fit.model)
    own = np.array((0, 1) if isinstance(values[0], str) else values, float)[truth.states]
    scores = own @ fit.thresholds + own[:, fit.model.edges].prod(axis=2) @ fit.weights
    assert np.ptp(scores - truth.scores) < 1e-12


@pytest.mark.parametrize("estimator", ["likelihood", "pseudo-likelihood"])
@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: np.c_[rows, np.ones(len(rows))], "constant column '4'"),
        (lambda rows: np.c_[rows, np.full(len(rows), np.nan)], "blank column '4'"),
        (lambda rows: np.c_[rows, rows[:, 0]], r"never occurs in the pair \('0', '4'\)"),
        (lambda rows: rows[:6], "too few rows: 6"),
    ],
)
def test_poor_data_gives_a_finite_model_and_names_the_cause(change, cause, l2, estimator):
    with pytest.warns(UserWarning, match=cause):
        fit = cz.fit(change(drawn(grid(2), 300)), l2=l2, estimator=estimator)
    assert np.abs(np.append(fit.model.fields, fit.model.couplings)).max() < (6 if l2 else 1000)


@pytest.mark.parametrize(
    ("limit", "reason"), [({"time_limit": 0}, "time"), ({"max_iterations": 2}, "iterations")]
)
@pytest.mark.parametrize("l1", [None, "auto"])
def test_a_fit_that_is_cut_short_says_so(limit, reason, l1):
    fit = cz.fit(blanked(drawn(grid(2), 300), 0.1), l1=l1, **limit)
    assert (fit.converged, fit.stop_reason) == (False, reason)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"data": [[0, 1], [1, 0], [0, 1], [1, 0], [2, 0]]}, "column '0' has 3 different values in 5 rows"),
        ({"data": [0, 1]}, "shape"),
        ({"data": [[0, 1], [1]]}, "same length"),
        ({"data": np.zeros((0, 3))}, "no rows"),
        ({"data": [[math.nan]]}, "every cell"),
        ({"edges": [(0, 2)]}, "names '2'"),
        ({"edges": [(1, 1)]}, "to itself"),
        ({"edges": [1, 2]}, "pairs"),
        ({"l2": -1}, "l2"),
        ({"l1": "often"}, "l1"),
        ({"estimator": "best"}, "estimator"),
        ({"method": "bethe"}, "a function"),
        ({"labels": ["a"]}, "1 labels"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(cz.InputError, match=cause):
        cz.fit(**{"data": [[0, 1], [1, 0]]} | arguments)


def test_too_many_pairs_are_refused_before_they_are_listed():
    with pytest.raises(cz.LimitError, match="12,497,500 edges"):
        cz.fit(np.eye(2, 5000))


ANSWERS = [*itertools.product(["no", "yes"], repeat=3), ("yes", "", "no"), ("yes", "yes", "no")] * 3
CLEAN = "".join(",".join(row) + "\n" for row in [("smokes", "runs daily", "=sum"), *ANSWERS])
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "title": "Health survey, 2024\n\n" + CLEAN,
    "padded title": "Health survey,,\n,,\n" + CLEAN + ",,\n",
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("=", "'="),
    "blank rows": CLEAN.replace("\n", "\n\n"),
    "letter case": CLEAN.replace("yes", "YES", 4).replace("no", " No", 3),
    "not available": CLEAN.replace(",,", ",NA,"),
    "error cell": CLEAN.replace(",,", ",#N/A,"),
    "decimals": CLEAN.replace(",", ";").replace("yes", "1,0").replace("no", "0,0"),
    "index": "".join(f"{at or ''},{line}" for at, line in enumerate(CLEAN.splitlines(True))),
    "trailing comma": CLEAN.replace("\n", ",\n"),
    "savetxt": "# " + CLEAN,
}


def fitted(text, folder, capsys, *options):
    (folder / "data.csv").write_bytes(text.encode())
    status = main(["fit", str(folder / "data.csv"), "--json", *options])
    output, errors = capsys.readouterr()
    return json.loads(output) if status == 0 else (status, errors)


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_gives_the_same_model(way, tmp_path, capsys):
    expected = cz.fit([[{"no": 0, "yes": 1, "": None}[cell] for cell in row] for row in ANSWERS]).model
    result = fitted(SAVED[way], tmp_path, capsys)
    assert (result["labels"], result["rows"]) == (["smokes", "runs daily", "=sum"], len(ANSWERS))
    assert result["couplings"] + result["fields"] == pytest.approx([*expected.couplings, *expected.fields])


def test_a_table_with_no_header_keeps_its_first_row(tmp_path, capsys):
    result = fitted(CLEAN.partition("\n")[2], tmp_path, capsys)
    assert (result["labels"], result["rows"]) == ([0, 1, 2], len(ANSWERS))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("".join(f"r{at},{line}" for at, line in enumerate(CLEAN.splitlines(True))), "'r0' has 30 different"),
        (CLEAN + "yes,no\n", "line 32 has 2 cells"),
        (CLEAN.replace("=sum", "smokes"), "repeats 'smokes'"),
        ("a,b\n", "no rows"),
        ("", "no data"),
    ],
)
def test_a_bad_table_gets_one_line_and_the_old_model_survives(text, cause, tmp_path, capsys):
    (tmp_path / "old.uai").write_text("old")
    status, errors = fitted(text, tmp_path, capsys, "--output", str(tmp_path / "old.uai"))
    assert (status, errors.count("\n"), (tmp_path / "old.uai").read_text()) == (2, 1, "old")
    assert cause in errors


def test_the_command_takes_edges_and_writes_a_model_with_the_data_s_names(tmp_path, capsys):
    (tmp_path / "edges.csv").write_text("from;to\nruns daily;smokes\n")
    options = [
        "--edges",
        str(tmp_path / "edges.csv"),
        "--ignore",
        "=sum",
        "--output",
        str(tmp_path / "m.uai"),
    ]
    result = fitted(CLEAN, tmp_path, capsys, *options)
    model = cz.read(tmp_path / "m.uai")
    assert (result["edges"], model.labels) == ([[1, 0]], ("smokes", "runs daily"))
    assert cz.exact(model).marginal("smokes")["yes"] == pytest.approx(0.6, abs=0.01)


def test_a_row_that_opens_with_a_spreadsheet_error_is_no_comment(tmp_path, capsys):
    for mark in ("#N/A", "#DIV/0!"):
        result = fitted(CLEAN + f"{mark},yes,no\n", tmp_path, capsys)
        assert (result["rows"], result["warnings"]) == (len(ANSWERS) + 1, [])
