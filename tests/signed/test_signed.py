"""Frustrated cycles, contraction and annealing, against enumeration and a linear program."""

import itertools
import json

import numpy as np
import pytest
from oracles import enumerate_model
from portfolios import only
from scipy.optimize import linprog

import clampz as cz
from clampz.cli.main import main
from clampz.core.budget import Budget
from clampz.core.engine import Portfolio, Query
from clampz.core.slices import finish, repeated
from clampz.optimisation.cycles import CyclePacking, Held
from clampz.optimisation.heuristics import Greedy, SimulatedAnnealing
from clampz.optimisation.maximiser import Scores
from clampz.optimisation.shrinking import contract
from clampz.planning.remainders import Contraction
from clampz.planning.scheduler import Scheduler, solved
from clampz.planning.subproblems import Subproblem
from clampz.signed.anchor import anchored, spins_of, states_of
from clampz.signed.cholesky import checked_bound
from clampz.signed.chords import Chords
from clampz.signed.engines import PackedChords
from clampz.signed.packing import Packing
from clampz.signed.search import Search
from clampz.signed.squares import without_weak_spins
from clampz.signed.ties import ties_of
from clampz.simplify.problem import Problem


def network(seed, count=10):
    """By turns: whole weights, ordinary ones, and ones of very mixed sizes; with fields or without."""
    generator = np.random.default_rng(seed)
    pairs = np.c_[np.triu_indices(count, 1)]
    edges = generator.permutation(pairs)[: generator.integers(count + 2, len(pairs))]
    weights = generator.normal(size=len(edges) + count)
    mixed = weights * 10.0 ** generator.integers(-9, 4, len(weights))
    weights = [np.sign(weights) * np.ceil(abs(weights)), weights, mixed][seed % 3]
    fields = weights[:count] * (generator.random(count) < [0, 0.3, 1, 0][seed % 4])
    return cz.IsingModel(fields, edges, weights[count:])


def test_no_assignment_scores_more_than_the_packing_and_the_rest():
    for seed in range(36):
        model, generator = network(seed), np.random.default_rng(seed)
        truth, (edges, couplings) = enumerate_model(model), anchored(model)
        products = np.c_[2 * truth.states - 1, np.ones(len(truth.states))][:, edges].prod(axis=2)
        packing = Packing(11, edges, couplings, spins_of(generator.integers(2, size=10)))
        packing.floors[:] = generator.random(len(edges)) * 0.3 * (seed % 2)
        for _ in range(6):
            for is_filled in False, True:
                rest = packing.rest(is_filled)
                assert (truth.scores <= rest.constant + products @ rest.couplings).all()
            finish(packing.improve(), Budget.start())


def test_the_packing_meets_the_relaxation_by_triangles():
    """On a complete graph, the triangles imply all the other cycles."""
    edges = np.c_[np.triu_indices(12, 1)]
    number = {tuple(edge): index for index, edge in enumerate(edges.tolist())}
    rows = []
    for corners in itertools.combinations(range(12), 3):
        for signs in (-1, -1, -1), (-1, 1, 1), (1, -1, 1), (1, 1, -1):
            rows.append(np.zeros(len(edges)))
            rows[-1][[number[pair] for pair in itertools.combinations(corners, 2)]] = signs
    for seed in range(4):
        couplings = np.random.default_rng(seed).normal(-1, 1, len(edges))
        value = -linprog(-couplings, np.array(rows), np.ones(len(rows)), bounds=(-1, 1)).fun
        packing = Packing(12, edges, couplings, np.ones(12, np.int8))
        finish(repeated(packing.improve, 0.1), Budget.start())
        rest = packing.rest(is_filled=True)
        assert value - 1e-6 <= rest.constant + abs(rest.couplings).sum() <= 1.003 * value


def test_searches_that_see_only_part_of_each_hub_still_end_at_the_same_bound(monkeypatch):
    model, values = network(1, 14), []
    for reach in 3, 1000:
        monkeypatch.setattr("clampz.signed.packing._FIRST_REACH", reach)
        packing = Packing(15, *anchored(model), np.ones(15, np.int8))
        finish(repeated(packing.improve, 0.1), Budget.start())
        rest = packing.rest(is_filled=True)
        values.append(rest.constant + abs(rest.couplings).sum())
    assert values[0] == pytest.approx(values[1], 3e-3)


def test_contracting_the_held_ties_keeps_an_optimum_and_the_differences_between_scores():
    settled = 0
    for seed in range(36):
        model = network(seed)
        truth = enumerate_model(model)
        start = truth.states[np.argsort(-truth.scores)[seed % 5]]
        (problem := Problem(model)).hints["start"] = start
        budget = Budget.start(threads=1)
        root = Subproblem(problem, Query(portfolio=only(Greedy, CyclePacking), task="max"), budget)
        for _ in Scheduler([root], budget).run():
            assert root.ledger.upper >= truth.scores.max() * (1 - 1e-12)
        settled += (held := root.ledger.note(Held)) is not None
        remainder = contract(model, held, start)
        rest = enumerate_model(remainder.model)
        for row in np.argsort(-rest.scores)[:3]:
            lifted = model.log_weight(remainder.lift_states(rest.states[row]))
            assert lifted == pytest.approx(truth.scores.max() - rest.scores.max() + rest.scores[row], 1e-11)
    assert settled > 15


def test_annealing_finds_the_optimum_of_small_graphs():
    for seed in (0, 1, 3, 4, 6, 7):
        model, budget = network(seed, 12), Budget.start(threads=1 + seed % 2)
        rows = finish(Search(model, seed).annealed(np.ones((1, 13), np.int8), 200, budget), budget)
        assert model.log_weight(states_of(rows[0])) == pytest.approx(enumerate_model(model).scores.max())


