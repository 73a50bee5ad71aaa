"""The whole portfolio on a machine whose clock advances by work."""

import numpy as np
import pytest

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.risk import Share
from clampz.planning.simulation import simulated
from clampz.queries.sweep_bounds import SweepBounds

pytestmark = pytest.mark.filterwarnings("ignore::clampz.IncompleteWarning")


def glass():
    generator, edges = np.random.default_rng(0), cz.lattice((30, 30))
    return cz.IsingModel(generator.uniform(-1, 1, 900), edges, generator.uniform(-2, 2, len(edges)))


def potts():
    unaries = np.random.default_rng(0).normal(size=(24 * 24, 5))
    return cz.PairwiseModel(unaries, cz.lattice((24, 24)), np.eye(5))


def sparse():
    """A ring, with a random chord at each spin."""
    generator, spins = np.random.default_rng(0), np.arange(1000)
    chords = 2 * generator.permutation(500).reshape(-1, 2)
    edges = np.concatenate([np.stack([spins, np.roll(spins, 1)], axis=1), chords, chords + 1])
    return cz.IsingModel(generator.uniform(-0.1, 0.1, 1000), edges, generator.choice([-0.3, 0.3], len(edges)))


def gap(model, seconds, threads=2, slowness=1.0, **options):
    with simulated(slowness):
        return cz.solve(model, time_limit=seconds, threads=threads, **options).gap


@pytest.mark.parametrize("build", [glass, potts, sparse])
def test_more_time_is_never_worse(build):
    model = build()
    gaps = np.array([gap(model, seconds) for seconds in (0.04, 0.06, 0.1, 0.16, 0.3)])
    assert (gaps <= 1.2 * np.minimum.accumulate(gaps)).all(), gaps
    assert gaps[-1] < gaps[0] / 3


def test_a_slower_machine_gets_as_far_in_as_much_more_time():
    assert gap(glass(), 1.0, slowness=10) < 2 * gap(glass(), 0.1)


def test_sixteen_threads_are_kept_busy_and_close_the_gap_further(machine):
    result = cz.solve(glass(), time_limit=0.15, threads=16)
    assert machine.busy > 12 * machine.now
    assert result.gap < gap(glass(), 0.15) / 1.5


def test_a_sweep_gives_its_time_to_the_temperatures_that_gain_most(machine):
    budget = Budget.start(time_limit=0.6, threads=2)
    points = SweepBounds(glass(), None, np.array([0.05, 0.1, 1.0]), 0.0, budget).points(Share(0.0, 0))
    _, warm, cold = (sum(turn.seconds for turn in point.answer.turns) for point in points)
    assert cold > 3 * warm
