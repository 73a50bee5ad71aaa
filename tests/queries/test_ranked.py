"""The k best against enumeration: exact, bounded with small tables, and beneath a floor."""

import csv
import json
import os

import numpy as np
import pytest
from oracles import enumerate_model, random_factor_graph, random_ising, random_network

import clampz as cz
from clampz.cli.main import main
from clampz.core.engine import Portfolio
from clampz.errors import IncompleteWarning
from clampz.queries.marginal_map.engines import BestAssignmentCutDown
from clampz.queries.marginal_map.k_best import ListingSearch


def tied(seed):
    edges = cz.lattice((3, 3), periodic=True)
    return cz.IsingModel(np.zeros(9), edges, np.random.default_rng(seed).choice([-1, 1], len(edges)))


def check(found, model, over=None):
    """Returns how many assignments are allowed."""
    truth, scores = enumerate_model(model), {}
    for row, score in zip(truth.states[:, slice(None) if over is None else over], truth.scores, strict=True):
        if score > -np.inf:
            scores[tuple(row)] = np.logaddexp(scores.get(tuple(row), -np.inf), score)
    assert len({tuple(each.assignment) for each in found}) == len(found) <= len(scores)
    for rank, (each, best) in enumerate(zip(found, sorted(scores.values())[::-1], strict=False), 1):
        own, slack = scores[tuple(each.assignment)], 1e-9 * max(1, abs(best))
        assert each.rank == rank
        assert each.score - slack <= best <= each.upper + slack
        assert each.score - 1e-9 * max(1, abs(own)) <= own <= each.score_upper + 1e-9 * max(1, abs(own))
        assert not each.exact or own == pytest.approx(best, abs=slack)
    assert str(found)
    return len(scores)


@pytest.mark.parametrize("make", [random_factor_graph, random_network, random_ising, tied])
def test_it_equals_enumeration(make):
    for seed in range(16):
        model, count = make(seed), [1, 2, 7, 30][seed % 4]
        over = None if seed % 3 else np.random.default_rng(seed).permutation(len(model.labels))[:3].tolist()
        found = cz.ranked(model, count, over=over)
        assert len(found) == min(count, check(found, model, over))
        assert found.stop_reason == "exact"


@pytest.mark.filterwarnings("ignore::clampz.errors.IncompleteWarning")
@pytest.mark.parametrize("over", [None, [0, 3, 5, 6]])
def test_small_tables_give_bounds_and_often_a_proof(over, clock):
    proved = 0
    for seed in range(4):
        model = random_ising(seed, 9, 1) if seed % 2 else random_factor_graph(seed, 7, 3, 0.1)
        found = cz.ranked(model, 4, over=over, max_width=2, time_limit=0.5, threads=1)
        check(found, model, over)
        proved += len(found) == 4 and found.stop_reason == "exact"
    assert proved


@pytest.mark.parametrize("make", [random_factor_graph, random_network, random_ising, tied])
def test_the_search_alone_lists_and_proves_every_rank(make, machine, monkeypatch):
    portfolio, searched = Portfolio((), engines=(BestAssignmentCutDown, ListingSearch)), 0
    monkeypatch.setattr("clampz.queries.ranked.K_BEST", portfolio)
    for seed in range(int(os.environ.get("SEEDS", "8"))):
        model, count, reports = make(seed), [2, 5, 12][seed % 3], []
        found = cz.ranked(model, count, threads=1, callback=reports.append)
        for report in reports[:: 1 + len(reports) // 3]:
            check(report, model)
        assert len(found) == min(count, check(found, model))
        assert found.stop_reason == "exact"
        searched += bool(found) and "search" in found[0].method
    assert searched


def test_large_whole_costs_are_ranked_exactly():
    tables = -1e6 * np.random.default_rng(0).integers(1, 9, (12, 3, 3)) - np.eye(3)
    found = cz.ranked(model := cz.FactorGraph([3] * 9, zip(cz.lattice((3, 3)), tables, strict=True)), 3)
    check(found, model)
    assert found.stop_reason == "exact"


def test_a_wide_model_gets_its_runners_up(clock):
    """The best has every spin up, and the next turn down the one spin that loses least."""
    edges, fields = np.transpose(np.triu_indices(70, 1)), np.linspace(1, 2, 70)
    found = cz.ranked(cz.IsingModel(fields, edges, np.full(len(edges), 0.1)), 3, time_limit=0.2, threads=1)
    assert [np.flatnonzero(each.assignment == 0).tolist() for each in found] == [[], [0], [1]]
    assert found[0].exact


def test_a_state_that_a_huge_weight_rules_out_still_ranks():
    found = cz.ranked(cz.FactorGraph([3], [((0,), [0, -1e9, -np.inf])]), 10**30)
    assert [each.score for each in found] == [0, -1e9]


def test_a_bound_on_the_total_cost_ends_the_list(tmp_path):
    """The costs add up to 0, 2, 3 and 5, and the bound forbids 5."""
    (path := tmp_path / "costs.wcsp").write_text("costs 2 2 2 5\n2 2\n1 0 0 1\n1 2\n1 1 0 1\n1 3\n")
    found = cz.ranked(cz.read(path), 4)
    assert [(each.score, each.exact) for each in found] == [(0, True), (-2, True), (-3, True)]
    assert found.stop_reason == "exact"


def test_the_solutions_of_a_long_clause_are_distinct(tmp_path):
    units = "".join(f"-{variable} 0\n" for variable in range(3, 31))
    (path := tmp_path / "a.cnf").write_text(f"p cnf 30 29\n{' '.join(map(str, range(1, 31)))} 0\n{units}")
    found = cz.ranked(cz.read(path), 5)
    assert sorted(each.assignment.tolist() for each in found) == [
        [0, 1] + [0] * 28,
        [1] + [0] * 29,
        [1, 1] + [0] * 28,
    ]


def test_a_list_that_the_limits_cut_short_says_so(clock):
    with pytest.warns(IncompleteWarning, match="of the 5 best"):
        found = cz.ranked(tied(0), 5, time_limit=0, max_width=1)
    assert found.stop_reason == "time"


def test_bad_counts_are_refused():
    with pytest.raises(cz.InputError, match="count must be a whole number of at least 1"):
        cz.ranked(tied(0), 0)
    with pytest.raises(cz.LimitError, match="memory limit"):
        cz.ranked(cz.IsingModel(np.zeros(50), [], []), 10**12)


def test_the_command_prints_and_writes_the_list(tmp_path, capsys):
    model = cz.IsingModel([0.5, 0], [(0, 1)], [1], labels=["=a", "b"])
    cz.write(model, path := str(tmp_path / "pair.npz"))
    assert main(["map", path, "--top", "2", "--json", "--output", str(tmp_path / "top.csv")]) == 0
    assert [each["assignment"] for each in json.loads(capsys.readouterr().out)] == [[1, 1], [0, 0]]
    assert list(csv.reader((tmp_path / "top.csv").read_text().splitlines())) == [
        ["rank", "score", "upper", "'=a", "b"],
        ["1", "1.5", "1.5", "1", "1"],
        ["2", "0.5", "0.5", "-1", "-1"],
    ]
    assert main(["map", path, "--top", "2", "--count-optima"]) == 2
