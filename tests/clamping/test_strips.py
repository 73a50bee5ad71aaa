"""Bounds on ferromagnets from strips."""

import numpy as np
import pytest
from oracles import enumerate_model

import clampz as cz
from clampz.clamping.strips import Strips, as_ferromagnet
from clampz.core.budget import Budget
from clampz.simplify.reduction import simplify


def deepening(model):
    simple = simplify(model).model
    ferromagnet, constant = as_ferromagnet(simple)
    strips = Strips(ferromagnet, int(simple.cardinalities[0]))
    while strips.members:
        list(strips.deepen(1e3, Budget.start(threads=1)))
        yield strips.bounds + constant


def test_every_depth_brackets_log_z_and_the_last_meets_it():
    open_ones = 0
    for seed in range(40):
        generator, size = np.random.default_rng(seed), 2 + seed % 2
        edges = cz.lattice([(5, 2), (9,), (3, 3), (4, 2)][seed // 2 % 4], periodic=seed % 3 == 0)
        count = edges.max() + 1
        edges = generator.permutation(count)[edges] if seed % 5 == 0 else edges
        unaries = np.repeat(generator.normal(size=(count, 1)), size, axis=1)
        unaries[:, seed % size] += generator.choice([0, 0, 0.5, 30]) * generator.random(count)
        weights = generator.choice([0.1, 1, 3, 200]) * generator.uniform(0.1, 1, len(edges))
        model = cz.PairwiseModel(unaries, edges, np.eye(size) - 0.3, weights)
        log_z, found = enumerate_model(model).log_z, list(deepening(model))
        assert all(lower <= log_z + 1e-10 and log_z - 1e-10 <= upper for lower, upper in found), seed
        assert found[-1] == pytest.approx([log_z] * 2)
        open_ones += found[0][1] - found[0][0] > 1e-4
    assert open_ones > 10


def test_what_breaks_monotonicity_is_declined():
    edges, unaries = cz.lattice((2, 2)), np.zeros((4, 3))
    for model in (
        cz.PairwiseModel.potts(unaries, edges, [1, 1, 1, -1]),
        cz.PairwiseModel.potts(np.eye(4, 3), edges, 1),
        cz.PairwiseModel.potts(unaries - [1, 0, 0], edges, 1),
        cz.PairwiseModel.truncated(unaries, edges, 1),
        cz.IsingModel([1, -1, 0, 0], edges, [1] * 4),
    ):
        assert as_ferromagnet(simplify(model).model) is None
