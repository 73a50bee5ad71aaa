import math
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from builders import glass
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising, random_tree
from portfolios import only
from scipy.special import gammaln, logsumexp

import clampz as cz
from clampz.clamping.engines import BestFirstClamping
from clampz.errors import InterruptWarning
from clampz.peeling.engines import MixedAbove, OnePassAbove, OnePassBelow
from clampz.planning.portfolios import SOLVE
from clampz.simplify.trivial_bounds import TrivialBounds


def assert_marginals_bracketed(result, marginals):
    low, high = np.moveaxis(result.marginal_bounds, 2, 0)
    assert (low <= marginals + 1e-9).all()
    assert (marginals <= high + 1e-9).all()
    assert (low <= result.marginals + 1e-12).all()
    assert (result.marginals <= high + 1e-12).all()


def only_engines(monkeypatch, *engines):
    monkeypatch.setattr("clampz.queries.solve.SOLVE", only(*engines))


def without_exact_engines(monkeypatch):
    monkeypatch.setattr("clampz.queries.solve.SOLVE", SOLVE.without("enumeration", "quick exact", "exact"))


@pytest.mark.parametrize("make", [random_ising, random_factor_graph])
def test_small_models_are_exact(make):
    for seed in range(60):
        model = make(seed)
        truth, result = enumerate_model(model), cz.solve(model, marginal_bounds=True)
        assert result.exact
        assert_brackets(result, truth.log_z)
        if not result.impossible:
            np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-9)
            np.testing.assert_allclose(result.marginal_bounds[..., 0], truth.marginals, atol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 7, 16, 17])
@pytest.mark.parametrize("scale", [1e-9, 1, 1000])
def test_few_spins_are_exact_with_no_time(count, scale):
    model = random_ising(count, count, scale)
    truth, result = enumerate_model(model), cz.solve(model, time_limit=0 if count <= 16 else 10)
    assert result.exact
    assert_brackets(result, truth.log_z)
    np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-10)


@pytest.mark.parametrize("make", [random_ising, random_factor_graph])
@pytest.mark.parametrize("exact_routes", [True, False])
def test_bounds_hold_wherever_the_search_stops(make, exact_routes, clock, monkeypatch):
    if not exact_routes:
        without_exact_engines(monkeypatch)
    generator, inexact = np.random.default_rng(0), 0
    for seed in range(120):
        model = make(seed, count=int(generator.integers(5, 11 if make is random_ising else 8)))
        truth = enumerate_model(model)
        clock.tick = 0.3 / math.exp(generator.uniform(0, 6.5))  # the time ends after 1 to 665 readings
        width = int(generator.integers(1, 5))
        result = cz.solve(model, time_limit=0.3, max_width=width, threads=1, marginal_bounds=seed % 2 == 0)
        assert_brackets(result, truth.log_z)
        assert result.lower <= result.log_z <= result.upper
        inexact += not result.exact
        if seed % 2 == 0 and truth.log_z > -np.inf:
            assert_marginals_bracketed(result, truth.marginals)
    assert inexact > 24


def clique(sizes, seed):
    """It is too wide for a width of 2, and too mild for the gap to close before the tree ends."""
    generator, edges = np.random.default_rng(seed), np.transpose(np.triu_indices(len(sizes), 1))
    if max(sizes) == 2:
        return cz.IsingModel(generator.normal(size=len(sizes)), edges, generator.normal(size=len(edges)))
    tables = [generator.normal(size=np.take(sizes, edge)) for edge in edges]
    tables[seed % len(edges)][0, 0] = -np.inf
    return cz.FactorGraph(sizes, zip(edges, tables, strict=True))


@pytest.mark.parametrize("sizes", [[2] * 6, [2, 3, 2, 3, 2]])
def test_clamping_ends_exact(sizes, monkeypatch):
    only_engines(monkeypatch, TrivialBounds, MixedAbove, BestFirstClamping)
    for seed in range(8):
        model = clique(sizes, seed)
        truth = enumerate_model(model)
        result = cz.solve(model, time_limit=None, max_width=2, gap=0, factor_marginals=True, threads=1)
        assert_brackets(result, truth.log_z)
        assert result.exact
        assert result.clamped
        np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-9)
        for ours, true in zip(result.factor_marginals, truth.factor_marginals, strict=True):
            np.testing.assert_allclose(ours, true, atol=1e-9)


def test_a_few_clamps_make_a_model_fit():
    model = glass((12, 12), 1)
    exact, result = cz.exact(model), cz.solve(model, max_width=10, time_limit=100)
    assert result.exact
    assert result.clamped
    assert result.log_z == pytest.approx(exact.log_z, rel=1e-12)
    np.testing.assert_allclose(result.marginals, exact.marginals, atol=1e-10)


