"""What an upper pass gives beyond its bound: perfect samples, and likely bounds from bounded weights."""

import itertools
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest
from builders import normal_spins, weighted_colouring
from oracles import assert_brackets, enumerate_model
from portfolios import only
from scipy.special import softmax
from scipy.stats import chisquare

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.core.slices import finish
from clampz.elimination.bounded.scheme import Kind, Scheme
from clampz.elimination.bounded.splits import UPPER
from clampz.peeling.engines import MixedAbove, MixedBelow
from clampz.peeling.envelope import Envelope, EnvelopeSampler
from clampz.peeling.envelope_engines import EnvelopeWeights
from clampz.peeling.estimates import JoinGraph
from clampz.peeling.weights import Tally, Weighing
from clampz.planning.portfolios import SAMPLE
from clampz.planning.solver import infer
from clampz.simplify.reduction import simplify


def needle():
    """Nearly all the weight is on all spins up, while each field points down."""
    edges = list(itertools.combinations(range(10), 2))
    factors = [((i,), [0.0, -1.0]) for i in range(10)] + [(edge, [[0, 0], [0, 0.35]]) for edge in edges]
    return cz.FactorGraph([2] * 10, factors)


def untuned_envelope(model, bits, kind=Kind.PEEL):
    tables, budget = simplify(model).model.tables, Budget.start()
    passes = finish(Scheme(kind, np.arange(len(model.cardinalities))).build(tables, bits, 1e8), budget)
    return Envelope.of(passes, finish(passes.forward(UPPER), budget))


def flat_marginals(model, truth):
    return truth.marginals[np.arange(truth.marginals.shape[1]) < model.cardinalities[:, None]]


def assert_follows(model, states):
    truth = enumerate_model(model)
    counts = np.bincount(np.ravel_multi_index(states.T, model.cardinalities), minlength=len(truth.scores))
    expected = len(states) * softmax(truth.scores)
    assert not counts[expected == 0].any()
    cells = np.where(expected >= 5, np.arange(len(expected)), expected.argmax())
    used = np.unique(cells)
    assert chisquare(np.bincount(cells, counts)[used], np.bincount(cells, expected)[used]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("model", "width"),
    [
        (normal_spins(cz.lattice((3, 4), True), 0.7), 2),
        (normal_spins(cz.lattice((3, 4), True), 3).clamp({5: 1}), 2),
        (weighted_colouring(3), 3),
        (needle(), 3),
    ],
)
def test_perfect_samples_pass_a_chi_squared_test(monkeypatch, model, width):
    monkeypatch.setattr(
        "clampz.queries.sampling.SAMPLE",
        SAMPLE.without("quick exact", "exact", "counting", "backbone", "summing out", "coupling"),
    )  # zeros have other routes too
    samples = cz.sample(model, 30_000, max_width=width, time_limit=60)
    assert (samples.exact, samples.method, samples.effective_size) == (True, "rejection", 30_000)
    assert_follows(model, samples.states)


@pytest.mark.parametrize("kind", [Kind.PEEL, Kind.BUCKETS])
def test_a_loose_envelope_is_exact_too_and_accepts_at_its_rate(kind):
    model, budget = normal_spins(cz.lattice((3, 4), True), 0.6), Budget.start(threads=2)
    envelope = untuned_envelope(model, 2, kind)
    rate = np.exp(enumerate_model(model).log_z - envelope.upper)
    batches = EnvelopeSampler.of(envelope, budget, True).draw(
        [[seed] for seed in range(40)], 8000, 0.0, budget
    )
    states = np.concatenate([batch.states.T for batch in batches])
    assert rate < 0.2
    assert len(states) == pytest.approx(320_000 * rate, abs=4 * np.sqrt(320_000 * rate))
    assert max(batch.log_weights.max() for batch in batches) < 1e-12
    assert_follows(model, states)


