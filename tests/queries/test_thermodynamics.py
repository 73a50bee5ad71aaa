"""What `sweep` measures, and `expectation`, against enumeration."""

import json
import signal

import numpy as np
import pytest
from oracles import enumerate_model, random_factor_graph, random_ising
from scipy.special import logsumexp, softmax
from scipy.stats import binom

import clampz as cz
from clampz.core.engine import Portfolio
from clampz.errors import IncompleteWarning, InterruptWarning
from clampz.queries.convexity import shared_bounds
from clampz.simplify.trivial_bounds import TrivialBounds

BETAS = np.array([1.0, -0.5, 0.0, 0.4, 1.0])
NAMES = ("log_z", "energy", "entropy", "specific_heat", "magnetisation", "susceptibility", "binder")
OBSERVABLES = {
    "sum": lambda states: states.sum(axis=1),
    "pairs": lambda states: states[:, 1:3, None] == states[:, None, 4:7],
}


def measured(model, betas):
    truth, size = enumerate_model(model), model.cardinalities.max()
    states, scores = truth.states[truth.scores > -np.inf], truth.scores[truth.scores > -np.inf]
    order = (size * np.max([(states == state).mean(axis=1) for state in range(size)], axis=0) - 1) / (
        size - 1
    )
    shares, log_z = softmax(np.outer(betas, scores), axis=1), logsumexp(np.outer(betas, scores), axis=1)
    mean, magnet = shares @ scores, shares @ order
    heat, chi = (
        betas**2 * (shares @ scores**2 - mean**2),
        betas * states.shape[1] * (shares @ order**2 - magnet**2),
    )
    binder = 1 - shares @ order**4 / (3 * (shares @ order**2) ** 2)
    observed = {name: np.tensordot(shares, function(states), 1) for name, function in OBSERVABLES.items()}
    return observed | dict(
        zip(NAMES, (log_z, -mean, log_z - betas * mean, heat, magnet, chi, binder), strict=True)
    )


def assert_observed(curve, truth):
    """An entry that the zeros hold constant has no error to state."""
    for name in OBSERVABLES:
        misses, errors = np.abs(curve.observables[name] - truth[name]), curve.observable_errors[name]
        assert (misses <= np.where(errors < np.inf, 4.5 * errors, 0) + 1e-9).all(), name
        assert np.median(errors) < 0.05


def colouring():
    generator, differ = np.random.default_rng(0), np.where(np.eye(3), -np.inf, 0.0)
    factors = [(edge, differ + generator.normal(0, 0.5, (3, 3))) for edge in cz.lattice((2, 4))]
    return cz.FactorGraph([3] * 8, factors).clamp({0: 1})


MODELS = {"spins": lambda: random_ising(1, 10, 0.5).clamp({3: 1}), "colouring": colouring}


@pytest.fixture
def no_enumeration(monkeypatch):
    monkeypatch.setattr("clampz.queries.small_models._MOST_CELLS", 0)


@pytest.mark.parametrize("kind", MODELS)
def test_a_small_model_is_measured_exactly(kind):
    curve, truth = cz.sweep(MODELS[kind](), BETAS, observables=OBSERVABLES), measured(MODELS[kind](), BETAS)
    assert_observed(curve, truth)
    assert curve.to_frame()["<pairs>[1, 2]"].tolist() == [
        row[1][2] for row in curve.to_dict()["observables"]["pairs"]
    ]
    assert "<sum>" in str(curve)
    for name in NAMES:
        np.testing.assert_allclose(getattr(curve, name), truth[name], atol=1e-9)
        assert not getattr(curve, "standard_error" if name == "log_z" else f"{name}_error").any()


@pytest.mark.usefixtures("no_enumeration")
def test_elimination_gives_the_specific_heat():
    model = MODELS["spins"]()
    curve = cz.sweep(model, BETAS, time_limit=None)
    np.testing.assert_allclose(curve.specific_heat, measured(model, BETAS)["specific_heat"], rtol=1e-5)
    assert not curve.specific_heat_error.any()


