"""A small model is answered without Numba, and as the kernels would answer it."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from oracles import assert_brackets, enumerate_model, random_factor_graph, random_ising, random_network

import clampz as cz
from clampz.core import jit, kernel_cache
from clampz.planning import compile_ahead

PROGRAM = """
import sys
import clampz as cz
from clampz.cli.main import main
from clampz.core import jit

jit._BEFORE_COMPILING = 1e3  # A busy machine interprets slowly.
grid = cz.IsingModel(fields=[0.1] * 100, edges=cz.lattice((10, 10)), couplings=[0.4] * 180)
assert cz.solve(grid, time_limit=None).exact and cz.most_probable(grid, time_limit=None).exact
assert main(["solve", sys.argv[1], "--json"]) == 0
assert "numba" not in sys.modules
"""


def test_a_new_process_answers_small_models_without_importing_numba(tmp_path):
    cz.write(model := random_network(0, count=9), path := tmp_path / "network.uai")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "CLAMPZ_INTERPRET": "1"}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, path], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    for found, expected in zip(
        json.loads(done.stdout)["marginals"], enumerate_model(model).marginals, strict=True
    ):
        np.testing.assert_allclose(found, expected[: len(found)], atol=1e-9)


@pytest.fixture
def interpreted(monkeypatch):
    """Every kernel that may be avoided is, even if an earlier test has loaded it."""
    monkeypatch.setattr(jit.Kernel, "is_worth_avoiding", lambda *_: True)


@pytest.mark.parametrize("make", [random_factor_graph, random_ising, random_network])
def test_without_kernels_the_answers_equal_enumeration(make, interpreted):
    before = jit._interpreting.total
    for seed in range(12):
        model = make(seed, 6)
        truth, result, network = enumerate_model(model), cz.exact(model), cz.compile(model)
        assert_brackets(result, truth.log_z)
        assert_brackets(network.solve(targets=[]), truth.log_z)
        assert network.batch().log_z[0] == pytest.approx(truth.log_z, abs=1e-9)
        assert network.decode().scores[0] == pytest.approx(truth.scores.max(), abs=1e-9)
        best = np.sort(truth.scores[truth.scores > -np.inf])[::-1][:3]
        assert [each.score for each in cz.ranked(model, 3)] == pytest.approx(best.tolist(), abs=1e-9)
        if len(best):
            np.testing.assert_allclose(result.marginals, truth.marginals, atol=1e-9)
            assert model.log_weight(cz.sample(model, 5).states).min() > -np.inf
    assert jit._interpreting.total > before


def test_a_kernel_is_avoided_only_while_that_is_quicker_than_compiling_it(monkeypatch):
    monkeypatch.setattr(jit, "may_interpret", True)
    monkeypatch.setattr(jit._interpreting, "total", 0.0)
    kernel = jit.Kernel(lambda: None)
    monkeypatch.setattr(kernel, "name", "never saved")
    assert kernel.is_worth_avoiding(lambda: 1.0)
    assert not kernel.is_worth_avoiding(lambda: 60.0)
    monkeypatch.setattr(jit._interpreting, "total", 60.0)
    assert not kernel.is_worth_avoiding(lambda: 0.0)


def test_a_large_model_starts_helpers_at_the_first_compile_and_their_first_job_runs(monkeypatch):
    started, launch = [], subprocess.Popen
    monkeypatch.setattr(jit, "may_interpret", True)
    monkeypatch.setattr(jit, "compile_listeners", [])
    monkeypatch.setattr(compile_ahead, "_is_armed", False)
    monkeypatch.setattr(kernel_cache, "has_file_for", lambda _: False)
    monkeypatch.setattr(subprocess, "Popen", lambda command, **options: started.append((command, options)))
    monkeypatch.setattr("atexit.register", lambda *_: None)
    for variables, threads in (100, 3), (1600, 1), (1600, 3), (1600, 3):
        compile_ahead.compile_ahead_if_cold(variables, threads)
    assert not started
    for listener in jit.compile_listeners * 2:
        listener()
    assert [command[-2:] for command, _ in started] == [["0", "2"], ["1", "2"]]
    command, options = started[0]
    with launch([*command[:-1], "1000"], **options) as helper:  # as one of a thousand, it has one job
        assert helper.wait() == 0
