"""The engines for dense Ising models, against enumeration and closed forms."""

import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from oracles import enumerate_model, random_ising
from scipy.integrate import quad
from scipy.sparse import csr_array
from scipy.special import gammaln, log_ndtr, logsumexp, ndtri_exp

import clampz as cz
from clampz.core.budget import Budget
from clampz.elimination.exact.cover import plan_cover, run_cover
from clampz.graph.thin_blocks import thin_blocks
from clampz.signed.search import find_modes
from clampz.simplify.reduction import simplify
from clampz.variational.dense.block_mean_field import block_mean_field
from clampz.variational.dense.correlated_noise import linear_parts, with_correlated_noise
from clampz.variational.dense.gaussian_signs import GaussianSigns
from clampz.variational.dense.log_determinant import log_determinant_bound
from clampz.variational.dense.naive_means import NaiveMeans
from clampz.variational.dense.orthant_bound import descend, evaluate


def modes_of(model):
    return find_modes(model, 0.01, Budget.start(threads=1), 16)


@dataclass(frozen=True)
class Countdown(Budget):
    """A budget that ends after so many looks at it."""

    looks: list = field(default_factory=list)

    @classmethod
    def of(cls, looks):
        return cls(0.0, math.inf, 10**9, None, 1, 0, [looks])

    @property
    def remaining(self):
        self.looks[0] -= 1
        return 100.0 if self.looks[0] >= 0 else 0.0


def simple(model):
    return simplify(model, keep_scores=True).model


def slack(log_z):
    return 1e-9 * max(1, abs(log_z))


def matrix_of(model):
    matrix = np.zeros((len(model.fields),) * 2)
    matrix[tuple(model.edges.T)] = model.couplings
    return matrix + matrix.T


def complete(fields, couplings):
    edges = np.stack(np.triu_indices(len(fields), 1), axis=1)
    return simple(cz.IsingModel(fields, edges, np.broadcast_to(couplings, len(edges))))


def curie_weiss(count, coupling, field):
    """The model, its log Z and P(spin = +1), by summing over the number of spins that are up."""
    ups = np.arange(count + 1)
    totals = 2 * ups - count
    scores = gammaln(count + 1) - gammaln(ups + 1) - gammaln(count - ups + 1)
    scores += field * totals + coupling / count * (totals**2 - count) / 2
    log_z = logsumexp(scores)
    return complete(np.full(count, field), coupling / count), log_z, np.exp(scores - log_z) @ ups / count


def machine(hidden, visible, scale, field_scale, seed=0):
    """A Boltzmann machine with edges among its hidden spins, its log Z and each P(spin = +1)."""
    generator = np.random.default_rng(seed)
    fields = generator.normal(0, field_scale, hidden + visible)
    weights = np.triu(generator.uniform(-scale, scale, (hidden, hidden + visible)), 1)
    spins = np.array(list(itertools.product([-1.0, 1.0], repeat=hidden)))
    pulls = fields + spins @ weights
    scores = (spins * pulls[:, :hidden]).sum(1) + np.logaddexp(pulls, -pulls)[:, hidden:].sum(1)
    means = np.exp(scores - logsumexp(scores)) @ np.hstack([spins, np.tanh(pulls[:, hidden:])])
    model = cz.IsingModel(fields, np.argwhere(weights), weights[weights != 0])
    return simple(model), logsumexp(scores), (1 + means) / 2


def test_cover_matches_enumeration():
    for seed in range(150):
        model = simple(random_ising(seed, scale=1000 if seed % 10 == 0 else None))
        truth, answer = enumerate_model(model), run_cover(plan_cover(model), Budget.start(), True)
        assert answer.exact
        assert abs(answer.log_z - truth.log_z) <= slack(truth.log_z)
        np.testing.assert_allclose(answer.marginals, truth.marginals.ravel(), atol=1e-9)


@pytest.mark.parametrize("scale", [1e-9, 0.3, 8, 40, 1000])
@pytest.mark.parametrize("field_ratio", [0, 1, 30])
def test_cover_is_exact_with_many_blocks_and_little_memory(scale, field_ratio):
    model, log_z, ups = machine(13, 41, scale, scale * field_ratio)
    plan = plan_cover(model)
    assert plan.size == 13
    for memory in (10**9, plan.bytes(2) + 100):
        answer = run_cover(plan, Budget.start(threads=2, memory=memory), True)
        assert answer.log_z == pytest.approx(log_z, rel=1e-12)
        np.testing.assert_allclose(answer.marginals[1::2], ups, atol=1e-9)
    assert run_cover(plan, Budget.start(memory=1000), True) is None


