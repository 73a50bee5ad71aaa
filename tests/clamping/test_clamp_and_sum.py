import math
import signal
from functools import partial, wraps

import numpy as np
import pytest
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising

import clampz as cz
from clampz.graph.shapes import complete, lamp
from clampz.models.families import random_model
from clampz.variational.bethe import Bethe

LAMP = cz.IsingModel.from_agreements(
    (0.5, -1, 0.3, 0.2, -0.4, 0.1, 1, -1, 0.6, -0.7), lamp(), (4, 3, 5, 2, 6, 4, 3, 4, 5, 6, 4, 5)
)
GLASS = random_model(10, complete(10), np.random.default_rng(0), max_field=1, max_weight=2)


def by_enumeration(model):
    truth = enumerate_model(model)
    return cz.Result(
        truth.log_z,
        truth.log_z,
        truth.log_z,
        marginals=truth.marginals,
        factor_marginals=truth.factor_marginals,
    )


def pairwise(seed):
    return random_factor_graph(seed, 6, largest_scope=2)


def test_the_lamp():
    assert cz.bethe(LAMP).lower == pytest.approx(26.249559, abs=1e-6)
    for select, variable, log_z in [
        ("maxw", 5, 26.504929),
        ("mpower", 3, 26.800377),
        ("greedy", 3, 26.800377),
    ]:
        result = cz.clamp_and_sum(LAMP, select=select)
        assert result.clamped == (variable,)
        assert result.log_z == result.lower == pytest.approx(log_z, abs=1e-6)
    assert cz.clamp_and_sum(LAMP, variables=[3, 0]).upper == pytest.approx(26.800802, abs=1e-6)


def test_the_counter_example_where_every_clamp_is_worse():
    model = cz.IsingModel.from_agreements(np.zeros(4), complete(4), [-2, 2, 2, 2, 2, 2])
    assert cz.bethe(model).log_z == pytest.approx(5.493276, abs=1e-6)
    assert cz.bethe(model).lower == -math.inf
    values = [cz.clamp_and_sum(model, variables=[variable]).log_z for variable in range(4)]
    assert values == pytest.approx([5.389165, 5.389165, 5.495562, 5.495562], abs=1e-6)


@pytest.mark.parametrize("make", [random_ising, random_factor_graph])
def test_a_plain_exact_function_gives_exact_sums_and_marginals(make):
    for seed in range(40):
        model = make(seed)
        truth = enumerate_model(model)
        result = cz.clamp_and_sum(model, 2, select="maxw", method=by_enumeration, factor_marginals=True)
        assert result.log_z == pytest.approx(truth.log_z, rel=1e-10, abs=1e-10)
        assert result.impossible == (truth.log_z == -math.inf)
        if not result.impossible:
            np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-9)
            for found, expected in zip(result.factor_marginals, truth.factor_marginals, strict=True):
                np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("make", [random_ising, pairwise])
@pytest.mark.parametrize("method", [cz.bethe, cz.trw, cz.mean_field])
def test_bounds_hold_and_end_exact(method, make, clock):
    for seed in range(12):
        model = make(seed, 5) if make is random_ising else make(seed)
        log_z = enumerate_model(model).log_z
        for options in (
            {"max_iterations": 0},
            {"max_iterations": 20},
            {"time_limit": 0},
            {"time_limit": 0.002},
        ):
            assert_brackets(cz.clamp_and_sum(model, 2, select="maxw", method=method, **options), log_z)
        result = cz.clamp_and_sum(model, 100, select="maxw", method=method, max_iterations=1)
        assert result.exact
        assert_brackets(result, log_z)


def summed_by_hand(method, model, parent, **options):
    """Without `clamp_and_sum`, which would hide a worse sum by keeping the parent's bound."""
    variable = np.flatnonzero(model.evidence < 0)[-1]
    states = range(model.cardinalities[variable])
    branches = [method(model.clamp({variable: state}), start=parent, **options) for state in states]
    return np.logaddexp.reduce([branch.log_z for branch in branches])


@pytest.mark.parametrize("make", [partial(random_ising, count=8), pairwise])
def test_mean_field_never_falls_under_a_clamp_even_with_no_sweeps(make):
    for model in map(make, range(30)):
        parent = cz.mean_field(model, max_iterations=30)
        total = summed_by_hand(cz.mean_field, model, parent, max_iterations=0, restarts=0)
        assert total >= parent.lower - 1e-9 * max(1, abs(parent.lower))


def test_trw_never_rises_under_a_clamp():
    for seed in range(30):
        model = random_ising(seed, 8, 0.6)
        parent = cz.trw(model)
        assert summed_by_hand(cz.trw, model, parent) <= parent.upper + 1e-9
        strong = model.scaled(50)
        uppers = [
            cz.clamp_and_sum(strong, variables=range(count), method=cz.trw, max_iterations=2).upper
            for count in range(3)
        ]
        assert np.diff(uppers).max() <= 1e-9


def test_each_clamp_raises_bethe_on_attractive_models():
    for seed in range(10):
        model = random_ising(seed, 7, 1, attractive=True)
        values = [cz.clamp_and_sum(model, count, select="maxw").lower for count in range(4)]
        rises = np.diff([*values, enumerate_model(model).log_z])
        assert rises.min() >= -1e-9
        assert rises[:-1].max() <= math.log(2) + 1e-9


