"""Coupling from the past and reverse annealing, against enumeration and closed forms."""

import itertools

import numpy as np
import pytest
from oracles import enumerate_model
from scipy.special import gammaln, logsumexp, softmax
from scipy.stats import chi2

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Portfolio, Query
from clampz.core.slices import finish
from clampz.planning.simulation import simulated
from clampz.planning.solver import infer
from clampz.sampling.kinds import chains_for
from clampz.sampling.perfect.clusters import ClusterCoupling
from clampz.sampling.perfect.coupling import Sampler
from clampz.sampling.perfect.engines import CoupledDraws, ReverseAnnealing
from clampz.sampling.perfect.reversal import reversed_runs
from clampz.sampling.perfect.source import couplings_of
from clampz.sampling.schedules import pilot
from clampz.simplify.reduction import simplify
from clampz.simplify.trivial_bounds import TrivialBounds

FOREVER = Budget.start(threads=1)
LADDER, KITE = cz.lattice((2, 3)), np.array([(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)])
SIGNS = np.array([1, -1, -1, 1, -1, 1])


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def uneven_tables():
    sizes = [2, 3, 4, 2]
    factors = [((i, j), 0.6 * normal(sizes[i], sizes[j]) + i) for i, j in KITE.tolist()]
    return cz.FactorGraph(sizes, factors + [((i,), normal(size)) for i, size in enumerate(sizes)])


def shared_tables():
    unaries = normal(4, 3)
    unaries[1, 2] = unaries[2, 0] = -np.inf
    return cz.PairwiseModel(unaries, KITE, 0.7 * normal(3, 3), normal(5))


#: For each model, how many couplings it has. The second is on random clusters.
MODELS = {
    "glass": (cz.IsingModel(0.4 * normal(6), LADDER, [0.5, -0.6, 0.4, 0.7, 0.3, 0.5, 0.6]), 1),
    "random fields": (cz.IsingModel(0.4 * SIGNS, LADDER, np.full(7, 0.5)), 1),
    "pinned": (cz.IsingModel([900, -900, 0, 0.2, 0, 0], LADDER, np.full(7, 0.5)), 1),
    "ferromagnet": (cz.IsingModel(np.zeros(6), LADDER, np.linspace(0.3, 0.7, 7)), 2),
    "renamed": (cz.IsingModel(SIGNS * [0, 0.3, 0, 0.1, 0.2, 0], LADDER, 0.5 * SIGNS[LADDER].prod(axis=1)), 2),
    "potts": (cz.PairwiseModel.potts(np.zeros((4, 3)), KITE, 0.9), 2),
    "potts in a field": (cz.PairwiseModel.potts(np.outer([1, 0, 0.5, 0], [0, 1, 0]), KITE, 0.8), 2),
    "signed potts": (cz.PairwiseModel(normal(4, 3), KITE, np.eye(3), normal(5)), 1),
    "uneven tables": (uneven_tables(), 1),
    "shared tables": (shared_tables(), 1),
}


def p_value(model, rows):
    """Of the chi-squared test, with the rare assignments in one cell."""
    states = np.array(list(itertools.product(*map(range, model.cardinalities))))
    expected = len(rows) * softmax(model.log_weight(states))
    counts = np.bincount(np.ravel_multi_index(rows.T, model.cardinalities), minlength=len(states))
    assert not counts[expected == 0].any()
    cells = np.where(expected < 5, expected.argmax(), np.arange(len(states)))
    expected, counts = (np.bincount(cells, each)[np.unique(cells)] for each in (expected, counts))
    return chi2.sf(((counts - expected) ** 2 / expected).sum(), len(counts) - 1)


@pytest.mark.parametrize("name", MODELS)
def test_accepted_attempts_are_exact_even_where_most_fail(name):
    """At a depth of two the chains are far from mixed, so only the rule of acceptance makes them exact."""
    model, generator = MODELS[name][0], np.random.default_rng(0)
    model = model if model._pairs is not None or isinstance(model, cz.IsingModel) else simplify(model).model
    couplings = couplings_of(model)
    assert len(couplings) == MODELS[name][1]
    for coupling in couplings:
        coupling.lanes = 1 << 16
        sampler = Sampler(coupling)
        sampler.depth = 1 if isinstance(coupling, ClusterCoupling) else 2
        rows = finish(sampler.draw(generator, 1, FOREVER), FOREVER)
        assert 1000 < len(rows) < coupling.lanes
        assert p_value(model, rows) > 1e-3


def run(model, engine, seconds, seed=0, memory="2GB", threads=2, **asked):
    with simulated():
        query = Query(portfolio=Portfolio((TrivialBounds,), engines=(engine,)), **asked)
        return infer(
            model, query, Budget.start(time_limit=seconds, seed=seed, threads=threads, memory=memory)
        )


