import numpy as np
import pytest
from oracles import enumerate_model, random_ising, random_tree

import clampz as cz
from clampz.clamping.local import marginals as local
from clampz.clamping.local.marginals import MarginalWalks
from clampz.core.budget import Budget
from clampz.models.families import random_model
from clampz.simplify.reduction import simplify


def local_marginal_bounds(model, budget, width=1e-12):
    walks = MarginalWalks(model, width)
    while walks.is_open and not budget.expired:
        walks.deepen(budget)
    return walks.rows


def widest(bounds, marginals):
    """Check that the intervals hold, and return the widest."""
    assert (bounds[:, 0] <= marginals.ravel() + 1e-10).all()
    assert (bounds[:, 1] >= marginals.ravel() - 1e-10).all()
    return np.ptp(bounds, axis=1).max()


@pytest.mark.parametrize("scale", [1e-9, 0.3, 2, 30, 250])
def test_intervals_hold_wherever_the_walks_are_cut_and_close_at_the_end(scale, monkeypatch):
    for seed in range(15):
        model = simplify(random_ising(seed, 7, scale)).model
        marginals = enumerate_model(model).marginals
        widest(local_marginal_bounds(model, Budget.start(time_limit=0)), marginals)
        for allowance in (1, 8, 60):
            with monkeypatch.context() as patch:
                patch.setattr(local, "_FIRST_ALLOWANCE", allowance)
                patch.setattr(local, "_LAST_ALLOWANCE", allowance)
                widest(local_marginal_bounds(model, Budget.start()), marginals)
        assert widest(local_marginal_bounds(model, Budget.start()), marginals) < 1e-9


@pytest.mark.parametrize("hub", [False, True])
def test_long_chains_and_hubs(hub):
    model = random_tree(2001, 1, 0, hub)[0]
    assert widest(local_marginal_bounds(model, Budget.start()), cz.bethe(model).marginals) < 1e-9


def test_a_weakly_coupled_grid_reaches_the_width_asked_for_whatever_the_threads():
    model = random_model(3600, cz.lattice((60, 60)), np.random.default_rng(0), max_field=2, max_weight=1)
    one, three = (local_marginal_bounds(model, Budget.start(threads=count), width=1e-3) for count in (1, 3))
    assert 1e-5 < np.ptp(one, axis=1).max() <= 1e-3
    np.testing.assert_array_equal(one, three)


def test_a_model_that_never_closes_stops_on_time(clock):
    edges, budget = cz.lattice((30, 30)), Budget.start(time_limit=0.1)
    bounds = local_marginal_bounds(cz.IsingModel(np.zeros(900), edges, np.full(len(edges), 2.0)), budget)
    assert budget.elapsed < 0.2
    assert widest(bounds, np.full(1800, 0.5)) > 0.9