def test_draws_are_the_same_when_tables_are_recomputed():
    envelope, budget = untuned_envelope(normal_spins(cz.lattice((16, 16)), 0.5), 11), Budget.start(threads=1)
    whole, pieces = (
        EnvelopeSampler.of(envelope, Budget.start(memory=size), True) for size in (10**9, 4 * 10**6)
    )
    assert len(whole._passes.segments) == 1 < len(pieces._passes.segments)
    for _ in range(2):
        first, second = (each.draw([[0]], 2000, -30.0, budget)[0] for each in (whole, pieces))
        assert second.log_weights.max() < 1e-9
        assert np.exp(second.log_weights).mean() == pytest.approx(np.exp(first.log_weights).mean(), rel=0.03)


def test_likely_bounds_miss_no_more_often_than_the_risk():
    """A thousand runs, each judged after every round, which is harsher than stopping at a random one."""
    generator, budget, misses, gaps = np.random.default_rng(0), Budget.start(threads=1), 0, []
    for model, bits in (
        (normal_spins(cz.lattice((3, 4), True), 0.8), 3),
        (weighted_colouring(3), 4),
        (needle(), 2),
        (needle(), 6),
    ):
        envelope, truth = untuned_envelope(model, bits), enumerate_model(model)
        sampler, marginals = EnvelopeSampler.of(envelope, budget, True), flat_marginals(model, truth)
        for seed in range(250):
            weighing, sizes = (
                Weighing(envelope, -generator.choice([0.0, 1, 9]), seed),
                2 ** generator.uniform(0, 10, 2),
            )
            rounds = (
                weighing._round(sampler, (0, index), int(size), budget) for index, size in enumerate(sizes)
            )
            found = [
                each.finding(envelope.upper, 0.1, True) for each in itertools.accumulate(rounds, Tally.plus)
            ]
            misses += not all(
                each.likely_lower <= truth.log_z <= each.likely_upper
                and (each.likely_marginal_bounds[:, 0] <= marginals).all()
                and (each.likely_marginal_bounds[:, 1] >= marginals).all()
                for each in found
            )
            gaps.append(found[-1].likely_upper - found[-1].likely_lower)
    assert misses <= 100
    assert np.quantile(gaps, 0.25) < 0.7


class LosingEveryOther(ThreadPoolExecutor):
    sent = 0

    def submit(self, *arguments):
        self.sent += 1
        if self.sent % 2:
            return super().submit(*arguments)
        lost = Future()
        lost.set_exception(ConnectionError())
        return lost


@pytest.mark.parametrize("with_executor", [False, True])
def test_likely_bounds_are_far_narrower_than_the_sure_ones(with_executor, machine):
    model = normal_spins(cz.lattice((4, 4), True), 0.8)
    truth, portfolio = enumerate_model(model), only(MixedAbove, MixedBelow, JoinGraph, EnvelopeWeights)
    with LosingEveryOther(2) as executor:
        query = Query(
            portfolio=portfolio, risk=1e-6, marginal_bounds=True, executor=executor if with_executor else None
        )
        answer = infer(model, query, Budget.start(time_limit=1, max_width=3))
    assert bool(executor.sent) == with_executor
    assert answer.lower < answer.likely_lower < truth.log_z < answer.likely_upper < answer.upper
    assert answer.likely_upper - answer.likely_lower < answer.gap / 4
    (low, high), marginals = answer.likely_marginal_bounds.T, flat_marginals(model, truth)
    assert ((low <= marginals) & (marginals <= high) & (high - low < 0.25)).all()
    assert abs(answer.log_z - truth.log_z) < 5 * answer.standard_error


def test_sample_and_solve_reach_the_envelope(machine):
    model = normal_spins(cz.lattice((14, 14)), 0.6)
    result, log_z = cz.solve(model, risk=1e-6, max_width=4, time_limit=1), cz.exact(model).log_z
    assert cz.sample(model, 20, max_width=6).method == "rejection"
    assert_brackets(result, log_z)
    assert result.likely_lower <= log_z <= result.likely_upper < result.upper
