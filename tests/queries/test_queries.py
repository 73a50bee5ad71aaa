"""`sample`, `most_probable` and `sweep`, against enumeration."""

import csv
import itertools
import json
import math
import signal
from pathlib import Path

import numpy as np
import pytest
from builders import weighted_colouring
from oracles import enumerate_model, random_factor_graph, random_ising
from scipy.special import softmax
from scipy.stats import chisquare

import clampz as cz
from clampz.cli.main import main
from clampz.core.budget import Budget
from clampz.optimisation.cuts import minimum_cut
from clampz.queries.convexity import slope_and_entropy_bounds
from clampz.simplify.reduction import simplify

CASES = json.loads((Path(__file__).parents[1] / "data" / "cases.json").read_text())
FAMILIES = [random_ising, random_factor_graph]
LIMITS = [{}, {"time_limit": 0}, {"time_limit": 0, "max_width": 1}, {"time_limit": 0.04, "max_width": 1}]
BETAS = [0.7, -1.0, 0.0, 0.1, 1.0, 1.0 + 1e-12, 4.0, 0.7]
TRIANGLE = "a,b,0.5\nb,=c,1\na,=c,-1.5\n"


def slack(value):
    return 1e-9 * np.maximum(1, np.abs(value))


def ferromagnet(count, edges, coupling):
    return cz.IsingModel(np.zeros(count), edges, np.full(len(edges), coupling))


@pytest.mark.parametrize(
    "model",
    [
        random_ising(1, 6, 0.3),
        random_ising(2, 7, 1).clamp({3: 0}),
        cz.FactorGraph(
            [3, 1, 2, 4], [((3, 0), np.log(np.arange(1, 13))), ((0, 2), [0, -np.inf, 1, 0, -1, 2])]
        ),
    ],
)
def test_exact_samples_pass_a_chi_squared_test(model):
    truth, samples = enumerate_model(model), cz.sample(model, 40_000, seed=5)
    assert (samples.exact, samples.effective_size) == (True, 40_000)
    counts = np.bincount(
        np.ravel_multi_index(samples.states.T, model.cardinalities), minlength=len(truth.scores)
    )
    expected = 40_000 * softmax(truth.scores)
    assert not counts[expected == 0].any()
    cells = np.where(expected >= 5, np.arange(len(expected)), expected.argmax())
    used = np.unique(cells)
    assert chisquare(np.bincount(cells, counts)[used], np.bincount(cells, expected)[used]).pvalue > 1e-3
    np.testing.assert_array_equal(samples.states, cz.sample(model, 40_000, seed=5).states)
    assert (samples.states != cz.sample(model, 40_000, seed=6).states).any()


@pytest.fixture
def without_perfect_samples(monkeypatch):
    """Small models would get perfect samples, which have tests of their own."""
    monkeypatch.setattr("clampz.peeling.envelope_engines.PerfectDraws.offers", lambda *_: ())
    monkeypatch.setattr("clampz.sampling.perfect.engines.CoupledDraws.offers", lambda *_: ())


@pytest.mark.usefixtures("without_perfect_samples")
@pytest.mark.parametrize(
    "model",
    [
        ferromagnet(100, list(itertools.combinations(range(100), 2)), 0.02),
        ferromagnet(144, cz.lattice((12, 12), periodic=True), 0.55),
    ],
)
def test_the_approximate_sampler_visits_both_modes_of_a_ferromagnet(model, machine):
    samples = cz.sample(model, 600, time_limit=1.5, max_width=5)
    magnetisations = 2 * samples.states.mean(axis=1) - 1
    assert (samples.exact, len(samples.states)) == (False, 600)
    assert 1 < samples.effective_size <= 600
    assert 0.3 < (magnetisations > 0).mean() < 0.7
    assert np.abs(magnetisations).mean() == pytest.approx(
        0.955, abs=0.02
    )  # 0.958 by mean field; 0.954 by Yang


@pytest.mark.usefixtures("without_perfect_samples")
def test_approximate_samples_respect_zeros(machine):
    model = weighted_colouring(4)
    samples = cz.sample(model, 5000, time_limit=2, max_width=3, memory="10MB")  # too little for counting
    assert not samples.exact
    assert np.isfinite(model.log_weight(samples.states)).all()
    np.testing.assert_allclose(
        np.eye(4)[samples.states].mean(axis=0), enumerate_model(model).marginals, atol=0.06
    )