@pytest.mark.parametrize("width", [0, 2])
def test_a_dense_model_is_clamped_down_to_narrow_blocks(width):
    generator, edges = np.random.default_rng(0), np.transpose(np.triu_indices(16, 1))
    model = cz.IsingModel(generator.uniform(-1, 1, 16), edges, generator.uniform(-0.5, 0.5, len(edges)))
    truth, result = enumerate_model(model), cz.solve(model, max_width=width, marginal_bounds=True)
    assert result.exact
    assert_brackets(result, truth.log_z)
    np.testing.assert_allclose(result.marginal_bounds[..., 1], truth.marginals, atol=1e-9)


@pytest.mark.parametrize(("count", "hub"), [(100_000, False), (2001, True)])
def test_trees_of_any_size_are_exact(count, hub):
    model, log_z = random_tree(count, 250, seed=0, hub=hub)
    result = cz.solve(model, max_width=1)
    assert result.exact
    assert_brackets(result, log_z)


@pytest.mark.parametrize("constant", [1e9, 1e30])
def test_large_constants_cost_no_digits(constant):
    spins = random_ising(3, 9, 1.0)
    truth = enumerate_model(spins)
    cancelling = [((0, 1), np.full((2, 2), constant)), ((2, 3), np.full((2, 2), -constant))]
    assert_brackets(cz.solve(cz.FactorGraph([2] * 9, [*spins.factors, *cancelling])), truth.log_z)
    result = cz.solve(
        cz.FactorGraph([2] * 9, [*spins.factors, cancelling[0]]), max_width=2, marginal_bounds=True
    )
    assert result.clamped
    np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-9)
    assert_marginals_bracketed(result, truth.marginals)


