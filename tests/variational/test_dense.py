"""The engines for dense Ising models, against enumeration and closed forms."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
import pytest
from oracles import enumerate_model, random_ising
from portfolios import only
from scipy.integrate import quad
from scipy.special import gammaln, log_ndtr, logsumexp, ndtri_exp
from scipy.stats import multivariate_normal, norm

import clampz as cz
from clampz.clamping.engines import ClampedMeanField
from clampz.core.budget import Budget
from clampz.core.engine import Query
from clampz.core.finding import Finding
from clampz.core.slices import SLICE, finish
from clampz.elimination.exact.cover import plan_cover, run_cover
from clampz.planning.scheduler import solved
from clampz.planning.simulation import simulated
from clampz.simplify.problem import Problem
from clampz.simplify.reduction import simplify
from clampz.variational.dense.correlated_noise import best_correlations, linear_parts, with_correlated_noise
from clampz.variational.dense.engines import AnnealedMeanField, LogDeterminant
from clampz.variational.dense.gaussian_signs import gain
from clampz.variational.dense.log_determinant import UpperBounds
from clampz.variational.dense.matrices import cholesky, inverse_from
from clampz.variational.dense.modes import ModeFinder, ModeSearch
from clampz.variational.dense.orthant_bound import descend, evaluate


def done(work):
    return finish(work, Budget.start())


def findings(run, most=None):
    return list(itertools.islice((item for item in run if isinstance(item, Finding)), most))


def upper_bound(model):
    return min(finding.upper for finding in findings(UpperBounds(model)))


def solved_by(engines, model, seconds):
    with simulated():
        query = Query(portfolio=only(*engines), marginals=True)
        return solved(Problem(model), query, Budget.start(time_limit=seconds, threads=1))


def lower_bound(model, seconds=0.3):
    return solved_by((AnnealedMeanField, ClampedMeanField), model, seconds)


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


@pytest.mark.parametrize("count", [1, 128, 300])
def test_panels_give_the_factor_and_the_inverse(count):
    roots = np.random.default_rng(0).normal(size=(count, 2 * count))
    matrix = roots @ roots.T / count
    factor = done(cholesky(matrix.copy()))
    np.testing.assert_allclose(factor, np.linalg.cholesky(matrix), atol=1e-12)
    inverse = done(inverse_from(factor))
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-11)
    assert (inverse == inverse.T).all()
    assert done(cholesky(matrix - 1.001 * np.linalg.eigvalsh(matrix)[0] * np.eye(count))) is None


def test_every_bound_on_the_way_holds():
    for seed in range(100):
        model = simple(random_ising(seed, scale=1000 if seed % 10 == 1 else None, attractive=seed % 3 == 0))
        if len(model.edges):
            log_z, search = enumerate_model(model).log_z, ModeSearch(model)
            uppers = [finding.upper for finding in findings(UpperBounds(model), 1 + seed % 12)]
            lowers = [finding.lower for finding in findings(search.run(seed % 2 == 0, seed), 8)]
            assert -math.inf < max(lowers) <= log_z + slack(log_z)
            assert log_z - slack(log_z) <= min(uppers) < math.inf


def test_both_bounds_work_in_short_slices_and_resume_after_a_release():
    model = complete(np.zeros(600), np.random.default_rng(0).normal(0, 0.04, 600 * 599 // 2))
    above, below = UpperBounds(model), ModeSearch(model)
    for start in (lambda: above, lambda: below.run(True, 0)):
        first, second = list(itertools.islice(start(), 250)), list(itertools.islice(start(), 150))
        assert max(item for item in first if not isinstance(item, Finding)) < 2 * SLICE
        (earliest, *_, last), resumed = findings(first), findings(second)
        levels = [
            each.upper if each.upper < math.inf else -each.lower for each in (earliest, last, resumed[-1])
        ]
        assert levels[2] <= levels[1] < levels[0]


def test_more_time_never_widens_the_gap():
    model = complete(np.zeros(60), np.random.default_rng(0).normal(0, 0.25, 1770))
    engines = (LogDeterminant, AnnealedMeanField, ClampedMeanField)
    gaps = [solved_by(engines, model, seconds).gap for seconds in (0.04, 0.1, 0.2, 0.4)]
    assert math.isfinite(gaps[0])
    assert (np.diff(gaps) <= 0).all()
    assert gaps[-1] < gaps[0]


def test_orthant_bound_holds_at_any_feasible_point():
    generator, feasible = np.random.default_rng(0), 0
    for seed in range(100):
        model = simple(random_ising(seed, count=2 + seed % 4, scale=[1e-9, 0.1, 1][seed % 3]))
        log_z = enumerate_model(model).log_z - model.offset
        for spread in (0.1, 1, 5, 50):
            depths = generator.normal(0.5, spread, (2, len(model.fields)))
            if (point := done(evaluate(model.fields, matrix_of(model), depths))) is not None:
                feasible += 1
                lowered = done(with_correlated_noise(model.fields, matrix_of(model), point))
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
    assert log_z <= upper_bound(model) <= log_z + 0.02


@pytest.mark.parametrize(("mean", "spread", "excess"), [(0, 0.01, 0.02), (0.15, 0.03, 0.3), (0, 0.3, 3)])
def test_upper_bound_is_close_on_random_dense_models(mean, spread, excess):
    generator = np.random.default_rng(1)
    model = complete(generator.uniform(-1, 1, 14), generator.normal(mean, spread, 91))
    log_z = enumerate_model(model).log_z
    assert log_z <= upper_bound(model) <= log_z + excess


@pytest.mark.parametrize("scale", [1e-9, 1, 1e3, 1e7])
def test_clamped_mean_field_holds_and_ends_exact(scale):
    generator = np.random.default_rng(0)
    model = complete(generator.normal(0, scale, 6), generator.normal(0, scale, 15))
    log_z = enumerate_model(model).log_z
    for seconds in (0.06, 0.1, None):
        assert -math.inf < (lower := lower_bound(model, seconds).lower) <= log_z + slack(log_z)
    assert lower == pytest.approx(log_z, rel=1e-9)


@pytest.mark.parametrize("field", [0, 0.01])
def test_lower_bound_counts_both_modes_of_a_ferromagnet(field):
    model, log_z, up = curie_weiss(30, 4, field)
    answer = lower_bound(model)
    assert log_z - 0.01 <= answer.lower <= log_z
    np.testing.assert_allclose(answer.marginals[1::2], up, atol=0.01)


def test_lower_bound_is_close_on_a_frustrated_model():
    model, log_z, _ = machine(12, 20, 0.5, 0.5)
    answer = lower_bound(model, 0.5)
    assert log_z - 1 <= answer.lower <= log_z


def test_gaussian_signs_bound_the_states_that_agree_with_their_clamps():
    generator = np.random.default_rng(0)
    for seed in range(100):
        model = simple(random_ising(seed, count=2 + seed % 7, scale=[1e-9, 0.1, 0.3, 1, 1000][seed % 5]))
        truth = enumerate_model(model)
        pins = generator.choice([-1.0, 0, 0, 0, 0, 0, 1], len(model.fields))
        log_z = logsumexp(truth.scores[((2 * truth.states - 1) * pins >= 0).all(axis=1)])
        solution = done(ModeFinder(model, True).ascend(generator.uniform(-1, 1, len(pins)), pins))
        assert -math.inf < solution.value <= log_z + slack(log_z)
        assert (solution.means * pins == pins**2).all()


def test_the_gain_of_gaussian_signs_holds_at_any_means():
    """On two spins, the distribution itself can be integrated."""
    generator, gains = np.random.default_rng(0), []
    for coupling, means in zip(
        generator.normal(0, 0.7, 40), generator.uniform(-0.95, 0.95, (40, 2)), strict=True
    ):
        couplings, thresholds = coupling * (1 - np.eye(2)), norm.ppf((1 + means) / 2)
        rewards = couplings * np.outer(2 * norm.pdf(thresholds), 2 * norm.pdf(thresholds))
        correlations, log_determinant = done(best_correlations(rewards))
        both_up = multivariate_normal(cov=correlations).cdf(thresholds)
        covariance = 4 * both_up - (1 + means).prod()
        gains.append(done(gain(couplings, means)))
        assert gains[-1] <= max(0, coupling * covariance + log_determinant / 2) + 1e-6
    assert np.mean(np.array(gains) > 0) > 0.5


def test_both_bounds_take_their_share_of_many_weak_couplings():
    generator = np.random.default_rng(0)
    model = complete(np.zeros(150), generator.normal(0, 0.015, 150 * 149 // 2))
    alone, coupled = 150 * math.log(2), np.log(np.cosh(model.couplings)).sum()  # loops add under 0.02
    lower = done(ModeFinder(model, True).ascend(np.ones(150))).value
    upper = upper_bound(model)
    plain = done(descend(model.fields, matrix_of(model), 1e-6)).value
    # To second order in J, signs of normals gain (2 / pi)^2 of it, and the plain orthants pay the inverse.
    assert lower - alone == pytest.approx((2 / math.pi) ** 2 * coupled, rel=0.05)
    assert plain - alone == pytest.approx((math.pi / 2) ** 2 * coupled, rel=0.05)
    assert alone + coupled < upper < plain


def test_triangles_tighten_a_strongly_frustrated_model():
    shares = []
    for seed in range(5):
        model = complete(np.zeros(12), np.random.default_rng(seed).normal(0, 10, 66))
        log_z = enumerate_model(model).log_z
        plain = done(descend(model.fields, matrix_of(model), 1e-6)).value
        shares.append((upper_bound(model) - log_z) / (plain - log_z))
    assert 0 <= min(shares) <= max(shares) < 1
    assert np.median(shares) < 1 / 2