@pytest.mark.parametrize("name", ["glass", "renamed", "shared tables"])
def test_the_engine_gives_exact_samples_and_a_few_are_not_called_so(name):
    model = MODELS[name][0]
    draws = run(model, CoupledDraws, 5, task="draw", count=4000).draws
    assert draws.exact
    assert p_value(model, draws.rows) > 1e-3
    few = run(model, CoupledDraws, 0.02, task="draw", count=100_000).draws
    assert (few.exact, len(few.rows)) == (False, 100_000)


def test_sample_is_exact_on_a_cold_cube_and_finds_both_modes(machine):
    edges = cz.lattice((7, 7, 7), periodic=True)
    drawn = cz.sample(cz.IsingModel(np.zeros(343), edges, np.full(len(edges), 0.35)), 100, max_width=8)
    assert (drawn.exact, drawn.method) == (True, "coupling")
    assert 30 < (drawn.states.mean(axis=1) > 0.8).sum() < 70


def test_chains_that_cannot_meet_cost_little_and_zeros_or_huge_weights_nothing():
    edges = cz.lattice((6, 6, 6), periodic=True)
    answer = run(cz.IsingModel(np.zeros(216), edges, normal(len(edges))), ReverseAnnealing, 10, risk=0.1)
    assert answer.likely_upper == answer.upper
    assert answer.turns[-1].seconds < 0.02
    assert not couplings_of(MODELS["glass"][0].scaled(1e9))
    assert not couplings_of(cz.PairwiseModel(np.zeros((4, 3)), KITE, np.where(np.eye(3), -np.inf, 0)))
    assert run(MODELS["glass"][0], CoupledDraws, 1, memory=1000, task="draw", count=1).draws is None


@pytest.mark.parametrize("is_based", [False, True])
@pytest.mark.parametrize("name", ["glass", "potts", "signed potts", "uneven tables"])
def test_even_hasty_reverse_runs_estimate_one_over_z(name, is_based):
    model, generator = simplify(MODELS[name][0].scaled(0.7)).model, np.random.default_rng(0)
    truth, chains = enumerate_model(model), chains_for(model)
    chains = chains.based_on(0.3 * normal(model.cardinalities.sum())) if is_based else chains
    survey = pilot(chains, np.array([[0.0, 0], [1, 0]]), generator, FOREVER, 0)
    states = np.array(list(itertools.product(*map(range, model.cardinalities))))
    rows = generator.choice(
        states, (3200 // chains.lanes, chains.lanes // 2), p=softmax(model.log_weight(states))
    )
    logs = [finish(reversed_runs(model, survey, some, 9, generator), FOREVER) for some in rows]
    ratios = np.exp(np.ravel(logs) + truth.log_z)
    assert abs(ratios.mean() - 1) < 3.5 * ratios.std() / ratios.size**0.5 < 0.08


def curie_weiss(count, field):
    """Two modes, of which the field makes one rare; with log Z and the probability that a spin is up."""
    edges, ups = list(itertools.combinations(range(count), 2)), np.arange(count + 1)
    model = cz.IsingModel(np.full(count, field), edges, np.full(len(edges), 2 / count))
    logs = gammaln(count + 1) - gammaln(ups + 1) - gammaln(count - ups + 1)
    logs += field * (2 * ups - count) + ((2 * ups - count) ** 2 - count) / count
    return model, logsumexp(logs), softmax(logs) @ ups / count


def test_the_likely_bounds_cover_wherever_they_are_stopped():
    (model, log_z, up), misses, distances = curie_weiss(12, 0.15), 0, []
    for seed, seconds in enumerate(np.random.default_rng(0).uniform(0.03, 0.06, 12)):
        answer = run(model, ReverseAnnealing, seconds, seed, threads=1, risk=0.1, marginal_bounds=True)
        low, high = answer.likely_marginal_bounds[1::2].T
        misses += answer.likely_upper < log_z or not low.max() <= up <= high.min()
        distances.append((answer.likely_upper - log_z, (high - low).mean()))
    assert misses <= 1
    assert (np.median(distances, axis=0) < [0.4, 0.4]).all()


def test_blocks_on_several_threads_bound_log_z():
    model, log_z, _ = curie_weiss(12, 0.15)
    assert log_z < run(model, ReverseAnnealing, 0.15, threads=4, risk=1e-6).likely_upper < log_z + 0.5


def test_a_sweep_gains_the_likely_upper_bound(machine, monkeypatch):
    portfolio = Portfolio((TrivialBounds,), engines=(ReverseAnnealing,))
    monkeypatch.setattr("clampz.queries.sweep_bounds._PORTFOLIO", portfolio)
    monkeypatch.setattr("clampz.queries.sweep_moments.sampled_moments", lambda *_: {})
    model, betas = curie_weiss(10, 0.15)[0], [0.5, 1.0]
    curve = cz.sweep(model, betas, risk=1e-3, time_limit=0.3, threads=1)
    distances = curve.likely_upper - [enumerate_model(model.scaled(beta)).log_z for beta in betas]
    assert ((distances > 0) & (distances < 0.5)).all()
