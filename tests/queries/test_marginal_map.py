"""Marginal MAP against enumeration: exact, bounded with small tables, and with no time."""

import json
import math

import numpy as np
import pytest
from oracles import enumerate_model, random_factor_graph, random_ising, random_network

import clampz as cz
from clampz.cli.main import main
from clampz.core.budget import Budget
from clampz.core.slices import finish
from clampz.elimination.bounded.scheme import Scheme
from clampz.elimination.max_sum.relaxation import SCHEDULES, MaxSumBound
from clampz.elimination.orders import OrderSearch
from clampz.simplify.reduction import simplify


def tied(seed):
    """Whole weights and no fields, so that many states share the best score."""
    edges = cz.lattice((3, 3), periodic=True)
    return cz.IsingModel(np.zeros(9), edges, np.random.default_rng(seed).choice([-1, 1], len(edges)))


MODELS = [random_factor_graph, random_network, random_ising, tied]


def scores_by_enumeration(model, over):
    truth, scores = enumerate_model(model), np.full(math.prod(model.cardinalities[over]), -np.inf)
    cells = np.ravel_multi_index(truth.states[:, over].T, model.cardinalities[over]) if len(over) else 0
    np.logaddexp.at(scores, np.broadcast_to(cells, truth.scores.shape), truth.scores)
    return scores.reshape(model.cardinalities[over])


def some_of(model, seed):
    generator, count = np.random.default_rng(seed), len(model.labels)
    return generator.permutation(count)[: generator.integers(count + 1)].tolist()


def at_most(value, bound):
    return value <= bound or value - bound <= 1e-9 * max(1, abs(value)) < math.inf


def check(best, scores):
    json.dumps(best.to_dict(), allow_nan=False)
    assert at_most(scores.max(), best.upper), best
    assert str(best)
    if best.assignment is None:
        assert best.score == -math.inf
        assert best.exact == best.impossible
        return
    own = scores[tuple(best.assignment)]
    assert at_most(best.score, own), best
    assert at_most(own, best.score_upper), best
    assert not best.exact or at_most(scores.max(), best.score)


@pytest.mark.parametrize("make", MODELS)
def test_it_equals_enumeration(make):
    for seed in range(40):
        model = make(seed)
        over = some_of(model, seed)
        best, scores = cz.most_probable(model, over=over), scores_by_enumeration(model, over)
        check(best, scores)
        assert best.exact
        assert best.impossible == (scores.max() == -np.inf)
        assert list(best.labels) == over


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize(
    "limits", [{"time_limit": 0}, {"time_limit": 0.04}, {"time_limit": 0.04, "memory": 1}]
)
def test_every_report_holds_when_nothing_fits(make, limits):
    for seed in range(8):
        model, reports = make(seed), []
        over = some_of(model, seed)
        best = cz.most_probable(model, over=over, max_width=1, callback=reports.append, **limits)
        for report in [*reports, best]:
            check(report, scores_by_enumeration(model, over))


