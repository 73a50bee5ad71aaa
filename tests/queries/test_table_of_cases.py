"""`Compiled.cases` against enumeration, by each of its routes."""

import csv

import numpy as np
import pandas as pd
import pytest
from oracles import enumerate_model, random_factor_graph, random_network
from scipy.special import logsumexp

import clampz as cz
from clampz.cli.main import main
from clampz.errors import IncompleteWarning

RASH = cz.FactorGraph(
    [3, 2],
    [((0,), np.log([0.5, 0.3, 0.2])), ((0, 1), [[0, -np.inf], np.log([0.5, 0.5]), np.log([0.25, 0.75])])],
    labels=["rash", "fever"],
    state_names=[["None", "NA", "nan"], ["no", "yes"]],
)


@pytest.mark.filterwarnings("ignore::clampz.errors.IncompleteWarning")
@pytest.mark.parametrize("planning", [None, 0, 30, 10**9], ids=["on logs", "alone", "halved", "together"])
@pytest.mark.parametrize("make", [random_network, random_factor_graph])
def test_each_row_equals_enumeration(make, planning, monkeypatch):
    monkeypatch.setattr("clampz.queries.compiled.row_groups._PLANNING", planning or 0)
    if planning is None:
        monkeypatch.setattr("clampz.queries.compiled.parts._PLAIN", 0)
        monkeypatch.setattr("clampz.queries.compiled.row_groups.lanes_for", lambda *_: 0)
    for seed in range(6):
        model, generator = make(seed, 6), np.random.default_rng(seed)
        rows = generator.integers(model.cardinalities, size=(70, 6)).astype(float)
        rows[generator.random(rows.shape) < [0, 0.3, 0.5, 0.5, 0.8, 1]] = np.nan
        targets, truth = [None, [4, 0], []][seed % 3], enumerate_model(model)
        found = cz.compile(model).cases(rows, targets=targets)
        assert found.exact.all()
        for at, row in enumerate(rows):
            scores = np.where(((truth.states == row) | np.isnan(row)).all(axis=1), truth.scores, -np.inf)
            log_z = logsumexp(scores) if scores.max() > -np.inf else -np.inf
            assert [found.lower[at], found.log_z[at], found.upper[at]] == pytest.approx([log_z] * 3, abs=1e-9)
            for target in range(6) if targets is None else targets:
                shares = np.exp(scores - log_z) if log_z > -np.inf else np.full(len(scores), np.nan)
                expected = np.bincount(truth.states[:, target], shares)
                np.testing.assert_allclose(found.marginal(target)[at], expected, atol=1e-9)


def test_a_cell_that_names_a_state_is_that_state_and_the_index_is_kept():
    frame = pd.DataFrame({"rash": ["None", "NA", "nan", None, np.nan, "?", -99]}, list("abcdefg"))
    found = cz.compile(RASH).cases(frame, targets=["fever"], missing=[-99])
    table = found.to_frame()
    assert list(table.index) == list("abcdefg")
    assert list(table.columns) == ["log_z", "lower", "upper", "fever=no", "fever=yes"]
    np.testing.assert_allclose(np.exp(table["log_z"]), [0.5, 0.3, 0.2, 1, 1, 1, 1])
    np.testing.assert_allclose(table["fever=yes"], [0, 0.5, 0.75, 0.3, 0.3, 0.3, 0.3], atol=1e-12)
    assert "7 rows, 7 exact" in str(found)


def test_dropping_a_table_that_nearly_sums_to_one_is_allowed_for():
    model = cz.FactorGraph(
        [60, 60], [((0, 1), np.log(1 / 60) + np.linspace(0, 5e-7, 60)[:, None] * np.ones(60))]
    )
    found = cz.compile(model).cases({0: [0, 59, 3, 4]}, targets=[])
    assert not found.exact.any()
    assert (found.lower[:2] <= [1e-12, 5e-7]).all()
    assert (found.upper[:2] >= [0, 5e-7 - 1e-12]).all()


def test_rows_that_the_time_did_not_reach_are_missing(clock):
    with pytest.warns(IncompleteWarning, match="2 of 2 rows were not computed"):
        found = cz.compile(RASH).cases({"fever": ["no", "yes"]}, time_limit=0)
    assert np.isnan([*found.log_z, *found.marginal("rash").ravel()]).all()
    assert (found.lower.tolist(), found.upper.tolist()) == ([-np.inf] * 2, [np.inf] * 2)
    assert found.stop_reason == "time"


def test_too_many_marginals_are_refused():
    with pytest.raises(cz.LimitError, match="fewer targets"):
        cz.compile(RASH).cases({"fever": ["no"] * 1000}, memory=1000)


def test_the_command_writes_a_row_for_each_case(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cz.write(RASH, "rash.npz")
    (tmp_path / "in.csv").write_text("fever,rash\nyes,\nyes,None\n9,NA\n")
    command = ["solve", "rash.npz", "--cases", "in.csv", "--missing", "9"]
    assert main([*command, "--target", "rash"]) == 0
    out, err = capsys.readouterr()
    header, likely, impossible, known = csv.reader(out.splitlines())
    assert header == ["row", "log_z", "lower", "upper", "rash=None", "rash=NA", "rash=nan"]
    assert list(map(float, likely)) == pytest.approx([1, *[np.log(0.3)] * 3, 0, 0.5, 0.5])
    assert impossible == ["2", "-inf", "-inf", "-inf", "", "", ""]
    assert list(map(float, known[4:])) == pytest.approx([0, 1, 0])
    assert "impossible in 1 of 3 rows" in err
    for wrong in ["--output", "in.csv"], ["--output", "out.json"], ["--json"], ["--method", "bethe"]:
        assert main(command + wrong) == 2