def test_sample_refuses_what_it_cannot_do():
    with pytest.raises(cz.InputError, match="impossible"):
        cz.sample(
            cz.FactorGraph([2] * 3, [((i, (i + 1) % 3), [-np.inf, 0, 0, -np.inf]) for i in range(3)]), 1
        )
    with pytest.raises(cz.InputError, match="count"):
        cz.sample(random_ising(0), 0)
    with pytest.raises(cz.LimitError, match="memory limit"):
        cz.sample(random_ising(0, 5), 10**12)
    with pytest.raises(cz.LimitError, match="no sample"):
        cz.sample(ferromagnet(16, cz.lattice((4, 4)), 1), 5, time_limit=0, max_width=1)


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_best_score_is_bracketed_in_every_report(family, limits):
    for seed in range(40):
        model, reports = family(seed).scaled([1, 1, 1e30, 1e-6][seed % 4]), []
        best = enumerate_model(model).scores.max()
        last = cz.most_probable(model, callback=reports.append, **limits)
        assert last.exact or limits
        for report in [*reports, last]:
            assert not report.impossible or best == -np.inf
            assert best == -np.inf or report.upper >= best - slack(best), seed
            if report.assignment is not None:
                assert (
                    -np.inf < report.score == pytest.approx(model.log_weight(report.assignment), 1e-9, 1e-9)
                )
            if report.exact:
                assert report.score == pytest.approx(best, 1e-9, 1e-9), seed


def test_a_balanced_model_needs_no_tables_even_with_weights_far_apart():
    for seed in range(40):
        generator, plain = np.random.default_rng(seed), random_ising(seed, 10, 1, attractive=True)
        signs, scales = generator.choice([-1, 1], 10), 10.0 ** generator.integers(-6, 7, len(plain.edges))
        model = cz.IsingModel(
            plain.fields, plain.edges, plain.couplings * scales * signs[plain.edges].prod(axis=1)
        )
        best = cz.most_probable(model, max_width=0, time_limit=0)
        assert best.exact
        assert best.score == pytest.approx(enumerate_model(model).scores.max(), rel=1e-14)


def test_a_flow_that_is_stopped_early_still_bounds_the_best_score():
    generator, edges = np.random.default_rng(0), cz.lattice((1000, 6))
    model = simplify(cz.IsingModel(generator.normal(0, 0.3, 6000), edges, generator.random(len(edges)))).model
    stopped, finished = (minimum_cut(model, Budget.start(time_limit=limit), 0) for limit in (0, None))
    assert (stopped.is_best, finished.is_best) == (False, True)
    assert cz.exact(model.scaled(1e7), marginals=False).log_z / 1e7 == pytest.approx(finished.upper, abs=1e-6)
    assert finished.upper < stopped.upper < np.abs(model.fields).sum() + model.couplings.sum()


def test_a_spin_glass_too_wide_to_eliminate_gets_its_optimum_and_a_close_bound(machine):
    generator, edges = np.random.default_rng(0), cz.lattice((12, 12))
    model = cz.IsingModel(generator.normal(0, 0.1, 144), edges, generator.normal(size=len(edges)))
    best, found = cz.most_probable(model).score, cz.most_probable(model, max_width=6, time_limit=1.5)
    assert found.score == pytest.approx(best, rel=1e-3)
    assert best - 1e-9 <= found.upper < 1.05 * best


