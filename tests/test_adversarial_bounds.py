"""Models on which an argument for a guarantee is easily misapplied."""

import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracles import enumerate_model
from portfolios import only

import clampz as cz
from clampz.core.answer import Answer, add_branches
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.core.slices import finish
from clampz.elimination.bounded.scheme import Kind, Scheme
from clampz.elimination.bounded.splits import LOWER, UPPER
from clampz.elimination.exact.engines import Elimination, ExactDraws, exact_finding
from clampz.peeling.engines import MixedAbove
from clampz.peeling.envelope import Envelope
from clampz.peeling.envelope_engines import PerfectDraws
from clampz.peeling.estimates import WeightedDraws
from clampz.peeling.weights import Weighing
from clampz.planning.components import Components
from clampz.planning.solver import infer
from clampz.queries.solve import as_requested
from clampz.sampling.chains import uniform
from clampz.sampling.cluster_chains import ClusterChains
from clampz.sampling.kinds import chains_for
from clampz.simplify.reduction import simplify
from clampz.simplify.summing import Conditional


@pytest.mark.parametrize("engines", [(ExactDraws,), (MixedAbove, WeightedDraws, PerfectDraws)])
def test_disconnected_parts_are_sampled_independently(engines, machine):
    size, count = 10, 1000
    ring = np.array([(spin, (spin + 1) % size) for spin in range(size)])
    twins = cz.IsingModel(np.zeros(2 * size), np.vstack([ring, ring + size]), np.full(2 * size, 0.2))
    query = Query(portfolio=only(Components, *engines), task="draw", count=count)
    draws = infer(twins, query, Budget.start(time_limit=60, threads=1)).draws
    spins = 2 * draws.rows - 1
    assert draws.exact
    assert np.abs(spins[:, :size].T @ spins[:, size:]).max() < 4.5 * count**0.5


@pytest.mark.parametrize("beta", [-2.0, 1.0])
def test_cluster_moves_keep_the_distribution_at_either_sign_of_beta(beta):
    model = cz.FactorGraph([3] * 4, [(pair, np.eye(3)) for pair in itertools.combinations(range(4), 2)])
    chains, truth = chains_for(simplify(model).model), enumerate_model(model.scaled(beta))
    replicas = chains.start(40, np.random.default_rng(0))
    for index in range(40):
        chains.sweep(replicas.block(index), np.tile([beta, 0.0], (21, 1)))
    scores = model.log_weight(np.concatenate([chains.rows(block) for block in replicas.states]))
    assert isinstance(chains, ClusterChains)
    assert scores.mean() == pytest.approx(np.exp(truth.scores - truth.log_z) @ truth.scores / beta, abs=0.25)


def test_likely_marginal_bounds_allow_for_the_rounding_of_a_large_log_z():
    size, generator = 5000, np.random.default_rng(0)
    ring, fields = np.c_[np.arange(size), np.roll(np.arange(size), 1)], generator.normal(0, 0.005, size)
    couplings = generator.uniform(5e3, 9e3, 2 * size)  # so each ring acts as one spin
    twins = cz.IsingModel(np.tile(fields, 2), np.vstack([ring, ring + size]), couplings)
    query = Query(portfolio=only(Components, Elimination), marginal_bounds=True, risk=1e-6)
    answer = as_requested(infer(twins, query, Budget.start(threads=1)), query, twins)
    low, high = answer.at_risk().marginal_bounds[1::2].T
    assert low.max() - 1e-9 <= 1 / (1 + np.exp(-2 * fields.sum())) <= high.min() + 1e-9


def test_drawing_a_summed_out_variable_takes_memory_for_the_rows_alone():
    shares = np.random.default_rng(0).dirichlet(np.ones(3000), size=2)
    rows = np.zeros((20_000, 2), np.int64)
    rows[15_000:, 0] = 1
    tracemalloc.start()
    mean = Conditional(1, (0,), shares).draw(rows, np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    np.testing.assert_allclose(mean, [0.75, 0.25] @ shares)
    assert rows[15_000:, 1].mean() == pytest.approx(shares[1] @ np.arange(3000), abs=50)


def test_a_branch_that_was_not_reached_keeps_a_sum_from_being_exact_however_low_its_estimate():
    total = add_branches([Answer.exactly(0.0), Answer(log_z=-5000, lower=-9000, upper=2000)])
    finding = exact_finding(total, with_bounds=False)
    assert (total.exact, total.estimated_by, finding.lower, finding.upper) == (False, "bounds", 0, 2000)


def split_passes(kind):
    edges, generator = cz.lattice((4, 4)), np.random.default_rng(0)
    model = cz.IsingModel(generator.normal(size=16), edges, generator.normal(size=len(edges)))
    work = Scheme(kind, np.arange(16)).build(simplify(model).model.tables, 2, 1e8)
    return finish(work, Budget.start()), enumerate_model(model).log_z


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_peeling_gives_bounds_whatever_its_guide_holds(poison):
    passes, log_z = split_passes(Kind.PEEL)
    for seed in range(20):
        is_spoilt = np.random.default_rng(seed).random(len(passes.guide.values)) < 0.3
        passes.guide.values[:], passes.is_fresh = np.where(is_spoilt, poison, 0), False
        lower, upper = (finish(passes.forward(side), Budget.start()) for side in (LOWER, UPPER))
        assert -np.inf < lower < log_z < upper < np.inf


def test_draws_that_an_executor_loses_are_made_again_and_not_replaced_by_others():
    class Losing(ThreadPoolExecutor):
        def submit(self, *_):
            raise RuntimeError("the pool is gone")

    passes, _ = split_passes(Kind.PEEL)
    weighing = Weighing(Envelope.of(passes, finish(passes.forward(UPPER), Budget.start())), -3.0, 5)
    tallies = []
    for kind in (ThreadPoolExecutor, Losing):
        with kind(1) as executor:
            tallies.append(next(weighing.on_executor(executor, 1, 500, Budget.start(threads=2)))[0])
    assert tallies[0].draws == tallies[1].draws
    np.testing.assert_array_equal(tallies[0].sums, tallies[1].sums)


def test_the_chains_draw_numbers_far_finer_than_the_least_risk():
    streams = np.array([1], np.uint64)  # whose next value is about 2^30
    drawn = uniform(streams, 0)
    assert drawn == pytest.approx(int(streams[0]) / 2**64, abs=2.0**-53)
