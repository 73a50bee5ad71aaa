"""Batches of weights against enumeration, and their gradients against differences."""

import numpy as np
import pytest
from oracles import enumerate_model, random_factor_graph, random_ising

import clampz as cz

LOOP = [(0, 1), (1, 2), (2, 3), (3, 0), (2, 0), (0, 1)]


@pytest.mark.parametrize("seed", range(24))
def test_a_batch_of_factors_equals_enumeration(seed):
    """Members differ in scale, so some lanes of one call hold plain weights and others need logs."""
    model, generator = random_factor_graph(seed, count=1 + seed % 5), np.random.default_rng(seed)
    scales = generator.choice([0.1, 1, 3, 1e3], 1 + seed % 7)
    scopes = [scope for scope, _ in model.factors]
    tables = [np.multiply.outer(scales, table) for _, table in model.factors]
    batch = cz.compile(model).batch(factors=tables)
    observed = {variable: state for variable, state in enumerate(model.evidence) if state >= 0}
    for member, log_z in enumerate(batch.log_z):
        factors = [(scope, table[member]) for scope, table in zip(scopes, tables, strict=True)]
        truth = enumerate_model(cz.FactorGraph(model.cardinalities, factors).clamp(observed))
        assert log_z == pytest.approx(truth.log_z, rel=1e-9, abs=1e-9)
        for factor, slopes in enumerate(batch.gradients["factors"]):
            expected = 0 if truth.marginals is None else truth.factor_marginals[factor]
            np.testing.assert_allclose(slopes[member], expected, atol=1e-9)


