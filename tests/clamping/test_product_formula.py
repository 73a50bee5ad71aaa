"""Bounds on log Z from local clamping, and from mean field after summing spins out."""

import math

import numpy as np
import pytest
from oracles import enumerate_model, random_ising

import clampz as cz
from clampz.clamping.local import product
from clampz.clamping.local.product import ProductFormula, aligning_signs
from clampz.core.budget import Budget
from clampz.core.slices import finish
from clampz.simplify.reduction import simplify

SCALES = [1e-9, 0.3, 1, 3, 30, 250]


def assert_holds(formula, log_z):
    lower, upper = formula.bounds
    slack = 1e-10 * max(1, abs(log_z))
    assert lower - slack <= log_z <= upper + slack
    return upper - log_z


@pytest.mark.parametrize("scale", SCALES)
def test_walks_bound_log_z_wherever_they_stop_and_close_at_the_end(scale, monkeypatch):
    for seed in range(20):
        model = simplify(random_ising(seed, 8, scale)).model
        log_z = enumerate_model(model).log_z
        formula = ProductFormula(model, np.random.default_rng(seed).normal(size=len(model.fields)))
        finish(formula.walk(1e-3, budget := Budget.start(time_limit=0)), budget)
        assert_holds(formula, log_z)
        for threshold, steps in ((0.3, 1000), (1e-9, 5), (1e-2, 1000), (1e-9, 40)):
            with monkeypatch.context() as patch:
                patch.setattr(product, "_MAX_STEPS", steps)
                finish(formula.walk(threshold, budget := Budget.start(threads=1 + seed % 3)), budget)
            assert_holds(formula, log_z)
        finish(formula.walk(0, budget := Budget.start()), budget)
        assert assert_holds(formula, log_z) <= 1e-9 * max(1, abs(log_z))


@pytest.mark.parametrize("scale", SCALES)
def test_windows_bound_a_disguised_ferromagnet_at_every_width(scale):
    for seed in range(20):
        plain = simplify(random_ising(seed, 9, scale, attractive=True)).model
        flips = np.random.default_rng(seed).choice([-1, 1], len(plain.fields))
        model = cz.IsingModel(
            np.abs(plain.fields) * flips, plain.edges, plain.couplings * flips[plain.edges].prod(axis=1)
        )
        log_z = enumerate_model(model).log_z
        for width in (1, 2, 3, 4, 9):
            formula = ProductFormula(model, aligning_signs(model))
            finish(formula.grow(width, budget := Budget.start()), budget)
            above = assert_holds(formula, log_z)
        assert above < 1e-5


def test_opposed_fields_or_a_frustrated_cycle_are_no_ferromagnet():
    assert aligning_signs(cz.IsingModel([1, -1], [(0, 1)], [1])) is None
    assert aligning_signs(cz.IsingModel([0, 0, 0], [(0, 1), (1, 2), (0, 2)], [1, 1, -1])) is None


def test_both_kinds_of_neighbourhood_bracket_onsager_above_the_critical_temperature():
    coupling, edges = 0.25, cz.lattice((40, 40), periodic=True)
    angles = np.cos(2 * np.pi * (np.arange(64) + 0.5) / 64)
    inside = math.cosh(2 * coupling) ** 2 - math.sinh(2 * coupling) * (angles[:, None] + angles)
    log_z = 1600 * (math.log(2) + np.log(inside).mean() / 2)  # finite size changes it by under 1e-9
    model = cz.IsingModel(np.zeros(1600), edges, np.full(len(edges), coupling))
    walked, grown = ProductFormula(model, np.ones(1600)), ProductFormula(model, np.ones(1600))
    finish(walked.walk(1e-7, budget := Budget.start()), budget)
    finish(grown.grow(9, budget := Budget.start()), budget)
    assert assert_holds(walked, log_z) < 3
    assert assert_holds(grown, log_z) < 1