def test_branches_solved_side_by_side_equal_branches_solved_alone(monkeypatch):
    model = random_model(36, cz.lattice((6, 6)), np.random.default_rng(0), max_field=1, max_weight=2)
    variables = [7, 10, 14, 21, 25, 28]
    together = [cz.clamp_and_sum(model, variables=variables, threads=threads) for threads in (1, 3)]
    assert together[0].clamped == tuple(variables)
    assert together[0].log_z == together[1].log_z
    alone = cz.clamp_and_sum(model, variables=variables, method=lambda branch: cz.bethe(branch))
    monkeypatch.setattr("clampz.clamping.growth._LARGEST_BATCH", 3)
    for other in (alone, cz.clamp_and_sum(model, variables=variables)):
        assert other.log_z == pytest.approx(together[0].log_z, abs=1e-9)
        np.testing.assert_allclose(other.marginals, together[0].marginals, atol=1e-8)


def test_a_partial_keeps_the_warm_start_and_a_wrapper_is_really_called():
    calls = []

    @wraps(cz.trw)
    def wrapper(model, **options):
        calls.append(model.labels)
        return cz.trw(model, **options)

    direct = cz.clamp_and_sum(GLASS, variables=[2], method=cz.trw, max_iterations=3)
    bound = cz.clamp_and_sum(GLASS, variables=[2], method=partial(cz.trw, max_iterations=3, threads=1))
    wrapped = cz.clamp_and_sum(GLASS, variables=[2], method=wrapper, max_iterations=3)
    assert bound.upper == direct.upper != wrapped.upper
    assert calls == [(0, 1, 3, 4, 5, 6, 7, 8, 9)] * 2


def test_each_branch_chooses_for_itself():
    result = cz.clamp_and_sum(
        cz.IsingModel(np.zeros(3), [(0, 1), (0, 2)], [1.0, -1.0]),
        2,
        select=lambda model: int(model.fields.argmax()),
    )
    assert result.clamped == (0, 2, 1)


def test_a_bare_estimate_gives_no_bound():
    result = cz.clamp_and_sum(GLASS, 3, method=lambda model: cz.Result(log_z=1.0))
    assert (result.lower, result.upper, result.marginals) == (-math.inf, math.inf, None)
    assert result.log_z == pytest.approx(1 + math.log(8))


@pytest.mark.parametrize("after", [1, 2, 5])
def test_ctrl_c_between_plain_calls_keeps_finite_upper_bounds(after):
    calls = []

    def method(model):
        calls.append(model)
        if len(calls) == after:
            signal.raise_signal(signal.SIGINT)
        return by_enumeration(model)

    result = cz.clamp_and_sum(GLASS, 3, method=method)
    assert (result.stop_reason, result.converged, len(calls)) == ("interrupted", False, after)
    assert math.isfinite(result.gap)
    assert_brackets(result, enumerate_model(GLASS).log_z)


def test_ctrl_c_inside_a_level_keeps_the_level_before(monkeypatch):
    expected, refine = cz.clamp_and_sum(GLASS, variables=[0, 1]), Bethe.refine

    def interrupted(self, branches, budget):
        if len(branches) == 8:
            signal.raise_signal(signal.SIGINT)
        return refine(self, branches, budget)

    monkeypatch.setattr(Bethe, "refine", interrupted)
    result = cz.clamp_and_sum(GLASS, variables=range(5))
    assert (result.stop_reason, result.clamped, result.log_z) == ("interrupted", (0, 1), expected.log_z)


def test_time_is_shared_between_the_calls_of_a_method_that_would_use_it_all():
    limits = []

    def method(model, time_limit=None):
        limits.append(time_limit)
        return by_enumeration(model)

    cz.clamp_and_sum(GLASS, 2, method=method, time_limit=100)
    assert len(limits) == 4
    assert 50 < sum(limits) <= 100


def test_a_slow_method_stops_near_the_limit_with_its_parents_answers(clock):
    def method(model):
        clock.now += 0.02
        return cz.trw(model, max_iterations=5)

    clock.tick = 1e-6
    result = cz.clamp_and_sum(GLASS, variables=range(8), method=method, time_limit=0.3)
    assert result.stop_reason == "time"
    assert result.seconds < 0.35
    assert enumerate_model(GLASS).log_z <= result.upper <= method(GLASS).upper


def test_absurd_branch_counts_are_refused_before_any_work():
    model = cz.IsingModel(np.zeros(2000), [], [])
    for request in ({"count": 1500}, {"variables": range(40)}):
        with pytest.raises(cz.LimitError, match="branches; the limit is"):
            cz.clamp_and_sum(model, method=pytest.fail, **request)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": -1}, "count"),
        ({"variables": [10]}, "no variable 10"),
        ({"variables": [1, 1]}, "twice"),
        ({"variables": 3}, "list of indices"),
        ({"select": "best"}, "select"),
        ({"method": "bethe"}, "method must be a function"),
        ({"method": lambda model: 1.0}, "must return a Result"),
        ({"method": lambda model: cz.Result(0, marginals=[[1.0]])}, "other variables"),
        ({"method": cz.trw, "restarts": 2}, "trw has no option 'restarts'"),
        ({"executor": 4}, "executor"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(cz.InputError, match=message):
        cz.clamp_and_sum(LAMP, **options)


def test_exact_branches_that_time_does_not_allow_are_bounded_and_not_refused(clock):
    def out_of_time(model, time_limit):
        clock.now += time_limit
        raise cz.LimitError("out of time")

    result = cz.clamp_and_sum(GLASS, variables=[0], method=out_of_time, time_limit=0.05)
    assert (result.stop_reason, result.exact) == ("time", False)
    assert_brackets(result, enumerate_model(GLASS).log_z)


def test_clamping_lets_exact_elimination_fit_a_narrower_width():
    with pytest.raises(cz.LimitError):
        cz.clamp_and_sum(GLASS, variables=[0], method=cz.exact, max_width=7)
    result = cz.clamp_and_sum(GLASS, variables=[0, 1], method=cz.exact, max_width=7)
    assert result.exact
    assert_brackets(result, enumerate_model(GLASS).log_z)
