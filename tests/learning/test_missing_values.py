"""Marks and codes that stand for a blank are not fitted as answers."""

import json

import numpy as np
import pytest

import clampz as cz
from clampz.cli.main import main

#: Blanks in one column alone leave the odds ratio of the complete rows.
LOG_ODDS_RATIO = np.log(60 * 45 / (20 * 25))


@pytest.fixture
def survey(tmp_path):
    def written(*marks):
        counts = {f"{first},{mark}": 6 for mark in marks for first in (0, 1)}
        counts |= {"0,0": 60, "0,1": 20, "1,0": 25, "1,1": 45}
        (tmp_path / "survey.csv").write_text("a,b\n" + "".join(f"{row}\n" * n for row, n in counts.items()))
        return tmp_path / "survey.csv"

    return written


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mark", ["#NULL!", ".a", ".Z", "#DIV/0!", "\\N"])
def test_a_package_s_mark_is_a_blank(survey, mark):
    assert cz.fit(survey(mark), l2=0).weights == pytest.approx([LOG_ODDS_RATIO], abs=1e-4)


@pytest.mark.parametrize("codes", [["-99"], ["missing"], ["999.0"], ["9"], ["-9", "-8"], ["97", "98", "99"]])
def test_a_far_code_is_a_blank_and_is_named(survey, codes):
    with pytest.warns(cz.FitWarning, match="in column 'b' is far from"):
        fitted = cz.fit(survey(*codes), l2=0)
    assert fitted.weights == pytest.approx([LOG_ODDS_RATIO], abs=1e-4)
    assert len(fitted.warnings) == len(codes)


@pytest.mark.parametrize(
    ("values", "answers"),
    [
        ([1, 2, 3, 4, 5, -99], 5),
        (["low", "mid", "high", 999], 3),
        (["sound", "filled", "missing"], 3),
        ([7, 8, 9, 99], 3),
        ([0, 3, 6, 9], 4),
        ([-3, -2, -1, 0, 1], 5),
        ([95, 96, 97, 98, 99], 5),
        ([-99, 99], 2),
        ([0, 1, 10, 100], 4),
    ],
)
@pytest.mark.filterwarnings("ignore::clampz.FitWarning")
def test_only_a_usual_code_far_from_the_scale_is_a_blank(values, answers):
    assert len(cz.fit({"a": values * 10}).model.state_names[0]) == answers


@pytest.mark.filterwarnings("error")
def test_the_user_says_what_is_missing(survey, capsys):
    path = survey("-99", "Refused")
    fitted = cz.fit(path, l2=0, missing=[-99, "refused"])
    assert fitted.weights == pytest.approx([LOG_ODDS_RATIO], abs=1e-4)
    scored = cz.log_likelihood(fitted.model, path, missing=["-99.0", "Refused"])
    assert np.exp(scored.rows[0]) == pytest.approx(92 / 174, abs=1e-4)
    with pytest.raises(cz.InputError, match=r"no state '-99'.*missing="):
        cz.log_likelihood(fitted.model, path)
    assert main(["fit", str(path), "--l2", "0", "--missing", "-99,refused", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["weights"] == pytest.approx([LOG_ODDS_RATIO], abs=1e-4)
    assert cz.fit(survey("-99"), missing=[]).model.state_names[1] == (-99, 0, 1)