@pytest.mark.parametrize("kind", SCHEDULES)
@pytest.mark.parametrize("make", [random_factor_graph, random_ising])
def test_ratings_bound_the_scores(kind, make):
    budget, loose = Budget.start(), 0
    for seed in range(25):
        model = simplify(make(seed, count=7)).model
        if not (over := sorted(some_of(model, seed))):
            continue
        maximised, scores = np.isin(np.arange(len(model.labels)), over), scores_by_enumeration(model, over)
        order = OrderSearch(model.tables, Budget.start(), last=maximised).greedy_for_approximation()
        passes = finish(Scheme(kind, order).build(model.tables, 2 + seed % 2, 1e9), budget)
        relaxation = MaxSumBound(passes, kind, maximised)
        list(relaxation.tighten())
        assert at_most(scores.max(), relaxation.upper)
        loose += relaxation.upper > scores.max() + 1e-3
        floor = np.sort(scores.ravel())[scores.size // 4]
        for width in (1, 3, 10_000):
            listing, bounds = relaxation.listing(width, floor, budget), np.empty(scores.shape)
            bounds[:] = max(listing.left_out, floor)
            bounds[tuple(listing.rows.T)] = listing.ratings
            assert all(map(at_most, scores.ravel().tolist(), bounds.ravel().tolist()))
    assert loose > 3


def misleading_star(seed):
    """A hub ties all twelve leaves together, so summing it first needs a table of 2^13 entries."""
    generator = np.random.default_rng(seed)
    edges = [(0, leaf) for leaf in range(1, 13)] + [(leaf, leaf + 1) for leaf in range(1, 12)]
    return cz.IsingModel(generator.normal(0, 0.3, 13), edges, generator.normal(0, 0.7, len(edges)))


def test_a_search_on_small_tables_proves_the_best_and_beats_the_best_assignment():
    gains, over = [], [1, 3, 4, 6, 8, 9, 11, 12]
    for model in map(misleading_star, range(8)):
        best, scores = cz.most_probable(model, over=over, max_width=3), scores_by_enumeration(model, over)
        check(best, scores)
        assert best.exact
        assert "ranking" in best.method
        gains.append(best.score - scores[tuple(cz.most_probable(model).assignment[over])])
    assert min(gains) > -1e-9
    assert max(gains) > 0.01


@pytest.mark.parametrize("offset", [1e17, -1e90])
@pytest.mark.parametrize("max_width", [None, 3])
def test_a_constant_does_not_change_the_assignment(offset, max_width):
    model, over = misleading_star(1), [12, 3, 4, 6, 8, 1]
    shifted = cz.IsingModel(model.fields, model.edges, model.couplings, offset=offset)
    best, scores = (
        cz.most_probable(shifted, over=over, max_width=max_width),
        scores_by_enumeration(model, over),
    )
    assert scores[tuple(best.assignment)] == scores.max()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The best assignment is (0, 0, 0), but `a b` is more probably 1, and `c` then 1."""
    monkeypatch.chdir(tmp_path)
    factors = [((0, 1), np.log([[8, 1], [5, 6]])), ((0, 2), np.log([[2, 1], [1, 2]]))]
    cz.write(cz.FactorGraph([2, 2, 2], factors, labels=["a b", "é", "c"]), "named.npz")
    cz.write(cz.FactorGraph([2, 2, 2], factors), "plain.uai")
    return tmp_path


@pytest.mark.parametrize(
    ("model", "name", "text"),
    [
        ("plain.uai", "q.query", "2 2 0\n"),
        ("plain.uai", "q.query", "2\r\n2\r\n0\r\n"),
        ("plain.uai", "q.txt", "2\n0\n"),
        ("plain.uai", "q.csv", "2,0"),
        ("named.npz", "q.txt", "2 2 0 # by index"),
        ("named.npz", "q.txt", "c\na b\n\n"),
        ("named.npz", "q.txt", "c, a b"),
        ("named.npz", "q.csv", '\ufeffLabel;\r\n"c";\r\na b;\r\n'),
    ],
)
def test_query_files(folder, capsys, model, name, text):
    (folder / name).write_bytes(text.encode())
    assert main(["map", model, "--query", name, "--json", "--output", "best.MMAP"]) == 0
    assert json.loads(capsys.readouterr().out)["score"] == pytest.approx(math.log(22))
    assert (folder / "best.MMAP").read_text() == "MMAP\n2 2 1 0 1\n"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("2\n2\n0\n", "", "end its name in .query or .csv"),
        ("3 2 0", "", "but 2 follow 3"),
        ("1 3", "", "there is no variable 3"),
        ("2 1 1", "", "twice"),
        ("0\nx\n", "", "line 2: no variable has the label 'x'"),
        ("", "", "names no variables"),
        ("1 0", "--output best.MPE", "must end in .json or .csv or .MMAP"),
    ],
)
def test_bad_query_files(folder, capsys, text, options, message):
    (folder / "q.txt").write_text(text)
    assert main(["map", "plain.uai", "--query", "q.txt", *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_the_competition_task(folder, monkeypatch):
    (folder / "q").write_text("1 0")
    (folder / "e").write_text("1 1 0")
    (folder / "none").write_text("0")
    assert main(["compete", "plain.uai", "none", "q", "MMAP", "--time", "200"]) == 0
    assert (folder / "plain.uai.MMAP").read_text() == "MMAP\n1 0 1\n"
    for name, value in {"MODEL": "plain.uai", "EVID": "e", "QUERY": "q", "RESULT": "out.MMAP"}.items():
        monkeypatch.setenv(name, value)
    assert main(["compete", "--time", "200"]) == 0
    assert (folder / "out.MMAP").read_text() == "MMAP\n1 0 0\n"


@pytest.mark.parametrize("has_room", [True, False])
def test_shared_tables_are_not_copied_to_cut_out_a_part(has_room, monkeypatch, machine):
    monkeypatch.setattr("clampz.simplify.shared.MANY_ENTRIES", 0)
    monkeypatch.setattr("clampz.models.base.BaseModel._has_room", lambda *_: has_room)
    for seed in range(4):
        unaries = np.random.default_rng(seed).normal(size=(6, 3))
        model, over = cz.PairwiseModel.potts(unaries, cz.lattice((2, 3)), 0.8).clamp({1: 2}), [4, 1, 0]
        best = cz.most_probable(model, over=over, time_limit=1, threads=1)
        check(best, scores_by_enumeration(model, over))
        assert best.assignment is not None
        assert best.exact or not has_room
