"""Models with hard constraints, and the counting search on them, for the tests of counting."""

import itertools

import numpy as np

import clampz as cz
from clampz.core.budget import Budget
from clampz.counting.engines import counting_search
from clampz.elimination.orders import OrderSearch
from clampz.elimination.shared_orders import Orders


def enumerated(model):
    """Every assignment, and its weight."""
    rows = np.array(list(itertools.product(*map(range, model.cardinalities))))
    return rows, np.exp(sum(table[tuple(rows[:, v] for v in scope)] for scope, table in model.factors))


def marginals_of(model, rows, weights):
    sizes = model.cardinalities
    return (
        np.concatenate([np.bincount(rows[:, v], weights, sizes[v]) for v in range(len(sizes))])
        / weights.sum()
    )


def constrained(seed):
    """Tables with many zeros, and few distinct weights."""
    generator = np.random.default_rng(seed)
    sizes = generator.choice([2, 2, 2, 3, 4], 8)
    factors = [([v], generator.normal(size=size)) for v, size in enumerate(sizes)]
    for _ in range(generator.integers(4, 14)):
        scope = generator.permutation(8)[: generator.integers(2, 5)]
        factors.append((scope, generator.choice([-np.inf, 0, 0.7, -2], sizes[scope], p=[0.3, 0.5, 0.1, 0.1])))
    return cz.FactorGraph(sizes, factors)


def search_for(model):
    orders = OrderSearch(model.tables, Budget.start())
    return counting_search(model.tables, Orders(orders, orders.improve(Budget.start(), seconds=0)))


def three_sat(seed, count, ratio):
    generator = np.random.default_rng(seed)
    scopes = [generator.permutation(count)[:3] for _ in range(int(ratio * count))]
    tables = np.where(np.eye(8)[generator.integers(8, size=len(scopes))], -np.inf, 0)
    return cz.FactorGraph([2] * count, zip(scopes, tables, strict=True))
