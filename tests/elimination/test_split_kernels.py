"""The kernels of elimination: splits entry by entry, plain weights, and steps that threads share."""

import itertools
import math

import numpy as np
import pytest
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising
from scipy.special import logsumexp

import clampz as cz
from clampz.core.answer import Answer
from clampz.core.budget import Budget
from clampz.core.slices import finish
from clampz.elimination.bounded import passes as passes_module
from clampz.elimination.bounded.passes import Passes
from clampz.elimination.bounded.reparametrisation import reparametrised
from clampz.elimination.bounded.scheme import Kind, Scheme
from clampz.elimination.bounded.splits import LOWER, MIDDLE, UPPER
from clampz.elimination.exact.plan import plan_exact
from clampz.elimination.exact.run import eliminate, run_exact
from clampz.elimination.layout import lay_out
from clampz.simplify.reduction import simplify

HARD_KINDS = [Kind.PEEL, Kind.MIXED, Kind.BUCKETS]


def done(work):
    return finish(work, Budget.start())


def dense_model(seed, sizes, scale=1.0, zeros=0.0, density=0.8):
    """Tables on most pairs and on a few triples, simplified."""
    generator, sizes = np.random.default_rng(seed), np.array(sizes)
    scopes = [
        list(pair) for pair in itertools.combinations(range(len(sizes)), 2) if generator.random() < density
    ]
    scopes += [generator.permutation(len(sizes))[:3] for _ in range(3)]
    tables = [generator.normal(0, scale, sizes[scope]) for scope in scopes]
    tables = [np.where(generator.random(table.shape) < zeros, -np.inf, table) for table in tables]
    return simplify(cz.FactorGraph(sizes, list(zip(scopes, tables, strict=True)))).model


def scores_of(tables):
    """Every assignment's log-weight, with an axis for each variable."""
    axes = list(range(len(tables.cardinalities)))
    parts = enumerate(tables.split(tables.values))
    return tables.offset + sum(spread(table, tables.scope(factor), axes) for factor, table in parts)


def spread(table, scope, axes):
    """The table with these axes, which include its own."""
    scope = list(scope)
    table = table.transpose([scope.index(axis) for axis in axes if axis in scope])
    return np.expand_dims(table, [place for place, axis in enumerate(axes) if axis not in scope])


def stored(passes, table, axes):
    program, place = passes.program, passes.memory.places[table]
    scope = program.scopes[program.scope_starts[table] : program.scope_starts[table + 1]]
    entries = passes.memory.values[place : place + int(program.sizes[table])]
    return spread(entries.reshape(program.cardinalities[scope]), scope, axes)


def unguided(tables, kind, order, bits):
    program = done(Scheme(kind, order).plan(tables, bits, 1e9))
    return Passes.unguided(tables, program, lay_out(program, False, 0))


def assert_bounds(passes, log_z):
    lower, upper = (done(passes.forward(side)) for side in (LOWER, UPPER))
    assert_brackets(cz.Result(log_z=upper, lower=lower, upper=upper), log_z)
    return lower, upper


@pytest.mark.parametrize("kind", HARD_KINDS)
@pytest.mark.parametrize("sizes", [[2] * 11, [3] * 7, [2, 5, 3, 2, 4, 2, 7]])
def test_each_split_bounds_its_inputs_at_every_assignment_whatever_the_guide(kind, sizes):
    generator, splits = np.random.default_rng(0), 0
    for seed, (scale, zeros) in enumerate(itertools.product([0.3, 5, 3e4], [0, 0.04, 0.12])):
        tables = dense_model(seed, sizes, scale, zeros).tables
        axes = list(range(len(tables.cardinalities)))
        if not axes:
            continue
        scheme = Scheme(kind, generator.permutation(len(axes)))
        passes = done(scheme.build(tables, generator.uniform(4, 10, len(axes)), 1e9))
        program, guide = passes.program, passes.guide.values
        for side, noise in itertools.product([LOWER, UPPER], [None, 1, 1e25]):
            passes.is_fresh = noise is None
            guide[:] = generator.normal(0, noise or 0, len(guide))
            guide[generator.random(len(guide)) < 0.1] = generator.choice([np.nan, np.inf, -np.inf])
            done(passes.forward(side, generator.choice([0, 0.1])))
            for step in np.flatnonzero(program.shifts >= 0):
                inputs = program.inputs[program.input_starts[step] : program.input_starts[step + 1]]
                whole = sum(stored(passes, table, axes) for table in inputs)
                pieces = stored(passes, program.shifts[step], axes) + stored(
                    passes, program.outputs[step], axes
                )
                assert (side * pieces >= side * whole - 1e-9).all()
                assert (pieces < np.inf).all()
                splits += 1
    assert splits > 50


