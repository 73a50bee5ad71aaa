"""DIMACS CNF: what is read, what is refused, and long clauses."""

import itertools
import math

import numpy as np
import pytest

import clampz as cz


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="formula.cnf"):
        (tmp_path / name).write_bytes(text.encode())
        return cz.read(tmp_path / name)

    return read_text


def dimacs(count, clauses, weights=None):
    lines = [f"c p weight {literal} {weight} 0" for literal, weight in (weights or {}).items()]
    lines += [" ".join(map(str, [*clause, 0])) for clause in clauses]
    return "\n".join([f"p cnf {count} {len(clauses)}", *lines])


@pytest.mark.parametrize(
    ("text", "z"),
    [
        ("p cnf 3 2\n1 -2 0\n2 3 0\n", 4),
        ("\ufeffc title\r\np  cnf\t3 2 \r\n1\r\nc between\r\n-2 0 2 3", 4),
        ("p cnf 3 2\n 1 -2 0 c first\n+2 3 0\n%\n0\n\n", 4),
        ("p cnf 3 1\n1 -2 0\n2 3 0\n", 4),
        ("p cnf 3 2\nc p show 1 2 3 0\n1 1 -2 0\n3 -3 0\n", 6),
        ("p cnf 2 0\n", 4),
        ("p cnf 0 0\n", 1),
        ("p cnf 2 2\n1 0\n0\n", 0),
        ("p cnf 2 1\nc p weight 1 0.25 0\n1 2 0\n", 1.25),
        ("c p weight 1 3/2 0\nc p weight -1 0 0\np cnf 2 1\n1 2 0\n", 3),
        ("p cnf 2 1\nc p weight 1 0.25 0 c rain\n1 2 0\n", 1.25),
        ("p cnf 2 1\nc weights 3.0e-01 7.0e-01 1.0e+00 2E+0\n1 2 0\n", 1.6),
        ("p cnf 2 1\nc weights are not given\nc index of clauses\n1 2 0\n", 3),
        ("p cnf 2 1\n1 2 0\nc p show 1 0\nc p optshow 1 2 0\nc MUST MULTIPLY BY 3/4 0\n", 2.25),
        ("p cnf 2 1\n1 2 0\nc MUST MULTIPLY BY 0 0\n", 0),
        ("p cnf 2 1\n1 2 0\nc\xa0MUST MULTIPLY\xa0BY 2 0 for one free variable\n", 6),
    ],
)
@pytest.mark.parametrize("name", ["formula.cnf", "formula.txt"])
def test_files_as_people_write_them(read, text, z, name):
    assert math.exp(cz.solve(read(text, name)).log_z) == pytest.approx(z)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 0\n", "no line `p cnf"),
        ("p cnf 2\n1 2 0\n", "line 1: expected `p cnf"),
        ("p cnf 2 2\n1 2 0\n", "ends after 1 of the 2 clauses"),
        ("p cnf 2 1\n1 2 0\n0\n", "line 3: a 0 ends no clause"),
        ("p cnf 2 1\nc\n1 3 0\n", "line 3: there is no variable 3"),
        ("p cnf 2 1\n1 b 0\n", "line 2: 'b' is not a number"),
        ("p cnf 99999999999 0\n", "the limit is"),
        ("p cnf 2 1\nc p show 1 0\n1 2 0\n", "line 2: projected counting"),
        ("p cnf 2 1\nc p show 1 0 c 2 is hidden\n1 2 0\n", "line 2: projected counting"),
        ("p cnf 2 1\nc weights 0.3 0.7\n1 2 0\n", "line 2: `c weights` must list 4"),
        ("p cnf 1 0\nc MUST MULTIPLY BY 1 + 2i 0\n", "line 2: the multiplier"),
        ("c ind 1 0\np cnf 2 1\n1 2 0\n", "line 1: projected counting"),
        ("p cnf 2 1\nw 1 0.5\n1 2 0\n", "c p weight"),
        ("p cnf 2 1\nx1 2 0\n", "XOR"),
        ("p cnf 1 0\nc p weight 1 -0.5 0\n", "negative"),
        ("p cnf 1 0\nc p weight 1 0,5 0\n", "not a literal and a number"),
        ("p cnf 1 0\nc p weight 1 2 0\n", "-1 needs a weight too"),
    ],
)
def test_refusals_name_the_cause(read, text, cause):
    with pytest.raises(cz.InputError, match=cause):
        read(text)


@pytest.mark.parametrize("weight", ["0." + "9" * 25, f"{10**25 - 1}/{10**25}"])
def test_a_weight_just_below_one_leaves_the_rest_to_its_negation(read, weight):
    assert cz.solve(read(dimacs(1, [[-1]], {1: weight}))).log_z == pytest.approx(-25 * math.log(10))


