"""Small inputs of the kinds that break other tools, through the command line, with every method."""

import itertools
import json
from pathlib import Path

import pytest

from clampz.cli.main import main

CASES = json.loads((Path(__file__).parents[1] / "data" / "cases.json").read_text())
METHODS = ["auto", "exact", "bethe", "frank-wolfe", "trw", "mean-field", "mini-bucket", "peel"]
ANSWERED = [case for case in CASES if not case.get("error")]
TREES = {
    "hub-underflow",
    "long-chain-underflow",
    "identical-messages",
    "disconnected",
    "isolated-by-evidence",
}
TREES |= {"all-observed", "unsorted-scope-and-constant", "unary-only", "big-tree", "map-ties", "sparse-fg"}
LARGER_FACTORS = {"triple-factor-loop", "loop-passed-off-as-exact"}
NOT_SPINS = {"long-chain-underflow", "zero-is-not-tiny", "disconnected", "unsorted-scope-and-constant"}
NOT_SERVED = {"trw": LARGER_FACTORS, "frank-wolfe": LARGER_FACTORS | NOT_SPINS | {"bayes-file", "sparse-fg"}}
REFUSALS = {
    "too-wide-for-exact": ["the width is 59", "memory limit is 2 GB"],
    "negative-entry": ["model.uai: line 8", "factor 1 (counting from 0) has the negative entry -0.2"],
    "evidence-out-of-range": ["model.evid", "gives variable 1 the value 2, but its states are 0 and 1"],
    "truncated-table": ["model.uai", "the file ends after 4 of the 6 entries of factor 0"],
}


def uai_text(count, states, factors):
    scopes = [" ".join(map(str, [len(scope), *scope])) for scope, _ in factors]
    tables = [" ".join(map(str, [len(table), *table])) for _, table in factors]
    return "\n".join(["MARKOV", str(count), f"{states} " * count, str(len(factors)), *scopes, *tables])


def generated(name):
    if name == "hub-underflow":
        table = [0.09, 0.01, 0.005, 0.015]
        leaves = [((0, leaf), table if leaf <= 1000 else table[::-1]) for leaf in range(1, 2001)]
        return uai_text(2001, 2, [((0,), [1, 3]), *leaves])
    if name == "long-chain-underflow":
        table = [0.002, 0.001, 0.001, 0.001, 0.003, 0.001, 0.001, 0.001, 0.005]
        return uai_text(1200, 3, [((i, i + 1), table) for i in range(1199)])
    if name == "big-tree":
        return uai_text(1023, 2, [(((i - 1) // 2, i), [0.95, 0.05, 0.15, 0.85]) for i in range(1, 1023)])
    pairs = itertools.combinations(range(60), 2)
    return uai_text(60, 2, [((i, j), [2 + i * j % 5, 1, 1, 2 + (i + j) % 7]) for i, j in pairs])


def arguments(case, folder):
    path = folder / f"model{case['suffix']}"
    path.write_text(case.get("text") or generated(case["id"]))
    if "evidence" not in case:
        return ["solve", str(path), "--json", *case.get("options", [])]
    (folder / "model.evid").write_text(case["evidence"])
    return ["solve", str(path), "--json", "--evidence", str(folder / "model.evid"), *case.get("options", [])]


def assert_right(result, case):
    assert result["impossible"] == (case["ln_z"] is None)
    if case["ln_z"] is None:
        assert (result["log_z"], result["marginals"], result["exact"]) == (None, None, True)
        return
    assert result["log_z"] == pytest.approx(case["ln_z"], rel=1e-9, abs=1e-6)
    for found, right in zip(result["marginals"][: len(case["marginals"])], case["marginals"], strict=True):
        assert found == pytest.approx(right, abs=1e-6)


@pytest.mark.parametrize("case", ANSWERED, ids=lambda case: case["id"])
def test_case_with_its_own_options(case, tmp_path, capsys):
    assert main(arguments(case, tmp_path)) == 0
    assert_right(json.loads(capsys.readouterr().out), case)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", ANSWERED, ids=lambda case: case["id"])
def test_case_with_every_method(case, method, tmp_path, capsys):
    status = main([*arguments(case, tmp_path), "--method", method])
    output, errors = capsys.readouterr()
    if case["id"] in NOT_SERVED.get(method, ()):
        assert status == 2
        assert "any model" in errors  # it names a method that can
        return
    assert status == 0, errors
    result, truth = json.loads(output), case["ln_z"]
    is_tree = method == "bethe" and case["id"] in TREES
    if result["exact"] or truth is None or is_tree or method in ("auto", "exact", "mini-bucket", "peel"):
        assert_right(result, case)
    if truth is not None:
        slack = 1e-9 * max(1, abs(truth))
        assert result["lower"] is None or result["lower"] <= truth + slack
        assert result["upper"] is None or result["upper"] >= truth - slack


@pytest.mark.parametrize("case", [case for case in CASES if case.get("error")], ids=lambda case: case["id"])
def test_refusal_names_its_cause(case, tmp_path, capsys):
    assert main(arguments(case, tmp_path)) == case.get("exit", 2)
    output, errors = capsys.readouterr()
    assert (output, errors.count("\n")) == ("", 1)
    for words in REFUSALS[case["id"]]:
        assert words in errors