def test_cover_stopped_at_any_point_gives_log_z_or_nothing():
    model, log_z, _ = machine(12, 20, 0.5, 0.5)
    answers = [run_cover(plan_cover(model), Countdown.of(looks), True) for looks in range(9)]
    kinds = [None if answer is None else (answer.exact, answer.marginals is not None) for answer in answers]
    assert list(dict.fromkeys(kinds)) == [None, (False, False), (True, True)]
    for answer in filter(None, answers):
        assert answer.lower == answer.upper == pytest.approx(log_z, rel=1e-12)


def test_no_cover_is_planned_for_a_large_grid():
    edges = cz.lattice((100, 100))
    assert plan_cover(simple(cz.IsingModel(np.zeros(10_000), edges, np.ones(len(edges))))) is None


def test_upper_bound_holds_whenever_it_is_stopped():
    for seed in range(120):
        model = simple(random_ising(seed, scale=1000 if seed % 10 == 1 else None, attractive=seed % 3 == 0))
        log_z = enumerate_model(model).log_z
        assert log_determinant_bound(model, Budget.start(time_limit=0)) == math.inf
        assert log_z - slack(log_z) <= log_determinant_bound(model, Countdown.of(2 + 2 * seed)) < math.inf


def test_orthant_bound_holds_at_any_feasible_point():
    generator, feasible = np.random.default_rng(0), 0
    for seed in range(100):
        model = simple(random_ising(seed, count=2 + seed % 4, scale=[1e-9, 0.1, 1][seed % 3]))
        log_z = enumerate_model(model).log_z - model.offset
        for spread in (0.1, 1, 5, 50):
            depths = generator.normal(0.5, spread, (2, len(model.fields)))
            if (point := evaluate(model.fields, matrix_of(model), depths)) is not None:
                feasible += 1
                lowered = with_correlated_noise(model.fields, matrix_of(model), point, Budget.start())
                assert point.value >= lowered >= log_z - slack(log_z)
    assert 100 < feasible < 400


@pytest.mark.parametrize("depth", [-30, -5, -1, 0, 1, 2.5, 4, 6, 9, 40])
def test_linear_parts_are_within_their_proved_errors(depth):
    def density_at_quantile(point):  # by parts, E[x g(x)] is the integral of this over g's range
        return math.exp(-(ndtri_exp(min(0, log_ndtr(-point) - log_ndtr(depth))) ** 2) / 2)

    begin = max(-depth, -12)
    area = quad(density_at_quantile, begin, max(begin, 0) + 12 / max(1, begin / 4), epsabs=0, epsrel=1e-11)[0]
    (value,), (error,) = linear_parts(np.array([float(depth)]))
    assert abs(value - area / math.sqrt(2 * math.pi)) <= error < 4e-4 * value


@pytest.mark.parametrize(("coupling", "field"), [(0.5, 0.3), (1.5, 0.002), (40, 0)])
def test_upper_bound_is_tight_on_curie_weiss(coupling, field):
    model, log_z, _ = curie_weiss(200, coupling, field)
    assert log_z <= log_determinant_bound(model, Budget.start()) <= log_z + 0.02


@pytest.mark.parametrize(("mean", "spread", "excess"), [(0, 0.01, 0.02), (0.15, 0.03, 0.3), (0, 0.3, 3)])
def test_upper_bound_is_close_on_random_dense_models(mean, spread, excess):
    generator = np.random.default_rng(1)
    model = complete(generator.uniform(-1, 1, 14), generator.normal(mean, spread, 91))
    log_z = enumerate_model(model).log_z
    assert log_z <= log_determinant_bound(model, Budget.start()) <= log_z + excess
    assert log_determinant_bound(model, Budget.start(memory=1000)) == math.inf


@pytest.mark.parametrize("width", [0, 1, 3, 6])
def test_blocks_cover_the_graph_within_the_width(width):
    edges = cz.lattice((4, 4, 4), periodic=True)
    weights = matrix_of(cz.IsingModel(np.zeros(64), edges, np.random.default_rng(0).random(len(edges))))
    blocks = list(thin_blocks(csr_array(weights), width))
    assert sorted(np.concatenate(blocks)) == list(range(64))
    widths = []
    for block in blocks:
        joined = weights[np.ix_(block, block)] > 0
        for node in range(len(block)):
            later = node + 1 + np.flatnonzero(joined[node, node + 1 :])
            joined[np.ix_(later, later)] = True
            widths.append(len(later))
    assert max(widths) == width