def test_components_are_solved_apart():
    first, second = random_ising(1, 12, 1.0), random_ising(2, 12, 1.0)
    edges = np.concatenate([first.edges, second.edges + 12])
    both = cz.IsingModel(
        np.r_[first.fields, second.fields, 0.5], edges, np.r_[first.couplings, second.couplings]
    )
    parts = [cz.IsingModel(part.fields, part.edges, part.couplings) for part in (first, second)]
    result = cz.solve(both, max_width=6, time_limit=100)
    assert result.exact
    assert "components" in result.explain()
    assert len({index // 12 for index in result.clamped}) == 2  # each part has its own cutset
    assert_brackets(result, sum(enumerate_model(part).log_z for part in parts) + math.log(2 * math.cosh(0.5)))


@pytest.mark.parametrize("threads", [1, 3])
def test_the_same_seed_gives_the_same_answer_however_the_threads_interleave(threads):
    model = glass((30, 30), 2)
    first, second = (cz.solve(model, gap=0.5, time_limit=limit, threads=threads) for limit in (2000, None))
    assert first.stop_reason == "gap"
    assert (first.lower, first.log_z, first.upper) == (second.lower, second.log_z, second.upper)
    np.testing.assert_array_equal(first.marginals, second.marginals)


def test_bounds_only_tighten_and_the_callback_sees_them():
    seen = []
    result = cz.solve(glass((30, 30), 2), gap=0.5, time_limit=200, callback=seen.append)
    assert len(seen) > 2
    assert seen[-1] is result
    _, lowers, estimates, uppers = np.array(result.history).T
    assert (np.diff(lowers) >= 0).all()
    assert (np.diff(uppers) <= 0).all()
    assert ((lowers <= estimates) & (estimates <= uppers)).all()


def raise_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("press", [lambda: signal.raise_signal(signal.SIGINT), raise_interrupt])
def test_ctrl_c_returns_the_best_so_far(press):
    model, pressed = glass((16, 16), 2), []

    def callback(result):
        if result.gap < 20 and not pressed:
            pressed.append(True)
            press()

    with pytest.warns(InterruptWarning, match="Ctrl-C"):
        result = cz.solve(model, max_width=6, time_limit=200, callback=callback)
    assert result.stop_reason == "interrupted"
    assert result.gap < 20
    assert_brackets(result, cz.exact(model).log_z)


@pytest.mark.filterwarnings("ignore::clampz.errors.IncompleteWarning")
@pytest.mark.parametrize(
    "second", [cz.solve, cz.most_probable, partial(cz.sweep, betas=[1, 2], time_limit=0.1)]
)
def test_a_second_ctrl_c_soon_after_stops_a_loop_of_calls(second, monkeypatch, clock):
    def run(call, window):
        monkeypatch.setattr("clampz.core.budget._SECOND_PRESS", window)
        pending = [signal.SIGINT]
        return call(
            glass((16, 16), 2), max_width=2, callback=lambda _: pending and signal.raise_signal(pending.pop())
        )

    assert run(cz.solve, 60).stop_reason == run(second, 0).stop_reason == "interrupted"
    with pytest.raises(KeyboardInterrupt):
        run(second, 60)
    assert cz.solve(glass((3, 3), 2)).exact


def test_curie_weiss_keeps_both_modes(machine, monkeypatch):
    monkeypatch.setattr("clampz.queries.solve.SOLVE", SOLVE.without("log-determinant", "annealed mean field"))
    count, coupling, field = 200, 1.5 / 200, 0.002
    ups = np.arange(count + 1)
    total = 2 * ups - count
    scores = gammaln(count + 1) - gammaln(ups + 1) - gammaln(count - ups + 1)
    scores += coupling * (total**2 - count) / 2 + field * total
    edges = np.stack(np.triu_indices(count, 1), axis=1)
    result = cz.solve(
        cz.IsingModel(np.full(count, field), edges, np.full(len(edges), coupling)), time_limit=2, threads=1
    )
    assert_brackets(result, logsumexp(scores))
    assert abs(result.marginals[:, 1] - np.exp(scores - logsumexp(scores)) @ ups / count).max() < 0.1


def test_a_ferromagnet_keeps_both_modes():
    generator, edges = np.random.default_rng(0), cz.lattice((16, 16))
    fields = generator.uniform(-0.05, 0.05, 256)
    model = cz.IsingModel(fields - fields.mean() + 0.001, edges, generator.uniform(0.5, 2, len(edges)))
    result = cz.peel(model, max_width=8, time_limit=60, max_iterations=200)
    assert np.abs(result.marginals - cz.exact(model).marginals).max() < 0.05


def test_a_grid_is_bounded_in_one_pass_on_each_side(monkeypatch, machine):
    only_engines(monkeypatch, TrivialBounds, OnePassAbove, OnePassBelow)
    model = glass((14, 14), 0.3)
    exact, result = cz.exact(model), cz.solve(model, max_width=7, time_limit=3, marginal_bounds=True)
    assert "one pass" in result.explain()
    assert 0 < result.gap < 0.05
    assert_brackets(result, exact.log_z)
    assert_marginals_bracketed(result, exact.marginals)


def kac_ward(side, couplings, edges):
    """log Z of a field-free planar grid, as a determinant over directed edges."""
    directed, weights = np.concatenate([edges, edges[:, ::-1]]), np.tanh(np.tile(couplings, 2))
    points = np.arange(side * side) // side + 1j * (np.arange(side * side) % side)
    steps = points[directed[:, 1]] - points[directed[:, 0]]
    follows = (directed[:, 1, None] == directed[:, 0]) & (directed[:, 0, None] != directed[:, 1])
    turns = follows * np.exp(0.5j * np.angle(steps / steps[:, None])) * weights
    determinant = np.linalg.slogdet(np.eye(len(directed)) - turns)[1]
    return side * side * math.log(2) + np.log(np.cosh(couplings)).sum() + determinant / 2


@pytest.mark.parametrize(("low", "high"), [(0.44, 0.44), (-1.5, 1.5)])
def test_bounds_hold_against_kac_ward(low, high):
    edges = cz.lattice((22, 22))
    couplings = np.random.default_rng(0).uniform(low, high, len(edges))
    result = cz.solve(cz.IsingModel(np.zeros(22 * 22), edges, couplings), max_width=11, gap=3, time_limit=200)
    assert not result.exact
    assert result.gap <= 3
    assert_brackets(result, kac_ward(22, couplings, edges))


class Counting(ThreadPoolExecutor):
    """It does the first `kept` tasks, and loses the others."""

    def __init__(self, kept):
        super().__init__(4)
        self.kept, self.futures = kept, []

    def submit(self, *arguments):
        self.futures.append(super().submit(*(arguments if len(self.futures) < self.kept else (divmod, 1, 0))))
        return self.futures[-1]


@pytest.mark.filterwarnings("ignore:the executor lost")
@pytest.mark.parametrize("kept", [math.inf, 1])
def test_an_executor_shares_the_work_and_may_lose_some(kept):
    model = glass((12, 12), 2)
    with Counting(kept) as pool:
        result = cz.solve(model, max_width=10, time_limit=30, executor=pool)
    done = sum(future.exception() is None for future in pool.futures)
    assert len(pool.futures) > 1
    assert done == min(kept, len(pool.futures))
    assert result.exact
    assert_brackets(result, cz.exact(model).log_z)


def test_more_workers_need_no_more_clamps_as_each_has_its_own_memory():
    model, clamps = glass((16, 16), 2), []
    for workers in (1, 4):
        with ThreadPoolExecutor(workers) as pool:
            result = cz.solve(model, memory="4MB", time_limit=None, gap=0, executor=pool)
        assert result.exact
        clamps.append(len(result.clamped))
    assert 0 < clamps[1] <= clamps[0]


@pytest.mark.parametrize(
    "options",
    [
        {"time_limit": -1},
        {"gap": math.nan},
        {"memory": "lots"},
        {"max_width": 1.5},
        {"threads": 0},
        {"callback": 3},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(cz.InputError, match=next(iter(options))):
        cz.solve(glass((2, 2), 1), **options)
