"""toulbar2's cost function networks, and their bound on the total cost."""

import gzip
import json

import numpy as np
import pytest
from scipy.special import logsumexp

import clampz as cz


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="a.cfn"):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return cz.read(tmp_path / name)

    return read_text


def scores(model):
    sizes = model.cardinalities.tolist()
    return model.log_weight(np.indices(sizes).reshape(len(sizes), -1).T).reshape(sizes)


WCSP = "7things 3 3 4 9\n2 3 3\n0 2 0\n1 0 1 1\n1 4\n-2 1 2 0 2\n0 1 9\n2 0 3\n2 2 1 0 -1\n"
CFN = """# a comment
{"problem": {"name": "p", "mustbe": "<9.0"}, "variables": {"x": ["p", "q"], "y": 3, "z": -3}, "functions": {
"c": {"scope": [], "costs": [2]}, "u": {"scope": ["x"], "defaultcost": 1, "costs": ["q", "4.0"]},
"g": {"scope": ["z", 1], "costs": "f"}, "f": {"scope": [1, 2], "costs": [0, "inf", 0, 0, 0, 0, 3, 0, 0]}}}"""
TERSE = "{{p >-9} [2 3 3] [{[] [-2]} {[0] [-1 -4]} {[1 2] 0 [0 1 -9 2 0 -3]} {[2 1] 0 [0 1 -12 2 0 -3]}]}"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (WCSP, "a.wcsp"),
        (WCSP, "a.txt"),
        (CFN, "a.cfn.gz"),
        (CFN, "a.json"),
        (TERSE, "a.cfn"),
        (CFN[:-1], "a.cfn"),
    ],
)
def test_cost_is_energy(read, text, name):
    pair = np.array([[0, np.inf, 0], [0, 0, 0], [3, 0, 0]])
    total = 2 + np.array([1, 4])[:, None, None] + pair + pair.T
    assert np.array_equal(scores(read(text, name)), np.where(total < 9, -total, -np.inf))


def test_a_negative_cost_lifts_the_bound_of_the_others(read):
    model = read("{{p <10} {x [a b c] y 2} {f {[x] [10 13 0]} g {[y] [-3 0]}}}", "a.cfn")
    assert (model.labels, model.state_names[0]) == (("x", "y"), ("a", "b", "c"))
    assert scores(model)[:, 0].tolist() == [-7, -np.inf, 3]


def test_comments_and_implied_names(read):
    text = """// two colours
    {{p <9} {wall [red green // blue
    ] x 2} {f {[wall x] 0 [green v1 3]}}}"""
    assert scores(read(text)).tolist() == [[0, 0], [0, -3]]


def ring(count, bound, sign=1):
    """Neighbours pay 0.7 to agree and 0.1 to differ, and an odd ring cannot alternate."""
    costs = [sign * cost for cost in (0.7, 0.1, 0.1, 0.7)]
    functions = [{"scope": [at, (at + 1) % count], "costs": costs} for at in range(count)]
    problem = {"name": "ring", "mustbe": f"{'<' if sign > 0 else '>'}{sign * bound:.1f}"}
    return json.dumps({"problem": problem, "variables": [2] * count, "functions": functions})


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("count", [7, 41])
def test_the_best_assignment_keeps_below_the_bound(read, count, sign):
    least = 0.1 * count + 0.6
    best = cz.most_probable(read(ring(count, least + 0.1, sign)))
    assert (best.score, best.exact) == (pytest.approx(-least), True)
    none = cz.most_probable(read(ring(count, least, sign)), count_optima=True)
    assert (none.impossible, none.assignment, none.optima) == (True, None, 0)


def test_a_small_model_is_summed_within_its_bound(read):
    states = np.indices((2,) * 7).reshape(7, -1)
    tenths = 7 + 6 * (states == np.roll(states, 1, axis=0)).sum(axis=0)
    model = read(ring(7, 3.7))
    assert cz.solve(model).log_z == pytest.approx(logsumexp(-tenths[tenths < 37] / 10))
    assert (model.log_weight(cz.sample(model, 200).states) > -3.7).all()


def test_a_large_model_is_summed_only_where_its_bound_cannot_show(read, tmp_path):
    tight = read(ring(41, 10))
    for query in (cz.solve, cz.exact, cz.bethe, lambda model: cz.sample(model, 1)):
        with pytest.raises(cz.InputError, match="bound on the total cost"):
            query(tight)
    loose, beta = read(ring(41, 28)).scaled(3), 3
    agree, differ = np.exp(-0.7 * beta), np.exp(-0.1 * beta)
    assert cz.solve(loose).log_z == pytest.approx(np.log((agree + differ) ** 41 + (agree - differ) ** 41))
    for query in (
        lambda model: cz.solve(model.clamp(dict.fromkeys(range(40), 0))),
        lambda model: cz.sweep(model, [0, 1]),
        lambda model: cz.log_likelihood(model, [[0] * 40]),
        cz.compile,
    ):
        with pytest.raises(cz.InputError, match="bound on the total cost"):
            query(loose)
    for name in ("a.npz", "a.uai", "a.LG", "a.fg"):
        cz.write(tight, tmp_path / name)
        assert cz.read(tmp_path / name).log_weight([[0] * 41, [0, 1] * 20 + [0]]) == pytest.approx(
            [-np.inf, -4.7]
        )
    with pytest.raises(cz.InputError, match="bound on the total cost"):
        cz.write(tight, tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("p 2 2 1 5\n2 2\n2 0 1 -1 salldiff var 1\n", "a.wcsp", "'salldiff'"),
        (WCSP[:-4], "a.wcsp", "line 9: cost function 3 .* ends"),
        (WCSP.replace("1 4", "2 4"), "a.wcsp", "value 2 in a domain of size 2"),
        (WCSP.replace("0 -1", "0 -2"), "a.wcsp", "no shared table 2"),
        ("p 3 9999 1 5\n9999 9999 9999\n3 0 1 2 0 0\n", "a.wcsp", "limit"),
        (CFN.replace('"costs": "f"', '"type": "sgcc", "params": {}'), "a.cfn", "'g'.*'sgcc'"),
        (CFN.replace('["q"', '["r"'), "a.cfn", "no value 'r'"),
        (CFN.replace("3, 0, 0]", "3]"), "a.cfn", "7 costs where its scope needs 9"),
        (CFN[:-2], "a.cfn", "brackets"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_named(read, text, name, cause):
    with pytest.raises(cz.InputError, match=cause):
        read(text, name)