@pytest.mark.usefixtures("no_enumeration")
@pytest.mark.parametrize("kind", MODELS)
def test_annealing_measures_what_elimination_may_not(kind, monkeypatch):
    monkeypatch.setattr("clampz.queries.sweep_bounds._PORTFOLIO", Portfolio((TrivialBounds,)))
    monkeypatch.setattr("clampz.sampling.populations._MOST_REPLICAS", 512)
    curve = cz.sweep(MODELS[kind](), BETAS, observables=OBSERVABLES, time_limit=None, risk=1e-3, threads=2)
    truth, is_sampled = measured(MODELS[kind](), BETAS), BETAS != 0
    for name in NAMES:
        error = getattr(curve, "standard_error" if name == "log_z" else f"{name}_error")[is_sampled]
        assert (np.abs(getattr(curve, name) - truth[name])[is_sampled] < 4.5 * error).all(), name
        assert (error < 0.05).all(), name
    assert_observed(curve, truth)
    shortfall = (truth["log_z"] - curve.likely_lower)[is_sampled]
    assert ((shortfall > 0) & (shortfall < 0.6)).all()
    assert (curve.lower <= curve.likely_lower).all()
    assert json.loads(json.dumps(curve.to_dict(), allow_nan=False))["risk"] == 1e-3
    assert "at risk 0.001" in str(curve)


def star(leaves, penalty):
    """Two phases of equal weight: with the hub at 0 the leaves are free, and at 1 they are all 1."""
    edges = [(0, leaf + 1) for leaf in range(leaves)]
    return cz.PairwiseModel(np.zeros((leaves + 1, 2)), edges, [[0, 0], [-penalty, np.log(2)]])


def test_the_specific_heat_at_a_sharp_transition_is_within_its_error():
    curve, truth = (
        cz.sweep(star(10_000, 40), [1.0], time_limit=None, memory="100MB"),
        (10_000 * np.log(2)) ** 2 / 4,
    )
    assert (
        abs(curve.specific_heat[0] - truth) <= max(curve.specific_heat_error[0], 1e-5 * truth) < 1e-3 * truth
    )


def test_exact_draws_find_the_phase_that_annealing_would_miss():
    curve, ones = cz.sweep(star(100, 20), [1.0], time_limit=None), np.arange(101)
    truth = (1 + binom.pmf(ones, 100, 0.5) @ np.abs(2 * ones / 101 - 1)) / 2
    assert abs(curve.magnetisation[0] - truth) < 4 * curve.magnetisation_error[0] < 0.03


@pytest.mark.usefixtures("no_enumeration")
@pytest.mark.parametrize("kind", MODELS)
def test_exact_draws_measure_within_their_errors(kind, monkeypatch):
    monkeypatch.setattr("clampz.queries.sweep_bounds._STEPS", ())
    curve = cz.sweep(MODELS[kind](), BETAS, observables=OBSERVABLES, time_limit=None)
    assert_observed(curve, truth := measured(MODELS[kind](), BETAS))
    for name in NAMES[3:]:
        error = getattr(curve, f"{name}_error")[BETAS != 0]
        assert (np.abs(getattr(curve, name) - truth[name])[BETAS != 0] < 4.5 * error).all(), name
        assert (error < 0.1).all(), name


@pytest.mark.filterwarnings("ignore::clampz.errors.IncompleteWarning")
@pytest.mark.parametrize("seconds", [0, 0.15, 1])
def test_energy_falls_however_rough_and_is_never_a_copy(seconds, clock):
    edges = cz.lattice((5, 5, 5))
    model = cz.IsingModel(np.zeros(125), edges, np.random.default_rng(0).normal(size=len(edges)))
    curve = cz.sweep(model, np.linspace(-0.5, 0.5, 41), time_limit=seconds, max_width=2, threads=1)
    assert (np.diff(curve.energy[~np.isnan(curve.energy)]) < 0).all()
    assert not (curve.specific_heat[curve.betas != 0] <= 0).any()
    assert (curve.energy_error[~curve.exact] > 0).all()


