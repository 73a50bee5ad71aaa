"""Every kind of factor gives the answers that its own dense tables do, and builds those only when asked."""

import numpy as np
import pytest

import clampz as cz
from clampz.core.budget import Budget
from clampz.models.formula import Formula


def random_model(kind, seed):
    generator = np.random.default_rng(seed)
    edges = np.array([generator.choice(5, 2, replace=False) for _ in range(7)])

    def logs(*shape):
        values = np.where(generator.random(shape) < 0.2 * (seed % 2), -np.inf, generator.normal(size=shape))
        values[..., 0] = generator.normal(size=shape[:-1])
        return values

    if kind == "spins":
        return cz.IsingModel(generator.normal(size=5), edges, generator.normal(size=7), offset=0.5)
    if kind == "shared":
        return cz.PairwiseModel(logs(5, 3), edges, logs(3, 3), generator.normal(size=7))
    if kind == "clauses":
        sizes = generator.integers(1, 5, 4)
        variables = np.concatenate([generator.choice(5, size, replace=False) for size in sizes])
        return Formula._of(logs(5, 2).ravel(), sizes, 2 * variables + generator.integers(2, size=sizes.sum()))
    sizes = generator.integers(2, 4, 5)
    scopes = [*([[each] for each in range(5)] if seed < 2 else []), *edges.tolist(), [4, 0, 2]]
    return cz.FactorGraph(sizes, [(scope, logs(*sizes[scope])) for scope in scopes])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["spins", "shared", "clauses", "tables"])
def test_each_answer_is_that_of_the_listed_tables(kind, seed):
    model = random_model(kind, seed)
    factors, listed = model._factors, [each for each in model.factors if each[0]]
    scopes, tables = zip(*listed, strict=True)
    assert factors.arities.tolist() == list(map(len, scopes))
    assert factors.scopes.tolist() == [variable for scope in scopes for variable in scope]
    assert (factors.factor_count, factors.entries) == (len(tables), sum(table.size for table in tables))
    assert factors.zeros == sum(np.isinf(table).sum() for table in tables)
    np.testing.assert_allclose(factors.tops(), [table.max() for table in tables])
    np.testing.assert_allclose(factors.lows(), [table[table > -np.inf].min() for table in tables])
    np.testing.assert_allclose(factors.means(), [table.mean() for table in tables], atol=1e-15)
    rows = np.random.default_rng(seed).integers(model.cardinalities, size=(6, 5))
    terms = [[table[tuple(row[list(scope)])] for scope, table in listed] for row in rows]
    np.testing.assert_allclose(factors.terms(rows), terms)
    np.testing.assert_allclose(factors.terms(rows[0]), terms[0])
    distinct, kinds, weights = factors.joint()
    shaped = distinct.split(distinct.values)
    joint = [
        np.where(np.isinf(shaped[at]), -np.inf, weight * shaped[at])
        for at, weight in zip(kinds, weights, strict=True)
    ]
    np.testing.assert_allclose(
        np.concatenate([factors.unary_logs(), *map(np.ravel, joint)]), model.tables.values
    )


def test_dense_tables_are_refused_before_they_are_built():
    image = cz.PairwiseModel.truncated(np.zeros((10_000, 32)), cz.lattice((100, 100)), 1.0)
    assert image._outline().entries == image._factors.entries == 320_000 + 19_800 * 1024
    with pytest.raises(cz.LimitError, match="165 MB"):
        image._check_room(Budget.start(memory="100MB"), 8)
    assert "tables" not in vars(image)