@pytest.mark.parametrize(("spelt", "factor"), [("96 0", 96), ("2**100", 2**100), (f"{3**90} 0", 3**90)])
@pytest.mark.parametrize(("count", "clauses", "solutions"), [(0, [], 1), (9, [range(1, 10)], 511)])
def test_a_preprocessor_s_multiplier_counts(read, tmp_path, spelt, factor, count, clauses, solutions):
    model = read(dimacs(count, clauses) + f"\nc MUST MULTIPLY BY {spelt}\n")
    for name in ("again.cnf", "again.npz"):
        cz.write(model, tmp_path / name)
        result = cz.solve(cz.read(tmp_path / name))
        assert (result.count, result.log_z) == (
            factor * solutions,
            pytest.approx(math.log(factor * solutions)),
        )
    assert cz.most_probable(model.scaled(2)).score == pytest.approx(2 * math.log(factor))


def test_blank_lines_after_the_closing_mark_are_passed_once(read):
    with pytest.raises(cz.InputError, match="line 3: '%' is not a number"):  # hours, if each were tried
        read("p cnf 1 1\n1 0\n%" + "\n" * 1_000_000 + "1 0\n")


def test_weights_beyond_floats_survive(read, tmp_path):
    cz.write(read(dimacs(1, [[1]], {1: "1e-400", -1: 1})), tmp_path / "again.cnf")
    assert cz.solve(cz.read(tmp_path / "again.cnf")).log_z == pytest.approx(-400 * math.log(10))


@pytest.mark.parametrize("seed", range(6))
def test_formulas_match_enumeration_and_are_written_back(read, tmp_path, seed):
    generator, count = np.random.default_rng(seed), 11
    clauses = [
        ((generator.permutation(count)[:size] + 1) * generator.choice([-1, 1], size)).tolist()
        for size in generator.integers(2, count + 1, 14)
    ]
    weights = {sign * v: generator.uniform(0.1, 2) for v in range(1, count + 1) for sign in (1, -1)}
    rows = np.array(list(itertools.product([0, 1], repeat=count)))
    trues = [{v if state else -v for v, state in enumerate(row, 1)} for row in rows.tolist()]
    wanted = np.array(
        [
            (3 in true and all(map(true.intersection, clauses))) * math.prod(map(weights.get, true))
            for true in trues
        ]
    )
    model = read(dimacs(count, clauses, weights)).observe({3: 1})
    tables = cz.FactorGraph(model.cardinalities, model.factors).clamp({2: 1})
    for each, name in ((model, "again.cnf"), (model, "again.npz"), (tables, "again.cnf")):
        cz.write(each, tmp_path / name)
        assert list(cz.read(tmp_path / name).labels) == list(each.labels)
        assert np.exp(cz.read(tmp_path / name).log_weight(rows)) == pytest.approx(wanted)
    result = cz.solve(model)
    assert result.log_z == pytest.approx(math.log(wanted.sum()))
    assert result.marginals[:, 1] == pytest.approx(wanted @ rows / wanted.sum())


def test_a_clause_may_have_any_length(read):
    model = read(dimacs(300, [range(1, 301)], dict.fromkeys(range(1, 301), 0.001)))
    result, z = cz.solve(model), 1 - 0.999**300
    assert result.exact
    assert result.log_z == pytest.approx(math.log(z))
    assert result.marginals[:, 1] == pytest.approx(np.full(300, 0.001 / z))
    assert np.isfinite(model.log_weight(cz.sample(model, 20).states)).all()
    assert cz.mean_field(model).lower <= math.log(z)
    with pytest.raises(cz.LimitError, match="a table for each clause"):
        cz.solve(model, factor_marginals=True)


def test_soft_factors_are_not_written(tmp_path):
    with pytest.raises(cz.InputError, match="only hard constraints"):
        cz.write(cz.IsingModel([0, 0], [(0, 1)], [1.0]), tmp_path / "soft.cnf")


@pytest.fixture
def one_long_clause(tmp_path):
    """Of the 2^70 assignments, 9/16 keep the two short clauses, and one of those breaks the long one."""
    clauses = [" ".join(map(str, range(1, 71))), "-1 -2", "3 -4"]
    (path := tmp_path / "long.cnf").write_text("p cnf 70 3\n" + "".join(f"{each} 0\n" for each in clauses))
    return cz.read(path), math.log(9 * 2**66 - 1)


def test_clamping_and_starts_take_a_very_long_clause(one_long_clause):
    model, log_z = one_long_clause
    solved, summed = cz.solve(model), cz.clamp_and_sum(model, variables=[0, 69], method=cz.exact)
    assert summed.log_z == pytest.approx(log_z)
    np.testing.assert_allclose(summed.marginals, solved.marginals, atol=1e-9)
    assert cz.clamp_and_sum(model, 2).marginals.shape == (70, 2)
    assert cz.bethe(model, start=solved).log_z == pytest.approx(log_z, abs=0.1)
    assert -math.inf < cz.mean_field(model, start=solved).lower <= log_z


def test_the_likelihood_takes_a_very_long_clause(one_long_clause):
    model, log_z = one_long_clause
    rows = np.zeros((5, 70))
    rows[1, 69], rows[2, 60:], rows[3, 10:], rows[3, 5], rows[4, :2] = 1, np.nan, np.nan, 1, 1
    solutions = np.array([-np.inf, 0, math.log(2**10 - 1), 60 * math.log(2), -np.inf])
    np.testing.assert_allclose(cz.log_likelihood(model, rows).rows, solutions - log_z)
