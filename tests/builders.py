"""Seeded models that tests of several packages use. The small, awkward ones are in `oracles`."""

import math

import numpy as np

import clampz as cz


def glass(shape, scale=1.0, seed=0, periodic=False):
    """A lattice with uniform fields and couplings. Its spins are shuffled, so an order has to be found."""
    generator = np.random.default_rng(seed)
    edges, count = cz.lattice(shape, periodic=periodic), math.prod(shape)
    renumbered = generator.permutation(count)[edges]
    return cz.IsingModel(
        generator.uniform(-1, 1, count), renumbered, generator.uniform(-scale, scale, len(edges))
    )


def normal_spins(edges, scale, seed=0):
    """Normal couplings on these edges, and weak normal fields."""
    generator, count = np.random.default_rng(seed), int(edges.max()) + 1
    return cz.IsingModel(generator.normal(0, 0.3, count), edges, generator.normal(0, scale, len(edges)))


def weighted_colouring(colours):
    """A 3 x 3 grid whose neighbours must differ, with one table of normal weights for every edge."""
    weights = np.random.default_rng(0).normal(0, 0.5, (colours, colours))
    differ = np.where(np.eye(colours), -np.inf, weights)
    return cz.FactorGraph([colours] * 9, [(edge, differ) for edge in cz.lattice((3, 3))])
