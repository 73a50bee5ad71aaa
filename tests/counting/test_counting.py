"""Hard constraints: the counting search, the backbone and summing out, against enumeration."""

import itertools
import math

import numpy as np
import pytest
from constraints import constrained, enumerated, marginals_of, search_for, three_sat
from portfolios import only
from scipy.stats import chisquare

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.counting.engines import Counting
from clampz.elimination.exact.engines import Elimination, ExactDraws
from clampz.planning.reductions import Backbone, RoundedSummingOut, SummingOut
from clampz.planning.solver import infer
from clampz.simplify import propagation
from clampz.simplify.feasibility import Constraints
from clampz.simplify.reduction import simplify


def network(seed, noise=0.0):
    """A Bayesian network in which half the variables are functions of their parents, and two are weighed."""
    generator = np.random.default_rng(seed)
    sizes, factors = generator.choice([2, 2, 3], 9), []
    for variable, size in enumerate(sizes):
        parents = generator.permutation(variable)[: generator.integers(1, 4)]
        table = generator.dirichlet(np.ones(size), tuple(sizes[parents]))
        if variable and generator.random() < 0.5:
            table = np.eye(size)[table.argmax(axis=-1)]
        with np.errstate(divide="ignore"):
            factors.append(([*parents, variable], np.log(3 * table) + noise * generator.random(table.shape)))
    return cz.FactorGraph(sizes, factors + [([v], generator.normal(size=sizes[v])) for v in (3, 5)])


def answer(model, *engines, **asked):
    return infer(model, Query(portfolio=only(*engines), **asked), Budget.start(threads=1))


@pytest.mark.parametrize("engines", [(Counting,), (Backbone, Elimination)])
def test_log_z_and_marginals_match_enumeration(engines):
    ran = 0
    for model in map(constrained, range(60)):
        (rows, weights), found = enumerated(model), answer(model, *engines, marginals=True)
        if engines == (Counting,) and not found.turns[1:]:  # it has too few zeros for counting
            continue
        ran += any(turn.engine == engines[0].name for turn in found.turns)
        assert found.exact
        assert math.exp(found.log_z) == pytest.approx(weights.sum(), rel=1e-10)
        if weights.any():
            assert found.marginals == pytest.approx(marginals_of(model, rows, weights), abs=1e-10)
    assert ran >= 10


def test_the_backbone_is_every_state_that_no_solution_has():
    for model in (simplify(three_sat(seed, 11, 4)).model for seed in range(20)):
        if len(model.cardinalities):
            rows, weights = enumerated(model)
            unseen = [not weights[column == state].any() for column in rows.T for state in (0, 1)]
            assert Constraints(model.tables).impossible_states(Budget.start()).tolist() == unseen


@pytest.mark.parametrize("ratio", [1.5, 3, 4.3])
def test_a_search_that_learns_forgets_and_pauses_agrees_with_elimination(ratio, monkeypatch):
    monkeypatch.setattr(propagation, "_LEARNT_CLAUSES", 4)
    for seed in range(12):
        model = simplify(three_sat(seed, 26, ratio)).model
        truth, search = cz.exact(model, marginals=False).log_z, search_for(model)
        while search.log_z is None:
            assert search.lower_bound() <= truth + 1e-9
            assert search.advance(500, 10**8)
        assert search.log_z == pytest.approx(truth)


def test_the_search_stops_at_the_limit_on_memory():
    search = search_for(simplify(three_sat(0, 90, 2)).model)
    limit = search.bytes + 200_000
    while search.advance(10**5, limit):
        assert search.log_z is None
    assert search.bytes <= limit


def test_summing_out_keeps_log_z_and_estimates_the_marginals():
    errors = []
    for model in map(network, range(40)):
        rows, weights = enumerated(model)
        alone = answer(model, SummingOut, Elimination)
        found = answer(model, RoundedSummingOut, Elimination, marginals=True, gap=0.1)
        assert alone.exact
        assert alone.log_z == pytest.approx(math.log(weights.sum()), abs=1e-10)
        assert (found.log_z, found.gap, found.estimated_by) == (
            pytest.approx(alone.log_z, abs=1e-12),
            0,
            "exact",
        )
        assert found.exact != ("summing out" in found.method)
        errors.append(np.abs(found.marginals - marginals_of(model, rows, weights)).mean())
    assert 0 < np.mean(errors) < 0.01


def test_the_bounds_allow_for_tables_that_miss_their_constant():
    gaps = []
    for model in (network(seed, noise=5e-7) for seed in range(20)):
        found = answer(model, RoundedSummingOut, Elimination)
        assert found.lower - 1e-12 <= math.log(enumerated(model)[1].sum()) <= found.upper + 1e-12
        assert found.exact == (found.gap == 0)
        gaps.append(found.gap)
    assert 1e-8 < max(gaps) < 1e-5


@pytest.mark.parametrize(
    ("engines", "model"), [((Counting,), constrained(1)), ((SummingOut, ExactDraws), network(1))]
)
def test_samples_follow_the_model(engines, model):
    (rows, weights), found = enumerated(model), answer(model, *engines, task="draw", count=20_000)
    assert found.draws.exact
    assert engines[0].name in [turn.engine for turn in found.turns]
    seen = np.bincount(np.ravel_multi_index(found.draws.rows.T, model.cardinalities), minlength=len(rows))
    expected = 20_000 * weights / weights.sum()
    assert not seen[weights == 0].any()
    groups = np.unique(np.where(expected < 5, -1, np.arange(len(rows)))[weights > 0], return_inverse=True)[1]
    assert chisquare(*(np.bincount(groups, each[weights > 0]) for each in (seen, expected))).pvalue > 1e-3


def pigeons(tmp_path, count, spare=0):
    """Each of `count` pigeons has a hole of its own, and `spare` variables are free."""
    grid = np.arange(1, count**2 + 1).reshape(count, count)
    clauses = grid.tolist() + [pair for line in (*grid, *grid.T) for pair in itertools.combinations(-line, 2)]
    lines = [f"p cnf {count**2 + spare} {len(clauses)}", *(" ".join(map(str, [*c, 0])) for c in clauses)]
    (tmp_path / "pigeons.cnf").write_text("\n".join(lines))
    return cz.read(tmp_path / "pigeons.cnf")


@pytest.mark.parametrize(("count", "spare"), [(3, 0), (7, 100)])
def test_solve_prints_every_digit_of_a_count(tmp_path, count, spare):
    result = cz.solve(pigeons(tmp_path, count, spare), time_limit=None)
    assert result.exact
    assert result.count == math.factorial(count) << spare
    assert ["count", str(result.count)] in [line.split() for line in str(result).splitlines()]
    assert result.marginals[: count**2, 1] == pytest.approx(1 / count)


def test_a_count_that_is_not_known_is_not_given_in_full(tmp_path):
    with pytest.warns(cz.IncompleteWarning):
        result = cz.solve(pigeons(tmp_path, 12), time_limit=0)
    assert result.count is None
    assert result.lower <= math.lgamma(13) <= result.upper
    assert ", between 0 and " in str(result)