@pytest.mark.parametrize("case", [case for case in CASES if "map" in case], ids=lambda case: case["id"])
def test_map_answers_the_cases(case, tmp_path, capsys):
    (path := tmp_path / f"model{case['suffix']}").write_text(case["text"])
    assert main(["map", str(path), "--json", *case.get("options", [])]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["assignment"] in case["map"]
    assert (result["exact"], result["upper"]) == (True, result["score"])


@pytest.mark.filterwarnings("ignore::clampz.errors.IncompleteWarning")
def test_ctrl_c_gives_the_best_so_far(monkeypatch):
    def interrupt(_):
        if not seen:
            seen.append(signal.raise_signal(signal.SIGINT))

    pairs, seen = list(itertools.combinations(range(70), 2)), []
    model = cz.IsingModel(np.zeros(70), pairs, np.random.default_rng(0).normal(size=len(pairs)))
    best = cz.most_probable(model, time_limit=None, callback=interrupt)
    assert (best.stop_reason, best.score) == ("interrupted", pytest.approx(model.log_weight(best.assignment)))
    seen.clear()
    monkeypatch.setattr("clampz.core.budget._SECOND_PRESS", 0)
    assert cz.sweep(model, [0, 1, 2], time_limit=None, callback=interrupt).stop_reason == "interrupted"


def thermodynamics(model, betas):
    scores = enumerate_model(model).scores
    scores = scores[scores > -np.inf]
    if not len(scores):
        return None
    logs = np.outer(betas, scores)
    shifted = logs - logs.max(axis=1, keepdims=True)
    totals, shares = np.log(np.exp(shifted).sum(axis=1)), softmax(shifted, axis=1)
    return logs.max(axis=1) + totals, -shares @ scores, totals - (shares * shifted).sum(axis=1)


def assert_inside(values, bounds):
    assert (bounds[:, 0] <= values + slack(values)).all(), (values, bounds)
    assert (bounds[:, 1] >= values - slack(values)).all(), (values, bounds)


@pytest.mark.filterwarnings("ignore::clampz.errors.IncompleteWarning")
@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_sweep_intervals_hold(family, limits):
    for seed in range(15):
        model = family(seed).scaled([1, 1, 1e12][seed % 3])
        if (truth := thermodynamics(model, BETAS)) is None:
            continue
        sweep = cz.sweep(model, BETAS, **limits)
        assert sweep.exact.all() or limits or seed % 3 == 2  # scores of 1e12 round away a marginal's digits
        assert limits or (sweep.upper - sweep.lower <= slack(sweep.log_z)).all()
        intervals = np.c_[sweep.lower, sweep.upper], sweep.energy_bounds, sweep.entropy_bounds
        for true, estimate, bounds in zip(
            truth, (sweep.log_z, sweep.energy, sweep.entropy), intervals, strict=True
        ):
            assert_inside(true, bounds)
            is_known = ~np.isnan(estimate)
            assert is_known.all() or limits
            assert_inside(estimate[is_known], bounds[is_known])


@pytest.mark.parametrize("width", [0, 1e-4, 3])
def test_convexity_turns_any_valid_bounds_into_valid_intervals(width):
    generator, betas = np.random.default_rng(0), np.linspace(-2, 2, 81)
    log_z, energy, entropy = thermodynamics(random_ising(4, 8, 0.3), betas)
    lower, upper = log_z - width * generator.random(81), log_z + width * generator.random(81)
    slopes, entropies = slope_and_entropy_bounds(betas, lower, upper, 8 * math.log(2))
    assert_inside(-energy, slopes)
    assert_inside(entropy, entropies)
    assert width > 1 or max(np.diff(slopes[1:-1]).max(), np.diff(entropies[1:-1]).max()) < 0.25


@pytest.fixture
def triangle(tmp_path):
    (tmp_path / "model.csv").write_text(TRIANGLE)
    return [str(tmp_path / "model.csv"), "--weights", "score"]


def test_samples_are_written_by_name_and_can_be_scored(triangle, tmp_path, capsys):
    assert (
        main(["sample", *triangle, "--observe", "b=-1", "--count", "50", "--output", str(tmp_path / "s.csv")])
        == 0
    )
    header, *rows = csv.reader((tmp_path / "s.csv").read_text().splitlines())
    assert (header, len(rows), {row[1] for row in rows}) == (["a", "b", "'=c"], 50, {"-1"})
    assert "50 exact, independent samples" in capsys.readouterr().err
    model = cz.read(triangle[0], weights="score")
    scores = model.log_weight(np.array(rows) == "1") - enumerate_model(model).log_z
    np.testing.assert_allclose(cz.log_likelihood(model, tmp_path / "s.csv").rows, scores)


def test_the_best_assignment_is_written_as_evidence(triangle, tmp_path, capsys):
    assert main(["map", *triangle, "--observe", "a=1", "--output", str(tmp_path / "best.csv")]) == 0
    assert "2 (the best, exactly)" in capsys.readouterr().out
    assert (tmp_path / "best.csv").read_text() == "label,state\na,1\nb,-1\n'=c,-1\n"


def test_sweep_writes_a_table_and_a_plot(triangle, tmp_path, capsys):
    files = ["--output", str(tmp_path / "t.csv"), "--plot", str(tmp_path / "p.svg")]
    assert main(["sweep", *triangle, "--betas", "0:1:3", "--json", *files]) == 0
    energy = thermodynamics(cz.read(triangle[0], weights="score"), [0, 0.5, 1])[1]
    assert json.loads(capsys.readouterr().out)["energy"] == pytest.approx(energy)
    rows = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    assert [float(row["energy_high"]) for row in rows] == pytest.approx(energy)
    assert "entropy" in (tmp_path / "p.svg").read_text()


def test_a_sweep_with_no_time_leaves_cells_empty_and_counts_them(tmp_path, capsys):
    edges = cz.lattice((6, 6, 6))
    cz.write(cz.IsingModel(np.zeros(216), edges, np.ones(len(edges))), tmp_path / "cube.npz")
    files = [
        str(tmp_path / "cube.npz"),
        "--output",
        str(tmp_path / "t.csv"),
        "--plot",
        str(tmp_path / "p.svg"),
    ]
    assert main(["sweep", *files, "--betas", "0,0.2,0.3", "--time", "0", "--json"]) == 0
    output = capsys.readouterr()
    assert json.loads(output.out)["energy"] == [0, None, None]
    assert "clampz: warning: some values were not computed" in output.err
    rows = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    assert [row["specific_heat"] for row in rows] == ["0.0", "", ""]
    assert "energy (2 missing)" in (tmp_path / "p.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sweep", "--betas", "1:2"], "FIRST:LAST:COUNT"),
        (["sweep", "--betas", "0:1:1e9"], "1,000"),
        (["sweep", "--betas", "1,nan"], "numbers"),
        (["map", "--output", "best.png"], "must end in"),
        (["sample", "--output", "model.csv"], "would replace an input"),
    ],
)
def test_bad_usage_gets_one_line(arguments, cause, triangle, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([*arguments, *triangle]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert (tmp_path / "model.csv").read_text() == TRIANGLE


def test_infinite_temperature_is_exact_whatever_the_limits():
    model = random_ising(3, 10, 1).clamp({4: 0})
    sweep = cz.sweep(model, [0], time_limit=0, max_width=0)
    assert sweep.exact.all()
    np.testing.assert_allclose([sweep.log_z, sweep.energy, sweep.entropy], thermodynamics(model, [0]))