def test_recombining_short_runs_on_a_grid_gives_what_none_of_them_reached():
    edges, budget = cz.lattice((8, 60)), Budget.start(threads=1)
    model = cz.IsingModel(np.zeros(480), edges, np.random.default_rng(0).normal(size=len(edges)))
    best, search = cz.most_probable(model).score, Search(model, 0)
    rows = finish(search.annealed(np.ones((1, 481), np.int8), 100, budget), budget)
    assert model.log_weight(states_of(rows[0])) < 0.995 * best
    assert model.log_weight(states_of(finish(search.recombined(rows, 100, budget), budget))) > 0.999 * best


@pytest.mark.parametrize("is_whole", [False, True])
def test_a_glass_on_a_grid_is_proved_with_no_tables(is_whole, machine):
    edges = cz.lattice((12, 12))
    couplings = np.random.default_rng(1).normal(size=len(edges))
    model = cz.IsingModel(np.zeros(144), edges, np.sign(couplings) if is_whole else couplings)
    engines = SimulatedAnnealing, CyclePacking, Contraction
    query = Query(portfolio=Portfolio((Greedy,), engines=engines), task="max")
    answer = solved(Problem(model), query, Budget.start(time_limit=5, threads=1))
    assert answer.exact
    assert answer.lower == pytest.approx(cz.most_probable(model).score)


@pytest.mark.parametrize("scale", [1e-9, 0.05, 0.3, 2, 1e3])
def test_tangents_and_chords_lie_above_log_z(scale):
    for seed in range(12):
        model, budget = network(seed).scaled(scale), Budget.start()
        smaller = finish(without_weak_spins(model), budget)
        log_z, higher = enumerate_model(model).log_z, enumerate_model(smaller).log_z
        assert higher >= log_z
        assert scale > 0.01 or higher == pytest.approx(log_z, abs=1e-9)
        for each, value in (model, log_z), (smaller, higher):
            chords = Chords(each, spins_of(np.zeros(len(each.fields), np.int64)))
            for _ in range(8):
                assert chords.bound() >= value
                finish(chords.improve(), budget)


def test_chords_are_exact_on_a_tree():
    generator = np.random.default_rng(0)
    model = cz.IsingModel(generator.normal(size=9), [(0, leaf) for leaf in range(1, 9)], np.full(8, -0.7))
    assert Chords(model, np.ones(10, np.int8)).bound() == pytest.approx(enumerate_model(model).log_z)


def test_the_packing_sees_the_frustration_of_two_noisy_factions(machine):
    generator, edges = np.random.default_rng(0), np.c_[np.triu_indices(16, 1)]
    sides = generator.choice([-1, 1], 16)
    signs = sides[edges].prod(axis=1) * generator.choice([-1, 1], len(edges), p=[0.1, 0.9])
    model = cz.IsingModel(np.zeros(16), edges, 0.5 * signs)
    log_z, query = enumerate_model(model).log_z, Query(portfolio=Portfolio((), engines=(PackedChords,)))
    upper = solved(Problem(model), query, Budget.start(time_limit=0.1, threads=1)).upper
    assert log_z <= upper < log_z + 0.1 * (cz.trw(model).upper - log_z)


def test_the_frustration_index_is_an_interval_that_closes(tmp_path, capsys):
    model = network(0)
    broken = model.couplings * (2 * enumerate_model(model).states - 1)[:, model.edges].prod(axis=2) < 0
    index = (broken @ abs(model.couplings)).min()
    low, high = (hurried := cz.most_probable(model, time_limit=0, max_width=0)).frustration
    assert low < index < high
    assert f"{low:.10g} to {high:.10g}" in str(hurried)
    np.savetxt(path := tmp_path / "ties.csv", np.c_[model.edges, model.couplings], "a%d,a%d,%d")
    assert main(["map", str(path), "--weights", "score", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["frustration"] == [index, index]
    assert cz.most_probable(network(2)).frustration is None
    assert cz.ranked(model, 2)[1].frustration is None


@pytest.mark.parametrize("pin", [1e9, 1e13, 1e17])
def test_a_huge_tie_does_not_round_the_frustration_index_away(pin):
    model = cz.IsingModel([0] * 4, [(0, 1), (1, 2), (0, 2), (2, 3)], [0.3, 0.4, -0.5, pin])
    assert cz.most_probable(model).frustration == (0.3, 0.3)
    low, high = cz.most_probable(model, time_limit=0, max_width=0).frustration
    assert low <= 0.3 <= high


def test_a_vanishing_weight_beside_a_huge_one_leaves_no_grain():
    assert Scores(cz.IsingModel([2.0**100, 1e-305], [(0, 1)], [2.0**99])).grain == 0


@pytest.mark.parametrize("small", [3, 100])
def test_a_diagonal_passes_the_check_only_above_the_largest_eigenvalue(small, monkeypatch):
    monkeypatch.setattr("clampz.signed.cholesky._SMALL", small)
    monkeypatch.setattr("clampz.signed.cholesky._TILE", 2)
    for seed in range(8):
        ties, weights = ties_of(network(seed)), np.random.default_rng(seed).uniform(1, 9, 11)
        edge = weights * np.linalg.eigvalsh(ties.toarray() / np.sqrt(np.outer(weights, weights)))[-1]
        assert finish(checked_bound(ties, edge * (1 - 1e-9)), Budget.start()) == np.inf
        assert finish(checked_bound(ties, edge * (1 + 1e-9)), Budget.start()) == pytest.approx(edge.sum() / 2)