def check_gradients(model, build, weights, generator):
    batch = cz.compile(model).batch(**weights)
    assert batch.gradients.keys() == weights.keys()
    for member in (0, len(batch.log_z) - 1):
        own = {name: np.broadcast_to(weights[name], batch.gradients[name].shape)[member] for name in weights}
        assert batch.log_z[member] == pytest.approx(enumerate_model(build(**own)).log_z, rel=1e-9, abs=1e-9)
        for name, value in own.items():
            step = 1e-5 * generator.normal(size=value.shape)
            up, down = (enumerate_model(build(**own | {name: value + each})).log_z for each in (step, -step))
            assert 2 * (batch.gradients[name][member] * step).sum() == pytest.approx(up - down, abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_gradients_by_fields_and_couplings(seed):
    model, generator = random_ising(seed, count=seed, scale=1), np.random.default_rng(seed)
    observed = {variable: state for variable, state in enumerate(model.evidence) if state >= 0}

    def build(fields, couplings):
        return cz.IsingModel(fields, model.edges, couplings, offset=model.offset).clamp(observed)

    weights = {
        "fields": generator.normal(size=(70, seed)),
        "couplings": generator.normal(size=len(model.edges)),
    }
    check_gradients(model, build, weights, generator)


@pytest.mark.parametrize("edges", [[], LOOP[:1], LOOP])
@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize("names", [["unaries"], ["table"], ["unaries", "table", "weights"]])
@pytest.mark.parametrize(("count", "scale"), [(1, 1), (9, 1), (5, 400)])
def test_gradients_of_a_pairwise_model(edges, is_shared, names, count, scale):
    generator = np.random.default_rng(0)
    table = generator.normal(size=(3, 3) if is_shared else (len(edges), 3, 3))
    model = cz.PairwiseModel(generator.normal(size=(4, 3)), edges, table)

    def build(unaries=model.unaries, table=model.table, weights=None):
        return cz.PairwiseModel(unaries, edges, table, weights)

    weights = {name: generator.normal(size=(count, *getattr(model, name).shape)) for name in names}
    weights[names[0]] *= scale
    if "table" in weights:
        weights["table"][..., 0, 1] = -np.inf
    check_gradients(model, build, weights, generator)


def check_masked(model, weights, factors_of, generator):
    """Each member is the model of its present variables alone. Returns the batch and the members' truths."""
    mask = generator.random((6, len(model.labels))) < np.array([0, 0.5, 0.7, 0.7, 0.9, 1])[:, None]
    network, truths = cz.compile(model), []
    batch, best = network.batch(mask=mask, **weights), network.decode(mask=mask, **weights)
    for member, present in enumerate(mask):
        factors = [(scope, table) for scope, table in factors_of(member) if present[list(scope)].all()]
        fixed = np.where(present, model.evidence, 0)
        own = cz.FactorGraph(model.cardinalities, factors).clamp(
            {v: s for v, s in enumerate(fixed) if s >= 0}
        )
        truths.append(truth := enumerate_model(own))
        assert batch.log_z[member] == pytest.approx(truth.log_z, rel=1e-9, abs=1e-9)
        assert best.scores[member] == pytest.approx(truth.scores.max(), rel=1e-9, abs=1e-9)
        states = best.assignments[member]
        assert ((states >= 0) == present * (truth.log_z > -np.inf)).all()
        assert own.log_weight(np.maximum(states, 0)) == pytest.approx(best.scores[member], abs=1e-9)
    return batch, mask, truths


@pytest.mark.parametrize("seed", range(16))
def test_masked_factors_are_absent(seed):
    model, generator = random_factor_graph(seed, count=1 + seed % 5), np.random.default_rng(seed)
    scopes, tables = [[factor[side] for factor in model.factors] for side in (0, 1)]
    batch, mask, truths = check_masked(model, {"factors": tables}, lambda _: model.factors, generator)
    for member, truth in enumerate(truths):
        expected = iter(truth.factor_marginals or ())
        for scope, slopes in zip(scopes, batch.gradients["factors"], strict=True):
            np.testing.assert_allclose(
                slopes[member], next(expected, 0) if mask[member, scope].all() else 0, atol=1e-9
            )


@pytest.mark.parametrize("edges", [LOOP[:3], LOOP], ids=["one more state", "a table for each edge"])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_masked_edges_of_a_shared_table_are_absent(edges, scale):
    generator = np.random.default_rng(1)
    model = cz.PairwiseModel(np.zeros((4, 3)), edges, np.zeros((3, 3))).clamp({2: 1})
    unaries, table = generator.normal(size=(6, 4, 3)), generator.normal(size=(3, 3))
    table[0, 1], unaries[3, 0, 0] = -np.inf, scale

    def factors_of(member):
        return [*(((at,), row) for at, row in enumerate(unaries[member])), *((edge, table) for edge in edges)]

    batch, mask, truths = check_masked(model, {"unaries": unaries, "table": table}, factors_of, generator)
    for member, truth in enumerate(truths):
        np.testing.assert_allclose(
            batch.gradients["unaries"][member], truth.marginals * mask[member, :, None], atol=1e-9
        )
        pairs = sum(each for each in truth.factor_marginals if each.ndim == 2)
        np.testing.assert_allclose(batch.gradients["table"][member], pairs, atol=1e-9)


def test_an_empty_batch_has_no_members():
    batch = cz.compile(cz.PairwiseModel(np.zeros((4, 3)), LOOP, np.eye(3))).batch(unaries=np.zeros((0, 4, 3)))
    assert (batch.log_z.shape, batch.gradients["unaries"].shape) == ((0,), (0, 4, 3))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"fields": np.zeros(4)}, "called unaries, table, weights"),
        ({"unaries": np.zeros((3, 4))}, "has shape"),
        ({"unaries": np.full((4, 3), np.nan)}, "finite"),
        ({"weights": np.full(6, -np.inf)}, "finite"),
        ({"unaries": np.zeros((2, 4, 3)), "table": np.zeros((5, 3, 3))}, "different sizes"),
        ({"unaries": np.zeros((2, 4, 3)), "mask": np.ones((5, 4))}, "different sizes"),
        ({"mask": [4, 2]}, "mask has shape"),
        ({"mask": [4, 2, 1, 1]}, "only True and False"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(cz.InputError, match=message):
        cz.compile(cz.PairwiseModel(np.zeros((4, 3)), LOOP, np.eye(3))).batch(**weights)


def test_a_graph_that_is_too_wide_is_refused():
    with pytest.raises(cz.LimitError, match="width"):
        cz.compile(cz.PairwiseModel(np.zeros((4, 3)), LOOP, np.eye(3)), max_width=1).batch()


def test_huge_weights_that_cancel_give_the_right_log_z():
    model = cz.FactorGraph(
        [2, 2], [((0, 1), [0, -1e30, -1e30, 1]), ((0,), [1e30, 0]), ((1,), [0, 1e30]), ((), -1e30)]
    )
    assert cz.compile(model).batch().log_z[0] == pytest.approx(np.log(2 + np.e), abs=1e-12)


@pytest.mark.parametrize("name", ["couplings", "unaries", "table", "weights", "factors"])
def test_a_batch_too_large_for_the_memory_runs_in_pieces(name):
    generator = np.random.default_rng(0)
    model = cz.PairwiseModel(np.zeros((4, 3)), LOOP, generator.normal(size=(3, 3)), np.full(6, 0.5))
    if name == "factors":
        model = cz.FactorGraph(model.cardinalities, model.factors)
        given = [generator.normal(size=(50, *table.shape)) for _, table in model.factors]
    else:
        model = cz.IsingModel(np.ones(4), LOOP, np.ones(6)) if name == "couplings" else model
        given = generator.normal(size=(50, *getattr(model, name).shape))
    whole, pieces = (cz.compile(model, memory=memory).batch(**{name: given}) for memory in ("1GB", "30kB"))
    np.testing.assert_allclose(pieces.log_z, whole.log_z)
    for ours, theirs in zip(pieces.gradients[name], whole.gradients[name], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