def test_lower_bound_holds_whenever_it_is_stopped():
    generator = np.random.default_rng(0)
    for seed in range(100):
        model = simple(random_ising(seed, scale=1000 if seed % 10 == 1 else None))
        log_z, starts = enumerate_model(model).log_z, generator.integers(0, 2, (seed % 3, len(model.fields)))
        budget = replace(Countdown.of(int(1.07**seed) - 1), max_width=seed % 4)
        answer = block_mean_field(model, budget, starts)
        assert -math.inf < answer.lower <= log_z + slack(log_z)
        assert (answer.marginals >= 0).all()
        np.testing.assert_allclose(answer.marginals.reshape(-1, 2).sum(axis=1), 1)


def test_lower_bound_is_exact_when_one_block_holds_the_model():
    model = simple(random_ising(3, count=10, scale=1))
    truth, answer = enumerate_model(model), block_mean_field(model, Budget.start(), modes_of(model))
    assert answer.lower == pytest.approx(truth.log_z, abs=1e-9)
    np.testing.assert_allclose(answer.marginals, truth.marginals.ravel(), atol=1e-9)


@pytest.mark.parametrize("field", [0, 0.01])
def test_lower_bound_counts_both_modes_of_a_ferromagnet(field):
    model, log_z, up = curie_weiss(30, 4, field)
    answer = block_mean_field(model, Budget.start(max_width=3), modes_of(model))
    assert log_z - 0.01 <= answer.lower <= log_z
    np.testing.assert_allclose(answer.marginals[1::2], up, atol=0.01)


def test_lower_bound_is_close_on_a_frustrated_model():
    model, log_z, _ = machine(12, 20, 0.5, 0.5)
    answer = block_mean_field(model, replace(Countdown.of(5000), max_width=4), modes_of(model))
    assert log_z - 1 <= answer.lower <= log_z


def test_gaussian_signs_bound_the_states_that_agree_with_their_clamps():
    generator = np.random.default_rng(0)
    for seed in range(100):
        model = simple(random_ising(seed, count=2 + seed % 7, scale=[1e-9, 0.1, 0.3, 1, 1000][seed % 5]))
        truth, couplings = enumerate_model(model), csr_array(matrix_of(model))
        pins = generator.choice([-1.0, 0, 0, 0, 0, 0, 1], len(model.fields))
        log_z = logsumexp(truth.scores[((2 * truth.states - 1) * pins >= 0).all(axis=1)])
        signs = GaussianSigns(NaiveMeans(model, couplings), couplings)
        solution = signs.ascend(generator.uniform(-1, 1, len(pins)), pins, 1e-3, Budget.start())
        assert -math.inf < solution.value <= log_z + slack(log_z)
        assert (solution.means * pins == pins**2).all()


def test_both_bounds_take_their_share_of_many_weak_couplings():
    generator = np.random.default_rng(0)
    model = complete(np.zeros(150), generator.normal(0, 0.015, 150 * 149 // 2))
    alone, coupled = 150 * math.log(2), np.log(np.cosh(model.couplings)).sum()  # loops add under 0.02
    lower = block_mean_field(model, replace(Countdown.of(600), max_width=6), np.ones((1, 150), int)).lower
    upper = log_determinant_bound(model, Budget.start())
    plain = descend(model.fields, matrix_of(model), Budget.start(), 1e-6).value
    # To second order in J, signs of normals gain (2 / pi)^2 of it, and the plain orthants pay the inverse.
    assert lower - alone == pytest.approx((2 / math.pi) ** 2 * coupled, rel=0.05)
    assert plain - alone == pytest.approx((math.pi / 2) ** 2 * coupled, rel=0.05)
    assert alone + coupled < upper < plain


def test_triangles_tighten_a_strongly_frustrated_model():
    shares = []
    for seed in range(5):
        model = complete(np.zeros(12), np.random.default_rng(seed).normal(0, 10, 66))
        log_z = enumerate_model(model).log_z
        plain = descend(model.fields, matrix_of(model), Budget.start(), 1e-6).value
        shares.append((log_determinant_bound(model, Budget.start()) - log_z) / (plain - log_z))
    assert 0 <= min(shares) <= max(shares) < 1
    assert np.median(shares) < 1 / 2
