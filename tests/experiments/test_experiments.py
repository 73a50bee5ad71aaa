import csv
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracles import enumerate_model

import clampz as cz
from clampz.cli.main import main
from clampz.core.budget import Budget
from clampz.experiments import study
from clampz.experiments.measurements import many_clamps, one_clamp
from clampz.experiments.settings import Case, cases, means
from clampz.experiments.workers import local_processes, measure

SMALL = {"graphs": ["lamp"], "max_weights": [2, 8]}
TASKS = [(one_clamp, case) for case in cases(["lamp"], [2.0], [8], seed=0, models=2)]


@pytest.fixture(scope="module")
def tables():
    return study.run_study(models=1, threads=1, **SMALL)


def errors_of(result, model):
    truth = enumerate_model(model)
    return abs(result.log_z - truth.log_z), np.abs(result.marginals - truth.marginals).mean()


def test_one_clamp_measures_what_the_public_functions_return():
    case = Case("random-10", "attractive", 2.0, 4, seed=0, model=0)
    model = case.build()
    found = {
        row["method"]: (row["log_z_error"], row["marginal_error"]) for row in one_clamp(case, Budget.start())
    }
    each = sorted(errors_of(cz.clamp_and_sum(model, variables=[index]), model) for index in range(10))
    expected = {"best": each[0], "worst": each[-1], "average": np.mean(each, axis=0)}
    expected |= {"bethe": errors_of(cz.bethe(model), model), "trw": errors_of(cz.trw(model), model)}
    expected |= {rule: errors_of(cz.clamp_and_sum(model, select=rule), model) for rule in ("maxw", "mpower")}
    for method, errors in expected.items():
        np.testing.assert_allclose(found[method], errors, atol=1e-6, err_msg=method)


def test_many_clamps_measures_what_the_public_functions_return():
    case = Case("complete-10", "general", 2.0, 2, seed=0, model=0)
    model, methods = case.build(), {"bethe": cz.bethe, "trw": cz.trw, "mean-field": cz.mean_field}
    rows = many_clamps(case, Budget.start())
    assert len(rows) == 3 * 8 * 5
    for row in rows:
        assert all(row[side] is None or row[side] > -1e-9 for side in ("lower_slack", "upper_slack"))
        if row["clamps"] == 2 and row["rule"] in ("mpower", "greedy"):
            result = cz.clamp_and_sum(model, 2, select=row["rule"], method=methods[row["method"]])
            assert row["log_z_error"] == pytest.approx(errors_of(result, model)[0], abs=1e-5)


def test_mpower_beats_maxw_on_the_lamp_by_the_known_margin():
    lamps = [Case("lamp", "attractive", 2.0, 8, seed=0, model=index) for index in range(60)]
    rows = [row for case in lamps for row in one_clamp(case, Budget.start(threads=1))]
    summary = {row["method"]: row for row in means(rows, ["method"], ["log_z_error"])}
    for method, known in {
        "bethe": 0.22,
        "maxw": 0.11,
        "mpower": 0.0005,
        "average": 0.11,
        "worst": 0.21,
    }.items():
        row = summary[method]
        assert abs(row["log_z_error"] - known) < 3 * row["log_z_error_standard_error"] < 1.5 * known


def test_the_seed_alone_decides_the_rows_wherever_they_are_computed():
    here = measure(TASKS, Budget.start(), None, lambda: None)
    with local_processes(2) as pool:
        assert measure(TASKS, Budget.start(), pool, lambda: None) == here
    with ThreadPoolExecutor() as closed:
        pass
    assert measure(TASKS, Budget.start(), closed, lambda: None) == here
    case = TASKS[0][1]
    assert not np.array_equal(case.build().couplings, case._replace(seed=1).build().couplings)


def test_the_command_writes_tables_and_figures(tables, tmp_path, monkeypatch, capsys):
    asked = []
    monkeypatch.setattr(study, "run_study", lambda **options: asked.append(options) or tables)
    folder = tmp_path / "new" / "study"
    assert main(["experiment", "--output", str(folder), "--quick", "--seed", "7"]) == 0
    assert (asked[0]["models"], asked[0]["seed"]) == (2, 7)
    assert capsys.readouterr().out.splitlines() == sorted(map(str, folder.iterdir()))
    assert [path.read_bytes()[1:4] for path in folder.glob("*.png")] == [b"PNG"] * 7
    rows = list(csv.DictReader((folder / "lamp.csv").read_text().splitlines()))
    assert (rows[6]["variable"], rows[6]["picked_by"]) == ("5", "maxw")
    assert float(rows[6]["log_z"]) == pytest.approx(26.504929, abs=1e-6)


def test_a_failed_run_leaves_earlier_files_alone(tables, tmp_path):
    (tmp_path / "lamp.csv").write_text("earlier")
    (tmp_path / "clamps-mean.csv").mkdir()
    with pytest.raises(cz.InputError, match="clamps-mean"):
        study.write_study(tables, tmp_path, figures=False)
    assert (tmp_path / "lamp.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_an_interrupted_study_gives_no_tables():
    with pytest.raises(KeyboardInterrupt):
        study.run_study(threads=1, callback=lambda *_: signal.raise_signal(signal.SIGINT), **SMALL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--output", "file"], "need a folder"),
        (["--output", "out", "--models", "0"], "--models"),
        (["--output", "out", "--models", "99999999999"], "at most 10,000"),
        (["--output", "out", "--models", "3", "--quick"], "cannot go with"),
        ([], "--output"),
    ],
)
def test_bad_options_get_one_line(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    assert main(["experiment", *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