@pytest.mark.parametrize("kind", HARD_KINDS)
@pytest.mark.parametrize("make", [random_ising, random_factor_graph])
def test_unguided_passes_bound_awkward_models_before_and_after_moving_pulls(kind, make):
    generator = np.random.default_rng(0)
    for seed in range(60):
        model = simplify(make(seed)).model
        if count := len(model.cardinalities):
            tables = done(reparametrised(model.tables)) if seed % 2 else model.tables
            np.testing.assert_allclose(scores_of(tables), scores_of(model.tables), atol=1e-9)
            passes = unguided(tables, kind, generator.permutation(count), int(generator.integers(1, 7)))
            assert_bounds(passes, enumerate_model(model).log_z)


@pytest.mark.parametrize("sizes", [[2] * 12, [3] * 7, [2, 5, 3, 2, 4, 2, 7]])
def test_plain_weights_do_as_well_as_logs(sizes):
    tables, order = dense_model(0, sizes, 0.5).tables, np.arange(len(sizes))
    log_z, plain = logsumexp(scores_of(tables)), unguided(tables, Kind.PEEL, order, 8)
    logs = Passes.within(tables, plain.program, False, 1e9, True)
    assert plain.cost.entries < logs.cost.entries
    for found, expected in zip(assert_bounds(plain, log_z), assert_bounds(logs, log_z), strict=True):
        assert found - log_z == pytest.approx(expected - log_z, rel=0.05)
    np.testing.assert_allclose(plain.slack_by_variable().sum(), logs.slack_by_variable().sum(), rtol=0.05)
    assert done(plain.forward(MIDDLE)) == pytest.approx(done(logs.forward(MIDDLE)), abs=1e-6)
    assert done(unguided(tables, Kind.PEEL, order, 14).forward(LOWER)) == pytest.approx(log_z, abs=1e-12)


def test_plain_weights_lose_no_digits_along_a_markov_chain():
    count, table = 20_000, np.log(np.random.default_rng(0).dirichlet([9] * 5, 5))
    unaries = np.zeros((count, 5))
    unaries[0] = -math.log(5)
    tables = simplify(cz.PairwiseModel(unaries, cz.lattice((count,)), table)).model.tables
    passes = unguided(tables, Kind.PEEL, np.arange(count)[::-1].copy(), 8.0)
    assert abs(done(passes.forward(UPPER))) < 1e-10


def test_a_pass_goes_on_in_logs_once_plain_weights_would_underflow(monkeypatch):
    """Half of the leaves put one state of the hub 1,200 nats behind, and the other half bring it back."""
    switches, make_logs = [], passes_module.make_logs
    monkeypatch.setattr(passes_module, "make_logs", lambda values: (switches.append(1), make_logs(values))[1])
    fields, edges = np.array([30.0] * 20 + [-30.0] * 20 + [0.2]), [(leaf, 40) for leaf in range(40)]
    tables = cz.IsingModel(fields, edges, [30.0] * 40).tables
    log_z = np.logaddexp(
        *(0.2 * hub + np.logaddexp(x := fields[:40] + 30 * hub, -x).sum() for hub in (-1, 1))
    )
    passes = unguided(tables, Kind.PEEL, np.arange(41), 4)
    assert assert_bounds(passes, log_z) == pytest.approx((log_z, log_z), abs=1e-9)
    assert len(switches) == 2
    monkeypatch.setattr("clampz.elimination.bounded.plain._WIDEST", 690)
    for seed in range(30):
        tables = simplify(random_ising(seed, count=12, scale=80)).model.tables
        passes = unguided(tables, HARD_KINDS[seed % 3], np.arange(len(tables.cardinalities)), 3 + seed % 9)
        assert np.isfinite(assert_bounds(passes, logsumexp(scores_of(tables)))).all()
    assert len(switches) > 10


