"""The examples of queries and learning, at a small size."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest


def run(name, folder, **options):
    plt.switch_backend("agg")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))
    outcome = example["main"](output=folder / "picture.png", **options)
    plt.close("all")
    assert plt.imread(folder / "picture.png").std() > 0.05
    return example, outcome


def test_denoising(tmp_path):
    result = run("denoising", tmp_path, side=12)[1]
    assert np.diff(result.marginal_bounds).max() < 1e-6


def test_rbm_digits(tmp_path):
    digits = run("rbm_digits", tmp_path, hidden=8, epochs=3)[1][1]
    assert digits.exact
    assert -35 < digits.mean < -15  # fair coins would give -44


def test_factions(tmp_path):
    assert run("factions", tmp_path, people=30)[1] > 0.8


def test_onsager(tmp_path):
    example, sweep = run("onsager", tmp_path, side=6)
    infinite = example["onsager"](sweep.betas)
    assert sweep.log_z[0] / 36 == pytest.approx(infinite[0], abs=1e-4)
    assert sweep.log_z[-1] == pytest.approx(36 * infinite[-1] + np.log(2), abs=0.01)  # two ordered phases


def test_segmentation(tmp_path):
    edges, *labellings = run("segmentation", tmp_path, step=16, seconds=0.3)[1]
    alone, together = (np.mean(labels[edges[:, 0]] != labels[edges[:, 1]]) for labels in labellings)
    assert 0 < together < 0.8 * alone


def test_stereo(tmp_path):
    before, after = run("stereo", tmp_path, step=5, seconds=0.5)[1]
    assert after < 0.7 * before
