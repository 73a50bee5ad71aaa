"""Population annealing and simulated annealing, against closed forms and enumeration."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracles import enumerate_model, random_factor_graph, random_ising
from scipy.special import gammaln, logsumexp, softmax

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.confidence import unbiased_lower
from clampz.core.engine import Portfolio, Query
from clampz.planning.simulation import simulated
from clampz.planning.solver import infer
from clampz.sampling import engines
from clampz.sampling.bipartite_chains import BipartiteChains
from clampz.sampling.estimation import AnnealingJob, annealed_run, pooled
from clampz.sampling.ferromagnet_chains import FerromagnetChains
from clampz.sampling.kinds import chains_for
from clampz.sampling.populations import Plan
from clampz.sampling.schedules import pilot
from clampz.sampling.spin_chains import SpinChains
from clampz.signed.search import find_modes
from clampz.simplify.reduction import simplify

FOREVER = Budget.start()


@pytest.fixture(autouse=True)
def _small_thresholds(monkeypatch):
    monkeypatch.setattr("clampz.sampling.populations._MOST_REPLICAS", 512)
    monkeypatch.setattr("clampz.sampling.bipartite_chains._FEWEST_EDGES", 0)


def job_for(model, sweeps, populations=8, blocks=2, entries=0, is_based=False):
    """Runs of a fixed size, so that the clock plays no part."""
    chains, generator = chains_for(model), np.random.default_rng(0)
    if is_based:
        chains = chains.based_on(generator.normal(0, 0.5, model.cardinalities.sum()))
    path = pilot(chains, np.array([[0, 0], [1, chains.penalty]], float), generator, FOREVER, 32).path
    return AnnealingJob(Plan(chains, path, 1e-3, 2, blocks, populations, sweeps, 1), entries, 0)


def estimate_of(model, job):
    return pooled([annealed_run(job, seed, FOREVER) for seed in range(2)], job, model.offset)


def rbm(seed=0, scale=1):
    generator, edges = np.random.default_rng(seed), list(itertools.product(range(0, 12, 2), range(1, 11, 2)))
    return cz.IsingModel(generator.normal(size=11), edges, generator.normal(0, scale, 30), offset=2)


KINDS = {
    "weak spins": lambda: random_ising(7, 9, 1e-9),
    "spins": lambda: random_ising(7, 9, 1),
    "cold spins": lambda: random_ising(7, 9, 30),
    "bipartite": rbm,
    "tables": lambda: random_factor_graph(1, 7, zeros=0).scaled(0.003),
    "zeros": lambda: random_factor_graph(11, 7, zeros=0.3),
}


@pytest.mark.parametrize("is_based", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_small_models_agree_with_enumeration(kind, is_based):
    model = simplify(KINDS[kind](), track_factors=True).model
    truth, states = enumerate_model(model), model.cardinalities.sum()
    job = job_for(model, 200, blocks=16, entries=len(model.tables.values) - states, is_based=is_based)
    assert isinstance(job.plan.chains, BipartiteChains) == (kind == "bipartite")
    assert (job.plan.chains.penalty > 0) == (kind == "zeros")
    estimate = estimate_of(model, job)
    assert abs(estimate.log_z - truth.log_z) < 4 * estimate.standard_error + 1e-9 < 0.4
    marginals = np.concatenate(
        [row[:size] for row, size in zip(truth.marginals, model.cardinalities, strict=True)]
    )
    np.testing.assert_allclose(estimate.marginals, marginals, atol=0.05)
    tables = np.concatenate([table.ravel() for table in truth.factor_marginals if table.ndim > 1])
    np.testing.assert_allclose(estimate.factor_marginals[states:], tables, atol=0.05)


@pytest.mark.parametrize("kind", ["spins", "bipartite", "zeros"])
def test_even_hasty_runs_are_unbiased(kind):
    model = simplify(KINDS[kind]()).model
    job = job_for(model, 13, populations=16, blocks=4)
    logs = np.concatenate([annealed_run(job, seed, FOREVER).log_estimates for seed in range(40)])
    ratios = np.exp(model.offset + logs - enumerate_model(model).log_z)
    assert abs(ratios.mean() - 1) < 3 * ratios.std() / len(ratios) ** 0.5 < 0.25


@pytest.mark.parametrize("passes", ["all", "too few"])
def test_cluster_flips_alone_keep_the_distribution_and_the_scores(passes, monkeypatch):
    """A ring in shuffled order needs many passes, so some of its clusters are still growing at the last."""
    generator, count = np.random.default_rng(5), 6 if passes == "all" else 400
    ring = generator.permutation(count)
    couplings = generator.choice([-1, 1], count) * generator.uniform(0.5, 1, count) * (1 if count == 6 else 3)
    fields = generator.normal(0, 0.3, count) * (count == 6)
    model = simplify(cz.IsingModel(fields, np.c_[ring, np.roll(ring, 1)], couplings)).model
    chains = FerromagnetChains(model).based_on(generator.normal(0, 0.3, 2 * count) * (count == 6))
    replicas, truth = chains.start(40 if count == 6 else 4, generator), cz.exact(model, factor_marginals=True)
    blocks = [replicas.block(index) for index in range(len(replicas.scores))]
    for block in blocks:
        SpinChains.sweep(chains, block, np.outer(np.linspace(0, 1, 300), [1, 0]))
    monkeypatch.setattr(SpinChains, "sweep", lambda *_: None)
    monkeypatch.setattr("clampz.sampling.ferromagnet_chains._NEAR_TRANSITION", (0, np.inf))
    first = np.concatenate([chains.rows(block.states) for block in blocks])
    for block in blocks:
        chains.sweep(block, np.tile([1.0, 0.0], (100, 1)))
    rows = np.concatenate([chains.rows(block.states) for block in blocks])
    assert (rows != first).mean() > 0.1
    agree = (rows[:, model.edges[:, 0]] == rows[:, model.edges[:, 1]]).mean(axis=0)
    np.testing.assert_allclose(agree, np.trace(truth.factor_marginals, axis1=1, axis2=2), atol=0.06)
    np.testing.assert_allclose(rows.mean(axis=0), truth.marginals[:, 1], atol=4.5 * 0.5 / len(rows) ** 0.5)
    monkeypatch.undo()
    monkeypatch.setattr("clampz.sampling.ferromagnet_chains._NEAR_TRANSITION", (0, np.inf))
    chains.sweep(blocks[0], np.tile([1.0, 0.0], (4, 1)))
    rows = chains.rows(blocks[0].states)
    scores = model.log_weight(rows) - model.offset - (2 * rows - 1) @ chains._base
    np.testing.assert_allclose(blocks[0].scores, scores, atol=2 * chains.slack)


def test_shared_tables_are_not_expanded():
    generator, edges = np.random.default_rng(1), cz.lattice((2, 3))
    unaries, table, weights = (
        generator.normal(size=(6, 3)),
        generator.normal(size=(3, 3)),
        generator.normal(size=7),
    )
    unaries[2, 0] = table[0, 1] = -np.inf
    model = cz.PairwiseModel(unaries, edges, table, weights)
    estimate = estimate_of(model, job_for(model, 200, blocks=16))
    assert "tables" not in vars(model)
    truth = enumerate_model(model)
    assert abs(estimate.log_z - truth.log_z) < 4 * estimate.standard_error < 0.2
    np.testing.assert_allclose(estimate.marginals, truth.marginals.ravel(), atol=0.03)


def test_both_modes_of_curie_weiss_get_their_weight():
    count, ups = 100, np.arange(101)
    edges, total = list(itertools.combinations(range(count), 2)), 2 * ups - count
    model = cz.IsingModel(np.full(count, 0.004), edges, np.full(len(edges), 1.5 / count))
    ways = gammaln(count + 1) - gammaln(ups + 1) - gammaln(count - ups + 1)
    logs = ways + 0.004 * total + 0.75 * (total**2 - count) / count
    estimate = estimate_of(model, job_for(model, 400))
    assert estimate.is_steady
    assert abs(estimate.log_z - logsumexp(logs)) < 4 * estimate.standard_error < 0.25
    np.testing.assert_allclose(estimate.marginals[1::2], softmax(logs) @ ups / count, atol=0.02)


def hidden_mode():
    """Four fifths of the mass is on one assignment of 4,096, to which nothing leads."""
    table = np.zeros(2**12)
    table[1234] = np.log(4 * 2**12)
    return cz.FactorGraph([2] * 12, [(range(12), table)])


@pytest.mark.parametrize("build", [hidden_mode, KINDS["spins"], KINDS["zeros"], rbm])
def test_the_likely_lower_bound_covers_wherever_runs_are_stopped(build):
    """The bound is read after every run, which is harsher than at any one time."""
    model = simplify(build()).model
    job, log_z = job_for(model, 9, populations=4, blocks=1), enumerate_model(model).log_z
    logs = np.array([annealed_run(job, seed, FOREVER).log_estimates for seed in range(150)]).reshape(50, -1)
    bounds = np.array([[unbiased_lower(row[:count], 0.1) for count in (4, 8, 12)] for row in logs])
    assert (model.offset + bounds.max(axis=1) > log_z).mean() <= 0.1
    assert np.median(model.offset + bounds[:, -1]) > log_z - 3


def annealed(model, seconds=0.5, memory="2GB", **asked):
    with simulated():
        budget = Budget.start(time_limit=seconds, memory=memory, threads=2)
        return infer(model, Query(portfolio=Portfolio((), engines=(engines.Annealing,)), **asked), budget)


@pytest.mark.parametrize("workers", [0, 3])
def test_the_engine_gives_an_estimate_and_a_likely_bound(workers):
    model, log_z = rbm(scale=0.3), enumerate_model(rbm(scale=0.3)).log_z
    with ThreadPoolExecutor(workers or 1) as pool:
        answer = annealed(model, risk=1e-6, executor=pool if workers else None)
    assert (answer.lower, answer.estimated_by) == (-np.inf, "sampling")
    assert answer.log_z == pytest.approx(log_z, abs=0.05)
    assert log_z - 1.5 < answer.likely_lower < log_z


def test_runs_after_a_lost_or_hurried_one_do_not_count_for_the_bound(monkeypatch):
    model, real = random_ising(7, 4, 0.3), engines.outcomes_of
    for spoil in (lambda _: None, lambda outcome: outcome._replace(is_hurried=True)):

        def spoilt(*arguments, spoil=spoil):
            first, *rest = real(*arguments)
            return [spoil(first), *rest]

        monkeypatch.setattr(engines, "outcomes_of", spoilt)
        answer = annealed(model, risk=0.1)
        assert (answer.likely_lower, answer.estimated_by) == (-np.inf, "sampling")


def test_draws_keep_to_the_zeros():
    model = KINDS["zeros"]()
    draws = annealed(model, task="draw", count=500).draws
    assert draws.rows.shape == (500, 7)
    assert np.isfinite(model.log_weight(draws.rows)).all()


def test_extreme_weights_give_numbers_and_no_room_gives_no_estimate():
    for model in (random_ising(7, 9, 1), KINDS["zeros"](), rbm()):
        simple = simplify(model.scaled(1e90), keep_scores=True).model
        estimate = estimate_of(simple, job_for(simple, 40))
        assert np.isfinite([estimate.log_z, estimate.standard_error, *estimate.marginals]).all()
        assert not estimate.is_steady
    assert annealed(rbm(), 0).turns == annealed(rbm(), memory=1000).turns == ()


@pytest.mark.parametrize("scale", [1e-9, 1, 30])
def test_cooling_finds_the_best_assignment(scale):
    model = simplify(random_ising(7, 9, scale)).model
    modes = find_modes(model, 0.05, Budget.start(), 3)
    assert len(np.unique(modes, axis=0)) == len(modes)
    assert model.log_weight(modes[0]) == pytest.approx(enumerate_model(model).scores.max(), abs=1e-3 * scale)
    assert find_modes(model, 0.0, Budget.start(), 3).shape == (1, len(model.fields))
