"""What large models must not allocate or keep. `benchmarks/limits.py` measures whole queries."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from builders import glass

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.elimination.orders import OrderSearch
from clampz.graph.balance import balancing_signs
from clampz.planning.portfolios import SOLVE
from clampz.planning.scheduler import solved
from clampz.planning.solver import infer
from clampz.simplify.problem import Problem
from clampz.simplify.reduction import simplify


def peak_of(function):
    function()  # This loads its kernels.
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_numbers_as_labels_need_no_table():
    model = cz.IsingModel(np.zeros(100_000), [], [])
    assert peak_of(lambda: model.scaled(1)._index_of("99999")) < 60 * 100_000
    for label in (7, "7", 7.0, np.int64(7)):
        assert np.flatnonzero(model.observe({label: 1}).evidence == 1).tolist() == [7]
    for label in (-1, 100_000, 7.5, "07", " 7", "7.0", None, np.nan, np.inf, (7,)):
        with pytest.raises(cz.InputError, match="no variable has the label"):
            model.observe({label: 1})


def test_a_greedy_order_is_not_tried_beyond_the_memory():
    tables, budget = glass((300, 300)).tables, Budget.start(memory="60MB", threads=1)
    assert peak_of(lambda: OrderSearch(tables, budget).improve(budget, seconds=0)) < budget.memory


@pytest.mark.parametrize("broken", [None, 0, -1])
def test_balance_is_judged_by_all_the_edges_of_a_large_graph(broken):
    edges, signs = cz.lattice((120, 120)), np.random.default_rng(0).choice([-1, 1], 120 * 120)
    repulsive = signs[edges].prod(axis=1) < 0
    if broken is not None:
        repulsive[broken] ^= True
    found = balancing_signs(len(signs), edges, repulsive)
    assert found is None if broken is not None else abs(found @ signs) == len(signs)


def test_a_problem_with_parts_is_freed_without_the_collector(machine):
    grid = cz.lattice((30, 30))
    model = cz.IsingModel(np.zeros(1800), np.vstack([grid, grid + 900]), np.full(2 * len(grid), 0.1))
    problem, query = Problem(simplify(model).model), Query(portfolio=SOLVE, gap=50.0)
    alive = weakref.ref(problem.model)
    gc.disable()
    try:
        assert any(
            turn.engine == "components" for turn in solved(problem, query, Budget.start(time_limit=1)).turns
        )
        del problem
        assert alive() is None
    finally:
        gc.enable()


def test_engines_get_only_the_memory_that_the_simplified_copy_leaves(monkeypatch):
    model, seen = glass((400, 400)), []
    simple = simplify(model).model
    monkeypatch.setattr(
        "clampz.planning.solver.Scheduler.run", lambda self: seen.append(self._budget.memory) or ()
    )
    for each in simple, simple.clamp({0: 1}):
        infer(each, Query(portfolio=SOLVE), Budget.start(memory="100MB"))
    copy = simple.fields.nbytes + simple.edges.nbytes + simple.couplings.nbytes
    assert seen == [100e6, pytest.approx(100e6 - copy, rel=1e-4)]