@pytest.mark.parametrize("change", [1.5, -5000.0, -np.inf])
def test_unguided_passes_read_unary_tables_that_were_changed(change):
    tables = dense_model(1, [2] * 6).tables
    passes, scores = unguided(tables, Kind.PEEL, np.arange(6), 6), scores_of(tables)
    before = done(passes.forward(UPPER))
    passes.unary[1] += change
    assert done(passes.forward(UPPER)) == pytest.approx(
        np.logaddexp(logsumexp(scores[0]), logsumexp(scores[1]) + change)
    )
    passes.unary[:] = tables.values[:12]
    assert done(passes.forward(UPPER)) == before


@pytest.fixture(params=[False, True], ids=["whole", "in rounds"])
def rounds(request, monkeypatch):
    monkeypatch.setattr("clampz.elimination.running._WORTH_SHARING", 0)
    if request.param:
        monkeypatch.setattr("clampz.elimination.running._ROUND", 50_000)


@pytest.mark.usefixtures("rounds")
@pytest.mark.parametrize("sizes", [[2] * 18, [3] * 11, [7, 2, 5, 3, 2, 4, 2, 7, 3, 2, 3]])
def test_exact_elimination_of_wide_steps_is_right_and_the_same_on_any_number_of_threads(sizes):
    tables = dense_model(2, sizes, zeros=0.003, density=0.95).tables
    scores, plan = scores_of(tables), plan_exact(tables, np.arange(len(sizes)))
    answer, *others = (run_exact(plan, Budget.start(threads=threads), True) for threads in (1, 2, 5))
    assert answer.log_z == pytest.approx(logsumexp(scores), abs=1e-10)
    joint, axes = np.exp(scores - answer.log_z), list(range(len(sizes)))
    for factor, table in list(enumerate(tables.split(answer.factor_marginals)))[::5]:
        np.testing.assert_allclose(table, np.einsum(joint, axes, tables.scope(factor).tolist()), atol=1e-12)
    for other in others:
        assert other.log_z == answer.log_z
        np.testing.assert_array_equal(other.factor_marginals, answer.factor_marginals)


@pytest.mark.usefixtures("rounds")
@pytest.mark.parametrize(("kind", "sizes"), [(Kind.PEEL, [2] * 20), (Kind.MIXED, [3] * 13)])
def test_wide_passes_give_the_same_bounds_guides_and_seconds_on_any_number_of_threads(kind, sizes):
    tables, order, outcomes = dense_model(3, sizes, 0.4, density=0.9).tables, np.arange(len(sizes)), []
    log_z = run_exact(plan_exact(tables, order), Budget.start(), False).log_z
    for threads in (1, 3):
        plain = unguided(tables, kind, order, 17.5)
        passes = Passes.within(tables, plain.program, False, 1e9, True)
        plain.budget = passes.budget = Budget.start(threads=threads)
        values = [*assert_bounds(plain, log_z), *assert_bounds(passes, log_z)]
        done(passes.backward(1.0))
        values.append(done(passes.forward(UPPER, 0.1)))
        assert log_z < values[-1] < values[-2]
        arrays = values, passes.guide.values, passes.beliefs()[1], plain.slack_by_variable()
        outcomes.append((np.concatenate(arrays), passes.spent))
    np.testing.assert_array_equal(outcomes[0][0], outcomes[1][0])
    assert outcomes[0][1] == pytest.approx(outcomes[1][1])


def test_elimination_yields_seconds_then_log_z_and_then_the_marginals():
    model = dense_model(4, [2, 3, 2, 4, 3])
    plan, truth = plan_exact(model.tables, np.arange(5)), enumerate_model(model)
    outcomes = list(eliminate(plan, Budget.start(time_limit=0), True))
    assert [type(outcome) for outcome in outcomes] == [float, Answer, float, Answer]
    assert all(0 < seconds < math.inf for seconds in outcomes[::2])
    assert (outcomes[1].exact, outcomes[1].marginals, outcomes[3].exact) == (True, None, True)
    assert outcomes[1].log_z == outcomes[3].log_z == pytest.approx(truth.log_z)
    np.testing.assert_allclose(outcomes[3].marginals[:2], truth.marginals[0, :2])
