"""`fit` with more than two values a column, and standard errors, against enumeration."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from oracles import enumerate_model
from scipy.special import logsumexp

import clampz as cz
from clampz.cli.main import main
from clampz.queries.rows import model_rows

SIZES, EDGES = [3, 2, 4, 3], [(0, 1), (2, 1), (2, 3), (3, 0)]


def drawn(model, count, blank=0.0, seed=0):
    truth, generator = enumerate_model(model), np.random.default_rng(seed)
    rows = generator.choice(truth.states, count, p=np.exp(truth.scores - truth.log_z))
    return np.where(generator.random(rows.shape) < blank, np.nan, rows)


def survey(count, blank=0.0):
    generator = np.random.default_rng(1)
    tables = [(edge, generator.normal(0, 0.6, np.take(SIZES, edge))) for edge in EDGES]
    letters = [np.array([*f"{'aeio'[at]}{'bfjp'[at]}{'cgkq'[at]}{'dhlr'[at]}", None]) for at in range(4)]
    rows = np.nan_to_num(drawn(cz.FactorGraph(SIZES, tables), count, blank), nan=4).astype(int)
    return pd.DataFrame({f"q{at}": letters[at][rows[:, at]] for at in range(4)})


def likelihood(model, rows):
    truth = enumerate_model(model)
    agrees = ((rows[:, None] == truth.states) | (rows[:, None] < 0)).all(axis=2)
    return logsumexp(np.where(agrees, truth.scores - truth.log_z, -np.inf), axis=1).mean()


def pseudo_likelihood(model, rows):
    total = 0.0
    for variable in range(4):
        options = np.where(np.arange(4) == variable, np.arange(4)[:, None, None], rows)
        total += model.log_weight(rows) - logsumexp([model.log_weight(each) for each in options], axis=0)
    return total.mean()


@pytest.mark.parametrize(
    ("estimator", "score", "blank"),
    [("auto", likelihood, 0), ("likelihood", likelihood, 0.2), ("pseudo-likelihood", pseudo_likelihood, 0)],
)
@pytest.mark.parametrize("l2", [0, 0.05])
def test_the_fit_is_a_maximum(estimator, score, blank, l2):
    data = survey(600, blank).dropna(how="all")
    fit = cz.fit(data, EDGES, estimator=estimator, l2=l2, tolerance=1e-7)
    model, generator = fit.model, np.random.default_rng(2)
    assert (fit.converged, fit.warnings, model.edges.tolist()) == (True, (), list(map(list, EDGES)))
    assert model.state_names[1] == ("e", "f", "unused 1", "unused 2")
    rows, exists = model_rows(data, model), model.unaries > -np.inf

    def penalised(unaries, tables):
        squares = (unaries[exists] ** 2).sum() + (tables**2).sum()
        return score(cz.PairwiseModel(unaries, EDGES, tables), rows) - l2 * squares / 2 / len(rows)

    for _ in range(3):  # along directions whose rows and columns add up to 0, as the fit's do
        centres = [np.diag(own * 1.0) - np.outer(own, own) / own.sum() for own in exists]
        alone = 1e-4 * np.array([centre @ generator.normal(size=4) for centre in centres])
        paired = 1e-4 * np.array([centres[i] @ generator.normal(size=(4, 4)) @ centres[j] for i, j in EDGES])
        ahead, behind = (
            penalised(model.unaries + sign * alone, model.table + sign * paired) for sign in (1, -1)
        )
        assert abs(ahead - behind) < 5e-10


def test_bethe_supplies_the_gradient_on_a_tree():
    data = survey(300)
    exact, bethe = (cz.fit(data, EDGES[:3], method=method, tolerance=1e-5) for method in (None, cz.bethe))
    assert (exact.method, bethe.method) == ("exact", "bethe")
    np.testing.assert_allclose(bethe.model.table, exact.model.table, atol=0.01)


@pytest.mark.parametrize("blank", [0, 0.03])
def test_the_edges_of_a_potts_model_are_the_strongest_and_the_lasso_keeps_them(blank):
    edges = cz.lattice((2, 4))
    truth = cz.PairwiseModel.potts(np.random.default_rng(0).normal(0, 0.3, (8, 3)), edges, 0.9)
    data, true = drawn(truth, 3000, blank), set(map(frozenset, edges.tolist()))
    fit = cz.fit(data, estimator="pseudo-likelihood")
    for ranking in (fit.strengths, fit.contact_scores[tuple(fit.model.edges.T)]):
        assert set(map(frozenset, fit.model.edges[np.argsort(-ranking)[: len(true)]].tolist())) == true
    sparse = cz.fit(data, l1="auto", estimator="pseudo-likelihood")
    assert set(map(frozenset, sparse.model.edges.tolist())) == true
    np.testing.assert_allclose(sparse.model.table.mean(axis=0), 0.9 * (np.eye(3) - 1 / 3), atol=0.05)
    assert len(cz.fit(data, l1=10.0, estimator="pseudo-likelihood").model.edges) == 0


SCALE = np.random.default_rng(0).integers(1, 6, (200, 3))


@pytest.mark.parametrize(
    ("slip", "cause"), [("55", "'55' .1 time., which may be a slip for '5'"), ("-1", "'-1'")]
)
def test_a_rare_value_is_pointed_out(tmp_path, capsys, slip, cause):
    lines = ["a;b;c", *(";".join(map(str, row)) for row in SCALE), f"1;{slip};"]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.warns(UserWarning, match=f"line 202: column 'b' has the rare value {cause}"):
        cz.fit(tmp_path / "a.csv")
    assert main(["fit", str(tmp_path / "a.csv"), "--json", "--output", str(tmp_path / "m.npz")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (len(result["strengths"]), result["unaries"][0][-1]) == (3, None)
    assert cz.exact(cz.read(tmp_path / "m.npz")).marginal("a")[1] == pytest.approx(
        np.mean(SCALE[:, 0] == 1), abs=0.01
    )


@pytest.mark.filterwarnings("ignore:blank column")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l2": 0},
        {"l1": "auto"},
        {"l1": 0.1, "edges": []},
        {"estimator": "pseudo-likelihood"},
        {"time_limit": 0},
    ],
)
def test_constant_blank_and_lone_columns(options):
    for data in (np.c_[SCALE[:40, :2], np.full(40, 7), np.full(40, np.nan)], SCALE[:, :1]):
        fit = cz.fit(data, **options)
        assert fit.stop_reason == ("time" if "time_limit" in options else "converged")
        assert "1 to 5" in str(fit) or data.shape[1] == 1
        json.dumps(fit.to_dict(), allow_nan=False)
        assert -2 * np.log(5) < cz.log_likelihood(fit.model, data).mean < -1


def test_the_first_row_of_a_scale_is_no_header(tmp_path):
    np.savetxt(tmp_path / "a.csv", [[5, 3, 4], *SCALE], "%d", ",")
    assert cz.fit(tmp_path / "a.csv").rows == 201


def test_how_columns_get_their_states():
    data = {
        "full": SCALE[:, 0],
        "also full": SCALE[:, 1],
        "never 5": np.minimum(SCALE[:, 2], 4),
        "pain": np.array(["None", "Mild", "Severe", None, "mild", ""])[SCALE[:, 0] - 1],
        "size": pd.Categorical(["S", "L"] * 100, ["S", "M", "L"], ordered=True),
    }
    names = cz.fit(data, edges=[]).model.state_names
    assert names[2] == (1, 2, 3, 4, 5)
    assert ([name.lower() for name in names[3][:3]], names[4][:3]) == (
        ["mild", "none", "severe"],
        ("S", "M", "L"),
    )
    with pytest.raises(cz.InputError, match="column 'id' has 200 different values"):
        cz.fit(data | {"id": np.arange(200)})


@pytest.mark.parametrize(
    "text",
    [
        ">a\nACD-\n>b\nAXDE\n>c\nWCDE\n",
        "; a note\r\n>a, 1\r\nAC\r\nD-\r\n\r\n>b\r\nAX\r\nDE*\r\n>c\r\nWCDE",
        ">a\nacd.\n>b\naxde\n>c\nwcde\n",
        ">a\nACwwD-\n>b\nAX..DE\n>c\nWCDEk\n",
    ],
)
def test_an_alignment_as_people_save_it(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    model = cz.fit(tmp_path / "a.txt", edges=[(1, 2)]).model
    assert (model.labels, "".join(model.state_names[0])) == ((1, 2, 3, 4), "ACDEFGHIKLMNPQRSTVWY-")
    assert model_rows(tmp_path / "a.txt", model).tolist() == [
        [0, 1, 2, 20],
        [0, -1, 2, 3],
        [18, 1, 2, 3],
    ]


def test_nucleotides_and_sequences_that_are_not_aligned(tmp_path):
    (tmp_path / "a.fa").write_text(">a\nACGN\n>b\nTCGA\n")
    assert cz.fit(tmp_path / "a.fa").model.state_names[3] == tuple("ACGT")
    (tmp_path / "a.fa").write_text(">a\nACGN\n>b\nTCG\n")
    with pytest.raises(cz.InputError, match="line 3: sequence 'b' has 3 positions"):
        cz.fit(tmp_path / "a.fa")


@pytest.mark.parametrize("estimator", ["likelihood", "pseudo-likelihood"])
def test_standard_errors_of_a_two_by_two_table(estimator):
    counts = np.array([80, 10, 20, 40])
    fit = cz.fit(np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], counts, axis=0), l2=0, estimator=estimator)
    fit = pickle.loads(pickle.dumps(fit))
    np.testing.assert_allclose(fit.weight_matrix, np.log(16) * (1 - np.eye(2)), atol=1e-4)
    np.testing.assert_allclose(fit.weight_errors**2, (1 / counts).sum(), rtol=1e-3)
    np.testing.assert_allclose(fit.threshold_errors**2, [1 / 80 + 1 / 20, 1 / 80 + 1 / 10], rtol=1e-3)


@pytest.mark.parametrize("blank", [0, 0.15])
def test_both_estimators_have_errors_near_the_least_possible(blank):
    edges = [(2, 1), (0, 1), (3, 2), (0, 3)]
    data = drawn(cz.IsingModel([0.5, 0, -0.6, 0.2], edges, [0.3, -0.5, 0.1, 0.6]), 4000, blank)
    full, pseudo = (cz.fit(data, edges, estimator=name) for name in ("likelihood", "pseudo-likelihood"))
    truth = enumerate_model(full.model)
    statistics = np.hstack([truth.states, truth.states[:, edges].prod(axis=2)])
    information = np.cov(statistics.T, aweights=np.exp(truth.scores - truth.log_z), ddof=0)
    least = np.sqrt(np.linalg.inv(full.rows * information).diagonal())
    errors = [np.append(fit.threshold_errors, fit.weight_errors) for fit in (full, pseudo)]
    low, high = (1.05, 1.3) if blank else (0.99, 1.01)
    assert low < (errors[0] / least).min() <= (errors[0] / least).max() < high
    np.testing.assert_allclose(errors[1], errors[0], rtol=0.1)
