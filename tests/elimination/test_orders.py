"""The search for an elimination order: what it finds, and that it is repeatable and stops."""

import itertools
import math

import numpy as np
import pytest

import clampz as cz
from clampz._arrays import starts_of
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.core.finding import Finding
from clampz.core.ledger import Ledger
from clampz.elimination.exact.engines import Elimination
from clampz.elimination.exact.plan import plan_exact
from clampz.elimination.orders import OrderSearch
from clampz.elimination.shared_orders import Orders
from clampz.graph.rotations import ContractionTree, anneal
from clampz.planning.portfolios import SOLVE
from clampz.simplify.problem import Problem
from clampz.simplify.reduction import simplify


def random_scopes(count, extra, generator):
    ring = [(v, (v + 1) % count) for v in range(count)]
    return ring + [
        tuple(generator.choice(count, generator.integers(2, 4), replace=False)) for _ in range(extra)
    ]


def tables_of(sizes, scopes):
    return cz.FactorGraph(sizes, [(scope, np.zeros([sizes[v] for v in scope])) for scope in scopes]).tables


def buckets(order, sizes, scopes):
    """The entries of each bucket, by eliminating sets."""
    left = [set(scope) for scope in scopes]
    for variable in order:
        joined = set().union({variable}, *(scope for scope in left if variable in scope))
        left = [scope for scope in left if variable not in scope] + [joined - {variable}]
        yield math.prod(int(sizes[v]) for v in joined)


@pytest.mark.parametrize("seed", range(10))
def test_no_bucket_is_larger_than_the_annealed_tree_says(seed):
    generator = np.random.default_rng(seed)
    count = int(generator.integers(5, 150))
    sizes, scopes = generator.choice([2, 2, 4, 8], count), random_scopes(count, count // 3, generator)
    starts = starts_of(np.array([len(scope) for scope in scopes]))
    tree = ContractionTree.along(np.log2(sizes), starts, np.concatenate(scopes))
    anneal(tree, np.linspace(0.1, 10, 50), seed)
    assert sorted(tree.order()) == list(range(count))
    assert math.log2(max(buckets(tree.order(), sizes, scopes))) <= tree.costs[tree.leaf_count :].max() + 1e-9


def test_annealing_beats_greed_and_gives_one_order_on_any_threads():
    generator = np.random.default_rng(0)
    sizes, scopes = generator.choice([2, 2, 2, 5], 300), random_scopes(300, 60, generator)
    tables, found = tables_of(sizes, scopes), []
    for threads in (1, 2):
        budget = Budget.start(threads=threads)
        search = OrderSearch(tables, budget)
        greedy = search.improve(budget, math.inf, 0.01)
        found.append(search.improve(budget, math.inf, 0.2))
    assert found[0].order.tolist() == found[1].order.tolist()
    assert sum(buckets(found[0].order, sizes, scopes)) == pytest.approx(found[0].operations)
    assert found[0].operations < greedy.operations / 4


def test_a_chimera_graph_is_cut_straight():
    side, index = 6, np.arange(6 * 6 * 8).reshape(6, 6, 2, 4)
    scopes = [pair for cell in index.reshape(-1, 2, 4) for pair in itertools.product(*cell)]
    scopes += zip(index[:-1, :, 0].ravel(), index[1:, :, 0].ravel(), strict=True)
    scopes += zip(index[:, :-1, 1].ravel(), index[:, 1:, 1].ravel(), strict=True)
    budget = Budget.start(threads=1)
    plan = OrderSearch(tables_of([2] * index.size, scopes), budget).improve(budget, math.inf, 0.5)
    assert plan.width <= 4 * side + 3  # the treewidth is 4 * side


def test_the_search_gives_up_on_a_plan_that_is_out_of_reach():
    budget = Budget.start(time_limit=600, threads=1)
    search = OrderSearch(tables_of([2] * 55, list(itertools.combinations(range(55), 2))), budget)
    assert search.improve(budget).width == 54
    assert budget.remaining > 500


def test_elimination_gives_way_to_a_far_cheaper_order():
    """A lattice of 22 by 4 spins is 22 wide in one direction, and 4 in the other."""
    problem, budget = Problem(simplify(glass_by_rows(4, 22)).model), Budget.start(threads=1)
    tables, spins = problem.model.tables, np.arange(88)
    search, engine = OrderSearch(tables, budget), Elimination(problem, Query(portfolio=SOLVE), Ledger())
    engine.ledger.add("first", Finding(note=Orders(search, plan_exact(tables, spins))))
    step = engine.work(slow := next(engine.offers(budget)), budget)
    next(step)
    engine.ledger.add(
        "later", Finding(note=Orders(search, plan_exact(tables, spins.reshape(4, 22).T.ravel())))
    )
    assert not list(step)
    assert next(engine.offers(budget)).seconds < slow.seconds / 100


def glass_by_rows(*shape):
    edges = cz.lattice(shape)
    return cz.IsingModel(np.ones(math.prod(shape)), edges, np.random.default_rng(0).normal(size=len(edges)))