@pytest.mark.usefixtures("no_enumeration")
@pytest.mark.parametrize("kind", MODELS)
def test_after_ctrl_c_the_other_betas_get_free_bounds(kind):
    heard = []

    def interrupt(result):
        heard.append(result.method)
        if len(heard) == 1:
            signal.raise_signal(signal.SIGINT)

    model, betas = MODELS[kind](), np.array([-2, -1, 0.5, 3])
    with pytest.warns(InterruptWarning), pytest.warns(IncompleteWarning, match="energy at 3, .* of 4 betas"):
        curve, truth = cz.sweep(model, betas, callback=interrupt), measured(model, betas)
    assert (curve.stop_reason, heard[1:]) == ("interrupted", ["trivial"] * 3)
    assert ((curve.lower <= truth["log_z"] + 1e-9) & (truth["log_z"] <= curve.upper + 1e-9)).all()
    assert curve.to_dict()["energy"] == [pytest.approx(truth["energy"][0]), None, None, None]
    assert np.isnan([curve.entropy[1:], curve.specific_heat[1:], curve.magnetisation[1:]]).all()
    assert "missing [" in str(curve)


@pytest.mark.parametrize("scale", [0.3, 1e12])
def test_a_beta_with_no_bounds_gets_them_from_its_neighbours(scale):
    generator, betas = np.random.default_rng(0), np.linspace(-2, 2, 41)
    log_z = logsumexp(np.outer(betas, enumerate_model(random_ising(4, 8, scale)).scores), axis=1)
    widths = np.where(np.arange(41) % 2, np.inf, generator.uniform(0, 0.01, (2, 41)))
    lower, upper = shared_bounds(betas, log_z - widths[0], log_z + widths[1], 8 * np.log(2))
    assert ((lower <= log_z) & (log_z <= upper)).all()
    assert np.median(upper - lower) < 0.1 * scale
    assert np.isfinite(upper - lower).all()


def test_variables_of_different_sizes_have_no_magnetisation():
    curve = cz.sweep(cz.FactorGraph([2, 3], [((0, 1), np.arange(6.0))]), [1])
    assert (
        curve.magnetisation
        is curve.susceptibility
        is curve.binder
        is curve.to_dict()["magnetisation"]
        is None
    )
    assert "magnetisation" not in str(curve)


def test_a_small_model_has_exact_expectations():
    model = random_factor_graph(11, 7, zeros=0.3)
    truth, found = (
        enumerate_model(model),
        cz.expectation(model, lambda states: states[:, :, None] == range(2)),
    )
    np.testing.assert_allclose(found.mean, truth.marginals[:, :2], atol=1e-12)
    assert (found.exact, found.standard_error.shape, found.standard_error.any()) == (True, (7, 2), False)


@pytest.mark.usefixtures("no_enumeration")
def test_sampled_expectations_have_an_error_unless_nothing_varied():
    model = MODELS["spins"]()
    truth, found = enumerate_model(model), cz.expectation(model, lambda states: states.sum(axis=1) ** 2)
    assert (
        abs(found.mean - softmax(truth.scores) @ truth.states.sum(axis=1) ** 2) < 4 * found.standard_error < 1
    )
    assert "standard error" in str(found)
    assert cz.expectation(model, lambda states: states[:, 3], count=50).standard_error == np.inf


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (3, "must be a function"),
        (lambda states: states.sum(), "a value for each"),
        (lambda states: states.astype(str), "real numbers"),
        (lambda states: np.where(states[:, 0], np.nan, 0), "NaN"),
    ],
)
def test_a_bad_function_is_named(function, cause):
    with pytest.raises(cz.InputError, match=cause):
        cz.expectation(cz.IsingModel([0, 0], [], []), function)
    with pytest.raises(cz.InputError, match=f"'mine'.*{cause}"):
        cz.sweep(cz.IsingModel([0, 0], [], []), [1], observables={"mine": function})


@pytest.mark.usefixtures("no_enumeration")
def test_an_observable_that_there_was_no_time_for_is_missing():
    with pytest.warns(IncompleteWarning, match="'sum' at 2"):
        curve = cz.sweep(MODELS["spins"](), [1, 2], observables=OBSERVABLES, time_limit=0)
    assert np.isnan([curve.observables["sum"], curve.binder]).all()
    assert np.isinf([curve.observable_errors["sum"], curve.binder_error]).all()
